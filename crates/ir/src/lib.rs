//! The graph that modelc compiles: a few primitives over typed tensors.
//!
//! This crate knows no file format, target or language.

mod builder;
mod dim;
mod element;
mod error;
mod expr;
pub mod forest;
mod formula;
mod graph;
mod infer;
mod layout;
mod levels;
pub mod limits;
mod narrow;
mod op;
mod printable;
mod ranges;
mod rounding;
mod sizes;
mod storage;
mod streaming;
mod tensor;
mod text;
mod trained;
mod verify;

pub use builder::Builder;
pub use dim::{Dim, Factor, Shape, Symbol, fixed_shape, greatest_common_divisor, shape_of};
pub use element::{ElementType, Scalar};
pub use error::{Error, Result};
pub use expr::{Expr, IntoExpr, Scope};
pub use formula::{Binary, Formula, Term, TermId, Unary};
pub use graph::{Block, Epilogue, Graph, Node, Origin, Quantization, Role, State, Value, ValueId};
pub use infer::broadcast_shapes;
pub use layout::{Layout, Strided};
pub use levels::{HalfScaling, Levels, Scaling, block_of};
pub use narrow::Narrow;
pub use op::{Attention, Attribute, Extern, Loop, Op, Reduction, Trips, Window, WindowAxis};
pub use printable::{printable, printable_line, shell_option};
pub use ranges::Bounds;
pub use rounding::Rounding;
pub use sizes::{Condition, Dimension, Sizes};
pub use storage::{Piece, Recipe, piece_dims, whole_piece};
pub use streaming::{BlockAnswer, BlockCall, Streaming, Track};
pub use tensor::{Element, Tensor};
pub use trained::{Lineage, Trained};
pub use verify::verify;
