//! Brings what follows the integer product of a QDQ group into the form of `QLinearConv`: an integer bias, and one
//! factor.

use crate::rewrite::{Elementwise, Rewriter};
use modelc_ir::ElementType::{F32, I32};
use modelc_ir::{Binary, Formula, Node, Op, Tensor, Term, ValueId};

/// Integer sums, and the positive constant that they are multiplied by.
fn scaled_sums(g: &mut Rewriter, value: ValueId) -> Option<(ValueId, ValueId)> {
    let Elementwise { formula, inputs } = Elementwise::of(g.sole_producer(value)?)?;
    let [(Term::Input(0), I32), (Term::Cast(0), F32), (scale, _), (Term::Binary(Binary::Mul, 1, 2), _)] =
        *formula.terms()
    else {
        return None;
    };
    let scale = g.leaf(scale, &inputs)?;
    let is_positive =
        g[scale].constant.as_ref()?.iter().all(|scale| (scale.to_f64() as f32).is_normal() && scale.to_f64() > 0.0);
    (is_positive && g[inputs[0]].shape == g[value].shape).then_some((inputs[0], scale))
}

fn scaled(g: &mut Rewriter, node: &Node, sums: ValueId, scale: ValueId) -> Option<ValueId> {
    let work = Elementwise::write(|scope| Some(g.read(scope, sums).cast(F32) * g.read(scope, scale)))?;
    g.map(&work, &g.result(node).shape)
}

/// The operands of a `Map` that is this one operator on a tensor and a constant.
fn with_constant(g: &Rewriter, node: &Node, op: Binary) -> Option<(ValueId, ValueId)> {
    let plain = Formula::build(|scope| scope.input(0, F32).binary(op, scope.input(1, F32))).ok()?;
    let (Op::Map { formula, .. }, &[x, constant]) = (&node.op, &node.inputs[..]) else { return None };
    (*formula == plain && g[constant].constant.is_some()).then_some((x, constant))
}

/// A bias that is a whole number of the sums' steps was quantized to be added to them.
pub(super) fn add_bias_to_sums(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (x, bias) = with_constant(g, node, Binary::Add)?;
    // Trained floats are whole only by chance, as zeros are.
    g[bias].constant.as_ref()?.lineage().is_none_or(|lineage| lineage.has_integers).then_some(())?;
    let (sums, scale) = scaled_sums(g, x)?;
    let steps = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, bias) / g.read(scope, scale)))?)?;
    let steps = g[steps].constant.clone()?;
    let is_whole = |steps: f64| steps.abs() < 1e9 && (steps - steps.round()).abs() <= 1e-6 * steps.abs();
    let whole: Vec<_> = steps
        .iter()
        .map(|steps| is_whole(steps.to_f64()).then(|| steps.to_f64().round() as i32))
        .collect::<Option<_>>()?;
    let bias = g.constant_like(bias, Tensor::new(steps.dims(), whole).derived("whole", [&steps]));
    let sums = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, sums) + g.read(scope, bias)))?)?;
    scaled(g, node, sums, scale)
}

pub(super) fn divide_the_scale(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (x, divisor) = with_constant(g, node, Binary::Div)?;
    let (sums, scale) = scaled_sums(g, x)?;
    let factor = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, scale) / g.read(scope, divisor)))?)?;
    g[factor].constant.as_ref().filter(|factors| factors.iter().all(|factor| (factor.to_f64() as f32).is_normal()))?;
    scaled(g, node, sums, factor)
}
