//! Cortex-M: the two halves of a register on an M4, M7 or M33, and the vectors of an M55 or M85.

mod assembler;
mod dsp;
mod dsp_loops;
mod helium;
mod helium_loops;

use super::portable::{ANY, HOST};
use super::{Architecture, Assembly, Class, Entry, Multiply, Record, Spelling};
use modelc_ir::ElementType::{I8, I16};

const WITH_DSP: Architecture = Architecture {
    c_condition: |_| "defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__)",
    // Stable Rust tells of no Arm feature. But of its targets without a system, only those for Cortex-M lack 64-bit
    // atomics, and of those only cores with the DSP extension have hardware floats.
    rust_condition: Some(|build| match build.is_vouched_for {
        true => r#"target_arch = "arm""#,
        false => {
            "all(target_arch = \"arm\", any(all(target_feature = \"mclass\", target_feature = \"dsp\"), \
             all(target_os = \"none\", target_abi = \"eabihf\", not(target_has_atomic = \"64\"))))"
        }
    }),
    ..ANY
};

const VMLADAV: Multiply = Multiply { k: 16, ..Multiply::dot([I8, I8], 1, None) };

pub(super) const DSP: Record = Record {
    name: "dsp",
    target: "cortex-m4",
    falls_back: true,
    class: Class::Microcontroller,
    multiplies: &[Multiply::dot([I16, I16], 1, None)],
    assembly: Some(Assembly {
        tiles: &[(1, 4), (2, 2)],
        product: dsp_loops::product,
        depthwise: None,
        rust_directive: None,
    }),
    scalars: dsp::entry,
    architecture: &WITH_DSP,
    ..HOST
};

/// Helium in the assembly of integer products, and `DSP` around that: for Rust, and for cores without floats.
pub(super) const HELIUM_LOOPS: Record = Record {
    name: "helium_loops",
    target: "cortex-m55",
    multiplies: &[VMLADAV],
    assembly: Some(Assembly {
        tiles: &[(1, 4), (2, 2), (3, 2)],
        product: helium_loops::product,
        depthwise: Some(helium_loops::DEPTHWISE),
        rust_directive: Some(".cpu cortex-m55"),
    }),
    architecture: &Architecture { c_condition: |_| "defined(__ARM_FEATURE_MVE)", ..WITH_DSP },
    ..DSP
};

pub(super) const HELIUM: Record = Record {
    name: "helium",
    lanes: 4,
    registers: 8,
    multiplies: &[Multiply::fused(4, Some(|_| Entry::intrinsics("vfmaq_f32($2, $0, $1)"))), VMLADAV],
    has_masks: true,
    types: &[Spelling::same("float32x4_t"), Spelling::same("int32x4_t"), Spelling::same("mve_pred16_t")],
    vectors: helium::entry,
    architecture: &Architecture {
        c_condition: |_| "defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE == 3",
        headers: &["arm_mve.h"],
        rust_condition: None,
        ..ANY
    },
    ..HELIUM_LOOPS
};
