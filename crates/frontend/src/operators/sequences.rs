//! Sequences of tensors. They exist only while importing: a run sees their items, or one tensor that holds them.

use super::Import::Slots;
use super::indexing::indices;
use super::prelude::*;
use crate::import::Slot;
use crate::network::Subgraph;
use modelc_ir::Condition;

const KNOWN_PLACE: &str = "the position must be constant";

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("ConcatFromSequence", 11, Any, join).moves_data(),
    Operator::new("SequenceAt", 11, Any, item_at)
        .moves_data()
        .limited("a position that is not constant needs items of one shape"),
    Operator::with("SequenceConstruct", 11, Any, Slots(|g, node| give(g, node, Sequence::Items(node.inputs_from(0)?))))
        .moves_data(),
    Operator::with("SequenceEmpty", 11, Any, Slots(empty)),
    Operator::with("SequenceErase", 11, Any, Slots(erase)).moves_data().limited(KNOWN_PLACE),
    Operator::with("SequenceInsert", 11, Any, Slots(insert)).moves_data().limited(KNOWN_PLACE),
    Operator::new("SequenceLength", 11, Any, |g, node| Ok(g.size(&node.sequence(0)?.len(g)?)?)).moves_data(),
    Operator::with("SequenceMap", 17, Any, Slots(map)).moves_data().limited("a constant length"),
    Operator::with("SplitToSequence", 11, Any, Slots(split)).moves_data().limited("split must not depend on the data"),
];

#[derive(Clone)]
pub(crate) enum Sequence {
    Items(Vec<ValueId>),
    /// The items lie along the first axis, which may be open.
    Rows(ValueId),
    /// In a loop's body: what earlier trips left in the sequence that `start` numbers, and then these items.
    Appended {
        start: usize,
        items: Vec<ValueId>,
    },
}

impl Sequence {
    fn len(&self, g: &Builder) -> Result<Dim> {
        match self {
            Self::Items(items) => Ok(items.len().into()),
            Self::Rows(rows) => Ok(g[*rows].shape[0].clone()),
            Self::Appended { .. } => {
                refuse!("a loop that reads the sequence that it carries needs a constant trip count")
            }
        }
    }

    pub(super) fn items(&self, g: &mut Builder) -> Result<Vec<ValueId>> {
        (0..self.len(g)?.fixed()?).map(|place| self.item(g, place)).collect()
    }

    fn item(&self, g: &mut Builder, place: usize) -> Result<ValueId> {
        match self {
            Self::Items(items) | Self::Appended { items, .. } => Ok(items[place]),
            Self::Rows(rows) => narrow(g, *rows, 0, place, 1).and_then(|row| squeeze(g, row, &[0])),
        }
    }

    fn rows(&self, g: &mut Builder) -> Result<ValueId> {
        if let Self::Rows(rows) = self { Ok(*rows) } else { self.items(g).and_then(|items| stack(g, &items, 0)) }
    }

    /// With these tensors at its end.
    fn pushed(&self, g: &mut Builder, more: Vec<ValueId>) -> Result<Self> {
        Ok(match self {
            Self::Appended { start, items } => Self::Appended { start: *start, items: [&items[..], &more].concat() },
            Self::Rows(rows) if !g[*rows].shape[0].is_constant() => {
                let more = stack(g, &more, 0)?;
                Self::Rows(concat(g, &[*rows, more], 0)?)
            }
            _ => Self::Items([self.items(g)?, more].concat()),
        })
    }

    /// With the first row of each stack at its end, then the second of each, and so on.
    pub(super) fn extended(&self, g: &mut Builder, stacks: &[ValueId]) -> Result<Self> {
        let Some(&first) = stacks.first() else { return Ok(self.clone()) };
        let (trips, item) = (g[first].shape[0].clone(), g[first].shape[1..].to_vec());
        let is_alike = match self {
            Self::Items(items) => items.iter().all(|&other| g[other].shape == item),
            Self::Rows(rows) => g[*rows].shape[1..] == item,
            Self::Appended { .. } => false,
        };
        if is_alike && stacks.len() == 1 {
            let earlier = (self.len(g)? != 0).then(|| self.rows(g)).transpose()?;
            return Ok(Self::Rows(concat(g, &Vec::from_iter(earlier.into_iter().chain([first])), 0)?));
        }
        let places = (0..trips.fixed()?).flat_map(|trip| stacks.iter().map(move |&stack| (stack, trip)));
        let more = places.map(|(stack, trip)| Self::Rows(stack).item(g, trip)).collect::<Result<_>>()?;
        self.pushed(g, more)
    }
}

fn stack(g: &mut Builder, items: &[ValueId], axis: usize) -> Result<ValueId> {
    let Some(&first) = items.first() else { refuse!("its sequence is empty") };
    if let Some(&other) = items.iter().find(|&&other| !may_match(&g[other].shape, &g[first].shape)) {
        refuse!("its items must have one shape, but they are {:?} and {:?}", g[first].shape, g[other].shape);
    }
    let rows = items.iter().map(|&item| unsqueeze(g, item, axis)).collect::<Result<Vec<_>>>()?;
    concat(g, &rows, axis)
}

fn give(g: &Builder, node: &mut Node, sequence: Sequence) -> Result<Vec<Slot>> {
    if let Sequence::Items(items) = &sequence {
        ensure!(items.iter().all(|&item| g[item].ty == g[items[0]].ty), "the items of a sequence must have one type");
    }
    Ok(vec![node.sequence_slot(sequence)?])
}

/// A negative position counts from the end. Those below `places` exist.
fn counted(position: i128, len: usize, places: usize) -> Result<usize> {
    let place = if position < 0 { position + len as i128 } else { position };
    ensure!((0..places as i128).contains(&place), "position {position} is out of range for {len} items");
    Ok(place as usize)
}

fn empty(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    node.ignore(&["dtype"]);
    give(g, node, Sequence::Items(Vec::new()))
}

fn item_at(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (sequence, position) = (node.sequence(0)?, indices(g, node.input(1)?)?);
    let position = reshape(g, position, &[])?;
    if let Some((known, len)) = node.known(g, position)?.zip(sequence.len(g)?.as_fixed()) {
        return sequence.item(g, counted(known.get(0).to_i128(), len, len)?);
    }
    let rows = sequence.rows(g).map_err(|refusal| node.ask_for(g, position, refusal))?;
    Ok(g.op(Op::Gather { axis: 0 }, &[rows, position])?)
}

fn insert(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let (sequence, item) = (node.sequence(0)?, node.input(1)?);
    let longer = if node.optional(2).is_some() {
        let (mut items, position) = (sequence.items(g)?, node.constant_scalar(g, 2)?.to_i128());
        items.insert(counted(position, items.len(), items.len() + 1)?, item);
        Sequence::Items(items)
    } else {
        sequence.pushed(g, vec![item])?
    };
    give(g, node, longer)
}

fn erase(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let mut items = node.sequence(0)?.items(g)?;
    let position = if node.optional(1).is_some() { node.constant_scalar(g, 1)?.to_i128() } else { -1 };
    items.remove(counted(position, items.len(), items.len())?);
    give(g, node, Sequence::Items(items))
}

fn split(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let (x, keeps_axis) = (node.input(0)?, node.flag("keepdims", true)?);
    let axis = node.axis("axis", 0, g[x].rank())?;
    let len = g[x].shape[axis].clone();
    let sizes = match node.optional(1) {
        None => None,
        Some(list) if g[list].rank() > 0 => Some(shape_from(node.sizes(g, 1)?)?),
        Some(_) => match usize::try_from(node.constant_scalar(g, 1)?.to_i128()) {
            // ONNX ignores keepdims beside a split. ONNX Runtime heeds it here, and models are tried on that.
            Ok(1) => None,
            Ok(chunk @ 2..) => {
                let len = len.fixed()?;
                ensure!(len / chunk < modelc_ir::limits::MAX_TENSORS, "it makes more tensors than a model may have");
                Some((0..len).step_by(chunk).map(|start| chunk.min(len - start).into()).collect())
            }
            _ => refuse!("its split must be positive"),
        },
    };
    let Some(sizes) = sizes else {
        let x = if keeps_axis { unsqueeze(g, x, axis + 1)? } else { x };
        let rows = move_axis(g, x, axis, 0)?;
        return give(g, node, Sequence::Rows(rows));
    };
    let total = sizes.iter().fold(Dim::ZERO, |total, size| total + size);
    ensure!(may_equal(&total, &len), "{sizes:?} does not split {len} elements");
    g.require(Condition::equal(total, len))?;
    let (mut start, mut items) = (Dim::ZERO, Vec::new());
    for size in sizes {
        items.push(g.slice(x, axis, &start, &size, 1)?);
        start = start + size;
    }
    give(g, node, Sequence::Items(items))
}

fn join(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (sequence, axis, adds_axis) = (node.sequence(0)?, node.required("axis")?, node.flag("new_axis", false)?);
    if let Sequence::Rows(rows) = *sequence {
        let axis = axis_of(axis, g[rows].rank() - usize::from(!adds_axis))?;
        let y = move_axis(g, rows, 0, axis)?;
        let mut shape = g[y].shape.clone();
        if !adds_axis {
            let count = shape.remove(axis);
            shape[axis] = count * &shape[axis];
        }
        return Ok(g.reshape(y, shape)?);
    }
    let items = sequence.items(g)?;
    let Some(&first) = items.first() else { refuse!("its sequence is empty") };
    let axis = axis_of(axis, g[first].rank() + usize::from(adds_axis))?;
    if adds_axis { stack(g, &items, axis) } else { concat(g, &items, axis) }
}

fn map(g: &mut Builder, node: &mut Node) -> Result<Vec<Slot>> {
    let (body, len): (&Subgraph, _) = (node.required("body")?, node.sequence(0)?.len(g)?.fixed()?);
    let mut outputs = vec![Vec::new(); body.outputs.len()];
    for place in 0..len {
        let mut arguments = Vec::new();
        for input in 0..node.input_count() {
            arguments.push(match node.optional(input) {
                Some(tensor) => tensor,
                None => {
                    let sequence = node.sequence(input)?;
                    ensure!(sequence.len(g)? == len, "its sequences must have one length");
                    sequence.item(g, place)?
                }
            });
        }
        let results = node.subgraph(g, body, &arguments)?;
        outputs.iter_mut().zip(node.tensors(results)?).for_each(|(items, item)| items.push(item));
    }
    outputs.into_iter().map(|items| node.sequence_slot(Sequence::Items(items))).collect()
}
