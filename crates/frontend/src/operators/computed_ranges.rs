//! Range, Slice and ConstantOfShape, where the data decides their ends.

use super::prelude::*;
use ElementType::I64;

/// How many integers lie from `start` on before `end`, `step` apart. A step of zero gives a count that fails the run.
fn steps_between<'a>(start: Expr<'a>, end: Expr<'a>, step: Expr<'a>) -> Expr<'a> {
    let (span, sign) = (end - start, step.clamp(-1, 1));
    (span * sign).greater(0).select((span - sign) / step + 1, 0) - step.equals(0).cast(I64)
}

pub(super) fn range(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let [start, limit, delta] = [0, 1, 2].map(|input| reshape(g, node.input(input)?, &[]));
    let (start, delta) = (start?, delta?);
    let count = g.map([start, limit?, delta], |[start, limit, delta]| match start.ty().is_float() {
        true => ((limit - start) / delta).ceil().max(0.0).cast(I64) - delta.equals(0.0).cast(I64),
        false => steps_between(start.cast(I64), limit.cast(I64), delta.cast(I64)),
    })?;
    let count = node.measure(g, count, None)?;
    Ok(g.generate(vec![count], &[start, delta], |scope, given| {
        scope.position(0).cast(given[0].ty()) * given[1] + given[0]
    })?)
}

/// One element of a list. It is taken from the part that holds it, since that may be constant where others are not.
fn element(g: &mut Builder, list: ValueId, mut place: usize) -> Result<ValueId> {
    let parts = g.producer(list).filter(|node| matches!(node.op, Op::Concat { .. })).map(|node| node.inputs.clone());
    for part in parts.unwrap_or_default() {
        match place.checked_sub(dims_of_rank::<1>(g, part)?[0]) {
            Some(further) => place = further,
            None => return element(g, part, place),
        }
    }
    let one = narrow(g, list, 0, place, 1)?;
    Ok(g.cast(one, I64)?)
}

/// A list as a shape. A bound that the user gives holds for each size that the data decides.
pub(super) fn shape(g: &mut Builder, node: &mut Node, sizes: ValueId) -> Result<Shape> {
    let [rank] = dims_of_rank(g, sizes)?;
    let size = |axis| {
        let size = element(g, sizes, axis)?;
        node.measure(g, size, None)
    };
    (0..rank).map(size).collect()
}

pub(super) fn slice(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut x, starts, ends, steps) = (node.input(0)?, node.input(1)?, node.input(2)?, node.optional(4));
    let [count] = dims_of_rank(g, starts)?;
    let axes = if node.optional(3).is_some() { node.constant_ints(g, 3)? } else { (0..count as i64).collect() };
    let is_listed = |list: ValueId| g[list].ty.is_integer() && g[list].shape == [count];
    let fits = axes.len() == count && [starts, ends].into_iter().chain(steps).all(is_listed);
    ensure!(fits, "its starts, ends, axes and steps must be integers, and equally many");
    for (n, axis) in axes_of(&axes, g[x].rank())?.into_iter().enumerate() {
        let (size, one) = (g[x].shape[axis].clone(), g.scalar(1i64));
        let (len, step) = (g.size(&size)?, steps.map_or(Ok(one), |steps| element(g, steps, n))?);
        let mut inside = |list, least_backward: i64| {
            let given = element(g, list, n)?;
            Ok::<_, Refusal>(g.map([given, len, step], |[given, len, step]| {
                let place = given.less(0).select(given + len, given);
                step.less(0).select(place.max(least_backward).min(len - 1), place.max(0).min(len))
            })?)
        };
        let (start, end) = (inside(starts, 0)?, inside(ends, -1)?);
        let taken = g.map([start, end, step], |[start, end, step]| steps_between(start, end, step))?;
        let taken = node.measure(g, taken, Some(size.extent()))?;
        let places = g.generate(vec![taken], &[start, step], |scope, given| scope.position(0) * given[1] + given[0])?;
        x = g.op(Op::Gather { axis }, &[x, places])?;
    }
    Ok(x)
}
