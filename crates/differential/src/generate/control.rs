//! Motifs with blocks of their own, and those that keep state between runs.

use super::draft::{Draft, Val};
use super::elementwise::{arithmetic, condition};
use super::{FAMILIES, Family, grow};
use modelc_ir::ElementType::*;
use modelc_ir::Tensor;
use serde_json::{Value, json};

pub const MOTIFS: Family = &[(3, branch), (3, repeat), (2, scan), (3, state), (1, cache)];

const MOST_DEPTH: usize = 2;

/// Builds nodes as any others, and then moves them into a graph. `build` gives its inputs and outputs.
pub fn block(g: &mut Draft, build: impl FnOnce(&mut Draft) -> Option<(Vec<Val>, Vec<Val>)>) -> Option<Value> {
    let (first_node, first_value) = (g.so_far.net.nodes.len(), g.so_far.pool.len());
    g.depth = Some(g.depth + 1).filter(|&depth| depth <= MOST_DEPTH)?;
    let (inputs, outputs) = build(g)?;
    // ONNX wants each result from a node of the block.
    let outputs: Vec<_> = outputs.iter().map(|output| g.op("Identity", &[output])).collect::<Option<_>>()?;
    g.depth -= 1;
    g.so_far.pool.truncate(first_value);
    let mut nodes = g.so_far.net.nodes.split_off(first_node);
    nodes.retain(|node| inputs.iter().all(|input| node["outputs"][0] != input.name));
    // ONNX Runtime must be told that a loop's counter is a scalar.
    let declare = |val: &Val| match val.rank() {
        0 => json!({"name": val.name, "type": val.ty.name(), "shape": []}),
        _ => json!({"name": val.name, "type": val.ty.name()}),
    };
    let declared = |vals: &[Val]| vals.iter().map(declare).collect::<Vec<_>>();
    Some(json!({"inputs": declared(&inputs), "nodes": nodes, "outputs": declared(&outputs)}))
}

/// Stands for an input of a block until the block is closed.
pub fn parameter(g: &mut Draft, like: &Val) -> Option<Val> {
    g.op("Identity", &[like])
}

/// A few motifs whose result is like `x`.
pub fn alike(g: &mut Draft, x: &Val) -> Option<Val> {
    let (motifs, mut y) = (FAMILIES.concat(), x.clone());
    for _ in 0..g.small() {
        let next = g.attempt(|g| grow(g, &motifs, &y).filter(|next| next.shape == x.shape && next.ty == x.ty));
        y = next.or_else(|| g.attempt(|g| arithmetic(g, &y))).filter(|next| next.ty == x.ty)?;
    }
    Some(y)
}

/// So that what goes round many times stays of the usual size.
pub fn damped(g: &mut Draft, x: Val) -> Option<Val> {
    if x.ty.is_float() && g.chance(80) { g.op("Tanh", &[&x]) } else { Some(x) }
}

pub fn decision(g: &mut Draft) -> Option<Val> {
    match g.random.u8(..4) {
        0 => {
            let value = g.random.bool();
            Some(g.constant(Tensor::scalar(value)))
        }
        1 => {
            let level = g.variable(I32, &[])?;
            condition(g, &level)
        }
        _ => g.variable(Bool, &[]),
    }
}

fn branch(g: &mut Draft, x: &Val) -> Option<Val> {
    let (holds, count) = (decision(g)?, g.pick(&[1, 1, 2]));
    let mut side = || {
        block(g, |g| {
            let result = |_| if g.chance(25) { Some(x.clone()) } else { alike(g, x) };
            Some((Vec::new(), (0..count).map(result).collect::<Option<_>>()?))
        })
    };
    let attributes = json!({"then_branch": side()?, "else_branch": side()?});
    let results = g.nodes("If", &[Some(&holds)], attributes, count)?;
    joined(g, &results)
}

fn joined(g: &mut Draft, results: &[Val]) -> Option<Val> {
    match results {
        [a, b, ..] if a.ty != Bool && g.chance(70) => g.op("Sub", &[a, b]),
        _ => Some(g.pick(results)),
    }
}

fn repeat(g: &mut Draft, x: &Val) -> Option<Val> {
    let (is_fixed, trips) = (g.chance(60), g.pick(&[0.0, 1.0, 2.0, 3.0, 5.0]));
    let trips = if is_fixed {
        g.number(I64, trips)
    } else {
        let wanted = g.variable(I64, &[])?;
        g.with_number("Min", &wanted, 4.0)?
    };
    let (yes, ends_early) = (g.constant(Tensor::scalar(true)), g.chance(25));
    let firsts = if g.chance(50) { vec![x.clone(), g.variable(x.ty, &x.shape)?] } else { vec![x.clone()] };
    let stacks = is_fixed && !ends_early && g.chance(40);
    let body = block(g, |g| {
        let params: Vec<_> =
            [&trips, &yes].into_iter().chain(&firsts).map(|like| parameter(g, like)).collect::<Option<_>>()?;
        let mut y = alike(g, &params[2])?;
        if x.ty != Bool && g.chance(40) {
            let trip = g.cast(&params[0], x.ty)?;
            y = g.op("Add", &[&y, &trip])?;
        }
        let y = damped(g, y)?;
        let goes_on = if ends_early { g.with_number("Less", &params[0], 1.0)? } else { params[1].clone() };
        // With two carried tensors, one is handed to the other.
        let mut results = match &params[2..] {
            [a, b] => g.pick(&[vec![goes_on.clone(), b.clone(), y.clone()], vec![goes_on, y.clone(), a.clone()]]),
            _ => vec![goes_on, y.clone()],
        };
        results.extend(stacks.then(|| g.pick(&[y, params[2].clone()])));
        Some((params, results))
    })?;
    let inputs: Vec<_> = [&trips, &yes].into_iter().chain(&firsts).map(Some).collect();
    let results = g.nodes("Loop", &inputs, json!({"body": body}), firsts.len() + usize::from(stacks))?;
    joined(g, &results)
}

fn scan(g: &mut Draft, x: &Val) -> Option<Val> {
    let axis = g.axis(x).filter(|&axis| x.ty != Bool && (1..=17).contains(&x.shape[axis].extent()))?;
    let zero = g.number(I64, 0.0);
    let first = g.node("Gather", &[x, &zero], json!({"axis": axis}))?;
    let body = block(g, |g| {
        let (carried, row) = (parameter(g, &first)?, parameter(g, &first)?);
        let sum = g.op("Add", &[&carried, &row])?;
        let next = alike(g, &sum)?;
        let next = damped(g, next)?;
        let stacked = g.pick(&[next.clone(), sum, carried.clone()]);
        Some((vec![carried, row], vec![next, stacked]))
    })?;
    let attributes = json!({
        "body": body, "num_scan_inputs": 1, "scan_input_axes": [axis], "scan_output_axes": [g.pick(&[0, axis])],
        "scan_input_directions": [g.random.u8(..2)], "scan_output_directions": [g.random.u8(..2)],
    });
    let results = g.nodes("Scan", &[Some(&first), Some(x)], attributes, 2)?;
    Some(g.pick(&results))
}

/// The old state may be read after the new one is made, and two states may trade places.
fn state(g: &mut Draft, x: &Val) -> Option<Val> {
    x.dims().filter(|_| !g.is_strict && g.depth == 0 && x.ty != Bool)?;
    let old = g.input(x.ty, x.shape.clone(), None)?;
    let sum = g.commuted("Add", x, &old)?;
    let new = match g.random.u8(..4) {
        0 => x.clone(),
        1 => {
            // A window that slides by one row.
            let axis = g.axis(x)? as i64;
            let [one, end, zero, axes] = [1, i64::MAX, 0, axis].map(|value| g.integers(&[value]));
            let (kept, row) = (g.op("Slice", &[&old, &one, &end, &axes])?, g.op("Slice", &[x, &zero, &one, &axes])?);
            g.node("Concat", &[&kept, &row], json!({"axis": axis}))?
        }
        _ => alike(g, &sum)?,
    };
    g.so_far.states.push((old.name.clone(), new.name.clone()));
    if g.chance(30) {
        let older = g.input(x.ty, x.shape.clone(), None)?;
        g.so_far.states.push((older.name.clone(), old.name.clone()));
        return g.op("Sub", &[&sum, &older]);
    }
    if g.chance(50) { g.op("Sub", &[&new, &old]) } else { Some(sum) }
}

/// A state that grows by the rows of each run.
fn cache(g: &mut Draft, x: &Val) -> Option<Val> {
    let axis = g.axis(x).filter(|_| !g.is_strict && g.depth == 0)?;
    let mut shape = x.shape.clone();
    (0..x.rank()).all(|other| other == axis || x.fixed(other).is_some()).then_some(())?;
    let runs = g.pick(&[3, 3, 4]);
    shape[axis] = g.symbol(0, x.shape[axis].extent().max(1) * runs);
    let past = g.input(x.ty, shape, None)?;
    g.so_far.growing.extend(past.shape[axis].symbols());
    let present = g.node("Concat", &[&past, x], json!({"axis": axis}))?;
    g.so_far.states.push((past.name, present.name.clone()));
    Some(present)
}
