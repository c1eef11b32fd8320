//! Products and activations that are several operators in one, mostly from ONNX Runtime's optimiser.

use super::activation::{hard_swish, swish, tanh_gelu};
use super::elementwise::unary;
use super::prelude::*;
use super::products::{conv, gemm, matmul, transposed};
use super::recurrent::FUNCTIONS;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("SwiGLU", 28, Floats, |g, node| {
        let alpha = node.float("alpha", 1.0)?;
        Ok(g.map([node.input(0)?, node.input(1)?], |[gate, value]| swish(gate, alpha) * value)?)
    }),
    Operator::new("BiasGelu", 1, Floats, |g, node| {
        Ok(g.map([node.input(0)?, node.input(1)?], |[x, bias]| (x + bias).gelu())?)
    })
    .in_domain(MICROSOFT),
    Operator::new("FastGelu", 1, Floats, |g, node| {
        let x = add_optional(g, node.input(0)?, node.optional(1))?;
        Ok(g.map([x], |[x]| tanh_gelu(x))?)
    })
    .in_domain(MICROSOFT),
    Operator::new("FusedConv", 1, Floats, fused_conv).in_domain(MICROSOFT),
    Operator::new("FusedGemm", 1, Floats, fused_gemm).in_domain(MICROSOFT),
    Operator::new("FusedMatMul", 1, Floats, fused_matmul).in_domain(MICROSOFT),
    Operator::new("Gelu", 1, Floats, |g, node| unary(g, node, |x| x.gelu())).in_domain(MICROSOFT),
    Operator::new("QuickGelu", 1, Floats, |g, node| {
        let alpha = node.float("alpha", 1.702)?;
        unary(g, node, |x| swish(x, alpha))
    })
    .in_domain(MICROSOFT),
];

/// Applies the node's `activation`, with its alpha and beta where they are given.
fn activate(g: &mut Builder, node: &Node, x: ValueId, given: [Option<f64>; 2]) -> Result<ValueId> {
    let Some(name) = node.get::<&str>("activation")?.filter(|name| !name.is_empty()) else { return Ok(x) };
    match (name, given) {
        ("Clip", [Some(low), Some(high)]) => return Ok(g.map([x], |[x]| x.clamp(low, high))?),
        ("HardSwish", _) => return Ok(g.map([x], |[x]| hard_swish(x))?),
        _ => {}
    }
    let Some(&(_, defaults, function)) = FUNCTIONS.iter().find(|entry| entry.0 == name) else {
        let known = FUNCTIONS.iter().map(|entry| entry.0);
        return Err(Refusal::new(format!("its activation {name:?} is unknown")).suggest(name, known));
    };
    let [alpha, beta] = [0, 1].map(|n| given[n].or(defaults.get(n).copied()).unwrap_or(0.0));
    Ok(g.map([x], |[x]| function(x, alpha, beta))?)
}

fn fused_conv(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let y = conv(g, node)?;
    let y = add_optional(g, y, node.optional(3))?;
    let given = node.get::<Vec<f64>>("activation_params")?.unwrap_or_default();
    activate(g, node, y, [0, 1].map(|n| given.get(n).copied()))
}

fn fused_gemm(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let y = gemm(g, node)?;
    activate(g, node, y, [node.get("activation_alpha")?, node.get("activation_beta")?])
}

fn fused_matmul(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut operand = |input, batch_flag, matrix_flag| {
        let mut x = node.input(input)?;
        if node.flag(batch_flag, false)? && g[x].rank() > 2 {
            x = move_axis(g, x, 0, g[x].rank() - 2)?;
        }
        if node.flag(matrix_flag, false)? { transposed(g, x) } else { Ok(x) }
    };
    let (a, b) = (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    let (y, alpha) = (matmul(g, a, b)?, node.float("alpha", 1.0)?);
    Ok(if alpha == 1.0 { y } else { g.map([y], |[y]| y * alpha)? })
}
