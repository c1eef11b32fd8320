//! What a microcontroller does in a way of its own.

use super::Builder;
use crate::isa::Class;
use crate::{Argument, BufferId, Expr, ExprKind, Index, Operation, Statement, Type};
use modelc_ir::ElementType;

impl Builder {
    fn has_own_for(&self, value: &Expr) -> bool {
        self.isa.is_some_and(|isa| isa.class == Class::Microcontroller) && value.ty == Type::scalar(ElementType::I32)
    }

    /// `a * b + c` for integers, in that order: gcc would regroup a long sum, and run out of registers.
    pub fn multiply_add(&self, a: &Expr, b: &Expr, c: Expr) -> Expr {
        if self.has_own_for(&c) { Expr::apply(Operation::MulAdd, c.ty, [a.clone(), b.clone(), c]) } else { c + a * b }
    }

    /// The nearest signed byte to an `I32`, as an `I32`, if one instruction gives it.
    pub fn saturated(&self, value: &Expr) -> Option<Expr> {
        let (value, bits) = match &value.kind {
            ExprKind::Apply(Operation::Shr, arguments) => match &arguments[..] {
                [Argument::Value(wide), Argument::Value(bits)] if bits.as_constant().is_some() => {
                    (wide, bits.as_constant()?.bits())
                }
                _ => (value, 0),
            },
            _ => (value, 0),
        };
        let arguments = [Argument::Value(value.clone()), Argument::Number(bits as usize)];
        self.has_own_for(value).then(|| Expr::with_arguments(Operation::Saturate, value.ty, arguments))
    }

    /// See [`Statement::Assembly`]. Each window comes with the number of its elements that the lines touch.
    pub fn assembly(&mut self, windows: &[(BufferId, usize)], lines: Vec<String>) {
        windows.iter().for_each(|&(window, len)| drop(self.access(window, Index::ZERO, len)));
        self.push(Statement::Assembly { windows: windows.iter().map(|(window, _)| *window).collect(), lines });
    }
}
