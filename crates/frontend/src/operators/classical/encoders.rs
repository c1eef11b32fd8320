//! The encoders of categories.

use super::*;
use ElementType::{I32, I64};

pub(in crate::operators) const OPERATORS: &[Operator] = &[
    Operator::new("CategoryMapper", 1, Integers, label_encoder).in_domain(ML).limited(BY_POSITION),
    Operator::new("LabelEncoder", 1, Numbers, label_encoder).in_domain(ML).limited(BY_POSITION),
    Operator::new("OneHotEncoder", 1, Numbers, one_hot).in_domain(ML).limited(BY_POSITION),
];

const BY_POSITION: &str = "a text is its position among the categories";
/// So many keys are compared one by one, and more are searched.
const MOST_COMPARED: usize = 16;

/// The one list that is given among `[integers, floats, tensor]`.
fn listed(node: &Node, [integers, floats, tensor]: [&'static str; 3]) -> Result<Option<Tensor>> {
    let integers = node.get::<Vec<i64>>(integers)?.map(|own| Tensor::new([own.len()], own));
    let floats =
        node.get::<Vec<f64>>(floats)?.map(|own| Tensor::from_fn(F32, [own.len()], |at| (own[at] as f32).into()));
    Ok([node.get(tensor)?, integers, floats].into_iter().flatten().find(|list| !list.is_empty()))
}

fn label_encoder(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let x = node.input(0)?;
    let keys = listed(node, ["keys_int64s", "keys_floats", "keys_tensor"])?;
    let values = listed(node, ["values_int64s", "values_floats", "values_tensor"])?;
    let Some((keys, values)) = keys.zip(values).filter(|(keys, values)| keys.len() == values.len()) else {
        refuse!("it needs a list of keys and as many values")
    };
    ensure!(keys.ty().is_float() == g[x].ty.is_float(), "its keys are {}, and its input is {}", keys.ty(), g[x].ty);
    let (integer, float) = (node.int("default_int64", -1)?, node.float("default_float", -0.0)?);
    let usual = if values.ty().is_float() { Scalar::from(float) } else { integer.into() };
    let given = node.get::<Tensor>("default_tensor")?.and_then(|tensor| tensor.iter().next());
    let default = given.unwrap_or(usual).cast(values.ty());

    let x = g.cast(x, if keys.ty().is_float() { keys.ty() } else { I64 })?;
    let entries = keys.iter().map(|key| key.cast(g[x].ty)).zip(values.iter());
    let (missing, mut entries): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| key.to_f64().is_nan());
    // Of equal keys the last holds.
    let order = |key: Scalar| (key.to_f64() + 0.0, key.to_i128());
    entries.reverse();
    entries.sort_by(|a, b| order(a.0).partial_cmp(&order(b.0)).expect("no key is NaN"));
    entries.dedup_by_key(|(key, _)| order(*key));
    let found = looked_up(g, x, &entries, default)?;
    let Some(&(_, value)) = missing.last() else { return Ok(found) };
    Ok(g.map([x, found], |[x, found]| x.is_nan().select(found.like(value), found))?)
}

/// The value of each element's key. The keys rise.
pub(super) fn looked_up(g: &mut Builder, x: ValueId, entries: &[(Scalar, Scalar)], default: Scalar) -> Result<ValueId> {
    if entries.len() <= MOST_COMPARED {
        return Ok(g.map([x], |[x]| {
            let value = |value: Scalar| x.scope().constant(value);
            entries.iter().fold(value(default), |other, &(key, own)| x.equals(key).select(value(own), other))
        })?);
    }
    // A binary search for the last key that is not above it.
    let keys = g.constant(Tensor::from_fn(g[x].ty, [entries.len()], |at| entries[at].0));
    let values = g.constant(Tensor::from_fn(default.ty(), [entries.len()], |at| entries[at].1));
    let (mut place, mut left) = (filled(g, 0i32.into(), g[x].shape.clone())?, entries.len());
    while left > 1 {
        let half = left / 2;
        let later = narrow(g, keys, 0, half, entries.len() - half)?;
        let middle = g.op(Op::Gather { axis: 0 }, &[later, place])?;
        place =
            g.map([place, middle, x], |[place, middle, x]| middle.less_or_equal(x).select(place + half as i64, place))?;
        left -= half;
    }
    let [key, value] = [keys, values].map(|list| g.op(Op::Gather { axis: 0 }, &[list, place]));
    Ok(g.map([x, key?, value?], |[x, key, value]| x.equals(key).select(value, default))?)
}

fn one_hot(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, categories) = (node.input(0)?, node.required::<Vec<i64>>("cats_int64s")?);
    let x = unsqueeze(g, x, g[x].rank())?;
    // Vectors compare 32 bits. A NaN is no category, though a cast makes it zero.
    let is_small = categories.iter().all(|category| category.unsigned_abs() < i32::MAX as u64);
    let (ty, none) = if is_small { (I32, i32::MIN.into()) } else { (I64, i64::MIN) };
    let x = g.map([x], |[x]| {
        let whole =
            if x.ty().is_float() { x.is_nan().select(x.scope().constant(none), x.cast(I64)) } else { x.cast(I64) };
        if is_small { whole.clamp(none, -(none + 1)).cast(I32) } else { whole }
    })?;
    let categories = g.constant(Tensor::from_fn(ty, [categories.len()], |at| Scalar::from(categories[at]).cast(ty)));
    let hot = g.map([x, categories], |[x, category]| x.equals(category).select(x.scope().constant(1f32), 0.0))?;
    if node.flag("zeros", true)? {
        return Ok(hot);
    }
    // An unknown category fails the run, as an index out of range does.
    let known = g.reduce(hot, Reduction::Max, &[g[hot].rank() - 1])?;
    let zero = g.map([known], |[known]| (1.0 - known).cast(I64).check_index(1).cast(F32))?;
    add_optional(g, hot, Some(zero))
}
