//! Moves elementwise work above the reshapes and transposes of one of its operands.

use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::{Layout, Op, Strided, ValueId, shape_of};

/// Depth-to-space takes three views, and window partitions a few more.
const MAX_VIEWS: usize = 6;

/// Reshapes and transposes that lead from `base` to an operand, and that nothing else reads.
pub(super) struct Views {
    pub base: ValueId,
    /// Each view and its output, the last one first.
    steps: Vec<(Op, ValueId)>,
}

impl Views {
    pub fn behind(g: &Rewriter, operand: ValueId) -> Self {
        let mut views = Self { base: operand, steps: Vec::new() };
        while let Some(view) = g.sole_producer(views.base)
            && matches!(view.op, Op::Reshape { .. } | Op::Transpose { .. })
            && views.steps.len() < MAX_VIEWS
        {
            views.steps.push((view.op.clone(), views.base));
            views.base = view.inputs[0];
        }
        views
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The same work on `base`, with the other operands viewed to match.
    pub fn hoist(&self, g: &mut Rewriter, work: &Elementwise) -> Option<Elementwise> {
        let Some(&(_, operand)) = self.steps.first() else { return Some(work.clone()) };
        if work.formula.uses_position() {
            return None;
        }
        let moved =
            work.inputs.iter().map(|&input| if input == operand { Some(self.base) } else { self.undo(g, input) });
        let moved = Elementwise { formula: work.formula.clone(), inputs: moved.collect::<Option<_>>()? };
        Elementwise::write(|scope| Some(moved.expand(scope, |value| g.read(scope, value))))
    }

    /// Views a value of the base's shape as the operand viewed the base.
    pub fn replay(&self, g: &mut Rewriter, value: ValueId) -> Option<ValueId> {
        self.steps.iter().rev().try_fold(value, |value, (op, _)| g.view(op, value))
    }

    fn undo(&self, g: &mut Rewriter, mut value: ValueId) -> Option<ValueId> {
        // Layouts are not chosen yet, so the two usual ones stand in: an operand that needs a copy under both
        // would cost as much as the fusion saves.
        let (is_constant, dims) = (g[value].constant.is_some(), g.nominal_dims(self.steps.first()?.1)?);
        let own = aligned(&g.nominal_dims(value)?, dims.len());
        let usual =
            [Layout::row_major(own.len())].into_iter().chain((own.len() > 2).then(|| Layout::channels_last(own.len())));
        let mut viewable: Vec<_> = usual.map(|layout| Strided::dense(&own, &layout).broadcast(&dims)).collect();
        let inputs = self.steps.iter().skip(1).map(|step| step.1).chain([self.base]);
        for ((op, output), input) in self.steps.iter().zip(inputs) {
            let (from, to) = (g.nominal_dims(*output)?, g.nominal_dims(input)?);
            value = if let Op::Transpose { axes } = op {
                let mut back: Vec<usize> = (0..axes.len()).collect();
                back.sort_by_key(|&axis| axes[axis]);
                let ranked = g.reshape_to(value, &aligned(&g.nominal_dims(value)?, axes.len()))?;
                viewable.iter_mut().for_each(|strided| *strided = strided.transposed(&back));
                g.transpose(ranked, &back)?
            } else {
                viewable = viewable.iter().filter_map(|strided| strided.reshaped(&to)).collect();
                g.reshape_operand(value, &from, &to).or_else(|| repeated_for_reshape(g, value, &from, &to))?
            };
        }
        (is_constant || !viewable.is_empty()).then_some(value)
    }
}

/// Spells a constant out along the axes that a reshape mixes with those along which it changes.
fn repeated_for_reshape(g: &mut Rewriter, constant: ValueId, from: &[usize], to: &[usize]) -> Option<ValueId> {
    /// Beyond this the constant costs more to read than the fusion saves.
    const MAX_REPEATS: usize = 64;
    let tensor = g[constant].constant.clone()?;
    let mut dims = aligned(tensor.dims(), from.len());
    let leading = |dims: &[usize], axes: usize| dims[..axes].iter().product::<usize>();
    let is_border = |axes: &usize| (0..=to.len()).any(|other| leading(to, other) == leading(from, *axes));
    let borders: Vec<usize> = (0..=from.len()).filter(is_border).collect();
    for group in borders.windows(2).map(|pair| pair[0]..pair[1]) {
        if dims[group.clone()].iter().any(|&dim| dim > 1) {
            dims[group.clone()].copy_from_slice(&from[group]);
        }
    }
    if dims.iter().product::<usize>() > MAX_REPEATS * tensor.len() {
        return None;
    }
    let repeated = modelc_eval::apply(&Op::Broadcast { shape: shape_of(&dims) }, &[tensor]).ok()?.pop()?;
    let repeated = g.constant(repeated);
    g.reshape_operand(repeated, from, to)
}
