//! A layer's weights and bias for an input of bytes.
//!
//! An integer product takes one scale and one zero point. What a channel of the input has beyond those goes into the
//! weights and the bias. That equalizes neighbouring layers, whatever activation lies between them.

use super::ranges::Steps;
use modelc_eval::{round_filters, round_to_levels};
use modelc_ir::{Graph, Levels, Narrow, Node, Op, Tensor, WindowAxis};
use std::ops::Range;

/// Which weights of a product lead from which channel to which.
#[derive(Clone, Copy)]
pub(super) struct Wiring {
    pub outputs: usize,
    /// How many channels each output reads.
    pub fan_in: usize,
    pub taps: usize,
    /// None for a matrix, whose rows are the inputs.
    groups: Option<usize>,
}

impl Wiring {
    pub fn of(product: &Node, dims: &[usize]) -> Self {
        match product.op {
            Op::Conv { groups, .. } => {
                Self { outputs: dims[0], fan_in: dims[1], taps: dims[2..].iter().product(), groups: Some(groups) }
            }
            _ => Self { outputs: dims[1], fan_in: dims[0], taps: 1, groups: None },
        }
    }

    pub fn first_input(&self, output: usize) -> usize {
        output / (self.outputs / self.groups.unwrap_or(1)) * self.fan_in
    }

    /// The positions of the weights from an output's `n`th input to it.
    #[inline(always)]
    pub fn between(&self, output: usize, n: usize) -> Range<usize> {
        let start =
            if self.groups.is_some() { (output * self.fan_in + n) * self.taps } else { n * self.outputs + output };
        start..start + self.taps
    }

    /// Visits each weight's position, output and input, in the order of memory.
    pub fn each(&self, mut visit: impl FnMut(usize, usize, usize)) {
        let (is_matrix, mut at) = (self.groups.is_none(), 0);
        let (rows, columns) = if is_matrix { (self.fan_in, self.outputs) } else { (self.outputs, self.fan_in) };
        for row in 0..rows {
            let (first, mut column, mut tap) = (self.first_input(row), 0, 0);
            while column < columns {
                if is_matrix {
                    visit(at, column, row)
                } else {
                    visit(at, row, first + column)
                }
                (column, tap) = if tap + 1 == self.taps { (column + 1, 0) } else { (column, tap + 1) };
                at += 1;
            }
        }
    }
}

pub(super) struct Rounded {
    pub weights: Levels,
    /// What the product takes all of the input's bytes to have.
    pub input: Steps,
    /// To add to the bias of each output.
    pub correction: Vec<f64>,
}

/// With the `means` of the input's channels, the bias also makes up for the mean error of rounding the weights.
/// None if a weight is not finite.
pub(super) fn round(graph: &Graph, product: &Node, steps: &Steps, means: Option<&[f64]>) -> Option<Rounded> {
    let given = graph[product.inputs[1]].constant.as_ref()?;
    let (wiring, mut values) = (Wiring::of(product, given.dims()), given.to_vec::<f32>());
    let channels = 0..wiring.fan_in * wiring.groups.unwrap_or(1);
    let scale = steps.scales.iter().copied().fold(0.0, f32::max);
    let zero = if let [zero] = steps.zeros[..] { zero } else { 0.0 };
    let factors: Vec<_> = channels.clone().map(|channel| steps.scale(channel) / scale).collect();
    wiring.each(|at, _, input| values[at] *= factors[input]);
    let scaled = Tensor::new(given.dims(), values);
    let rounded =
        if product.op == Op::MatMul { round_to_levels(&scaled, 8, 0..1, usize::MAX) } else { round_filters(&scaled) }?;
    let Some(Narrow::Levels(weights)) = rounded.narrow() else { return None };

    let unpadded = unpadded_share(graph, product);
    let mean = |channel: usize| means.map_or(0.0, |means| means[channel] * unpadded / f64::from(factors[channel]));
    let means: Vec<_> = channels.clone().map(mean).collect();
    let offsets: Vec<_> = channels.map(|channel| f64::from(steps.zero(channel) - zero) * f64::from(scale)).collect();
    let (exact, near, mut correction) =
        (scaled.elements::<f32>(), rounded.elements::<f32>(), vec![0.0; wiring.outputs]);
    let (exact, near) = (&exact[..], &near[..]);
    wiring.each(|at, output, input| {
        correction[output] += (exact[at] - near[at]) as f64 * means[input] - near[at] as f64 * offsets[input];
    });
    Some(Rounded { weights: weights.clone(), input: Steps { scales: vec![scale], zeros: vec![zero] }, correction })
}

/// How many of the taps read the input, and not its padding.
fn unpadded_share(graph: &Graph, product: &Node) -> f64 {
    let Op::Conv { window, .. } = &product.op else { return 1.0 };
    let (x, y) = (graph[product.inputs[0]].extents(), graph[product.outputs[0]].extents());
    let inside = |(axis, window): (usize, &WindowAxis)| {
        let taps =
            (0..y[axis]).flat_map(|at| (0..window.size).map(move |tap| at * window.stride + tap * window.dilation));
        taps.filter(|at| (window.before..window.before + x[axis]).contains(at)).count() as f64
            / (y[axis] * window.size).max(1) as f64
    };
    (2..).zip(window).map(inside).product()
}
