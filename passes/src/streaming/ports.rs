//! The two ends of the rewrite: inputs become blocks, and outputs say their delay and where they end.

use super::rewriter::{Known, Result, Rewriter, Stop, divide, needs_whole_signal, refuse};
use super::signal::{Pace, Signal};
use super::stepwise::block_shape;
use crate::rewrite::prune;
use modelc_ir::{Dim, ElementType, Graph, Op, Origin, Scalar, Streaming, Tensor, Track, Value, ValueId};

fn track(signal: &Signal) -> Track {
    let Pace { rate, delay, len, .. } = signal.pace.clone();
    Track { axis: signal.axis, rate, delay: delay as usize, len }
}

impl Rewriter<'_> {
    /// The graph, and what the user should know of it.
    pub fn finish(mut self) -> Result<(Graph, Vec<String>)> {
        let (whole, old) = (self.whole, &self.whole.graph);
        let inputs = (0..old.input_names.len()).map(|number| self.input(number)).collect::<Result<Vec<_>>>()?;
        let mut numbers = vec![0i64; Streaming::GIVEN + old.output_names.len()];
        numbers[Streaming::END] = -1;
        let state = self.state(Tensor::new([numbers.len()], numbers), "")?;
        self.states[0].name = Streaming::STATE.into();
        let [clock, end] = [Streaming::CLOCK, Streaming::END]
            .map(|place| self.g.slice(state, 0, place, 1, 1).and_then(|one| self.g.reshape(one, Vec::new())));
        (self.clock, self.end) = (clock?, end?);

        old.body.nodes.iter().try_for_each(|node| self.visit(node))?;
        self.g.origin = Origin::default();
        let (mut results, mut outputs, mut obstacles) = (Vec::new(), Vec::new(), Vec::new());
        for (&output, port) in old.outputs().iter().zip(&whole.ports[1]) {
            match self
                .output(output, port)
                .map_err(|stop| whole.producer(output).map_or(stop.clone(), |node| stop.at(node)))
            {
                Ok((value, track)) => {
                    self.g[value].quantization = port.quantization.clone();
                    results.push(value);
                    outputs.push(track);
                }
                Err(Stop::Refused(own)) => obstacles.extend(own),
                Err(grain) => return Err(grain),
            }
        }
        obstacles.dedup();
        if !obstacles.is_empty() {
            return Err(Stop::Refused(obstacles));
        }
        if outputs.iter().all(Option::is_none) {
            return Err(refuse("no output depends on the signal"));
        }
        self.advance(state, &outputs)?;

        let length_multiple = if self.needs_whole_grains { self.grain } else { 1 };
        let (grain, length, leader) = (self.grain, whole.length.clone(), whole.leader);
        let streaming =
            Some(Streaming { grain, length_multiple, memory: self.memory, length, leader, inputs, outputs });
        results.extend(self.next_states);
        let graph = self.g.finish(results, old.input_names.clone(), old.output_names.clone(), self.states);
        Ok((prune(Graph { streaming, weight_elements: old.weight_elements, ..graph }), self.notes))
    }

    fn input(&mut self, number: usize) -> Result<Option<Track>> {
        let (whole, port) = (self.whole, &self.whole.ports[0][number]);
        let old = whole.graph.inputs()[number];
        let Some((axis, [own, leading])) = whole.timed[number] else {
            let value = self.g.param(port.ty, port.shape.clone())?;
            self.g[value] = port.clone();
            self.bind(old, Known::Plain(value));
            return Ok(None);
        };
        let rate = divide(self.grain * own, leading)?;
        let steps = if own == leading { self.steps.clone() } else { self.block_len(rate) };
        let given = self.g.param(port.ty, block_shape(&port.shape, axis, steps)?)?;
        self.g[given] = Value { shape: self.g[given].shape.clone(), ..port.clone() };
        let leader = Pace { rate: self.grain, delay: 0, len: Dim::symbol(whole.length.clone()), outer: 1 };
        let len = self.result_len(&port.shape[axis], &leader, rate, 1)?;
        let value = self.g.slice(given, axis, 0, self.block_len(rate), 1)?;
        let signal = Signal { value, axis, pace: Pace { rate, len, ..leader }, channels: None, border: None };
        self.bind(old, Known::Signal(signal.clone()));
        Ok(Some(track(&signal)))
    }

    /// It is silent before its first step and after its last.
    fn output(&mut self, output: ValueId, port: &Value) -> Result<(ValueId, Option<Track>)> {
        let Known::Signal(signal) = self.known(output) else { return Ok((self.plain(output)?, None)) };
        if signal.pace.outer > 1 {
            return Err(needs_whole_signal("puts several signals end to end in an output"));
        }
        let late = self.overrun(&signal.pace.len, signal.pace.rate)?;
        let signal = self.settled(&signal, late)?;
        let zero_point =
            port.quantization.as_ref().filter(|_| port.ty.is_integer()).map_or(0, |own| own.zero_points[0]);
        let silence = Tensor::scalar(Scalar::from_i128(port.ty, zero_point.into()));
        let value = self.masked(&signal, Some(0), Some(&signal.pace.len), &silence)?;
        Ok((value, Some(track(&signal))))
    }

    /// Moves the clock on, and tells a flush what is left.
    fn advance(&mut self, state: ValueId, outputs: &[Option<Track>]) -> Result<()> {
        let grains = self.g.size(&self.block_len(1))?;
        let (mut is_drained, mut given) = (self.g.scalar(true), Vec::new());
        for track in outputs {
            let Some(Track { rate, delay, len, .. }) = track else {
                given.push(self.g.scalar(0i64));
                continue;
            };
            let (first, end) = (self.first_step(*rate, *delay as i64)?, self.end_of(len)?);
            let left = self.g.map([end, first], |[end, first]| (end.max(0i64) - first).max(0i64))?;
            given.push(self.g.map([left, grains], |[left, grains]| left.min(grains * *rate as i64))?);
            is_drained = self.g.map([is_drained, left, grains], |[others, left, grains]| {
                others & left.less_or_equal(grains * *rate as i64)
            })?;
        }
        let mut numbers = vec![self.end; Streaming::GIVEN];
        numbers[Streaming::CLOCK] = self.g.map([self.clock, grains], |[clock, grains]| clock + grains)?;
        numbers[Streaming::IS_DRAINED] = self.g.cast(is_drained, ElementType::I64)?;
        let listed = numbers.into_iter().chain(given).map(|number| self.g.reshape(number, vec![Dim::ONE]));
        let listed = listed.collect::<modelc_ir::Result<Vec<_>>>()?;
        let next = self.g.op(Op::Concat { axis: 0 }, &listed)?;
        self.keep(state, next);
        Ok(())
    }
}
