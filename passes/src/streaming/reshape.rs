//! Reshapes that cut time into frames, or merge it with other axes.

use super::rewriter::{Result, Rewriter, divide, needs_whole_signal};
use super::signal::{Border, Fill, Pace, Signal};
use super::stepwise::block_shape;
use modelc_ir::{Dim, Node, greatest_common_divisor};

fn product(dims: &[Dim]) -> usize {
    Dim::product(dims).extent()
}

impl Rewriter<'_> {
    /// Time goes to the outermost axis of the result that moves with it.
    pub fn regroup(&mut self, node: &Node, signal: Signal) -> Result<Signal> {
        let (from, to) = (&self.whole.graph[node.inputs[0]].shape, &self.whole.graph[node.outputs[0]].shape);
        let signals = product(&from[..signal.axis]) * signal.pace.outer;
        let axis = match self.whole.fixed {
            Some(_) => (0..to.len()).find(|&axis| product(&to[..=axis]) > signals),
            None => to.iter().position(|dim| !dim.is_constant()),
        };
        let keeps_signals_apart = |&axis: &usize| {
            let before = product(&to[..axis]);
            signals.is_multiple_of(before) && to[axis].div_exact(&(signals / before).into()).is_some()
        };
        let Some(axis) = axis.filter(keeps_signals_apart) else {
            return Err(needs_whole_signal("cuts the signal into a fixed number of parts"));
        };
        let outer = signals / product(&to[..axis]);
        block_shape(to, axis, Dim::ONE)?;
        // So many old steps make so many new ones.
        let (old_width, new_width) = (product(&from[signal.axis + 1..]), product(&to[axis + 1..]));
        let common = greatest_common_divisor(old_width, new_width);
        let (old, new) = (new_width / common, old_width / common);
        let rate = divide(signal.pace.rate, old)? * new;
        let len = self.result_len(&to[axis], &signal.pace, rate, outer)?;

        let channels = self.channels_after_reshape(node, &signal).filter(|&channels| channels != axis);
        let regrouped = |steps: i64| steps / old as i64 * new as i64;
        let (value, delay, border) = match &signal.border {
            // Whole frames of padding in front stay a border, and so cost no delay.
            Some(Border { start: Some(start), end, fill: Fill::Constant(fill) })
                if fill.dims().is_empty()
                    && outer == 1
                    && start % old as i64 == 0
                    && signal.pace.delay % old as i64 == 0 =>
            {
                let border = Border { start: Some(regrouped(*start)), end: None, fill: Fill::Constant(fill.clone()) };
                (self.masked(&signal, None, end.as_ref(), fill)?, signal.pace.delay, Some(border))
            }
            _ => {
                let delay = (signal.least_delay() as usize).next_multiple_of(old) as i64;
                (self.settled(&signal, delay)?.value, delay, None)
            }
        };
        let value = self.g.reshape(value, block_shape(to, axis, self.block_len(rate) * outer)?)?;
        Ok(Signal { value, axis, pace: Pace { rate, delay: regrouped(delay), len, outer }, channels, border })
    }

    /// The axis that has the innermost part of the channels.
    pub fn channels_after_reshape(&self, node: &Node, signal: &Signal) -> Option<usize> {
        let (from, to) = (&self.whole.graph[node.inputs[0]].shape, &self.whole.graph[node.outputs[0]].shape);
        let stride = Dim::product(&from[signal.channels? + 1..]);
        (0..to.len()).find(|&axis| to[axis] != 1 && Dim::product(&to[axis + 1..]) == stride)
    }
}
