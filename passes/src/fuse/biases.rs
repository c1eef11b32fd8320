//! Adds up the integer constants that an epilogue adds one after the other: a folded zero point, and a bias.

use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::{Binary, Epilogue, Formula, Node, Tensor, Term, TermId, ValueId};

pub(super) fn merge(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let Epilogue { formula, inputs } = node.epilogue.as_ref()?;
    let terms = formula.terms();
    let is_constant = |id: TermId| match terms[id].0 {
        Term::Input(n) => n > 0 && g[inputs[n - 1]].constant.is_some(),
        term => matches!(term, Term::Constant(_)),
    };
    let added = |id: TermId| match terms[id] {
        (Term::Binary(Binary::Add, x, constant), ty) if ty.is_integer() && is_constant(constant) => Some((x, constant)),
        _ => None,
    };
    let (outer, first, second) = (0..terms.len()).find_map(|id| {
        let (inner, second) = added(id)?;
        Some((id, added(inner)?.1, second))
    })?;
    let [first, second] = [first, second].map(|id| match terms[id].0 {
        Term::Constant(value) => g.constant(Tensor::scalar(value)),
        Term::Input(n) => inputs[n - 1],
        _ => unreachable!("it is a constant"),
    });
    let sum = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, first) + g.read(scope, second)))?)?;
    g[sum].constant.as_ref()?;
    let bare = g.op(node.op.clone(), &node.inputs)?;
    let merged = Formula::build(|scope| {
        scope.inline(formula, |term, ty, operands| {
            (term == terms[outer].0).then(|| operands[0].parts().1[0] + scope.input(inputs.len() + 1, ty))
        })
    });
    let work = Elementwise { formula: merged.ok()?, inputs: [&[bare], &inputs[..], &[sum]].concat() };
    let work = Elementwise::write(|scope| Some(work.expand(scope, |value| g.read(scope, value))))?.led_by(bare)?;
    g.fused(node.op.clone(), &node.inputs, Some(Epilogue { formula: work.formula, inputs: work.inputs[1..].to_vec() }))
}
