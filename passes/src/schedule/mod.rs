//! Decides the order of steps, which of them run interleaved over bands of rows, and how they are shared out among
//! threads.

mod budget;
mod chains;
mod cycles;
mod interleave;
mod link;
mod order;
mod prices;
mod stream;

use crate::plan_memory::{self, Tenancy, moments};
use crate::program::{BagId, Compute, Program, Step};
use crate::{Options, divide};
use link::Link;
use modelc_ir::Result;
use std::collections::BTreeMap;
use std::ops::Range;
use stream::{Site, Stream, Style};

/// Neighbouring steps, and how they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Piece {
    len: usize,
    manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Manner {
    Whole { lean: Option<usize>, threads: usize },
    Stream(Style),
}

/// By the moment of their first steps. Any other step runs whole, as fast as it can.
type Pieces = BTreeMap<usize, Piece>;

struct Sequence<'a> {
    steps: &'a [Step],
    /// That of each step, and then the one after the last.
    moments: Vec<usize>,
    links: Vec<Option<Link>>,
}

/// A program that is not scheduled yet, and what every schedule of it starts from.
struct Outline<'a> {
    program: &'a Program,
    tenancies: BTreeMap<BagId, Tenancy>,
    /// The run, and then every sequence inside it.
    sequences: Vec<Sequence<'a>>,
}

pub fn run(program: &mut Program, options: &Options) -> Result<()> {
    order::for_least_memory(program)?;
    let outline = Outline::of(program)?;
    let usual = chains::pieces(&outline, options);
    *program = match options.memory.budget {
        None => outline.scheduled(&usual, options)?,
        Some(budget) => budget::fit_spilling_last(&outline, usual, budget, options)?,
    };
    Ok(())
}

/// The parts as one step.
fn at_once(parts: Vec<Step>) -> Step {
    match <[Step; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => Step::Parallel(parts.into_iter().map(|part| vec![part]).collect()),
    }
}

impl<'a> Outline<'a> {
    fn of(program: &'a Program) -> Result<Self> {
        let tenancies = plan_memory::tenancies(program)?.into_iter().map(|tenancy| (tenancy.bag, tenancy)).collect();
        let mut outline = Self { program, tenancies, sequences: Vec::new() };
        outline.add(&program.run, 1);
        Ok(outline)
    }

    /// Gives the moment after the steps.
    fn add(&mut self, steps: &'a [Step], first: usize) -> usize {
        let mut starts = vec![first];
        steps.iter().for_each(|step| starts.push(starts[starts.len() - 1] + moments(step)));
        self.sequences.push(Sequence { steps, moments: starts.clone(), links: link::links(self.program, steps) });
        for (step, start) in steps.iter().zip(&starts) {
            step.sequences().into_iter().fold(start + 1, |first, inner| self.add(inner, first));
        }
        starts[steps.len()]
    }

    fn stream<'s>(&self, sequence: &'s Sequence, steps: Range<usize>, style: Style) -> Option<(Vec<&'s Link>, Stream)> {
        let Sequence { moments, links, .. } = sequence;
        let site = Site {
            program: self.program,
            tenancies: &self.tenancies,
            sequence: moments[0]..=moments[links.len()] - 1,
            moments: moments[steps.start]..=moments[steps.end - 1],
        };
        let links: Vec<_> = links[steps].iter().map(Option::as_ref).collect::<Option<_>>()?;
        Stream::new(&site, &links, style).map(|stream| (links, stream))
    }

    fn scheduled(&self, pieces: &Pieces, options: &Options) -> Result<Program> {
        let mut program = self.program.clone();
        program.run = self.steps(&mut program, &mut self.sequences.iter(), pieces, options)?;
        Ok(program)
    }

    /// Schedules the next of the sequences, and with it those inside.
    fn steps(
        &self,
        program: &mut Program,
        sequences: &mut std::slice::Iter<Sequence>,
        pieces: &Pieces,
        options: &Options,
    ) -> Result<Vec<Step>> {
        let (sequence, mut steps, mut next) = (sequences.next().expect("each was added"), Vec::new(), 0);
        while let Some(step) = sequence.steps.get(next) {
            let fastest = Piece { len: 1, manner: Manner::Whole { lean: None, threads: options.threads } };
            let Piece { len, manner } = pieces.get(&sequence.moments[next]).copied().unwrap_or(fastest);
            match (step, manner) {
                (_, Manner::Stream(style)) => {
                    let (links, stream) = self.stream(sequence, next..next + len, style).expect("it was chosen");
                    steps.extend(interleave::steps(program, &links, &stream, style)?);
                }
                (Step::Compute(compute), Manner::Whole { lean, threads }) => {
                    let parts = divide::divide(program, &Compute { lean, ..compute.clone() }, threads);
                    steps.push(at_once(parts.into_iter().map(Step::Compute).collect()));
                }
                _ => {
                    let mut step = step.clone();
                    for inner in step.sequences_mut() {
                        *inner = self.steps(program, sequences, pieces, options)?;
                    }
                    steps.push(step);
                }
            }
            next += len;
        }
        Ok(steps)
    }
}
