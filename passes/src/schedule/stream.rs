//! The timetable of a stream: links that run interleaved in one loop, each a block of rows at a time.
//!
//! A link does block `r` in trip `start + r * period`. The periods make all links move through a bag equally fast, and
//! each starts as late as its readers allow. What is between them then needs only a ring of a few rows, a residual
//! branch a ring as long as the delay of the other branch, and the result can follow the input through the same bytes.
//!
//! Positions are bytes from the end of a bag's plane at which the stream starts.

use super::link::Link;
use crate::divide::shares;
use crate::plan_memory::Tenancy;
use crate::program::{BagId, Overlay, Program};
use modelc_ir::Role;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

/// Periods that have no common measure make loops that mostly idle.
const MOST_TRIPS: isize = 1 << 15;

/// What a stream needs to know of the program around it.
pub struct Site<'a> {
    pub program: &'a Program,
    pub tenancies: &'a BTreeMap<BagId, Tenancy>,
    /// Those of the sequence that it is in.
    pub sequence: RangeInclusive<usize>,
    /// Those of its own steps.
    pub moments: RangeInclusive<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Style {
    /// About how many a call should have.
    pub pixels: usize,
    pub lean: Option<usize>,
    /// Each thread has its own rings, and computes the rows at its borders itself.
    pub parts: usize,
    /// From the last row to the first. The result then moves up in the arena, where otherwise it moves down.
    pub upward: bool,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub grain: usize,
    pub blocks: usize,
    pub period: isize,
    pub start: isize,
}

/// Block `r` of a link touches the positions `r * step + first..r * step + end`.
#[derive(Clone, Copy)]
struct Sweep {
    link: usize,
    writes: bool,
    step: isize,
    first: isize,
    end: isize,
    /// What a ring's length must be a multiple of.
    unit: isize,
}

/// A bag that the stream uses.
struct Flow {
    bag: BagId,
    bytes: usize,
    plane: Option<usize>,
    sweeps: Vec<Sweep>,
    /// Whether the sweeps are all of its uses.
    is_swept: bool,
    is_read: bool,
    is_written: bool,
}

pub struct Ring {
    pub bag: BagId,
    pub bytes: usize,
    /// The bytes of a plane, in the whole tensor and in the ring.
    pub planes: [usize; 2],
}

pub struct Stream {
    pub paces: Vec<Pace>,
    pub rings: Vec<Ring>,
    /// With the bytes that it saves.
    pub overlay: Option<(Overlay, usize)>,
    /// For each thread, the blocks of each link.
    pub parts: Vec<Vec<Range<usize>>>,
}

fn gcd(a: isize, b: isize) -> isize {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn down_to_multiple(number: isize, of: isize) -> isize {
    number - number.rem_euclid(of)
}

impl Flow {
    /// Each writer with each reader.
    fn pairs(&self) -> impl Iterator<Item = (&Sweep, &Sweep)> {
        let readers = || self.sweeps.iter().filter(|sweep| !sweep.writes);
        self.sweeps
            .iter()
            .filter(|sweep| sweep.writes)
            .flat_map(move |writer| readers().map(move |reader| (writer, reader)))
    }

    fn is_inner(&self) -> bool {
        self.is_read && self.is_written
    }
}

impl Stream {
    /// None if the links do not hang together, or one needs more of another's result than some rows.
    pub fn new(site: &Site, links: &[&Link], style: Style) -> Option<Self> {
        let grains: Vec<usize> = links.iter().map(|link| link.grain(style.pixels)).collect();
        let flows = flows(site, links, &grains, style.upward)?;
        let pace = |((link, grain), period): ((&&Link, usize), isize)| Pace {
            grain,
            blocks: link.rows.div_ceil(grain),
            period,
            start: 0,
        };
        let mut paces: Vec<Pace> = links.iter().zip(grains).zip(periods(&flows, links.len())?).map(pace).collect();
        choose_starts(&flows, &mut paces);
        if paces.iter().any(|pace| pace.start + pace.blocks as isize * pace.period > MOST_TRIPS) {
            return None;
        }
        let tenancy = |flow: &Flow| site.tenancies.get(&flow.bag);
        let is_born = |flow: &Flow| tenancy(flow).is_some_and(|tenancy| site.moments.contains(&tenancy.first));
        let dies = |flow: &Flow| tenancy(flow).is_some_and(|tenancy| site.moments.contains(&tenancy.last));
        let is_private = |flow: &&Flow| flow.is_inner() && is_born(flow) && dies(flow);
        let rings = flows.iter().filter(is_private).map(|flow| ring(flow, &paces)).collect();
        if style.parts > 1 {
            let is_shared = |flow: &Flow| flow.is_inner() && !is_private(&flow);
            // Shares of a bound would leave the last threads idle in a shorter run.
            if flows.iter().any(is_shared) || links.iter().any(|link| link.sums || link.has_open_rows()) {
                return None;
            }
            return Some(Self { parts: divide(&flows, &paces, style.parts)?, paces, rings, overlay: None });
        }
        let swept = || flows.iter().filter(|flow| flow.is_swept);
        // Of a tensor in several planes, only the one that the result comes to first is overwritten.
        let is_spent = |flow: &&Flow| !flow.is_written && dies(flow) && !is_born(flow);
        let old =
            swept().filter(is_spent).filter(|flow| flow.plane.is_none_or(|plane| flow.bytes.is_multiple_of(plane)));
        let new = swept().filter(|flow| flow.plane.is_none() && flow.is_written && is_born(flow) && !dies(flow));
        let (old, new) = (old.max_by_key(|flow| flow.plane.unwrap_or(flow.bytes)), new.max_by_key(|flow| flow.bytes));
        let overlay = old.zip(new).map(|(old, new)| overlay(old, new, &paces, style.upward));
        let parts = vec![paces.iter().map(|pace| 0..pace.blocks).collect()];
        Some(Self { paces, rings, overlay: overlay.filter(|(_, saved)| *saved > 0), parts })
    }
}

fn flows(site: &Site, links: &[&Link], grains: &[usize], upward: bool) -> Option<Vec<Flow>> {
    let mut flows: Vec<Flow> = Vec::new();
    for (number, (link, &grain)) in links.iter().zip(grains).enumerate() {
        for used in &link.uses {
            let position = flows.iter().rposition(|flow| flow.bag == used.bag).unwrap_or_else(|| {
                let (bytes, plane) = (site.program.bags[&used.bag].bytes, used.rows.and_then(|rows| rows.plane));
                let (is_swept, is_read, is_written) = (true, false, false);
                flows.push(Flow { bag: used.bag, bytes, plane, sweeps: Vec::new(), is_swept, is_read, is_written });
                flows.len() - 1
            });
            let flow = &mut flows[position];
            // A tensor that is made in this sequence is written once, so that can only be another part of it.
            let is_made_here = |tenancy: &Tenancy| site.sequence.contains(&tenancy.first);
            let is_activation = || site.program.bags[&used.bag].role == Role::Activation;
            if used.writes
                && flow.is_read
                && !(is_activation() && site.tenancies.get(&used.bag).is_some_and(is_made_here))
            {
                return None;
            }
            *if used.writes { &mut flow.is_written } else { &mut flow.is_read } = true;
            let Some(rows) = used.rows.filter(|rows| rows.plane == flow.plane) else {
                flow.is_swept = false;
                continue;
            };
            let (stride, window) = (rows.stride as isize, used.window);
            let step = stride * (window.stride * grain) as isize;
            let mut first = -stride * window.before as isize;
            let mut end = first + stride * ((grain - 1) * window.stride + window.reach()) as isize;
            if upward {
                let last = flow.plane.unwrap_or(flow.bytes) as isize - (link.rows.div_ceil(grain) as isize - 1) * step;
                (first, end) = (last - end, last - first);
            }
            let unit = if grain == 1 || window.size > 1 { stride } else { step };
            flow.sweeps.push(Sweep { link: number, writes: used.writes, step, first, end, unit });
        }
    }
    flows.iter().all(|flow| flow.is_swept || !flow.is_inner()).then_some(flows)
}

/// The least whole numbers that are in proportion to the links' steps through each bag that they hand on.
fn periods(flows: &[Flow], links: usize) -> Option<Vec<isize>> {
    let mut periods = vec![0; links];
    periods[0] = 1;
    // A bag that is only read ties its readers together where nothing else does.
    let mut waiting: Vec<&Flow> = flows.iter().filter(|flow| flow.sweeps.len() > 1).collect();
    waiting.sort_by_key(|flow| !flow.is_inner());
    let known = |flow: &Flow, periods: &[isize]| flow.sweeps.iter().find(|sweep| periods[sweep.link] != 0).copied();
    while let Some((position, lead)) =
        waiting.iter().enumerate().find_map(|(n, flow)| Some((n, known(flow, &periods)?)))
    {
        let flow = waiting.remove(position);
        for sweep in &flow.sweeps {
            if periods[sweep.link] == 0 {
                let scale = lead.step / gcd(periods[lead.link] * sweep.step, lead.step);
                periods.iter_mut().filter(|_| scale > 1).for_each(|period| *period *= scale);
                periods[sweep.link] = periods[lead.link] * sweep.step / lead.step;
                if periods.iter().any(|&period| period > MOST_TRIPS) {
                    return None;
                }
            } else if flow.is_inner() && periods[sweep.link] * lead.step != periods[lead.link] * sweep.step {
                return None;
            }
        }
    }
    (!periods.contains(&0)).then_some(periods)
}

fn choose_starts(flows: &[Flow], paces: &mut [Pace]) {
    // By how many trips each reader must trail each writer, in the order of the readers.
    let mut lags: Vec<(usize, usize, isize)> = Vec::new();
    for flow in flows {
        for (writer, reader) in flow.pairs().filter(|(writer, reader)| writer.link < reader.link) {
            let ahead = down_to_multiple(reader.end - 1 - writer.first, gcd(reader.step, writer.step));
            lags.push((reader.link, writer.link, ahead * paces[writer.link].period / writer.step));
        }
        // What comes from outside is taken to arrive row by row too, so that its readers stay abreast.
        for reader in flow.sweeps.iter().filter(|_| !flow.is_written) {
            let pace = &mut paces[reader.link];
            pace.start = pace.start.max(reader.end * pace.period / reader.step);
        }
    }
    lags.sort_unstable();
    for &(reader, writer, lag) in &lags {
        paces[reader].start = paces[reader].start.max(paces[writer].start + lag);
    }
    lags.iter().for_each(|&(_, writer, _)| paces[writer].start = isize::MAX);
    for &(reader, writer, lag) in lags.iter().rev() {
        paces[writer].start = paces[writer].start.min(paces[reader].start - lag);
    }
    let first = paces.iter().map(|pace| pace.start).min().unwrap_or(0);
    paces.iter_mut().for_each(|pace| pace.start -= first);
}

/// Long enough for all from the oldest row that a reader still needs to the newest that is written.
fn ring(flow: &Flow, paces: &[Pace]) -> Ring {
    let extent = |(writer, reader): (&Sweep, &Sweep)| {
        let (from, to) = (&paces[writer.link], &paces[reader.link]);
        let ahead = down_to_multiple(to.start - from.start, gcd(from.period, to.period)) * writer.step / from.period;
        (ahead + writer.end - reader.first).max(writer.step)
    };
    let whole = flow.plane.unwrap_or(flow.bytes);
    let unit =
        flow.sweeps.iter().fold(1, |unit, sweep| (unit / gcd(unit, sweep.unit) * sweep.unit).min(whole as isize));
    let len = (flow.pairs().map(extent).max().unwrap_or(0) as usize).next_multiple_of(unit as usize).min(whole);
    Ring { bag: flow.bag, bytes: (flow.bytes.div_ceil(whole) * len).min(flow.bytes), planes: [whole, len] }
}

/// The new bag starts so far ahead of the old one that its writers never catch up with the other's readers.
fn overlay(old: &Flow, new: &Flow, paces: &[Pace], upward: bool) -> (Overlay, usize) {
    let mut lead = 0;
    for (writer, reader) in new
        .sweeps
        .iter()
        .filter(|sweep| sweep.writes)
        .flat_map(|writer| old.sweeps.iter().map(move |reader| (writer, reader)))
    {
        let (from, to) = (&paces[writer.link], &paces[reader.link]);
        for block in 0..from.blocks as isize {
            let trips = from.start + block * from.period + isize::from(reader.link < writer.link) - to.start;
            let unfinished = (trips.max(0) + to.period - 1) / to.period;
            if unfinished < to.blocks as isize {
                let written = (block * writer.step + writer.end).min(new.bytes as isize);
                lead = lead.max(written - (unfinished * reader.step + reader.first).max(0));
            }
        }
    }
    let lead = lead as usize;
    let overlay = match upward {
        false => Overlay { lower: new.bag, upper: old.bag, distance: lead },
        true => Overlay { lower: old.bag, upper: new.bag, distance: (old.bytes + lead).saturating_sub(new.bytes) },
    };
    (overlay, (new.bytes - lead).min(old.bytes))
}

/// Each thread takes a share of every result, and of the other links the blocks that this needs.
fn divide(flows: &[Flow], paces: &[Pace], count: usize) -> Option<Vec<Vec<Range<usize>>>> {
    let mut pairs: Vec<_> =
        flows.iter().flat_map(Flow::pairs).filter(|(writer, reader)| writer.link < reader.link).collect();
    pairs.sort_by_key(|(_, reader)| reader.link);
    let part = |part: usize| {
        let share = |(link, pace): (usize, &Pace)| match pairs.iter().any(|(writer, _)| writer.link == link) {
            true => Some(0..0),
            false => shares(pace.blocks, count, 1).get(part).cloned(),
        };
        let mut blocks: Vec<Range<usize>> = paces.iter().enumerate().map(share).collect::<Option<_>>()?;
        for (writer, reader) in pairs.iter().rev() {
            let (reads, known) = (blocks[reader.link].clone(), blocks[writer.link].clone());
            let block = |position: isize| (position - writer.first).div_euclid(writer.step);
            let within = |block: isize| block.clamp(0, paces[writer.link].blocks as isize) as usize;
            let start = within(block(reads.start as isize * reader.step + reader.first));
            let end = within(block((reads.end as isize - 1) * reader.step + reader.end - 1) + 1);
            if !reads.is_empty() && start < end {
                blocks[writer.link] =
                    if known.is_empty() { start..end } else { known.start.min(start)..known.end.max(end) };
            }
        }
        Some(blocks)
    };
    (0..count).map(part).collect()
}
