//! The layers that are left as they are.

use super::Narrowing;
use modelc_ir::{Error, Graph, Node, Op, Result, ValueId};

/// The weights of a product or the table of a gather, if they are a constant.
pub(super) fn weights_of(graph: &Graph, node: &Node) -> Option<ValueId> {
    let weights = match node.op {
        Op::Conv { .. } | Op::MatMul => node.inputs[1],
        Op::Gather { axis: 0 } => node.inputs[0],
        _ => return None,
    };
    graph[weights].constant.as_ref().map(|_| weights)
}

/// What a layer with weights can be called: by any node that went into it, or by the weights.
fn names<'a>(graph: &'a Graph, node: &'a Node) -> impl Iterator<Item = &'a str> {
    let names = weights_of(graph, node).map(|weights| node.origin.0.iter().chain(&graph[weights].name));
    names.into_iter().flatten().map(|name| &**name)
}

impl Narrowing {
    pub(super) fn leaves_float(&self, graph: &Graph, node: &Node) -> bool {
        let weights = weights_of(graph, node).and_then(|id| graph[id].name.as_deref());
        weights.is_some_and(|name| self.kept.contains(name))
            || names(graph, node).any(|name| self.exempt.iter().any(|pattern| matches(pattern, name)))
    }
}

/// A name that is mistyped would otherwise change nothing, without a word.
pub(super) fn require_matches(patterns: &[String], graph: &Graph) -> Result<()> {
    let mut known = Vec::new();
    graph.body.walk(&mut |node| known.extend(names(graph, node)));
    let Some(pattern) = patterns.iter().find(|pattern| !known.iter().any(|name| matches(pattern, name))) else {
        return Ok(());
    };
    let example = known.first().map(|name| format!(", such as {name:?}")).unwrap_or_default();
    Err(Error(format!(
        "--keep-float {pattern:?} names no layer that has weights\n    \
         help: `modelc check --layers` lists the layers{example}; `*` stands for any text"
    )))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(mut name) = name.strip_prefix(start) else { return false };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    for piece in middle.split('*') {
        let Some((_, after)) = name.split_once(piece) else { return false };
        name = after;
    }
    name.ends_with(end)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text() {
        for pattern in ["/layer.3/query", "*", "/layer.*/query", "*query", "/layer*", "*layer*3*e*y"] {
            assert!(matches(pattern, "/layer.3/query"), "{pattern}");
        }
        for pattern in ["", "query", "/layer.3", "*layer", "*3*3*", "/layer.3/query*y"] {
            assert!(!matches(pattern, "/layer.3/query"), "{pattern}");
        }
    }
}
