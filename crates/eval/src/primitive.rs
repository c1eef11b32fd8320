//! Evaluates one primitive that has no blocks.

use crate::map::map;
use crate::movement::{broadcast, concat, gather, pad, scatter, slice, transpose};
use crate::number::widened;
use crate::products::{conv, mat_mul, pool};
use crate::reductions::{arg_extreme, normalize, reduce, scan, softmax, top_k};
use crate::tiles::multiplied;
use crate::{Error, Result};
use modelc_ir::{Builder, Op, Tensor, fixed_shape};

/// The outputs of a primitive other than `If` and `Loop`. Inputs that do not fit it are an error.
pub fn apply(op: &Op, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut builder = Builder::default();
    let operands: Vec<_> = inputs.iter().map(|input| builder.constant(input.clone())).collect();
    let outputs = builder.node(op.clone(), &operands, None, Vec::new())?;
    let dims = outputs.first().map_or(Ok(Vec::new()), |&first| fixed_shape(&builder[first].shape))?;
    primitive(op, inputs, &dims)
}

/// The inputs are known to fit, and `dims` are those of the first output.
pub fn primitive(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Result<Vec<Tensor>> {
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
