//! What the readers of a value need of its strides, and how much is copied if they do not get it.

use modelc_ir::{Graph, Node, Op, Strided, ValueId};

/// How many views ahead a choice looks, which keeps the time linear.
const HORIZON: usize = 8;

pub(super) enum Demand {
    RowMajor,
    ContiguousChannels,
    /// The view, and its output.
    View(Op, ValueId),
}

impl Demand {
    /// What a node needs of the input at this place.
    pub fn of(graph: &Graph, node: &Node, place: usize) -> Option<Self> {
        let has_channels = |value: ValueId, count: usize| graph[value].shape[1] == count;
        match node.op {
            Op::Loop(_) | Op::Extern(_) => Some(Self::RowMajor),
            Op::Pool { .. } => Some(Self::ContiguousChannels),
            Op::Conv { groups, .. } => {
                let is_depthwise = has_channels(node.inputs[0], groups) && has_channels(node.outputs[0], groups);
                (place == 0 && is_depthwise).then_some(Self::ContiguousChannels)
            }
            _ => node.op.is_view().then(|| Self::View(node.op.clone(), node.outputs[0])),
        }
    }

    pub fn is_met_by(&self, strided: &Strided) -> bool {
        match self {
            Self::RowMajor => strided.is_row_major(),
            Self::ContiguousChannels => strided.is_contiguous(1),
            Self::View(op, _) => strided.viewed(op).is_some(),
        }
    }
}

/// By value.
pub(super) struct Demands(Vec<Vec<Demand>>);

impl Demands {
    pub fn of(graph: &Graph) -> Self {
        let mut demands: Vec<_> = graph.values.iter().map(|_| Vec::new()).collect();
        let mut results = graph.body.results.clone();
        graph.body.walk(&mut |node| {
            for (place, input) in node.inputs.iter().enumerate() {
                demands[input.index()].extend(Demand::of(graph, node, place));
            }
            results.extend(node.blocks.iter().flat_map(|block| &block.results));
        });
        results.iter().for_each(|result| demands[result.index()].push(Demand::RowMajor));
        Self(demands)
    }

    /// How many elements the readers of the value and of its views have to copy, if it lies like this.
    pub fn copied(&self, value: ValueId, strided: &Strided) -> usize {
        self.copied_within(value, strided, HORIZON)
    }

    /// The same for one reader; none unless its own demand is met.
    pub fn copied_after(&self, demand: &Demand, strided: &Strided) -> Option<usize> {
        self.copied_behind(demand, strided, HORIZON)
    }

    fn copied_within(&self, value: ValueId, strided: &Strided, horizon: usize) -> usize {
        let copied = |demand| self.copied_behind(demand, strided, horizon).unwrap_or(strided.len());
        self.0[value.index()].iter().map(copied).sum()
    }

    fn copied_behind(&self, demand: &Demand, strided: &Strided, horizon: usize) -> Option<usize> {
        match demand {
            Demand::View(op, output) if horizon > 0 => {
                Some(self.copied_within(*output, &strided.viewed(op)?, horizon - 1))
            }
            _ => demand.is_met_by(strided).then_some(0),
        }
    }
}
