//! The operators whose elements depend on their position: diagonals, triangles and one-hot codes.

use super::indexing::indices;
use super::prelude::*;
use super::reduction::along_softmax_axis;
use ElementType::I64;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("EyeLike", 9, Any, eye_like).moves_data(),
    Operator::new("Hardmax", 1, Floats, hardmax),
    Operator::new("OneHot", 9, Numbers, one_hot).moves_data().limited("depth follows from shapes"),
    Operator::new("Trilu", 14, Any, trilu).moves_data(),
];

fn eye_like(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    shape_of_rank::<2>(g, x)?;
    let (ty, diagonal) = (node.element_type("dtype")?.unwrap_or(g[x].ty), node.int("k", 0)?);
    Ok(g.generate(g[x].shape.clone(), &[], |scope, _| {
        (scope.position(1) - scope.position(0)).equals(diagonal).cast(ty)
    })?)
}

fn trilu(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, upper) = (node.input(0)?, node.flag("upper", true)?);
    let (rank, shape) = (g[x].rank(), g[x].shape.clone());
    ensure!(rank >= 2, "its input {shape:?} is not a matrix");
    let diagonal = node.optional(1).unwrap_or_else(|| g.scalar(0i64));
    let diagonal = reshape(g, diagonal, &[])?;
    let diagonal = indices(g, diagonal)?;
    Ok(g.generate(shape, &[x, diagonal], |scope, operands| {
        let (own, diagonal) = (scope.position(rank - 1) - scope.position(rank - 2), operands[1]);
        (if upper { own.greater_or_equal(diagonal) } else { own.less_or_equal(diagonal) }).select(operands[0], 0.0)
    })?)
}

fn one_hot(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (classes, depth) = (node.input(0)?, node.input(1)?);
    let depth = match node.known(g, depth)? {
        Some(_) => Dim::signed(node.constant_scalar(g, 1)?.cast(I64).to_i128() as i64),
        None => node.size(g, 1)?,
    };
    let depth = shape_from(vec![depth])?;
    let axis = node.axis("axis", -1, g[classes].rank() + 1)?;
    let values = reshape(g, node.input(2)?, &[2])?;
    let operands = [unsqueeze(g, classes, axis)?, narrow(g, values, 0, 0, 1)?, narrow(g, values, 0, 1, 1)?];
    let mut shape = g[operands[0]].shape.clone();
    shape[axis] = depth[0].clone();
    generate_with_sizes(g, shape, &operands, &depth, |scope, operands, depth| {
        let (class, off, on) = (operands[0].cast(I64), operands[1], operands[2]);
        class.less(0i64).select(class + depth[0], class).equals(scope.position(axis)).select(on, off)
    })
}

fn hardmax(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    along_softmax_axis(g, node, |g, x, axis| {
        if g[x].elements() == 0 {
            return Ok(x);
        }
        let (ty, best) = (g[x].ty, g.op(Op::ArgExtreme { axis, greatest: true, last_of_ties: false }, &[x])?);
        Ok(g.generate(g[x].shape.clone(), &[best], |scope, best| best[0].equals(scope.position(axis)).cast(ty))?)
    })
}
