//! Universal Binary JSON, as JSON's values. A float that JSON cannot hold becomes its name.

use crate::problem::{Refusal, Result, ensure, refuse};
use modelc_ir::limits::MAX_NESTING;
use serde_json::{Number, Value};

pub(super) fn read(mut bytes: &[u8]) -> Result<Value> {
    let marker = take::<1>(&mut bytes)?[0];
    value(&mut bytes, marker, 0)
}

fn cut_short() -> Refusal {
    Refusal::new("its UBJSON ends too soon")
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
    *bytes = rest;
    Ok(*first)
}

fn skips(bytes: &mut &[u8], marker: u8) -> bool {
    bytes.first() == Some(&marker) && bytes.split_off_first().is_some()
}

fn integer(bytes: &mut &[u8], marker: u8) -> Result<i64> {
    Ok(match marker {
        b'i' => i8::from_be_bytes(take(bytes)?).into(),
        b'U' => u8::from_be_bytes(take(bytes)?).into(),
        b'I' => i16::from_be_bytes(take(bytes)?).into(),
        b'l' => i32::from_be_bytes(take(bytes)?).into(),
        b'L' => i64::from_be_bytes(take(bytes)?),
        _ => refuse!("its UBJSON has the unknown marker {:?}", char::from(marker)),
    })
}

/// Each thing that it counts takes at least a byte.
fn count(bytes: &mut &[u8]) -> Result<usize> {
    let [marker] = take(bytes)?;
    usize::try_from(integer(bytes, marker)?).ok().filter(|&count| count <= bytes.len()).ok_or_else(cut_short)
}

fn text(bytes: &mut &[u8]) -> Result<String> {
    let len = count(bytes)?;
    Ok(String::from_utf8_lossy(bytes.split_off(..len).unwrap_or_default()).into_owned())
}

fn value(bytes: &mut &[u8], marker: u8, depth: usize) -> Result<Value> {
    let float = |float: f64| Number::from_f64(float).map_or_else(|| float.to_string().into(), Value::Number);
    Ok(match marker {
        b'Z' => Value::Null,
        b'T' | b'F' => (marker == b'T').into(),
        b'd' => float(f32::from_be_bytes(take(bytes)?).into()),
        b'D' => float(f64::from_be_bytes(take(bytes)?)),
        b'C' => char::from(take::<1>(bytes)?[0]).to_string().into(),
        b'S' | b'H' => text(bytes)?.into(),
        b'[' => Value::Array(items(bytes, b']', depth, |_| Ok(()), |(), item| item)?),
        b'{' => Value::Object(items(bytes, b'}', depth, text, |key, item| (key, item))?.into_iter().collect()),
        _ => integer(bytes, marker)?.into(),
    })
}

/// A container may give one type for all its items, and their count in place of its end.
fn items<Key, Item>(
    bytes: &mut &[u8],
    end: u8,
    depth: usize,
    key: impl Fn(&mut &[u8]) -> Result<Key>,
    item: impl Fn(Key, Value) -> Item,
) -> Result<Vec<Item>> {
    ensure!(depth < MAX_NESTING, "its UBJSON is nested more than {MAX_NESTING} deep");
    let shared = skips(bytes, b'$').then(|| take::<1>(bytes)).transpose()?;
    ensure!(!matches!(shared, Some([b'Z' | b'T' | b'F'])), "its UBJSON has a list of items without data");
    let (len, mut items) = (skips(bytes, b'#').then(|| count(bytes)).transpose()?, Vec::new());
    while len.map_or_else(|| !skips(bytes, end), |len| items.len() < len) {
        let key = key(bytes)?;
        let [marker] = shared.map_or_else(|| take(bytes), Ok)?;
        items.push(item(key, value(bytes, marker, depth + 1)?));
    }
    Ok(items)
}
