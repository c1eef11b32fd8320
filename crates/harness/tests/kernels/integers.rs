//! Quantized layers as importers write them, which must come out as integer products and give the same bits.

use crate::case::Case;
use crate::convolution::{any_window, same};
use modelc_ir::ElementType::{self, F32, I8, I16, I32, I64, U8};
use modelc_ir::{Op, Reduction, Scalar, Tensor, ValueId, WindowAxis};
use modelc_passes::Memory;

/// All of the type's range, or only its ends, where a shortcut would saturate.
fn numbers(c: &mut Case, ty: ElementType, dims: &[usize]) -> Tensor {
    let (ends, only_ends) = ([ty.lowest(), ty.lowest(), ty.highest()], c.one_in(4));
    Tensor::from_fn(ty, dims, |_| if only_ends { c.pick(&ends) } else { Scalar::from_bits(ty, c.random.u64(..)) })
}

fn activation_type(c: &mut Case) -> ElementType {
    c.pick(&[I8, I8, I8, I8, I8, U8, U8, I16])
}

fn sum_type(ty: ElementType) -> ElementType {
    if ty == I16 { I64 } else { I32 }
}

/// An operand in any layout, with its channels last if it is an image.
fn activations(c: &mut Case, ty: ElementType, dims: &[usize], is_image: bool) -> ValueId {
    let order: Vec<_> = (0..dims.len()).filter(|&axis| !is_image || axis != 1).chain(is_image.then_some(1)).collect();
    let x = if c.one_in(3) { c.operand(ty, dims) } else { c.stored_in_order(ty, dims, &order) };
    let given = c.inputs.pop().expect("the operand is an input");
    let given = numbers(c, ty, given.dims());
    c.inputs.push(given);
    x
}

/// Takes off a zero point that is constant or given at run time.
fn centred(c: &mut Case, x: ValueId, zero_dims: &[usize]) -> ValueId {
    let (ty, zero) = (c.g[x].ty, numbers(c, c.g[x].ty, zero_dims));
    let zero = if c.one_in(4) { c.given(zero) } else { c.g.constant(zero) };
    c.map([x, zero], |[x, zero]| x.cast(sum_type(ty)) - zero.cast(sum_type(ty)))
}

fn weights(c: &mut Case, sum: ElementType, dims: &[usize], channel_axis: usize) -> ValueId {
    let ty = c.pick(&[I8, I8, I8, I8, U8]);
    let (mut values, mut zero_dims) = (numbers(c, ty, dims), vec![1; dims.len()]);
    zero_dims[channel_axis] = c.pick(&[1, dims[channel_axis]]);
    let mut zero = if ty == U8 { numbers(c, ty, &zero_dims) } else { Tensor::scalar(0i8) };
    if c.one_in(3) {
        // The widest range in which two products fit 16 bits, or just beyond it. Its ends are most likely to saturate.
        let (middle, [below, above]) =
            (if ty == U8 { 70 } else { 0 }, c.pick(&[[64, 64], [64, 64], [65, 64], [64, 65]]));
        let spread = |c: &mut Case| if c.one_in(2) { c.pick(&[-below, above]) } else { c.random.i128(-below..=above) };
        values = Tensor::from_fn(ty, dims, |_| Scalar::from_i128(ty, middle + spread(c)));
        if c.one_in(2) {
            zero = Tensor::scalar(Scalar::from_i128(ty, middle));
        }
    }
    let pair = [values, zero].map(|tensor| c.g.constant(tensor));
    c.map(pair, |[w, zero]| w.cast(sum) - zero.cast(sum))
}

/// Scales sums of about `depth` products down to bytes, as TensorFlow Lite or as ONNX does.
fn rescaled(c: &mut Case, sums: ValueId, per_channel: &[usize], depth: usize, to: ElementType) -> ValueId {
    let bits = 5 + depth.ilog2() as i32 / 2;
    let mut list = |numbers: std::ops::Range<i32>| {
        let list = Tensor::from_fn(I32, per_channel, |_| c.random.i32(numbers.clone()).into());
        c.g.constant(list)
    };
    let operands = [sums, list(-9000..9000), list(1 << 30..i32::MAX), list(bits..bits + 3)];
    let (low, high) = (to.lowest().to_i128() as i64 + c.pick(&[0, 0, 90]), to.highest().to_i128() as i64);
    let is_fixed_point = !c.one_in(4);
    match c.g[sums].ty {
        I32 if is_fixed_point => c.map(operands, |[sum, bias, mantissa, shift]| {
            let y = (sum + bias).mul_fraction(mantissa);
            (((y + (y >> 31)).shr_in_range(shift) + 7) >> 1).clamp(low, high).cast(to)
        }),
        I32 => c.map(operands, |[sum, bias, _, shift]| {
            ((sum + bias).cast(F32) * (shift.cast(F32) * 1e-4)).round().cast(to)
        }),
        _ => c.map(operands, |[sum, bias, _, shift]| {
            ((sum + bias.cast(I64)) >> shift.cast(I64)).clamp(low, high).cast(to)
        }),
    }
}

fn with_residual(c: &mut Case, y: ValueId, other: ValueId) -> ValueId {
    let ty = c.g[y].ty;
    c.map([y, other], |[y, other]| ((y.cast(I32) + other.cast(I32)) >> 1).cast(ty))
}

/// The sums themselves, or bytes, perhaps with a residual.
fn finished(c: &mut Case, sums: ValueId, per_channel: &[usize], depth: usize, is_image: bool) -> Vec<ValueId> {
    if c.one_in(4) {
        return vec![sums];
    }
    let ty = activation_type(c);
    let mut y = rescaled(c, sums, per_channel, depth, ty);
    if c.one_in(3) {
        let other = activations(c, ty, &c.dims(y), is_image);
        y = with_residual(c, y, other);
    }
    let last: Vec<_> = [0].into_iter().chain(2..c.dims(y).len()).chain([1]).collect();
    vec![if is_image && !c.one_in(3) { c.g.transpose(y, &last).unwrap() } else { y }]
}

/// The sums, the dims of a list for their channels, and their depth.
fn convolve(
    c: &mut Case,
    x: ValueId,
    filters: usize,
    window: &[WindowAxis],
    groups: usize,
) -> (ValueId, Vec<usize>, usize) {
    let dims: Vec<_> =
        [filters, c.dims(x)[1] / groups].into_iter().chain(window.iter().map(|axis| axis.size)).collect();
    let (w, x) = (weights(c, sum_type(c.g[x].ty), &dims, 0), centred(c, x, &[]));
    c.kernel = Some(", i8[");
    let sums = c.op(Op::Conv { window: window.to_vec(), groups }, &[x, w]);
    (sums, [vec![filters], vec![1; window.len()]].concat(), dims[1..].iter().product())
}

fn any_convolution(c: &mut Case, [groups, channels, filters]: [usize; 3], most_taps: usize) -> Vec<ValueId> {
    let (mut window, mut sizes) = any_window(c, most_taps);
    window.truncate(2);
    sizes.truncate(2);
    if c.one_in(5) {
        window.fill(WindowAxis::POINT);
    } else if c.one_in(3) {
        (window, sizes) = (vec![same(3, c.within(1..=2)); 2], vec![c.size(25), c.size(33)]);
    }
    let (ty, dims) = (activation_type(c), [&[c.pick(&[1, 1, 1, 2]), groups * channels], &sizes[..]].concat());
    let x = activations(c, ty, &dims, true);
    let (sums, per_channel, depth) = convolve(c, x, groups * filters, &window, groups);
    finished(c, sums, &per_channel, depth, true)
}

pub fn integer_convolutions(c: &mut Case) -> Vec<ValueId> {
    let sizes = [c.pick(&[1, 1, 1, 1, 2, 3]), c.pick(&[1, 2, 3, 4, 7, 8, 16, 20, 64]), c.size(33)];
    any_convolution(c, sizes, 9)
}

pub fn integer_depthwise(c: &mut Case) -> Vec<ValueId> {
    let channels = c.pick(&[2, 3, 4, 8, 9, 16, 24, 33, 64, 144]);
    any_convolution(c, [channels, 1, 1], 17)
}

pub fn integer_matrices(c: &mut Case) -> Vec<ValueId> {
    let (ty, depth, columns) = (activation_type(c), c.pick(&[1, 3, 4, 8, 15, 16, 64, 65, 132, 700, 2100]), c.size(65));
    let rows = c.sizes(1..=3, 100);
    let x = activations(c, ty, &[&rows[..], &[depth]].concat(), false);
    let zero_dims = if c.one_in(4) { [&rows[..], &[1]].concat() } else { Vec::new() };
    let (x, w) = (centred(c, x, &zero_dims), weights(c, sum_type(ty), &[depth, columns], 1));
    c.kernel = Some(", i8[");
    let sums = c.op(Op::MatMul, &[x, w]);
    finished(c, sums, &[columns], depth, false)
}

/// The right operand is an activation, or a constant with a batch.
pub fn integer_pairs(c: &mut Case) -> Vec<ValueId> {
    let (ty, own, depth) = (activation_type(c), c.pick(&[I8, I8, U8]), c.pick(&[1, 3, 4, 15, 16, 64, 65, 530]));
    let (batch, rows, columns) = (c.sizes(0..=2, 6), c.size(33), c.size(47));
    let right_dims = [c.broadcastable(&batch), vec![depth, columns]].concat();
    let x = activations(c, ty, &[&batch[..], &[rows, depth]].concat(), false);
    let w = match c.one_in(5) {
        true => weights(c, sum_type(ty), &right_dims, right_dims.len() - 1),
        false => {
            let (w, zero_dims) = (activations(c, own, &right_dims, false), [c.pick(&[1, columns])]);
            let w = centred(c, w, &zero_dims);
            c.g.cast(w, sum_type(ty)).unwrap()
        }
    };
    let zero_dims = if c.one_in(4) { vec![rows, 1] } else { Vec::new() };
    let x = centred(c, x, &zero_dims);
    c.kernel = Some(", i8[");
    let sums = c.op(Op::MatMul, &[x, w]);
    finished(c, sums, &[columns], depth, false)
}

/// Sums of 16-bit activations that pass 32 bits, at the ends of both ranges.
pub fn integer_long_sums(c: &mut Case) -> Vec<ValueId> {
    let (channels, is_depthwise) = (c.pick(&[57, 120]), c.number % 2 == 1);
    let (size, groups) = if is_depthwise { (c.pick(&[3, 22, 23]), channels) } else { (3, 1) };
    let dims =
        [[1, channels, size + 1, size + 4], [if is_depthwise { channels } else { 19 }, channels / groups, size, size]];
    let [x, w] = [(I16, dims[0]), (I8, dims[1])]
        .map(|(ty, dims)| Tensor::from_fn(ty, dims, |_| if c.one_in(2000) { ty.highest() } else { ty.lowest() }));
    let pair = [c.given(x), c.g.constant(w)].map(|q| c.g.cast(q, I64).unwrap());
    c.kernel = Some(", i8[");
    vec![c.op(Op::Conv { window: vec![WindowAxis { size, ..WindowAxis::POINT }; 2], groups }, &pair)]
}

pub fn byte_sums(c: &mut Case) -> Vec<ValueId> {
    let ((window, sizes), ty) = (any_window(c, 9), c.pick(&[I8, U8]));
    let dims = [&[c.within(1..=2), c.size(33)], &sizes[..]].concat();
    let x = activations(c, ty, &dims, true);
    let (wide, centred) = (c.g.cast(x, I32).unwrap(), centred(c, x, &[]));
    let axes: Vec<_> = (0..dims.len()).filter(|&axis| axis == 2 || c.one_in(2)).collect();
    vec![
        c.op(Op::Pool { reduction: Reduction::Sum, window }, &[wide]),
        c.g.reduce(centred, Reduction::Sum, &axes).unwrap(),
    ]
}

/// Under a RAM budget the layers run in bands, through rings, with little workspace.
pub fn integer_streams(c: &mut Case) -> Vec<ValueId> {
    c.options.memory = Memory { io_in_arena: true, ..Memory::default() };
    c.slack = Some(c.pick(&[0.0, 0.0, 0.1, 0.4]));
    let sizes = if c.one_in(5) { vec![c.within(40..=200)] } else { vec![c.within(14..=37), c.pick(&[1, 5, 8, 12])] };
    let dims = [vec![1, c.pick(&[1, 3, 8])], sizes].concat();
    let mut x = activations(c, I8, &dims, true);
    for _ in 0..c.within(3..=5) {
        let (channels, is_depthwise) = (c.dims(x)[1], c.one_in(3));
        let filters = if is_depthwise { channels } else { c.pick(&[channels, 6, 16, 32]) };
        let window = vec![same(c.pick(&[1, 3, 3, 5]), c.pick(&[1, 1, 1, 2])); dims.len() - 2];
        let (sums, per_channel, depth) = convolve(c, x, filters, &window, if is_depthwise { channels } else { 1 });
        let y = rescaled(c, sums, &per_channel, depth, I8);
        x = if c.dims(y) == c.dims(x) && c.one_in(2) { with_residual(c, y, x) } else { y };
    }
    vec![x]
}
