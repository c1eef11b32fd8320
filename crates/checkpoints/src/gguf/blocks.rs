//! GGUF's types of tensors. Quantized ones stay in the file, and a piece of them is unpacked whenever it is read.

use super::container::damaged;
use crate::Result;
use crate::folder::as_floats;
use bytes::Bytes;
use modelc_ir::ElementType::{self, BF16, F16, F32, U8};
use modelc_ir::{HalfScaling, Levels, Narrow, Piece, Scaling, Tensor};
use std::ops::Range;
use std::panic::RefUnwindSafe;

/// Weights in a block of the K types, and of the others.
const LONG: usize = 256;
const SHORT: usize = 32;

pub(super) enum Type {
    Float(ElementType),
    Quantized(&'static Format),
}

/// Where the numbers of a block are.
pub(super) struct Format {
    bytes: usize,
    /// The bits of the codes, lowest first.
    planes: &'static [Plane],
    /// The scale, and any minimum.
    halves: &'static [usize],
    multipliers: Option<Multipliers>,
}

/// Fields of so many bits. The bytes come in runs: first the lowest field of each byte of a run, then the next.
struct Plane {
    bytes: Range<usize>,
    bits: usize,
    /// A multiple of eight, or one for single bits.
    run: usize,
}

struct Multipliers {
    /// The weights that share one.
    len: usize,
    /// As [`HalfScaling`] has them.
    bits: usize,
    /// Gives those of the scale or, by its number, of the minimum.
    read: fn(&[u8], usize, &mut [u8]),
}

const fn plane(bytes: Range<usize>, bits: usize, run: usize) -> Plane {
    Plane { bytes, bits, run }
}

const Q4_0: Format = Format { bytes: 18, planes: &[plane(2..18, 4, 16)], halves: &[0], multipliers: None };
const Q4_1: Format = Format { bytes: 20, planes: &[plane(4..20, 4, 16)], halves: &[0, 2], multipliers: None };
const Q5_0: Format = Format { bytes: 22, planes: &[plane(6..22, 4, 16), plane(2..6, 1, 1)], ..Q4_0 };
const Q5_1: Format = Format { bytes: 24, planes: &[plane(8..24, 4, 16), plane(4..8, 1, 1)], ..Q4_1 };
const Q8_0: Format = Format { bytes: 34, planes: &[plane(2..34, 8, 32)], ..Q4_0 };
const Q2_K: Format = Format {
    bytes: 84,
    planes: &[plane(16..80, 2, 32)],
    halves: &[80, 82],
    multipliers: Some(Multipliers {
        len: 16,
        bits: 4,
        read: |block, number, to| to.iter_mut().zip(block).for_each(|(to, both)| *to = both >> (4 * number) & 15),
    }),
};
const Q3_K: Format = Format {
    bytes: 110,
    planes: &[plane(32..96, 2, 32), plane(0..32, 1, 32)],
    halves: &[108],
    multipliers: Some(Multipliers {
        len: 16,
        bits: 8,
        read: |block, _, to| {
            unpack(block, &[plane(96..104, 4, 8)], to);
            let high = |n: usize| block[104 + n % 4] >> (n / 4 * 2) & 3;
            to.iter_mut().enumerate().for_each(|(n, multiplier)| *multiplier += (high(n) << 4) + (128 - 32));
        },
    }),
};
const Q4_K: Format = Format {
    bytes: 144,
    planes: &[plane(16..144, 4, 32)],
    halves: &[0, 2],
    multipliers: Some(Multipliers {
        len: 32,
        bits: 8,
        // Four have a byte's low six bits. The next four have a nibble, below the two bits that those leave.
        read: |block, number, to| {
            for n in 0..4 {
                let (own, nibbles) = (block[4 + 4 * number + n], block[12 + n]);
                (to[n], to[n + 4]) = (own & 63, nibbles >> (4 * number) & 15 | own >> 6 << 4);
            }
        },
    }),
};
const Q5_K: Format = Format { bytes: 176, planes: &[plane(48..176, 4, 32), plane(16..48, 1, 32)], ..Q4_K };
const Q6_K: Format = Format {
    bytes: 210,
    planes: &[plane(0..128, 4, 64), plane(128..192, 2, 32)],
    halves: &[208],
    multipliers: Some(Multipliers {
        len: 16,
        bits: 8,
        read: |block, _, to| unpack(block, &[plane(192..208, 8, 16)], to),
    }),
};

/// Into zeros. Whole bytes are signed in the file, and here count from 128.
/// It takes eight at a time in a plain loop, since build scripts run it unoptimised.
fn unpack(block: &[u8], planes: &[Plane], to: &mut [u8]) {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let (to, mut below) = (to.as_chunks_mut::<8>().0, 0);
    for &Plane { ref bytes, bits, run } in planes {
        let (from, mask) = (&block[bytes.clone()], ONES * (0xff >> (8 - bits)));
        let (words, sign) = (from.as_chunks::<8>().0, if bits == 8 { ONES << 7 } else { 0 });
        let (mut n, mut first, mut within, mut shift) = (0, 0, 0, 0);
        while n < to.len() {
            let fields = match run {
                // Each copy of the byte keeps one of its bits, which then carries to the top.
                1 => (((ONES * from[n] as u64) & 0x8040_2010_0804_0201) + ONES * 0x7f) >> 7,
                _ => u64::from_le_bytes(words[first + within]) >> shift,
            };
            to[n] = (u64::from_le_bytes(to[n]) | ((fields & mask) ^ sign) << below).to_le_bytes();
            (n, within, shift) =
                if 8 * within + 8 < run { (n + 1, within + 1, shift) } else { (n + 1, 0, shift + bits) };
            (first, shift) = if shift == 8 { (first + run / 8, 0) } else { (first, shift) };
        }
        below += bits;
    }
}

impl Type {
    pub fn of(code: u32, tensor: &str) -> Result<Self> {
        let name = match code {
            0 | 1 | 30 => return Ok(Self::Float([F32, F16].get(code as usize).copied().unwrap_or(BF16))),
            2 | 3 => return Ok(Self::Quantized([&Q4_0, &Q4_1][code as usize - 2])),
            6..=8 => return Ok(Self::Quantized([&Q5_0, &Q5_1, &Q8_0][code as usize - 6])),
            10..=14 => return Ok(Self::Quantized([&Q2_K, &Q3_K, &Q4_K, &Q5_K, &Q6_K][code as usize - 10])),
            15..=29 => "Q8_K IQ2_XXS IQ2_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M"
                .split(' ')
                .nth(code as usize - 15),
            9 => Some("Q8_1"),
            34 => Some("TQ1_0"),
            35 => Some("TQ2_0"),
            39 => Some("MXFP4"),
            _ => None,
        };
        Err(format!(
            "the tensor {tensor:?} is of the type {}, which modelc does not read\n  \
             help: take a file of Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K to Q6_K, F16, BF16 or F32",
            name.map_or(format!("number {code}"), String::from)
        ))
    }

    /// None unless the row is whole blocks.
    pub fn row_bytes(&self, width: usize) -> Option<usize> {
        match self {
            Type::Float(ty) => width.checked_mul(ty.bytes()),
            Type::Quantized(format) => {
                (width / format.len()).checked_mul(format.bytes).filter(|_| width.is_multiple_of(format.len()))
            }
        }
    }

    /// As `F32`, from the bytes of its rows.
    pub fn matrix(&self, dims: [usize; 2], bytes: Bytes, name: &str) -> Result<Tensor> {
        modelc_ir::limits::check_extents(F32, &dims).map_err(|error| format!("the tensor {name:?}: {error}"))?;
        let levels = match *self {
            Type::Float(ty) => return Ok(as_floats(Tensor::from_bytes(ty, dims, bytes).map_err(damaged)?)),
            Type::Quantized(format) => format.levels(dims, &bytes),
        };
        match levels.is_finite() {
            true => Ok(Narrow::Levels(levels).into()),
            false => Err(damaged(format!("a scale of the tensor {name:?} is not finite"))),
        }
    }
}

impl Format {
    fn len(&self) -> usize {
        if self.multipliers.is_some() { LONG } else { SHORT }
    }

    fn levels(&'static self, [rows, width]: [usize; 2], bytes: &Bytes) -> Levels {
        let (len, multiplier_bits) = self.multipliers.as_ref().map_or((SHORT, 0), |own| (own.len, own.bits));
        let scaling = HalfScaling { has_minimum: self.halves.len() > 1, blocks: self.len() / len, multiplier_bits };
        let blocks = Blocks { bytes: bytes.clone(), size: self.bytes, dims: [rows, width / self.len()] };
        let half = |(number, &at): (usize, &usize)| {
            // The K types take their minimum away.
            let sign = if number == 1 && multiplier_bits > 0 { 0x80 } else { 0 };
            blocks.field(F16, scaling.blocks, move |block, to| {
                to.as_chunks_mut().0.fill([block[at], block[at + 1] ^ sign])
            })
        };
        let mut factors: Vec<_> = self.halves.iter().enumerate().map(half).collect();
        if let Some(Multipliers { read, .. }) = self.multipliers {
            let multipliers = |number| blocks.field(U8, scaling.blocks, move |block, to| read(block, number, to));
            factors.extend((0..self.halves.len()).map(multipliers));
        }
        let codes = blocks.field(U8, self.len(), |block, to| unpack(block, self.planes, to));
        let bits = self.planes.iter().map(|plane| plane.bits).sum();
        Levels::from_parts((codes, bits), (factors, Scaling::Halves(scaling)), &[1, len])
    }
}

/// A matrix of blocks, each of `size` bytes.
#[derive(Clone)]
struct Blocks {
    bytes: Bytes,
    size: usize,
    dims: [usize; 2],
}

impl Blocks {
    /// The matrix that has `count` elements for each block.
    fn field(
        &self,
        ty: ElementType,
        count: usize,
        read: impl Fn(&[u8], &mut [u8]) + Send + Sync + RefUnwindSafe + 'static,
    ) -> Tensor {
        let Self { bytes, size, dims: [rows, across] } = self.clone();
        Tensor::deferred(ty, &[rows, across * count], &[], move |piece: &Piece| {
            let (rows, Range { start, end }) = (piece[0].clone(), piece[1].clone());
            let (first, len) = (start / count, end.div_ceil(count) - start / count);
            let (dims, mut elements) = ([rows.len(), len * count], vec![0; rows.len() * len * count * ty.bytes()]);
            let blocks = rows.flat_map(|row| bytes[(row * across + first) * size..][..len * size].chunks(size));
            blocks.zip(elements.chunks_mut(count * ty.bytes())).for_each(|(block, to)| read(block, to));
            let whole = Tensor::from_bytes(ty, dims, elements).expect("so many were read");
            whole.along(1, start - first * count..end - first * count)
        })
    }
}
