//! Activation functions. Each passes a NaN through.

use super::elementwise::{as_float, log_1p, unary};
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Celu", 12, Floats, celu),
    Operator::new("Elu", 1, Floats, |g, node| with_alpha(g, node, 1.0, elu)),
    Operator::new("Gelu", 20, Floats, gelu),
    Operator::new("HardSigmoid", 1, Floats, hard_sigmoid),
    Operator::new("HardSwish", 14, Floats, |g, node| unary(g, node, hard_swish)),
    Operator::new("LeakyRelu", 1, Floats, |g, node| with_alpha(g, node, 0.01, leaky_relu)),
    Operator::new("Mish", 18, Floats, |g, node| unary(g, node, |x| x * softplus(x).tanh())),
    Operator::new("PRelu", 1, Numbers, prelu),
    Operator::new("Relu", 1, Numbers, |g, node| unary(g, node, |x| x.max(0.0))),
    Operator::new("Selu", 1, Floats, selu),
    Operator::new("Shrink", 9, Numbers, shrink),
    Operator::new("Sigmoid", 1, Floats, |g, node| unary(g, node, |x| x.sigmoid())),
    Operator::new("Softplus", 1, Floats, |g, node| unary(g, node, softplus)),
    Operator::new("Softsign", 1, Floats, |g, node| unary(g, node, softsign)),
    Operator::new("Swish", 24, Floats, |g, node| with_alpha(g, node, 1.0, swish)),
    Operator::new("Tanh", 1, Floats, |g, node| unary(g, node, |x| x.tanh())),
    Operator::new("ThresholdedRelu", 1, Floats, |g, node| with_alpha(g, node, 1.0, thresholded_relu)),
];

fn with_alpha(g: &mut Builder, node: &Node, default: f64, function: fn(Expr, f64) -> Expr) -> Result<ValueId> {
    let alpha = node.float("alpha", default)?;
    unary(g, node, |x| function(x, alpha))
}

pub(super) fn elu(x: Expr, alpha: f64) -> Expr {
    x.less(0.0).select((x.exp() - 1.0) * alpha, x)
}

pub(super) fn leaky_relu(x: Expr, alpha: f64) -> Expr {
    x.less(0.0).select(x * alpha, x)
}

pub(super) fn thresholded_relu(x: Expr, alpha: f64) -> Expr {
    x.greater(alpha).select(x, 0.0)
}

/// `log(1 + exp(x))`, in a form that cannot overflow.
pub(super) fn softplus(x: Expr) -> Expr {
    x.max(0.0) + log_1p((-x.abs()).exp())
}

pub(super) fn softsign(x: Expr) -> Expr {
    x / (x.abs() + 1.0)
}

/// GELU's approximation by `tanh`.
pub(super) fn tanh_gelu(x: Expr) -> Expr {
    let scale = (2.0 / std::f64::consts::PI).sqrt();
    x * 0.5 * ((x * (x * x * (0.044715 * scale) + scale)).tanh() + 1.0)
}

pub(super) fn hard_swish(x: Expr) -> Expr {
    x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)
}

pub(super) fn swish(x: Expr, alpha: f64) -> Expr {
    if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() }
}

fn celu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let alpha = node.float("alpha", 1.0)?;
    unary(g, node, |x| x.max(0.0) + (((x / alpha).exp() - 1.0) * alpha).min(0.0))
}

fn gelu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let exact = node.choice("approximate", &["none", "tanh"])? == "none";
    unary(g, node, |x| if exact { x.gelu() } else { tanh_gelu(x) })
}

fn hard_sigmoid(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (alpha, beta) = (node.float("alpha", 0.2)?, node.float("beta", 0.5)?);
    unary(g, node, |x| (x * alpha + beta).clamp(0.0, 1.0))
}

fn prelu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, mut slope) = (node.input(0)?, node.input(1)?);
    if node.opset < 7 && g[slope].elements() > 1 {
        slope = per_channel(g, slope, x)?;
    }
    Ok(g.generate(g[x].shape.clone(), &[x, slope], |_, v| v[0].less(0.0).select(v[0] * v[1], v[0]))?)
}

fn selu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (alpha, gamma) = (node.float("alpha", 1.6732632423543772)?, node.float("gamma", 1.0507009873554805)?);
    unary(g, node, |x| elu(x, alpha) * gamma)
}

fn shrink(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (bias, limit) = (node.float("bias", 0.0)?, node.float("lambd", 0.5)?);
    unary(g, node, |given| {
        let x = as_float(given);
        x.less(-limit).select(x + bias, x.greater(limit).select(x - bias, 0.0)).cast(given.ty())
    })
}
