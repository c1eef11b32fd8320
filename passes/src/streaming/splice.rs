//! The first steps of one signal in front of another, as pre-emphasis has them.

use super::rewriter::{Known, Result, Rewriter};
use super::signal::Signal;
use super::stepwise::resized;
use modelc_ir::{Node, Op, ValueId};

impl Rewriter<'_> {
    /// None unless the node is such a concatenation.
    pub fn splice(&mut self, node: &Node) -> Result<Option<Signal>> {
        let (&Op::Concat { axis }, &[head, rest]) = (&node.op, &node.inputs[..]) else { return Ok(None) };
        let (Known::Failed(_), Known::Signal(rest), Some(count)) =
            (self.known(head), self.known(rest), self.whole.graph[head].shape[axis].as_fixed())
        else {
            return Ok(None);
        };
        let goes_along = |one: &Signal| (one.axis, one.pace.rate, one.pace.outer) == (axis, rest.pace.rate, 1);
        let Some(head) = self.continued(head, axis)?.filter(|head| goes_along(head) && goes_along(&rest)) else {
            return Ok(None);
        };
        let (len, rest) = (&rest.pace.len + count, self.settled(&rest, 0)?);
        let rest = Self::cropped(rest, -(count as i64), len);
        let delay = head.least_delay().max(rest.least_delay());
        let (head, rest) = (self.settled(&head, delay)?, self.settled(&rest, delay)?);
        let steps = self.step_numbers(rest.pace.rate, delay)?;
        let steps = self.g.reshape(steps, self.along_time(rest.value, axis))?;
        let operands = [steps, head.value, rest.value];
        let value = self.g.map(operands, |[step, head, rest]| step.less(count as i64).select(head, rest))?;
        Ok(Some(Signal { value, ..rest }))
    }

    /// The signal that begins with this value, if that is a slice of one, and then at most transposed or mapped.
    fn continued(&mut self, mut value: ValueId, last_axis: usize) -> Result<Option<Signal>> {
        let (whole, mut axis, mut later) = (self.whole, last_axis, Vec::new());
        while let Some(node) = whole.producer(value)
            && let Some(from) = self.only_steps(node, axis)
        {
            (value, axis) = from;
            later.push((node, value));
        }
        let Some(slice @ Node { op: Op::Slice { starts, steps, shape }, .. }) = whole.producer(value) else {
            return Ok(None);
        };
        let (Known::Signal(source), Some(first), 1) =
            (self.known(slice.inputs[0]), starts[axis].as_fixed(), steps[axis])
        else {
            return Ok(None);
        };
        let cuts_another = (0..shape.len()).any(|other| other != axis && self.operand_axis(slice, 0, other).is_none());
        // In a model of one length, the last steps also have a fixed start.
        let is_late = 2 * first + shape[axis].extent() >= whole.graph[slice.inputs[0]].shape[axis].extent();
        if source.axis != axis || cuts_another || is_late {
            return Ok(None);
        }
        let mut signal = Signal { axis: last_axis, channels: None, ..self.settled(&source, 0)? };
        for (node, head) in later.into_iter().rev() {
            let op = resized(&node.op, self.g[signal.value].shape.clone());
            let operand = |&input: &ValueId| if input == head { Ok(signal.value) } else { self.plain(input) };
            let inputs = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
            signal.value = self.g.op(op, &inputs)?;
        }
        let len = &signal.pace.len - first;
        Ok(Some(Self::cropped(signal, first as i64, len)))
    }

    /// The one operand that has the result's steps, and its axis, if the node would serve any number of steps.
    fn only_steps(&mut self, node: &Node, axis: usize) -> Option<(ValueId, usize)> {
        let (old, shape) = (&self.whole.graph, &self.whole.graph[node.outputs[0]].shape);
        let varies = |&input: &ValueId| {
            let own = &old[input].shape;
            !matches!(self.known(input), Known::Plain(_))
                || (axis + own.len()).checked_sub(shape.len()).is_some_and(|axis| own[axis] != 1)
        };
        match (&node.op, &Vec::from_iter(node.inputs.iter().copied().filter(varies))[..]) {
            (Op::Transpose { axes }, &[input]) => Some((input, axes[axis])),
            (Op::Map { formula, .. }, &[input]) if !formula.uses_position() && !formula.can_fail() => {
                (old[input].shape == *shape).then_some((input, axis))
            }
            _ => None,
        }
    }
}
