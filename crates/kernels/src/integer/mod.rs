//! Integer products: convolutions and matrix products of narrow activations by constant 8-bit weights.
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
mod tile;
mod weights;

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
    assert!(cx.problem.inputs[1].constant, "only products by constants are narrowed");
    if cx.problem.is_depthwise() { depthwise::generate(b, cx) } else { product::generate(b, cx) }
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
