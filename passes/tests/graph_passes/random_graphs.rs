//! Seeded random graphs go through all the passes, to find what goes wrong only when rewrites meet.

use crate::contract::assert_ready_for_kernels;
use crate::harness::run_through;
use crate::net::Net;
use modelc_ir::{Op, Reduction, ValueId};

const GRAPHS: u64 = 600;
const MAX_ELEMENTS: usize = 600;

#[test]
fn random_graphs_keep_their_results() {
    for seed in 0..GRAPHS {
        let graph = Net::graph(|n| {
            n.random.0 = seed;
            let mut values = vec![n.input(&[1, 4, 4, 4]), n.input(&[2, 4, 2, 4])];
            for _ in 0..3 + n.random.below(10) {
                let next = grow(n, &values);
                values.extend(Some(next).filter(|&next| n.builder[next].elements() <= MAX_ELEMENTS));
            }
            vec![values[values.len() - 1], values[n.random.below(values.len())]]
        });
        assert_ready_for_kernels(&run_through("choose-layouts", &graph));
    }
}

#[test]
fn a_very_long_graph_needs_no_deep_stack() {
    let graph = Net::graph(|n| {
        let step = |n: &mut Net, x| {
            let turned = n.transpose(x, &[1, 0]);
            n.reshape(turned, &[2, 3])
        };
        vec![(0..2_500).fold(n.input(&[2, 3]), |x, _| step(n, x))]
    });
    assert_ready_for_kernels(&run_through("choose-layouts", &graph));
}

/// Adds a node that reads, most often, the latest value.
fn grow(n: &mut Net, values: &[ValueId]) -> ValueId {
    let x = values[if n.random.below(4) > 0 { values.len() - 1 } else { n.random.below(values.len()) }];
    let dims = n.dims(x);
    let (rank, axis) = (dims.len(), n.random.below(dims.len()));
    let some_dims: Vec<_> = dims[axis..].iter().map(|&dim| if n.random.below(2) == 0 { 1 } else { dim }).collect();
    let is_image = rank == 4 && dims[2].min(dims[3]) > 1;
    match n.random.below(22) {
        0 | 1 => n.biased(x, &some_dims),
        2 => n.scaled(x, &some_dims),
        3 | 4 => {
            let fitting: Vec<_> = values.iter().filter(|&&y| n.builder.common_shape(&[x, y]).is_ok()).collect();
            let y = *fitting[n.random.below(fitting.len())];
            n.add(x, y)
        }
        5 | 6 => {
            let mut axes: Vec<_> = (0..rank).collect();
            (1..rank).for_each(|last| axes.swap(last, n.random.below(last + 1)));
            n.transpose(x, &axes)
        }
        7 if axis > 0 => n.reshape(x, &[&dims[..axis - 1], &[dims[axis - 1] * dims[axis]], &dims[axis + 1..]].concat()),
        7 | 8 => {
            let outer = 2 - dims[axis] % 2;
            n.reshape(x, &[&dims[..axis], &[outer, dims[axis] / outer], &dims[axis + 1..]].concat())
        }
        9 => n.slice(x, axis, dims[axis] - 1, dims[axis].div_ceil(2), -2),
        10 => n.broadcast(x, &dims.iter().map(|&dim| dim.max(2)).collect::<Vec<_>>()),
        11 => n.mean(x, &[axis]),
        12 => n.op(Op::Concat { axis }, &[x, x]),
        13 => n.gather(x, axis, &[-1, 0, -1][..1 + axis % 3]),
        14 if rank > 1 => n.dense(x, 1 + axis),
        15 if rank == 4 => n.conv(x, 4, 1),
        16 if is_image => n.depthwise(x, 2),
        17 if is_image => n.pool(x, Reduction::Max, 2),
        18 if rank == 4 => n.upsample(x),
        19 => n.pad(x, &(0..rank).map(|other| usize::from(other == axis)).collect::<Vec<_>>(), 0.0),
        20 => {
            let rows = n.weights(&[1 + axis, 1]);
            n.scan(x, rows, |n, carried, row| {
                let (inner, invariant) = (n.mul(carried, row), n.relu(x));
                n.add(inner, invariant)
            })[0]
        }
        _ => n.relu(x),
    }
}
