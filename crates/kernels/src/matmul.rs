//! Matrix products with broadcast batches, over any strides.

pub(crate) mod open;

use crate::context::Context;
use crate::gemm::{Product, Right, multiply};
use crate::microkernel::DepthAxis;
use crate::pack::Panels;
use crate::place::{At, Place, nest};
use crate::sink::Sink;
use modelc_ir::Strided;
use modelc_loops::{Builder, Index, LoopKind};

/// Packing a matrix at run time pays once it is multiplied by more rows than this.
const FEW_ROWS: usize = 12;

/// The right operand of a product, with a stride for each batch axis of the result.
pub(crate) struct RightOperand {
    place: Place,
    form: Right,
    /// Where each matrix is packed to, if that happens at run time.
    packing: Option<(Panels, Place)>,
}

impl RightOperand {
    /// Input `number` of the problem, for `rows` rows of a result of rank `rank`.
    pub fn new(cx: &Context, number: usize, rank: usize, rows: usize) -> Self {
        let (operand, given) = (&cx.problem.inputs[number], cx.inputs[number].ranked(rank));
        let (panels, view): (_, &Strided) = (Panels::of_matrices(&operand.view), &operand.view);
        if operand.constant {
            let panels = cx.problem.panels().expect("only a product's weights count as constant");
            let strides = [panels.batch_strides(), vec![0, 0]].concat();
            let place = Place { offset: Index::ZERO, ..given.with_strides(strides) }.ranked(rank);
            Self { place, form: Right::weights(cx), packing: None }
        } else if rows <= FEW_ROWS && view.is_contiguous(view.rank() - 1) && given.stride(rank - 2) >= 0 {
            Self { form: Right::Rows(given.stride(rank - 2)), place: given, packing: None }
        } else {
            let packed = cx.scratch(panels.matrix_len(), Vec::new());
            Self { place: given, form: Right::Packed { streamed: false }, packing: Some((panels, packed)) }
        }
    }

    /// The matrix of one batch, ready to be multiplied by.
    pub fn matrix(&self, b: &mut Builder, cx: &Context, batch: &At) -> (Place, Right) {
        let matrix = self.place.moved(batch);
        let Some((panels, packed)) = &self.packing else { return (matrix, self.form) };
        panels.pack_into(b, cx, &matrix, packed);
        (packed.clone(), self.form)
    }
}

/// `left` has the strides of `[.., m, k]`, at the result's rank; rows run along `row_axes`.
pub(crate) fn product<'a>(
    (dims, row_axes): (&'a [usize], &'a [usize]),
    (left, depth): (Place, usize),
    (right, form): (Place, Right),
    sink: Sink,
) -> Product<'a> {
    let column_axis = dims.len() - 1;
    let depth = vec![DepthAxis { len: depth, stride: left.stride(column_axis) }];
    let left = left.with_strides(left.strides[..column_axis].to_vec());
    Product { dims, row_axes, column_axis, left, depth, right, form, sink }
}

pub(crate) fn generate(b: &mut Builder, cx: &Context) {
    let (dims, rank) = (cx.problem.dims(), cx.problem.dims().len());
    let (left, depth) = (cx.inputs[0].ranked(rank), *cx.problem.inputs[0].dims().last().expect("a matrix"));
    // A batch axis along which the right operand stays the same only adds rows.
    let given = cx.inputs[1].ranked(rank);
    let (row_axes, batch_axes): (Vec<_>, Vec<_>) =
        (0..rank - 1).partition(|&axis| axis == rank - 2 || given.stride(axis) == 0);
    let right = RightOperand::new(cx, 1, rank, row_axes.iter().map(|&axis| dims[axis]).product());
    nest(b, LoopKind::Parallel, dims, &batch_axes, &At::ORIGIN, &mut |b, batch| {
        let matrix = right.matrix(b, cx, batch);
        multiply(b, cx, product((dims, &row_axes), (left.moved(batch), depth), matrix, cx.sink.moved(batch)));
    });
}
