//! Evaluates one primitive that has no blocks.

use crate::forest::forest;
use crate::map::map;
use crate::movement::{broadcast, concat, gather, pad, positions, scatter, slice, transpose};
use crate::narrow::rounded_operands;
use crate::number::widened;
use crate::products::{conv, mat_mul, pool};
use crate::reductions::{arg_extreme, normalize, reduce, scan, softmax, top_k};
use crate::tiles::{COLUMNS, multiplied};
use crate::{Error, Result};
use modelc_ir::{Builder, ElementType, Op, Tensor, fixed_shape};

/// The outputs of a primitive other than `If` and `Loop`. Inputs that do not fit it are an error.
pub fn apply(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(derived(primitive(op, inputs, &first_output(op, inputs)?.1)?, op, inputs))
}

/// What follows from trained constants is trained.
pub(crate) fn derived(outputs: Vec<Tensor>, op: &Op, inputs: &[Tensor]) -> Vec<Tensor> {
    outputs.into_iter().enumerate().map(|(number, output)| output.derived((op, number), inputs)).collect()
}

/// Its type and dims.
pub fn first_output(op: &Op, inputs: &[Tensor]) -> Result<(Option<ElementType>, Vec<usize>)> {
    let mut builder = Builder::default();
    let operands: Vec<_> = inputs.iter().map(|input| builder.constant(input.clone())).collect();
    let first = builder.node(op.clone(), &operands, None, Vec::new())?.first().map(|&first| &builder[first]);
    Ok((first.map(|first| first.ty), first.map_or(Ok(Vec::new()), |first| fixed_shape(&first.shape))?))
}

/// The inputs are known to fit, and `dims` are those of the first output.
pub fn primitive(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Result<Vec<Tensor>> {
    let rounded = rounded_operands(op, inputs);
    let inputs = rounded.as_deref().unwrap_or(inputs);
    match in_pieces(op, inputs, dims) {
        Some(result) => Ok(vec![result?]),
        None if inputs.iter().all(Tensor::is_plain) => of_plain(op, inputs, dims),
        None => of_plain(op, &Vec::from_iter(inputs.iter().map(Tensor::plain)), dims),
    }
}

/// The primitives that need no more than a piece of a large weight at a time.
fn in_pieces(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Option<Result<Tensor>> {
    let joined = |parts: Result<Vec<Tensor>>, axis| concat(&parts?, axis);
    Some(match (op, inputs) {
        _ if dims.contains(&0) => return None,
        (Op::MatMul, [a, b]) if b.dims().len() == 2 && b.len() > a.len() && b.cuts(1, COLUMNS).nth(1).is_some() => {
            let (a, last) = (a.plain(), dims.len() - 1);
            let product = |b: Tensor| multiplied!(a.ty(), mat_mul(&a, &b, &[&dims[..last], &b.dims()[1..]].concat()));
            joined(b.cuts(1, COLUMNS).map(|columns| product(b.along(1, columns))).collect(), last)
        }
        (Op::Gather { axis: 0 }, [table, indices]) if !table.is_plain() && indices.len() < table.dims()[0] => {
            let rows = positions(indices, table.dims()[0]);
            let rows = rows.map(|rows| rows.into_iter().map(|row| table.along(0, row..row + 1)).collect());
            joined(rows, 0).and_then(|rows| Ok(rows.reshaped(dims)?))
        }
        (Op::Slice { starts, steps, .. }, [x]) if !x.is_plain() && steps.iter().all(|&step| step == 1) => {
            let starts = fixed_shape(starts).ok()?;
            Ok(x.piece(&Vec::from_iter(starts.into_iter().zip(dims).map(|(start, len)| start..start + len))))
        }
        _ => return None,
    })
}

fn of_plain(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Result<Vec<Tensor>> {
    Ok(vec![match (op, inputs) {
        (Op::Map { formula, .. }, _) => map(formula, inputs, dims)?,
        (Op::Reduce { reduction, axes }, [x]) => widened!(x.ty(), reduce(x, *reduction, axes, dims))?,
        (&Op::ArgExtreme { axis, greatest, last_of_ties }, [x]) => {
            widened!(x.ty(), arg_extreme(x, axis, greatest, last_of_ties))
        }
        (&Op::Scan { reduction, axis }, [x]) => widened!(x.ty(), scan(x, reduction, axis)),
        (Op::MatMul, [a, b]) => multiplied!(a.ty(), mat_mul(a, b, dims))?,
        (Op::Conv { window, groups }, [x, ..]) => multiplied!(x.ty(), conv(inputs, window, *groups, dims)),
        (Op::Pool { reduction, window }, [x]) => widened!(x.ty(), pool(x, *reduction, window, dims)),
        (&Op::Gather { axis }, [data, indices]) => gather(data, indices, axis, dims)?,
        (&Op::Scatter { reduction }, [data, indices, updates]) => scatter(data, indices, updates, reduction)?,
        (&Op::TopK { k, greatest }, [x]) => return Ok(widened!(x.ty(), top_k(x, k, greatest))),
        (Op::Forest(trees), [x, leaves]) => forest(trees, x, leaves),
        (Op::Pad { before, after }, [x, value]) => pad(x, value, before, after)?,
        (&Op::Concat { axis }, _) => concat(inputs, axis)?,
        (Op::Reshape { .. }, [x]) => Tensor::from_bytes(x.ty(), dims, x.bytes().clone())?,
        (Op::Transpose { axes }, [x]) => transpose(x, axes)?,
        (Op::Slice { .. }, [x]) if dims.contains(&0) => Tensor::zeros(x.ty(), dims),
        (Op::Slice { starts, steps, .. }, [x]) => slice(x, &fixed_shape(starts)?, steps, dims)?,
        (Op::Broadcast { .. }, [x]) => broadcast(x, dims)?,
        (&Op::Softmax { axis }, [x]) => softmax(x, axis),
        (&Op::Normalize { axis, centred, epsilon }, [x]) => normalize(x, axis, centred, f64::from_bits(epsilon)),
        (Op::Extern(call), _) => {
            let (node, operator) = (&call.node, &call.operator);
            return Err(Error::Refused(format!("node {node:?} ({operator}) is computed by the user's program")));
        }
        _ => return Err(Error::Refused(format!("the interpreter does not run {op}"))),
    }])
}
