//! Makes signals of the operands that run along time though no streamed input decides them: a pool's divisors, the
//! weights of an interpolation, positions, or a speaker's vector that is repeated at every step.

use super::history::inverse;
use super::patterns::{Cycle, Rows};
use super::rewriter::{Known, Result, Rewriter, Stop, divide, needs_whole_signal, refuse};
use super::signal::{Pace, Signal, floor_mod};
use super::whole::at;
use modelc_ir::{ElementType, Node, Op, Tensor, ValueId};

/// Such operands are a few nodes deep, and are followed by recursion.
const MOST_NESTING: usize = 64;
/// A table shows its pattern in so many elements, and no fewer steps.
const PROBED_ELEMENTS: usize = 1 << 12;
pub(super) const PROBED_STEPS: usize = 64;
/// Strides divide it.
const MANY_GRAINS: usize = 720_720 << 8;

/// A value at some length of signal.
pub(super) struct Probe {
    pub length: usize,
    pub tensor: Tensor,
}

impl Rewriter<'_> {
    /// The value as a signal along this axis. If it is not one yet, it gets this pace where it can.
    pub fn along(&mut self, value: ValueId, axis: usize, pace: &Pace) -> Result<Signal> {
        match self.known(value) {
            Known::Signal(signal) if signal.axis == axis => return Ok(signal),
            Known::Failed(stop) => return Err(stop),
            Known::Signal(_) | Known::Pairs => return Err(needs_whole_signal("relates each step to every other")),
            Known::Plain(_) | Known::Sized => {}
        }
        let key = (value, axis, pace.clone());
        if let Some(known) = self.adopted.get(&key) {
            return Ok(known.clone());
        }
        if self.nesting == MOST_NESTING {
            return Err(refuse(format!("more than {MOST_NESTING} nodes lie between it and the length or an input")));
        }
        let origin = self.g.origin.clone();
        self.nesting += 1;
        let signal = self.adopt(value, axis, pace);
        (self.nesting, self.g.origin) = (self.nesting - 1, origin);
        self.adopted.insert(key, signal.clone()?);
        signal
    }

    fn adopt(&mut self, value: ValueId, axis: usize, pace: &Pace) -> Result<Signal> {
        let (whole, mut why) = (self.whole, None);
        let (producer, ancestry) = (whole.producer(value), whole.ancestry(&[value], &[]));
        let repeats =
            |node: &Node| matches!(node.op, Op::Broadcast { .. }) && self.operand_axis(node, 0, axis).is_none();
        let has = |is_it: fn(&Op) -> bool| ancestry.iter().flatten().any(|node| is_it(&node.op));
        // Formulas stay exact for ever, but one that reads the length has to be tried out.
        // So has what follows from a mask, such as whether a query sees any key.
        let is_table = whole.fixed.is_some()
            || self.attended > 0 && self.most_time_axes(value) > 1
            || has(|op| matches!(op, Op::Size(_))) && !has(|op| matches!(op, Op::Pool { .. } | Op::Conv { .. }));
        if is_table && ancestry.is_some() && !producer.is_some_and(repeats) {
            match self.table(value, axis, pace) {
                Err(stop @ Stop::Refused(_)) if whole.fixed.is_none() => why = Some(stop),
                done => return done,
            }
        }
        let Some(node) = producer else {
            let input = whole.graph.inputs().iter().position(|&input| input == value);
            let name = input.map_or("", |input| &whole.graph.input_names[input]);
            return Err(refuse(format!("input {name:?} runs along time, and is not streamed"))
                .help(format!("add {}:{axis}=N", modelc_ir::shell_option("--stream", name))));
        };
        let followed = self.follow(node, axis, pace).map(|mut signals| {
            signals.swap_remove(node.outputs.iter().position(|&output| output == value).unwrap_or(0))
        });
        followed.map_err(|stop| if let Stop::Grain(_) = stop { stop } else { why.unwrap_or(stop).at(node) })
    }

    /// Makes signals of the node's operands, and goes on as with any others.
    fn follow(&mut self, node: &Node, axis: usize, pace: &Pace) -> Result<Vec<Signal>> {
        let (whole, places) = (self.whole, 0..node.inputs.len());
        if matches!(node.op, Op::Map { .. } | Op::Broadcast { .. })
            || places.clone().any(|place| self.operand_axis(node, place, axis).is_some())
        {
            return self.stepwise(node, axis, None, pace);
        }
        let longest = places.rev().max_by_key(|&place| whole.graph[node.inputs[place]].elements());
        let place = match node.op {
            Op::Scatter { .. } => 2,
            Op::Concat { .. } => longest.unwrap_or(0),
            _ => 0,
        };
        let input = *node.inputs.get(place).ok_or_else(|| needs_whole_signal("computes with the signal's length"))?;
        let shape = &whole.graph[input].shape;
        let (own, rate, len) = match (shape.iter().position(|dim| !dim.is_constant()), &node.op, whole.fixed) {
            (Some(own), ..) => {
                let len = whole.in_length(&shape[own])?;
                let [near, far] = [1, 2].map(|times| at(&len, times * MANY_GRAINS * self.grain));
                (own, divide((far - near).max(1) as usize, MANY_GRAINS)?, len)
            }
            (None, Op::Slice { starts, steps, .. }, None) if starts[axis].is_constant() && steps[axis] == 1 => {
                return Ok(vec![self.first_rows(node, axis, pace)?]);
            }
            (None, Op::Conv { window, .. } | Op::Pool { window, .. }, Some(_)) if axis >= 2 => {
                let rate = pace.rate * window[axis - 2].stride;
                (axis, rate, self.result_len(&shape[axis], pace, rate, 1)?)
            }
            (None, Op::Pad { .. } | Op::Slice { .. }, Some(_)) => {
                (axis, pace.rate, self.result_len(&shape[axis], pace, pace.rate, 1)?)
            }
            _ => return Err(needs_whole_signal("stretches a tensor to the signal's length")),
        };
        let signal = self.along(input, own, &Pace { rate, delay: 0, len, outer: 1 })?;
        self.g.origin = node.origin.clone();
        self.over_time(node, place, signal)
    }

    /// As many rows of a constant as the signal has steps.
    fn first_rows(&mut self, node: &Node, axis: usize, pace: &Pace) -> Result<Signal> {
        let Op::Slice { starts, steps, mut shape } = node.op.clone() else { unreachable!("it is a slice") };
        let table = self.plain(node.inputs[0])?;
        shape[axis] = &self.g[table].shape[axis] - &starts[axis];
        let rows = self.g.op(Op::Slice { starts, steps, shape }, &[table])?;
        self.looked_up(rows, axis, pace)
    }

    /// A table that has no pattern ends, and the stream with it.
    fn looked_up(&mut self, table: ValueId, axis: usize, pace: &Pace) -> Result<Signal> {
        let (steps, rows) = (self.step_numbers(pace.rate, pace.delay)?, self.g[table].shape[axis].extent());
        let steps = Signal { value: steps, axis: 0, pace: pace.clone(), channels: None, border: None };
        let places = self.zeroed_outside(&steps)?;
        let (layer, most) = (self.g.origin.to_string(), rows * self.grain / pace.rate);
        self.notes.push(format!(
            "node {layer:?} reads a table of {rows} steps, so a run fails after about {most} steps of a signal"
        ));
        Ok(Signal { value: self.g.op(Op::Gather { axis }, &[table, places])?, axis, ..steps })
    }

    /// The value at the first length that `is_enough`, at a greater one, and then at some that are not whole grains.
    pub fn probes(&self, value: ValueId, is_enough: impl Fn(&[usize]) -> bool) -> Result<Vec<Probe>> {
        let (whole, grain) = (self.whole, self.grain);
        let first = whole.probe_length(value, grain, is_enough)?;
        let mut lengths = vec![first];
        if whole.fixed.is_none() {
            lengths.push(whole.taken_from(first + first / 2 + grain, grain));
            let odd = [1, grain / 2, grain / 3, grain - 1].into_iter().filter(|more| more % grain != 0);
            let odd = std::collections::BTreeSet::from_iter(odd.map(|more| first + more));
            lengths.extend(odd.into_iter().filter(|&length| whole.takes(length)));
        }
        lengths.into_iter().map(|length| Ok(Probe { length, tensor: whole.evaluate(value, length)? })).collect()
    }

    /// Whether what the first probe showed holds for the second. If it fails for a later one, signals are whole grains.
    pub fn holds_for(&mut self, probes: &[Probe], holds: impl Fn(&Probe) -> bool) -> bool {
        let holds_at_grains = probes.get(1).is_none_or(&holds);
        self.needs_whole_grains |= holds_at_grains && !probes.iter().skip(2).all(holds);
        holds_at_grains
    }

    fn table(&mut self, value: ValueId, axis: usize, pace: &Pace) -> Result<Signal> {
        let time_axes = self.most_time_axes(value);
        let least = PROBED_STEPS + if time_axes > 1 { 2 * self.attended } else { 0 };
        let is_enough = |dims: &[usize]| dims[axis] >= least && dims[axis].saturating_pow(time_axes) >= PROBED_ELEMENTS;
        let probes = self.probes(value, is_enough)?;
        let (rows, rank) = (Rows::of(&probes[0].tensor, axis), probes[0].tensor.dims().len());
        let order = inverse(&Vec::from_iter([axis].into_iter().chain((0..rank).filter(|&other| other != axis))));
        let foretells =
            |cycle: &Cycle| self.holds_for(&probes, |probe| cycle.foretells(&rows, &Rows::of(&probe.tensor, axis)));
        let cycle = Cycle::of(&rows).filter(foretells);
        let mut pace = pace.clone();
        let block = match cycle {
            Some(Cycle { head: 0, period: 1, tail: 0, .. }) => {
                let mut shape = modelc_ir::shape_of(rows.tensor.dims());
                shape[0] = self.block_len(pace.rate) * pace.outer;
                let row = self.g.constant(rows.tensor.along(0, 0..1));
                self.g.broadcast(row, shape)?
            }
            _ if pace.outer > 1 => return Err(needs_whole_signal("counts the steps of several signals")),
            Some(cycle) => self.cycled(&rows, cycle, &mut pace)?,
            None if self.whole.fixed.is_none() => {
                return Err(needs_whole_signal("weighs each step by the signal's length"));
            }
            None => match rows.as_ramp() {
                Some(ramp) => self.ramp(&rows, ramp, &pace)?,
                None => {
                    let table = self.g.constant(rows.tensor.clone());
                    self.looked_up(table, 0, &pace)?.value
                }
            },
        };
        Ok(Signal { value: self.g.transpose(block, &order)?, axis, pace, channels: None, border: None })
    }

    /// Of the tensors that the value is computed from.
    fn most_time_axes(&self, value: ValueId) -> u32 {
        let nodes = self.whole.ancestry(&[value], &[]).unwrap_or_default();
        let open_axes =
            |node: &&Node| self.whole.graph[node.outputs[0]].shape.iter().filter(|dim| !dim.is_constant()).count();
        nodes.iter().map(open_axes).max().unwrap_or(1) as u32
    }

    fn cycled(&mut self, rows: &Rows, cycle: Cycle, pace: &mut Pace) -> Result<ValueId> {
        let Cycle { head, period, tail, .. } = cycle;
        if tail > 0 {
            pace.delay = pace.delay.max(self.overrun(&(&pace.len - tail), pace.rate)?);
        }
        let parts = [rows.tensor.along(0, 0..head + period), rows.tensor.along(0, rows.len - tail..rows.len)];
        let parts = parts.map(|part| self.g.constant(part));
        let table = self.g.op(Op::Concat { axis: 0 }, &parts)?;
        // Every block is then the same, and a constant.
        let is_steady = head + tail == 0 && pace.rate.is_multiple_of(period);
        let first = if is_steady { self.g.scalar(-pace.delay) } else { self.first_step(pace.rate, pace.delay)? };
        let end = if tail > 0 { self.end_of(&pace.len)? } else { first };
        let [head, period, tail] = [head, period, tail].map(|steps| steps as i64);
        let places = self.g.generate(vec![self.block_len(pace.rate)], &[first, end], |scope, all| {
            let step = scope.position(0) + all[0];
            let mut place = if period == 1 { step.like(head) } else { floor_mod(step - head, period) + head };
            if tail > 0 {
                let within = step - all[1] + tail;
                place = within.less(0i64).select(place, within.min(tail - 1) + (head + period));
            }
            if head > 0 {
                place = step.less(head).select(step.max(0i64), place);
            }
            place.cast(ElementType::I32)
        })?;
        Ok(self.g.op(Op::Gather { axis: 0 }, &[table, places])?)
    }

    fn ramp(&mut self, rows: &Rows, ramp: [Vec<f64>; 2], pace: &Pace) -> Result<ValueId> {
        let (mut shape, ty) = (modelc_ir::shape_of(rows.tensor.dims()), rows.tensor.ty());
        shape[0] = self.block_len(pace.rate);
        let [start, slope] = ramp.map(|row| self.g.constant(Tensor::new(&rows.tensor.dims()[1..], row)));
        let first = self.first_step(pace.rate, pace.delay)?;
        Ok(self.g.generate(shape, &[start, slope, first], |scope, all| {
            (all[0] + all[1] * (scope.position(0) + all[2]).cast(ElementType::F64)).cast(ty)
        })?)
    }
}
