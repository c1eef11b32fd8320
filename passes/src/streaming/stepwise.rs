//! Nodes that treat each step by itself. They only need their operands to have one delay.

use super::rewriter::{Known, Result, Rewriter, needs_whole_signal, refuse};
use super::signal::{Border, Fill, Pace, Signal};
use modelc_ir::{Builder, Dim, ElementType, Formula, Node, Op, Scalar, Shape, Term, ValueId, WindowAxis};

impl Rewriter<'_> {
    /// The axis of the input at this place that the node carries over, untouched, to this axis of its result.
    pub fn operand_axis(&self, node: &Node, place: usize, axis: usize) -> Option<usize> {
        let (from, to) = (&self.whole.graph[node.inputs[place]].shape, &self.whole.graph[node.outputs[0]].shape);
        let (aligned, same) = ((axis + from.len()).checked_sub(to.len()), |holds: bool| holds.then_some(axis));
        let found = match &node.op {
            Op::Map { .. } | Op::Broadcast { .. } => aligned,
            Op::Transpose { axes } => Some(axes[axis]),
            Op::Reduce { axes, .. } => same(!axes.contains(&axis)),
            Op::ArgExtreme { axis: own, .. }
            | Op::Scan { axis: own, .. }
            | Op::Softmax { axis: own }
            | Op::Normalize { axis: own, .. }
            | Op::Concat { axis: own } => same(axis != *own),
            Op::TopK { .. } => same(axis + 1 < to.len()),
            Op::Pad { before, after } => same(place == 0 && before[axis] + after[axis] == 0),
            Op::Slice { starts, steps, .. } => same(starts[axis] == 0 && steps[axis] == 1),
            Op::MatMul => aligned.filter(|_| axis + 2 < to.len() || axis + 2 == to.len() + place),
            Op::Conv { window, .. } | Op::Pool { window, .. } => {
                same(place == 0 && (axis == 0 || axis >= 2 && window[axis - 2] == WindowAxis::POINT))
            }
            &Op::Gather { axis: picked } => match (place, self.whole.graph[node.inputs[1]].rank()) {
                (0, _) if axis < picked => Some(axis),
                (0, indices) => (axis >= picked + indices).then(|| axis + 1 - indices),
                (_, indices) => axis.checked_sub(picked).filter(|&own| own < indices),
            },
            Op::Scatter { .. } => same(axis > 0 && place != 1),
            Op::Reshape { .. } | Op::Repack { .. } => (0..from.len()).find(|&own| {
                from[own] == to[axis] && Dim::product(&from[..own]) == Dim::product(&to[..axis]) && from[own] != 1
            }),
            _ => None,
        };
        found.filter(|&own| from[own] == to[axis])
    }

    pub fn result_axis(&self, node: &Node, place: usize, axis: usize) -> Option<usize> {
        (0..self.whole.graph[node.outputs[0]].rank()).find(|&own| self.operand_axis(node, place, own) == Some(axis))
    }

    /// `axis` is the result's. `given` stands for one input, and `pace` is for operands that are no signals yet.
    pub fn stepwise(
        &mut self,
        node: &Node,
        axis: usize,
        given: Option<(usize, Signal)>,
        pace: &Pace,
    ) -> Result<Vec<Signal>> {
        let formula = if let Op::Map { formula, .. } = &node.op { Some(formula) } else { None };
        let counts_steps =
            formula.is_some_and(|formula| formula.terms().iter().any(|(term, _)| *term == Term::Position(axis)));
        let latest = |delay: i64, &input: &ValueId| match self.known(input) {
            Known::Signal(signal) => delay.max(signal.least_delay()),
            _ => delay,
        };
        let pace = Pace { delay: node.inputs.iter().fold(pace.delay.max(0), latest), ..pace.clone() };
        let (mut inputs, mut signals) = (Vec::new(), Vec::new());
        for (place, &input) in node.inputs.iter().enumerate() {
            let signal = match (given.as_ref().filter(|given| given.0 == place), self.operand_axis(node, place, axis)) {
                (Some((_, signal)), _) => signal.clone(),
                _ if formula.is_some_and(|formula| !formula.reads(place)) => {
                    inputs.push(self.g.scalar(Scalar::zero(self.whole.graph[input].ty)));
                    continue;
                }
                (_, Some(own)) => self.along(input, own, &pace)?,
                _ => {
                    inputs.push(self.plain(input)?);
                    continue;
                }
            };
            inputs.push(signal.value);
            signals.push((place, signal));
        }
        self.g.origin = node.origin.clone();
        let channels = self.channels_after(node, axis, &signals);
        let may_fail = formula.is_some_and(Formula::can_fail) || matches!(node.op, Op::Gather { .. });
        let is_index = |place: usize| may_fail && (formula.is_some() || place == 1);
        let whole = self.whole;
        let build = |g: &mut Builder, inputs: &[ValueId], steps: Dim| -> Result<Vec<ValueId>> {
            let op = resized(&node.op, block_shape(&whole.graph[node.outputs[0]].shape, axis, steps)?);
            Ok(g.node(op, inputs, None, Vec::new())?)
        };
        if let [(place, signal), others @ ..] = &signals[..]
            && others.iter().all(|(_, other)| other == signal)
            && !counts_steps
            && !is_index(*place)
            && node.outputs.len() == 1
        {
            let result = self.each_step(signal, |g, x, steps| {
                let mut inputs = inputs.clone();
                signals.iter().for_each(|(place, _)| inputs[*place] = x);
                Ok(build(g, &inputs, steps)?[0])
            })?;
            return Ok(vec![Signal { axis, channels, ..result }]);
        }

        let delay = signals.iter().map(|(_, signal)| signal.least_delay()).max().unwrap_or(pace.delay);
        let pace = Pace { delay, ..signals.first().map_or(pace, |(_, first)| first.pace.clone()) };
        for (place, signal) in &signals {
            if (signal.pace.rate, signal.pace.outer) != (pace.rate, pace.outer) {
                return Err(refuse("its operands go by at different rates")
                    .help("give each streamed input the steps that it has in one block"));
            }
            let mut signal = self.settled(signal, delay)?;
            if is_index(*place) {
                let (apart, shape) = (self.apart(&signal)?, self.g[signal.value].shape.clone());
                let zeroed = self.zeroed_outside(&apart)?;
                signal.value = self.g.reshape(zeroed, shape)?;
            }
            inputs[*place] = signal.value;
        }
        let steps = self.block_len(pace.rate) * pace.outer;
        let outputs = match formula.filter(|_| counts_steps) {
            Some(_) if pace.outer > 1 => return Err(needs_whole_signal("counts the steps of several signals")),
            Some(formula) => {
                inputs.push(self.first_step(pace.rate, delay)?);
                let shape = block_shape(&whole.graph[node.outputs[0]].shape, axis, steps)?;
                vec![self.g.op(Op::Map { formula: counted_from(formula, axis, inputs.len() - 1)?, shape }, &inputs)?]
            }
            None => build(&mut self.g, &inputs, steps)?,
        };
        let signal = |value| Signal { value, axis, pace: pace.clone(), channels, border: None };
        Ok(outputs.into_iter().map(signal).collect())
    }

    /// Applies work to the block, and to what fills its border. `work` gets the size of the time axis.
    pub fn each_step(
        &mut self,
        signal: &Signal,
        work: impl Fn(&mut Builder, ValueId, Dim) -> Result<ValueId>,
    ) -> Result<Signal> {
        let mut signal = signal.clone();
        if let Some(Border { fill: Fill::Constant(fill), .. }) = &mut signal.border {
            let (constant, shape) = (self.g.constant(fill.clone()), self.g[signal.value].shape.clone());
            let step = self.g.broadcast(constant, block_shape(&shape, signal.axis, Dim::ONE)?)?;
            let step = work(&mut self.g, step, Dim::ONE)?;
            match self.folder.value(&self.g, step) {
                Ok(Some(step)) => *fill = step.uniform().map_or(step, modelc_ir::Tensor::scalar),
                _ => signal = self.settled(&signal, 0)?,
            }
        }
        let steps = self.block_len(signal.pace.rate) * signal.pace.outer;
        Ok(Signal { value: work(&mut self.g, signal.value, steps)?, ..signal })
    }

    fn channels_after(&self, node: &Node, axis: usize, signals: &[(usize, Signal)]) -> Option<usize> {
        let rank = self.whole.graph[node.outputs[0]].rank();
        let follow = |(place, signal): &(usize, Signal)| match node.op {
            Op::Reshape { .. } | Op::Repack { .. } => self.channels_after_reshape(node, signal),
            Op::Concat { .. } | Op::Slice { .. } | Op::Pad { .. } => signal.channels,
            _ => self.result_axis(node, *place, signal.channels?),
        };
        let channels = match node.op {
            Op::Conv { .. } | Op::Pool { .. } => Some(1),
            Op::MatMul => Some(rank - 1),
            _ => signals.iter().find_map(follow),
        };
        channels.filter(|&channels| channels != axis)
    }
}

/// A shape of the whole, with so many steps.
pub(super) fn block_shape(whole: &[Dim], axis: usize, steps: Dim) -> Result<Shape> {
    if whole.iter().enumerate().any(|(other, dim)| other != axis && !dim.is_constant()) {
        return Err(needs_whole_signal("relates each step to every other"));
    }
    Ok([&whole[..axis], &[steps], &whole[axis + 1..]].concat())
}

/// The same primitive, for a result of this shape.
pub(super) fn resized(op: &Op, shape: Shape) -> Op {
    match op.clone() {
        Op::Map { formula, .. } => Op::Map { formula, shape },
        Op::Broadcast { .. } => Op::Broadcast { shape },
        Op::Reshape { .. } | Op::Repack { .. } => Op::Reshape { shape },
        Op::Slice { starts, steps, .. } => Op::Slice { starts, steps, shape },
        op => op,
    }
}

/// With positions along the axis counted from the value of a further input.
fn counted_from(formula: &Formula, axis: usize, input: usize) -> Result<Formula> {
    Ok(Formula::build(|scope| {
        let step = scope.position(axis) + scope.input(input, ElementType::I64);
        scope.inline(formula, |term, _, _| (term == Term::Position(axis)).then_some(step))
    })?)
}
