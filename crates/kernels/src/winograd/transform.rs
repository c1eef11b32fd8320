//! The Toom-Cook matrices along one axis, and straight-line code that applies them.

use modelc_loops::{Builder, Expr};

/// Points in pairs of opposite sign, so that their rows share work. These keep rounding errors low.
const PAIRS: [&[f64]; 6] =
    [&[], &[1.0], &[0.625, 1.5], &[0.5, 1.0, 2.0], &[0.375, 0.875, 1.25, 2.25], &[0.375, 0.75, 1.0, 1.375, 2.5]];
/// Along a signal, where they round about as much as 7 by 7 do in an image.
pub(super) const MOST_POINTS: usize = 12;
/// The recovery of a longer filter's taps would round too much.
pub(super) const MOST_TAPS: usize = 7;

pub(super) type Matrix = Vec<Vec<f64>>;

/// `outputs` results of a filter of `taps` taps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Transform {
    pub outputs: usize,
    pub taps: usize,
}

impl Transform {
    /// As many as the inputs that a tile reads. The last is the point at infinity.
    pub fn points(self) -> usize {
        self.outputs + self.taps - 1
    }

    fn finite_points(self) -> Vec<f64> {
        let count = self.points() - 1;
        let zero = (count % 2 == 1).then_some(0.0);
        zero.into_iter().chain(PAIRS[count / 2].iter().flat_map(|&point| [point, -point])).collect()
    }

    fn others(self, row: usize) -> Vec<f64> {
        self.finite_points()
            .into_iter()
            .enumerate()
            .filter(|(other, _)| *other != row)
            .map(|(_, point)| point)
            .collect()
    }

    /// Each row holds the coefficients of the polynomial that is zero at the other points.
    pub fn input(self) -> Matrix {
        let row = |row: usize| {
            let mut coefficients = vec![0.0; self.points()];
            coefficients[0] = 1.0;
            for root in self.others(row) {
                for power in (0..self.points()).rev() {
                    coefficients[power] =
                        if power > 0 { coefficients[power - 1] } else { 0.0 } - root * coefficients[power];
                }
            }
            coefficients
        };
        (0..self.points()).map(row).collect()
    }

    /// The powers of each point, as rows.
    fn evaluation(self, len: usize) -> Matrix {
        let finite = self
            .finite_points()
            .into_iter()
            .map(|point| std::iter::successors(Some(1.0), |power| Some(power * point)).take(len).collect());
        finite.chain([(0..len).map(|power| f64::from(power + 1 == len)).collect()]).collect()
    }

    pub fn filter(self) -> Matrix {
        let mut matrix = self.evaluation(self.taps);
        for (row, point) in self.finite_points().into_iter().enumerate() {
            let scale: f64 = self.others(row).iter().map(|other| point - other).product();
            matrix[row].iter_mut().for_each(|entry| *entry /= scale);
        }
        matrix
    }

    pub fn output(self) -> Matrix {
        let powers = self.evaluation(self.outputs);
        (0..self.outputs).map(|power| powers.iter().map(|row| row[power]).collect()).collect()
    }

    /// Undoes `filter`. A tap is any output's response to one input, and each row takes the one that rounds least.
    pub fn recovery(self) -> Matrix {
        let (input, output) = (self.input(), self.output());
        let row = |tap: usize| {
            let through = |(n, weights): (usize, &Vec<f64>)| -> Vec<f64> {
                weights.iter().zip(&input).map(|(weight, point)| weight * point[n + tap]).collect()
            };
            let rows = output.iter().enumerate().map(through);
            rows.min_by(|a, b| self.growth(a).total_cmp(&self.growth(b))).expect("a tile has an output")
        };
        (0..self.taps).map(row).collect()
    }

    /// How much `recovery` can enlarge the rounding of the points, for taps of at most one.
    pub fn recovery_growth(self) -> f64 {
        self.recovery().iter().map(|row| self.growth(row)).fold(1.0, f64::max)
    }

    fn growth(self, row: &[f64]) -> f64 {
        let size = |point: &Vec<f64>| point.iter().map(|entry| entry.abs()).sum::<f64>();
        row.iter().zip(&self.filter()).map(|(weight, point)| weight.abs() * size(point)).sum()
    }
}

fn weighted_sum(b: &mut Builder, mut terms: Vec<(f64, Expr)>) -> Expr {
    terms.retain(|(weight, _)| *weight != 0.0);
    terms.sort_by_key(|(weight, _)| *weight != 1.0);
    let mut terms = terms.into_iter();
    let (weight, first) = terms.next().expect("no row of a transform is zero");
    let sum = terms.fold(if weight == 1.0 { first } else { first * weight }, |sum, (weight, term)| match weight {
        1.0 => sum + term,
        -1.0 => sum - term,
        _ => term.mul_add(weight, sum),
    });
    b.bind("v", sum)
}

fn mirrored(a: impl Iterator<Item = f64>, b: impl Iterator<Item = f64>) -> bool {
    let pairs: Vec<_> = a.zip(b).collect();
    pairs.iter().all(|(a, b)| a.abs() == b.abs())
        && [1.0, -1.0].iter().all(|sign| pairs.iter().any(|(a, b)| *a != 0.0 && *a == sign * b))
}

/// `matrix * inputs`. Neighbouring rows or columns that differ only in signs share a sum and a difference.
pub(super) fn apply(b: &mut Builder, matrix: &Matrix, inputs: Vec<Expr>) -> Vec<Expr> {
    let (mut matrix, mut inputs) = (matrix.clone(), inputs);
    for n in 1..inputs.len() {
        if matrix.len() < inputs.len() && mirrored(matrix.iter().map(|row| row[n - 1]), matrix.iter().map(|row| row[n]))
        {
            let (sum, difference) = (&inputs[n - 1] + &inputs[n], &inputs[n - 1] - &inputs[n]);
            (inputs[n - 1], inputs[n]) = (b.bind("sum", sum), b.bind("difference", difference));
            for row in &mut matrix {
                (row[n - 1], row[n]) = ((row[n - 1] + row[n]) / 2.0, (row[n - 1] - row[n]) / 2.0);
            }
        }
    }
    let mut results = Vec::new();
    while let Some(row) = matrix.get(results.len()) {
        let terms = row.iter().copied().zip(inputs.iter().cloned());
        match matrix.get(results.len() + 1).filter(|next| mirrored(row.iter().copied(), next.iter().copied())) {
            None => results.push(weighted_sum(b, terms.collect())),
            Some(next) => {
                let (same, opposite): (Vec<_>, Vec<_>) =
                    terms.zip(next).partition(|((weight, _), other)| weight == *other);
                let [same, opposite] =
                    [same, opposite].map(|part| weighted_sum(b, part.into_iter().map(|pair| pair.0).collect()));
                results.extend([&same + &opposite, same - opposite]);
            }
        }
    }
    results
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_matrices_compose_to_a_correlation() {
        let times = |matrix: &Matrix, vector: &[f64]| -> Vec<f64> {
            matrix.iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
        };
        for taps in 1..=MOST_TAPS {
            for outputs in 1..=MOST_POINTS + 1 - taps {
                let transform = Transform { outputs, taps };
                let signal: Vec<f64> = (0..transform.points()).map(|i| (i as f64 * 1.7).sin()).collect();
                let filter: Vec<f64> = (0..taps).map(|i| (i as f64 + 0.3).cos()).collect();
                let (left, right) = (times(&transform.input(), &signal), times(&transform.filter(), &filter));
                let recovered = times(&transform.recovery(), &right);
                assert!(recovered.iter().zip(&filter).all(|(got, want)| (got - want).abs() < 1e-12), "{transform:?}");
                let products: Vec<f64> = left.iter().zip(right).map(|(a, b)| a * b).collect();
                for (i, got) in times(&transform.output(), &products).into_iter().enumerate() {
                    let want: f64 = filter.iter().zip(&signal[i..]).map(|(a, b)| a * b).sum();
                    assert!((got - want).abs() < 1e-12, "{transform:?}, output {i}: {got} against {want}");
                }
            }
        }
    }
}
