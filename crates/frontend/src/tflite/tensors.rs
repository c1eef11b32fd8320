//! The tensors of a TFLite subgraph: names, declarations and stored values.

use super::flatbuffer::{Table, damaged, entry};
use super::{schema, sparse};
use crate::network::{Declared, DeclaredDim};
use crate::problem::{Refusal, Result, ensure};
use bytes::Bytes;
use modelc_ir::{ElementType, Quantization, Scalar, Tensor};
use std::collections::HashSet;

/// A kind of further details of a quantization.
const BLOCKWISE: u8 = 2;

pub(super) struct Entry {
    pub declared: Declared,
    /// The sizes in the file, where open dimensions have a placeholder.
    pub dims: Vec<usize>,
    pub stored: Option<Result<Tensor>>,
    pub is_variable: bool,
    pub is_complex: bool,
    pub blocks: Option<Blocks>,
}

/// Weights that have a scale for each block. The scales and the zero points are tensors of their own.
#[derive(Clone)]
pub(super) struct Blocks {
    pub scales: i32,
    pub zero_points: i32,
    pub shape: Vec<i64>,
}

impl Entry {
    /// A tensor that the file does not have.
    pub fn plain(ty: ElementType, dims: Vec<usize>) -> Self {
        let sizes = dims.iter().copied().map(DeclaredDim::Fixed).collect();
        let declared = Declared { ty: Some(ty), dims: Some(sizes), ..Declared::default() };
        Self { declared, dims, stored: None, is_variable: false, is_complex: false, blocks: None }
    }

    /// A tensor with this one's type and quantization.
    pub fn resized(&self, dims: Vec<usize>) -> Self {
        let plain = Self::plain(ElementType::F32, dims);
        Self { declared: Declared { dims: plain.declared.dims, ..self.declared.clone() }, ..plain }
    }

    /// Real zeros, as a variable holds them before the first call. No data vouches for their number, so `file` pays.
    pub fn zeros(&self, file: Table) -> Result<Tensor> {
        let ty = element_type(&self.declared)?;
        modelc_ir::limits::check_extents(ty, &self.dims)?;
        file.spend(self.dims.iter().product())?;
        let zero = self.declared.quantization.as_ref().map_or(0, |quantization| quantization.zero_points[0]);
        Ok(Tensor::from_fn(ty, self.dims.clone(), |_| Scalar::from_i128(ty, zero.into())))
    }
}

/// Names may be missing or repeat in a file, since it refers to tensors by number.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    pub fn unique(&mut self, mut name: String) -> String {
        while !self.0.insert(name.clone()) {
            name = format!("{name}_{}", self.0.len());
        }
        name
    }
}

pub(super) fn read(file: &Bytes, buffers: &[Table], graph: Table, names: &mut Names) -> Result<Vec<Entry>> {
    let tensor = |(number, table): (usize, Table)| {
        let name = Some(table.text(3)?).filter(|name| !name.is_empty()).unwrap_or_else(|| format!("tensor_{number}"));
        let (shape, signature) = (table.numbers::<i32>(0)?, table.numbers::<i32>(7)?);
        let dims: Vec<_> = shape.iter().map(|&size| size.max(0) as usize).collect();
        let sizes = if signature.len() == shape.len() { signature } else { shape };
        let code = table.number(1, 0)?;
        let ty = schema::element_type(code);
        let parameters = table.table(4)?.filter(|_| ty.as_ref().is_ok_and(|ty| ty.is_integer()));
        let declared = Declared {
            name: names.unique(name),
            ty: ty.as_ref().ok().copied(),
            dims: Some(sizes.into_iter().map(|size| DeclaredDim::from_size(size.into())).collect()),
            foreign_type: ty.err(),
            quantization: parameters.map(|table| quantization(table, dims.len())).transpose()?.flatten(),
            ..Declared::default()
        };
        let data = match table.number(2, 0u32)? {
            0 => &[],
            buffer => entry(buffers, buffer, "buffer")?.data(0, 1)?,
        };
        let (sparsity, is_external) = (table.table(6)?, table.number(10, 0u32)? != 0);
        let (bits, details) = (schema::packed_bits(code), parameters.map_or(Ok(0), |table| table.number(4, 0u8))?);
        let stored = (!data.is_empty() || is_external).then(|| {
            ensure!(!is_external, "weights in another file are not supported");
            ensure!(details <= BLOCKWISE, "weights with scales along several axes are not supported");
            let ty = element_type(&declared)?;
            if let Some(format) = sparsity {
                ensure!(bits.is_none(), "sparse weights of fewer than 8 bits are not supported");
                let values = Tensor::from_bytes(ty, [data.len() / ty.bytes()], file.slice_ref(data))?;
                return sparse::densify(format, &values, &dims);
            }
            table.spend(data.len())?;
            let bytes = bits.map_or_else(|| file.slice_ref(data), |bits| unpack(data, bits, ty, &dims));
            Ok(Tensor::from_bytes(ty, dims.clone(), bytes)?)
        });
        ensure!(bits.is_none() || stored.is_some(), "only weights may have fewer than 8 bits, not {:?}", declared.name);
        let blocks = parameters.filter(|_| details == BLOCKWISE).map(|table| blocks(table, dims.len())).transpose()?;
        let (is_variable, is_complex) = (table.number(5, 0u8)? != 0, code == schema::COMPLEX64);
        Ok(Entry { declared, dims, stored, is_variable, is_complex, blocks })
    };
    graph.tables(0)?.into_iter().enumerate().map(tensor).collect()
}

fn unpack(data: &[u8], bits: u32, ty: ElementType, dims: &[usize]) -> Bytes {
    let (len, unused) = (dims.iter().fold(1usize, |len, &dim| len.saturating_mul(dim)), 8 - bits);
    let highs = data.iter().flat_map(|&byte| (0..=unused).rev().step_by(bits as usize).map(move |shift| byte << shift));
    highs
        .map(|high| if ty == ElementType::I8 { (high as i8 >> unused) as u8 } else { high >> unused })
        .take(len)
        .collect()
}

fn blocks(parameters: Table, rank: usize) -> Result<Blocks> {
    let table = parameters.table(5)?.ok_or_else(|| damaged("a tensor's blocks are not described"))?;
    let mut shape = table.numbers::<i32>(3)?;
    if shape.is_empty() {
        shape = [vec![1; rank.saturating_sub(1)], vec![table.number(2, 0)?]].concat();
    }
    Ok(Blocks {
        scales: table.number(0, 0)?,
        zero_points: table.number(1, 0)?,
        shape: shape.into_iter().map(i64::from).collect(),
    })
}

fn element_type(declared: &Declared) -> Result<ElementType> {
    let foreign = declared.foreign_type.as_deref().unwrap_or_default();
    declared.ty.ok_or_else(|| Refusal::new(format!("its type, {foreign}, is not supported")))
}

fn quantization(table: Table, rank: usize) -> Result<Option<Quantization>> {
    let (scales, zero_points) = (table.numbers::<f32>(2)?, table.numbers::<i64>(3)?);
    if scales.is_empty() {
        return Ok(None);
    }
    let zero_points = match zero_points[..] {
        [] => vec![0; scales.len()],
        [shared] => vec![shared; scales.len()],
        _ => zero_points,
    };
    let zero_points: Vec<_> = zero_points.into_iter().filter_map(|point| i32::try_from(point).ok()).collect();
    if zero_points.len() != scales.len() {
        return Err(damaged("a tensor's zero points do not fit its scales"));
    }
    // Some converters gave a bias the axis of its filter.
    let axis = if rank == 1 { 0 } else { table.number(6, 0u32)? as usize };
    Ok(Some(Quantization { axis: (scales.len() > 1).then_some(axis), scales, zero_points }))
}
