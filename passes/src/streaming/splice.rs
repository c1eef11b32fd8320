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

    /// The signal that begins with this value, if that is a slice of one with elementwise work after it.
    fn continued(&mut self, mut value: ValueId, axis: usize) -> Result<Option<Signal>> {
        let (whole, mut maps) = (self.whole, Vec::new());
        let (rank, shape) = (whole.graph[value].rank(), &whole.graph[value].shape);
        while let Some(node @ Node { op: Op::Map { formula, .. }, .. }) = whole.producer(value) {
            let varies = |&input: &ValueId| {
                let own = &whole.graph[input].shape;
                !matches!(self.known(input), Known::Plain(_))
                    || (axis + own.len()).checked_sub(rank).is_some_and(|axis| own[axis] != 1)
            };
            match Vec::from_iter(node.inputs.iter().copied().filter(varies))[..] {
                [input] if whole.graph[input].shape == *shape && !(formula.uses_position() || formula.can_fail()) => {
                    value = input
                }
                _ => return Ok(None),
            }
            maps.push((node, value));
        }
        let Some(slice @ Node { op: Op::Slice { starts, steps, .. }, .. }) = whole.producer(value) else {
            return Ok(None);
        };
        let keeps_the_rest = (0..rank).all(|other| other == axis || self.operand_axis(slice, 0, other).is_some());
        let (Known::Signal(source), Some(first), 1, true) =
            (self.known(slice.inputs[0]), starts[axis].as_fixed(), steps[axis], keeps_the_rest)
        else {
            return Ok(None);
        };
        // In a model of one length, the last steps also have a fixed start.
        if 2 * first + shape[axis].extent() >= whole.graph[slice.inputs[0]].shape[axis].extent() {
            return Ok(None);
        }
        let mut signal = self.settled(&source, 0)?;
        for (node, head) in maps.into_iter().rev() {
            let op = resized(&node.op, self.g[signal.value].shape.clone());
            let operand = |&input: &ValueId| if input == head { Ok(signal.value) } else { self.plain(input) };
            let inputs = node.inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
            signal.value = self.g.op(op, &inputs)?;
        }
        let len = &signal.pace.len - first;
        Ok(Some(Self::cropped(signal, first as i64, len)))
    }
}
