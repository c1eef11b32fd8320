//! The orders in which a node can write its output, and the search for the cheapest of them.

use modelc_ir::{Binary, Formula, Graph, Layout, Node, Op, Strided, Term, Unary, ValueId};

/// Up to this many axes longer than 1, every order is tried.
const MAX_SEARCHED_AXES: usize = 6;

/// Costs for each element. A loop whose input and output differ in their innermost axis runs without vectors:
/// that beats a copy as well if the loop does little, and loses to it if it does much.
const COPY: usize = 4;
const TURN_LIGHT_WORK: usize = 2;
const TURN_HEAVY_WORK: usize = 8;

pub(super) enum Freedom {
    Fixed(Layout),
    /// Any order that has the same innermost axis as this one.
    OuterAxes(Layout),
    /// Any order, at a cost for each element if its innermost axis is not this one's.
    Any(Layout, usize),
}

impl Freedom {
    pub fn of(graph: &Graph, strides: &[Strided], node: &Node, dims: &[usize]) -> Self {
        let rank = dims.len();
        let first = || order_of(&strides[node.inputs[0].index()]);
        match &node.op {
            Op::Conv { .. } | Op::Pool { .. } => Self::Fixed(Layout::channels_last(rank)),
            Op::MatMul | Op::Attention(_) if dims[rank - 1] > 1 => Self::OuterAxes(Layout::row_major(rank)),
            Op::Map { formula, .. } => {
                let order = leader(graph, strides, &node.inputs).map(|leader| order_of(&leader.broadcast(dims)));
                let turn = if is_heavy(formula) { TURN_HEAVY_WORK } else { TURN_LIGHT_WORK };
                Self::Any(order.unwrap_or(Layout::row_major(rank)), turn)
            }
            Op::Concat { .. } => {
                Self::Any(leader(graph, strides, &node.inputs).map_or_else(first, order_of), TURN_LIGHT_WORK)
            }
            &Op::Gather { axis } => {
                let indices = graph[node.inputs[1]].rank();
                let placed = first().0.into_iter().flat_map(|from| {
                    let start = if from <= axis { from } else { from + indices - 1 };
                    start..start + if from == axis { indices } else { 1 }
                });
                Self::Any(Layout(placed.collect()), TURN_LIGHT_WORK)
            }
            Op::Softmax { .. } | Op::Normalize { .. } | Op::Reduce { .. } => Self::Any(first(), TURN_HEAVY_WORK),
            Op::Pad { .. } | Op::Scan { .. } | Op::ArgExtreme { .. } | Op::TopK { .. } | Op::Scatter { .. } => {
                Self::Any(first(), TURN_LIGHT_WORK)
            }
            _ => Self::Fixed(Layout::row_major(rank)),
        }
    }

    pub fn of_copy(source: &Strided) -> Self {
        Self::Any(order_of(source), TURN_LIGHT_WORK)
    }

    /// `copied` gives the number of elements that readers would have to copy, or none for strides that will not
    /// do. Of equally cheap orders, the one nearest to the preferred wins.
    pub fn cheapest(&self, dims: &[usize], copied: impl Fn(&Strided) -> Option<usize>) -> Layout {
        let (preferred, turn) = match self {
            Self::Fixed(layout) => return layout.clone(),
            Self::OuterAxes(layout) => (layout, None),
            Self::Any(layout, turn) => (layout, Some(*turn)),
        };
        let moving: Vec<usize> = preferred.0.iter().copied().filter(|&axis| dims[axis] > 1).collect();
        let cost = |order: &[usize]| {
            let strided = Strided::dense(dims, &completed(order, dims.len()));
            let turning = if order.last() == moving.last() { 0 } else { turn? * strided.len() };
            Some(copied(&strided)? * COPY + turning)
        };
        if cost(&moving) == Some(0) {
            return completed(&moving, dims.len());
        }
        let costed = candidates(&moving).into_iter().filter_map(|order| Some((cost(&order)?, order)));
        let best = costed.min_by_key(|(cost, order)| (*cost, swaps_between(&moving, order)));
        best.map_or(Layout::row_major(dims.len()), |(_, order)| completed(&order, dims.len()))
    }
}

/// The input whose order elementwise work follows: the largest, and rather one that is computed, because a
/// constant can be stored to match. Among equals, one that is not row-major has a reason for that.
fn leader<'a>(graph: &Graph, strides: &'a [Strided], inputs: &[ValueId]) -> Option<&'a Strided> {
    let distinct = |strided: &Strided| -> usize {
        strided.dims.iter().zip(&strided.strides).filter(|(_, stride)| **stride != 0).map(|(dim, _)| dim).product()
    };
    let computed = inputs.iter().filter(|&&input| graph[input].constant.is_none());
    let all = computed.rev().map(|input| &strides[input.index()]);
    all.max_by_key(|strided| (distinct(strided), !order_of(strided).0.is_sorted()))
}

/// The axes by falling stride. One that does not move follows the axis before it, as it would in row-major order.
fn order_of(strided: &Strided) -> Layout {
    let (mut order, still): (Vec<_>, Vec<_>) = strided.layout().0.iter().partition(|&&axis| strided.strides[axis] != 0);
    for axis in still {
        let place = order.iter().position(|other| other + 1 == axis).map_or(0, |before| before + 1);
        order.insert(place, axis);
    }
    Layout(order)
}

fn is_heavy(formula: &Formula) -> bool {
    use Unary::*;
    let is_function = |term: &Term| {
        matches!(
            term,
            Term::Unary(Exp | Log | Tanh | Sigmoid | Erf | Gelu | Silu | Sin | Cos, _) | Term::Binary(Binary::Pow, ..)
        )
    };
    formula.terms().iter().any(|(term, _)| is_function(term))
}

/// Adds the axes of size 1 to an order of the others.
fn completed(order: &[usize], rank: usize) -> Layout {
    if order.is_sorted() {
        return Layout::row_major(rank);
    }
    Layout((0..rank).filter(|axis| !order.contains(axis)).chain(order.iter().copied()).collect())
}

fn candidates(preferred: &[usize]) -> Vec<Vec<usize>> {
    if preferred.len() > MAX_SEARCHED_AXES {
        let mut sorted = preferred.to_vec();
        sorted.sort_unstable();
        let with_innermost = |&axis: &usize| Layout(sorted.clone()).with_innermost(axis).0;
        return [preferred.to_vec()].into_iter().chain(preferred.iter().map(with_innermost)).collect();
    }
    preferred.iter().fold(vec![Vec::new()], |orders, &axis| {
        let insert = |order: &Vec<usize>, place: usize| [&order[..place], &[axis], &order[place..]].concat();
        orders.iter().flat_map(|order| (0..=order.len()).map(move |place| insert(order, place))).collect()
    })
}

/// How many pairs of axes the two orders have the other way round.
fn swaps_between(first: &[usize], second: &[usize]) -> usize {
    let places: Vec<_> = second.iter().map(|axis| first.iter().position(|other| other == axis)).collect();
    places.iter().enumerate().map(|(at, place)| places[..at].iter().filter(|earlier| *earlier > place).count()).sum()
}
