//! The layout of a GGUF file: keys with their values, then a list of tensors, then the tensors' bytes.

use crate::Result;
use bytes::Bytes;
use serde_json::{Map, Value};

/// Of keys, and of tensors.
const MOST_ENTRIES: u64 = 1 << 16;
/// In all arrays together. The largest vocabularies have a million, with their scores, types and merges.
const MOST_ITEMS: u64 = 1 << 22;
const MOST_AXES: u64 = 4;
const MOST_NESTING: usize = 4;
const USUAL_ALIGNMENT: u64 = 32;

pub(super) struct Container {
    /// An object.
    pub metadata: Value,
    pub entries: Vec<Entry>,
    /// What the entries' offsets count from.
    pub data: Bytes,
}

pub(super) struct Entry {
    pub name: String,
    /// Outermost first, which the file has last.
    pub dims: Vec<usize>,
    pub ty: u32,
    pub offset: usize,
}

pub(super) fn damaged(what: impl std::fmt::Display) -> String {
    format!("it is not a whole GGUF file: {what}\n  help: download or convert it again")
}

impl Container {
    pub fn parse(file: &Bytes) -> Result<Self> {
        let mut cursor = Cursor { rest: file, items_left: MOST_ITEMS };
        let [_, version] = [cursor.number(), cursor.number()].map(|number| number.map_err(damaged));
        match version? {
            2 | 3 => {}
            version if (1..=3).contains(&version.swap_bytes()) => {
                return Err("it is big-endian\n  help: use a little-endian GGUF file, which is the usual kind".into());
            }
            version => {
                return Err(format!(
                    "it is of GGUF version {version}, and modelc reads 2 and 3\n  help: convert the model again"
                ));
            }
        }
        let (metadata, entries) = cursor.lists().map_err(damaged)?;
        let alignment = metadata.get("general.alignment").map_or(Some(USUAL_ALIGNMENT), Value::as_u64);
        let alignment = alignment.filter(|alignment| alignment.is_power_of_two());
        let alignment = alignment.ok_or_else(|| damaged("\"general.alignment\" is no power of two"))?;
        let start = ((file.len() - cursor.rest.len()) as u64).next_multiple_of(alignment).min(file.len() as u64);
        Ok(Self { metadata: metadata.into(), entries, data: file.slice(start as usize..) })
    }
}

struct Cursor<'a> {
    rest: &'a [u8],
    items_left: u64,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| "it ends early".into())
    }

    fn bytes<const LEN: usize>(&mut self) -> Result<[u8; LEN]> {
        Ok(self.take(LEN)?.try_into().expect("so many were taken"))
    }

    fn number(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn size(&mut self) -> Result<usize> {
        Ok(u64::from_le_bytes(self.bytes()?).try_into().unwrap_or(usize::MAX))
    }

    fn count(&mut self, what: &str, most: u64) -> Result<usize> {
        limited(self.size()?, what, most)
    }

    fn text(&mut self) -> Result<String> {
        let len = self.size()?;
        Ok(str::from_utf8(self.take(len)?).map_err(|_| "a text is not UTF-8")?.into())
    }

    fn lists(&mut self) -> Result<(Map<String, Value>, Vec<Entry>)> {
        let (tensors, keys) = (self.count("tensors", MOST_ENTRIES)?, self.count("keys", MOST_ENTRIES)?);
        let mut metadata = Map::new();
        for _ in 0..keys {
            let (key, ty) = (self.text()?, self.number()?);
            let value = self.value(ty, 0).map_err(|error| format!("{error}, in the key {key:?}"))?;
            if value.is_null() || metadata.contains_key(&key) {
                return Err(format!(
                    "the key {key:?} is {}",
                    if value.is_null() { "not finite" } else { "there twice" }
                ));
            }
            metadata.insert(key, value);
        }
        Ok((metadata, (0..tensors).map(|_| self.entry()).collect::<Result<_>>()?))
    }

    /// A float that is not finite becomes null.
    fn value(&mut self, ty: u32, nesting: usize) -> Result<Value> {
        Ok(match ty {
            0 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.number()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            7 => (self.bytes()? != [0]).into(),
            8 => self.text()?.into(),
            9 if nesting == MOST_NESTING => return Err(format!("arrays are nested more than {MOST_NESTING} deep")),
            9 => {
                let (ty, len) = (self.number()?, self.count("more items", self.items_left)?);
                self.items_left -= len as u64;
                (0..len).map(|_| self.value(ty, nesting + 1)).collect::<Result<_>>()?
            }
            10 => u64::from_le_bytes(self.bytes()?).into(),
            11 => i64::from_le_bytes(self.bytes()?).into(),
            12 => f64::from_le_bytes(self.bytes()?).into(),
            _ => return Err(format!("a value has the unknown type {ty}")),
        })
    }

    fn entry(&mut self) -> Result<Entry> {
        let (name, rank) = (self.text()?, limited(self.number()? as usize, "axes in a tensor", MOST_AXES)?);
        let mut dims = (0..rank).map(|_| self.size()).collect::<Result<Vec<_>>>()?;
        dims.reverse();
        Ok(Entry { name, dims, ty: self.number()?, offset: self.size()? })
    }
}

fn limited(count: usize, what: &str, most: u64) -> Result<usize> {
    if count as u64 <= most { Ok(count) } else { Err(format!("it claims {count} {what}, and the limit is {most}")) }
}
