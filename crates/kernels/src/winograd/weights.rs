//! Where the products of a Winograd convolution find the filters' points.

use super::kernel::Winograd;
use crate::NarrowForm;
use crate::gemm::Right;
use crate::place::{At, Place, groups, odd_lines};
use modelc_loops::{Builder, Index, PANEL};

pub(super) enum Weights {
    /// Of all filters, as [`super::Filters`] has them: in the constants, or in the workspace from narrow ones.
    Whole(Place),
    /// Room for one row of points of a few narrow filters.
    Row(NarrowForm, Place),
}

/// Gets a point's number, some filters of a block as their first and their count, and their matrix.
pub(super) type EachMatrix<'a> = dyn FnMut(&mut Builder, Index, (Index, usize), (Place, Right)) + 'a;

impl Weights {
    pub fn new(b: &mut Builder, winograd: &Winograd) -> Self {
        let (cx, filters) = (winograd.cx, &winograd.plan.filters);
        let ([down, across], channels, matrix) = (filters.transforms, filters.view.dims[1], filters.matrix_len());
        let Some(form) = cx.problem.narrow() else {
            return Self::Whole(Place { offset: Index::ZERO, ..cx.inputs[1].clone() });
        };
        if winograd.plan.transforms_for_each_block() {
            let width = PANEL.max(2 * cx.isa.lanes());
            let pitch = odd_lines(channels * width);
            return Self::Row(form, cx.scratch(pitch * across.points(), vec![width as isize, 1, pitch as isize]));
        }
        let all = cx.scratch(filters.transformed_len(), vec![PANEL as isize, 1, matrix as isize]);
        b.parallel("filters", filters.view.dims[0] / filters.block, |b, group| {
            b.parallel("panel", filters.block.div_ceil(PANEL), |b, panel| {
                b.parallel("row", down.points(), |b, row| {
                    let point = &group * filters.points() + &row * across.points();
                    let to =
                        Place { offset: &all.offset + point * matrix + &panel * (PANEL * channels), ..all.clone() };
                    winograd.transform_filters(b, form, (&(&group * filters.block + &panel * PANEL), PANEL), &row, &to);
                });
            });
        });
        Self::Whole(all)
    }

    /// For one block of filters.
    pub fn each_matrix(&self, b: &mut Builder, winograd: &Winograd, group: &Index, body: &mut EachMatrix) {
        let (filters, [down, across]) = (&winograd.plan.filters, winograd.plan.filters.transforms);
        match self {
            Self::Whole(all) => b.parallel("point", filters.points(), |b, point| {
                let offset = &all.offset + (group * filters.points() + &point) * filters.matrix_len();
                body(
                    b,
                    point,
                    (Index::ZERO, filters.block),
                    (Place { offset, ..all.clone() }, Right::Packed { streamed: true }),
                );
            }),
            Self::Row(form, points) => b.parallel("row", down.points(), |b, row| {
                groups(b, "panel", filters.block, points.stride(0) as usize, &mut |b, first, count| {
                    winograd.transform_filters(b, *form, (&(group * filters.block + &first), count), &row, points);
                    b.parallel("point", across.points(), |b, point| {
                        let right = (points.moved(&At::ORIGIN.plus(2, &point)), Right::Strided([points.stride(0), 1]));
                        body(b, &row * across.points() + point, (first.clone(), count), right);
                    });
                });
            }),
        }
    }
}
