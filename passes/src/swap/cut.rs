//! Cuts a layer whose weights are too large into pieces: the same operator over narrower views.

use super::weights::{self, Footprint};
use crate::Options;
use crate::choose_kernels::Workspaces;
use crate::divide::{axes, narrowed};
use crate::program::{Compute, Program, Step};
use modelc_ir::Op;

/// A larger piece would have left the cache before it is used, and gains nothing.
pub const PIECE_BYTES: usize = 1 << 20;
/// The units that fill a register tile. Narrower pieces are slower.
const WIDEST_TILE: usize = 4;

/// One step, or the parts of one that threads share, and the way to cut it.
struct Layer {
    parts: Vec<Compute>,
    /// An axis of the output, and the unit to cut it in.
    axis: Option<(usize, usize)>,
}

impl Layer {
    fn of(program: &Program, options: &Options, step: &Step) -> Option<Self> {
        let compute = |steps: &[Step]| if let [Step::Compute(compute)] = steps { Some(compute.clone()) } else { None };
        let parts = match step {
            Step::Parallel(parts) => parts.iter().map(|part| compute(part)).collect::<Option<_>>()?,
            _ => vec![compute(std::slice::from_ref(step))?],
        };
        let whole = Self { parts, axis: None };
        let along = |axis| Self { parts: whole.parts.clone(), axis: Some(axis) };
        let cuts: Vec<_> =
            axes(&whole.parts[0]).into_iter().filter(|&(axis, _)| whole.can_cut(axis)).map(along).collect();
        // Of equal ones the first wins, so a cut that makes no page smaller is not made.
        [whole]
            .into_iter()
            .chain(cuts)
            .min_by_key(|layer| weights::least_page(program, options, &layer.piece(0, 1, false)))
    }

    fn can_cut(&self, axis: usize) -> bool {
        self.parts.iter().all(|part| {
            let is_fixed = part.outputs[0].open.iter().all(|open| open.axis != axis);
            match part.op {
                Op::Conv { .. } => axis == 1,
                Op::Pool { .. } | Op::Attention(_) => false,
                Op::MatMul => is_fixed,
                _ => !part.is_open(),
            }
        })
    }

    fn units(&self) -> usize {
        let units = |(axis, unit): (usize, usize)| {
            self.parts.iter().map(|part| part.outputs[0].at.dims[axis].div_ceil(unit)).max()
        };
        self.axis.and_then(units).unwrap_or(1).max(1)
    }

    /// Piece `number` of those that are `width` units wide.
    fn piece(&self, number: usize, width: usize, lean: bool) -> Step {
        let cut = |part: &Compute| {
            let piece = match self.axis {
                Some((axis, unit)) => {
                    let share = number * width * unit..((number + 1) * width * unit).min(part.outputs[0].at.dims[axis]);
                    narrowed(part, axis, Some(share).filter(|share| !share.is_empty())?)?
                }
                None => part.clone(),
            };
            Some(vec![Step::Compute(Compute {
                lean: if lean && piece.is_product() { Some(modelc_kernels::LEAST_WORKSPACE) } else { piece.lean },
                ..piece
            })])
        };
        let mut parts: Vec<_> = self.parts.iter().filter_map(cut).collect();
        if parts.len() == 1 { parts.remove(0).remove(0) } else { Step::Parallel(parts) }
    }

    /// Widest first. Equal pieces share a kernel.
    fn widths(&self) -> impl Iterator<Item = usize> {
        let units = self.units();
        let suits = move |width: &usize| {
            width.is_power_of_two()
                || units.is_multiple_of(*width) && (*width < WIDEST_TILE || width.is_multiple_of(WIDEST_TILE))
        };
        [units].into_iter().chain((1..units).rev().filter(suits))
    }
}

fn total(Footprint { page, workspace }: Footprint) -> usize {
    page + workspace
}

/// Of the narrowest pieces, with whichever kernel takes less, and whether that is the lean one.
fn least(program: &Program, options: &Options, known: &mut Workspaces, layer: &Layer) -> (usize, bool) {
    let mut bytes = |lean| (total(weights::footprint(program, options, known, &layer.piece(0, 1, lean))), lean);
    bytes(false).min(bytes(true))
}

pub fn least_page(program: &Program, options: &Options, step: &Step) -> usize {
    Layer::of(program, options, step)
        .map_or(0, |layer| weights::least_page(program, options, &layer.piece(0, 1, false)))
}

pub fn least_bytes(program: &Program, options: &Options, known: &mut Workspaces, step: &Step) -> usize {
    match Layer::of(program, options, step).filter(|_| weights::any(program, step)) {
        Some(layer) => least(program, options, known, &layer).0,
        None => total(weights::footprint(program, options, known, step)),
    }
}

/// The widest pieces that leave room to load the next one meanwhile; else the widest that fit; else the narrowest.
pub fn pieces(program: &Program, options: &Options, known: &mut Workspaces, step: Step, room: usize) -> Vec<Step> {
    let Some(layer) = weights::any(program, &step).then(|| Layer::of(program, options, &step)).flatten() else {
        return vec![step];
    };
    let ways = [(2, false), (2, true), (1, false), (1, true)];
    let mut ways = ways.into_iter().flat_map(|(pages, lean)| layer.widths().map(move |width| (pages, lean, width)));
    let fitting = ways.find(|&(pages, lean, width)| {
        let piece = layer.piece(0, width, lean);
        let least = weights::least_page(program, options, &piece);
        (least <= PIECE_BYTES || width <= WIDEST_TILE) && pages * least <= room && {
            let Footprint { page, workspace } = weights::footprint(program, options, known, &piece);
            pages * page + workspace <= room
        }
    });
    let (_, lean, width) = fitting.unwrap_or_else(|| (1, least(program, options, known, &layer).1, 1));
    (0..layer.units().div_ceil(width)).map(|number| layer.piece(number, width, lean)).collect()
}
