//! Weights as small integers, with scales for blocks of them.
//!
//! The loops are plain, since build scripts run them unoptimised.

use crate::ElementType::{self, BF16, F32, I8, U8};
use crate::storage::runs;
use crate::{Narrow, Piece, Rounding, Strided, Tensor, piece_dims};
use std::ops::Range;

/// An element is `(code - zero_point) * scale + minimum`. All but the code are those of its block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Levels {
    bits: usize,
    scaling: Scaling,
    /// A block's size along each axis. The last one of an axis may be cut short.
    block: Vec<usize>,
    rounding: Option<Rounding>,
    /// With an element for each block, as `scaling` lists them.
    factors: Vec<Tensor>,
    /// `U8`. Unless they have eight bits, they are unpacked whenever they are read.
    codes: Tensor,
}

/// What must be stored for each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scaling {
    /// A scale: every zero point is half the number of levels. Codes have 4 or 8 bits, as in `Shifted`.
    Centred,
    /// A scale and a zero point, each of this type: `BF16` if that holds them all, or else `F32`.
    Shifted(ElementType),
    Halves(HalfScaling),
}

/// A scale and perhaps a minimum in `F16`, as GGUF has them. Nothing can be folded into those.
///
/// If several blocks share them, each block has a `U8` multiplier for the scale, and then one for the minimum. Without
/// a minimum, codes and multipliers both count from half the number of their levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HalfScaling {
    pub has_minimum: bool,
    /// So many blocks in a row have the same halves.
    pub blocks: usize,
    /// None, 4 or 8.
    pub multiplier_bits: usize,
}

impl HalfScaling {
    pub fn halves(self) -> usize {
        1 + usize::from(self.has_minimum)
    }

    /// Of the multipliers of one block.
    pub fn multiplier_bytes(self) -> usize {
        self.halves() * self.multiplier_bits / 8
    }
}

impl Scaling {
    /// How many blocks are stored together.
    pub fn blocks(self) -> usize {
        if let Scaling::Halves(halves) = self { halves.blocks } else { 1 }
    }

    /// For those blocks.
    pub fn bytes(self) -> usize {
        match self {
            Scaling::Centred => F32.bytes(),
            Scaling::Shifted(ty) => 2 * ty.bytes(),
            Scaling::Halves(halves) => 2 * halves.halves() + halves.blocks * halves.multiplier_bytes(),
        }
    }

    /// The number of so many bits that stands for zero, unless each block has its own.
    pub fn centre(self, bits: usize) -> Option<f32> {
        match self {
            Scaling::Shifted(_) => None,
            Scaling::Halves(HalfScaling { has_minimum: true, .. }) => Some(0.0),
            _ => Some(f32::from(1u8 << (bits - 1))),
        }
    }

    pub fn has_minimum(self) -> bool {
        matches!(self, Scaling::Halves(HalfScaling { has_minimum: true, .. }))
    }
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
    /// The codes are `I8` or `U8`. They take four bits if they all fit a signed or an unsigned nibble, unless
    /// they are trained bytes.
    pub fn new(codes: &Tensor, scales: Tensor, zero_points: &Tensor, block: &[usize]) -> Self {
        let (plain, is_signed, dims) = (codes.plain(), codes.ty() == I8, codes.dims());
        let in_nibbles = |shift: u8| {
            (!codes.is_trained() || !codes.is_plain()).then_some(())?;
            Some((4, shift, Tensor::from_nibbles(U8, false, dims, nibbles(plain.bytes(), shift)?.into())))
        };
        let in_bytes = || match is_signed {
            true => (8, 128, Tensor::new(dims, plain.bytes().iter().map(|code| code ^ 128).collect())),
            false => (8, 0, plain.clone()),
        };
        let (bits, shift, codes) =
            is_signed.then(|| in_nibbles(8)).flatten().or_else(|| in_nibbles(0)).unwrap_or_else(in_bytes);
        let zeros = zero_points.elements::<f32>().iter().map(|zero| zero + f32::from(shift)).collect();
        Self::scaled((codes, bits), scales, Tensor::new(zero_points.dims(), zeros), block)
    }

    /// The same codes under other scales and zero points.
    pub fn rescaled(&self, scales: Tensor, zero_points: Tensor, block: &[usize]) -> Self {
        Self::scaled((self.codes(), self.bits), scales, zero_points, block)
    }

    /// With `F32` for its scales and zero points, if it stores zero points or `must_shift`.
    pub fn steady(&self, must_shift: bool) -> Self {
        if !(must_shift || matches!(self.scaling, Scaling::Shifted(_))) {
            return self.clone();
        }
        let factors = vec![self.scales().plain(), self.zero_points().plain()];
        Self { factors, scaling: Scaling::Shifted(F32), ..self.clone() }
    }

    fn scaled((codes, bits): (Tensor, usize), scales: Tensor, zeros: Tensor, block: &[usize]) -> Self {
        let (scaling, factors) = if zeros.uniform() == Scaling::Centred.centre(bits).map(Into::into) {
            (Scaling::Centred, vec![scales.plain()])
        } else if let Some((scales, zeros)) = as_bf16(&scales).zip(as_bf16(&zeros)) {
            (Scaling::Shifted(BF16), vec![scales, zeros])
        } else {
            (Scaling::Shifted(F32), vec![scales.plain(), zeros.plain()])
        };
        Self::from_parts((codes, bits), (factors, scaling), block)
    }

    /// Takes the codes and the factors as they are, so that deferred ones stay where they lie.
    pub fn from_parts(
        (codes, bits): (Tensor, usize),
        (factors, scaling): (Vec<Tensor>, Scaling),
        block: &[usize],
    ) -> Self {
        let block: Vec<_> = block.iter().zip(codes.dims()).map(|(&len, &dim)| len.min(dim).max(1)).collect();
        let grid: Vec<_> = codes.dims().iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len)).collect();
        assert!(factors.iter().all(|factor| factor.dims() == grid), "one of each factor for each block");
        Self { bits, scaling, block, rounding: None, factors, codes }
    }

    pub fn dims(&self) -> &[usize] {
        self.codes.dims()
    }

    /// As `U8`.
    pub fn codes(&self) -> Tensor {
        self.codes.clone()
    }

    /// As they are stored.
    pub fn factors(&self) -> &[Tensor] {
        &self.factors
    }

    /// As `F32`, like the zero points.
    pub fn scales(&self) -> Tensor {
        self.multiplied(0)
    }

    pub fn zero_points(&self) -> Tensor {
        self.scaling.centre(self.bits).map_or_else(|| as_floats(&self.factors[1]), |centre| self.for_each_block(centre))
    }

    fn minima(&self) -> Tensor {
        // Adding a negative zero changes no number, nor the sign of a zero.
        if self.scaling.has_minimum() { self.multiplied(1) } else { self.for_each_block(-0.0) }
    }

    fn for_each_block(&self, number: f32) -> Tensor {
        let all = move |piece: &Piece| Tensor::new(piece_dims(piece), vec![number; piece_dims(piece).iter().product()]);
        Tensor::deferred(F32, self.grid(), &[], all)
    }

    /// A factor times its multiplier, if it has one.
    fn multiplied(&self, number: usize) -> Tensor {
        let floats = as_floats(&self.factors[number]);
        let Scaling::Halves(halves @ HalfScaling { multiplier_bits: 1.., .. }) = self.scaling else { return floats };
        let multipliers = self.factors[halves.halves() + number].clone();
        let centre = self.scaling.centre(halves.multiplier_bits).unwrap_or(0.0);
        Tensor::deferred(F32, self.grid(), &[], move |piece: &Piece| {
            let (mut products, by) = (floats.piece(piece).to_vec::<f32>(), multipliers.piece(piece));
            products.iter_mut().zip(by.bytes()).for_each(|(product, &by)| *product *= f32::from(by) - centre);
            Tensor::new(by.dims(), products)
        })
    }

    /// How many blocks there are along each axis.
    pub fn grid(&self) -> &[usize] {
        self.factors[0].dims()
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
        self.scaling
    }

    /// Whether every scale, zero point and minimum is.
    pub fn is_finite(&self) -> bool {
        let are_finite = |numbers: Tensor| numbers.elements::<f32>().iter().all(|number| number.is_finite());
        self.factors.iter().filter(|factor| factor.ty() != U8).all(|factor| as_floats(factor).pieces().all(are_finite))
    }

    /// The numbers that it stands for. They are stored as itself unless a scale is not finite.
    pub fn into_floats(self) -> Tensor {
        let (is_finite, floats) = (self.is_finite(), Tensor::from(Narrow::Levels(self)));
        if is_finite { floats } else { floats.plain() }
    }

    /// The blocks that a piece of the elements touches.
    pub fn covering(&self, piece: &Piece) -> Vec<Range<usize>> {
        piece.iter().zip(&self.block).map(|(range, &len)| range.start / len..range.end.div_ceil(len)).collect()
    }

    pub(crate) fn widened(&self, piece: &Piece) -> Tensor {
        let blocks = self.covering(piece);
        let [scales, zeros, minima] =
            [self.scales(), self.zero_points(), self.minima()].map(|numbers| numbers.piece(&blocks).to_vec::<f32>());
        // Positions are counted from the first of those blocks.
        let within = |(range, &len): (&Range<usize>, &usize)| range.start % len..range.start % len + range.len();
        let inside: Vec<_> = piece.iter().zip(&self.block).map(within).collect();
        let (dims, grid) = (Vec::from_iter(inside.iter().map(|range| range.end)), piece_dims(&blocks));
        let (row, run) = piece.last().zip(self.block.last()).map_or((1, 1), |(range, &len)| (range.len(), len));
        let (codes, in_first) = (self.codes.piece(piece), run - inside.last().map_or(0, |range| range.start));
        let mut floats = vec![0f32; codes.len()];
        let (from, to, mut n) = (&codes.bytes()[..], &mut floats[..], 0);
        let (scales, zeros, minima) = (&scales[..], &zeros[..], &minima[..]);
        runs(&dims, &inside, &mut |positions| {
            for first in positions.step_by(row) {
                let (mut block, mut left, end) = (block_of(first, &dims, &self.block, &grid), in_first, n + row);
                while n < end {
                    to[n] = (from[n] as f32 - zeros[block]) * scales[block] + minima[block];
                    (block, left) = if left == 1 { (block + 1, run) } else { (block, left - 1) };
                    n += 1;
                }
            }
        });
        Tensor::new(codes.dims(), floats)
    }

    /// The size of a block under other dims, if the blocks are still boxes there.
    pub fn reshaped_block(&self, to: &[usize]) -> Option<Vec<usize>> {
        let from = self.dims();
        let long = |dims: &[usize]| dims.iter().copied().filter(|&dim| dim != 1).collect::<Vec<_>>();
        if long(from) == long(to) {
            let mut kept = self.block.iter().zip(from).filter(|(_, dim)| **dim != 1).map(|(&len, _)| len);
            return to.iter().map(|&dim| if dim == 1 { Some(1) } else { kept.next() }).collect();
        }
        self.block.iter().zip(from).all(|(len, dim)| *len == 1 || len == dim).then_some(())?;
        let seen = Strided::row_major(self.grid()).broadcast(from).reshaped(to)?;
        Some(to.iter().zip(&seen.strides).map(|(&dim, &step)| if step == 0 { dim } else { 1 }).collect())
    }
}

/// The position in a `grid` of the block that holds the element at a position in `dims`. Both are row-major.
pub fn block_of(mut position: usize, dims: &[usize], block: &[usize], grid: &[usize]) -> usize {
    let (mut found, mut step) = (0, 1);
    for axis in (0..dims.len()).rev() {
        found += position % dims[axis] / block[axis] * step;
        (position, step) = (position / dims[axis], step * grid[axis]);
    }
    found
}
