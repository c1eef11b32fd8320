//! The operators that read an image at coordinates known only at run time.

use super::control::block;
use super::interpolation::{Filter, working_type};
use super::prelude::*;
use super::window::{read_window, spatial_dims, spatial_extents};
use ElementType::I64;
use modelc_ir::{Binary, Loop, Trips, WindowAxis, shape_of};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("AffineGrid", 20, Floats, affine_grid).limited("size must be constant"),
    Operator::new("DeformConv", 19, Floats, deform_conv),
    Operator::new("GridSample", 16, Any, grid_sample).limited("up to 4 spatial axes"),
    Operator::new("RoiAlign", 10, Floats, roi_align).limited("a bin of more than 4096 samples a side fails the run"),
];

/// Each further axis multiplies the code by the number of taps.
const MAX_SPATIAL_AXES: usize = 4;
/// Keeps a box of absurd size from running for ever.
const MAX_SAMPLES: usize = 4096;

/// What lies outside the image.
#[derive(Clone, Copy)]
enum Outside {
    Zeros,
    Border,
    /// A mirror image, about the centres of the outermost pixels or else about their outer edges.
    Reflection {
        about_centres: bool,
    },
}

impl Outside {
    /// The pixel that stands for a whole coordinate.
    fn pixel<'a>(self, at: Expr<'a>, size: Expr<'a>) -> Expr<'a> {
        let at = match self {
            Self::Reflection { about_centres } => {
                let (edge, period) =
                    if about_centres { (0.0, (2.0 * size - 2.0).max(1.0)) } else { (-0.5, 2.0 * size) };
                let within = (at - edge) - ((at - edge) / period).floor() * period;
                within.min(period - within) + edge
            }
            _ => at,
        };
        at.clamp(0.0, size - 1.0).cast(I64)
    }
}

/// Images as one row of channels for each pixel.
struct Pixels {
    rows: ValueId,
    /// The size of each spatial axis, as a rank-0 `I64`.
    spatial: Vec<ValueId>,
    filter: Filter,
    outside: Outside,
}

impl Pixels {
    fn new(g: &mut Builder, x: ValueId, filter: Filter, outside: Outside) -> Result<Self> {
        let (spatial, given) = (spatial_extents(g, x)?, g[x].shape.clone());
        ensure!(spatial.len() <= MAX_SPATIAL_AXES, "it takes up to {MAX_SPATIAL_AXES} spatial axes, not {spatial:?}");
        ensure!(!spatial.contains(&0), "its input {given:?} has no pixels");
        given[2..].iter().try_for_each(|size| g.require(modelc_ir::Condition::at_most(1, size)))?;
        let rows = move_axis(g, x, 1, given.len() - 1)?;
        let rows = g.reshape(rows, vec![&given[0] * Dim::product(&given[2..]), given[1].clone()])?;
        let spatial = given[2..].iter().map(|size| g.size(size)).collect::<Result<_, _>>()?;
        Ok(Self { rows, spatial, filter, outside })
    }

    /// The weighted neighbours of each point, with the channels as a new last axis. Their sum is the sample.
    /// The number of the `image` and the coordinates along each spatial axis broadcast against each other.
    fn neighbours(&self, g: &mut Builder, image: ValueId, coordinates: &[ValueId]) -> Result<Vec<ValueId>> {
        let (ty, taps) = (g[self.rows].ty, (2.0 * self.filter.radius()) as usize);
        let mut corners = vec![(image, g.scalar(Scalar::from_f64(ty, 1.0)))];
        for (&coordinate, &size) in coordinates.iter().zip(&self.spatial) {
            let mut next = Vec::new();
            for tap in 0..taps {
                let place = g.map([coordinate], |[at]| match self.filter {
                    Filter::Nearest => at.round(),
                    _ => at.floor() + (tap as f64 + 1.0 - self.filter.radius()),
                })?;
                let pixel = g.map([place, size], |[place, size]| self.outside.pixel(place, size.cast(place.ty())))?;
                let factor = g.map([place, coordinate, size], |[place, at, size]| {
                    let weight = self.filter.weight(place - at).cast(ty);
                    let is_out = place.less(0.0) | place.greater_or_equal(size.cast(place.ty()));
                    if let Outside::Zeros = self.outside { is_out.select(weight.like(0.0), weight) } else { weight }
                })?;
                for &(row, weight) in &corners {
                    let row = g.map([row, size, pixel], |[row, size, pixel]| row * size + pixel)?;
                    next.push((row, g.map([weight, factor], |[weight, factor]| weight * factor)?));
                }
            }
            corners = next;
        }
        let weighted = |(row, weight): (ValueId, ValueId)| {
            let value = g.op(Op::Gather { axis: 0 }, &[self.rows, row])?;
            let weight = unsqueeze(g, weight, g[weight].rank())?;
            // A NaN in the pixel that was read in place of one outside must not show.
            Ok(g.map([value, weight], |[value, weight]| weight.equals(0.0).select(weight, value * weight))?)
        };
        corners.into_iter().map(weighted).collect()
    }

    fn sample(&self, g: &mut Builder, image: ValueId, coordinates: &[ValueId]) -> Result<ValueId> {
        let terms = self.neighbours(g, image, coordinates)?;
        Ok(terms[1..].iter().try_fold(terms[0], |sum, &term| g.map([sum, term], |[sum, term]| sum + term))?)
    }
}

/// `0..count` along the first of `rank` axes.
fn image_numbers(g: &mut Builder, count: Dim, rank: usize) -> Result<ValueId> {
    Ok(g.generate([vec![count], vec![Dim::ONE; rank - 1]].concat(), &[], |scope, _| scope.position(0))?)
}

fn grid_sample(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, grid) = (node.input(0)?, node.input(1)?);
    let (aligned, filter) = (node.flag("align_corners", false)?, Filter::read(node, "linear", -0.75)?);
    let outside = match node.choice("padding_mode", &["zeros", "border", "reflection"])? {
        "zeros" => Outside::Zeros,
        "border" => Outside::Border,
        _ => Outside::Reflection { about_centres: aligned },
    };
    let (ty, input, points) = (g[x].ty, g[x].shape.clone(), g[grid].shape.clone());
    let wide = g.cast(x, working_type(ty))?;
    let pixels = Pixels::new(g, wide, filter, outside)?;
    let rank = pixels.spatial.len();
    let fits = points.len() == rank + 2 && may_equal(&points[0], &input[0]) && points[rank + 1] == rank;
    ensure!(fits, "its grid {points:?} does not fit its input {input:?}");

    let mut coordinates = Vec::new();
    for (n, &size) in pixels.spatial.iter().enumerate() {
        let unit = narrow(g, grid, rank + 1, rank - 1 - n, 1)?;
        let unit = squeeze(g, unit, &[rank + 1])?;
        coordinates.push(g.map([unit, size], |[unit, size]| {
            let size = size.cast(unit.ty());
            if aligned { (unit + 1.0) / 2.0 * (size - 1.0) } else { ((unit + 1.0) * size - 1.0) / 2.0 }
        })?);
    }
    let image = image_numbers(g, input[0].clone(), rank + 1)?;
    let y = pixels.sample(g, image, &coordinates)?;
    let y = g.cast(y, ty)?;
    move_axis(g, y, rank + 1, 1)
}

fn affine_grid(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (theta, aligned) = (node.input(0)?, node.flag("align_corners", false)?);
    let (size, [batch, rank, columns]) = (shape_from(node.sizes(g, 1)?)?, shape_of_rank(g, theta)?);
    let (rank, columns) = (rank.fixed()?, columns.fixed()?);
    let fits = size.len() == rank + 2 && may_equal(&size[0], &batch) && columns == rank + 1;
    ensure!(fits, "its matrices {:?} do not fit the size {size:?}", g[theta].shape);
    let (theta, mut operands) = (g.assume_size(theta, 0, &size[0])?, Vec::new());
    for column in 0..columns {
        let column = narrow(g, theta, 2, column, 1)?;
        operands.push(g.reshape(column, [&size[..1], &vec![Dim::ONE; rank], &[rank.into()]].concat())?);
    }
    let shape = [&size[..1], &size[2..], &[rank.into()]].concat();
    generate_with_sizes(g, shape, &operands, &size[2..], |scope, columns, lens| {
        (0..rank).fold(columns[rank], |sum, n| {
            let [at, len] = [scope.position(rank - n), lens[rank - 1 - n]].map(|number| number.cast(sum.ty()));
            let centred = (2.0 * at + 1.0) / len;
            let unit = if aligned { len.greater(1.0).select(2.0 * at / (len - 1.0), centred) } else { centred };
            sum + columns[n] * (unit - 1.0)
        })
    })
}

/// Samples what each tap sees, and then convolves that pointwise.
fn deform_conv(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, weights, offsets) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let (extents, kernel) = (spatial_extents(g, x)?, spatial_dims(g, weights)?);
    let stated = node.get::<Vec<usize>>("kernel_shape")?;
    ensure!(stated.is_none_or(|stated| stated == kernel), "its kernel_shape is not that of its weights, {kernel:?}");
    let (window, input) = (read_window(node, &extents, &kernel)?, g[x].shape.clone());
    let out: Shape = window.iter().zip(&input[2..]).map(|(axis, size)| axis.output(size)).collect();
    let (groups, parts) = (node.get("group")?.unwrap_or(1usize), node.get("offset_group")?.unwrap_or(1usize));
    let (filters, rank) = (dims(g, weights)?, extents.len());
    let (batch, channels, taps) = (&input[0], input[1].fixed()?, kernel.iter().product::<usize>());
    let divides = |count: usize| (1..=channels).contains(&count) && channels % count == 0;
    ensure!(divides(groups) && divides(parts), "its group and offset_group must divide its {channels} channels");
    let expected = [&[batch.clone(), (parts * rank).saturating_mul(taps).into()], &out[..]].concat();
    ensure!(may_match(&g[offsets].shape, &expected), "its offsets are {:?}, not {expected:?}", g[offsets].shape);

    let images = g.reshape(x, [&[batch * parts, (channels / parts).into()], &input[2..]].concat())?;
    let pixels = Pixels::new(g, images, Filter::Linear, Outside::Zeros)?;
    let offsets = assume_shape(g, offsets, &expected)?;
    let offsets = g.reshape(offsets, [&[batch * parts, taps.into(), rank.into()], &out[..]].concat())?;
    let mut coordinates = Vec::new();
    for (n, axis) in window.iter().enumerate() {
        let offset = narrow(g, offsets, 2, n, 1)?;
        let offset = squeeze(g, offset, &[2])?;
        coordinates.push(g.generate(g[offset].shape.clone(), &[offset], |scope, offset| {
            let tap = scope.position(1) / kernel[n + 1..].iter().product::<usize>() as i64 % axis.size as i64;
            let at = scope.position(n + 2) * axis.stride as i64 + tap * axis.dilation as i64 - axis.before as i64;
            at.cast(offset[0].ty()) + offset[0]
        })?);
    }
    let image = image_numbers(g, batch * parts, rank + 2)?;
    let mut seen = pixels.sample(g, image, &coordinates)?;
    if let Some(mask) = node.optional(4) {
        let mask = g.reshape(mask, [&[batch * parts, taps.into()], &out[..], &[Dim::ONE]].concat())?;
        seen = g.map([seen, mask], |[seen, mask]| seen * mask)?;
    }
    let seen = move_axis(g, seen, rank + 2, 1)?;
    let seen = g.reshape(seen, [&[batch.clone(), (channels * taps).into()], &out[..]].concat())?;
    let weights = reshape(g, weights, &[vec![filters[0], filters[1] * taps], vec![1; rank]].concat())?;
    let y = g.op(Op::Conv { window: vec![WindowAxis::POINT; rank], groups }, &[seen, weights])?;
    let bias = node.optional(3).map(|bias| per_channel(g, bias, y)).transpose()?;
    add_optional(g, y, bias)
}

/// The bins of every box along one spatial axis. Each value is `[boxes, 1, 1]`.
struct Bins {
    start: ValueId,
    size: ValueId,
    samples: ValueId,
}

/// Each trip of a loop takes one sample of every bin, because their number may depend on the boxes.
fn roi_align(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, boxes, images) = (node.input(0)?, node.input(1)?, node.input(2)?);
    let ([batch, channels, ..], [count, corners]) = (shape_of_rank::<4>(g, x)?, shape_of_rank(g, boxes)?);
    ensure!(corners == 4, "its boxes have {corners} numbers each, not 4");
    let out = [node.get("output_height")?.unwrap_or(1usize), node.get("output_width")?.unwrap_or(1)];
    let (ratio, scale) = (node.int("sampling_ratio", 0)?, node.float("spatial_scale", 1.0)?);
    let averages = node.choice("mode", &["avg", "max"])? == "avg";
    let transforms =
        if node.opset < 16 { ["output_half_pixel", "half_pixel"] } else { ["half_pixel", "output_half_pixel"] };
    let shifted = node.choice("coordinate_transformation_mode", &transforms)? == "half_pixel";
    let (ty, pixels) = (g[x].ty, Pixels::new(g, x, Filter::Linear, Outside::Border)?);
    let per_box = |sizes: [usize; 2]| [vec![count.clone()], shape_of(&sizes)].concat();
    let (images, batch) = (g.reshape(images, per_box([1, 1]))?, g.size(&batch)?);
    let images = g.map([images, batch], |[image, batch]| image.cast(I64).check_index(batch))?;

    let boxes = g.reshape(boxes, per_box([1, 4]))?;
    let mut bins = |n: usize| -> Result<Bins> {
        let (low, high) = (narrow(g, boxes, 2, 1 - n, 1)?, narrow(g, boxes, 2, 3 - n, 1)?);
        let shift = if shifted { 0.5 } else { 0.0 };
        let start = g.map([low], |[low]| low * scale - shift)?;
        let size = g.map([start, high], |[start, high]| {
            let extent = high * scale - shift - start;
            (if shifted { extent } else { extent.max(1.0) }) / out[n] as f64
        })?;
        let samples = g.map([size], |[size]| {
            let samples = if ratio > 0 { size.scope().constant(ratio) } else { size.ceil().cast(I64).max(0i64) };
            samples.check_index(MAX_SAMPLES as i64 + 1)
        })?;
        Ok(Bins { start, size, samples })
    };
    let [rows, columns] = [bins(0)?, bins(1)?];
    let totals = g.map([rows.samples, columns.samples], |[rows, columns]| rows * columns)?;
    let trips = g.reduce(totals, Reduction::Max, &[0, 1, 2])?;
    let trips = reshape(g, trips, &[])?;
    let totals = unsqueeze(g, totals, 3)?;
    let shape = [per_box(out), vec![channels]].concat();
    let initial = filled(g, if averages { Scalar::zero(ty) } else { ty.lowest() }, shape.clone())?;

    let body = block(g, |g| {
        let (trip, before) = (g.param(I64, Shape::new())?, g.param(ty, shape)?);
        let mut coordinates = Vec::new();
        let mut is_inside = g.scalar(true);
        for (n, bins) in [&rows, &columns].into_iter().enumerate() {
            let operands = [trip, columns.samples, bins.start, bins.size, bins.samples];
            let shape = per_box(if n == 0 { [out[0], 1] } else { [1, out[1]] });
            let at = g.generate(shape, &operands, |scope, operands| {
                let [trip, across, start, size, samples] = std::array::from_fn(|n| operands[n]);
                let sample = if n == 0 { trip / across } else { trip % across };
                start + scope.position(n + 1).cast(ty) * size + (sample.cast(ty) + 0.5) * size / samples.cast(ty)
            })?;
            let end = g.cast(pixels.spatial[n], ty)?;
            is_inside = g.map([is_inside, at, end], |[so_far, at, end]| {
                so_far & at.greater_or_equal(-1.0) & at.less_or_equal(end)
            })?;
            coordinates.push(g.map([at, end], |[at, end]| at.clamp(0.0, end - 1.0))?);
        }
        let operands =
            [vec![before, trip, totals, unsqueeze(g, is_inside, 3)?], pixels.neighbours(g, images, &coordinates)?];
        Ok(vec![g.generate(g[before].shape.clone(), &operands.concat(), |_, operands| {
            let [before, trip, total, is_inside, first] = std::array::from_fn(|n| operands[n]);
            // ONNX's maximum is over the weighted neighbours, not over interpolated values.
            let join = if averages { Binary::Add } else { Binary::Max };
            let sample = is_inside.select(operands[5..].iter().fold(first, |all, &next| all.binary(join, next)), 0.0);
            trip.less(total).select(before.binary(join, sample), before)
        })?])
    })?;
    let spec = Loop { trips: Trips::Input, carried: 1, conditional: false };
    let joined = g.node(Op::Loop(spec), &[trips, initial], None, vec![body])?[0];
    let y = g.map([joined, totals], |[joined, total]| {
        total.greater(0i64).select(if averages { joined / total.cast(ty) } else { joined }, 0.0)
    })?;
    move_axis(g, y, 3, 1)
}
