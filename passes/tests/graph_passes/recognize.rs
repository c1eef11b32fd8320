//! The spellings that `recognize` knows, and look-alikes that mean something else.

use crate::harness::{check, snapshot};
use crate::net::{Net, steps};
use modelc_ir::Reduction::{Max, Sum};
use modelc_ir::ValueId;
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

const PASS: &str = "recognize";

#[test]
fn activations() {
    check(
        PASS,
        &[
            (
                "map{gelu($0)}",
                steps!(n:
            x = input(&[9]), e = map([x], |[x]| (x / SQRT_2).erf() + 1.0), y = mul(x, e) => n.map([y], |[y]| y * 0.5)),
            ),
            (
                "map{gelu($0)}",
                steps!(n: x = input(&[9]) => n.map([x], |[x]| 0.5 * x * (1.0 + (x * FRAC_1_SQRT_2).erf()))),
            ),
            (
                "map{gelu($0) * $1}",
                steps!(n:
            x = input(&[9]), y = input(&[9]) => n.map([x, y], |[x, y]| x * y * ((x / SQRT_2).erf() * 0.5 + 0.5))),
            ),
            (
                "map{($0 * (erf($0 * 0.7) + 1.0)) * 0.5}",
                steps!(n: x = input(&[9]) => n.map([x], |[x]| x * ((x * 0.7).erf() + 1.0) * 0.5)),
            ),
            ("map{silu($0)}", steps!(n: x = input(&[9]), s = map([x], |[x]| x.sigmoid()) => n.mul(s, x))),
            ("map{silu($0)}", steps!(n: x = input(&[9]) => n.map([x], |[x]| x / (1.0 + (-x).exp())))),
            ("map map", steps!(n: x = input(&[9]), y = input(&[9]), s = map([x], |[x]| x.sigmoid()) => n.mul(s, y))),
            // The gate runs along the other axis.
            (
                "map reshape map",
                steps!(n:
            x = input(&[9]), s = map([x], |[x]| x.sigmoid()), column = reshape(s, &[9, 1]) => n.mul(column, x)),
            ),
        ],
    );
}

/// The mean, the input less its mean, and the variance.
fn moments(n: &mut Net, x: ValueId, mean_axes: &[usize], axes: &[usize]) -> [ValueId; 3] {
    let mean = n.mean(x, mean_axes);
    let centred = n.map([x, mean], |[x, mean]| x - mean);
    let squares = n.map([centred], |[centred]| centred.pow(2.0));
    [mean, centred, n.mean(squares, axes)]
}

fn torch_norm(n: &mut Net, mean_axes: &[usize], axes: &[usize]) -> Vec<ValueId> {
    let x = n.input(&[4, 4, 4]);
    let [_, centred, variance] = moments(n, x, mean_axes, axes);
    let deviation = n.map([variance], |[variance]| (variance + 1e-5).sqrt());
    vec![n.map([centred, deviation], |[centred, deviation]| centred / deviation)]
}

fn keras_norm(n: &mut Net) -> Vec<ValueId> {
    let (x, gamma, beta) = (n.input(&[3, 8]), n.weights(&[8]), n.weights(&[8]));
    let [mean, _, variance] = moments(n, x, &[1], &[1]);
    let scale = n.map([variance, gamma], |[variance, gamma]| 1.0 / (variance + 1e-3).sqrt() * gamma);
    let shift = n.map([beta, mean, scale], |[beta, mean, scale]| beta - mean * scale);
    vec![n.map([x, scale, shift], |[x, scale, shift]| x * scale + shift)]
}

/// The statistics drop their axis, and come back as `dims`.
fn jax_norm(n: &mut Net, dims: &[usize]) -> Vec<ValueId> {
    let (x, gamma) = (n.input(&[4, 4]), n.weights(&[4]));
    let squares = n.mul(x, x);
    let [mean, mean_square] = [x, squares].map(|of| {
        let sum = n.reduce(of, Sum, &[1]);
        let sum = n.reshape(sum, &[4]);
        n.map([sum], |[sum]| sum * 0.25)
    });
    let variance = n.map([mean_square, mean], |[square, mean]| (square - mean * mean).max(0.0));
    let [mean, variance] = [mean, variance].map(|statistic| n.reshape(statistic, dims));
    vec![n.map([x, mean, variance, gamma], |[x, mean, variance, gamma]| {
        (x - mean) * ((variance + 1e-6).pow(-0.5) * gamma)
    })]
}

#[test]
fn normalizations() {
    check(
        PASS,
        &[
            ("layer_norm{axis 2 epsilon 1e-5}", |n| torch_norm(n, &[2], &[2])),
            ("layer_norm{axis 0 epsilon 1e-5}", |n| torch_norm(n, &[0], &[0])),
            ("reshape layer_norm reshape", |n| torch_norm(n, &[1, 2], &[1, 2])),
            ("reduce map map rms_norm", |n| torch_norm(n, &[1], &[2])),
            ("reduce map map map reduce map map map", |n| torch_norm(n, &[0, 2], &[0, 2])),
            ("layer_norm map map", keras_norm),
            ("layer_norm map", |n| jax_norm(n, &[4, 1])),
            ("map reduce reshape map reduce reshape map map reshape reshape map", |n| jax_norm(n, &[1, 4])),
            (
                "map rms_norm",
                steps!(n:
            a = input(&[3, 8]), x = scaled(a, &[8]), squares = mul(x, x), mean = mean(squares, &[1])
            => n.map([x, mean], |[x, mean]| x * (1.0 / (mean + 1e-6).sqrt()))),
            ),
            // A sum is no mean.
            (
                "map reduce map",
                steps!(n:
            x = input(&[3, 8]), squares = mul(x, x), sum = reduce(squares, Sum, &[1])
            => n.map([x, sum], |[x, sum]| x / (sum + 1e-6).sqrt())),
            ),
        ],
    );
}

fn softmax(n: &mut Net, max_axis: usize, sum_axis: usize) -> Vec<ValueId> {
    let x = n.input(&[4, 4]);
    let greatest = n.reduce(x, Max, &[max_axis]);
    let exp = n.map([x, greatest], |[x, greatest]| (x - greatest.max(f64::NEG_INFINITY)).exp());
    let sum = n.reduce(exp, Sum, &[sum_axis]);
    vec![n.map([exp, sum], |[exp, sum]| exp / sum)]
}

#[test]
fn softmaxes() {
    check(PASS, &[("softmax{axis 0}", |n| softmax(n, 0, 0)), ("reduce map reduce map", |n| softmax(n, 0, 1))]);
}

#[test]
fn shown() {
    snapshot(PASS, |n| {
        let y = torch_norm(n.layer("norm"), &[2], &[2])[0];
        let gate = n.layer("gelu").map([y], |[y]| (y / SQRT_2).erf() + 1.0);
        vec![n.map([y, gate], |[y, gate]| y * gate * 0.5)]
    });
}
