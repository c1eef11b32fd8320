//! Describes a product to the libraries, where its strides are ones that they take.
//!
//! A library fuses a bias, a residual and a ReLU. It may also leave plain sums in the workspace, which suits more of
//! its algorithms and any epilogue, at the price of a second launch.

use super::elements::each_output;
use crate::parameters::with_parameters;
use crate::place::Span;
use crate::{Operand, Problem};
use modelc_ir::{Binary, ElementType, Formula, Layout, Op, Strided, Term, TermId, WindowAxis};
use modelc_loops::{Images, Isa, Matrices, Matrix, Product, Routine};

/// Libraries count in 32 bits.
const MOST_ELEMENTS: usize = i32::MAX as usize;

pub(super) fn routines(problem: &Problem, isa: Isa, aligned: &[bool]) -> Vec<Routine> {
    let operands: Vec<_> = problem.inputs.iter().chain(&problem.extras).chain(&problem.outputs).collect();
    let is_plain = |number: usize| {
        let operand: &Operand = operands[number];
        aligned[number] && operand.ty == ElementType::F32 && operand.view.offset == 0 && operand.span() <= MOST_ELEMENTS
    };
    if !is_plain(0) || !is_plain(1) || problem.outputs[0].view.len() > MOST_ELEMENTS {
        return Vec::new();
    }
    let (output, workspace, rank) = (operands.len() - 1, operands.len(), problem.dims().len());
    let column_axis = if problem.op == Op::MatMul { rank - 1 } else { 1 };
    let sums = Strided::dense(problem.dims(), &Layout::row_major(rank).with_innermost(column_axis));
    let fused = Fused::of(problem, column_axis)
        .filter(|fused| [fused.bias, fused.residual, Some(output)].into_iter().flatten().all(is_plain));
    let finish = || {
        with_parameters(problem, isa, |b, cx| {
            let sums = cx.scratch(sums.len(), sums.strides.clone());
            each_output(b, cx, [&sums], &mut |b, at| {
                let sum = sums.load(b, at, Span::ONE);
                cx.sink.put(b, at, Span::ONE, sum);
            });
        })
    };
    let mut routines = Vec::new();
    for describe in [images, matrices] {
        let whole = fused.zip(describe(problem, &problem.outputs[0].view)).filter(|(fused, product)| {
            // cuDNN fuses nothing without a bias.
            matches!(product, Product::Matrices(_)) || fused.bias.is_some() || *fused == Fused::default()
        });
        // Fusing costs cuDNN its choice of algorithms, and a library's ReLU may turn out to lose a NaN.
        let is_enough = whole.as_ref().is_some_and(|(fused, product)| {
            *fused == Fused::default() || matches!(product, Product::Matrices(_)) && !fused.relu
        });
        routines.extend(whole.map(|(Fused { bias, residual, relu }, product)| Routine {
            product,
            bias,
            residual,
            relu,
            result: output,
            then: None,
        }));
        routines.extend(describe(problem, &sums).filter(|_| !is_enough).map(|product| Routine {
            product,
            bias: None,
            residual: None,
            relu: false,
            result: workspace,
            then: Some(finish()),
        }));
    }
    routines
}

/// An epilogue that a library can apply. Numbers are positions among the kernel's buffers.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fused {
    bias: Option<usize>,
    residual: Option<usize>,
    relu: bool,
}

impl Fused {
    fn of(problem: &Problem, column_axis: usize) -> Option<Self> {
        let Some(formula) = &problem.epilogue else { return Some(Self::default()) };
        let is_zero = |id: TermId| formula.terms()[id].0 == Term::Constant(0f32.into());
        let (relu, sum) = match formula.terms()[formula.result()].0 {
            Term::Binary(Binary::Max, sum, zero) | Term::Binary(Binary::Max, zero, sum) if is_zero(zero) => (true, sum),
            _ => (false, formula.result()),
        };
        let (mut fused, mut has_product, output) = (Self { relu, ..Self::default() }, false, &problem.outputs[0].view);
        for input in addends(formula, sum, 2)? {
            let Some(extra) = input.checked_sub(1) else {
                has_product = (!has_product).then_some(true)?;
                continue;
            };
            let strides = problem.extras[extra].view.broadcast(&output.dims).strides;
            let is_bias = strides.iter().enumerate().all(|(axis, &stride)| stride == isize::from(axis == column_axis));
            let role = match fused {
                Self { bias: None, .. } if is_bias => &mut fused.bias,
                Self { residual: None, .. } if strides == output.strides => &mut fused.residual,
                _ => return None,
            };
            *role = Some(problem.inputs.len() + extra);
        }
        has_product.then_some(fused)
    }
}

/// The inputs that the term adds up, if that is all it does and takes no more than `depth` additions in a row.
fn addends(formula: &Formula, id: TermId, depth: usize) -> Option<Vec<usize>> {
    match formula.terms()[id].0 {
        Term::Input(input) => Some(vec![input]),
        Term::Binary(Binary::Add, a, b) if depth > 0 => {
            Some([addends(formula, a, depth - 1)?, addends(formula, b, depth - 1)?].concat())
        }
        _ => None,
    }
}

fn images(problem: &Problem, result: &Strided) -> Option<Product> {
    let Op::Conv { window, groups } = &problem.op else { return None };
    let window = match window[..] {
        [columns] => [WindowAxis::POINT, columns],
        [rows, columns] => [rows, columns],
        _ => return None,
    };
    let dims = |view: &Strided| {
        let is_dense = view.strides == Strided::dense(&view.dims, &Layout::channels_last(view.rank())).strides;
        let height = if view.rank() == 4 { view.dims[2] } else { 1 };
        is_dense.then(|| [view.dims[0], view.dims[1], height, view.dims[view.rank() - 1]])
    };
    let (input, filters, output) = (dims(&problem.inputs[0].view)?, dims(&problem.inputs[1].view)?, dims(result)?);
    // cuDNN pads both sides alike. That will do if it gives as many results.
    let suits = |(axis, own): (usize, &WindowAxis)| {
        let room = (input[axis] + 2 * own.before).checked_sub(own.reach());
        let is_small = [own.before, own.stride, own.dilation].iter().all(|&number| number <= usize::from(u16::MAX));
        is_small && room.is_some_and(|room| room / own.stride + 1 == output[axis])
    };
    (2..).zip(&window).all(suits).then(|| {
        let [padding, stride, dilation] =
            [window.map(|axis| axis.before), window.map(|axis| axis.stride), window.map(|axis| axis.dilation)];
        Product::Images(Images { input, filters, output, padding, stride, dilation, groups: *groups })
    })
}

fn matrices(problem: &Problem, result: &Strided) -> Option<Product> {
    let (x, w, rank) = (&problem.inputs[0].view, &problem.inputs[1].view, result.rank());
    let (left, right, result) = if problem.is_pointwise() {
        let channels_last = Layout::channels_last(rank).0;
        let filters = w.reshaped(&w.dims[..2])?.transposed(&[1, 0]);
        (x.transposed(&channels_last), filters, result.transposed(&channels_last))
    } else {
        (problem.op == Op::MatMul).then(|| (x.clone(), w.clone(), result.clone()))?
    };
    let (leading, depth, columns) = (&result.dims[..rank - 2], left.dims[left.rank() - 1], result.dims[rank - 1]);
    let left = left.broadcast(&[&result.dims[..rank - 1], &[depth]].concat());
    let right = right.broadcast(&[leading, &[depth, columns]].concat());
    // The fewer matrices the better: the leading axes that the right operand does not change along become rows.
    (0..=rank - 2).find_map(|split| {
        let (batches, rows) = (leading[..split].iter().product(), result.dims[split..rank - 1].iter().product());
        let is_shared = right.strides[split..rank - 2].iter().all(|&stride| stride == 0);
        let right = (split..rank - 2).fold(right.clone(), |right, axis| right.narrowed(axis, 0, 1));
        let result = matrix(&result, [batches, rows, columns]).filter(|result| result.is_row_major && is_shared)?;
        let (left, right) = (matrix(&left, [batches, rows, depth])?, matrix(&right, [batches, depth, columns])?);
        Some(Product::Matrices(Matrices { batches, rows, depth, columns, left, right, result }))
    })
}

fn matrix(view: &Strided, dims: [usize; 3]) -> Option<Matrix> {
    let view = view.reshaped(&dims)?;
    let batch_stride = usize::try_from(view.strides[0]).ok()?;
    [(true, 1, 2), (false, 2, 1)].into_iter().find_map(|(is_row_major, outer, inner)| {
        let pitch = if dims[outer] == 1 { dims[inner] } else { usize::try_from(view.strides[outer]).ok()? };
        (view.is_contiguous(inner) && pitch >= dims[inner]).then_some(Matrix { is_row_major, pitch, batch_stride })
    })
}
