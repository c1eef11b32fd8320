//! Finds the fastest schedule within a RAM budget.
//!
//! Each sequence is cut into pieces: single steps, and streams. A piece's price does not depend on how the others run, so
//! dynamic programming gives both the least peak and the fastest cut under a limit. The placement may need a little more
//! than the peak, so a cut counts only once the later passes have planned it.

use super::prices::{Price, Prices};
use super::stream::Style;
use super::{Manner, Outline, Piece, Pieces, Sequence};
use crate::outline::outline;
use crate::program::{Program, Step};
use crate::{Budget, Options, Swapping, choose_kernels, dead_bags, plan_memory, reuse_bags, swap};
use modelc_ir::{Error, Result};
use modelc_kernels::LEAST_WORKSPACE;

const MOST_LINKS: usize = 40;
/// The workspaces that a single step is tried with, from the fastest to the smallest.
const LEANS: [Option<usize>; 4] = [None, Some(32 << 10), Some(4 << 10), Some(LEAST_WORKSPACE)];
/// The same for a stream, with the pixels to a call.
const GRAINS: [(usize, Option<usize>); 6] =
    [(48, None), (12, None), (1, None), (12, LEANS[2]), (1, LEANS[2]), (1, LEANS[3])];
/// How often the limit is lowered before the smallest schedule is taken.
const MOST_ATTEMPTS: usize = 6;
const MOST_LAYERS_NAMED: usize = 6;

struct Search<'a> {
    prices: Prices<'a>,
    options: &'a Options,
}

/// The pieces of all sequences, with the bytes that each takes.
#[derive(Default)]
struct Cut {
    pieces: Pieces,
    bytes: Vec<(usize, usize)>,
}

/// A schedule that has been planned.
struct Trial {
    program: Program,
    ram_bytes: usize,
    /// What the generated code needs besides the pieces' own bytes.
    fixed_bytes: usize,
}

/// Spilling wears a device, so a schedule that does without wins over any that does not.
pub(super) fn fit_spilling_last(
    outline: &Outline,
    usual: Pieces,
    budget: Budget,
    options: &Options,
) -> Result<Program> {
    if let (Some(swap @ Swapping { may_spill: true, .. }), Budget::Bytes(_)) = (options.memory.swap, budget) {
        let mut options = options.clone();
        options.memory.swap = Some(Swapping { may_spill: false, ..swap });
        if let Ok(program) = fit(outline, usual.clone(), budget, &options) {
            return Ok(program);
        }
    }
    fit(outline, usual, budget, options)
}

fn fit(outline: &Outline, usual: Pieces, budget: Budget, options: &Options) -> Result<Program> {
    let mut search = Search { prices: Prices::new(outline, options), options };
    let most = if let Budget::Bytes(bytes) = budget { bytes } else { 0 };
    let usual = search.trial(&usual)?;
    if usual.ram_bytes <= most {
        return Ok(usual.program);
    }
    // It comes first whatever the budget, so that exactly the budgets from it on succeed.
    let peak = outline.sequences.iter().map(|sequence| search.least_peak(sequence)).max().unwrap_or(0);
    let tightest = search.fastest(peak);
    let least = search.least(&tightest, usual)?;
    match budget {
        Budget::Bytes(_) if least.ram_bytes > most => Err(refusal(outline, &tightest, least.ram_bytes, most)),
        Budget::Bytes(_) if least.ram_bytes < most => {
            Ok(search.within(most, peak, least.fixed_bytes)?.unwrap_or(least).program)
        }
        _ => Ok(least.program),
    }
}

impl Trial {
    fn or_smaller(self, other: Trial) -> Trial {
        if other.ram_bytes < self.ram_bytes { other } else { self }
    }

    fn is_near(&self, peak: usize) -> bool {
        self.ram_bytes <= self.fixed_bytes + peak + peak / 256
    }
}

impl Cut {
    fn peak(&self) -> usize {
        self.bytes.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }
}

impl Search<'_> {
    fn least(&mut self, tightest: &Cut, usual: Trial) -> Result<Trial> {
        let (peak, mut least) = (tightest.peak(), usual.or_smaller(self.best_trial(tightest, 0)?));
        if !least.is_near(peak) {
            // Pieces that stay well under the peak leave the placement more freedom.
            let roomy = self.cut(peak, |price| price.bytes as f64 * price.bytes as f64);
            least = least.or_smaller(self.best_trial(&roomy, 0)?);
        }
        while !least.is_near(peak)
            && let Some(smaller) = self.within(least.ram_bytes - 1, peak, least.fixed_bytes)?
        {
            least = smaller;
        }
        Ok(least)
    }

    /// Lowers the limit towards the least `peak` until a cut's placement fits too.
    fn within(&mut self, most: usize, peak: usize, fixed_bytes: usize) -> Result<Option<Trial>> {
        let mut limit = most.saturating_sub(fixed_bytes).max(peak);
        for attempt in 0..MOST_ATTEMPTS {
            let cut = self.fastest(limit);
            let trial = self.best_trial(&cut, most)?;
            if trial.ram_bytes <= most {
                return Ok(Some(trial));
            } else if cut.peak() <= peak {
                break;
            }
            // The first steps down are small, since a little less is often enough.
            let excess = (trial.ram_bytes - most) >> 2usize.saturating_sub(attempt);
            let lower = limit.saturating_sub(excess.max((limit - peak) * attempt / MOST_ATTEMPTS));
            limit = lower.min(cut.peak() - 1).max(peak);
        }
        Ok(None)
    }

    /// Every way to run one step on its own, the fastest first.
    fn wholes(&self, sequence: &Sequence, start: usize) -> Vec<Piece> {
        let Step::Compute(compute) = &sequence.steps[start] else {
            return vec![Piece { len: 1, manner: Manner::Whole { lean: None, threads: 1 } }];
        };
        let whole = |threads| LEANS.map(|lean| Piece { len: 1, manner: Manner::Whole { lean, threads } });
        self.thread_counts()
            .into_iter()
            .flat_map(whole)
            .filter(|piece| compute.is_product() || matches!(piece.manner, Manner::Whole { lean: None, .. }))
            .collect()
    }

    fn thread_counts(&self) -> Vec<usize> {
        std::iter::successors(Some(self.options.threads), |&count| (count > 1).then(|| count.div_ceil(2))).collect()
    }

    /// Where the streams that end before step `end` can start, the shortest first.
    fn starts<'s>(sequence: &'s Sequence, end: usize) -> impl Iterator<Item = usize> + 's {
        (end.saturating_sub(MOST_LINKS)..end).rev().take_while(|&start| sequence.links[start].is_some())
    }

    fn least_peak(&mut self, sequence: &Sequence) -> usize {
        let (pixels, lean) = GRAINS[GRAINS.len() - 1];
        let smallest = Manner::Stream(Style { pixels, lean, parts: 1, upward: false });
        let mut peaks = vec![self.prices.handed_over(sequence.moments[0])];
        for end in 1..=sequence.steps.len() {
            let whole = self.wholes(sequence, end - 1).pop();
            let streams = Self::starts(sequence, end).map(|start| Piece { len: end - start, manner: smallest });
            let (after, mut best) = (self.prices.handed_over(sequence.moments[end]), usize::MAX);
            for piece in whole.into_iter().chain(streams) {
                let before = peaks[end - piece.len];
                if before.max(after) < best
                    && let Some(price) = self.prices.of(sequence, end - piece.len, piece)
                {
                    best = best.min(before.max(price.bytes));
                }
            }
            peaks.push(best);
        }
        peaks[sequence.steps.len()]
    }

    fn fastest(&mut self, limit: usize) -> Cut {
        self.cut(limit, |price| price.cycles)
    }

    /// The cut with the least sum of costs, of those that have no piece over the limit. There must be one.
    fn cut(&mut self, limit: usize, cost: fn(Price) -> f64) -> Cut {
        let (mut cut, outline) = (Cut::default(), self.prices.outline);
        for sequence in &outline.sequences {
            let mut best = vec![(0.0, None); sequence.steps.len() + 1];
            for end in 1..best.len() {
                best[end] = self.last_piece(sequence, &best[..end], limit, cost);
            }
            let mut end = sequence.steps.len();
            while let (_, Some((piece, bytes))) = best[end] {
                end -= piece.len;
                cut.pieces.insert(sequence.moments[end], piece);
                cut.bytes.push((sequence.moments[end], bytes));
            }
        }
        cut
    }

    /// How the best cut of one step more than those in `best` ends, and its cost.
    fn last_piece(
        &mut self,
        sequence: &Sequence,
        best: &[(f64, Option<(Piece, usize)>)],
        limit: usize,
        cost: fn(Price) -> f64,
    ) -> (f64, Option<(Piece, usize)>) {
        let (end, mut found) = (best.len(), (f64::INFINITY, None));
        if self.prices.handed_over(sequence.moments[end]) > limit {
            return found;
        }
        // Pricing generates kernels, so it waits until a bound on the piece's time shows that it might win.
        let mut consider = |prices: &mut Prices, piece: Piece, cycles: f64| {
            let (before, bytes) = (best[end - piece.len].0, prices.handed_over(sequence.moments[end - piece.len]));
            if before + cost(Price { bytes, cycles }) < found.0
                && let Some(price) = prices.of(sequence, end - piece.len, piece).filter(|price| price.bytes <= limit)
                && before + cost(price) < found.0
            {
                found = (before + cost(price), Some((piece, price.bytes)));
            }
        };
        let wholes = self.wholes(sequence, end - 1);
        let fastest = self.prices.of(sequence, end - 1, wholes[0]).map_or(0.0, |price| price.cycles);
        wholes.into_iter().for_each(|piece| consider(&mut self.prices, piece, fastest));
        for (parts, (pixels, lean)) in
            self.thread_counts().into_iter().flat_map(|parts| GRAINS.map(|grain| (parts, grain)))
        {
            let (style, mut cycles) = (Style { pixels, lean, parts, upward: false }, 0.0);
            for start in Self::starts(sequence, end) {
                let link = sequence.links[start].as_ref().expect("a stream has only links");
                cycles += self.prices.least_cycles(link, sequence.moments[start], style);
                consider(&mut self.prices, Piece { len: end - start, manner: Manner::Stream(style) }, cycles);
            }
        }
        found
    }

    /// Results that overwrite their inputs drift through the arena, unless the streams go down and up in turn.
    fn best_trial(&mut self, cut: &Cut, enough: usize) -> Result<Trial> {
        let mut best = self.trial(&cut.pieces)?;
        for first_upward in [false, true] {
            if best.ram_bytes <= enough || best.is_near(cut.peak()) {
                break;
            }
            let turned = self.in_turn(&cut.pieces, first_upward);
            if turned != cut.pieces {
                best = best.or_smaller(self.trial(&turned)?);
            }
        }
        Ok(best)
    }

    fn in_turn(&self, pieces: &Pieces, mut upward: bool) -> Pieces {
        let (mut pieces, outline) = (pieces.clone(), self.prices.outline);
        for sequence in &outline.sequences {
            for (start, moment) in sequence.moments[..sequence.steps.len()].iter().enumerate() {
                if let Some(Piece { len, manner: Manner::Stream(style) }) = pieces.get_mut(moment) {
                    let turned = Style { upward, ..*style };
                    if outline
                        .stream(sequence, start..start + *len, turned)
                        .is_some_and(|(_, stream)| stream.overlay.is_some())
                    {
                        (*style, upward) = (turned, !upward);
                    }
                }
            }
        }
        pieces
    }

    /// Runs the passes that decide the size of the arena, on a copy and without touching weights.
    fn trial(&mut self, pieces: &Pieces) -> Result<Trial> {
        let (program, options) = (self.prices.outline.scheduled(pieces, self.options)?, self.options);
        let mut planned = program.clone();
        reuse_bags::run(&mut planned, options)?;
        swap::within(&mut planned, options, &mut self.prices.workspaces, Some(Budget::Least))?;
        choose_kernels::only_workspaces(&mut planned, &mut self.prices.workspaces, options);
        dead_bags::run(&mut planned, options)?;
        plan_memory::run(&mut planned, options)?;
        let ram_bytes = options.memory.needed(&outline(&planned, options));
        let own = planned.plan.scratch.as_ref().map_or(planned.plan.bytes, |scratch| scratch.bytes);
        Ok(Trial { program, ram_bytes, fixed_bytes: ram_bytes - own })
    }
}

fn refusal(outline: &Outline, tightest: &Cut, least: usize, budget: usize) -> Error {
    let (peak, mut layers) = (tightest.peak(), Vec::new());
    for sequence in &outline.sequences {
        for (start, moment) in sequence.moments[..sequence.steps.len()].iter().enumerate() {
            let len = if tightest.bytes.contains(&(*moment, peak)) { tightest.pieces[moment].len } else { 0 };
            for step in &sequence.steps[start..start + len] {
                let names: Vec<&str> = match step {
                    Step::Compute(compute) => compute.origin.0.iter().map(|name| &**name).collect(),
                    Step::Extern { call, .. } => vec![&call.node],
                    _ => Vec::new(),
                };
                for name in names.into_iter().map(|name| format!("{name:?}")) {
                    layers.extend((!layers.contains(&name)).then_some(name));
                }
            }
        }
    }
    if layers.len() > MOST_LAYERS_NAMED {
        let skipped = MOST_LAYERS_NAMED - 1..layers.len() - 1;
        layers.splice(skipped.clone(), [format!("({} more)", skipped.len())]);
    }
    let cause = match layers.is_empty() {
        true => "that is set by its inputs, outputs and state".into(),
        false => format!(
            "that is set by these layers, with all that is alive while they run:\n    {}",
            layers.join("\n    ")
        ),
    };
    Error(format!(
        "the least RAM that it fits in is {least} bytes, and the budget is {budget}\n  {cause}\n  \
         help: pass --ram-budget {least} or more"
    ))
}
