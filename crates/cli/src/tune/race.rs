//! Tells a faster candidate from noise.

/// How often each build is timed. The builds take turns, so that a busy moment slows them alike.
pub const PASSES: usize = 9;
/// A rival that is no faster wins this many passes by chance once in fifty times.
const LEAST_WINS: usize = 8;
/// Where code and data happen to lie makes smaller differences than this.
const MOST_RATIO: f64 = 0.98;

/// Seconds in each pass.
pub type Times = [f64; PASSES];

pub fn median(mut values: Times) -> f64 {
    values.sort_by(f64::total_cmp);
    values[PASSES / 2]
}

/// The rival's time as a share of the holder's, in a typical pass.
pub fn ratio(rival: &Times, holder: &Times) -> f64 {
    median(std::array::from_fn(|pass| rival[pass] / holder[pass]))
}

/// The fastest of those that clearly beat the first, or else the first. None stands for a build that failed.
pub fn winner(field: &[Option<Times>]) -> usize {
    let Some(Some(holder)) = field.first() else { return 0 };
    let wins = |rival: &Times| rival.iter().zip(holder).filter(|(rival, holder)| rival < holder).count();
    let rivals = field.iter().enumerate().filter_map(|(number, times)| Some((number, times.as_ref()?)));
    let steady = rivals.filter(|(_, rival)| wins(rival) >= LEAST_WINS);
    let clear = steady.map(|(number, rival)| (number, ratio(rival, holder))).filter(|(_, ratio)| *ratio <= MOST_RATIO);
    clear.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(number, _)| number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_and_steady_gain_wins() {
        let holder = [10.0, 10.0, 20.0, 20.0, 10.0, 10.0, 30.0, 10.0, 10.0];
        let scaled = |factor: f64| Some(holder.map(|time| time * factor));
        let interrupted = |passes: usize| Some(std::array::from_fn(|pass| if pass < passes { 99.0 } else { 5.0 }));
        let table = [
            (vec![scaled(0.9), scaled(0.8), scaled(1.1)], 2),
            (vec![scaled(0.99)], 0),
            (vec![interrupted(1)], 1),
            (vec![interrupted(2)], 0),
            (vec![None, scaled(0.9)], 2),
        ];
        for (rivals, wanted) in table {
            assert_eq!(winner(&[vec![Some(holder)], rivals].concat()), wanted);
        }
        assert_eq!(winner(&[None, scaled(0.5)]), 0);
        assert_eq!(winner(&[Some([0.0; PASSES]); 2]), 0, "a kernel in a branch that was never taken");
    }
}
