//! What the user says about memory.

use modelc_loops::Module;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// For the arena and a separate scratch buffer together, with all that the generated code keeps in them.
    Bytes(usize),
    Least,
}

#[derive(Clone, Copy, Debug)]
pub struct Swapping {
    /// As in [`modelc_loops::Swap::has_files`].
    pub has_files: bool,
    /// Whether the device can be written.
    pub may_spill: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub budget: Option<Budget>,
    pub io_in_arena: bool,
    /// What need not outlive a call is in a second buffer.
    pub separate_scratch: bool,
    pub swap: Option<Swapping>,
    /// As in [`Module::data_is_lent`].
    pub data_is_lent: bool,
    /// Added to the arena after the tensors, where no step touches them.
    pub spare_bytes: usize,
    /// What the text calls will add to the arena. A budget covers it.
    pub text_bytes: usize,
    /// What a module counts for against the budget. Only printers know what they add to its tensors.
    pub ram_bytes: fn(&Module) -> usize,
}

impl Memory {
    pub(crate) fn needed(&self, module: &Module) -> usize {
        (self.ram_bytes)(module) + self.text_bytes
    }
}

impl Default for Memory {
    fn default() -> Self {
        let ram_bytes = |module: &Module| module.tensor_bytes + module.scratch_bytes.unwrap_or(0);
        Self {
            budget: None,
            io_in_arena: false,
            separate_scratch: false,
            swap: None,
            data_is_lent: false,
            spare_bytes: 0,
            text_bytes: 0,
            ram_bytes,
        }
    }
}
