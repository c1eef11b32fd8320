//! Scalar formulas: what an elementwise operator or an epilogue computes for one element.

use crate::{ElementType, Scalar};

pub type TermId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Wraps for integers, like `Abs`.
    Neg,
    Abs,
    /// Logical for `Bool`, bitwise for integers.
    Not,
    // The rest take `F32` or `F64`.
    Floor,
    Ceil,
    Trunc,
    /// To nearest, ties to even.
    Round,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Sigmoid,
    Erf,
    /// `x/2 * (1 + erf(x/sqrt(2)))`
    Gelu,
    /// `x * sigmoid(x)`
    Silu,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
}

/// Both operands have one type. Integer arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers truncate, and a division by zero gives zero.
    Div,
    /// Has the dividend's sign. For integers, a divisor of zero gives zero.
    Rem,
    /// For integers a negative exponent gives zero, unless the base is 1 or -1.
    Pow,
    /// NaN if either operand is, like `Max`.
    Min,
    Max,
    /// Logical for `Bool` and bitwise for integers, like `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// An amount outside the type's width shifts every bit out, as in `Shr`.
    Shl,
    /// Signed types keep their sign.
    Shr,
    /// `Shr` on `I32`, by an amount that is known to be in `0..32`.
    ShrInRange,
    /// `(a * b + 2^30) >> 31` on `I32`, without overflow: the product with a number that has 31 fractional bits.
    /// The operands are not both the lowest value.
    MulFraction,
    Eq,
    Lt,
    Le,
    /// `CheckIndex(i, n)` on `I64` is `i`, or `i + n` if it is negative. Outside `-n..n` the run fails.
    CheckIndex,
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Lt | Self::Le)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The element of the operand with this number.
    Input(usize),
    Constant(Scalar),
    /// The element's position along this axis of the result, as `I64`.
    Position(usize),
    Unary(Unary, TermId),
    Binary(Binary, TermId, TermId),
    /// Condition, value if true, value if false. Both values are always computed.
    Select(TermId, TermId, TermId),
    /// To the term's type, as [`Scalar::cast`] does it: floats to integers truncate and saturate with NaN
    /// as zero, integers wrap, anything but zero is true, and half types are reached through `F32`.
    Cast(TermId),
    /// The same bits, as the term's type. Never to `Bool`.
    Bitcast(TermId),
}

impl Term {
    pub fn operands(self) -> Vec<TermId> {
        match self {
            Term::Input(_) | Term::Constant(_) | Term::Position(_) => vec![],
            Term::Unary(_, a) | Term::Cast(a) | Term::Bitcast(a) => vec![a],
            Term::Binary(_, a, b) => vec![a, b],
            Term::Select(a, b, c) => vec![a, b, c],
        }
    }

    pub fn with_operands(self, new: impl Fn(TermId) -> TermId) -> Term {
        match self {
            Term::Input(_) | Term::Constant(_) | Term::Position(_) => self,
            Term::Unary(op, a) => Term::Unary(op, new(a)),
            Term::Binary(op, a, b) => Term::Binary(op, new(a), new(b)),
            Term::Select(a, b, c) => Term::Select(new(a), new(b), new(c)),
            Term::Cast(a) => Term::Cast(new(a)),
            Term::Bitcast(a) => Term::Bitcast(new(a)),
        }
    }
}

/// Well-typed terms, each after its operands, with none unused or repeated. The last is the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    pub(crate) terms: Vec<(Term, ElementType)>,
}

impl Formula {
    /// The formula that copies operand 0.
    pub fn identity(ty: ElementType) -> Self {
        Self { terms: vec![(Term::Input(0), ty)] }
    }

    pub fn terms(&self) -> &[(Term, ElementType)] {
        &self.terms
    }

    pub fn result(&self) -> TermId {
        self.terms.len() - 1
    }

    pub fn ty(&self) -> ElementType {
        self.terms[self.result()].1
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.terms[..], [(Term::Input(0), _)])
    }

    pub fn reads(&self, input: usize) -> bool {
        self.terms.iter().any(|(term, _)| *term == Term::Input(input))
    }

    pub fn uses_position(&self) -> bool {
        self.terms.iter().any(|(term, _)| matches!(term, Term::Position(_)))
    }

    pub fn can_fail(&self) -> bool {
        self.terms.iter().any(|(term, _)| matches!(term, Term::Binary(Binary::CheckIndex, ..)))
    }
}
