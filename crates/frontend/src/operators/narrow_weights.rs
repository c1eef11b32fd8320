//! Weights that are quantized in blocks. Each becomes a constant of floats that keeps its narrow form.

use super::prelude::*;
use super::products::matmul;
use ElementType::{F32, I8, U8};
use modelc_ir::Levels;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("GatherBlockQuantized", 1, Integers, gather_block_quantized)
        .limited("a constant table; an index out of range is an error")
        .in_domain(MICROSOFT),
    Operator::new("MatMulBnb4", 1, Floats, matmul_bnb4)
        .limited("constant weights, which are stored as floats")
        .in_domain(MICROSOFT),
    Operator::new("MatMulNBits", 1, Floats, matmul_n_bits)
        .limited("constant weights of 2, 4 or 8 bits, not prepacked")
        .in_domain(MICROSOFT),
];

fn weights(g: &Builder, node: &mut Node, input: usize) -> Result<Tensor> {
    let value = node.input(input)?;
    let known = node.known(g, value)?;
    known.ok_or_else(|| node.ask_for(g, value, Refusal::new("its weights and their scales must be constants")))
}

fn optional_weights(g: &Builder, node: &mut Node, input: usize) -> Result<Option<Tensor>> {
    node.optional(input).map(|_| weights(g, node, input)).transpose()
}

pub(super) fn floats(numbers: &Tensor, dims: &[usize], what: &str) -> Result<Tensor> {
    ensure!(numbers.len() == dims.iter().product::<usize>(), "its {what} are {:?}, not {dims:?}", numbers.dims());
    if numbers.ty() == F32 {
        return Ok(numbers.reshaped(dims)?);
    }
    Ok(Tensor::from_fn(F32, dims, |position| numbers.get(position).cast(F32)))
}

fn all(number: usize, dims: &[usize]) -> Tensor {
    Tensor::new(dims, vec![number as f32; dims.iter().product()])
}

fn bits(node: &Node) -> Result<usize> {
    let bits = node.get("bits")?.unwrap_or(4usize);
    ensure!(matches!(bits, 2 | 4 | 8), "its weights have {bits} bits, not 2, 4 or 8");
    Ok(bits)
}

/// Rows of `row_bytes`, each with the numbers of the last axis from its lowest bits up.
fn unpacked(packed: &Tensor, bits: usize, row_bytes: usize, dims: &[usize], what: &str) -> Result<Tensor> {
    let (&len, outer) = dims.split_last().expect("a row");
    let rows = outer.iter().fold(1usize, |rows, &dim| rows.saturating_mul(dim));
    let fits = packed.ty() == U8 && !packed.is_empty() && packed.len() == rows.saturating_mul(row_bytes);
    ensure!(fits, "its {what} are {}{:?}, not {rows} rows of {row_bytes} bytes", packed.ty(), packed.dims());
    let (mut numbers, mask) = (vec![0u8; rows * len], u8::MAX >> (8 - bits));
    for (to, from) in numbers.chunks_mut(len).zip(packed.bytes().chunks(row_bytes)) {
        // A plain loop: build scripts run this unoptimised.
        let (mut n, mut bit) = (0, 0);
        while n < len {
            to[n] = from[bit >> 3] >> (bit & 7) & mask;
            (n, bit) = (n + 1, bit + bits);
        }
    }
    Ok(Tensor::new(dims, numbers))
}

/// Zero points that are packed like the weights, or given as floats, or in the middle of the range.
fn zero_points(given: Option<Tensor>, bits: usize, grid: &[usize]) -> Result<Tensor> {
    let Some(given) = given else { return Ok(all(1 << (bits - 1), grid)) };
    let row_bytes = (grid[grid.len() - 1] * bits).div_ceil(8);
    let given = if given.ty() == U8 { unpacked(&given, bits, row_bytes, grid, "zero points")? } else { given };
    floats(&given, grid, "zero points")
}

fn constant(g: &mut Builder, levels: Levels, codes: ValueId) -> ValueId {
    named_constant(g, levels.into_floats(), codes)
}

/// The constant takes the name of the input that held its codes.
fn named_constant(g: &mut Builder, floats: Tensor, codes: ValueId) -> ValueId {
    let weights = g.constant(floats);
    g[weights].name = g[codes].name.clone();
    weights
}

fn applied(op: Op, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(modelc_eval::apply(&op, inputs).map_err(|error| Refusal::new(error.to_string()))?.remove(0))
}

fn matmul_n_bits(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    // It sets the default of `--precision`, for the whole model.
    node.ignore(&["accuracy_level"]);
    if node.int("weight_prepacked", 0)? != 0 {
        return Err(Refusal::new("its weights are packed for a GPU").help("quantize the model without prepacking"));
    }
    let (depth, columns, mut block): (usize, usize, usize) =
        (node.required("K")?, node.required("N")?, node.required("block_size")?);
    ensure!(depth > 0 && columns > 0, "its K and N must be positive");
    ensure!(block.is_power_of_two() && block >= 16, "its block_size {block} is not a power of two from 16 on");
    let (bits, grid) = (bits(node)?, [columns, depth.div_ceil(block)]);
    let row_bytes = grid[1].saturating_mul(block / 8 * bits);
    let codes = unpacked(&weights(g, node, 1)?, bits, row_bytes, &[columns, depth], "weights")?;
    let scales = floats(&weights(g, node, 2)?, &grid, "scales")?;
    let zeros = zero_points(optional_weights(g, node, 3)?, bits, &grid)?;
    let turned = |matrix| applied(Op::Transpose { axes: vec![1, 0] }, &[matrix]);
    let (codes, mut scales, mut zeros) = (turned(codes)?, turned(scales)?, turned(zeros)?);
    if let Some(groups) = optional_weights(g, node, 4)? {
        ensure!(groups.len() >= depth, "its g_idx is {:?}, but K is {depth}", groups.dims());
        let groups: Vec<_> = groups.iter().take(depth).map(|group| group.to_i128() as i64).collect();
        if groups.iter().enumerate().any(|(row, &group)| group != (row / block) as i64) {
            let of_rows = |numbers| applied(Op::Gather { axis: 0 }, &[numbers, Tensor::new([depth], groups.clone())]);
            (scales, zeros, block) = (of_rows(scales)?, of_rows(zeros)?, 1);
        }
    }
    let matrix = constant(g, Levels::new(&codes, scales, &zeros, &[block, 1]), node.input(1)?);
    let y = matmul(g, node.input(0)?, matrix)?;
    add_optional(g, y, node.optional(5))
}

/// The magnitudes of bitsandbytes' FP4, in twelfths. The fourth bit is the sign.
const FP4: [f32; 8] = [0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0];
/// Its NF4: quantiles of the normal distribution.
#[rustfmt::skip]
const NF4: [f32; 16] = [
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
];

/// The levels are not evenly spaced, so the weights have no narrow form. Blocks run on across the rows of `[N, K]`.
fn matmul_bnb4(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.ignore(&["training_mode"]);
    ensure!(node.flag("transB", true)?, "a transB of 0, which is for training, is not supported");
    let (depth, columns, block): (usize, usize, usize) =
        (node.required("K")?, node.required("N")?, node.required("block_size")?);
    ensure!(depth > 0 && columns > 0 && block > 0, "its K, N and block_size must be positive");
    let levels = match node.required::<i64>("quant_type")? {
        0 => std::array::from_fn(|code| FP4[code % 8] / if code < 8 { 12.0 } else { -12.0 }),
        1 => NF4,
        other => refuse!("its quant_type is {other}, not 0 for FP4 or 1 for NF4"),
    };
    let (packed, len) = (weights(g, node, 1)?, depth.saturating_mul(columns));
    let fits = packed.ty() == U8 && packed.len() == len.div_ceil(2);
    ensure!(fits, "its weights are {}{:?}, not {} bytes", packed.ty(), packed.dims(), len.div_ceil(2));
    let scales = floats(&weights(g, node, 2)?, &[len.div_ceil(block)], "scales")?.to_vec::<f32>();
    let codes = packed.bytes().iter().flat_map(|pair| [pair >> 4, pair & 15]).take(len);
    let values = codes.enumerate().map(|(at, code)| levels[usize::from(code)] * scales[at / block]);
    let matrix = applied(Op::Transpose { axes: vec![1, 0] }, &[Tensor::new([columns, depth], values.collect())])?;
    let matrix = named_constant(g, matrix, node.input(1)?);
    matmul(g, node.input(0)?, matrix)
}

/// The size of a block along each axis, and how many there are.
fn blocks(dims: &[usize], axis: usize, len: usize) -> (Vec<usize>, Vec<usize>) {
    let (mut block, mut grid) = (vec![1; dims.len()], dims.to_vec());
    (block[axis], grid[axis]) = (len, dims[axis].div_ceil(len));
    (block, grid)
}

/// A table of 4-bit integers comes as `I8`, and one of `U8` is still packed.
fn gather_block_quantized(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (table, bits, len) = (weights(g, node, 0)?, bits(node)?, node.get("block_size")?.unwrap_or(128usize));
    let (rank, is_packed) = (table.dims().len(), table.ty() == U8);
    ensure!(matches!(table.ty(), I8 | U8) && !table.is_empty(), "its table is {}{:?}", table.ty(), table.dims());
    ensure!(len > 0, "its block_size must be positive");
    let (along, axis) = (node.axis("quantize_axis", 1, rank)?, node.axis("gather_axis", 0, rank)?);
    let (mut dims, row_bytes) = (table.dims().to_vec(), table.dims()[rank - 1]);
    dims[rank - 1] *= if is_packed { 8 / bits } else { 1 };
    let codes = if is_packed { unpacked(&table, bits, row_bytes, &dims, "weights")? } else { table };
    let (block, grid) = blocks(&dims, along, len);
    let scales = floats(&weights(g, node, 2)?, &grid, "scales")?;
    let zeros = optional_weights(g, node, 3)?.or_else(|| (!is_packed).then(|| all(0, &grid)));
    let table = constant(g, Levels::new(&codes, scales, &zero_points(zeros, bits, &grid)?, &block), node.input(0)?);
    Ok(g.op(Op::Gather { axis }, &[table, node.input(1)?])?)
}

/// The result of a DequantizeLinear in blocks, if it is of constant bytes. Spreading its scales over the blocks
/// first would lose the blocks.
pub(super) fn dequantize_blocks(g: &mut Builder, node: &mut Node) -> Result<Option<ValueId>> {
    let (x, len) = (node.input(0)?, node.get("block_size")?.unwrap_or(0usize));
    let codes = g[x].constant.clone().filter(|codes| len > 0 && matches!(codes.ty(), I8 | U8) && !codes.is_empty());
    let Some(codes) = codes else { return Ok(None) };
    let (block, grid) = blocks(codes.dims(), node.axis("axis", 1, g[x].rank())?, len);
    let fitting = |value: ValueId| g[value].constant.clone().filter(|numbers| numbers.dims() == grid);
    let scales = fitting(node.input(1)?).filter(|scales| scales.ty() == F32 || scales.ty().is_half());
    let zeros = node.optional(2).map_or(Some(all(0, &grid)), |zeros| fitting(zeros).filter(|_| g[zeros].ty == g[x].ty));
    let Some((scales, zeros)) = scales.zip(zeros) else { return Ok(None) };
    let levels = Levels::new(&codes, floats(&scales, &grid, "scales")?, &floats(&zeros, &grid, "zero points")?, &block);
    Ok(Some(constant(g, levels, x)))
}
