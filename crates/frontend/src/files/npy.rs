//! NumPy's `.npy` format: a Python dictionary that gives type, order and shape, then the elements.

use crate::problem::{Refusal, Result};
use bytes::Bytes;
use modelc_ir::{ElementType, Tensor};
use std::io::{self, Write};

const MAGIC: &[u8] = b"\x93NUMPY";

pub(crate) fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// NumPy's letter and size for a type, such as `f4`.
fn type_code(ty: ElementType) -> String {
    let letter = match ty {
        ElementType::Bool => 'b',
        _ if ty.is_float() => 'f',
        _ if ty.is_signed_integer() => 'i',
        _ => 'u',
    };
    format!("{letter}{}", ty.bytes())
}

struct Header<'a> {
    descr: &'a str,
    fortran_order: bool,
    dims: Vec<usize>,
    data_start: usize,
}

fn header(bytes: &[u8]) -> Option<Header<'_>> {
    let start = if *bytes.get(6)? == 1 { 10 } else { 12 };
    let len = bytes.get(8..start)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    let text = std::str::from_utf8(bytes.get(start..)?.get(..len)?).ok()?;
    let value = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
    let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    Some(Header {
        descr: value("descr")?.split(['\'', '"']).nth(1)?,
        fortran_order: value("fortran_order")?.starts_with("True"),
        dims: sizes.filter(|size| !size.is_empty()).map(|size| size.parse().ok()).collect::<Option<_>>()?,
        data_start: start + len,
    })
}

pub(crate) fn read(bytes: &Bytes) -> Result<Tensor> {
    let Header { descr, fortran_order, dims, data_start } =
        header(bytes).ok_or_else(|| Refusal::new("its .npy header is damaged"))?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let ty = ElementType::ALL.into_iter().find(|&ty| type_code(ty) == code).ok_or_else(|| {
        Refusal::new(format!("its elements are of NumPy type {descr:?}, not plain numbers"))
            .help("save it with numpy.save(path, numpy.asarray(x, dtype=numpy.float32))")
    })?;
    let mut data = bytes.slice(data_start..);
    if descr.starts_with('>') {
        data = data.chunks(ty.bytes()).flat_map(|element| element.iter().rev().copied()).collect();
    }
    let stored = Tensor::from_bytes(ty, dims.clone(), data)?;
    if !fortran_order || stored.is_empty() {
        return Ok(stored);
    }
    Ok(Tensor::from_fn(ty, dims.clone(), |position| {
        let (_, place) =
            dims.iter().rev().fold((position, 0), |(rest, place), dim| (rest / dim, place * dim + rest % dim));
        stored.get(place)
    }))
}

/// Whether `write_npy` wrote the file that starts so. Other writers have a blank before the closing brace, as the first
/// release did. That one is known by a comma after the last of several sizes.
pub fn is_own_npy(start: &[u8]) -> bool {
    let Some(Header { dims, data_start, .. }) = header(start).filter(|_| recognises(start)) else { return false };
    let text = start[..data_start].trim_ascii_end();
    text.ends_with(b"),}") || dims.len() > 1 && text.ends_with(b",), }")
}

/// Writes a tensor in `.npy` form. NumPy has no `bf16`, so that is written as `f32`.
pub fn write_npy(mut out: impl Write, tensor: &Tensor) -> io::Result<()> {
    if tensor.ty() == ElementType::BF16 {
        let wide = ElementType::F32;
        return write_npy(out, &Tensor::from_fn(wide, tensor.dims(), |position| tensor.get(position).cast(wide)));
    }
    let order = if tensor.ty().bytes() == 1 { '|' } else { '<' };
    let shape: String = tensor.dims().iter().map(|dim| format!("{dim},")).collect();
    let text = format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({shape}),}}", type_code(tensor.ty()));
    let len = (10 + text.len() + 1).next_multiple_of(64) - 10;
    out.write_all(&[MAGIC, &[1, 0], &u16::try_from(len).map_err(io::Error::other)?.to_le_bytes()].concat())?;
    writeln!(out, "{text:<0$}", len - 1)?;
    out.write_all(tensor.bytes())
}
