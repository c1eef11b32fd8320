//! Goes through every trip of a loop over bands of rows, and follows which rows each call reads and writes.
//!
//! A call is taken to touch all of its rows at once, since kernels promise no order.

use super::moments;
use crate::program::{BagId, Compute, ROW_AXIS, Step, Trips, View};
use modelc_ir::WindowAxis;
use std::collections::HashMap;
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

    /// For each row, its place in a bag whose rows are `pitch` elements apart, and its number in the whole tensor.
    fn rows_of(&self, pitch: usize) -> Vec<(usize, usize)> {
        let (at, rows) = (&self.view.at, self.rows.clone().unwrap_or_default());
        let (each, ring) = ((at.strides[ROW_AXIS] as usize / pitch).max(1), self.view.ring.unwrap_or(usize::MAX));
        (rows.start * each..rows.end * each).map(|row| (row / each % ring * each + row % each, row)).collect()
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
        let pitch = views.iter().map(|view| stride(view)).fold(0, gcd).max(1);
        // Parts of a concatenation are written side by side, so a place has a row from each writer.
        let is_result = |view: &View| self.links.iter().any(|link| std::ptr::eq(&link.outputs[0], view));
        let writers: Vec<usize> = (0..views.len()).filter(|&number| is_result(views[number])).collect();
        let mut held: Vec<HashMap<usize, usize>> = vec![HashMap::new(); views.len()];
        for touch in self.calls(|view| view.bag == bag).into_iter().flatten() {
            let (own, rows) =
                (views.iter().take_while(|&&view| !std::ptr::eq(view, touch.view)).count(), touch.rows_of(pitch));
            if touch.writes {
                held[own].extend(rows);
                continue;
            }
            let has = |&writer: &usize| {
                let height = views[writer].at.dims[ROW_AXIS] * stride(views[writer]) / pitch;
                rows.iter().all(|(place, row)| *row >= height || held[writer].get(place) == Some(row))
            };
            if touch.rows.is_none() || !writers.iter().filter(|&&writer| writer < own).all(has) {
                return false;
            }
        }
        true
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
