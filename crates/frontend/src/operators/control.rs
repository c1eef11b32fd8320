//! If, Loop and Scan. What is constant vanishes; the rest become real branches and loops.

use super::Import;
use super::carried::{Carried, flatten, unflatten};
use super::open_branches::{choose, failing};
use super::open_loops::{Continuation, Stacking};
use super::prelude::*;
use crate::import::Slot;
use crate::network::{Declared, Subgraph};
use modelc_ir::{Block, Loop, Trips};

pub(super) const OPERATORS: &[Operator] = &[
    Operator::with("If", 1, Bools, Import::Slots(branch))
        .moves_data()
        .limited("the branches give the same ranks, unless the condition is constant"),
    Operator::with("Loop", 1, Any, Import::Slots(repeat))
        .moves_data()
        .limited("scan outputs need a bound on the trips; shapes that change, and sequences that are more than appended to, need a constant count of at most 256"),
    Operator::many("Scan", 8, Any, scan).moves_data().limited("no sequence_lens in opset 8"),
];

/// A loop whose shapes change from trip to trip is written out, if it is no longer than this.
const MAX_UNROLLED: usize = 256;

/// Builds a block, and closes it even if that fails.
pub(super) fn block(g: &mut Builder, build: impl FnOnce(&mut Builder) -> Result<Vec<ValueId>>) -> Result<Block> {
    g.open_block();
    let results = build(g);
    let block = g.close_block(Vec::new());
    Ok(Block { results: results?, ..block })
}

pub(super) fn params_like(g: &mut Builder, values: &[ValueId], dropped_axes: usize) -> Result<Vec<ValueId>> {
    values.iter().map(|&value| Ok(g.param(g[value].ty, g[value].shape[dropped_axes..].to_vec())?)).collect()
}

/// Runs `step` on the carried tensors and on each row of the scanned ones. It gives the next carried tensors and
/// then rows to stack; the result is the last carried tensors and then the stacks.
pub(super) fn scan_rows(
    g: &mut Builder,
    carried: &[ValueId],
    scanned: &[ValueId],
    step: impl FnOnce(&mut Builder, &[ValueId], &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Vec<ValueId>> {
    let fits = |trips: &&Dim| scanned.iter().all(|&x| g[x].shape.first().is_some_and(|len| may_equal(len, trips)));
    let trips = scanned.first().and_then(|&x| g[x].shape.first()).filter(fits).cloned();
    let Some(trips) = trips else { refuse!("it needs inputs to scan, all of one length") };
    let scanned = &scanned.iter().map(|&x| g.assume_size(x, 0, &trips)).collect::<Result<Vec<_>, _>>()?[..];
    if trips == 1 {
        let rows = scanned.iter().map(|&x| squeeze(g, x, &[0])).collect::<Result<Vec<_>>>()?;
        let results = step(g, carried, &rows)?.into_iter().enumerate();
        return results.map(|(n, y)| if n < carried.len() { Ok(y) } else { unsqueeze(g, y, 0) }).collect();
    }
    let body = block(g, |g| {
        g.param(ElementType::I64, Shape::new())?;
        let (state, rows) = (params_like(g, carried, 0)?, params_like(g, scanned, 1)?);
        step(g, &state, &rows)
    })?;
    let count = Vec::from_iter((!trips.is_constant()).then(|| g.size(&trips)).transpose()?);
    let trips = trips.as_fixed().map_or(Trips::Input, Trips::Fixed);
    let spec = Loop { trips, carried: carried.len(), conditional: false };
    Ok(g.node(Op::Loop(spec), &[&count, carried, scanned].concat(), None, vec![body])?)
}

/// One value of this type, at rank 0.
pub(super) fn single(g: &mut Builder, value: ValueId, ty: ElementType, what: &str) -> Result<ValueId> {
    ensure!(g[value].ty == ty && g[value].elements() == 1, "its {what} must be one {ty}");
    Ok(g.reshape(value, Shape::new())?)
}

pub(super) fn known_number(g: &Builder, node: &mut Node, value: ValueId) -> Result<Option<i128>> {
    Ok(node.known(g, value)?.map(|tensor| tensor.get(0).to_i128()))
}

/// Puts values at the given outputs, and nothing at the others.
fn placed(node: &Node, outputs: &[usize], values: Vec<Slot>) -> Vec<Slot> {
    let mut slots = vec![Slot::Absent; node.output_count()];
    outputs.iter().zip(values).filter(|(n, _)| **n < node.output_count()).for_each(|(&n, value)| slots[n] = value);
    slots
}

fn branch(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let branches: [&Subgraph; 2] = [node.required("then_branch")?, node.required("else_branch")?];
    let count = node.output_count();
    ensure!(branches.iter().all(|graph| graph.outputs.len() >= count), "a branch gives fewer than its {count} outputs");
    let condition = single(g, node.input(0)?, ElementType::Bool, "condition")?;
    if let Some(truth) = known_number(g, node, condition)? {
        return node.subgraph(g, branches[usize::from(truth == 0)], &[]);
    }
    let wanted: Vec<_> = (0..count).filter(|&output| node.wants(output)).collect();
    let mut forms = Vec::new();
    let [yes, no] = branches.map(|graph| {
        g.has_misfit.set(false);
        let branch = block(g, |g| {
            let slots = node.subgraph(g, graph, &[])?;
            let (form, tensors) = flatten(g, node, wanted.iter().map(|&output| slots[output]))?;
            forms.push(form);
            Ok(tensors)
        });
        branch.map_err(|refusal| (refusal, g.has_misfit.get()))
    });
    // A branch that these shapes do not fit fails in any runtime, but only if it is taken.
    let mut in_place_of = |side: &str, other: &Block| {
        let why = node.inner_problem().map(|inner| format!(": at {}, {}", inner.place, inner.what)).unwrap_or_default();
        g.notes.push(format!("a run fails if {} takes its {side}{why}", node.place()));
        node.forget_failures();
        failing(g, other)
    };
    let blocks = match (yes, no) {
        (Ok(_), Ok(_)) if forms[0] != forms[1] => {
            Err(Refusal::new("its branches give sequences of different lengths, or only one gives an empty optional"))
        }
        (Ok(yes), Ok(no)) => Ok([yes, no]),
        (Ok(yes), Err((_, true))) => in_place_of("else_branch", &yes).map(|no| [yes, no]),
        (Err((_, true)), Ok(no)) => in_place_of("then_branch", &no).map(|yes| [yes, no]),
        (Err((refusal, _)), _) | (_, Err((refusal, _))) => Err(refusal),
    };
    g.has_misfit.set(g.has_misfit.get() && blocks.is_err());
    let outputs = blocks.and_then(|blocks| choose(g, condition, blocks));
    let outputs = outputs.map_err(|refusal| {
        let what = format!("{}, and its condition is not known until run time", refusal.what);
        node.ask_for(g, condition, Refusal::new(what))
    })?;
    let outputs = unflatten(node, &forms[0], outputs)?;
    Ok(placed(node, &wanted, outputs))
}

/// A Loop node, with a missing trip count or condition as `None`.
struct Repetition<'m> {
    body: &'m Subgraph,
    trips: Option<ValueId>,
    condition: Option<ValueId>,
    carried: Vec<Slot>,
    /// The outputs to compute: all that are carried, then the stacks that are wanted.
    outputs: Vec<usize>,
}

fn repeat(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let body: &Subgraph = node.required("body")?;
    let carried: Vec<_> = (2..node.input_count()).map(|input| node.slot(input)).collect();
    let fits = body.inputs.len() >= 2 && body.outputs.len() > carried.len().max(node.output_count());
    ensure!(fits, "its body must take the trip number and the condition, and give the condition, before the rest");
    let repetition = Repetition {
        body,
        trips: node.optional(0).map(|trips| single(g, trips, ElementType::I64, "trip count")).transpose()?,
        condition: node.optional(1).map(|go| single(g, go, ElementType::Bool, "condition")).transpose()?,
        outputs: (0..body.outputs.len()).filter(|&output| output < carried.len() || node.wants(output)).collect(),
        carried,
    };
    let limit = repetition.trips.map(|trips| known_number(g, node, trips)).transpose()?.flatten();
    let limit = limit.map(|trips| trips.max(0) as usize);
    let starts = repetition.condition.map_or(Ok(Some(1)), |go| known_number(g, node, go))?.map(|truth| truth != 0);
    let limit = if starts == Some(false) { Some(0) } else { limit };

    let unrolled_trips = limit.filter(|trips| starts.is_some() && (1..=MAX_UNROLLED).contains(trips));
    let mut outputs = repetition.rolled(g, node, limit, starts.is_some(), unrolled_trips.is_none());
    if let Some(trips) = unrolled_trips.filter(|_| outputs.is_err()) {
        node.forget_failures();
        g.has_misfit.set(false);
        outputs = match repetition.unrolled(g, node, trips)? {
            Some(outputs) => Ok(outputs),
            None => repetition.rolled(g, node, limit, true, true),
        };
    }
    let outputs = match outputs {
        Ok(outputs) => outputs,
        Err(refusal) => {
            let open =
                [repetition.trips.filter(|_| limit.is_none()), repetition.condition.filter(|_| starts.is_none())];
            return Err(open
                .into_iter()
                .flatten()
                .rev()
                .fold(refusal, |refusal, value| node.ask_for(g, value, refusal)));
        }
    };
    Ok(placed(node, &repetition.outputs, outputs))
}

impl<'m> Repetition<'m> {
    /// Imports the body once. Gives the condition for the next trip unless it always holds, and the other results.
    fn trip(
        &self,
        g: &mut Builder,
        node: &mut Node<'_, 'm>,
        number: ValueId,
        carried: &[Slot],
    ) -> Result<(Option<ValueId>, Vec<Slot>)> {
        let rank = |input: &Declared| input.dims.as_ref().map_or(0, Vec::len);
        let number = reshape(g, number, &vec![1; rank(&self.body.inputs[0])])?;
        // The body runs only while the condition holds.
        let holds = filled(g, true.into(), vec![Dim::ONE; rank(&self.body.inputs[1])])?;
        let slots = node.subgraph_of(g, self.body, &[&[number, holds].map(Slot::Value), carried].concat())?;
        let results = node.compiled(self.outputs.iter().map(|&output| slots[output + 1]))?;
        if self.condition.is_none() {
            return Ok((None, results));
        }
        let go = single(g, node.tensors([slots[0]])?[0], ElementType::Bool, "body's condition")?;
        Ok(((known_number(g, node, go)? != Some(1)).then_some(go), results))
    }

    fn rolled(
        &self,
        g: &mut Builder,
        node: &mut Node<'_, 'm>,
        limit: Option<usize>,
        start_known: bool,
        is_last_resort: bool,
    ) -> Result<Vec<Slot>> {
        let (mut next, mut continuation, mut carried) = (None, None, Carried::new(&self.carried));
        let firsts = carried.tensors();
        let mut body = block(g, |g| {
            let number = g.param(ElementType::I64, Shape::new())?;
            g.param(ElementType::Bool, Shape::new())?;
            let arguments = carried.arguments(g, node)?;
            let params = Vec::from_iter(arguments.iter().filter_map(|slot| slot.value()));
            let slots;
            (next, slots) = self.trip(g, node, number, &arguments)?;
            let mut results = carried.results(node, &arguments, &slots)?;
            if results.len() > params.len() {
                let rounds = Vec::from_iter((0..params.len()).map(|n| [firsts[n], params[n], results[n]]));
                let go = next.unwrap_or_else(|| g.scalar(true));
                continuation = Continuation::of(g, node, number, &rounds, go);
            }
            for (result, &param) in results.iter_mut().zip(&params).filter(|_| is_last_resort) {
                if may_match(&g[*result].shape, &g[param].shape) {
                    *result = assume_shape(g, *result, &g[param].shape.clone())?;
                }
            }
            Ok(results)
        })?;
        let condition = self.condition.filter(|_| limit != Some(0) && (next.is_some() || !start_known));
        // A count that no 32-bit target can hold is how exporters say "until the condition fails".
        let fixed = limit.filter(|&trips| trips < i32::MAX as usize);
        ensure!(self.trips.or(condition).is_some() || fixed.is_some(), "it never ends");
        if body.results.len() > firsts.len() && (condition.is_some() || fixed.is_none()) {
            let yes = g.scalar(true);
            body.results.insert(0, next.unwrap_or(yes));
            let start = condition.unwrap_or(yes);
            let stacking = Stacking { body, trips: self.trips, start, carried: &firsts, continuation };
            let results = stacking.build(g, node, is_last_resort)?;
            return carried.outputs(g, node, &results);
        }
        match condition {
            Some(_) => body.results.insert(0, next.unwrap_or_else(|| g.scalar(true))),
            None => drop(body.params.remove(1)),
        }
        let count = fixed.is_none().then(|| self.trips.unwrap_or_else(|| g.scalar(i64::MAX)));
        let skipped = usize::from(condition.is_some());
        let spec = Loop {
            trips: fixed.map_or(Trips::Input, Trips::Fixed),
            carried: skipped + firsts.len(),
            conditional: condition.is_some(),
        };
        let inputs: Vec<_> = count.into_iter().chain(condition).chain(firsts).collect();
        let results = g.node(Op::Loop(spec), &inputs, None, vec![body])?;
        carried.outputs(g, node, &results[skipped..])
    }

    /// None if only a run can tell where it ends.
    fn unrolled(&self, g: &mut Builder, node: &mut Node<'_, 'm>, trips: usize) -> Result<Option<Vec<Slot>>> {
        let mut carried = self.carried.clone();
        let mut stacks = vec![Vec::new(); self.outputs.len() - carried.len()];
        for trip in 0..trips {
            let number = g.scalar(trip as i64);
            let go;
            (go, carried) = self.trip(g, node, number, &carried)?;
            for (stack, row) in stacks.iter_mut().zip(node.tensors(carried.split_off(self.carried.len()))?) {
                stack.push(unsqueeze(g, row, 0)?);
            }
            let Some(go) = go.filter(|_| trip + 1 < trips) else { continue };
            if known_number(g, node, go)?.is_none() {
                return Ok(None);
            }
            break;
        }
        let stacks = stacks.iter().map(|rows| concat(g, rows, 0).map(Slot::Value));
        carried.into_iter().map(Ok).chain(stacks).collect::<Result<_>>().map(Some)
    }
}

fn scan(g: &mut Builder, node: &mut Node) -> Result<Vec<ValueId>> {
    if node.opset > 8 {
        let (inputs, directions) = (node.inputs_from(0)?, node.get("scan_input_directions")?.unwrap_or_default());
        return scan_sequence(g, node, &inputs, directions);
    }
    ensure!(node.optional(0).is_none(), "its sequence_lens is not supported");
    let (inputs, directions) = (node.inputs_from(1)?, node.get("directions")?.unwrap_or_default());
    scan_rows(g, &[], &inputs, |g, _, sample| scan_sequence(g, node, sample, directions))
}

fn scan_sequence(g: &mut Builder, node: &mut Node, inputs: &[ValueId], directions: Vec<i64>) -> Result<Vec<ValueId>> {
    let (body, count): (&Subgraph, usize) = (node.required("body")?, node.required("num_scan_inputs")?);
    ensure!(count <= inputs.len(), "it has fewer than {count} inputs to scan");
    let (carried, scanned) = inputs.split_at(inputs.len() - count);
    let list = |name| node.get::<Vec<i64>>(name).map(Option::unwrap_or_default);
    let (input_axes, output_axes) = (list("scan_input_axes")?, list("scan_output_axes")?);
    let output_directions = list("scan_output_directions")?;
    let entry = |list: &[i64], n: usize| list.get(n).copied().unwrap_or(0);

    let mut sequences = Vec::new();
    for (n, &x) in scanned.iter().enumerate() {
        let x = move_axis(g, x, axis_of(entry(&input_axes, n), g[x].rank())?, 0)?;
        sequences.push(if entry(&directions, n) != 0 { reverse(g, x, 0)? } else { x });
    }
    let mut outputs = scan_rows(g, carried, &sequences, |g, state, rows| {
        let slots = node.subgraph(g, body, &[state, rows].concat())?;
        node.tensors(slots)
    })?;
    for (n, stack) in outputs.iter_mut().skip(carried.len()).enumerate() {
        let y = if entry(&output_directions, n) != 0 { reverse(g, *stack, 0)? } else { *stack };
        *stack = move_axis(g, y, 0, axis_of(entry(&output_axes, n), g[y].rank())?)?;
    }
    Ok(outputs)
}
