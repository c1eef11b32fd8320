//! How the left operand of a product is rounded to bytes at run time.

/// Each block of elements along the sum gets a scale. It is the least that keeps the positive ones of each group within
/// [`limit`](Self::limit), and the negative ones too. A group is what a multiply of bytes sums in 16 bits, which then
/// cannot saturate. A block with a NaN or an infinity becomes NaN.
///
/// Within a unit, elements `n` and `n + 8` are together, and in groups of four also `n ^ 4` and `(n ^ 4) + 8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rounding {
    /// A multiple of the unit.
    pub block: usize,
    /// The elements of a group: 1, 2 or 4.
    pub together: usize,
}

impl Rounding {
    /// Elements that are stored as eight words. Word `n` has elements `n`, `n + 8`, `n + 16` and `n + 24`.
    pub const UNIT: usize = 32;
    /// Twice the greatest sum of a group counts as at least this, so that no scale is subnormal.
    pub const LEAST_SIZE: f32 = 1e-30;

    /// For weights of so many bits, whose scales are stored for every `shared` elements of a `run` of the sum. None if
    /// those are not whole units.
    pub fn suiting(bits: usize, shared: usize, run: usize) -> Option<Self> {
        let fits =
            |block: usize| run > 0 && run.is_multiple_of(block) && (shared >= run || shared.is_multiple_of(block));
        match bits {
            _ if !fits(Self::UNIT) => None,
            ..=4 => Some(Self { block: Self::UNIT, together: 1 }),
            // The products of all the elements that share a scale then fit 16 bits.
            5 | 6 => Some(Self { block: Self::UNIT, together: 2 }),
            // Weights with few to a scale are fine enough to be worth finer activations.
            _ if shared == Self::UNIT => Some(Self { block: Self::UNIT, together: 2 }),
            _ => Some(Self { block: if fits(2 * Self::UNIT) { 2 * Self::UNIT } else { Self::UNIT }, together: 4 }),
        }
    }

    /// Rounding may add a half for each element, and 128 times 255 is the most that 16 bits hold.
    pub fn limit(self) -> f32 {
        if self.together == 4 { 126.0 } else { 127.0 }
    }
}
