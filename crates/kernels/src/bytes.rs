//! Moves bytes a register at a time.

use crate::place::Place;
use modelc_ir::ElementType::{I8, I32, U8};
use modelc_loops::isa::Class;
use modelc_loops::{Builder, Expr, Index, Isa};

/// How many elements of the place a register holds, if they are bytes that the instruction set moves together.
pub(crate) fn per_register(isa: Isa, place: &Place) -> Option<usize> {
    (isa.class != Class::Any && matches!(place.ty, I8 | U8)).then(|| 4 * isa.lanes())
}

/// A loop that has its body `by` times in each trip, and then what is left.
pub(crate) fn repeat(b: &mut Builder, name: &str, count: usize, by: usize, body: &mut dyn FnMut(&mut Builder, Index)) {
    b.serial(name, count / by, |b, trip| (0..by).for_each(|n| body(b, &trip * by + n)));
    (count - count % by..count).for_each(|n| body(b, n.into()));
}

/// Gives the body the start of each register of `len` bytes, which fill at least one. The last two may overlap.
pub(crate) fn cover(
    b: &mut Builder,
    len: usize,
    register: usize,
    by: usize,
    body: &mut dyn FnMut(&mut Builder, Index),
) {
    repeat(b, "j", len / register, by, &mut |b, n| body(b, n * register));
    if !len.is_multiple_of(register) {
        body(b, (len - register).into());
    }
}

/// A value in every element of a register.
pub(crate) struct Filler {
    register: Expr,
    elements: usize,
}

impl Filler {
    pub fn new(b: &mut Builder, isa: Isa, place: &Place, value: Expr) -> Self {
        let Some(elements) = per_register(isa, place) else {
            return Self { register: b.bind("padding", value), elements: 1 };
        };
        let word = value.convert(U8).convert(I32) * 0x0101_0101;
        Self { register: b.bind("padding", word.splat(isa.lanes())), elements }
    }

    /// Fills whole registers, so perhaps more than `len` elements.
    pub fn fill(&self, b: &mut Builder, to: &Place, start: impl Into<Index>, len: impl Into<Index>) {
        let start = &to.offset + start.into();
        b.serial("j", (len.into() + (self.elements - 1)) / self.elements, |b, n| match self.elements {
            1 => b.store(to.buffer, start + n, self.register.clone()),
            _ => b.store_words(to.buffer, start + n * self.elements, self.register.clone()),
        });
    }
}
