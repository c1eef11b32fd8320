//! The steps of a pipeline that scale, fill in, pick and join features.

use super::*;
use modelc_ir::limits::MAX_FOREST_COLUMNS;

pub(in crate::operators) const OPERATORS: &[Operator] = &[
    Operator::new("ArrayFeatureExtractor", 1, Any, extractor).in_domain(ML).moves_data(),
    Operator::new("Binarizer", 1, Numbers, binarizer).in_domain(ML),
    Operator::new("DictVectorizer", 1, Numbers, |_, node| unchanged(node, &["int64_vocabulary", "string_vocabulary"]))
        .in_domain(ML)
        .limited("its input becomes a row of values in the order of its vocabulary"),
    Operator::new("FeatureVectorizer", 1, Numbers, vectorizer).in_domain(ML),
    Operator::new("Imputer", 1, Numbers, imputer).in_domain(ML),
    Operator::new("Normalizer", 1, Numbers, normalizer).in_domain(ML),
    Operator::new("Scaler", 1, Numbers, scaler).in_domain(ML),
    Operator::new("ZipMap", 1, Floats, |_, node| unchanged(node, &["classlabels_int64s", "classlabels_strings"]))
        .in_domain(ML)
        .limited("gives the tensor of scores"),
];

/// A map is the tensor of its values.
fn unchanged(node: &Node, keys: &[&'static str]) -> Result<ValueId> {
    node.ignore(keys);
    node.input(0)
}

fn extractor(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, columns) = (node.input(0)?, node.input(1)?);
    let x = if g[x].rank() == 1 { unsqueeze(g, x, 0)? } else { x };
    let (axis, columns) = (axis_of(-1, g[x].rank())?, g.reshape(columns, vec![Dim::product(&g[columns].shape)])?);
    let known = node.known(g, columns)?.map_or(Vec::new(), |known| known.iter().map(Scalar::to_i128).collect());
    match known
        .first()
        .and_then(|&first| usize::try_from(first).ok())
        .filter(|&first| first < g[x].shape[axis].extent())
    {
        Some(first) if known.windows(2).all(|pair| pair[0] + 1 == pair[1]) => narrow(g, x, axis, first, known.len()),
        _ => Ok(g.op(Op::Gather { axis }, &[x, columns])?),
    }
}

fn binarizer(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, threshold) = (node.input(0)?, node.float("threshold", 0.0)?);
    Ok(g.map([x], |[x]| if x.ty().is_float() { x } else { x.cast(F64) }.greater(threshold).cast(x.ty()))?)
}

/// Each input is cut, or filled with zeros, to the width that is stated for it.
fn vectorizer(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (inputs, widths) = (node.inputs_from(0)?, node.required::<Vec<usize>>("inputdimensions")?);
    ensure!(inputs.len() == widths.len(), "it has {} inputs and {} inputdimensions", inputs.len(), widths.len());
    ensure!(widths.iter().all(|&width| width <= MAX_FOREST_COLUMNS), "its inputdimensions pass the limit of 2^24");
    let mut parts = Vec::new();
    for (x, width) in inputs.into_iter().zip(widths) {
        let x = if g[x].rank() < 2 { g.reshape(x, vec![Dim::ONE, Dim::product(&g[x].shape)])? } else { x };
        let given = modelc_ir::fixed_shape(&[Dim::product(&g[x].shape[1..])])?[0];
        let x = g.reshape(x, vec![g[x].shape[0].clone(), given.into()])?;
        let x = narrow(g, x, 1, 0, given.min(width))?;
        let x = g.cast(x, F32)?;
        parts.push(pad_axis(g, x, 1, [0, width.saturating_sub(given)], 0.0)?);
    }
    concat(g, &parts, 1)
}

fn imputer(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let (floats, integers) = (numbers(node, "imputed_value_floats")?, numbers(node, "imputed_value_int64s")?);
    let (float, integer) = (node.float("replaced_value_float", 0.0)?, node.int("replaced_value_int64", 0)?);
    let is_float = g[x].ty.is_float();
    let values = per_column(g, x, "imputed_value", if is_float { &floats } else { &integers })?;
    Ok(g.map([x, values], |[x, value]| {
        let is_missing = match is_float {
            true if float.is_nan() => x.is_nan(),
            true => x.equals(float),
            false => x.equals(integer),
        };
        is_missing.select(value, x)
    })?)
}

fn normalizer(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, norm) = (g.cast(node.input(0)?, F32)?, node.choice("norm", &["MAX", "L1", "L2"])?);
    let (sizes, last) = (g.map([x], |[x]| if norm == "L2" { x * x } else { x.abs() })?, axis_of(-1, g[x].rank())?);
    let total = g.reduce(sizes, if norm == "MAX" { Reduction::Max } else { Reduction::Sum }, &[last])?;
    let divisor =
        g.map([total], |[sum]| sum.equals(0.0).select(sum.like(1.0), if norm == "L2" { sum.sqrt() } else { sum }))?;
    Ok(g.map([x, divisor], |[x, divisor]| x / divisor)?)
}

fn scaler(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let x = g.cast(x, if g[x].ty == F64 { F64 } else { F32 })?;
    let offsets = per_column(g, x, "offset", &node.get("offset")?.unwrap_or(vec![0.0]))?;
    let scales = per_column(g, x, "scale", &node.get("scale")?.unwrap_or(vec![1.0]))?;
    Ok(g.map([x, offsets, scales], |[x, offset, scale]| ((x - offset) * scale).cast(F32))?)
}
