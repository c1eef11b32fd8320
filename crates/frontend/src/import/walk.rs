//! Goes through a graph's nodes in order, and keeps what each name stands for.

use super::generator::Generator;
use super::inputs::{NamedDims, resolve};
use super::order::order;
use super::survey::Survey;
use crate::network::{Attribute, Call, Declared, DeclaredDim, Function, Network, Subgraph};
use crate::operators::Sequence;
use crate::problem::{Problem, Refusal, Result, ensure, nearest};
use crate::{Constant, ImportOptions};
use modelc_eval::Folder;
use modelc_ir::limits::{Allowance, MAX_NODES};
use modelc_ir::{Builder, Origin, Tensor, ValueId};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

const MOST_ADVISED: usize = 200;

/// What a name in the model stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Slot {
    Value(ValueId),
    /// A place in the importer's sequences.
    Sequence(usize),
    /// An input that was left out, or an empty optional.
    Absent,
    /// A place in the importer's failures.
    Failed(usize),
}

impl Slot {
    pub fn value(self) -> Option<ValueId> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

struct Failure {
    problem: Option<Problem>,
    causes: Vec<Slot>,
}

/// The names of one graph.
pub(super) struct Scope<'m> {
    slots: HashMap<&'m str, Slot>,
    pub declared: HashMap<&'m str, &'m Declared>,
    pub needed: HashSet<&'m str>,
}

/// The model's own graph, or one call of a function. Names are not seen across frames.
#[derive(Default)]
pub(super) struct Frame<'m> {
    pub function: Option<&'m Function>,
    pub attributes: Vec<(&'m str, &'m Attribute)>,
    /// The names of the calls that led here.
    pub prefix: String,
    /// The frame's graph, then the branches and bodies that are open inside it.
    pub scopes: Vec<Scope<'m>>,
}

pub(super) struct Importer<'m> {
    pub network: &'m Network,
    pub options: &'m ImportOptions,
    pub named_dims: NamedDims,
    pub folder: Folder,
    pub frame: Frame<'m>,
    pub callers: Vec<Frame<'m>>,
    /// The graph's inputs, by value.
    pub inputs: HashMap<ValueId, &'m str>,
    /// Offered inputs whose values some node needs.
    pub wanted: BTreeSet<String>,
    /// For a result that was narrowed to a half type, the `F32` it came from.
    pub wide: HashMap<ValueId, ValueId>,
    pub sequences: Vec<Rc<Sequence>>,
    pub generator: Option<Generator>,
    pub used_externs: HashSet<&'m str>,
    pub used_bounds: HashSet<&'m str>,
    /// By domain, name and overload.
    pub functions: HashMap<[&'m str; 3], &'m Function>,
    pub weight_elements: usize,
    /// How many nodes may still be walked.
    pub nodes_left: Allowance,
    /// The elements of the tables that operators may still build.
    pub tables_left: Allowance,
    pub survey: Option<Survey<'m>>,
    failures: Vec<Failure>,
    problem_count: usize,
}

impl<'m> Importer<'m> {
    pub fn new(network: &'m Network, options: &'m ImportOptions, named_dims: NamedDims) -> Self {
        let given = options.constants.iter().filter_map(|(_, constant)| match constant {
            Constant::Tensor(tensor) => Some(tensor),
            Constant::Text(_) => None,
        });
        let given = given.chain(options.offered.iter().map(|(_, tensor)| tensor));
        let weight_elements = network.weight_elements() + given.map(Tensor::len).sum::<usize>();
        let key = |function: &'m Function| [&function.domain, &function.name, &function.overload].map(String::as_str);
        Self {
            functions: network.functions.iter().rev().map(|function| (key(function), function)).collect(),
            weight_elements,
            nodes_left: Allowance::new(MAX_NODES),
            tables_left: Allowance::for_weights(weight_elements),
            network,
            options,
            named_dims,
            folder: Folder::new(weight_elements),
            frame: Frame::default(),
            callers: Vec::new(),
            inputs: HashMap::new(),
            wanted: BTreeSet::new(),
            wide: HashMap::new(),
            sequences: Vec::new(),
            generator: None,
            used_externs: HashSet::new(),
            used_bounds: HashSet::new(),
            survey: None,
            failures: Vec::new(),
            problem_count: 0,
        }
    }

    pub fn fail(&mut self, problem: Problem) -> Slot {
        self.fail_after(Some(problem), Vec::new())
    }

    pub fn fail_after(&mut self, problem: Option<Problem>, causes: Vec<Slot>) -> Slot {
        self.problem_count += usize::from(problem.is_some());
        self.failures.push(Failure { problem, causes });
        Slot::Failed(self.failures.len() - 1)
    }

    /// Everything that stands in the way of these tensors, in the model's order.
    pub fn problems(&self, slots: &[Slot]) -> Vec<Problem> {
        let (mut pending, mut reached) = (slots.to_vec(), BTreeSet::new());
        while let Some(slot) = pending.pop() {
            if let Slot::Failed(place) = slot
                && reached.insert(place)
            {
                pending.extend(&self.failures[place].causes);
            }
        }
        reached.into_iter().filter_map(|place| self.failures[place].problem.clone()).collect()
    }

    pub fn scope(&self) -> &Scope<'m> {
        self.frame.scopes.last().expect("a graph is being walked")
    }

    /// Imports as much of a graph as `results` need.
    pub fn walk(
        &mut self,
        g: &mut Builder,
        graph: &'m Subgraph,
        arguments: Vec<(&'m str, Slot)>,
        results: &[&'m str],
    ) -> Vec<Slot> {
        if !self.nodes_left.spend_or_end(graph.nodes.len().max(graph.weights.len()).max(1)) {
            let what = format!("with its functions and loops written out it has more than {MAX_NODES} nodes");
            return vec![
                self.fail(Refusal::new(what).help("that is the limit; cut it into parts").at(""));
                results.len()
            ];
        }
        let mut order = order(graph, results);
        let declarations = graph.inputs.iter().chain(&graph.outputs).chain(&graph.inner);
        let declarations = declarations.filter(|declared| declared.ty.is_some() || declared.quantization.is_some());
        let declared = declarations.map(|declared| (declared.name.as_str(), declared)).collect();
        self.frame.scopes.push(Scope { slots: HashMap::new(), declared, needed: order.needed });
        for (name, slot) in arguments {
            self.bind(g, name, slot);
        }
        for (name, tensor) in &graph.weights {
            if self.scope().needed.contains(name.as_str()) && !self.scope().slots.contains_key(name.as_str()) {
                let slot = match tensor {
                    Ok(tensor) => Slot::Value(g.constant(tensor.clone())),
                    Err(refusal) => self.fail(refusal.clone().at(format!("weight {name:?}"))),
                };
                self.bind(g, name, slot);
            }
        }
        let outer_origin = g.origin.clone();
        for place in order.nodes {
            let call = &graph.nodes[place];
            self.begin_node(call);
            g.origin = Origin::of(&self.label(call));
            let slots = match order.faults.remove(&place) {
                Some(refusal) => {
                    let causes = call.inputs.iter().filter_map(|name| self.find(name)).collect();
                    vec![self.fail_after(Some(refusal.at(self.place(call))), causes); call.outputs.len()]
                }
                None => self.call(g, call),
            };
            for (name, slot) in call.outputs.iter().zip(slots).filter(|(name, _)| !name.is_empty()) {
                self.bind(g, name, slot);
            }
        }
        g.origin = outer_origin;
        let slots = results.iter().map(|name| self.read(name, "the outputs")).collect();
        self.frame.scopes.pop();
        slots
    }

    pub fn place(&self, call: &Call) -> String {
        let line = call.line.map(|line| format!(" on line {line}")).unwrap_or_default();
        format!("node {:?} ({}){line}", self.label(call), call.operator.escape_debug())
    }

    /// The node's name, after those of the function calls that led to it.
    pub fn label(&self, call: &Call) -> String {
        format!("{}{}", self.frame.prefix, call.label())
    }

    /// Advice takes a search of the whole model, which the first problems are worth.
    pub fn gives_advice(&self) -> bool {
        self.problem_count < MOST_ADVISED
    }

    fn bind(&mut self, g: &mut Builder, name: &'m str, mut slot: Slot) {
        if let Slot::Value(value) = slot {
            g[value].name.get_or_insert_with(|| format!("{}{name}", self.frame.prefix).into());
            if let Some(declared) =
                self.scope().declared.get(name).filter(|_| self.network.declarations_bind && !self.is_guessing())
                && let Err(refusal) = self.apply(g, value, declared)
            {
                slot = self.fail(refusal.at(format!("tensor {name:?}")));
            }
        }
        let slot = self.passing(g, name, slot);
        self.frame.scopes.last_mut().expect("a graph is being walked").slots.insert(name, slot);
    }

    fn apply(&self, g: &mut Builder, value: ValueId, declared: &Declared) -> Result<()> {
        let actual = &mut g[value];
        let dims = declared.dims.as_ref().map(|dims| resolve(dims, &self.named_dims));
        // A size of 0 may stand for an open one.
        let differs =
            |(dim, size): (&DeclaredDim, usize)| matches!(dim, &DeclaredDim::Fixed(fixed @ 1..) if fixed != size);
        let fits = |dims: &Vec<_>| dims.len() == actual.rank() && !dims.iter().zip(actual.extents()).any(differs);
        if let Some(ty) = declared.ty.filter(|&ty| ty != actual.ty || !dims.as_ref().is_none_or(fits)) {
            let dims = dims.map(|dims| format!("{dims:?}")).unwrap_or_default();
            let what = format!("it is declared as {ty}{dims}, but it is {}{:?}", actual.ty, actual.shape);
            return Err(Refusal::new(what).help("correct the declaration, or remove it"));
        }
        if let Some(quantization) = &declared.quantization {
            let channels = quantization.axis.map_or(Some(1), |axis| actual.extents().get(axis).copied());
            ensure!(channels == Some(quantization.scales.len()), "its scales do not fit its shape {:?}", actual.shape);
            actual.quantization = Some(Arc::new(quantization.clone()));
        }
        Ok(())
    }

    /// What a name of the model's own graph stands for.
    pub fn outermost(&self, name: &str) -> Option<Slot> {
        self.callers.first().unwrap_or(&self.frame).scopes.first()?.slots.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.frame.scopes.iter().rev().find_map(|scope| scope.slots.get(name)).copied()
    }

    /// What a name stands for. `reader` is the place of the problem if there is no such name.
    pub fn read(&mut self, name: &str, reader: &str) -> Slot {
        if name.is_empty() {
            return Slot::Absent;
        }
        if let Some(survey) = &mut self.survey {
            survey.progress.names_read.insert(name.into());
        }
        self.find(name).unwrap_or_else(|| {
            let others = self.gives_advice().then(|| self.network.graph.tensor_names().filter(|other| *other != name));
            let help = match nearest(name, others.into_iter().flatten()) {
                Some(other) => format!("did you mean {other:?}?"),
                None => "it must be an input, a weight or the output of a node".into(),
            };
            self.fail(Refusal::new(format!("nothing defines the tensor {name:?}")).help(help).at(reader))
        })
    }
}
