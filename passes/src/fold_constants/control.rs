//! Replaces an `If` whose condition is constant, and a `Loop` of no trips or one, by what it runs.

use crate::rewrite::{ControlRule, Rewriter};
use modelc_ir::{Loop, Node, Op, Scalar, Tensor, Trips, ValueId};

pub(crate) const RULES: &[ControlRule] = &[take_branch, fix_trips, skip_loop, inline_only_trip];

fn known(g: &Rewriter, value: ValueId) -> Option<i128> {
    Some(g[value].constant.as_ref()?.get(0).to_i128())
}

fn take_branch(g: &mut Rewriter, node: &Node, inputs: &[ValueId]) -> Option<Vec<ValueId>> {
    let Op::If = node.op else { return None };
    g.inline(&node.blocks[usize::from(known(g, inputs[0])? == 0)], &[]).ok()
}

fn fix_trips(g: &mut Rewriter, node: &Node, inputs: &[ValueId]) -> Option<Vec<ValueId>> {
    let Op::Loop(spec @ Loop { trips: Trips::Input, .. }) = node.op else { return None };
    // Exporters write "no limit" as the greatest i64, which not every target can count to.
    let trips = u32::try_from(known(g, inputs[0])?.max(0)).ok()?;
    g.copy_control(node, Op::Loop(Loop { trips: Trips::Fixed(trips as usize), ..spec }), &inputs[1..]).ok()
}

fn skip_loop(g: &mut Rewriter, node: &Node, inputs: &[ValueId]) -> Option<Vec<ValueId>> {
    let Op::Loop(spec) = node.op else { return None };
    let mut outputs = inputs[usize::from(spec.trips == Trips::Input)..][..spec.carried].to_vec();
    if spec.trips != Trips::Fixed(0) && !(spec.conditional && known(g, outputs[0]) == Some(0)) {
        return None;
    }
    for &stack in &node.outputs[spec.carried..] {
        let stack = &g.source[stack];
        outputs.push(g.filled(Scalar::zero(stack.ty), &stack.shape)?);
    }
    Some(outputs)
}

fn inline_only_trip(g: &mut Rewriter, node: &Node, inputs: &[ValueId]) -> Option<Vec<ValueId>> {
    let Op::Loop(spec @ Loop { trips: Trips::Fixed(1), .. }) = node.op else { return None };
    if spec.conditional && known(g, inputs[0]) != Some(1) {
        return None;
    }
    let (source, body) = (g.source, &node.blocks[0]);
    let mut arguments = vec![g.constant(Tensor::scalar(0i64))];
    for (&input, &param) in inputs.iter().zip(&body.params[1..]) {
        arguments.push(g.reshape(input, &source[param].shape)?);
    }
    let results = g.inline(body, &arguments).ok()?;
    results.into_iter().zip(&node.outputs).map(|(result, &output)| g.reshape(result, &source[output].shape)).collect()
}
