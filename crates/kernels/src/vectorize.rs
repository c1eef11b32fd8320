//! Which formulas can be computed in vector registers.

use modelc_ir::ElementType::{self, Bool, F32, I8, I32, U8};
use modelc_ir::{Binary, Formula, Term, Unary};

/// Whether values of the type fit 32-bit lanes. Bytes do by being widened, so they take part in no arithmetic.
pub(crate) fn has_lanes(ty: ElementType) -> bool {
    matches!(ty, F32 | I32 | Bool | I8 | U8)
}

/// Whether every instruction set can compute the formula a vector at a time, as an epilogue must be.
pub fn vectorizes(formula: &Formula) -> bool {
    vectorizes_where(formula, |_| true)
}

fn term_vectorizes(term: Term, ty: ElementType, terms: &[(Term, ElementType)]) -> bool {
    use Binary::*;
    use Unary::*;
    match term {
        Term::Input(_) | Term::Constant(_) | Term::Select(..) | Term::Cast(_) => true,
        Term::Position(_) => false,
        Term::Bitcast(_) => matches!(ty, F32 | I32),
        Term::Unary(Neg | Abs | Not, _) => matches!(ty, F32 | I32 | Bool),
        Term::Unary(op, _) => {
            matches!(
                op,
                Floor | Ceil | Trunc | Round | Sqrt | Exp | Log | Tanh | Sigmoid | Erf | Gelu | Silu | Sin | Cos
            )
        }
        Term::Binary(Add | Sub | Mul, ..) => matches!(ty, F32 | I32),
        Term::Binary(ShrInRange | MulFraction, ..) => true,
        Term::Binary(Shl | Shr, _, amount) => {
            matches!(terms[amount], (Term::Constant(bits), I32) if (0..32).contains(&bits.to_i128()))
        }
        Term::Binary(Div | Pow, a, _) => terms[a].1 == F32,
        Term::Binary(op, ..) => matches!(op, Min | Max | And | Or | Xor | Eq | Lt | Le),
    }
}

/// Like [`vectorizes`], where only the terms that depend on a varying input or position need be vectors.
pub(crate) fn vectorizes_where(formula: &Formula, varies: impl Fn(Term) -> bool) -> bool {
    let terms = formula.terms();
    let mut vector: Vec<bool> = Vec::new();
    for &(term, ty) in terms {
        let operands = term.operands();
        vector.push(varies(term) || operands.iter().any(|&id| vector[id]));
        let fits = has_lanes(ty) && operands.iter().all(|&id| has_lanes(terms[id].1));
        if vector[vector.len() - 1] && !(fits && term_vectorizes(term, ty, terms)) {
            return false;
        }
    }
    has_lanes(formula.ty())
}
