//! Floats that exporters make of a size and then round, as in `ceil(h / 7.0)` or `floor(h * 0.7)`.

use modelc_ir::{Binary, Dim, Scalar};

/// Every size of the range is tried.
const WIDEST_RANGE: i64 = 1 << 22;
const GREATEST_DIVISOR: i64 = 1 << 16;
const MOST_STEPS: usize = 8;

/// A size after some steps of arithmetic with constants, each of which rounds to its constant's type.
#[derive(Clone)]
pub(crate) struct Rounded {
    size: Dim,
    steps: Vec<(Binary, Scalar)>,
}

impl Rounded {
    pub fn new(size: Dim, below: usize) -> Self {
        Self { size, steps: vec![(Binary::Div, (below as f64).into())] }
    }

    pub fn then(mut self, op: Binary, by: Scalar) -> Option<Self> {
        self.steps.push((op, by));
        (matches!(op, Binary::Add | Binary::Sub | Binary::Mul | Binary::Div) && self.steps.len() <= MOST_STEPS)
            .then_some(self)
    }

    fn at(&self, size: i64) -> f64 {
        self.steps.iter().fold(size as f64, |x, &(op, by)| {
            let exact = match op {
                Binary::Add => x + by.to_f64(),
                Binary::Sub => x - by.to_f64(),
                Binary::Mul => x * by.to_f64(),
                _ => x / by.to_f64(),
            };
            Scalar::from_f64(by.ty(), exact).to_f64()
        })
    }

    /// A quotient of integers that gives what `round` does at every size, if a fraction near the slope makes one.
    pub fn whole(&self, round: fn(f64) -> f64) -> Option<Dim> {
        let (least, most) = Some(self.size.bounds()).filter(|(least, most)| most - least <= WIDEST_RANGE)?;
        let slope = self.steps.iter().fold(1.0, |slope, &(op, by)| match op {
            Binary::Mul => slope * by.to_f64(),
            Binary::Div => slope / by.to_f64(),
            _ => slope,
        });
        convergents(slope).find_map(|(above, below)| {
            let (offset, _) = (least..=most).try_fold((i64::MIN, i64::MAX), |(low, high), size| {
                let wanted = Some(round(self.at(size))).filter(|wanted| wanted.abs() < 1e12)? as i64;
                let first = wanted * below - above * size;
                Some((low.max(first), high.min(first + below - 1))).filter(|(low, high)| low <= high)
            })?;
            Some((&self.size * Dim::signed(above) + Dim::signed(offset)).div_floor(below as usize))
        })
    }
}

/// The fractions of the number's continued fraction, each nearer than the last.
fn convergents(number: f64) -> impl Iterator<Item = (i64, i64)> {
    let (mut rest, mut older, mut newer) = (number, (0, 1), (1, 0));
    std::iter::from_fn(move || {
        let whole = Some(rest.floor()).filter(|whole| whole.abs() <= GREATEST_DIVISOR as f64)?;
        (older, newer) = (newer, (whole as i64 * newer.0 + older.0, whole as i64 * newer.1 + older.1));
        rest = 1.0 / (rest - whole);
        (newer.1 <= GREATEST_DIVISOR).then_some(newer)
    })
}
