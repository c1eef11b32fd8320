//! Kernel generators: an operator with exact shapes and strides becomes loop IR for one instruction set.
//!
//! They know no language, and no graph: a [`Problem`] is all that they see.

mod attention;
mod bands;
mod bytes;
mod candidates;
mod choice;
mod context;
mod conv;
mod describe;
mod effort;
mod elementary;
mod forest;
mod formula;
mod gather_narrow;
mod gemm;
mod generate;
pub mod gpu;
mod half;
mod indexing;
mod integer;
mod line;
mod map;
mod math;
mod matmul;
mod microkernel;
mod narrow;
mod normalize;
mod open;
mod ordering;
mod pack;
mod packing;
mod parameters;
mod place;
mod problem;
mod reduce;
mod sink;
mod sliding;
mod tiling;
mod vectorize;
mod weight_order;
mod winograd;

pub use candidates::{candidates, tiles};
pub use choice::{Algorithm, Choice, Optimize, Tile};
pub use effort::cycles;
pub use generate::{Generated, generate, trip_number};
pub use integer::Extremes;
pub use narrow::NarrowForm;
pub use packing::Packing;
pub use problem::{LEAST_WORKSPACE, Operand, Problem};
pub use vectorize::vectorizes;
