//! How a constant holds its elements: as they are, in fewer bits, or as the way to compute them. Any of them gives
//! a *piece*, which is a range along each axis, as a plain tensor.

use crate::{ElementType, Narrow, Tensor};
use bytes::Bytes;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

pub type Piece = [Range<usize>];

/// Computes a piece that is not empty.
pub trait Recipe: Fn(&Piece) -> Tensor + Send + Sync + RefUnwindSafe + 'static {}
impl<T: Fn(&Piece) -> Tensor + Send + Sync + RefUnwindSafe + 'static> Recipe for T {}

#[derive(Clone)]
pub(crate) enum Storage {
    Plain(Bytes),
    Narrow(Arc<Narrow>),
    Deferred {
        recipe: Arc<dyn Recipe>,
        /// How many recipes a piece passes through.
        depth: usize,
        /// The same numbers but for rounding, which a kernel may store in their place.
        narrow: Option<Arc<Narrow>>,
    },
}

pub fn piece_dims(piece: &Piece) -> Vec<usize> {
    piece.iter().map(Range::len).collect()
}

pub fn whole_piece(dims: &[usize]) -> Vec<Range<usize>> {
    dims.iter().map(|&dim| 0..dim).collect()
}

/// Visits the row-major positions of a piece that is not empty, in the longest runs there are.
pub(crate) fn runs(dims: &[usize], piece: &Piece, visit: &mut dyn FnMut(Range<usize>)) {
    fn walk(first: usize, dims: &[usize], piece: &Piece, inner: usize, visit: &mut dyn FnMut(Range<usize>)) {
        match piece {
            [] => visit(0..inner),
            [last] => visit((first * dims[0] + last.start) * inner..(first * dims[0] + last.end) * inner),
            [outer, rest @ ..] => {
                outer.clone().for_each(|at| walk(first * dims[0] + at, &dims[1..], rest, inner, visit))
            }
        }
    }
    let cut = dims.iter().zip(piece).rposition(|(&dim, range)| range.len() < dim).map_or(0, |axis| axis + 1);
    walk(0, dims, &piece[..cut], dims[cut..].iter().product(), visit);
}

/// Of row-major elements. A piece that is one run shares their bytes.
pub(crate) fn cut(bytes: &Bytes, size: usize, dims: &[usize], piece: &Piece) -> Bytes {
    let (len, mut shared, mut copied) = (piece_dims(piece).iter().product::<usize>(), None, Vec::new());
    runs(dims, piece, &mut |run| {
        if run.len() == len {
            shared = Some(bytes.slice(run.start * size..run.end * size));
        } else {
            copied.reserve_exact(len * size - copied.len());
            copied.extend_from_slice(&bytes[run.start * size..run.end * size]);
        }
    });
    shared.unwrap_or_else(|| copied.into())
}

impl Tensor {
    /// `U8` or `I8` of four bits. Two elements share a byte, with the first in its low half.
    pub fn from_nibbles(ty: ElementType, is_signed: bool, dims: &[usize], pairs: Bytes) -> Self {
        assert_eq!(pairs.len(), dims.iter().product::<usize>().div_ceil(2));
        let (whole, sign) = (dims.to_vec(), if is_signed { 8 } else { 0 });
        Self::deferred(ty, dims, &[], move |piece: &Piece| {
            let mut numbers = vec![0u8; piece_dims(piece).iter().product()];
            let (from, to, mut n) = (&pairs[..], &mut numbers[..], 0);
            // A plain loop: build scripts run this unoptimised.
            runs(&whole, piece, &mut |Range { start: mut at, end }| {
                while at < end {
                    to[n] = (((from[at >> 1] >> ((at & 1) << 2) & 15) as i8 ^ sign) - sign) as u8;
                    (at, n) = (at + 1, n + 1);
                }
            });
            Tensor::from_bytes(ty, piece_dims(piece), numbers).expect("a byte for each element")
        })
    }
}
