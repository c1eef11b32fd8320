//! Matrix products and convolution.

use super::prelude::*;
use super::window::convolve;
use modelc_ir::Role;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("Conv", 1, Floats, conv),
    Operator::new("Gemm", 1, Numbers, gemm),
    Operator::new("MatMul", 1, Numbers, |g, node| matmul(g, node.input(0)?, node.input(1)?)),
];

/// NumPy's `matmul`: a vector is a row on the left and a column on the right.
pub(super) fn matmul(g: &mut Builder, a: ValueId, b: ValueId) -> Result<ValueId> {
    let (is_row, is_column) = (g[a].rank() == 1, g[b].rank() == 1);
    let a = if is_row { unsqueeze(g, a, 0)? } else { a };
    let b = if is_column { unsqueeze(g, b, 1)? } else { b };
    let product = same_typed_matmul(g, [a, b])?;
    let rank = g[product].rank();
    let added = [is_row.then_some(rank - 2), is_column.then_some(rank - 1)];
    squeeze(g, product, &added.into_iter().flatten().collect::<Vec<_>>())
}

/// A product in its operands' own type, where the primitive's would be wider.
pub(super) fn same_typed_matmul(g: &mut Builder, pair: [ValueId; 2]) -> Result<ValueId> {
    let [left, right] = pair.map(|x| g[x].ty);
    ensure!(left == right, "its operands have different types, {left} and {right}");
    let pair = if left.widened_product(right).is_some() {
        [g.cast(pair[0], ElementType::I32)?, g.cast(pair[1], ElementType::I32)?]
    } else {
        pair
    };
    let product = g.op(Op::MatMul, &pair)?;
    Ok(g.cast(product, left)?)
}

/// Swaps the last two axes.
pub(super) fn transposed(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    let rank = g[x].rank();
    if rank < 2 { Ok(x) } else { move_axis(g, x, rank - 1, rank - 2) }
}

fn bias(g: &mut Builder, node: &Node) -> Option<ValueId> {
    let bias = node.optional(2)?;
    if g[bias].constant.is_some() {
        g[bias].role = Role::Bias;
    }
    Some(bias)
}

pub(super) fn conv(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let y = convolve(g, node, node.input(0)?, node.input(1)?)?;
    let Some(bias) = bias(g, node) else { return Ok(y) };
    let bias = per_channel(g, bias, y)?;
    Ok(g.map([y, bias], |[y, bias]| y + bias)?)
}

pub(super) fn gemm(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    // Before opset 7 this had to be set for the addend to broadcast.
    node.ignore(&["broadcast"]);
    let (a, b) = (node.input(0)?, node.input(1)?);
    let are_matrices = g[b].rank() == 2 && (g[a].rank() == 2 || node.opset >= 29);
    if !are_matrices {
        return Err(Refusal::new(format!("{:?} and {:?} are not both matrices", g[a].shape, g[b].shape))
            .help("put a Flatten before it, or use MatMul"));
    }
    let a = if node.flag("transA", false)? { transposed(g, a)? } else { a };
    let b = if node.flag("transB", false)? { transposed(g, b)? } else { b };
    let (alpha, beta) = (node.float("alpha", 1.0)?, node.float("beta", 1.0)?);
    let y = matmul(g, a, b)?;
    Ok(match bias(g, node).filter(|_| beta != 0.0) {
        Some(c) => g.generate(g[y].shape.clone(), &[y, c], |_, v| scaled(v[0], alpha) + scaled(v[1], beta))?,
        None if alpha == 1.0 => y,
        None => g.map([y], |[y]| scaled(y, alpha))?,
    })
}

fn scaled(x: Expr, factor: f64) -> Expr {
    match factor {
        1.0 => x,
        _ if x.ty().is_float() || factor.fract() == 0.0 => x * factor,
        _ => (x.cast(ElementType::F64) * factor).cast(x.ty()),
    }
}
