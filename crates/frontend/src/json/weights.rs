//! A tensor in net.json: written out, or in a `.npy` or safetensors file.

use super::syntax::{Json, Parsed};
use crate::files::Folder;
use crate::numbers;
use crate::problem::{Refusal, Result, ensure};
use modelc_ir::{ElementType, Tensor};

pub(super) const KEYS: &[&str] = &["file", "key", "type", "shape", "values"];

/// The outer error is a fault in the text. The inner one lies in a file, and matters only if the tensor is needed.
pub(super) fn tensor(json: Json, name: &str, folder: &mut Folder) -> Parsed<Result<Tensor>> {
    if !json.is_object() {
        return written(json, ElementType::F32, None).map(Ok);
    }
    json.check_keys(KEYS)?;
    let (ty, dims) =
        (json.optional("type", Json::element_type)?, json.optional("shape", |shape| shape.each(Json::size))?);
    match (json.optional("file", Json::text)?, json.optional("key", Json::text)?, json.field("values")) {
        (Some(file), key, None) => {
            Ok(folder.tensor(file, key.unwrap_or(name)).and_then(|found| fitted(&found, ty, dims)))
        }
        (None, None, Some(values)) => written(values, ty.unwrap_or(ElementType::F32), dims).map(Ok),
        _ => Err(json.problem(Refusal::new("a tensor has either \"values\", or a \"file\" and perhaps a \"key\""))),
    }
}

/// Floats become `f32` unless another type is stated, since NumPy saves `f64` unasked.
fn fitted(tensor: &Tensor, ty: Option<ElementType>, dims: Option<Vec<usize>>) -> Result<Tensor> {
    let default = if tensor.ty().is_float() { ElementType::F32 } else { tensor.ty() };
    shaped(&numbers::convert(tensor, ty.unwrap_or(default))?, dims)
}

/// Only a flat list takes on a shape: any other change could hide a transposition.
fn shaped(tensor: &Tensor, dims: Option<Vec<usize>>) -> Result<Tensor> {
    let dims = dims.unwrap_or_else(|| tensor.dims().to_vec());
    let (given, len) = (tensor.dims(), tensor.len());
    ensure!(given.len() <= 1 || given == dims, "its values have the shape {given:?}, not {dims:?}");
    tensor.reshaped(dims.clone()).map_err(|_| Refusal::new(format!("{len} values do not make the shape {dims:?}")))
}

fn written(json: Json, ty: ElementType, dims: Option<Vec<usize>>) -> Parsed<Tensor> {
    let (mut level, mut nesting) = (vec![json], Vec::new());
    while let Some(first) = level.first().filter(|first| first.is_list()) {
        let len = first.items().len();
        if let Some(odd) = level.iter().find(|row| !row.is_list() || row.items().len() != len) {
            return Err(odd.problem(Refusal::new(format!("this row does not have {len} values, as the first has"))));
        }
        nesting.push(len);
        level = level.into_iter().flat_map(Json::items).collect();
    }
    let values = level.into_iter().map(|value| value.number(ty)).collect::<Parsed<Vec<_>>>()?;
    shaped(&Tensor::from_fn(ty, nesting, |position| values[position]), dims).map_err(|refusal| json.problem(refusal))
}
