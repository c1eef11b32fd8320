//! One element of a shape, and what elementwise arithmetic makes of it.

use super::rounded::Rounded;
use modelc_ir::{Binary, Builder, Condition, Dim, ElementType, Formula, Scalar, Term, Unary, ValueId};

/// Up to here `f32` holds every whole number.
const MOST_EXACT: i64 = 1 << 24;

#[derive(Clone)]
pub(crate) enum Element {
    Known(Scalar),
    /// A size over a power of two, which is 1 for an integer. Floats hold such fractions exactly. A bool is 0 or 1.
    Sized(Dim, usize),
    Rounded(Rounded),
    /// No formula gives it. A run has it at this place of this tensor.
    Computed(ValueId, usize),
}

impl Element {
    fn fraction(&self) -> Option<(Dim, usize)> {
        match self {
            Self::Sized(dim, below) => Some((dim.clone(), *below)),
            Self::Known(value) if !value.ty().is_float() => Some((Dim::signed(value.to_i128().try_into().ok()?), 1)),
            Self::Known(value) => {
                let below =
                    (0..16).map(|bits| 1usize << bits).find(|&by| (value.to_f64() * by as f64).fract() == 0.0)?;
                Some((Dim::signed((value.to_f64() * below as f64) as i64), below))
            }
            Self::Rounded(_) | Self::Computed(..) => None,
        }
    }

    pub fn whole(&self) -> Option<Dim> {
        self.fraction().and_then(|(dim, below)| dim.div_exact(&below.into()))
    }

    fn rounded(&self) -> Option<Rounded> {
        match self {
            Self::Sized(dim, below) => Some(Rounded::new(dim.clone(), *below)),
            Self::Rounded(rounded) => Some(rounded.clone()),
            _ => None,
        }
    }

    /// None if the type cannot hold it exactly.
    fn of(ty: ElementType, dim: Dim, below: usize) -> Option<Self> {
        let dim = dim.is_manageable().then(|| dim.tidied())?;
        let (least, most) = dim.bounds();
        let limits = match ty {
            ElementType::F32 | ElementType::F64 => -i128::from(MOST_EXACT)..=MOST_EXACT.into(),
            ElementType::Bool if least == most => return Some(Self::Known((least != 0).into())),
            ElementType::Bool => return Some(Self::Sized(dim, 1)),
            _ if ty.is_integer() => ty.lowest().to_i128()..=ty.highest().to_i128(),
            _ => return None,
        };
        // Arithmetic on sizes saturates, so a bound at the end of `i64` may be anything.
        let fits = |bound: i64| limits.contains(&bound.into()) && (dim.is_constant() || bound.unsigned_abs() < 1 << 62);
        (fits(least) && fits(most)).then(|| match least == most {
            true if ty.is_float() => Self::Known(Scalar::from_f64(ty, least as f64 / below as f64)),
            true => Self::Known(Scalar::from_i128(ty, least.into())),
            false => Self::Sized(dim.clone(), below),
        })
    }
}

pub(super) fn evaluate(g: &Builder, formula: &Formula, input: &dyn Fn(usize) -> Element) -> Option<Element> {
    let mut values: Vec<Element> = Vec::new();
    for &(term, ty) in formula.terms() {
        let known = |id: usize| if let Element::Known(scalar) = values[id] { Some(scalar) } else { None };
        let value = match term {
            Term::Input(number) => input(number),
            Term::Constant(scalar) => Element::Known(scalar),
            Term::Select(condition, yes, no) => match known(condition) {
                Some(truth) => values[if truth.bits() != 0 { yes } else { no }].clone(),
                None => {
                    let (yes, no, below) = over_one_divisor(&values[yes], &values[no])?;
                    Element::of(ty, values[condition].whole()? * (yes - &no) + no, below)?
                }
            },
            _ if term.operands().into_iter().all(|id| known(id).is_some()) => {
                let alone = Formula::build(|scope| {
                    let operand = |id| scope.constant(known(id).expect("all are known"));
                    match term {
                        Term::Unary(op, a) => operand(a).unary(op),
                        Term::Binary(op, a, b) => operand(a).binary(op, operand(b)),
                        Term::Bitcast(a) => operand(a).bitcast(ty),
                        _ => operand(term.operands()[0]).cast(ty),
                    }
                });
                Element::Known(crate::map::map(&alone.ok()?, &[], &[]).ok()?.get(0))
            }
            Term::Binary(op, a, b) => binary(g, op, ty, &values[a], &values[b])?,
            Term::Unary(op, a) => unary(g, op, ty, &values[a])?,
            Term::Cast(a) => cast(g, ty, &values[a])?,
            _ => return None,
        };
        values.push(value);
    }
    values.pop()
}

fn cast(g: &Builder, ty: ElementType, x: &Element) -> Option<Element> {
    match x.fraction() {
        Some((dim, below)) if ty.is_float() => Element::of(ty, dim, below),
        Some((dim, _)) if ty == ElementType::Bool => Element::of(ty, is_nonzero(g, &dim), 1),
        None if ty.is_float() => x.rounded()?.then(Binary::Mul, Scalar::from_f64(ty, 1.0)).map(Element::Rounded),
        _ => unary(g, Unary::Trunc, ty, x).filter(|_| ty.is_integer()),
    }
}

fn unary(g: &Builder, op: Unary, ty: ElementType, x: &Element) -> Option<Element> {
    let whole = match (op, x.fraction()) {
        (Unary::Neg, Some((dim, below))) => return Element::of(ty, Dim::ZERO - dim, below),
        (Unary::Abs, Some((dim, below))) => return Element::of(ty, g.greater(&dim, Dim::ZERO - &dim), below),
        (Unary::Not, Some((dim, _))) if ty == ElementType::Bool => Dim::ONE - dim,
        (Unary::Floor, Some((dim, below))) => dim.div_floor(below),
        (Unary::Ceil, Some((dim, below))) => dim.div_ceil(below),
        (Unary::Trunc, Some((dim, below))) => truncated(g, &dim, below),
        (Unary::Neg, _) => return binary(g, Binary::Mul, ty, x, &Element::Known(Scalar::from_f64(ty, -1.0))),
        (Unary::Floor, _) => x.rounded()?.whole(f64::floor)?,
        (Unary::Ceil, _) => x.rounded()?.whole(f64::ceil)?,
        (Unary::Trunc, _) => x.rounded()?.whole(f64::trunc)?,
        (Unary::Round, _) => x.rounded()?.whole(f64::round_ties_even)?,
        _ => return None,
    };
    Element::of(ty, whole, 1)
}

/// The quotient, rounded toward zero.
fn truncated(g: &Builder, dim: &Dim, by: usize) -> Dim {
    let rounded = || g.greater(dim, 0).div_floor(by) - g.greater(&(Dim::ZERO - dim), 0).div_floor(by);
    dim.div_exact(&by.into()).unwrap_or_else(rounded)
}

/// 1 or 0, as a quotient: then that of a remainder is the difference of its rounding up and its rounding down.
fn is_positive(g: &Builder, dim: &Dim) -> Dim {
    let (least, most) = dim.bounds();
    match () {
        _ if g.proves(&Condition::at_most(1, dim)) => Dim::ONE,
        _ if g.proves(&Condition::at_most(dim, 0)) => Dim::ZERO,
        _ => dim.div_ceil(least.unsigned_abs().max(most.unsigned_abs()) as usize + 1),
    }
}

fn is_nonzero(g: &Builder, dim: &Dim) -> Dim {
    is_positive(g, dim) + is_positive(g, &(Dim::ZERO - dim))
}

fn over_one_divisor(a: &Element, b: &Element) -> Option<(Dim, Dim, usize)> {
    let ((a, a_below), (b, b_below)) = (a.fraction()?, b.fraction()?);
    let below = a_below.max(b_below);
    Some((a * (below / a_below), b * (below / b_below), below))
}

pub(super) fn binary(g: &Builder, op: Binary, ty: ElementType, a: &Element, b: &Element) -> Option<Element> {
    exact_binary(g, op, ty, a, b).or_else(|| {
        let rounded = match (a, b) {
            _ if !ty.is_float() => None,
            (_, &Element::Known(by)) => a.rounded()?.then(op, by),
            (&Element::Known(by), _) if matches!(op, Binary::Add | Binary::Mul) => b.rounded()?.then(op, by),
            _ => None,
        };
        rounded.map(Element::Rounded)
    })
}

fn exact_binary(g: &Builder, op: Binary, ty: ElementType, a: &Element, b: &Element) -> Option<Element> {
    let (left, right, below) = over_one_divisor(a, b)?;
    let exact = || left.div_exact(&right).filter(|_| g.proves(&Condition::at_most(1, &right)));
    let quotient = || match right.as_fixed() {
        Some(by @ 1..) => Some(truncated(g, &left, by)),
        _ => exact(),
    };
    let is_logic = ty == ElementType::Bool;
    match op {
        Binary::Add => Element::of(ty, left + right, below),
        Binary::Sub => Element::of(ty, left - right, below),
        Binary::Mul => {
            let ((a, a_below), (b, b_below)) = (a.fraction()?, b.fraction()?);
            Element::of(ty, a * b, a_below.checked_mul(b_below)?)
        }
        Binary::Div if ty.is_float() => match right.as_fixed().filter(|by| by.is_power_of_two()) {
            Some(by) => Element::of(ty, left, by),
            None => Element::of(ty, exact()?, 1),
        },
        Binary::Div => Element::of(ty, quotient()?, 1),
        Binary::Rem => Element::of(ty, &left - quotient()? * &right, below),
        Binary::Pow if below == 1 && right == 2 => Element::of(ty, &left * &left, 1),
        Binary::Min => Element::of(ty, g.lesser(&left, right), below),
        Binary::Max => Element::of(ty, g.greater(&left, right), below),
        Binary::And if is_logic => Element::of(ty, left.at_most(right), 1),
        Binary::Or if is_logic => Element::of(ty, left.at_least(right), 1),
        Binary::Xor if is_logic => Element::of(ty, &left + &right - left.at_most(&right) * 2, 1),
        Binary::Eq => Element::of(ty, Dim::ONE - is_nonzero(g, &(left - right)), 1),
        Binary::Lt => Element::of(ty, is_positive(g, &(right - left)), 1),
        Binary::Le => Element::of(ty, Dim::ONE - is_positive(g, &(left - right)), 1),
        _ => None,
    }
}
