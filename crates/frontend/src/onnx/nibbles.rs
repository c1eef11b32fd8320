//! Weights of 4-bit integers, which are read as `I8` where nothing can tell the difference.

use super::{proto, tensor};
use crate::files::Folder;
use crate::problem::{Refusal, Result};
use modelc_ir::{ElementType, Tensor};
use std::collections::HashSet;

const UINT4: i32 = 21;
const INT4: i32 = 22;
/// Any other might saturate to the type, or hand it on.
const WIDENING_OPERATORS: [&str; 3] = ["Cast", "DequantizeLinear", "GatherBlockQuantized"];

/// The names of the graph's 4-bit weights that only those operators read.
pub(super) fn only_widened(graph: &proto::Graph) -> HashSet<String> {
    let nibbles = graph.initializer.iter().filter(|weight| matches!(weight.data_type, UINT4 | INT4));
    let (mut names, mut graphs): (HashSet<_>, _) = (nibbles.map(|weight| weight.name.clone()).collect(), vec![graph]);
    while let Some(graph) = graphs.pop().filter(|_| !names.is_empty()) {
        let others = graph.node.iter().filter(|node| !WIDENING_OPERATORS.contains(&node.op_type.as_str()));
        for name in others.flat_map(|node| &node.input).chain(graph.output.iter().map(|output| &output.name)) {
            names.remove(name);
        }
        graphs.extend(graph.node.iter().flat_map(|node| &node.attribute).filter_map(|attribute| attribute.g.as_ref()));
    }
    names
}

/// They stay where they are, two to a byte.
pub(super) fn as_bytes(proto: proto::Tensor, folder: &mut Folder) -> Result<Tensor> {
    let (dims, is_signed) = (tensor::sizes(&proto.dims)?, proto.data_type == INT4);
    let len = proto.dims.iter().try_fold(1i64, |len, &dim| len.checked_mul(dim));
    let len = len.ok_or_else(|| Refusal::new(format!("its shape {dims:?} is too large")))?;
    let pairs = proto::Tensor { data_type: ElementType::U8.code(), dims: vec![len / 2 + len % 2], ..proto };
    let pairs = tensor::dense(pairs, folder)?;
    modelc_ir::limits::check_extents(ElementType::I8, &dims)?;
    Ok(Tensor::from_nibbles(ElementType::I8, is_signed, &dims, pairs.bytes().clone()))
}
