//! Forests of every form of node, in each traversal, on values at and beside their bounds.

use crate::case::Case;
use modelc_ir::ElementType::{F32, F64};
use modelc_ir::forest::{ForestBuilder, Test, TreeNode};
use modelc_ir::{Op, Reduction, Scalar, Tensor, ValueId};
use modelc_passes::Optimize;

/// None is subnormal, since some of the machines flush those when they copy them.
const ODD_VALUES: [f64; 7] = [f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, 3e38, -1e-30];

struct Shape {
    trees: usize,
    leaves: usize,
    rows: usize,
    /// How many different bounds there are.
    bounds: usize,
}

/// It grows at any leaf, or for a deep tree at the newest.
fn tree(c: &mut Case, leaves: usize, width: usize, test: &impl Fn(&mut Case) -> Test) -> Vec<TreeNode> {
    let leaf = |c: &mut Case| TreeNode::Leaf((0..width).map(|_| f64::from(c.random.i8(..)) / 8.0).collect());
    let (mut nodes, mut open, is_deep) = (vec![leaf(c)], vec![0], c.one_in(4));
    for _ in 1..leaves {
        let grown = open.swap_remove(c.within(if is_deep { open.len() - 1 } else { 0 }..=open.len() - 1));
        let children = [nodes.len(), nodes.len() + 1];
        nodes[grown] = TreeNode::Split(test(c), children);
        nodes.extend([leaf(c), leaf(c)]);
        open.extend(children);
    }
    nodes
}

fn forest(c: &mut Case, shape: Shape) -> Vec<ValueId> {
    let (features, input, value) =
        (if shape.trees == 1 { 40 } else { c.size(17) }, c.pick(&[F32, F32, F64]), c.pick(&[F32, F32, F64]));
    let (width, has_sets) = (c.pick(&[1, 1, 1, 2, 11]), c.one_in(3));
    let outputs = width * c.pick(&[1, 1, 3]);
    let bounds = Vec::from_iter((0..shape.bounds).map(|_| c.random.f64() * 8.0 - 4.0).chain([0.0]));
    let test = |c: &mut Case| {
        let count = if has_sets { c.pick(&[0, 1, 1, 2, 5]) } else { 1 };
        Test::new(c.within(0..=features - 1), Vec::from_iter((0..count).map(|_| c.pick(&bounds))), c.one_in(2))
    };
    let mut builder = ForestBuilder::new(features, outputs, width).unwrap();
    for number in 0..shape.trees {
        let leaves = if number == 0 { shape.leaves } else { c.within(1..=shape.leaves) };
        builder.add_trees(&tree(c, leaves, width, &test), &[(0, number * width % outputs)]).unwrap();
    }
    let (forest, leaves) = builder.finish(c.pick(&[Reduction::Sum, Reduction::Sum, Reduction::Max])).unwrap();
    let leaves = c.g.constant(Tensor::from_fn(value, [forest.leaves, width], |at| Scalar::from_f64(value, leaves[at])));
    let x = c.operand(input, &[shape.rows, features]);
    let dims = c.inputs[0].dims().to_vec();
    let cell = |_| {
        let bound = c.pick(&bounds[..shape.bounds]);
        let (single, odd) = (bound as f32, c.pick(&ODD_VALUES));
        let beside = [single.next_down(), single, single.next_up()].map(f64::from);
        Scalar::from_f64(input, c.pick(&[bound, bound.next_up(), beside[0], beside[1], beside[2], odd]))
    };
    c.inputs[0] = Tensor::from_fn(input, dims, cell);
    vec![c.op(Op::Forest(forest.into()), &[x, leaves])]
}

pub fn walked(c: &mut Case) -> Vec<ValueId> {
    let (leaves, rows) = [(1, 3), (5, 1), (300, 9), (40, 1), (700, 270)][c.number % 5];
    let shape = Shape { trees: c.size(33), leaves, rows, bounds: c.pick(&[3, 40, 5000]) };
    forest(c, shape)
}

/// So few trees read the input itself.
pub fn lone(c: &mut Case) -> Vec<ValueId> {
    let shape = Shape { trees: 1, leaves: 60, rows: [1, 19, 300][c.number % 3], bounds: 40 };
    forest(c, shape)
}

pub fn swept(c: &mut Case) -> Vec<ValueId> {
    (c.options.optimize, c.options.threads) = (Optimize::Speed, 1 + c.number % 2);
    let (leaves, rows) = [(256, 513), (8, 256), (33, 700), (9, 300)][c.number % 4];
    let shape = Shape { trees: c.within(7..=26), leaves, rows, bounds: c.pick(&[3, 40]) };
    forest(c, shape)
}
