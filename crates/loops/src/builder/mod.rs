//! Builds a function so that the generator reads like the loops it emits.

mod gpu;
mod microcontroller;

use crate::tidy::tidy;
use crate::{
    Argument, Buffer, BufferId, Expr, ExprKind, Function, Index, IntoOperand, Isa, LoopKind, Operation, Statement,
    Type, Var, VarId,
};
use modelc_ir::ElementType;

/// A variable that can be assigned.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    id: VarId,
    ty: Type,
}

impl Variable {
    pub fn get(self) -> Expr {
        Expr { kind: ExprKind::Var(self.id), ty: self.ty }
    }
}

#[derive(Default)]
pub struct Builder {
    function: Function,
    /// For each variable that is an index, its least and greatest value.
    bounds: Vec<(isize, isize)>,
    /// Each window on another window, with that base and its own greatest offset.
    nested: Vec<(BufferId, BufferId, usize)>,
    /// Where there is a quicker way than the one that every instruction set has, the builder takes it.
    isa: Option<Isa>,
}

impl Builder {
    pub fn for_isa(isa: Isa) -> Self {
        Self { isa: Some(isa), ..Self::default() }
    }

    fn has_masks(&self) -> bool {
        self.isa.is_some_and(|isa| isa.has_masks)
    }

    pub fn finish(mut self) -> Function {
        let buffers = &mut self.function.buffers;
        for (window, base, offset) in self.nested.iter().rev() {
            buffers[base.0].len = buffers[base.0].len.max(offset + buffers[window.0].len);
        }
        self.finish_grid();
        tidy(&mut self.function);
        self.function
    }

    /// Parameters come before anything else is built.
    pub fn buffer_param(&mut self, name: &str, element: ElementType, len: usize, writable: bool) -> BufferId {
        assert_eq!(self.function.buffer_params, self.function.buffers.len());
        self.function.buffer_params += 1;
        self.buffer(Buffer { name: name.into(), element, len, writable, used: false })
    }

    pub fn index_param(&mut self, name: &str, least: usize, most: usize) -> Index {
        assert_eq!(self.function.index_params, self.function.vars.len());
        self.function.index_params += 1;
        Index::var(self.var(name, None, (least as isize, most as isize)))
    }

    fn buffer(&mut self, buffer: Buffer) -> BufferId {
        self.function.buffers.push(buffer);
        BufferId(self.function.buffers.len() - 1)
    }

    fn var(&mut self, name: &str, ty: Option<Type>, bounds: (isize, isize)) -> VarId {
        self.function.vars.push(Var { name: name.into(), ty, assigned: false, used: false });
        self.bounds.push(bounds);
        VarId(self.bounds.len() - 1)
    }

    fn push(&mut self, statement: Statement) {
        self.function.body.push(statement);
    }

    fn block(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let outer = std::mem::take(&mut self.function.body);
        build(self);
        std::mem::replace(&mut self.function.body, outer)
    }

    pub fn bounds(&self, index: &Index) -> (isize, isize) {
        index.bounds(&|var| self.bounds[var.0])
    }

    pub fn element(&self, buffer: BufferId) -> ElementType {
        self.function.buffers[buffer.0].element
    }

    /// Computes the value here, once.
    pub fn bind(&mut self, name: &str, value: Expr) -> Expr {
        let fixed = matches!(value.kind, ExprKind::Var(var) if !self.function.vars[var.0].assigned);
        if fixed || value.as_constant().is_some() {
            return value;
        }
        let id = self.var(name, Some(value.ty), (0, 0));
        let bound = Variable { id, ty: value.ty }.get();
        self.push(Statement::Let(id, value));
        bound
    }

    pub fn variable(&mut self, name: &str, first: Expr) -> Variable {
        let variable = Variable { id: self.var(name, Some(first.ty), (0, 0)), ty: first.ty };
        self.function.vars[variable.id.0].assigned = true;
        self.push(Statement::Let(variable.id, first));
        variable
    }

    pub fn assign(&mut self, variable: Variable, value: impl IntoOperand) {
        let value = value.beside(variable.ty);
        assert_eq!(value.ty, variable.ty);
        self.push(Statement::Assign(variable.id, value));
    }

    /// Names an index, unless it is a plain sum of variables, which is better left open to simplification.
    pub fn bind_index(&mut self, name: &str, index: Index) -> Index {
        if index.terms.iter().all(|(atom, _)| matches!(atom, crate::Atom::Var(_))) {
            return index;
        }
        let id = self.var(name, None, self.bounds(&index));
        self.push(Statement::LetIndex(id, index));
        Index::var(id)
    }

    /// An index from an `I64` that the caller has made sure is in `0..count`.
    pub fn index_from(&mut self, name: &str, value: Expr, count: usize) -> Index {
        let id = self.var(name, None, (0, count as isize - 1));
        self.push(Statement::LetIndexFromValue(id, value));
        Index::var(id)
    }

    /// The part of `base` from `offset` on. Its length is the furthest that its accesses can reach, so open it
    /// where they all happen: Rust then checks the window once, and no access inside it.
    pub fn window(&mut self, name: &str, base: BufferId, offset: impl Into<Index>) -> BufferId {
        let buffer = self.buffer(Buffer { name: name.into(), len: 0, ..self.function.buffers[base.0] });
        let offset = offset.into();
        if base.0 >= self.function.buffer_params {
            self.nested.push((buffer, base, self.bounds(&offset).1.max(0) as usize));
        }
        self.push(Statement::Window { buffer, base, offset });
        buffer
    }

    /// The whole of a parameter as elements of another type, for which it is aligned.
    pub fn retyped(&mut self, name: &str, base: BufferId, element: ElementType) -> BufferId {
        assert!(base.0 < self.function.buffer_params);
        if self.element(base) == element {
            return base;
        }
        let buffer = self.buffer(Buffer { name: name.into(), len: 0, element, ..self.function.buffers[base.0] });
        self.push(Statement::Window { buffer, base, offset: Index::ZERO });
        buffer
    }

    /// A scalar that [`Expr::dot`] is to meet with every lane. It is broadcast, unless a multiply takes it as it is.
    pub fn word_for_dot(&mut self, word: Expr, lanes: usize) -> Expr {
        let stays = self.isa.is_some_and(|isa| isa.multiplies_by(Operation::DotWord));
        self.bind("a", if stays { word } else { word.splat(lanes) })
    }

    /// See [`Operation::LoadWords`].
    pub fn load_words(&mut self, buffer: BufferId, index: impl Into<Index>, lanes: usize) -> Expr {
        let ty = Type { element: ElementType::I32, lanes };
        Expr::with_arguments(Operation::LoadWords, ty, self.access(buffer, index.into(), 4 * lanes))
    }

    pub fn store_words(&mut self, buffer: BufferId, index: impl Into<Index>, value: Expr) {
        let place = self.access(buffer, index.into(), 4 * value.ty.lanes);
        self.push(Statement::Effect(
            Operation::StoreWords,
            place.into_iter().chain([Argument::Value(value)]).collect(),
        ));
    }

    fn access(&mut self, buffer: BufferId, index: Index, count: usize) -> [Argument; 2] {
        if buffer.0 >= self.function.buffer_params {
            let reach = self.bounds(&index).1.max(0) as usize + count;
            let len = &mut self.function.buffers[buffer.0].len;
            *len = reach.max(*len);
        }
        [Argument::Buffer(buffer), Argument::Index(index)]
    }

    pub fn load(&mut self, buffer: BufferId, index: impl Into<Index>) -> Expr {
        self.load_lanes(buffer, index, 1, 1, 1)
    }

    /// A vector of `lanes` whose first `count` are read `stride` apart. The others hold zero, or with a
    /// stride of zero a copy of the first.
    pub fn load_lanes(
        &mut self,
        buffer: BufferId,
        index: impl Into<Index>,
        stride: isize,
        count: usize,
        lanes: usize,
    ) -> Expr {
        let (index, stored) = (index.into(), self.element(buffer));
        let ty = Type { element: if lanes > 1 && stored.bytes() == 1 { ElementType::I32 } else { stored }, lanes };
        if lanes == 1 || stride == 1 && count == lanes {
            Expr::with_arguments(Operation::Load, ty, self.access(buffer, index, lanes))
        } else if stride == 0 {
            self.load(buffer, index).convert(ty.element).splat(lanes)
        } else if stride == 1 && (stored == ElementType::F32 || self.has_masks()) {
            let place = self.access(buffer, index, count);
            Expr::with_arguments(Operation::LoadFirst, ty, place.into_iter().chain([Argument::Number(count)]))
        } else {
            let mut lane = |lane: usize| match lane < count {
                true => self.load(buffer, &index + lane as isize * stride).convert(ty.element),
                false => Expr::number(Type::scalar(ty.element), 0),
            };
            Expr::apply(Operation::Pack, ty, (0..lanes).map(&mut lane))
        }
    }

    /// [`Operation::LoadAs`].
    pub fn load_as(&mut self, buffer: BufferId, index: Index, stored: ElementType, lanes: usize) -> Expr {
        let place = self.access(buffer, index, lanes * stored.bytes());
        Expr::with_arguments(Operation::LoadAs(stored), Type { element: ElementType::F32, lanes }, place)
    }

    /// [`Operation::LoadNibbles`].
    pub fn load_nibbles(&mut self, buffer: BufferId, index: Index, lanes: usize) -> Expr {
        let place = self.access(buffer, index, size_of::<u64>());
        Expr::with_arguments(Operation::LoadNibbles, Type { element: ElementType::F32, lanes }, place)
    }

    /// Stores a scalar, or a whole vector.
    pub fn store(&mut self, buffer: BufferId, index: impl Into<Index>, value: Expr) {
        let lanes = value.ty.lanes;
        self.store_lanes(buffer, index, 1, lanes, value);
    }

    /// Stores the first `count` lanes, `stride` apart.
    pub fn store_lanes(&mut self, buffer: BufferId, index: impl Into<Index>, stride: isize, count: usize, value: Expr) {
        let (index, stored, lanes) = (index.into(), self.element(buffer), value.ty.lanes);
        assert!(self.function.buffers[buffer.0].writable && (lanes > 1 || value.ty.element == stored));
        if lanes == 1 || stride == 1 && count == lanes {
            let place = self.access(buffer, index, lanes);
            self.push(Statement::Effect(Operation::Store, place.into_iter().chain([Argument::Value(value)]).collect()));
        } else if stride == 1 && count > 1 && (stored == ElementType::F32 || self.has_masks()) {
            let rest = [Argument::Value(value), Argument::Number(count)];
            let place = self.access(buffer, index, count);
            self.push(Statement::Effect(Operation::StoreFirst, place.into_iter().chain(rest).collect()));
        } else {
            let value = self.bind("lanes", value);
            for lane in 0..count {
                self.store(buffer, &index + lane as isize * stride, value.lane(lane).convert(stored));
            }
        }
    }

    pub fn prefetch(&mut self, buffer: BufferId, index: impl Into<Index>) {
        self.hint(Operation::Prefetch, buffer, index.into());
    }

    pub fn reload(&mut self, buffer: BufferId) {
        self.hint(Operation::Reload, buffer, Index::ZERO);
    }

    fn hint(&mut self, operation: Operation, buffer: BufferId, index: Index) {
        self.push(Statement::Effect(operation, vec![Argument::Buffer(buffer), Argument::Index(index)]));
    }

    /// A loop over `start..end`. One that runs once is just its body.
    pub fn range(
        &mut self,
        kind: LoopKind,
        name: &str,
        start: impl Into<Index>,
        end: impl Into<Index>,
        body: impl FnOnce(&mut Self, Index),
    ) {
        let (start, end) = (start.into(), end.into());
        match (&end - &start).as_constant() {
            Some(..=0) => {}
            Some(1) => body(self, start),
            _ => {
                let counter = self.var(name, None, (self.bounds(&start).0, self.bounds(&end).1 - 1));
                let body = self.block(|b| body(b, Index::var(counter)));
                self.push(Statement::For { counter, kind, unroll: 1, start, end, body });
            }
        }
    }

    pub fn parallel(&mut self, name: &str, count: impl Into<Index>, body: impl FnOnce(&mut Self, Index)) {
        self.range(LoopKind::Parallel, name, 0, count, body);
    }

    pub fn reduction(&mut self, name: &str, count: impl Into<Index>, body: impl FnOnce(&mut Self, Index)) {
        self.range(LoopKind::Reduction, name, 0, count, body);
    }

    /// A reduction whose count is a multiple of `by`.
    pub fn unrolled(&mut self, name: &str, count: usize, by: usize, body: impl FnOnce(&mut Self, Index)) {
        assert!(count.is_multiple_of(by));
        self.reduction(name, count, body);
        if let (Some(Statement::For { unroll, .. }), true) = (self.function.body.last_mut(), count > by) {
            *unroll = by;
        }
    }

    pub fn serial(&mut self, name: &str, count: impl Into<Index>, body: impl FnOnce(&mut Self, Index)) {
        self.range(LoopKind::Serial, name, 0, count, body);
    }

    pub fn branch(&mut self, condition: Expr, yes: impl FnOnce(&mut Self), no: impl FnOnce(&mut Self)) {
        match condition.as_constant() {
            Some(constant) if constant.bits() != 0 => yes(self),
            Some(_) => no(self),
            None => {
                let (yes, no) = (self.block(yes), self.block(no));
                self.push(Statement::If { condition, yes, no, is_rare: false });
            }
        }
    }

    /// A branch whose `yes` is for unusual data.
    pub fn rarely(&mut self, condition: Expr, yes: impl FnOnce(&mut Self), no: impl FnOnce(&mut Self)) {
        let (yes, no) = (self.block(yes), self.block(no));
        self.push(Statement::If { condition, yes, no, is_rare: true });
    }

    pub fn when(&mut self, condition: Expr, yes: impl FnOnce(&mut Self)) {
        self.branch(condition, yes, |_| {});
    }

    /// `a < b`, as a constant where the bounds decide it.
    pub fn is_less(&self, a: impl Into<Index>, b: impl Into<Index>) -> Expr {
        let (a, b) = (a.into(), b.into());
        match self.bounds(&(&a - &b)) {
            (_, ..0) => Expr::constant(true),
            (0.., _) => Expr::constant(false),
            _ => Expr::index(a).less(Expr::index(b)),
        }
    }

    /// Ends the run with the error for an index out of range.
    pub fn fail(&mut self) {
        self.push(Statement::Fail);
    }
}
