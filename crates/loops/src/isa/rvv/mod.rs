//! RISC-V's vector extension 1.0, in C. Every operation asks for four lanes, which any vector length has.

mod table;

use super::portable::{ANY, HOST};
use super::{Architecture, Entry, Multiply, Record, Spelling};
use modelc_ir::ElementType::I16;

const RISC_V: Architecture = Architecture {
    c_condition: |_| "defined(__riscv_v) && defined(__riscv_v_intrinsic) && __riscv_v_intrinsic >= 12000",
    headers: &["riscv_vector.h"],
    rust_condition: None,
    cargo: Some(("riscv64", "v")),
    ..ANY
};

pub(super) const RVV: Record = Record {
    name: "rvv",
    target: "rvv",
    falls_back: true,
    lanes: 4,
    // The first holds masks.
    registers: 31,
    multiplies: &[
        Multiply::fused(4, Some(|_| Entry::intrinsics("__riscv_vfmacc_vv_f32m1($2, $0, $1, 4)"))),
        Multiply { instructions: 3, ..Multiply::dot([I16, I16], 4, Some(table::dot)) },
    ],
    types: &[Spelling::same("vfloat32m1_t"), Spelling::same("vint32m1_t"), Spelling::same("vbool32_t")],
    vectors: table::entry,
    architecture: &RISC_V,
    ..HOST
};
