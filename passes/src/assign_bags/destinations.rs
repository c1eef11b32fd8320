//! Works backward through a block, and places values where they would otherwise be copied to.

use super::Assigner;
use crate::program::View;
use modelc_ir::{Block, Dim, Node, Op, Strided, ValueId};
use std::collections::{HashMap, HashSet};

/// The axes that move, outermost first.
fn moving_order(at: &Strided) -> Vec<usize> {
    at.layout().0.into_iter().filter(|&axis| at.dims[axis] > 1).collect()
}

impl Assigner<'_> {
    pub(super) fn choose_destinations(&mut self, block: &Block, results: &[ValueId], destinations: &[View]) {
        let mut wanted: HashMap<ValueId, View> =
            results.iter().copied().zip(destinations.iter().cloned()).rev().collect();
        // The values whose places have room for their bounds, whatever the sizes of a run.
        let mut roomy = HashSet::new();
        for node in block.nodes.iter().rev() {
            if node.op.is_view() {
                let source = |view: &View| match roomy.contains(&node.outputs[0]) && self.keeps_bounds(node) {
                    true => Some(view.clone()),
                    false => self.source_of(node, view),
                };
                if let Some(source) = wanted.get(&node.outputs[0]).and_then(source) {
                    wanted.entry(node.inputs[0]).or_insert(source);
                }
                continue;
            }
            // A loop's carried values have bags of their own.
            let carried = if let Op::Loop(spec) = node.op { spec.carried } else { 0 };
            for &output in &node.outputs[carried..] {
                if let Some(view) = wanted.remove(&output).filter(|view| self.suits(node, output, &view.at)) {
                    self.views.insert(output, view);
                }
            }
            if matches!(node.op, Op::Concat { .. } | Op::Pad { .. }) {
                let has_room = !self.views.contains_key(&node.outputs[0])
                    && matches!(node.op, Op::Concat { axis } if self.graph[node.outputs[0]].shape[axis].is_constant());
                let whole = self.view(node.outputs[0]);
                let axes = self.graph[node.outputs[0]].shape.iter();
                // A part may be computed before the size that places it is.
                let is_placed = axes.flat_map(Dim::symbols).all(|symbol| !symbol.computed);
                for (&input, (part, overhangs)) in node.inputs.iter().zip(self.parts(node, &whole)) {
                    if is_placed && !overhangs && !wanted.contains_key(&input) {
                        wanted.insert(input, part);
                        roomy.extend(has_room.then_some(input));
                    }
                }
            }
        }
    }

    /// Where the inputs of a concatenation, or the data of a pad, lie in its output, and for each whether its bound
    /// may reach beyond the output's.
    pub(super) fn parts(&mut self, node: &Node, whole: &View) -> Vec<(View, bool)> {
        let graph = self.graph;
        match &node.op {
            Op::Pad { before, .. } => {
                let axes = graph[node.inputs[0]].shape.iter().enumerate();
                vec![(
                    axes.fold(whole.clone(), |part, (axis, len)| self.stretch(&part, axis, &before[axis].into(), len)),
                    false,
                )]
            }
            &Op::Concat { axis } => {
                let mut end = Dim::ZERO;
                let part = |&input: &ValueId| {
                    let (start, len) = (end.clone(), &graph[input].shape[axis]);
                    end = &start + len;
                    (self.stretch(whole, axis, &start, len), start.extent() + len.extent() > whole.at.dims[axis])
                };
                node.inputs.iter().map(part).collect()
            }
            _ => unreachable!("only pads and concatenations have parts"),
        }
    }

    pub(super) fn stretch(&mut self, whole: &View, axis: usize, start: &Dim, len: &Dim) -> View {
        let open = (!len.is_constant()).then(|| self.program.index(len));
        // A formula's bound may be loose, but no part is longer than what is left of the whole.
        let room = whole.at.dims[axis].saturating_sub(start.as_fixed().unwrap_or(0));
        let most = if open.is_some() { len.extent().min(room) } else { len.extent() };
        whole.cut(axis, &self.program.index(start), most, open)
    }

    /// Whether the node is a slice that only shortens open axes, as one that renames a size is.
    fn keeps_bounds(&self, node: &Node) -> bool {
        let Op::Slice { starts, steps, .. } = &node.op else { return false };
        let is_plain = starts.iter().all(|start| *start == 0) && steps.iter().all(|&step| step == 1);
        is_plain && self.graph[node.inputs[0]].extents() == self.graph[node.outputs[0]].extents()
    }

    /// Where a view node's input must be for its output to be `view`.
    fn source_of(&self, node: &Node, view: &View) -> Option<View> {
        let at = match &node.op {
            Op::Reshape { .. } => view.at.reshaped(&self.graph[node.inputs[0]].extents())?,
            Op::Transpose { axes } => {
                let mut back: Vec<usize> = (0..axes.len()).collect();
                back.sort_by_key(|&axis| axes[axis]);
                view.at.transposed(&back)
            }
            _ => return None,
        };
        Some(view.with(at))
    }

    /// Whether the node can write there as well as to a bag of its own, and all views of the value still work.
    fn suits(&self, node: &Node, value: ValueId, at: &Strided) -> bool {
        let (own, order) = (self.own_strides(value), moving_order(at));
        if at.strides == own.strides {
            return true;
        }
        let keeps_vectors = order == moving_order(&own) && order.last().is_some_and(|&axis| at.strides[axis] == 1);
        keeps_vectors && !matches!(node.op, Op::Extern(_)) && self.can_be_viewed(value, at)
    }

    fn can_be_viewed(&self, value: ValueId, at: &Strided) -> bool {
        let mut pending = vec![(value, at.clone())];
        while let Some((value, at)) = pending.pop() {
            for viewer in self.viewers.get(&value).into_iter().flatten() {
                let Some(viewed) = at.viewed(&viewer.op) else { return false };
                pending.push((viewer.outputs[0], viewed));
            }
        }
        true
    }
}
