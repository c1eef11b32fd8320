//! Turns a product of a quantized tensor and quantized constant weights into an integer product.
//!
//! With zero points `a` and `b`, the sum of `(x - a) * (w - b)` is that of `x * w`, less `a` times the sum of `w`, less
//! `b` times the sum of `x - a`. Padding holds `a`. Unsigned bytes and their zero points first lose 128.

use super::quantized::{Quantized, is_zero};
use crate::rewrite::{Elementwise, Rewriter, aligned};
use modelc_ir::ElementType::{F32, I8, I16, I32, U8};
use modelc_ir::{Node, Op, Strided, Tensor, ValueId};
use modelc_kernels::Extremes;

/// So many products of bytes fit 32 bits. Floats would not wrap beyond.
const MAX_FLOAT_DEPTH: usize = 1 << 15;

/// A product, and where its weights have their output channels.
struct Product<'a> {
    node: &'a Node,
    weights: Tensor,
    channel_axis: usize,
    /// The dims of a list with an entry for each channel of the result.
    per_channel: Vec<usize>,
}

pub(super) fn narrow(g: &mut Rewriter, node: &Node) -> Option<ValueId> {
    let (Op::Conv { .. } | Op::MatMul, &[x, w]) = (&node.op, &node.inputs[..]) else { return None };
    let result = g.result(node);
    if g[x].ty.bytes() < 4 || [x, w].iter().any(|&operand| g[operand].elements() == 0) {
        return None;
    }
    let (x, w) = (Quantized::behind(g, x)?, Quantized::behind(g, w)?);
    let product = Product::of(g, node, &x, &w)?;
    let ((q, zero), (weights, weight_zero)) = (signed(g, &x)?, signed(g, &w)?);
    let (weights, weight_zero) = product.recentred(g, weights, weight_zero).unwrap_or((weights, weight_zero));
    let sums = product.multiply(g, q, weights, zero)?;
    let totals = product.weight_totals(g, weights)?;
    let wide = g[sums].ty;
    let for_zero = g.map_operands(&Elementwise::write(|scope| {
        Some(-g.read(scope, zero).cast(wide) * g.read(scope, totals).cast(wide))
    })?)?;
    let mut work = Elementwise::write(|scope| Some(g.read(scope, sums) + g.read(scope, for_zero)))?;
    if g[for_zero].constant.is_none() {
        // A zero point for each row would make a whole tensor of it.
        work = Elementwise::write(|scope| {
            Some(g.read(scope, sums) - g.read(scope, zero).cast(wide) * g.read(scope, totals).cast(wide))
        })?;
    }
    let mut y = g.map(&work, &result.shape)?;
    g[weight_zero].constant.as_ref()?;
    if !is_zero(g, weight_zero) {
        let ones = product.ones(g);
        let (inputs, weight_zero) = (product.multiply(g, q, ones, zero)?, product.by_channel(g, weight_zero)?);
        let work = Elementwise::write(|scope| {
            let centred = g.read(scope, inputs) - g.read(scope, zero).cast(wide) * product.depth() as i64;
            Some(g.read(scope, y) - centred * g.read(scope, weight_zero).cast(wide))
        })?;
        y = g.map(&work, &result.shape)?;
    }
    let one = g.constant(Tensor::scalar(1f32));
    let (x_scale, w_scale) = (x.scale.unwrap_or(one), product.by_channel(g, w.scale.unwrap_or(one))?);
    let scale = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, x_scale) * g.read(scope, w_scale)))?)?;
    let work = Elementwise::write(|scope| {
        let y = g.read(scope, y).cast(result.ty);
        Some(if result.ty == F32 { y * g.read(scope, scale) } else { y })
    })?;
    g.map(&work, &result.shape)
}

/// The integers as a signed type, and their zero point to match.
pub(super) fn signed(g: &mut Rewriter, &Quantized { q, zero, .. }: &Quantized) -> Option<(ValueId, ValueId)> {
    let zero = zero.unwrap_or_else(|| g.constant(Tensor::scalar(0i32)));
    if g[q].ty != U8 {
        return Some((q, zero));
    }
    let zero = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, zero) - 128))?)?;
    let q = match g[q].constant.clone() {
        Some(given) => {
            let flipped: Vec<u8> = given.bytes().iter().map(|byte| byte ^ 0x80).collect();
            g.constant_like(q, Tensor::from_bytes(I8, given.dims(), flipped).ok()?.derived("signed", [&given]))
        }
        None => g.map_operands(&Elementwise::write(|scope| Some((g.read(scope, q).cast(I32) - 128).cast(I8)))?)?,
    };
    Some((q, zero))
}

impl<'a> Product<'a> {
    /// None unless the kernels take it, and no zero point or scale changes within a sum.
    fn of(g: &Rewriter, node: &'a Node, x: &Quantized, w: &Quantized) -> Option<Self> {
        let (weights, result) = (g[w.q].constant.clone().filter(|weights| weights.ty() != I16)?, g.result(node));
        let (channel_axis, trailing) = match (&node.op, weights.dims().len()) {
            (Op::MatMul, 2) => (1, 0),
            (Op::Conv { .. }, rank @ (3 | 4)) => (0, rank - 2),
            _ => return None,
        };
        let only_along = |parameter: &ValueId, rank: usize, axis: &dyn Fn(usize) -> bool| {
            let dims = g.dims(*parameter).map(|dims| aligned(&dims, rank));
            dims.is_some_and(|dims| dims.iter().enumerate().all(|(own, &dim)| dim == 1 || axis(own)))
        };
        let (rank, weight_rank) = (g[x.q].rank(), weights.dims().len());
        let x_fits = x
            .zero
            .iter()
            .chain(&x.scale)
            .all(|of| only_along(of, rank, &|axis| node.op == Op::MatMul && axis + 1 < rank));
        let w_fits = w.zero.iter().chain(&w.scale).all(|of| only_along(of, weight_rank, &|axis| axis == channel_axis));
        let per_channel = [vec![weights.dims()[channel_axis]], vec![1; trailing]].concat();
        let product = Self { node, weights, channel_axis, per_channel };
        let is_exact = result.ty.bytes() <= g[x.q].ty.bytes() * 4
            && (result.ty != F32 || g[x.q].ty != I16 && product.depth() <= MAX_FLOAT_DEPTH);
        (x_fits && w_fits && is_exact).then_some(product)
    }

    fn depth(&self) -> usize {
        self.weights.len() / self.per_channel[0]
    }

    fn multiply(&self, g: &mut Rewriter, q: ValueId, weights: ValueId, zero: ValueId) -> Option<ValueId> {
        if self.node.op == Op::MatMul || is_zero(g, zero) {
            return g.op(self.node.op.clone(), &[q, weights]);
        }
        let padding = g.map_operands(&Elementwise::write(|scope| Some(g.read(scope, zero).cast(g[q].ty)))?)?;
        let padding = g.reshape_to(padding, &[])?;
        g.op(self.node.op.clone(), &[q, weights, padding])
    }

    /// Weights that do not fill their bytes, and their zero points, less the same amount. Small weights multiply quicker,
    /// and zero points of zero spare a second product.
    fn recentred(&self, g: &mut Rewriter, weights: ValueId, zero: ValueId) -> Option<(ValueId, ValueId)> {
        let [given, zeros] = [weights, zero].map(|id| g[id].constant.clone().filter(|tensor| !tensor.is_trained()));
        let (given, zeros, channels) = (given?, zeros.filter(|_| !is_zero(g, zero))?, self.per_channel[0]);
        let zeros = Vec::from_iter((0..channels).map(|channel| zeros.get(channel % zeros.len()).to_i128() as i32));
        let all =
            Vec::from_iter(Extremes::of_channels(given.bytes(), &Strided::row_major(given.dims()), self.channel_axis));
        let middles = Vec::from_iter(all.iter().map(Extremes::middle));
        let suit = |centres: &[i32], test: fn(&Extremes, i32) -> bool| {
            all.iter().zip(centres).all(|(channel, &centre)| test(channel, centre))
        };
        let small = [&zeros, &middles].into_iter().find(|centres| suit(centres, Extremes::are_small_around));
        let centres = &small.or_else(|| suit(&zeros, Extremes::fit_around).then_some(&zeros))?[..];
        let (mut bytes, run) = (given.bytes().to_vec(), self.run());
        let (moved, mut n) = (&mut bytes[..], 0);
        while n < moved.len() {
            (moved[n], n) = (moved[n].wrapping_sub(centres[n / run % channels] as u8), n + 1);
        }
        let rest = Vec::from_iter(zeros.iter().zip(centres).map(|(zero, centre)| zero - centre));
        let weights = g.constant_like(weights, Tensor::from_bytes(I8, given.dims(), bytes).ok()?);
        Some((weights, g.constant(Tensor::new([channels], rest))))
    }

    /// How many neighbouring weights belong to one channel.
    fn run(&self) -> usize {
        if self.channel_axis == 0 { self.depth() } else { 1 }
    }

    /// A parameter of the weights, as it applies to the result.
    fn by_channel(&self, g: &mut Rewriter, parameter: ValueId) -> Option<ValueId> {
        g.reshape_to(parameter, if g[parameter].elements() == 1 { &[] } else { &self.per_channel })
    }

    /// Weights that sum the inputs: for all channels at once, unless groups read different ones.
    fn ones(&self, g: &mut Rewriter) -> ValueId {
        let mut dims = self.weights.dims().to_vec();
        if !matches!(self.node.op, Op::Conv { groups: 2.., .. }) {
            dims[self.channel_axis] = 1;
        }
        g.constant(Tensor::new(&dims[..], vec![1i8; dims.iter().product()]))
    }

    /// The sum of each channel's weights, by a plain loop: build scripts run this unoptimised.
    fn weight_totals(&self, g: &mut Rewriter, weights: ValueId) -> Option<ValueId> {
        let (weights, channels) = (g[weights].constant.clone()?, self.per_channel[0]);
        let (bytes, run) = (&weights.bytes()[..], self.run());
        let mut totals = vec![0i32; channels];
        let (sums, len, mut n) = (&mut totals[..], bytes.len(), 0);
        while n < len {
            sums[n / run % channels] = sums[n / run % channels].wrapping_add(bytes[n] as i8 as i32);
            n += 1;
        }
        Some(g.constant(Tensor::new(&self.per_channel[..], totals).derived(("totals", self.channel_axis), [&weights])))
    }
}
