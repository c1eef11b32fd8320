//! Drops work that does nothing, and moves work into weights and into cheaper primitives.

mod affine;
mod degenerate;
mod invariants;
mod one_hot;
mod projections;
mod reciprocals;
mod views;
mod windows;

pub(crate) use degenerate::identity_of;
pub(crate) use projections::{bias_of, channel_axis};
pub(crate) use views::{compose_views, softmax_before_reshape};

use crate::fold_constants::{CONTROL_RULES, narrow_map, unbroadcast_weights, view_before_broadcast};
use crate::rewrite::{Rule, rewrite};
use modelc_ir::{Graph, Result};

const RULES: &[Rule] = &[
    degenerate::fill_for_empty_input,
    degenerate::drop_identity,
    degenerate::flatten_concat,
    narrow_map,
    views::compose_views,
    views::cancel_views,
    view_before_broadcast,
    unbroadcast_weights,
    views::slice_for_gather,
    views::slice_from_concat,
    views::softmax_before_reshape,
    windows::pad_into_window,
    windows::reduce_for_whole_pool,
    windows::trim_idle_taps,
    windows::slice_for_strided_point,
    one_hot::gather_for_one_hot,
    affine::fold_into_weights,
    affine::collect_coefficients,
];

pub fn run(graph: Graph) -> Result<Graph> {
    let mut graph = rewrite(graph, RULES, CONTROL_RULES)?;
    invariants::hoist(&mut graph);
    reciprocals::multiply_for_divide(&mut graph)?;
    // Only now has every projection its final weights and bias.
    rewrite(graph, &[projections::merge_siblings, views::compose_views], &[])
}
