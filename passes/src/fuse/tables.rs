//! Turns a costly function of one byte into a table of its 256 results.

use super::is_number;
use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::ElementType::{I8, U8};
use modelc_ir::{Binary, Node, Op, Scalar, Tensor, Term, Unary, ValueId};

pub(super) fn tabulate(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    use Unary::{Abs, Ceil, Floor, Neg, Not, Round, Trunc};
    let map = Elementwise::of(node).filter(|map| !map.formula.uses_position() && !map.formula.can_fail())?;
    let variables = Vec::from_iter(map.inputs.iter().copied().filter(|&input| !is_number(g, input)));
    let (&[x], result) = (&variables[..], g.result(node)) else { return None };
    let is_costly = |(term, _): &(Term, _)| match term {
        Term::Unary(op, _) => !matches!(op, Neg | Abs | Not | Floor | Ceil | Trunc | Round),
        term => matches!(term, Term::Binary(Binary::Pow, ..)),
    };
    let (ty, is_bytes) = (g[x].ty, matches!(g[x].ty, I8 | U8) && matches!(result.ty, I8 | U8));
    if !is_bytes || g[x].shape != result.shape || !map.formula.terms().iter().any(is_costly) {
        return None;
    }
    let all = g.constant(Tensor::from_fn(ty, [256], |bits| Scalar::from_bits(ty, bits as u64)));
    let inputs = map.inputs.iter().map(|&input| if input == x { Some(all) } else { g.reshape_to(input, &[]) });
    let work = Elementwise { inputs: inputs.collect::<Option<_>>()?, ..map };
    let table = g.map_operands(&work)?;
    g.op(Op::Gather { axis: 0 }, &[table, x])
}
