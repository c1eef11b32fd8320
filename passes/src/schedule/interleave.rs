//! Writes a stream's timetable as steps.

use super::link::Link;
use super::stream::{Pace, Ring, Stream, Style};
use crate::program::{Bag, Compute, Home, Program, ROW_AXIS, Step, Trips, View};
use modelc_ir::{Formula, Op, Result, Role, Scalar, Strided, Term, shape_of};
use modelc_loops::Index;
use std::ops::Range;

pub fn steps(program: &mut Program, links: &[&Link], stream: &Stream, style: Style) -> Result<Vec<Step>> {
    let (mut before, mut after, mut computes) = (Vec::new(), Vec::new(), Vec::new());
    for (link, pace) in links.iter().zip(&stream.paces) {
        let mut compute = link.in_bands(pace.grain, style.lean);
        if link.sums {
            let [clear, finish] = accumulate(program, &mut compute)?;
            before.push(Step::Compute(clear));
            after.push(Step::Compute(finish));
        }
        computes.push(compute);
    }
    program.overlays.extend(stream.overlay.map(|(overlay, _)| overlay));
    let parts = stream.parts.iter().map(|blocks| part(program, links, computes.clone(), stream, blocks, style.upward));
    before.push(super::at_once(parts.collect()));
    before.extend(after);
    Ok(before)
}

/// Makes a sum add each block to a running total. The steps that it gives clear that, and apply the epilogue to it.
fn accumulate(program: &mut Program, sum: &mut Compute) -> Result<[Compute; 2]> {
    let result = sum.outputs[0].clone();
    let mut terms = sum.epilogue.iter().flat_map(Formula::terms);
    let ty = terms.find(|(term, _)| *term == Term::Input(0)).map_or(result.ty, |&(_, ty)| ty);
    let (name, at) = (program.bags[&result.bag].name.clone(), Strided::dense(&result.at.dims, &result.at.layout()));
    let bag = program.add_bag(Bag { name, role: Role::Activation, bytes: at.len() * ty.bytes(), home: Home::Arena });
    let total = View::new(bag, ty, at);
    let map = |formula, inputs, output| {
        Compute::new(Op::Map { formula, shape: shape_of(&total.at.dims) }, inputs, vec![output], sum.origin.clone())
    };
    let clear = map(Formula::build(|scope| scope.constant(Scalar::zero(ty)))?, Vec::new(), total.clone());
    let operands = [total.clone()].into_iter().chain(sum.extras.iter().cloned()).collect();
    let finish = map(sum.epilogue.clone().unwrap_or(Formula::identity(ty)), operands, result);
    sum.epilogue = Some(Formula::build(|scope| scope.input(0, ty) + scope.input(1, ty))?);
    (sum.extras, sum.outputs) = (vec![total.clone()], vec![total]);
    Ok([clear, finish])
}

fn part(
    program: &mut Program,
    links: &[&Link],
    mut body: Vec<Compute>,
    stream: &Stream,
    blocks: &[Range<usize>],
    upward: bool,
) -> Step {
    let working = || stream.paces.iter().zip(blocks).filter(|(_, blocks)| !blocks.is_empty());
    let trip = |pace: &Pace, block: usize| pace.start + block as isize * pace.period;
    let first = working().map(|(pace, blocks)| trip(pace, blocks.start)).min().unwrap_or(0);
    let trips = working().map(|(pace, blocks)| trip(pace, blocks.end - 1) + 1 - first).max().unwrap_or(0) as usize;
    let counter = program.add_counter("band");
    for (((compute, link), pace), blocks) in body.iter_mut().zip(links).zip(&stream.paces).zip(blocks) {
        // The row between the blocks that are done before a trip and those that are not.
        let border = |trips_on: isize| {
            let since = Index::var(counter) + (trips_on + first - trip(pace, blocks.start) + pace.period - 1);
            let since = if since.constant < 0 { since.at_least(0) } else { since };
            let done = (since / pace.period + blocks.start).at_most(blocks.end);
            let row = (if upward { Index::from(pace.blocks) - done } else { done }) * pace.grain;
            if link.rows.is_multiple_of(pace.grain) { row } else { row.at_most(link.rows) }
        };
        compute.band = Some(if upward { border(1)..border(0) } else { border(0)..border(1) });
        compute.share = blocks.len() as f64 / (pace.blocks * trips) as f64;
    }
    for ring in &stream.rings {
        let bag = program.add_bag(Bag { bytes: ring.bytes, ..program.bags[&ring.bag].clone() });
        for view in body.iter_mut().flat_map(Compute::tensors_mut).filter(|view| view.bag == ring.bag) {
            *view = View { bag, ..in_ring(view, ring) };
        }
    }
    Step::repeat(counter, Trips::Fixed(trips), body.into_iter().map(Step::Compute).collect())
}

/// The planes move closer together.
pub fn in_ring(view: &View, ring: &Ring) -> View {
    let [whole, short] = ring.planes.map(|bytes| (bytes / view.ty.bytes()) as isize);
    let (Strided { dims, strides, offset }, closer) =
        (&view.at, |position: &isize| position / whole * short + position % whole);
    let at = Strided::new(dims.clone(), strides.iter().map(closer).collect(), closer(offset));
    View { ring: (short < whole).then(|| (short / strides[ROW_AXIS]) as usize), ..view.with(at) }
}
