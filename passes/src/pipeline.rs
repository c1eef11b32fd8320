//! The passes in their order.

use crate::narrow::calibrate::Batch;
use crate::program::Program;
use crate::{Budget, Narrowing, narrow, probes};
use crate::{Compiled, Options};
use crate::{
    assign_bags, choose_kernels, dead_bags, global_data, link, pack_weights, plan_memory, reuse_bags, schedule,
};
use crate::{
    choose_layouts, fold_constants, fuse, gpu, large_images, narrow_integers, recognize, simplify, sizes, split, swap,
    tile_signals,
};
use modelc_ir::{Error, Graph, Result, Value, ValueId, verify};
use modelc_loops::{Entry, Module};
use std::fmt::Display;

/// One of a module's functions. States and dimensions of one name are shared among them, and must be alike.
pub struct EntryPoint {
    /// Empty for a model that has just one.
    pub name: String,
    /// As in [`Entry`].
    pub is_default: bool,
    pub graph: Graph,
}

impl From<Graph> for EntryPoint {
    fn from(graph: Graph) -> Self {
        Self { name: String::new(), is_default: true, graph }
    }
}

type GraphPass = fn(Graph, &Options) -> Result<Graph>;
type ProgramPass = fn(&mut Program, &Options) -> Result<()>;

const GRAPH_PASSES: [(&str, GraphPass); 12] = [
    ("calibrate", |graph, options| narrow::calibrate::run(graph, &options.narrowing)),
    ("narrow-integers", |graph, _| narrow_integers::run(graph)),
    ("fold-constants", |graph, _| fold_constants::run(graph)),
    ("simplify", |graph, _| simplify::run(graph)),
    ("recognize", |graph, _| recognize::run(graph)),
    (NARROW_WEIGHTS, |graph, options| narrow::run(graph, &options.narrowing)),
    (FUSE, |graph, _| fuse::run(graph)),
    ("large-images", large_images::run),
    ("tile-signals", tile_signals::run),
    ("follow-sizes", |graph, _| sizes::follow::run(graph)),
    (SPLIT, |graph, options| split::run(graph, options.is_for_gpu())),
    ("choose-layouts", |graph, _| choose_layouts::run(graph)),
];
const NARROW_WEIGHTS: &str = "narrow-weights";
const FUSE: &str = "fuse";
const SPLIT: &str = "split";
/// Turns the graph into a program.
const ASSIGN_BAGS: &str = "assign-bags";
const PROGRAM_PASSES: [(&str, ProgramPass); 10] = [
    ("cut-blocks", sizes::blocks::run),
    ("schedule", schedule::run),
    ("reuse-bags", reuse_bags::run),
    ("swap", swap::run),
    ("choose-kernels", choose_kernels::run),
    ("pack-weights", pack_weights::run),
    ("fill-pages", swap::fill_pages),
    ("dead-bag-elimination", dead_bags::run),
    ("plan-memory", plan_memory::run),
    ("global-data-generation", global_data::run),
];

/// The GPU's kernels take any strides, so its weights are in their order before it chooses them.
const GPU_PROGRAM_PASSES: [(&str, ProgramPass); 6] = [
    ("reuse-bags", reuse_bags::run),
    ("pack-weights", gpu::pack_weights),
    ("choose-kernels", gpu::choose_kernels),
    ("dead-bag-elimination", dead_bags::run),
    ("plan-memory", gpu::plan_memory),
    ("global-data-generation", global_data::run),
];

pub fn pass_names() -> Vec<&'static str> {
    names_with(&PROGRAM_PASSES)
}

/// The names of the passes that made the module.
pub fn passes_for(module: &Module) -> Vec<&'static str> {
    names_with(if module.is_for_gpu() { &GPU_PROGRAM_PASSES } else { &PROGRAM_PASSES })
}

fn names_with(of_program: &[(&'static str, ProgramPass)]) -> Vec<&'static str> {
    let of_graph = GRAPH_PASSES.map(|(name, _)| name);
    of_graph.into_iter().chain([ASSIGN_BAGS]).chain(of_program.iter().map(|(name, _)| *name)).collect()
}

/// The model with the weights that `compile` would store, in a form that the interpreter still runs.
pub fn narrowed(mut graph: Graph, options: &Options) -> Result<Graph> {
    let (sizes, variants) = (std::mem::take(&mut graph.sizes), std::mem::take(&mut graph.variants));
    let variants = variants.into_iter().map(|variant| narrowed(variant, options)).collect::<Result<_>>()?;
    let mut passes = GRAPH_PASSES.into_iter().take_while(|(name, _)| *name != FUSE);
    let graph = passes.try_fold(graph, |graph, (_, pass)| pass(graph, options))?;
    Ok(Graph { sizes, variants, ..narrow::at_its_coarsest(graph, &options.narrowing) })
}

/// Gives `narrowing` the ranges, and the layers to keep for an rms error of at most `max_error` in every output.
pub fn calibrate(batches: &[Batch], narrowing: Narrowing, max_error: f64) -> Result<Narrowing> {
    let finish =
        |graph, narrowing: &Narrowing| narrowed(graph, &Options { narrowing: narrowing.clone(), ..Options::default() });
    narrow::calibrate::search(batches, narrowing, max_error, finish)
}

/// `dump` sees the IR after each pass.
pub fn compile(graph: Graph, options: &Options, dump: &mut dyn FnMut(&str, &dyn Display)) -> Result<Compiled> {
    compile_entries(vec![graph.into()], options, dump)
}

/// The trial, and the count of MACs, are for the first.
pub fn compile_entries(
    entries: Vec<EntryPoint>,
    options: &Options,
    dump: &mut dyn FnMut(&str, &dyn Display),
) -> Result<Compiled> {
    let fault = |pass: &str, error: Error| Error(format!("modelc has a fault in its pass {pass}: {error}"));
    // Passes may merge values that hold the same integers and stand for different numbers.
    let scales_of = |ports: fn(&Graph) -> &[ValueId]| {
        entries
            .iter()
            .flat_map(move |EntryPoint { graph, .. }| ports(graph).iter().map(|&port| only_scale(&graph[port])))
    };
    let scales: Vec<_> = scales_of(Graph::inputs).chain(scales_of(Graph::outputs)).collect();
    let streaming = entries[0].graph.streaming.clone();
    let (mut imported, mut lowered, mut probed) = (Vec::new(), Vec::new(), Vec::new());
    for (number, EntryPoint { name, is_default, mut graph }) in entries.into_iter().enumerate() {
        let variants = std::mem::take(&mut graph.variants);
        imported.extend([graph].into_iter().chain(variants).map(|graph| (number, graph)));
        lowered.push((Entry { name, is_default, ..Entry::default() }, Vec::new()));
    }
    if imported.len() > 1 && !options.probes.is_empty() {
        return Err(Error("layers are followed at one size of a list\n    help: pin it with --dim".into()));
    }
    let mut accuracy = options.narrowing.calibration.as_ref().map(|calibration| calibration.accuracy.clone());
    for (entry, mut graph) in imported {
        let sizes = std::mem::take(&mut graph.sizes);
        for (name, pass) in GRAPH_PASSES {
            let trial =
                options.narrowing.trial.as_ref().filter(|_| name == NARROW_WEIGHTS && entry == 0 && accuracy.is_none());
            let float = trial.map(|_| graph.clone());
            graph = pass(graph, options)?;
            if let Some((trial, float)) = trial.zip(float) {
                let narrowed = narrow::at_its_coarsest(graph.clone(), &options.narrowing);
                accuracy = trial.measure([float, narrowed].map(|graph| Graph { sizes: sizes.clone(), ..graph }));
            }
            if name == FUSE {
                probed = probes::attach(&mut graph, &options.probes);
            }
            if name == SPLIT {
                dump(name, &split::Phases { graph: &graph, has_gpu: options.is_for_gpu() })
            } else {
                dump(name, &graph)
            }
            if cfg!(debug_assertions) {
                verify(&graph).map_err(|error| fault(name, error))?;
            }
        }
        lowered[entry].1.push(Graph { sizes, ..graph });
    }
    let mut program = assign_bags::run(&lowered)?;
    drop(lowered);
    program.may_round_to_bf16 = options.narrowing.may_round_to_bf16;
    choose_kernels::mark_small_weights(&mut program, options);
    if options.memory.io_in_arena {
        program.move_ports_to_arena();
    }
    // Counted before threads come to compute some rows twice.
    let macs = program.sum(&|compute| compute.problem(&program).macs());
    dump(ASSIGN_BAGS, &program);
    for &(name, pass) in if options.is_for_gpu() { &GPU_PROGRAM_PASSES[..] } else { &PROGRAM_PASSES } {
        pass(&mut program, options)?;
        dump(name, &program);
        if cfg!(debug_assertions) {
            program.verify().map_err(|error| fault(name, error))?;
        }
    }
    let mut compiled = link::link(program, options, macs);
    compiled.module.streaming = streaming;
    let needed = options.memory.needed(&compiled.module);
    if let Some(Budget::Bytes(budget)) = options.memory.budget
        && needed > budget
    {
        return Err(Error(format!("it needs {needed} bytes of RAM, and the budget is {budget}")));
    }
    let ports = compiled.module.inputs.iter_mut().chain(&mut compiled.module.outputs);
    ports.zip(scales).for_each(|(port, scale)| port.quantization = scale);
    Ok(Compiled { probed, accuracy, ..compiled })
}

/// The scale and the zero point, if one usable pair holds for the whole tensor.
fn only_scale(value: &Value) -> Option<(f32, i32)> {
    let quantization = value.quantization.as_ref().filter(|_| value.ty.is_integer() && value.ty.bits() <= 32)?;
    match (&quantization.scales[..], &quantization.zero_points[..]) {
        (&[scale], &[zero_point]) if scale > 0.0 && scale.is_finite() => Some((scale, zero_point)),
        _ => None,
    }
}
