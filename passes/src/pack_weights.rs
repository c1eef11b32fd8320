//! Reorders and transforms constant weights for the kernel that reads them.

use crate::Options;
use crate::program::{Bag, Home, Program, View};
use modelc_ir::{Result, Strided};
use std::collections::HashMap;

pub fn run(program: &mut Program, _: &Options) -> Result<()> {
    let mut packed = HashMap::new();
    let mut steps = std::mem::take(&mut program.run);
    for step in &mut steps {
        step.computes_mut(&mut |compute| {
            let entry = &program.kernels[compute.kernel.expect("kernels are chosen first")];
            let Some(packing) = entry.problem.packing(entry.choice.algorithm) else { return };
            let weights = &mut compute.inputs[1];
            let key = (weights.bag, weights.at.span().start as usize, packing);
            let view = packed.entry(key).or_insert_with_key(|(bag, start, packing)| {
                let tensor = packing.apply(program.constant(weights).expect("only constants are packed"), *start);
                let (bytes, at, source) = (tensor.bytes().len(), Strided::row_major(tensor.dims()), &program.bags[bag]);
                let bag = Bag { name: source.name.clone(), role: source.role, bytes, home: Home::Constant(tensor) };
                View::new(program.add_bag(bag), weights.ty, at)
            });
            *weights = view.clone();
        });
    }
    program.run = steps;
    Ok(())
}
