//! The LSTM in integers, and SVDF. Their variables are inputs, whose next values follow the operator's own output.

use super::float_lstm::{float_product, real_weights};
use super::prelude::*;
use super::products::{add_bias, centred, centred_weights, requantize};
use super::rnn::Pass;
use super::sigmoid::{self, Curve};
use crate::operators::products::transposed;

pub(crate) const OPERATORS: &[Operator] = &[builtin_many("SVDF", SIGNED_BYTES, svdf)];

/// The LSTM's inputs. Weights and biases come in fours: the input, forget, cell and output gate.
pub(super) const INPUT_WEIGHTS: usize = 1;
pub(super) const RECURRENT_WEIGHTS: usize = 5;
pub(super) const BIASES: usize = 12;
pub(super) const HIDDEN: usize = 18;
const CELL: usize = 19;

/// Gates are summed with 12 fractional bits, and have 15 after their curve.
const GATE_SUM: Affine = Affine { ty: I32, scale: 1.0 / 4096.0, zero: 0 };
const GATE_SCALE: f64 = 1.0 / 32768.0;

pub(super) fn times_transposed(g: &mut Builder, x: ValueId, weights: ValueId) -> Result<ValueId> {
    let weights = transposed(g, weights)?;
    Ok(g.op(Op::MatMul, &[x, weights])?)
}

/// The weights of all four gates for one operand, as one matrix.
struct Gates {
    weights: ValueId,
    /// The operand's zero point.
    zero: i64,
    /// One for each row.
    factors: Vec<f64>,
}

impl Gates {
    fn read(g: &mut Builder, node: &Node, operand: usize, first: usize, sum_type: ElementType) -> Result<Self> {
        let operand = Affine::input(g, node, operand)?;
        let (mut parts, mut factors) = (Vec::new(), Vec::new());
        for input in first..first + 4 {
            let (weights, scales) = centred_weights(g, node, (input, 0), sum_type)?;
            let ([rows, _], &[scale]) = (dims_of_rank(g, weights)?, &scales[..]) else {
                refuse!("each of its weights must have one scale")
            };
            factors.extend(vec![operand.wide_scale() * f64::from(scale) / GATE_SUM.wide_scale(); rows]);
            parts.push(weights);
        }
        Ok(Self { weights: concat(g, &parts, 0)?, zero: operand.zero, factors })
    }

    fn apply(&self, g: &mut Builder, x: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
        let x = centred(g, x, self.zero, g[self.weights].ty)?;
        let sums = times_transposed(g, x, self.weights)?;
        let sums = add_bias(g, sums, bias)?;
        requantize(g, sums, &self.factors, GATE_SUM, Activation::NONE)
    }
}

pub(super) fn integer_lstm(g: &mut Builder, node: &Node, pass: &Pass) -> Result<Vec<ValueId>> {
    let is_basic =
        (0..node.input_count()).all(|n| node.optional(n).is_some() == matches!(n, 0..=8 | 12..=15 | 18 | 19));
    ensure!(is_basic, "coupled gates, peepholes, projection and layer normalization need float inputs");
    node.choice("fused_activation_function", &["TANH"])?;
    node.ignore(&["proj_clip", "asymmetric_quantize_inputs"]);
    let (clip, [units, _]) = (node.float("cell_clip", 0.0)?, dims_of_rank(g, node.input(INPUT_WEIGHTS)?)?);
    let biases = (BIASES..BIASES + 4).map(|input| node.input(input)).collect::<Result<Vec<_>>>()?;
    let bias = concat(g, &biases, 0)?;
    let sum_type = g[bias].ty;
    ensure!(matches!(sum_type, I32 | I64), "its biases are {sum_type}, which does not fit its input");
    let from_input = Gates::read(g, node, 0, INPUT_WEIGHTS, sum_type)?.apply(g, pass.main.x, Some(bias))?;
    let recurrent = Gates::read(g, node, HIDDEN, RECURRENT_WEIGHTS, sum_type)?;
    let scales = [Affine::input(g, node, HIDDEN)?, Affine::input(g, node, CELL)?];
    let mut results = pass.scan(g, node, from_input, |g, state, from_input| {
        let from_hidden = recurrent.apply(g, state[0], None)?;
        let sums = g.map([from_input, from_hidden], |[a, b]| gate_sum(a, b))?;
        let mut gates = [sums; 4];
        for (n, gate) in gates.iter_mut().enumerate() {
            *gate = narrow(g, sums, 1, n * units, units)?;
        }
        integer_step(g, gates, state[1], clip, scales)
    })?;
    results[0] = taken_from(g, node, HIDDEN, results[0])?;
    Ok(results)
}

/// Micro saturates each part, and so loses large ones that nearly cancel. Its sum stands where the curves are flat.
fn gate_sum<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    const FLAT_FROM: i64 = 6 << 12;
    const MOST: i64 = (1 << 30) - 1;
    let micro = saturate(a, I16) + saturate(b, I16);
    saturate(micro.abs().less(FLAT_FROM).select(a.clamp(-MOST, MOST) + b.clamp(-MOST, MOST), micro), I16)
}

fn integer_step(
    g: &mut Builder,
    mut gates: [ValueId; 4],
    cell: ValueId,
    clip: f64,
    [hidden, kept]: [Affine; 2],
) -> Result<[ValueId; 2]> {
    ensure!(kept.ty == I16 && kept.zero == 0, "its cell state must be i16 with no zero point");
    for (gate, curve) in gates.iter_mut().zip([Curve::Logistic, Curve::Logistic, Curve::Tanh, Curve::Logistic]) {
        *gate = sigmoid::apply(g, curve, *gate, GATE_SUM.wide_scale())?;
    }
    fn product<'a>(a: Expr<'a>, b: Expr<'a>, factor: Multiplier) -> Expr<'a> {
        factor.apply(a.cast(I32) * b.cast(I32))
    }
    let (of_old, of_new) =
        (Multiplier::new(GATE_SCALE)?, Multiplier::new(GATE_SCALE * GATE_SCALE / kept.wide_scale())?);
    let [input, forget, new, output] = gates;
    let cell = g.map([input, forget, new, cell], |[input, forget, new, cell]| {
        let sum = saturate(product(forget, cell, of_old), I16) + saturate(product(input, new, of_new), I16);
        let limit = i64::from((clip / kept.wide_scale()) as i16);
        if clip > 0.0 { sum.clamp(Trained(-limit), Trained(limit)) } else { saturate(sum, I16) }.cast(I16)
    })?;
    // Micro takes the cell's scale for the nearest power of two, however far that is.
    let power = Affine { scale: kept.scale.log2().round().exp2(), ..kept };
    let squashed = sigmoid::apply(g, Curve::Tanh, cell, if kept.is_near(power) { power } else { kept }.wide_scale())?;
    let factor = Multiplier::new(GATE_SCALE * GATE_SCALE / hidden.wide_scale())?;
    Ok([g.map([output, squashed], |[a, b]| hidden.store(product(a, b, factor), Activation::NONE))?, cell])
}

/// Each filter keeps its latest responses to the input and weighs them over time; `rank` filters make a unit.
fn svdf(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    let (x, time_weights, state) = (node.input(0)?, node.input(2)?, node.input(4)?);
    let ([batch, _], [filters, memory]) = (dims_of_rank(g, x)?, dims_of_rank(g, time_weights)?);
    let (rank, activation): (usize, _) = (node.required("rank")?, Activation::fused(node)?);
    ensure!(rank > 0 && memory > 0 && filters % rank == 0, "its rank {rank} does not fit {filters} filters");
    let history = reshape(g, state, &[batch, filters, memory])?;
    let older = narrow(g, history, 2, 1, memory - 1)?;
    let remember = |g: &mut Builder, responses| {
        let newest = unsqueeze(g, responses, 2)?;
        concat(g, &[older, newest], 2)
    };
    let weigh = |g: &mut Builder, history, weights| {
        let terms = g.map([history, weights], |[past, weight]| past * weight)?;
        let terms = reshape(g, terms, &[batch, filters / rank, rank * memory])?;
        let sums = g.reduce(terms, Reduction::Sum, &[2])?;
        let sums = squeeze(g, sums, &[2])?;
        add_bias(g, sums, node.optional(3))
    };
    let (y, history) = if g[x].ty.is_float() {
        let (responses, time_weights) = (float_product(g, node, x, &[1])?, real_weights(g, node, 2)?);
        let history = remember(g, responses)?;
        let sums = weigh(g, history, time_weights)?;
        (g.map([sums], |[sum]| activation.apply(sum))?, history)
    } else {
        node.ignore(&["asymmetric_quantize_inputs"]);
        let affine = |input| Affine::input(g, node, input);
        let (input, features, time, kept) = (affine(0)?, affine(1)?, affine(2)?, affine(4)?);
        let output = Affine::output(node)?;
        let (x, weights) = (centred(g, x, input.zero, I32)?, centred(g, node.input(1)?, features.zero, I32)?);
        let sums = times_transposed(g, x, weights)?;
        let factor = input.wide_scale() * features.wide_scale() / kept.wide_scale();
        let responses = requantize(g, sums, &[factor], kept, Activation::NONE)?;
        let history = remember(g, responses)?;
        let (past, weights) = (centred(g, history, kept.zero, I32)?, centred(g, time_weights, time.zero, I32)?);
        let sums = weigh(g, past, weights)?;
        let factor = kept.wide_scale() * time.wide_scale() / output.wide_scale();
        (requantize(g, sums, &[factor], output, activation)?, history)
    };
    Ok(vec![y, g.reshape(history, g[state].shape.clone())?])
}
