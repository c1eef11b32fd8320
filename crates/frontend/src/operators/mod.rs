//! The operator table, with one file for each family. Each importer writes its operator in primitives.

mod axes;
mod elementwise;
mod refused;
mod table;
mod window;

pub(crate) use axes::axis_of;
pub(crate) use table::{Import, NEWEST_OPSET, find};
pub use table::{Operator, Types, operators};

const FAMILIES: &[&[Operator]] = &[
    // One line for each file.
    elementwise::OPERATORS,
];

/// What every family's file uses.
mod prelude {
    pub(crate) use super::axes::*;
    pub(crate) use super::table::{Operator, Types::*};
    pub(crate) use crate::import::Node;
    pub(crate) use crate::problem::{Refusal, Result, ensure, refuse};
    pub(crate) use modelc_ir::{Builder, Dim, ElementType, Expr, Op, Reduction, Scalar, Shape, Tensor, ValueId};
}
