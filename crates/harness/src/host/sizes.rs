//! Models with sizes that are left to run time. The host program sees one more input and one more output, both of
//! `u32`s: the size of each dimension and then the bytes of each input, and each size that the run reports.
//! A streaming model has them too: the input ends with the steps of a flush, and the output with what that gave.
//!
//! All buffers hold their bounds. An input lies at the end of its buffer, where a read beyond it is caught.

use super::{POISON, port_bytes};
use crate::Failure;
use modelc_ir::{ElementType, Tensor};
use modelc_loops::{DataRange, Module, Port, Sizes};

/// In place of a size that the run finds as the last one left it, and of the steps of a run that is no flush.
const UNCHANGED: u32 = u32::MAX;

pub fn has_words(module: &Module) -> bool {
    !module.sizes.is_empty() || module.streaming.is_some()
}

/// The inputs and the outputs that the host program sees.
pub fn ports(module: &Module) -> [Vec<Port>; 2] {
    let (sizes, nowhere) = (&module.sizes, DataRange { offset: 0, bytes: 0 });
    let [steps, flushed] = module.streaming.as_ref().map_or([0, 0], |_| [1, 1 + module.outputs.len()]);
    let lens = [sizes.dims.len() + module.inputs.len() + steps, sizes.outputs.len() + flushed];
    [(&module.inputs, lens[0]), (&module.outputs, lens[1])].map(|(ports, len)| {
        let (name, ty) = ("sizes".into(), ElementType::U32);
        let more = Port { name, ty, dims: vec![len], name_data: nowhere, dims_data: nowhere, quantization: None };
        ports.iter().cloned().chain(has_words(module).then_some(more)).collect()
    })
}

/// Defines `NAME_invoke_sized`.
pub fn c_invoke(name: &str, module: &Module) -> String {
    let (inputs, dims) = (module.inputs.len(), module.sizes.dims.len());
    let mut text = format!(
        "static int {name}_invoke_sized(void *arena, const void *const *inputs, void *const *outputs) {{\n\
         const uint32_t *given = inputs[{inputs}];\nuint32_t *reported = outputs[{}];\n\
         const void *own[{inputs} + 1] = {{0}};\nint status = 0;\n(void)given;\n(void)reported;\n",
        module.outputs.len()
    );
    for n in 0..dims {
        text += &format!(
            "if (!status && given[{n}] != {UNCHANGED}u) status = {name}_set_dim(arena, {name}_dim_name({n}), given[{n}]);\n"
        );
    }
    for (n, port) in module.inputs.iter().enumerate() {
        text += &format!("own[{n}] = (const char *)inputs[{n}] + ({} - given[{}]);\n", port_bytes(port), dims + n);
    }
    if module.streaming.is_some() {
        let (steps, first, outputs) = (dims + inputs, module.sizes.outputs.len(), module.outputs.len());
        let ports = (0..inputs).map(|n| format!("own[{n}], ")).chain((0..outputs).map(|n| format!("outputs[{n}], ")));
        text += &format!(
            "if (!status && given[{steps}] != {UNCHANGED}u) {{\n{name}_flushed flushed = {{{{0}}, 0}};\n\
             status = {name}_flush(arena, given[{steps}], {}&flushed);\nreported[{first}] = (uint32_t)flushed.is_last;\n\
             for (int n = 0; n < {outputs}; n++) reported[{first} + 1 + n] = (uint32_t)flushed.steps[n];\n}} else ",
            ports.collect::<String>()
        );
    }
    text += &format!("if (!status) status = {name}_invoke(arena, own, outputs);\n");
    for (n, size) in module.sizes.outputs.iter().enumerate() {
        text += &format!("reported[{n}] = (uint32_t){name}_output_size(arena, {}, {});\n", size.output, size.axis);
    }
    text + "return status;\n}\n"
}

/// What comes before the call of `run`, its inputs, and what comes after it.
pub fn rust_call(name: &str, module: &Module) -> (String, Vec<String>, String) {
    let dims = module.sizes.dims.len();
    let mut before = format!("let _given: &[u32] = _inputs[{}].elements();\n", module.inputs.len());
    for n in 0..dims {
        before += &format!(
            "if _given[{n}] != {UNCHANGED} {{
                model.set_dim({name}::DIMS[{n}].name, _given[{n}] as usize).unwrap_or_else(|error| fail(error.code(), &error));
            }}\n"
        );
    }
    let input = |(n, port): (usize, &Port)| {
        format!(
            "&_inputs[{n}].elements()[({} - _given[{}] as usize) / {}..]",
            port_bytes(port),
            dims + n,
            port.ty.bytes()
        )
    };
    let reports: String = module
        .sizes
        .outputs
        .iter()
        .map(|size| format!("model.output_size({}, {}) as u32,", size.output, size.axis))
        .collect();
    let (words, count) = (module.outputs.len(), module.sizes.outputs.len());
    let after = format!("output{words}.elements_mut::<u32>()[..{count}].copy_from_slice(&[{reports}]);");
    (before, module.inputs.iter().enumerate().map(input).collect(), after)
}

/// The call itself, as a `Result`.
pub fn rust_run(module: &Module, arguments: &str) -> String {
    if module.streaming.is_none() {
        return format!("model.run({arguments})");
    }
    let (steps, first) = (module.sizes.dims.len() + module.inputs.len(), module.sizes.outputs.len());
    format!(
        "match _given[{steps}] {{
            {UNCHANGED} => model.run({arguments}),
            steps => model.flush(steps as usize, {arguments}).map(|flushed| {{
                let given = [flushed.is_last.into()].into_iter().chain(flushed.steps.map(|steps| steps as u32));
                output{}.elements_mut::<u32>()[{first}..].iter_mut().zip(given).for_each(|(word, own)| *word = own);
            }}),
        }}",
        module.outputs.len()
    )
}

/// A frame of the model's inputs, as the host program takes it. The first frame finds the states fresh.
pub fn request(
    sizes: &Sizes,
    ports: &[Port],
    frame: &[Tensor],
    is_first: bool,
    last_steps: Option<usize>,
) -> Result<Vec<Tensor>, Failure> {
    let mut words = Vec::new();
    let mut wanted: Vec<_> = ports.iter().map(|port| port.dims.clone()).collect();
    for dim in &sizes.dims {
        let place = |(name, axis): &(String, usize)| {
            Some((ports[..frame.len()].iter().position(|port| port.name == *name)?, *axis))
        };
        let axes: Vec<_> = dim.dimension.axes.iter().filter_map(place).collect();
        let size = axes.first().and_then(|&(input, axis)| frame[input].dims().get(axis).copied());
        axes.iter().for_each(|&(input, axis)| wanted[input][axis] = size.unwrap_or(0));
        let (symbol, list) = (&dim.dimension.symbol, &dim.dimension.list);
        if let Some(size) =
            size.filter(|size| !(symbol.least..=symbol.most).contains(size) || !list.is_empty() && !list.contains(size))
        {
            return Err(Failure::Refused(format!("the model was not built for {}={size}", symbol.name)));
        }
        words.push(size.or(is_first.then_some(dim.first)).map_or(UNCHANGED, |size| size as u32));
    }
    let mut request = Vec::new();
    for ((port, dims), given) in ports.iter().zip(wanted).zip(frame) {
        let spare = port_bytes(port)
            .checked_sub(given.bytes().len())
            .filter(|_| (port.ty, &dims[..]) == (given.ty(), given.dims()));
        let misfit = || {
            Failure::Refused(format!(
                "input {:?} is {}{dims:?}, not {}{:?}",
                port.name,
                port.ty,
                given.ty(),
                given.dims()
            ))
        };
        let bytes = [&vec![u8::MAX; spare.ok_or_else(misfit)?], &given.bytes()[..]].concat();
        request.push(Tensor::from_bytes(port.ty, port.dims.clone(), bytes).expect("the port's size"));
        words.push(given.bytes().len() as u32);
    }
    words.resize(ports[frame.len()].dims[0], last_steps.map_or(UNCHANGED, |steps| steps as u32));
    request.push(Tensor::new([words.len()], words));
    Ok(request)
}

/// The model's outputs at the sizes that it reported, and the words after those.
pub fn outputs(sizes: &Sizes, mut results: Vec<Tensor>) -> Result<(Vec<Tensor>, Vec<u32>), Failure> {
    let reported = results.pop().expect("the sizes come last").to_vec::<u32>();
    let trimmed = |(number, whole): (usize, Tensor)| {
        let mut dims = whole.dims().to_vec();
        let own = sizes.outputs.iter().zip(&reported).filter(|(size, _)| size.output == number);
        own.for_each(|(size, &len)| dims[size.axis] = len as usize);
        let bytes = dims.iter().product::<usize>() * whole.ty().bytes();
        let is_untouched = |rest: &[u8]| whole.ty() == ElementType::Bool || rest.iter().all(|&byte| byte == POISON);
        if !whole.bytes().get(bytes..).is_some_and(is_untouched) {
            return Err(Failure::Crashed(format!("the generated code wrote past the {dims:?} of output {number}")));
        }
        Ok(Tensor::from_bytes(whole.ty(), dims, whole.bytes().slice(..bytes)).expect("the bytes were counted"))
    };
    let outputs = results.into_iter().enumerate().map(trimmed).collect::<Result<_, _>>()?;
    Ok((outputs, reported[sizes.outputs.len()..].into()))
}
