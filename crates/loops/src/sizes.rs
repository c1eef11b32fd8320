//! What a module does about sizes that are left to run time. Each lives in the arena as an `I64`.

use crate::{Address, DataRange, Index, VarId};
use modelc_ir::Dimension;

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub dims: Vec<RunTimeDim>,
    /// The axes of inputs that have a dimension: the input, the axis, and a position in `dims`.
    pub inputs: Vec<[usize; 3]>,
    /// The axes of outputs whose size varies.
    pub outputs: Vec<OutputSize>,
    /// Where in the arena a run finds the position of its entry point, if they have names.
    pub entry: Option<usize>,
}

impl Sizes {
    pub fn is_empty(&self) -> bool {
        self.dims.is_empty() && self.outputs.is_empty() && self.entry.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct RunTimeDim {
    pub dimension: Dimension,
    /// Like a port's name.
    pub name_data: DataRange,
    /// Its size after init.
    pub first: usize,
    /// Whether a state grows along it. A run then changes it, and a reset restores it.
    pub follows_state: bool,
    /// In the arena.
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub struct OutputSize {
    pub output: usize,
    pub axis: usize,
    /// Where in the arena a run leaves it.
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub left: Index,
    pub right: Index,
    /// Otherwise the left side may be less.
    pub exact: bool,
}

/// `At` is how a place in memory is named. What fails here ends the run with the shape error.
#[derive(Clone, Debug, PartialEq)]
pub enum SizeAction<At = Address> {
    /// Defines the variable for the actions that follow, here and inside them. It fails outside the bounds.
    Load {
        var: VarId,
        from: At,
        least: usize,
        most: usize,
    },
    Store {
        size: Index,
        to: At,
    },
    Require(Comparison),
    /// The caller's buffer must hold this many bytes. An output's may hold more.
    Expect {
        port: At,
        bytes: Index,
    },
}

impl<At> SizeAction<At> {
    pub fn placed<To>(&self, place: impl FnOnce(&At) -> To) -> SizeAction<To> {
        match self {
            &Self::Load { var, ref from, least, most } => SizeAction::Load { var, from: place(from), least, most },
            Self::Store { size, to } => SizeAction::Store { size: size.clone(), to: place(to) },
            Self::Require(comparison) => SizeAction::Require(comparison.clone()),
            Self::Expect { port, bytes } => SizeAction::Expect { port: place(port), bytes: bytes.clone() },
        }
    }
}
