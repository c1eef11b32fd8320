//! Products and gathers whose weights are stored in fewer bits. The interpreter sees only the floats they stand for.

use crate::case::Case;
use modelc_ir::ElementType::{BF16, F16, F32, I8, I64, U8};
use modelc_ir::{HalfScaling, Levels, Narrow, Op, Rounding, Scalar, Scaling, Tensor, ValueId, WindowAxis};
use modelc_passes::Optimize;

const FORMS: usize = 8;

/// Takes the forms in turn: the halves, and then bytes and nibbles with each kind of scaling.
fn weights(c: &mut Case, form: usize, dims: &[usize], block: &[usize]) -> Tensor {
    if let Some(&ty) = [F16, BF16].get(form % FORMS) {
        // Some are subnormal as `F16`.
        let value = |_| ((c.random.f32() - 0.5) * c.pick(&[2.0, 2.0, 1e-4])).into();
        let rounded = modelc_eval::round_to_halves(&Tensor::from_fn(F32, dims, value), ty).unwrap();
        c.kernel = Some(if ty == F16 { "weights of f16" } else { "weights of bf16" });
        return rounded;
    }
    let (levels, scaling) = (if form % FORMS < 5 { 256 } else { 16 }, (form % FORMS - 2) % 3);
    c.kernel = Some(if levels == 256 { "weights of int8" } else { "weights of int4" });
    let (ty, lowest) = if scaling == 0 { (I8, -levels / 2) } else { (U8, 0) };
    let codes = Tensor::from_fn(ty, dims, |_| Scalar::from_i128(ty, lowest + c.random.i128(0..levels)));
    let grid: Vec<_> = dims.iter().zip(block).map(|(dim, &len)| dim.div_ceil(len)).collect();
    let mut numbers = |least: f64, most: f64| {
        let precision = if scaling == 1 { BF16 } else { F32 };
        Tensor::from_fn(F32, &grid[..], |_| {
            Scalar::from_f64(precision, least + c.random.f64() * (most - least)).cast(F32)
        })
    };
    let levels = levels as f64;
    let (scales, zero_points) =
        (numbers(-2.0 / levels, 2.0 / levels), numbers(0.0, if scaling == 0 { 0.0 } else { levels }));
    Levels::new(&codes, scales, &zero_points, block).into_floats()
}

fn product(c: &mut Case, rows: usize) -> Vec<ValueId> {
    let (batch, depth, columns) = (c.pick(&[1, 1, 1, 2]), c.within(17..=150), c.size(97));
    let block = c.pick(&[8, 13, 32, 32, 1000]);
    let (left, right) =
        (c.operand(F32, &[batch, rows, depth]), weights(c, c.number, &[batch, depth, columns], &[1, block, 1]));
    let right = c.g.constant(right);
    let y = c.op(Op::MatMul, &[left, right]);
    vec![c.epilogue(y)]
}

pub fn one_row(c: &mut Case) -> Vec<ValueId> {
    product(c, 1)
}

/// Zero points are taken from the sums, where an infinity would meet another.
pub fn one_row_with_an_infinity(c: &mut Case) -> Vec<ValueId> {
    let (form, depth) = ([3, 4, 6, 7][c.number % 4], c.within(40..=90));
    let (mut row, place) = (c.values(F32, &[depth]).to_vec::<f32>(), c.within(0..=depth - 1));
    row[place] = f32::NEG_INFINITY;
    let (left, right) = (c.given(Tensor::new([1, depth], row)), weights(c, form, &[depth, 21], &[32, 1]));
    let right = c.g.constant(right);
    vec![c.op(Op::MatMul, &[left, right])]
}

pub fn several_rows(c: &mut Case) -> Vec<ValueId> {
    let rows = c.within(2..=40);
    product(c, rows)
}

pub fn convolutions(c: &mut Case) -> Vec<ValueId> {
    let (groups, size) = (c.pick(&[1, 1, 2]), c.pick(&[1, 2, 3, 3]));
    let (channels, block) = c.pick(&[(16, 8), (24, 12), (32, 32), (9, 0)]);
    let (filters, side) = (groups * c.size(33), c.within(size..=9));
    let block = if block == 0 { [1, channels, size, size] } else { [1, block, 1, 1] };
    let (x, form) = (c.operand(F32, &[1, groups * channels, side, side]), c.within(0..=FORMS - 1));
    let w = weights(c, form, &[filters, channels, size, size], &block);
    let (w, before, stride) = (c.g.constant(w), c.within(0..=size - 1), c.within(1..=2));
    let window = vec![WindowAxis { size, stride, dilation: 1, before, after: before }; 2];
    let y = c.op(Op::Conv { window, groups }, &[x, w]);
    vec![c.epilogue(y)]
}

/// An embedding, and a last layer with the same weights that threads divide.
pub fn tied_tables(c: &mut Case) -> Vec<ValueId> {
    let (rows, width, count) = (c.within(600..=700), c.within(120..=150), c.pick(&[1, 7]));
    let (form, block) = (c.within(0..=FORMS - 1), c.pick(&[32, 1000]));
    let table = weights(c, form, &[rows, width], &[1, block]);
    let table = c.g.constant(table);
    // The last row lies in a panel that is not full.
    let row = |n| if n == 0 { -1 } else { c.random.i64(0..rows as i64) }.into();
    let ids = Tensor::from_fn(I64, [1, count], row);
    let ids = c.given(ids);
    let embedded = c.op(Op::Gather { axis: 0 }, &[table, ids]);
    let positions = c.input(F32, &[count, width]);
    let x = c.map([embedded, positions], |[embedded, positions]| embedded + positions);
    let turned = c.g.transpose(table, &[1, 0]).unwrap();
    vec![x, c.op(Op::MatMul, &[x, turned])]
}

/// Narrow filters are transformed at run time: all at once for a large image, and else a few at a time.
pub fn narrow_winograd(c: &mut Case) -> Vec<ValueId> {
    let (side, channels, filters) = [(30, 16, 24), (14, 32, 96), (12, 48, 40)][c.number % 3];
    let block = if c.number.is_multiple_of(2) { [1, 16, 1, 1] } else { [1, channels, 3, 3] };
    let (x, form) = (c.input(F32, &[1, channels, side, side]), [6, 2, 0, 3][c.number % 4]);
    let w = weights(c, form, &[filters, channels, 3, 3], &block);
    let window = vec![WindowAxis { size: 3, stride: 1, dilation: 1, before: 1, after: 1 }; 2];
    (c.kernel, c.options.optimize, c.options.threads) = (Some("winograd"), Optimize::Speed, 1);
    c.spoil_first_input();
    let w = c.g.constant(w);
    vec![c.op(Op::Conv { window, groups: 1 }, &[x, w])]
}

/// The same weights, which now meet activations that are rounded to bytes along this axis of theirs.
fn rounding(c: &mut Case, weights: &Tensor, axis: usize) -> ValueId {
    let Some(Narrow::Levels(levels)) = weights.narrow() else { panic!("the weights are no integers") };
    let rounding =
        Rounding::suiting(levels.bits(), levels.block()[axis] * levels.scaling().blocks(), weights.dims()[axis])
            .unwrap();
    c.kernel = Some("against bytes");
    c.g.constant(levels.with_rounding(rounding).into_floats())
}

/// Takes the kinds of integers in turn.
fn rounding_weights(c: &mut Case, dims: &[usize], block: &[usize], axis: usize) -> ValueId {
    let weights = weights(c, 2 + c.number % (FORMS - 2), dims, block);
    rounding(c, &weights, axis)
}

pub fn integer_rounded_products(c: &mut Case) -> Vec<ValueId> {
    let rows = [1, c.within(2..=13), c.within(60..=110), 1, 7][c.number % 5];
    let (depth, columns, block) = (32 * c.within(1..=6), c.within(32..=75), [32, 64, 1000, 32][c.number % 4]);
    let (left, right) = (c.operand(F32, &[rows, depth]), rounding_weights(c, &[depth, columns], &[block, 1], 0));
    let y = c.op(Op::MatMul, &[left, right]);
    if rows > 3 {
        c.spoil_first_input();
    }
    vec![c.epilogue(y)]
}

fn alike(depth: usize) -> Tensor {
    Tensor::from_fn(F32, [5, depth], |n| [1f32, -1.0, 0.996, -0.5, [1.0, 0.004][n / 8 % 2]][n / depth].into())
}

/// The greatest codes meet activations that are all alike, which is where sums in 16 bits would saturate.
pub fn integer_rounded_extremes(c: &mut Case) -> Vec<ValueId> {
    let (top, block) = [(255u8, 32), (255, 64), (15, 32)][c.number % 3];
    let [scales, zeros] = [0.01f32, 3.0].map(|number| Tensor::new([64 / block, 32], vec![number; 64 / block * 32]));
    let weights = Levels::new(&Tensor::new([64, 32], vec![top; 64 * 32]), scales, &zeros, &[block, 1]).into_floats();
    let (left, right) = (c.given(alike(64)), rounding(c, &weights, 0));
    vec![c.op(Op::MatMul, &[left, right])]
}

pub fn integer_rounded_convolutions(c: &mut Case) -> Vec<ValueId> {
    let ((size, stride), channels) = ([(1, 1), (3, 2)][c.number % 2], c.pick(&[32, 64, 96]));
    let (filters, side) = (c.within(32..=50), c.within(3..=9));
    let block = if c.one_in(2) { [1, channels, size, size] } else { [1, 32, 1, 1] };
    let (x, w) =
        (c.operand(F32, &[1, channels, side, side]), rounding_weights(c, &[filters, channels, size, size], &block, 1));
    let window = vec![WindowAxis { size, stride, dilation: 1, before: size / 2, after: size / 2 }; 2];
    let y = c.op(Op::Conv { window, groups: 1 }, &[x, w]);
    vec![c.epilogue(y)]
}

/// A table lies as the product that is tied to it needs.
pub fn integer_rounded_tables(c: &mut Case) -> Vec<ValueId> {
    c.number *= 5;
    let (table, ids) = (rounding_weights(c, &[70, 96], &[1, 32], 1), c.given(Tensor::new([3], vec![69i64, 0, 21])));
    vec![c.op(Op::Gather { axis: 0 }, &[table, ids])]
}

/// Enough rows for the weights to be unpacked, in each kind of code.
pub fn integer_unpacked_products(c: &mut Case) -> Vec<ValueId> {
    c.number *= 2;
    let (rows, depth, columns) = (c.within(17..=45), 64 * c.within(1..=3), c.within(32..=50));
    let (left, right) = (c.operand(F32, &[rows, depth]), rounding_weights(c, &[depth, columns], &[64, 1], 0));
    c.options.optimize = Optimize::Speed;
    vec![c.op(Op::MatMul, &[left, right])]
}

/// Rounding to `BF16` changes none of these activations, so every processor must give the interpreter's answer.
pub fn bf16_products(c: &mut Case) -> Vec<ValueId> {
    let (channels, columns, side) = (c.pick(&[32, 64, 96, 40]), c.size(65), c.within(9..=12));
    let window = vec![WindowAxis { size: 3, stride: 2, dilation: 1, before: 1, after: 1 }; 2];
    let (op, x, w) = match c.number % 2 {
        0 => (Op::MatMul, vec![c.within(17..=150), channels], vec![channels, columns]),
        _ => (Op::Conv { window, groups: 1 }, vec![1, channels, side, side], vec![columns, channels, 3, 3]),
    };
    let exact = modelc_eval::round_to_halves(&c.values(F32, &x), BF16).unwrap().plain();
    let (x, w) = (c.given(exact), weights(c, 1, &w, &[]));
    (c.options.optimize, c.options.narrowing.may_round_to_bf16) = (Optimize::Speed, true);
    let w = c.g.constant(w);
    let y = c.op(op, &[x, w]);
    vec![c.epilogue(y)]
}

/// GGUF's types, from Q4_0 to Q6_K: the bits of a code, the length of a block, whether it has a minimum, and the bits
/// of its multipliers.
const HALF_SCALED: [(usize, usize, bool, usize); 10] = [
    (4, 32, false, 0),
    (4, 32, true, 0),
    (5, 32, false, 0),
    (5, 32, true, 0),
    (8, 32, false, 0),
    (2, 16, true, 4),
    (3, 16, false, 8),
    (4, 32, true, 8),
    (5, 32, true, 8),
    (6, 16, false, 8),
];

/// With a row for each output, as a file has them, and a depth of so many runs of blocks that share their halves.
fn half_scaled(c: &mut Case, form: usize, [rows, runs]: [usize; 2], is_extreme: bool) -> Tensor {
    let (bits, len, has_minimum, multiplier_bits) = HALF_SCALED[form % HALF_SCALED.len()];
    let halves = HalfScaling { has_minimum, blocks: if multiplier_bits > 0 { 256 / len } else { 1 }, multiplier_bits };
    let (grid, mut factors) = ([rows, runs * halves.blocks], Vec::new());
    for steps in [bits + multiplier_bits, multiplier_bits].into_iter().take(halves.halves()) {
        let shared: Vec<_> = (0..rows * runs).map(|_| (c.random.f64() - 0.5) / f64::from(1 << steps)).collect();
        factors.push(Tensor::from_fn(F16, grid, |at| Scalar::from_f64(F16, shared[at / halves.blocks])));
    }
    let mut random = |dims: [usize; 2], bits: usize| {
        Tensor::from_fn(U8, dims, |_| ((if is_extreme { u8::MAX } else { c.random.u8(..) }) >> (8 - bits)).into())
    };
    factors.extend((0..halves.halves()).filter(|_| multiplier_bits > 0).map(|_| random(grid, multiplier_bits)));
    let codes = random([rows, grid[1] * len], bits);
    Levels::from_parts((codes, bits), (factors, Scaling::Halves(halves)), &[1, len]).into_floats()
}

fn turned(weights: Tensor) -> Tensor {
    modelc_eval::fold(&Op::Transpose { axes: vec![1, 0] }, &[weights], true).unwrap().remove(0)
}

/// The same weights as an embedding and in a product.
fn half_scaled_layers(c: &mut Case, rounds: bool) -> Vec<ValueId> {
    let (rows, sizes) = ([1, c.within(2..=9), 21][c.number % 3], [c.within(32..=60), c.within(1..=3)]);
    let table = half_scaled(c, c.number, sizes, false);
    let (left, ids) = (c.operand(F32, &[rows, table.dims()[1]]), c.given(Tensor::new([2], vec![-1i64, 21])));
    c.kernel = Some("weights of int");
    let [table, right] = [(table.clone(), 1), (turned(table), 0)]
        .map(|(weights, axis)| if rounds { rounding(c, &weights, axis) } else { c.g.constant(weights) });
    vec![c.op(Op::MatMul, &[left, right]), c.op(Op::Gather { axis: 0 }, &[table, ids])]
}

pub fn half_scales(c: &mut Case) -> Vec<ValueId> {
    half_scaled_layers(c, false)
}

pub fn integer_half_scales(c: &mut Case) -> Vec<ValueId> {
    // The first few are those that differ most, since other machines run only those.
    c.number = 9 + 3 * c.number;
    half_scaled_layers(c, true)
}

pub fn integer_unpacked_half_scales(c: &mut Case) -> Vec<ValueId> {
    let (rows, sizes) = (c.within(17..=23), [c.within(32..=40), c.within(1..=2)]);
    let weights = turned(half_scaled(c, 9 + 3 * c.number, sizes, false));
    let (left, right) = (c.operand(F32, &[rows, weights.dims()[0]]), rounding(c, &weights, 0));
    c.options.optimize = Optimize::Speed;
    vec![c.op(Op::MatMul, &[left, right])]
}

/// Five and six bits are summed in 16 bits over a whole block.
pub fn integer_half_scaled_extremes(c: &mut Case) -> Vec<ValueId> {
    let weights = turned(half_scaled(c, [9, 2][c.number % 2], [32, 1], true));
    let (left, right) = (c.given(alike(weights.dims()[0])), rounding(c, &weights, 0));
    vec![c.op(Op::MatMul, &[left, right])]
}
