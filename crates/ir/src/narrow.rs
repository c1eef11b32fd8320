//! The narrow forms of an `F32` constant: its numbers in fewer bits, which are widened only a piece at a time.
//!
//! The loops are plain, since build scripts run them unoptimised.

use crate::ElementType::{self, BF16, F32, I8, U8};
use crate::storage::runs;
use crate::{Piece, Rounding, Strided, Tensor, piece_dims};
use bytes::Bytes;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Narrow {
    /// The tensor in `F16` or `BF16`. Every element is finite.
    Half(Tensor),
    Levels(Levels),
}

/// An element is `(code - zero_point) * scale`, with one scale and one zero point for each block of elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Levels {
    dims: Vec<usize>,
    /// Unsigned, in row-major order. Two nibbles share a byte, with the first in its low half.
    codes: Bytes,
    /// With an element for each block, as `scaling` has them.
    scales: Tensor,
    zero_points: Option<Tensor>,
    /// A block's size along each axis. The last one of an axis may be cut short.
    block: Vec<usize>,
    bits: usize,
    rounding: Option<Rounding>,
}

/// What must be stored for each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scaling {
    /// A scale: every zero point is half the number of levels.
    Centred,
    /// A scale and a zero point, each of this type: `BF16` if that holds them all, or else `F32`.
    Shifted(ElementType),
}

impl Scaling {
    pub fn bytes(self) -> usize {
        match self {
            Scaling::Centred => ElementType::F32.bytes(),
            Scaling::Shifted(ty) => 2 * ty.bytes(),
        }
    }
}

impl Narrow {
    pub fn dims(&self) -> &[usize] {
        match self {
            Narrow::Half(halves) => halves.dims(),
            Narrow::Levels(levels) => &levels.dims,
        }
    }

    pub(crate) fn widened(&self, piece: &Piece) -> Tensor {
        match self {
            Narrow::Half(halves) => widened_halves(&halves.piece(piece)),
            Narrow::Levels(levels) => levels.widened(piece),
        }
    }

    pub fn bits(&self) -> usize {
        match self {
            Narrow::Half(_) => 16,
            Narrow::Levels(levels) => levels.bits,
        }
    }
}

fn widened_halves(halves: &Tensor) -> Tensor {
    let (mut floats, is_brain) = (vec![0f32; halves.len()], halves.ty() == BF16);
    let (from, to, mut n): (&[u8], _, _) = (halves.bytes(), &mut floats[..], 0);
    while n < to.len() {
        let bits = from[2 * n] as u16 | (from[2 * n + 1] as u16) << 8;
        to[n] = if is_brain { f32::from_bits((bits as u32) << 16) } else { half::f16::from_bits(bits).to_f32_const() };
        n += 1;
    }
    Tensor::new(halves.dims(), floats)
}

/// None unless `BF16` holds every number exactly.
fn as_bf16(numbers: &Tensor) -> Option<Tensor> {
    let upper = |number: &f32| (number.to_bits() as u16 == 0).then_some((number.to_bits() >> 16) as u16);
    let halves = Tensor::new(numbers.dims(), numbers.elements().iter().map(upper).collect::<Option<_>>()?);
    Tensor::from_bytes(BF16, numbers.dims(), halves.bytes().clone()).ok()
}

fn as_floats(numbers: &Tensor) -> Tensor {
    if numbers.ty() == F32 { numbers.clone() } else { Narrow::Half(numbers.clone()).into() }
}

/// Each byte plus `shift` in half a byte. None unless they all fit.
fn nibbles(from: &[u8], shift: u8) -> Option<Vec<u8>> {
    let mut pairs = vec![0; from.len().div_ceil(2)];
    let (to, mut n) = (&mut pairs[..], 0);
    while n < from.len() {
        let code = (from[n] as u16 + shift as u16) as u8;
        if code > 15 {
            return None;
        }
        to[n >> 1] |= code << ((n & 1) << 2);
        n += 1;
    }
    Some(pairs)
}

impl Levels {
    /// The codes are `I8` or `U8`. They take four bits if they all fit a signed or an unsigned nibble.
    pub fn new(codes: &Tensor, scales: Tensor, zero_points: &Tensor, block: &[usize]) -> Self {
        let (plain, is_signed) = (codes.plain(), codes.ty() == I8);
        let in_nibbles = |shift: u8| Some((4, shift, nibbles(plain.bytes(), shift)?.into()));
        let in_bytes = || match is_signed {
            true => (8, 128, plain.bytes().iter().map(|code| code ^ 128).collect()),
            false => (8, 0, plain.bytes().clone()),
        };
        let (bits, shift, codes) =
            is_signed.then(|| in_nibbles(8)).flatten().or_else(|| in_nibbles(0)).unwrap_or_else(in_bytes);
        let zeros = zero_points.elements::<f32>().iter().map(|zero| zero + f32::from(shift)).collect();
        Self::scaled(plain.dims(), (codes, bits), scales, Tensor::new(zero_points.dims(), zeros), block)
    }

    /// The same codes under other scales and zero points.
    pub fn rescaled(&self, scales: Tensor, zero_points: Tensor, block: &[usize]) -> Self {
        Self::scaled(&self.dims, (self.codes.clone(), self.bits), scales, zero_points, block)
    }

    fn scaled(dims: &[usize], (codes, bits): (Bytes, usize), scales: Tensor, zeros: Tensor, block: &[usize]) -> Self {
        let block: Vec<_> = block.iter().zip(dims).map(|(&len, &dim)| len.min(dim).max(1)).collect();
        let grid: Vec<_> = dims.iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len)).collect();
        assert!(scales.dims() == grid && zeros.dims() == grid, "one scale and zero point for each block");
        let (scales, zero_points) = if zeros.uniform() == Some(f32::from(1u8 << (bits - 1)).into()) {
            (scales.plain(), None)
        } else if let Some((scales, zeros)) = as_bf16(&scales).zip(as_bf16(&zeros)) {
            (scales, Some(zeros))
        } else {
            (scales.plain(), Some(zeros.plain()))
        };
        Self { dims: dims.to_vec(), codes, scales, zero_points, block, bits, rounding: None }
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// As `U8`.
    pub fn codes(&self) -> Tensor {
        match self.bits {
            4 => Tensor::from_nibbles(U8, false, &self.dims, self.codes.clone()),
            _ => Tensor::from_bytes(U8, &self.dims[..], self.codes.clone()).expect("a byte for each element"),
        }
    }

    /// As `F32`, like the zero points.
    pub fn scales(&self) -> Tensor {
        as_floats(&self.scales)
    }

    pub fn zero_points(&self) -> Tensor {
        let middle = f32::from(1u8 << (self.bits - 1));
        let centred =
            move |piece: &Piece| Tensor::new(piece_dims(piece), vec![middle; piece_dims(piece).iter().product()]);
        self.zero_points.as_ref().map_or_else(|| Tensor::deferred(F32, self.grid(), &[], centred), as_floats)
    }

    /// The bytes of the codes, and then the scales and any zero points, as they are stored.
    pub fn stored(&self) -> (&Bytes, impl Iterator<Item = &Tensor>) {
        (&self.codes, [&self.scales].into_iter().chain(&self.zero_points))
    }

    /// How many blocks there are along each axis.
    pub fn grid(&self) -> &[usize] {
        self.scales.dims()
    }

    pub fn block(&self) -> &[usize] {
        &self.block
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    /// How a product by these weights rounds its other operand, if it does.
    pub fn rounding(&self) -> Option<Rounding> {
        self.rounding
    }

    pub fn with_rounding(&self, rounding: Rounding) -> Self {
        Self { rounding: Some(rounding), ..self.clone() }
    }

    pub fn scaling(&self) -> Scaling {
        self.zero_points.as_ref().map_or(Scaling::Centred, |zeros| Scaling::Shifted(zeros.ty()))
    }

    /// The position among the scales of the block that holds the element at a row-major position.
    pub fn block_of(&self, position: usize) -> usize {
        block_of(position, &self.dims, &self.block, self.grid())
    }

    /// The numbers that it stands for. They are stored as itself unless a scale is not finite.
    pub fn into_floats(self) -> Tensor {
        let are_finite = |numbers: Tensor| numbers.elements::<f32>().iter().all(|number| number.is_finite());
        let is_finite = self.stored().1.map(as_floats).all(are_finite);
        let floats = Tensor::from(Narrow::Levels(self));
        if is_finite { floats } else { floats.plain() }
    }

    fn widened(&self, piece: &Piece) -> Tensor {
        let covering = |(range, &len): (&Range<usize>, &usize)| range.start / len..range.end.div_ceil(len);
        let blocks: Vec<_> = piece.iter().zip(&self.block).map(covering).collect();
        let [scales, zeros] = [self.scales(), self.zero_points()].map(|numbers| numbers.piece(&blocks).to_vec::<f32>());
        // Positions are counted from the first of those blocks.
        let within = |(range, &len): (&Range<usize>, &usize)| range.start % len..range.start % len + range.len();
        let inside: Vec<_> = piece.iter().zip(&self.block).map(within).collect();
        let (dims, grid) = (Vec::from_iter(inside.iter().map(|range| range.end)), piece_dims(&blocks));
        let (row, run) = piece.last().zip(self.block.last()).map_or((1, 1), |(range, &len)| (range.len(), len));
        let (codes, in_first) = (self.codes().piece(piece), run - inside.last().map_or(0, |range| range.start));
        let mut floats = vec![0f32; codes.len()];
        let (from, to, scales, zeros, mut n) = (&codes.bytes()[..], &mut floats[..], &scales[..], &zeros[..], 0);
        runs(&dims, &inside, &mut |positions| {
            for first in positions.step_by(row) {
                let (mut block, mut left, end) = (block_of(first, &dims, &self.block, &grid), in_first, n + row);
                while n < end {
                    to[n] = (from[n] as f32 - zeros[block]) * scales[block];
                    (block, left) = if left == 1 { (block + 1, run) } else { (block, left - 1) };
                    n += 1;
                }
            }
        });
        Tensor::new(codes.dims(), floats)
    }

    /// The same under other dims, if the blocks are still boxes there.
    pub fn reshaped(&self, to: &[usize]) -> Option<Self> {
        let from = self.dims();
        let long = |dims: &[usize]| dims.iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>();
        let block: Vec<_> = if long(from) == long(to) {
            let mut kept = self.block.iter().zip(from).filter(|(_, dim)| **dim != 1).map(|(&len, _)| len);
            to.iter().map(|&dim| if dim == 1 { Some(1) } else { kept.next() }).collect::<Option<_>>()?
        } else if self.block.iter().zip(from).all(|(len, dim)| *len == 1 || len == dim) {
            let seen = Strided::row_major(self.scales.dims()).broadcast(from).reshaped(to)?;
            to.iter().zip(&seen.strides).map(|(&dim, &step)| if step == 0 { dim } else { 1 }).collect()
        } else {
            return None;
        };
        let grid: Vec<_> = to.iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len.max(1))).collect();
        let regridded = |numbers: &Tensor| numbers.reshaped(&grid[..]);
        let (scales, zero_points) = (regridded(&self.scales), self.zero_points.as_ref().map(regridded).transpose());
        Some(Self { dims: to.to_vec(), scales: scales.ok()?, zero_points: zero_points.ok()?, block, ..self.clone() })
    }
}

fn block_of(mut position: usize, dims: &[usize], block: &[usize], grid: &[usize]) -> usize {
    let (mut found, mut step) = (0, 1);
    for axis in (0..dims.len()).rev() {
        found += position % dims[axis] / block[axis] * step;
        (position, step) = (position / dims[axis], step * grid[axis]);
    }
    found
}
