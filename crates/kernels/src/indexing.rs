//! Gather and scatter. Every index is checked before it is used.

use crate::context::Context;
use crate::formula::{checked_index, combine};
use crate::map::memory_order;
use crate::pack::column_offset;
use crate::place::{At, Place, Span, coalesce, nest, vectors};
use crate::vectorize::has_lanes;
use modelc_ir::{ElementType, Reduction};
use modelc_loops::{Builder, Expr, Index, LoopKind, PANEL};

pub(crate) fn read_index(b: &mut Builder, indices: &Place, at: &At, count: &Index) -> Index {
    let given = indices.load(b, at, Span::ONE);
    // Every byte names a row of a table of 256, a negative one from the end.
    if indices.ty.bytes() == 1 && count.as_constant() == Some(256) {
        return b.index_from("row", given.convert(ElementType::U8).convert(ElementType::I64), 256);
    }
    let rows = count.as_constant().map_or(Expr::index(count.clone()), |count| Expr::constant(count as i64));
    let checked = checked_index(b, given.convert(ElementType::I64), rows);
    b.index_from("row", checked, b.bounds(count).1 as usize)
}

pub(crate) fn gather(b: &mut Builder, cx: &Context, axis: usize) {
    let (data, count) = (&cx.inputs[0], cx.len(&cx.problem.inputs[0], axis));
    // The rows of a tied table are the columns of a product's panels.
    let table = &cx.problem.inputs[0];
    let (is_packed, picks) = (table.constant, &cx.inputs[1].strides);
    let (before, after) =
        (&data.strides[..axis], if is_packed { &[PANEL as isize] } else { &data.strides[axis + 1..] });
    // Both inputs, as they move along the axes of the output.
    let rows = data.with_strides([before, &vec![0; picks.len()], after].concat());
    let indices = cx.inputs[1].with_strides([&vec![0; axis], &picks[..], &vec![0; after.len()]].concat());
    let mut dims = cx.problem.dims().to_vec();
    let order = memory_order(&dims, &cx.sink.output);
    let mut axes = coalesce(&mut dims, &order, cx.sink.places().chain([&rows, &indices]));
    let inner = axes.pop_if(|axis| indices.stride(*axis) == 0);
    nest(b, LoopKind::Parallel, &dims, &axes, &At::ORIGIN, &mut |b, at| {
        let picked = read_index(b, &indices, at, &count);
        let picked = if is_packed { column_offset(&picked, table.dims()[1]) } else { picked * data.stride(axis) };
        if count == Index::ZERO {
            return;
        }
        let (row, sink) =
            (Place { offset: &rows.offset + picked, ..rows.clone() }.open(b, "x_at", at), cx.sink.open(b, at));
        let (axis, len) = inner.map_or((0, 1), |axis| (axis, dims[axis]));
        let lanes = if len > 1 && has_lanes(data.ty) { cx.isa.lanes() } else { 1 };
        vectors(b, axis, len, lanes, &mut |b, at, span| {
            let value = row.load(b, at, span);
            sink.put(b, at, span, value);
        });
    });
}

pub(crate) fn scatter(b: &mut Builder, cx: &Context, reduction: Option<Reduction>) {
    let (indices, updates, output) = (&cx.inputs[0], &cx.inputs[1], &cx.outputs[0]);
    let mut dims = cx.problem.inputs[1].dims().to_vec();
    let order: Vec<_> = memory_order(cx.problem.dims(), output).into_iter().filter(|&axis| axis != 0).collect();
    let mut axes = coalesce(&mut dims, &order, [updates, output]);
    let (inner, len) = axes.pop().map_or((0, 1), |axis| (axis, dims[axis]));
    let lanes = if len > 1 { cx.lanes(output.ty) } else { 1 };
    b.serial("update", cx.len(&cx.problem.inputs[1], 0), |b, update| {
        let update = At::ORIGIN.plus(0, update);
        let row = At::ORIGIN.plus(0, read_index(b, indices, &update, &cx.len(&cx.problem.outputs[0], 0)));
        let (from, to) = (updates.moved(&update), output.moved(&row));
        nest(b, LoopKind::Parallel, &dims, &axes, &At::ORIGIN, &mut |b, at| {
            let (from, to) = (from.open(b, "x_at", at), to.open(b, "y_at", at));
            vectors(b, inner, len, lanes, &mut |b, at, span| {
                let mut value = from.load(b, at, span);
                if let Some(reduction) = reduction {
                    let old = to.load(b, at, span);
                    value = combine(b, reduction, old, value);
                }
                to.store(b, at, span, value);
            });
        });
    });
}
