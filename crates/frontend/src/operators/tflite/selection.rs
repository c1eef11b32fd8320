//! Operators that find some of their input's elements.

use super::prelude::*;
use crate::operators::control::single;
use crate::operators::selection::unique_along;
use crate::operators::suppression::{DROPPED, Decay, Suppression, corners};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("HASHTABLE_LOOKUP", Only(&[I32]), look_up_keys).limited("values are numbers"),
    builtin_many("NON_MAX_SUPPRESSION_V4", Only(&[F32]), |g, node| {
        suppress(g, node, None).map(|[places, _, count]| vec![places, count])
    }),
    builtin_many("NON_MAX_SUPPRESSION_V5", Only(&[F32]), |g, node| {
        Ok(suppress(g, node, Some(node.input(5)?))?.to_vec())
    }),
    builtin_many("TOPK_V2", Numbers, |g, node| {
        let found = as_onnx(g, node, "TopK")?;
        Ok(vec![taken_from(g, node, 0, found[0])?, as_index_type(g, node, 1, found[1])?])
    }),
    builtin_many("UNIQUE", Numbers, |g, node| {
        shape_of_rank::<1>(g, node.input(0)?)?;
        let found = unique_along(g, node, node.input(0)?, 0, false)?;
        Ok(vec![taken_from(g, node, 0, found[0])?, as_index_type(g, node, 1, found[2])?])
    })
    .limited("its time grows with the square of the length"),
    builtin("WHERE", Any, |g, node| {
        ensure!(Affine::given(g, node, 0).is_none_or(|input| input.zero == 0), "its input must have no zero point");
        let coordinates = as_onnx(g, node, "NonZero")?[0];
        Ok(g.transpose(coordinates, &[1, 0])?)
    }),
];

/// Gives the row of each key, or zeros, and whether there is one.
fn look_up_keys(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (wanted, keys, table) = (node.input(0)?, node.input(1)?, like_output(g, node, 2)?);
    let ([_], [count]) = (shape_of_rank(g, wanted)?, dims_of_rank(g, keys)?);
    // The keys are sorted. This finds the last that is not greater, bit by bit.
    let mut places = filled(g, 0i64.into(), g[wanted].shape.clone())?;
    for bit in (0..count.next_power_of_two().ilog2()).rev() {
        let further = g.map([places], |[place]| (place + (1i64 << bit)).min(count as i64 - 1))?;
        let key = look_up(g, keys, further)?;
        places = g.map([key, wanted, further, places], |[key, wanted, further, place]| {
            key.greater(wanted).select(place, further)
        })?;
    }
    let (key, rows) = (look_up(g, keys, places)?, look_up(g, table, places)?);
    let hits = g.map([key, wanted], |[key, wanted]| key.equals(wanted))?;
    let (is_hit, zero) = (along_axis(g, hits, 0, g[rows].rank())?, super::movement::real_zero(g, node, g[rows].ty));
    Ok(vec![g.map([is_hit, rows, zero], |[is_hit, row, zero]| is_hit.select(row, zero))?, g.cast(hits, U8)?])
}

/// The places and scores of the picked boxes, both filled up with zeros, and how many there are.
fn suppress(g: &mut Builder, node: &mut Node, sigma: Option<ValueId>) -> Result<[ValueId; 3]> {
    let (boxes, scores, len) = (node.input(0)?, node.input(1)?, node.measure(g, node.input(2)?, None)?);
    let ([count, sides], [scored]) = (shape_of_rank(g, boxes)?, shape_of_rank(g, scores)?);
    ensure!(sides == 4 && may_equal(&count, &scored), "its boxes {:?} do not fit {scored} scores", g[boxes].shape);
    let [overlap, least] = [3, 4].map(|input| single(g, node.input(input)?, F32, "threshold"));
    // Here an overlap that reaches the threshold is too much, so the greatest allowed is the float before it.
    let overlap = g.map([overlap?], |[most]| most.greater(0.0).select((most.bitcast(I32) - 1).bitcast(F32), -1.0))?;
    let (scores, least) = (g.assume_size(scores, 0, &count)?, least?);
    let scores = g.map([scores, least], |[score, least]| score.greater(least).select(score, DROPPED))?;
    // There has to be a best box, even if it is out of the running.
    let spare = usize::from(count.bounds().0 == 0);
    let (boxes, scores) = (pad_axis(g, boxes, 0, [0, spare], 0.0)?, pad_axis(g, scores, 0, [0, spare], DROPPED)?);
    let suppression =
        Suppression { corners: corners(g, boxes, false)?, overlap, limit: g.size(&len)?, room: len.extent().max(1) };
    let decay = sigma.map(|sigma| single(g, sigma, F32, "sigma").map(|sigma| Decay { sigma, least })).transpose()?;
    let found = suppression.run_softly(g, scores, decay)?;
    let [places, kept] = [found[0], found[found.len() - 1]];
    let places = narrow(g, places, 0, 0, len.clone())?;
    let (kept, count) = (if decay.is_some() { narrow(g, kept, 0, 0, len)? } else { places }, g.cast(found[1], I32)?);
    Ok([g.cast(places, I32)?, kept, as_declared(g, node, node.output_count().saturating_sub(1), count)?])
}
