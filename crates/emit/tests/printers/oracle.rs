//! What the comments on the loop IR's operations say that they give, one lane at a time.

use modelc_ir::ElementType::*;
use modelc_ir::{ElementType, Scalar};
use modelc_loops::Operation::*;
use modelc_loops::{Argument, Expr, ExprKind, LibraryFunction, Operation};

/// Variable `i` has the lanes `leaves[i]`. None where the result is not defined.
pub fn evaluate(expr: &Expr, leaves: &[Vec<Scalar>], lane: usize) -> Option<Scalar> {
    let (operation, arguments) = match &expr.kind {
        ExprKind::Constant(value) => return Some(*value),
        ExprKind::Var(var) => return Some(leaves[var.0][lane]),
        ExprKind::Index(_) => unreachable!("the cases hold no index"),
        ExprKind::Apply(operation, arguments) => (*operation, arguments),
    };
    let value = |position: usize, lane| match &arguments[position] {
        Argument::Value(value) => evaluate(value, leaves, lane),
        Argument::Number(number) => Some(Scalar::from_i128(I32, *number as i128)),
        _ => unreachable!("the cases read no memory"),
    };
    match operation {
        Splat => value(0, 0),
        Pack => value(lane, 0),
        Lane => value(0, value(1, 0)?.bits() as usize),
        Exchange => value(0, lane ^ value(1, 0)?.bits() as usize),
        _ => {
            let operands = (0..arguments.len()).map(|position| value(position, lane)).collect::<Option<Vec<_>>>()?;
            apply(operation, expr.ty.element, &operands)
        }
    }
}

fn apply(operation: Operation, ty: ElementType, operands: &[Scalar]) -> Option<Scalar> {
    let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
    let is_float = a.ty().is_float();
    let order = if is_float { a.to_f64().partial_cmp(&b.to_f64()) } else { Some(a.to_i128().cmp(&b.to_i128())) };
    let holds = |test: fn(std::cmp::Ordering) -> bool| order.is_some_and(test);
    let is_nan = a.to_f64().is_nan();
    match operation {
        Select => Some(operands[2 - a.bits() as usize]),
        Eq => Some(holds(|order| order.is_eq()).into()),
        Lt => Some(holds(|order| order.is_lt()).into()),
        Le => Some(holds(|order| order.is_le()).into()),
        // NEON orders the two zeros.
        Min | Max if is_nan || holds(|order| order.is_eq()) && a != b => None,
        Min => Some(if holds(|order| order.is_lt()) { a } else { b }),
        Max => Some(if holds(|order| order.is_gt()) { a } else { b }),
        Bitcast => (!is_nan).then(|| Scalar::from_bits(ty, a.bits())),
        Convert if is_float && ty.is_integer() => (!is_nan && a.cast(ty).to_i128() == a.to_i128()).then(|| a.cast(ty)),
        Convert => Some(a.cast(ty)),
        Dot => {
            let bits = 32 / operands[3].bits() as u32;
            let products = (0..32 / bits).map(|n| part(a.to_i128(), n, bits) * part(b.to_i128(), n, bits));
            Some(Scalar::from_i128(ty, operands[2].to_i128() + products.sum::<i128>()))
        }
        ByteProducts | AddHalves => {
            let (a, b) = (a.to_i128(), b.to_i128());
            let half = |n: u32| match operation {
                AddHalves => Some(part(a, n, 16) + part(b, n, 16)),
                _ => i16::try_from((2 * n..2 * n + 2).map(|n| (part(a, n, 8) & 255) * part(b, n, 8)).sum::<i128>())
                    .ok()
                    .map(i128::from),
            };
            Some(Scalar::from_i128(ty, half(0)? & 0xffff | half(1)? << 16))
        }
        MulAdd => {
            let unfused = apply(Add, ty, &[apply(Mul, ty, &[a, b])?, operands[2]])?;
            let fused = Scalar::from_f64(ty, a.to_f64().mul_add(b.to_f64(), operands[2].to_f64()));
            (fused == unfused).then_some(fused)
        }
        _ if is_float => float(operation, a.to_f64(), b.to_f64()).map(|value| Scalar::from_f64(ty, value)),
        Not if ty == Bool => Some((a.bits() == 0).into()),
        _ => integer(operation, ty, a.to_i128(), b.to_i128()).map(|value| Scalar::from_i128(ty, value)),
    }
}

/// The `n`th signed field of so many bits.
fn part(word: i128, n: u32, bits: u32) -> i128 {
    word << (128 - (n + 1) * bits) >> (128 - bits)
}

fn integer(operation: Operation, ty: ElementType, a: i128, b: i128) -> Option<i128> {
    let divides = b != 0 && a / b <= ty.highest().to_i128();
    let shifts = (0..ty.bits().into()).contains(&b);
    Some(match operation {
        Add => a + b,
        Sub => a - b,
        Mul => a.wrapping_mul(b),
        Div if divides => a / b,
        Rem if divides => a % b,
        Neg => -a,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        Shl if shifts => a << b,
        Shr | ShrLanes if shifts => a >> b,
        MulFraction if a.max(b) > i32::MIN.into() => (a * b + (1 << 30)) >> 31,
        EvenBytes => part(a, 0, 8) & 0xffff | part(a, 2, 8) << 16,
        OddBytes => part(a, 1, 8) & 0xffff | part(a, 3, 8) << 16,
        _ => return None,
    })
}

fn float(operation: Operation, a: f64, b: f64) -> Option<f64> {
    use LibraryFunction::*;
    Some(match operation {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Rem => a % b,
        Neg => -a,
        Abs => a.abs(),
        Sqrt => a.sqrt(),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Trunc => a.trunc(),
        Round => a.round_ties_even(),
        Library(Pow) => a.powf(b),
        Library(Exp) => a.exp(),
        Library(Log) => a.ln(),
        Library(Tanh) => a.tanh(),
        Library(Sin) => a.sin(),
        Library(Cos) => a.cos(),
        Library(Tan) => a.tan(),
        Library(Asin) => a.asin(),
        Library(Acos) => a.acos(),
        Library(Atan) => a.atan(),
        Library(Sinh) => a.sinh(),
        Library(Cosh) => a.cosh(),
        Library(Asinh) => libm::asinh(a),
        Library(Acosh) => libm::acosh(a),
        Library(Atanh) => libm::atanh(a),
        _ => return None,
    })
}
