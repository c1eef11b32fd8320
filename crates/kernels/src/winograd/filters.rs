//! Transforms filters at compile time, into the order in which the kernel streams them.

use super::transform::Transform;
use modelc_ir::{Strided, Tensor};
use modelc_loops::PANEL;

/// Keeps the products of gains and energies from being subnormal, which is slow.
const LEAST_GAIN: f64 = 1e-12;

/// Filters `[m, c, rows, columns]`, to be stored as `[block of m][point][panel][c][16]`, and then each channel's
/// *gain*: the mean square of its weights.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filters {
    pub(super) view: Strided,
    pub(super) transforms: [Transform; 2],
    /// Output channels whose points are all multiplied before any is transformed back. It divides their count.
    pub(super) block: usize,
}

impl Filters {
    pub(super) fn points(&self) -> usize {
        self.transforms[0].points() * self.transforms[1].points()
    }

    /// Of one point of one block.
    pub(super) fn matrix_len(&self) -> usize {
        self.block.next_multiple_of(PANEL) * self.view.dims[1]
    }

    pub(super) fn gains_offset(&self) -> usize {
        self.view.dims[0] / self.block * self.points() * self.matrix_len()
    }

    pub(crate) fn packed_len(&self) -> usize {
        self.gains_offset() + self.view.dims[1]
    }

    /// Plain loops over slices: build scripts run this unoptimised.
    pub(crate) fn transform(&self, source: &[f32]) -> Tensor {
        let (Strided { dims, strides, offset }, matrix_len) = (&self.view, self.matrix_len());
        let [down, across] = self.transforms.map(Transform::filter);
        let (mut packed, mut squares) = (vec![0.0f32; self.packed_len()], vec![0.0f64; dims[1]]);
        let (mut row, mut points) = (vec![0.0; dims[3]], vec![0.0f64; dims[2] * across.len()]);
        let (row, half_done, width) = (&mut row[..], &mut points[..], across.len());
        for first in (0..dims[0]).filter(|filter| (filter % self.block).is_multiple_of(PANEL)) {
            let panel = first / self.block * self.points() * matrix_len + first % self.block * dims[1];
            for (channel, squares) in squares.iter_mut().enumerate() {
                for lane in 0..PANEL.min(self.block - first % self.block) {
                    let from = offset + (first + lane) as isize * strides[0] + channel as isize * strides[1];
                    for y in 0..dims[2] {
                        for (x, tap) in row.iter_mut().enumerate() {
                            *tap = source[(from + y as isize * strides[2] + x as isize * strides[3]) as usize].into();
                        }
                        *squares += dot(row, row, 1);
                        for (j, weights) in across.iter().enumerate() {
                            half_done[y * width + j] = dot(weights, row, 1);
                        }
                    }
                    let mut to = panel + channel * PANEL + lane;
                    for weights in &down {
                        for j in 0..width {
                            packed[to] = dot(weights, &half_done[j..], width) as f32;
                            to += matrix_len;
                        }
                    }
                }
            }
        }
        for (gain, sum) in packed[self.gains_offset()..].iter_mut().zip(squares) {
            *gain = (sum / (dims[0] * dims[2] * dims[3]) as f64).max(LEAST_GAIN) as f32;
        }
        Tensor::new([packed.len()], packed)
    }
}

fn dot(weights: &[f64], values: &[f64], stride: usize) -> f64 {
    let (mut sum, mut n) = (0.0, 0);
    while n < weights.len() {
        sum += weights[n] * values[n * stride];
        n += 1;
    }
    sum
}
