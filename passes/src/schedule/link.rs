//! A step seen as a link of a stream: something that makes its result a row at a time, from a few rows of its operands.

use crate::program::{BagId, Compute, Home, Program, ROW_AXIS, Step, View};
use modelc_ir::{Op, Reduction, Strided, WindowAxis, shape_of};
use modelc_loops::Index;
use std::collections::HashMap;

/// Elementwise work on this many elements counts as one pixel: a vector of them.
const ELEMENTS_PER_PIXEL: usize = 16;
/// More calls than this would cost more than any further saving is worth.
const MOST_CALLS: usize = 2048;

pub struct Link {
    /// Its rows are along [`ROW_AXIS`].
    pub compute: Compute,
    pub rows: usize,
    row_elements: usize,
    /// The elements that a kernel's tile takes from one pixel.
    pixel_elements: usize,
    /// It adds up the rows of its input, so its result is complete only after the stream.
    pub sums: bool,
    /// One for each operand and result that is not a constant.
    pub uses: Vec<Use>,
}

pub struct Use {
    pub bag: BagId,
    pub writes: bool,
    pub window: WindowAxis,
    /// None if any row of the link may touch any of the bag.
    pub rows: Option<Rows>,
}

/// Row `r` of a view lies within bytes `r * stride..(r + 1) * stride` of each plane of its bag.
#[derive(Clone, Copy)]
pub struct Rows {
    pub stride: usize,
    /// How far apart the planes are, if some axis lies outside the rows: images, or channels that come first.
    pub plane: Option<usize>,
}

impl Rows {
    fn of(view: &View, rank: usize) -> Option<Self> {
        let (Strided { dims, strides, offset }, bytes) = (&view.at, view.ty.bytes());
        let stride = *strides.get(ROW_AXIS).filter(|&&stride| stride > 0 && dims.len() == rank)?;
        let others = || (0..rank).filter(|&axis| axis != ROW_AXIS);
        let plane = others().map(|axis| strides[axis]).filter(|&other| other >= stride).min();
        let inner =
            others().filter(|&axis| strides[axis] < stride).map(|axis| (dims[axis] as isize - 1) * strides[axis]);
        let end = plane.map_or(*offset, |plane| offset % plane) + inner.sum::<isize>() + 1;
        let fits = |plane: isize| {
            (dims[ROW_AXIS] as isize - 1) * stride + end <= plane
                && others().all(|axis| strides[axis] < stride || strides[axis] % plane == 0)
        };
        let is_plain = strides.iter().all(|&stride| stride >= 0) && view.shift.as_constant() == Some(0);
        (is_plain && end <= stride && plane.is_none_or(fits))
            .then(|| Self { stride: stride as usize * bytes, plane: plane.map(|plane| plane as usize * bytes) })
    }
}

/// For each step of a sequence, the link that it can be.
///
/// Convolutions and pools have their rows. Any other step takes the axis that continues its neighbours' rows.
pub fn links(program: &Program, steps: &[Step]) -> Vec<Option<Link>> {
    let computes = || steps.iter().map(|step| if let Step::Compute(compute) = step { Some(compute) } else { None });
    let mut pitches: HashMap<BagId, usize> = HashMap::new();
    let mut link = |compute: Option<&Compute>| {
        let link = Link::of(program, compute?, &pitches)?;
        for (bag, rows) in link.uses.iter().filter_map(|used| Some((used.bag, used.rows?))) {
            pitches.entry(bag).and_modify(|pitch| *pitch = rows.stride.min(*pitch)).or_insert(rows.stride);
        }
        Some(link)
    };
    let mut links: Vec<_> = computes().map(|compute| link(compute.filter(|compute| has_window(compute)))).collect();
    for (compute, slot) in computes().zip(&mut links).filter(|(_, slot)| slot.is_none()) {
        *slot = link(compute);
    }
    links
}

fn has_window(compute: &Compute) -> bool {
    matches!(compute.op, Op::Conv { .. } | Op::Pool { .. })
}

/// The view with this rank, by axes of size one in front.
fn ranked(at: &Strided, rank: usize) -> Strided {
    at.broadcast(&[vec![1; rank - at.rank()], at.dims.clone()].concat())
}

impl Link {
    fn of(program: &Program, compute: &Compute, pitches: &HashMap<BagId, usize>) -> Option<Self> {
        let is_plain = !compute.can_fail() && (has_window(compute) || !compute.is_open()) && compute.outputs.len() == 1;
        if !is_plain || compute.tensors().any(|view| view.at.is_empty()) {
            return None;
        }
        // Filters that change would be packed again for each row.
        if compute.is_product() && program.constant(&compute.inputs[1]).is_none() {
            return None;
        }
        let compute = if has_window(compute) { compute.clone() } else { turned(compute, pitches)? };
        let sums = matches!(&compute.op, Op::Reduce { axes, .. } if axes.contains(&ROW_AXIS));
        let at = if sums { &compute.inputs[0].at } else { &compute.outputs[0].at };
        let (rows, rank, reads) = (at.dims[ROW_AXIS], at.rank(), compute.operands().count());
        let pixel_elements = match compute.op {
            Op::Conv { .. } | Op::Pool { .. } => at.dims[1],
            Op::MatMul => at.dims[rank - 1],
            _ => ELEMENTS_PER_PIXEL,
        };
        let varying = compute
            .tensors()
            .enumerate()
            .filter(|(_, view)| !matches!(program.bags[&view.bag].home, Home::Constant(_)));
        let uses = varying.map(|(tensor, view)| Use {
            bag: view.bag,
            writes: tensor >= reads,
            window: if tensor == 0 { compute.row_window() } else { WindowAxis::POINT },
            rows: Rows::of(view, rank),
        });
        let (uses, row_elements) = (uses.collect(), at.len() / rows);
        (rows > 1).then_some(Self { compute, rows, row_elements, pixel_elements, sums, uses })
    }

    /// Whether a run may have fewer rows.
    pub fn has_open_rows(&self) -> bool {
        self.compute.outputs[0].open.iter().any(|open| open.axis == ROW_AXIS)
    }

    /// Its kernel, before any of its tensors is in a ring.
    pub fn in_bands(&self, grain: usize, lean: Option<usize>) -> Compute {
        let lean = lean.filter(|_| self.compute.is_product());
        Compute { band: Some(Index::ZERO..Index::ZERO), grain, lean, ..self.compute.clone() }
    }

    /// The rows to a call, for it to have about this many pixels. Powers of two keep neighbours in step.
    pub fn grain(&self, pixels: usize) -> usize {
        let window = self.compute.row_window();
        if window.size == 1 && window.before > 0 {
            // Its blocks would not line up with a ring's.
            return 1;
        }
        let rows = (pixels * self.pixel_elements).div_ceil(self.row_elements).max(self.rows.div_ceil(MOST_CALLS));
        let grain = rows.next_power_of_two();
        // Blocks that divide the rows need no second copy of the kernel's code for the last.
        (rows..grain)
            .find(|rows| self.rows.is_multiple_of(*rows) && !self.rows.is_multiple_of(grain))
            .unwrap_or(grain)
            .min(self.rows)
    }
}

/// The same step with the axis that its rows should follow at [`ROW_AXIS`], if it can be run a row at a time.
fn turned(compute: &Compute, pitches: &HashMap<BagId, usize>) -> Option<Compute> {
    let mut compute = compute.clone();
    let (rank, filters) = (compute.outputs[0].at.rank(), compute.is_product().then_some(1));
    let whole = if let Op::Reduce { .. } = compute.op { &compute.inputs[0] } else { &compute.outputs[0] };
    let moving = |view: &View| {
        let (at, bytes) = (ranked(&view.at, rank), view.ty.bytes());
        (0..rank)
            .filter(move |&axis| whole.at.dims[axis] > 1)
            .map(move |axis| (at.strides[axis].unsigned_abs() * bytes, axis))
    };
    let tensors = compute.tensors().enumerate().filter(|(number, _)| Some(*number) != filters).map(|(_, view)| view);
    let continued = tensors
        .filter_map(|view| {
            moving(view).filter(|(stride, _)| Some(stride) >= pitches.get(&view.bag).or(Some(&usize::MAX))).min()
        })
        .next();
    let (_, axis) = continued.or_else(|| moving(whole).max())?;
    let added = ROW_AXIS.saturating_sub(axis);
    let mut order: Vec<usize> = (0..rank + added).collect();
    order.swap(axis + added, ROW_AXIS);
    let moved = |axis: usize| order[axis + added];
    for (_, view) in compute.tensors_mut().enumerate().filter(|(number, _)| Some(*number) != filters) {
        view.at = ranked(&view.at, rank + added).transposed(&order);
    }
    match &mut compute.op {
        Op::Map { formula, shape } if !formula.uses_position() => *shape = shape_of(&compute.outputs[0].at.dims),
        Op::Softmax { axis: along } | Op::Normalize { axis: along, .. } if *along != axis => *along = moved(*along),
        Op::Reduce { reduction, axes } if !axes.contains(&axis) || *reduction == Reduction::Sum => {
            axes.iter_mut().for_each(|along| *along = moved(*along));
            axes.sort_unstable();
        }
        Op::MatMul
            if axis <= ROW_AXIS
                && axis + 1 < rank
                && compute.inputs[1].at.dims.iter().rev().skip(2).all(|&dim| dim == 1) => {}
        _ => return None,
    }
    Some(compute)
}
