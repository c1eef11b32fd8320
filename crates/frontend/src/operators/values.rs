//! Operators that make values, or pass them on with at most another type.

use super::Import;
use super::prelude::*;
use crate::import::Slot;
use modelc_ir::shape_of;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("BitCast", 26, Any, bit_cast).moves_data(),
    Operator::new("Cast", 1, Any, cast).moves_data().limited("floats truncate and saturate to integers, NaN to 0"),
    Operator::new("CastLike", 15, Any, cast_like).moves_data(),
    Operator::new("Constant", 1, Any, constant),
    Operator::new("ConstantOfShape", 9, Integers, constant_of_shape)
        .limited("sizes that the data decides need a bound"),
    Operator::many("Dropout", 1, Floats, dropout).moves_data().limited("inference, or a ratio of 0"),
    Operator::with("Identity", 1, Any, Import::Slots(pass_on)).moves_data(),
    Operator::with("Optional", 15, Any, Import::Slots(pass_on)).moves_data().limited(STATIC),
    Operator::with("OptionalGetElement", 15, Any, Import::Slots(element)).moves_data().limited(STATIC),
    Operator::new("OptionalHasElement", 15, Any, |g, node| Ok(g.scalar(node.slot(0) != Slot::Absent)))
        .moves_data()
        .limited(STATIC),
    Operator::new("Range", 11, Numbers, range).limited("a length that the data decides needs a bound"),
    Operator::new("Shape", 1, Any, shape).moves_data(),
    Operator::new("Size", 1, Any, size).moves_data(),
];

const STATIC: &str = "presence is known when compiling";

fn target_type(node: &Node) -> Result<ElementType> {
    node.element_type("to")?.ok_or_else(|| Refusal::new("it lacks the attribute \"to\""))
}

fn cast_to(g: &mut Builder, node: &Node, ty: ElementType) -> Result<ValueId> {
    // These concern 8-bit floats only.
    node.ignore(&["saturate", "round_mode"]);
    Ok(g.cast(node.input(0)?, ty)?)
}

fn cast(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    cast_to(g, node, target_type(node)?)
}

fn cast_like(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    cast_to(g, node, g[node.input(1)?].ty)
}

fn bit_cast(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ty = target_type(node)?;
    let bits = if ty == ElementType::Bool { ElementType::U8 } else { ty };
    Ok(g.map([node.input(0)?], |[x]| x.bitcast(bits).cast(ty))?)
}

fn constant(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let is_text = node.get::<Vec<&str>>("value_string")?.or(node.get("value_strings")?).is_some();
    ensure!(!is_text, "strings are not supported");
    let forms = [
        node.get("value")?,
        node.get("sparse_value")?,
        node.get::<i64>("value_int")?.map(Tensor::scalar),
        node.get::<f64>("value_float")?.map(|value| Tensor::scalar(value as f32)),
        node.get::<Vec<i64>>("value_ints")?.map(|values| Tensor::new([values.len()], values)),
        node.get::<Vec<f64>>("value_floats")?
            .map(|all| Tensor::new([all.len()], all.iter().map(|&x| x as f32).collect())),
    ];
    match &forms.into_iter().flatten().collect::<Vec<_>>()[..] {
        [tensor] => Ok(g.constant(tensor.clone())),
        _ => refuse!("it must have exactly one value attribute"),
    }
}

fn constant_of_shape(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let value = node.get("value")?.unwrap_or_else(|| Tensor::scalar(0f32));
    ensure!(value.len() == 1, "its value must be one number");
    let shape = match node.has_data_in(g, &[0])? {
        true => super::computed_ranges::shape(g, node, node.input(0)?)?,
        false => shape_from(node.sizes(g, 0)?)?,
    };
    filled(g, value.get(0), shape)
}

fn dropout(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    node.ignore(&["ratio", "seed", "is_test"]);
    let (x, ratio) = (node.input(0)?, node.optional(1));
    if let Some(training) = node.optional(2) {
        let mut is_zero =
            |value| Ok::<_, Refusal>(node.known(g, value)?.map(|all| all.iter().all(|x| x.to_f64() == 0.0)));
        let zeros = [is_zero(training)?, ratio.map_or(Ok(Some(false)), is_zero)?];
        if !zeros.contains(&Some(true)) {
            let refusal = Refusal::new("its training mode is not supported");
            return Err(match (zeros, ratio) {
                ([None, _], _) => node.ask_for(g, training, refusal),
                ([_, None], Some(ratio)) => node.ask_for(g, ratio, refusal),
                _ => refusal.help("export the model for inference"),
            });
        }
    }
    let kept = if node.opset < 10 { Scalar::from_f64(g[x].ty, 1.0) } else { true.into() };
    Ok(if node.wants(1) { vec![x, filled(g, kept, g[x].shape.clone())?] } else { vec![x] })
}

fn pass_on(_: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    node.ignore(&["type"]);
    Ok(vec![node.slot(0)])
}

fn element(_: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    ensure!(node.slot(0) != Slot::Absent, "its optional is empty");
    Ok(vec![node.slot(0)])
}

fn range(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.ignore(&["stash_type"]);
    if node.has_data_in(g, &[0, 1, 2])? {
        return super::computed_ranges::range(g, node);
    }
    let ends = [node.input(0)?, node.input(1)?, node.input(2)?];
    if let [Some([start]), Some([limit]), Some([delta])] =
        ends.map(|end| node.known_sizes(g, end)).each_ref().map(Option::as_deref)
        && !(start.is_constant() && limit.is_constant())
        && let (true, step @ (..=-1 | 1..)) = (delta.is_constant(), delta.bounds().0)
    {
        let len = g.greater(&((limit - start) * Dim::signed(step.signum())), 0).div_ceil(step.unsigned_abs() as usize);
        let ty = g[ends[0]].ty;
        return generate_with_sizes(g, vec![len], &[], std::slice::from_ref(start), |scope, _, start| {
            (scope.position(0) * step + start[0]).cast(ty)
        });
    }
    if ends.iter().any(|&end| node.known_sizes(g, end).is_some_and(|sizes| !sizes.iter().all(Dim::is_constant))) {
        return super::computed_ranges::range(g, node);
    }
    let [start, limit, delta] = [0, 1, 2].map(|input| node.constant_scalar(g, input));
    let (start, limit, delta) = (start?, limit?, delta?);
    ensure!(delta.to_f64() != 0.0, "its delta is zero");
    let len = if start.ty().is_float() {
        // Rounded as ONNX's shape inference does it, so that the length is the one that the exporter saw.
        let span = Scalar::from_f64(start.ty(), limit.to_f64() - start.to_f64());
        (span.to_f64() / delta.to_f64()).ceil() as usize
    } else {
        let span = limit.to_i128().saturating_sub(start.to_i128()).saturating_mul(delta.to_f64().signum() as i128);
        usize::try_from(span).unwrap_or(0).div_ceil(delta.to_f64().abs().ceil() as usize)
    };
    Ok(g.generate(shape_of(&[len]), &[], |scope, _| scope.position(0).cast(start.ty()) * delta + start)?)
}

fn shape(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let dims = g[node.input(0)?].shape.clone();
    let rank = dims.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let sizes = dims.get(clamped(node.int("start", 0)?)..clamped(node.int("end", rank)?)).unwrap_or_default();
    if let Ok(sizes) = modelc_ir::fixed_shape(sizes) {
        return Ok(g.constant(Tensor::new([sizes.len()], sizes.iter().map(|&size| size as i64).collect())));
    }
    let mut parts = Vec::new();
    for size in sizes {
        let size = g.size(size)?;
        parts.push(reshape(g, size, &[1])?);
    }
    concat(g, &parts, 0)
}

fn size(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    Ok(g.size(&Dim::product(&g[node.input(0)?].shape))?)
}
