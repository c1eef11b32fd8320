//! Loops and running reductions over time, whose carried values become states.

use super::rewriter::{Known, Result, Rewriter, needs_whole_signal};
use super::signal::{Pace, Signal};
use crate::simplify::identity_of;
use modelc_ir::{ElementType, Loop, Node, Op, Reduction, Scalar, Shape, Tensor, Trips, ValueId};

impl Rewriter<'_> {
    pub fn recurrence(&mut self, node: &Node) -> Result<Vec<Known>> {
        let (&Op::Loop(spec), [body]) = (&node.op, &node.blocks[..]) else { unreachable!("it is a loop") };
        let (initial, scanned) = node.inputs[usize::from(spec.trips == Trips::Input)..].split_at(spec.carried);
        let leads = |&input: &ValueId| match self.known(input) {
            Known::Signal(signal) => Some((input, signal)),
            _ => None,
        };
        let leader = scanned.iter().find_map(leads);
        let leader = match leader {
            Some(leader) if leader.1.axis > 0 => return self.loop_within_steps(node, spec, leader),
            Some((_, leader)) if leader.pace.outer == 1 => leader,
            _ => return Err(needs_whole_signal("carries the signal from one trip to the next")),
        };
        let pace = Pace { delay: leader.least_delay(), ..leader.pace };
        let rows = scanned.iter().map(|&input| self.along(input, 0, &pace)).collect::<Result<Vec<_>>>()?;
        let pace = Pace { delay: rows.iter().map(Signal::least_delay).max().unwrap_or(0), ..pace };
        let mut rows = rows.iter().map(|row| Ok(self.settled(row, pace.delay)?.value)).collect::<Result<Vec<_>>>()?;

        // A state that cannot start at its first value gets that at the signal's first step.
        let (mut states, mut late_starts) = (Vec::new(), Vec::new());
        for &first in initial {
            let first = self.plain(first)?;
            let at_once = self.constant(first).ok().filter(|_| pace.delay == 0);
            late_starts.push(at_once.is_none().then_some(first));
            let zeros = || Tensor::zeros(self.g[first].ty, self.g[first].extents());
            states.push(self.state(at_once.unwrap_or_else(zeros), "state")?);
        }
        let len = self.block_len(pace.rate);
        rows.push(self.step_numbers(pace.rate, pace.delay)?);
        let block = self.in_block(|this| {
            let params = this.copy_params(&body.params)?;
            let step = this.g.param(ElementType::I64, Shape::new())?;
            this.bind(body.params[0], Known::Plain(step));
            for ((&old, &carried), first) in body.params[1..].iter().zip(&params[1..]).zip(&late_starts) {
                let Some(first) = *first else { continue };
                let has_begun = this.g.map([step], |[step]| step.greater(0i64))?;
                let value =
                    this.g.map([has_begun, carried, first], |[has_begun, own, first]| has_begun.select(own, first))?;
                this.bind(old, Known::Plain(value));
            }
            this.copy_nodes(body)
        })?;
        self.g.origin = node.origin.clone();
        let count = Vec::from_iter((!len.is_constant()).then(|| self.g.size(&len)).transpose()?);
        let spec = Loop { trips: len.as_fixed().map_or(Trips::Input, Trips::Fixed), ..spec };
        let outputs = self.g.node(Op::Loop(spec), &[count, states.clone(), rows].concat(), None, vec![block])?;
        states.iter().zip(&outputs).for_each(|(&state, &next)| self.keep(state, next));

        let last = needs_whole_signal("gives its state after the last step")
            .help("keep only the outputs that have a time axis, with --output NAME");
        let stack = |&value: &ValueId| Signal { value, axis: 0, pace: pace.clone(), channels: None, border: None };
        let stacks = outputs[spec.carried..].iter().map(stack).map(Known::Signal);
        Ok(std::iter::repeat_n(Known::Failed(last.at(node)), spec.carried).chain(stacks).collect())
    }

    /// A loop over another axis, such as frequency, to which the steps are a batch.
    fn loop_within_steps(&mut self, node: &Node, spec: Loop, (led, leader): (ValueId, Signal)) -> Result<Vec<Known>> {
        let (old, body) = (&self.whole.graph, &node.blocks[0]);
        let Trips::Fixed(_) = spec.trips else { return Err(needs_whole_signal("computes with the signal's length")) };
        let time = &old[led].shape[leader.axis];
        let pace = Pace { delay: leader.least_delay(), ..leader.pace.clone() };
        let mut operands = Vec::new();
        for (place, &input) in node.inputs.iter().enumerate() {
            let is_scanned = usize::from(place >= spec.carried);
            let axis = match self.known(input) {
                Known::Signal(signal) if signal.axis >= is_scanned => Some(signal.axis - is_scanned),
                _ => old[input].shape.iter().skip(is_scanned).position(|dim| dim == time),
            };
            operands.push(match axis {
                Some(axis) => Known::Signal(self.along(input, axis + is_scanned, &pace)?),
                None => Known::Plain(self.plain(input)?),
            });
        }
        let delay = |operand: &Known| if let Known::Signal(signal) = operand { signal.least_delay() } else { 0 };
        let pace = Pace { delay: operands.iter().map(delay).max().unwrap_or(0), ..pace };
        let mut inputs = Vec::new();
        for operand in &mut operands {
            if let Known::Signal(signal) = operand {
                *signal = self.settled(signal, pace.delay)?;
            }
            inputs.extend(operand.value());
        }
        let mut results = Vec::new();
        let block = self.in_block(|this| {
            this.copy_params(&body.params[..1])?;
            for (place, (&param, (operand, &input))) in
                body.params[1..].iter().zip(operands.iter().zip(&inputs)).enumerate()
            {
                let is_scanned = usize::from(place >= spec.carried);
                let value = this.g.param(this.g[input].ty, this.g[input].shape[is_scanned..].into())?;
                let known = match operand {
                    Known::Signal(own) => Known::Signal(Signal {
                        axis: own.axis - is_scanned,
                        channels: None,
                        ..own.with(value, own.pace.clone())
                    }),
                    _ => Known::Plain(value),
                };
                this.bind(param, known);
            }
            body.nodes.iter().try_for_each(|inner| this.visit(inner))?;
            results = body.results.iter().map(|&result| this.known(result)).collect();
            let value = |(&result, known): (&ValueId, &Known)| match known {
                Known::Signal(own) if own.border.is_none() && own.pace.delay == pace.delay => Ok(own.value),
                _ => this.plain(result),
            };
            body.results.iter().zip(&results).map(value).collect()
        })?;
        self.g.origin = node.origin.clone();
        let outputs = self.g.node(node.op.clone(), &inputs, None, vec![block])?;
        let output = |(place, (value, result)): (usize, (ValueId, Known))| match result {
            Known::Signal(own) => Known::Signal(Signal {
                value,
                axis: own.axis + usize::from(place >= spec.carried),
                channels: None,
                ..own
            }),
            _ => Known::Plain(value),
        };
        Ok(outputs.into_iter().zip(results).enumerate().map(output).collect())
    }

    /// The total so far goes in front of the block, so that the additions keep their order.
    pub fn accumulate(&mut self, reduction: Reduction, signal: Signal) -> Result<Signal> {
        let signal = self.settled(&signal, 0)?;
        let (axis, len) = (signal.axis, self.block_len(signal.pace.rate));
        let (nothing, mut dims): (Scalar, _) =
            (identity_of(reduction, self.g[signal.value].ty), self.g[signal.value].extents());
        dims[axis] = 1;
        let block = self.masked(&signal, Some(0), None, &Tensor::scalar(nothing))?;
        let state = self.state(Tensor::from_fn(nothing.ty(), dims, |_| nothing), "total")?;
        let all = self.g.op(Op::Concat { axis }, &[state, block])?;
        let totals = self.g.op(Op::Scan { reduction, axis }, &[all])?;
        let next = self.g.slice(totals, axis, &len, 1, 1)?;
        self.keep(state, next);
        Ok(signal.with(self.g.slice(totals, axis, 1, len, 1)?, signal.pace.clone()))
    }
}
