//! Drops the nodes, branch results, loop values and constants that no result of the graph needs.

use modelc_ir::{Block, Graph, Node, Op, Trips, Value, ValueId};

pub(crate) fn prune(mut graph: Graph) -> Graph {
    prune_block(&mut graph.body, &mut vec![false; graph.values.len()]);
    let old = std::mem::take(&mut graph.values);
    let mut numbering = Numbering { numbers: vec![None; old.len()], old: &old, kept: Vec::new() };
    numbering.block(&mut graph.body);
    Graph { values: numbering.kept, ..graph }
}

fn prune_block(block: &mut Block, live: &mut [bool]) {
    block.results.iter().for_each(|result| live[result.index()] = true);
    let mut kept = Vec::new();
    for mut node in std::mem::take(&mut block.nodes).into_iter().rev() {
        let needed: Vec<bool> = node.outputs.iter().map(|output| live[output.index()]).collect();
        // What follows a `Measure` reads it through its shape alone.
        if !needed.contains(&true) && !matches!(node.op, Op::Measure(_)) {
            continue;
        }
        match node.op {
            Op::If => prune_branches(&mut node, &needed, live),
            Op::Loop(_) => prune_loop(&mut node, needed, live),
            _ => {}
        }
        node.operands().for_each(|operand| live[operand.index()] = true);
        kept.push(node);
    }
    kept.reverse();
    block.nodes = kept;
}

fn prune_branches(node: &mut Node, needed: &[bool], live: &mut [bool]) {
    keep(&mut node.outputs, 0, needed);
    for branch in &mut node.blocks {
        keep(&mut branch.results, 0, needed);
        prune_block(branch, live);
    }
}

fn prune_loop(node: &mut Node, mut needed: Vec<bool>, live: &mut [bool]) {
    let (Op::Loop(spec), [body]) = (&mut node.op, &mut node.blocks[..]) else { return };
    let read: std::collections::HashSet<ValueId> = body.nodes.iter().flat_map(Node::reads).collect();
    for (place, param) in body.params[1..][..spec.carried].iter().enumerate() {
        let passed_on = body.results.iter().enumerate().any(|(other, result)| result == param && other != place);
        needed[place] |= read.contains(param) || passed_on || spec.conditional && place == 0;
    }
    keep(&mut node.outputs, 0, &needed);
    keep(&mut body.results, 0, &needed);
    prune_block(body, live);
    let mut taken = needed[..spec.carried].to_vec();
    // Where an input counts the trips, the first scanned tensor gives the stacks their length.
    let rows = body.params[1 + spec.carried..].iter().enumerate();
    taken.extend(rows.map(|(place, row)| live[row.index()] || place == 0 && spec.trips == Trips::Input));
    keep(&mut body.params, 1, &taken);
    keep(&mut node.inputs, usize::from(spec.trips == Trips::Input), &taken);
    spec.carried = needed[..spec.carried].iter().filter(|&&needed| needed).count();
}

/// Keeps the first `skipped` values, and of the rest those that are marked.
fn keep(values: &mut Vec<ValueId>, skipped: usize, marks: &[bool]) {
    let mut marks = std::iter::repeat_n(&true, skipped).chain(marks);
    values.retain(|_| marks.next() == Some(&true));
}

struct Numbering<'a> {
    old: &'a [Value],
    numbers: Vec<Option<ValueId>>,
    kept: Vec<Value>,
}

impl Numbering<'_> {
    fn values(&mut self, ids: &mut [ValueId]) {
        for id in ids {
            *id = *self.numbers[id.index()].get_or_insert_with(|| {
                self.kept.push(self.old[id.index()].clone());
                ValueId(self.kept.len() as u32 - 1)
            });
        }
    }

    fn block(&mut self, block: &mut Block) {
        self.values(&mut block.params);
        for node in &mut block.nodes {
            self.values(&mut node.inputs);
            node.epilogue.iter_mut().for_each(|epilogue| self.values(&mut epilogue.inputs));
            node.blocks.iter_mut().for_each(|inner| self.block(inner));
            self.values(&mut node.outputs);
        }
        self.values(&mut block.results);
    }
}
