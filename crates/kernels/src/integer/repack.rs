//! Puts a right operand that is no constant into the order of weights, in the workspace.

use super::tile;
use super::weights::Words;
use crate::context::Context;
use crate::place::{At, Place, groups, vectors};
use modelc_ir::ElementType::I32;
use modelc_loops::{BufferId, Builder, Expr, Index, Type};

pub(super) struct Repacked {
    /// The workspace as `I32`.
    buffer: BufferId,
    pub first_word: Index,
}

impl Repacked {
    pub fn new(b: &mut Builder, cx: &Context, weights: &Words) -> Self {
        let place = super::scratch(cx, weights.bytes());
        Self { buffer: b.retyped("packed", place.buffer, I32), first_word: place.offset * place.ty.bytes() / 4 }
    }

    /// Packs the matrix of this batch. The columns that fill up its last panel are left as they are.
    pub fn fill(&self, b: &mut Builder, cx: &Context, weights: &Words, batch: &At) {
        let (rank, order) = (cx.problem.dims().len(), cx.order);
        let (given, depth) = (cx.inputs[1].ranked(rank), weights.channels());
        let matrix: Place = given.with_strides(given.strides[..rank - 2].to_vec()).moved(batch);
        let matrix = matrix.with_strides(given.strides[rank - 2..].to_vec());
        // Otherwise a word's bytes are mostly neighbours, which compilers load as one.
        let lanes = if matrix.stride(1) == 1 { cx.isa.lanes() } else { 1 };
        let zero = Expr::number(Type { element: I32, lanes }, 0);
        vectors(b, 1, weights.columns(), lanes, &mut |b, at, span| {
            let (from, column) = (matrix.open(b, "from", at), at.get(1));
            let panel = &self.first_word + &column / order.panel * (weights.panel_bytes() / 4);
            let to = b.window("to", self.buffer, panel + &column % order.panel * order.chunk);
            let store = |b: &mut Builder, word: Index, value: Expr| {
                let at = &word / order.chunk * (order.chunk * order.panel) + word % order.chunk;
                b.store_lanes(to, at + weights.header_words(), order.chunk as isize, lanes, value);
            };
            let total = b.variable("total", zero.clone());
            groups(b, "k", depth, 4, &mut |b, first, count| {
                let mut word = zero.clone();
                for n in 0..count {
                    let byte = from.load(b, &At::ORIGIN.plus(0, &first + n), span).convert(I32).splat(lanes);
                    let byte = b.bind("byte", byte);
                    b.assign(total, total.get() + &byte);
                    word = if n == 0 { byte & 0xff } else { word | (byte & 0xff).shift_left(8 * n) };
                }
                store(b, first / 4, word);
            });
            (depth.div_ceil(4)..weights.depth()).for_each(|word| store(b, word.into(), zero.clone()));
            if tile::dot(cx).is_some_and(|dot| dot.takes_unsigned()) {
                b.store(to, 0, total.get() * -128);
            }
        });
    }
}
