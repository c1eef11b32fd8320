//! Operators that resize an image.

use super::images::MAX_SIDE;
use super::prelude::*;
use modelc_ir::Scope;

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("RESIZE_BILINEAR", QUANTIZED, bilinear).limited(SIZE),
    builtin("RESIZE_NEAREST_NEIGHBOR", Any, |g, node| moving(g, node, nearest)).limited(SIZE),
];

const SIZE: &str = "the size must follow from other sizes";
/// The fractional bits of a place in an integer image: in Micro, and where those are too few.
const MICRO_BITS: i64 = 10;
const EXACT_BITS: i64 = 20;

/// One axis of a resize. `from` input pixels span as much as `to` output pixels.
struct Stretch {
    axis: usize,
    size: Dim,
    len: Dim,
    from: Dim,
    to: Dim,
    aligns_corners: bool,
    centres: bool,
}

impl Stretch {
    fn read(g: &mut Builder, node: &mut Node) -> Result<[Self; 2]> {
        let ([_, h, w, _], [rows, columns]) = (shape_of_rank(g, node.input(0)?)?, given_sizes(g, node, 1)?);
        let fits = [&h, &w, &rows, &columns].iter().all(|side| (1..MAX_SIDE).contains(&side.extent()));
        ensure!(fits, "its sizes are out of range");
        let (aligns_corners, centres) = (node.flag("align_corners", false)?, node.flag("half_pixel_centers", false)?);
        ensure!(!(aligns_corners && centres), "it cannot have both align_corners and half_pixel_centers");
        Ok([(1, h, rows), (2, w, columns)].map(|(axis, size, len)| {
            let inset = usize::from(aligns_corners);
            Self { axis, from: &size - inset, to: (&len - inset).at_least(1), size, len, aligns_corners, centres }
        }))
    }

    /// A number for each output pixel. `write` gets `from` and `to`.
    fn list(
        &self,
        g: &mut Builder,
        write: impl for<'a> FnOnce(&'a Scope, Expr<'a>, Expr<'a>) -> Expr<'a>,
    ) -> Result<ValueId> {
        let sizes = [self.from.clone(), self.to.clone()];
        generate_with_sizes(g, vec![self.len.clone()], &[], &sizes, |scope, _, sizes| write(scope, sizes[0], sizes[1]))
    }

    /// Where each output pixel lies in the input, counted from the edge of its first pixel if there are centres.
    fn sources(&self, g: &mut Builder) -> Result<ValueId> {
        let offset = if self.centres { 0.5 } else { 0.0 };
        self.list(g, |scope, from, to| (scope.position(0).cast(F32) + offset) * (from.cast(F32) / to.cast(F32)))
    }

    /// The same in fixed point, from the centre of the first pixel. Micro rounds the step and so adds up its error.
    fn fixed_sources(&self, g: &mut Builder, bits: i64) -> Result<ValueId> {
        let centres = i64::from(self.centres);
        self.list(g, |scope, from, to| {
            let (n, step) = (scope.position(0), ((from << bits) + (to >> 1)) / to);
            let place = match bits {
                MICRO_BITS => n * step + (step >> 1) * centres,
                _ => ((((n * 2 + centres) * from) << bits) + to) / (to * 2),
            };
            place - (centres << (bits - 1))
        })
    }

    /// The most that Micro's places are off, in pixels.
    fn drift(&self) -> f64 {
        let one = 1usize << MICRO_BITS;
        let [from, to] = [&self.from, &self.to].map(|size| size.as_fixed());
        let Some((from, to)) = from.zip(to) else { return f64::INFINITY };
        let (step, exact) = ((one * from + to / 2) / to, (one * from) as f64 / to as f64);
        let first = if self.centres { (step / 2) as f64 - exact / 2.0 } else { 0.0 };
        first.abs().max((first + (self.len.extent() - 1) as f64 * (step as f64 - exact)).abs()) / one as f64
    }

    fn take(&self, g: &mut Builder, x: ValueId, sources: ValueId, whole: impl FnOnce(Expr) -> Expr) -> Result<ValueId> {
        let last = g.size(&(&self.size - 1))?;
        let places = g.map([sources, last], |[source, last]| whole(source).cast(I64).clamp(0, last).cast(I32))?;
        Ok(g.op(Op::Gather { axis: self.axis }, &[x, places])?)
    }
}

fn nearest(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    Stretch::read(g, node)?.iter().try_fold(node.input(0)?, |x, stretch| {
        let sources = stretch.sources(g)?;
        stretch.take(g, x, sources, |source| if stretch.aligns_corners { round_away(source) } else { source.floor() })
    })
}

fn bilinear(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let (mut x, stretches) = (node.input(0)?, Stretch::read(g, node)?);
    if !g[x].ty.is_float() {
        return integer_bilinear(g, node, stretches);
    }
    for stretch in stretches {
        let (sources, offset) = (stretch.sources(g)?, if stretch.centres { 0.5 } else { 0.0 });
        let sources = g.map([sources], |[source]| source - offset)?;
        let (low, high) = (stretch.take(g, x, sources, |at| at.floor())?, stretch.take(g, x, sources, |at| at.ceil())?);
        let ty = g[x].ty;
        let shares = g.map([sources], |[source]| (source - source.trunc()).cast(ty))?;
        let shares = along_axis(g, shares, stretch.axis, 4)?;
        x = g.map([low, high, shares], |[low, high, share]| low * (1.0 - share) + high * share)?;
    }
    Ok(x)
}

/// The result is rounded once. The places are Micro's, unless they could put it more than a step off.
fn integer_bilinear(g: &mut Builder, node: &Node, stretches: [Stretch; 2]) -> Result<ValueId> {
    let (mut x, conversion) = (node.input(0)?, Conversion::of(g, node, 0)?);
    let ty = g[x].ty;
    let worst = stretches.iter().map(Stretch::drift).sum::<f64>() * f64::from(1 << ty.bits());
    let bits = if worst <= 1.0 && conversion.is_none() { MICRO_BITS } else { EXACT_BITS };
    let one = 1i64 << bits;
    for stretch in stretches {
        let sources = stretch.fixed_sources(g, bits)?;
        let low = stretch.take(g, x, sources, |at| at >> bits)?;
        let high = stretch.take(g, x, sources, |at| (at + (one - 1)) >> bits)?;
        let shares = g.map([sources], |[source]| source & (one - 1))?;
        let shares = along_axis(g, shares, stretch.axis, 4)?;
        x = g.map([low, high, shares], |[low, high, share]| {
            low.cast(I64) * (share.like(one) - share) + high.cast(I64) * share
        })?;
    }
    Ok(g.map([x], |[x]| match conversion {
        Some(conversion) => {
            conversion.store(shift_rounding(x - Trained(conversion.from.zero << (2 * bits)), 2 * bits - FINE_BITS))
        }
        None => shift_rounding(x, 2 * bits).cast(ty),
    })?)
}
