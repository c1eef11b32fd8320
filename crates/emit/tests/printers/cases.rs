//! Expressions that cover the tables: one for each operation that the loop IR promises, and random nests of them.

use modelc_ir::ElementType::*;
use modelc_ir::{ElementType, Scalar};
use modelc_loops::Operation::*;
use modelc_loops::{Argument, Expr, ExprKind, Isa, LibraryFunction, Operation, Type, VarId};

pub const NUMBERS: [ElementType; 10] = [F32, F64, I8, U8, I16, U16, I32, U32, I64, U64];

/// Variable `i` of the expression has the type `leaves[i]`.
pub struct Case {
    pub leaves: Vec<Type>,
    pub expr: Expr,
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly values at the edges of the type.
    pub fn scalar(&mut self, ty: ElementType) -> Scalar {
        let small = self.below(15) as i128 - 7;
        match self.below(8) {
            _ if ty == Bool => (self.below(2) == 1).into(),
            0 => self.pick(&[ty.lowest(), ty.highest()]),
            1 if ty.is_float() => Scalar::from_f64(ty, self.pick(&[f64::NAN, -0.0, 1e-40, 1e30, -1e9, 0.1, 3e9])),
            2..=5 if ty.is_float() => Scalar::from_f64(ty, small as f64 / self.pick(&[2.0, 8.0])),
            1..=3 => Scalar::from_i128(ty, (self.0 ^ self.0 >> 29) as i64 as i128),
            _ => Scalar::from_i128(ty, small),
        }
    }
}

fn leaf(position: usize, ty: Type) -> Expr {
    Expr { kind: ExprKind::Var(VarId(position)), ty }
}

fn case(operation: Operation, result: Type, leaves: &[Type], number: Option<usize>) -> Case {
    let values = leaves.iter().enumerate().map(|(position, &ty)| Argument::Value(leaf(position, ty)));
    let expr = Expr::with_arguments(operation, result, values.chain(number.map(Argument::Number)));
    Case { leaves: leaves.to_vec(), expr }
}

/// The operations that scalars and vectors have alike.
fn common(ty: Type) -> Vec<Case> {
    let (unary, binary): (&[_], &[_]) = match ty.element {
        Bool => (&[Not], &[And, Or, Xor]),
        F32 | F64 => (&[Neg, Abs, Sqrt, Floor, Ceil, Trunc, Round], &[Add, Sub, Mul, Div, Min, Max]),
        _ => (&[Neg, Not], &[Add, Sub, Mul, Min, Max, And, Or, Xor]),
    };
    let mut cases: Vec<_> = unary.iter().map(|&operation| case(operation, ty, &[ty], None)).collect();
    cases.extend(binary.iter().map(|&operation| case(operation, ty, &[ty; 2], None)));
    if ty.element != Bool {
        let comparisons = if ty.is_vector() && ty.element == I32 { &[Eq, Lt][..] } else { &[Eq, Lt, Le] };
        cases.extend(comparisons.iter().map(|&operation| case(operation, ty.with(Bool), &[ty; 2], None)));
        cases.push(case(Select, ty, &[ty.with(Bool), ty, ty], None));
    }
    cases.extend(ty.element.is_float().then(|| case(MulAdd, ty, &[ty; 3], None)));
    cases
}

pub fn scalars() -> Vec<Case> {
    use LibraryFunction::*;
    let flag = Type::scalar(Bool);
    let mut cases = common(flag);
    cases.push(case(Eq, flag, &[flag; 2], None));
    for ty in NUMBERS.map(Type::scalar) {
        cases.extend(common(ty));
        let binary = if ty.element.is_float() { &[Rem, Library(Pow)][..] } else { &[Div, Rem, Shl, Shr] };
        cases.extend(binary.iter().map(|&operation| case(operation, ty, &[ty; 2], None)));
        if ty.element.is_float() {
            let functions = [Exp, Log, Tanh, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh];
            cases.extend(functions.map(|function| case(Library(function), ty, &[ty], None)));
        }
        for other in NUMBERS.into_iter().filter(|&other| other != ty.element) {
            cases.push(case(Convert, ty.with(other), &[ty], None));
            if other.bytes() == ty.element.bytes() && other.is_float() != ty.element.is_float() {
                cases.push(case(Bitcast, ty.with(other), &[ty], None));
            }
        }
    }
    cases
}

pub fn vectors(isa: Isa) -> Vec<Case> {
    let lanes = isa.lanes();
    let [floats, integers, masks] = [F32, I32, Bool].map(|element| Type { element, lanes });
    let mut cases: Vec<_> = [floats, integers, masks, Type::scalar(F32)].into_iter().flat_map(common).collect();
    for (ty, other) in [(floats, integers), (integers, floats)] {
        let scalar = Type::scalar(ty.element);
        cases.extend([Convert, Bitcast].map(|operation| case(operation, other, &[ty], None)));
        cases.extend([case(Splat, ty, &[scalar], None), case(Pack, ty, &vec![scalar; lanes], None)]);
        cases.extend((0..lanes).map(|lane| case(Lane, scalar, &[ty], Some(lane))));
    }
    cases.extend((0..lanes.ilog2()).map(|power| case(Exchange, floats, &[floats], Some(1 << power))));
    cases.extend([ShrLanes, MulFraction].map(|operation| case(operation, integers, &[integers; 2], None)));
    cases.push(case(MulFraction, Type::scalar(I32), &[Type::scalar(I32); 2], None));
    // Only the oracle reads the number of parts.
    let dot = isa.multiply(I32).unwrap();
    cases.push(case(Dot, integers, &[integers; 3], Some(dot.k)));
    if dot.takes_pairs() {
        cases.extend([EvenBytes, OddBytes].map(|operation| case(operation, integers, &[integers], None)));
    }
    if isa.multiply(I16).is_some() {
        cases.extend([ByteProducts, AddHalves].map(|operation| case(operation, integers, &[integers; 2], None)));
    }
    for amount in [0, 5, 31] {
        cases.extend([Shl, Shr].map(|operation| case(operation, integers, &[integers], Some(amount))));
    }
    cases
}

/// These show missing parentheses, inexact literals, and the warnings that a model's odd formula could draw.
pub fn nests(count: usize) -> Vec<Case> {
    let types = [F32, F64, I8, U16, I32, U32, I64, Bool];
    let leaves: Vec<_> = types.iter().chain(&types).map(|&element| Type::scalar(element)).collect();
    // What is not defined for every operand could fail to compile with constants.
    let is_total = |case: &Case| match case.expr.kind {
        ExprKind::Apply(Div | Rem | Shl | Shr | Convert, _) if case.expr.ty.element.is_integer() => {
            matches!(case.expr.kind, ExprKind::Apply(Convert, _)) && case.leaves[0].element.is_integer()
        }
        ExprKind::Apply(Library(_) | Min | Max | Bitcast, _) => false,
        _ => true,
    };
    let mut steps = scalars();
    steps.retain(|case| is_total(case) && case.leaves.iter().all(|ty| leaves.contains(ty)));
    let mut random = Random(1);
    let nest = |position: usize| {
        let expr = nest(leaves[position % leaves.len()], 3, &leaves, &steps, &mut random);
        Case { leaves: leaves.clone(), expr }
    };
    (0..count).map(nest).collect()
}

fn nest(ty: Type, depth: usize, leaves: &[Type], steps: &[Case], random: &mut Random) -> Expr {
    if depth == 0 {
        let positions: Vec<_> = (0..leaves.len()).filter(|&position| leaves[position] == ty).collect();
        return if random.below(4) == 0 {
            Expr::constant(random.scalar(ty.element))
        } else {
            leaf(random.pick(&positions), ty)
        };
    }
    let wants_logic = ty.element == Bool && random.below(2) == 0;
    let fits = |step: &&Case| step.expr.ty == ty && (!wants_logic || step.leaves[0] == ty);
    let step = random.pick(&steps.iter().filter(fits).collect::<Vec<_>>());
    let ExprKind::Apply(operation, _) = step.expr.kind else { unreachable!() };
    let operands =
        step.leaves.iter().map(|&ty| nest(ty, if random.below(4) == 0 { 0 } else { depth - 1 }, leaves, steps, random));
    Expr::apply(operation, ty, operands)
}
