//! The loop IR: what kernel generators build and printers print.
//!
//! It knows no operator and no language. An instruction set is a record, with a table of its intrinsics.

mod builder;
mod expr;
mod function;
mod gpu;
mod index;
pub mod isa;
mod module;
mod operation;
mod self_test;
mod sizes;
mod swap;
mod text;
mod tidy;
mod vocabulary;

pub use builder::{Builder, Variable};
pub use expr::{Argument, Expr, ExprKind, IntoOperand, Type};
pub use function::{Buffer, BufferId, Function, LoopKind, Statement, Var, VarId};
pub use gpu::{Arithmetic, Grid, Images, Matrices, Matrix, Product, Routine};
pub use index::{Atom, Index};
pub use isa::Isa;
pub use module::{
    Action, Address, Call, DataRange, Entry, ExternAttribute, ExternCall, ExternTensor, Kernel, KernelId, Module,
    NamedTensor, Port, Space, Trips,
};
pub use operation::{LibraryFunction, Operation};
pub use self_test::{Expectation, SelfTest};
pub use sizes::{Comparison, OutputSize, RunTimeDim, SizeAction, Sizes};
pub use swap::{Swap, Transfer, TransferKind};
pub use text::{Text, TextTask};
pub use vocabulary::Vocabulary;

/// The columns in a panel of packed weights. It suits 4, 8 and 16 lanes, so one copy serves every instruction set.
pub const PANEL: usize = 16;
