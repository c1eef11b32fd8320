//! What is known of a module before it is linked.

use crate::Options;
use crate::program::{Program, Step};
use modelc_loops::{Module, Swap};

/// A module with only what the size of its memory depends on. A budget's search judges its candidates by it.
pub fn outline(program: &Program, options: &Options) -> Module {
    fn survey(steps: &[Step], module: &mut Module) {
        for step in steps {
            match step {
                // Work that is too small to divide starts no threads.
                Step::Parallel(parts) => module.threads = parts.len().max(module.threads),
                Step::Extern { call, .. } if !module.externs.contains(&call.operator) => {
                    module.externs.push(call.operator.clone())
                }
                _ => step.sequences().into_iter().for_each(|inner| survey(inner, module)),
            }
        }
    }
    let mut module = Module {
        isas: options.isas.clone(),
        threads: 1,
        arithmetic: options.arithmetic,
        tensor_bytes: program.plan.bytes + options.memory.spare_bytes,
        scratch_bytes: program.plan.scratch.as_ref().map(|scratch| scratch.bytes),
        swap: options.memory.swap.map(|swap| Swap { has_files: swap.has_files, ..Swap::default() }),
        data_is_lent: options.memory.data_is_lent,
        ..Module::default()
    };
    survey(&program.run, &mut module);
    module
}
