//! Bands of rows. Convolutions and pools handle theirs; any other kernel is that of one block of rows, in a loop.

use crate::place::{At, Place, ROW_AXIS};
use crate::{Operand, Problem};
use modelc_ir::Op;
use modelc_loops::{Builder, Index, LoopKind};
use std::ops::Range;

/// Gives the body the first row and the height of each block of a band. Only the image's last can be short.
pub(crate) fn blocks(
    b: &mut Builder,
    band: &Range<Index>,
    rows: usize,
    grain: usize,
    body: &mut dyn FnMut(&mut Builder, Index, usize),
) {
    let (whole, rest) = (rows / grain, rows % grain);
    let first = if rest == 0 { &band.start / grain } else { (&band.start + (grain - 1)) / grain };
    let end = &band.end / grain;
    b.range(LoopKind::Parallel, "row", first.clone(), end.clone(), |b, block| body(b, block * grain, grain));
    if rest > 0 {
        let (first, end) = (first.at_least(whole), (&band.end + (grain - 1)) / grain);
        b.range(LoopKind::Parallel, "last", first, end, |b, _| body(b, (whole * grain).into(), rest));
    }
}

/// Cuts a range into pieces of `most` positions, and gives the body the start and the length of each. One body serves
/// the short last piece too.
pub(crate) fn pieces(
    b: &mut Builder,
    [name, len_name]: [&str; 2],
    Range { start, end }: Range<Index>,
    most: usize,
    body: impl FnOnce(&mut Builder, Index, Index),
) {
    let len = &end - &start;
    b.parallel(name, (&len + (most - 1)) / most, |b, piece| {
        let is_even = most == 1 || len.as_constant().is_some_and(|len| (len as usize).is_multiple_of(most));
        let own = if is_even { most.into() } else { b.bind_index(len_name, (&len - &piece * most).at_most(most)) };
        body(b, start + piece * most, own)
    });
}

impl Problem {
    /// The rows that a band is a range of: the result's, or the input's if they are reduced.
    pub(crate) fn band_rows(&self) -> usize {
        let reduces = matches!(self.op, Op::Reduce { .. });
        if reduces { self.inputs[0].dims()[ROW_AXIS] } else { self.dims()[ROW_AXIS] }
    }

    fn follows_rows(&self, number: usize, operand: &Operand) -> bool {
        let is_matrix = number == 1 && self.op == Op::MatMul;
        !is_matrix && operand.view.rank() == self.dims().len() && operand.dims()[ROW_AXIS] > 1
    }

    /// The problem of a block with this many rows.
    pub(crate) fn block(&self, rows: usize) -> Problem {
        let mut block = Problem { banded: false, grain: 1, ..self.clone() };
        for (number, operand) in block.inputs.iter_mut().chain(&mut block.extras).chain(&mut block.outputs).enumerate()
        {
            if self.follows_rows(number, operand) {
                (operand.view, operand.ring) = (operand.view.narrowed(ROW_AXIS, 0, rows), None);
            }
        }
        block
    }

    /// Where the inputs of the block that starts at `row` are.
    pub(crate) fn block_inputs(&self, inputs: &[Place], row: &At) -> Vec<Place> {
        let moved = |(number, place): (usize, &Place)| match self.follows_rows(number, &self.inputs[number]) {
            true => place.moved(row),
            false => place.clone(),
        };
        inputs.iter().enumerate().map(moved).collect()
    }
}
