//! Resolves a finished program to the module that printers take: views become addresses, steps become actions.

use crate::outline::outline;
use crate::program::{self, BagId, Compute, Home, Program, Step, View};
use crate::{Accuracy, Chosen, DataEntry, Narrowed, Options};
use modelc_ir::{Attribute, Dimension, Extern, Op, Origin, Role};
use modelc_loops::{
    Action, Address, Call, ExternAttribute, ExternCall, ExternTensor, Index, Isa, Kernel, KernelId, Module,
    NamedTensor, OutputSize, Port, RunTimeDim, Sizes, Space, Swap, Transfer, Trips,
};
use std::collections::HashMap;

pub struct Compiled {
    pub module: Module,
    /// The most bytes of tensors that are alive at one step.
    pub arena_lower_bound_bytes: usize,
    /// The same for a separate scratch buffer.
    pub scratch_lower_bound_bytes: usize,
    /// A branch counts as its larger side, and a loop whose trips are not fixed as one trip.
    pub macs: u64,
    /// Fewer where an algorithm saves some, as Winograd's does.
    pub executed_macs: u64,
    pub data: Vec<DataEntry>,
    pub anatomy: crate::Anatomy,
    /// The pages and tables of the swap file, with their offsets after its header.
    pub pages: Vec<DataEntry>,
    /// The name, policy and size of each bag that is spilled.
    pub spilled: Vec<(String, &'static str, usize)>,
    pub narrowed: Narrowed,
    /// If calibration measured it, or the options have a trial.
    pub accuracy: Option<Accuracy>,
    /// The layer of each output that is a probe.
    pub probed: Vec<Origin>,
    /// One for each of the module's kernels. None for those that no generator made.
    pub chosen: Vec<Option<Chosen>>,
}

struct Linker<'a> {
    program: &'a Program,
    kernels: Vec<(Kernel, Option<Chosen>)>,
    /// For each kernel of the cache that is called, its number in the module. None stands for the trip counter's.
    numbers: HashMap<Option<KernelId>, KernelId>,
    externs: &'a [String],
    tensors: Vec<NamedTensor>,
    tensor_numbers: HashMap<BagId, usize>,
}

pub fn link(program: Program, options: &Options, macs: u64) -> Compiled {
    let (outline, anatomy) = (outline(&program, options), crate::anatomy::of(&program));
    let (kernels, numbers, tensors, tensor_numbers) = Default::default();
    let mut linker = Linker { program: &program, kernels, numbers, externs: &outline.externs, tensors, tensor_numbers };
    let (mut run, reset) = (linker.actions(&program.run), linker.actions(&program.reset));
    let Linker { kernels, tensors, .. } = linker;
    let (kernels, chosen): (Vec<_>, _) = kernels.into_iter().unzip();
    let port = |program::Port { name, view }: &program::Port| Port {
        name: name.clone(),
        ty: view.ty,
        dims: view.at.dims.clone(),
        name_data: program.data.text(name.as_bytes()),
        dims_data: program.data.dims(&view.at.dims),
        quantization: None,
    };
    let (inputs, outputs) = (program.inputs.iter().map(port).collect(), program.outputs.iter().map(port).collect());
    let states = program.states.iter().map(|state| (port(state), program.plan.offsets[&state.view.bag])).collect();
    let executed_macs = program.sum(&|compute| {
        let entry = &program.kernels[compute.kernel.expect("kernels are chosen")];
        entry.problem.executed_macs(entry.choice.algorithm)
    });
    let offset = |port: &program::Port| program.plan.offsets[&port.view.bag];
    let ports = program.inputs.iter().chain(&program.outputs);
    let port_offsets = options.memory.io_in_arena.then(|| ports.map(offset).collect());
    let sizes = sizes(&program);
    let (mut counters, swapped) = (program.counters, program.swapped);
    let swap = outline.swap.as_ref().map(|outline| {
        crate::swap::roll_pieces(&mut run, &mut counters);
        Swap { pages: swapped.file.bytes, spill_bytes: swapped.spill_bytes, states: swapped.states, ..*outline }
    });
    let module = Module {
        isas: with_extensions(&options.isas, &kernels),
        swap,
        sizes,
        kernels,
        reset,
        run,
        counters,
        tensors,
        inputs,
        outputs,
        entries: program.entries,
        states,
        port_offsets,
        data: program.data.bytes,
        metadata_bytes: program.data.metadata_bytes,
        ..outline
    };
    Compiled {
        module,
        arena_lower_bound_bytes: program.plan.lower_bound_bytes,
        scratch_lower_bound_bytes: program.plan.scratch.map_or(0, |scratch| scratch.lower_bound_bytes),
        macs,
        executed_macs,
        data: program.data.entries,
        anatomy,
        pages: swapped.file.entries,
        spilled: swapped.spilled,
        narrowed: program.narrowed,
        probed: Vec::new(),
        accuracy: None,
        chosen,
    }
}

/// Puts before each instruction set those of its extensions that a kernel uses.
fn with_extensions(isas: &[Isa], kernels: &[Kernel]) -> Vec<Isa> {
    let is_used = |isa: &Isa| kernels.iter().flat_map(|kernel| &kernel.variants).any(|(own, _)| own == isa);
    isas.iter().flat_map(|&isa| isa.extensions().filter(is_used).chain([isa])).collect()
}

fn sizes(program: &Program) -> Sizes {
    let (sizes, dimensions) = (&program.sizes, &program.sizes.declared.dimensions);
    let Some(bag) = sizes.bag else { return Sizes::default() };
    let offset = |slot: usize| program.plan.offsets[&bag] + slot * size_of::<i64>();
    let dim = |(slot, dimension): (usize, &Dimension)| {
        let (symbol, next) = (&dimension.symbol, sizes.carried.get(&dimension.symbol));
        RunTimeDim {
            dimension: dimension.clone(),
            name_data: program.data.text(symbol.name.as_bytes()),
            first: if next.is_some() { symbol.least } else { symbol.most },
            follows_state: next.is_some_and(|next| next.as_symbol().as_ref() != Some(symbol)),
            offset: offset(slot),
        }
    };
    let output = |(slot, &(output, axis))| OutputSize { output, axis, offset: offset(slot) };
    Sizes {
        dims: dimensions.iter().enumerate().map(dim).collect(),
        inputs: sizes.inputs.clone(),
        outputs: (dimensions.len()..).zip(&sizes.outputs).map(output).collect(),
        entry: (!program.entries.is_empty()).then(|| offset(dimensions.len() + sizes.outputs.len())),
    }
}

/// Each operand and result counts once, but a table only for the rows that its indices name.
fn bytes_moved(compute: &Compute) -> usize {
    let distinct = |view: &View| view.at.len().min(view.at.span().len()) * view.ty.bytes();
    let whole: usize = compute.inputs.iter().chain(&compute.extras).chain(&compute.outputs).map(distinct).sum();
    let (table, rows) = match compute.op {
        Op::Gather { .. } => (&compute.inputs[0], &compute.outputs[0]),
        Op::Scatter { .. } => (&compute.outputs[0], &compute.inputs[1]),
        _ => return whole,
    };
    whole - distinct(table).saturating_sub(rows.at.len() * table.ty.bytes())
}

impl Linker<'_> {
    fn address(&mut self, view: &View) -> Address {
        self.address_in_layers(view, &Origin::default())
    }

    /// A tensor that the model does not name takes its name from the layers that first use it.
    fn address_in_layers(&mut self, view: &View, layers: &Origin) -> Address {
        let bag = &self.program.bags[&view.bag];
        let (space, base) = match bag.home {
            Home::Arena | Home::Constant(_) => self.program.place(view.bag).expect("it was placed"),
            Home::Input(number) => (Space::Input(number), 0),
            Home::Output(number) => (Space::Output(number), 0),
        };
        let number = || {
            let is_unnamed = bag.name.is_empty() || bag.name.contains('#');
            let name = match (bag.role, space, layers.0.first().zip(layers.0.last()).filter(|_| is_unnamed)) {
                (Role::Workspace, ..) => format!("{} workspace", bag.name),
                (_, Space::Data, Some((first, _))) => format!("{first} constant"),
                (.., Some((_, last))) => format!("{last} out"),
                (.., None) => bag.name.clone(),
            };
            self.tensors.push(NamedTensor { name, space, offset: base, bytes: bag.bytes });
            self.tensors.len() - 1
        };
        let is_callers = matches!(space, Space::Input(_) | Space::Output(_));
        let tensor = (!is_callers).then(|| *self.tensor_numbers.entry(view.bag).or_insert_with(number));
        let offset = if view.at.is_empty() { base.into() } else { view.start() * view.ty.bytes() + base };
        Address { space, offset, tensor }
    }

    fn kernel(&mut self, cached: Option<KernelId>) -> KernelId {
        *self.numbers.entry(cached).or_insert_with(|| {
            self.kernels.push(match cached.map(|id| self.program.kernels[id].clone()) {
                Some(entry) => (entry.kernel, Some(Chosen { problem: entry.problem, choice: entry.choice })),
                None => {
                    let (name, about) = ("trip_number".into(), "The number of a loop's trip, as a tensor".into());
                    let variants = vec![(Isa::Portable, modelc_kernels::trip_number())];
                    (Kernel { name, about, variants, routines: Vec::new() }, None)
                }
            });
            KernelId(self.kernels.len() - 1)
        })
    }

    fn actions(&mut self, steps: &[Step]) -> Vec<Action> {
        steps.iter().filter(|step| !matches!(step, Step::Release(_))).map(|step| self.action(step)).collect()
    }

    fn action(&mut self, step: &Step) -> Action {
        match step {
            Step::Compute(compute) => Action::Call(self.call(compute)),
            Step::Count { counter, to } => Action::Call(Call {
                kernel: self.kernel(None),
                buffers: vec![self.address(to)],
                indices: vec![Index::var(*counter)],
                layers: Vec::new(),
                macs: 0,
                executed_macs: 0,
                bytes_moved: to.bytes() as u64,
            }),
            Step::Transfer(transfer) => Action::Transfer(Transfer {
                kind: transfer.kind.placed(|view| self.address(view)),
                offset: transfer.offset.into(),
                bytes: transfer.bytes,
                memory: self.address(&transfer.memory),
                layers: transfer.origin.0.iter().map(|name| name.to_string()).collect(),
            }),
            Step::Release(_) => unreachable!("it only ends a lifetime"),
            Step::Size(action) => Action::Size(action.placed(|view| self.address(view))),
            Step::Extern { call, inputs, outputs } => Action::Extern(self.extern_call(call, inputs, outputs)),
            Step::If { condition, yes, no } => {
                Action::If { condition: self.address(condition), yes: self.actions(yes), no: self.actions(no) }
            }
            Step::Loop { counter, trips, while_true, body } => Action::Repeat {
                counter: *counter,
                trips: match trips {
                    program::Trips::Fixed(trips) => Trips::Fixed(*trips),
                    program::Trips::At(view) => Trips::At(self.address(view)),
                    program::Trips::Counted(count) => Trips::Counted(count.clone()),
                    program::Trips::If(comparisons) => Trips::If(comparisons.clone()),
                },
                while_true: while_true.as_ref().map(|view| self.address(view)),
                body: self.actions(body),
            },
            Step::Parallel(parts) => Action::Parallel(parts.iter().map(|part| self.actions(part)).collect()),
        }
    }

    fn call(&mut self, compute: &Compute) -> Call {
        let entry = &self.program.kernels[compute.kernel.expect("kernels are chosen")];
        let per_call = |whole: u64| (whole as f64 * compute.share).round() as u64;
        Call {
            kernel: self.kernel(compute.kernel),
            buffers: compute.arguments().map(|view| self.address_in_layers(view, &compute.origin)).collect(),
            indices: compute
                .band
                .iter()
                .flat_map(|band| [band.start.clone(), band.end.clone()])
                .chain(compute.sizes())
                .collect(),
            layers: compute.origin.0.iter().map(|name| name.to_string()).collect(),
            macs: per_call(entry.problem.macs()),
            executed_macs: per_call(entry.problem.executed_macs(entry.choice.algorithm)),
            bytes_moved: per_call(bytes_moved(compute) as u64),
        }
    }

    fn extern_call(&mut self, call: &Extern, inputs: &[View], outputs: &[View]) -> ExternCall {
        let data = &self.program.data;
        let operator = self.externs.iter().take_while(|known| **known != call.operator).count();
        let mut tensor = |(number, view): (usize, &View)| ExternTensor {
            address: self.address(view),
            ty: view.ty,
            dims: view.at.dims.clone(),
            dims_data: data.dims(&view.at.dims),
            quantization: call.quantizations[number].as_ref().map(|(scales, zero_points, axis)| {
                (data.values(scales.bytes()), data.values(zero_points.bytes()), *axis)
            }),
        };
        let attribute = |(name, attribute): &(String, Attribute)| {
            let (ty, dims_data, value_data) = match attribute {
                Attribute::Tensor(tensor) => (Some(tensor.ty()), data.dims(tensor.dims()), data.values(tensor.bytes())),
                Attribute::Text(text) => (None, data.dims(&[text.len()]), data.text(text)),
            };
            ExternAttribute { name_data: data.text(name.as_bytes()), ty, dims_data, value_data }
        };
        ExternCall {
            operator,
            node: call.node.clone(),
            node_data: data.text(call.node.as_bytes()),
            attributes: call.attributes.iter().map(attribute).collect(),
            inputs: (0..).zip(inputs).map(&mut tensor).collect(),
            outputs: (inputs.len()..).zip(outputs).map(tensor).collect(),
        }
    }
}
