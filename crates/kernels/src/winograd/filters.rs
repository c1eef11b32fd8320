//! Transforms filters at compile time, into the order in which the kernel streams them.

use super::transform::Transform;
use crate::pack::Panels;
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
    /// Narrow filters are stored as these panels in place of the points, and lengths count bytes.
    pub(super) narrow: Option<Panels>,
}

impl Filters {
    pub(super) fn points(&self) -> usize {
        self.transforms[0].points() * self.transforms[1].points()
    }

    /// Of one point of one block.
    pub(super) fn matrix_len(&self) -> usize {
        self.block.next_multiple_of(PANEL) * self.view.dims[1]
    }

    /// Of all points.
    pub(super) fn transformed_len(&self) -> usize {
        self.view.dims[0] / self.block * self.points() * self.matrix_len()
    }

    /// In floats.
    pub(super) fn gains_offset(&self) -> usize {
        self.narrow.as_ref().map_or(self.transformed_len(), |panels| panels.matrix_len() / size_of::<f32>())
    }

    pub(crate) fn packed_len(&self) -> usize {
        (self.gains_offset() + self.view.dims[1]) * if self.narrow.is_some() { size_of::<f32>() } else { 1 }
    }

    /// `start` is the position in `source` of the lowest weight.
    pub(crate) fn pack(&self, source: &Tensor, start: usize) -> Tensor {
        let floats = source.elements();
        let gains = self.gains(&floats[start..]);
        let Some(panels @ Panels { narrow: Some(form), .. }) = &self.narrow else {
            let mut packed = self.transform(&floats[start..]);
            packed[self.gains_offset()..].copy_from_slice(&gains);
            return Tensor::new([packed.len()], packed);
        };
        let (panels, gains) = (panels.arrange_narrow(form, source, start), Tensor::new([gains.len()], gains));
        Tensor::from_bytes(form.element(), [self.packed_len()], [&panels.bytes()[..], gains.bytes()].concat())
            .expect("bytes are elements")
    }

    /// Plain loops over slices, as below: build scripts run this unoptimised.
    fn gains(&self, source: &[f32]) -> Vec<f32> {
        let Strided { dims, strides, offset } = &self.view;
        let gain = |channel: usize| {
            let mut squares = 0.0;
            for (filter, y) in (0..dims[0] as isize).flat_map(|filter| (0..dims[2] as isize).map(move |y| (filter, y)))
            {
                let (first, mut x, mut row) =
                    (offset + filter * strides[0] + channel as isize * strides[1] + y * strides[2], 0, 0.0);
                while x < dims[3] {
                    let tap = source[(first + x as isize * strides[3]) as usize] as f64;
                    (row, x) = (row + tap * tap, x + 1);
                }
                squares += row;
            }
            (squares / (dims[0] * dims[2] * dims[3]) as f64).max(LEAST_GAIN) as f32
        };
        (0..dims[1]).map(gain).collect()
    }

    /// With room for the gains.
    fn transform(&self, source: &[f32]) -> Vec<f32> {
        let (Strided { dims, strides, offset }, matrix_len) = (&self.view, self.matrix_len());
        let [down, across] = self.transforms.map(Transform::filter);
        let mut packed = vec![0.0f32; self.packed_len()];
        let (mut row, mut points) = (vec![0.0; dims[3]], vec![0.0f64; dims[2] * across.len()]);
        let (row, half_done, width) = (&mut row[..], &mut points[..], across.len());
        for first in (0..dims[0]).filter(|filter| (filter % self.block).is_multiple_of(PANEL)) {
            let panel = first / self.block * self.points() * matrix_len + first % self.block * dims[1];
            for channel in 0..dims[1] {
                for lane in 0..PANEL.min(self.block - first % self.block) {
                    let from = offset + (first + lane) as isize * strides[0] + channel as isize * strides[1];
                    for y in 0..dims[2] {
                        for (x, tap) in row.iter_mut().enumerate() {
                            *tap = source[(from + y as isize * strides[2] + x as isize * strides[3]) as usize].into();
                        }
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
        packed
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
