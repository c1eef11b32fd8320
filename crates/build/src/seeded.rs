//! Inputs for a model that comes without data: the same on every run, and such as the model can take.

use crate::sizes::Run;
use fastrand::Rng;
use modelc_ir::{Binary, ElementType, Graph, Node, Op, Scalar, Tensor, Term, ValueId};
use std::collections::BTreeSet;

pub fn inputs(run: &Run, seed: u64) -> Vec<Tensor> {
    let graph = run.graph;
    let mut random = Rng::with_seed(seed);
    let input = |(&id, name): (&ValueId, &String)| {
        let (ty, dims) = (graph[id].ty, graph[id].shape.iter().map(|dim| run.size(dim).extent()).collect::<Vec<_>>());
        let row = dims.last().copied().unwrap_or(1);
        let is_mask = ty == ElementType::Bool || name.to_lowercase().contains("mask");
        let ids = if ty.is_integer() { smallest_table(graph, id) } else { None };
        let columns =
            at_thresholds(graph, id).or_else(|| Some(vec![known_categories(graph, id)?])).unwrap_or(vec![vec![]]);
        let telling = |position: usize| &columns[position % columns.len()];
        Tensor::from_fn(ty, dims, |position| match ids {
            _ if !telling(position).is_empty() => {
                Scalar::from_f64(ty, telling(position)[random.usize(..telling(position).len())])
            }
            Some(rows) => Scalar::from_i128(ty, random.i128(0..(rows as i128).clamp(1, ty.highest().to_i128()))),
            // As padding leaves it: each row's last quarter is off.
            None if is_mask => Scalar::from_i128(ty, (position % row < row - row / 4).into()),
            None if ty.is_float() => Scalar::from_f64(ty, f64::from(random.i32(..)) / f64::from(i32::MAX)),
            // Narrow integers are quantized values or pixels, and wide ones count something.
            None if ty.bytes() <= 2 => Scalar::from_bits(ty, random.u64(..)),
            None => Scalar::from_i128(ty, random.i128(1..=4)),
        })
    };
    graph.inputs().iter().zip(&graph.input_names).map(input).collect()
}

/// Visits each node, with the values so far that are this input's: as they are, or after arithmetic with constants.
fn follow<'g>(graph: &'g Graph, input: ValueId, mut visit: impl FnMut(&'g Node, &BTreeSet<ValueId>)) {
    let mut ids = BTreeSet::from([input]);
    graph.body.walk(&mut |node| {
        visit(node, &ids);
        let variables: Vec<_> = node.inputs.iter().filter(|&&id| graph[id].constant.is_none()).collect();
        let only_ids = !variables.is_empty() && variables.iter().all(|id| ids.contains(id));
        let passes_on = match node.op {
            Op::Gather { .. } => !ids.contains(&node.inputs[1]),
            _ => node.op.is_view() || matches!(node.op, Op::Map { .. } | Op::Concat { .. }),
        };
        ids.extend(node.outputs.iter().filter(|_| only_ids && passes_on));
    });
}

/// The fewest rows of any table that this input's values index.
fn smallest_table(graph: &Graph, input: ValueId) -> Option<usize> {
    let mut sizes = Vec::new();
    let least = |dim: &modelc_ir::Dim| dim.bounds().0.max(1) as usize;
    follow(graph, input, |node, ids| match node.op {
        Op::Gather { axis } if ids.contains(&node.inputs[1]) => sizes.push(least(&graph[node.inputs[0]].shape[axis])),
        Op::Scatter { .. } if ids.contains(&node.inputs[1]) => sizes.push(least(&graph[node.inputs[0]].shape[0])),
        _ => (),
    });
    sizes.into_iter().min()
}

/// For each feature of a forest that takes the input as it is: the floats at and beside its thresholds, and NaN.
fn at_thresholds(graph: &Graph, input: ValueId) -> Option<Vec<Vec<f64>>> {
    let forest = graph.body.nodes.iter().find_map(|node| match &node.op {
        Op::Forest(forest) if node.inputs[0] == input => Some(forest),
        _ => None,
    })?;
    let mut features = vec![Vec::new(); forest.features];
    for column in &forest.ranking.columns {
        let floats =
            column.bounds.iter().map(|&bound| bound as f32).flat_map(|own| [own.next_down(), own, own.next_up()]);
        features[column.feature].extend(floats.filter(|own| own.abs() < f32::MAX).map(f64::from).chain([f64::NAN]));
    }
    Some(features)
}

/// Those that every one-hot encoder of this input knows, if the model refuses others.
fn known_categories(graph: &Graph, input: ValueId) -> Option<Vec<f64>> {
    let (mut lists, mut can_fail) = (Vec::new(), false);
    follow(graph, input, |node, ids| {
        let Op::Map { formula, .. } = &node.op else { return };
        can_fail |= formula.can_fail();
        let compares = formula.terms().iter().any(|(term, _)| matches!(term, Term::Binary(Binary::Eq, ..)));
        if let [x, list] = node.inputs[..]
            && let Some(list) =
                graph[list].constant.as_ref().filter(|list| list.ty().is_integer() && list.dims().len() == 1)
            && compares
            && ids.contains(&x)
        {
            lists.push(BTreeSet::from_iter(list.iter().map(Scalar::to_i128)));
        }
    });
    let known = lists.into_iter().reduce(|all, own| &all & &own).filter(|_| can_fail)?;
    Some(known.into_iter().map(|category| category as f64).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use modelc_ir::{Builder, shape_of};

    #[test]
    fn ids_fit_their_table_and_masks_are_padded() {
        let mut g = Builder::default();
        let ids = g.param(ElementType::I32, shape_of(&[1, 200])).unwrap();
        let mask = g.param(ElementType::I64, shape_of(&[1, 8])).unwrap();
        let (table, wide) =
            (g.constant(Tensor::zeros(ElementType::F32, [5, 2])), g.cast(ids, ElementType::I64).unwrap());
        let rows = g.op(Op::Gather { axis: 0 }, &[table, wide]).unwrap();
        let graph = g.finish(
            vec![rows, mask],
            vec!["ids".into(), "attention_mask".into()],
            vec!["rows".into(), "mask".into()],
            vec![],
        );
        let seeded = inputs(&Run::near(&graph, &|_| 0).unwrap(), 0);
        assert_eq!(BTreeSet::from_iter(seeded[0].to_vec::<i32>()), (0..5).collect());
        assert_eq!(seeded[1].to_vec::<i64>(), [1, 1, 1, 1, 1, 1, 0, 0]);
    }
}
