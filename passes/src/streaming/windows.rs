//! Convolutions, pools, pads and slices along time.

use super::history::Reading;
use super::rewriter::{Known, Result, Rewriter, Stop, divide, needs_whole_signal, refuse};
use super::signal::{Border, EXPORT_LONGER, Fill, Mirror, Pace, Signal};
use super::stepwise::block_shape;
use super::whole::{LENGTHS_TRIED, at};
use crate::simplify::identity_of;
use modelc_ir::{Dim, Node, Op, Reduction, Tensor, ValueId, WindowAxis};

/// Some steps of a tensor, by views of it: `count` of them from `first` on, `step` apart.
struct Stretch {
    source: ValueId,
    first: Dim,
    step: i64,
    count: Dim,
}

impl Rewriter<'_> {
    pub fn slide(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let (mut op, ty) = (node.op.clone(), self.g[signal.value].ty);
        let (window, reduction) = match &mut op {
            Op::Conv { window, .. } => (window, Reduction::Sum),
            Op::Pool { window, reduction } => (window, *reduction),
            _ => unreachable!("only these have windows"),
        };
        let mut inputs = node.inputs[1..].iter().map(|&input| self.plain(input)).collect::<Result<Vec<_>>>()?;
        let fill = inputs.get(1).map_or(Ok(Tensor::scalar(identity_of(reduction, ty))), |&own| self.constant(own))?;
        let own = &mut window[signal.axis - 2];
        let len = self.len_like(self.size(node, signal.axis), own.output(&signal.pace.len))?;
        let padded = self.bordered(signal, [own.before, own.after], Fill::Constant(fill))?;
        let (taps, window, pace) = self.windows(&padded, WindowAxis { before: 0, after: 0, ..*own }, len)?;
        *own = window;
        inputs.insert(0, taps);
        Ok(Signal { channels: Some(1), ..padded.with(self.g.op(op, &inputs)?, pace) })
    }

    /// What the windows of a block read, the window that finds it there, and the pace of their results.
    fn windows(&mut self, signal: &Signal, window: WindowAxis, len: Dim) -> Result<(ValueId, WindowAxis, Pace)> {
        let (rate, stride) = (divide(signal.pace.rate, window.stride)?, window.stride as i64);
        let delay = signal.arrival(window.reach() as i64 - 1).div_euclid(stride).max(0);
        let (taps, window) = self.taps(signal, Reading { back: delay * stride - signal.pace.delay, window })?;
        Ok((taps, window, Pace { rate, delay, len, outer: 1 }))
    }

    pub fn size(&self, node: &Node, axis: usize) -> &Dim {
        &self.whole.graph[node.outputs[0]].shape[axis]
    }

    pub fn constant(&mut self, value: ValueId) -> Result<Tensor> {
        let known = self.folder.value(&self.g, value).ok().flatten();
        known.ok_or_else(|| refuse("what it puts before or after the signal is no constant"))
    }

    /// The signal between so many steps of padding.
    pub fn bordered(&mut self, mut signal: Signal, [before, after]: [usize; 2], fill: Fill) -> Result<Signal> {
        if before + after == 0 {
            return Ok(signal);
        }
        if signal.border.as_ref().is_some_and(|own| own.fill != fill || matches!(fill, Fill::Mirrored(..))) {
            signal = self.settled(&signal, 0)?;
        }
        let Border { mut start, mut end, .. } =
            signal.border.clone().unwrap_or(Border { start: None, end: None, fill: fill.clone() });
        if after > 0 {
            let own = end.map_or(signal.pace.len.clone(), |end| end.at_most(&signal.pace.len));
            let needed = self.overrun(&own, signal.pace.rate)?;
            if needed > signal.pace.delay {
                let later = self.settled(&signal, needed)?;
                return self.bordered(later, [before, after], fill);
            }
            end = Some(own);
        }
        if before > 0 {
            start = Some(start.unwrap_or(0));
        }
        let border = Border { start: start.map(|start| start + before as i64), end: end.map(|end| end + before), fill };
        let pace =
            Pace { delay: signal.pace.delay - before as i64, len: &signal.pace.len + before + after, ..signal.pace };
        Ok(Signal { pace, border: Some(border), ..signal })
    }

    /// The `len` steps from `first` on.
    pub fn cropped(signal: Signal, first: i64, len: Dim) -> Signal {
        let border = signal.border.and_then(|Border { start, end, fill }| {
            let start = start.map(|start| start - first).filter(|&start| start > 0);
            let end = end.map(|end| end - Dim::signed(first)).filter(|end| (end - &len).bounds().0 < 0);
            (start.is_some() || end.is_some()).then_some(Border { start, end, fill })
        });
        Signal { pace: Pace { delay: signal.pace.delay + first, len, ..signal.pace }, border, ..signal }
    }

    pub fn pad(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let Op::Pad { mut before, mut after } = node.op.clone() else { unreachable!("it is a pad") };
        let widths = [&mut before, &mut after].map(|widths| std::mem::take(&mut widths[signal.axis]));
        let (fill, others) = (self.plain(node.inputs[1])?, Op::Pad { before, after });
        let signal = self.each_step(&signal, |g, x, _| Ok(g.op(others.clone(), &[x, fill])?))?;
        let fill = Fill::Constant(self.constant(fill)?);
        self.bordered(signal, widths, fill)
    }

    pub fn slice(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let Op::Slice { mut starts, mut steps, shape } = node.op.clone() else { unreachable!("it is a slice") };
        let axis = signal.axis;
        let (first, stride) = (std::mem::replace(&mut starts[axis], Dim::ZERO), std::mem::replace(&mut steps[axis], 1));
        let Ok(stride) = usize::try_from(stride) else { return Err(needs_whole_signal("goes backward in time")) };
        if !starts.iter().all(Dim::is_constant) {
            return Err(needs_whole_signal("computes with the signal's length"));
        }
        let rest = &signal.pace.len - self.whole.in_length(&first)?;
        let len = self.len_like(&shape[axis], rest.div_ceil(stride))?;
        let first = self.steady_size(&first)?;
        let signal = self.each_step(&signal, |g, x, len| {
            let (starts, steps) = (starts.clone(), steps.clone());
            Ok(g.op(Op::Slice { starts, steps, shape: block_shape(&shape, axis, len)? }, &[x])?)
        })?;
        if let Some(length) = self.whole.fixed {
            // More of the signal would follow the slice than it holds, and it is not cut to another's length.
            let (steps, start) = (shape[axis].extent() as i64, first + signal.pace.delay);
            if (length * signal.pace.rate / self.grain) as i64 - start > 2 * steps * stride as i64
                && !self.paces().any(|pace| pace.rate * stride == signal.pace.rate && at(&pace.len, length) == steps)
            {
                return Err(needs_whole_signal("takes a fixed number of steps from the signal").help(EXPORT_LONGER));
            }
        }
        if stride == 1 {
            return Ok(Self::cropped(signal, first, len));
        }
        let signal = Self::cropped(signal, first, rest);
        let (taps, window, pace) = self.windows(&signal, WindowAxis { stride, ..WindowAxis::POINT }, len)?;
        let value = self.g.slice(taps, axis, 0, self.block_len(pace.rate), window.stride as isize)?;
        Ok(signal.with(value, pace))
    }

    /// A size that is the same for all signals of whole grains.
    fn steady_size(&mut self, size: &Dim) -> Result<i64> {
        const SAMPLES: [usize; 8] = [1, 2, 3, 4, 5, 7, 11, 1009];
        let (size, least) = (self.whole.in_length(size)?, self.whole.length.least);
        if size.is_constant() {
            return Ok(size.bounds().0);
        }
        let taken = (least..least + LENGTHS_TRIED).filter(|&length| self.whole.takes(length));
        let mut all = taken.map(|length| at(&size, length));
        if let Some(first) = all.next().filter(|&first| all.all(|other| other == first)) {
            return Ok(first);
        }
        let at_grains = |grain: usize, more: usize| at(&size, least.next_multiple_of(grain) + more * grain);
        let is_steady = |grain: usize| SAMPLES.iter().all(|&more| at_grains(grain, more) == at_grains(grain, 0));
        match (1..=LENGTHS_TRIED).find(|factor| is_steady(self.grain * factor)) {
            Some(1) => {
                self.needs_whole_grains = true;
                Ok(at_grains(self.grain, 0))
            }
            Some(factor) => Err(Stop::Grain(factor)),
            None => Err(needs_whole_signal("starts at a step that depends on the signal's length")),
        }
    }

    /// A concatenation of the signal with what is the same at every step, which is padding.
    pub fn extend(&mut self, node: &Node, place: usize, mut signal: Signal) -> Result<Signal> {
        let (axis, old) = (signal.axis, &self.whole.graph);
        let sides = (0..place).rev().map(|part| (part, 0)).chain((place + 1..node.inputs.len()).map(|part| (part, 1)));
        for (part, side) in sides {
            let (part, mut widths) = (node.inputs[part], [0; 2]);
            if matches!(self.known(part), Known::Signal(_)) {
                return Err(needs_whole_signal("puts one signal after another"));
            }
            let size = &old[part].shape[axis];
            widths[side] = if side == 0 { self.steady_size(size)? as usize } else { size.extent() };
            if widths[side] > 0 {
                let fill = self.one_step(part, axis)?;
                let len = &signal.pace.len + if side == 0 { widths[0].into() } else { self.whole.in_length(size)? };
                signal = Self::cropped(self.bordered(signal, widths, Fill::Constant(fill))?, 0, len);
            }
        }
        Ok(signal)
    }

    /// What every step of a constant is.
    fn one_step(&mut self, mut value: ValueId, axis: usize) -> Result<Tensor> {
        let rank = self.whole.graph[value].rank();
        while let Some(Node { op: Op::Broadcast { .. }, inputs, .. }) = self.whole.producer(value) {
            value = inputs[0];
        }
        let all = self.plain(value).and_then(|value| self.constant(value))?;
        if let Some(scalar) = all.uniform() {
            return Ok(Tensor::scalar(scalar));
        }
        let all = all.reshaped(crate::rewrite::aligned(all.dims(), rank))?;
        let first = all.along(axis, 0..1);
        match (1..all.dims()[axis]).all(|step| all.along(axis, step..step + 1) == first) {
            true => Ok(first),
            false => Err(refuse("what it puts before or after the signal differs from step to step")),
        }
    }

    /// None unless the node joins a signal with mirror images of its own two ends, as some modes of padding do.
    pub fn mirror_padding(&mut self, node: &Node) -> Result<Option<Signal>> {
        let Op::Concat { axis } = node.op else { return Ok(None) };
        let stretches = Vec::from_iter(node.inputs.iter().map(|&part| self.stretch(part, axis)));
        let is_middle = |&place: &usize| stretches.iter().all(|one| one.source == node.inputs[place]);
        let Some(place) = (0..stretches.len()).rfind(|place| *place <= 1 && is_middle(place)) else { return Ok(None) };
        let Known::Signal(signal) = self.known(node.inputs[place]) else { return Ok(None) };
        if signal.axis != axis || signal.pace.outer > 1 || stretches.len() > place + 2 {
            return Ok(None);
        }
        let len = &self.whole.graph[node.inputs[place]].shape[axis];
        let ends = [place.checked_sub(1).map(|front| &stretches[front]), stretches.get(place + 1)];
        let widths = ends.map(|end| end.map_or(Some(0), |end| end.count.as_fixed()));
        let [Some(before), Some(after)] = widths else { return Ok(None) };
        let fits = |mirror: &Mirror| {
            let (slope, offset) = mirror.slope_and_offset();
            let firsts = [Dim::signed(slope * before as i64 + offset), len - Dim::signed(1 + slope + offset)];
            ends.iter().zip(firsts).all(|(end, first)| {
                end.is_none_or(|end| end.count == 0 || end.first == first && (end.count == 1 || end.step == -slope))
            })
        };
        let mirror = Mirror::ALL.into_iter().find(fits);
        mirror.map(|mirror| self.bordered(signal, [before, after], Fill::Mirrored(mirror, after))).transpose()
    }

    fn stretch(&self, value: ValueId, axis: usize) -> Stretch {
        let shape = &self.whole.graph[value].shape;
        let count = shape[axis].clone();
        let only_along_axis = |node: &&Node| {
            let from = node.inputs.first().map(|&input| &self.whole.graph[input].shape);
            from.is_some_and(|from| from.len() == shape.len())
                && (0..shape.len()).all(|other| other == axis || self.operand_axis(node, 0, other) == Some(other))
        };
        let is_part = |node: &&Node| match &node.op {
            Op::Slice { steps, .. } => steps[axis] < 0 || count.extent() < 2 || self.is_reversed(node.inputs[0], axis),
            op => matches!(op, Op::Broadcast { .. }),
        };
        match self.whole.producer(value).filter(is_part).filter(only_along_axis) {
            Some(Node { op: Op::Slice { starts, steps, .. }, inputs, .. }) => {
                let Stretch { source, first, step, .. } = self.stretch(inputs[0], axis);
                Stretch {
                    source,
                    first: first + &starts[axis] * Dim::signed(step),
                    step: step * steps[axis] as i64,
                    count,
                }
            }
            Some(node) => Stretch { step: 0, count, ..self.stretch(node.inputs[0], axis) },
            None => Stretch { source: value, first: Dim::ZERO, step: 1, count },
        }
    }

    fn is_reversed(&self, value: ValueId, axis: usize) -> bool {
        matches!(self.whole.producer(value), Some(Node { op: Op::Slice { steps, .. }, .. }) if steps[axis] < 0)
    }
}
