//! Writes test graphs briefly, with seeded weights.

use modelc_ir::{
    Block, Builder, ElementType, Expr, Graph, Loop, Op, Origin, Reduction, Scalar, Tensor, Trips, ValueId, WindowAxis,
    shape_of,
};

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % end
    }

    /// Floats lie between -2 and 2, and integers between -3 and 9.
    pub fn tensor(&mut self, ty: ElementType, dims: &[usize]) -> Tensor {
        Tensor::from_fn(ty, dims, |_| match ty.is_float() {
            true => Scalar::from_f64(ty, self.below(4001) as f64 / 1000.0 - 2.0),
            false => Scalar::from_i128(ty, self.below(13) as i128 - 3),
        })
    }
}

pub struct Net {
    pub builder: Builder,
    pub random: Random,
    inputs: Vec<String>,
}

impl Net {
    pub fn graph(build: impl FnOnce(&mut Net) -> Vec<ValueId>) -> Graph {
        let mut net = Net { builder: Builder::default(), random: Random(7), inputs: Vec::new() };
        let outputs = build(&mut net);
        let names = (0..outputs.len()).map(|number| format!("y{number}")).collect();
        net.builder.finish(outputs, net.inputs, names, Vec::new())
    }

    /// Names the nodes that follow.
    pub fn layer(&mut self, name: &str) -> &mut Self {
        self.builder.origin = Origin::of(name);
        self
    }

    pub fn dims(&self, x: ValueId) -> Vec<usize> {
        self.builder[x].extents()
    }

    pub fn typed_input(&mut self, ty: ElementType, dims: &[usize]) -> ValueId {
        self.inputs.push(format!("x{}", self.inputs.len()));
        self.builder.param(ty, shape_of(dims)).unwrap()
    }

    pub fn input(&mut self, dims: &[usize]) -> ValueId {
        self.typed_input(ElementType::F32, dims)
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.builder.constant(tensor)
    }

    pub fn weights(&mut self, dims: &[usize]) -> ValueId {
        self.builder.constant(self.random.tensor(ElementType::F32, dims))
    }

    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.builder.op(op, inputs).unwrap()
    }

    pub fn map<const N: usize>(&mut self, inputs: [ValueId; N], write: fn([Expr; N]) -> Expr) -> ValueId {
        self.builder.map(inputs, write).unwrap()
    }

    pub fn add(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.map([a, b], |[a, b]| a + b)
    }

    pub fn mul(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.map([a, b], |[a, b]| a * b)
    }

    pub fn relu(&mut self, x: ValueId) -> ValueId {
        self.map([x], |[x]| x.max(0.0))
    }

    pub fn biased(&mut self, x: ValueId, dims: &[usize]) -> ValueId {
        let bias = self.weights(dims);
        self.add(x, bias)
    }

    pub fn scaled(&mut self, x: ValueId, dims: &[usize]) -> ValueId {
        let scale = self.weights(dims);
        self.mul(x, scale)
    }

    pub fn batch_norm(&mut self, x: ValueId) -> ValueId {
        let [mean, variance, scale, shift] = [(); 4].map(|()| self.weights(&[self.dims(x)[1], 1, 1]));
        self.map([x, mean, variance, scale, shift], |[x, m, v, s, b]| (x - m) / (v.abs() + 0.1).sqrt() * s + b)
    }

    pub fn reshape(&mut self, x: ValueId, dims: &[usize]) -> ValueId {
        self.op(Op::Reshape { shape: shape_of(dims) }, &[x])
    }

    pub fn broadcast(&mut self, x: ValueId, dims: &[usize]) -> ValueId {
        self.op(Op::Broadcast { shape: shape_of(dims) }, &[x])
    }

    pub fn transpose(&mut self, x: ValueId, axes: &[usize]) -> ValueId {
        self.op(Op::Transpose { axes: axes.to_vec() }, &[x])
    }

    pub fn slice(&mut self, x: ValueId, axis: usize, start: usize, len: usize, step: isize) -> ValueId {
        self.builder.slice(x, axis, start, len, step).unwrap()
    }

    pub fn pad(&mut self, x: ValueId, pads: &[usize], value: f32) -> ValueId {
        let value = self.builder.scalar(value);
        self.op(Op::Pad { before: pads.to_vec(), after: pads.to_vec() }, &[x, value])
    }

    pub fn gather(&mut self, x: ValueId, axis: usize, indices: &[i64]) -> ValueId {
        let indices = self.constant(Tensor::new([indices.len()], indices.to_vec()));
        self.op(Op::Gather { axis }, &[x, indices])
    }

    pub fn reduce(&mut self, x: ValueId, reduction: Reduction, axes: &[usize]) -> ValueId {
        self.builder.reduce(x, reduction, axes).unwrap()
    }

    pub fn mean(&mut self, x: ValueId, axes: &[usize]) -> ValueId {
        let count = self.builder.scalar(axes.iter().map(|&axis| self.dims(x)[axis] as f32).product::<f32>());
        let sum = self.reduce(x, Reduction::Sum, axes);
        self.map([sum, count], |[sum, count]| sum / count)
    }

    pub fn matmul(&mut self, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::MatMul, &[a, b])
    }

    pub fn dense(&mut self, x: ValueId, columns: usize) -> ValueId {
        let weights = self.weights(&[*self.dims(x).last().unwrap(), columns]);
        self.matmul(x, weights)
    }

    /// A 2-D convolution without padding.
    pub fn conv_with(&mut self, x: ValueId, weights: ValueId, stride: usize) -> ValueId {
        let dims = self.dims(weights);
        let window = dims[2..].iter().map(|&size| WindowAxis { size, stride, ..WindowAxis::POINT }).collect();
        self.op(Op::Conv { window, groups: self.dims(x)[1] / dims[1] }, &[x, weights])
    }

    pub fn conv(&mut self, x: ValueId, filters: usize, size: usize) -> ValueId {
        let weights = self.weights(&[filters, self.dims(x)[1], size, size]);
        self.conv_with(x, weights, 1)
    }

    pub fn depthwise(&mut self, x: ValueId, size: usize) -> ValueId {
        let weights = self.weights(&[self.dims(x)[1], 1, size, size]);
        self.conv_with(x, weights, 1)
    }

    pub fn pool(&mut self, x: ValueId, reduction: Reduction, size: usize) -> ValueId {
        self.op(Op::Pool { reduction, window: vec![WindowAxis { size, ..WindowAxis::POINT }; 2] }, &[x])
    }

    /// A convolution's output of `[1, 8, 4, 4]`.
    pub fn features(&mut self) -> ValueId {
        let image = self.input(&[1, 3, 6, 6]);
        self.conv(image, 8, 3)
    }

    pub fn depth_to_space(&mut self, x: ValueId) -> ValueId {
        let [n, c, h, w] = self.dims(x)[..] else { panic!("not an image") };
        let blocks = self.reshape(x, &[n, 2, 2, c / 4, h, w]);
        let spread = self.transpose(blocks, &[0, 3, 4, 1, 5, 2]);
        self.reshape(spread, &[n, c / 4, 2 * h, 2 * w])
    }

    pub fn upsample(&mut self, x: ValueId) -> ValueId {
        let [n, c, h, w] = self.dims(x)[..] else { panic!("not an image") };
        let pixels = self.reshape(x, &[n, c, h, 1, w, 1]);
        let repeated = self.broadcast(pixels, &[n, c, h, 2, w, 2]);
        self.reshape(repeated, &[n, c, 2 * h, 2 * w])
    }

    fn block(&mut self, build: impl FnOnce(&mut Net) -> Vec<ValueId>) -> Block {
        self.builder.open_block();
        let results = build(self);
        self.builder.close_block(results)
    }

    /// `branch` builds the results for each value of the condition.
    pub fn choose(&mut self, condition: ValueId, branch: impl Fn(&mut Net, bool) -> Vec<ValueId>) -> Vec<ValueId> {
        let blocks = [true, false].map(|taken| self.block(|net| branch(net, taken)));
        self.builder.node(Op::If, &[condition], None, blocks.into()).unwrap()
    }

    /// A loop over the rows of `rows` that carries one tensor. Gives its last value, and the stack of all.
    pub fn scan(
        &mut self,
        first: ValueId,
        rows: ValueId,
        step: impl FnOnce(&mut Net, ValueId, ValueId) -> ValueId,
    ) -> Vec<ValueId> {
        let (carried_dims, dims) = (self.dims(first), self.dims(rows));
        let body = self.block(|net| {
            net.builder.param(ElementType::I64, Vec::new()).unwrap();
            let carried = net.builder.param(ElementType::F32, shape_of(&carried_dims)).unwrap();
            let row = net.builder.param(ElementType::F32, shape_of(&dims[1..])).unwrap();
            vec![step(net, carried, row); 2]
        });
        let spec = Loop { trips: Trips::Fixed(dims[0]), carried: 1, conditional: false };
        self.builder.node(Op::Loop(spec), &[first, rows], None, vec![body]).unwrap()
    }
}

/// Writes a case's graph as a list of steps: `steps!(n: x = input(&[4]), y = relu(x) => y)`.
macro_rules! steps {
    ($net:ident: $($name:ident = $method:ident($($argument:expr),*)),* => $($output:expr),+) => {
        |$net: &mut $crate::net::Net| {
            $(let $name = $net.$method($($argument),*);)*
            vec![$($output),+]
        }
    };
}
pub(crate) use steps;
