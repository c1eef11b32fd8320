//! Instruction sets: what generators need to know of each, and the tables that printers read.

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

    /// Without it, each product needs a register of its own before it is added.
    pub fn has_fused_multiply_add(self) -> bool {
        matches!(self, Isa::Avx512 | Isa::Avx2 | Isa::Neon)
    }
}
