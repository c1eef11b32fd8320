//! Declares a kernel's parameters and hands the problem to its generator.

use crate::integer::{self, Order};
use crate::place::{At, Place, stored_as};
use crate::problem::ROW_AXIS;
use crate::sink::Sink;
use crate::tiling::{Extent, Tiling};
use crate::{Algorithm, Choice, Operand, Optimize, Problem, Tile};
use crate::{attention, bands, conv, indexing, map, matmul, narrow, normalize, ordering, reduce, sliding, winograd};
use modelc_ir::{ElementType, Op};
use modelc_loops::isa::Class;
use modelc_loops::{BufferId, Builder, Expr, Function, Index, Isa};
use std::cell::{Cell, RefCell};
use std::ops::Range;

/// The extent and the vector width of each product in a kernel.
pub(crate) type Products = Vec<(Extent, usize)>;

/// What a generator knows of its surroundings.
pub(crate) struct Context<'a> {
    pub problem: &'a Problem,
    pub isa: Isa,
    pub order: Order,
    pub optimize: Optimize,
    tile: Option<Tile>,
    products: RefCell<Products>,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
    /// The first output, behind the epilogue.
    pub sink: Sink,
    /// The output rows to compute, if they are not all.
    pub band: Option<Range<Index>>,
    /// The lengths of the open axes.
    pub sizes: Vec<Index>,
    workspace: BufferId,
    workspace_len: Cell<usize>,
}

impl Context<'_> {
    /// Generates the block of a band that starts at row `first`. Blocks share the workspace.
    fn for_block(&self, problem: &Problem, first: Index, generate: impl FnOnce(&Context)) {
        let row = At::ORIGIN.plus(ROW_AXIS, first);
        let block = Context {
            problem,
            products: RefCell::default(),
            inputs: self.problem.block_inputs(&self.inputs, &row),
            outputs: self.outputs.iter().map(|output| output.moved(&row)).collect(),
            sink: self.sink.moved(&row),
            band: None,
            sizes: Vec::new(),
            workspace_len: Cell::new(0),
            ..*self
        };
        generate(&block);
        self.workspace_len.set(self.workspace_len.get().max(block.workspace_len.get()));
        self.products.borrow_mut().extend(block.products.take());
    }

    /// The length of an axis in this call.
    pub fn len(&self, operand: &Operand, axis: usize) -> Index {
        let open = operand.open.iter().find(|&&(own, _)| own == axis);
        open.map_or(operand.dims()[axis].into(), |&(_, number)| self.sizes[number].clone())
    }

    pub fn lens(&self, operand: &Operand) -> Vec<Index> {
        (0..operand.view.rank()).map(|axis| self.len(operand, axis)).collect()
    }

    /// The vector width for arithmetic on this type.
    pub fn lanes(&self, ty: ElementType) -> usize {
        if matches!(ty, ElementType::F32 | ElementType::I32) { self.isa.lanes() } else { 1 }
    }

    /// With the chosen tile if that suits the product, and else by the cost model.
    pub fn tiling(&self, extent: &Extent, lanes: usize) -> Tiling {
        self.products.borrow_mut().push((*extent, lanes));
        match self.problem.narrow() {
            Some(form) => Tiling::choose_widening(extent, self.isa, lanes, self.tile, form),
            None => Tiling::choose(extent, self.isa, lanes, self.tile),
        }
    }

    /// Reserves elements of the first input's type, which start on a cache line.
    pub fn scratch(&self, len: usize, strides: Vec<isize>) -> Place {
        let offset = self.workspace_len.replace(self.workspace_len.get() + len.next_multiple_of(16));
        Place { buffer: self.workspace, ty: self.inputs[0].ty, offset: offset.into(), strides, ring: None }
    }
}

pub struct Generated {
    /// One for each instruction set, or a single portable one where none has anything to add. After them come
    /// those for the extensions that do.
    pub variants: Vec<(Isa, Function)>,
    /// Zero if the kernel has no workspace parameter.
    pub workspace_bytes: usize,
}

pub fn generate(problem: &Problem, choice: &Choice, isas: &[Isa], optimize: Optimize) -> Generated {
    let for_isa = |isa| (isa, variant(problem, choice, (isa, isas), optimize).0);
    let has_dot_products = problem.integer_sums() == Some(ElementType::I32) && !problem.is_depthwise();
    let extensions = isas.iter().flat_map(|isa| isa.extensions()).filter(|_| has_dot_products);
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

/// The kernel that stores its index parameter, a loop's trip number, as an `I64` tensor.
pub fn trip_number() -> Function {
    let mut b = Builder::default();
    let tensor = b.buffer_param("y", ElementType::I64, 1, true);
    let trip = b.index_param("trip", 0, isize::MAX as usize);
    b.store(tensor, 0, Expr::index(trip));
    b.finish()
}

fn input_name(problem: &Problem, number: usize) -> String {
    let names: &[&str] = match problem.op {
        Op::Conv { .. } | Op::MatMul => &["x", "w", "zero"],
        Op::Attention(_) => &["queries", "keys", "values"],
        Op::Gather { .. } => &["x", "indices"],
        Op::Scatter { .. } => &["indices", "updates"],
        _ if problem.inputs.len() == 1 => &["x"],
        _ => &[],
    };
    names.get(number).map_or(format!("x{number}"), |name| name.to_string())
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

/// A function for the GPU with the problem's parameters, the workspace among them.
pub(crate) fn with_parameters(problem: &Problem, isa: Isa, body: impl FnOnce(&mut Builder, &Context)) -> Function {
    declared(problem, &Choice::default(), (isa, &[isa]), Optimize::Speed, body).0
}

fn declared(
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
        Place::of(b.buffer_param(name, element, len, writable), operand)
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
    let context = Context {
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
        sizes: crate::open::declare(b, problem),
        workspace,
        workspace_len: Cell::new(0),
    };
    body(b, &context);
    let mut function = builder.finish();
    function.buffers[workspace.0].len = context.workspace_len.get();
    (function, context.products.take())
}

fn dispatch(b: &mut Builder, cx: &Context, choice: &Choice) {
    let problem = cx.problem;
    match (&problem.op, choice.algorithm) {
        (Op::MatMul, _) if problem.inputs[0].is_open_from_end(1) => matmul::open::generate(b, cx),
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
            Some(form) => narrow::gather(b, cx, form),
            None => indexing::gather(b, cx, *axis),
        },
        (Op::Scatter { reduction }, _) => indexing::scatter(b, cx, *reduction),
        (Op::Scan { reduction, axis }, _) => ordering::scan(b, cx, *reduction, *axis),
        (&Op::ArgExtreme { axis, greatest, last_of_ties }, _) => {
            ordering::arg_extreme(b, cx, axis, greatest, last_of_ties)
        }
        (&Op::TopK { k, greatest }, _) => ordering::top(b, cx, k, greatest),
        (op, _) => unreachable!("{op} becomes views and copies, not a kernel"),
    }
}
