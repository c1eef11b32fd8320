//! Finds how a table that was made for one length of signal goes on for any other.

use super::signal::Mirror;
use modelc_ir::{Op, Tensor};

/// A table with time as its first axis.
pub(super) struct Rows {
    pub tensor: Tensor,
    pub len: usize,
    width: usize,
    numbers: Vec<f64>,
}

impl Rows {
    pub fn of(table: &Tensor, axis: usize) -> Self {
        let axes = [axis].into_iter().chain((0..table.dims().len()).filter(|&other| other != axis)).collect();
        let tensor = modelc_eval::apply(&Op::Transpose { axes }, std::slice::from_ref(table));
        let (tensor, len) = (tensor.expect("they are its axes").remove(0), table.dims()[axis]);
        let numbers = tensor.iter().map(|number| number.to_f64()).collect();
        Self { len, width: tensor.len() / len.max(1), numbers, tensor }
    }

    pub fn row(&self, step: usize) -> &[f64] {
        &self.numbers[step * self.width..][..self.width]
    }

    fn largest(&self) -> f64 {
        self.numbers.iter().filter(|number| number.is_finite()).fold(0.0, |largest, number| number.abs().max(largest))
    }

    /// The first row and what each step adds, if that is all.
    pub fn as_ramp(&self) -> Option<[Vec<f64>; 2]> {
        let (first, last) = (self.row(0), self.row(self.len - 1));
        let slopes = Vec::from_iter(first.iter().zip(last).map(|(first, last)| (last - first) / (self.len - 1) as f64));
        let tolerance = if self.tensor.ty().is_float() { self.largest() * f64::from(f32::EPSILON) } else { 0.0 };
        let fits = |step: usize| {
            let wanted = first.iter().zip(&slopes).map(|(first, slope)| first + slope * step as f64);
            wanted.zip(self.row(step)).all(|(wanted, own)| (wanted - own).abs() <= tolerance)
        };
        (self.len > 2 && (0..self.len).all(fits)).then(|| [first.into(), slopes])
    }
}

fn are_near(a: &[f64], b: &[f64], tolerance: f64) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b || (a - b).abs() <= tolerance)
}

/// Values that repeat, between some steps of their own at each end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cycle {
    pub head: usize,
    pub period: usize,
    pub tail: usize,
    tolerance: f64,
}

impl Cycle {
    pub fn of(rows: &Rows) -> Option<Self> {
        // Weights that follow from a coordinate in `f32` carry its rounding.
        let rounding = [0.0, 8.0, rows.len as f64].map(|steps| steps * f64::from(f32::EPSILON) * rows.largest());
        let tolerances = &rounding[..if rows.tensor.ty().is_float() { 3 } else { 1 }];
        tolerances
            .iter()
            .find_map(|&tolerance| (1..=(rows.len / 3).max(1)).find_map(|period| Self::with(rows, period, tolerance)))
    }

    fn with(rows: &Rows, period: usize, tolerance: f64) -> Option<Self> {
        let middle = (rows.len - period) / 2;
        let like = |step: usize| middle + (step + period - middle % period) % period;
        let differs = |&step: &usize| !are_near(rows.row(step), rows.row(like(step)), tolerance);
        let head = (0..middle).rev().find(differs).map_or(0, |last| last + 1);
        let tail = (middle + period..rows.len).find(differs).map_or(0, |first| rows.len - first);
        let repeating = rows.len - head - tail;
        let is_plain = repeating >= rows.len.min(3 * period) && head.max(tail) <= rows.len / 3;
        is_plain.then_some(Self { head, period, tail, tolerance })
    }

    /// The row of the table that it was found in, for a step of one with `len`.
    pub fn source(&self, step: usize, len: usize, own_len: usize) -> usize {
        match step {
            _ if step < self.head => step,
            _ if step + self.tail >= len => step + own_len - len,
            _ => self.head + (step - self.head) % self.period,
        }
    }

    pub fn foretells(&self, own: &Rows, other: &Rows) -> bool {
        let rounding = if own.tensor.ty().is_float() { other.len as f64 * f64::from(f32::EPSILON) } else { 0.0 };
        let tolerance = self.tolerance.max(rounding * own.largest());
        let fits = |step| are_near(other.row(step), own.row(self.source(step, other.len, own.len)), tolerance);
        other.len >= own.len && (0..other.len).all(fits)
    }
}

/// Indices that move on by `shift` every `period` steps.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct March {
    pub period: usize,
    pub shift: usize,
    /// The indices of the first period's steps. They may lie before the signal's start.
    pub first: Vec<Vec<i64>>,
    /// In a list of single indices, those that the first steps have instead. None lies before the one that it replaces.
    pub head: Vec<i64>,
}

impl March {
    /// `len` is that of what is indexed. Indices outside of it may have been mirrored inside.
    pub fn of(rows: &Rows, len: usize) -> Option<Self> {
        (1..=rows.len / 2).find_map(|period| {
            let middle = (rows.len - 2 * period) / 2;
            let shift = rows.row(middle + period).first()? - rows.row(middle).first()?;
            let later = |step: usize| rows.row(step + period)[0] - rows.row(step)[0] == shift;
            (shift > 0.0 && (middle..middle + period).all(later)).then_some(())?;
            let first_of = |phase: usize| {
                let step = middle + (phase + period - middle % period) % period;
                rows.row(step).iter().map(|index| (index - shift * (step / period) as f64) as i64).collect()
            };
            let even =
                Self { period, shift: shift as usize, first: (0..period).map(first_of).collect(), head: Vec::new() };
            let head = Vec::from_iter((0..period).map(|step| rows.row(step)[0] as i64));
            let may_differ =
                rows.tensor.dims().len() == 1 && head.iter().zip(&even.first).all(|(own, even)| *own >= even[0]);
            let uneven = may_differ.then(|| Self { head, ..even.clone() });
            let fits = |march: &Self| Mirror::ALL.into_iter().any(|mirror| march.foretells(rows, len, mirror));
            [even].into_iter().chain(uneven).find(fits)
        })
    }

    pub fn indices(&self, step: i64) -> impl Iterator<Item = i64> + '_ {
        let (period, shift) = (self.period as i64, self.shift as i64);
        self.first[step.rem_euclid(period) as usize].iter().map(move |index| index + step.div_euclid(period) * shift)
    }

    /// The least and the greatest index of these steps.
    pub fn bounds(&self, steps: std::ops::Range<i64>) -> (i64, i64) {
        let all = steps.flat_map(|step| self.indices(step));
        all.fold((i64::MAX, i64::MIN), |(least, most), index| (least.min(index), most.max(index)))
    }

    pub fn foretells(&self, rows: &Rows, len: usize, mirror: Mirror) -> bool {
        let fits = |step: usize| {
            let own = self.indices(step as i64).map(|index| mirror.source(index, len as i64) as f64);
            match self.head.get(step) {
                Some(&index) => rows.row(step) == [index as f64],
                None => own.eq(rows.row(step).iter().copied()),
            }
        };
        (0..rows.len).all(fits)
    }
}

/// For `[.., len, len]` whose diagonals repeat after `period` rows: those of each such row, as `[.., period, 2 * len - 1]`.
/// The lowest comes first, and one that a row lacks is like its nearest.
pub(super) fn diagonals(matrices: &Tensor, period: usize) -> Option<Tensor> {
    let (dims, size) = (matrices.dims(), matrices.ty().bytes());
    let (len, mut found) = (dims[dims.len() - 1], Vec::new());
    for matrix in matrices.bytes().chunks(len * len * size) {
        let rows = Vec::from_iter(matrix.chunks(len * size));
        let repeats = |row: usize| rows[row - period][..(len - period) * size] == rows[row][period * size..];
        (period..len).all(|row| repeats(row) && repeats(len - 1 + period - row)).then_some(())?;
        for first in 0..period {
            let last = len - 1 - (len - 1 - first) % period;
            found.extend(rows[last][..size].repeat(len - 1 - last));
            found.extend([&rows[last][..last * size], &rows[first][first * size..]].concat());
            found.extend(rows[first][(len - 1) * size..].repeat(first));
        }
    }
    Tensor::from_bytes(matrices.ty(), [&dims[..dims.len() - 2], &[period, 2 * len - 1]].concat(), found).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(numbers: &[i32]) -> Rows {
        Rows::of(&Tensor::new([numbers.len()], numbers.to_vec()), 0)
    }

    #[test]
    fn a_cycle_keeps_its_ends_apart() {
        let cycle = Cycle::of(&rows(&[9, 1, 2, 1, 2, 1, 2, 1, 2, 7, 8])).unwrap();
        assert_eq!((cycle.head, cycle.period, cycle.tail), (1, 2, 2));
        assert_eq!(Cycle::of(&rows(&Vec::from_iter((0..30).map(|n| n * n)))), None);
    }

    #[test]
    fn a_march_is_followed_past_the_ends() {
        let clamped = March::of(&rows(&[0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]), 6);
        assert_eq!(clamped, Some(March { period: 2, shift: 1, first: vec![vec![-1], vec![0]], head: vec![] }));
        assert_eq!(March::of(&rows(&[2, 1, 0, 1, 2, 3, 4, 5, 6, 5]), 7).unwrap().first, [[-2]]);
        assert_eq!(March::of(&rows(&[1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5]), 6).unwrap().head, [1, 1]);
        assert_eq!(March::of(&rows(&[5, 4, 3, 2, 1, 0]), 6), None);
    }
}
