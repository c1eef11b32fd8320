//! Declares a kernel's parameters, and makes the context that its generator gets.

use crate::context::{Context, Products};
use crate::place::{Place, ROW_AXIS, stored_as};
use crate::sink::Sink;
use crate::weight_order::Order;
use crate::{Choice, Operand, Optimize, Problem};
use modelc_ir::{ElementType, Op};
use modelc_loops::{Builder, Function, Index, Isa};
use std::cell::{Cell, RefCell};

/// A function for the GPU with the problem's parameters, the workspace among them.
pub(crate) fn with_parameters(problem: &Problem, isa: Isa, body: impl FnOnce(&mut Builder, &Context)) -> Function {
    declared(problem, &Choice::default(), (isa, &[isa]), Optimize::Speed, body).0
}

pub(crate) fn declared(
    problem: &Problem,
    choice: &Choice,
    (isa, isas): (Isa, &[Isa]),
    optimize: Optimize,
    body: impl FnOnce(&mut Builder, &Context),
) -> (Function, Products) {
    let mut builder = Builder::for_isa(isa);
    let b = &mut builder;
    let packed = problem.packing(choice.algorithm, isas).map(|packing| packing.elements());
    let mut declare = |name: &str, operand: &Operand, writable| {
        let len = packed.filter(|_| operand.constant).unwrap_or(operand.span());
        let element = operand.narrow.map_or(stored_as(operand.ty), |form| form.element());
        let Operand { ty, view, ring, .. } = operand.clone();
        let buffer = b.buffer_param(name, element, len, writable);
        Place { buffer, ty, offset: view.offset.into(), strides: view.strides, ring }
    };
    let inputs: Vec<_> = (0..).zip(&problem.inputs).map(|(n, x)| declare(&input_name(problem, n), x, false)).collect();
    let rank = problem.dims().len();
    let extras = (1..).zip(&problem.extras).map(|(n, x)| declare(&format!("e{n}"), x, false).ranked(rank)).collect();
    let outputs: Vec<_> = ["y", "positions"].iter().zip(&problem.outputs).map(|(n, y)| declare(n, y, true)).collect();
    let workspace = b.buffer_param("work", stored_as(inputs.first().map_or(ElementType::F32, |x| x.ty)), 0, true);
    let band = problem.banded.then(|| {
        let rows = problem.band_rows();
        b.index_param("first", 0, rows)..b.index_param("end", 0, rows)
    });
    let mut context = Context {
        problem,
        isa,
        order: Order::of(isas),
        optimize,
        tile: choice.tile.filter(|(tuned, _)| *tuned == isa).map(|(_, tile)| tile),
        products: RefCell::default(),
        sink: Sink::new(problem.epilogue.clone(), extras, outputs[0].clone()),
        inputs,
        outputs,
        band,
        sizes: lengths(b, problem),
        workspace,
        workspace_len: Cell::new(0),
    };
    if problem.banded && problem.outputs[0].is_open(ROW_AXIS) {
        // A stream's timetable is that of the bounds.
        let rows = context.len(&problem.outputs[0], ROW_AXIS);
        context.band = context.band.map(|band| {
            b.bind_index("top", band.start.at_most(&rows))..b.bind_index("bottom", band.end.at_most(&rows))
        });
    }
    body(b, &context);
    let mut function = builder.finish();
    function.buffers[workspace.0].len = context.workspace_len.get();
    (function, context.products.take())
}

fn input_name(problem: &Problem, number: usize) -> String {
    let names: &[&str] = match problem.op {
        Op::Conv { .. } | Op::MatMul => &["x", "w", "zero"],
        Op::Attention(_) => &["queries", "keys", "values"],
        Op::Forest(_) => &["x", "trees"],
        Op::Gather { .. } => &["x", "indices"],
        Op::Scatter { .. } => &["indices", "updates"],
        _ if problem.inputs.len() == 1 => &["x"],
        _ => &[],
    };
    names.get(number).map_or(format!("x{number}"), |name| name.to_string())
}

/// Declares a parameter for each length.
fn lengths(b: &mut Builder, problem: &Problem) -> Vec<Index> {
    let mut bounds = Vec::new();
    for (operand, &(axis, number)) in problem.operands().flat_map(|x| x.open.iter().map(move |open| (x, open))) {
        bounds.resize(bounds.len().max(number + 1), usize::MAX);
        bounds[number] = bounds[number].min(operand.dims()[axis]);
    }
    let given: Vec<_> = (1..).zip(&bounds).map(|(n, &most)| b.index_param(&format!("size{n}"), 0, most)).collect();
    // Compilers then know the bound too, and Rust's drops its checks.
    given.into_iter().zip(bounds).map(|(len, most)| b.bind_index("len", len.at_most(most))).collect()
}
