//! The sizes that a program leaves to run time: its variables for them, and their places in the arena.

use super::{BagId, OpenAxis, Program, Step, Trips, View};
use modelc_ir::{Dim, Factor, Symbol};
use modelc_loops::{Comparison, Index, VarId};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Sizes {
    pub declared: modelc_ir::Sizes,
    pub variables: BTreeMap<Symbol, VarId>,
    /// An `I64` for each dimension, and then one for each of `outputs`, and one for the entry point's position.
    pub bag: Option<BagId>,
    /// As in [`modelc_loops::Sizes`].
    pub inputs: Vec<[usize; 3]>,
    /// The outputs whose size varies, each with the axis.
    pub outputs: Vec<(usize, usize)>,
    /// The dimensions that a state has, each with its size after a run.
    pub carried: BTreeMap<Symbol, Dim>,
}

impl Sizes {
    /// The least that it can be; zero if it depends on more than sizes.
    pub fn least(&self, index: &Index) -> isize {
        let symbol = |var| self.variables.iter().find(|(_, own)| **own == var).map(|(symbol, _)| symbol);
        index.bounds(&|var| symbol(var).map_or((0, 0), |symbol| (symbol.least as isize, symbol.most as isize))).0
    }
}

impl Program {
    pub fn variable(&mut self, symbol: &Symbol) -> VarId {
        if !self.sizes.variables.contains_key(symbol) {
            let word: String = symbol.name.chars().filter(char::is_ascii_alphabetic).take(16).collect();
            let var = self.add_counter(&if word.is_empty() { "size".into() } else { word.to_lowercase() + "_" });
            self.sizes.variables.insert(symbol.clone(), var);
        }
        self.sizes.variables[symbol]
    }

    pub fn index(&mut self, dim: &Dim) -> Index {
        let mut sum = Index::ZERO;
        for (factors, coefficient) in dim.all_terms() {
            let mut product = Index::from(coefficient as isize);
            for factor in &factors {
                product = product.product(&match factor {
                    Factor::Symbol(symbol) => Index::var(self.variable(symbol)),
                    Factor::Lesser(a, b) => self.index(a).at_most(self.index(b)),
                    Factor::Quotient(dim, by) => {
                        // An index is divided only where it is not negative.
                        let raised = -dim.bounds().0.min(0).div_euclid(*by) as isize;
                        (self.index(dim) + raised * *by as isize) / *by as isize - raised
                    }
                });
            }
            sum = sum + product;
        }
        sum
    }

    /// The view as one of a tensor of this shape.
    pub fn opened(&mut self, view: View, shape: &[Dim]) -> View {
        let open = shape.iter().enumerate().filter(|(_, dim)| !dim.is_constant());
        let open = open.map(|(axis, dim)| OpenAxis { axis, len: self.index(dim), most: dim.extent() }).collect();
        View { open, ..view }
    }

    /// A step that runs the others if all of the comparisons hold.
    pub fn when(&mut self, comparisons: Vec<Comparison>, body: Vec<Step>) -> Step {
        Step::repeat(self.add_counter("case"), Trips::If(comparisons), body)
    }
}

impl View {
    /// `most` positions of an axis from `start` on, or only `len` of them.
    pub fn cut(&self, axis: usize, start: &Index, most: usize, len: Option<Index>) -> Self {
        let fixed = start.as_constant().unwrap_or(0) as usize;
        let others = self.open.iter().filter(|open| open.axis != axis).cloned();
        let mut open: Vec<_> = others.chain(len.map(|len| OpenAxis { axis, len, most })).collect();
        open.sort_by_key(|open| open.axis);
        Self {
            shift: &self.shift + (start - fixed) * self.at.strides[axis],
            open,
            ..self.with(self.at.narrowed(axis, fixed, most))
        }
    }

    /// Whether no pass has narrowed it as if its sizes were fixed.
    pub fn keeps_its_bounds(&self) -> bool {
        self.open.iter().all(|open| self.at.dims.get(open.axis) == Some(&open.most))
    }
}
