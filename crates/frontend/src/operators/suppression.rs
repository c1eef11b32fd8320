//! Greedy non-maximum suppression, as a loop that takes the best box and drops those that overlap it.

use super::control::{block, params_like, scan_rows, single};
use super::prelude::*;
use super::selection::{coordinates, flattened, true_places};
use ElementType::{F32, I64};
use modelc_ir::{Loop, Trips};

pub(super) const OPERATORS: &[Operator] = &[Operator::new("NonMaxSuppression", 10, Floats, non_max_suppression)];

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

/// Soft suppression: with a positive `sigma`, an overlap lowers a score. A box drops out once that is only `least`.
#[derive(Clone, Copy)]
pub(super) struct Decay {
    pub sigma: ValueId,
    pub least: ValueId,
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
        self.run_softly(g, scores, None).map(|found| [found[0], found[1]])
    }

    /// With a decay, the scores that the boxes were picked with follow.
    pub fn run_softly(&self, g: &mut Builder, scores: ValueId, decay: Option<Decay>) -> Result<Vec<ValueId>> {
        let areas = g.map(self.corners, |[top, left, bottom, right]| (bottom - top) * (right - left))?;
        let ([is_left, place], picks) = (best(g, scores)?, filled(g, 0i64.into(), vec![self.room.into()])?);
        let mut first = vec![is_left, place, scores, picks, g.scalar(0i64)];
        first.extend(decay.map(|_| filled(g, 0f32.into(), vec![self.room.into()])).transpose()?);
        let body = block(g, |g| {
            g.param(I64, Shape::new())?;
            let carried = params_like(g, &first, 0)?;
            let [_, place, scores, picks, count, ref kept @ ..] = carried[..] else { unreachable!("five went in") };
            let slot = reshape(g, count, &[1])?;
            let picks = g.op(Op::Scatter { reduction: None }, &[picks, slot, place])?;
            let keep = |&kept: &ValueId| {
                let score = pick(g, scores, place)?;
                Ok(g.op(Op::Scatter { reduction: None }, &[kept, slot, score])?)
            };
            let kept = kept.iter().map(keep).collect::<Result<Vec<_>>>()?;
            let scores = self.drop_around(g, [scores, areas], place, decay)?;
            let [is_left, place] = best(g, scores)?;
            Ok([vec![is_left, place, scores, picks, g.map([count], |[count]| count + 1)?], kept].concat())
        })?;
        let spec = Loop { trips: Trips::Input, carried: first.len(), conditional: true };
        let last = g.node(Op::Loop(spec), &[&[self.limit], &first[..]].concat(), None, vec![body])?;
        Ok(last[3..].to_vec())
    }

    fn drop_around(
        &self,
        g: &mut Builder,
        [scores, areas]: [ValueId; 2],
        place: ValueId,
        decay: Option<Decay>,
    ) -> Result<ValueId> {
        let mut operands = [&self.corners[..], &[areas]].concat();
        for list in operands.clone() {
            operands.push(pick(g, list, place)?);
        }
        operands.extend([scores, self.overlap]);
        operands.extend(decay.into_iter().flat_map(|decay| [decay.sigma, decay.least]));
        let scores = g.generate(g[scores].shape.clone(), &operands, |_, operands| {
            let (own, picked, score, most) = (&operands[..5], &operands[5..10], operands[10], operands[11]);
            let side = |axis: usize| (own[axis + 2].min(picked[axis + 2]) - own[axis].max(picked[axis])).max(0.0);
            let shared = side(0) * side(1);
            // Two empty boxes give NaN, which is not too much.
            let overlap = shared / (own[4] + picked[4] - shared);
            let &[sigma, least] = &operands[12..] else {
                return overlap.greater(most).select(score.like(DROPPED), score);
            };
            let lowered = (sigma.greater(0.0) & overlap.greater(0.0))
                .select(score * (-0.5 / sigma * overlap * overlap).exp(), score);
            (lowered.greater(least) & !overlap.greater(most)).select(lowered, DROPPED)
        })?;
        let dropped = filled(g, Scalar::from_f64(F32, DROPPED), vec![Dim::ONE])?;
        Ok(g.op(Op::Scatter { reduction: None }, &[scores, place, dropped])?)
    }
}

/// The two ends of boxes `[count, 4]`, which are given as any two opposite corners or as a centre and a size.
pub(super) fn corners(g: &mut Builder, boxes: ValueId, is_centred: bool) -> Result<[ValueId; 4]> {
    let [a, b, c, d] = [0, 1, 2, 3].map(|side| {
        let [own, other] = [side % 2, side % 2 + 2].map(|column| {
            let column = narrow(g, boxes, 1, column, 1)?;
            squeeze(g, column, &[1])
        });
        Ok::<_, Refusal>(g.map([own?, other?], |[own, other]| match (is_centred, side < 2) {
            (true, true) => own - other * 0.5,
            (true, false) => own + other * 0.5,
            (false, true) => own.min(other),
            (false, false) => own.max(other),
        })?)
    });
    Ok([a?, b?, c?, d?])
}

/// Gives a row for each box that remains: its sample, its class and its place.
fn non_max_suppression(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (boxes, scores) = (g.cast(node.input(0)?, F32)?, g.cast(node.input(1)?, F32)?);
    let ([samples, count, sides], [batch, classes, scored]) = (shape_of_rank(g, boxes)?, shape_of_rank(g, scores)?);
    let fits = sides == 4 && samples == batch && may_equal(&count, &scored);
    ensure!(fits, "its boxes {:?} do not fit its scores {:?}", g[boxes].shape, g[scores].shape);
    let mut setting =
        |input: usize, default: Scalar| match node.optional(input).filter(|&given| g[given].elements() > 0) {
            Some(given) => single(g, given, default.ty(), "limit or threshold"),
            None => Ok(g.scalar(default)),
        };
    let (limit, overlap, least) =
        (setting(2, 0i64.into())?, setting(3, 0f32.into())?, setting(4, f32::NEG_INFINITY.into())?);
    let (room, is_centred) = (node.greatest(g, limit).min(count.extent()), node.flag("center_point_box", false)?);
    if room == 0 || batch == 0 || classes == 0 {
        return Ok(g.constant(Tensor::zeros(I64, [0, 3])));
    }
    let scores = g.assume_size(scores, 2, &count)?;
    let scores = g.map([scores, least], |[score, least]| score.greater(least).select(score, DROPPED))?;
    // There has to be a best box, even if it is out of the running.
    let spare = usize::from(count.bounds().0 == 0);
    let (boxes, scores) = (pad_axis(g, boxes, 1, [0, spare], 0.0)?, pad_axis(g, scores, 2, [0, spare], DROPPED)?);
    let found = scan_rows(g, &[], &[boxes, scores], |g, _, sample| {
        let suppression = Suppression { corners: corners(g, sample[0], is_centred)?, overlap, limit, room };
        scan_rows(g, &[], &sample[1..], |g, _, scores| Ok(suppression.run(g, scores[0])?.to_vec()))
    })?;
    let (shape, counts) = (g[found[0]].shape.clone(), unsqueeze(g, found[1], 2)?);
    let is_picked = g.generate(shape.clone(), &[counts], |scope, count| scope.position(2).less(count[0]))?;
    let (is_picked, picks) = (flattened(g, is_picked)?, flattened(g, found[0])?);
    let places = true_places(g, node, is_picked)?;
    let mut columns = coordinates(g, places, &shape)?;
    columns[2] = pick(g, picks, places)?;
    let columns = columns.into_iter().map(|column| unsqueeze(g, column, 1)).collect::<Result<Vec<_>>>()?;
    concat(g, &columns, 1)
}
