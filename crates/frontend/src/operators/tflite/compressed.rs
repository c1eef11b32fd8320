//! Weights that Micro's tools compressed. They are spelled out while compiling.

use super::prelude::*;
use crate::network::{Declared, DeclaredDim};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("DENSIFY", Any, |_, node| node.input(0)).moves_data().limited("sparse weights are stored dense"),
    builtin_many("TFLM_DECODE", Any, decode).limited("constants, which are stored decoded"),
];

/// The tables follow a header of this length: the method, the version, and from byte 4 on the method's own fields.
const HEADER: usize = 16;

/// Bits, from the highest of each byte down. There are zeros after the end, where a decoder may look ahead.
struct Bits<'a> {
    bytes: &'a [u8],
    read: usize,
}

impl Bits<'_> {
    fn take(&mut self, count: usize) -> usize {
        let bit = |at: usize| self.bytes.get(at / 8).map_or(0, |byte| usize::from(byte >> (7 - at % 8) & 1));
        self.read += count;
        (self.read - count..self.read).fold(0, |number, at| number << 1 | bit(at))
    }
}

fn entry(table: &[u8], width: usize, place: usize) -> Option<u64> {
    let bytes = table.get(place.checked_mul(width)?..)?.get(..width)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

/// An entry of a table has a flag for a symbol, then a count of four bits, then the symbol or the way to the next
/// table. The count is the symbol's own bits, or one less than the next table's.
fn huffman_symbol(bits: &mut Bits, table: &[u8], layout: u8) -> Option<u64> {
    let (width, mut count, mut place) = (if layout & 1 == 1 { 4 } else { 2 }, usize::from(layout >> 4) + 1, 0);
    let value_bits = 8 * width - 5;
    while bits.read <= 8 * bits.bytes.len() {
        place += bits.take(count);
        let found = entry(table, width, place)?;
        let (given, value) = ((found >> value_bits & 15) as usize, found & ((1 << value_bits) - 1));
        if found >> (value_bits + 4) == 1 {
            bits.read -= count.saturating_sub(given);
            return Some(value);
        }
        (count, place) = (given + 1, place + value as usize);
    }
    None
}

fn decoded(encoded: &[u8], extra: &[u8], declared: &Declared) -> Result<Tensor> {
    let size = |dim: &DeclaredDim| if let DeclaredDim::Fixed(size) = dim { Some(*size) } else { None };
    let sizes: Option<Vec<_>> = declared.dims.iter().flatten().map(size).collect();
    let (Some(ty), Some(sizes)) = (declared.ty, sizes) else { refuse!("its output's type or shape is not declared") };
    let Some((&[method, 1, _, _, 1, layout, stride, ..], table)) = extra.split_at_checked(HEADER) else {
        refuse!("its header is cut short, or of a version that modelc does not know")
    };
    let len = sizes.iter().fold(1usize, |len, &size| len.saturating_mul(size));
    ensure!(len <= 8 * encoded.len(), "it has too few bits for {sizes:?}");
    ensure!(method <= 2, "its method {method} is not supported");
    let channel = |axis: Option<usize>, place: usize| match axis.and_then(|axis| sizes.get(axis..)) {
        Some([size, inner @ ..]) => place / inner.iter().product::<usize>() % size,
        _ => 0,
    };
    let (mut bits, mut kept) = (Bits { bytes: encoded, read: 0 }, 0..);
    let element = |place: usize| match method {
        // A palette for the tensor, or for each channel.
        0 => {
            let palette = channel(Some(usize::from(layout >> 4)), place) * usize::from(stride);
            entry(table, ty.bytes(), palette + bits.take(usize::from(layout & 7)))
        }
        1 => huffman_symbol(&mut bits, table, layout),
        // Pruning: a bit says whether the element is in the table, or a real zero.
        _ if bits.take(1) == 1 => entry(table, ty.bytes(), kept.next()?),
        _ => declared
            .quantization
            .as_ref()
            .map_or(Some(0), |given| given.zero_points.get(channel(given.axis, place)).map(|&zero| zero as u64)),
    };
    let elements: Option<Vec<_>> = (0..len).map(element).collect();
    let Some(elements) = elements.filter(|_| bits.read <= 8 * encoded.len()) else { refuse!("its data is cut short") };
    let bytes = elements.into_iter().flat_map(|element| element.to_le_bytes().into_iter().take(ty.bytes()));
    Ok(Tensor::from_bytes(ty, sizes, bytes.collect::<Vec<_>>())?)
}

/// Each output has two inputs: its codes, and a header with tables.
fn decode(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let outputs = 0..node.output_count();
    let output = |n: usize| {
        let (encoded, extra) = (node.constant(g, 2 * n)?, node.constant(g, 2 * n + 1)?);
        let Some(declared) = node.declared_output(n) else { refuse!("its output is not declared") };
        Ok(g.constant(decoded(encoded.bytes(), extra.bytes(), declared)?))
    };
    outputs.map(output).collect()
}
