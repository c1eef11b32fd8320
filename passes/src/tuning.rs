//! Choices that overrule the cost model, and the keys under which they are kept.

use modelc_kernels::{Choice, Problem};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// A hash of a whole problem, which is the same on every machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    pub fn of(problem: &Problem) -> Self {
        // The derived text leaves no field out, and unlike `Hash` it does not depend on the size of a word.
        // Fields at their usual values are cut, so that older files keep their keys.
        let digest = Sha256::digest(
            format!("{problem:?}")
                .replace(", grain: 1, lean: None", "")
                .replace(", narrow: None", "")
                .replace(", open: []", ""),
        );
        Self(u64::from_be_bytes(*digest.first_chunk().expect("32 bytes")))
    }
}

/// A choice that does not suit its problem is passed over.
pub type Choices = BTreeMap<Key, Choice>;

/// What a kernel was generated from.
#[derive(Clone, Debug)]
pub struct Chosen {
    pub problem: Problem,
    pub choice: Choice,
}
