//! The operators that depend on the order along an axis: running totals, and the best few.

use super::prelude::*;
use modelc_ir::Condition;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("CumProd", 26, Numbers, |g, node| running(g, node, Reduction::Product, 1.0))
        .limited("axis must be constant"),
    Operator::new("CumSum", 11, Numbers, |g, node| running(g, node, Reduction::Sum, 0.0))
        .limited("axis must be constant"),
    Operator::many("TopK", 1, Numbers, top_k),
];

fn running(g: &mut Builder, node: &mut Node, reduction: Reduction, identity: f64) -> Result<ValueId> {
    let mut x = node.input(0)?;
    let axis = axis_of(node.constant_scalar(g, 1)?.to_i128() as i64, g[x].rank())?;
    let backwards = node.flag("reverse", false)?;
    if backwards {
        x = reverse(g, x, axis)?;
    }
    if node.flag("exclusive", false)? {
        let shifted = pad_axis(g, x, axis, [1, 0], identity)?;
        x = g.slice(shifted, axis, 0, g[x].shape[axis].clone(), 1)?;
    }
    let y = g.op(Op::Scan { reduction, axis }, &[x])?;
    if backwards { reverse(g, y, axis) } else { Ok(y) }
}

fn top_k(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let x = node.input(0)?;
    let (axis, last) = (node.axis("axis", -1, g[x].rank())?, g[x].rank() - 1);
    let len = g[x].shape[axis].clone();
    let k = match node.has_data_in(g, &[1])? {
        true => vec![node.measure(g, node.input(1)?, Some(len.extent()))?],
        false => shape_from(node.sizes_or_input(g, "k", 1)?.unwrap_or_default())?,
    };
    let [k] = &k[..] else { refuse!("its K must be one number") };
    g.require(Condition::at_most(k, &len))?;
    // Sorted results are right also where any order would be.
    node.ignore(&["sorted"]);
    let op = Op::TopK { k: k.extent().min(len.extent()), greatest: node.flag("largest", true)? };
    let x = move_axis(g, x, axis, last)?;
    let outputs = g.node(op, &[x], None, Vec::new())?;
    let restored = |output| {
        let output = if k.is_constant() { output } else { g.slice(output, last, 0, k, 1)? };
        move_axis(g, output, last, axis)
    };
    outputs.into_iter().map(restored).collect()
}
