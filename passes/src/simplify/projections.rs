//! Joins products of one input with several constant matrices, such as attention's queries, keys and values.
//!
//! A joined product has one epilogue, so only those take part that need nothing but a bias.

use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::{Binary, Graph, Node, Op, Scalar, Term, ValueId, WindowAxis, shape_of};

/// A product in the source graph, and the node that adds its bias.
struct Projection<'a> {
    product: &'a Node,
    bias: Option<(&'a Node, ValueId)>,
}

impl Projection<'_> {
    fn output(&self) -> ValueId {
        self.bias.map_or(self.product, |(node, _)| node).outputs[0]
    }
}

/// Each projection becomes a slice of the joined one, which the rewriter builds once and then shares.
pub(super) fn merge_siblings(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let source = g.source;
    let own = g.source_producer(node.outputs[0])?;
    let own = match own.op {
        Op::Map { .. } => own.inputs.iter().find_map(|&input| g.source_producer(input))?,
        _ => own,
    };
    let own = projection(g, own).filter(|own| own.output() == node.outputs[0])?.product;
    let readers = g.source_readers(own.inputs[0])?.iter();
    let form = |product: &Node| source[product.inputs[1]].constant.as_ref()?.narrow()?.rigid_form();
    let siblings: Vec<_> = readers
        .filter(|other| other.op == own.op && g.share_source_block(other.outputs[0], own.outputs[0]))
        .filter_map(|other| projection(g, other))
        .filter(|other| form(other.product) == form(own))
        .collect();
    if siblings.len() < 2 {
        return None;
    }
    let axis = channel_axis(source, own);
    let width = |sibling: &Projection| source[sibling.output()].extents()[axis];
    siblings.iter().for_each(|sibling| g.add_origin(&sibling.product.origin));
    let weights: Vec<_> = siblings.iter().map(|sibling| g.replacement(sibling.product.inputs[1])).collect();
    let weights = g.op(Op::Concat { axis: usize::from(own.op == Op::MatMul) }, &weights)?;
    let x = g.replacement(own.inputs[0]);
    let product = g.op(own.op.clone(), &[x, weights])?;

    let mut biases = Vec::new();
    for sibling in &siblings {
        let mut dims = vec![1; g[product].rank()];
        dims[axis] = width(sibling);
        let bias = sibling.bias.map(|(_, bias)| g.replacement(bias));
        biases.push(match bias {
            Some(bias) => g.reshape_to(bias, &dims)?,
            None => g.filled(Scalar::zero(g[product].ty), &shape_of(&dims))?,
        });
    }
    let bias = g.op(Op::Concat { axis }, &biases)?;
    let work = Elementwise::write(|scope| Some(g.read(scope, product) + g.read(scope, bias)))?;
    let joined = if siblings.iter().any(|sibling| sibling.bias.is_some()) { g.map_operands(&work)? } else { product };
    let place = siblings.iter().position(|sibling| sibling.output() == node.outputs[0])?;
    g.slice_axis(joined, axis, siblings[..place].iter().map(width).sum(), width(&siblings[place]), 1)
}

/// Of the input and of the result of a convolution, or of a product with one matrix.
pub(crate) fn channel_axis(graph: &Graph, product: &Node) -> usize {
    if product.op == Op::MatMul { graph[product.inputs[0]].rank() - 1 } else { 1 }
}

/// A product with weights of its own whose result, with or without a bias, is read only through views.
fn projection<'a>(g: &Rewriter<'a>, product: &'a Node) -> Option<Projection<'a>> {
    let weights = &g.source[*product.inputs.get(1)?];
    let is_plain = match &product.op {
        Op::MatMul => weights.rank() == 2,
        Op::Conv { window, groups: 1 } => window.iter().all(|axis| *axis == WindowAxis::POINT),
        _ => false,
    };
    if !is_plain || weights.constant.is_none() || g.source_readers(product.inputs[1])?.len() > 1 {
        return None;
    }
    let bias = match *g.source_readers(product.outputs[0])? {
        [reader] => bias_of(g.source, product, reader).map(|bias| (reader, bias)),
        _ => None,
    };
    let projection = Projection { product, bias };
    let splits_heads = |view: &&Node| matches!(&view.op, Op::Reshape { .. } | Op::Transpose { .. });
    let is_viewed = g.source_readers(projection.output())?.iter().all(splits_heads);
    (is_viewed && g.share_source_block(projection.output(), product.outputs[0])).then_some(projection)
}

/// The constant that the node adds to each channel of the product, if that is all that it does.
pub(crate) fn bias_of(graph: &Graph, product: &Node, node: &Node) -> Option<ValueId> {
    let Op::Map { formula, shape } = &node.op else { return None };
    let [(Term::Input(_), _), (Term::Input(_), _), (Term::Binary(Binary::Add, ..), _)] = formula.terms() else {
        return None;
    };
    let bias = *node.inputs.iter().find(|&&input| input != product.outputs[0])?;
    let (tensor, axis) = (graph[bias].constant.as_ref()?, channel_axis(graph, product));
    let by_channel = aligned(tensor.dims(), shape.len())[axis] == tensor.len() && shape[axis] == tensor.len();
    (by_channel && *shape == graph[product.outputs[0]].shape).then_some(bias)
}
