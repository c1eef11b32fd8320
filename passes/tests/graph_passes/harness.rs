//! Runs passes on small graphs, and compares what the graphs compute before and after.

use crate::net::{Net, Random};
use crate::unfuse::unfuse;
use modelc_eval::{Tolerance, compare};
use modelc_ir::{Block, Graph, Node, Op, Result, ValueId, verify};
use modelc_passes::{
    Options, choose_layouts, fold_constants, fuse, large_images, narrow_integers, recognize, simplify,
};

type Pass = fn(Graph) -> Result<Graph>;

const PASSES: [(&str, Pass); 7] = [
    ("narrow-integers", narrow_integers::run),
    ("fold-constants", fold_constants::run),
    ("simplify", simplify::run),
    ("recognize", recognize::run),
    ("fuse", fuse::run),
    ("large-images", |graph| large_images::run(graph, &Options::default())),
    ("choose-layouts", choose_layouts::run),
];

/// The outline of the graph that the pass should leave, and what builds the graph's outputs.
pub type Case = (&'static str, fn(&mut Net) -> Vec<ValueId>);

/// Runs the pipeline as far as the named pass, and checks after each pass that the results are the same.
pub fn run_through(last: &str, original: &Graph) -> Graph {
    let mut random = Random(1);
    let inputs = original.body.params.iter().map(|&id| random.tensor(original[id].ty, &original[id].extents()));
    let inputs: Vec<_> = inputs.collect();
    let (expected, mut graph) = (modelc_eval::run(original, &inputs), original.clone());
    for (name, pass) in &PASSES[..=PASSES.iter().position(|(name, _)| *name == last).unwrap()] {
        graph = pass(graph).unwrap();
        let checked = verify(&graph).map_err(|error| error.0).and_then(|()| {
            match (modelc_eval::run(&unfuse(&graph), &inputs), &expected) {
                (Ok(got), Ok(expected)) => got.iter().zip(expected).try_for_each(|(got, want)| {
                    compare(got, want, Tolerance::Element).map(drop).map_err(|mismatch| mismatch.0)
                }),
                (Err(_), Err(_)) => Ok(()),
                (got, expected) => Err(format!("{got:?} instead of {expected:?}")),
            }
        });
        checked.unwrap_or_else(|fault| panic!("after {name}: {fault}\nbefore:\n{original}\nafter:\n{graph}"));
    }
    graph
}

/// Returns the graphs that the pass left.
pub fn check(last: &str, cases: &[Case]) -> Vec<Graph> {
    let graphs: Vec<_> = cases.iter().map(|(_, build)| run_through(last, &Net::graph(build))).collect();
    let faults = cases.iter().zip(&graphs).enumerate().filter_map(|(number, ((expected, _), graph))| {
        let found = outline(&graph.body, expected.contains('{'));
        (found != *expected).then(|| format!("case {number}: expected `{expected}`, found `{found}` in\n{graph}"))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    graphs
}

/// The primitives in order, in full or by name alone. A `+` marks an epilogue, and brackets a block.
fn outline(block: &Block, in_full: bool) -> String {
    let text = |node: &Node| {
        let full = node.op.to_string();
        let name = match &node.op {
            Op::Map { formula, .. } if formula.is_identity() => "copy",
            _ if in_full => &full,
            _ => full.split('{').next().unwrap(),
        };
        let blocks: String = node.blocks.iter().map(|inner| format!("[{}]", outline(inner, in_full))).collect();
        format!("{name}{}{blocks}", if node.epilogue.is_some() { "+" } else { "" })
    };
    block.nodes.iter().map(text).collect::<Vec<_>>().join(" ")
}

/// Records the graph that the pass is given and the one that it leaves.
pub fn snapshot(name: &str, build: impl FnOnce(&mut Net) -> Vec<ValueId>) {
    let (graph, place) = (Net::graph(build), PASSES.iter().position(|(pass, _)| *pass == name).unwrap());
    let before = PASSES[..place].iter().fold(graph.clone(), |graph, (_, pass)| pass(graph).unwrap());
    let text = format!("before:\n{before}\nafter:\n{}", run_through(name, &graph));
    insta::with_settings!(
        { snapshot_path => "../../../snapshots/passes", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, text) }
    );
}
