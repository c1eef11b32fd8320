//! What evaluating a node takes, in time and memory, counted in elements.

use modelc_ir::{Block, Dim, Loop, Node, Op, Symbol, Trips, Value, ValueId};

/// What any node takes, however small.
const OVERHEAD: usize = 64;
/// Products run over plain slices, and store nothing for a step.
const STEPS_PER_ELEMENT: usize = 16;

/// Without the nodes of its blocks.
pub fn cost(values: &[Value], node: &Node) -> usize {
    cost_at(&|id| values[id.index()].extents(), node)
}

/// Of a whole block, with the sizes that are `known` and the others at their bounds. A branch counts as its larger
/// side, and a loop whose trips only a run tells as one trip.
pub fn cost_of_run(values: &[Value], block: &Block, known: &dyn Fn(&Symbol) -> Option<Dim>) -> usize {
    let dims = |id: ValueId| Vec::from_iter(values[id.index()].shape.iter().map(|dim| dim.substituted(known).extent()));
    let whole = |node: &Node| {
        let trips = match node.op {
            Op::Loop(Loop { trips: Trips::Fixed(trips), conditional: false, .. }) => trips,
            Op::Loop(Loop { trips: Trips::Input, carried, .. }) => {
                node.inputs.get(1 + carried).map_or(1, |&scanned| dims(scanned)[0])
            }
            _ => 1,
        };
        let inner = node.blocks.iter().map(|block| cost_of_run(values, block, known)).max();
        inner.unwrap_or(0).saturating_mul(trips).saturating_add(cost_at(&dims, node))
    };
    block.nodes.iter().map(whole).fold(0, usize::saturating_add)
}

fn cost_at(dims: &dyn Fn(ValueId) -> Vec<usize>, node: &Node) -> usize {
    // The other axes of an empty tensor are still gone through.
    let size = |&id: &ValueId| dims(id).iter().map(|&dim| dim.max(1)).product::<usize>();
    let elements = |ids: &[ValueId]| ids.iter().map(size).sum::<usize>();
    let (read, written) = (elements(&node.inputs), elements(&node.outputs));
    let products = |depth: usize| written.saturating_mul(depth) / STEPS_PER_ELEMENT;
    let work = match &node.op {
        Op::Reshape { .. } => return OVERHEAD,
        Op::Slice { .. } | Op::Gather { .. } => 0,
        Op::Map { formula, .. } => written * formula.terms().len() / 2,
        Op::Forest(forest) => {
            dims(node.inputs[0])[0].saturating_mul(forest.visits() + forest.trees.len() * forest.width)
        }
        Op::MatMul => products(dims(node.inputs[0]).pop().unwrap_or(0)).saturating_add(read),
        Op::Conv { window, .. } | Op::Pool { window, .. } => {
            let taps = window.iter().fold(1usize, |taps, axis| taps.saturating_mul(axis.size));
            let (input, output) = (dims(node.inputs[0]), dims(node.outputs[0]));
            let planes = input[0].max(1) * input[1].max(1);
            let gathered = output[2..].iter().fold(taps.saturating_mul(planes), |all, &size| all.saturating_mul(size));
            let depth = node.inputs.get(1).map_or(0, |&filters| dims(filters)[1..].iter().product());
            products(depth).saturating_add(gathered).saturating_add(read)
        }
        _ => read,
    };
    work.saturating_add(written + OVERHEAD)
}
