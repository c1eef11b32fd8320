//! The state that random operators draw from. A model has it only if it has one of them.

use super::Node;
use crate::problem::Result;
use modelc_ir::{Builder, ElementType, Role, State, ValueId, shape_of};

#[derive(Clone, Copy)]
pub(crate) struct Generator {
    /// As in [`State::GENERATOR`].
    pub state: ValueId,
    /// How many nodes have drawn from it, which tells their numbers apart.
    pub draws: u32,
}

impl Generator {
    /// The state's value after a run.
    pub(super) fn advanced(self, g: &mut Builder) -> modelc_ir::Result<ValueId> {
        g.generate(shape_of(&[2]), &[self.state], |scope, state| state[0] + scope.position(0).cast(ElementType::U64))
    }
}

impl Node<'_, '_> {
    /// Counts this node among those that draw.
    pub fn generator(&mut self, g: &mut Builder) -> Result<Generator> {
        let Generator { state, draws } = match self.importer.generator {
            Some(generator) => generator,
            None => Generator { state: g.body_param(ElementType::U64, shape_of(&[2]))?, draws: 0 },
        };
        (g[state].role, g[state].name) = (Role::State, Some(State::GENERATOR.into()));
        Ok(*self.importer.generator.insert(Generator { state, draws: draws + 1 }))
    }
}
