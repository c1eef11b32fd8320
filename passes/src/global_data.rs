//! Packs names, dims and weights into one constant array, aligned and without repeats, and records each offset.

use crate::Options;
use crate::program::{BagId, DataEntry, GlobalData, Home, Program, Step};
use modelc_ir::{Attribute, Error, Lineage, Result, Tensor};
use modelc_loops::{DataRange, Module};

fn sample(contents: &[u8]) -> (usize, Vec<u8>) {
    (contents.len(), contents.iter().step_by((contents.len() / 128) | 1).copied().collect())
}

fn terminated(text: &[u8]) -> Vec<u8> {
    [text, &[0]].concat()
}

fn dims_bytes(dims: &[usize]) -> Vec<u8> {
    dims.iter().flat_map(|&dim| (dim as u32).to_le_bytes()).collect()
}

/// Enough for any element that the contents can hold, and a cache line for what fills one.
fn alignment(bytes: usize, options: &Options) -> usize {
    bytes.next_power_of_two().clamp(8, if options.is_for_gpu() { crate::gpu::LINE_BYTES } else { Module::ALIGNMENT })
}

impl GlobalData {
    fn find(&self, contents: &[u8], alignment: usize, lineage: Option<Lineage>) -> Option<usize> {
        let holds = |offset: &usize| offset.is_multiple_of(alignment) && self.bytes[*offset..].starts_with(contents);
        self.stored.get(&(lineage, sample(contents)))?.iter().copied().find(holds)
    }

    pub(crate) fn add(&mut self, name: &str, kind: &'static str, contents: &[u8], alignment: usize) -> usize {
        self.append(name, kind, alignment, None, |bytes| bytes.extend_from_slice(contents))
    }

    /// Weights are computed straight into the array, which is then their only copy. A repeat is taken back.
    fn append(
        &mut self,
        name: &str,
        kind: &'static str,
        alignment: usize,
        lineage: Option<Lineage>,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> usize {
        let (before, start) = (self.bytes.len(), self.bytes.len().next_multiple_of(alignment));
        self.bytes.resize(start, 0);
        write(&mut self.bytes);
        let (bytes, known) = (self.bytes.len() - start, self.find(&self.bytes[start..], alignment, lineage));
        match known {
            Some(_) => self.bytes.truncate(before),
            None => self.stored.entry((lineage, sample(&self.bytes[start..]))).or_default().push(start),
        }
        self.entries.push(DataEntry { name: name.into(), kind, offset: known.unwrap_or(start), bytes });
        known.unwrap_or(start)
    }

    fn add_weight(&mut self, name: &str, weight: &Tensor, options: &Options) -> usize {
        let alignment = alignment(weight.len() * weight.ty().bytes(), options);
        // The first axis of packed weights is the only one that can be cut cheaply.
        let pieces = |bytes: &mut Vec<u8>| match weight.dims() {
            [] => bytes.extend_from_slice(weight.bytes()),
            _ => weight.cuts(0, 1).for_each(|rows| bytes.extend_from_slice(weight.along(0, rows).bytes())),
        };
        self.append(name, "weight", alignment, weight.lineage(), pieces)
    }

    fn add_name(&mut self, name: &str) {
        self.add(name, "name", &terminated(name.as_bytes()), 1);
    }

    fn add_dims(&mut self, name: &str, dims: &[usize]) -> Result<()> {
        if dims.iter().any(|&dim| u32::try_from(dim).is_err()) {
            return Err(Error(format!("{name:?} has a dimension that does not fit 32 bits: {dims:?}")));
        }
        self.add(name, "dims", &dims_bytes(dims), 4);
        Ok(())
    }

    fn add_extern_calls(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            if let Step::Extern { call, inputs, outputs } = step {
                self.add_name(&call.node);
                inputs.iter().chain(outputs).try_for_each(|view| self.add_dims(&call.node, &view.at.dims))?;
                for (scales, zero_points, _) in call.quantizations.iter().flatten() {
                    self.add(&call.node, "quantization", scales.bytes(), 8);
                    self.add(&call.node, "quantization", zero_points.bytes(), 8);
                }
                for (name, attribute) in &call.attributes {
                    self.add_name(name);
                    let (dims, contents) = match attribute {
                        Attribute::Tensor(tensor) => (tensor.dims().to_vec(), tensor.bytes().to_vec()),
                        Attribute::Text(text) => (vec![text.len()], terminated(text)),
                    };
                    self.add_dims(name, &dims)?;
                    self.add(name, "attribute", &contents, 8);
                }
            }
            step.sequences().into_iter().try_for_each(|inner| self.add_extern_calls(inner))?;
        }
        Ok(())
    }

    fn range(&self, contents: &[u8], alignment: usize) -> DataRange {
        DataRange {
            offset: self.find(contents, alignment, None).expect("all metadata was added"),
            bytes: contents.len(),
        }
    }

    /// Without its closing zero.
    pub fn text(&self, text: &[u8]) -> DataRange {
        DataRange { bytes: text.len(), ..self.range(&terminated(text), 1) }
    }

    pub fn dims(&self, dims: &[usize]) -> DataRange {
        self.range(&dims_bytes(dims), 4)
    }

    pub fn values(&self, contents: &[u8]) -> DataRange {
        self.range(contents, 8)
    }
}

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    let mut data = GlobalData::default();
    for port in program.inputs.iter().chain(&program.outputs).chain(&program.states) {
        data.add_name(&port.name);
        data.add_dims(&port.name, &port.view.at.dims)?;
    }
    program.sizes.declared.dimensions.iter().for_each(|dimension| data.add_name(&dimension.symbol.name));
    data.add_extern_calls(&program.run)?;
    data.metadata_bytes = data.bytes.len().next_multiple_of(Module::ALIGNMENT);
    data.bytes.resize(data.metadata_bytes, 0);
    // The metadata may stay in the source while the weights go to a file, so the two share nothing.
    let metadata = std::mem::take(&mut data.stored);
    let constants = program.bags.values().filter(|bag| matches!(bag.home, Home::Constant(_)));
    data.bytes.reserve_exact(constants.map(|bag| bag.bytes + Module::ALIGNMENT).sum());
    for id in in_order_of_use(program) {
        if let (Home::Constant(tensor), false) = (&program.bags[&id].home, data.offsets.contains_key(&id)) {
            assert!(!tensor.is_empty() || program.bags[&id].bytes == 0, "{id} was forgotten, and is still read");
            let offset = data.add_weight(&program.bags[&id].name, tensor, options);
            data.offsets.insert(id, offset);
            program.forget_contents(id);
        }
    }
    data.stored = metadata;
    program.data = data;
    Ok(())
}

/// A run then reads its weights as one stream, and fetching past the end of one layer's brings the next's.
fn in_order_of_use(program: &Program) -> Vec<BagId> {
    let mut bags = Vec::new();
    program.run.iter().chain(&program.reset).for_each(|step| step.views(&mut |view, _| bags.push(view.bag)));
    bags
}
