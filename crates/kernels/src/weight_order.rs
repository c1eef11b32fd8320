//! The panels and chunks of an integer product's weights, which follow from the multiplies of a target.

use modelc_ir::ElementType;
use modelc_loops::isa::Class;
use modelc_loops::{Isa, PANEL};

/// All instruction sets of a target share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Order {
    pub panel: usize,
    /// In words of four weights.
    pub chunk: usize,
    /// A panel starts with a word for each channel that undoes adding 128 to the activations, where a multiply
    /// needs that.
    pub has_corrections: bool,
    pub is_for_hosts: bool,
}

impl Order {
    pub fn of(isas: &[Isa]) -> Self {
        let is_for_hosts = isas.iter().any(|isa| matches!(isa.class, Class::Host | Class::Gpu));
        let all = isas.iter().flat_map(|&isa| isa.extensions().chain([isa]));
        let dots: Vec<_> = all.filter_map(|isa| isa.multiply(ElementType::I32)).collect();
        Self {
            panel: if is_for_hosts { PANEL } else { 4 },
            chunk: dots.iter().map(|dot| dot.k.div_ceil(4)).max().unwrap_or(1),
            has_corrections: dots.iter().any(|dot| dot.takes_unsigned()),
            is_for_hosts,
        }
    }
}
