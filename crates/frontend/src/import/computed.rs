//! Sizes that the data decides, and their bounds.

use super::Node;
use modelc_ir::{Builder, Dim, ValueId};

impl Node<'_, '_> {
    /// The elements of a small tensor of whole numbers, if they follow from constants and sizes.
    pub fn known_sizes(&mut self, g: &Builder, value: ValueId) -> Option<Vec<Dim>> {
        Some(self.known(g, value).ok()??.iter().map(|size| Dim::signed(size.to_i128() as i64)).collect())
    }
}
