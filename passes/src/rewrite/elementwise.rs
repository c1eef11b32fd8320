//! A formula together with its operands, which rules combine without numbering inputs themselves.

use super::{Rewriter, algebra};
use modelc_ir::{ElementType, Expr, Formula, Node, Op, Scope, Shape, Tensor, Term, ValueId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Elementwise {
    pub formula: Formula,
    pub inputs: Vec<ValueId>,
}

impl Elementwise {
    /// None unless the node is a `Map`.
    pub fn of(node: &Node) -> Option<Self> {
        let Op::Map { formula, .. } = &node.op else { return None };
        Some(Self { formula: formula.clone(), inputs: node.inputs.clone() })
    }

    /// Builds a formula whose operands come from [`Rewriter::read`]. Each is listed once, and only if it is used.
    pub fn write(write: impl for<'s> FnOnce(&'s Scope) -> Option<Expr<'s>>) -> Option<Self> {
        let mut written = true;
        let formula = Formula::build(|scope| {
            write(scope).unwrap_or_else(|| {
                written = false;
                scope.constant(false)
            })
        });
        let formula = formula.ok().filter(|_| written)?;
        let inputs = formula.terms().iter().filter_map(|(term, _)| Self::value_of(*term)).collect();
        Self::renumbered(&formula, inputs, |number| ValueId(number as u32))
    }

    /// The value that a term from [`Rewriter::read`] reads.
    pub fn value_of(term: Term) -> Option<ValueId> {
        if let Term::Input(number) = term { Some(ValueId(number as u32)) } else { None }
    }

    /// The same work with this value as operand 0, as an epilogue needs it.
    pub fn led_by(&self, first: ValueId) -> Option<Self> {
        let inputs = [first].into_iter().chain(self.inputs.iter().copied().filter(|&input| input != first));
        Self::renumbered(&self.formula, inputs.collect(), |number| self.inputs[number])
    }

    fn renumbered(formula: &Formula, inputs: Vec<ValueId>, value: impl Fn(usize) -> ValueId) -> Option<Self> {
        let formula = Formula::build(|scope| {
            scope.inline(formula, |term, ty, _| {
                let Term::Input(number) = term else { return None };
                Some(scope.input(inputs.iter().position(|&input| input == value(number))?, ty))
            })
        });
        Some(Self { formula: formula.ok()?, inputs })
    }

    /// Copies the formula into a scope, simplifying it on the way. `operand` gives what stands for each input.
    pub fn expand<'s>(&self, scope: &'s Scope, mut operand: impl FnMut(ValueId) -> Expr<'s>) -> Expr<'s> {
        scope.inline(&self.formula, |term, ty, operands| match term {
            Term::Input(number) => Some(operand(self.inputs[number])),
            _ => algebra::simplified(term, ty, operands),
        })
    }
}

impl Rewriter<'_> {
    /// An element of the value, inside [`Elementwise::write`]. A uniform constant becomes part of the formula.
    pub fn read<'s>(&self, scope: &'s Scope, value: ValueId) -> Expr<'s> {
        match self[value].constant.as_ref().and_then(Tensor::uniform) {
            Some(element) => scope.constant(element),
            None => scope.input(value.index(), self[value].ty),
        }
    }

    /// The value that a term reads as it is: one of the formula's inputs, or a constant.
    pub fn leaf(&mut self, term: Term, inputs: &[ValueId]) -> Option<ValueId> {
        match term {
            Term::Input(n) => Some(inputs[n]),
            Term::Constant(value) => Some(self.constant(Tensor::scalar(value))),
            _ => None,
        }
    }

    /// Whether the value is an `F32` constant without infinities and NaNs.
    pub fn is_finite(&self, value: ValueId) -> bool {
        let tensor = self[value].constant.as_ref().filter(|tensor| tensor.ty() == ElementType::F32);
        let are_finite = |bytes: &[u8]| bytes.as_chunks().0.iter().all(|&bytes| f32::from_le_bytes(bytes).is_finite());
        tensor.is_some_and(|tensor| tensor.pieces().all(|piece| are_finite(piece.bytes())))
    }

    /// The work with another in the place of one of its operands.
    pub fn substituted(&self, outer: &Elementwise, operand: ValueId, inner: &Elementwise) -> Option<Elementwise> {
        Elementwise::write(|scope| {
            let inner = inner.expand(scope, |value| self.read(scope, value));
            Some(outer.expand(scope, |value| if value == operand { inner } else { self.read(scope, value) }))
        })
    }

    pub fn map(&mut self, work: &Elementwise, shape: &Shape) -> Option<ValueId> {
        if work.formula.is_identity() {
            return self.broadcast(work.inputs[0], shape);
        }
        self.op(Op::Map { formula: work.formula.clone(), shape: shape.clone() }, &work.inputs)
    }

    /// Does the work in the shape to which its operands broadcast.
    pub fn map_operands(&mut self, work: &Elementwise) -> Option<ValueId> {
        let shape = self.builder.common_shape(&work.inputs).ok()?;
        self.map(work, &shape)
    }
}
