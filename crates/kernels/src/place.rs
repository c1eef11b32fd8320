//! Tensors as kernels address them: a buffer, an offset and a stride for each axis of a loop nest.

use modelc_ir::ElementType;
use modelc_loops::{BufferId, Builder, Expr, Index, LoopKind};
use std::ops::Mul;

/// The axis of an image that bands and rings run along.
pub(crate) const ROW_AXIS: usize = 2;
/// Elements of four bytes in a cache line.
pub(crate) const LINE: usize = 16;

/// A pitch for rows of so many elements that keeps them out of each other's cache sets.
pub(crate) fn odd_lines(len: usize) -> usize {
    (len.div_ceil(LINE) | 1) * LINE
}

/// The type of a buffer that holds these elements.
pub(crate) fn stored_as(ty: ElementType) -> ElementType {
    match ty {
        ElementType::Bool => ElementType::U8,
        ElementType::F16 | ElementType::BF16 => ElementType::U16,
        _ => ty,
    }
}

/// `count` neighbours along an axis, in the first lanes of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub axis: usize,
    pub count: usize,
    pub lanes: usize,
}

impl Span {
    pub const ONE: Span = Span { axis: 0, count: 1, lanes: 1 };

    /// The vectors that cover `len` elements, each with the position of its first.
    pub fn covering(axis: usize, len: usize, lanes: usize) -> Vec<(usize, Span)> {
        (0..len).step_by(lanes).map(|start| (start, Span { axis, count: lanes.min(len - start), lanes })).collect()
    }
}

/// Where a row of the left operand, or a vector of the right, starts.
#[derive(Clone)]
pub(crate) struct Start {
    pub buffer: BufferId,
    pub offset: Index,
}

/// A position in a loop nest: an index for each axis.
#[derive(Clone, Debug)]
pub(crate) struct At(pub Vec<Index>);

impl At {
    pub const ORIGIN: At = At(Vec::new());

    /// Moves on along one axis.
    pub fn plus(&self, axis: usize, by: impl Into<Index>) -> At {
        let mut indices = self.0.clone();
        indices.resize(indices.len().max(axis + 1), Index::ZERO);
        indices[axis] = &indices[axis] + by;
        At(indices)
    }

    pub fn get(&self, axis: usize) -> Index {
        self.0.get(axis).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub buffer: BufferId,
    pub ty: ElementType,
    pub offset: Index,
    pub strides: Vec<isize>,
    pub ring: Option<usize>,
}

impl Place {
    /// Adds leading axes that it does not move along, as broadcasting does.
    pub fn ranked(&self, rank: usize) -> Self {
        self.with_strides([vec![0; rank - self.strides.len()], self.strides.clone()].concat())
    }

    pub fn with_strides(&self, strides: Vec<isize>) -> Self {
        Self { strides, ..self.clone() }
    }

    pub fn stride(&self, axis: usize) -> isize {
        self.strides.get(axis).copied().unwrap_or(0)
    }

    pub fn index(&self, at: &At) -> Index {
        let steps = at.0.iter().enumerate().map(|(axis, index)| match self.ring {
            Some(rows) if axis == ROW_AXIS => index % rows * self.stride(axis),
            _ => index * self.stride(axis),
        });
        &self.offset + steps.sum::<Index>()
    }

    /// The place whose origin is `at`. A ring has then wrapped, so the result must stay within that row.
    pub fn moved(&self, at: &At) -> Self {
        Self { offset: self.index(at), ring: None, ..self.clone() }
    }

    /// Like `moved`, through a window: see [`Builder::window`].
    pub fn open(&self, b: &mut Builder, name: &str, at: &At) -> Self {
        let moved = self.moved(at);
        if self.strides.iter().any(|&stride| stride < 0) || moved.offset == Index::ZERO {
            return moved;
        }
        Self { buffer: b.window(name, self.buffer, moved.offset.clone()), offset: Index::ZERO, ..moved }
    }

    /// A window so many elements on, unless the `last` that was opened reaches there.
    pub fn open_near(&self, b: &mut Builder, name: &str, offset: Index, last: &mut Option<(Index, BufferId)>) -> Start {
        if let Some((origin, buffer)) = last
            && let Some(apart @ 0..) = (&offset - &*origin).as_constant()
        {
            return Start { buffer: *buffer, offset: apart.into() };
        }
        let buffer = b.window(name, self.buffer, &self.offset + &offset);
        *last = Some((offset, buffer));
        Start { buffer, offset: Index::ZERO }
    }

    /// A scalar where the place does not move along the span. `Bool` comes as a flag or a mask.
    pub fn load(&self, b: &mut Builder, at: &At, span: Span) -> Expr {
        let raw = match self.stride(span.axis) {
            0 => b.load(self.buffer, self.index(at)),
            stride => b.load_lanes(self.buffer, self.index(at), stride, span.count, span.lanes),
        };
        if self.ty == ElementType::Bool { !raw.equals(0) } else { raw }
    }

    pub fn store(&self, b: &mut Builder, at: &At, span: Span, value: Expr) {
        let (stored, vector) = (stored_as(self.ty), value.ty.is_vector() || span.count > 1);
        let held = if vector && stored.bytes() == 1 { ElementType::I32 } else { stored };
        let value = match value.ty.element {
            ElementType::Bool => value.select(Expr::constant(1u8).convert(held), 0),
            _ => value.convert(held),
        };
        let value = if vector { value.splat(span.lanes) } else { value };
        b.store_lanes(self.buffer, self.index(at), self.stride(span.axis), span.count, value);
    }
}

/// Merges neighbours among `axes` (outermost first) along which every place moves evenly. The inner one of a
/// pair takes their product as its length, so it must be fixed. Returns the axes that still have more than one position.
pub(crate) fn coalesce<'a, Len>(
    lens: &mut [Len],
    axes: &[usize],
    places: impl IntoIterator<Item = &'a Place>,
) -> Vec<usize>
where
    Len: Clone + From<usize> + Into<Index> + Mul<usize, Output = Len>,
{
    let places: Vec<_> = places.into_iter().collect();
    let mut live: Vec<usize> = Vec::new();
    for &axis in axes {
        let fixed = lens[axis].clone().into().as_constant();
        if fixed == Some(1) {
            continue;
        }
        if let Some((&outer, len)) = live.last().zip(fixed)
            && places.iter().all(|place| place.stride(outer) == place.stride(axis) * len)
        {
            lens[axis] = std::mem::replace(&mut lens[outer], 1.into()) * len as usize;
            live.pop();
        }
        live.push(axis);
    }
    live
}

/// Loops over the axes, outermost first.
pub(crate) fn nest(
    b: &mut Builder,
    kind: LoopKind,
    dims: &[impl Clone + Into<Index>],
    axes: &[usize],
    at: &At,
    body: &mut dyn FnMut(&mut Builder, &At),
) {
    let Some((&axis, inner)) = axes.split_first() else { return body(b, at) };
    let name = if kind == LoopKind::Reduction { "k" } else { "i" };
    b.range(kind, name, 0, dims[axis].clone(), |b, i| nest(b, kind, dims, inner, &at.plus(axis, i), body));
}

/// Loops over `len` elements in groups of `width`, and then takes what is left. The body gets each group's
/// first position and its size.
pub(crate) fn groups(
    b: &mut Builder,
    name: &str,
    len: usize,
    width: usize,
    body: &mut dyn FnMut(&mut Builder, Index, usize),
) {
    b.parallel(name, len / width, |b, i| body(b, i * width, width));
    if !len.is_multiple_of(width) {
        body(b, (len - len % width).into(), len % width);
    }
}

/// Covers `len` positions with groups of falling widths, of which the last is 1. The body gets each group's first
/// position and its width.
pub(crate) fn stretches(
    b: &mut Builder,
    name: &str,
    len: &Index,
    widths: &[usize],
    body: &mut dyn FnMut(&mut Builder, Index, usize),
) {
    let mut left = len.clone();
    for &width in widths {
        if b.bounds(&left).1 >= width as isize {
            b.serial(name, &left / width, |b, n| {
                // A window is as long as the bounds of its indices say, so those must not pass the axis's end.
                let (first, latest) = (len - &left + n * width, b.bounds(len).1 - width as isize);
                let first =
                    if b.bounds(&first).1 > latest { b.bind_index("start", first.at_most(latest)) } else { first };
                body(b, first, width)
            });
            left = b.bind_index("left", &left % width);
        }
    }
}

/// Loops over an axis a vector at a time. The last is partly filled, or on an open axis goes one element at a time.
pub(crate) fn vectors(
    b: &mut Builder,
    axis: usize,
    len: impl Into<Index>,
    lanes: usize,
    body: &mut dyn FnMut(&mut Builder, &At, Span),
) {
    let mut vector =
        |b: &mut Builder, start, count, lanes| body(b, &At::ORIGIN.plus(axis, start), Span { axis, count, lanes });
    let len = len.into();
    match len.as_constant() {
        Some(len) => groups(b, "j", len as usize, lanes, &mut |b, start, count| vector(b, start, count, lanes)),
        None => stretches(b, "j", &len, &[lanes, 1], &mut |b, start, count| vector(b, start, count, count)),
    }
}

/// The conjunction of two tests, leaving out what is known.
pub(crate) fn all(tests: [Expr; 2]) -> Expr {
    match tests.each_ref().map(|test| test.as_constant().map(|known| known.bits() != 0)) {
        [Some(false), _] | [_, Some(true)] => tests[0].clone(),
        [_, Some(false)] | [Some(true), _] => tests[1].clone(),
        _ => &tests[0] & &tests[1],
    }
}

/// Whether `len` positions from this one on are all in `0..end`.
pub(crate) fn is_inside(b: &Builder, position: &Index, len: usize, end: impl Into<Index>) -> Expr {
    all([b.is_less(-1, position), b.is_less(position + (len - 1), end)])
}
