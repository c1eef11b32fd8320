//! Ranks the layers by the error that each causes alone. The squared errors of several roughly add up.

use super::observe::{Frame, Observer, failure};
use super::parallel::in_parallel;
use super::{Calibration, groups};
use crate::narrow::exempt::weights_of;
use crate::narrow::{Narrowing, weights};
use modelc_eval::{Distance, Stepper};
use modelc_ir::{Graph, Node, Result};
use std::collections::BTreeMap;

/// The layers that have the same weights, and so stay float together.
pub(super) struct Suspect {
    pub weights: String,
    /// What `--keep-float` would call it.
    pub layer: String,
    pub blame: f64,
}

/// The model with one suspect narrowed.
struct Attempt {
    weights: String,
    graph: Graph,
    /// How many of its first nodes are the float model's.
    shared: usize,
}

/// The worst first. Each probe is a held-out frame, and how many frames it stands for. `errors` has the squared
/// error of each output with every layer narrowed, which is shared out among the layers.
pub(super) fn rank(
    observer: &Observer,
    narrowing: &Narrowing,
    calibration: &Calibration,
    probes: &[(&Frame, f64)],
    errors: &[f64],
) -> Result<Vec<Suspect>> {
    // By weights: the layer, and its squared errors in each output and then in the states.
    let mut found: BTreeMap<String, (String, Vec<f64>)> = BTreeMap::new();
    for probes in probes.chunk_by(|a, b| a.0.batch == b.0.batch) {
        let model = observer.model(probes[0].0.batch)?;
        let (model, layers) = (&*model, layers_by_weights(&model.graph));
        let attempts = attempts(&model.graph, &layers, narrowing, calibration)?;
        let probe = |&(frame, count): &(&Frame, f64)| {
            let (arguments, outputs) = (frame.held_out.as_ref().expect("a probe is held out"), frame.answers.len());
            let mut float = Stepper::new(&model.graph, arguments).map_err(failure)?;
            let want = float.branch(&model.graph).finish(&mut |_, _| ()).map_err(failure)?;
            let attempt = |Attempt { graph, shared, .. }: &Attempt| {
                float.advance(*shared, &mut |_, _| ()).map_err(failure)?;
                let got = float.branch(graph).finish(&mut |_, _| ()).map_err(failure)?;
                let mut distances = model.judged.distances(&got, &want);
                distances.push(got[outputs..].iter().zip(&want[outputs..]).map(|(a, b)| Distance::of(a, b)).sum());
                Ok(Vec::from_iter(distances.iter().map(|distance| distance.squared_errors.min(1e200) * count)))
            };
            attempts.iter().map(attempt).collect::<Result<Vec<_>>>()
        };
        for (Attempt { weights, .. }, own) in
            in_parallel(probes, probe)?.into_iter().flat_map(|all| attempts.iter().zip(all))
        {
            let (_, sums) =
                found.entry(weights.clone()).or_insert_with(|| (layers[weights].clone(), vec![0.0; own.len()]));
            sums.iter_mut().zip(own).for_each(|(sum, error)| *sum += error);
        }
    }
    // An error in the states shows in the outputs of later frames.
    let stakes = [errors, &[errors.iter().copied().fold(0.0, f64::max)]].concat();
    let totals: Vec<f64> = (0..stakes.len()).map(|output| found.values().map(|(_, own)| own[output]).sum()).collect();
    let suspect = |(weights, (layer, own)): (String, (String, Vec<f64>))| {
        let shares = (0..stakes.len()).filter(|&output| totals[output] > 0.0);
        Suspect {
            weights,
            layer,
            blame: shares.map(|output| own[output] / totals[output] * stakes[output].min(1e6)).sum(),
        }
    };
    let mut suspects: Vec<_> = found.into_iter().map(suspect).collect();
    suspects.sort_by(|a, b| b.blame.total_cmp(&a.blame));
    Ok(suspects)
}

pub(super) fn layers_by_weights(graph: &Graph) -> BTreeMap<String, String> {
    let mut layers = BTreeMap::new();
    graph.body.walk(&mut |node| {
        if let Some(weights) = weights_of(graph, node).and_then(|id| graph[id].name.as_ref()) {
            layers.entry(weights.to_string()).or_insert_with(|| node.origin.0.first().unwrap_or(weights).to_string());
        }
    });
    layers
}

/// In the order in which they part from the float model, and without those that never do.
fn attempts(
    float: &Graph,
    layers: &BTreeMap<String, String>,
    narrowing: &Narrowing,
    calibration: &Calibration,
) -> Result<Vec<Attempt>> {
    let attempt = |name: &String| {
        let alone =
            Narrowing { kept: layers.keys().filter(|other| *other != name).cloned().collect(), ..narrowing.clone() };
        let graph = weights::narrow(groups::insert(float.clone(), &alone, calibration)?, &alone);
        Ok(Attempt { weights: name.clone(), shared: same_nodes(&graph.body.nodes, &float.body.nodes), graph })
    };
    let mut attempts = layers.keys().map(attempt).collect::<Result<Vec<_>>>()?;
    attempts.retain(|attempt| attempt.shared < float.body.nodes.len());
    attempts.sort_by_key(|attempt| attempt.shared);
    Ok(attempts)
}

/// How many the lists have in common before they differ.
fn same_nodes(a: &[Node], b: &[Node]) -> usize {
    let is_same = |(a, b): &(&Node, &Node)| {
        let mut blocks = a.blocks.iter().zip(&b.blocks);
        (&a.op, &a.inputs, &a.outputs) == (&b.op, &b.inputs, &b.outputs)
            && blocks.all(|(a, b)| same_nodes(&a.nodes, &b.nodes) == a.nodes.len())
    };
    a.iter().zip(b).take_while(is_same).count()
}
