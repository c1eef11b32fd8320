//! Which formulas can be computed in vector registers.

use modelc_ir::ElementType::{self, Bool, F32, I8, I32, U8};
use modelc_ir::{Binary, Formula, Term, Unary};

/// Whether values of the type fit 32-bit lanes. Bytes do by being widened, so they take part in no arithmetic.
pub(crate) fn has_lanes(ty: ElementType) -> bool {
    matches!(ty, F32 | I32 | Bool | I8 | U8)
}

/// Whether every instruction set can compute the formula a vector at a time, as an epilogue must be.
pub fn vectorizes(formula: &Formula) -> bool {
    let terms = formula.terms();
    terms.iter().all(|&(term, ty)| has_lanes(ty) && term_vectorizes(term, ty, |id| terms[id].1))
}

pub(crate) fn term_vectorizes(term: Term, ty: ElementType, type_of: impl Fn(usize) -> ElementType) -> bool {
    use Binary::*;
    use Unary::*;
    match term {
        Term::Input(_) | Term::Constant(_) | Term::Select(..) | Term::Cast(_) => true,
        Term::Position(_) => false,
        Term::Bitcast(_) => matches!(ty, F32 | I32),
        Term::Unary(Neg | Abs | Not, _) => matches!(ty, F32 | I32 | Bool),
        Term::Unary(op, _) => {
            matches!(op, Floor | Ceil | Trunc | Round | Sqrt | Exp | Log | Tanh | Sigmoid | Erf | Gelu | Silu)
        }
        Term::Binary(Add | Sub | Mul, ..) => matches!(ty, F32 | I32),
        Term::Binary(Div, a, _) => type_of(a) == F32,
        Term::Binary(op, ..) => matches!(op, Min | Max | And | Or | Xor | Eq | Lt | Le),
    }
}
