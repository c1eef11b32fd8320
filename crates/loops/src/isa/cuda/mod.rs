//! A thread of a GPU computes with scalars. Its one vector is four floats that one instruction loads.

use super::portable::HOST;
use super::{Class, Entry, Form, Multiply, Record, Signature, Spelling};
use crate::Operation;
use modelc_ir::ElementType;

pub(super) const CUDA: Record = Record {
    name: "cuda",
    target: "cuda",
    class: Class::Gpu,
    lanes: 4,
    multiplies: &[Multiply::fused(1, None)],
    types: &[Spelling::same("float4"), Spelling::same("int4"), Spelling::same("int4")],
    vectors: entry,
    scalars: entry,
    ..HOST
};

fn entry(signature: &Signature) -> Option<Entry> {
    Some(Entry::same(match signature.operation {
        Operation::Barrier => Form::call("__syncthreads()"),
        _ if !signature.is_vector() || signature.stored != ElementType::F32 => return None,
        Operation::Load => Form::call("(*(const float4 *)&$0[$1])"),
        Operation::Splat => Form::call("make_float4($0, $0, $0, $0)"),
        Operation::Lane => Form::method(format!("$0.{}", ["x", "y", "z", "w"][signature.number])),
        _ => return None,
    }))
}
