//! Spells epilogues and attention out again, because the interpreter knows nothing of fusion.

use modelc_ir::{Block, ElementType, Graph, Node, Op, Role, Shape, Value, ValueId, broadcast_shapes};

pub fn unfuse(graph: &Graph) -> Graph {
    let mut graph = graph.clone();
    unfuse_block(&mut graph.body, &mut graph.values);
    graph
}

fn unfuse_block(block: &mut Block, values: &mut Vec<Value>) {
    for mut node in std::mem::take(&mut block.nodes) {
        node.blocks.iter_mut().for_each(|inner| unfuse_block(inner, values));
        let mut add = |values: &mut Vec<Value>, op: Op, inputs: Vec<ValueId>, shape: &Shape| {
            values.push(Value::new(ElementType::F32, shape.clone(), Role::Activation));
            let output = ValueId(values.len() as u32 - 1);
            block.nodes.push(Node { op, inputs, outputs: vec![output], epilogue: None, ..node.clone() });
            output
        };
        let (mut op, mut inputs) = (node.op.clone(), node.inputs.clone());
        if let Op::Attention(attention) = &node.op {
            let [q, k] = [0, 1].map(|place| values[inputs[place].index()].shape.split_last_chunk::<2>().unwrap());
            let shape = [broadcast_shapes(q.0, k.0).unwrap(), vec![q.1[0].clone(), k.1[1].clone()]].concat();
            let map = |formula| Op::Map { formula, shape: shape.clone() };
            let product = add(values, Op::MatMul, inputs[..2].to_vec(), &shape);
            let scores = add(values, map(attention.scores.clone()), [&[product], &inputs[3..]].concat(), &shape);
            let softmax = add(values, Op::Softmax { axis: shape.len() - 1 }, vec![scores], &shape);
            let weights = add(values, map(attention.weights.clone()), vec![softmax], &shape);
            (op, inputs) = (Op::MatMul, vec![weights, inputs[2]]);
        }
        if let Some(epilogue) = node.epilogue.clone() {
            let shape = values[node.outputs[0].index()].shape.clone();
            inputs = [vec![add(values, op, inputs, &shape)], epilogue.inputs].concat();
            op = Op::Map { formula: epilogue.formula, shape };
        }
        block.nodes.push(Node { op, inputs, epilogue: None, ..node });
    }
}
