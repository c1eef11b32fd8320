//! Det, by Gaussian elimination with partial pivoting. Each trip of a loop clears one column of every matrix.

use super::control::block;
use super::prelude::*;
use modelc_ir::{Loop, Trips};

pub(super) const OPERATORS: &[Operator] = &[Operator::new("Det", 11, Floats, determinant)];

fn determinant(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (ty, given) = (g[x].ty, g[x].shape.clone());
    let (batch, side) = match &given[..] {
        [batch @ .., rows, columns] if rows == columns => (batch, rows.fixed()?),
        _ => refuse!("its input {given:?} does not hold square matrices"),
    };
    let count = Dim::product(batch);
    let (matrices, ones) =
        (g.reshape(x, vec![count.clone(), side.into(), side.into()])?, vec![count, Dim::ONE, Dim::ONE]);
    let mut product = filled(g, Scalar::from_f64(ty, 1.0), ones.clone())?;
    if side > 0 {
        let body = block(g, |g| {
            let step = g.param(ElementType::I64, Shape::new())?;
            let (matrices, product) = (g.param(ty, g[matrices].shape.clone())?, g.param(ty, ones)?);
            eliminate(g, step, matrices, product)
        })?;
        let spec = Loop { trips: Trips::Fixed(side), carried: 2, conditional: false };
        product = g.node(Op::Loop(spec), &[matrices, product], None, vec![body])?[1];
    }
    Ok(g.reshape(product, batch.to_vec())?)
}

/// The next matrices and product. Rows up to `step` are never read again, so they are left as they fall.
fn eliminate(g: &mut Builder, step: ValueId, matrices: ValueId, product: ValueId) -> Result<Vec<ValueId>> {
    let step = reshape(g, step, &[1])?;
    let at_step = |g: &mut Builder, x, axis| g.op(Op::Gather { axis }, &[x, step]);
    let column = at_step(g, matrices, 2)?;
    let rows = g.generate(g[column].shape[1..].to_vec(), &[], |scope, _| scope.position(0))?;
    let sizes = g.map([column, rows, step], |[x, row, step]| row.greater_or_equal(step).select(x.abs(), -1.0))?;
    let best = g.op(Op::ArgExtreme { axis: 1, greatest: true, last_of_ties: false }, &[sizes])?;
    let is_best = g.map([rows, best], |[row, best]| row.equals(best))?;
    let only_best = g.map([is_best, matrices], |[is_best, x]| is_best.select(x, 0.0))?;
    let pivot_row = g.reduce(only_best, Reduction::Sum, &[1])?;
    let (pivot, displaced) = (at_step(g, pivot_row, 2)?, at_step(g, matrices, 1)?);
    let swapped = g.map([is_best, displaced, matrices], |[is_best, displaced, x]| is_best.select(displaced, x))?;
    let column = at_step(g, swapped, 2)?;
    let factors = g.map([column, pivot], |[x, pivot]| pivot.equals(0.0).select(pivot, x / pivot))?;
    Ok(vec![
        g.map([swapped, factors, pivot_row], |[x, factor, pivot_row]| x - factor * pivot_row)?,
        g.map([product, pivot, best, step], |[product, pivot, best, step]| {
            product * best.equals(step).select(pivot, -pivot)
        })?,
    ])
}
