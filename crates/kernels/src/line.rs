//! Reductions over some axes, with vectors either along the innermost of them or across an axis that stays.

use crate::formula::{combine, identity};
use crate::place::{At, Span, nest, vectors};
use modelc_ir::{ElementType, Reduction};
use modelc_loops::{Builder, Expr, LoopKind, Type, Variable};

/// Independent chains that keep the arithmetic units busy.
const CHAINS: usize = 4;
/// Longer runs are summed in blocks, so that rounding errors do not pile up.
const BLOCK: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    With(Reduction),
    /// The sum of squares.
    Squares,
    /// The maximum, for a caller to whom a NaN comes by another way.
    MaxOfNumbers,
}

impl Fold {
    fn reduction(self) -> Reduction {
        match self {
            Fold::With(reduction) => reduction,
            Fold::Squares => Reduction::Sum,
            Fold::MaxOfNumbers => Reduction::Max,
        }
    }

    fn merge(self, b: &mut Builder, left: Expr, right: Expr) -> Expr {
        if self == Fold::MaxOfNumbers { left.max(right) } else { combine(b, self.reduction(), left, right) }
    }

    fn absorb(self, b: &mut Builder, total: Variable, next: Expr) {
        let updated = match self {
            Fold::Squares => {
                let next = b.bind("t", next);
                next.mul_add(&next, total.get())
            }
            _ => self.merge(b, total.get(), next),
        };
        b.assign(total, updated);
    }
}

pub(crate) type Element<'a> = dyn FnMut(&mut Builder, &At, Span) -> Expr + 'a;

pub(crate) struct Line<'a> {
    pub ty: ElementType,
    pub dims: &'a [usize],
    /// Outermost first, and not empty.
    pub axes: &'a [usize],
    pub lanes: usize,
    /// The vectors of separate lines that advance together, each with its start. Empty for one line alone.
    pub across: Vec<(usize, Span)>,
}

impl Line<'_> {
    fn start(&self, b: &mut Builder, fold: Fold, count: usize) -> Vec<Variable> {
        let nothing = Expr::number(
            Type { element: self.ty, lanes: self.lanes },
            Expr::constant(identity(fold.reduction(), self.ty)),
        );
        (0..count).map(|n| b.variable(&format!("acc{n}"), nothing.clone())).collect()
    }

    /// One result for each vector across; or, along a line, one with the result in every lane.
    pub fn fold(&self, b: &mut Builder, fold: Fold, element: &mut Element) -> Vec<Expr> {
        let (&axis, outer) = self.axes.split_last().expect("a line has an axis");
        let (columns, len) = (self.across.len().max(1), self.dims[axis]);
        let step = if self.across.is_empty() { self.lanes } else { 1 };
        let chains = (CHAINS / columns).clamp(1, (len / step).max(1));
        let stride = chains * step;
        let mut take = |b: &mut Builder, totals: &[Variable], at: &At, count: usize| {
            for (totals, (start, along)) in totals.chunks(columns).zip(Span::covering(axis, count, step)) {
                let at = at.plus(axis, start);
                if self.across.is_empty() {
                    let next = element(b, &at, along);
                    fold.absorb(b, totals[0], only_first(next, along, fold.reduction()));
                }
                for (&total, (start, span)) in totals.iter().zip(&self.across) {
                    let next = element(b, &at.plus(span.axis, *start), *span);
                    fold.absorb(b, total, next);
                }
            }
        };
        let totals = self.start(b, fold, chains * columns);
        let trips = len / stride;
        let blocked = fold.reduction() == Reduction::Sum && self.ty.is_float() && trips > BLOCK;
        nest(b, LoopKind::Reduction, self.dims, outer, &At::ORIGIN, &mut |b, at| {
            if blocked {
                b.reduction("block", trips.div_ceil(BLOCK), |b, block| {
                    let parts = self.start(b, fold, totals.len());
                    b.range(
                        LoopKind::Reduction,
                        "k",
                        &block * BLOCK,
                        (&block * BLOCK + BLOCK).at_most(trips),
                        |b, k| {
                            take(b, &parts, &at.plus(axis, k * stride), stride);
                        },
                    );
                    totals.iter().zip(parts).for_each(|(&total, part)| b.assign(total, total.get() + part.get()));
                });
            } else {
                b.reduction("k", trips, |b, k| take(b, &totals, &at.plus(axis, k * stride), stride));
            }
            take(b, &totals, &at.plus(axis, trips * stride), len % stride);
        });
        let result = |column: usize| {
            let mut chains = totals.iter().skip(column).step_by(columns).map(|total| total.get());
            let first = chains.next().expect("there is a chain");
            let total = chains.fold(first, |total, next| fold.merge(b, total, next));
            let total = b.bind("total", total);
            if self.across.is_empty() { horizontal(b, fold, total) } else { total }
        };
        (0..columns).map(result).collect()
    }

    /// Visits every element of a line that has one axis, and at most one vector across.
    pub fn each(&self, b: &mut Builder, body: &mut dyn FnMut(&mut Builder, &At, Span)) {
        let axis = self.axes[0];
        match self.across.first() {
            None => vectors(b, axis, self.dims[axis], self.lanes, body),
            Some(&(_, span)) => {
                nest(b, LoopKind::Parallel, self.dims, self.axes, &At::ORIGIN, &mut |b, at| body(b, at, span))
            }
        }
    }
}

/// Makes the lanes past the span count for nothing.
fn only_first(value: Expr, span: Span, reduction: Reduction) -> Expr {
    if span.count == span.lanes {
        return value;
    }
    let numbers = (0..span.lanes as i32).map(Expr::constant);
    let numbers =
        Expr::apply(modelc_loops::Operation::Pack, Type { element: ElementType::I32, lanes: span.lanes }, numbers);
    let nothing = Expr::constant(identity(reduction, value.ty.element));
    numbers.less(span.count as i64).select(value, nothing)
}

pub(crate) fn horizontal(b: &mut Builder, fold: Fold, mut total: Expr) -> Expr {
    let element = total.ty.element;
    for distance in (0..total.ty.lanes.ilog2()).rev().map(|level| 1 << level) {
        let other = total.bitcast(ElementType::F32).exchange(distance).bitcast(element);
        let merged = fold.merge(b, total, other);
        total = b.bind("total", merged);
    }
    total
}
