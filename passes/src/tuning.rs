//! Choices that overrule the cost model, and the keys under which they are kept.

use modelc_ir::{Binary, ElementType, Formula, Op, Strided, Term, Unary, WindowAxis};
use modelc_kernels::{Choice, Operand, Problem};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// A hash of a problem, which is the same on every machine. Tuning files store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub u64);

impl Key {
    pub fn of(problem: &Problem) -> Self {
        Self(u64::from_be_bytes(*Sha256::digest(spelling(problem)).first_chunk().expect("32 bytes")))
    }
}

/// What is hashed. Changing it makes stored files stale, so a new field gets a word only where it is not at its usual
/// value. The patterns name every field, so that none is added without that thought.
fn spelling(problem: &Problem) -> String {
    // Retraining changes which weights are small.
    let Problem { op, inputs, epilogue, extras, outputs, banded, grain, lean, may_round_to_bf16, has_small_weights: _ } =
        problem;
    let mut words = vec![operator(op)];
    for (role, operands) in [("in", inputs), ("extra", extras), ("out", outputs)] {
        words.extend(operands.iter().map(|one| format!("{role}({})", operand(one))));
    }
    words.extend(epilogue.iter().map(|epilogue| format!("then({})", formula(epilogue))));
    words.extend(banded.then(|| "banded".into()));
    words.extend((*grain != 1).then(|| format!("grain={grain}")));
    words.extend(lean.map(|bytes| format!("lean={bytes}")));
    words.extend(may_round_to_bf16.then(|| "bf16".into()));
    words.join(" ")
}

fn operator(op: &Op) -> String {
    let axis = |&WindowAxis { size, stride, dilation, before, after }| list([size, stride, dilation, before, after]);
    match op {
        Op::MatMul => "matmul".into(),
        Op::Conv { window, groups } => format!("conv({groups} {})", Vec::from_iter(window.iter().map(axis)).join(" ")),
        Op::Attention(attention) => {
            format!("attention({}; {})", formula(&attention.scores), formula(&attention.weights))
        }
        // These have no alternatives, so no file holds them.
        other => other.to_string(),
    }
}

fn operand(operand: &Operand) -> String {
    let Operand { ty, view: Strided { dims, strides, offset }, ring, constant, narrow, open } = operand;
    let mut words = vec![ty.name().into(), list(dims), list(strides), offset.to_string()];
    words.extend(ring.map(|rows| format!("ring={rows}")));
    words.extend(constant.then(|| "constant".into()));
    words.extend(narrow.map(|form| format!("narrow={}", form.panel_bytes())));
    words.extend(narrow.and_then(|form| form.rounding).map(|rounding| format!("rounded={}", rounding.block)));
    words.extend(open.iter().map(|(axis, parameter)| format!("open={axis}:{parameter}")));
    words.join(" ")
}

fn formula(formula: &Formula) -> String {
    let term = |&(term, ty): &(Term, ElementType)| {
        let name = match term {
            Term::Input(number) => format!("${number}"),
            // Retraining changes scales, and not which kernel is fastest.
            Term::Constant(_) => "constant".into(),
            Term::Position(axis) => format!("position{axis}"),
            Term::Unary(op, _) => unary(op).into(),
            Term::Binary(op, ..) => binary(op).into(),
            Term::Select(..) => "select".into(),
            Term::Cast(_) => "cast".into(),
            Term::Bitcast(_) => "bitcast".into(),
        };
        format!("{name}:{}:{}", ty.name(), list(term.operands()))
    };
    Vec::from_iter(formula.terms().iter().map(term)).join(" ")
}

/// The functions that cost about the same share a word.
fn unary(op: Unary) -> &'static str {
    use Unary::*;
    match op {
        Neg | Abs | Not => "sign",
        Floor | Ceil | Trunc | Round => "round",
        Sqrt => "sqrt",
        Exp | Log | Tanh | Sigmoid | Silu => "exp",
        Erf | Gelu => "erf",
        Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Asinh | Acosh | Atanh => "angle",
    }
}

fn binary(op: Binary) -> &'static str {
    use Binary::*;
    match op {
        Add | Sub => "add",
        Mul | MulFraction => "mul",
        Div | Rem => "div",
        Pow => "pow",
        Min | Max => "clamp",
        And | Or | Xor | Shl | Shr | ShrInRange => "bits",
        Eq | Lt | Le | CheckIndex => "compare",
    }
}

fn list<T: ToString>(numbers: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(",")
}

/// A choice that does not suit its problem is passed over.
pub type Choices = BTreeMap<Key, Choice>;

/// What a kernel was generated from.
#[derive(Clone, Debug)]
pub struct Chosen {
    pub problem: Problem,
    pub choice: Choice,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails, users' tuning files no longer match.
    #[test]
    fn the_spelling_of_every_field_stays() {
        let plain = Operand::new(ElementType::F32, &Strided::row_major(&[1, 2, 3]));
        let odd = Operand { ring: Some(4), constant: true, open: vec![(2, 0)], ..plain.clone() };
        let gate = Formula::build(|scope| scope.input(0, ElementType::F32).tanh() * 0.5).unwrap();
        let problem = Problem {
            op: Op::Conv {
                window: vec![WindowAxis { size: 3, stride: 2, dilation: 1, before: 4, after: 5 }],
                groups: 6,
            },
            inputs: vec![odd],
            epilogue: Some(gate),
            extras: Vec::new(),
            outputs: vec![plain],
            banded: true,
            grain: 2,
            lean: Some(512),
            may_round_to_bf16: false,
            has_small_weights: true,
        };
        assert_eq!(
            spelling(&problem),
            "conv(6 3,2,1,4,5) in(f32 1,2,3 0,3,1 0 ring=4 constant open=2:0) out(f32 1,2,3 0,3,1 0) \
             then($0:f32: exp:f32:0 constant:f32: mul:f32:1,2) banded grain=2 lean=512"
        );
    }
}
