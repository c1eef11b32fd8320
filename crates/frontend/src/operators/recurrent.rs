//! RNN, GRU and LSTM, as loops over time.
//!
//! The input's share of every gate is one product for all steps, outside the loop.

use super::activation::{elu, leaky_relu, softplus, softsign, thresholded_relu};
use super::control::scan_rows;
use super::lengths::Lengths;
use super::prelude::*;
use super::products::{matmul, transposed};
use super::quantization::Affine;
use super::quantized_products::dynamic_product;
use modelc_ir::shape_of;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::many("GRU", 3, Floats, gru),
    Operator::many("LSTM", 1, Floats, |g, node| lstm(g, node, false)),
    Operator::many("DynamicQuantizeLSTM", 1, Floats, |g, node| lstm(g, node, true)).in_domain(MICROSOFT),
    Operator::many("RNN", 1, Floats, |g, node| recurrent(g, node, Cell::Plain)),
];

fn gru(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    recurrent(g, node, Cell::Gru { resets_product: node.flag("linear_before_reset", false)? })
}

fn lstm(g: &mut Builder, node: &mut Node, is_quantized: bool) -> Result<Vec<ValueId>> {
    recurrent(g, node, Cell::Lstm { coupled: node.flag("input_forget", false)?, is_quantized })
}

#[derive(Clone, Copy)]
enum Cell {
    Plain,
    Gru { resets_product: bool },
    Lstm { coupled: bool, is_quantized: bool },
}

impl Cell {
    /// The number of gates, the number of state tensors, and the default activations.
    fn form(self) -> (usize, usize, &'static [&'static str]) {
        match self {
            Cell::Plain => (1, 1, &["Tanh"]),
            Cell::Gru { .. } => (3, 1, &["Sigmoid", "Tanh"]),
            Cell::Lstm { .. } => (4, 2, &["Sigmoid", "Tanh", "Tanh"]),
        }
    }
}

type Function = fn(Expr, f64, f64) -> Expr;

/// Each name, the defaults of the alpha and beta that it takes, and its formula.
pub(super) const FUNCTIONS: &[(&str, &[f64], Function)] = &[
    ("Affine", &[1.0, 0.0], |x, alpha, beta| x * alpha + beta),
    ("Elu", &[1.0], |x, alpha, _| elu(x, alpha)),
    ("HardSigmoid", &[0.2, 0.5], |x, alpha, beta| (x * alpha + beta).clamp(0.0, 1.0)),
    ("LeakyRelu", &[0.01], |x, alpha, _| leaky_relu(x, alpha)),
    ("Relu", &[], |x, _, _| x.max(0.0)),
    ("ScaledTanh", &[1.0, 1.0], |x, alpha, beta| (x * beta).tanh() * alpha),
    ("Sigmoid", &[], |x, _, _| x.sigmoid()),
    ("Softplus", &[], |x, _, _| softplus(x)),
    ("Softsign", &[], |x, _, _| softsign(x)),
    ("Tanh", &[], |x, _, _| x.tanh()),
    ("ThresholdedRelu", &[1.0], |x, alpha, _| thresholded_relu(x, alpha)),
];

#[derive(Clone, Copy)]
struct Activation {
    function: Function,
    alpha: f64,
    beta: f64,
    clip: Option<f64>,
}

impl Activation {
    fn of(self, x: Expr) -> Expr {
        (self.function)(self.clip.map_or(x, |limit| x.clamp(-limit, limit)), self.alpha, self.beta)
    }
}

/// The activations of all directions. Only those that take an alpha or a beta use one up.
fn activations(node: &Node, defaults: &[&'static str], directions: usize) -> Result<Vec<Activation>> {
    let names = node.get("activations")?.unwrap_or_else(|| defaults.repeat(directions));
    ensure!(names.len() >= defaults.len() * directions, "it needs {} activations for each direction", defaults.len());
    let list = |name| node.get::<Vec<f64>>(name).map(|values| values.unwrap_or_default().into_iter());
    let (mut alphas, mut betas, clip) = (list("activation_alpha")?, list("activation_beta")?, node.get("clip")?);
    let activation = |name: &str| {
        let Some(&(_, taken, function)) = FUNCTIONS.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)) else {
            let known = FUNCTIONS.iter().map(|entry| entry.0);
            return Err(Refusal::new(format!("its activation {name:?} is unknown")).suggest(name, known));
        };
        let alpha = taken.first().map_or(0.0, |&default| alphas.next().unwrap_or(default));
        let beta = taken.get(1).map_or(0.0, |&default| betas.next().unwrap_or(default));
        Ok(Activation { function, alpha, beta, clip })
    };
    names.into_iter().map(activation).collect()
}

fn recurrent(g: &mut Builder, node: &mut Node, cell: Cell) -> Result<Vec<ValueId>> {
    node.ignore(&["output_sequence"]);
    let (gates, states, defaults) = cell.form();
    let backwards: &[bool] = match node.choice("direction", &["forward", "reverse", "bidirectional"])? {
        "forward" => &[false],
        "reverse" => &[true],
        _ => &[false, true],
    };
    let (directions, batch_first) = (backwards.len(), node.flag("layout", false)?);
    let activations = activations(node, defaults, directions)?;
    let swapped = |g: &mut Builder, x| {
        shape_of_rank::<3>(g, x)?;
        if batch_first { move_axis(g, x, 1, 0) } else { Ok(x) }
    };
    let x = swapped(g, node.input(0)?)?;
    let is_quantized = matches!(cell, Cell::Lstm { is_quantized: true, .. });
    let [steps, batch, features] = shape_of_rank(g, x)?;
    let hidden = dims_of_rank::<3>(g, node.input(2)?)?[if is_quantized { 1 } else { 2 }];
    ensure!(node.get("hidden_size")?.unwrap_or(hidden) == hidden, "its hidden_size is not that of R, {hidden}");
    let (lengths, features) = (Lengths::read(g, node, steps.clone(), batch.clone())?, features.fixed()?);
    let live = lengths.live_steps(g)?;
    let x = if is_quantized { lengths.without_tail(g, x)? } else { x };
    // Sizes that are left to run time leave gaps between the steps, which one matrix cannot have.
    let x = if batch.is_constant() { g.reshape(x, vec![&steps * &batch, features.into()])? } else { x };
    let state_shape = vec![batch.clone(), hidden.into()];

    let mut outputs = vec![Vec::new(); 1 + states];
    for (direction, &backward) in backwards.iter().enumerate() {
        // This direction's part of an input.
        let part = |g: &mut Builder, name: &str, all: ValueId, shape: Shape| {
            let expected = [&[directions.into()], &shape[..]].concat();
            ensure!(may_match(&g[all].shape, &expected), "its input {name} is {:?}, not {expected:?}", g[all].shape);
            let all = assume_shape(g, all, &expected)?;
            let part = g.slice(all, 0, direction, 1, 1)?;
            Ok(g.reshape(part, shape)?)
        };
        let zero = Scalar::zero(g[x].ty);
        let matrix = |g: &mut Builder, name: &str, input: usize, depth: usize| {
            if !is_quantized {
                let values = part(g, name, node.input(input)?, shape_of(&[gates * hidden, depth]))?;
                return Ok(Matrix { values: transposed(g, values)?, affine: None });
            }
            // One scale for the direction, or one for each column.
            let own = |g: &mut Builder, all: ValueId| {
                let columns = if g[all].rank() > 1 { shape_of(&[gates * hidden]) } else { Shape::new() };
                part(g, "for a scale or a zero point", all, columns)
            };
            let affine = Some(Affine::read(g, node, 6 + 2 * input, own)?);
            Ok::<_, Refusal>(Matrix {
                values: part(g, name, node.input(input)?, shape_of(&[depth, gates * hidden]))?,
                affine,
            })
        };
        let (weights, recurrence) = (matrix(g, "W", 1, features)?, matrix(g, "R", 2, hidden)?);
        let biases = match node.optional(3) {
            Some(all) => part(g, "B", all, shape_of(&[2 * gates * hidden]))?,
            None => filled(g, zero, shape_of(&[2 * gates * hidden]))?,
        };
        let peepholes = node.optional(7).filter(|_| states == 2).map(|all| part(g, "P", all, shape_of(&[3 * hidden])));
        let mut initial = Vec::new();
        for input in 5..5 + states {
            initial.push(match node.optional(input).map(|all| swapped(g, all)).transpose()? {
                Some(all) => part(g, "for the initial state", all, state_shape.clone())?,
                None => filled(g, zero, state_shape.clone())?,
            });
        }
        let [mut bias, state_bias] = parts(g, biases, gates * hidden)?;
        if !matches!(cell, Cell::Gru { resets_product: true }) {
            bias = g.map([bias, state_bias], |[a, b]| a + b)?;
        }
        let step = Step {
            cell,
            hidden,
            activations: &activations[direction * defaults.len()..],
            recurrence,
            state_bias,
            peepholes: peepholes.transpose()?.map(|all| parts(g, all, hidden)).transpose()?,
        };
        let projected = product_plus(g, x, weights, bias)?;
        let projected = g.reshape(projected, vec![steps.clone(), batch.clone(), (gates * hidden).into()])?;
        let timed = |g: &mut Builder, x| if backward { reverse(g, x, 0) } else { Ok(x) };
        let scanned = [projected].into_iter().chain(live).map(|x| timed(g, x)).collect::<Result<Vec<_>>>()?;

        let results = scan_rows(g, &initial, &scanned, |g, state, rows| step.run(g, state, rows, node.wants(0)))?;
        if let Some(&all) = results.get(states) {
            let all = timed(g, all)?;
            outputs[0].push(unsqueeze(g, all, 1)?);
        }
        for (output, &last) in outputs[1..].iter_mut().zip(&results) {
            let last = lengths.final_state(g, last)?;
            output.push(unsqueeze(g, last, 0)?);
        }
    }
    let joined = |(output, parts): (usize, &Vec<ValueId>)| {
        // Only a sequence that nothing reads has no parts, so anything can stand for it.
        if parts.is_empty() {
            return Ok(x);
        }
        let direction_axis = usize::from(output == 0);
        let all = concat(g, parts, direction_axis)?;
        if batch_first { move_axis(g, all, direction_axis + 1, 0) } else { Ok(all) }
    };
    outputs.iter().enumerate().map(joined).collect()
}

/// The first `N` pieces of the last axis.
fn parts<const N: usize>(g: &mut Builder, x: ValueId, len: usize) -> Result<[ValueId; N]> {
    let mut parts = [x; N];
    for (n, part) in parts.iter_mut().enumerate() {
        *part = g.slice(x, g[x].rank() - 1, n * len, len, 1)?;
    }
    Ok(parts)
}

#[derive(Clone, Copy)]
struct Matrix {
    values: ValueId,
    /// If the values are bytes. The other operand is then quantized over its own range, for each product anew.
    affine: Option<Affine>,
}

fn product_plus(g: &mut Builder, a: ValueId, b: Matrix, addend: ValueId) -> Result<ValueId> {
    let product = match b.affine {
        Some(affine) => dynamic_product(g, a, b.values, affine)?,
        None => matmul(g, a, b.values)?,
    };
    Ok(g.map([product, addend], |[product, addend]| product + addend)?)
}

/// One direction's weights and functions.
struct Step<'a> {
    cell: Cell,
    hidden: usize,
    activations: &'a [Activation],
    /// `[hidden, gates * hidden]`
    recurrence: Matrix,
    state_bias: ValueId,
    peepholes: Option<[ValueId; 3]>,
}

impl Step<'_> {
    /// The next state, then the step's output if it is wanted. `rows` are the projected input and the live samples.
    fn run(&self, g: &mut Builder, state: &[ValueId], rows: &[ValueId], gives_output: bool) -> Result<Vec<ValueId>> {
        let mut next = match self.cell {
            Cell::Plain => {
                let sum = product_plus(g, state[0], self.recurrence, rows[0])?;
                vec![g.map([sum], |[sum]| self.activations[0].of(sum))?]
            }
            Cell::Gru { resets_product } => vec![self.gru(g, state[0], rows[0], resets_product)?],
            Cell::Lstm { coupled, .. } => self.lstm(g, state, rows[0], coupled)?,
        };
        let mut output = next[0];
        // Past its length a sample keeps its state and gives zeros.
        if let Some(&live) = rows.get(1) {
            output = g.map([live, output], |[live, output]| live.select(output, 0.0))?;
            for (new, &old) in next.iter_mut().zip(state) {
                *new = g.map([live, *new, old], |[live, new, old]| live.select(new, old))?;
            }
        }
        next.extend(gives_output.then_some(output));
        Ok(next)
    }

    fn gru(&self, g: &mut Builder, h: ValueId, x: ValueId, resets_product: bool) -> Result<ValueId> {
        let (gate, squash, hidden) = (self.activations[0], self.activations[1], self.hidden);
        let [x_update, x_reset, x_new] = parts(g, x, hidden)?;
        let (update, new) = if resets_product {
            let product = product_plus(g, h, self.recurrence, self.state_bias)?;
            let [h_update, h_reset, h_new] = parts(g, product, hidden)?;
            let update = g.map([x_update, h_update], |[x, h]| gate.of(x + h))?;
            (update, g.map([x_reset, h_reset, x_new, h_new], |[a, b, x, h]| x + gate.of(a + b) * h)?)
        } else {
            let ([x_gates], [r_gates]) = (parts(g, x, 2 * hidden)?, parts(g, self.recurrence.values, 2 * hidden)?);
            let sums = product_plus(g, h, Matrix { values: r_gates, affine: None }, x_gates)?;
            let gates = g.map([sums], |[sum]| gate.of(sum))?;
            let [update, reset] = parts(g, gates, hidden)?;
            let kept = g.map([reset, h], |[reset, h]| reset * h)?;
            let r_new = g.slice(self.recurrence.values, 1, 2 * hidden, hidden, 1)?;
            (update, product_plus(g, kept, Matrix { values: r_new, affine: None }, x_new)?)
        };
        Ok(g.map([update, new, h], |[update, new, h]| (1.0 - update) * squash.of(new) + update * h)?)
    }

    fn lstm(&self, g: &mut Builder, state: &[ValueId], x: ValueId, coupled: bool) -> Result<Vec<ValueId>> {
        let (gate, squash) = (self.activations[0], self.activations[1]);
        let emit = Activation { clip: None, ..self.activations[2] };
        let sums = product_plus(g, state[0], self.recurrence, x)?;
        let [input, output, forget, new] = parts(g, sums, self.hidden)?;
        let peep = |g: &mut Builder, sum, n: usize, c| match self.peepholes {
            Some(weights) => g.map([sum, weights[n], c], |[sum, weight, c]| sum + weight * c),
            None => Ok(sum),
        };
        let (input, forget) = (peep(g, input, 0, state[1])?, peep(g, forget, 2, state[1])?);
        let c = g.map([input, forget, new, state[1]], |[input, forget, new, c]| {
            let kept = if coupled { 1.0 - gate.of(input) } else { gate.of(forget) };
            kept * c + gate.of(input) * squash.of(new)
        })?;
        let output = peep(g, output, 1, c)?;
        Ok(vec![g.map([output, c], |[output, c]| gate.of(output) * emit.of(c))?, c])
    }
}
