//! Gives products and sums of quantized tensors their narrow operands back.
//!
//! Importers widen such tensors and take their zero points off, and ONNX's QDQ form goes on to floats. This pass comes
//! first, while constant weights are still bytes.

mod matrices;
mod products;
mod quantized;
mod scaling;

use crate::rewrite::{Elementwise, Rewriter, rewrite_keeping_bytes};
use modelc_ir::{Dim, ElementType, Graph, Node, Op, Reduction, Result, ValueId};
use quantized::Quantized;

pub fn run(graph: Graph) -> Result<Graph> {
    if !graph.values.iter().any(|value| matches!(value.ty, ElementType::I8 | ElementType::U8)) {
        return Ok(graph);
    }
    rewrite_keeping_bytes(
        graph,
        &[products::narrow, matrices::narrow, sum_bytes, scaling::add_bias_to_sums, scaling::divide_the_scale],
    )
}

/// Sums bytes as they are, and takes the zero point off afterwards.
fn sum_bytes(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Reduce { reduction: Reduction::Sum, .. } | Op::Pool { reduction: Reduction::Sum, .. }) = node.op else {
        return None;
    };
    let x = *node.inputs.first().filter(|&&x| g[x].ty == ElementType::I32 && g[x].elements() > 0)?;
    let Quantized { q, zero, .. } = Quantized::behind(g, x).filter(|x| g[x.q].ty.bytes() == 1)?;
    let Some(zero) = zero else { return g.op(node.op.clone(), &[q]) };
    let (Op::Reduce { axes, .. }, 1) = (&node.op, g[zero].elements()) else { return None };
    let count = Dim::product(&Vec::from_iter(axes.iter().map(|&axis| g[x].shape[axis].clone())));
    let sums = g.op(node.op.clone(), &[q])?;
    let work = match count.as_fixed() {
        Some(count) => Elementwise::write(|scope| Some(g.read(scope, sums) - g.read(scope, zero) * count as i64))?,
        None => {
            let count = g.op(Op::Size(count), &[])?;
            let of_zeros = g.map_operands(&Elementwise::write(|scope| {
                Some(g.read(scope, zero) * g.read(scope, count).cast(ElementType::I32))
            })?)?;
            Elementwise::write(|scope| Some(g.read(scope, sums) - g.read(scope, of_zeros)))?
        }
    };
    g.map(&work, &g.result(node).shape)
}
