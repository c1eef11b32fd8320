//! The time axis of a signal whose length is left to run time.

use modelc_ir::{Dim, Symbol};

/// The only open axis of a tensor, whose length is `rate * symbol + extra`.
pub(super) struct Time {
    pub axis: usize,
    pub symbol: Symbol,
    pub rate: usize,
    pub extra: isize,
}

impl Time {
    pub fn of(shape: &[Dim]) -> Option<Self> {
        let mut open = shape.iter().enumerate().filter(|(_, len)| !len.is_constant());
        let (axis, len) = open.next().filter(|_| open.next().is_none())?;
        let symbol = len.symbols().pop_first()?;
        let extra = len.substituted(&|_| Some(Dim::ZERO));
        let rate = (len - &extra).div_exact(&Dim::symbol(symbol.clone()))?.as_fixed()?;
        Some(Self { axis, symbol, rate, extra: extra.bounds().0 as isize })
    }
}
