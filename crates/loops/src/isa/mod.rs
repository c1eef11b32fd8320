//! Instruction sets: what generators need to know of each, and the tables that printers read.

mod avx2;
mod avx512;
mod entry;
mod neon;
mod scalar;
mod wasm;
mod widening;

pub use entry::{Entry, Form, Helper, Precedence, Signature, Spelling};

use crate::Type;
use modelc_ir::ElementType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Isa {
    Avx512,
    Avx2,
    Neon,
    WasmSimd,
    /// Scalar code, for any machine.
    Portable,
}

impl Isa {
    /// Best first.
    pub const ALL: [Isa; 5] = [Isa::Avx512, Isa::Avx2, Isa::Neon, Isa::WasmSimd, Isa::Portable];

    /// Lanes of 32 bits in a vector.
    pub fn lanes(self) -> usize {
        match self {
            Isa::Avx512 => 16,
            Isa::Avx2 => 8,
            Isa::Neon | Isa::WasmSimd => 4,
            Isa::Portable => 1,
        }
    }

    /// How many registers a tile may count on. WebAssembly and portable code must suit x86-64's sixteen.
    pub fn registers(self) -> usize {
        match self {
            Isa::Avx512 | Isa::Neon => 32,
            Isa::Avx2 | Isa::WasmSimd | Isa::Portable => 16,
        }
    }

    /// Whether compilers move all the loads of a step to its start, so that each needs a register of its own.
    pub fn loads_early(self) -> bool {
        self == Isa::Neon
    }

    /// Without it, each product needs a register of its own before it is added.
    pub fn has_fused_multiply_add(self) -> bool {
        matches!(self, Isa::Avx512 | Isa::Avx2 | Isa::Neon)
    }

    /// As it appears in identifiers.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Avx512 => "avx512",
            Isa::Avx2 => "avx2",
            Isa::Neon => "neon",
            Isa::WasmSimd => "wasm_simd",
            Isa::Portable => "portable",
        }
    }

    /// What compilers must enable for its intrinsics, separated by commas.
    pub fn features(self) -> Option<Spelling> {
        match self {
            Isa::Avx512 => Some(Spelling::same("avx512f,avx2,fma")),
            Isa::Avx2 => Some(Spelling::same("avx2,fma,f16c")),
            Isa::Neon => Some(Spelling { c: "", rust: "neon" }),
            Isa::WasmSimd => Some(Spelling::same("simd128")),
            Isa::Portable => None,
        }
    }

    /// None if the instruction set has no such type.
    pub fn type_name(self, ty: Type) -> Option<Spelling> {
        if !ty.is_vector() {
            return Some(Spelling::of_element(ty.element));
        }
        let [floats, integers, masks] = match self {
            Isa::Avx512 => avx512::TYPES,
            Isa::Avx2 => avx2::TYPES,
            Isa::Neon => neon::TYPES,
            Isa::WasmSimd => wasm::TYPES,
            Isa::Portable => return None,
        };
        match ty.element {
            _ if ty.lanes != self.lanes() => None,
            ElementType::F32 => Some(floats),
            ElementType::I32 => Some(integers),
            ElementType::Bool => Some(masks),
            _ => None,
        }
    }

    /// How to write an operation. None if the instruction set does not have it for these types.
    pub fn entry(self, signature: &Signature) -> Option<Entry> {
        self.type_name(signature.operand).and(self.type_name(signature.result))?;
        if !signature.is_vector() {
            return scalar::entry(self, signature);
        }
        match self {
            Isa::Avx512 => avx512::entry(signature),
            Isa::Avx2 => avx2::entry(signature),
            Isa::Neon => neon::entry(signature),
            Isa::WasmSimd => wasm::entry(signature),
            Isa::Portable => None,
        }
    }
}
