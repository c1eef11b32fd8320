//! Turns a formula into loop IR, with the same results in every language for every operand.
//!
//! A term is a vector only if one of its operands is, so what does not vary along a vector stays scalar.

use crate::place::stored_as;
use crate::{elementary, half, math};
use modelc_ir::ElementType::{self, Bool, F32, F64, I32};
use modelc_ir::{Binary, Formula, Reduction, Scalar, Term, Unary};
use modelc_loops::{Builder, Expr, LibraryFunction, Operation};

/// Roughly how many instructions one evaluation takes.
pub(crate) fn instructions(formula: &Formula) -> usize {
    let cost = |term: &Term| match term {
        Term::Input(_) | Term::Constant(_) => 0,
        Term::Unary(Unary::Exp | Unary::Log | Unary::Tanh | Unary::Sigmoid, _) => 16,
        Term::Unary(Unary::Erf | Unary::Gelu | Unary::Silu, _) => 20,
        Term::Unary(Unary::Sin | Unary::Cos, _) => 32,
        Term::Binary(Binary::Pow, ..) => 96,
        _ => 1,
    };
    formula.terms().iter().map(|(term, _)| cost(term)).sum()
}

/// `leaf` gives the value of an input or a position.
pub(crate) fn evaluate(b: &mut Builder, formula: &Formula, leaf: &mut dyn FnMut(&mut Builder, Term) -> Expr) -> Expr {
    /// Longer expressions are hard to read, and deep ones trouble compilers.
    const DEEPEST: usize = 4;
    let (terms, bounds) = (formula.terms(), formula.bounds(|_| None));
    let mut uses = vec![0; terms.len()];
    terms.iter().flat_map(|(term, _)| term.operands()).for_each(|id| uses[id] += 1);
    let (mut values, mut depths): (Vec<Expr>, Vec<usize>) = Default::default();
    for (id, &(term, ty)) in terms.iter().enumerate() {
        let vector = term.operands().iter().any(|&operand| values[operand].ty.is_vector());
        let get = |operand: usize| match &values[operand] {
            byte if vector && byte.ty.element.is_integer() && byte.ty.element.bytes() == 1 => byte.convert(I32),
            value => value.clone(),
        };
        let product = |operand: usize| match terms[operand].0 {
            Term::Binary(Binary::Mul, x, y) if ty == F32 && uses[operand] == 1 && depths[operand] > 0 => Some((x, y)),
            _ => None,
        };
        let value = match term {
            Term::Input(_) | Term::Position(_) => leaf(b, term),
            Term::Constant(value) if ty.is_half() => Expr::constant(value.bits() as u16),
            Term::Constant(value) => Expr::constant(value),
            Term::Unary(op, x) => unary(b, op, get(x)),
            Term::Binary(Binary::Add, x, y) => match (product(x), product(y)) {
                (Some((p, q)), _) => get(p).mul_add(get(q), get(y)),
                (_, Some((p, q))) => get(p).mul_add(get(q), get(x)),
                _ => get(x) + get(y),
            },
            Term::Binary(op, x, y) => match clamped_to_a_byte(terms, id).and_then(|wide| b.saturated(&values[wide])) {
                Some(saturated) => saturated,
                None => binary(b, op, get(x), get(y)),
            },
            Term::Select(condition, yes, no) => {
                let condition = if ty == Bool { b.bind("t", get(condition)) } else { get(condition) };
                condition.select(get(yes), get(no))
            }
            Term::Cast(x)
                if vector
                    && ty.bytes() == 1
                    && [ty, terms[x].1].iter().all(|ty| ty.is_integer())
                    && ty.holds(bounds[x]) =>
            {
                get(x)
            }
            Term::Cast(x) => cast(b, get(x), terms[x].1, ty),
            Term::Bitcast(x) if terms[x].1 == Bool => cast(b, get(x), Bool, ty),
            Term::Bitcast(x) => get(x).bitcast(stored_as(ty)),
        };
        let depth = 1 + term.operands().iter().map(|&operand| depths[operand]).max().unwrap_or(0);
        // A shift stays in sight of the clamp after it.
        let named = uses[id] > 1 || depth > DEEPEST && uses[id] > 0 && !matches!(term, Term::Binary(Binary::Shr, ..));
        depths.push(if named { 0 } else { depth });
        values.push(if named { b.bind("t", value) } else { value });
    }
    values.pop().expect("a formula has a result")
}

/// The operand of a term that clamps it to the range of `I8`.
fn clamped_to_a_byte(terms: &[(Term, ElementType)], id: usize) -> Option<usize> {
    let bounded = |id: usize, wanted: Binary, bound: i32| match terms[id].0 {
        Term::Binary(op, x, y) if op == wanted && terms[y].0 == Term::Constant(bound.into()) => Some(x),
        _ => None,
    };
    bounded(bounded(id, Binary::Min, i8::MAX.into())?, Binary::Max, i8::MIN.into())
}

pub(crate) fn identity(reduction: Reduction, ty: ElementType) -> Scalar {
    match reduction {
        Reduction::Sum => Scalar::zero(ty),
        Reduction::Product => Scalar::from_i128(ty, 1),
        Reduction::Max => ty.lowest(),
        Reduction::Min => ty.highest(),
    }
}

/// The type in which a reduction is kept. Bytes are widened, as they are in vectors.
pub(crate) fn accumulator(reduction: Reduction, ty: ElementType) -> ElementType {
    if matches!(ty, ElementType::I8 | ElementType::U8) && reduction != Reduction::Product { I32 } else { ty }
}

/// A finished [`accumulator`] as a value of the reduction's own type.
pub(crate) fn reduced(reduction: Reduction, ty: ElementType, total: Expr) -> Expr {
    if total.ty.is_vector() { total } else { total.convert(reduction.result(ty)) }
}

pub(crate) fn combine(b: &mut Builder, reduction: Reduction, total: Expr, next: Expr) -> Expr {
    match reduction {
        Reduction::Sum => total + next,
        Reduction::Product => total * next,
        Reduction::Max => extreme(b, Operation::Max, next, total),
        Reduction::Min => extreme(b, Operation::Min, next, total),
    }
}

/// The machine's minimum and maximum keep a NaN in their second operand only.
fn extreme(b: &mut Builder, operation: Operation, x: Expr, y: Expr) -> Expr {
    let is_number = |value: &Expr| value.as_constant().is_some_and(|constant| !constant.to_f64().is_nan());
    if is_number(&y) {
        y.binary(operation, x)
    } else if is_number(&x) || !x.ty.element.is_float() {
        x.binary(operation, y)
    } else {
        let x = b.bind("t", x);
        x.equals(&x).select(x.binary(operation, y), &x)
    }
}

fn library(function: LibraryFunction, operands: Vec<Expr>) -> Expr {
    Expr::apply(Operation::Library(function), operands[0].ty, operands)
}

pub(crate) fn unary(b: &mut Builder, op: Unary, x: Expr) -> Expr {
    use LibraryFunction as Library;
    let ty = x.ty.element;
    let call = |function| library(function, vec![x.clone()]);
    match op {
        Unary::Neg if ty.is_float() => -x,
        Unary::Neg => x.like(0) - x,
        Unary::Abs if ty.is_float() => x.abs(),
        Unary::Abs if ty.is_unsigned_integer() => x,
        Unary::Abs => {
            let x = b.bind("t", x);
            x.max(x.like(0) - &x)
        }
        Unary::Not => !x,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Trunc => x.trunc(),
        Unary::Round => x.round(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp if ty == F32 => math::exp(b, x),
        Unary::Log if ty == F32 => math::log(b, x),
        Unary::Tanh if ty == F32 => math::tanh(b, x),
        Unary::Erf if ty == F32 => math::erf(b, x),
        Unary::Erf => math::erf_f64(b, x),
        Unary::Sigmoid | Unary::Silu => {
            let x = b.bind("t", x);
            let power = if ty == F32 { math::exp_coarse_ends(b, -&x) } else { library(Library::Exp, vec![-&x]) };
            (if op == Unary::Silu { x } else { x.like(1.0) }) / (power + 1.0)
        }
        Unary::Gelu if ty == F32 => math::gelu(b, x),
        Unary::Gelu => {
            let x = b.bind("t", x);
            math::erf_f64(b, &x * std::f64::consts::FRAC_1_SQRT_2).mul_add(0.5, 0.5) * x
        }
        Unary::Sin if x.ty.is_vector() => elementary::sin(b, x),
        Unary::Cos if x.ty.is_vector() => elementary::cos(b, x),
        Unary::Exp => call(Library::Exp),
        Unary::Log => call(Library::Log),
        Unary::Tanh => call(Library::Tanh),
        Unary::Sin => call(Library::Sin),
        Unary::Cos => call(Library::Cos),
        Unary::Tan => call(Library::Tan),
        Unary::Asin => call(Library::Asin),
        Unary::Acos => call(Library::Acos),
        Unary::Atan => call(Library::Atan),
        Unary::Sinh => call(Library::Sinh),
        Unary::Cosh => call(Library::Cosh),
        Unary::Asinh => odd(b, x, |b, size| like_a_logarithm(b, Library::Asinh, size)),
        Unary::Acosh => like_a_logarithm(b, Library::Acosh, x),
        // Rust's loses most of its digits near -1, and none near 1.
        Unary::Atanh => odd(b, x, |_, size| library(Library::Atanh, vec![size])),
    }
}

/// A function with `f(-x) = -f(x)`, from its positive half.
fn odd(b: &mut Builder, x: Expr, positive: impl FnOnce(&mut Builder, Expr) -> Expr) -> Expr {
    let x = b.bind("t", x);
    let result = positive(b, x.less(0.0).select(-&x, &x));
    let result = b.bind("positive", result);
    x.less(0.0).select(-&result, &result)
}

/// Rust's `asinh` and `acosh` overflow for the largest floats, where a quarter of `x` gives `ln 4` less.
fn like_a_logarithm(b: &mut Builder, function: LibraryFunction, x: Expr) -> Expr {
    let x = b.bind("t", x);
    let huge = b.bind("huge", x.like(1e30).less(&x));
    let result = b.bind("reduced", library(function, vec![huge.select(&x * 0.25, &x)]));
    huge.select(&result + 2.0 * std::f64::consts::LN_2, &result)
}

fn binary(b: &mut Builder, op: Binary, x: Expr, y: Expr) -> Expr {
    let ty = x.ty.element;
    match op {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div if ty.is_float() => x / y,
        Binary::Rem if ty.is_float() => x % y,
        Binary::Div => divide(b, Operation::Div, x, y),
        Binary::Rem => divide(b, Operation::Rem, x, y),
        Binary::Pow if x.ty.is_vector() || y.ty.is_vector() => elementary::pow(b, x, y),
        Binary::Pow if ty.is_float() => library(LibraryFunction::Pow, vec![x, y]),
        Binary::Pow => integer_power(b, x, y),
        Binary::Min => extreme(b, Operation::Min, x, y),
        Binary::Max => extreme(b, Operation::Max, x, y),
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => shift(b, Operation::Shl, x, y),
        Binary::Shr => shift(b, Operation::Shr, x, y),
        Binary::ShrInRange if y.as_constant().is_some() => shift(b, Operation::Shr, x, y),
        Binary::ShrInRange if x.ty.is_vector() || y.ty.is_vector() => x.binary(Operation::ShrLanes, y),
        Binary::ShrInRange => x.binary(Operation::Shr, y),
        Binary::MulFraction => x.mul_fraction(y),
        Binary::Eq if ty == Bool => !(x ^ y),
        Binary::Eq => x.equals(y),
        Binary::Lt => x.less(y),
        Binary::Le if ty.is_float() => x.less_or_equal(y),
        Binary::Le => !y.less(x),
        Binary::CheckIndex => checked_index(b, x, y),
    }
}

/// An `I64` index in `0..count`, or a failed run.
pub(crate) fn checked_index(b: &mut Builder, index: Expr, count: Expr) -> Expr {
    let (index, count) = (b.bind("given", index), b.bind("count", count));
    let index = b.bind("wrapped", index.less(0).select(&index + &count, &index));
    b.when(index.less(0) | !index.less(count), Builder::fail);
    index
}

fn divide(b: &mut Builder, operation: Operation, x: Expr, y: Expr) -> Expr {
    if y.as_constant().is_some_and(|divisor| !matches!(divisor.to_i128(), 0 | -1)) {
        return x.binary(operation, y);
    }
    // Dividing the lowest value by -1 traps as zero does, so neither reaches the instruction.
    let (x, y, signed) = (b.bind("t", x.clone()), b.bind("t", y), x.ty.element.is_signed_integer());
    let special = b.bind("special", if signed { y.equals(0) | y.equals(-1) } else { y.equals(0) });
    let divisor = b.bind("divisor", special.select(y.like(1), &y));
    let instead = if operation == Operation::Div { &x * &y } else { x.like(0) };
    special.select(instead, x.binary(operation, divisor))
}

fn shift(b: &mut Builder, operation: Operation, x: Expr, amount: Expr) -> Expr {
    let (ty, top) = (x.ty.element, i64::from(x.ty.element.bits()) - 1);
    if let Some(bits) = amount.as_constant().map(Scalar::to_i128).filter(|bits| (0..=top.into()).contains(bits)) {
        return if operation == Operation::Shl { x.shift_left(bits as usize) } else { x.shift_right(bits as usize) };
    }
    let amount = b.bind("amount", amount);
    let fits = b.bind("fits", (&amount & !top).equals(0));
    if operation == Operation::Shr && ty.is_signed_integer() {
        x.binary(operation, fits.select(&amount & top, top))
    } else {
        fits.select(x.binary(operation, amount & top), 0)
    }
}

fn integer_power(b: &mut Builder, base: Expr, exponent: Expr) -> Expr {
    let (ty, base, exponent) = (base.ty.element, b.bind("base", base), b.bind("exponent", exponent));
    let (power, square, rest) =
        (b.variable("power", base.like(1)), b.variable("square", base.clone()), b.variable("rest", exponent.clone()));
    b.serial("bit", ty.bits() as usize, |b, _| {
        b.assign(power, (rest.get() & 1).equals(0).select(power.get(), power.get() * square.get()));
        b.assign(square, square.get() * square.get());
        b.assign(rest, rest.get().shift_right(1));
    });
    if ty.is_unsigned_integer() {
        return power.get();
    }
    (!exponent.less(0) | base.equals(1) | base.equals(-1)).select(power.get(), 0)
}

fn cast(b: &mut Builder, x: Expr, from: ElementType, to: ElementType) -> Expr {
    let held = if x.ty.is_vector() && to.bytes() == 1 { I32 } else { to };
    if from == to {
        x
    } else if from.is_half() {
        let wide = half::widen(b, x, from);
        cast(b, wide, F32, to)
    } else if to.is_half() {
        let wide = cast(b, x, from, F32);
        half::narrow(b, wide, to)
    } else if to == Bool {
        !x.equals(0)
    } else if from == Bool {
        x.select(Expr::constant(1u8).convert(held), 0)
    } else if from.is_float() && to.is_integer() {
        saturate(b, x, to, held)
    } else if to == ElementType::U8 && held == I32 {
        x & 0xff
    } else if to == ElementType::I8 && held == I32 {
        x.shift_left(24).shift_right(24)
    } else {
        x.convert(held)
    }
}

fn saturate(b: &mut Builder, x: Expr, to: ElementType, held: ElementType) -> Expr {
    let (low, high) = (to.lowest().to_i128(), to.highest().to_i128());
    let beyond = (high + 1) as f64;
    // The greatest float that converts without overflow.
    let top = if x.ty.element == F64 { beyond.next_down() } else { (beyond as f32).next_down().into() };
    let x = b.bind("t", x);
    let inside = b.bind("inside", x.equals(&x).select(x.like(top).min(x.like(low as f64).max(&x)), 0.0));
    if top >= high as f64 && (top as i128) == high {
        return inside.convert(held);
    }
    x.like(beyond).less_or_equal(&x).select(Expr::constant(to.highest()), inside.convert(held))
}
