//! What the late passes leave in a program, for each other and for linking.

use super::BagId;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Default)]
pub struct Plan {
    pub offsets: BTreeMap<BagId, usize>,
    pub bytes: usize,
    /// The most bytes that are alive at one step.
    pub lower_bound_bytes: usize,
    /// The second buffer, if there is one. Its bags are not among those above.
    pub scratch: Option<Box<Plan>>,
}

/// What is on the device.
#[derive(Clone, Default)]
pub struct Swapped {
    pub file: GlobalData,
    pub spill_bytes: usize,
    /// The numbers of the persistent states.
    pub states: Vec<usize>,
    /// The name, policy and size of each bag that is spilled.
    pub spilled: Vec<(String, &'static str, usize)>,
}

/// A part of the constant array. Entries with equal contents share their offset.
#[derive(Clone, Debug)]
pub struct DataEntry {
    pub name: String,
    /// `name`, `dims`, `attribute` or `weight`; in a swap file, `page` or `table`.
    pub kind: &'static str,
    pub offset: usize,
    pub bytes: usize,
}

#[derive(Clone, Default)]
pub struct GlobalData {
    pub bytes: Vec<u8>,
    pub metadata_bytes: usize,
    pub entries: Vec<DataEntry>,
    pub offsets: BTreeMap<BagId, usize>,
    /// The offsets of what is stored, by a sample of the contents: hashing all of a large weight would be slow.
    /// Trained weights may be equal by chance, so they count only with their lineage.
    pub stored: HashMap<(Option<modelc_ir::Lineage>, Sample), Vec<usize>>,
}

/// The weights that are stored in fewer bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Narrowed {
    /// What they would take as `F32`.
    pub float_bytes: usize,
    /// With their scales and padding.
    pub bytes: usize,
}

/// A length, and some of the bytes.
type Sample = (usize, Vec<u8>);
