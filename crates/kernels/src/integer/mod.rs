//! Integer products: convolutions and matrix products of narrow activations by 8-bit weights, or by the bytes
//! of another activation.
//!
//! A block of the input is first laid out in the workspace, padded, in the form that the instruction set's dot
//! product takes. The loops that multiply then read nothing but the workspace and packed weights, so they test no
//! border and may run past the end of a row.

mod blocking;
mod depthwise;
mod lines;
mod parked;
mod patches;
mod plane;
mod product;
mod repack;
mod small;
mod tile;
mod weights;

pub use small::Extremes;
pub use weights::Words;

use crate::context::Context;
use crate::place::Place;
use crate::{Optimize, Problem};
use modelc_ir::{ElementType, Op};
use modelc_loops::Builder;
use modelc_loops::isa::Class;

impl Problem {
    /// The type of the sums, if it is an integer product.
    pub fn integer_sums(&self) -> Option<ElementType> {
        let (Op::Conv { .. } | Op::MatMul, [x, weights, ..]) = (&self.op, &self.inputs[..]) else { return None };
        x.ty.widened_product(weights.ty)
    }
}

pub(crate) fn generate(b: &mut Builder, cx: &Context) {
    if cx.problem.is_depthwise() { depthwise::generate(b, cx) } else { product::generate(b, cx) }
}

/// So many products of a 16-bit activation and a byte have a sum that fits 32 bits.
const MOST_SHORT_PRODUCTS: usize = 496;

/// Whether 16-bit activations are summed in vectors of `I32`, and their sums widened afterwards.
fn widens_late(cx: &Context) -> bool {
    let taps = || cx.problem.inputs[1].dims()[1..].iter().product::<usize>();
    let fits = !cx.problem.is_depthwise() || taps() <= MOST_SHORT_PRODUCTS;
    cx.inputs[0].ty == ElementType::I16 && cx.isa.class == Class::Host && fits
}

/// The type of the accumulators.
fn accumulator(cx: &Context) -> ElementType {
    if widens_late(cx) { ElementType::I32 } else { cx.problem.integer_sums().expect("an integer product") }
}

/// The workspace that a kernel aims to stay within. Hosts fill about half of their first-level cache.
fn budget_bytes(cx: &Context) -> usize {
    let usual = match cx.order.is_for_hosts {
        _ if cx.optimize == Optimize::Size => 2 << 10,
        true => 20 << 10,
        false => 6 << 10,
    };
    cx.problem.lean.unwrap_or(usual).min(usual)
}

/// How many times a short loop body is written out. Small cores pay for each trip, and hide nothing.
fn unrolling(cx: &Context, wanted: usize) -> usize {
    if cx.optimize == Optimize::Speed && cx.isa.class != Class::Any { wanted } else { 1 }
}

/// Reserves bytes of the workspace, at an offset that suits a whole register.
fn scratch(cx: &Context, bytes: usize) -> Place {
    cx.scratch(bytes.next_multiple_of(4 * cx.isa.lanes()).div_ceil(cx.inputs[0].ty.bytes()), Vec::new())
}
