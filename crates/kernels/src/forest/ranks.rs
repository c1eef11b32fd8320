//! Turns a row's features into the integers that nodes compare: their ranks, or else their keys.

use super::layout::Table;
use super::tables::{Tables, is_below};
use crate::place::{At, Span};
use modelc_ir::ElementType::{F64, I32, I64, U32, U64};
use modelc_loops::{BufferId, Builder, Expr, Index, Operation};

/// Goes through the rows once for each group of columns, whose keys so stay in the cache. The body gets the group's
/// number, the row among the `count`, and an integer for each column.
pub(super) fn each_rank(
    b: &mut Builder,
    tables: &Tables,
    first: &Index,
    count: &Index,
    body: impl FnOnce(&mut Builder, &Index, &Index, Vec<Expr>),
) {
    let layout = tables.layout;
    let deepest = layout.column_groups.last().map_or(0, |group| layout.search_depth(group));
    let (lanes, most_keys) = (layout.column_lanes, layout.column_lanes << deepest);
    b.serial("columns", layout.column_groups.len(), |b, group| {
        let record = &group * layout.column_record();
        let start = tables.index(b, "start", Table::Columns, &record, tables.len(Table::Keys) - most_keys + 1);
        let keys = tables.window(b, "bounds", Table::Keys, start);
        let depth = tables.index(b, "depth", Table::Columns, &record + 1, deepest + 1);
        b.serial("row", count, |b, row| {
            let key_of = |lane: usize| {
                let feature = tables.index(b, "feature", Table::Columns, &record + 2 + lane, layout.forest.features);
                let value = tables.cx.inputs[0].load(b, &At::ORIGIN.plus(0, first + &row).plus(1, feature), Span::ONE);
                let missing = b.load(keys, lane);
                key(b, value, missing)
            };
            let own = Vec::from_iter((0..lanes).map(key_of));
            let ranks = if layout.is_ranked { search(b, (keys, most_keys), &own, &depth) } else { own };
            body(b, &group, &row, ranks);
        });
    });
}

/// An unsigned integer in the order of the floats, or `missing` for a NaN.
pub(super) fn key(b: &mut Builder, value: Expr, missing: Expr) -> Expr {
    let is_double = value.ty.element == F64;
    let (unsigned, signed, infinity) = if is_double { (U64, I64, 0x7ff << 52) } else { (U32, I32, 0xff << 23) };
    let top = unsigned.bits() as usize - 1;
    let (bits, sign) =
        (b.bind("bits", value.bitcast(unsigned)), |of: Expr| of.convert(signed).shift_right(top).convert(unsigned));
    let ordered = b.bind("ordered", &bits ^ (sign(bits.clone()) | (i64::MIN >> (63 - top))));
    let is_nan = sign(bits.like(infinity) - (&bits & (i64::MAX >> (63 - top))));
    b.bind("key", &ordered ^ ((&ordered ^ missing) & is_nan))
}

/// The children of position `i` are `2i` and `2i + 1`, so the last bits of a cursor are the turns that it took.
fn search(b: &mut Builder, (bounds, len): (BufferId, usize), keys: &[Expr], depth: &Index) -> Vec<Expr> {
    let cursors = Vec::from_iter((0..keys.len()).map(|lane| Expr::constant((keys.len() + lane) as u32)));
    let cursors = Vec::from_iter(cursors.into_iter().map(|first| b.variable("cursor", first)));
    b.serial("level", depth, |b, _| {
        for (key, cursor) in keys.iter().zip(&cursors) {
            let at = b.index_from("at", cursor.get(), len);
            let bound = b.load(bounds, at);
            b.assign(*cursor, cursor.get() + cursor.get() + is_below(&bound, key));
        }
    });
    let turns = Expr::constant(1u32).binary(Operation::Shl, Expr::index(depth.clone()).convert(U32)) - 1;
    let turns = b.bind("turns", turns);
    cursors.iter().map(|cursor| cursor.get() & &turns).collect()
}
