//! What the passes after the graph passes rely on.

use modelc_ir::{Graph, Op, ValueId};
use modelc_passes::choose_layouts::strides;

pub fn assert_ready_for_kernels(graph: &Graph) {
    let strides = strides(graph);
    assert!(strides.iter().all(Option::is_some), "a reshape needs a copy:\n{graph}");
    let of = |value: ValueId| strides[value.index()].as_ref().unwrap();
    let mut row_major = graph.body.results.clone();
    graph.body.walk(&mut |node| {
        let (output, holds) = (of(node.outputs[0]), |holds: bool| assert!(holds, "at {}:\n{graph}", node.op));
        holds(node.outputs.iter().all(|&output| graph[output].layout.is_some() != node.op.is_view()));
        holds(node.epilogue.iter().all(|epilogue| modelc_kernels::vectorizes(&epilogue.formula)));
        match node.op {
            Op::If | Op::Loop(_) | Op::Extern(_) => row_major.extend(node.inputs.iter().chain(&node.outputs)),
            _ if output.is_empty() => holds(false),
            Op::Pool { .. } => holds(output.is_contiguous(1) && of(node.inputs[0]).is_contiguous(1)),
            Op::Conv { groups, .. } => {
                let input = of(node.inputs[0]);
                let is_depthwise = [input.dims[1], output.dims[1]] == [groups; 2];
                holds(output.is_contiguous(1) && (input.is_contiguous(1) || !is_depthwise));
            }
            Op::MatMul | Op::Attention(_) => holds(output.is_contiguous(output.rank() - 1)),
            _ => {}
        }
        row_major.extend(node.blocks.iter().flat_map(|block| block.params.iter().chain(&block.results)));
    });
    assert!(row_major.iter().all(|&value| of(value).is_row_major()), "a result is not row-major:\n{graph}");
}
