//! Complex numbers. Each is one `U64` with the bits of its real part in the low half, so that every operator which
//! only moves elements takes them.

use super::casts::bit_cast;
use super::prelude::*;
use crate::operators::Types;
use crate::operators::fourier::Fourier;
use ElementType::{U32, U64};

const COMPLEX: Types = Only(&[U64]);
const HELD: &str = "u64 holds a complex64";

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("COMPLEX_ABS", COMPLEX, |g, node| Ok(g.map([node.input(0)?], |[x]| magnitude(parts(x)))?)).limited(HELD),
    builtin("IMAG", COMPLEX, |g, node| Ok(g.map([node.input(0)?], |[x]| parts(x)[1])?)).limited(HELD),
    builtin("REAL", COMPLEX, |g, node| Ok(g.map([node.input(0)?], |[x]| parts(x)[0])?)).limited(HELD),
    builtin("RFFT2D", Only(&[F32]), real_transform).limited("the lengths must be constant"),
];

pub(super) fn parts(x: Expr<'_>) -> [Expr<'_>; 2] {
    [x, x >> 32].map(|bits| bits.cast(U32).bitcast(F32))
}

pub(super) fn number<'a>(real: Expr<'a>, imaginary: Expr<'a>) -> Expr<'a> {
    real.bitcast(U32).cast(U64) | imaginary.bitcast(U32).cast(U64) << 32
}

pub(super) fn product<'a>(left: Expr<'a>, right: Expr<'a>) -> Expr<'a> {
    let ([a, b], [c, d]) = (parts(left), parts(right));
    number(a * c - b * d, a * d + b * c)
}

/// The squares of very large or small parts would leave the type's range.
fn magnitude([a, b]: [Expr<'_>; 2]) -> Expr<'_> {
    let (size, shift) = (a.abs().max(b.abs()), 2f64.powi(80));
    let unit = size.greater(1e15).select(a.like(1.0 / shift), size.less(1e-15).select(a.like(shift), 1.0));
    ((a * unit) * (a * unit) + (b * unit) * (b * unit)).sqrt() / unit
}

/// Along the last two axes, which are cut or padded to the lengths.
fn real_transform(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (x, [height, width]) = (node.input(0)?, constant_sizes(g, node, 1)?);
    let rows = axis_of(-2, g[x].rank())?;
    let x = narrow(g, x, rows, 0, g[x].shape[rows].at_most(height))?;
    let x = unsqueeze(g, x, rows + 2)?;
    let mut y = Fourier { length: width.into(), sign: -1.0 }.transform(g, x, width / 2 + 1)?;
    if height != 1 {
        y = move_axis(g, y, rows, rows + 1)?;
        y = Fourier { length: height.into(), sign: -1.0 }.transform(g, y, height)?;
        y = move_axis(g, y, rows + 1, rows)?;
    }
    bit_cast(g, y, U64)
}
