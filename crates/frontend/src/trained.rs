//! Tells a model's trained constants from those that are part of its structure, for `--replaceable`.
//!
//! Formats do not say which is which, so it goes by how a constant is used. A mistake cannot give a wrong result: a
//! weight that is taken for structure changes the code, which then refuses the other's file.

use modelc_ir::ElementType::{I8, I32, I64};
use modelc_ir::{Binary, Block, Graph, Node, Op, Origin, Reduction, Scalar, Tensor, Term, Unary, Value, ValueId};
use std::collections::{HashMap, HashSet};
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

/// Larger numbers stand for infinity in masks, or round what they are added to.
const LARGEST_TRAINED_NUMBER: f64 = 65536.0;
const LARGEST_EPSILON: f64 = 0.1;
/// Exporters merge equal biases and scales, so each use of a vector up to this length has a copy of its own.
const LONGEST_COPIED: usize = 1 << 16;
/// How many views and casts a constant is followed through, and how many readers it may reach.
const MOST_PASSED: usize = 64;

/// A function, how many nodes away from it a literal may be, and each literal with its operator.
type Literals = (Unary, usize, &'static [(Binary, f64)]);

/// Those in the formulas of GELU and SiLU.
const LITERALS: [Literals; 2] = [
    (
        Unary::Erf,
        4,
        &[
            (Binary::Div, SQRT_2),
            (Binary::Mul, FRAC_1_SQRT_2),
            (Binary::Add, 1.0),
            (Binary::Add, 0.5),
            (Binary::Mul, 0.5),
            (Binary::Div, 2.0),
        ],
    ),
    (Unary::Exp, 1, &[(Binary::Add, 1.0)]),
];

pub(crate) fn mark(graph: &mut Graph) {
    graph.variants.iter_mut().for_each(mark);
    for state in &mut graph.states {
        state.initial = state.initial.take().map(|initial| initial.trained(("state", &state.name)));
    }
    let (uses, mut verdicts) = (Uses::of(graph), Vec::new());
    graph.body.walk(&mut |node| verdicts.extend((0..node.inputs.len()).map(|input| uses.is_trained(node, input))));
    Marker { values: &mut graph.values, verdicts: verdicts.into_iter(), copies: HashMap::new() }.block(&mut graph.body);
}

struct Marker<'a> {
    values: &'a mut Vec<Value>,
    /// For each input of each node, in the order of a walk.
    verdicts: std::vec::IntoIter<bool>,
    /// How many each layer has had.
    copies: HashMap<String, usize>,
}

impl Marker<'_> {
    fn block(&mut self, block: &mut Block) {
        for node in &mut block.nodes {
            for input in &mut node.inputs {
                if self.verdicts.next() == Some(true) {
                    *input = self.trained(*input, &node.origin);
                }
            }
            node.blocks.iter_mut().for_each(|inner| self.block(inner));
        }
        for result in &mut block.results {
            if self.values[result.index()].constant.is_some() && self.values[result.index()].ty.is_float() {
                *result = self.trained(*result, &Origin::default());
            }
        }
    }

    /// Weights go by names, so that entry points and the sizes of a list share them.
    fn trained(&mut self, id: ValueId, layer: &Origin) -> ValueId {
        let value = self.values[id.index()].clone();
        let tensor = value.constant.clone().expect("only constants are trained").with_steady_form();
        let is_vector = tensor.len() <= LONGEST_COPIED && tensor.dims().iter().filter(|&&dim| dim > 1).count() < 2;
        if let Some(name) = value.name.as_ref().filter(|_| !is_vector) {
            self.values[id.index()].constant = Some(tensor.trained(name));
            return id;
        }
        let number = self.copies.entry(layer.to_string()).and_modify(|count| *count += 1).or_default();
        self.values.push(Value { constant: Some(tensor.trained((&layer.0, *number))), ..value });
        ValueId(self.values.len() as u32 - 1)
    }
}

struct Uses<'a> {
    graph: &'a Graph,
    producers: HashMap<ValueId, &'a Node>,
    /// Each with the number of its input.
    readers: HashMap<ValueId, Vec<(&'a Node, usize)>>,
    /// Constants, and what follows from them alone.
    fixed: HashSet<ValueId>,
}

fn terms(node: &Node) -> impl Iterator<Item = Term> {
    let terms = if let Op::Map { formula, .. } = &node.op { formula.terms() } else { &[] };
    terms.iter().map(|(term, _)| *term)
}

/// Whether it only moves or casts its one operand.
fn passes_on(node: &Node) -> bool {
    node.op.is_view()
        || matches!((&node.op, node.inputs.len()), (Op::Map { .. }, 1))
            && terms(node).all(|term| matches!(term, Term::Input(_) | Term::Cast(_)))
}

/// The terms that read an input or a cast of it, each with whether that is their first operand.
fn reading(node: &Node, input: usize) -> Vec<(Term, bool)> {
    let (mut own, mut found) = (Vec::new(), Vec::new());
    for term in terms(node) {
        own.push(term == Term::Input(input) || matches!(term, Term::Cast(x) if own[x]));
        let place = term.operands().iter().position(|&operand| own[operand]);
        found.extend(place.filter(|_| !matches!(term, Term::Cast(_))).map(|place| (term, place == 0)));
    }
    found
}

fn is_about(found: f64, wanted: f64) -> bool {
    (found / wanted - 1.0).abs() < 1e-5
}

impl<'a> Uses<'a> {
    fn of(graph: &'a Graph) -> Self {
        let constants = (0..).map(ValueId).zip(&graph.values).filter(|(_, value)| value.constant.is_some());
        let fixed = constants.map(|(id, _)| id).collect();
        let mut uses = Self { graph, producers: HashMap::new(), readers: HashMap::new(), fixed };
        graph.body.walk(&mut |node| {
            (0..).zip(&node.inputs).for_each(|(n, &input)| uses.readers.entry(input).or_default().push((node, n)));
            uses.producers.extend(node.outputs.iter().map(|&output| (output, node)));
            let is_pure = !node.inputs.is_empty() && node.blocks.is_empty();
            if is_pure && node.inputs.iter().all(|input| uses.fixed.contains(input)) {
                uses.fixed.extend(&node.outputs);
            }
        });
        uses
    }

    fn is_trained(&self, node: &'a Node, input: usize) -> bool {
        let value = &self.graph[node.inputs[input]];
        let Some(tensor) = value.constant.as_ref().filter(|tensor| !tensor.is_empty()) else { return false };
        if value.name.is_none() {
            // An importer made it, and has said so if it follows from training.
            return tensor.is_trained();
        }
        let consumers = self.consumers(node, input);
        match value.ty {
            ty if ty.is_float() => !consumers.iter().all(|&(node, input)| self.is_literal(tensor, node, input)),
            ty if !ty.is_integer() => false,
            _ if consumers.iter().all(|&(node, input)| self.is_symmetric(tensor, node, input)) => false,
            I32 | I64 => value.quantization.is_some() || consumers.iter().any(|&(node, n)| self.takes_bias(node, n)),
            ty => ty.bytes() <= 2,
        }
    }

    /// The nodes that compute with an input, beyond views and casts.
    fn consumers(&self, node: &'a Node, input: usize) -> Vec<(&'a Node, usize)> {
        let (mut pending, mut found, mut passed) = (vec![(node, input)], Vec::new(), 0);
        while let Some((node, input)) = pending.pop() {
            match node.outputs.first().and_then(|output| self.readers.get(output)) {
                Some(readers) if passes_on(node) && passed + readers.len() <= MOST_PASSED => {
                    passed += readers.len();
                    pending.extend(readers);
                }
                _ => found.push((node, input)),
            }
        }
        found
    }

    /// The node that computes a value, before views and casts.
    fn source(&self, value: ValueId) -> Option<&'a Node> {
        let producer = |value| self.producers.get(&value).copied();
        let chain = std::iter::successors(producer(value), |node| producer(*node.inputs.first()?));
        chain.take(MOST_PASSED).find(|node| !passes_on(node))
    }

    /// The zero point of signed weights, if it is zero. Kernels for any other take longer.
    fn is_symmetric(&self, tensor: &Tensor, node: &Node, input: usize) -> bool {
        let is_subtracted = matches!(reading(node, input)[..], [(Term::Binary(Binary::Sub, ..), false)]);
        let is_of_weights = is_subtracted && input == 1 && self.fixed.contains(&node.inputs[0]);
        is_of_weights && matches!(tensor.ty(), I8 | I32) && tensor.uniform() == Some(Scalar::zero(tensor.ty()))
    }

    /// Wide integers are indices and sizes, unless they are dequantized or added to a product.
    fn takes_bias(&self, node: &Node, input: usize) -> bool {
        let Op::Map { formula, .. } = &node.op else { return false };
        let is_product =
            |&other: &ValueId| self.source(other).is_some_and(|of| matches!(of.op, Op::Conv { .. } | Op::MatMul));
        let is_scaled = formula.ty().is_float() && node.inputs.iter().all(|own| self.fixed.contains(own));
        input == 0 && is_scaled || node.inputs.iter().any(is_product)
    }

    fn is_literal(&self, tensor: &Tensor, node: &'a Node, input: usize) -> bool {
        // Two are the values of a one-hot encoding.
        let numbers = if tensor.len() <= 2 { Vec::from_iter(tensor.iter().map(Scalar::to_f64)) } else { return false };
        let is_round = numbers.iter().all(|number| !number.is_finite() || (number * 2.0).fract() == 0.0);
        let is_literal = |&(term, is_first): &(Term, bool)| match (term, &numbers[..]) {
            (Term::Select(..), _) => is_round,
            (_, [number]) if number.abs() > LARGEST_TRAINED_NUMBER => true,
            (Term::Binary(op, ..), [_]) if op.is_comparison() || matches!(op, Binary::Min | Binary::Max) => is_round,
            (Term::Binary(Binary::Pow, ..), [_]) => is_round && !is_first,
            (Term::Binary(Binary::Div, ..), &[number]) if is_first => number == 1.0,
            (Term::Binary(op, ..), &[number]) if node.inputs.len() == 2 => {
                self.is_in_a_formula(node, node.inputs[1 - input], op, number)
            }
            _ => false,
        };
        match node.op {
            Op::Pad { .. } => input == 1 && is_round,
            Op::Map { .. } => !passes_on(node) && reading(node, input).iter().all(is_literal),
            _ => false,
        }
    }

    /// Whether a number that meets `x` in this operator is part of a normalization or of an activation.
    fn is_in_a_formula(&self, node: &'a Node, x: ValueId, op: Binary, number: f64) -> bool {
        if self.fixed.contains(&x) {
            return false;
        }
        let takes_root = |(node, _): (&Node, usize)| {
            terms(node).any(|term| matches!(term, Term::Unary(Unary::Sqrt, _) | Term::Binary(Binary::Pow, ..)))
        };
        let readers = self.readers.get(&node.outputs[0]).into_iter().flatten();
        let is_epsilon = op == Binary::Add
            && number > 0.0
            && number <= LARGEST_EPSILON
            && readers.flat_map(|&(reader, input)| self.consumers(reader, input)).any(takes_root);
        let sum = self.source(x).filter(|of| matches!(of.op, Op::Reduce { reduction: Reduction::Sum, .. }));
        let count =
            sum.map(|sum| self.graph[sum.inputs[0]].elements() as f64 / self.graph[sum.outputs[0]].elements() as f64);
        let gives_mean = count.is_some_and(|count| match op {
            Binary::Div => is_about(number, count),
            _ => op == Binary::Mul && is_about(number, 1.0 / count),
        });
        let is_listed = |&(function, reach, literals): &Literals| {
            literals.iter().any(|&(own, wanted)| own == op && is_about(number, wanted))
                && self.is_near(node, function, reach)
        };
        is_epsilon || gives_mean || LITERALS.iter().any(is_listed)
    }

    /// Whether so many steps through elementwise nodes, either way, lead to the function.
    fn is_near(&self, node: &'a Node, function: Unary, reach: usize) -> bool {
        let mut ring = vec![node];
        for _ in 0..reach {
            let neighbours = ring.iter().flat_map(|node| {
                let after = self.readers.get(&node.outputs[0]).into_iter().flatten().map(|&(reader, _)| reader);
                node.inputs.iter().filter_map(|input| self.producers.get(input).copied()).chain(after)
            });
            let elementwise = neighbours.filter(|node| node.op.is_view() || matches!(node.op, Op::Map { .. }));
            ring = elementwise.take(MOST_PASSED * MOST_PASSED).collect();
            if ring.iter().copied().flat_map(terms).any(|term| matches!(term, Term::Unary(own, _) if own == function)) {
                return true;
            }
        }
        false
    }
}
