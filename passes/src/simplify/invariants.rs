//! Moves what every trip of a loop computes alike to before the loop.

use modelc_ir::{Block, Graph, Node, Op};

pub(super) fn hoist(graph: &mut Graph) {
    hoist_within(&mut graph.body, &mut vec![false; graph.values.len()]);
}

/// `varies` marks the values that change from trip to trip of the loop that defines them.
fn hoist_within(block: &mut Block, varies: &mut [bool]) {
    for mut node in std::mem::take(&mut block.nodes) {
        node.blocks.iter_mut().for_each(|inner| hoist_within(inner, varies));
        if let (Op::Loop(_), [body]) = (&node.op, &mut node.blocks[..]) {
            body.params.iter().for_each(|param| varies[param.index()] = true);
            let mut measured = false;
            for inner in std::mem::take(&mut body.nodes) {
                measured |= matches!(inner.op, Op::Measure(_));
                let stays =
                    measured || !always_succeeds(&inner) || inner.operands().any(|operand| varies[operand.index()]);
                inner.outputs.iter().for_each(|output| varies[output.index()] = stays);
                if stays { &mut body.nodes } else { &mut block.nodes }.push(inner);
            }
        }
        block.nodes.push(node);
    }
}

/// A loop may make no trip at all, and then nothing in it may fail the run or call the user.
fn always_succeeds(node: &Node) -> bool {
    match &node.op {
        Op::Map { formula, .. } => !formula.can_fail(),
        Op::Gather { .. } | Op::Scatter { .. } | Op::If | Op::Loop(_) | Op::Extern(_) | Op::Measure(_) => false,
        _ => true,
    }
}
