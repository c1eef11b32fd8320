//! Where a kernel's results go: through the epilogue, if there is one, into the output.

use crate::formula::{evaluate, instructions};
use crate::place::{At, Place, Span};
use crate::vectorizes;
use modelc_ir::{Formula, Term};
use modelc_loops::{Builder, Expr, Index};
use std::collections::HashMap;

#[derive(Clone)]
pub(crate) struct Sink {
    formula: Option<Formula>,
    extras: Vec<Place>,
    pub output: Place,
    /// Extras that are in registers already. A compiler cannot share these loads, since a store might alias them.
    loaded: HashMap<(usize, Index, Span), Expr>,
}

impl Sink {
    pub fn new(formula: Option<Formula>, extras: Vec<Place>, output: Place) -> Self {
        Self { formula: formula.filter(|formula| !formula.is_identity()), extras, output, loaded: HashMap::new() }
    }

    pub fn plain(output: Place) -> Self {
        Self::new(None, Vec::new(), output)
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.extras.iter().chain([&self.output])
    }

    /// Whether the epilogue should loop over a stored tile: written out for each register, it would spill and bloat.
    pub fn is_heavy(&self, axis: usize, lanes: usize) -> bool {
        const MOST_INSTRUCTIONS: usize = 7;
        let scattered = self.places().filter(|place| !matches!(place.stride(axis), 0 | 1)).count();
        self.formula.as_ref().map_or(0, instructions) + scattered * lanes * 2 > MOST_INSTRUCTIONS
    }

    pub fn vectorizes(&self) -> bool {
        self.formula.as_ref().is_none_or(vectorizes)
    }

    /// Whether it is no more than a bias and one rescaling, and so can be written out for a few results.
    pub fn is_short(&self) -> bool {
        self.formula.as_ref().map_or(0, instructions) <= 16
    }

    /// Loads the extras that are the same all along an axis, for the stores of a loop along it.
    pub fn hold_invariants(&mut self, b: &mut Builder, axis: usize, span: Span) {
        for (n, place) in (1..).zip(&self.extras).filter(|(_, place)| place.stride(axis) == 0) {
            let loaded = place.load(b, &At::ORIGIN, span);
            self.loaded.insert((n, place.index(&At::ORIGIN), span), b.bind("u", loaded));
        }
    }

    /// The same epilogue with every place changed.
    pub fn each(&self, mut change: impl FnMut(&Place) -> Place) -> Self {
        Self::new(self.formula.clone(), self.extras.iter().map(&mut change).collect(), change(&self.output))
    }

    pub fn moved(&self, at: &At) -> Self {
        self.each(|place| place.moved(at))
    }

    /// For the stores of one tile, which must all be in one block of statements.
    pub fn open(&self, b: &mut Builder, at: &At) -> Self {
        let extras = (1..).zip(&self.extras).map(|(n, place)| place.open(b, &format!("e{n}_at"), at)).collect();
        Self::new(self.formula.clone(), extras, self.output.open(b, "y_at", at))
    }

    /// Stores one vector on its own.
    pub fn put(&self, b: &mut Builder, at: &At, span: Span, value: Expr) {
        self.clone().store(b, at, span, value);
    }

    pub fn store(&mut self, b: &mut Builder, at: &At, span: Span, value: Expr) {
        let value = match &self.formula {
            None => value,
            Some(formula) => evaluate(b, formula, &mut |b, term| match term {
                Term::Input(0) => value.clone(),
                Term::Input(n) => {
                    let place = &self.extras[n - 1];
                    let known = self.loaded.entry((n, place.index(at), span)).or_insert_with(|| {
                        let loaded = place.load(b, at, span);
                        b.bind("u", loaded)
                    });
                    known.clone()
                }
                _ => unreachable!("an epilogue has no positions"),
            }),
        };
        self.output.store(b, at, span, value);
    }
}
