//! Folds a primitive of constants without making one more copy of a model's weights: the result stays narrow where
//! it can, and a large one is computed a piece at a time whenever it is read.

use crate::Result;
use crate::movement::{concat, transpose};
use crate::narrow::follow;
use crate::primitive::{derived, first_output, primitive};
use modelc_ir::{ElementType, Op, Piece, Tensor, Term, piece_dims};

/// A smaller result is cheaper to store.
const LEAST_DEFERRED: usize = 1 << 14;
/// Each reading repeats all the steps, so a longer chain is stored.
const MAX_DEPTH: usize = 5;

/// The outputs that [`crate::apply`] gives. With `defers`, large ones cost time for each reading in place of memory.
pub fn fold(op: &Op, inputs: &[Tensor], defers: bool) -> Result<Vec<Tensor>> {
    let (ty, dims) = first_output(op, inputs)?;
    let narrow = match ty.filter(|&ty| ty == ElementType::F32).and_then(|_| follow(op, inputs, &dims)) {
        Some((narrow, true)) => return Ok(derived(vec![narrow.into()], op, inputs)),
        followed => followed.map(|(narrow, _)| narrow),
    };
    let is_large = dims.iter().product::<usize>() >= LEAST_DEFERRED;
    let mut outputs = match ty.filter(|_| is_large && (defers || narrow.is_some()) && has_pieces(op, inputs, &dims)) {
        Some(ty) => {
            let (op, sources, whole) = (op.clone(), inputs.to_vec(), dims.clone());
            let recipe = move |piece: &Piece| piece_of(&op, &sources, &whole, piece).expect("these steps cannot fail");
            vec![Tensor::deferred(ty, &dims, inputs, recipe)]
        }
        None => primitive(op, inputs, &dims)?,
    };
    if narrow.is_some() {
        outputs[0] = outputs[0].clone().with_narrow(narrow);
    }
    Ok(derived(outputs, op, inputs))
}

fn long_axes(dims: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    dims.iter().copied().enumerate().filter(|&(_, dim)| dim != 1)
}

/// Whether a piece of the result follows, without fail, from as much of the inputs.
fn has_pieces(op: &Op, inputs: &[Tensor], dims: &[usize]) -> bool {
    let lens = |dims: &[usize]| Vec::from_iter(long_axes(dims).map(|(_, dim)| dim));
    let fits = match op {
        Op::Transpose { .. } | Op::Concat { .. } => true,
        Op::Reshape { .. } => !inputs[0].is_plain() && lens(inputs[0].dims()) == lens(dims),
        Op::Map { formula, .. } => {
            let may_fail = |(term, ty): &(Term, ElementType)| matches!(term, Term::Binary(..)) && !ty.is_float();
            let large = inputs.iter().filter(|input| input.len() >= LEAST_DEFERRED && !input.is_plain());
            !formula.uses_position() && !formula.terms().iter().any(may_fail) && large.count() <= 1
        }
        _ => false,
    };
    fits && inputs.iter().all(|input| input.depth() < MAX_DEPTH)
}

fn piece_of(op: &Op, inputs: &[Tensor], dims: &[usize], piece: &Piece) -> Result<Tensor> {
    let mut source = vec![0..1; inputs.first().map_or(0, |input| input.dims().len())];
    match op {
        Op::Transpose { axes } => {
            axes.iter().zip(piece).for_each(|(&axis, range)| source[axis] = range.clone());
            transpose(&inputs[0].piece(&source), axes)
        }
        Op::Reshape { .. } => {
            let pairs = long_axes(inputs[0].dims()).zip(long_axes(dims));
            pairs.for_each(|((from, _), (to, _))| source[from] = piece[to].clone());
            Ok(inputs[0].piece(&source).reshaped(piece_dims(piece))?)
        }
        &Op::Concat { axis } => {
            let mut before = 0;
            let part = |input: &Tensor| {
                let within = |at: usize| at.saturating_sub(before).min(input.dims()[axis]);
                source.clone_from_slice(piece);
                source[axis] = within(piece[axis].start)..within(piece[axis].end);
                before += input.dims()[axis];
                input.piece(&source)
            };
            concat(&Vec::from_iter(inputs.iter().map(part)), axis)
        }
        _ => {
            let part = |input: &Tensor| {
                let ranges = input.dims().iter().zip(&piece[piece.len() - input.dims().len()..]);
                input.piece(&Vec::from_iter(ranges.map(|(&dim, range)| if dim == 1 { 0..1 } else { range.clone() })))
            };
            Ok(primitive(op, &Vec::from_iter(inputs.iter().map(part)), &piece_dims(piece))?.remove(0))
        }
    }
}
