//! Each rewrite of `simplify`, beside the cases that it must leave alone.

use crate::harness::{check, run_through, snapshot};
use crate::net::{Net, Random, steps};
use modelc_ir::ElementType::{self, F16, F32, F64, I8, I32, I64, U8};
use modelc_ir::Reduction::{Max, Product, Sum};
use modelc_ir::{Expr, Op, Scalar, Tensor, ValueId, WindowAxis};

const PASS: &str = "simplify";

fn formula(n: &mut Net, ty: ElementType, write: fn([Expr; 1]) -> Expr) -> Vec<ValueId> {
    let x = n.typed_input(ty, &[64]);
    vec![n.map([x], write)]
}

#[test]
fn formulas() {
    check(
        PASS,
        &[
            ("", |n| formula(n, F32, |[x]| 1.0 * x + 0.0)),
            ("map{$0 * 0.0}", |n| formula(n, F32, |[x]| x * 0.0)),
            ("map{($0 * $0) * $0}", |n| formula(n, F32, |[x]| x.pow(3.0))),
            ("map{1.0 / sqrt($0)}", |n| formula(n, F32, |[x]| x.pow(-0.5))),
            ("map{pow($0, -1)}", |n| formula(n, I32, |[x]| x.pow(-1))),
            ("map{min(max($0, 0.5), 1.0)}", |n| formula(n, F32, |[x]| x.clamp(0.5, 1.0).max(0.0))),
            ("map{min(max($0, 0.0), 1.0)}", |n| formula(n, F32, |[x]| x.max(0.0).clamp(-1.0, 1.0))),
            ("map{min(max($0, 1.0), 1.0)}", |n| formula(n, F32, |[x]| x.min(-1.0).max(1.0))),
            ("", |n| formula(n, F32, |[x]| x.cast(F64).cast(F32))),
            ("map{f32(f16($0))}", |n| formula(n, F32, |[x]| x.cast(F16).cast(F32))),
            ("map{f32($0)}", |n| formula(n, U8, |[x]| x.cast(I32).cast(F32))),
            ("map{u8(f32($0))}", |n| formula(n, I8, |[x]| x.cast(F32).cast(U8))),
            ("map{i32(u8($0))}", |n| formula(n, I8, |[x]| x.cast(U8).cast(I32))),
        ],
    );
}

#[test]
fn division_becomes_multiplication_unless_the_last_bit_matters() {
    check(
        PASS,
        &[
            ("map{$0 * 0.2}", |n| formula(n, F32, |[x]| x / 5.0)),
            ("map{$0 / 0.0}", |n| formula(n, F32, |[x]| x / 0.0)),
            ("map{$0 / 5}", |n| formula(n, I32, |[x]| x / 5)),
            ("map{round($0 / 5.0)}", |n| formula(n, F32, |[x]| (x / 5.0).round())),
            ("map{round($0 * 0.25)}", |n| formula(n, F32, |[x]| (x / 4.0).round())),
            (
                "map{$0 / 5.0} reshape map{floor($0)}",
                steps!(n:
            x = input(&[4]), q = map([x], |[x]| x / 5.0), r = reshape(q, &[2, 2]) => n.map([r], |[r]| r.floor())),
            ),
        ],
    );
}

#[test]
fn views() {
    check(
        PASS,
        &[
            (
                "transpose{[2, 1, 0]}",
                steps!(n: x = input(&[2, 2, 2]), t = transpose(x, &[1, 2, 0]) => n.transpose(t, &[1, 0, 2])),
            ),
            ("", steps!(n: x = input(&[2, 3]), r = reshape(x, &[6]) => n.reshape(r, &[2, 3]))),
            ("reshape", steps!(n: x = input(&[2, 1, 3]) => n.transpose(x, &[1, 0, 2]))),
            ("slice", steps!(n: x = input(&[9]), s = slice(x, 0, 8, 4, -2) => n.slice(s, 0, 3, 2, -2))),
            ("slice", steps!(n: x = input(&[4]) => n.slice(x, 0, 3, 4, -1))),
            (
                "reshape",
                steps!(n:
            x = input(&[2, 6]), t = transpose(x, &[1, 0]), r = reshape(t, &[2, 3, 2]) => n.transpose(r, &[2, 0, 1])),
            ),
            (
                "transpose reshape transpose",
                steps!(n:
            x = input(&[2, 3]), t = transpose(x, &[1, 0]), r = reshape(t, &[2, 3]) => n.transpose(r, &[1, 0])),
            ),
            ("slice", steps!(n: x = input(&[2, 6]) => n.gather(x, 1, &[-1, 3, 1]))),
            ("gather", steps!(n: x = input(&[2, 6]) => n.gather(x, 1, &[0, 1, 3]))),
            ("gather", steps!(n: x = input(&[2, 6]) => n.gather(x, 1, &[5, 6]))),
            (
                "slice",
                steps!(n: a = input(&[3]), b = input(&[3]), c = op(Op::Concat { axis: 0 }, &[a, b]) => n.slice(c, 0, 5, 2, -1)),
            ),
            (
                "concat slice",
                steps!(n: a = input(&[3]), c = op(Op::Concat { axis: 0 }, &[a, a]) => n.slice(c, 0, 2, 2, 1)),
            ),
        ],
    );
}

#[test]
fn empty_tensors() {
    check(
        PASS,
        &[
            ("", steps!(n: x = input(&[0, 3]), y = relu(x) => n.dense(y, 2))),
            ("", steps!(n: x = input(&[3, 0]) => n.dense(x, 2))),
            ("", steps!(n: x = input(&[3, 0]) => n.reduce(x, Product, &[1]))),
            ("broadcast", steps!(n: x = input(&[300, 0]) => n.pad(x, &[0, 200], 7.0))),
            ("", steps!(n: x = input(&[3]), none = slice(x, 0, 0, 0, 1) => n.op(Op::Concat { axis: 0 }, &[none, x]))),
        ],
    );
}

#[test]
fn scales_go_into_weights() {
    check(
        PASS,
        &[
            ("conv{3x3} map{$0 + $1}", steps!(n: y = features(), b = biased(y, &[8, 1, 1]) => n.batch_norm(b))),
            ("conv{3x3 groups 3}", steps!(n: x = input(&[1, 3, 4, 4]), y = depthwise(x, 3) => n.scaled(y, &[3, 1, 1]))),
            (
                "matmul map{$0 + $1}",
                steps!(n: x = input(&[4, 4]), y = dense(x, 4), b = biased(y, &[4]) => n.scaled(b, &[])),
            ),
            // Along the width, along the rows, and to a wider result.
            ("conv map", steps!(n: x = input(&[1, 3, 4, 4]), y = conv(x, 4, 1) => n.scaled(y, &[4]))),
            ("matmul map", steps!(n: x = input(&[4, 4]), y = dense(x, 4) => n.scaled(y, &[4, 1]))),
            ("matmul map", steps!(n: x = input(&[4, 4]), y = dense(x, 1) => n.scaled(y, &[4]))),
            ("conv map", steps!(n: y = features() => y, n.scaled(y, &[8, 1, 1]))),
            (
                "conv{1x1} conv{1x1} map{($0 * $1) + $2}",
                steps!(n:
            x = input(&[1, 2, 3, 3]), w = weights(&[2, 2, 1, 1]), a = conv_with(x, w, 1), b = conv_with(a, w, 1)
            => n.batch_norm(b)),
            ),
            (
                "conv map map",
                steps!(n: y = features(), up = map([y], |[y]| y + 12582912.0) => n.map([up], |[y]| y - 12582912.0)),
            ),
        ],
    );
}

#[test]
fn windows() {
    check(
        PASS,
        &[
            (
                "conv{3x3 pad 1+1x2+2}",
                steps!(n: x = input(&[1, 2, 4, 4]), p = pad(x, &[0, 0, 1, 2], 0.0) => n.conv(p, 2, 3)),
            ),
            ("pad conv", steps!(n: x = input(&[1, 2, 4, 4]), p = pad(x, &[0, 0, 1, 1], 1.0) => n.conv(p, 2, 3))),
            ("pad conv", steps!(n: x = input(&[1, 2, 4, 4]), p = pad(x, &[0, 1, 1, 1], 0.0) => n.conv(p, 2, 3))),
            ("pool", steps!(n: x = input(&[1, 2, 4, 4]), p = pad(x, &[0, 0, 1, 1], 0.0) => n.pool(p, Sum, 2))),
            ("pad pool", steps!(n: x = input(&[1, 2, 4, 4]), p = pad(x, &[0, 0, 1, 1], 0.0) => n.pool(p, Max, 2))),
            ("reduce", steps!(n: x = input(&[1, 2, 4, 4]) => n.pool(x, Sum, 4))),
            ("pool", steps!(n: x = input(&[1, 2, 4, 5]) => n.pool(x, Sum, 4))),
            ("slice conv", steps!(n: x = input(&[1, 2, 5, 4]), w = weights(&[3, 2, 1, 1]) => n.conv_with(x, w, 2))),
        ],
    );
}

#[test]
fn taps_that_meet_only_padding_are_dropped() {
    let padded = |n: &mut Net, len: usize, axis: WindowAxis| {
        let (x, weights) = (n.input(&[1, 2, len]), n.weights(&[3, 2, axis.size]));
        vec![n.op(Op::Conv { window: vec![axis], groups: 1 }, &[x, weights])]
    };
    let centred = WindowAxis { size: 3, stride: 1, dilation: 1, before: 1, after: 1 };
    for (len, stride, left) in [(1, 1, "conv{1}"), (2, 2, "conv{2 stride 2 pad 0+1}"), (2, 1, "conv{3 pad 1+1}")] {
        let graph = run_through(PASS, &Net::graph(|n| padded(n, len, WindowAxis { stride, ..centred })));
        assert_eq!(graph.body.nodes[0].op.to_string(), left);
    }
    let mut random = Random(0);
    for _ in 0..300 {
        let [len, size, stride, dilation] = [(); 4].map(|()| 1 + random.below(3));
        let axis = WindowAxis { size, stride, dilation, before: random.below(5), after: random.below(5) };
        if axis.reach() <= axis.before + len + axis.after {
            run_through(PASS, &Net::graph(|n| padded(n, len, axis)));
        }
    }
}

fn embedding(n: &mut Net, ty: ElementType, ids_dims: &[usize], first: usize) -> Vec<ValueId> {
    let ids = n.typed_input(ty, ids_dims);
    let classes = n.constant(Tensor::from_fn(ty, [6], |class| Scalar::from_i128(ty, (first + class) as i128)));
    let matches = n.map([ids, classes], |[id, class]| id.equals(class));
    let hot = n.map([matches], |[matches]| matches.cast(F32));
    vec![n.dense(hot, 3)]
}

#[test]
fn one_hot_products_become_gathers_even_for_ids_out_of_range() {
    check(
        PASS,
        &[
            ("map reshape gather", |n| embedding(n, I32, &[40, 1], 0)),
            ("map reshape gather", |n| embedding(n, I64, &[2, 20, 1], 0)),
            ("map reshape gather", |n| embedding(n, F32, &[40, 1], 0)),
            ("map map matmul", |n| embedding(n, I32, &[40, 1], 1)),
            ("map map matmul", |n| embedding(n, I32, &[40, 6], 0)),
        ],
    );
}

#[test]
fn projections_of_one_input_are_joined() {
    check(
        PASS,
        &[
            (
                "matmul map slice slice reshape reshape",
                steps!(n:
            x = input(&[3, 4]), q = dense(x, 4), k = dense(x, 6), q = biased(q, &[4])
            => n.reshape(q, &[3, 2, 2]), n.reshape(k, &[3, 2, 3])),
            ),
            (
                "conv slice slice reshape reshape",
                steps!(n:
            x = input(&[1, 4, 2, 2]), q = conv(x, 4, 1), k = conv(x, 2, 1) => n.reshape(q, &[4, 4]), n.reshape(k, &[2, 4])),
            ),
            (
                "matmul matmul map reshape",
                steps!(n:
            x = input(&[3, 4]), q = dense(x, 4), k = dense(x, 6) => n.relu(q), n.reshape(k, &[3, 2, 3])),
            ),
        ],
    );
}

#[test]
fn invariants_leave_loops_unless_they_can_fail() {
    check(
        PASS,
        &[("map loop[gather map]", |n| {
            let (x, rows) = (n.input(&[3]), n.input(&[4, 3]));
            n.scan(x, rows, |n, sum, row| {
                let invariant = n.relu(x);
                let picked = n.gather(invariant, 0, &[0, 2, 1]);
                n.map([sum, row, picked], |[sum, row, picked]| sum + row * picked)
            })
        })],
    );
}

#[test]
fn shown() {
    snapshot(PASS, |n| {
        let x = n.input(&[1, 2, 4, 4]);
        let padded = n.layer("pad").pad(x, &[0, 0, 1, 1], 0.0);
        let y = n.layer("conv").conv(padded, 3, 3);
        let y = n.biased(y, &[3, 1, 1]);
        let y = n.layer("norm").batch_norm(y);
        let y = n.layer("average").pool(y, Sum, 4);
        vec![n.map([y], |[y]| y / 16.0)]
    });
}
