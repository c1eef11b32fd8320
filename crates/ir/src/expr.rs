//! Writes a [`Formula`] as ordinary arithmetic: `(x / 6.0 + 0.5).clamp(0.0, 1.0)`.

use crate::{Binary, ElementType, Error, Formula, Result, Scalar, Term, TermId, Unary};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops;

/// Collects the terms of one formula, and the first type error among them.
#[derive(Default)]
pub struct Scope {
    terms: RefCell<Vec<(Term, ElementType)>>,
    known: RefCell<HashMap<(Term, ElementType), TermId>>,
    error: RefCell<Option<Error>>,
    /// Where trained numbers become inputs: the number of the first, and those so far.
    lifted: Option<(usize, RefCell<Vec<Scalar>>)>,
}

#[derive(Clone, Copy)]
pub struct Expr<'a> {
    scope: &'a Scope,
    id: TermId,
}

/// An expression, or a number that takes the type of the expression beside it.
pub trait IntoExpr<'a>: Copy {
    fn beside(self, other: Expr<'a>) -> Expr<'a>;
}

impl<'a> IntoExpr<'a> for Expr<'a> {
    fn beside(self, _: Expr<'a>) -> Expr<'a> {
        self
    }
}

impl<'a> IntoExpr<'a> for f64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.scope.constant(Scalar::from_f64(other.ty(), self))
    }
}

impl<'a> IntoExpr<'a> for i64 {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.scope.constant(Scalar::from_i128(other.ty(), self.into()))
    }
}

impl<'a> IntoExpr<'a> for Scalar {
    fn beside(self, other: Expr<'a>) -> Expr<'a> {
        other.scope.constant(self)
    }
}

impl Formula {
    pub fn build(write: impl for<'a> FnOnce(&'a Scope) -> Expr<'a>) -> Result<Formula> {
        Ok(Self::build_lifting(None, write)?.0)
    }

    /// Each [`Trained`](crate::Trained) number becomes an input, from number `first` on. It gives their values too.
    pub(crate) fn build_lifting(
        first: Option<usize>,
        write: impl for<'a> FnOnce(&'a Scope) -> Expr<'a>,
    ) -> Result<(Formula, Vec<Scalar>)> {
        let scope = Scope { lifted: first.map(|first| (first, RefCell::default())), ..Scope::default() };
        let result = write(&scope).id;
        if let Some(error) = scope.error.take() {
            return Err(error);
        }
        let all = scope.terms.take();
        let mut used = vec![false; result + 1];
        used[result] = true;
        for id in (0..=result).rev() {
            if used[id] {
                all[id].0.operands().into_iter().for_each(|operand| used[operand] = true);
            }
        }
        let (mut terms, mut moved) = (Vec::new(), vec![0; result + 1]);
        for id in (0..=result).filter(|&id| used[id]) {
            moved[id] = terms.len();
            terms.push((all[id].0.with_operands(|operand| moved[operand]), all[id].1));
        }
        Ok((Formula { terms }, scope.lifted.map_or(Vec::new(), |(_, numbers)| numbers.take())))
    }
}

impl Scope {
    fn push(&self, term: Term, ty: ElementType) -> Expr<'_> {
        let mut terms = self.terms.borrow_mut();
        let id = *self.known.borrow_mut().entry((term, ty)).or_insert_with(|| {
            terms.push((term, ty));
            terms.len() - 1
        });
        Expr { scope: self, id }
    }

    fn require(&self, holds: bool, message: impl FnOnce() -> String) {
        if !holds {
            self.error.borrow_mut().get_or_insert_with(|| Error(message()));
        }
    }

    pub fn input(&self, number: usize, ty: ElementType) -> Expr<'_> {
        self.push(Term::Input(number), ty)
    }

    pub fn constant(&self, value: impl Into<Scalar>) -> Expr<'_> {
        let value = value.into();
        self.push(Term::Constant(value), value.ty())
    }

    pub fn position(&self, axis: usize) -> Expr<'_> {
        self.push(Term::Position(axis), ElementType::I64)
    }

    /// Copies another formula in. `replace` sees each term with its operands already in this scope,
    /// and may give an expression of the same type to stand for it.
    pub fn inline<'a>(
        &'a self,
        formula: &Formula,
        mut replace: impl FnMut(Term, ElementType, &[Expr<'a>]) -> Option<Expr<'a>>,
    ) -> Expr<'a> {
        let mut copies: Vec<Expr<'a>> = Vec::new();
        for &(term, ty) in formula.terms() {
            let operands: Vec<_> = term.operands().into_iter().map(|id| copies[id]).collect();
            let copy = replace(term, ty, &operands);
            let copy = copy.unwrap_or_else(|| self.push(term.with_operands(|id| copies[id].id), ty));
            self.require(copy.ty() == ty, || format!("a value of type {} stands for one of type {ty}", copy.ty()));
            copies.push(copy);
        }
        copies[formula.result()]
    }
}

macro_rules! methods {
    (unary $($method:ident $op:ident),*) => {$(
        pub fn $method(self) -> Self {
            self.unary(Unary::$op)
        }
    )*};
    (binary $($method:ident $op:ident),*) => {$(
        pub fn $method(self, other: impl IntoExpr<'a>) -> Self {
            self.binary(Binary::$op, other)
        }
    )*};
}

impl<'a> Expr<'a> {
    pub fn ty(self) -> ElementType {
        self.scope.terms.borrow()[self.id].1
    }

    /// The term and its operands, for rewrites that look inside.
    pub fn parts(self) -> (Term, Vec<Self>) {
        let term = self.scope.terms.borrow()[self.id].0;
        (term, term.operands().into_iter().map(|id| Expr { id, ..self }).collect())
    }

    /// Whether the two are one term.
    pub fn is(self, other: Self) -> bool {
        self.id == other.id
    }

    pub fn scope(self) -> &'a Scope {
        self.scope
    }

    /// Whether the formula must serve for any values of its [`Trained`](crate::Trained) numbers.
    pub fn is_replaceable(self) -> bool {
        self.scope.lifted.is_some()
    }

    /// Like [`Self::like`], but an input in the place of the constant if the formula is replaceable.
    pub(crate) fn trained(self, value: impl IntoExpr<'a>) -> Self {
        let count = self.scope.terms.borrow().len();
        let constant = value.beside(self);
        let (Some((first, numbers)), Term::Constant(number)) = (&self.scope.lifted, constant.parts().0) else {
            return constant;
        };
        // An equal constant that comes later would take its place in the order of the terms.
        for term in self.scope.terms.borrow_mut().drain(count..) {
            self.scope.known.borrow_mut().remove(&term);
        }
        numbers.borrow_mut().push(number);
        self.scope.input(first + numbers.borrow().len() - 1, number.ty())
    }

    /// A constant of this expression's type.
    pub fn like(self, value: impl IntoExpr<'a>) -> Self {
        value.beside(self)
    }

    pub fn unary(self, op: Unary) -> Self {
        let ty = self.ty();
        let takes = match op {
            Unary::Neg | Unary::Abs => ty.is_arithmetic(),
            Unary::Not => !ty.is_float(),
            _ => ty.is_float() && !ty.is_half(),
        };
        self.scope.require(takes, || format!("{op:?} does not take {ty}"));
        self.scope.push(Term::Unary(op, self.id), ty)
    }

    pub fn binary(self, op: Binary, other: impl IntoExpr<'a>) -> Self {
        let (ty, other) = (self.ty(), other.beside(self));
        let takes = match op {
            Binary::And | Binary::Or | Binary::Xor => !ty.is_float(),
            Binary::Shl | Binary::Shr => ty.is_integer(),
            Binary::ShrInRange | Binary::MulFraction => ty == ElementType::I32,
            Binary::Eq => !ty.is_half(),
            Binary::CheckIndex => ty == ElementType::I64,
            _ => ty.is_arithmetic(),
        };
        self.scope.require(ty == other.ty(), || format!("its operands have different types, {ty} and {}", other.ty()));
        self.scope.require(takes, || format!("{op:?} does not take {ty}"));
        self.scope.push(Term::Binary(op, self.id, other.id), if op.is_comparison() { ElementType::Bool } else { ty })
    }

    /// `self` is the condition. Write a number in the first place as `x.like(0.0)`.
    pub fn select(self, yes: Self, no: impl IntoExpr<'a>) -> Self {
        let (ty, no) = (yes.ty(), no.beside(yes));
        self.scope.require(self.ty() == ElementType::Bool, || format!("its condition is {}, not bool", self.ty()));
        self.scope.require(ty == no.ty(), || format!("its operands have different types, {ty} and {}", no.ty()));
        self.scope.push(Term::Select(self.id, yes.id, no.id), ty)
    }

    pub fn cast(self, ty: ElementType) -> Self {
        if self.ty() == ty { self } else { self.scope.push(Term::Cast(self.id), ty) }
    }

    pub fn bitcast(self, ty: ElementType) -> Self {
        if self.ty() == ty {
            return self;
        }
        let fits = self.ty().bytes() == ty.bytes() && ty != ElementType::Bool;
        self.scope.require(fits, || format!("the bits of {} cannot be read as {ty}", self.ty()));
        self.scope.push(Term::Bitcast(self.id), ty)
    }

    methods!(unary abs Abs, floor Floor, ceil Ceil, trunc Trunc, round Round, sqrt Sqrt, exp Exp, log Log);
    methods!(unary tanh Tanh, sigmoid Sigmoid, erf Erf, gelu Gelu, silu Silu, sin Sin, cos Cos);
    methods!(binary pow Pow, min Min, max Max, equals Eq, less Lt, less_or_equal Le, check_index CheckIndex);
    methods!(binary shr_in_range ShrInRange, mul_fraction MulFraction);

    pub fn greater(self, other: impl IntoExpr<'a>) -> Self {
        other.beside(self).less(self)
    }

    pub fn greater_or_equal(self, other: impl IntoExpr<'a>) -> Self {
        other.beside(self).less_or_equal(self)
    }

    pub fn clamp(self, low: impl IntoExpr<'a>, high: impl IntoExpr<'a>) -> Self {
        self.max(low).min(high)
    }

    pub fn is_nan(self) -> Self {
        !self.equals(self)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident $binary:ident),*) => {$(
        impl<'a, T: IntoExpr<'a>> ops::$op<T> for Expr<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$binary, other)
            }
        }

        impl<'a> ops::$op<Expr<'a>> for f64 {
            type Output = Expr<'a>;
            fn $method(self, other: Expr<'a>) -> Expr<'a> {
                self.beside(other).binary(Binary::$binary, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl ops::Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
