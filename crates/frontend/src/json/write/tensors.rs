//! Tensors in a written net.json: a small one stands in the text, and the others in one safetensors file.

use super::{field, list, object, quoted};
use modelc_ir::{Scalar, Tensor};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Read};

/// Shapes, axes and the like are worth reading.
const MOST_WRITTEN_ELEMENTS: usize = 8;
const RESERVED_KEY: &str = "__metadata__";

pub(super) struct Archive {
    file: String,
    tensors: BTreeMap<String, Tensor>,
}

/// It reads back as the same value.
pub(super) fn number(value: Scalar) -> String {
    match value.to_f64() {
        float if float.is_finite() => value.to_string(),
        float => quoted(&float.to_string().to_lowercase()),
    }
}

impl Archive {
    pub fn new(file: &str) -> Self {
        Self { file: file.into(), tensors: BTreeMap::new() }
    }

    /// The object that stands for a tensor. `implied_key` is the one that a reader takes if it gives none.
    pub fn describe(&mut self, name: &str, implied_key: Option<&str>, tensor: &Tensor) -> String {
        let mut fields = vec![
            field("type", quoted(tensor.ty().name())),
            field("shape", list(tensor.dims().iter().map(usize::to_string))),
        ];
        if tensor.len() <= MOST_WRITTEN_ELEMENTS {
            fields.push(field("values", list(tensor.iter().map(number))));
            return object(fields);
        }
        let mut keys = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}#{number}")));
        let key = keys.find(|key| key != RESERVED_KEY && self.tensors.get(key).is_none_or(|known| known == tensor));
        let key = key.expect("there is no end to the keys");
        fields.push(field("file", quoted(&self.file)));
        fields.extend((implied_key != Some(&key)).then(|| field("key", quoted(&key))));
        self.tensors.insert(key, tensor.clone());
        object(fields)
    }

    /// Wide types come first, so that every tensor is aligned.
    pub fn finish(self) -> Option<Vec<u8>> {
        let mut tensors = Vec::from_iter(self.tensors);
        tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.ty().bytes()));
        let (mut index, mut end) = (BTreeMap::new(), 0);
        for (key, tensor) in &tensors {
            let offsets = [end, end + tensor.bytes().len()];
            let dtype = tensor.ty().name().to_uppercase();
            index.insert(key, entry(&json!(offsets), &json!(dtype), &json!(tensor.dims())));
            end = offsets[1];
        }
        let mut index = serde_json::to_vec(&index).expect("keys are text");
        index.resize(index.len().next_multiple_of(size_of::<u64>()), b' ');
        let len = (index.len() as u64).to_le_bytes();
        let parts = [&len[..], &index].into_iter().chain(tensors.iter().map(|(_, tensor)| &tensor.bytes()[..]));
        (!tensors.is_empty()).then(|| parts.collect::<Vec<_>>().concat())
    }
}

/// The keys are in the alphabet's order, so the text is the same whether or not `serde_json` sorts them.
fn entry(offsets: &Value, dtype: &Value, shape: &Value) -> Value {
    json!({"data_offsets": offsets, "dtype": dtype, "shape": shape})
}

/// Whether `convert` wrote this file. Other writers order an entry's keys otherwise, or put blanks between them.
pub fn is_own_safetensors(mut file: impl Read) -> io::Result<bool> {
    let (mut len, mut text) = ([0; 8], Vec::new());
    file.read_exact(&mut len)?;
    file.take(u64::from_le_bytes(len)).read_to_end(&mut text)?;
    let mut index: BTreeMap<String, Value> = serde_json::from_slice(&text)?;
    index.values_mut().for_each(|read| *read = entry(&read["data_offsets"], &read["dtype"], &read["shape"]));
    Ok(serde_json::to_vec(&index)? == text.trim_ascii_end())
}
