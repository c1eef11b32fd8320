//! The dimensions that `--dim` leaves to run time. A list is imported once for each of its sizes, and a range once,
//! with a symbol for its size.

use super::signature::Signature;
use crate::network::{Declared, DeclaredDim, Network};
use crate::problem::{Problem, Refusal, Result, ensure};
use crate::{ImportOptions, Imported, Size};
use modelc_ir::{Condition, Dim, Dimension, Graph, Symbol};
use std::collections::BTreeMap;

/// Each is a whole model's code.
const MOST_VARIANTS: usize = 64;

/// The input and the axis that a name such as `x:3` stands for, unless the model has a dimension of that name.
pub(super) fn axis_named<'m>(inputs: &'m [Declared], name: &str) -> Option<(&'m Declared, usize)> {
    let (input, axis) = name.rsplit_once(':').filter(|_| axes_named(inputs, name).is_empty())?;
    Some((inputs.iter().find(|other| other.name == input)?, axis.parse().ok()?))
}

fn axes_named(inputs: &[Declared], name: &str) -> Vec<(String, usize)> {
    let axes = inputs.iter().flat_map(|input| input.dims.iter().flatten().enumerate().map(move |axis| (input, axis)));
    let named = axes.filter(|(_, (_, dim))| matches!(dim, DeclaredDim::Named(own) if own == name));
    named.map(|(input, (axis, _))| (input.name.clone(), axis)).collect()
}

/// The model's name for the dimension if it has one, and every axis that has it.
fn identify(inputs: &[Declared], name: &str) -> (String, Vec<(String, usize)>) {
    match axis_named(inputs, name).map(|(input, axis)| (input, axis, input.dims.iter().flatten().nth(axis))) {
        Some((input, _, Some(DeclaredDim::Named(own)))) if !input.has_guessed_names => {
            (own.clone(), axes_named(inputs, own))
        }
        Some((input, axis, _)) => (name.into(), vec![(input.name.clone(), axis)]),
        None => (name.into(), axes_named(inputs, name)),
    }
}

/// None for a size that is pinned after all.
fn dimension(inputs: &[Declared], name: &str, size: &Size) -> Result<Option<Dimension>> {
    let (least, mut list) = match size {
        Size::One(size) => (Some(*size), Vec::new()),
        Size::List(sizes) => (sizes.iter().copied().min(), sizes.clone()),
        Size::Range(range) => (range.clone().next(), Vec::new()),
    };
    let least =
        least.ok_or_else(|| Refusal::new("it has no size").help("write a range from its least size to its largest"))?;
    if least == size.most() {
        return Ok(None);
    }
    ensure!(i32::try_from(size.most()).is_ok(), "{} is too large", size.most());
    list.sort_unstable();
    list.dedup();
    let (name, axes) = identify(inputs, name);
    Ok(Some(Dimension { symbol: Symbol { name, least, most: size.most(), computed: false }, list, axes }))
}

/// A dimension of one import, and the size that stands on its axes there.
pub(super) type Opened = (Dimension, Dim);

/// `import` takes options in which every dimension is pinned, and the ranges that overrule some of them.
pub(super) fn import_all(
    network: &Network,
    options: &ImportOptions,
    import: impl Fn(&ImportOptions, &[Opened]) -> Result<Imported, Vec<Problem>>,
) -> Result<Imported, Vec<Problem>> {
    let (inputs, mut dimensions) = (&network.graph.inputs, Vec::<Dimension>::new());
    for (name, size) in &options.dims {
        let found = dimension(inputs, name, size).map_err(|refusal| vec![refusal.at(format!("--dim {name}"))])?;
        let is_same = |(other, _): &&(String, Size)| identify(inputs, other).0 == identify(inputs, name).0;
        if let Some((_, other)) =
            options.dims.iter().filter(is_same).find(|(_, other)| other != size && found.is_some())
        {
            return Err(vec![
                Refusal::new(format!("it is {size}, but another option makes it {other}")).at(format!("--dim {name}")),
            ]);
        }
        dimensions.extend(found.filter(|found| !dimensions.contains(found)));
    }
    let mut choices: Vec<Vec<(usize, usize)>> = vec![Vec::new()];
    for (number, Dimension { list, .. }) in dimensions.iter().enumerate().filter(|(_, one)| !one.list.is_empty()) {
        choices = choices
            .iter()
            .flat_map(|chosen| list.iter().map(|&size| [&chosen[..], &[(number, size)]].concat()))
            .collect();
        if choices.len() > MOST_VARIANTS {
            let refusal = Refusal::new(format!("the lists make more than {MOST_VARIANTS} combinations of sizes"));
            return Err(vec![refusal.help("give a range in place of one, such as 1..512").at("--dim")]);
        }
    }
    let mut all = Vec::new();
    for chosen in choices {
        let mut imported =
            import_ranges(network, &pinned(inputs, options, &dimensions, &chosen), &dimensions, &import)?;
        imported.notes.append(&mut imported.graph.sizes.notes);
        (imported.graph.sizes.dimensions, imported.graph.sizes.chosen) = (dimensions.clone(), chosen);
        all.push(imported);
    }
    let mut largest = all.pop().expect("there is a choice");
    let states = |graph: &Graph| -> Vec<_> {
        graph.body.params[graph.input_names.len()..].iter().map(|&state| graph[state].shape.clone()).collect()
    };
    if all.iter().any(|other| states(&other.graph) != states(&largest.graph) || other.taken != largest.taken) {
        let refusal = Refusal::new("a state or a constant has a dimension whose sizes are listed");
        return Err(vec![refusal.help("pin that dimension, or give it a range").at("--dim")]);
    }
    let forms =
        |graph: &Graph| Vec::from_iter(graph.outputs().iter().map(|&output| (graph[output].ty, graph[output].rank())));
    if all.iter().any(|other| forms(&other.graph) != forms(&largest.graph)) {
        let refusal = Refusal::new("an output's type or rank differs between the listed sizes");
        return Err(vec![refusal.help("build the model once for each").at("--dim")]);
    }
    largest.graph.variants = all.into_iter().map(|other| other.graph).collect();
    Ok(largest)
}

/// The options with the chosen size for each list, and the largest for each range.
fn pinned(
    inputs: &[Declared],
    options: &ImportOptions,
    dimensions: &[Dimension],
    chosen: &[(usize, usize)],
) -> ImportOptions {
    let mut options = options.clone();
    for (name, size) in &mut options.dims {
        let own = chosen.iter().find(|(number, _)| dimensions[*number].symbol.name == identify(inputs, name).0);
        *size = Size::One(own.map_or(size.most(), |(_, size)| *size));
        if let Some((input, axis)) = axis_named(inputs, name) {
            let shapes = options.shapes.iter_mut().filter(|(other, _)| *other == input.name);
            shapes.filter_map(|(_, dims)| dims.get_mut(axis)).for_each(|dim| *dim = size.most());
        }
    }
    options
}

fn import_ranges(
    network: &Network,
    options: &ImportOptions,
    dimensions: &[Dimension],
    import: &impl Fn(&ImportOptions, &[Opened]) -> Result<Imported, Vec<Problem>>,
) -> Result<Imported, Vec<Problem>> {
    let ranges = dimensions.iter().filter(|dimension| dimension.list.is_empty());
    let mut opened: Vec<Opened> = ranges.map(|range| (range.clone(), Dim::symbol(range.symbol.clone()))).collect();
    if opened.is_empty() {
        return import(options, &[]);
    }
    let states = Signature::new(network, options)?.states;
    let is_carried =
        |range: &Dimension| range.axes.iter().any(|(input, _)| states.iter().any(|state| state.0 == input));
    // A dimension that must equal a sum of others is replaced by it, so that no view has to join the two.
    let mut imported = loop {
        let imported =
            import(options, &opened).map_err(|problems| explained(problems, &opened, import(options, &[]).err()))?;
        let replaces = |(symbol, size): &(Symbol, Dim)| {
            let is_free = opened.iter().any(|(range, _)| range.symbol == *symbol && !is_carried(range));
            is_free && !size.is_constant()
        };
        let Some((symbol, size)) =
            imported.graph.sizes.conditions.iter().filter_map(Condition::definition).find(replaces)
        else {
            break imported;
        };
        for (_, own) in &mut opened {
            *own = own.substituted(&|other| (*other == symbol).then(|| size.clone()));
        }
    };
    let graph = &mut imported.graph;
    let mut equalities: Vec<_> =
        opened.iter().map(|(range, size)| Condition::equal(Dim::symbol(range.symbol.clone()), size)).collect();
    // What a state grows to often has a name of its own, which a mask shares.
    for ((_, name), &next) in states.iter().zip(&graph.body.results[graph.output_names.len()..]) {
        let declared = network.graph.outputs.iter().filter(|output| output.name == *name);
        for (dim, size) in declared.flat_map(|output| output.dims.iter().flatten()).zip(&graph[next].shape) {
            let is_named =
                |range: &Dimension| *dim == DeclaredDim::Named(range.symbol.name.clone()) && !is_carried(range);
            equalities
                .extend(opened.iter().filter(|(range, _)| is_named(range)).map(|(_, own)| Condition::equal(own, size)));
        }
    }
    for equality in equalities {
        if equality.decided() != Some(true) && !graph.sizes.conditions.contains(&equality) {
            graph.sizes.conditions.push(equality);
        }
    }
    let notes = restrictions(&graph.sizes.conditions).map_err(|refusal| vec![refusal.at("--dim")])?;
    imported.notes.extend(notes);
    Ok(imported)
}

/// What the conditions leave of the ranges, in words.
fn restrictions(conditions: &[Condition]) -> Result<Vec<String>> {
    const SHOWN: usize = 4;
    let mut by_symbols = BTreeMap::<_, Vec<_>>::new();
    conditions.iter().for_each(|condition| by_symbols.entry(condition.symbols()).or_default().push(condition));
    let mut notes = Vec::new();
    for (symbols, conditions) in by_symbols {
        let [symbol] = &symbols[..] else {
            notes.extend(conditions.iter().map(|condition| format!("a run fails unless {condition}")));
            continue;
        };
        let (mut spans, mut pending) = (Vec::<(usize, usize)>::new(), vec![(symbol.least, symbol.most)]);
        while let Some((least, most)) = pending.pop().filter(|_| spans.len() <= SHOWN) {
            let verdicts = Vec::from_iter(conditions.iter().map(|one| one.decided_within(symbol, least, most)));
            match spans.last_mut() {
                _ if verdicts.contains(&Some(false)) => {}
                _ if verdicts.contains(&None) => {
                    pending.extend([(least.midpoint(most) + 1, most), (least, least.midpoint(most))])
                }
                Some((_, last)) if *last + 1 == least => *last = most,
                _ => spans.push((least, most)),
            }
        }
        ensure!(
            !spans.is_empty(),
            "no size of {:?} from {} to {} suits the model",
            symbol.name,
            symbol.least,
            symbol.most
        );
        let span = |&(first, last): &(usize, usize)| {
            if first == last { first.to_string() } else { format!("{first}..{last}") }
        };
        let shown = spans.iter().take(SHOWN).map(span).collect::<Vec<_>>().join(", ");
        let more = if spans.len() > SHOWN { " and so on" } else { "" };
        let restricts = spans != [(symbol.least, symbol.most)];
        notes.extend(restricts.then(|| format!("a run fails unless {:?} is {shown}{more}", symbol.name)));
    }
    Ok(notes)
}

/// The problems that the model has at pinned sizes too, if any. Otherwise the ranges are to blame.
fn explained(problems: Vec<Problem>, opened: &[Opened], pinned: Option<Vec<Problem>>) -> Vec<Problem> {
    let lists: Vec<_> = opened.iter().map(|(range, _)| range.as_list()).collect();
    let help =
        format!("a range cannot be followed through it; list the sizes that you need, such as {}", lists.join(" "));
    let is_shared = |problem: &Problem| pinned.iter().flatten().any(|other| other.place == problem.place);
    let explain =
        |problem: Problem| if is_shared(&problem) { problem } else { Problem { help: Some(help.clone()), ..problem } };
    problems.into_iter().map(explain).collect()
}
