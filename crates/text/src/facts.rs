//! Writes the table that [`crate::runtime::memory`] reads.

use crate::runtime::memory::FACT_COUNT;

/// What is not set is zero, or an empty list.
pub struct Facts(Vec<u32>);

impl Default for Facts {
    fn default() -> Self {
        Self(vec![0; FACT_COUNT])
    }
}

impl Facts {
    pub fn set(&mut self, place: usize, number: usize) {
        self.0[place] = number.try_into().unwrap_or(u32::MAX);
    }

    pub fn list(&mut self, place: usize, items: impl IntoIterator<Item = u32>) {
        self.set(place, self.0.len());
        self.0.extend(items);
        self.set(place + 1, self.0.len());
    }

    pub fn into_words(self) -> Vec<u32> {
        self.0
    }
}
