//! Shorthand for building modules by hand.

use modelc_ir::ElementType;
use modelc_loops::{Action, Address, Builder, Call, DataRange, Index, Isa, Kernel, KernelId, Module, Port, Space};

pub fn empty(isas: &[Isa]) -> Module {
    Module { isas: isas.to_vec(), threads: 1, ..Module::default() }
}

/// Appends to the constant array, with a zero byte after.
pub fn constant(module: &mut Module, bytes: &[u8]) -> DataRange {
    let offset = module.data.len();
    module.data.extend(bytes);
    module.data.resize((module.data.len() + 1).next_multiple_of(8), 0);
    DataRange { offset, bytes: bytes.len() }
}

pub fn dims(module: &mut Module, dims: &[usize]) -> DataRange {
    constant(module, &dims.iter().flat_map(|&dim| (dim as u32).to_le_bytes()).collect::<Vec<_>>())
}

pub fn port(module: &mut Module, name: &str, ty: ElementType, shape: &[usize]) -> Port {
    let (name_data, dims_data) = (constant(module, name.as_bytes()), dims(module, shape));
    Port { name: name.into(), ty, dims: shape.to_vec(), name_data, dims_data, quantization: None }
}

pub fn end_metadata(module: &mut Module) {
    module.metadata_bytes = module.data.len().next_multiple_of(Module::ALIGNMENT);
    module.data.resize(module.metadata_bytes, 0);
}

pub fn kernel(module: &mut Module, name: &str, isas: &[Isa], build: impl Fn(&mut Builder, Isa)) -> KernelId {
    let variant = |&isa| {
        let mut builder = Builder::default();
        build(&mut builder, isa);
        (isa, builder.finish())
    };
    let (about, variants) = (format!("The test's {name}."), isas.iter().map(variant).collect());
    module.kernels.push(Kernel { name: name.into(), about, variants, routines: Vec::new() });
    KernelId(module.kernels.len() - 1)
}

pub fn at(space: Space, offset: impl Into<Index>) -> Address {
    Address { space, offset: offset.into(), tensor: None }
}

pub fn call(kernel: KernelId, layer: &str, buffers: &[Address], indices: &[Index]) -> Action {
    let (buffers, indices, layers) = (buffers.to_vec(), indices.to_vec(), vec![layer.into()]);
    Action::Call(Call { kernel, buffers, indices, layers, macs: 0, executed_macs: 0, bytes_moved: 0 })
}
