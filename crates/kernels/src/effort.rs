//! Estimates a kernel's time from its code, so that one model serves every generator and every way to cut a problem.
//!
//! It knows nothing of caches. Each loop counts as its middle trip, times its trips.

use crate::generate::variant;
use crate::{Choice, Optimize, Problem};
use modelc_loops::{Argument, Expr, ExprKind, Index, Isa, LoopKind, Operation, Statement};

const OPERATIONS_PER_CYCLE: f64 = 3.0;
const LOOP_OPERATIONS: f64 = 2.0;
const CALL_OPERATIONS: f64 = 40.0;
/// A trip of a reduction waits for the sums of the one before.
const LEAST_TRIP_OPERATIONS: f64 = 9.0;

/// For the whole operator. One with bands is taken to be called for each block of rows.
pub fn cycles(problem: &Problem, choice: &Choice, isas: &[Isa], optimize: Optimize) -> f64 {
    // One schedule serves all instruction sets.
    let isa = if isas.contains(&Isa::TYPICAL) { Isa::TYPICAL } else { isas[0] };
    let (function, _) = variant(problem, choice, (isa, isas), optimize);
    let mut count = Count { values: vec![0; function.vars.len()], has_assembly: false };
    let mut calls = 1.0;
    if problem.banded {
        let (rows, grain) = (problem.band_rows(), problem.grain);
        let first = (rows / grain / 2 * grain) as isize;
        count.values[..2].copy_from_slice(&[first, first + grain as isize]);
        calls = rows as f64 / grain as f64;
    }
    let operations = calls * (CALL_OPERATIONS + count.statements(&function.body));
    // The loops of assembly cannot be seen, but they are those of the multiplications.
    (operations + if count.has_assembly { problem.macs() as f64 / isa.lanes() as f64 } else { 0.0 })
        / OPERATIONS_PER_CYCLE
}

struct Count {
    /// Of the index variables.
    values: Vec<isize>,
    has_assembly: bool,
}

fn of_arguments(arguments: &[Argument]) -> f64 {
    arguments.iter().map(|argument| if let Argument::Value(value) = argument { of_value(value) } else { 0.0 }).sum()
}

fn of_value(value: &Expr) -> f64 {
    match &value.kind {
        ExprKind::Apply(Operation::Splat | Operation::Bitcast, arguments) => of_arguments(arguments),
        ExprKind::Apply(_, arguments) => 1.0 + of_arguments(arguments),
        _ => 0.0,
    }
}

impl Count {
    fn value(&self, index: &Index) -> isize {
        index.bounds(&|var| (self.values[var.0], self.values[var.0])).0
    }

    fn statements(&mut self, statements: &[Statement]) -> f64 {
        statements.iter().map(|statement| self.statement(statement)).sum()
    }

    fn statement(&mut self, statement: &Statement) -> f64 {
        match statement {
            Statement::Let(_, value) | Statement::Assign(_, value) | Statement::LetIndexFromValue(_, value) => {
                of_value(value)
            }
            Statement::LetIndex(var, index) => {
                self.values[var.0] = self.value(index);
                2.0
            }
            Statement::Effect(_, arguments) => 1.0 + of_arguments(arguments),
            Statement::For { counter, kind, unroll, start, end, body } => {
                let (start, end) = (self.value(start), self.value(end));
                self.values[counter.0] = (start + end - 1) / 2;
                let trip = self.statements(body) + LOOP_OPERATIONS / *unroll as f64;
                let least = if *kind == LoopKind::Reduction { LEAST_TRIP_OPERATIONS } else { 0.0 };
                LOOP_OPERATIONS + (end - start).max(0) as f64 * trip.max(least)
            }
            Statement::If { condition, yes, no, is_rare } => {
                let yes = if *is_rare { 0.0 } else { self.statements(yes) };
                of_value(condition) + yes.max(self.statements(no))
            }
            Statement::Assembly { .. } => {
                self.has_assembly = true;
                CALL_OPERATIONS / 2.0
            }
            _ => 1.0,
        }
    }
}
