//! `choose-layouts` keeps its promises with as few copies as it can.

use crate::contract::assert_ready_for_kernels;
use crate::harness::{Case, check, snapshot};
use crate::net::steps;
use modelc_ir::{Graph, Op, Reduction};
use modelc_passes::choose_layouts::strides;

const PASS: &str = "choose-layouts";

fn check_layouts(cases: &[Case]) -> Vec<Graph> {
    let graphs = check(PASS, cases);
    graphs.iter().for_each(assert_ready_for_kernels);
    graphs
}

#[test]
fn copies_are_made_only_where_no_order_helps() {
    check_layouts(&[
        ("conv copy", steps!(n: y = features() => y)),
        ("conv copy", steps!(n: y = features() => y, y)),
        ("conv map", steps!(n: y = features() => n.map([y], |[y]| y.unary(modelc_ir::Unary::Atan)))),
        ("conv softmax copy", steps!(n: y = features() => n.op(Op::Softmax { axis: 1 }, &[y]))),
        ("conv transpose", steps!(n: y = features() => n.transpose(y, &[0, 2, 3, 1]))),
        ("conv copy reshape matmul", steps!(n: y = features(), flat = reshape(y, &[1, 128]) => n.dense(flat, 2))),
        (
            "copy conv pool reduce",
            steps!(n:
            x = input(&[1, 4, 5, 5]), y = depthwise(x, 2), p = pool(y, Reduction::Max, 2) => n.reduce(p, Reduction::Sum, &[2, 3])),
        ),
        (
            "matmul transpose reshape",
            steps!(n:
            x = input(&[2, 3, 4]), y = dense(x, 5), t = transpose(y, &[1, 0, 2]) => n.reshape(t, &[3, 10])),
        ),
        ("matmul transpose copy", steps!(n: x = input(&[3, 4]), y = dense(x, 5) => n.transpose(y, &[1, 0]))),
        ("transpose copy loop[transpose copy]", |n| {
            let (x, rows) = (n.input(&[2, 2]), n.input(&[3, 2, 2]));
            let first = n.transpose(x, &[1, 0]);
            n.scan(first, rows, |n, carried, _| n.transpose(carried, &[1, 0]))
        }),
    ]);
}

#[test]
fn images_stay_channels_last() {
    let graphs = check_layouts(&[
        (
            "conv reshape transpose copy reshape conv",
            steps!(n: y = features(), s = depth_to_space(y) => n.conv(s, 1, 3)),
        ),
        ("conv reshape broadcast copy reshape conv", steps!(n: y = features(), up = upsample(y) => n.conv(up, 1, 3))),
        (
            "conv reshape transpose copy reshape conv",
            steps!(n:
            y = features(), groups = reshape(y, &[1, 2, 4, 4, 4]), t = transpose(groups, &[0, 2, 1, 3, 4]),
            shuffled = reshape(t, &[1, 8, 4, 4]) => n.conv(shuffled, 1, 3)),
        ),
        (
            "conv gather pad concat conv",
            steps!(n:
            y = features(), g = gather(y, 2, &[0, 0, 3]), p = pad(g, &[0, 0, 1, 1], 1.0),
            c = op(Op::Concat { axis: 1 }, &[p, p]) => n.conv(c, 1, 3)),
        ),
    ]);
    for graph in graphs {
        let image = graph.body.nodes.last().unwrap().inputs[0];
        assert!(strides(&graph)[image.index()].as_ref().unwrap().is_contiguous(1), "{graph}");
    }
}

#[test]
fn constant_operands_are_stored_in_the_order_of_the_work() {
    let graph = &check_layouts(&[(
        "transpose conv+ conv",
        steps!(n:
        y = features(), b = biased(y, &[8, 4, 4]) => n.conv(b, 1, 1)),
    )])[0];
    let bias = graph.body.nodes[1].epilogue.as_ref().unwrap().inputs[0];
    assert_eq!(strides(graph)[bias.index()].as_ref().unwrap().strides, [1, 32, 8]);
}

#[test]
fn shown() {
    snapshot(PASS, |n| {
        let y = n.layer("first").features();
        let y = n.layer("upsample").upsample(y);
        vec![n.layer("depthwise").depthwise(y, 3)]
    });
}
