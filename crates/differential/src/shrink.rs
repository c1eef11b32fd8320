//! Cuts a failing case down to the few nodes and options that its fault needs.

use crate::Judge;
use crate::case::Case;
use crate::compiled::arguments;
use crate::generate::declared_shape;
use crate::net::{name_of, names};
use crate::verdict::{Fault, Verdict};
use anyhow::Result;
use modelc_build::Options;
use modelc_build::driver::Source;
use modelc_ir::Graph;
use serde_json::json;

/// Candidates are judged so many at a time, since the first that still fails ends a round.
const CANDIDATES_AT_ONCE: usize = 6;

pub fn shrink(judge: &mut Judge, mut case: Case, mut fault: Fault) -> Result<(Case, Fault)> {
    case.trials = vec![case.trials.swap_remove(fault.trial)];
    let most = largest_tensor(&case);
    'rounds: loop {
        let mut candidates: Vec<_> = candidates(&case).into_iter().map(tidied).collect();
        candidates.retain(|candidate| weight(candidate) < weight(&case));
        candidates.sort_by_key(weight);
        for some in candidates.chunks(CANDIDATES_AT_ONCE) {
            // Without a reduction, say, a later broadcast can be huge.
            let some: Vec<_> = some.iter().filter(|candidate| largest_tensor(candidate) <= most).cloned().collect();
            for (candidate, verdict) in some.iter().zip(judge.verdicts(&some)?) {
                if let Verdict::Fails(found) = verdict
                    && found.kind == fault.kind
                {
                    (case, fault) = (candidate.clone(), found);
                    continue 'rounds;
                }
            }
        }
        return Ok((case, fault));
    }
}

fn weight(case: &Case) -> (usize, usize) {
    let nodes = case.net.nodes.iter().map(|node| node.to_string().matches("\"op\"").count()).sum();
    (nodes, case.net.outputs.len() + case.flags.0.len() + case.trials[0].len())
}

fn imported(case: &Case, outputs: Vec<String>) -> Option<Graph> {
    let folder = tempfile::tempdir().ok()?;
    let options = Options { outputs, ..case.flags.options().ok()? };
    let source = Source::read(case.net.write(folder.path()).ok()?, &options).ok()?;
    Some(source.import(&[]).ok()?.graph)
}

fn largest_tensor(case: &Case) -> Option<usize> {
    imported(case, Vec::new())?.values.iter().map(|value| value.elements()).max()
}

/// Without what nothing needs any more.
fn tidied(mut case: Case) -> Case {
    case.net.prune(case.flags.state_tensors());
    let inputs = &case.net.inputs;
    let is_used =
        |dim: &str| inputs.iter().any(|input| names(&input["shape"]).any(|name| dim.starts_with(&format!("{name}="))));
    case.flags.0.retain(|line| line.strip_prefix("--dim ").is_none_or(is_used));
    for frame in &mut case.trials[0] {
        frame.retain(|name, _| inputs.iter().any(|input| name_of(input) == name));
    }
    case
}

fn candidates(case: &Case) -> Vec<Case> {
    let mut candidates = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case) -> Option<()>| {
        let mut candidate = case.clone();
        candidates.extend(change(&mut candidate).map(|()| candidate));
    };
    for (place, line) in case.flags.0.iter().enumerate() {
        match line.split_once(' ') {
            Some(("--dim", dim)) => add(&|case| pin(case, dim.split_once('=')?.0)),
            Some(("--target", _)) => (),
            _ => add(&|case| (line != "--no-std").then(|| drop(case.flags.0.remove(place)))),
        }
    }
    add(&|case| (case.trials[0].len() > 1).then(|| drop(case.trials[0].pop())));
    for node in &case.net.nodes {
        for output in names(&node["outputs"]) {
            add(&|case| {
                case.net.outputs = vec![output.into()];
                Some(())
            });
            add(&|case| feed(case, output));
            for input in names(&node["inputs"]).filter(|input| !case.net.weights.contains_key(*input)).take(2) {
                add(&|case| {
                    case.net.redirect(output, input);
                    case.net.outputs.dedup();
                    Some(())
                });
            }
        }
    }
    for place in 0..case.net.outputs.len() {
        add(&|case| (case.net.outputs.len() > 1).then(|| drop(case.net.outputs.remove(place))));
    }
    candidates
}

/// Gives a dimension the size that the first frame has.
fn pin(case: &mut Case, dimension: &str) -> Option<()> {
    for input in &mut case.net.inputs {
        let dims = case.trials[0][0].get(name_of(input)).map(|tensor| tensor.dims().to_vec());
        for (axis, dim) in input["shape"].as_array_mut()?.iter_mut().enumerate().filter(|(_, dim)| *dim == dimension) {
            *dim = dims.as_ref()?[axis].into();
        }
    }
    Some(())
}

/// Makes an inner tensor an input, with the values that the interpreter gives it.
fn feed(case: &mut Case, tensor: &str) -> Option<()> {
    let graph = imported(case, vec![tensor.into()])?;
    let frames: Vec<_> = case.trials[0].iter().map(|frame| arguments(&graph, frame)).collect::<Option<_>>()?;
    let values = modelc_eval::run_frames(&graph, &frames).ok()?;

    let (value, name) = (&graph[graph.outputs()[0]], format!("{tensor}_given"));
    let symbols: Vec<_> = graph.sizes.dimensions.iter().map(|dimension| dimension.symbol.clone()).collect();
    let fixed = || values[0][0].dims().iter().map(|&size| size.into()).collect();
    let mut input = case.net.tensors.get(tensor).cloned().unwrap_or(json!({}));
    (input["name"], input["type"]) = (name.as_str().into(), value.ty.name().into());
    input["shape"] = declared_shape(&value.shape, &symbols).unwrap_or_else(fixed).into();
    case.net.inputs.push(input);
    case.net.redirect(tensor, &name);
    for (frame, mut outputs) in case.trials[0].iter_mut().zip(values) {
        frame.insert(name.clone(), outputs.remove(0));
    }
    Some(())
}
