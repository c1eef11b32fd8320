//! TFLite's builtin operators. Their integer arithmetic is TensorFlow Lite Micro's, bit for bit, wherever that gives
//! the real result but for rounding.

pub(super) mod activation;
mod affine;
pub(super) mod arithmetic;
pub(super) mod casts;
pub(super) mod complex;
pub(super) mod compressed;
pub(super) mod control;
mod conversion;
pub(super) mod detection;
mod fixed_point;
mod float_lstm;
pub(super) mod fourier;
pub(super) mod images;
pub(super) mod layers;
pub(super) mod mediapipe;
pub(super) mod movement;
pub(super) mod placing;
pub(super) mod pools;
mod products;
pub(super) mod recurrent;
pub(super) mod reduction;
pub(super) mod refused;
pub(super) mod resize;
pub(super) mod rnn;
pub(super) mod selection;
mod sigmoid;
pub(super) mod slicing;
pub(super) mod softmax;
pub(super) mod spectrum;
pub(super) mod stablehlo;
pub(super) mod streams;
mod window;

/// What every family's file uses.
mod prelude {
    pub(super) use super::affine::*;
    pub(super) use super::conversion::*;
    pub(super) use super::fixed_point::{Multiplier, round_away, shift_rounding};
    pub(super) use crate::operators::prelude::*;
    use crate::operators::{Import, TFLITE, Types};
    pub(super) use ElementType::{F32, I8, I16, I32, I64, U8};
    pub(super) use modelc_ir::Trained;

    pub(super) const QUANTIZED: Types = FloatsAnd(&[I8, U8, I16]);
    pub(super) const SIGNED: Types = FloatsAnd(&[I8, I16]);
    pub(super) const SIGNED_BYTES: Types = FloatsAnd(&[I8]);

    pub(super) type Importer<T> = fn(&mut Builder, &mut Node) -> Result<T>;

    pub(super) const fn builtin(name: &'static str, types: Types, import: Importer<ValueId>) -> Operator {
        Operator::new(name, 1, types, import).in_domain(TFLITE)
    }

    pub(super) const fn builtin_many(name: &'static str, types: Types, import: Importer<Vec<ValueId>>) -> Operator {
        Operator::many(name, 1, types, import).in_domain(TFLITE)
    }

    /// Imports the node as an ONNX operator that has the same inputs and attributes.
    pub(super) fn as_onnx(g: &mut Builder, node: &mut Node, name: &str) -> Result<Vec<ValueId>> {
        match crate::operators::find("", name, i64::MAX, String::new)?.import {
            Import::One(import) => Ok(vec![import(g, node)?]),
            Import::Many(import) => import(g, node),
            Import::Slots(_) => refuse!("{name} cannot stand for it"),
        }
    }

    /// An input with exactly `N` sizes, which may follow from those of a run.
    pub(super) fn given_sizes<const N: usize>(g: &mut Builder, node: &mut Node, input: usize) -> Result<[Dim; N]> {
        let sizes = shape_from(node.sizes(g, input)?)?;
        ensure!(sizes.iter().all(|size| size.extent() < 1 << 31), "{sizes:?} are out of range");
        sizes.try_into().map_err(|sizes| Refusal::new(format!("{sizes:?} must be {N} numbers")))
    }

    /// An input that is a shape. Sizes that the data decides need a bound.
    pub(super) fn given_shape(g: &mut Builder, node: &mut Node, input: usize) -> Result<Shape> {
        match node.has_data_in(g, &[input])? {
            true => crate::operators::computed_ranges::shape(g, node, node.input(input)?),
            false => shape_from(node.sizes(g, input)?),
        }
    }

    /// Like [`narrow`], with sizes that may be left to run time.
    pub(super) fn cut(g: &mut Builder, x: ValueId, axis: usize, start: Dim, len: Dim) -> Result<ValueId> {
        if start == 0 && g[x].shape[axis] == len { Ok(x) } else { Ok(g.slice(x, axis, start, len, 1)?) }
    }

    /// Positions, in the type that the model declares for this output.
    pub(super) fn as_index_type(g: &mut Builder, node: &Node, output: usize, places: ValueId) -> Result<ValueId> {
        Ok(g.cast(places, node.declared_output(output).and_then(|declared| declared.ty).unwrap_or(I32))?)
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
