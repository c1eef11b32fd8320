//! A tensor with a time axis, as a stream has it, and where its block lies in the whole.

use super::rewriter::{Result, Rewriter, needs_whole_signal, refuse};
use super::whole::{LENGTHS_TRIED, at};
use modelc_ir::{Dim, ElementType, Expr, Factor, Scalar, Shape, Tensor, ValueId};

/// In place of a length until a flush has told it. No clock gets there, and sums with it do not overflow.
const ENDLESS: i64 = 1 << 60;

pub(super) const EXPORT_LONGER: &str =
    "if it is meant to give a signal, export the model with a dynamic or a greater length";

/// How a signal goes by. Position `p` of the stream, counted over all blocks, holds step `p - delay` of the whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pace {
    /// Steps for each grain.
    pub rate: usize,
    /// Negative only where a border lies before the stream's start.
    pub delay: i64,
    /// Of the whole, in terms of the length.
    pub len: Dim,
    /// How many such signals lie end to end along the axis, as in `[batch * time, ..]`.
    pub outer: usize,
}

/// What the block holds outside of steps `0..len` is arbitrary, and may be NaN.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Signal {
    pub value: ValueId,
    pub axis: usize,
    pub pace: Pace,
    /// The axis that will lie innermost, if that is known. States are laid out to match.
    pub channels: Option<usize>,
    /// Padding that is not in the block yet. The reader puts it in, so padding in front costs no delay.
    pub border: Option<Border>,
}

/// The steps before `start`, and those from `end` on, are filled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Border {
    pub start: Option<i64>,
    pub end: Option<Dim>,
    pub fill: Fill,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fill {
    /// It broadcasts to one step.
    Constant(Tensor),
    /// The signal's own steps, and the most that follow the end.
    Mirrored(Mirror, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mirror {
    Edge,
    Reflect,
    Symmetric,
}

impl Mirror {
    pub const ALL: [Self; 3] = [Self::Edge, Self::Reflect, Self::Symmetric];

    /// A step that lies `n` outside the outermost one copies the step that lies `slope * n + offset` inside.
    pub fn slope_and_offset(self) -> (i64, i64) {
        match self {
            Self::Edge => (0, 0),
            Self::Reflect => (1, 0),
            Self::Symmetric => (1, -1),
        }
    }

    /// The step that stands for any step of a signal of this length.
    pub fn source(self, step: i64, len: i64) -> i64 {
        let (slope, offset) = self.slope_and_offset();
        match step {
            ..0 => -step * slope + offset,
            _ if step >= len => len - 1 - ((step - len + 1) * slope + offset),
            _ => step,
        }
    }
}

impl Signal {
    /// The position in the stream from which all steps up to this one can be had.
    pub fn arrival(&self, step: i64) -> i64 {
        let mirrored = match self.border {
            Some(Border { start: Some(start), fill: Fill::Mirrored(mirror, _), .. }) => {
                start + mirror.source(-start, ENDLESS)
            }
            _ => step,
        };
        step.max(mirrored) + self.pace.delay
    }

    /// The least delay that it can have with its border in the block.
    pub fn least_delay(&self) -> i64 {
        self.arrival(0).max(0)
    }

    /// Another block, without a border.
    pub fn with(&self, value: ValueId, pace: Pace) -> Self {
        Self { value, axis: self.axis, pace, channels: self.channels, border: None }
    }
}

/// Rounds toward minus infinity.
pub(super) fn floor_div(x: Expr<'_>, by: i64) -> Expr<'_> {
    (x - floor_mod(x, by)) / by
}

pub(super) fn floor_mod(x: Expr<'_>, by: i64) -> Expr<'_> {
    let rest = x % by;
    rest.less(0i64).select(rest + by, rest)
}

fn in_formula<'a>(dim: &Dim, length: Expr<'a>) -> Expr<'a> {
    let of_factor = |factor: &Factor| match factor {
        Factor::Symbol(_) => length,
        Factor::Quotient(dividend, by) => floor_div(in_formula(dividend, length), *by),
        Factor::Lesser(a, b) => in_formula(a, length).min(in_formula(b, length)),
    };
    let terms = dim.all_terms().map(|(factors, k)| factors.iter().map(of_factor).fold(length.like(k), |a, b| a * b));
    terms.reduce(|a, b| a + b).unwrap_or(length.like(0i64))
}

impl Rewriter<'_> {
    /// The step of the whole that lies at the block's first position, at rank 0.
    pub fn first_step(&mut self, rate: usize, delay: i64) -> Result<ValueId> {
        Ok(self.g.map([self.clock], |[clock]| clock * rate as i64 - delay)?)
    }

    /// The step of the whole at each position of the block.
    pub fn step_numbers(&mut self, rate: usize, delay: i64) -> Result<ValueId> {
        let first = self.first_step(rate, delay)?;
        Ok(self.g.generate(vec![self.block_len(rate)], &[first], |scope, first| scope.position(0) + first[0])?)
    }

    /// A formula in the length at rank 0, or far beyond any step while the length is unknown.
    pub fn end_of(&mut self, len: &Dim) -> Result<ValueId> {
        Ok(self.g.map([self.end], |[end]| end.less(0i64).select(end.like(ENDLESS), in_formula(len, end)))?)
    }

    /// The shape of a list that broadcasts along the time axis of this value.
    pub fn along_time(&self, value: ValueId, axis: usize) -> Shape {
        let mut shape = vec![Dim::ONE; self.g[value].rank() - axis];
        shape[0] = self.g[value].shape[axis].clone();
        shape
    }

    /// The value with `fill` at the steps before `start` and from `end` on. It may be longer than a block.
    pub fn masked(&mut self, signal: &Signal, start: Option<i64>, end: Option<&Dim>, fill: &Tensor) -> Result<ValueId> {
        let Signal { value, axis, pace: Pace { rate, delay, .. }, .. } = *signal;
        let start = start.filter(|start| start + delay > 0);
        if start.is_none() && end.is_none() {
            return Ok(value);
        }
        let (first, shape) = (self.first_step(rate, delay)?, self.along_time(value, axis));
        // Positions in the block fit 32 bits, which a microcontroller compares faster.
        let most = shape[0].extent() as i64;
        let steps = [self.g.scalar(start.unwrap_or(-ENDLESS)), self.end_of(end.unwrap_or(&Dim::signed(ENDLESS)))?];
        let [low, high] = steps.map(|step| {
            self.g.map([step, first], |[step, first]| (step - first).clamp(0i64, most).cast(ElementType::I32))
        });
        let positions = self.positions(shape)?;
        let is_inside =
            self.g.map([positions, low?, high?], |[at, low, high]| low.less_or_equal(at) & at.less(high))?;
        let fill = self.g.constant(fill.clone());
        let shape = self.g[value].shape.clone();
        Ok(self.g.generate(shape, &[is_inside, value, fill], |_, all| all[0].select(all[1], all[2]))?)
    }

    /// 0, 1, 2 and so on along the first axis, as `I32`s. A constant, so that what reads it is computed in vectors.
    pub fn positions(&mut self, shape: Shape) -> Result<ValueId> {
        let dims = Vec::from_iter(shape.iter().map(Dim::extent));
        let all = self.g.constant(Tensor::new(&dims[..], Vec::from_iter(0..dims[0] as i32)));
        Ok(self.g.slice(all, 0, 0, &shape[0], 1)?)
    }

    /// Zeros outside of the signal's own steps.
    pub fn zeroed_outside(&mut self, signal: &Signal) -> Result<ValueId> {
        let zero = Tensor::scalar(Scalar::zero(self.g[signal.value].ty));
        self.masked(signal, Some(0), Some(&signal.pace.len), &zero)
    }

    /// The least delay at which a stream does not reach step `end` before a flush has told where that is.
    pub fn overrun(&mut self, end: &Dim, rate: usize) -> Result<i64> {
        if let Some(&known) = self.overruns.get(&(end.clone(), rate)) {
            return Ok(known);
        }
        let (first, grain) = (self.whole.length.least.div_ceil(self.grain), self.grain);
        let ahead = |grains: usize| (grains * rate) as i64 - at(end, grains * grain);
        let grains = Dim::symbol(modelc_ir::Symbol { least: first, most: 1 << 30, ..self.whole.length.clone() });
        let overrun = match (&grains * rate - end.substituted(&|_| Some(&grains * grain))).bounds() {
            (least, most) if least == most => most,
            _ => {
                let near = (first..first + LENGTHS_TRIED).map(ahead).max().unwrap_or(0);
                if ahead(first + (1 << 24)) > near {
                    return Err(refuse("its length does not keep pace with the signal's"));
                }
                near
            }
        };
        self.overruns.insert((end.clone(), rate), overrun);
        Ok(overrun)
    }

    /// The length of a result's time axis. If the model has one length, the result grows in step with its operand.
    pub fn result_len(&self, size: &Dim, operand: &Pace, rate: usize, outer: usize) -> Result<Dim> {
        let Some(length) = self.whole.fixed else { return self.open_len(size, outer) };
        let len = size.extent() / outer;
        self.require_steps(len)?;
        Ok(((&operand.len - Dim::signed(at(&operand.len, length))) * rate).div_floor(operand.rate) + len)
    }

    /// Likewise, for a result that gains its steps where `like` does.
    pub fn len_like(&self, size: &Dim, like: Dim) -> Result<Dim> {
        let Some(length) = self.whole.fixed else { return self.open_len(size, 1) };
        self.require_steps(size.extent())?;
        Ok(&like - Dim::signed(at(&like, length)) + size)
    }

    fn open_len(&self, size: &Dim, outer: usize) -> Result<Dim> {
        let len = self.whole.in_length(size)?.div_exact(&outer.into()).filter(|len| !len.is_constant());
        len.ok_or_else(|| needs_whole_signal("takes a fixed number of steps from the signal"))
    }

    /// An axis of one step cannot be told from any other axis of one, and has had its loops written out.
    fn require_steps(&self, len: usize) -> Result<()> {
        match len {
            0 | 1 => Err(refuse("it leaves one step of the whole signal").help(EXPORT_LONGER)),
            _ => Ok(()),
        }
    }
}
