//! What a module moves between the arena and a device. The device has the swap file, which is only read, and perhaps
//! a spill area, which is read and written.

use crate::{Address, Index};

#[derive(Clone, Debug, Default)]
pub struct Swap {
    /// Whether the generated code brings a device for files, which takes room in the arena.
    pub has_files: bool,
    /// The swap file from [`Swap::HEADER_BYTES`] on, without its trailer.
    pub pages: Vec<u8>,
    pub spill_bytes: usize,
    /// The numbers of the states that are in the spill area between runs, and so not in the arena.
    pub states: Vec<usize>,
}

impl Swap {
    pub const HEADER_BYTES: usize = 64;
}

/// No transfer comes between a start and its wait, or is inside parallel work. One that fails ends the run.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub kind: TransferKind,
    /// In the swap file, or in the spill area.
    pub offset: Index,
    pub bytes: usize,
    pub memory: Address,
    /// What it is for, in the model's names. They are data: escape them.
    pub layers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransferKind<At = Address> {
    /// Reads the swap file.
    Load,
    /// Begins a load, which may go on beside the actions that follow.
    Start,
    /// Ends it.
    Wait,
    /// Loads, one after another, the blocks of a table that hold the rows which `count` dense `I64`s name. Each index
    /// then names its row in what was loaded. One that is out of range ends the run with the index error.
    Rows { indices: At, count: usize, rows: usize, rows_per_block: usize },
    /// Writes the spill area.
    WriteBack,
    /// Reads the spill area.
    Reload,
}

impl<At> TransferKind<At> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Start => "start_load",
            Self::Wait => "wait",
            Self::Rows { .. } => "load_rows",
            Self::WriteBack => "write_back",
            Self::Reload => "reload",
        }
    }

    pub fn placed<To>(&self, place: impl FnOnce(&At) -> To) -> TransferKind<To> {
        match *self {
            Self::Load => TransferKind::Load,
            Self::Start => TransferKind::Start,
            Self::Wait => TransferKind::Wait,
            Self::Rows { ref indices, count, rows, rows_per_block } => {
                TransferKind::Rows { indices: place(indices), count, rows, rows_per_block }
            }
            Self::WriteBack => TransferKind::WriteBack,
            Self::Reload => TransferKind::Reload,
        }
    }
}
