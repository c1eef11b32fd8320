//! Weights in the order that the microkernel reads them: panels of sixteen columns, each one row after another.

use crate::context::Context;
use crate::integer::{Order, Words};
use crate::map::{clear, copy};
use crate::place::{At, Place, groups};
use crate::{Algorithm, NarrowForm, Problem, narrow, winograd};
use modelc_ir::{Element, Op, Strided, Tensor};
use modelc_loops::{Builder, Index, Isa};

pub(crate) use modelc_loops::PANEL;

/// Matrices `[batch.., depth.., columns]`, to be stored as `[batch][panel][depth][16]` with zeros past the last column.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Panels {
    view: Strided,
    batch_axes: usize,
    /// Panels are then in this form, and lengths count bytes.
    narrow: Option<NarrowForm>,
}

/// How a kernel wants its constant second input rearranged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    Panels(Panels),
    Winograd(winograd::Filters),
    Words(Words),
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

    pub fn packing(&self, algorithm: Algorithm, isas: &[Isa]) -> Option<Packing> {
        self.inputs.get(self.weights()).filter(|weights| weights.constant)?;
        match algorithm {
            _ if self.integer_sums().is_some() => Some(Packing::Words(Words::of(self, Order::of(isas)))),
            Algorithm::Direct => self.panels().map(Packing::Panels),
            Algorithm::Winograd { tile } => Some(Packing::Winograd(winograd::Plan::new(self, tile).filters)),
        }
    }
}

impl Packing {
    pub fn elements(&self) -> usize {
        match self {
            Packing::Panels(panels) => panels.batches() * panels.matrix_len(),
            Packing::Winograd(filters) => filters.packed_len(),
            Packing::Words(words) => words.bytes(),
        }
    }

    /// `start` is the position in `source` of the operand's lowest element.
    pub fn apply(&self, source: &Tensor, start: usize) -> Tensor {
        fn words<T: Element>(source: &Tensor) -> Vec<T> {
            let words = Tensor::from_bytes(T::TYPE, source.dims(), source.bytes().clone());
            words.expect("the word has the element's size").to_vec()
        }
        if let Packing::Panels(panels @ Panels { narrow: Some(form), .. }) = self {
            return panels.arrange_narrow(form, source, start);
        }
        let packed = match (self, source.ty().bytes()) {
            (Packing::Words(words), _) => words.arrange(&source.bytes()[start..]),
            (Packing::Winograd(filters), _) => filters.transform(&words(source)[start..]),
            (Packing::Panels(panels), 1) => panels.arrange::<u8>(&words(source)[start..]),
            (Packing::Panels(panels), 2) => panels.arrange::<u16>(&words(source)[start..]),
            (Packing::Panels(panels), 4) => panels.arrange::<u32>(&words(source)[start..]),
            (Packing::Panels(panels), _) => panels.arrange::<u64>(&words(source)[start..]),
        };
        Tensor::from_bytes(source.ty(), packed.dims(), packed.bytes().clone()).expect("only the order changed")
    }
}

/// The offset of every position along some axes, in row-major order.
fn offsets(dims: &[usize], strides: &[isize]) -> Vec<isize> {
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

    fn batches(&self) -> usize {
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

    /// Plain loops over slices: build scripts run this unoptimised.
    fn arrange<T: Element + Default>(&self, source: &[T]) -> Tensor {
        let (Strided { dims, strides, offset }, last) = (&self.view, self.view.rank() - 1);
        let rows = offsets(&dims[self.batch_axes..last], &strides[self.batch_axes..last]);
        let (columns, column_stride) = (dims[last], strides[last]);
        let mut packed = vec![T::default(); self.batches() * self.matrix_len()];
        let mut packed_rows = packed.chunks_exact_mut(PANEL);
        for batch in offsets(&dims[..self.batch_axes], strides) {
            for first in (0..columns).step_by(PANEL) {
                let width = PANEL.min(columns - first);
                for (row, to) in rows.iter().zip(&mut packed_rows) {
                    let (mut from, mut lane) = (offset + batch + row + first as isize * column_stride, 0);
                    while lane < width {
                        to[lane] = source[from as usize];
                        (from, lane) = (from + column_stride, lane + 1);
                    }
                }
            }
        }
        Tensor::new([packed.len()], packed)
    }

    fn arrange_narrow(&self, form: &NarrowForm, source: &Tensor, start: usize) -> Tensor {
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
