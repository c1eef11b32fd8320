//! Einsum, as sums and matrix products taken from left to right.

use super::prelude::*;
use std::collections::BTreeMap;

pub(super) const OPERATORS: &[Operator] = &[Operator::new("Einsum", 12, Numbers, einsum)];

/// The order is that of an implicit output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the axes that an ellipsis stands for; the last is -1.
    Batch(isize),
    Letter(char),
}

struct Operand {
    value: ValueId,
    labels: Vec<Label>,
}

fn einsum(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let equation: String = node.required::<&str>("equation")?.split_whitespace().collect();
    let (terms, result) =
        equation.split_once("->").map_or((&equation[..], None), |(terms, result)| (terms, Some(result)));
    let (terms, values): (Vec<_>, _) = (terms.split(',').collect(), node.inputs_from(0)?);
    ensure!(terms.len() == values.len(), "its equation {equation:?} does not fit {} inputs", values.len());

    let (mut operands, mut sizes) = (Vec::new(), BTreeMap::new());
    for (term, value) in terms.into_iter().zip(values) {
        let given = g[value].shape.clone();
        let labels = parse(term, given.len().saturating_sub(term.replace("...", "").len()))?;
        ensure!(labels.len() == given.len(), "the term {term:?} does not fit its input {given:?}");
        for (&label, size) in labels.iter().zip(given) {
            let known = sizes.entry(label).or_insert(size.clone());
            ensure!(
                may_equal(&size, known) || size == 1 || *known == 1,
                "the term {term:?} has {size} where another has {known}"
            );
            if *known == 1 {
                *known = size;
            }
        }
        operands.push(Operand { value, labels });
    }
    let is_batch = |label: &&Label| matches!(label, Label::Batch(_));
    let uses = |label| operands.iter().flat_map(|operand| &operand.labels).filter(|&other| other == label).count();
    let output = match result {
        Some(result) => parse(result, sizes.keys().filter(is_batch).count())?,
        None => sizes.keys().filter(|label| is_batch(label) || uses(*label) == 1).copied().collect(),
    };
    let is_sound = (0..output.len()).all(|n| sizes.contains_key(&output[n]) && !output[..n].contains(&output[n]));
    ensure!(is_sound, "the output of its equation {equation:?} has an unknown or repeated letter");

    let operands = operands.into_iter().map(|operand| operand.distinct(g, &sizes)).collect::<Result<Vec<_>>>()?;
    let needed_after = |n: usize| -> Vec<Label> {
        operands[n + 1..].iter().flat_map(|operand| &operand.labels).chain(&output).copied().collect()
    };
    let mut total = operands[0].summed_to(g, &needed_after(0))?;
    for (n, operand) in operands.iter().enumerate().skip(1) {
        let next = operand.summed_to(g, &[needed_after(n), total.labels.clone()].concat())?;
        total = contract(g, &total, &next, &needed_after(n), &sizes)?;
    }
    total.arranged(g, &output, &output.iter().map(|label| sizes[label].clone()).collect::<Vec<_>>())
}

fn parse(term: &str, batch_axes: usize) -> Result<Vec<Label>> {
    let (before, after, batch_axes) =
        term.split_once("...").map_or((term, "", 0), |(before, after)| (before, after, batch_axes as isize));
    let is_plain = before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_plain, "the term {term:?} of its equation must be letters, with one \"...\" at most");
    let batch = (-batch_axes..0).map(Label::Batch);
    Ok(before.chars().map(Label::Letter).chain(batch).chain(after.chars().map(Label::Letter)).collect())
}

impl Operand {
    /// Drops the axes that broadcast, and takes the diagonal where a label repeats.
    fn distinct(&self, g: &mut Builder, sizes: &BTreeMap<Label, Dim>) -> Result<Self> {
        let given = g[self.value].shape.clone();
        let (real, single): (Vec<_>, Vec<_>) =
            (0..given.len()).partition(|&n| given[n] != 1 || sizes[&self.labels[n]] == 1);
        let mut labels: Vec<_> = real.iter().map(|&n| self.labels[n]).collect();
        let each = |labels: &[Label]| labels.iter().map(|label| sizes[label].clone()).collect::<Shape>();
        let mut value = squeeze(g, self.value, &single)?;
        value = assume_shape(g, value, &each(&labels))?;
        let earlier = |labels: &[Label], n: usize| Some((labels[..n].iter().position(|label| *label == labels[n])?, n));
        while let Some((first, second)) = (0..labels.len()).find_map(|n| earlier(&labels, n)) {
            let size = sizes[&labels.remove(second)].fixed()?;
            let mut merged = each(&labels);
            merged[first] = (size * size).into();
            value = move_axis(g, value, second, first + 1)?;
            value = g.reshape(value, merged)?;
            value = g.slice(value, first, 0, size, size as isize + 1)?;
        }
        Ok(Self { value, labels })
    }

    fn summed_to(&self, g: &mut Builder, kept: &[Label]) -> Result<Self> {
        let axes: Vec<_> = (0..self.labels.len()).filter(|&n| !kept.contains(&self.labels[n])).collect();
        let sum = if axes.is_empty() { self.value } else { g.reduce(self.value, Reduction::Sum, &axes)? };
        let labels = self.labels.iter().copied().filter(|label| kept.contains(label)).collect();
        Ok(Self { value: squeeze(g, sum, &axes)?, labels })
    }

    /// Puts the axes in the order that they have in `order`, and reshapes them.
    fn arranged(&self, g: &mut Builder, order: &[Label], sizes: &[Dim]) -> Result<ValueId> {
        let axes: Vec<_> = order.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect();
        let value = g.transpose(self.value, &axes)?;
        Ok(g.reshape(value, sizes.to_vec())?)
    }
}

/// Multiplies two operands, and sums over the labels that they share and that are not `kept`.
fn contract(
    g: &mut Builder,
    a: &Operand,
    b: &Operand,
    kept: &[Label],
    sizes: &BTreeMap<Label, Dim>,
) -> Result<Operand> {
    let (shared, rows): (Vec<_>, Vec<_>) = a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, depth): (Vec<_>, Vec<_>) = shared.into_iter().partition(|label| kept.contains(label));
    let columns: Vec<_> = b.labels.iter().copied().filter(|label| !a.labels.contains(label)).collect();
    let each = |labels: &[Label]| labels.iter().map(|label| sizes[label].clone()).collect::<Shape>();
    let mut matrices = |operand: &Operand, down: &[Label], across: &[Label]| {
        let sides = [down, across].map(|labels| Dim::product(&each(labels)));
        operand.arranged(g, &[&batch, down, across].concat(), &[&each(&batch)[..], &sides].concat())
    };
    let pair = [matrices(a, &rows, &depth)?, matrices(b, &depth, &columns)?];
    let product =
        if depth.is_empty() { g.map(pair, |[a, b]| a * b)? } else { super::products::same_typed_matmul(g, pair)? };
    let labels = [batch, rows, columns].concat();
    Ok(Operand { value: g.reshape(product, each(&labels))?, labels })
}
