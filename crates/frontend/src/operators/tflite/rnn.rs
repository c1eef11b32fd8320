//! The ways to run a recurrent cell: for one step, along a sequence, or both ways. And the plainest cell.
//!
//! A cell's variables are inputs, whose next values follow the operator's own outputs.

use super::float_lstm::{self, float_product};
use super::prelude::*;
use super::recurrent::{HIDDEN, INPUT_WEIGHTS, integer_lstm};
use crate::operators::control::scan_rows;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin_many("BIDIRECTIONAL_SEQUENCE_LSTM", Floats, |g, node| {
        both_ways(g, node, float_lstm::lstm, 39, [[1, 35, 40], [18, 37, 44]])
    }),
    builtin_many("BIDIRECTIONAL_SEQUENCE_RNN", Floats, |g, node| both_ways(g, node, rnn, 9, [[1, 4, 10], [5, 8, 11]])),
    builtin_many("LSTM", SIGNED, |g, node| {
        node.choice("kernel_type", &["FULL"])?;
        one_step(g, node, lstm, HIDDEN)
    })
    .limited("the full kernel; integers as in UNIDIRECTIONAL_SEQUENCE_LSTM"),
    builtin_many("RNN", Floats, |g, node| one_step(g, node, rnn, 4)),
    builtin_many("UNIDIRECTIONAL_SEQUENCE_LSTM", SIGNED, |g, node| {
        ensure!(!node.flag("diagonal_recurrent_tensors", false)?, "diagonal recurrent weights are not supported");
        one_way(g, node, lstm, HIDDEN)
    })
    .limited("for integers, four gates and tanh, with no peepholes, projection or layer normalization"),
    builtin_many("UNIDIRECTIONAL_SEQUENCE_RNN", Floats, |g, node| one_way(g, node, rnn, 4)),
];

/// A sequence `[steps, batch, depth]`, and the first of the node's inputs that are its weights.
#[derive(Clone, Copy)]
pub(super) struct Sequence {
    pub x: ValueId,
    pub weights: usize,
}

/// One pass of a cell.
pub(super) struct Pass {
    pub main: Sequence,
    pub auxiliary: Option<Sequence>,
    /// The first of the node's inputs that are the cell's variables.
    pub state: usize,
}

/// Gives the result for each step, and then the next values of its variables.
type Cell = fn(&mut Builder, &Node, &Pass) -> Result<Vec<ValueId>>;

impl Pass {
    fn forward(x: ValueId, state: usize) -> Self {
        Self { main: Sequence { x, weights: INPUT_WEIGHTS }, auxiliary: None, state }
    }

    /// The products of all steps with these of their sequences' weights, side by side.
    pub fn input_sums(&self, g: &mut Builder, node: &Node, matrices: std::ops::Range<usize>) -> Result<ValueId> {
        let mut product = |Sequence { x, weights }| {
            let [steps, batch, depth] = shape_of_rank(g, x)?;
            let rows = g.reshape(x, vec![&steps * &batch, depth])?;
            let sums = float_product(g, node, rows, &Vec::from_iter(matrices.clone().map(|n| weights + n)))?;
            Ok::<_, Refusal>(g.reshape(sums, vec![steps, batch, g[sums].shape[1].clone()])?)
        };
        let (sums, further) = (product(self.main)?, self.auxiliary.map(product).transpose()?);
        add_optional(g, sums, further)
    }

    /// Runs `step` on the variables, which it sees as a row for each sample, and on each step's sums.
    pub fn scan<const N: usize>(
        &self,
        g: &mut Builder,
        node: &Node,
        sums: ValueId,
        step: impl FnOnce(&mut Builder, &[ValueId], ValueId) -> Result<[ValueId; N]>,
    ) -> Result<Vec<ValueId>> {
        let (given, mut states) = ((0..N).map(|n| node.input(self.state + n)).collect::<Result<Vec<_>>>()?, Vec::new());
        let batch = g[sums].shape[1].fixed()?;
        for &state in &given {
            states.push(reshape(g, state, &[batch, g[state].elements() / batch.max(1)])?);
        }
        let mut results = scan_rows(g, &states, &[sums], |g, states, row| {
            step(g, states, row[0]).map(|next| [&next[..], &next[..1]].concat())
        })?;
        results.rotate_right(1);
        for (next, &old) in results[1..].iter_mut().zip(&given) {
            *next = g.reshape(*next, g[old].shape.clone())?;
        }
        Ok(results)
    }
}

/// A cell's activation: bounds, or else tanh.
#[derive(Clone, Copy)]
pub(super) struct Squashing(Option<Activation>);

impl Squashing {
    pub fn read(node: &Node, default: &str) -> Result<Self> {
        let is_tanh = node.get("fused_activation_function")?.unwrap_or(default).eq_ignore_ascii_case("TANH");
        Ok(Self(if is_tanh { None } else { Some(Activation::fused(node)?) }))
    }

    pub fn apply(self, x: Expr<'_>) -> Expr<'_> {
        self.0.map_or(x.tanh(), |bounds| bounds.apply(x))
    }
}

fn rnn(g: &mut Builder, node: &Node, pass: &Pass) -> Result<Vec<ValueId>> {
    let (sums, curve) = (pass.input_sums(g, node, 0..1)?, Squashing::read(node, "NONE")?);
    let sums = add_optional(g, sums, Some(node.input(pass.main.weights + 2)?))?;
    pass.scan(g, node, sums, |g, state, sums| {
        let from_hidden = float_product(g, node, state[0], &[pass.main.weights + 1])?;
        Ok([g.map([sums, from_hidden], |[a, b]| curve.apply(a + b))?])
    })
}

fn lstm(g: &mut Builder, node: &Node, pass: &Pass) -> Result<Vec<ValueId>> {
    if g[pass.main.x].ty.is_float() { float_lstm::lstm(g, node, pass) } else { integer_lstm(g, node, pass) }
}

/// From the node's order of axes to one that has time first, or back.
fn time_first(g: &mut Builder, node: &Node, x: ValueId) -> Result<ValueId> {
    shape_of_rank::<3>(g, x)?;
    if node.flag("time_major", false)? { Ok(x) } else { move_axis(g, x, 1, 0) }
}

fn one_step(g: &mut Builder, node: &Node, cell: Cell, state: usize) -> Result<Vec<ValueId>> {
    shape_of_rank::<2>(g, node.input(0)?)?;
    let x = unsqueeze(g, node.input(0)?, 0)?;
    let mut results = cell(g, node, &Pass::forward(x, state))?;
    results[0] = squeeze(g, results[0], &[0])?;
    Ok(results)
}

fn one_way(g: &mut Builder, node: &Node, cell: Cell, state: usize) -> Result<Vec<ValueId>> {
    let x = time_first(g, node, node.input(0)?)?;
    let mut results = cell(g, node, &Pass::forward(x, state))?;
    results[0] = time_first(g, node, results[0])?;
    Ok(results)
}

/// `second` is the input with a second sequence. Each way has the first inputs of its weights, of its variables, and
/// of its weights for that sequence. Without those, the way back reads the second sequence in place of the first.
fn both_ways(g: &mut Builder, node: &Node, cell: Cell, second: usize, ways: [[usize; 3]; 2]) -> Result<Vec<ValueId>> {
    // An input that is not used may be an empty tensor.
    let given = |g: &Builder, input: usize| node.optional(input).filter(|&x| g[x].elements() > 0);
    let is_linked = (ways[0][2]..node.input_count()).filter_map(|input| given(g, input)).count() > 0;
    let first = time_first(g, node, node.input(0)?)?;
    let second = given(g, second).map(|x| time_first(g, node, x)).transpose()?;
    let (mut outputs, mut states) = (Vec::new(), Vec::new());
    for ([weights, state, further], is_back) in ways.into_iter().zip([false, true]) {
        let turned = |g: &mut Builder, x| if is_back { reverse(g, x, 0) } else { Ok(x) };
        let main = Sequence { x: turned(g, second.filter(|_| is_back && !is_linked).unwrap_or(first))?, weights };
        let auxiliary = second.filter(|_| is_linked).map(|x| turned(g, x).map(|x| Sequence { x, weights: further }));
        let pass = Pass { main, auxiliary: auxiliary.transpose()?, state };
        let results = cell(g, node, &pass)?;
        let y = turned(g, results[0])?;
        outputs.push(time_first(g, node, y)?);
        states.extend(&results[1..]);
    }
    if node.flag("merge_outputs", false)? {
        outputs = vec![concat(g, &outputs, 2)?];
    }
    Ok([outputs, states].concat())
}
