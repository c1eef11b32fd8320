//! Goes through the nodes in order, and keeps what each value has become.

use super::Obstacle;
use super::history::Recalled;
use super::signal::{Pace, Signal};
use super::whole::Whole;
use modelc_eval::Folder;
use modelc_ir::{Block, Builder, Dim, Node, Op, Role, State, Tensor, ValueId, greatest_common_divisor};
use std::collections::HashMap;

#[derive(Clone, Debug)]
pub(super) enum Stop {
    /// The rewrite starts again, with a grain that is so many times as large.
    Grain(usize),
    Refused(Vec<Obstacle>),
}

pub(super) type Result<T> = std::result::Result<T, Stop>;

impl From<modelc_ir::Error> for Stop {
    fn from(error: modelc_ir::Error) -> Self {
        Self::Refused(vec![error.into()])
    }
}

impl From<modelc_eval::Error> for Stop {
    fn from(error: modelc_eval::Error) -> Self {
        refuse(error.to_string())
    }
}

pub(super) fn refuse(what: impl Into<String>) -> Stop {
    modelc_ir::Error(what.into()).into()
}

impl Stop {
    pub fn help(mut self, help: impl Into<String>) -> Self {
        if let Self::Refused(obstacles) = &mut self {
            obstacles[0].help = Some(help.into());
        }
        self
    }

    /// Names the node, where none further up is to blame.
    pub fn at(mut self, node: &Node) -> Self {
        if let Self::Refused(obstacles) = &mut self {
            let name = || node.origin.0.first().map_or(String::new(), |name| name.to_string());
            obstacles.iter_mut().for_each(|obstacle| _ = obstacle.node.get_or_insert_with(name));
        }
        self
    }
}

pub(super) fn needs_whole_signal(why: &str) -> Stop {
    refuse(format!("it needs the whole signal, since it {why}"))
        .help("stream the layers before it, with --output TENSOR, or train a causal form of the layer")
}

/// A primitive's one result, now.
pub(super) fn apply(op: Op, inputs: &[Tensor]) -> Result<Tensor> {
    Ok(modelc_eval::apply(&op, inputs)?.remove(0))
}

/// Asks for a larger grain unless `divisor` divides the rate.
pub(super) fn divide(rate: usize, divisor: usize) -> Result<usize> {
    match divisor / greatest_common_divisor(rate, divisor) {
        1 => Ok(rate / divisor),
        factor => Err(Stop::Grain(factor)),
    }
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "nearly all that is known is a signal")]
pub(super) enum Known {
    /// No signal has a part in it, and it has one size.
    Plain(ValueId),
    /// No signal has a part in it, but the length has. Its reader decides what becomes of it.
    Sized,
    Signal(Signal),
    /// Attention's scores or weights, which have two time axes. The product with the values rewrites them.
    Pairs,
    /// It counts only if an output needs it.
    Failed(Stop),
}

impl Known {
    pub fn value(&self) -> Option<ValueId> {
        match *self {
            Self::Plain(value) | Self::Signal(Signal { value, .. }) => Some(value),
            _ => None,
        }
    }
}

pub(super) struct Rewriter<'a> {
    pub whole: &'a Whole,
    pub g: Builder,
    pub grain: usize,
    /// The leading input's steps in a block.
    pub steps: Dim,
    /// The grains of the largest block. Every size of a list has the same states.
    pub most: usize,
    /// The grains of the block that the form of those states is chosen for.
    pub usual: usize,
    /// Whether something in front of the signal depends on its length, and was taken at whole grains.
    pub needs_whole_grains: bool,
    /// The grains that the longest history holds.
    pub memory: usize,
    /// The steps in the widest window of attention so far.
    pub attended: usize,
    pub notes: Vec<String>,
    /// The rank-0 clock and length, once the ports are there.
    pub clock: ValueId,
    pub end: ValueId,
    pub folder: Folder,
    pub states: Vec<State>,
    pub next_states: Vec<ValueId>,
    pub recalled: Recalled,
    pub adopted: HashMap<(ValueId, usize, Pace), Signal>,
    pub overruns: HashMap<(Dim, usize), i64>,
    /// Of values that are being adopted, each for the next.
    pub nesting: usize,
    is_in_block: bool,
    known: Vec<Option<Known>>,
}

impl<'a> Rewriter<'a> {
    pub fn new(whole: &'a Whole, grain: usize, steps: Dim, [least, most]: [usize; 2]) -> Self {
        Self {
            whole,
            g: Builder::default(),
            grain,
            steps,
            most,
            usual: (least * most).isqrt(),
            needs_whole_grains: false,
            memory: 0,
            attended: 0,
            notes: Vec::new(),
            clock: ValueId(0),
            end: ValueId(0),
            folder: Folder::new(whole.graph.weight_elements),
            states: Vec::new(),
            next_states: Vec::new(),
            recalled: Recalled::new(),
            adopted: HashMap::new(),
            overruns: HashMap::new(),
            nesting: 0,
            is_in_block: false,
            known: vec![None; whole.graph.values.len()],
        }
    }

    /// The steps in a block of a signal with this rate.
    pub fn block_len(&self, rate: usize) -> Dim {
        self.steps.div_floor(self.grain) * rate
    }

    pub fn known(&mut self, value: ValueId) -> Known {
        let old = &self.whole.graph[value];
        let constant = || {
            let new = self.g.constant(old.constant.clone().expect("all else is known before it is read"));
            self.g[new] = old.clone();
            Known::Plain(new)
        };
        self.known[value.index()].get_or_insert_with(constant).clone()
    }

    /// Of the signals so far.
    pub fn paces(&self) -> impl Iterator<Item = &Pace> {
        self.known.iter().filter_map(|known| if let Some(Known::Signal(own)) = known { Some(&own.pace) } else { None })
    }

    pub fn bind(&mut self, value: ValueId, known: Known) {
        if let Some(new) = known.value()
            && self.g[new].name.is_none()
        {
            let old = &self.whole.graph[value];
            (self.g[new].name, self.g[new].quantization) = (old.name.clone(), old.quantization.clone());
        }
        self.known[value.index()] = Some(known);
    }

    /// An operand that has no time axis.
    pub fn plain(&mut self, value: ValueId) -> Result<ValueId> {
        match self.known(value) {
            Known::Plain(new) => Ok(new),
            Known::Failed(stop) => Err(stop),
            Known::Sized => Err(needs_whole_signal("computes with the signal's length")),
            Known::Signal(_) | Known::Pairs => Err(needs_whole_signal("relates each step to every other")),
        }
    }

    /// A new state. It stays as it is unless [`Self::keep`] gives it a next value.
    pub fn state(&mut self, initial: Tensor, purpose: &str) -> Result<ValueId> {
        if self.is_in_block {
            return Err(refuse("it reads earlier steps from inside a loop over another axis"));
        }
        let state = self.g.param(initial.ty(), modelc_ir::shape_of(initial.dims()))?;
        self.g[state].role = Role::State;
        let layer = self.g.origin.0.first().map_or("output".into(), |name| name.to_string());
        let name = format!("{layer} {purpose} {}", self.states.len());
        let is_zero = !initial.is_trained() && initial.bytes().iter().all(|&byte| byte == 0);
        self.states.push(State { name, initial: (!is_zero).then_some(initial) });
        self.next_states.push(state);
        Ok(state)
    }

    pub fn keep(&mut self, state: ValueId, next: ValueId) {
        let place = self.next_states.iter().rposition(|&other| other == state).expect("it is a state");
        self.next_states[place] = next;
    }

    pub fn visit(&mut self, node: &Node) -> Result<()> {
        self.g.origin = node.origin.clone();
        match self.rewritten(node).map_err(|stop| stop.at(node)) {
            Ok(results) => node.outputs.iter().zip(results).for_each(|(&old, new)| self.bind(old, new)),
            Err(stop @ Stop::Refused(_)) => {
                node.outputs.iter().for_each(|&old| self.bind(old, Known::Failed(stop.clone())))
            }
            Err(grain) => return Err(grain),
        }
        Ok(())
    }

    fn rewritten(&mut self, node: &Node) -> Result<Vec<Known>> {
        let read = Vec::from_iter(node.reads().into_iter().map(|value| self.known(value)));
        let all = |known: Known| Ok(vec![known; node.outputs.len()]);
        if let Some(signal) = self.mirror_padding(node)? {
            return all(Known::Signal(signal));
        }
        if let Some(signal) = self.splice(node)? {
            return all(Known::Signal(signal));
        }
        if let Some(failed) = read.iter().find(|known| matches!(known, Known::Failed(_))) {
            return all(failed.clone());
        }
        if read.iter().any(|known| matches!(known, Known::Pairs)) || self.makes_pairs(node, &read) {
            return all(self.with_pairs(node, &read)?);
        }
        let signal = |(place, known): (usize, &Known)| match known {
            Known::Signal(signal) => Some((place, signal.clone())),
            _ => None,
        };
        match read.iter().enumerate().find_map(signal) {
            Some((place, _)) if place >= node.inputs.len() => {
                Err(refuse("its branch or its body reads the signal as a whole"))
            }
            Some(_) if matches!(node.op, Op::Loop(_)) => self.recurrence(node),
            Some((place, signal)) => Ok(self.over_time(node, place, signal)?.into_iter().map(Known::Signal).collect()),
            None if read.iter().any(|known| matches!(known, Known::Sized)) || self.has_sizes(node) => all(Known::Sized),
            None => Ok(self.copy(node)?.into_iter().map(Known::Plain).collect()),
        }
    }

    /// `signal` stands for the input at this place.
    pub fn over_time(&mut self, node: &Node, place: usize, signal: Signal) -> Result<Vec<Signal>> {
        if let Some(axis) = self.result_axis(node, place, signal.axis) {
            return self.stepwise(node, axis, Some((place, signal.clone())), &signal.pace);
        }
        let reshapes = matches!(node.op, Op::Reshape { .. } | Op::Repack { .. } | Op::Scatter { .. });
        if signal.pace.outer > 1 && !reshapes {
            return Err(refuse("it works along an axis in which several signals lie end to end"));
        }
        let result = match (&node.op, place) {
            (Op::Reshape { .. } | Op::Repack { .. }, _) => self.regroup(node, signal),
            (Op::Conv { .. } | Op::Pool { .. }, 0) if signal.axis >= 2 => self.slide(node, signal),
            (Op::Pad { .. }, 0) => self.pad(node, signal),
            (Op::Slice { .. }, _) => self.slice(node, signal),
            (Op::Concat { .. }, _) => self.extend(node, place, signal),
            (Op::Gather { .. }, 0) => self.gather(node, signal),
            (Op::Scatter { .. }, 2) => self.overlap_add(node, signal),
            (&Op::Scan { reduction, .. }, _) => self.accumulate(reduction, signal),
            (Op::Reduce { .. } | Op::ArgExtreme { .. }, _) => Err(needs_whole_signal("reduces over time")),
            (Op::Normalize { .. } | Op::Softmax { .. }, _) => Err(needs_whole_signal("normalises over time")),
            (Op::MatMul | Op::Conv { .. }, _) => Err(needs_whole_signal("sums over time")),
            (Op::TopK { .. }, _) => Err(needs_whole_signal("sorts over time")),
            (Op::Extern(_), _) => Err(refuse("what your operator needs of the signal is unknown")),
            _ => Err(needs_whole_signal("does not work step by step")),
        };
        Ok(vec![result?])
    }

    fn has_sizes(&self, node: &Node) -> bool {
        let mut has_sizes = false;
        Block { nodes: vec![node.clone()], ..Block::default() }.walk(&mut |node| {
            has_sizes |= node.outputs.iter().any(|&output| self.whole.graph[output].is_open())
                || matches!(node.op, Op::Size(_) | Op::Measure(_))
                || matches!(&node.op, Op::Slice { starts, .. } if !starts.iter().all(Dim::is_constant));
        });
        has_sizes
    }

    /// The same node, where nothing that it reads has a time axis.
    fn copy(&mut self, node: &Node) -> Result<Vec<ValueId>> {
        let inputs = node.inputs.iter().map(|&input| self.plain(input)).collect::<Result<Vec<_>>>()?;
        let mut blocks = Vec::new();
        for block in &node.blocks {
            blocks.push(self.in_block(|this| {
                this.copy_params(&block.params)?;
                this.copy_nodes(block)
            })?);
        }
        self.g.origin = node.origin.clone();
        Ok(self.g.node(node.op.clone(), &inputs, None, blocks)?)
    }

    pub fn in_block(&mut self, fill: impl FnOnce(&mut Self) -> Result<Vec<ValueId>>) -> Result<Block> {
        let outside = (self.is_in_block, self.recalled.clone(), self.adopted.clone());
        self.g.open_block();
        self.is_in_block = true;
        let results = fill(self);
        (self.is_in_block, self.recalled, self.adopted) = outside;
        let block = self.g.close_block(results.clone().unwrap_or_default());
        results.and(Ok(block))
    }

    pub fn copy_params(&mut self, params: &[ValueId]) -> Result<Vec<ValueId>> {
        let copy = |&old: &ValueId| {
            let new = self.g.param(self.whole.graph[old].ty, self.whole.graph[old].shape.clone())?;
            self.bind(old, Known::Plain(new));
            Ok(new)
        };
        params.iter().map(copy).collect()
    }

    /// Into the open block. Gives the results.
    pub fn copy_nodes(&mut self, block: &Block) -> Result<Vec<ValueId>> {
        for node in &block.nodes {
            if self.has_sizes(node) {
                return Err(refuse("a size inside it is left to run time"));
            }
            let copies = self.copy(node)?;
            node.outputs.iter().zip(copies).for_each(|(&old, new)| self.bind(old, Known::Plain(new)));
        }
        block.results.iter().map(|&result| self.plain(result)).collect()
    }
}
