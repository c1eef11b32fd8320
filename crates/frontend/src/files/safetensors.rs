//! Finds a tensor in a safetensors file, without copying it.
//!
//! The file is a length, a JSON index of that length, and the data. The `safetensors` crate would bring serde's derive
//! macros and a second `syn` into every user's build.

use crate::problem::{Refusal, Result};
use bytes::Bytes;
use modelc_ir::Tensor;
use serde_json::{Map, Value};
use std::ops::Range;

pub(super) struct Archive {
    /// In the order of their keys.
    entries: Vec<Entry>,
    data: Bytes,
}

struct Entry {
    key: String,
    dtype: String,
    shape: Vec<usize>,
    bytes: Range<usize>,
}

impl Entry {
    fn parse(key: &str, entry: &Value) -> Option<Self> {
        let sizes = |field: &str| -> Option<Vec<usize>> {
            entry[field].as_array()?.iter().map(|size| size.as_u64()?.try_into().ok()).collect()
        };
        let [start, end] = sizes("data_offsets")?.try_into().ok().filter(|[start, end]: &[usize; 2]| start <= end)?;
        Some(Self {
            key: key.into(),
            dtype: entry["dtype"].as_str()?.into(),
            shape: sizes("shape")?,
            bytes: start..end,
        })
    }
}

/// Every tensor, by its key. They share the bytes.
pub fn read_safetensors(bytes: &Bytes) -> std::result::Result<Vec<(String, Tensor)>, String> {
    let archive = Archive::parse(bytes).map_err(|error| match super::foreign_format(bytes) {
        Some(Refusal { what, help }) if bytes.get(8) != Some(&b'{') => {
            format!("{what}\n  help: {}", help.unwrap_or_default())
        }
        _ => format!("it is not a whole safetensors file ({error})\n  help: download or save it again"),
    })?;
    let tensor = |Entry { key, .. }: &Entry| match archive.tensor(key) {
        Ok(tensor) => Ok((key.clone(), tensor)),
        Err(refusal) => Err(format!("tensor {key:?}: {}", refusal.what)),
    };
    archive.entries.iter().map(tensor).collect()
}

impl Archive {
    pub fn open(bytes: &Bytes) -> Result<Self> {
        Self::parse(bytes).map_err(|error| {
            super::foreign_format(bytes).filter(|_| bytes.get(8) != Some(&b'{')).unwrap_or_else(|| {
                Refusal::new(format!("it is neither a .npy file nor a whole safetensors file ({error})"))
                    .help("if it was cut short or changed on the way, save or download it again")
            })
        })
    }

    fn parse(bytes: &Bytes) -> std::result::Result<Self, String> {
        let split =
            |(len, rest): (&[u8; 8], _)| <[u8]>::split_at_checked(rest, u64::from_le_bytes(*len).try_into().ok()?);
        let (index, data) = bytes.split_first_chunk().and_then(split).ok_or("it ends inside its index")?;
        let mut index: Map<String, Value> = serde_json::from_slice(index).map_err(|error| format!("index: {error}"))?;
        index.remove("__metadata__");
        let entries = index.iter().map(|(key, entry)| Entry::parse(key, entry).ok_or(format!("{key:?} is damaged")));
        let mut entries = entries.collect::<std::result::Result<Vec<_>, _>>()?;
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        let mut spans = Vec::from_iter(entries.iter().map(|entry| (entry.bytes.start, entry.bytes.end)));
        spans.sort_unstable();
        let end = spans.into_iter().try_fold(0, |before, (start, end)| (start == before).then_some(end));
        match end.ok_or("its tensors overlap or leave gaps")? {
            end if end == data.len() => Ok(Self { entries, data: bytes.slice(bytes.len() - end..) }),
            end => Err(format!("its tensors take {end} bytes, and it has {}", data.len())),
        }
    }

    pub fn tensor(&self, key: &str) -> Result<Tensor> {
        let place = self.entries.binary_search_by(|entry| entry.key.as_str().cmp(key));
        let entry = place.map(|place| &self.entries[place]).map_err(|_| {
            let keys = self.entries.iter().map(|entry| entry.key.as_str());
            Refusal::new(format!("it has no tensor {key:?}")).suggest(key, keys)
        })?;
        let ty = crate::numbers::element_type(&entry.dtype)?;
        Ok(Tensor::from_bytes(ty, entry.shape.clone(), self.data.slice(entry.bytes.clone()))?)
    }
}
