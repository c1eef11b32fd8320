//! Converters spell out `list[i] = item`, in the loops of Keras's recurrent layers, as the item joined with the slices
//! before and after it. The data decides the sizes of those, so here it becomes an update of a slice.

use super::forms::call;
use super::tensors::Names;
use crate::network::{Attribute, Call, DeclaredDim, Subgraph};
use crate::problem::Result;
use modelc_ir::Tensor;
use std::collections::{HashMap, HashSet};

struct Finder<'g> {
    producers: HashMap<&'g str, &'g Call>,
    weights: HashMap<&'g str, &'g Result<Tensor>>,
    /// The tensors whose first axis has one element.
    items: HashSet<&'g str>,
}

/// Whether it joins along the first axis if it joins, and has no activation.
fn is_plain(node: &Call) -> bool {
    node.attributes.iter().all(|(_, value)| match value {
        Attribute::Int(number) => *number == 0,
        Attribute::Text(word) => word == b"NONE",
        _ => node.operator == "RESHAPE",
    })
}

impl<'g> Finder<'g> {
    fn operands(&self, name: &str, operator: &str) -> Option<&'g [String]> {
        self.producers.get(name).filter(|node| node.operator == operator && is_plain(node)).map(|node| &node.inputs[..])
    }

    fn is_all(&self, name: &str, number: i128) -> bool {
        matches!(self.weights.get(name), Some(Ok(tensor)) if tensor.iter().all(|element| element.to_i128() == number))
    }

    /// For a list of one computed number and then constants that are all `rest`: its two parts, and that number.
    fn led_by(&self, list: &str, rest: i128) -> Option<[&'g String; 3]> {
        let [first, others] = self.operands(list, "CONCATENATION")? else { return None };
        let number = self.operands(first, "RESHAPE")?.first()?;
        (self.is_all(others, rest) && self.items.contains(first.as_str())).then_some([first, others, number])
    }

    /// The list, the item, and the two parts of where it starts.
    fn update(&self, node: &'g Call) -> Option<[String; 4]> {
        let [front, item, back] = self.operands(node.outputs.first()?, "CONCATENATION")? else { return None };
        let ([list, origin, front_sizes], [same, back_starts, back_sizes]) =
            (self.operands(front, "SLICE")?, self.operands(back, "SLICE")?)
        else {
            return None;
        };
        let ([place, _, index], [_, zeros, next]) = (self.led_by(front_sizes, -1)?, self.led_by(back_starts, 0)?);
        let follows = matches!(self.operands(next, "ADD")?, [own, one] if own == index && self.is_all(one, 1));
        let is_rest = list == same && self.is_all(origin, 0) && self.is_all(back_sizes, -1);
        (follows && is_rest && self.items.contains(item.as_str()))
            .then(|| [list, item, place, zeros].map(String::clone))
    }
}

pub(super) fn find_updates(graph: &mut Subgraph, names: &mut Names) {
    let leads_with_one = |dims: &[DeclaredDim]| dims.first() == Some(&DeclaredDim::Fixed(1));
    let items = graph.inner.iter().filter(|tensor| tensor.dims.as_deref().is_some_and(leads_with_one));
    let finder = Finder {
        producers: graph.nodes.iter().filter_map(|node| Some((node.outputs.first()?.as_str(), node))).collect(),
        weights: graph.weights_by_name(),
        items: items.map(|tensor| tensor.name.as_str()).collect(),
    };
    let found = Vec::from_iter(graph.nodes.iter().enumerate().filter_map(|(n, node)| Some((n, finder.update(node)?))));
    for (n, [list, item, place, zeros]) in found {
        let updated = graph.nodes[n].outputs[0].clone();
        let starts = names.unique(format!("{updated}/starts"));
        graph.nodes.push(call("CONCATENATION", vec![place, zeros], starts.clone()));
        graph.nodes[n] = call("DYNAMIC_UPDATE_SLICE", vec![list, item, starts], updated);
    }
}
