//! Rewrites what strides cannot express, or no kernel does, once an axis is open.

use crate::rewrite::{Elementwise, Rewriter, rewrite};
use modelc_ir::{Dim, Expr, Graph, Node, Op, Reduction, Result, Shape, Tensor, ValueId};

pub fn run(graph: Graph) -> Result<Graph> {
    let mut is_sized = graph.values.iter().any(|value| value.is_open());
    graph.body.walk(&mut |node| {
        is_sized |= matches!(&node.op, Op::Slice { starts, .. } if !starts.iter().all(Dim::is_constant))
    });
    if !is_sized {
        return Ok(graph);
    }
    rewrite(graph, &[repack, gather_for_slice, scatter_elements, spell_out_softmax, spell_out_norm], &[])
}

/// The shape, cut before each open axis, as the size of each piece and its bound. Within a piece, the elements of a
/// run are the first of those that the bound has.
fn pieces(shape: &Shape) -> Vec<(Dim, usize)> {
    let shape = [&[Dim::ONE], &shape[..]].concat();
    let pieces = shape.chunk_by(|_, next| next.is_constant());
    pieces.map(|piece| (Dim::product(piece), piece.iter().map(Dim::extent).product())).collect()
}

/// Whether a reshape leaves every element of a tensor where the strides of its bounds have it.
pub fn is_view(from: &Shape, to: &Shape) -> bool {
    Dim::product(from) == 0 || pieces(from) == pieces(to)
}

fn repack(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Op::Reshape { shape } = &node.op else { return None };
    (!is_view(&g[node.inputs[0]].shape, shape)).then(|| g.op(Op::Repack { shape: shape.clone() }, &node.inputs))?
}

/// A slice is a view only if it starts at a fixed place and its bound lies inside its input's.
fn gather_for_slice(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Slice { starts, steps, shape }, &[x]) = (&node.op, &node.inputs[..]) else { return None };
    let stays_inside = |axis: &usize| {
        let (start, most) = (starts[*axis].as_fixed(), g[x].shape[*axis].extent());
        let last =
            start.and_then(|start| start.checked_add_signed((shape[*axis].extent() as isize - 1) * steps[*axis]));
        shape[*axis] == 0 || start.zip(last).is_some_and(|(start, last)| start.max(last) < most)
    };
    let axis = (0..shape.len()).find(|axis| !stays_inside(axis))?;
    let start = g.op(Op::Size(starts[axis].clone()), &[])?;
    let places = Elementwise::write(|scope| Some(scope.position(0) * steps[axis] as i64 + g.read(scope, start)))?;
    let places = g.map(&places, &vec![shape[axis].clone()])?;
    let (mut starts, mut steps, mut others) = (starts.clone(), steps.clone(), shape.clone());
    (starts[axis], steps[axis], others[axis]) = (Dim::ZERO, 1, g[x].shape[axis].clone());
    let x = g.slice(x, &starts, &steps, &others)?;
    g.op(Op::Gather { axis }, &[x, places])
}

/// A scatter's kernel moves rows of one length, so rows of an open length go element by element.
fn scatter_elements(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Scatter { .. }, &[data, rows, updates]) = (&node.op, &node.inputs[..]) else { return None };
    let (shape, count) = (g[data].shape.clone(), g[rows].shape[0].clone());
    let width = Some(Dim::product(&shape[1..])).filter(|width| !width.is_constant())?;
    let (len, step) = (size(g, &shape[0])?, size(g, &width)?);
    let rows = g.op(Op::Reshape { shape: vec![count.clone(), Dim::ONE] }, &[rows])?;
    let places = Elementwise::write(|scope| {
        let [row, len, step] = [rows, len, step].map(|value| g.read(scope, value));
        Some(row.check_index(len) * step + scope.position(1))
    })?;
    let places = g.map(&places, &vec![count, width])?;
    let [data, places, updates] =
        [data, places, updates].map(|x| g.op(Op::Reshape { shape: vec![Dim::product(&g[x].shape)] }, &[x]));
    let y = g.op(node.op.clone(), &[data?, places?, updates?])?;
    g.op(Op::Reshape { shape }, &[y])
}

fn size(g: &mut Rewriter, dim: &Dim) -> Option<ValueId> {
    if dim.is_constant() { Some(g.constant(Tensor::scalar(dim.bounds().0))) } else { g.op(Op::Size(dim.clone()), &[]) }
}

fn map<const N: usize>(
    g: &mut Rewriter,
    inputs: [ValueId; N],
    write: impl for<'s> Fn([Expr<'s>; N]) -> Expr<'s>,
) -> Option<ValueId> {
    let work = Elementwise::write(|scope| Some(write(inputs.map(|input| g.read(scope, input)))))?;
    g.map_operands(&work)
}

fn finished(g: &mut Rewriter, node: &Node, y: ValueId) -> Option<ValueId> {
    let Some(epilogue) = &node.epilogue else { return Some(y) };
    let work = Elementwise { formula: epilogue.formula.clone(), inputs: [&[y], &epilogue.inputs[..]].concat() };
    g.map(&work, &g.result(node).shape)
}

fn spell_out_softmax(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (&Op::Softmax { axis }, &[x]) = (&node.op, &node.inputs[..]) else { return None };
    let along = |reduction| Op::Reduce { reduction, axes: vec![axis] };
    let greatest = (!g[x].shape[axis].is_constant()).then(|| g.op(along(Reduction::Max), &[x]))??;
    let powers = map(g, [x, greatest], |[x, greatest]| (x - greatest).exp())?;
    let sum = g.op(along(Reduction::Sum), &[powers])?;
    let y = map(g, [powers, sum], |[power, sum]| power / sum)?;
    finished(g, node, y)
}

fn spell_out_norm(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (&Op::Normalize { axis, centred, epsilon }, &[mut x]) = (&node.op, &node.inputs[..]) else { return None };
    let len = Some(g[x].shape[axis].clone()).filter(|len| !len.is_constant())?;
    let count = g.op(Op::Size(len), &[])?;
    let mean = |g: &mut Rewriter, x| {
        let sum = g.op(Op::Reduce { reduction: Reduction::Sum, axes: vec![axis] }, &[x])?;
        map(g, [sum, count], |[sum, count]| sum / count.cast(sum.ty()))
    };
    if centred {
        let centre = mean(g, x)?;
        x = map(g, [x, centre], |[x, centre]| x - centre)?;
    }
    let squares = map(g, [x], |[x]| x * x)?;
    let variance = mean(g, squares)?;
    let scale = map(g, [variance], |[variance]| 1.0 / (variance + f64::from_bits(epsilon)).sqrt())?;
    let y = map(g, [x, scale], |[x, scale]| x * scale)?;
    finished(g, node, y)
}
