//! A recurrent layer's `sequence_lens`: how many of the steps each sample has.

use super::prelude::*;
use ElementType::I64;

pub(super) struct Lengths {
    steps: Dim,
    batch: Dim,
    /// `I64`, as `[batch, 1]`. None if every sample has all the steps.
    given: Option<ValueId>,
    may_be_zero: bool,
}

impl Lengths {
    /// A length outside `0..=steps` is refused, or fails the run.
    pub fn read(g: &mut Builder, node: &mut Node, steps: Dim, batch: Dim) -> Result<Self> {
        let whole = Self { may_be_zero: steps.bounds().0 <= 0, given: None, steps, batch };
        let (Some(lengths), steps) = (node.optional(4), &whole.steps) else { return Ok(whole) };
        let known = node.known(g, lengths)?.map(|all| Vec::from_iter(all.iter().map(Scalar::to_i128)));
        if let Some(len) = known.iter().flatten().find(|&&len| !(0..=steps.extent() as i128).contains(&len)) {
            refuse!("its sequence_lens holds {len}, but there are {steps} steps");
        }
        if known.as_ref().is_some_and(|all| all.iter().all(|&len| *steps == len as usize)) {
            return Ok(whole);
        }
        let operands = [g.reshape(lengths, vec![whole.batch.clone(), Dim::ONE])?, g.size(steps)?];
        let checked = g.map(operands, |[len, steps]| {
            let len = len.cast(I64);
            len + (len.less(0i64) | len.greater(steps)).cast(I64).check_index(1)
        })?;
        Ok(Self { given: Some(checked), may_be_zero: known.is_none_or(|all| all.contains(&0)), ..whole })
    }

    /// Whether each step lies within each sample's length, as `[steps, batch, 1]`; none if all do.
    pub fn live_steps(&self, g: &mut Builder) -> Result<Option<ValueId>> {
        let shape = vec![self.steps.clone(), self.batch.clone(), Dim::ONE];
        let live = |lengths| g.generate(shape, &[lengths], |scope, len| scope.position(0).less(len[0]));
        Ok(self.given.map(live).transpose()?)
    }

    /// The input with zeros after the longest sample's end, so that they do not widen its range.
    pub fn without_tail(&self, g: &mut Builder, x: ValueId) -> Result<ValueId> {
        let Some(lengths) = self.given else { return Ok(x) };
        let longest = g.reduce(lengths, Reduction::Max, &[0])?;
        Ok(g.generate(g[x].shape.clone(), &[x, longest], |scope, v| scope.position(0).less(v[1]).select(v[0], 0.0))?)
    }

    /// A sample without steps ends in zeros, and not in its initial state, as in ONNX Runtime.
    pub fn final_state(&self, g: &mut Builder, last: ValueId) -> Result<ValueId> {
        if !self.may_be_zero {
            return Ok(last);
        }
        let lengths = self.given.map_or_else(|| g.size(&self.steps), Ok)?;
        Ok(g.map([lengths, last], |[len, last]| len.greater(0i64).select(last, 0.0))?)
    }
}
