use crate::harness::{check, snapshot};
use crate::net::Net;
use modelc_ir::ElementType::{self, F32, I8, I32, U8};
use modelc_ir::{Op, Reduction, Scalar, Tensor, ValueId, WindowAxis};

fn bytes(net: &mut Net, ty: ElementType, dims: &[usize]) -> ValueId {
    let values = net.random.tensor(ty, dims);
    net.constant(values)
}

/// As `DequantizeLinear` is imported, with scales of these dims.
fn dequantized(net: &mut Net, q: ValueId, zero: i128, scale_dims: &[usize]) -> ValueId {
    let zero = net.constant(Tensor::scalar(Scalar::from_i128(net.builder[q].ty, zero)));
    let scale = net.constant(Tensor::from_fn(F32, scale_dims, |n| (0.25 / (1 + n % 2) as f32).into()));
    let steps = net.map([q, zero], |[q, zero]| q.cast(F32) - zero.cast(F32));
    net.mul(steps, scale)
}

fn convolved(net: &mut Net, x_scales: &[usize], weight_scales: &[usize]) -> ValueId {
    let (x, w) = (net.typed_input(U8, &[1, 2, 5, 5]), bytes(net, I8, &[4, 2, 3, 3]));
    let (x, w) = (dequantized(net, x, 3, x_scales), dequantized(net, w, 0, weight_scales));
    let axis = WindowAxis { size: 3, before: 1, after: 1, ..WindowAxis::POINT };
    net.op(Op::Conv { window: vec![axis; 2], groups: 1 }, &[x, w])
}

/// A bias of so many steps of the sums, and the way back to bytes.
fn group(net: &mut Net, steps: f32) -> Vec<ValueId> {
    let y = convolved(net.layer("conv"), &[], &[4, 1, 1, 1]);
    let bias = net.constant(Tensor::new([4, 1, 1], [16.0, 32.0, -16.0, 32.0].map(|per_unit| steps / per_unit).into()));
    let (y, scale) = (net.add(y, bias), net.constant(Tensor::scalar(0.5f32)));
    let y = net.layer("quantize").map([y, scale], |[y, scale]| y / scale);
    vec![net.map([y], |[y]| (y.round() + 3.0).cast(U8))]
}

fn product_types(graph: &modelc_ir::Graph) -> Vec<ElementType> {
    let products = graph.body.nodes.iter().filter(|node| matches!(node.op, Op::Conv { .. } | Op::MatMul));
    products.map(|node| graph[node.inputs[1]].ty).collect()
}

#[test]
fn a_group_becomes_one_integer_product() {
    snapshot("narrow-integers", |net| group(net, 7.0));
    let graphs = check("fuse", &[("map conv+", |net| group(net, 7.0)), ("map conv+", |net| group(net, 7.3))]);
    let epilogues: Vec<_> = graphs.iter().map(|graph| graph.body.nodes[1].epilogue.clone().unwrap()).collect();
    assert_eq!(epilogues[0].formula.to_string(), "u8(round(f32($0 + $1) * $2) + 3.0)");
    assert_eq!(epilogues[1].formula.to_string(), "u8(round(((f32($0 + $1) * $2) + $3) * 2.0) + 3.0)");
    assert!(graphs.iter().all(|graph| product_types(graph) == [I8]));
}

#[test]
fn a_scale_that_changes_within_a_sum_keeps_the_floats() {
    let graphs = check(
        "fuse",
        &[
            ("map conv", |net| vec![convolved(net, &[2, 1, 1], &[])]),
            ("map conv", |net| vec![convolved(net, &[5], &[])]),
            ("map conv", |net| vec![convolved(net, &[], &[2, 1, 1])]),
            ("matmul", |net| {
                let (x, w) = (net.input(&[3, 4]), bytes(net, I8, &[4, 5]));
                let w = dequantized(net, w, 0, &[5]);
                vec![net.op(Op::MatMul, &[x, w])]
            }),
        ],
    );
    assert!(graphs.iter().all(|graph| product_types(graph) == [F32]));
}

#[test]
fn transposed_weights_with_a_zero_point_stay_bytes() {
    let graphs = check(
        "fuse",
        &[("matmul matmul+", |net| {
            let (x, w) = (net.typed_input(I8, &[3, 4]), bytes(net, U8, &[5, 4]));
            let (x, w) = (dequantized(net, x, -2, &[3, 1]), dequantized(net, w, 4, &[5, 1]));
            let w = net.transpose(w, &[1, 0]);
            vec![net.op(Op::MatMul, &[x, w])]
        })],
    );
    assert_eq!(product_types(&graphs[0]), [I8, I8]);
}

#[test]
fn only_padding_with_the_zero_point_goes_into_the_window() {
    fn padded(net: &mut Net, with: i8) -> Vec<ValueId> {
        let (x, with) = (net.typed_input(I8, &[1, 5, 5, 2]), net.constant(Tensor::scalar(with)));
        let x = net.op(Op::Pad { before: vec![0, 1, 1, 0], after: vec![0, 0, 1, 0] }, &[x, with]);
        let (x, w) = (net.map([x], |[x]| x.cast(I32) - 4), bytes(net, I8, &[3, 2, 2, 2]));
        let pair = [net.transpose(x, &[0, 3, 1, 2]), net.map([w], |[w]| w.cast(I32))];
        vec![net.op(Op::Conv { window: vec![WindowAxis { size: 2, ..WindowAxis::POINT }; 2], groups: 1 }, &pair)]
    }
    check("fuse", &[("transpose conv+", |net| padded(net, 4)), ("pad transpose conv+", |net| padded(net, 0))]);
}

#[test]
fn bytes_are_summed_without_a_wide_copy() {
    check(
        "fuse",
        &[("reduce+", |net| {
            let x = net.typed_input(I8, &[4, 30]);
            let x = net.map([x], |[x]| x.cast(I32) - 5);
            vec![net.op(Op::Reduce { reduction: Reduction::Sum, axes: vec![1] }, &[x])]
        })],
    );
}

#[test]
fn joined_weights_stay_bytes() {
    let graphs = check(
        "fuse",
        &[("matmul", |net| {
            let operands = [net.typed_input(I8, &[3, 4]), bytes(net, I8, &[4, 2]), bytes(net, I8, &[4, 3])];
            let [x, first, second] = operands.map(|q| net.map([q], |[q]| q.cast(I32)));
            let w = net.op(Op::Concat { axis: 1 }, &[first, second]);
            vec![net.op(Op::MatMul, &[x, w])]
        })],
    );
    assert_eq!(product_types(&graphs[0]), [I8]);
}

#[test]
fn a_costly_function_of_a_byte_is_a_table() {
    fn applied(net: &mut Net, function: fn([modelc_ir::Expr; 1]) -> modelc_ir::Expr) -> Vec<ValueId> {
        let x = net.typed_input(I8, &[40]);
        let x = dequantized(net, x, 2, &[]);
        let y = net.map([x], function);
        vec![net.map([y], |[y]| (y * 100.0).round().cast(U8))]
    }
    check("fuse", &[("gather", |net| applied(net, |[x]| x.sigmoid())), ("map", |net| applied(net, |[x]| x.abs()))]);
}
