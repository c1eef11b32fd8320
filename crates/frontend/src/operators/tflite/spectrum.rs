//! The steps of Micro's audio front end around its Fourier transform: from a frame to the logarithms of its bands.

use super::fixed_point::highest_bit;
use super::prelude::*;
use crate::operators::control::scan_rows;
use ElementType::{U32, U64};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("BasicClassifier", Only(&[I32]), classify),
    builtin("SignalEnergy", Only(&[I16]), energy),
    builtin_many("SignalFftAutoScale", Only(&[I16]), auto_scale),
    builtin("SignalFilterBank", Only(&[U32]), filter_bank).limited("its weights and ranges must be constant"),
    builtin("SignalFilterBankLog", Only(&[U32]), logarithm),
    builtin_many("SignalFilterBankSpectralSubtraction", Only(&[U32]), subtract_noise),
    builtin("SignalFilterBankSquareRoot", Only(&[U64]), square_root),
    builtin("SignalPCAN", Only(&[U32]), control_gain),
    builtin("SignalWindow", Only(&[I16]), window),
];

/// An option that is a number of bits, fewer than `width`.
fn bits(node: &Node, name: &'static str, width: i64) -> Result<i64> {
    let bits = node.required(name)?;
    ensure!((0..width).contains(&bits), "its {name} {bits} is out of range");
    Ok(bits)
}

fn typed_input(g: &Builder, node: &Node, input: usize, ty: ElementType) -> Result<ValueId> {
    let x = node.input(input)?;
    ensure!(g[x].ty == ty, "its input {} must be {ty}, not {}", input + 1, g[x].ty);
    Ok(x)
}

fn window(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, weights, shift) = (node.input(0)?, typed_input(g, node, 1, I16)?, bits(node, "shift", 32)?);
    Ok(g.map([x, weights], |[x, weight]| saturate((x.cast(I32) * weight.cast(I32)) >> shift, I16).cast(I16))?)
}

/// Shifts all samples as far left as the largest can go, and says how far.
fn auto_scale(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let sizes = g.map([x], |[x]| x.cast(I32).abs())?;
    let most = g.reduce(sizes, Reduction::Max, &Vec::from_iter(0..g[x].rank()))?;
    let room = g.map([most], |[most]| (most.like(15) - highest_bit(most * 2 + 1)).max(0))?;
    let factor = g.map([room], |[room]| room.like(1) << room)?;
    let y = g.map([x, factor], |[x, factor]| (x.cast(I32) * factor).cast(I16))?;
    Ok(vec![y, as_declared(g, node, 1, room)?])
}

/// Bins outside the range are zero. Micro leaves them unwritten.
fn energy(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, start, end): (_, usize, usize) =
        (node.input(0)?, node.required("start_index")?, node.required("end_index")?);
    let [len] = dims_of_rank(g, x)?;
    ensure!(start <= end && end <= len / 2, "its bins {start}..{end} do not fit {len} numbers");
    let parts = [g.slice(x, 0, 2 * start, end - start, 2)?, g.slice(x, 0, 2 * start + 1, end - start, 2)?];
    let y = g.map(parts, |parts| {
        let [real, imaginary] = parts.map(|part| part.cast(I32));
        (real * real + imaginary * imaginary).cast(U32)
    })?;
    pad_axis(g, y, 0, [start, len / 2 - end], 0.0)
}

/// The bins lie in stretches. A band is the rising slope over one stretch and the falling slope over the next.
fn filter_bank(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, bands): (_, usize) = (node.input(0)?, node.required("num_channels")?);
    let [len] = dims_of_rank(g, x)?;
    let [falling, rising, first_bins, first_weights, widths] =
        [1, 2, 3, 4, 5].map(|input| node.constant_ints(g, input));
    let (slopes, first_bins, first_weights, widths) =
        ([rising?, falling?], sizes_of(&first_bins?)?, sizes_of(&first_weights?)?, sizes_of(&widths?)?);
    let is_listed = [&first_bins, &first_weights, &widths].iter().all(|list| list.len() > bands);
    ensure!(is_listed, "it needs ranges for one more than its {bands} channels");
    // The bins that count, their weights, and how many of them lie before each stretch.
    let (mut bins, mut weights, mut borders) = (Vec::new(), [Vec::new(), Vec::new()], vec![0]);
    for stretch in 0..=bands {
        for offset in 0..widths[stretch] {
            let (bin, at) = (first_bins[stretch] + offset, first_weights[stretch] + offset);
            let (Some(&up), Some(&down)) = (slopes[0].get(at), slopes[1].get(at)) else {
                refuse!("it has too few weights")
            };
            if (up, down) != (0, 0) {
                ensure!(bin < len, "its bin {bin} lies outside its input of {len}");
                bins.push(bin as i32);
                weights[0].push(up as i16);
                weights[1].push(down as i16);
            }
        }
        borders.push(bins.len() as i32);
    }
    let x = if bins.is_sorted_by(|a, b| a + 1 == *b) {
        narrow(g, x, 0, bins.first().map_or(0, |&bin| bin as usize), bins.len())?
    } else {
        let bins = g.constant(Tensor::new([bins.len()], bins));
        look_up(g, x, bins)?
    };
    // A sum over a stretch is the difference of two running totals, even where those wrap around.
    let (borders, mut totals) = (g.constant(Tensor::new([bands + 2], borders)), Vec::new());
    for (slope, weights) in weights.into_iter().enumerate() {
        let weights = g.constant(Tensor::new([weights.len()], weights));
        let terms = g.map([x, weights], |[x, weight]| x.cast(I64) * weight.cast(I64))?;
        let terms = pad_axis(g, terms, 0, [1, 0], 0.0)?;
        let running = g.op(Op::Scan { reduction: Reduction::Sum, axis: 0 }, &[terms])?;
        let at_borders = look_up(g, running, borders)?;
        totals.extend([narrow(g, at_borders, 0, slope, bands)?, narrow(g, at_borders, 0, slope + 1, bands)?]);
    }
    Ok(g.map([totals[0], totals[1], totals[2], totals[3]], |[a, b, c, d]| (b - a + d - c).cast(U64))?)
}

/// The nearest root, found a bit at a time, less the bits that scaling added. That of 32 bits keeps to 16.
fn square_root(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    const BITS_AT_ONCE: u32 = 4;
    let (x, scale_bits) = (node.input(0)?, typed_input(g, node, 1, I32)?);
    let tops: Vec<u32> = (0..32 / BITS_AT_ONCE).map(|trip| 1 << (31 - trip * BITS_AT_ONCE)).collect();
    let (tops, zeros) = (g.constant(Tensor::new([tops.len()], tops)), filled(g, 0u32.into(), g[x].shape.clone())?);
    let roots = scan_rows(g, &[zeros], &[tops], |g, root, top| {
        Ok(vec![g.map([x, root[0], top[0]], |[x, root, top]| {
            (0..BITS_AT_ONCE.into()).fold(root, |root, bit: i64| {
                let more = root | (top >> bit);
                (more.cast(U64) * more.cast(U64)).less_or_equal(x).select(more, root)
            })
        })?])
    })?;
    let scale_bits = reshape(g, scale_bits, &[])?;
    Ok(g.map([x, roots[0], scale_bits], |[x, root, scale_bits]| {
        let is_full = root.equals(0xffff) | root.equals(0xffff_ffff);
        let rounds_up = (root.cast(U64) * root.cast(U64) + root.cast(U64)).less(x) & !is_full;
        (root + rounds_up.cast(U32)) >> scale_bits.cast(U32)
    })?)
}

/// The noise is a moving average of the signal, at one rate in the even bands and at another in the odd.
fn subtract_noise(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, noise, [bands]) = (node.input(0)?, typed_input(g, node, 1, U32)?, dims_of_rank(g, node.input(0)?)?);
    ensure!(node.required::<usize>("num_channels")? == bands, "its num_channels is not its input's {bands}");
    let (finer, fraction) = (bits(node, "smoothing_bits", 32)?, bits(node, "spectral_subtraction_bits", 64)?);
    let (clamps, least): (bool, i64) = (node.required("clamping")?, node.required("min_signal_remaining")?);
    let mut by_band = |even, odd| {
        let rates: [i64; 2] = [node.required(even)?, node.required(odd)?];
        Ok::<_, Refusal>(g.constant(Tensor::new([bands], (0..bands).map(|band| rates[band % 2] as u32).collect())))
    };
    let of_new = by_band("smoothing", "alternate_smoothing")?;
    let of_old = by_band("one_minus_smoothing", "alternate_one_minus_smoothing")?;
    let noise = g.map([x, of_new, noise, of_old], |[x, of_new, old, of_old]| {
        let noise =
            (((x << finer).cast(U64) * of_new.cast(U64) + old.cast(U64) * of_old.cast(U64)) >> fraction).cast(U32);
        if clamps { noise.min(x << finer) } else { noise }
    })?;
    let y = g.map([x, noise], |[x, noise]| {
        let floor = ((x.cast(U64) * i64::from(least as u32)) >> fraction).cast(U32);
        (((x << finer) - noise.min(x << finer)) >> finer).max(floor)
    })?;
    Ok(vec![y, noise, noise])
}

/// The gain is a parabola in each octave of the noise. The ratio to the noise is then shrunk: `r²/4` below 2, and
/// `r - 1` above, from 12 fractional bits to 6.
fn control_gain(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, noise, table) = (node.input(0)?, typed_input(g, node, 1, U32)?, typed_input(g, node, 2, I16)?);
    let (shift, [len]) = (bits(node, "snr_shift", 64)?, dims_of_rank(g, table)?);
    ensure!(len >= 3, "its table of gains is too short");
    let octaves = g.map([noise], |[noise]| highest_bit(noise))?;
    let places = g.map([noise, octaves], |[noise, octave]| noise.greater(2).select(octave * 4 - 2, noise).cast(I32))?;
    let [constant, linear, square] = [0, 1, 2].map(|power| {
        let column = narrow(g, table, 0, power, len - 2)?;
        look_up(g, column, places)
    });
    Ok(g.map([x, noise, octaves, constant?, linear?, square?], |[x, noise, octave, constant, linear, square]| {
        let within = noise.greater(2).select(((noise << (octave ^ 31)) >> 21) & 0x3ff, 0).cast(I32);
        let slope = ((square.cast(I32) * within) >> 5) + (linear.cast(I32) << 5);
        let gain = (((slope * within + (1i64 << 14)) >> 15) + constant.cast(I32)).cast(I16);
        let ratio = ((x.cast(U64) * gain.cast(U32).cast(U64)) >> shift).cast(U32);
        ratio.less(2i64 << 12).select((ratio * ratio) >> 20, (ratio >> 6) - 64)
    })?)
}

/// With 16 fractional bits, `log2(1 + f)` is `f` and a correction from a table.
fn logarithm(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (up, scale): (_, i64) = (bits(node, "input_correction_bits", 32)?, node.required("output_scale")?);
    let correction = |n: u8| (((1.0 + f64::from(n) / 128.0).log2() - f64::from(n) / 128.0) * 65536.0).round() as i16;
    let [starts, ends] =
        [0, 1].map(|first| g.constant(Tensor::new([128], (first..first + 128).map(correction).collect())));
    let rough = g.map([node.input(0)?], |[x]| {
        let (x, top) = (x << up, highest_bit(x << up));
        ((top << 16) | (((x << (top ^ 31)) >> 15) & 0xffff)).cast(I32)
    })?;
    let pieces = g.map([rough], |[rough]| (rough >> 9) & 127)?;
    let (start, end) = (look_up(g, starts, pieces)?, look_up(g, ends, pieces)?);
    Ok(g.map([rough, start, end], |[rough, start, end]| {
        let binary = rough + start.cast(I32) + (((end.cast(I32) - start.cast(I32)) * (rough & 511)) >> 16);
        let natural = (binary.cast(I64) * (std::f64::consts::LN_2 * 65536.0).round() + 32768) >> 16;
        ((natural.cast(U32) * scale + 32768) >> 16).min(32767).cast(I16)
    })?)
}

/// Whether each of the chosen classes reaches its threshold, and their scores.
fn classify(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let scores = look_up(g, node.input(0)?, node.input(1)?)?;
    Ok(vec![g.map([scores, node.input(2)?], |[score, threshold]| score.greater_or_equal(threshold))?, scores])
}
