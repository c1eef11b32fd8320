//! Evaluates a mask for some pairs of a query and a key, in a signal too long to evaluate it for all.

use super::history::inverse;
use super::rewriter::{Result, Rewriter, apply, refuse};
use super::stepwise::resized;
use modelc_ir::{Dim, ElementType, Formula, Node, Op, Tensor, Term, ValueId, shape_of};
use std::collections::HashMap;

/// Of a tensor that is evaluated whole.
const MOST_ELEMENTS: usize = 1 << 22;
/// Of the nodes that are followed by recursion.
const MOST_NESTING: usize = 256;

/// A value's axis of queries and its axis of keys, where it has them. The pairs come to lie along the later one.
type Axes = [Option<usize>; 2];

pub(super) struct Sampler<'r, 'a> {
    rewriter: &'r Rewriter<'a>,
    length: usize,
    /// A length at which all can be evaluated.
    short: usize,
    /// The query of each pair, and its key.
    steps: [Vec<i64>; 2],
    known: HashMap<(ValueId, Axes), Tensor>,
    nesting: usize,
}

fn swapped(tensor: Tensor, a: usize, b: usize) -> Result<Tensor> {
    let mut axes = Vec::from_iter(0..tensor.dims().len());
    axes.swap(a, b);
    apply(Op::Transpose { axes }, &[tensor])
}

impl<'r, 'a> Sampler<'r, 'a> {
    pub fn new(rewriter: &'r Rewriter<'a>, [length, short]: [usize; 2], pairs: &[(i64, i64)]) -> Self {
        let steps = <(_, _)>::from_iter(pairs.iter().copied()).into();
        Self { rewriter, length, short, steps, known: HashMap::new(), nesting: 0 }
    }

    /// As `[.., 1, pairs]`.
    pub fn of_mask(&mut self, mask: ValueId) -> Result<Tensor> {
        let shape = &self.rewriter.whole.graph[mask].shape;
        let axes = [2, 1].map(|back| shape.len().checked_sub(back).filter(|&axis| shape[axis] != 1));
        let found = self.of(mask, axes)?;
        Ok(found.reshaped([&found.dims()[..shape.len().saturating_sub(2)], &[1, self.steps[0].len()]].concat())?)
    }

    fn of(&mut self, value: ValueId, axes: Axes) -> Result<Tensor> {
        if !self.known.contains_key(&(value, axes)) {
            self.nesting += 1;
            let found = self.evaluated(value, axes)?;
            self.nesting -= 1;
            self.known.insert((value, axes), found);
        }
        Ok(self.known[&(value, axes)].clone())
    }

    fn evaluated(&mut self, value: ValueId, axes: Axes) -> Result<Tensor> {
        let whole = self.rewriter.whole;
        if let ([Some(query), Some(key)], Some(node)) = (axes, whole.producer(value))
            && self.nesting < MOST_NESTING
            && let Some(carried) = self.carried(node, [query, key])
        {
            return self.through(node, [query, key], &carried);
        }
        let size = |&id: &ValueId| whole.size_at(&Dim::product(&whole.graph[id].shape), self.length).extent();
        let ancestors = whole.ancestry(&[value], &[]).unwrap_or_default();
        let length = match axes {
            _ if self.length < 2 * self.short => self.length,
            _ if ancestors.iter().flat_map(|node| &node.outputs).all(|id| size(id) <= MOST_ELEMENTS) => self.length,
            // Such as whether a query sees any key. It is the same for all that have one window.
            [None, _] | [_, None] => self.short,
            _ => return Err(refuse("its mask is too large to evaluate")),
        };
        self.picked(whole.evaluate(value, length)?, axes)
    }

    /// The axes of each input, if the node treats each pair by itself.
    fn carried(&self, node: &Node, own: [usize; 2]) -> Option<Vec<Axes>> {
        let follow = |place: usize| own.map(|axis| self.rewriter.operand_axis(node, place, axis));
        let carried = Vec::from_iter((0..node.inputs.len()).map(follow));
        let has_both = |axes: &Axes| axes.iter().all(Option::is_some);
        match &node.op {
            Op::Map { .. } | Op::Broadcast { .. } => Some(carried),
            Op::Slice { starts, steps, shape } => {
                let (whole, size) = (self.rewriter.whole, |dim| self.rewriter.whole.size_at(dim, self.length).extent());
                let from = &whole.graph[node.inputs[0]].shape;
                let is_corner =
                    |&axis: &usize| starts[axis] == 0 && steps[axis] == 1 && size(&shape[axis]) <= size(&from[axis]);
                own.iter().all(is_corner).then(|| vec![own.map(Some)])
            }
            Op::Gather { .. } if carried[0] == [None; 2] && has_both(&carried[1]) => Some(carried),
            Op::Transpose { .. } | Op::Reshape { .. } | Op::Repack { .. } | Op::Concat { .. } | Op::Reduce { .. } => {
                carried.iter().all(has_both).then_some(carried)
            }
            _ => None,
        }
    }

    fn through(&mut self, node: &Node, own: [usize; 2], carried: &[Axes]) -> Result<Tensor> {
        let (whole, count) = (self.rewriter.whole, self.steps[0].len());
        let (early, late) = (own[0].min(own[1]), own[0].max(own[1]));
        let shape = whole.graph[node.outputs[0]].shape.iter().map(|dim| whole.size_at(dim, self.length).extent());
        let mut dims = Vec::from_iter(shape);
        (dims[early], dims[late]) = (1, count);
        let mut inputs = Vec::new();
        for (&input, axes) in node.inputs.iter().zip(carried) {
            let found = self.of(input, *axes)?;
            inputs.push(match (axes[usize::from(own[1] == early)], axes[usize::from(own[1] == late)]) {
                (Some(from), None) => swapped(found, from, from + late - early)?,
                (Some(from), Some(to)) if from > to => swapped(found, from, to)?,
                _ => found,
            });
        }
        let mut op = resized(&node.op, shape_of(&dims));
        if let Op::Map { formula, .. } = &mut op {
            let first = inputs.len();
            let along = [vec![count], vec![1; dims.len() - 1 - late]].concat();
            inputs.extend(self.steps.iter().map(|steps| Tensor::new(&along[..], steps.clone())));
            *formula = Formula::build(|scope| {
                let given = |term| own.iter().position(|&axis| term == Term::Position(axis));
                scope.inline(formula, |term, _, _| given(term).map(|n| scope.input(first + n, ElementType::I64)))
            })?;
        }
        apply(op, &inputs)
    }

    /// A step beyond the tensor gets its last one.
    fn picked(&self, tensor: Tensor, axes: Axes) -> Result<Tensor> {
        let Some(late) = axes.into_iter().flatten().max() else { return Ok(tensor) };
        let (mut dims, mut places) = (tensor.dims().to_vec(), vec![0; self.steps[0].len()]);
        let mut order = Vec::from_iter((0..dims.len()).filter(|&axis| !axes.contains(&Some(axis))));
        let mut flat = Vec::from_iter(order.iter().map(|&axis| dims[axis]).chain([1]));
        let others = order.len();
        for (axis, steps) in axes.into_iter().zip(&self.steps).filter_map(|(axis, steps)| Some((axis?, steps))) {
            let len = std::mem::replace(&mut dims[axis], 1);
            places.iter_mut().zip(steps).for_each(|(at, step)| *at = *at * len as i64 + step.min(&(len as i64 - 1)));
            order.push(axis);
            flat[others] *= len;
        }
        dims[late] = places.len();
        let rows = apply(Op::Transpose { axes: order.clone() }, &[tensor])?.reshaped(flat)?;
        let picked = apply(Op::Gather { axis: others }, &[rows, Tensor::new([places.len()], places)])?;
        let picked = picked.reshaped(Vec::from_iter(order.iter().map(|&axis| dims[axis])))?;
        apply(Op::Transpose { axes: inverse(&order) }, &[picked])
    }
}
