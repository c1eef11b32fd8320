//! Element types, and single values of them.

use half::{bf16, f16};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ElementType {
    F32,
    F64,
    F16,
    BF16,
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
}

use ElementType::*;

impl ElementType {
    pub const ALL: [Self; 13] = [F32, F64, F16, BF16, Bool, I8, U8, I16, U16, I32, U32, I64, U64];

    const fn facts(self) -> (&'static str, usize, i32) {
        match self {
            F32 => ("f32", 4, 1),
            F64 => ("f64", 8, 11),
            F16 => ("f16", 2, 10),
            BF16 => ("bf16", 2, 16),
            Bool => ("bool", 1, 9),
            I8 => ("i8", 1, 3),
            U8 => ("u8", 1, 2),
            I16 => ("i16", 2, 5),
            U16 => ("u16", 2, 4),
            I32 => ("i32", 4, 6),
            U32 => ("u32", 4, 12),
            I64 => ("i64", 8, 7),
            U64 => ("u64", 8, 13),
        }
    }

    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    pub const fn bytes(self) -> usize {
        self.facts().1
    }

    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// ONNX's number for the type, which the generated API uses too.
    pub const fn code(self) -> i32 {
        self.facts().2
    }

    pub fn from_code(code: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|ty| ty.code() == code)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, F32 | F64 | F16 | BF16)
    }

    /// Half types are storage only: they are moved, selected and cast, and arithmetic is done in `F32`.
    pub const fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    pub const fn is_signed_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub const fn is_unsigned_integer(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    pub const fn is_integer(self) -> bool {
        self.is_signed_integer() || self.is_unsigned_integer()
    }

    /// Whether primitives add and multiply this type.
    pub const fn is_arithmetic(self) -> bool {
        self.is_integer() || matches!(self, F32 | F64)
    }

    /// The type of a product of this type and `weights`, if it is an *integer product*: one with narrow operands.
    pub const fn widened_product(self, weights: Self) -> Option<Self> {
        match (self, weights) {
            (I8, I8) => Some(I32),
            (I16, I8) => Some(I64),
            _ => None,
        }
    }

    /// The least value: minus infinity for floats.
    pub fn lowest(self) -> Scalar {
        if self == Bool { Scalar::from_bits(Bool, 0) } else { Scalar::from_f64(self, f64::NEG_INFINITY) }
    }

    /// The greatest value: infinity for floats.
    pub fn highest(self) -> Scalar {
        Scalar::from_f64(self, f64::INFINITY)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element. Equality is of bits, so a NaN equals itself and the two zeros differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scalar {
    ty: ElementType,
    bits: u64,
}

impl Scalar {
    /// Keeps the low bits that the type holds.
    pub fn from_bits(ty: ElementType, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        Self { ty, bits: if ty == Bool { u64::from(bits != 0) } else { bits } }
    }

    /// Rounds to a float type. For an integer type it truncates and saturates, and NaN gives zero.
    pub fn from_f64(ty: ElementType, value: f64) -> Self {
        let bits = match ty {
            F32 => (value as f32).to_bits().into(),
            F64 => value.to_bits(),
            F16 => f16::from_f32(value as f32).to_bits().into(),
            BF16 => bf16::from_f32(value as f32).to_bits().into(),
            Bool => u64::from(value != 0.0),
            I8 => value as i8 as u64,
            U8 => (value as u8).into(),
            I16 => value as i16 as u64,
            U16 => (value as u16).into(),
            I32 => value as i32 as u64,
            U32 => (value as u32).into(),
            I64 => value as i64 as u64,
            U64 => value as u64,
        };
        Self::from_bits(ty, bits)
    }

    /// Rounds to a float type, and wraps to an integer type.
    pub fn from_i128(ty: ElementType, value: i128) -> Self {
        match ty {
            F64 => Self::from_f64(ty, value as f64),
            F32 | F16 | BF16 => Self::from_f64(ty, (value as f32).into()),
            Bool => Self::from_bits(ty, u64::from(value != 0)),
            _ => Self::from_bits(ty, value as u64),
        }
    }

    pub fn zero(ty: ElementType) -> Self {
        Self::from_bits(ty, 0)
    }

    pub fn ty(self) -> ElementType {
        self.ty
    }

    pub fn bits(self) -> u64 {
        self.bits
    }

    pub fn to_f64(self) -> f64 {
        match self.ty {
            F32 => f32::from_bits(self.bits as u32).into(),
            F64 => f64::from_bits(self.bits),
            F16 => f16::from_bits(self.bits as u16).into(),
            BF16 => bf16::from_bits(self.bits as u16).into(),
            _ => self.to_i128() as f64,
        }
    }

    /// Exact for integers and `Bool`; floats are truncated.
    pub fn to_i128(self) -> i128 {
        let unused = 64 - self.ty.bits();
        match self.ty {
            ty if ty.is_float() => self.to_f64() as i128,
            ty if ty.is_signed_integer() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// What [`Term::Cast`](crate::Term::Cast) gives.
    pub fn cast(self, ty: ElementType) -> Self {
        if self.ty.is_float() { Self::from_f64(ty, self.to_f64()) } else { Self::from_i128(ty, self.to_i128()) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            F64 => write!(f, "{:?}", self.to_f64()),
            F32 | F16 | BF16 => write!(f, "{:?}", self.to_f64() as f32),
            Bool => write!(f, "{}", self.bits != 0),
            _ => write!(f, "{}", self.to_i128()),
        }
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}_{}", self.ty)
    }
}
