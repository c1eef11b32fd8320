//! What attention can tell from the formulas of its scores and weights.

use modelc_ir::{Binary, Formula, Term, Unary};

/// Whether there are masks, and a score that they make hugely negative for a product of zero is so for any other.
pub(super) fn can_hide(scores: &Formula) -> bool {
    let (terms, mut follows): (_, Vec<bool>) = (scores.terms(), Vec::new());
    let is_constant = |id: usize| matches!(terms[id].0, Term::Constant(_));
    let is_tame = terms.iter().all(|&(term, _)| {
        follows.push(term == Term::Input(0) || term.operands().iter().any(|&id| follows[id]));
        match term {
            Term::Input(_) | Term::Binary(Binary::Add | Binary::Sub, ..) | Term::Unary(Unary::Tanh, _) => true,
            Term::Binary(Binary::Mul | Binary::Max, x, y) if is_constant(x) || is_constant(y) => true,
            Term::Binary(Binary::Div, _, y) if is_constant(y) => true,
            Term::Select(condition, ..) => !follows[condition],
            _ => !follows[follows.len() - 1],
        }
    });
    is_tame && scores.reads(1)
}

/// Whether the formula makes zero of NaN and keeps every number, as exporters have it for a query that sees no key.
pub(super) fn only_guards(weights: &Formula) -> bool {
    let term = |id: usize| weights.terms()[id].0;
    let Term::Select(test, yes, no) = term(weights.result()) else { return false };
    let (test, kept, instead) =
        if let Term::Unary(Unary::Not, test) = term(test) { (test, no, yes) } else { (test, yes, no) };
    (term(test), term(kept)) == (Term::Binary(Binary::Eq, kept, kept), Term::Input(0))
        && matches!(term(instead), Term::Constant(value) if value.to_f64() == 0.0)
}
