//! What the passes are asked for.

use crate::{Choices, Memory, Narrowing, Optimize};
use modelc_loops::{Arithmetic, Isa};
use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct Options {
    /// Best first.
    pub isas: Vec<Isa>,
    pub optimize: Optimize,
    pub threads: usize,
    /// What a GPU's libraries may round the operands of products to.
    pub arithmetic: Arithmetic,
    pub choices: Choices,
    pub memory: Memory,
    pub narrowing: Narrowing,
    /// Tensors that become further outputs, if fusion leaves them stored.
    pub probes: BTreeSet<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            isas: Isa::auto(),
            optimize: Optimize::Speed,
            threads: 1,
            arithmetic: Arithmetic::default(),
            choices: Choices::new(),
            memory: Memory::default(),
            narrowing: Narrowing::default(),
            probes: BTreeSet::new(),
        }
    }
}

impl Options {
    pub fn is_for_gpu(&self) -> bool {
        Isa::are_for_gpu(&self.isas)
    }
}
