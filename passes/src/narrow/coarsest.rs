//! Spells out for the interpreter the rounding that only some processors do, so that errors are measured at their worst.

use super::Narrowing;
use super::exempt::weights_of;
use modelc_ir::ElementType::{BF16, F32};
use modelc_ir::{Block, Formula, Graph, Narrow, Node, Op, Role, Tensor, Value, ValueId};

pub(crate) fn at_its_coarsest(mut graph: Graph, narrowing: &Narrowing) -> Graph {
    let mut body = std::mem::take(&mut graph.body);
    if narrowing.may_round_to_bf16 {
        round_operands(&mut graph, &mut body);
    }
    Graph { body, ..graph }
}

pub(super) fn is_bf16(weights: &Tensor) -> bool {
    matches!(weights.narrow(), Some(Narrow::Half(halves)) if halves.ty() == BF16)
}

fn round_operands(graph: &mut Graph, block: &mut Block) {
    for mut node in std::mem::take(&mut block.nodes) {
        node.blocks.iter_mut().for_each(|inner| round_operands(graph, inner));
        let weights = weights_of(graph, &node).and_then(|id| graph[id].constant.as_ref());
        if weights.is_some_and(is_bf16) && !matches!(node.op, Op::Gather { .. }) {
            let formula = Formula::build(|scope| scope.input(0, F32).cast(BF16).cast(F32)).expect("floats convert");
            let rounded = Value { name: None, constant: None, role: Role::Activation, ..graph[node.inputs[0]].clone() };
            let (op, outputs) =
                (Op::Map { formula, shape: rounded.shape.clone() }, vec![ValueId(graph.values.len() as u32)]);
            graph.values.push(rounded);
            let inputs = vec![std::mem::replace(&mut node.inputs[0], outputs[0])];
            block.nodes.push(Node { op, inputs, outputs, ..node.clone() });
        }
        block.nodes.push(node);
    }
}
