//! What the values of one channel were like, in a size that does not grow with their number.

use modelc_ir::Tensor;

const BINS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Spread {
    pub least: f32,
    pub most: f32,
    pub count: u64,
    pub nonzero: u64,
    /// It is not finite if a value was not.
    pub sum: f64,
    pub squares: f64,
    /// How many values were nearest to each of some evenly spaced points, the first `least` and the last `most`.
    bins: [u64; BINS],
}

/// Adds the floats at each position along `axis` to that position's spread.
pub fn add_to_spreads(spreads: &mut [Spread], x: &Tensor, axis: usize) {
    let (values, channels) = (x.elements::<f32>(), spreads.len());
    let run: usize = x.dims()[axis + 1..].iter().product();
    if values.is_empty() {
        return;
    }
    let mut gathered = Vec::new();
    for (channel, spread) in spreads.iter_mut().enumerate() {
        gathered.clear();
        values.chunks_exact(channels * run).for_each(|all| gathered.extend_from_slice(&all[channel * run..][..run]));
        spread.add(&gathered);
    }
}

impl Spread {
    fn add(&mut self, values: &[f32]) {
        let (mut least, mut most) = if self.count == 0 { (values[0], values[0]) } else { (self.least, self.most) };
        let (mut sum, mut squares, mut nonzero, len, mut i) = (0.0, 0.0, 0, values.len(), 0);
        while i < len {
            let x = values[i];
            (least, most) = (if x < least { x } else { least }, if x > most { x } else { most });
            (sum, squares, nonzero) = (sum + x as f64, squares + x as f64 * x as f64, nonzero + (x != 0.0) as u64);
            i += 1;
        }
        let density = (BINS - 1) as f32 / (most - least);
        let bin_of = |x: f32| ((x - least) * density + 0.5) as u8 as usize % BINS;
        if (least, most) != (self.least, self.most) {
            let mut bins = [0; BINS];
            self.points().for_each(|(x, count)| bins[bin_of(x)] += count);
            self.bins = bins;
        }
        i = 0;
        while i < len {
            self.bins[bin_of(values[i])] += 1;
            i += 1;
        }
        (self.least, self.most, self.count) = (least, most, self.count + len as u64);
        (self.sum, self.squares, self.nonzero) = (self.sum + sum, self.squares + squares, self.nonzero + nonzero);
    }

    fn points(&self) -> impl DoubleEndedIterator<Item = (f32, u64)> + '_ {
        let apart = (self.most - self.least) / (BINS - 1) as f32;
        self.bins.iter().enumerate().map(move |(bin, &count)| (self.least + bin as f32 * apart, count))
    }

    /// The squared errors that clamping the values to this range would make.
    pub fn clipping(&self, least: f64, most: f64) -> f64 {
        let beyond = |(by, count): (f64, u64)| (by > 0.0).then_some(by * by * count as f64);
        let below = self.points().map(|(x, count)| (least - f64::from(x), count)).map_while(beyond);
        let above = self.points().rev().map(|(x, count)| (f64::from(x) - most, count)).map_while(beyond);
        below.chain(above).sum()
    }
}
