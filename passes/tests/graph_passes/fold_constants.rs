//! What `fold-constants` evaluates, and what it leaves.

use crate::harness::{check, snapshot};
use crate::net::{Net, steps};
use modelc_ir::{ElementType, Graph, Op, Reduction, Tensor, ValueId};

const PASS: &str = "fold-constants";

fn stored_elements(graph: &Graph) -> usize {
    graph.values.iter().filter_map(|value| value.constant.as_ref()).map(Tensor::len).sum()
}

#[test]
fn constant_nodes_and_duplicates_vanish() {
    check(
        PASS,
        &[
            (
                "matmul",
                steps!(n: x = input(&[2, 3]), w = weights(&[4, 3]), t = transpose(w, &[1, 0]) => n.matmul(x, t)),
            ),
            ("", steps!(n: w = weights(&[4, 3]), y = dense(w, 5) => n.reduce(y, Reduction::Max, &[0]))),
            ("map", steps!(n: x = input(&[4]) => n.relu(x), n.relu(x))),
            ("", steps!(n: w = weights(&[4]) => n.gather(w, 0, &[3, -4]))),
            // The run fails, as it would have.
            ("gather", steps!(n: w = weights(&[4]) => n.gather(w, 0, &[4]))),
        ],
    );
}

#[test]
fn broadcasts_stay_small() {
    let graphs = check(
        PASS,
        &[
            ("broadcast", steps!(n: w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.relu(b))),
            ("map", steps!(n: x = input(&[64, 8]), w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.add(x, b))),
            ("broadcast", steps!(n: w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.transpose(b, &[1, 0]))),
            ("broadcast", steps!(n: w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.reshape(b, &[4, 16, 2, 4]))),
            ("broadcast", steps!(n: w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.slice(b, 1, 7, 4, -2))),
            ("", steps!(n: w = weights(&[8]), b = broadcast(w, &[64, 8]) => n.reduce(b, Reduction::Sum, &[0]))),
        ],
    );
    assert!(graphs.iter().all(|graph| stored_elements(graph) <= 8));
}

#[test]
fn repeated_weights_become_constants() {
    check(
        PASS,
        &[
            (
                "conv",
                steps!(n: x = input(&[1, 4, 3, 3]), w = weights(&[2, 2]), b = broadcast(w, &[4, 1, 2, 2]) => n.conv_with(x, b, 1)),
            ),
            (
                "matmul",
                steps!(n: x = input(&[3, 4, 2]), w = weights(&[2, 2]), b = broadcast(w, &[3, 2, 2]) => n.matmul(x, b)),
            ),
            (
                "matmul",
                steps!(n: x = input(&[4, 2]), w = weights(&[2, 1]), b = broadcast(w, &[3, 2, 2]) => n.matmul(x, b)),
            ),
        ],
    );
}

#[test]
fn a_large_outer_product_is_folded_only_where_little_of_it_is_used() {
    check(
        PASS,
        &[
            ("map", steps!(n: column = weights(&[300, 1]) => n.biased(column, &[300]))),
            ("", steps!(n: column = weights(&[300, 1]), table = biased(column, &[300]) => n.slice(table, 0, 0, 2, 1))),
        ],
    );
}

fn branches(n: &mut Net, condition: ValueId) -> ValueId {
    let x = n.input(&[3]);
    n.choose(condition, |n, taken| vec![if taken { n.relu(x) } else { n.op(Op::Softmax { axis: 0 }, &[x]) }])[0]
}

fn running_sum(n: &mut Net, trips: usize) -> Vec<ValueId> {
    let (first, rows) = (n.input(&[3]), n.input(&[trips, 3]));
    n.scan(first, rows, Net::add)
}

#[test]
fn decided_control_flow_is_inlined() {
    check(
        PASS,
        &[
            ("map", steps!(n: c = constant(Tensor::scalar(true)) => branches(n, c))),
            ("softmax", steps!(n: c = constant(Tensor::scalar(false)) => branches(n, c))),
            ("if[map][softmax]", steps!(n: c = typed_input(ElementType::Bool, &[]) => branches(n, c))),
            ("", |n| running_sum(n, 0)),
            ("reshape map reshape", |n| running_sum(n, 1)),
            ("loop[map]", |n| running_sum(n, 2)),
        ],
    );
}

#[test]
fn unused_results_of_control_flow_are_dropped() {
    check(
        PASS,
        &[
            ("if[map][map]", |n| {
                let (condition, x) = (n.typed_input(ElementType::Bool, &[]), n.input(&[2, 2]));
                n.choose(condition, |n, _| vec![n.matmul(x, x), n.relu(x)])[1..].to_vec()
            }),
            ("loop[map]", |n| {
                let (first, rows) = (n.input(&[3]), n.input(&[4, 3]));
                let first = n.relu(first);
                n.scan(first, rows, |n, _, row| n.relu(row))[1..].to_vec()
            }),
        ],
    );
}

#[test]
fn shown() {
    snapshot(PASS, |n| {
        let (x, weights, bias) = (n.input(&[2, 3]), n.weights(&[4, 3]), n.weights(&[4]));
        let weights = n.layer("gemm").transpose(weights, &[1, 0]);
        let (product, bias) = (n.matmul(x, weights), n.broadcast(bias, &[2, 4]));
        let bias = n.map([bias], |[bias]| bias * 0.5);
        vec![n.add(product, bias)]
    });
}
