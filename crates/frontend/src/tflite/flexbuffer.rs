//! The options of custom operators: a FlexBuffer, whose root is a map from names to numbers.

use super::flatbuffer::{damaged, span};
use crate::network::Attribute;
use crate::problem::Result;

/// Kinds of values. A type byte holds one of these above two bits that give a width.
const INT: u8 = 1;
const UNSIGNED: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

fn unsigned(bytes: &[u8], at: usize, width: usize) -> Result<u64> {
    Ok(span(bytes, at, width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn before(at: usize, distance: u64) -> Result<usize> {
    let place = usize::try_from(distance).ok().and_then(|distance| at.checked_sub(distance));
    place.ok_or_else(|| damaged("an operator's options point outside themselves"))
}

/// Offsets point backward.
fn follow(bytes: &[u8], at: usize, width: usize) -> Result<usize> {
    before(at, unsigned(bytes, at, width)?)
}

fn width_of(number: u64) -> Result<usize> {
    let width = [1, 2, 4, 8].into_iter().find(|&width| width as u64 == number);
    width.ok_or_else(|| damaged("an operator's options have no valid width"))
}

pub(super) fn attributes(bytes: &[u8]) -> Result<Vec<(String, Attribute)>> {
    let &[.., root_type, root_width] = bytes else { return Ok(Vec::new()) };
    if root_type >> 2 != MAP {
        return Err(damaged("an operator's options are not a map"));
    }
    let (root_width, width) = (width_of(root_width.into())?, 1 << (root_type & 3));
    let values = follow(bytes, before(bytes.len() - 2, root_width as u64)?, root_width)?;
    // Before the values lie the place of the keys, their width and the count. After them lie their types.
    let head = before(values, 3 * width as u64)?;
    let (keys, key_width) = (follow(bytes, head, width)?, width_of(unsigned(bytes, head + width, width)?)?);
    let count = unsigned(bytes, head + 2 * width, width)?.min(bytes.len() as u64) as usize;
    let entry = |(n, kind): (usize, &u8)| {
        let key = bytes[follow(bytes, keys + n * key_width, key_width)?..].split(|&byte| byte == 0).next();
        let (bits, unused) = (unsigned(bytes, values + n * width, width)?, 64 - 8 * width);
        let value = match (kind >> 2, width) {
            (INT, _) => Attribute::Int((bits << unused) as i64 >> unused),
            (UNSIGNED | BOOL, _) => Attribute::Int(bits as i64),
            (FLOAT, 4) => Attribute::Float(f32::from_bits(bits as u32)),
            (FLOAT, 8) => Attribute::Float(f64::from_bits(bits) as f32),
            _ => Attribute::Other,
        };
        Ok((String::from_utf8_lossy(key.unwrap_or_default()).into_owned(), value))
    };
    span(bytes, values + count * width, count)?.iter().enumerate().map(entry).collect()
}
