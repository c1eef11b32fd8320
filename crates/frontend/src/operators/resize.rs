//! Resize and Upsample, one axis at a time. Coordinates are computed in the graph, where they usually fold.

use super::interpolation::{Filter, working_type};
use super::prelude::*;
use ElementType::{F32, F64, I32};
use modelc_ir::shape_of;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Resize", 10, Any, resize).limited("scales and sizes must be constant"),
    Operator::new("Upsample", 7, Any, resize).limited("scales must be constant"),
];

const TRANSFORMS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    CROP,
];
const CROP: &str = "tf_crop_and_resize";

/// A longer filter is applied by a reduction, in place of one gather for each tap.
const FEW_TAPS: usize = 4;

struct Settings {
    filter: Filter,
    transform: &'static str,
    /// None before opset 11, which rounds down to enlarge and up to shrink.
    rounding: Option<&'static str>,
    antialias: bool,
    exclude_outside: bool,
    extrapolation: f64,
}

#[derive(Clone, Copy)]
struct Axis {
    number: usize,
    from: usize,
    to: usize,
    /// The scale as a fraction, so that whole coordinates come out exactly.
    ratio: (f64, f64),
    /// The start and end of the region to crop, from 0 to 1.
    region: Option<[ValueId; 2]>,
}

impl Axis {
    fn scale(&self) -> f64 {
        self.ratio.0 / self.ratio.1
    }
}

fn resize(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, settings) = (node.input(0)?, read_settings(node)?);
    let mut axes = read_axes(g, node, settings.transform == CROP)?;
    axes.retain(|axis| axis.from != axis.to || axis.scale() != 1.0 || axis.region.is_some());
    // Shrinking first keeps the tensors in between small, and growing the outer axis last copies the longest rows.
    axes.sort_by(|a, b| a.scale().total_cmp(&b.scale()).then(b.number.cmp(&a.number)));
    let sources = axes.iter().map(|axis| sources(g, axis, settings.transform)).collect::<Result<Vec<_>>>()?;

    let ty = g[x].ty;
    let mut y = x;
    if settings.filter == Filter::Nearest {
        let mut repeats = vec![1; g[x].rank()];
        for (axis, &source) in axes.iter().zip(&sources) {
            let picks = nearest(g, axis, source, settings.rounding)?;
            match node.known(g, picks)?.and_then(|picks| whole_factor(axis, &picks)) {
                Some(factor) => repeats[axis.number] = factor,
                None => y = g.op(Op::Gather { axis: axis.number }, &[y, picks])?,
            }
        }
        y = repeat_elements(g, y, &repeats)?;
    } else {
        y = g.cast(y, working_type(ty))?;
        for (axis, &source) in axes.iter().zip(&sources) {
            y = interpolate(g, y, axis, source, &settings)?;
        }
        if !ty.is_float() {
            y = g.map([y], |[y]| y.round().cast(ty))?;
        }
    }
    for (axis, &source) in axes.iter().zip(&sources).filter(|(axis, _)| axis.region.is_some()) {
        let inside = g.map([source], |[at]| at.greater_or_equal(0.0) & at.less_or_equal(axis.from as f64 - 1.0))?;
        let inside = along_axis(g, inside, axis.number, g[y].rank())?;
        y = g.map([inside, y], |[inside, y]| inside.select(y, settings.extrapolation))?;
    }
    Ok(y)
}

fn read_settings(node: &Node) -> Result<Settings> {
    let is_old = node.opset < 11;
    let roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];
    Ok(Settings {
        filter: Filter::read(node, "nearest", node.float("cubic_coeff_a", -0.75)?)?,
        transform: if is_old { "asymmetric" } else { node.choice("coordinate_transformation_mode", TRANSFORMS)? },
        rounding: if is_old { None } else { Some(node.choice("nearest_mode", &roundings)?) },
        antialias: node.flag("antialias", false)?,
        exclude_outside: node.flag("exclude_outside", false)?,
        extrapolation: node.float("extrapolation_value", 0.0)?,
    })
}

fn read_axes(g: &mut Builder, node: &mut Node, crops: bool) -> Result<Vec<Axis>> {
    let input = dims(g, node.input(0)?)?;
    let numbers = match node.get::<Vec<i64>>("axes")? {
        Some(axes) if !axes.is_empty() => axes_of(&axes, input.len())?,
        _ => (0..input.len()).collect(),
    };
    let from: Vec<usize> = numbers.iter().map(|&number| input[number]).collect();
    let policy = node.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let given = |input| node.optional(input).filter(|&value| g[value].elements() > 0);
    let scales_input = if node.opset < 11 { 1 } else { 2 };
    let (roi, has_scales, has_sizes) = (given(1).filter(|_| crops), given(scales_input).is_some(), given(3).is_some());

    let targets: Vec<(usize, (f64, f64))> = if has_sizes {
        ensure!(!has_scales, "it has both scales and sizes");
        let sizes = sizes_of(&node.constant_ints(g, 3)?)?;
        ensure!(sizes.len() == from.len(), "its sizes {sizes:?} do not fit {} axes", from.len());
        let ratios = sizes.iter().zip(&from).map(|(&to, &from)| (to as f64, from.max(1) as f64));
        let by_scale = |a: &(f64, f64), b: &(f64, f64)| (a.0 / a.1).total_cmp(&(b.0 / b.1));
        let common = match policy {
            "not_larger" => ratios.clone().min_by(by_scale),
            "not_smaller" => ratios.clone().max_by(by_scale),
            _ => None,
        };
        match common {
            Some(ratio) => {
                from.iter().map(|&from| ((from as f64 * ratio.0 / ratio.1).round() as usize, ratio)).collect()
            }
            None => sizes.iter().copied().zip(ratios).collect(),
        }
    } else {
        let scales: Vec<f64> = match node.get("scales")? {
            Some(scales) => scales,
            None if has_scales => node.constant(g, scales_input)?.iter().map(Scalar::to_f64).collect(),
            None => refuse!("it has neither scales nor sizes"),
        };
        let fits = scales.len() == from.len() && scales.iter().all(|scale| *scale > 0.0 && scale.is_finite());
        ensure!(fits, "its scales {scales:?} must be {} positive numbers", from.len());
        // In f32, as ONNX infers shapes: 10 * 0.7 is 7 there, and just below it in f64.
        let size = |scale: f64, from: usize| if scale == 1.0 { from } else { (from as f32 * scale as f32) as usize };
        scales.iter().zip(&from).map(|(&scale, &from)| (size(scale, from), (scale, 1.0))).collect()
    };

    ensure!(roi.is_some() == crops, "it lacks the roi that {CROP} needs");
    let roi = roi.map(|roi| reshape(g, roi, &[2 * from.len()])).transpose()?;
    let mut axes = Vec::new();
    for (n, (to, ratio)) in targets.into_iter().enumerate() {
        ensure!(from[n].max(to) < 1 << 31 && (from[n] > 0 || to == 0), "it cannot resize {} to {to}", from[n]);
        let region = match roi {
            Some(roi) => Some([narrow(g, roi, 0, n, 1)?, narrow(g, roi, 0, from.len() + n, 1)?]),
            None => None,
        };
        axes.push(Axis { number: numbers[n], from: from[n], to, ratio, region });
    }
    Ok(axes)
}

/// For each output position, the coordinate in the input that it stands for.
fn sources(g: &mut Builder, axis: &Axis, transform: &str) -> Result<ValueId> {
    let (from, to) = (axis.from as f64, axis.to as f64);
    let region: Vec<_> = axis.region.into_iter().flatten().collect();
    Ok(g.generate(shape_of(&[axis.to]), &region, |scope, region| {
        let at = scope.position(0).cast(F64);
        // A scale such as 1.1 is not exact in f32. Rounding the quotient to f32 makes 11 / 1.1 whole again.
        let unscaled = |offset: f64| ((at + offset) * axis.ratio.1 / axis.ratio.0).cast(F32).cast(F64);
        if let [start, end] = region {
            let (start, end) = (start.cast(F64), end.cast(F64));
            let part = if axis.to > 1 { at / (to - 1.0) } else { at.like(0.5) };
            return ((start + part * (end - start)) * (from - 1.0)).cast(F32).cast(F64);
        }
        match transform {
            "pytorch_half_pixel" | "align_corners" if axis.to == 1 => at.like(0.0),
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => unscaled(0.0),
            "tf_half_pixel_for_nn" => unscaled(0.5),
            "half_pixel_symmetric" => unscaled(0.5) + ((from - to * axis.ratio.1 / axis.ratio.0) / 2.0 - 0.5),
            _ => unscaled(0.5) - 0.5,
        }
    })?)
}

fn nearest(g: &mut Builder, axis: &Axis, source: ValueId, rounding: Option<&str>) -> Result<ValueId> {
    Ok(g.map([source], |[at]| {
        let whole = match rounding.unwrap_or(if axis.scale() < 1.0 { "ceil" } else { "floor" }) {
            "round_prefer_floor" => (at - 0.5).ceil(),
            "round_prefer_ceil" => (at + 0.5).floor(),
            "floor" => at.floor(),
            _ => at.ceil(),
        };
        whole.clamp(0.0, axis.from as f64 - 1.0).cast(I32)
    })?)
}

/// How often each element is repeated, if that is all that these picks do.
fn whole_factor(axis: &Axis, picks: &Tensor) -> Option<usize> {
    let factor = axis.to.checked_div(axis.from).filter(|factor| factor * axis.from == axis.to)?;
    picks.iter().enumerate().all(|(n, pick)| pick.to_i128() as usize == n / factor).then_some(factor)
}

fn interpolate(g: &mut Builder, x: ValueId, axis: &Axis, source: ValueId, settings: &Settings) -> Result<ValueId> {
    let stretch = if settings.antialias && axis.to > 0 { axis.scale().min(1.0) } else { 1.0 };
    let reach = (settings.filter.radius() / stretch).ceil();
    let (taps, last, ty, rank) = (2 * reach as usize, axis.from as f64 - 1.0, g[x].ty, g[x].rank());
    let places = g.generate(shape_of(&[taps, axis.to]), &[source], |scope, source| {
        source[0].floor() + scope.position(0).cast(F64) + (1.0 - reach)
    })?;
    let weights = g.map([places, source], |[place, source]| {
        let weight = settings.filter.weight((place - source) * stretch);
        let inside = place.greater_or_equal(0.0) & place.less_or_equal(last);
        if settings.exclude_outside { inside.select(weight, 0.0) } else { weight }
    })?;
    let total = g.reduce(weights, Reduction::Sum, &[0])?;
    let weights =
        g.map([weights, total], |[weight, total]| total.equals(0.0).select(weight, weight / total).cast(ty))?;
    let picks = g.map([places], |[place]| place.clamp(0.0, last).cast(I32))?;

    let gather = Op::Gather { axis: axis.number };
    if taps > FEW_TAPS {
        let values = g.op(gather, &[x, picks])?;
        let weights = reshape(g, weights, &[vec![taps, axis.to], vec![1; rank - axis.number - 1]].concat())?;
        let terms = g.map([values, weights], |[value, weight]| value * weight)?;
        let sum = g.reduce(terms, Reduction::Sum, &[axis.number])?;
        return squeeze(g, sum, &[axis.number]);
    }
    let mut operands = Vec::new();
    for tap in 0..taps {
        let (pick, weight) = (narrow(g, picks, 0, tap, 1)?, narrow(g, weights, 0, tap, 1)?);
        let pick = squeeze(g, pick, &[0])?;
        operands.extend([g.op(gather.clone(), &[x, pick])?, along_axis(g, weight, axis.number, rank)?]);
    }
    Ok(g.generate(g.common_shape(&operands)?, &operands, |_, operands| {
        operands[2..].chunks(2).fold(operands[0] * operands[1], |sum, pair| sum + pair[0] * pair[1])
    })?)
}
