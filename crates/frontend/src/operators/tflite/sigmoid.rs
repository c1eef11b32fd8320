//! The logistic function and tanh for 16 bits. Both interpolate in one table, as `tanh(x) = 2 * logistic(2x) - 1`.

use super::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Curve {
    Logistic,
    Tanh,
}

impl Curve {
    pub fn exact(self, x: Expr<'_>) -> Expr<'_> {
        if self == Self::Tanh { x.tanh() } else { x.sigmoid() }
    }
}

/// The logistic function at multiples of 1/24, with 16 fractional bits. Each entry is raised by half of what a
/// straight line would lose midway to the next, and the last is as near to 1 as it can be.
fn table() -> Vec<i32> {
    let exact = |n: f64| 65536.0 / (1.0 + (-n / 24.0).exp());
    let entry = |n: f64| exact(n) + (exact(n + 0.5) - (exact(n) + exact(n + 1.0)) / 2.0) / 2.0;
    (0..255).map(|n| entry(n.into()).round() as i32).chain([65535]).collect()
}

/// For integers with this scale and no zero point. The result is `I16` with 15 fractional bits.
pub(super) fn apply(g: &mut Builder, curve: Curve, x: ValueId, scale: f64) -> Result<ValueId> {
    // Arguments are brought to units of 1/(3 * 4096), by a factor with 15 significant bits.
    let (mut factor, mut shift) = (scale * 3.0 * 4096.0, 0i64);
    while factor <= 32767.0 / 2.0 && shift <= 30 {
        (factor, shift) = (factor * 2.0, shift + 1);
    }
    ensure!((0.0..32768.0).contains(&factor), "its input's scale {scale} is too large");
    let x = g.map([x], |[x]| {
        let scaled = x.cast(I32) * Trained(factor as i64) + Trained((1i64 << shift) >> 1);
        if x.is_replaceable() { scaled.shr_in_range(Trained(shift)) } else { scaled >> shift }
    })?;
    let bits: i64 = if curve == Curve::Tanh { 8 } else { 9 };
    let places = g.map([x], |[x]| (x.abs() >> bits).min(254))?;
    let table = table();
    let [starts, ends] = [&table[..255], &table[1..]].map(|part| g.constant(Tensor::new([255], part.to_vec())));
    let (start, end) = (look_up(g, starts, places)?, look_up(g, ends, places)?);
    Ok(g.map([x, start, end], |[x, start, end]| {
        let between = (start << bits) + (x.abs() & ((1i64 << bits) - 1)) * (end - start);
        let (inside, is_negative) = ((x.abs() >> bits).less(255), x.less(0));
        match curve {
            Curve::Logistic => {
                let upper = inside.select(between, 0x7fffi64 << 10);
                (is_negative.select(x.like((1i64 << 25) - 1) - upper, upper) + 512) >> 10
            }
            Curve::Tanh => {
                let size = inside.select(between, 0xffffi64 << 8) - (1i64 << 23);
                (is_negative.select(-size - 1, size) + 128) >> 8
            }
        }
        .cast(I16)
    })?)
}
