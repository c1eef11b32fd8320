//! Operators that put values at the places that indices or diagonals name.

use super::prelude::*;
use crate::operators::indexing::{as_rows, indices, tuple_rows};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("EMBEDDING_LOOKUP_SPARSE", Integers, sparse_lookup).limited(BOUND),
    builtin("MATRIX_DIAG", Any, diagonal),
    builtin("MATRIX_SET_DIAG", Any, |g, node| {
        let (matrices, diagonals) = (like_output(g, node, 0)?, like_output(g, node, 1)?);
        set_diagonal(g, matrices, diagonals)
    }),
    builtin("ONE_HOT", Integers, one_hot).limited(BOUND),
    builtin("SCATTER_ND", Integers, scatter_nd).limited(BOUND),
    builtin("SEGMENT_SUM", Numbers, segment_sum).limited("no more segments than rows"),
    builtin("SPARSE_TO_DENSE", Integers, sparse_to_dense).limited(BOUND),
    builtin("UNSORTED_SEGMENT_MAX", Numbers, |g, node| unsorted(g, node, Reduction::Max)).limited(BOUND),
    builtin("UNSORTED_SEGMENT_MIN", Numbers, |g, node| unsorted(g, node, Reduction::Min)).limited(BOUND),
    builtin("UNSORTED_SEGMENT_PROD", Numbers, |g, node| unsorted(g, node, Reduction::Product)).limited(BOUND),
    builtin("UNSORTED_SEGMENT_SUM", Numbers, |g, node| unsorted(g, node, Reduction::Sum)).limited(BOUND),
];

const BOUND: &str = "sizes that the data decides need a bound";

fn stored_zeros(g: &mut Builder, node: &Node, ty: ElementType, shape: Shape) -> Result<ValueId> {
    let zero = super::movement::real_zero(g, node, ty);
    Ok(g.broadcast(zero, shape)?)
}

fn diagonal(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let diagonals = like_output(g, node, 0)?;
    let (shape, last) = (&g[diagonals].shape, axis_of(-1, g[diagonals].rank())?);
    let shape = [&shape[..], &shape[last..]].concat();
    let zeros = stored_zeros(g, node, g[diagonals].ty, shape)?;
    set_diagonal(g, zeros, diagonals)
}

fn set_diagonal(g: &mut Builder, matrices: ValueId, diagonals: ValueId) -> Result<ValueId> {
    let (shape, rows) = (g[matrices].shape.clone(), axis_of(-2, g[matrices].rank())?);
    let expected = [&shape[..rows], &[shape[rows].at_most(&shape[rows + 1])]].concat();
    ensure!(may_match(&g[diagonals].shape, &expected), "its diagonals must be {expected:?}");
    // They run along the shorter side.
    let across = if expected[rows] == shape[rows] { rows + 1 } else { rows };
    let diagonals = unsqueeze(g, diagonals, across)?;
    Ok(g.generate(shape, &[diagonals, matrices], |scope, given| {
        scope.position(rows).equals(scope.position(rows + 1)).select(given[0], given[1])
    })?)
}

/// Unlike ONNX's, a negative class is none.
fn one_hot(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (classes, depth) = (node.input(0)?, node.measure(g, node.input(1)?, None)?);
    let axis = node.axis("axis", -1, g[classes].rank() + 1)?;
    let [on, off] = [2, 3].map(|input| like_output(g, node, input).and_then(|value| reshape(g, value, &[])));
    let classes = unsqueeze(g, classes, axis)?;
    let mut shape = g[classes].shape.clone();
    shape[axis] = depth;
    Ok(g.generate(shape, &[classes, on?, off?], |scope, given| {
        given[0].cast(I64).equals(scope.position(axis)).select(given[1], given[2])
    })?)
}

/// The updates broadcast to a part of `data` for each tuple of indices.
fn scatter(g: &mut Builder, [data, tuples, updates]: [ValueId; 3], reduction: Option<Reduction>) -> Result<ValueId> {
    let [rows, places] = tuple_rows(g, data, tuples, 0)?;
    let updates = g.broadcast(updates, [&g[places].shape, &g[rows].shape[1..]].concat())?;
    let operands = [rows, as_rows(g, places, g[places].rank())?, as_rows(g, updates, g[places].rank())?];
    let y = g.op(Op::Scatter { reduction }, &operands)?;
    Ok(g.reshape(y, g[data].shape.clone())?)
}

/// Updates for one place add up.
fn scatter_nd(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    on_real_numbers(g, node, 1, |g, node, updates| {
        let (ty, shape) = (g[updates].ty, given_shape(g, node, 2)?);
        let (working, reduction) = if ty == ElementType::Bool { (U8, Reduction::Max) } else { (ty, Reduction::Sum) };
        let operands = [filled(g, Scalar::zero(working), shape)?, node.input(0)?, g.cast(updates, working)?];
        let y = scatter(g, operands, Some(reduction))?;
        Ok(g.cast(y, ty)?)
    })
}

fn sparse_to_dense(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut tuples, shape) = (node.input(0)?, given_shape(g, node, 1)?);
    if g[tuples].rank() < 2 {
        tuples = g.reshape(tuples, vec![Dim::product(&g[tuples].shape), Dim::ONE])?;
    }
    let (values, default) = (like_output(g, node, 2)?, like_output(g, node, 3)?);
    let default = reshape(g, default, &[])?;
    let dense = g.broadcast(default, shape)?;
    scatter(g, [dense, tuples, values], None)
}

/// Combines the rows that have one id. A negative id drops its row, and one that is too great fails the run.
fn segments(g: &mut Builder, x: ValueId, ids: ValueId, count: Dim, reduction: Reduction) -> Result<ValueId> {
    let (ty, leading, spare) = (g[x].ty, g[ids].rank(), count.extent());
    let fits = g[x].shape.get(..leading).is_some_and(|outer| may_match(outer, &g[ids].shape));
    ensure!(fits, "its ids {:?} do not fit its data {:?}", g[ids].shape, g[x].shape);
    let ids = indices(g, ids)?;
    let places = generate_with_sizes(
        g,
        g[x].shape[..leading].to_vec(),
        &[ids],
        std::slice::from_ref(&count),
        |_, id, count| {
            id[0].less(0).select(id[0].like(spare as i64), id[0].less(count[0]).select(id[0], spare as i64 + 1))
        },
    )?;
    // An empty segment gets a finite number.
    let most = if ty == ElementType::F64 { f64::MAX } else { f32::MAX.into() };
    let first = match reduction {
        Reduction::Sum => 0.0,
        Reduction::Product => 1.0,
        Reduction::Max => -most,
        Reduction::Min => most,
    };
    let start = filled(g, Scalar::from_f64(ty, first), [&[(spare + 1).into()], &g[x].shape[leading..]].concat())?;
    let operands = [start, as_rows(g, places, leading)?, as_rows(g, x, leading)?];
    let y = g.op(Op::Scatter { reduction: Some(reduction) }, &operands)?;
    narrow(g, y, 0, 0, count)
}

/// Converters merge the axes of an einsum's shape this way, and a range cannot be followed through a scatter. Gives
/// the places in each segment, if the data is a list of sizes and the ids are constant and leave no segment empty.
fn segments_of_sizes(g: &Builder, node: &mut Node, count: &Dim) -> Result<Option<Vec<Vec<i64>>>> {
    let (x, ids) = (node.input(0)?, node.input(1)?);
    let is_list = matches!(g[x].ty, I32 | I64) && g[x].rank() == 1 && g[ids].shape == g[x].shape;
    let count = count.as_fixed().filter(|&count| is_list && (1..=g[x].elements()).contains(&count));
    let Some(count) = count.filter(|_| node.known_sizes(g, x).is_some()) else { return Ok(None) };
    let Some(ids) = node.known(g, ids)? else { return Ok(None) };
    let mut members = vec![Vec::new(); count];
    for (place, id) in (0..).zip(ids.iter()).filter(|(_, id)| id.to_i128() >= 0) {
        let Some(segment) = members.get_mut(id.to_i128() as usize) else { refuse!("its id {id} is out of range") };
        segment.push(place);
    }
    Ok(members.iter().all(|segment| !segment.is_empty()).then_some(members))
}

fn unsorted(g: &mut Builder, node: &mut Node, reduction: Reduction) -> Result<ValueId> {
    let count = node.measure(g, node.input(2)?, None)?;
    if let Some(members) = segments_of_sizes(g, node, &count)? {
        let sizes = node.input(0)?;
        let merge = |places: Vec<i64>| {
            let places = g.constant(Tensor::new([places.len()], places));
            let own = look_up(g, sizes, places)?;
            Ok(g.reduce(own, reduction, &[0])?)
        };
        let merged = members.into_iter().map(merge).collect::<Result<Vec<_>>>()?;
        return concat(g, &merged, 0);
    }
    on_real_numbers(g, node, 0, |g, node, x| segments(g, x, node.input(1)?, count, reduction))
}

fn segment_sum(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ids = node.input(1)?;
    let [len] = shape_of_rank(g, ids)?;
    let last = g.reduce(ids, Reduction::Max, &[0])?;
    let count = g.map([last], |[last]| last.max(-1) + 1)?;
    let most = node.known(g, count)?.is_none().then_some(len.extent());
    let count = node.measure(g, count, most)?;
    on_real_numbers(g, node, 0, |g, _, x| segments(g, x, ids, count, Reduction::Sum))
}

/// The ids are the values of a sparse tensor. Their weighted rows are combined along its last axis.
fn sparse_lookup(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (ids, weights, table, mut outer) = (node.input(0)?, node.input(3)?, node.input(4)?, given_shape(g, node, 2)?);
    let ([_, rank], combiner) =
        (shape_of_rank(g, node.input(1)?)?, node.choice("combiner", &["SUM", "MEAN", "SQRTN"])?);
    ensure!(
        g[ids].rank() == 1 && rank == outer.len() && outer.pop().is_some(),
        "its indices do not fit its dense shape"
    );
    let (tuples, rows) = (narrow(g, node.input(1)?, 1, 0, outer.len())?, look_up(g, table, ids)?);
    let weights = along_axis(g, weights, 0, g[rows].rank())?;
    let sum = |g: &mut Builder, terms: ValueId| {
        let zeros = filled(g, Scalar::zero(g[terms].ty), [&outer, &g[terms].shape[1..]].concat())?;
        scatter(g, [zeros, tuples, terms], Some(Reduction::Sum))
    };
    let terms = g.map([rows, weights], |[row, weight]| row * weight)?;
    let y = sum(g, terms)?;
    if combiner == "SUM" {
        return Ok(y);
    }
    let shares = g.map([weights], |[weight]| if combiner == "MEAN" { weight } else { weight * weight })?;
    let total = sum(g, shares)?;
    Ok(g.map([y, total], |[y, total]| {
        total.equals(0.0).select(y, y / if combiner == "MEAN" { total } else { total.sqrt() })
    })?)
}
