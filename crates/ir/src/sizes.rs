//! Sizes that are left to run time: which there are, and what must hold between them.
//!
//! While a model is imported, sizes that must be equal but cannot be proved so become a condition, and a view gives
//! the one tensor the other's size. Nodes themselves always fit their operands exactly.

use crate::{Builder, Dim, ElementType, Graph, Op, Result, Shape, Symbol, ValueId};
use std::fmt;

/// A run in which it is false fails.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub left: Dim,
    pub right: Dim,
    /// Otherwise the left side may be less.
    pub exact: bool,
}

impl Condition {
    pub fn equal(left: impl Into<Dim>, right: impl Into<Dim>) -> Self {
        Self { left: left.into(), right: right.into(), exact: true }
    }

    pub fn at_most(left: impl Into<Dim>, right: impl Into<Dim>) -> Self {
        Self { left: left.into(), right: right.into(), exact: false }
    }

    /// None if the bounds of the sizes do not decide it.
    pub fn decided(&self) -> Option<bool> {
        match (&self.right - &self.left).bounds() {
            (0, 0) => Some(true),
            (_, ..0) => Some(false),
            (1.., _) => Some(!self.exact),
            (0, _) if !self.exact => Some(true),
            _ => None,
        }
    }

    pub fn substituted(&self, known: &dyn Fn(&Symbol) -> Option<Dim>) -> Self {
        Self { left: self.left.substituted(known), right: self.right.substituted(known), exact: self.exact }
    }

    /// Whether it holds for all of these sizes of a symbol, or for none.
    pub fn decided_within(&self, symbol: &Symbol, least: usize, most: usize) -> Option<bool> {
        let part = Dim::symbol(Symbol { least, most, ..symbol.clone() }).settled();
        self.substituted(&|other| (other == symbol).then(|| part.clone())).decided()
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        Vec::from_iter(&self.left.symbols() | &self.right.symbols())
    }

    /// A symbol that it says equals an expression in others, and that expression.
    pub fn definition(&self) -> Option<(Symbol, Dim)> {
        let defines = |(own, other): (&Dim, &Dim)| {
            own.as_symbol().filter(|symbol| self.exact && !other.symbols().contains(symbol)).zip(Some(other.clone()))
        };
        [(&self.left, &self.right), (&self.right, &self.left)].into_iter().find_map(defines)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.left, if self.exact { "==" } else { "<=" }, self.right)
    }
}

/// A dimension that the caller sets between runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub symbol: Symbol,
    /// The sizes that it may have, rising. Empty if it may have any within the symbol's bounds.
    pub list: Vec<usize>,
    /// The inputs and states that have it, by name, each with the axis.
    pub axes: Vec<(String, usize)>,
}

impl Dimension {
    /// An option that lists a few of its sizes, for advice.
    pub fn as_list(&self) -> String {
        let Symbol { name, least, most, .. } = &self.symbol;
        let sizes = std::collections::BTreeSet::from([most / 4, most / 2, *most].map(|size| size.max(*least)));
        format!(
            "{}={}",
            crate::shell_option("--dim", name),
            sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub dimensions: Vec<Dimension>,
    /// Checked before a run starts.
    pub conditions: Vec<Condition>,
    /// What else makes a run fail, in words.
    pub notes: Vec<String>,
    /// The one size of each listed dimension that this graph is for, by the dimension's position.
    pub chosen: Vec<(usize, usize)>,
}

impl Graph {
    /// Each dimension of a state that is left to run time, with its size after a run.
    pub fn carried_sizes(&self) -> impl Iterator<Item = (Symbol, &Dim)> {
        let states =
            self.body.params[self.input_names.len()..].iter().zip(&self.body.results[self.output_names.len()..]);
        let axes = states.flat_map(|(&old, &new)| self[old].shape.iter().zip(&self[new].shape));
        axes.filter_map(|(old, new)| Some((old.as_symbol()?, new)))
    }
}

impl Builder {
    /// Makes a run fail in which the condition is false.
    pub fn require(&mut self, condition: Condition) -> Result<()> {
        if self.proves(&condition) || self.conditions.contains(&condition) || self.checked.contains(&condition) {
            return Ok(());
        }
        if condition.decided().is_some() {
            return Err(self.misfit(format!("it needs {condition}, which never holds")));
        }
        let (slack, symbols) = (&condition.right - &condition.left, condition.symbols());
        if self.is_in_body() {
            if let [symbol] = &symbols[..] {
                self.raise_floor(symbol, &condition);
            }
            if symbols.iter().all(|symbol| !symbol.computed) {
                self.conditions.push(condition);
                return Ok(());
            }
            self.checked.push(condition.clone());
        }
        // It is checked where it stands: its sizes are not known earlier, or a run may not come here.
        let count = self.size(&slack)?;
        self.measure(count, if condition.exact { 0 } else { slack.extent() }).map(drop)
    }

    fn raise_floor(&mut self, symbol: &Symbol, condition: &Condition) {
        let least = self.floors.get(symbol).copied().unwrap_or(symbol.least);
        let (mut floor, mut ceiling) = (least, symbol.most);
        while floor < ceiling {
            let middle = floor.midpoint(ceiling);
            match condition.decided_within(symbol, floor, middle) {
                Some(false) => floor = middle + 1,
                _ => ceiling = middle,
            }
        }
        if floor > least {
            self.floors.insert(symbol.clone(), floor);
        }
    }

    /// Whether it holds in every run that passes the conditions so far.
    pub fn proves(&self, condition: &Condition) -> bool {
        let raised = |symbol: &Symbol| Some(Dim::symbol(Symbol { least: *self.floors.get(symbol)?, ..symbol.clone() }));
        let within_floors = || (!self.floors.is_empty()).then(|| condition.substituted(&raised).decided()).flatten();
        condition.decided().or_else(within_floors) == Some(true)
    }

    /// Like [`Dim::at_most`], but simpler where the conditions tell which it is.
    pub fn lesser(&self, a: &Dim, b: impl Into<Dim>) -> Dim {
        let b = b.into();
        let is_least = |(own, other): &(&Dim, &Dim)| self.proves(&Condition::at_most(*own, *other));
        [(a, &b), (&b, a)].into_iter().find(is_least).map_or_else(|| a.at_most(&b), |(own, _)| own.clone())
    }

    pub fn greater(&self, a: &Dim, b: impl Into<Dim>) -> Dim {
        Dim::ZERO - self.lesser(&(Dim::ZERO - a), Dim::ZERO - b.into())
    }

    /// Makes every run fail that gets here.
    pub fn fail_run(&mut self) -> Result<()> {
        let impossible = self.scalar(-1i64);
        self.measure(impossible, 0).map(drop)
    }

    /// The size as a rank-0 `I64`.
    pub fn size(&mut self, dim: &Dim) -> Result<ValueId> {
        if dim.is_constant() { Ok(self.scalar(dim.bounds().0)) } else { self.op(Op::Size(dim.clone()), &[]) }
    }

    /// A size that a rank-0 `I64` gives, for the rest of the open block. A run fails if it is outside `0..=most`.
    pub fn measure(&mut self, count: ValueId, most: usize) -> Result<Dim> {
        let symbol = Symbol { name: format!("count{}", self.values().len()), least: 0, most, computed: true };
        let count = self.cast(count, ElementType::I64)?;
        self.op(Op::Measure(symbol.clone()), &[count])?;
        Ok(if most == 0 { Dim::ZERO } else { Dim::symbol(symbol) })
    }

    /// The value, seen with this size along one axis.
    pub fn assume_size(&mut self, x: ValueId, axis: usize, size: &Dim) -> Result<ValueId> {
        let own = self[x].shape[axis].clone();
        if !may_be_equal(&own, size) {
            return Ok(x);
        }
        self.require(Condition::equal(own, size))?;
        let mut shape = self[x].shape.clone();
        shape[axis] = size.clone();
        let op = Op::Slice { starts: vec![Dim::ZERO; shape.len()], steps: vec![1; shape.len()], shape };
        Ok(self.add_node(op, &[x], None, Vec::new())?[0])
    }

    /// Gives the axes of `x` that are not 1 the sizes of `shape`, both counted from `skipped` before their ends.
    fn assume_shape(&mut self, mut x: ValueId, shape: &[Dim], skipped: usize) -> Result<ValueId> {
        for (axis, size) in (0..self[x].rank()).rev().zip(shape.iter().rev()).skip(skipped) {
            if self[x].shape[axis] != 1 && *size != 1 {
                x = self.assume_size(x, axis, size)?;
            }
        }
        Ok(x)
    }

    /// Operands that fit the primitive, under the conditions that it takes.
    pub(crate) fn reconcile(&mut self, op: &mut Op, inputs: &mut [ValueId]) -> Result<()> {
        match (&*op, &mut *inputs) {
            (Op::Map { shape, .. } | Op::Broadcast { shape }, inputs) => {
                for input in inputs {
                    *input = self.assume_shape(*input, shape, 0)?;
                }
            }
            (Op::MatMul, [a, b]) if self[*a].rank().min(self[*b].rank()) >= 2 => {
                let (shape, rows) = (self[*a].shape.clone(), self[*b].rank() - 2);
                let depth = narrower(&shape[shape.len() - 1], &self[*b].shape[rows]);
                *a = self.assume_size(*a, shape.len() - 1, &depth)?;
                *b = self.assume_size(*b, rows, &depth)?;
                *b = self.assume_shape(*b, &shape, 2)?;
            }
            (&Op::Concat { axis }, [first, rest @ ..]) => {
                let shape = self[*first].shape.clone();
                for part in rest {
                    for other in (0..shape.len().min(self[*part].rank())).filter(|&other| other != axis) {
                        *part = self.assume_size(*part, other, &shape[other])?;
                    }
                }
            }
            (Op::Reshape { shape }, [x]) => {
                let [from, to] = [&self[*x].shape, shape].map(Dim::product);
                if may_be_equal(&from, &to) {
                    self.require(Condition::equal(from, to))?;
                    *op = Op::Repack { shape: shape.clone() };
                }
            }
            (Op::Slice { starts, steps, shape }, [x]) => {
                for (((from, start), &step), len) in self[*x].shape.clone().iter().zip(starts).zip(steps).zip(shape) {
                    let last = start + (len - 1) * Dim::signed(step as i64);
                    let (low, high) = if step > 0 { (start, &last) } else { (&last, start) };
                    if *len != 0 && !(from.is_constant() && start.is_constant() && len.is_constant()) {
                        self.require(Condition::at_most(0, low))?;
                        self.require(Condition::at_most(high + 1, from))?;
                    }
                }
            }
            (&Op::ArgExtreme { axis, .. }, [x]) => {
                if let Some(len) = self[*x].shape.get(axis).filter(|len| !len.is_constant()) {
                    self.require(Condition::at_most(1, len))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether the two differ in form, and may still be equal in a run.
fn may_be_equal(a: &Dim, b: &Dim) -> bool {
    a != b && Condition::equal(a, b).decided() != Some(false)
}

/// Of two sizes that are taken to be equal, the one that takes less memory.
fn narrower(a: &Dim, b: &Dim) -> Dim {
    if (b.extent(), !b.is_constant()) < (a.extent(), !a.is_constant()) { b } else { a }.clone()
}

/// Two shapes that broadcast, with the narrower size wherever they may be equal.
pub(crate) fn unified(a: &[Dim], b: &[Dim]) -> [Shape; 2] {
    let mut shapes = [a.to_vec(), b.to_vec()];
    let [first, second] = &mut shapes;
    for (a, b) in first.iter_mut().rev().zip(second.iter_mut().rev()) {
        if *a != 1 && *b != 1 && may_be_equal(a, b) {
            *a = narrower(a, b);
            *b = a.clone();
        }
    }
    shapes
}
