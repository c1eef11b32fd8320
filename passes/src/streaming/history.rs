//! The states in which a signal's earlier steps wait for their readers.

use super::MOST_STEPS;
use super::rewriter::{Result, Rewriter, apply, refuse};
use super::signal::{Border, Fill, Mirror, Pace, Signal};
use modelc_ir::{Dim, ElementType, Op, Scalar, Tensor, ValueId, WindowAxis, shape_of};
use std::collections::HashMap;

/// What moving one step by its index costs beyond its bytes, in bytes.
const STEP_COST: usize = 96;
const MOST_BYTES: i64 = 1 << 31;

/// The steps that the windows of a block read. The first window starts `back` positions before the block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reading {
    pub back: i64,
    /// Without padding.
    pub window: WindowAxis,
}

/// Readers of the same steps share a state.
pub(super) type Recalled = HashMap<(Signal, Reading, bool), (ValueId, WindowAxis)>;

impl Rewriter<'_> {
    /// The signal with its border in the block, and no less than this delay.
    pub fn settled(&mut self, signal: &Signal, delay: i64) -> Result<Signal> {
        let pace = Pace { delay: delay.max(signal.least_delay()), ..signal.pace.clone() };
        if signal.border.is_none() && pace == signal.pace {
            return Ok(signal.clone());
        }
        if pace.outer > 1 {
            let (apart, shape) = (self.apart(signal)?, self.g[signal.value].shape.clone());
            let value = self.settled(&apart, delay)?.value;
            return Ok(signal.with(self.g.reshape(value, shape)?, pace));
        }
        let reading = Reading { back: pace.delay - signal.pace.delay, window: WindowAxis::POINT };
        Ok(signal.with(self.taps(signal, reading)?.0, pace))
    }

    /// With the signals that lie end to end on an axis of their own.
    pub fn apart(&mut self, signal: &Signal) -> Result<Signal> {
        let (mut shape, axis) = (self.g[signal.value].shape.clone(), signal.axis);
        shape.splice(axis..=axis, [signal.pace.outer.into(), self.block_len(signal.pace.rate)]);
        let (value, pace) = (self.g.reshape(signal.value, shape)?, Pace { outer: 1, ..signal.pace.clone() });
        let channels = signal.channels.map(|channels| channels + usize::from(channels > axis));
        Ok(Signal { value, axis: axis + 1, pace, channels, border: None })
    }

    /// The block after so many earlier steps, border included.
    pub fn with_past(&mut self, signal: &Signal, back: usize) -> Result<ValueId> {
        let reading = Reading { back: back as i64, window: WindowAxis { size: back + 1, ..WindowAxis::POINT } };
        Ok(self.recall(signal, reading, false)?.0)
    }

    /// A tensor, and the window that finds the reading's steps in it.
    pub fn taps(&mut self, signal: &Signal, reading: Reading) -> Result<(ValueId, WindowAxis)> {
        let (width, steps) = (self.step_bytes(signal), self.usual * signal.pace.rate);
        let moved = (steps + steps / reading.window.stride * reading.window.size) * (width + STEP_COST);
        let is_mirrored = matches!(signal.border, Some(Border { fill: Fill::Mirrored(..), .. }));
        let prefers_ring = !is_mirrored && (moved as i64) < 2 * reading.back.saturating_mul(width as i64);
        self.recall(signal, reading, prefers_ring)
    }

    fn step_bytes(&self, signal: &Signal) -> usize {
        let value = &self.g[signal.value];
        value.bytes() / value.shape[signal.axis].extent()
    }

    fn recall(&mut self, signal: &Signal, reading: Reading, in_ring: bool) -> Result<(ValueId, WindowAxis)> {
        let key = (signal.clone(), reading.clone(), in_ring);
        if let Some(&known) = self.recalled.get(&key) {
            return Ok(known);
        }
        if reading.back > MOST_STEPS as i64 || reading.back.saturating_mul(self.step_bytes(signal) as i64) > MOST_BYTES
        {
            return Err(refuse(format!("it would remember {} steps, and the limits are 2^24 and 2 GiB", reading.back)));
        }
        let (window, back) = (reading.window, reading.back.max(0) as usize);
        self.memory = self.memory.max(back.div_ceil(signal.pace.rate));
        let zero = Tensor::scalar(Scalar::zero(self.g[signal.value].ty));
        let (block, fill) = match &signal.border {
            Some(Border { start, end, fill: Fill::Constant(fill) }) => {
                (self.masked(signal, *start, end.as_ref(), fill)?, fill)
            }
            _ => (signal.value, &zero),
        };
        let block = signal.with(block, signal.pace.clone());
        let found = if in_ring {
            self.through_ring(&block, back, window, fill)?
        } else {
            let all = match &signal.border {
                Some(border @ Border { fill: Fill::Mirrored(mirror, after), .. }) => {
                    self.mirrored(&block, back, border, *mirror, *after)?
                }
                _ => self.after_history(&block, back, fill)?,
            };
            let span = (self.block_len(signal.pace.rate / window.stride) - 1) * window.stride + window.reach();
            (self.g.slice(all, signal.axis, (-reading.back).max(0) as usize, span, 1)?, window)
        };
        self.recalled.insert(key, found);
        Ok(found)
    }

    /// A state of `len` steps that starts as `fill`, with its axes in this order.
    fn history(&mut self, signal: &Signal, order: &[usize], len: usize, fill: &Tensor) -> Result<ValueId> {
        let mut dims = self.g[signal.value].extents();
        dims[signal.axis] = len;
        let filled = apply(Op::Broadcast { shape: shape_of(&dims) }, std::slice::from_ref(fill))?;
        self.state(apply(Op::Transpose { axes: order.into() }, &[filled])?, "history")
    }

    /// The axes as they will lie in memory.
    fn memory_order(&self, signal: &Signal) -> Vec<usize> {
        let others = (0..self.g[signal.value].rank()).filter(|&axis| Some(axis) != signal.channels);
        others.chain(signal.channels).collect()
    }

    /// Each run copies the history in front of the block, and the end of both back.
    fn after_history(&mut self, signal: &Signal, back: usize, fill: &Tensor) -> Result<ValueId> {
        if back == 0 {
            return Ok(signal.value);
        }
        let order = self.memory_order(signal);
        let state = self.history(signal, &order, back, fill)?;
        let (block, axis) = (self.g.transpose(signal.value, &order)?, inverse(&order)[signal.axis]);
        let all = self.g.op(Op::Concat { axis }, &[state, block])?;
        let next = self.g.slice(all, axis, self.block_len(signal.pace.rate), back, 1)?;
        self.keep(state, next);
        Ok(self.g.transpose(all, &inverse(&order))?)
    }

    /// The block goes into a ring, from which each window's taps are gathered side by side. The cost does not grow with
    /// the dilation or the delay.
    fn through_ring(
        &mut self,
        signal: &Signal,
        back: usize,
        window: WindowAxis,
        fill: &Tensor,
    ) -> Result<(ValueId, WindowAxis)> {
        let (rate, mut order) = (signal.pace.rate, self.memory_order(signal));
        order.retain(|&axis| axis != signal.axis);
        order.insert(0, signal.axis);
        let len = back + self.most * rate;
        let ring = self.history(signal, &order, len, fill)?;
        let head = self.g.map([self.clock], |[clock]| (clock * rate as i64 % len as i64).cast(ElementType::I32))?;
        let places = |this: &mut Self, offsets: Vec<usize>, count: Dim| -> Result<ValueId> {
            let offsets = Vec::from_iter(offsets.into_iter().map(|offset| (offset % len) as i32));
            let offsets = this.g.constant(Tensor::new([offsets.len()], offsets));
            let offsets = this.g.slice(offsets, 0, 0, count, 1)?;
            Ok(this.g.map([head, offsets], |[head, offset]| {
                let place = head + offset;
                place.less(len as i64).select(place, place - len as i64)
            })?)
        };
        let written = places(self, (0..self.most * rate).collect(), self.block_len(rate))?;
        let operands = [ring, self.g.cast(written, ElementType::I64)?, self.g.transpose(signal.value, &order)?];
        let next = self.g.op(Op::Scatter { reduction: None }, &operands)?;
        self.keep(ring, next);

        let WindowAxis { size, stride, dilation, .. } = window;
        let tap = |n: usize| len - back + n / size * stride + n % size * dilation;
        let count = rate / stride * size;
        let read = places(self, (0..self.most * count).map(tap).collect(), self.block_len(count))?;
        let taps = self.g.op(Op::Gather { axis: 0 }, &[next, read])?;
        Ok((self.g.transpose(taps, &inverse(&order))?, WindowAxis { size, stride: size, ..WindowAxis::POINT }))
    }

    /// Like [`Self::after_history`], where the steps in the border are copies of others.
    fn mirrored(
        &mut self,
        signal: &Signal,
        back: usize,
        border: &Border,
        mirror: Mirror,
        after: usize,
    ) -> Result<ValueId> {
        let ((slope, offset), Pace { rate, delay, .. }) = (mirror.slope_and_offset(), &signal.pace);
        let further = after * (1 + slope as usize);
        let zero = Tensor::scalar(Scalar::zero(self.g[signal.value].ty));
        let all = self.after_history(signal, back + further, &zero)?;
        let (len, last) = (self.block_len(*rate) + back, self.g.size(&(&self.g[all].shape[signal.axis] - 1))?);
        let first = self.first_step(*rate, delay + (back + further) as i64)?;
        let end = self.end_of(border.end.as_ref().unwrap_or(&Dim::ZERO))?;
        let places = self.g.generate(vec![len], &[first, end, last], |scope, all| {
            let (first, end, last) = (all[0], all[1], all[2]);
            let step = scope.position(0) + first + further as i64;
            let mut source = step;
            if border.end.is_some() {
                source = step.less(end).select(source, end - (step - end + 1i64) * slope - (1 + offset));
            }
            if let Some(start) = border.start {
                source = step.greater_or_equal(start).select(source, (-step + start) * slope + (start + offset));
            }
            (source - first).clamp(0i64, last).cast(ElementType::I32)
        })?;
        Ok(self.g.op(Op::Gather { axis: signal.axis }, &[all, places])?)
    }
}

pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut back = Vec::from_iter(0..order.len());
    back.sort_by_key(|&place| order[place]);
    back
}
