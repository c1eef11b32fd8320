//! How large a number can be, from its type and from the nodes that compute it.

use modelc_ir::{Binary, Builder, ElementType, Formula, Op, Reduction, Term, Unary, ValueId};
use std::collections::HashMap;

/// The least and the greatest value of any element that is a number.
type Interval = (f64, f64);

/// What lies further back than this says little, and must not exhaust the stack.
const MAX_DEPTH: usize = 32;

pub(super) fn of(g: &Builder, value: ValueId) -> Interval {
    Intervals { g, known: HashMap::new() }.of(value, 0)
}

struct Intervals<'g> {
    g: &'g Builder,
    known: HashMap<ValueId, Interval>,
}

fn whole(ty: ElementType) -> Interval {
    (ty.lowest().to_f64(), ty.highest().to_f64())
}

/// An integer that may leave its type wraps around, and so may be anything.
fn within(ty: ElementType, interval: Option<Interval>) -> Interval {
    let (least, most) = whole(ty);
    interval.filter(|&(low, high)| least <= low && high <= most).unwrap_or((least, most))
}

/// None if any of the numbers is NaN.
fn hull(numbers: impl IntoIterator<Item = f64>) -> Option<Interval> {
    let widen = |(low, high): Interval, next: f64| (!next.is_nan()).then(|| (low.min(next), high.max(next)));
    numbers.into_iter().try_fold((f64::INFINITY, f64::NEG_INFINITY), widen)
}

impl Intervals<'_> {
    fn of(&mut self, value: ValueId, depth: usize) -> Interval {
        if !self.known.contains_key(&value) {
            let interval = within(self.g[value].ty, self.follow(value, depth));
            self.known.insert(value, interval);
        }
        self.known[&value]
    }

    fn follow(&mut self, value: ValueId, depth: usize) -> Option<Interval> {
        let g = self.g;
        if let Some(tensor) = &g[value].constant {
            return hull(tensor.iter().map(|number| number.to_f64()));
        }
        let node = g.producer(value).filter(|_| depth < MAX_DEPTH)?;
        let inputs: Vec<_> = node.inputs.iter().map(|&input| self.of(input, depth + 1)).collect();
        let ends = inputs.iter().flat_map(|&(low, high)| [low, high]);
        let count = || g[node.inputs[0]].elements() as f64;
        match &node.op {
            Op::Map { formula, .. } => Some(of_formula(formula, &inputs, &g[value].extents())),
            Op::Size(dim) => Some((dim.bounds().0 as f64, dim.bounds().1 as f64)),
            Op::TopK { .. } if value == node.outputs[0] => hull(ends),
            Op::ArgExtreme { .. } | Op::TopK { .. } => Some((0.0, count() - 1.0)),
            Op::Reduce { reduction: Reduction::Sum, .. } | Op::Scan { reduction: Reduction::Sum, .. } => {
                hull(ends.map(|end| end * count()).chain([0.0]))
            }
            Op::Reduce { reduction: Reduction::Min, .. } if g[value].elements() == 1 => {
                // The least of several parts is at most the greatest of any one.
                let parts = g.producer(node.inputs[0]).filter(|node| matches!(node.op, Op::Concat { .. }));
                let parts = parts.into_iter().flat_map(|node| &node.inputs).filter(|&&part| !g[part].is_open());
                let highs = parts.map(|&part| self.of(part, depth + 2).1);
                Some((inputs[0].0, highs.fold(inputs[0].1, f64::min)))
            }
            Op::Reduce { reduction: Reduction::Max | Reduction::Min, .. } | Op::Gather { .. } => Some(inputs[0]),
            op if op.is_view() || matches!(op, Op::Concat { .. } | Op::Pad { .. }) => hull(ends),
            _ => None,
        }
    }
}

fn of_formula(formula: &Formula, inputs: &[Interval], sizes: &[usize]) -> Interval {
    let mut values: Vec<Interval> = Vec::new();
    for &(term, ty) in formula.terms() {
        let rising = |x: usize, f: fn(f64) -> f64| hull([f(values[x].0), f(values[x].1)]);
        let interval = match term {
            Term::Input(number) => Some(inputs[number]),
            Term::Constant(number) => hull([number.to_f64()]),
            Term::Position(axis) => Some((0.0, sizes[axis] as f64 - 1.0)),
            Term::Select(_, yes, no) => hull([values[yes].0, values[yes].1, values[no].0, values[no].1]),
            Term::Cast(x) if ty.is_integer() => rising(x, f64::trunc),
            Term::Cast(x) if ty.is_float() => Some(values[x]),
            Term::Unary(Unary::Neg, x) => rising(x, |x| -x),
            Term::Unary(Unary::Abs, x) => rising(x, f64::abs).map(|(_, high)| (0.0, high)),
            Term::Unary(Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc, x) => {
                Some((values[x].0.floor(), values[x].1.ceil()))
            }
            // With room for the rounding of an `f32`.
            Term::Unary(Unary::Sqrt, x) => {
                rising(x, |x| x.max(0.0).sqrt()).map(|(low, high)| (low.floor(), high.ceil()))
            }
            Term::Unary(Unary::Sigmoid | Unary::Tanh, _) => Some((-1.0, 1.0)),
            Term::Binary(op, a, b) => of_binary(op, ty, values[a], values[b]),
            _ => None,
        };
        values.push(within(ty, interval));
    }
    values[formula.result()]
}

fn of_binary(op: Binary, ty: ElementType, a: Interval, b: Interval) -> Option<Interval> {
    let corners = |f: &dyn Fn(f64, f64) -> f64| hull([f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)]);
    match op {
        Binary::Add => corners(&|a, b| a + b),
        Binary::Sub => corners(&|a, b| a - b),
        Binary::Mul => corners(&|a, b| a * b),
        Binary::Min => corners(&f64::min),
        Binary::Max => corners(&f64::max),
        Binary::Div if b.0 > 0.0 || b.1 < 0.0 => corners(&|a, b| if ty.is_float() { a / b } else { (a / b).trunc() }),
        Binary::Div if ty.is_integer() => hull([a.0, a.1, -a.0, -a.1]),
        Binary::Pow if a.0 > 0.0 && ty.is_float() => corners(&f64::powf).map(|(low, high)| (low.floor(), high.ceil())),
        Binary::Rem => hull([b.0, b.1, -b.0, -b.1]),
        _ => None,
    }
}
