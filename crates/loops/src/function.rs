//! Functions: statements over buffers whose lengths are constants.

use crate::{Argument, Expr, ExprKind, Grid, Index, Operation, Type};
use modelc_ir::ElementType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VarId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

/// Names of variables and buffers are lower-case identifiers, unique among those in scope.
#[derive(Clone, Debug, PartialEq)]
pub struct Var {
    pub name: String,
    /// None for an index.
    pub ty: Option<Type>,
    pub assigned: bool,
    /// False only for a parameter or a loop's counter.
    pub used: bool,
}

/// A parameter, or a window on another buffer. Buffers may overlap, and need only their element's alignment.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub name: String,
    pub element: ElementType,
    /// Every access lies in `0..len`.
    pub len: usize,
    /// Whether it may be written. A window is as its base is.
    pub writable: bool,
    /// False only for a parameter.
    pub used: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    /// Trips are independent.
    Parallel,
    /// Trips only accumulate, so their order matters for rounding alone.
    Reduction,
    Serial,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Let(VarId, Expr),
    Assign(VarId, Expr),
    LetIndex(VarId, Index),
    /// An index from an `I64` value that is known to be in range.
    LetIndexFromValue(VarId, Expr),
    /// `buffer` starts at `offset` in `base`, and lies wholly inside it. If their elements differ, it is all of
    /// `base`.
    Window {
        buffer: BufferId,
        base: BufferId,
        offset: Index,
    },
    /// A store, `Prefetch`, `Reload` or `Barrier`.
    Effect(Operation, Vec<Argument>),
    /// Thumb instructions that get the windows in `r0` to `r2`, and change no other register but `r3` and `r12`.
    Assembly {
        windows: Vec<BufferId>,
        lines: Vec<String>,
    },
    For {
        counter: VarId,
        kind: LoopKind,
        /// A hint to take this many trips at a time. If it is not 1, the loop runs from zero to a multiple of it.
        unroll: usize,
        start: Index,
        end: Index,
        body: Vec<Statement>,
    },
    If {
        condition: Expr,
        yes: Vec<Statement>,
        no: Vec<Statement>,
        /// Only unusual data takes the first branch, so estimates of time leave it out.
        is_rare: bool,
    },
    /// Returns the error for an index out of range.
    Fail,
}

/// Its parameters are `buffers[..buffer_params]`, then the indices `vars[..index_params]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub buffers: Vec<Buffer>,
    pub vars: Vec<Var>,
    pub buffer_params: usize,
    pub index_params: usize,
    pub body: Vec<Statement>,
    /// On the GPU, a function without one is run by one thread.
    pub grid: Option<Grid>,
}

impl Function {
    pub fn can_fail(&self) -> bool {
        let mut fails = false;
        walk(&self.body, &mut |statement| fails |= *statement == Statement::Fail);
        fails
    }

    pub fn is_retyped(&self, window: BufferId, base: BufferId) -> bool {
        self.buffers[window.0].element != self.buffers[base.0].element
    }

    pub fn uses_vectors(&self) -> bool {
        let is_vector = |argument: &Argument| matches!(argument, Argument::Value(value) if value.ty.is_vector());
        let mut found = self.vars.iter().any(|var| var.used && var.ty.is_some_and(Type::is_vector));
        walk(&self.body, &mut |statement| {
            found |= matches!(statement, Statement::Effect(_, arguments) if arguments.iter().any(is_vector));
        });
        found
    }
}

/// Visits each statement before those inside it.
pub(crate) fn walk<'a>(statements: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in statements {
        visit(statement);
        match statement {
            Statement::For { body, .. } => walk(body, visit),
            Statement::If { yes, no, .. } => [yes, no].into_iter().for_each(|branch| walk(branch, visit)),
            _ => {}
        }
    }
}

/// Something that a statement reads or writes through.
#[derive(Clone, Copy)]
pub(crate) enum Mention {
    Var(VarId),
    Buffer(BufferId),
}

impl Statement {
    /// What this statement mentions, apart from what it defines or assigns and the statements inside it.
    pub(crate) fn mentions(&self, visit: &mut impl FnMut(Mention)) {
        match self {
            Statement::Let(_, value) | Statement::Assign(_, value) | Statement::LetIndexFromValue(_, value) => {
                expr_mentions(value, visit)
            }
            Statement::If { condition, .. } => expr_mentions(condition, visit),
            Statement::LetIndex(_, index) => index_mentions(index, visit),
            Statement::Window { base, offset, .. } => {
                visit(Mention::Buffer(*base));
                index_mentions(offset, visit);
            }
            Statement::Effect(_, arguments) => argument_mentions(arguments, visit),
            Statement::Assembly { windows, .. } => windows.iter().for_each(|window| visit(Mention::Buffer(*window))),
            Statement::For { start, end, .. } => [start, end].into_iter().for_each(|end| index_mentions(end, visit)),
            Statement::Fail => {}
        }
    }
}

fn index_mentions(index: &Index, visit: &mut impl FnMut(Mention)) {
    index.visit_vars(&mut |var| visit(Mention::Var(var)));
}

fn expr_mentions(expr: &Expr, visit: &mut impl FnMut(Mention)) {
    match &expr.kind {
        ExprKind::Constant(_) => {}
        ExprKind::Var(var) => visit(Mention::Var(*var)),
        ExprKind::Index(index) => index_mentions(index, visit),
        ExprKind::Apply(_, arguments) => argument_mentions(arguments, visit),
    }
}

fn argument_mentions(arguments: &[Argument], visit: &mut impl FnMut(Mention)) {
    for argument in arguments {
        match argument {
            Argument::Value(value) => expr_mentions(value, visit),
            Argument::Buffer(buffer) => visit(Mention::Buffer(*buffer)),
            Argument::Index(index) => index_mentions(index, visit),
            Argument::Number(_) => {}
        }
    }
}
