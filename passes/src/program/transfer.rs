//! The steps that move bags between the arena and a device.

use super::{Step, View};
use modelc_ir::Origin;
use modelc_kernels::Packing;
use modelc_loops::TransferKind;

/// As in [`modelc_loops::Transfer`].
///
/// The memory of a load is a *page*. Until pages are filled, the steps from its load or wait to its
/// [`Step::Release`] still name their constants, and the page only holds room for them.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub kind: TransferKind<View>,
    pub offset: usize,
    pub bytes: usize,
    pub memory: View,
    pub origin: Origin,
    /// What rows are loaded from, until it is in the swap file.
    pub table: Option<Box<(View, Option<Packing>)>>,
}

impl Transfer {
    /// Of all of `memory`.
    pub fn step(kind: TransferKind<View>, offset: usize, memory: &View, origin: &Origin) -> Step {
        let (bytes, memory, origin) = (memory.bytes(), memory.clone(), origin.clone());
        Step::Transfer(Self { kind, offset, bytes, memory, origin, table: None })
    }
}

impl Step {
    /// Whether it is a transfer or the end of a page, or has one inside.
    pub fn swaps(&self) -> bool {
        self.any(&|step| matches!(step, Step::Transfer(_) | Step::Release(_)))
    }
}
