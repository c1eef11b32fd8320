//! Typed expressions over scalars and vectors. They have no side effects.

use crate::{BufferId, Index, Operation, VarId};
use modelc_ir::{ElementType, Scalar};
use std::ops;
use std::rc::Rc;

/// A scalar if it has one lane. No type is a half float: those are `U16` bits here.
///
/// `Bool` exists in registers only, as a flag or a mask. Vectors have `F32`, `I32` or `Bool` lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub element: ElementType,
    pub lanes: usize,
}

impl Type {
    pub fn scalar(element: ElementType) -> Self {
        Self { element, lanes: 1 }
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub fn with(self, element: ElementType) -> Self {
        Self { element, ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Value(Expr),
    Buffer(BufferId),
    Index(Index),
    Number(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// Scalars only.
    Constant(Scalar),
    Var(VarId),
    /// An index as `I64`.
    Index(Index),
    Apply(Operation, Rc<[Argument]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

/// An expression, or a number that takes the type of the expression beside it.
pub trait IntoOperand {
    fn beside(self, other: Type) -> Expr;
}

impl IntoOperand for Expr {
    fn beside(self, other: Type) -> Expr {
        self.splat(other.lanes)
    }
}

impl IntoOperand for &Expr {
    fn beside(self, other: Type) -> Expr {
        self.clone().beside(other)
    }
}

impl IntoOperand for f64 {
    fn beside(self, other: Type) -> Expr {
        Expr::constant(Scalar::from_f64(other.element, self)).beside(other)
    }
}

impl IntoOperand for i64 {
    fn beside(self, other: Type) -> Expr {
        Expr::constant(Scalar::from_i128(other.element, self.into())).beside(other)
    }
}

macro_rules! methods {
    (unary $($method:ident $operation:ident),*) => {$(
        pub fn $method(&self) -> Expr {
            Expr::apply(Operation::$operation, self.ty, [self.clone()])
        }
    )*};
    (binary $($method:ident $operation:ident),*) => {$(
        pub fn $method(&self, other: impl IntoOperand) -> Expr {
            self.binary(Operation::$operation, other)
        }
    )*};
}

impl Expr {
    pub fn constant(value: impl Into<Scalar>) -> Expr {
        let value = value.into();
        Expr { kind: ExprKind::Constant(value), ty: Type::scalar(value.ty()) }
    }

    /// The number in every lane of the type.
    pub fn number(ty: Type, value: impl IntoOperand) -> Expr {
        value.beside(ty)
    }

    pub fn index(index: Index) -> Expr {
        match index.as_constant() {
            Some(constant) => Expr::constant(constant as i64),
            None => Expr { kind: ExprKind::Index(index), ty: Type::scalar(ElementType::I64) },
        }
    }

    pub fn apply(operation: Operation, ty: Type, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::with_arguments(operation, ty, operands.into_iter().map(Argument::Value))
    }

    pub fn with_arguments(operation: Operation, ty: Type, arguments: impl IntoIterator<Item = Argument>) -> Expr {
        Expr { kind: ExprKind::Apply(operation, arguments.into_iter().collect()), ty }
    }

    /// The constant that every lane holds, if that is plain to see.
    pub fn as_constant(&self) -> Option<Scalar> {
        match &self.kind {
            ExprKind::Constant(value) => Some(*value),
            ExprKind::Apply(Operation::Splat, arguments) => match &arguments[0] {
                Argument::Value(scalar) => scalar.as_constant(),
                _ => None,
            },
            _ => None,
        }
    }

    /// A number with this expression's type.
    pub fn like(&self, value: impl IntoOperand) -> Expr {
        value.beside(self.ty)
    }

    /// Widens a scalar to this many lanes, and leaves a vector as it is.
    pub fn splat(self, lanes: usize) -> Expr {
        if self.ty.is_vector() || lanes == 1 {
            self
        } else if self.ty.element == ElementType::Bool {
            self.select(Expr::constant(1i32), 0).splat(lanes).equals(1)
        } else {
            Expr::apply(Operation::Splat, Type { lanes, ..self.ty }, [self])
        }
    }

    /// A scalar operand is splat to match a vector, here and in every method below.
    pub fn binary(&self, operation: Operation, other: impl IntoOperand) -> Expr {
        let other = other.beside(self.ty);
        assert_eq!(self.ty.element, other.ty.element, "operands of {operation:?}");
        let compares = matches!(operation, Operation::Eq | Operation::Lt | Operation::Le);
        let ty = if compares { other.ty.with(ElementType::Bool) } else { other.ty };
        Expr::apply(operation, ty, [self.clone().splat(ty.lanes), other])
    }

    methods!(unary abs Abs, sqrt Sqrt, floor Floor, ceil Ceil, trunc Trunc, round Round);
    methods!(unary even_bytes EvenBytes, odd_bytes OddBytes);
    methods!(binary min Min, max Max, equals Eq, less Lt, less_or_equal Le, mul_fraction MulFraction);

    /// See [`Operation::Dot`]. Either operand may come from [`Builder::word_for_dot`](crate::Builder::word_for_dot).
    pub fn dot(&self, other: &Expr, total: Expr) -> Expr {
        let (operation, [a, b]) = match [self, other].map(|operand| operand.ty == total.ty) {
            [true, true] => (Operation::Dot, [self, other]),
            [true, false] => (Operation::DotWord, [self, other]),
            [false, _] => (Operation::DotWord, [other, self]),
        };
        total.plus_product(operation, a, b)
    }

    /// For the operation of any [`Multiply`](crate::isa::Multiply).
    pub fn plus_product(self, operation: Operation, a: &Expr, b: &Expr) -> Expr {
        Expr::apply(operation, self.ty, [a.clone(), b.clone(), self])
    }

    /// See [`Operation::DotLane`].
    pub fn dot_lane(&self, (words, lane): (&Expr, usize), total: Expr) -> Expr {
        let values = [self, words, &total].map(|value| Argument::Value(value.clone()));
        Expr::with_arguments(Operation::DotLane, total.ty, values.into_iter().chain([Argument::Number(lane)]))
    }

    /// See [`Operation::Interleave`].
    pub fn interleave(&self, other: &Expr, run: usize, half: usize) -> Expr {
        let values = [self, other].map(|value| Argument::Value(value.clone()));
        Expr::with_arguments(Operation::Interleave(run), self.ty, values.into_iter().chain([Argument::Number(half)]))
    }

    pub fn mul_add(&self, factor: impl IntoOperand, addend: impl IntoOperand) -> Expr {
        let operands = [self.clone(), factor.beside(self.ty), addend.beside(self.ty)];
        if !self.ty.element.is_float() {
            return &operands[0] * &operands[1] + &operands[2];
        }
        let lanes = operands.iter().fold(1, |lanes, operand| operand.ty.lanes.max(lanes));
        Expr::apply(Operation::MulAdd, Type { lanes, ..self.ty }, operands.map(|operand| operand.splat(lanes)))
    }

    /// `self` is the condition.
    pub fn select(&self, yes: Expr, no: impl IntoOperand) -> Expr {
        let no = no.beside(yes.ty);
        let ty = Type { lanes: no.ty.lanes.max(self.ty.lanes), ..no.ty };
        assert_eq!((self.ty.element, yes.ty.element), (ElementType::Bool, ty.element));
        if let Some(condition) = self.as_constant() {
            return if condition.bits() != 0 { yes } else { no }.splat(ty.lanes);
        }
        if ty.element == ElementType::Bool {
            return (self & yes) | (!self & no);
        }
        Expr::apply(Operation::Select, ty, [self.clone(), yes, no].map(|operand| operand.splat(ty.lanes)))
    }

    pub fn convert(&self, element: ElementType) -> Expr {
        match self.as_constant() {
            _ if self.ty.element == element => self.clone(),
            Some(value) => Expr::constant(value.cast(element)).splat(self.ty.lanes),
            None => Expr::apply(Operation::Convert, self.ty.with(element), [self.clone()]),
        }
    }

    pub fn bitcast(&self, element: ElementType) -> Expr {
        if self.ty.element.is_float() == element.is_float() {
            return self.convert(element);
        }
        Expr::apply(Operation::Bitcast, self.ty.with(element), [self.clone()])
    }

    pub fn shift_left(&self, amount: usize) -> Expr {
        self.shift(Operation::Shl, amount)
    }

    pub fn shift_right(&self, amount: usize) -> Expr {
        self.shift(Operation::Shr, amount)
    }

    fn shift(&self, operation: Operation, amount: usize) -> Expr {
        if self.ty.is_vector() {
            self.with_number(operation, self.ty, amount)
        } else {
            self.binary(operation, amount as i64)
        }
    }

    pub fn lane(&self, lane: usize) -> Expr {
        if self.ty.is_vector() {
            self.with_number(Operation::Lane, Type::scalar(self.ty.element), lane)
        } else {
            self.clone()
        }
    }

    pub fn exchange(&self, distance: usize) -> Expr {
        self.with_number(Operation::Exchange, self.ty, distance)
    }

    fn with_number(&self, operation: Operation, ty: Type, number: usize) -> Expr {
        Expr::with_arguments(operation, ty, [Argument::Value(self.clone()), Argument::Number(number)])
    }
}

macro_rules! operators {
    (binary $($operator:ident $method:ident $operation:ident),*) => {$(
        impl<T: IntoOperand> ops::$operator<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Operation::$operation, other)
            }
        }

        impl<T: IntoOperand> ops::$operator<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Operation::$operation, other)
            }
        }
    )*};
    (unary $($operator:ident $method:ident),*) => {$(
        impl ops::$operator for Expr {
            type Output = Expr;
            fn $method(self) -> Expr {
                Expr::apply(Operation::$operator, self.ty, [self])
            }
        }

        impl ops::$operator for &Expr {
            type Output = Expr;
            fn $method(self) -> Expr {
                self.clone().$method()
            }
        }
    )*};
}
operators!(binary Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(binary BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
operators!(unary Neg neg, Not not);
