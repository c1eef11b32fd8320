//! Hands a problem to its generator, once for each instruction set.

use crate::context::{Context, Products};
use crate::parameters::declared;
use crate::{Algorithm, Choice, Optimize, Problem, gather_narrow, gemm, integer};
use crate::{attention, bands, conv, forest, indexing, map, matmul, normalize, ordering, reduce, sliding, winograd};
use modelc_ir::{ElementType, Op};
use modelc_loops::isa::Class;
use modelc_loops::{Builder, Expr, Function, Isa, Operation};

pub struct Generated {
    /// One for each instruction set, or a single portable one where none has anything to add. After them come
    /// those for the extensions that do.
    pub variants: Vec<(Isa, Function)>,
    /// Zero if the kernel has no workspace parameter.
    pub workspace_bytes: usize,
}

pub fn generate(problem: &Problem, choice: &Choice, isas: &[Isa], optimize: Optimize) -> Generated {
    let for_isa = |isa| (isa, variant(problem, choice, (isa, isas), optimize).0);
    let extensions = isas.iter().flat_map(|isa| isa.extensions()).filter(|&isa| gains_from(problem, isa));
    let mut variants: Vec<_> = isas.iter().copied().chain(extensions).map(for_isa).collect();
    if !variants.iter().any(|(isa, function)| function.uses_vectors() || isa.class == Class::Microcontroller) {
        variants = vec![for_isa(Isa::Portable)];
    }
    let workspaces = variants.iter().map(|(_, function)| &function.buffers[function.buffer_params - 1]);
    let workspace_bytes = workspaces.map(|buffer| buffer.len * buffer.element.bytes()).max().unwrap_or(0);
    if workspace_bytes == 0 {
        variants.iter_mut().for_each(|(_, function)| function.buffer_params -= 1);
    }
    Generated { variants, workspace_bytes }
}

/// Whether an extension has a multiply for the problem that what it extends has not.
fn gains_from(problem: &Problem, isa: Isa) -> bool {
    let form = problem.narrow().filter(|_| problem.macs() > 0);
    let rounds = form.is_some_and(|form| form.rounding.is_some());
    if isa.extends == Some(isa.base()) {
        return rounds || problem.integer_sums() == Some(ElementType::I32) && !problem.is_depthwise();
    }
    let column_axis = if problem.op == Op::MatMul { problem.dims().len().saturating_sub(1) } else { 1 };
    let has_many_rows = || problem.outputs[0].view.len() > gemm::FEW_ROWS * problem.dims()[column_axis];
    let uses_pairs = form.is_some_and(|form| gemm::pairs::are_wanted(problem, form, isa));
    (rounds && isa.multiplies_by(Operation::DotMatrix) || uses_pairs) && has_many_rows()
}

/// The kernel that stores its index parameter, a loop's trip number, as an `I64` tensor.
pub fn trip_number() -> Function {
    let mut b = Builder::default();
    let tensor = b.buffer_param("y", ElementType::I64, 1, true);
    let trip = b.index_param("trip", 0, isize::MAX as usize);
    b.store(tensor, 0, Expr::index(trip));
    b.finish()
}

/// For one instruction set, among those of a target.
pub(crate) fn variant(
    problem: &Problem,
    choice: &Choice,
    (isa, isas): (Isa, &[Isa]),
    optimize: Optimize,
) -> (Function, Products) {
    declared(problem, choice, (isa, isas), optimize, |b, context| {
        match context.band.as_ref().filter(|_| problem.window().is_none()) {
            Some(band) => bands::blocks(b, band, problem.band_rows(), problem.grain, &mut |b, first, rows| {
                context.for_block(&problem.block(rows), first, |cx| dispatch(b, cx, choice))
            }),
            None => dispatch(b, context, choice),
        }
    })
}

fn dispatch(b: &mut Builder, cx: &Context, choice: &Choice) {
    let problem = cx.problem;
    match (&problem.op, choice.algorithm) {
        _ if problem.integer_sums().is_some() => integer::generate(b, cx),
        (Op::Conv { .. }, Algorithm::Winograd { tile }) => winograd::generate(b, cx, tile),
        (Op::Conv { window, .. }, _) if problem.is_depthwise() => sliding::depthwise(b, cx, window),
        (Op::Conv { window, groups }, _) => conv::generate(b, cx, window, *groups),
        (Op::Pool { reduction, window }, _) => sliding::pool(b, cx, window, *reduction),
        (Op::MatMul, _) => matmul::generate(b, cx),
        (Op::Attention(attention), _) => attention::generate(b, cx, attention),
        (Op::Map { formula, .. }, _) => map::generate(b, cx, formula),
        (Op::Reduce { reduction, axes }, _) => reduce::generate(b, cx, *reduction, axes),
        (Op::Softmax { axis }, _) => normalize::softmax(b, cx, *axis),
        (&Op::Normalize { axis, centred, epsilon }, _) => {
            normalize::norm(b, cx, axis, centred, f64::from_bits(epsilon))
        }
        (Op::Gather { axis }, _) => match problem.narrow() {
            Some(form) => gather_narrow::gather(b, cx, form),
            None => indexing::gather(b, cx, *axis),
        },
        (Op::Forest(trees), algorithm) => forest::generate(b, cx, trees, algorithm),
        (Op::Scatter { reduction }, _) => indexing::scatter(b, cx, *reduction),
        _ => ordering::generate(b, cx, ordering::IN_A_LOOP),
    }
}
