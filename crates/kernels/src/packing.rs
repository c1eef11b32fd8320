//! Which form a kernel's constant weights take, among those of the generators.

use crate::forest::Nodes;
use crate::integer::Words;
use crate::pack::Panels;
use crate::weight_order::Order;
use crate::{Algorithm, Problem, winograd};
use modelc_ir::Tensor;
use modelc_loops::Isa;

/// How a kernel wants its constant second input rearranged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    Panels(Panels),
    Winograd(winograd::Filters),
    Words(Words),
    Forest(Box<Nodes>),
}

impl Problem {
    pub fn packing(&self, algorithm: Algorithm, isas: &[Isa]) -> Option<Packing> {
        self.inputs.get(self.weights()).filter(|weights| weights.constant)?;
        if let Some(nodes) = Nodes::of(self, algorithm) {
            return Some(Packing::Forest(nodes.into()));
        }
        match algorithm {
            _ if self.integer_sums().is_some() => Some(Packing::Words(Words::of(self, Order::of(isas)))),
            Algorithm::Winograd { tile } => Some(Packing::Winograd(winograd::Plan::new(self, tile).filters)),
            _ => self.panels().map(Packing::Panels),
        }
    }
}

impl Packing {
    pub fn elements(&self) -> usize {
        match self {
            Packing::Panels(panels) => panels.batches() * panels.matrix_len(),
            Packing::Winograd(filters) => filters.packed_len(),
            Packing::Words(words) => words.bytes(),
            Packing::Forest(nodes) => nodes.elements(),
        }
    }

    /// `start` is the position in `source` of the operand's lowest element. Plain panels are the rows of the result,
    /// and are arranged only when they are read.
    pub fn apply(&self, source: &Tensor, start: usize) -> Tensor {
        let packed = match self {
            Packing::Panels(panels @ Panels { narrow: Some(form), .. }) => {
                return panels.arrange_narrow(form, source, start);
            }
            Packing::Panels(panels) => return panels.deferred(source.clone(), start),
            Packing::Winograd(filters) => return filters.pack(source, start),
            Packing::Forest(nodes) => return nodes.pack(source, start),
            Packing::Words(words) => words.arrange(&source.plain().bytes()[start..]),
        };
        Tensor::from_bytes(source.ty(), packed.dims(), packed.bytes().clone()).expect("only the order changed")
    }
}
