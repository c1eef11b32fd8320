//! The call that seeds whatever draws random numbers: the model's random operators, and the sampling of text.

use crate::template::Template;
use modelc_ir::State;
use modelc_loops::{Module, TextTask};

/// After the text calls are described.
pub fn describe(template: &mut Template, module: &Module) {
    let generator = module.states.iter().position(|(state, _)| state.name == State::GENERATOR);
    let samples = module.text.as_ref().is_some_and(|text| matches!(text.task, TextTask::Generate { .. }));
    template.flag("draws", generator.is_some());
    template.flag("seeds", generator.is_some() || samples);
    template.set("generator", generator.unwrap_or(0));
    template.set("seed_function", template.fill(include_str!("c/templates/seed.c.in")));
}
