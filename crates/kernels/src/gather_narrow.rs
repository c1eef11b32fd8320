//! Gathers rows of a narrow table. A row is a column of a panel, so it is read one element at a time.

use crate::context::Context;
use crate::indexing::read_index;
use crate::narrow::{NarrowForm, Reader};
use crate::place::{At, Place, Span, nest};
use modelc_loops::{Builder, Index, LoopKind};

pub(crate) fn gather(b: &mut Builder, cx: &Context, form: NarrowForm) {
    let (dims, rows) = (cx.problem.dims(), cx.problem.inputs[0].dims()[0]);
    let (panels, along) = (Place { offset: Index::ZERO, ..cx.inputs[0].clone() }, dims.len() - 1);
    nest(b, LoopKind::Parallel, dims, &(0..along).collect::<Vec<_>>(), &At::ORIGIN, &mut |b, at| {
        let row = read_index(b, &cx.inputs[1], at, &rows.into());
        let (reader, sink) = (Reader::new(b, form, &panels, &row, 1, 1), cx.sink.open(b, at));
        if form.is_in_words() {
            return reader.each_in_words(b, &mut |b, step, _, value| {
                sink.put(b, &At::ORIGIN.plus(along, step), Span::ONE, value);
            });
        }
        form.each_block(b, &mut |b, first, len| {
            let block = reader.block(b, &first, len);
            b.parallel("j", len, |b, j| {
                let step = &first + j;
                let value = block.vector(b, 0, &step);
                let value = reader.finish(b, vec![value]).remove(0);
                sink.put(b, &At::ORIGIN.plus(along, step), Span::ONE, value);
            });
        });
    });
}
