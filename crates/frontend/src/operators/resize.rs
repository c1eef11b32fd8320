//! Resize and Upsample, one axis at a time. Coordinates are computed in the graph, where they usually fold.

use super::interpolation::{Filter, working_type};
use super::prelude::*;
use ElementType::{F32, F64, I32};
use modelc_ir::{Condition, fixed_shape};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Resize", 10, Any, resize).limited("constant scales; sizes follow from shapes"),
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

#[derive(Clone)]
struct Axis {
    number: usize,
    from: Dim,
    to: Dim,
    /// The scale as a fraction, so that whole coordinates come out exactly. None if it is that of the two
    /// sizes, and varies from run to run.
    ratio: Option<(f64, f64)>,
    /// The start and end of the region to crop, from 0 to 1.
    region: Option<[ValueId; 2]>,
}

impl Axis {
    fn scale(&self) -> f64 {
        let (above, below) = self.ratio.unwrap_or((self.to.extent() as f64, self.from.extent() as f64));
        above / below
    }

    /// By how much a filter that must not alias is narrowed, as an `F64`, and the least that this can be.
    fn stretch(&self, g: &mut Builder) -> Result<(ValueId, f64)> {
        if self.ratio.is_some() {
            return Ok((g.scalar(self.scale().min(1.0)), self.scale().min(1.0)));
        }
        let sizes = [g.size(&self.to)?, g.size(&self.from)?];
        let stretch = g.map(sizes, |[to, from]| (to.cast(F64) / from.cast(F64)).min(1.0))?;
        Ok((stretch, (self.to.bounds().0.max(1) as f64 / self.from.extent() as f64).min(1.0)))
    }

    /// The last position of the input, as an `F64`.
    fn last(&self, g: &mut Builder) -> Result<ValueId> {
        let last = g.size(&(&self.from - 1))?;
        Ok(g.cast(last, F64)?)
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
            match whole_factor(g, node, axis, &settings)? {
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
        let last = axis.last(g)?;
        let inside = g.map([source, last], |[at, last]| at.greater_or_equal(0.0) & at.less_or_equal(last))?;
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
    let input = g[node.input(0)?].shape.clone();
    let numbers = match node.get::<Vec<i64>>("axes")? {
        Some(axes) if !axes.is_empty() => axes_of(&axes, input.len())?,
        _ => (0..input.len()).collect(),
    };
    let from: Shape = numbers.iter().map(|&number| input[number].clone()).collect();
    let policy = node.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let given = |input| node.optional(input).filter(|&value| g[value].elements() > 0);
    let scales_input = if node.opset < 11 { 1 } else { 2 };
    let (roi, has_scales, has_sizes) = (given(1).filter(|_| crops), given(scales_input).is_some(), given(3).is_some());

    let targets: Vec<(Dim, Option<(f64, f64)>)> = if has_sizes {
        ensure!(!has_scales, "it has both scales and sizes");
        let sizes = shape_from(node.sizes(g, 3)?)?;
        ensure!(sizes.len() == from.len(), "its sizes {sizes:?} do not fit {} axes", from.len());
        if policy == "stretch" {
            sizes.iter().zip(&from).map(|(to, from)| (to.clone(), ratio(to, from))).collect()
        } else {
            let (sizes, from) = (fixed_shape(&sizes)?, fixed_shape(&from)?);
            let ratios = sizes.iter().zip(&from).map(|(&to, &from)| (to as f64, from.max(1) as f64));
            let by_scale = |a: &(f64, f64), b: &(f64, f64)| (a.0 / a.1).total_cmp(&(b.0 / b.1));
            let common = if policy == "not_larger" { ratios.min_by(by_scale) } else { ratios.max_by(by_scale) };
            let (above, below) = common.unwrap_or((1.0, 1.0));
            from.iter().map(|&from| (((from as f64 * above / below).round() as usize).into(), common)).collect()
        }
    } else {
        let scales: Vec<f64> = match node.get("scales")? {
            Some(scales) => scales,
            None if has_scales => node.constant(g, scales_input)?.iter().map(Scalar::to_f64).collect(),
            None => refuse!("it has neither scales nor sizes"),
        };
        let fits = scales.len() == from.len() && scales.iter().all(|scale| *scale > 0.0 && scale.is_finite());
        ensure!(fits, "its scales {scales:?} must be {} positive numbers", from.len());
        scales
            .iter()
            .zip(&from)
            .map(|(&scale, from)| Ok((scaled(g, node, from, scale)?, Some((scale, 1.0)))))
            .collect::<Result<_>>()?
    };

    ensure!(roi.is_some() == crops, "it lacks the roi that {CROP} needs");
    let roi = roi.map(|roi| reshape(g, roi, &[2 * from.len()])).transpose()?;
    let mut axes = Vec::new();
    for (n, (to, ratio)) in targets.into_iter().enumerate() {
        ensure!(
            from[n].extent().max(to.extent()) < 1 << 31 && (from[n] != 0 || to == 0),
            "it cannot resize {} to {to}",
            from[n]
        );
        if ratio.is_none() {
            g.require(Condition::at_most(to.at_most(1), &from[n]))?;
        }
        let region = match roi {
            Some(roi) => Some([narrow(g, roi, 0, n, 1)?, narrow(g, roi, 0, from.len() + n, 1)?]),
            None => None,
        };
        axes.push(Axis { number: numbers[n], from: from[n].clone(), to, ratio, region });
    }
    Ok(axes)
}

/// None if it varies from run to run.
fn ratio(to: &Dim, from: &Dim) -> Option<(f64, f64)> {
    let (above, below) = (to.extent(), from.extent().max(1));
    (to.is_constant() && from.is_constant() || to * below == from * above).then_some((above as f64, below as f64))
}

/// In f32, as ONNX infers shapes: 10 * 0.7 is 7 there, and just below it in f64.
fn scaled(g: &mut Builder, node: &mut Node, from: &Dim, scale: f64) -> Result<Dim> {
    match from.as_fixed() {
        _ if scale == 1.0 => Ok(from.clone()),
        Some(from) => Ok(((from as f32 * scale as f32) as usize).into()),
        None if scale.fract() == 0.0 => Ok(from * scale as usize),
        None => {
            let from = g.size(from)?;
            let to = g.map([from], |[from]| (from.cast(F32) * scale).cast(ElementType::I64))?;
            node.size_in(g, to)
        }
    }
}

/// For each output position, the coordinate in the input that it stands for.
fn sources(g: &mut Builder, axis: &Axis, transform: &str) -> Result<ValueId> {
    let region: Vec<_> = axis.region.into_iter().flatten().collect();
    generate_with_sizes(
        g,
        vec![axis.to.clone()],
        &region,
        &[axis.from.clone(), axis.to.clone()],
        |scope, region, sizes| {
            let (from, to) = (sizes[0].cast(F64), sizes[1].cast(F64));
            let (above, below) = axis.ratio.map_or((to, from), |(above, below)| (to.like(above), to.like(below)));
            let at = scope.position(0).cast(F64);
            // A scale such as 1.1 is not exact in f32. Rounding the quotient to f32 makes 11 / 1.1 whole again.
            let unscaled = |offset: f64| ((at + offset) * below / above).cast(F32).cast(F64);
            if let [start, end] = region {
                let (start, end) = (start.cast(F64), end.cast(F64));
                let part = to.greater(1.0).select(at / (to - 1.0), 0.5);
                return ((start + part * (end - start)) * (from - 1.0)).cast(F32).cast(F64);
            }
            match transform {
                "pytorch_half_pixel" => to.greater(1.0).select(unscaled(0.5) - 0.5, 0.0),
                "align_corners" => to.greater(1.0).select(at * (from - 1.0) / (to - 1.0), 0.0),
                "asymmetric" => unscaled(0.0),
                "tf_half_pixel_for_nn" => unscaled(0.5),
                // From the centres, so that one quotient is rounded and a whole coordinate stays whole.
                "half_pixel_symmetric" => {
                    ((at + 0.5 - to / 2.0) * below / above).cast(F32).cast(F64) + (from / 2.0 - 0.5)
                }
                _ => unscaled(0.5) - 0.5,
            }
        },
    )
}

fn nearest(g: &mut Builder, axis: &Axis, source: ValueId, rounding: Option<&str>) -> Result<ValueId> {
    let last = axis.last(g)?;
    Ok(g.map([source, last], |[at, last]| {
        let whole = match rounding.unwrap_or(if axis.scale() < 1.0 { "ceil" } else { "floor" }) {
            "round_prefer_floor" => (at - 0.5).ceil(),
            "round_prefer_ceil" => (at + 0.5).floor(),
            "floor" => at.floor(),
            _ => at.ceil(),
        };
        whole.clamp(0.0, last).cast(I32)
    })?)
}

/// How often each element is repeated, if that is all that picking the nearest does.
fn whole_factor(g: &mut Builder, node: &mut Node, axis: &Axis, settings: &Settings) -> Result<Option<usize>> {
    /// Finding out takes a table of the picks.
    const LONGEST: usize = 1 << 18;
    /// Up to here a coordinate in `f32` is too exact for a pick to slip.
    const LONGEST_PERIODIC: usize = 1 << 22;
    let Some(factor) = axis.to.div_exact(&axis.from).and_then(|factor| factor.as_fixed()) else { return Ok(None) };
    // Otherwise a shorter axis has the first of the picks that the longest has.
    let is_stretched = ["align_corners", CROP].contains(&settings.transform);
    let is_periodic = !is_stretched && axis.scale() == factor as f64 && axis.to.extent() <= LONGEST_PERIODIC;
    // Its two ends and one element between them then show all that happens.
    let from = if is_periodic { axis.from.extent().min(3) } else { axis.from.extent() };
    if from * factor > LONGEST || is_stretched && !axis.from.is_constant() {
        return Ok(None);
    }
    let longest = Axis { from: from.into(), to: (from * factor).into(), ..axis.clone() };
    let source = sources(g, &longest, settings.transform)?;
    let picks = nearest(g, &longest, source, settings.rounding)?;
    let repeats = |picks: &Tensor| picks.iter().enumerate().all(|(n, pick)| pick.to_i128() as usize == n / factor);
    Ok(node.known(g, picks)?.filter(repeats).map(|_| factor))
}

fn interpolate(g: &mut Builder, x: ValueId, axis: &Axis, source: ValueId, settings: &Settings) -> Result<ValueId> {
    let (stretch, least) = if settings.antialias && axis.to != 0 { axis.stretch(g)? } else { (g.scalar(1f64), 1.0) };
    let reach = (settings.filter.radius() / least).ceil();
    let (taps, last, ty, rank) = (2 * reach as usize, axis.last(g)?, g[x].ty, g[x].rank());
    let places = g.generate(vec![taps.into(), axis.to.clone()], &[source], |scope, source| {
        source[0].floor() + scope.position(0).cast(F64) + (1.0 - reach)
    })?;
    let weights = g.map([places, source, last, stretch], |[place, source, last, stretch]| {
        let weight = settings.filter.weight((place - source) * stretch);
        let inside = place.greater_or_equal(0.0) & place.less_or_equal(last);
        if settings.exclude_outside { inside.select(weight, 0.0) } else { weight }
    })?;
    let total = g.reduce(weights, Reduction::Sum, &[0])?;
    let weights =
        g.map([weights, total], |[weight, total]| total.equals(0.0).select(weight, weight / total).cast(ty))?;
    let picks = g.map([places, last], |[place, last]| place.clamp(0.0, last).cast(I32))?;

    let gather = Op::Gather { axis: axis.number };
    if taps > FEW_TAPS {
        let values = g.op(gather, &[x, picks])?;
        let weights =
            g.reshape(weights, [vec![taps.into(), axis.to.clone()], vec![Dim::ONE; rank - axis.number - 1]].concat())?;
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
