//! The last step of a single-shot detector: boxes from their anchors, and the best of those that overlap.

use super::prelude::*;
use crate::operators::control::scan_rows;
use crate::operators::suppression::{DROPPED, Suppression};

pub(crate) const OPERATORS: &[Operator] =
    &[builtin_many("TFLite_Detection_PostProcess", QUANTIZED, detect).limited("one image at a time")];

/// For each slot of the outputs.
struct Detections {
    anchors: ValueId,
    /// These have a column for each class that a detection reports.
    classes: ValueId,
    scores: ValueId,
    /// How many slots are filled.
    count: ValueId,
}

fn real_input(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    let x = node.input(input)?;
    if g[x].ty.is_float() { Ok(g.cast(x, F32)?) } else { real_values(g, node, input) }
}

/// An anchor is a centre and a size. A prediction moves the one and stretches the other. Gives `[4, anchors]`.
fn decode_boxes(g: &mut Builder, node: &Node) -> Result<ValueId> {
    let (predictions, anchors) = (real_input(g, node, 0)?, real_input(g, node, 2)?);
    let ([1, count, (4..)], [anchor_count, 4]) = (dims_of_rank(g, predictions)?, dims_of_rank(g, anchors)?) else {
        refuse!("its boxes {:?} or its anchors {:?} have the wrong shape", g[predictions].shape, g[anchors].shape)
    };
    ensure!(count == anchor_count && count > 0, "it has {count} boxes for {anchor_count} anchors");
    let mut scales = |names: [&'static str; 2]| {
        let scales: [f64; 2] = [node.required(names[0])?, node.required(names[1])?];
        Ok::<_, Refusal>(g.constant(Tensor::new([2, 1], scales.map(|scale| scale as f32).to_vec())))
    };
    let (of_shifts, of_stretches) = (scales(["y_scale", "x_scale"])?, scales(["h_scale", "w_scale"])?);
    let predictions = squeeze(g, predictions, &[0])?;
    let (predictions, anchors) = (g.transpose(predictions, &[1, 0])?, g.transpose(anchors, &[1, 0])?);
    let (shifts, stretches) = (narrow(g, predictions, 0, 0, 2)?, narrow(g, predictions, 0, 2, 2)?);
    let (centres, sizes) = (narrow(g, anchors, 0, 0, 2)?, narrow(g, anchors, 0, 2, 2)?);
    let halves =
        g.map([stretches, of_stretches, sizes], |[stretch, scale, size]| (stretch / scale).exp() * 0.5 * size)?;
    let sides = g.constant(Tensor::new([2, 1, 1], vec![-1f32, 1.0]));
    let corners = g
        .map([shifts, of_shifts, sizes, centres, halves, sides], |[shift, scale, size, centre, half, side]| {
            shift / scale * size + centre + half * side
        })?;
    reshape(g, corners, &[4, count])
}

fn detect(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    node.ignore(&[
        "_output_quantized",
        "_output_types",
        "_output_shapes",
        "_support_output_type_float_in_quantized_op",
    ]);
    let (corners, scores) = (decode_boxes(g, node)?, real_input(g, node, 1)?);
    let (most, per_box): (usize, usize) =
        (node.required("max_detections")?, node.required("max_classes_per_detection")?);
    let (classes, per_class): (usize, usize) =
        (node.required("num_classes")?, node.get("detections_per_class")?.unwrap_or(100));
    let is_regular = node.flag("use_regular_nms", false)?;
    let counts = [most, per_box, classes, if is_regular { per_class } else { 1 }];
    ensure!(
        counts.iter().all(|count| (1..1 << 20).contains(count)),
        "its counts of classes or detections are out of range"
    );
    let ([_, anchors], [images, scored, columns]) = (dims_of_rank(g, corners)?, dims_of_rank(g, scores)?);
    let fits = (images, scored) == (1, anchors) && (classes..=classes + 1).contains(&columns);
    ensure!(fits, "its scores {:?} do not fit {anchors} anchors and {classes} classes", g[scores].shape);
    // A first column that is no class is the background.
    let scores = squeeze(g, scores, &[0])?;
    let scores = narrow(g, scores, 1, columns - classes, classes)?;

    let (least, overlap): (f64, f64) = (node.required("nms_score_threshold")?, node.required("nms_iou_threshold")?);
    let room = if is_regular { most.min(per_class) } else { most };
    let [top, left, bottom, right] = [0, 1, 2, 3].map(|side| {
        let row = narrow(g, corners, 0, side, 1)?;
        squeeze(g, row, &[0])
    });
    let (overlap, limit) = (g.scalar(overlap as f32), g.scalar(room as i64));
    let suppression = Suppression { corners: [top?, left?, bottom?, right?], overlap, limit, room };
    let found = match is_regular {
        true => by_class(g, &suppression, scores, least, most)?,
        false => by_best_class(g, &suppression, scores, least, per_box.min(classes))?,
    };

    let boxes = g.op(Op::Gather { axis: 1 }, &[corners, found.anchors])?;
    let boxes = g.transpose(boxes, &[1, 0])?;
    let boxes = unsqueeze(g, boxes, 1)?;
    let [slots, reported] = dims_of_rank(g, found.classes)?;
    let mut outputs = Vec::new();
    for (values, rest) in [(boxes, &[4][..]), (found.classes, &[]), (found.scores, &[])] {
        let shape = modelc_ir::shape_of(&[&[slots, reported], rest].concat());
        let values = g.generate(shape, &[values, found.count], |scope, given| {
            scope.position(0).less(given[1]).select(given[0].cast(F32), 0.0)
        })?;
        let values = pad_axis(g, values, 1, [0, if is_regular { 0 } else { per_box - reported }], 0.0)?;
        let len = slots * dims(g, values)?[1];
        let values = reshape(g, values, &[&[1, len], rest].concat())?;
        outputs.push(pad_axis(g, values, 1, [0, most * per_box - len], 0.0)?);
    }
    let count = g.cast(found.count, F32)?;
    outputs.push(reshape(g, count, &[1])?);
    Ok(outputs)
}

fn candidates(g: &mut Builder, scores: ValueId, least: f64) -> Result<ValueId> {
    Ok(g.map([scores], |[score]| score.greater_or_equal(least).select(score, DROPPED))?)
}

/// The fast kind: a box competes with all others, by the score of its best class.
fn by_best_class(
    g: &mut Builder,
    suppression: &Suppression,
    scores: ValueId,
    least: f64,
    reported: usize,
) -> Result<Detections> {
    let best = g.reduce(scores, Reduction::Max, &[1])?;
    let best = squeeze(g, best, &[1])?;
    let best = candidates(g, best, least)?;
    let [anchors, count] = suppression.run(g, best)?;
    let rows = look_up(g, scores, anchors)?;
    let top = g.node(Op::TopK { k: reported, greatest: true }, &[rows], None, Vec::new())?;
    Ok(Detections { anchors, classes: top[1], scores: top[0], count })
}

/// The regular kind: a box competes within each class, and the best of all classes remain.
fn by_class(
    g: &mut Builder,
    suppression: &Suppression,
    scores: ValueId,
    least: f64,
    most: usize,
) -> Result<Detections> {
    let (room, rows) = (suppression.room, g.transpose(scores, &[1, 0])?);
    let rows = candidates(g, rows, least)?;
    let picked = scan_rows(g, &[], &[rows], |g, _, row| {
        let [anchors, count] = suppression.run(g, row[0])?;
        let scores = look_up(g, row[0], anchors)?;
        let scores = g.generate(vec![room.into()], &[scores, count], |scope, given| {
            scope.position(0).less(given[1]).select(given[0], DROPPED)
        })?;
        Ok(vec![anchors, scores])
    })?;
    let len = g[picked[0]].elements();
    let (anchors, scores, slots) = (reshape(g, picked[0], &[len])?, reshape(g, picked[1], &[len])?, most.min(len));
    let top = g.node(Op::TopK { k: slots, greatest: true }, &[scores], None, Vec::new())?;
    let is_filled = g.map([top[0]], |[score]| score.greater(DROPPED).cast(I64))?;
    let classes = g.map([top[1]], |[place]| place.cast(I32) / room as i64)?;
    Ok(Detections {
        anchors: look_up(g, anchors, top[1])?,
        classes: unsqueeze(g, classes, 1)?,
        scores: unsqueeze(g, top[0], 1)?,
        count: g.reduce(is_filled, Reduction::Sum, &[0])?,
    })
}
