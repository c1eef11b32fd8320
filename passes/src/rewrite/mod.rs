//! Rewrites a graph by building it again, node by node, and offering each node to a list of rules.
//!
//! A rule sees a node whose operands are already rewritten, and looks back through their producers. It builds a
//! value to stand for the node's output, or declines. What it built before declining is dead, and is dropped.

mod algebra;
mod elementwise;
mod emit;
mod evaluate;
mod nominal;
mod prune;
mod uses;

pub(crate) use algebra::constant_of;
pub(crate) use elementwise::Elementwise;
pub(crate) use emit::aligned;
pub(crate) use prune::prune;

use modelc_ir::limits::Allowance;
use modelc_ir::{Block, Builder, Epilogue, Graph, Node, Op, Origin, Result, Tensor, Value, ValueId, fixed_shape};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Index;

/// Takes a node that has one output and no blocks. Its operands are new values; its output is the source's.
pub(crate) type Rule = fn(&mut Rewriter, &Node) -> Option<ValueId>;

/// Takes an `If` or a `Loop` of the source, and the new values of its inputs.
pub(crate) type ControlRule = fn(&mut Rewriter, &Node, &[ValueId]) -> Option<Vec<ValueId>>;

/// A chain collapses within one round, so only nesting needs more. The bound keeps the time linear.
const MAX_ROUNDS: usize = 24;

/// Applies the first rule that fits to each node, again and again until none does.
pub(crate) fn rewrite(graph: Graph, rules: &[Rule], control_rules: &[ControlRule]) -> Result<Graph> {
    let mut graph = prune(graph);
    for _ in 0..MAX_ROUNDS {
        let (next, goes_on) = Rewriter::new(&graph, rules, control_rules).finish()?;
        graph = prune(next);
        if !goes_on {
            break;
        }
    }
    Ok(graph)
}

/// One round that leaves constant bytes as they are, where [`rewrite`] would fold what widens them.
pub(crate) fn rewrite_keeping_bytes(graph: Graph, rules: &[Rule]) -> Result<Graph> {
    let graph = prune(graph);
    Ok(prune(Rewriter { keeps_bytes: true, ..Rewriter::new(&graph, rules, &[]) }.finish()?.0))
}

pub(crate) struct Rewriter<'a> {
    /// The graph as it was before this round.
    pub source: &'a Graph,
    rules: &'a [Rule],
    control_rules: &'a [ControlRule],
    builder: Builder,
    /// By value of the source.
    replacements: Vec<Option<ValueId>>,
    source_uses: Vec<usize>,
    source_readers: Vec<Vec<&'a Node>>,
    source_producers: Vec<Option<(&'a Node, &'a Block)>>,
    /// By new value: its uses by live new nodes, and by the source's nodes that are still to come.
    uses: HashMap<ValueId, usize>,
    /// By output, for nodes that absorbed others.
    origins: HashMap<ValueId, Origin>,
    computed: HashMap<(Op, Vec<ValueId>), Vec<ValueId>>,
    constants: HashMap<Tensor, Vec<ValueId>>,
    pub(crate) tables_and_matrices: OnceCell<[Vec<Tensor>; 2]>,
    stand_ins: nominal::StandIns,
    changed: bool,
    keeps_bytes: bool,
    /// What folding may still compute in this round. The rest is left to run time.
    foldable: Allowance,
}

impl<'a> Rewriter<'a> {
    fn new(source: &'a Graph, rules: &'a [Rule], control_rules: &'a [ControlRule]) -> Self {
        let mut source_readers = vec![Vec::new(); source.values.len()];
        source.body.walk(&mut |node| node.operands().for_each(|value| source_readers[value.index()].push(node)));
        let (mut source_producers, mut blocks) = (vec![None; source.values.len()], vec![&source.body]);
        while let Some(block) = blocks.pop() {
            for node in &block.nodes {
                node.outputs.iter().for_each(|output| source_producers[output.index()] = Some((node, block)));
                blocks.extend(&node.blocks);
            }
        }
        let foldable = Allowance::for_weights(source.weight_elements).left();
        Self {
            source,
            rules,
            control_rules,
            builder: Builder::default(),
            replacements: vec![None; source.values.len()],
            source_uses: source.use_counts(),
            source_readers,
            source_producers,
            uses: HashMap::new(),
            origins: HashMap::new(),
            computed: HashMap::new(),
            constants: HashMap::new(),
            tables_and_matrices: OnceCell::new(),
            stand_ins: nominal::StandIns::of(source),
            changed: false,
            keeps_bytes: false,
            foldable: Allowance::new(foldable.saturating_sub(source.constant_elements())),
        }
    }

    /// Also says whether another round is worth its time.
    fn finish(mut self) -> Result<(Graph, bool)> {
        let (source, foldable) = (self.source, self.foldable.left());
        let results = self.fill(&source.body)?;
        let (inputs, outputs) = (source.input_names.clone(), source.output_names.clone());
        let mut graph = self.builder.finish(results, inputs, outputs, source.states.clone());
        set_origins(&mut graph.body, &mut self.origins);
        let goes_on = self.changed && self.foldable.left() >= foldable / 2;
        Ok((Graph { weight_elements: source.weight_elements, ..graph }, goes_on))
    }

    /// Gives the open block the parameters and nodes of a block of the source, and returns its results.
    fn fill(&mut self, block: &Block) -> Result<Vec<ValueId>> {
        let source = self.source;
        let mut params = Vec::new();
        for &old in &block.params {
            let new = self.builder.param(source[old].ty, source[old].shape.clone())?;
            self.builder[new] = source[old].clone();
            params.push(new);
        }
        self.inline(block, &params)
    }

    /// Adds the nodes of a block of the source to the open block, and returns its results.
    pub fn inline(&mut self, block: &Block, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        block.params.iter().zip(arguments).for_each(|(&old, &new)| self.bind(old, new));
        block.nodes.iter().try_for_each(|node| self.visit(node))?;
        Ok(block.results.iter().map(|&old| self.replacement(old)).collect())
    }

    fn visit(&mut self, old: &Node) -> Result<()> {
        let first_new = self.builder.values().len();
        let inputs: Vec<_> = old.inputs.iter().map(|&input| self.replacement(input)).collect();
        let epilogue = old.epilogue.as_ref().map(|epilogue| Epilogue {
            formula: epilogue.formula.clone(),
            inputs: epilogue.inputs.iter().map(|&input| self.replacement(input)).collect(),
        });
        let (op, outputs, origin) = (old.op.clone(), old.outputs.clone(), old.origin.clone());
        let node = Node { op, inputs, outputs, epilogue, blocks: Vec::new(), origin };
        self.builder.origin = old.origin.clone();
        let outputs = if old.blocks.is_empty() { self.visit_plain(&node)? } else { self.visit_control(old, &node)? };
        for (&old, &new) in old.outputs.iter().zip(&outputs) {
            self.keep_description(old, new, new.index() >= first_new);
            self.bind(old, new);
        }
        let absorbed = self.release(node.operands().collect());
        if old.blocks.is_empty() {
            self.credit(&absorbed, first_new);
        }
        Ok(())
    }

    fn visit_plain(&mut self, node: &Node) -> Result<Vec<ValueId>> {
        let first_new = self.builder.values().len();
        if let [old] = node.outputs[..]
            && let Some(new) = self.rules.iter().find_map(|rule| rule(self, node))
        {
            debug_assert_eq!((self[new].ty, &self[new].shape), (self.source[old].ty, &self.source[old].shape));
            self.changed = true;
            return Ok(vec![new]);
        }
        let outputs = self.node(node.op.clone(), &node.inputs, node.epilogue.clone())?;
        self.changed |=
            outputs.first().is_some_and(|output| output.index() < first_new || self[*output].constant.is_some());
        Ok(outputs)
    }

    fn visit_control(&mut self, old: &Node, node: &Node) -> Result<Vec<ValueId>> {
        if let Some(outputs) = self.control_rules.iter().find_map(|rule| rule(self, old, &node.inputs)) {
            self.changed = true;
            return Ok(outputs);
        }
        self.copy_control(old, node.op.clone(), &node.inputs)
    }

    /// Adds a node with the rewritten blocks of a node of the source.
    pub fn copy_control(&mut self, old: &Node, op: Op, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
        let mut blocks = Vec::new();
        for block in &old.blocks {
            self.builder.open_block();
            let results = self.fill(block);
            blocks.push(self.builder.close_block(results.clone().unwrap_or_default()));
            results?;
        }
        self.builder.origin = old.origin.clone();
        self.builder.node(op, inputs, None, blocks)
    }

    fn keep_description(&mut self, old: ValueId, new: ValueId, is_new: bool) {
        let (old, new) = (&self.source[old], &mut self.builder[new]);
        if is_new && new.constant.is_none() {
            new.role = old.role;
        }
        if is_new && old.name.is_some() || new.name.is_none() {
            new.name = old.name.clone();
        }
        if is_new && old.quantization.is_some() {
            new.quantization = old.quantization.clone();
        }
    }

    /// Every empty tensor becomes a constant, so that nothing computes one.
    fn bind(&mut self, old: ValueId, mut new: ValueId) {
        if self[new].constant.is_none() && self[new].elements() == 0 {
            let shape = self[new].shape.clone();
            new = self.constant(Tensor::zeros(self[new].ty, self[new].extents()));
            // Its other sizes may be known only at run time.
            new = self.builder.reshape(new, shape).expect("both are empty");
        }
        self.replacements[old.index()] = Some(new);
        self.hold(new, self.source_uses[old.index()]);
    }

    /// The new value for a constant of the source, or for a value whose node has been visited.
    pub fn replacement(&mut self, old: ValueId) -> ValueId {
        if let Some(new) = self.replacements[old.index()] {
            return new;
        }
        let new = self.described_constant(self.source[old].clone());
        self.bind(old, new);
        new
    }

    /// What the node that a rule was given computes.
    pub fn result(&self, node: &Node) -> &'a Value {
        &self.source[node.outputs[0]]
    }

    /// The nodes that read a value of the source, unless a block returns it.
    pub fn source_readers(&self, old: ValueId) -> Option<&[&'a Node]> {
        let readers = &self.source_readers[old.index()];
        (readers.len() == self.source_uses[old.index()]).then_some(readers)
    }

    pub fn source_producer(&self, old: ValueId) -> Option<&'a Node> {
        self.source_producers[old.index()].map(|(node, _)| node)
    }

    /// Whether nodes of one block of the source compute both values.
    pub fn share_source_block(&self, a: ValueId, b: ValueId) -> bool {
        let producers = self.source_producers[a.index()].zip(self.source_producers[b.index()]);
        producers.is_some_and(|((_, first), (_, second))| std::ptr::eq(first, second))
    }

    /// Names further nodes of the model that what the rule builds comes from.
    pub fn add_origin(&mut self, origin: &Origin) {
        self.builder.origin = self.builder.origin.merged(origin);
    }

    /// None if a size is known only at run time.
    pub fn dims(&self, value: ValueId) -> Option<Vec<usize>> {
        fixed_shape(&self[value].shape).ok()
    }

    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.builder.producer(value)
    }

    /// The input of the node that computes the value, if that node is the given kind of view.
    pub fn viewed_by(&self, value: ValueId, kind: impl Fn(&Op) -> bool) -> Option<ValueId> {
        self.producer(value).filter(|node| kind(&node.op)).map(|node| node.inputs[0])
    }
}

impl Index<ValueId> for Rewriter<'_> {
    type Output = Value;
    fn index(&self, id: ValueId) -> &Value {
        &self.builder[id]
    }
}

fn set_origins(block: &mut Block, origins: &mut HashMap<ValueId, Origin>) {
    for node in &mut block.nodes {
        if let Some(origin) = node.outputs.first().and_then(|output| origins.remove(output)) {
            node.origin = origin;
        }
        node.blocks.iter_mut().for_each(|inner| set_origins(inner, origins));
    }
}
