//! Weights in the order that the microkernel reads them: panels of sixteen columns, each one row after another.

use crate::context::Context;
use crate::map::{clear, copy};
use crate::place::{At, Place, groups};
use crate::{NarrowForm, Problem, narrow};
use modelc_ir::{Op, Piece, Strided, Tensor};
use modelc_loops::{Builder, Index, PANEL};

/// Matrices `[batch.., depth.., columns]`, to be stored as `[batch][panel][depth][16]` with zeros past the last column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    view: Strided,
    batch_axes: usize,
    /// Panels are then in this form, and lengths count bytes.
    pub(crate) narrow: Option<NarrowForm>,
}

impl Problem {
    /// The second input of a product as matrices.
    pub(crate) fn panels(&self) -> Option<Panels> {
        let (view, narrow) = (&self.inputs.get(self.weights())?.view, self.narrow());
        let taps = 2..view.rank();
        match self.op {
            Op::MatMul => Some(Panels { narrow, ..Panels::of_matrices(view) }),
            Op::Gather { .. } => Some(Panels { view: view.transposed(&[1, 0]), batch_axes: 0, narrow }),
            Op::Conv { .. } if self.is_depthwise() => {
                Some(Panels { view: view.transposed(&taps.chain([1, 0]).collect::<Vec<_>>()), batch_axes: 0, narrow })
            }
            Op::Conv { groups, .. } => {
                let split = view.reshaped(&[&[groups, view.dims[0] / groups], &view.dims[1..]].concat())?;
                let order: Vec<_> = [0].into_iter().chain(taps.map(|axis| axis + 1)).chain([2, 1]).collect();
                Some(Panels { view: split.transposed(&order), batch_axes: 1, narrow })
            }
            _ => None,
        }
    }
}

/// The offset of every position along some axes, in row-major order.
pub(crate) fn offsets(dims: &[usize], strides: &[isize]) -> Vec<isize> {
    dims.iter().zip(strides).fold(vec![0], |outer, (&dim, &stride)| {
        outer.iter().flat_map(|base| (0..dim as isize).map(move |i| base + i * stride)).collect()
    })
}

impl Panels {
    /// A batch axis along which the matrix repeats is stored once.
    pub(crate) fn of_matrices(view: &Strided) -> Self {
        let batch_axes = view.rank() - 2;
        let repeats = (0..batch_axes).filter(|&axis| view.strides[axis] == 0);
        Self { view: repeats.fold(view.clone(), |view, axis| view.narrowed(axis, 0, 1)), batch_axes, narrow: None }
    }

    pub(crate) fn batches(&self) -> usize {
        self.view.dims[..self.batch_axes].iter().product()
    }

    pub(crate) fn depth(&self) -> usize {
        self.view.dims[self.batch_axes..self.view.rank() - 1].iter().product()
    }

    pub(crate) fn columns(&self) -> usize {
        self.view.dims[self.view.rank() - 1]
    }

    pub(crate) fn matrix_len(&self) -> usize {
        self.columns().div_ceil(PANEL) * self.narrow.map_or(PANEL * self.depth(), |form| form.panel_bytes())
    }

    /// How far apart the packed matrices are along each batch axis.
    pub(crate) fn batch_strides(&self) -> Vec<isize> {
        let batch = Strided::row_major(&self.view.dims[..self.batch_axes]);
        batch.strides.iter().map(|stride| stride * self.matrix_len() as isize).collect()
    }

    pub(crate) fn deferred(&self, source: Tensor, start: usize) -> Tensor {
        let (view, panel_len) =
            (Strided { offset: self.view.offset + start as isize, ..self.view.clone() }, PANEL * self.depth());
        let (whole, count) = (Self { view, ..self.clone() }, self.batches() * self.columns().div_ceil(PANEL));
        let Some((corner, along)) = whole.box_in(source.dims()) else {
            let (ty, dims) = (source.ty(), [1, count * panel_len]);
            // Only a matrix is cut into pieces. Anything else is one row, which must be arranged whole.
            return Tensor::deferred(ty, &dims, &[], move |piece: &Piece| whole.arrange(&source, dims).piece(piece));
        };
        Tensor::deferred(source.ty(), &[count, panel_len], &[], move |piece: &Piece| {
            let mut part = corner.map(|first| first..first + whole.depth());
            let [first, end] = [piece[0].start, piece[0].end].map(|panel| whole.columns().min(panel * PANEL));
            part[along] = corner[along] + first..corner[along] + end;
            let part = source.piece(&part);
            let matrix = Self::of_matrices(&Strided::row_major(part.dims()).transposed(&[1 - along, along]));
            matrix.arrange(&part, [piece[0].len(), panel_len]).along(1, piece[1].clone())
        })
    }

    /// If it is one rectangle of a matrix with these dims: its first element, and the axis of its columns.
    fn box_in(&self, dims: &[usize]) -> Option<([usize; 2], usize)> {
        let (&[_, width], &[down, across]) = (dims, &self.view.strides[self.batch_axes..]) else { return None };
        let along = [(1, width as isize), (width as isize, 1)].iter().position(|&steps| steps == (down, across))?;
        let corner = [(self.view.offset as usize).checked_div(width)?, self.view.offset as usize % width];
        (self.batches() == 1 && corner[1] + [self.depth(), self.columns()][along] <= width).then_some((corner, along))
    }

    pub(crate) fn arrange(&self, source: &Tensor, dims: [usize; 2]) -> Tensor {
        let source = source.plain();
        let packed = match source.ty().bytes() {
            1 => self.arrange_words::<1>(source.bytes().as_chunks().0),
            2 => self.arrange_words::<2>(source.bytes().as_chunks().0),
            4 => self.arrange_words::<4>(source.bytes().as_chunks().0),
            _ => self.arrange_words::<8>(source.bytes().as_chunks().0),
        };
        Tensor::from_bytes(source.ty(), dims, packed).expect("only the order changed")
    }

    /// Plain loops over slices: build scripts run this unoptimised.
    pub(crate) fn arrange_words<const SIZE: usize>(&self, source: &[[u8; SIZE]]) -> Vec<u8> {
        let (Strided { dims, strides, offset }, last) = (&self.view, self.view.rank() - 1);
        let rows = offsets(&dims[self.batch_axes..last], &strides[self.batch_axes..last]);
        let (columns, column_stride) = (dims[last], strides[last]);
        let mut packed = vec![0; self.batches() * self.matrix_len() * SIZE];
        let mut packed_rows = packed.as_chunks_mut().0.chunks_exact_mut(PANEL);
        for batch in offsets(&dims[..self.batch_axes], strides) {
            for first in (0..columns).step_by(PANEL) {
                let width = PANEL.min(columns - first);
                for (row, to) in rows.iter().zip(&mut packed_rows) {
                    let (mut from, mut lane) = (offset + batch + row + first as isize * column_stride, 0);
                    if column_stride == 1 {
                        to[..width].copy_from_slice(&source[from as usize..][..width]);
                        continue;
                    }
                    while lane < width {
                        to[lane] = source[from as usize];
                        (from, lane) = (from + column_stride, lane + 1);
                    }
                }
            }
        }
        packed
    }

    pub(crate) fn arrange_narrow(&self, form: &NarrowForm, source: &Tensor, start: usize) -> Tensor {
        let (Strided { dims, strides, offset }, last) = (&self.view, self.view.rank() - 1);
        let of_batch = |batch: isize| {
            let panel =
                move |first| (start as isize + offset + batch + first as isize * strides[last], dims[last] - first);
            (0..dims[last]).step_by(PANEL).map(panel).map(|(position, left)| (position, left.min(PANEL)))
        };
        let panels: Vec<_> = offsets(&dims[..self.batch_axes], strides).into_iter().flat_map(of_batch).collect();
        let rows = offsets(&dims[self.batch_axes..last], &strides[self.batch_axes..last]);
        narrow::pack(form, source, &panels, &rows, strides[last])
    }

    /// Packs at run time the one matrix that starts at `from`.
    pub(crate) fn pack_into(&self, b: &mut Builder, cx: &Context, from: &Place, to: &Place) {
        let mut dims = self.view.dims[self.batch_axes..].to_vec();
        let last = dims.len() - 1;
        dims[last] = PANEL;
        let from = from.with_strides(self.view.strides[self.batch_axes..].to_vec());
        let to = to.with_strides(Strided::row_major(&dims).strides);
        groups(b, "panel", self.columns(), PANEL, &mut |b, first, width| {
            let to = Place { offset: &to.offset + &first * self.depth(), ..to.clone() };
            if width < PANEL {
                clear(b, cx, &dims, &to);
            }
            copy(b, cx, &[&dims[..last], &[width]].concat(), &from.moved(&At::ORIGIN.plus(last, first)), &to);
        });
    }
}

/// Where a column starts in a packed matrix of this depth.
pub(crate) fn column_offset(column: &Index, depth: usize) -> Index {
    column / PANEL * (depth * PANEL) + column % PANEL
}

/// The packed second input of a convolution, for each of its groups: packed here unless it is a constant.
pub(crate) fn filters(b: &mut Builder, cx: &Context) -> Place {
    let (panels, given) = (cx.problem.panels().expect("a convolution has filters"), &cx.inputs[1]);
    let strides = vec![panels.matrix_len() as isize];
    if cx.problem.inputs[1].constant {
        return Place { offset: Index::ZERO, ..given.with_strides(strides) };
    }
    let packed = cx.scratch(panels.batches() * panels.matrix_len(), strides);
    let given = given.with_strides(panels.view.strides[..panels.batch_axes].to_vec());
    b.parallel("group", panels.batches(), |b, group| {
        let at = At::ORIGIN.plus(0, group);
        panels.pack_into(b, cx, &given.moved(&at), &packed.moved(&at));
    });
    packed
}
