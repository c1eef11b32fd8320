//! TFLite's builtin operators. Their integer arithmetic is TensorFlow Lite Micro's, bit for bit.

pub(super) mod activation;
mod affine;
pub(super) mod arithmetic;
pub(super) mod compressed;
pub(super) mod control;
pub(super) mod detection;
mod fixed_point;
mod float_lstm;
pub(super) mod fourier;
pub(super) mod images;
pub(super) mod layers;
pub(super) mod movement;
mod products;
pub(super) mod recurrent;
pub(super) mod reduction;
mod sigmoid;
pub(super) mod slicing;
pub(super) mod softmax;
pub(super) mod spectrum;
pub(super) mod streams;

/// What every family's file uses.
mod prelude {
    pub(super) use super::affine::*;
    pub(super) use super::fixed_point::{Multiplier, round_away, shift_rounding};
    pub(super) use crate::operators::prelude::*;
    use crate::operators::{TFLITE, Types};
    pub(super) use ElementType::{F32, I8, I16, I32, I64, U8};

    pub(super) const QUANTIZED: Types = FloatsAnd(&[I8, U8, I16]);
    pub(super) const SIGNED: Types = FloatsAnd(&[I8, I16]);
    pub(super) const BYTES: Types = FloatsAnd(&[I8, U8]);
    pub(super) const SIGNED_BYTES: Types = FloatsAnd(&[I8]);

    type Importer<T> = fn(&mut Builder, &mut Node) -> Result<T>;

    pub(super) const fn builtin(name: &'static str, types: Types, import: Importer<ValueId>) -> Operator {
        Operator::new(name, 1, types, import).in_domain(TFLITE)
    }

    pub(super) const fn builtin_many(name: &'static str, types: Types, import: Importer<Vec<ValueId>>) -> Operator {
        Operator::many(name, 1, types, import).in_domain(TFLITE)
    }

    /// A constant input with exactly `N` sizes.
    pub(super) fn constant_sizes<const N: usize>(g: &Builder, node: &mut Node, input: usize) -> Result<[usize; N]> {
        let sizes = sizes_of(&node.constant_ints(g, input)?)?;
        ensure!(sizes.iter().all(|&size| size < 1 << 31), "{sizes:?} are out of range");
        sizes.try_into().map_err(|sizes| Refusal::new(format!("{sizes:?} must be {N} numbers")))
    }

    /// One number, at the rank that the model declares for this output.
    pub(super) fn as_declared(g: &mut Builder, node: &Node, output: usize, value: ValueId) -> Result<ValueId> {
        let rank = node.declared_output(output).and_then(|declared| declared.dims.as_ref()).map_or(0, Vec::len);
        reshape(g, value, &vec![1; rank])
    }

    /// A constant input that names one axis of a tensor of this rank.
    pub(super) fn constant_axis(g: &Builder, node: &mut Node, input: usize, rank: usize) -> Result<usize> {
        axis_of(node.constant_scalar(g, input)?.to_i128() as i64, rank)
    }
}
