//! The LSTM in floats, with all that LiteRT adds to Micro's: coupled gates, peepholes, layer normalization, a
//! projection and hybrid weights.

use super::activation::real_values;
use super::prelude::*;
use super::products::quantize_samples;
use super::recurrent::{BIASES, CELL, HIDDEN, INPUT_WEIGHTS, RECURRENT_WEIGHTS, times_transposed};
use crate::operators::control::scan_rows;

/// The gates, in the order of their weights.
const INPUT: usize = 0;
const FORGET: usize = 1;
const NEW: usize = 2;
const OUTPUT: usize = 3;

/// The node's further inputs. The gate `NEW` has no peephole.
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const NORM_SCALES: usize = 20;

pub(super) fn real_weights(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    let weights = node.input(input)?;
    if g[weights].ty.is_float() { Ok(weights) } else { real_values(g, node, input) }
}

/// Rows times several of the node's matrices, side by side. For 8-bit weights, each row is rounded to 8 bits first.
pub(super) fn float_product(g: &mut Builder, node: &Node, x: ValueId, inputs: &[usize]) -> Result<ValueId> {
    let is_asymmetric = node.flag("asymmetric_quantize_inputs", false)?;
    let matrices = inputs.iter().map(|&input| real_weights(g, node, input)).collect::<Result<Vec<_>>>()?;
    let weights = concat(g, &matrices, 0)?;
    match g[node.input(inputs[0])?].ty {
        I8 => {
            let (steps, step) = quantize_samples(g, x, is_asymmetric)?;
            let sums = times_transposed(g, steps, weights)?;
            Ok(g.map([sums, step], |[sum, step]| sum * step)?)
        }
        ty if ty.is_float() => times_transposed(g, x, weights),
        ty => refuse!("its weights are {ty}, which does not fit its input"),
    }
}

fn clipped(x: Expr<'_>, limit: f64) -> Expr<'_> {
    if limit > 0.0 { x.clamp(-limit, limit) } else { x }
}

/// A gate before its curve, from the products with the input and the hidden state.
fn gate_sum(g: &mut Builder, node: &Node, gate: usize, mut sum: ValueId, cell: ValueId) -> Result<ValueId> {
    if let Some(input) = PEEPHOLES[gate].filter(|&input| node.optional(input).is_some()) {
        let weights = real_weights(g, node, input)?;
        sum = g.map([sum, weights, cell], |[sum, weight, cell]| sum + weight * cell)?;
    }
    if let Some(scales) = node.optional(NORM_SCALES + gate) {
        let normal = g.op(Op::Normalize { axis: 1, centred: true, epsilon: 1e-8f64.to_bits() }, &[sum])?;
        sum = g.map([normal, scales], |[x, scale]| x * scale)?;
    }
    add_optional(g, sum, Some(node.input(BIASES + gate)?))
}

pub(super) fn lstm(g: &mut Builder, node: &Node, time_axis: usize) -> Result<Vec<ValueId>> {
    let (cell_clip, projection_clip) = (node.float("cell_clip", 0.0)?, node.float("proj_clip", 0.0)?);
    let is_tanh = node.get::<&str>("fused_activation_function")?.is_none_or(|name| name.eq_ignore_ascii_case("TANH"));
    let bounds = if is_tanh { None } else { Some(Activation::fused(node)?) };
    fn curve(x: Expr<'_>, bounds: Option<Activation>) -> Expr<'_> {
        bounds.map_or(x.tanh(), |bounds| bounds.apply(x))
    }
    // Without weights of its own, the input gate lets in what the forget gate lets out.
    let first_gate = if node.optional(INPUT_WEIGHTS).is_some() { INPUT } else { FORGET };
    let matrices = |first: usize| Vec::from_iter(first + first_gate..first + 4);
    let x = move_axis(g, node.input(0)?, time_axis, 0)?;
    let ([steps, batch, depth], [units, width]) =
        (dims_of_rank(g, x)?, dims_of_rank(g, node.input(RECURRENT_WEIGHTS + OUTPUT)?)?);
    let rows = reshape(g, x, &[steps * batch, depth])?;
    let from_input = float_product(g, node, rows, &matrices(INPUT_WEIGHTS))?;
    let from_input = reshape(g, from_input, &[steps, batch, (4 - first_gate) * units])?;

    let given = [node.input(HIDDEN)?, node.input(CELL)?];
    let states = [reshape(g, given[0], &[batch, width])?, reshape(g, given[1], &[batch, units])?];
    let results = scan_rows(g, &states, &[from_input], |g, state, row| {
        let from_hidden = float_product(g, node, state[0], &matrices(RECURRENT_WEIGHTS))?;
        let sums = add_optional(g, row[0], Some(from_hidden))?;
        let gate = |g: &mut Builder, gate: usize, cell| {
            let sum = narrow(g, sums, 1, (gate - first_gate) * units, units)?;
            gate_sum(g, node, gate, sum, cell)
        };
        let (forget, new) = (gate(g, FORGET, state[1])?, gate(g, NEW, state[1])?);
        let input = if first_gate == INPUT { gate(g, INPUT, state[1])? } else { forget };
        let cell = g.map([input, forget, new, state[1]], |[input, forget, new, cell]| {
            let share = if first_gate == INPUT { input.sigmoid() } else { 1.0 - forget.sigmoid() };
            clipped(forget.sigmoid() * cell + share * curve(new, bounds), cell_clip)
        })?;
        let output = gate(g, OUTPUT, cell)?;
        let mut hidden = g.map([output, cell], |[output, cell]| output.sigmoid() * curve(cell, bounds))?;
        if node.optional(PROJECTION).is_some() {
            hidden = float_product(g, node, hidden, &[PROJECTION])?;
            hidden = add_optional(g, hidden, node.optional(PROJECTION_BIAS))?;
            hidden = g.map([hidden], |[hidden]| clipped(hidden, projection_clip))?;
        }
        Ok(vec![hidden, cell, hidden])
    })?;
    let y = move_axis(g, results[2], 0, time_axis)?;
    Ok(vec![y, g.reshape(results[0], g[given[0]].shape.clone())?, g.reshape(results[1], g[given[1]].shape.clone())?])
}
