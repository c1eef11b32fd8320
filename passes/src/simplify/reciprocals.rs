//! Turns division by a constant into multiplication, where the last bit of the quotient cannot matter.
//!
//! It matters where the quotient is later rounded or compared: `floor(x / 3)` must not fall short at `x = 3`.

use crate::rewrite::constant_of;
use modelc_ir::{
    Binary, Block, ElementType, Formula, Graph, Node, Op, Result, Scalar, Tensor, Term, Unary, Value, ValueId,
};

pub(super) fn multiply_for_divide(graph: &mut Graph) -> Result<()> {
    let mut exact = vec![false; graph.values.len()];
    rewrite_block(&mut graph.body, &mut graph.values, &mut exact)
}

/// `exact` marks the values whose last bit matters.
fn rewrite_block(block: &mut Block, values: &mut Vec<Value>, exact: &mut [bool]) -> Result<()> {
    for node in block.nodes.iter_mut().rev() {
        for inner in &mut node.blocks {
            inner.results.iter().for_each(|result| exact[result.index()] = true);
            rewrite_block(inner, values, exact)?;
        }
        let output_is_exact = node.outputs.iter().any(|output| exact[output.index()]);
        let inputs_are_exact = match &mut node.op {
            Op::Map { formula, .. } => {
                let must_be_exact = output_is_exact || has_steps(formula);
                *formula = with_reciprocals(formula, must_be_exact)?;
                must_be_exact
            }
            // These round in an order of their own anyway.
            Op::Conv { .. } | Op::MatMul | Op::Softmax { .. } | Op::Normalize { .. } => false,
            Op::If | Op::Loop(_) => true,
            _ => output_is_exact,
        };
        node.inputs.iter().for_each(|input| exact[input.index()] |= inputs_are_exact);
        if !inputs_are_exact {
            invert_trained_divisor(node, values);
        }
    }
    Ok(())
}

/// One trained number is an operand, so its reciprocal is a new constant.
fn invert_trained_divisor(node: &mut Node, values: &mut Vec<Value>) -> Option<()> {
    let Op::Map { formula, .. } = &mut node.op else { return None };
    let &[(Term::Input(0), ElementType::F32), (Term::Input(1), _), (Term::Binary(Binary::Div, 0, 1), _)] =
        formula.terms()
    else {
        return None;
    };
    let divisor = &values[node.inputs[1].index()];
    let tensor = divisor.constant.as_ref().filter(|tensor| tensor.is_trained() && tensor.len() == 1)?;
    let number = tensor.get(0).to_f64() as f32;
    (number == 0.0 || number.recip().is_normal()).then_some(())?;
    let reciprocal = Tensor::new(tensor.dims(), vec![number.recip()]).derived("reciprocal", [tensor]);
    *formula = Formula::build(|scope| scope.input(0, divisor.ty) * scope.input(1, divisor.ty)).ok()?;
    values.push(Value { constant: Some(reciprocal), ..divisor.clone() });
    node.inputs[1] = ValueId(values.len() as u32 - 1);
    Some(())
}

/// Whether a change in the last bit of a float operand can change the result by much.
fn has_steps(formula: &Formula) -> bool {
    let terms = formula.terms();
    let is_zero = |id: usize| matches!(terms[id].0, Term::Constant(value) if value.to_f64() == 0.0);
    terms.iter().any(|&(term, ty)| match term {
        Term::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round, _) | Term::Bitcast(_) => true,
        // One bit can take the operand of these out of their domain.
        Term::Unary(Unary::Asin | Unary::Acos | Unary::Acosh | Unary::Atanh, _) => true,
        Term::Binary(Binary::Rem, ..) => ty.is_float(),
        Term::Binary(op, a, b) => op.is_comparison() && terms[a].1.is_float() && a != b && !is_zero(a) && !is_zero(b),
        Term::Cast(a) => terms[a].1.is_float() && ty.is_integer(),
        _ => false,
    })
}

fn with_reciprocals(formula: &Formula, must_be_exact: bool) -> Result<Formula> {
    Formula::build(|scope| {
        scope.inline(formula, |term, ty, operands| {
            let (Term::Binary(Binary::Div, ..), ElementType::F32 | ElementType::F64) = (term, ty) else { return None };
            let divisor = constant_of(operands[1])?.to_f64();
            let reciprocal = Scalar::from_f64(ty, 1.0 / divisor);
            let is_power_of_two = divisor.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - 1;
            let is_faithful = (reciprocal.to_f64() as f32).is_normal() && (is_power_of_two || !must_be_exact);
            is_faithful.then(|| operands[0] * reciprocal)
        })
    })
}
