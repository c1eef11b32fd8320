//! Simplifies one term of a formula whose operands are simple already.
//!
//! Results stay the same to within rounding and the sign of a zero, and NaNs stay NaNs.

use modelc_ir::{Binary, ElementType, Expr, Formula, Op, Scalar, Term, Unary};

pub(crate) fn constant_of(expr: Expr) -> Option<Scalar> {
    if let Term::Constant(value) = expr.parts().0 { Some(value) } else { None }
}

/// None if the term is as simple as it gets.
pub(super) fn simplified<'s>(term: Term, ty: ElementType, operands: &[Expr<'s>]) -> Option<Expr<'s>> {
    evaluated(term, ty, operands).or_else(|| match (term, operands) {
        (Term::Unary(op, _), &[x]) => undone(op, x),
        (Term::Binary(op, ..), &[a, b]) => binary(op, a, b),
        (Term::Select(..), &[condition, yes, no]) => selected(condition, yes, no),
        (Term::Cast(_), &[x]) => direct_cast(x, ty),
        _ => None,
    })
}

fn evaluated<'s>(term: Term, ty: ElementType, operands: &[Expr<'s>]) -> Option<Expr<'s>> {
    let outer = operands.first()?.scope();
    let values = operands.iter().map(|&operand| constant_of(operand)).collect::<Option<Vec<_>>>()?;
    let formula = Formula::build(|scope| {
        let operand = |place: usize| scope.constant(values[place]);
        match term {
            Term::Unary(op, _) => operand(0).unary(op),
            Term::Binary(op, ..) => operand(0).binary(op, operand(1)),
            Term::Select(..) => operand(0).select(operand(1), operand(2)),
            Term::Bitcast(_) => operand(0).bitcast(ty),
            _ => operand(0).cast(ty),
        }
    });
    let results = modelc_eval::apply(&Op::Map { formula: formula.ok()?, shape: Vec::new() }, &[]).ok()?;
    Some(outer.constant(results[0].get(0)))
}

fn undone(op: Unary, x: Expr) -> Option<Expr> {
    let (Term::Unary(inner, _), operands) = x.parts() else { return None };
    (inner == op && matches!(op, Unary::Neg | Unary::Not)).then(|| operands[0])
}

fn binary<'s>(op: Binary, a: Expr<'s>, b: Expr<'s>) -> Option<Expr<'s>> {
    use Binary::*;
    let Some(constant) = constant_of(b) else {
        // Constants go to the right, so that the other rules need look only there.
        let swaps = constant_of(a).is_some() && matches!(op, Add | Mul | Min | Max | And | Or | Xor | Eq);
        return swaps.then(|| binary(op, b, a).unwrap_or_else(|| b.binary(op, a)));
    };
    let (ty, number) = (a.ty(), constant.to_f64());
    match op {
        Add | Sub | Or | Xor | Shl | Shr | ShrInRange if number == 0.0 => Some(a),
        Mul | Div | Pow if number == 1.0 => Some(a),
        And if ty == ElementType::Bool => Some(if number == 0.0 { b } else { a }),
        And if number == 0.0 => Some(b),
        Or if ty == ElementType::Bool => Some(b),
        Max if constant == ty.lowest() => Some(a),
        Min if constant == ty.highest() => Some(a),
        Min | Max if !number.is_nan() => merged_clamp(op, a, constant),
        Pow => small_power(a, number),
        _ => None,
    }
}

fn small_power(x: Expr, exponent: f64) -> Option<Expr> {
    let float = x.ty().is_float();
    Some(match exponent {
        0.0 => x.like(1.0),
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        0.5 => x.sqrt(),
        -0.5 => 1.0 / x.sqrt(),
        -1.0 if float => 1.0 / x,
        -2.0 if float => 1.0 / (x * x),
        _ => return None,
    })
}

fn is_below(a: Scalar, b: Scalar) -> bool {
    if a.ty().is_float() { a.to_f64() < b.to_f64() } else { a.to_i128() < b.to_i128() }
}

/// Brings any run of bounds into the form `min(max(x, low), high)`.
fn merged_clamp(op: Binary, x: Expr, bound: Scalar) -> Option<Expr> {
    let (Term::Binary(inner @ (Binary::Min | Binary::Max), ..), operands) = x.parts() else { return None };
    let earlier = constant_of(operands[1]).filter(|earlier| !earlier.to_f64().is_nan())?;
    let greater = if is_below(earlier, bound) { bound } else { earlier };
    match (inner, op) {
        (Binary::Max, Binary::Max) => Some(operands[0].max(greater)),
        (Binary::Min, Binary::Min) => Some(operands[0].min(if is_below(bound, earlier) { bound } else { earlier })),
        (Binary::Min, _) => Some(merged_clamp(op, operands[0], bound).unwrap_or(operands[0].max(bound)).min(greater)),
        _ => None,
    }
}

fn selected<'s>(condition: Expr<'s>, yes: Expr<'s>, no: Expr<'s>) -> Option<Expr<'s>> {
    match condition.parts() {
        _ if yes.is(no) => Some(yes),
        (Term::Constant(value), _) => Some(if value.bits() != 0 { yes } else { no }),
        (Term::Unary(Unary::Not, _), operands) => Some(operands[0].select(no, yes)),
        _ => None,
    }
}

fn direct_cast(x: Expr, to: ElementType) -> Option<Expr> {
    let (Term::Cast(_), operands) = x.parts() else { return None };
    let (from, through) = (operands[0].ty(), x.ty());
    // A float saturates where an integer wraps.
    let same_overflow = from.is_float() == through.is_float() || !to.is_integer() || holds(to, from);
    (holds(through, from) && same_overflow).then(|| operands[0].cast(to))
}

/// Whether every value of the narrow type is one of the wide type.
fn holds(wide: ElementType, narrow: ElementType) -> bool {
    let digits = |ty: ElementType| match ty {
        ElementType::F64 => 53,
        ElementType::F32 => 24,
        ElementType::F16 => 11,
        ElementType::BF16 => 8,
        ElementType::Bool => 1,
        _ => ty.bits() - u32::from(ty.is_signed_integer()),
    };
    if narrow.is_float() {
        wide == narrow || wide.is_float() && wide.bits() > narrow.bits()
    } else {
        digits(wide) >= digits(narrow) && (wide.is_float() || wide.is_signed_integer() || !narrow.is_signed_integer())
    }
}
