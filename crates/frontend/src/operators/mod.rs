//! The operator table, with one file for each family. Each importer writes its operator in primitives.

mod activation;
mod attention;
mod axes;
mod bert;
mod blocks;
mod carried;
mod classical;
mod computed_ranges;
mod control;
mod conv_transpose;
mod determinant;
mod einsum;
mod elementwise;
mod fourier;
mod fused;
mod grouped_query;
mod heads;
mod indexing;
mod interpolation;
mod lengths;
mod losses;
mod masks;
mod narrow_weights;
mod normalization;
mod open_branches;
mod open_loops;
mod ordered;
mod padding;
mod pooling;
mod products;
mod quantization;
mod quantized_layers;
mod quantized_products;
mod random;
mod recurrent;
mod reduction;
mod refused;
mod rescaling;
mod reshape;
mod resize;
mod retired;
mod rotary;
mod sampling;
mod selection;
mod sequences;
mod signal;
mod slicing;
mod streaming;
mod suppression;
mod table;
mod tflite;
mod values;
mod window;

pub(crate) use axes::axis_of;
pub(crate) use classical::ML;
pub(crate) use sequences::Sequence;
pub(crate) use table::{Import, NEWEST_OPSET, TFLITE, find, spelling};
pub use table::{Operator, Types, operators};

const FAMILIES: &[&[Operator]] = &[
    // One line for each file.
    activation::OPERATORS,
    attention::OPERATORS,
    bert::OPERATORS,
    blocks::OPERATORS,
    classical::encoders::OPERATORS,
    classical::features::OPERATORS,
    classical::linear::OPERATORS,
    classical::ngrams::OPERATORS,
    classical::svm::OPERATORS,
    classical::trees::OPERATORS,
    control::OPERATORS,
    conv_transpose::OPERATORS,
    determinant::OPERATORS,
    einsum::OPERATORS,
    elementwise::OPERATORS,
    fused::OPERATORS,
    grouped_query::OPERATORS,
    indexing::OPERATORS,
    losses::OPERATORS,
    masks::OPERATORS,
    narrow_weights::OPERATORS,
    normalization::OPERATORS,
    ordered::OPERATORS,
    padding::OPERATORS,
    pooling::OPERATORS,
    products::OPERATORS,
    quantization::OPERATORS,
    quantized_layers::OPERATORS,
    quantized_products::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    rescaling::OPERATORS,
    reshape::OPERATORS,
    resize::OPERATORS,
    retired::OPERATORS,
    rotary::OPERATORS,
    sampling::OPERATORS,
    selection::OPERATORS,
    sequences::OPERATORS,
    signal::OPERATORS,
    slicing::OPERATORS,
    streaming::OPERATORS,
    suppression::OPERATORS,
    tflite::activation::OPERATORS,
    tflite::arithmetic::OPERATORS,
    tflite::casts::OPERATORS,
    tflite::complex::OPERATORS,
    tflite::compressed::OPERATORS,
    tflite::control::OPERATORS,
    tflite::detection::OPERATORS,
    tflite::fourier::OPERATORS,
    tflite::images::OPERATORS,
    tflite::layers::OPERATORS,
    tflite::mediapipe::OPERATORS,
    tflite::movement::OPERATORS,
    tflite::placing::OPERATORS,
    tflite::pools::OPERATORS,
    tflite::recurrent::OPERATORS,
    tflite::reduction::OPERATORS,
    tflite::resize::OPERATORS,
    tflite::rnn::OPERATORS,
    tflite::selection::OPERATORS,
    tflite::slicing::OPERATORS,
    tflite::softmax::OPERATORS,
    tflite::spectrum::OPERATORS,
    tflite::stablehlo::OPERATORS,
    tflite::streams::OPERATORS,
    values::OPERATORS,
];

/// What every family's file uses.
mod prelude {
    pub(crate) use super::axes::*;
    pub(crate) use super::table::{MICROSOFT, Operator, Types::*};
    pub(crate) use crate::import::Node;
    pub(crate) use crate::problem::{Refusal, Result, ensure, refuse};
    pub(crate) use modelc_ir::{Builder, Dim, ElementType, Expr, Op, Reduction, Scalar, Shape, Tensor, ValueId};
}
