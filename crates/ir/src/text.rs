//! The text form of a graph, for `--dump-after` and snapshots. Names are printed escaped.

use crate::{Binary, Block, Formula, Graph, Op, Origin, Term, TermId, Trips, ValueId, Window};
use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn lower(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

impl Display for ValueId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&joined(self.0.iter().map(|name| name.escape_debug()), ", "))
    }
}

impl Display for Formula {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut uses = vec![0; self.terms.len()];
        self.terms.iter().flat_map(|(term, _)| term.operands()).for_each(|id| uses[id] += 1);
        // Each term's text, and whether it needs brackets inside another infix term.
        let mut texts: Vec<(String, bool)> = Vec::new();
        for (id, &(term, ty)) in self.terms.iter().enumerate() {
            let call = |name: String| {
                (format!("{name}({})", joined(term.operands().iter().map(|&a| &texts[a].0), ", ")), false)
            };
            let inner = |a: TermId| if texts[a].1 { format!("({})", texts[a].0) } else { texts[a].0.clone() };
            let mut text = match term {
                Term::Input(n) => (format!("${n}"), false),
                Term::Constant(value) => (value.to_string(), false),
                Term::Position(axis) => (format!("position({axis})"), false),
                Term::Unary(op, _) => call(lower(op)),
                Term::Binary(op, a, b) => match infix(op) {
                    Some(sign) => (format!("{} {sign} {}", inner(a), inner(b)), true),
                    None => call(lower(op)),
                },
                Term::Select(..) => call("select".into()),
                Term::Cast(_) => call(ty.to_string()),
                Term::Bitcast(_) => call(format!("bits_as_{ty}")),
            };
            if uses[id] > 1 && !term.operands().is_empty() {
                write!(f, "t{id} = {}; ", text.0)?;
                text = (format!("t{id}"), false);
            }
            texts.push(text);
        }
        f.write_str(&texts[self.result()].0)
    }
}

fn infix(op: Binary) -> Option<&'static str> {
    use Binary::*;
    let signs = [(Add, "+"), (Sub, "-"), (Mul, "*"), (Div, "/"), (Rem, "%"), (And, "&"), (Or, "|"), (Xor, "^")];
    signs.into_iter().chain([(Eq, "=="), (Lt, "<"), (Le, "<=")]).find(|(other, _)| *other == op).map(|(_, sign)| sign)
}

fn window_text(window: &Window) -> String {
    let mut text = joined(window.iter().map(|axis| axis.size), "x");
    if window.iter().any(|axis| axis.stride != 1) {
        text += &format!(" stride {}", joined(window.iter().map(|axis| axis.stride), "x"));
    }
    if window.iter().any(|axis| axis.dilation != 1) {
        text += &format!(" dilation {}", joined(window.iter().map(|axis| axis.dilation), "x"));
    }
    if window.iter().any(|axis| axis.before + axis.after != 0) {
        text += &format!(" pad {}", joined(window.iter().map(|axis| format!("{}+{}", axis.before, axis.after)), "x"));
    }
    text
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let flag = |set: bool, word: &'static str| if set { word } else { "" };
        match self {
            Op::Map { formula, .. } => write!(f, "map{{{formula}}}"),
            Op::Reduce { reduction, axes } => write!(f, "reduce{{{} {axes:?}}}", lower(reduction)),
            Op::ArgExtreme { axis, greatest, last_of_ties } => {
                write!(f, "arg{}{{axis {axis}{}}}", if *greatest { "max" } else { "min" }, flag(*last_of_ties, " last"))
            }
            Op::Scan { reduction, axis } => write!(f, "scan{{{} axis {axis}}}", lower(reduction)),
            Op::MatMul => f.write_str("matmul"),
            Op::Conv { window, groups: 1 } => write!(f, "conv{{{}}}", window_text(window)),
            Op::Conv { window, groups } => write!(f, "conv{{{} groups {groups}}}", window_text(window)),
            Op::Pool { reduction, window } => write!(f, "pool{{{} {}}}", lower(reduction), window_text(window)),
            Op::Gather { axis } => write!(f, "gather{{axis {axis}}}"),
            Op::Scatter { reduction: None } => f.write_str("scatter"),
            Op::Scatter { reduction: Some(reduction) } => write!(f, "scatter{{{}}}", lower(reduction)),
            Op::TopK { k, greatest } => write!(f, "top{{{k}{}}}", flag(!greatest, " least")),
            Op::Forest(forest) => write!(f, "forest{{{forest:?}}}"),
            Op::Pad { before, after } => write!(f, "pad{{{before:?} {after:?}}}"),
            Op::Concat { axis } => write!(f, "concat{{axis {axis}}}"),
            Op::Reshape { .. } => f.write_str("reshape"),
            Op::Transpose { axes } => write!(f, "transpose{{{axes:?}}}"),
            Op::Slice { starts, steps, .. } => write!(f, "slice{{from {starts:?} by {steps:?}}}"),
            Op::Broadcast { .. } => f.write_str("broadcast"),
            Op::Softmax { axis } => write!(f, "softmax{{axis {axis}}}"),
            Op::Normalize { axis, centred, epsilon } => {
                let kind = if *centred { "layer" } else { "rms" };
                write!(f, "{kind}_norm{{axis {axis} epsilon {:e}}}", f64::from_bits(*epsilon) as f32)
            }
            Op::Attention(attention) => write!(f, "attention{{{} | {}}}", attention.scores, attention.weights),
            Op::Size(dim) => write!(f, "size{{{dim}}}"),
            Op::Measure(symbol) => write!(f, "measure{{{} up to {}}}", symbol.name.escape_debug(), symbol.most),
            Op::Repack { .. } => f.write_str("repack"),
            Op::If => f.write_str("if"),
            Op::Loop(spec) => {
                let trips = if let Trips::Fixed(trips) = spec.trips { trips.to_string() } else { "counted".into() };
                write!(f, "loop{{{trips} trips, {} carried{}}}", spec.carried, flag(spec.conditional, ", conditional"))
            }
            Op::Extern(call) => write!(f, "extern{{{}}}", call.operator.escape_debug()),
        }
    }
}

/// Numbers values as they appear, so that the text does not show values that were dropped.
struct Printer<'a, 'f> {
    graph: &'a Graph,
    out: &'a mut Formatter<'f>,
    numbers: HashMap<ValueId, usize>,
}

impl Printer<'_, '_> {
    fn name(&mut self, id: ValueId) -> String {
        let next = self.numbers.len();
        format!("%{}", self.numbers.entry(id).or_insert(next))
    }

    fn names(&mut self, ids: &[ValueId]) -> String {
        joined(ids.iter().map(|&id| self.name(id)), ", ")
    }

    fn definitions(&mut self, ids: &[ValueId]) -> String {
        let graph = self.graph;
        let define = |&id: &ValueId| {
            let value = &graph[id];
            let order = value.layout.as_ref().filter(|layout| !layout.0.is_sorted());
            let order = order.map(|layout| format!(" order {:?}", layout.0)).unwrap_or_default();
            format!("{}: {}{:?}{order}", self.name(id), value.ty, value.shape)
        };
        joined(ids.iter().map(define), ", ")
    }

    fn constants(&mut self, ids: impl IntoIterator<Item = ValueId>, indent: &str) -> fmt::Result {
        for id in ids {
            if let (Some(tensor), false) = (&self.graph[id].constant, self.numbers.contains_key(&id)) {
                let name = self.name(id);
                let comment = self.graph[id].name.as_ref().map(|name| format!("  # {}", name.escape_debug()));
                writeln!(self.out, "{indent}{name} = {tensor:?}{}", comment.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    fn block(&mut self, block: &Block, outer: &str) -> fmt::Result {
        let (indent, params) = (format!("{outer}  "), self.definitions(&block.params));
        writeln!(self.out, "{outer}({params}) {{")?;
        for node in &block.nodes {
            self.constants(node.operands(), &indent)?;
            let mut line = format!("{} = {}({})", self.definitions(&node.outputs), node.op, self.names(&node.inputs));
            if let Some(epilogue) = &node.epilogue {
                line += &format!(" then{{{}}}({})", epilogue.formula, self.names(&epilogue.inputs));
            }
            if !node.origin.0.is_empty() {
                line += &format!("  # {}", node.origin);
            }
            writeln!(self.out, "{indent}{line}")?;
            node.blocks.iter().try_for_each(|inner| self.block(inner, &indent))?;
        }
        self.constants(block.results.iter().copied(), &indent)?;
        let results = self.names(&block.results);
        writeln!(self.out, "{indent}return {results}\n{outer}}}")
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "graph {:?} -> {:?}", self.input_names, self.output_names)?;
        if !self.states.is_empty() {
            write!(f, " keeping {:?}", self.states.iter().map(|state| &state.name).collect::<Vec<_>>())?;
        }
        writeln!(f)?;
        Printer { graph: self, out: f, numbers: HashMap::new() }.block(&self.body, "")
    }
}
