//! Rounding the weights moves each result by their errors times the mean input. The bias moves it back.

use modelc_ir::{Graph, Node, Op, Tensor, WindowAxis};

/// `weights` are as given and as rounded, and `means` has one for each channel of the input.
pub(super) fn correct_bias(graph: &Graph, product: &Node, weights: [&Tensor; 2], means: &[f64], bias: &mut [f32]) {
    let ([given, rounded], dims, channels) = (weights.map(Tensor::to_vec::<f32>), weights[0].dims(), bias.len());
    let errors = |range: std::ops::Range<usize>| given[range.clone()].iter().zip(&rounded[range]).map(|(a, b)| a - b);
    let Op::Conv { window, groups } = &product.op else {
        for (row, &mean) in means.iter().enumerate().take(dims[0]) {
            bias.iter_mut()
                .zip(errors(row * channels..(row + 1) * channels))
                .for_each(|(b, error)| *b += error * mean as f32);
        }
        return;
    };
    let (x, y) = (graph[product.inputs[0]].extents(), graph[product.outputs[0]].extents());
    let inside = |(axis, window): (usize, &WindowAxis)| {
        let taps =
            (0..y[axis]).flat_map(|at| (0..window.size).map(move |tap| at * window.stride + tap * window.dilation));
        taps.filter(|at| (window.before..window.before + x[axis]).contains(at)).count() as f32
            / (y[axis] * window.size) as f32
    };
    let (unpadded, taps): (f32, usize) = ((2..).zip(window).map(inside).product(), dims[2..].iter().product());
    for (filter, bias) in bias.iter_mut().enumerate() {
        let own_means = means.iter().skip(filter / (channels / groups) * dims[1]).take(dims[1]);
        for (first, &mean) in (filter * dims[1] * taps..).step_by(taps).zip(own_means) {
            *bias += errors(first..first + taps).sum::<f32>() * mean as f32 * unpadded;
        }
    }
}
