//! Goes through every trip of a loop over bands of rows, and follows which rows each call reads and writes.
//!
//! A call is taken to touch all of its rows at once, since kernels promise no order.

use super::moments;
use crate::program::{BagId, Compute, ROW_AXIS, Step, Trips, View};
use modelc_ir::{WindowAxis, greatest_common_divisor};
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

pub struct Stream<'a> {
    pub moments: RangeInclusive<usize>,
    trips: usize,
    links: Vec<&'a Compute>,
}

/// What one call does to one operand.
struct Touch<'a> {
    view: &'a View,
    /// None for an operand that is read whole.
    rows: Option<Range<usize>>,
    writes: bool,
}

pub fn streams(run: &[Step]) -> Vec<Stream<'_>> {
    fn collect<'a>(steps: &'a [Step], mut first: usize, found: &mut Vec<Stream<'a>>) -> usize {
        for step in steps {
            let (last, links) = (first + moments(step) - 1, step.bands().collect::<Vec<_>>());
            match step {
                &Step::Loop { trips: Trips::Fixed(trips), .. } if !links.is_empty() => {
                    found.push(Stream { moments: first..=last, trips, links })
                }
                // Its parts have no moments of their own, so no overlap is ever put down to them.
                Step::Parallel(parts) => parts.iter().for_each(|part| _ = collect(part, usize::MAX / 2, found)),
                _ => _ = step.sequences().into_iter().fold(first + 1, |first, inner| collect(inner, first, found)),
            }
            first = last + 1;
        }
        first
    }
    let mut found = Vec::new();
    collect(run, 1, &mut found);
    found
}

impl Touch<'_> {
    /// From its lowest byte in the bag to just past its highest.
    fn bytes(&self) -> Range<usize> {
        let at = &self.view.at;
        let span = self.rows.as_ref().map_or(at.span(), |rows| at.narrowed(ROW_AXIS, rows.start, rows.len()).span());
        span.start as usize * self.view.ty.bytes()..span.end as usize * self.view.ty.bytes()
    }

    /// Its rows below `height`, in a bag whose rows are `pitch` elements apart. Each run of places comes with the
    /// number, in the whole tensor, of the row that its lap of the ring began with.
    fn runs(&self, pitch: usize, height: usize) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (at, rows) = (&self.view.at, self.rows.clone().unwrap_or_default());
        let each = (at.strides[ROW_AXIS] as usize / pitch).max(1);
        let ring = self.view.ring.map_or(usize::MAX, |rows| rows * each);
        let (start, end) = (rows.start * each, height.min(rows.end * each));
        let run = move |lap: usize| (start.saturating_sub(lap)..ring.min(end - lap), lap);
        (start - start % ring..end).step_by(ring).map(run).filter(|(places, _)| !places.is_empty())
    }
}

/// The lap in which each place of a bag was last written. An entry holds up to the next, since rows may be billions.
#[derive(Clone, Default)]
struct Laps(BTreeMap<usize, Option<usize>>);

impl Laps {
    fn at(&self, place: usize) -> Option<usize> {
        *self.0.range(..=place).next_back()?.1
    }

    fn write(&mut self, places: Range<usize>, lap: usize) {
        let after = self.at(places.end);
        while let Some((&inside, _)) = self.0.range(places.clone()).next() {
            self.0.remove(&inside);
        }
        self.0.extend([(places.start, Some(lap)), (places.end, after)]);
    }

    fn hold(&self, places: Range<usize>, lap: usize) -> bool {
        self.at(places.start) == Some(lap) && self.0.range(places).all(|(_, held)| *held == Some(lap))
    }
}

impl<'a> Stream<'a> {
    /// The calls that do anything, in their order, each with what it does to the bags that matter.
    fn calls(&self, matters: impl Fn(&View) -> bool) -> Vec<Vec<Touch<'a>>> {
        let links: Vec<_> = self.links.iter().filter(|link| link.tensors().any(&matters)).collect();
        let mut calls = Vec::new();
        for (trip, link) in (0..self.trips as isize).flat_map(|trip| links.iter().map(move |link| (trip, link))) {
            let band = link.band.as_ref().expect("a link has a band");
            let [first, end] = [&band.start, &band.end].map(|row| row.bounds(&|_| (trip, trip)).0 as usize);
            if first == end {
                continue;
            }
            let rank = link.outputs[0].at.rank();
            let touch = |(number, view): (usize, &'a View)| {
                let window = if number == 0 { link.row_window() } else { WindowAxis::POINT };
                let is_filter = number == 1 && link.is_product();
                let has_rows = !is_filter && view.at.rank() == rank && view.at.strides[ROW_AXIS] != 0;
                let rows = has_rows.then(|| window.needs(first..end, view.at.dims[ROW_AXIS]));
                Touch { view, rows, writes: number >= link.inputs.len() + link.extras.len() }
            };
            calls.push(link.tensors().enumerate().filter(|(_, view)| matters(view)).map(touch).collect());
        }
        calls
    }

    /// Each bag comes with its offset in the arena.
    pub fn overwrites_only_the_finished(&self, old: (BagId, usize), new: (BagId, usize)) -> bool {
        let mut spoilt: Option<Range<usize>> = None;
        for call in self.calls(|view| view.bag == old.0 || view.bag == new.0) {
            if call.iter().any(|touch| touch.view.ring.is_some() || touch.writes && touch.view.bag == old.0) {
                return false;
            }
            for bytes in call.iter().filter(|touch| touch.writes).map(Touch::bytes) {
                let (start, end) = (new.1 + bytes.start, new.1 + bytes.end);
                spoilt = Some(spoilt.map_or(start..end, |before| before.start.min(start)..before.end.max(end)));
            }
            let is_spoilt = |bytes: Range<usize>| {
                spoilt
                    .as_ref()
                    .is_some_and(|spoilt| spoilt.start.max(old.1 + bytes.start) < spoilt.end.min(old.1 + bytes.end))
            };
            if call.iter().filter(|touch| touch.view.bag == old.0).map(Touch::bytes).any(is_spoilt) {
                return false;
            }
        }
        true
    }

    /// A bag that the loop fills, and of which it reads a row too early, or after a ring has lost it.
    pub fn misread(&self) -> Option<BagId> {
        let is_read = |bag: &BagId| self.links.iter().flat_map(|link| link.operands()).any(|view| view.bag == *bag);
        // A running total has no rows.
        let written = self.links.iter().map(|link| &link.outputs[0]).filter(|view| view.at.dims[ROW_AXIS] > 1);
        written.map(|view| view.bag).filter(is_read).find(|&bag| !self.reads_what_was_written(bag))
    }

    fn reads_what_was_written(&self, bag: BagId) -> bool {
        let views: Vec<&View> =
            self.links.iter().flat_map(|link| link.tensors()).filter(|view| view.bag == bag).collect();
        let stride = |view: &View| view.at.strides.get(ROW_AXIS).map_or(0, |stride| stride.unsigned_abs());
        let pitch = views.iter().map(|view| stride(view)).fold(0, greatest_common_divisor).max(1);
        // Parts of a concatenation are written side by side, so a place has a row from each writer.
        let is_result = |view: &View| self.links.iter().any(|link| std::ptr::eq(&link.outputs[0], view));
        let writers: Vec<usize> = (0..views.len()).filter(|&number| is_result(views[number])).collect();
        let mut held = vec![Laps::default(); views.len()];
        for touch in self.calls(|view| view.bag == bag).into_iter().flatten() {
            let own = views.iter().take_while(|&&view| !std::ptr::eq(view, touch.view)).count();
            if touch.writes {
                touch.runs(pitch, usize::MAX).for_each(|(places, lap)| held[own].write(places, lap));
                continue;
            }
            let has = |&writer: &usize| {
                let height = views[writer].at.dims[ROW_AXIS] * stride(views[writer]) / pitch;
                touch.runs(pitch, height).all(|(places, lap)| held[writer].hold(places, lap))
            };
            if touch.rows.is_none() || !writers.iter().filter(|&&writer| writer < own).all(has) {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use modelc_ir::{ElementType, Strided};

    #[test]
    fn a_ring_holds_the_rows_that_were_written_last_and_no_others() {
        let view = View { ring: Some(4), ..View::new(BagId(0), ElementType::U8, Strided::row_major(&[1, 1, 12, 2])) };
        let touch = |rows| Touch { view: &view, rows: Some(rows), writes: false };
        let mut laps = Laps::default();
        for written in [0..1, 1..4, 4..6, 6..9, 9..12] {
            touch(written.clone()).runs(1, usize::MAX).for_each(|(places, lap)| laps.write(places, lap));
            for read in (0..12).flat_map(|start| (start + 1..=12).map(move |end| start..end)) {
                let is_held = touch(read.clone()).runs(1, 24).all(|(places, lap)| laps.hold(places, lap));
                assert_eq!(is_held, read.end <= written.end && read.start + 4 >= written.end, "{read:?} {written:?}");
            }
        }
    }
}
