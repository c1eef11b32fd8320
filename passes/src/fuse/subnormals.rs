//! Zeroes the subnormal weights and biases that training leaves in dead channels. Intel's processors take over a hundred
//! cycles to multiply by one, and generated code never changes the floating-point mode.

use modelc_ir::{Binary, ElementType, Epilogue, Graph, Op, Piece, Tensor, Term, ValueId};

/// Beside a value of this size, a subnormal one is far below rounding.
const ORDINARY: f32 = 1e-10;

pub(super) fn flush(graph: &mut Graph) {
    // A constant that anything else reads stays as it is.
    let mut other_uses = graph.use_counts();
    let mut terms: Vec<ValueId> = Vec::new();
    graph.body.walk(&mut |node| {
        if matches!(node.op, Op::Conv { .. } | Op::MatMul) {
            terms.extend(node.inputs[1..2].iter().copied().chain(node.epilogue.iter().flat_map(addends)));
        }
    });
    terms.iter().for_each(|value| other_uses[value.index()] -= 1);
    terms.sort_unstable();
    terms.dedup();
    for value in terms.into_iter().filter(|value| other_uses[value.index()] == 0) {
        if let Some(flushed) = graph[value].constant.as_ref().and_then(flushed) {
            graph[value].constant = Some(flushed);
        }
    }
}

/// The operands that the epilogue only adds to the product.
fn addends(epilogue: &Epilogue) -> impl Iterator<Item = ValueId> {
    let terms = epilogue.formula.terms();
    let is_added = move |input: usize| {
        let reads = |term: &Term, input| term.operands().iter().any(|&id| terms[id].0 == Term::Input(input));
        let mut readers = terms.iter().map(|(term, _)| term).filter(|term| reads(term, input));
        readers.all(|term| matches!(term, Term::Binary(Binary::Add, ..)) && reads(term, 0))
    };
    (1..).zip(&epilogue.inputs).filter(move |(input, _)| is_added(*input)).map(|(_, value)| *value)
}

/// None if nothing changes.
fn flushed(tensor: &Tensor) -> Option<Tensor> {
    if tensor.ty() != ElementType::F32 || tensor.narrow().is_some() || !tensor.pieces().any(has_subnormal) {
        return None;
    }
    tensor.pieces().find(|piece| piece.elements::<f32>().iter().any(|value| value.abs() >= ORDINARY))?;
    let (given, flush) = (tensor.clone(), |&value: &f32| if value.is_subnormal() { 0.0 } else { value });
    let flushed =
        Tensor::deferred(ElementType::F32, tensor.dims(), std::slice::from_ref(tensor), move |piece: &Piece| {
            let piece = given.piece(piece);
            Tensor::new(piece.dims(), piece.elements().iter().map(flush).collect())
        });
    Some(flushed.with_lineage(tensor.lineage()))
}

/// A plain loop: build scripts run this unoptimised.
fn has_subnormal(piece: Tensor) -> bool {
    let (words, _): (&[[u8; 4]], _) = piece.bytes().as_chunks();
    let (len, mut n) = (words.len(), 0);
    while n < len && !(words[n][3] & 0x7f == 0 && f32::from_le_bytes(words[n]).is_subnormal()) {
        n += 1;
    }
    n < len
}
