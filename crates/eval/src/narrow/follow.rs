//! Keeps weights narrow while constants are folded: through the cast or the dequantization that widens them, and
//! through the views, joins and scalings that come after it.

use super::finite_halves;
use crate::movement::broadcast;
use crate::{apply, fold};
use modelc_ir::ElementType::{F32, I8, I32, U8};
use modelc_ir::{Binary, Formula, Levels, Narrow, Op, Scalar, Scaling, Tensor, Term, TermId, shape_of};
use std::cell::Cell;

/// With fewer elements to a block, the narrow form would be of no use.
const LEAST_BLOCK: usize = 4;

/// The narrow form of an `F32` result that follows from the inputs, and whether it has the result's very numbers.
pub fn follow(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Option<(Narrow, bool)> {
    let is_exact = Cell::new(inputs.iter().all(|input| input.narrow().is_none() || input.is_only_narrow()));
    let narrow = match op {
        _ if dims.len() < 2 || dims.contains(&0) => None,
        Op::Map { formula, .. } => mapped(Dequantization { formula, inputs, dims, is_exact: &is_exact }),
        Op::Reshape { .. } | Op::Transpose { .. } | Op::Slice { .. } | Op::Concat { .. } => {
            moved_halves(op, inputs).or_else(|| moved_levels(op, inputs, dims).map(Narrow::Levels))
        }
        _ => None,
    };
    let narrow = match narrow? {
        Narrow::Levels(levels) if inputs.iter().any(Tensor::is_trained) => {
            Narrow::Levels(levels.steady(may_shift(op, inputs)))
        }
        narrow => narrow,
    };
    Some((narrow, is_exact.get()))
}

/// Whether retraining may give the result zero points off the centre.
fn may_shift(op: &Op, inputs: &[Tensor]) -> bool {
    let terms = if let Op::Map { formula, .. } = op { formula.terms() } else { &[] };
    let is_trained = |id: TermId| {
        let id = if let Term::Cast(narrow) = terms[id].0 { narrow } else { id };
        matches!(terms[id].0, Term::Input(n) if inputs[n].is_trained())
    };
    inputs.iter().filter_map(levels_of).any(|levels| matches!(levels.scaling(), Scaling::Shifted(_)))
        || terms.iter().any(|(term, _)| matches!(*term, Term::Binary(Binary::Sub, _, zero) if is_trained(zero)))
}

fn applied(op: &Op, inputs: impl IntoIterator<Item = Tensor>) -> Option<Tensor> {
    apply(op, &Vec::from_iter(inputs)).ok()?.pop()
}

fn levels_of(x: &Tensor) -> Option<&Levels> {
    if let Narrow::Levels(levels) = x.narrow()? { Some(levels) } else { None }
}

fn rigid_form(x: &Tensor) -> Option<(usize, Scaling)> {
    x.narrow()?.rigid_form()
}

fn moved_halves(op: &Op, inputs: &[Tensor]) -> Option<Narrow> {
    let halves = |x: &Tensor| if let Narrow::Half(halves) = x.narrow()? { Some(halves.clone()) } else { None };
    fold(op, &inputs.iter().map(halves).collect::<Option<Vec<_>>>()?, true).ok()?.pop().map(Narrow::Half)
}

fn moved_levels(op: &Op, inputs: &[Tensor], dims: &[usize]) -> Option<Levels> {
    let parts = inputs.iter().map(levels_of).collect::<Option<Vec<_>>>()?;
    let rigid = rigid_form(&inputs[0]);
    inputs.iter().all(|input| rigid_form(input) == rigid).then_some(())?;
    let (from, mut block) = (inputs[0].dims(), parts[0].block().to_vec());
    let (grid_op, block, parts) = match op {
        Op::Transpose { axes } => (op.clone(), axes.iter().map(|&axis| block[axis]).collect(), vec![parts[0].clone()]),
        Op::Slice { starts, steps, .. } => {
            let (mut starts, mut steps, mut grid) = (starts.clone(), steps.clone(), parts[0].grid().to_vec());
            for axis in 0..dims.len() {
                match block[axis] {
                    1 => grid[axis] = dims[axis],
                    len if len == from[axis] => (starts[axis], steps[axis]) = (0.into(), 1),
                    _ => (dims[axis] == from[axis] && steps[axis] == 1).then_some(())?,
                }
            }
            (Op::Slice { starts, steps, shape: shape_of(&grid) }, block, vec![parts[0].clone()])
        }
        Op::Concat { axis } => {
            for part in &parts {
                block.iter_mut().zip(part.block()).for_each(|(len, &other)| *len = other.min(*len));
            }
            block[*axis] = 1;
            let fitted = |&part: &&Levels| match rigid {
                Some(_) => (part.block() == block).then(|| part.clone()),
                None => refined(part, &block),
            };
            let parts = parts.iter().map(fitted).collect::<Option<_>>()?;
            (op.clone(), block, parts)
        }
        _ => {
            let block = parts[0].reshaped_block(dims)?;
            let grid: Vec<_> = dims.iter().zip(&block).map(|(dim, &len)| dim.div_ceil(len)).collect();
            (Op::Reshape { shape: shape_of(&grid) }, block, vec![parts[0].clone()])
        }
    };
    if let Some((bits, scaling)) = rigid {
        // They stay in their file until they are packed.
        let each = |op: &Op, field: &dyn Fn(&Levels) -> Tensor| {
            fold(op, &Vec::from_iter(parts.iter().map(field)), true).ok()?.pop()
        };
        let factors = (0..parts[0].factors().len()).map(|n| each(&grid_op, &|part| part.factors()[n].clone()));
        let factors = factors.collect::<Option<_>>()?;
        return Some(Levels::from_parts((each(op, &Levels::codes)?, bits), (factors, scaling), &block));
    }
    let each = |op: &Op, field: fn(&Levels) -> Tensor| applied(op, parts.iter().map(field));
    let (scales, zero_points) = (each(&grid_op, Levels::scales)?, each(&grid_op, Levels::zero_points)?);
    Some(Levels::new(&each(op, Levels::codes)?, scales, &zero_points, &block))
}

/// With smaller blocks along axes that had only one.
fn refined(levels: &Levels, block: &[usize]) -> Option<Levels> {
    let grid: Vec<_> = levels.dims().iter().zip(block).map(|(dim, &len)| dim.div_ceil(len)).collect();
    let fits = (0..block.len()).all(|axis| block[axis] == levels.block()[axis] || levels.grid()[axis] == 1);
    let spread = |numbers| broadcast(&numbers, &grid).ok();
    (fits && block.iter().product::<usize>() >= LEAST_BLOCK).then_some(())?;
    Some(levels.rescaled(spread(levels.scales())?, spread(levels.zero_points())?, block))
}

fn mapped(map: Dequantization) -> Option<Narrow> {
    let Dequantization { formula, inputs, dims, .. } = map;
    if let [(Term::Input(n), ty), (Term::Cast(_), _)] = formula.terms()
        && ty.is_half()
    {
        return Some(inputs[*n].clone()).filter(|halves| halves.dims() == dims).and_then(finite_halves);
    }
    map.levels(formula.result()).map(Narrow::Levels)
}

/// A formula that may be `(codes - zero_point) * scale`, or a part of that.
struct Dequantization<'a> {
    formula: &'a Formula,
    inputs: &'a [Tensor],
    dims: &'a [usize],
    /// Cleared where the formula rounds otherwise than the levels would.
    is_exact: &'a Cell<bool>,
}

impl Dequantization<'_> {
    fn levels(&self, term: TermId) -> Option<Levels> {
        match self.formula.terms()[term] {
            (Term::Input(n), F32) if self.inputs[n].dims() == self.dims && rigid_form(&self.inputs[n]).is_none() => {
                levels_of(&self.inputs[n]).cloned()
            }
            (Term::Cast(codes), F32 | I32) => match self.formula.terms()[codes] {
                (Term::Input(n), I8 | U8) if self.inputs[n].dims() == self.dims => {
                    let all = |number: f32| Tensor::new(vec![1; self.dims.len()], vec![number]);
                    Some(Levels::new(&self.inputs[n], all(1.0), &all(0.0), self.dims))
                }
                (_, I32) => self.levels(codes),
                _ => None,
            },
            (Term::Binary(Binary::Sub, a, b), F32 | I32) => self.changed(a, b, Binary::Sub),
            (Term::Binary(Binary::Div, a, b), F32) => self.changed(a, b, Binary::Div),
            (Term::Binary(Binary::Mul, a, b), F32) => {
                self.changed(a, b, Binary::Mul).or_else(|| self.changed(b, a, Binary::Mul))
            }
            _ => None,
        }
    }

    /// A term that is an input, a constant or a cast of one to a type that holds it, in the rank of the result.
    fn coefficients(&self, term: TermId) -> Option<Tensor> {
        let given = match self.formula.terms()[term] {
            (Term::Input(n), _) if self.inputs[n].len() * LEAST_BLOCK <= self.dims.iter().product() => {
                self.inputs[n].plain()
            }
            (Term::Constant(value), _) => Tensor::scalar(value),
            (Term::Cast(a), ty) if ty == F32 || ty == I32 && self.formula.terms()[a].1.bytes() == 1 => {
                return self.coefficients(a);
            }
            _ => return None,
        };
        let dims = [&vec![1; self.dims.len() - given.dims().len()][..], given.dims()].concat();
        Some(Tensor::from_fn(F32, dims, |position| given.get(position).cast(F32)))
    }

    fn changed(&self, weights: TermId, by: TermId, op: Binary) -> Option<Levels> {
        let (by, levels) = (self.coefficients(by)?, self.levels(weights)?);
        let block: Vec<_> =
            levels.block().iter().zip(by.dims()).map(|(&len, &dim)| if dim > 1 { 1 } else { len }).collect();
        let levels = refined(&levels, &block)?;
        let (grid, mut scales, mut zeros) = (levels.grid(), levels.scales().to_vec(), levels.zero_points().to_vec());
        let by: Vec<f32> = broadcast(&by, grid).ok()?.to_vec();
        let is_unscaled = levels.scales().uniform() == Some(Scalar::from(1f32));
        let are_whole = |numbers: &[f32]| numbers.iter().all(|number| number.fract() == 0.0 && number.abs() <= 512.0);
        let is_exact = is_unscaled && (op == Binary::Mul || op == Binary::Sub && are_whole(&by) && are_whole(&zeros));
        self.is_exact.set(self.is_exact.get() && is_exact);
        let (numbers, change): (_, fn(f32, f32) -> f32) = match op {
            Binary::Sub if is_unscaled => (&mut zeros, |zero, by| zero + by),
            Binary::Mul => (&mut scales, |scale, by| scale * by),
            Binary::Div => (&mut scales, |scale, by| scale / by),
            _ => return None,
        };
        numbers.iter_mut().zip(by).for_each(|(number, by)| *number = change(*number, by));
        // Kernels sum the codes before they take the zero point away, which a far one would swamp.
        let is_usable = scales.iter().all(|scale| scale.is_finite()) && zeros.iter().all(|zero| zero.abs() <= 512.0);
        is_usable.then(|| levels.rescaled(Tensor::new(grid, scales), Tensor::new(grid, zeros), &block))
    }
}
