//! What `fuse` joins, and what would cost more joined than apart.

use crate::harness::{check, snapshot};
use crate::net::{Net, steps};
use modelc_ir::ElementType::{F32, I64, U8};
use modelc_ir::{Op, Reduction, Tensor, Unary, ValueId};

const PASS: &str = "fuse";

#[test]
fn maps() {
    check(
        PASS,
        &[
            ("map", steps!(n: x = input(&[9]), a = biased(x, &[9]), b = relu(a), c = mul(a, b) => n.add(c, a))),
            ("map map", steps!(n: x = input(&[9]), a = relu(x) => a, n.mul(a, x))),
            ("map map", steps!(n: x = input(&[9, 9]), row = input(&[9]), gate = relu(row) => n.mul(x, gate))),
            (
                "map map",
                steps!(n: x = typed_input(U8, &[9]), f = map([x], |[x]| x.cast(F32)) => n.relu(f), n.mul(f, f)),
            ),
            (
                "map transpose",
                steps!(n: x = input(&[2, 3]), a = relu(x), t = transpose(a, &[1, 0]) => n.biased(t, &[2])),
            ),
            (
                "map map",
                steps!(n: x = input(&[999]), a = map([x], |[x]| x.tanh()) => n.map([a], |[a]| a.unary(Unary::Atan))),
            ),
            ("map map", |n| vec![(0..20).fold(n.input(&[4]), |x, _| n.biased(x, &[4]))]),
        ],
    );
}

#[test]
fn epilogues() {
    check(
        PASS,
        &[
            ("conv+", steps!(n: y = features(), b = biased(y, &[8, 1, 1]) => n.relu(b))),
            ("conv conv+", steps!(n: y = features(), z = conv(y, 8, 1), s = add(z, y) => n.relu(s))),
            ("conv map", steps!(n: y = features() => y, n.relu(y))),
            ("conv map", steps!(n: y = features() => n.map([y], |[y]| y.unary(Unary::Atan)))),
            ("conv+", steps!(n: y = features() => n.map([y], |[y]| y.sin().abs().pow(y.cos())))),
            ("conv map", steps!(n: y = features() => n.biased(y, &[2, 1, 1, 1]))),
            (
                "conv reduce+ conv+ map",
                steps!(n: y = features(), m = mean(y, &[2, 3]), c = conv(m, 8, 1), g = relu(c) => n.mul(y, g)),
            ),
            (
                "matmul+ reshape",
                steps!(n: x = input(&[6, 4]), y = dense(x, 4), r = reshape(y, &[2, 3, 4]) => n.biased(r, &[3, 4])),
            ),
            (
                "conv+ reshape transpose reshape",
                steps!(n: y = features(), s = depth_to_space(y), b = batch_norm(s) => n.relu(b)),
            ),
            // The other operand would have to be copied to match.
            (
                "conv reshape transpose reshape map",
                steps!(n:
                y = features(), s = depth_to_space(y), skip = input(&[1, 2, 8, 8]) => n.add(s, skip)),
            ),
            ("matmul loop[map]", |n| {
                let (x, rows) = (n.input(&[1, 3]), n.input(&[4, 1, 3]));
                let y = n.dense(x, 3);
                n.scan(x, rows, |n, sum, _| n.add(sum, y))
            }),
            (
                "reduce map",
                steps!(n:
            x = typed_input(modelc_ir::ElementType::I32, &[2, 3]), s = reduce(x, Reduction::Sum, &[1]) => n.mul(s, s)),
            ),
        ],
    );
}

fn rows_of_table(n: &mut Net) -> ValueId {
    let (table, ids) = (n.weights(&[10, 4]), n.typed_input(I64, &[4]));
    n.op(Op::Gather { axis: 0 }, &[table, ids])
}

#[test]
fn work_on_gathered_rows_is_done_on_the_table() {
    check(
        PASS,
        &[
            ("gather", |n| {
                let rows = rows_of_table(n);
                vec![n.biased(rows, &[4])]
            }),
            ("gather+", |n| {
                let rows = rows_of_table(n);
                vec![n.biased(rows, &[4, 1])]
            }),
        ],
    );
}

#[test]
fn upsampling_is_read_in_place() {
    check(
        PASS,
        &[(
            "reshape reshape map reshape",
            steps!(n:
        x = input(&[1, 2, 2, 2]), y = input(&[1, 2, 4, 4]), up = upsample(x) => n.add(up, y)),
        )],
    );
}

/// Two heads of three tokens, with the second token's row wholly masked.
fn masked_scores(n: &mut Net) -> ValueId {
    let [q, k] = [[1, 2, 3, 4], [1, 2, 4, 3]].map(|dims| {
        let x = n.input(&dims);
        n.map([x], |[x]| x * 0.7)
    });
    let (scores, mask) = (n.matmul(q, k), n.constant(Tensor::new([3, 1], vec![0.0, f32::NEG_INFINITY, 0.0])));
    n.add(scores, mask)
}

fn attend(n: &mut Net, scores: ValueId, axis: usize, v_dims: &[usize]) -> [ValueId; 2] {
    let softmax = n.op(Op::Softmax { axis }, &[scores]);
    let (weights, v) = (n.map([softmax], |[p]| p.is_nan().select(p.like(0.0), p)), n.input(v_dims));
    [n.matmul(weights, v), weights]
}

#[test]
fn attention() {
    check(
        PASS,
        &[
            ("attention", |n| {
                let scores = masked_scores(n);
                vec![attend(n, scores, 3, &[1, 2, 3, 5])[0]]
            }),
            ("reshape attention reshape", |n| {
                let scores = masked_scores(n);
                let heads = n.reshape(scores, &[2, 3, 3]);
                vec![attend(n, heads, 2, &[2, 3, 5])[0]]
            }),
            ("reshape attention reshape", |n| {
                let scores = masked_scores(n);
                let windows = n.reshape(scores, &[2, 1, 1, 3, 3]);
                let masked = n.biased(windows, &[2, 1, 1, 3, 3]);
                let heads = n.reshape(masked, &[2, 3, 3]);
                vec![attend(n, heads, 2, &[2, 3, 5])[0]]
            }),
            ("map map matmul+ softmax+ matmul", |n| {
                let scores = masked_scores(n);
                vec![attend(n, scores, 2, &[1, 2, 3, 5])[0]]
            }),
            ("map map matmul+ softmax+ matmul", |n| {
                let scores = masked_scores(n);
                attend(n, scores, 3, &[1, 2, 3, 5]).to_vec()
            }),
        ],
    );
}

fn grouped_attention(n: &mut Net, repeated_dims: &[usize], mask_dims: &[usize]) -> Vec<ValueId> {
    let q = n.input(&[1, 6, 2, 4]);
    let [k, v] = [(); 2].map(|()| {
        let shared = n.input(repeated_dims);
        let repeated = n.broadcast(shared, &[1, 2, 3, 5, 4]);
        n.reshape(repeated, &[1, 6, 5, 4])
    });
    let k = n.transpose(k, &[0, 1, 3, 2]);
    let scores = n.matmul(q, k);
    let scores = n.biased(scores, mask_dims);
    let weights = n.op(Op::Softmax { axis: 3 }, &[scores]);
    vec![n.matmul(weights, v)]
}

#[test]
fn grouped_queries_share_keys_and_values() {
    let shared = "transpose reshape attention reshape";
    check(
        PASS,
        &[
            (shared, |n| grouped_attention(n, &[1, 2, 1, 5, 4], &[2, 5])),
            (shared, |n| grouped_attention(n, &[3, 5, 4], &[6, 1, 5])),
            ("broadcast reshape broadcast reshape transpose attention", |n| grouped_attention(n, &[2, 1, 1, 4], &[5])),
        ],
    );
}

#[test]
fn shown() {
    snapshot(PASS, |n| {
        let scores = masked_scores(n.layer("scores"));
        let [attended, _] = attend(n.layer("attend"), scores, 3, &[1, 2, 3, 4]);
        let y = n.layer("dense").dense(attended, 4);
        let y = n.biased(y, &[4]);
        let y = n.layer("residual").add(y, attended);
        vec![n.layer("relu").relu(y)]
    });
}

#[test]
fn subnormal_weights_and_biases_go_only_where_they_cannot_matter() {
    fn layer(net: &mut Net, ordinary: f32, compares: bool) -> Vec<modelc_ir::ValueId> {
        let x = net.input(&[3, 1]);
        let [w, c] = [1.0, 2.0].map(|by| net.constant(modelc_ir::Tensor::new([1, 2], vec![ordinary * by, 1e-40])));
        let y = net.op(modelc_ir::Op::MatMul, &[x, w]);
        vec![if compares { net.map([y, c], |[y, c]| y.less(c).select(y, c)) } else { net.add(y, c) }]
    }
    let graphs = check(
        "fuse",
        &[
            ("matmul+", |net| layer(net, 0.5, false)),
            ("matmul+", |net| layer(net, 0.5, true)),
            ("matmul+", |net| layer(net, 1e-30, false)),
        ],
    );
    let kept = graphs.iter().map(|graph| {
        let constants = graph.body.nodes[0].operands().filter_map(|value| graph[value].constant.clone());
        constants.map(|tensor| tensor.get(1).bits() != 0).collect::<Vec<_>>()
    });
    assert_eq!(kept.collect::<Vec<_>>(), [[false, false], [false, true], [true, true]]);
}
