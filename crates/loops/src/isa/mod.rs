//! Instruction sets. Each is a [`Record`] in its architecture's folder, and a line of the registry below.

mod cortex_m;
mod cuda;
mod entry;
mod neon;
mod portable;
mod record;
mod rvv;
mod wasm;
mod widening;
mod x86;

pub use entry::{Entry, Form, Helper, Precedence, Signature, Spelling};
pub use record::{Architecture, Assembly, Build, Class, DepthwiseLoop, Multiply, Record, Tiles};

use crate::Type;
use modelc_ir::ElementType::{Bool, F32, I32};

macro_rules! registry {
    ($($isa:ident = $record:path,)*) => {
        /// An instruction set. It dereferences to its [`Record`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Isa { $($isa,)* }

        impl Isa {
            pub const REGISTRY: &[Isa] = &[$(Isa::$isa,)*];
        }

        impl std::ops::Deref for Isa {
            type Target = Record;

            fn deref(&self) -> &Record {
                match self { $(Isa::$isa => &$record,)* }
            }
        }
    };
}

// Of those that one machine may have, the best comes first.
registry! {
    Avx512Bf16 = x86::AVX512_BF16,
    Avx512Vnni = x86::AVX512_VNNI,
    Avx512 = x86::AVX512,
    AvxVnni = x86::AVX_VNNI,
    Avx2 = x86::AVX2,
    NeonMatrix = neon::NEON_MATRIX,
    NeonDot = neon::NEON_DOT,
    Neon = neon::NEON,
    WasmRelaxed = wasm::RELAXED,
    WasmSimd = wasm::SIMD,
    Rvv = rvv::RVV,
    Helium = cortex_m::HELIUM,
    HeliumLoops = cortex_m::HELIUM_LOOPS,
    Dsp = cortex_m::DSP,
    Cuda = cuda::CUDA,
    Portable = portable::PORTABLE,
}

impl Isa {
    /// The one by which to estimate a choice that several must share.
    pub const TYPICAL: Isa = Isa::Avx2;

    fn bases() -> impl Iterator<Item = Isa> {
        Self::REGISTRY.iter().copied().filter(|isa| isa.extends.is_none())
    }

    /// What `--target auto` is made of, best first.
    pub fn auto() -> Vec<Isa> {
        Self::bases().filter(|isa| isa.is_in_auto && matches!(isa.class, Class::Host | Class::Any)).collect()
    }

    /// What a value of `--target` is made of, best first.
    pub fn of_target(name: &str) -> Vec<Isa> {
        match name {
            "auto" => Self::auto(),
            "native" => Self::auto().into_iter().filter(|isa| (isa.runs_here)()).take(1).collect(),
            _ => {
                let own: Vec<_> = Self::bases().filter(|isa| isa.target == name).collect();
                let fallback = own.iter().any(|isa| isa.falls_back).then_some(Isa::Portable);
                own.into_iter().chain(fallback).collect()
            }
        }
    }

    /// What some processors have on top of it, best first.
    pub fn extensions(self) -> impl Iterator<Item = Isa> {
        Self::REGISTRY.iter().copied().filter(move |isa| isa.extends.is_some() && isa.base() == self)
    }

    /// Itself, what it extends, and so on.
    pub fn lineage(self) -> impl Iterator<Item = Isa> {
        std::iter::successors(Some(self), |isa| isa.extends)
    }

    /// The last of its lineage.
    pub fn base(self) -> Isa {
        self.lineage().last().unwrap_or(self)
    }

    /// Whether a module of these is for a GPU. It then has no other.
    pub fn are_for_gpu(isas: &[Isa]) -> bool {
        isas.iter().any(|isa| isa.class == Class::Gpu)
    }

    /// None if the instruction set has no such type.
    pub fn type_name(self, ty: Type) -> Option<Spelling> {
        if !ty.is_vector() {
            return Some(Spelling::of_element(ty.element));
        }
        let position = [F32, I32, Bool].iter().position(|&element| element == ty.element)?;
        self.types.get(position).copied().filter(|_| ty.lanes == self.lanes)
    }

    /// How to write an operation. None if the instruction set does not have it for these types.
    pub fn entry(self, signature: &Signature) -> Option<Entry> {
        self.type_name(signature.operand).and(self.type_name(signature.result))?;
        let is_meant = |own: &&Multiply| (own.operation, own.sum) == (signature.operation, signature.result.element);
        match self.multiplies.iter().find(is_meant).and_then(|multiply| multiply.entry) {
            _ if !signature.is_vector() => (self.scalars)(signature).or_else(|| portable::entry(&self, signature)),
            Some(entry) => Some(entry(signature)),
            None => (self.vectors)(signature),
        }
    }
}
