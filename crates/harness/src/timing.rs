//! How long a run and its calls took.

/// Times are in seconds for one run. A sample is one run, or the mean of several if a run is very short.
/// That of a streaming model is always one run.
#[derive(Clone, Debug)]
pub struct Timing {
    pub min: f64,
    pub median: f64,
    /// What all but one sample in a thousand stay within.
    pub rare: f64,
    pub max: f64,
    pub samples: usize,
    /// One for each of `modelc_emit::profiled_calls` and then of its transfers, if the harness profiles.
    pub calls: Vec<CallTiming>,
    /// Measured on a board.
    pub stack_bytes: Option<usize>,
}

/// All that one call takes of a run, which may make it many times.
#[derive(Clone, Copy, Debug)]
pub struct CallTiming {
    pub min: f64,
    pub median: f64,
    pub count: f64,
}

impl Timing {
    pub(crate) fn from_samples(bytes: &[u8], calls: usize) -> Self {
        let numbers: Vec<f64> = bytes.as_chunks().0.iter().map(|&number| f64::from_le_bytes(number)).collect();
        let width = 1 + 2 * calls;
        let sorted = |column: usize| {
            let mut values: Vec<f64> = numbers.chunks_exact(width).map(|sample| sample[column]).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let min_and_median = |column: usize| {
            let values = sorted(column);
            (values[0], values[values.len() / 2])
        };
        let call = |call: usize| {
            let (min, median) = min_and_median(1 + 2 * call);
            CallTiming { min, median, count: min_and_median(2 + 2 * call).1 }
        };
        let (runs, samples) = (sorted(0), numbers.len() / width);
        let [min, median, rare, max] = [0, samples / 2, samples * 999 / 1000, samples - 1].map(|place| runs[place]);
        Self { min, median, rare, max, samples, calls: (0..calls).map(call).collect(), stack_bytes: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_each_column_on_its_own() {
        let samples = [[9.0, 1.0, 4.0], [5.0, 3.0, 4.0], [6.0, 2.0, 4.0f64]];
        let bytes: Vec<u8> = samples.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
        let Timing { min, median, max, samples, calls, .. } = Timing::from_samples(&bytes, 1);
        assert_eq!((min, median, max, samples), (5.0, 6.0, 9.0, 3));
        assert_eq!((calls[0].min, calls[0].median, calls[0].count), (1.0, 2.0, 4.0));
    }
}
