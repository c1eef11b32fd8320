//! What each way to run some steps costs in memory and in time.

use super::interleave::in_ring;
use super::link::Link;
use super::stream::{Ring, Style};
use super::{Manner, Outline, Piece, Sequence, cycles};
use crate::choose_kernels::Workspaces;
use crate::plan_memory::outliving_a_call;
use crate::program::{BagId, Compute, Step};
use crate::reuse_bags::overwrites_safely;
use crate::swap::paged_bytes;
use crate::{Options, divide};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// What a link costs in a trip in which it has nothing to do.
const IDLE_CYCLES: f64 = 10.0;
/// Compilers make less of loops with bounds that they do not know.
const BANDING: f64 = 1.04;

#[derive(Clone, Copy)]
pub struct Price {
    /// All that is alive meanwhile.
    pub bytes: usize,
    pub cycles: f64,
}

pub struct Prices<'a> {
    pub outline: &'a Outline<'a>,
    options: &'a Options,
    pub workspaces: Workspaces,
    /// Bags that take the same room under every schedule: those in the arena, where there is a scratch buffer too.
    apart: BTreeSet<BagId>,
    /// For each moment, the bytes of the bags that start by it, and of those that end before it.
    arrived: Vec<usize>,
    left: Vec<usize>,
    known: HashMap<(usize, Piece), Option<Price>>,
    estimates: cycles::Estimates,
    link_cycles: HashMap<(usize, usize, Option<usize>), f64>,
    link_workspaces: HashMap<(usize, usize, Option<usize>, bool), usize>,
}

impl<'a> Prices<'a> {
    pub fn new(outline: &'a Outline, options: &'a Options) -> Self {
        let apart = if options.memory.separate_scratch { outliving_a_call(outline.program) } else { BTreeSet::new() };
        let moments = outline.sequences[0].moments.last().map_or(0, |end| end + 2);
        let (mut arrived, mut left) = (vec![0; moments], vec![0; moments]);
        for tenancy in outline.tenancies.values().filter(|tenancy| !apart.contains(&tenancy.bag)) {
            arrived[tenancy.first] += tenancy.bytes;
            left[tenancy.last + 1] += tenancy.bytes;
        }
        for moment in 1..moments {
            arrived[moment] += arrived[moment - 1];
            left[moment] += left[moment - 1];
        }
        let (workspaces, known, estimates, link_cycles, link_workspaces) = Default::default();
        Self { outline, options, workspaces, apart, arrived, left, known, estimates, link_cycles, link_workspaces }
    }

    /// The bytes of the bags that are alive at any of these moments.
    fn alive(&self, first: usize, last: usize) -> usize {
        self.arrived[last] - self.left[first]
    }

    /// What is alive from just before the step to its start. A piece that starts or ends there needs no less.
    pub fn handed_over(&self, moment: usize) -> usize {
        self.arrived[moment - 1] - self.left[moment]
    }

    /// None if the steps cannot run in that way.
    pub fn of(&mut self, sequence: &Sequence, start: usize, piece: Piece) -> Option<Price> {
        let moment = sequence.moments[start];
        if let Some(&price) = self.known.get(&(moment, piece)) {
            return price;
        }
        let price = match (&sequence.steps[start], piece.manner) {
            (_, Manner::Stream(style)) => self.of_stream(sequence, start..start + piece.len, style),
            (Step::Compute(compute), Manner::Whole { lean, threads }) => {
                Some(self.of_whole(&Compute { lean, ..compute.clone() }, moment, threads))
            }
            // The steps inside it have prices of their own.
            _ => Some(Price { bytes: self.alive(moment, moment), cycles: 0.0 }),
        };
        *self.known.entry((moment, piece)).or_insert(price)
    }

    fn of_whole(&mut self, compute: &Compute, moment: usize, threads: usize) -> Price {
        let (Outline { program, tenancies, .. }, options) = (self.outline, self.options);
        let tenancy = |bag: BagId| tenancies.get(&bag).filter(|_| !self.apart.contains(&bag));
        let new = tenancy(compute.outputs[0].bag).filter(|new| new.first == moment);
        let in_place = new.filter(|new| {
            let dying = compute.operands().filter_map(|view| tenancy(view.bag)).filter(|old| old.last == moment);
            dying.into_iter().any(|old| old.bytes == new.bytes && overwrites_safely(compute, old.bag, new.bag))
        });
        let mut price = Price { bytes: self.alive(moment, moment) - in_place.map_or(0, |new| new.bytes), cycles: 0.0 };
        let parts = divide::divide(program, compute, threads);
        for part in &parts {
            price.cycles = price.cycles.max(self.estimates.of(program, part, options));
            price.bytes +=
                self.workspaces.bytes(part.problem(program), options) + paged_bytes(program, options, part, false);
        }
        price.cycles += compute.tensors().map(cycles::far).sum::<f64>() / parts.len() as f64;
        price
    }

    /// No stream of this style runs the link faster.
    pub fn least_cycles(&mut self, link: &Link, moment: usize, style: Style) -> f64 {
        let grain = link.grain(style.pixels);
        let estimate = || self.estimates.of(self.outline.program, &link.in_bands(grain, style.lean), self.options);
        *self.link_cycles.entry((moment, grain, style.lean)).or_insert_with(estimate) * BANDING / style.parts as f64
    }

    fn of_stream(&mut self, sequence: &Sequence, steps: Range<usize>, style: Style) -> Option<Price> {
        let (program, moments) = (self.outline.program, &sequence.moments[steps.clone()]);
        let (links, stream) = self.outline.stream(sequence, steps, style)?;
        let ring = |bag: BagId| stream.rings.iter().find(|ring| ring.bag == bag);
        let rings: usize = stream.rings.iter().map(|ring| ring.bytes).sum();
        let wholes: usize = stream.rings.iter().map(|ring| program.bags[&ring.bag].bytes).sum();
        let overlay =
            stream.overlay.filter(|(pair, _)| !self.apart.contains(&pair.lower) && !self.apart.contains(&pair.upper));
        let mut bytes =
            self.alive(moments[0], moments[links.len() - 1]) - wholes - overlay.map_or(0, |(_, saved)| saved);
        let weights = |link: &Link| if link.compute.is_product() { link.compute.inputs[1].bytes() } else { 0 };
        let is_resident = rings + links.iter().map(|link| weights(link)).sum::<usize>() <= cycles::CACHE_BYTES;
        let trips = stream.paces.iter().map(|pace| pace.blocks * pace.period as usize).max().unwrap_or(0);
        let (mut workspace, mut cycles) = (0, 0.0);
        for (number, (link, &moment)) in links.iter().zip(moments).enumerate() {
            let pace = &stream.paces[number];
            let input = link.compute.inputs.first().and_then(|input| ring(input.bag));
            workspace = workspace.max(self.workspace(link, moment, pace.grain, style.lean, input));
            bytes += paged_bytes(program, self.options, &link.compute, true);
            bytes += if link.sums { link.compute.outputs[0].at.len() * size_of::<f32>() } else { 0 };
            let far: f64 = link.compute.tensors().filter(|view| ring(view.bag).is_none()).map(cycles::far).sum();
            let reloading = if is_resident { 0.0 } else { cycles::fetching(weights(link) * (pace.blocks - 1)) };
            let own = self.least_cycles(link, moment, Style { parts: 1, ..style })
                + far
                + reloading
                + trips as f64 * IDLE_CYCLES;
            let busiest = stream.parts.iter().map(|blocks| blocks[number].len()).max().unwrap_or(0);
            cycles += own * busiest as f64 / pace.blocks as f64;
        }
        Some(Price { bytes: bytes + style.parts * (rings + workspace), cycles })
    }

    /// The length of a ring is taken not to matter. The trial of the whole schedule would show if it did.
    fn workspace(
        &mut self,
        link: &Link,
        moment: usize,
        grain: usize,
        lean: Option<usize>,
        input: Option<&Ring>,
    ) -> usize {
        let input = input.filter(|ring| ring.planes[1] < ring.planes[0]);
        *self.link_workspaces.entry((moment, grain, lean, input.is_some())).or_insert_with(|| {
            let mut compute = link.in_bands(grain, lean);
            input.inspect(|ring| compute.inputs[0] = in_ring(&compute.inputs[0], ring));
            self.workspaces.bytes(compute.problem(self.outline.program), self.options)
        })
    }
}
