//! The LSTM in floats, with all that LiteRT adds to Micro's: coupled gates, peepholes, layer normalization, a
//! projection and hybrid weights.

use super::prelude::*;
use super::products::{hybrid_weights, quantize_samples};
use super::recurrent::{BIASES, HIDDEN, INPUT_WEIGHTS, RECURRENT_WEIGHTS, times_transposed};
use super::rnn::{Pass, Squashing};

/// The gates, in the order of their weights.
const INPUT: usize = 0;
const FORGET: usize = 1;
const NEW: usize = 2;
const OUTPUT: usize = 3;

/// The node's further inputs, which lie further on for the way back. The gate `NEW` has no peephole.
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const NORM_SCALES: usize = 20;

pub(super) fn real_weights(g: &mut Builder, node: &Node, input: usize) -> Result<ValueId> {
    let weights = hybrid_weights(g, node, input)?;
    if g[weights].ty.is_float() { Ok(weights) } else { dequantized(g, weights, node.declared_input(input)) }
}

/// Rows times several of the node's matrices, side by side. For 8-bit weights, each row is rounded to 8 bits first.
pub(super) fn float_product(g: &mut Builder, node: &Node, x: ValueId, inputs: &[usize]) -> Result<ValueId> {
    let is_asymmetric = node.flag("asymmetric_quantize_inputs", false)?;
    let matrices = inputs.iter().map(|&input| real_weights(g, node, input)).collect::<Result<Vec<_>>>()?;
    let weights = concat(g, &matrices, 0)?;
    match g[node.input(inputs[0])?].ty {
        I8 | U8 => {
            let (steps, step) = quantize_samples(g, x, 1, is_asymmetric)?;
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

/// Where a pass has what the first has in this input.
fn place(pass: &Pass, input: usize) -> usize {
    input + pass.main.weights - INPUT_WEIGHTS
}

/// A gate before its curve, from the products with the input and the hidden state.
fn gate_sum(
    g: &mut Builder,
    node: &Node,
    pass: &Pass,
    gate: usize,
    mut sum: ValueId,
    cell: ValueId,
) -> Result<ValueId> {
    if let Some(input) = PEEPHOLES[gate].map(|input| place(pass, input)).filter(|&input| node.optional(input).is_some())
    {
        let weights = real_weights(g, node, input)?;
        sum = g.map([sum, weights, cell], |[sum, weight, cell]| sum + weight * cell)?;
    }
    // An LSTM that runs both ways has other inputs there.
    if let Some(scales) = (pass.state == HIDDEN).then(|| node.optional(NORM_SCALES + gate)).flatten() {
        let normal = g.op(Op::Normalize { axis: 1, centred: true, epsilon: 1e-8f64.to_bits() }, &[sum])?;
        sum = g.map([normal, scales], |[x, scale]| x * scale)?;
    }
    add_optional(g, sum, Some(node.input(place(pass, BIASES + gate))?))
}

pub(super) fn lstm(g: &mut Builder, node: &Node, pass: &Pass) -> Result<Vec<ValueId>> {
    let (cell_clip, projection_clip) = (node.float("cell_clip", 0.0)?, node.float("proj_clip", 0.0)?);
    let curve = Squashing::read(node, "TANH")?;
    // Without weights of its own, the input gate lets in what the forget gate lets out.
    let first_gate = if node.optional(pass.main.weights).is_some() { INPUT } else { FORGET };
    let recurrent = Vec::from_iter((first_gate..4).map(|gate| place(pass, RECURRENT_WEIGHTS + gate)));
    let [units, _] = dims_of_rank(g, node.input(recurrent[0])?)?;
    let from_input = pass.input_sums(g, node, first_gate..4)?;
    pass.scan(g, node, from_input, |g, state, from_input| {
        let from_hidden = float_product(g, node, state[0], &recurrent)?;
        let sums = add_optional(g, from_input, Some(from_hidden))?;
        let gate = |g: &mut Builder, gate: usize, cell| {
            let sum = narrow(g, sums, 1, (gate - first_gate) * units, units)?;
            gate_sum(g, node, pass, gate, sum, cell)
        };
        let (forget, new) = (gate(g, FORGET, state[1])?, gate(g, NEW, state[1])?);
        let input = if first_gate == INPUT { gate(g, INPUT, state[1])? } else { forget };
        let cell = g.map([input, forget, new, state[1]], |[input, forget, new, cell]| {
            let share = if first_gate == INPUT { input.sigmoid() } else { 1.0 - forget.sigmoid() };
            clipped(forget.sigmoid() * cell + share * curve.apply(new), cell_clip)
        })?;
        let output = gate(g, OUTPUT, cell)?;
        let mut hidden = g.map([output, cell], |[output, cell]| output.sigmoid() * curve.apply(cell))?;
        if node.optional(place(pass, PROJECTION)).is_some() {
            hidden = float_product(g, node, hidden, &[place(pass, PROJECTION)])?;
            hidden = add_optional(g, hidden, node.optional(place(pass, PROJECTION_BIAS)))?;
            hidden = g.map([hidden], |[hidden]| clipped(hidden, projection_clip))?;
        }
        Ok([hidden, cell])
    })
}
