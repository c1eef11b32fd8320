//! One seeded case while it is built: a graph, its inputs, and what is expected of its compilation.

use fastrand::Rng;
use modelc_ir::ElementType::{self, Bool, F32, F64, I32, I64};
use modelc_ir::{Builder, Expr, Graph, Op, Scalar, Tensor, ValueId, shape_of};
use modelc_passes::{Optimize, Options};
use std::ops::RangeInclusive;

/// Around the widths of vectors, panels and tiles, and some primes.
const EDGES: [usize; 22] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 65, 97];

/// Judges each value on its own, for tensors whose largest value would excuse any error in the others.
pub struct Judge {
    pub name: String,
    /// Of `|want| + 1`. With zero the values must be equal.
    pub tolerance: f64,
}

pub struct Case {
    /// Families take their main variants in turn by it.
    pub number: usize,
    pub random: Rng,
    pub g: Builder,
    pub inputs: Vec<Tensor>,
    pub options: Options,
    /// Words that the name or description of some kernel must have.
    pub kernel: Option<&'static str>,
    pub must_divide: bool,
    pub on_every_isa: bool,
    /// It has a RAM budget: this share of the way from the least to what it takes without one.
    pub slack: Option<f64>,
    /// For the first outputs. The rest are compared at the element tolerance.
    pub judges: Vec<Judge>,
}

impl Case {
    pub fn new(family: &str, number: usize) -> Self {
        let mut random =
            Rng::with_seed(family.bytes().fold(number as u64, |seed, byte| seed.rotate_left(7) ^ u64::from(byte)));
        let optimize = if random.usize(..5) == 0 { Optimize::Size } else { Optimize::Speed };
        let options = Options { optimize, threads: random.usize(1..=3), ..Options::default() };
        let (g, inputs, kernel, must_divide, on_every_isa, judges) = Default::default();
        Self { number, random, g, inputs, options, kernel, must_divide, on_every_isa, slack: None, judges }
    }

    pub fn finish(&mut self, outputs: Vec<ValueId>) -> Graph {
        let names = |stem: &str, count: usize| (0..count).map(|n| format!("{stem}{n}")).collect();
        let (input_names, output_names) = (names("in", self.inputs.len()), names("out", outputs.len()));
        std::mem::take(&mut self.g).finish(outputs, input_names, output_names, Vec::new())
    }

    /// For work so large that every thread must get a part.
    pub fn take_threads_in_turn(&mut self) {
        (self.options.threads, self.must_divide) = (1 + self.number % 3, true);
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.random.usize(range)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    pub fn size(&mut self, most: usize) -> usize {
        self.pick(&EDGES[..EDGES.partition_point(|&edge| edge <= most)])
    }

    /// Of a rank in the range, with at most so many elements.
    pub fn sizes(&mut self, ranks: RangeInclusive<usize>, mut most: usize) -> Vec<usize> {
        let mut dims = Vec::new();
        for _ in 0..self.within(ranks) {
            dims.push(self.size(most));
            most /= dims[dims.len() - 1];
        }
        self.random.shuffle(&mut dims);
        dims
    }

    pub fn arithmetic_type(&mut self) -> ElementType {
        self.pick(&[F32, F32, F32, F32, F32, F32, F64, I32, I32, I64])
    }

    pub fn any_type(&mut self) -> ElementType {
        if self.one_in(3) { F32 } else { self.pick(&ElementType::ALL) }
    }

    /// Floats are within one of zero, and integers small.
    pub fn values(&mut self, ty: ElementType, dims: &[usize]) -> Tensor {
        Tensor::from_fn(ty, dims, |_| match ty {
            Bool => self.random.bool().into(),
            _ if ty.is_float() => Scalar::from_f64(ty, self.random.f64() * 2.0 - 1.0),
            _ => Scalar::from_i128(ty, self.random.i8(-9..=9).into()),
        })
    }

    pub fn given(&mut self, tensor: Tensor) -> ValueId {
        let input = self.g.param(tensor.ty(), shape_of(tensor.dims())).unwrap();
        self.inputs.push(tensor);
        input
    }

    pub fn input(&mut self, ty: ElementType, dims: &[usize]) -> ValueId {
        let values = self.values(ty, dims);
        self.given(values)
    }

    pub fn weights(&mut self, ty: ElementType, dims: &[usize]) -> ValueId {
        let values = self.values(ty, dims);
        self.g.constant(values)
    }

    /// An input, or a transposed, sliced, reversed or broadcast view of one.
    pub fn operand(&mut self, ty: ElementType, dims: &[usize]) -> ValueId {
        if dims.is_empty() || self.one_in(3) {
            return self.input(ty, dims);
        }
        let (axis, mut stored) = (self.random.usize(..dims.len()), dims.to_vec());
        let step: isize = self.pick(&[0, 1, 1, 1, 2, -1, -2]);
        let reach = (dims[axis] - 1) * step.unsigned_abs();
        stored[axis] = if step == 0 { 1 } else { reach + 3 };
        let order = self.order(dims.len());
        let x = self.stored_in_order(ty, &stored, &order);
        match step {
            0 => self.g.broadcast(x, shape_of(dims)).unwrap(),
            _ => self.g.slice(x, axis, if step < 0 { reach + 1 } else { 1 }, dims[axis], step).unwrap(),
        }
    }

    /// Axes in their order, or shuffled.
    pub fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..rank).collect();
        if self.one_in(2) {
            self.random.shuffle(&mut order);
        }
        order
    }

    /// An input whose axes lie in memory in this order.
    pub fn stored_in_order(&mut self, ty: ElementType, dims: &[usize], order: &[usize]) -> ValueId {
        let x = self.input(ty, &order.iter().map(|&axis| dims[axis]).collect::<Vec<_>>());
        let mut back: Vec<_> = (0..order.len()).collect();
        back.sort_by_key(|&position| order[position]);
        self.g.transpose(x, &back).unwrap()
    }

    /// Some of the last axes, some of them with size one.
    pub fn broadcastable(&mut self, dims: &[usize]) -> Vec<usize> {
        let first = self.within(0..=dims.len()).min(self.within(0..=dims.len()));
        dims[first..].iter().map(|&dim| if self.one_in(3) { 1 } else { dim }).collect()
    }

    pub fn dims(&self, x: ValueId) -> Vec<usize> {
        self.g[x].extents()
    }

    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.g.op(op, inputs).unwrap()
    }

    pub fn map<const N: usize>(
        &mut self,
        inputs: [ValueId; N],
        write: impl for<'a> FnOnce([Expr<'a>; N]) -> Expr<'a>,
    ) -> ValueId {
        self.g.map(inputs, write).unwrap()
    }

    /// Nothing, or elementwise work that is light or heavy for a register tile. The result may be transposed.
    pub fn epilogue(&mut self, y: ValueId) -> ValueId {
        let (ty, dims) = (self.g[y].ty, self.dims(y));
        let bias_dims = self.broadcastable(&dims);
        let y = match self.random.usize(..5) {
            0 => y,
            1 | 2 => {
                let bias = self.weights(ty, &bias_dims);
                self.map([y, bias], |[y, bias]| (y + bias).max(-1i64))
            }
            3 if ty.is_float() => {
                let (bias, residual) = (self.input(ty, &bias_dims), self.operand(ty, &dims));
                self.map([y, bias, residual], |[y, bias, residual]| (y + bias).silu() + residual)
            }
            _ => {
                let (keep, other) = (self.input(Bool, &bias_dims), self.operand(ty, &dims));
                self.map([y, keep, other], |[y, keep, other]| keep.select(y, other) + y)
            }
        };
        let order = self.order(dims.len());
        self.g.transpose(y, &order).unwrap()
    }

    /// Puts NaNs and infinities here and there in the first input.
    pub fn spoil_first_input(&mut self) {
        let x = self.inputs[0].clone();
        if x.ty().is_float() {
            let specials =
                [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].map(|value| (self.random.usize(..x.len()), value));
            let special = |position| specials.iter().find(|special| special.0 == position);
            let value = |position| special(position).map_or(x.get(position), |&(_, v)| Scalar::from_f64(x.ty(), v));
            self.inputs[0] = Tensor::from_fn(x.ty(), x.dims(), value);
        }
    }
}
