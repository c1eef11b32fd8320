//! Rounds the left operand of a product whose weights ask for that.

use modelc_ir::{Narrow, Op, Rounding, Tensor};

/// The inputs as the product sees them, if that differs from what they are.
pub fn rounded_operands(op: &Op, inputs: &[Tensor]) -> Option<Vec<Tensor>> {
    let (Op::MatMul | Op::Conv { .. }, [x, weights]) = (op, inputs) else { return None };
    let Narrow::Levels(levels) = weights.narrow()? else { return None };
    let (rounding, mut values) = (levels.rounding()?, x.plain().to_vec::<f32>());
    let apart = if *op == Op::MatMul { 1 } else { x.dims()[2..].iter().product::<usize>().max(1) };
    let mut block = vec![0.0; rounding.block];
    for blocks in values.chunks_exact_mut(rounding.block * apart) {
        for first in 0..apart {
            block.iter_mut().enumerate().for_each(|(n, value)| *value = blocks[first + n * apart]);
            round(&mut block, rounding);
            block.iter().enumerate().for_each(|(n, value)| blocks[first + n * apart] = *value);
        }
    }
    Some(vec![Tensor::new(x.dims(), values), weights.clone()])
}

fn round(block: &mut [f32], rounding: Rounding) {
    let mut size = Rounding::LEAST_SIZE;
    for unit in block.chunks_exact(Rounding::UNIT) {
        for first in (0..8).chain(16..24) {
            let sum = |part: fn(f32) -> f32| {
                let pair = |first: usize| part(unit[first]) + part(unit[first + 8]);
                if rounding.together == 4 { pair(first) + pair(first ^ 4) } else { pair(first) }
            };
            let own = match rounding.together {
                1 => 2.0 * unit[first].abs().max(unit[first + 8].abs()),
                _ => sum(f32::abs) + sum(|x| x).abs(),
            };
            size = size.max(own);
        }
    }
    let is_finite = size.is_finite() && block.iter().all(|x| x.is_finite());
    let (factor, scale) = (2.0 * rounding.limit() / size, size / (2.0 * rounding.limit()));
    block.iter_mut().for_each(|x| *x = if is_finite { (*x * factor).round_ties_even() * scale } else { f32::NAN });
}
