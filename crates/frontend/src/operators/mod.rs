//! The operator table, with one file for each family. Each importer writes its operator in primitives.

mod activation;
mod axes;
mod control;
mod elementwise;
mod normalization;
mod pooling;
mod products;
mod recurrent;
mod reduction;
mod refused;
mod reshape;
mod slicing;
mod table;
mod values;
mod window;

pub(crate) use axes::axis_of;
pub(crate) use table::{Import, NEWEST_OPSET, find};
pub use table::{Operator, Types, operators};

const FAMILIES: &[&[Operator]] = &[
    // One line for each file.
    activation::OPERATORS,
    control::OPERATORS,
    elementwise::OPERATORS,
    normalization::OPERATORS,
    pooling::OPERATORS,
    products::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    reshape::OPERATORS,
    slicing::OPERATORS,
    values::OPERATORS,
];

/// What every family's file uses.
mod prelude {
    pub(crate) use super::axes::*;
    pub(crate) use super::table::{Operator, Types::*};
    pub(crate) use crate::import::Node;
    pub(crate) use crate::problem::{Refusal, Result, ensure, refuse};
    pub(crate) use modelc_ir::{Builder, Dim, ElementType, Expr, Op, Reduction, Scalar, Shape, Tensor, ValueId};
}
