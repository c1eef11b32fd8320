//! Greedy non-maximum suppression, as a loop that takes the best box and drops those that overlap it.

use super::control::{block, params_like};
use super::prelude::*;
use ElementType::{F32, I64};
use modelc_ir::{Loop, Trips};

/// The score of a box that is out of the running.
pub(super) const DROPPED: f64 = f64::NEG_INFINITY;

pub(super) struct Suppression {
    /// Four lists: the low end along each of two axes, then the high ends.
    pub corners: [ValueId; 4],
    /// The greatest intersection over union that two boxes may have.
    pub overlap: ValueId,
    /// How many boxes to pick at most, as a rank-0 `I64`.
    pub limit: ValueId,
    /// The length of the list of picks, which is no less than their count.
    pub room: usize,
}

fn pick(g: &mut Builder, list: ValueId, place: ValueId) -> Result<ValueId> {
    Ok(g.op(Op::Gather { axis: 0 }, &[list, place])?)
}

/// Whether any box is left, and a list of one with the first that has the best score.
fn best(g: &mut Builder, scores: ValueId) -> Result<[ValueId; 2]> {
    let place = g.op(Op::ArgExtreme { axis: 0, greatest: true, last_of_ties: false }, &[scores])?;
    let score = pick(g, scores, place)?;
    let is_left = g.map([score], |[score]| score.greater(DROPPED))?;
    Ok([reshape(g, is_left, &[])?, place])
}

impl Suppression {
    /// The places of the picked boxes, best first and then zeros, and how many there are. No score is NaN.
    pub fn run(&self, g: &mut Builder, scores: ValueId) -> Result<[ValueId; 2]> {
        let areas = g.map(self.corners, |[top, left, bottom, right]| (bottom - top) * (right - left))?;
        let ([is_left, place], picks) = (best(g, scores)?, filled(g, 0i64.into(), vec![self.room.into()])?);
        let first = [is_left, place, scores, picks, g.scalar(0i64)];
        let body = block(g, |g| {
            g.param(I64, Shape::new())?;
            let [_, place, scores, picks, count] = params_like(g, &first, 0)?[..] else { unreachable!("five went in") };
            let slot = reshape(g, count, &[1])?;
            let picks = g.op(Op::Scatter { reduction: None }, &[picks, slot, place])?;
            let scores = self.drop_around(g, scores, areas, place)?;
            let [is_left, place] = best(g, scores)?;
            Ok(vec![is_left, place, scores, picks, g.map([count], |[count]| count + 1)?])
        })?;
        let spec = Loop { trips: Trips::Input, carried: first.len(), conditional: true };
        let last = g.node(Op::Loop(spec), &[&[self.limit], &first[..]].concat(), None, vec![body])?;
        Ok([last[3], last[4]])
    }

    fn drop_around(&self, g: &mut Builder, scores: ValueId, areas: ValueId, place: ValueId) -> Result<ValueId> {
        let mut operands = [&self.corners[..], &[areas]].concat();
        for list in operands.clone() {
            operands.push(pick(g, list, place)?);
        }
        operands.extend([scores, self.overlap]);
        let scores = g.generate(g[scores].shape.clone(), &operands, |_, operands| {
            let (own, picked, score, most) = (&operands[..5], &operands[5..10], operands[10], operands[11]);
            let side = |axis: usize| (own[axis + 2].min(picked[axis + 2]) - own[axis].max(picked[axis])).max(0.0);
            let shared = side(0) * side(1);
            // Two empty boxes give NaN, which is not too much.
            (shared / (own[4] + picked[4] - shared)).greater(most).select(score.like(DROPPED), score)
        })?;
        let dropped = filled(g, Scalar::from_f64(F32, DROPPED), vec![Dim::ONE])?;
        Ok(g.op(Op::Scatter { reduction: None }, &[scores, place, dropped])?)
    }
}
