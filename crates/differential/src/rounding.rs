//! Tells rounding from faults.
//!
//! A random model may cancel large numbers, or decide on a value that lies at a boundary. Two right programs then
//! differ by more than any tolerance. So a result that misses the tolerance gets a second look: the interpreter runs
//! again and again with each inexact operation off by a few last bits, and an element may be as far off as that moves it.

use fastrand::Rng;
use modelc_eval::{Tolerance, apply};
use modelc_ir::ElementType::{F32, F64};
use modelc_ir::{Binary, ElementType, Formula, Graph, Op, Reduction, Scalar, Tensor, Term, Unary, shape_of};

/// Each is run with its errors both ways round.
const PAIRS: u64 = 32;
/// In the later pairs equal values are off alike, as in real arithmetic, and so cross a boundary together.
const INDEPENDENT_PAIRS: u64 = 24;
/// A few times the rounding of `f32`.
const ELEMENT_ERROR: f64 = 5e-7;
/// Of the sum of the terms' sizes.
const SUM_ERROR: f64 = 5e-7;
/// The error of a sum with more terms grows as the root of their number.
const SHORT_SUM: f64 = 64.0;
/// Of the largest such sum, since a Winograd convolution mixes its pixels.
const WINOGRAD_ERROR: f64 = 1e-5;
/// It does not mix in a sum that is more than so many times an output's own.
const WINOGRAD_REACH: f64 = 32.0;
/// Functions may give zero for less, and some processors flush subnormals.
const NEGLIGIBLE: f64 = 1e-27;

/// A scale of a product's operand may be applied to its result instead, which is then so much larger on the way.
const MOVED_SCALE: f64 = 64.0;

pub type Outputs = Vec<Vec<Tensor>>;

pub enum Explanation {
    Rounding,
    /// The model overflows, or leaves the result open in a way that the manual names.
    Unspecified(&'static str),
    /// The element that nothing explains.
    None(String),
}

pub fn explain(
    graph: &Graph,
    frames: &[Vec<Tensor>],
    got: &Outputs,
    want: &Outputs,
    has_winograd: bool,
) -> Explanation {
    let (got, want) = (got.concat(), want.concat());
    if got.iter().zip(&want).any(|(got, want)| (got.ty(), got.dims()) != (want.ty(), want.dims())) {
        return Explanation::None("a shape differs".into());
    }
    let mut doubts: Vec<_> =
        got.iter().zip(&want).enumerate().flat_map(|(n, (got, want))| doubts(n, got, want)).collect();
    let mut unspecified = None;
    for run in 0..2 * PAIRS {
        let sign = if run % 2 == 0 { 1.0 } else { -1.0 };
        let is_by_value = run / 2 >= INDEPENDENT_PAIRS;
        let mut noise = Noise { random: Rng::with_seed(run / 2), is_by_value, sign, has_winograd, unspecified: None };
        let outputs =
            modelc_eval::run_frames_watched(graph, frames, &mut |op, inputs, outputs| noise.add(op, inputs, outputs));
        unspecified = unspecified.or(noise.unspecified);
        let Ok(outputs) = outputs.map(|outputs| outputs.concat()) else {
            return Explanation::Unspecified("rounding fails the run");
        };
        doubts.retain_mut(|doubt| {
            let seen = outputs[doubt.tensor].iter().nth(doubt.position);
            doubt.is_at_a_pole |= seen.is_some_and(|seen| doubt.is_flipped_in(seen));
            !seen.is_some_and(|seen| doubt.is_explained_by(seen))
        });
        if doubts.is_empty() {
            return Explanation::Rounding;
        }
    }
    if doubts.iter().all(|doubt| doubt.is_at_a_pole) {
        return Explanation::Unspecified("rounding changes the sign of a large result");
    }
    let Doubt { tensor, position, got, want, .. } = doubts[0];
    let first = format!(
        "rounding does not explain {}: element {position} of result {tensor} is {got}, not {want}",
        doubts.len()
    );
    unspecified.map_or(Explanation::None(first), Explanation::Unspecified)
}

/// An element that misses the tolerance.
#[derive(Clone, Copy)]
struct Doubt {
    tensor: usize,
    position: usize,
    got: Scalar,
    want: Scalar,
    allowed: f64,
    /// As where a divisor is within rounding of zero: no number of runs then bounds the result.
    is_at_a_pole: bool,
}

fn is_same(a: Scalar, b: Scalar) -> bool {
    a == b || a.ty().is_float() && (a.to_f64() == b.to_f64() || a.to_f64().is_nan() && b.to_f64().is_nan())
}

fn distance(a: Scalar, b: Scalar) -> f64 {
    if a.ty().is_float() { (a.to_f64() - b.to_f64()).abs() } else { a.to_i128().abs_diff(b.to_i128()) as f64 }
}

fn doubts(tensor: usize, got: &Tensor, want: &Tensor) -> Vec<Doubt> {
    let allowance = Tolerance::Element.allowance(want);
    let doubt = |(position, (got, want)): (usize, (Scalar, Scalar))| {
        let allowed = if want.ty().is_float() && want.to_f64().is_finite() { allowance(want.to_f64()) } else { 0.0 };
        let is_right = is_same(got, want) || distance(got, want) <= allowed;
        (!is_right).then_some(Doubt { tensor, position, got, want, allowed, is_at_a_pole: false })
    };
    got.iter().zip(want.iter()).enumerate().filter_map(doubt).collect()
}

impl Doubt {
    fn is_flipped_in(&self, seen: Scalar) -> bool {
        let (seen, want) = (seen.to_f64(), self.want.to_f64());
        self.want.ty().is_float() && seen * want < 0.0 && seen.abs().min(want.abs()) > self.allowed
    }

    fn is_explained_by(&self, seen: Scalar) -> bool {
        let (moved, off) = (distance(seen, self.want), distance(self.got, self.want));
        // Where the seen or the expected value is not finite, anything between can be right.
        let is_wild = !moved.is_finite() && !is_same(seen, self.want);
        is_wild || off <= self.allowed + 3.0 * moved
    }
}

struct Noise {
    random: Rng,
    is_by_value: bool,
    sign: f64,
    has_winograd: bool,
    unspecified: Option<&'static str>,
}

fn is_finite(tensor: &Tensor) -> bool {
    tensor.iter().all(|value| value.to_f64().is_finite())
}

fn mapped(tensor: &Tensor, ty: ElementType, each: impl Fn(f64) -> f64) -> Tensor {
    Tensor::from_fn(ty, tensor.dims(), |i| Scalar::from_f64(ty, each(tensor.get(i).to_f64())))
}

fn first(op: &Op, inputs: &[Tensor]) -> Tensor {
    apply(op, inputs).expect("it has run on these shapes").remove(0)
}

impl Noise {
    fn add(&mut self, op: &Op, inputs: &[Tensor], outputs: &mut [Tensor]) {
        let Some(y) = outputs.first_mut().filter(|y| !y.is_empty()) else { return };
        let is_sum = matches!(
            op,
            Op::MatMul
                | Op::Conv { .. }
                | Op::Reduce { reduction: Reduction::Sum | Reduction::Product, .. }
                | Op::Scan { .. }
                | Op::Pool { reduction: Reduction::Sum, .. }
        );
        match op {
            Op::Map { formula, .. } => *y = self.map(formula, inputs, y.dims()),
            Op::Softmax { .. } | Op::Normalize { .. } => {
                let squares = inputs[0].iter().map(Scalar::to_f64).filter(|x| x.is_finite()).map(|x| 4.0 * x * x);
                if matches!(op, Op::Normalize { .. }) && squares.sum::<f64>() > f32::MAX.into() {
                    self.unspecified = Some("a sum or a product overflows");
                }
                let x = self.shifted(&inputs[0], |i| inputs[0].get(i).to_f64().abs() * ELEMENT_ERROR);
                let exact = first(op, &[x]);
                *y = self.shifted(&exact, |i| exact.get(i).to_f64().abs() * ELEMENT_ERROR);
            }
            _ if is_sum && y.ty().is_float() => *y = self.sum(op, inputs, y),
            _ => (),
        }
    }

    /// Each finite element moves by up to its error.
    fn shifted(&mut self, x: &Tensor, error: impl Fn(usize) -> f64) -> Tensor {
        let precision = if x.ty() == F64 { 1e-7 } else { 1.0 };
        let flushes = self.sign < 0.0 && x.ty() == F32;
        let salt = self.is_by_value.then(|| self.random.u64(..));
        Tensor::from_fn(x.ty(), x.dims(), |i| {
            let value = x.get(i).to_f64();
            let draw = salt.map_or_else(|| self.random.f64(), |salt| Rng::with_seed(salt ^ value.to_bits()).f64());
            let share = (draw * 2.0 - 1.0) * self.sign * precision;
            let moved = Some(value + share * error(i)).filter(|moved| moved.is_finite()).unwrap_or(value);
            // Terms that cancel in one order may leave a last bit in another.
            let may_be_zero = moved.abs() < NEGLIGIBLE || value.abs() <= error(i) && value.is_finite();
            Scalar::from_f64(x.ty(), if flushes && may_be_zero { 0.0 } else { moved })
        })
    }

    fn sum(&mut self, op: &Op, inputs: &[Tensor], y: &Tensor) -> Tensor {
        let size = |x: f64| if x.is_finite() { x.abs() } else { 0.0 };
        let sizes = first(op, &inputs.iter().map(|x| mapped(x, F64, size)).collect::<Vec<_>>());
        let largest = sizes.iter().map(Scalar::to_f64).fold(0.0, f64::max);
        if largest * MOVED_SCALE > f32::MAX.into() && y.ty() != F64 || largest == f64::INFINITY {
            self.unspecified = Some("a sum or a product overflows");
        }
        if let Op::Reduce { reduction: Reduction::Product, .. } = op {
            // In some order, the large factors come first, or the small ones.
            let [large, small] = [f64::max, f64::min].map(|keep| {
                first(op, &[mapped(&inputs[0], F64, |x| if size(x) == 0.0 { 1.0 } else { keep(size(x), 1.0) })])
            });
            if large.iter().chain(small.iter()).any(|part| !(part.to_f64() as f32).is_normal()) {
                self.unspecified = Some("a sum or a product overflows");
            }
        }
        let is_conv = matches!(op, Op::Conv { .. });
        if is_conv && !is_finite(&inputs[1]) {
            self.unspecified = Some("padding meets a weight that is not finite");
        }
        let mixes = is_conv && self.has_winograd;
        let mixing = |size: f64| if mixes { largest.min((size + 1.0) * WINOGRAD_REACH) * WINOGRAD_ERROR } else { 0.0 };
        let growth = match op {
            Op::Reduce { reduction: Reduction::Product, .. } | Op::Scan { .. } => 4.0,
            Op::Reduce { .. } => f64::sqrt((inputs[0].len() / y.len()) as f64 / SHORT_SUM).max(1.0),
            _ => 1.0,
        };
        self.shifted(y, |i| sizes.get(i).to_f64() * SUM_ERROR * growth + mixing(sizes.get(i).to_f64()))
    }

    /// Term by term, so that an error in one reaches those after it.
    fn map(&mut self, formula: &Formula, inputs: &[Tensor], dims: &[usize]) -> Tensor {
        let mut values: Vec<Tensor> = Vec::new();
        for &(term, ty) in formula.terms() {
            let operands: Vec<_> = match term {
                Term::Input(number) => vec![inputs[number].clone()],
                _ => term.operands().into_iter().map(|id| values[id].clone()).collect(),
            };
            let Some(y) = single_term(term, ty, &operands, dims) else { return Tensor::zeros(formula.ty(), dims) };
            let is_exact = matches!(
                term,
                Term::Unary(Unary::Neg | Unary::Abs | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round, _)
                    | Term::Binary(Binary::Min | Binary::Max | Binary::Rem, ..)
            );
            let rounds = ty.is_float() && !is_exact && matches!(term, Term::Unary(..) | Term::Binary(..));
            values.push(match term {
                // The sign of such a zero is not specified.
                Term::Binary(Binary::Min | Binary::Max, ..) if ty.is_float() && self.sign < 0.0 => {
                    mapped(&y, ty, |y| if y == 0.0 { -y } else { y })
                }
                _ if rounds => self.rounded(term, &operands, &y),
                _ => y,
            });
        }
        values.pop().expect("a formula has a term")
    }

    fn rounded(&mut self, term: Term, operands: &[Tensor], y: &Tensor) -> Tensor {
        let wide: Vec<_> = operands.iter().map(|x| mapped(x, F64, |x| x)).collect();
        let exact = single_term(term, F64, &wide, y.dims()).expect("floats cannot fail");
        let at = |tensor: &Tensor, i| tensor.get(i).to_f64();
        let is_arithmetic = matches!(term, Term::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div, ..));
        let overflows = |i| at(y, i).is_infinite() && at(&exact, i).is_finite();
        if (is_arithmetic || matches!(term, Term::Binary(Binary::Pow, ..))) && (0..y.len()).any(overflows) {
            self.unspecified = Some("a sum or a product overflows");
        }
        self.shifted(y, |i| match term {
            // What needs no rounding stays, so that ties and whole numbers are held to the bit.
            _ if is_arithmetic && y.ty() == F32 && at(&exact, i) == at(y, i) => 0.0,
            Term::Binary(Binary::Add | Binary::Sub, ..) => {
                at(&wide[0], i).abs().max(at(&wide[1], i).abs()) * ELEMENT_ERROR
            }
            Term::Unary(Unary::Gelu, _) => at(&wide[0], i).abs() * ELEMENT_ERROR,
            _ => at(y, i).abs() * ELEMENT_ERROR,
        })
    }
}

/// None if an index is out of range.
fn single_term(term: Term, ty: ElementType, operands: &[Tensor], dims: &[usize]) -> Option<Tensor> {
    let formula = Formula::build(|scope| {
        let operand = |number: usize| scope.input(number, operands[number].ty());
        match term {
            Term::Input(_) => operand(0),
            Term::Constant(value) => scope.constant(value),
            Term::Position(axis) => scope.position(axis),
            Term::Unary(op, _) => operand(0).unary(op),
            Term::Binary(op, ..) => operand(0).binary(op, operand(1)),
            Term::Select(..) => operand(0).select(operand(1), operand(2)),
            Term::Cast(_) => operand(0).cast(ty),
            Term::Bitcast(_) => operand(0).bitcast(ty),
        }
    });
    let op = Op::Map { formula: formula.expect("the term was well typed"), shape: shape_of(dims) };
    apply(&op, operands).ok()?.pop()
}
