//! Matrix products with broadcast batches, over any strides.

use crate::context::Context;
use crate::gemm::{Product, Right, multiply};
use crate::microkernel::DepthAxis;
use crate::pack::Panels;
use crate::place::{At, Place, nest};
use crate::sink::Sink;
use modelc_loops::{Builder, Index, LoopKind};

/// Packing a matrix at run time pays once it is multiplied by more rows than this.
const FEW_ROWS: usize = 12;

/// `left` has the strides of `[.., m, k]`, at the result's rank; rows run along `row_axes`.
fn product<'a>(
    b: &Builder,
    (lens, row_axes, depth): (&[Index], &'a [usize], &Index),
    left: Place,
    (right, form): (Place, Right),
    sink: Sink,
) -> Product<'a> {
    let (column_axis, steps) = (lens.len() - 1, depth.as_constant().is_none().then(|| depth.clone()));
    let depth = vec![DepthAxis { len: b.bounds(depth).1 as usize, stride: left.stride(column_axis) }];
    let left = left.with_strides(left.strides[..column_axis].to_vec());
    Product { lens: lens.to_vec(), row_axes, column_axis, left, depth, steps, right, form, sink }
}

/// For places of two axes.
pub(crate) fn multiply_matrix(
    b: &mut Builder,
    cx: &Context,
    [rows, columns, depth]: [Index; 3],
    left: Place,
    right: (Place, Right),
    sink: Sink,
) {
    let product = product(b, (&[rows, columns], &[0], &depth), left, right, sink);
    multiply(b, cx, product);
}

pub(crate) fn generate(b: &mut Builder, cx: &Context) {
    let ([x, w], dims, lens) =
        ([0, 1].map(|n| &cx.problem.inputs[n]), cx.problem.dims(), cx.lens(&cx.problem.outputs[0]));
    let (rank, depth) = (dims.len(), cx.len(x, x.view.rank() - 1));
    let [left, given] = [0, 1].map(|n| cx.inputs[n].ranked(rank));
    // A batch axis along which the right operand stays the same only adds rows.
    let (row_axes, batch_axes): (Vec<_>, Vec<_>) =
        (0..rank - 1).partition(|&axis| axis == rank - 2 || given.stride(axis) == 0);
    let (panels, strides) = (Panels::of_matrices(&w.view), [rank - 2, rank - 1].map(|axis| given.stride(axis)));
    let has_few_rows = row_axes.iter().map(|&axis| dims[axis]).product::<usize>() <= FEW_ROWS;
    let is_read_in_place = has_few_rows && w.view.is_contiguous(w.view.rank() - 1) && strides[0] >= 0;
    let (right, form) = if w.constant {
        let strides = [cx.problem.panels().expect("a product has panels").batch_strides(), vec![0, 0]].concat();
        (Place { offset: Index::ZERO, ..given.with_strides(strides) }.ranked(rank), Right::weights(cx))
    } else if is_read_in_place || depth.as_constant().is_none() {
        (given, Right::Strided(strides))
    } else {
        (given, Right::Packed { streamed: false })
    };
    let packed = (form == Right::Packed { streamed: false }).then(|| cx.scratch(panels.matrix_len(), Vec::new()));
    nest(b, LoopKind::Parallel, &lens, &batch_axes, &At::ORIGIN, &mut |b, batch| {
        let matrix = right.moved(batch);
        packed.iter().for_each(|packed| panels.pack_into(b, cx, &matrix, packed));
        let right = (packed.clone().unwrap_or(matrix), form);
        let product = product(b, (&lens, &row_axes, &depth), left.moved(batch), right, cx.sink.moved(batch));
        multiply(b, cx, product);
    });
}
