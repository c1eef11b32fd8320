//! Reads a GGUF file as the Hugging Face folder that it was converted from.

mod architecture;
mod blocks;
mod container;
mod vocabulary;

use crate::config::Config;
use crate::folder::map;
use crate::{Result, Store};
use architecture::Architecture;
use blocks::Type;
use bytes::Bytes;
use container::{Container, Entry, damaged};
use modelc_ir::Tensor;
use std::collections::BTreeMap;
use std::path::Path;

/// Keys that say where a file came from.
const HARMLESS: &str = "general.* quantize.* split.* mradermacher.*";

pub(crate) fn read(path: &Path) -> Result<Store> {
    let Container { metadata, entries, data } = Container::parse(&map(path).map_err(|error| error.to_string())?)?;
    if let Some(count @ 2..) = metadata["split.count"].as_u64() {
        return Err(format!(
            "it is one of {count} parts of a model\n  \
             help: join them with `llama-gguf-split --merge FIRST_PART WHOLE.gguf`"
        ));
    }
    let keys = Config::new("its metadata", &metadata);
    keys.require("general.type", "model")?;
    let architecture = Architecture::read(&keys)?;
    let mut store = Store { files: vec![path.into()], ..Store::default() };
    store.tensors = tensors(&entries, &data, &architecture)?;
    store.asks_for_bytes =
        store.tensors.values().any(|tensor| tensor.narrow().is_some_and(|narrow| narrow.bits() <= 8));
    if store.asks_for_bytes {
        keys.require("general.quantization_version", 2)?;
    }
    store.config = architecture.config(&mut store.tensors)?;
    vocabulary::read(&keys, &mut store)?;
    keys.ignore(HARMLESS);
    keys.finish().map(|()| store)
}

fn tensors(entries: &[Entry], data: &Bytes, architecture: &Architecture) -> Result<BTreeMap<String, Tensor>> {
    let (mut tensors, mut unclaimed) = (BTreeMap::new(), data.len());
    for Entry { name, dims, ty, offset } in entries {
        let (ty, own_name) = (Type::of(*ty, name)?, architecture.tensor_name(name)?);
        let ([rows, width], is_vector) = match dims[..] {
            [width] if width > 0 => ([1, width], true),
            [rows, width] if rows > 0 && width > 0 => ([rows, width], false),
            _ => return Err(damaged(format!("the tensor {name:?} is {dims:?}, which is no vector or matrix"))),
        };
        let row_bytes =
            ty.row_bytes(width).ok_or_else(|| damaged(format!("the rows of {name:?} are not whole blocks")))?;
        let len = rows.saturating_mul(row_bytes);
        if offset.saturating_add(len) > data.len() {
            return Err(damaged(format!("it ends before the tensor {name:?} does")));
        }
        unclaimed = unclaimed.checked_sub(len).ok_or_else(|| damaged("its tensors overlap"))?;
        let (bytes, head) = (data.slice(*offset..offset + len), architecture.paired_head(&own_name));
        let tensor = if is_vector {
            let floats = ty.matrix([1, width], bytes, name)?.plain();
            let floats = unpaired(floats.bytes().clone(), size_of::<f32>(), head);
            architecture
                .vector(&own_name, Tensor::from_bytes(modelc_ir::ElementType::F32, [width], floats).map_err(damaged)?)
        } else {
            ty.matrix([rows, width], unpaired(bytes, row_bytes, head), name)?
        };
        if tensors.insert(own_name, tensor).is_some() {
            return Err(damaged(format!("the tensor {name:?} is there twice")));
        }
    }
    Ok(tensors)
}

/// llama.cpp rotates neighbouring rows of a head where transformers rotates its two halves, so the even rows go first.
fn unpaired(rows: Bytes, row_bytes: usize, head: Option<usize>) -> Bytes {
    let Some(head) = head else { return rows };
    let heads = rows.chunks(row_bytes.saturating_mul(head));
    let halves = heads.flat_map(|head| [0, 1].map(|first| head.chunks(row_bytes).skip(first).step_by(2)));
    Vec::from_iter(halves.flatten()).concat().into()
}
