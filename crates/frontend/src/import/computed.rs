//! Sizes that a run computes, from other sizes or from the data, and their bounds.

use super::{Node, bounds};
use crate::problem::{Problem, Refusal, Result, ensure};
use modelc_ir::{Builder, Dim, ElementType, ValueId, shell_option};

/// A bound above this is what a type allows, and not what a model means.
const MOST_DERIVED: usize = 1 << 24;
/// No shape, list of axes or list of pads is longer.
const LONGEST_SETTING: usize = 16;

impl Node<'_, '_> {
    /// The elements of any small tensor, if formulas in run-time sizes give them.
    pub fn known_sizes(&mut self, g: &Builder, value: ValueId) -> Option<Vec<Dim>> {
        self.importer.folder.sizes(g, value)
    }

    /// An input that decides a shape, whose elements may follow from run-time sizes. They may be negative.
    pub fn sizes(&mut self, g: &mut Builder, input: usize) -> Result<Vec<Dim>> {
        let value = self.input(input)?;
        let is_arithmetic = |size: &Result<Dim, (ValueId, usize)>| {
            size.as_ref().err().is_none_or(|&(source, _)| modelc_eval::parameters(g, source).is_empty())
        };
        let each = self.known(g, value)?.is_none().then(|| self.importer.folder.each_size(g, value)).flatten();
        let Some(each) = each.filter(|each| each.iter().all(is_arithmetic)) else {
            return Ok(self.constant_ints(g, input)?.into_iter().map(Dim::signed).collect());
        };
        each.into_iter().map(|size| size.or_else(|(source, place)| read_size(g, source, place))).collect()
    }

    /// Like [`Self::ints_or_input`].
    pub fn sizes_or_input(&mut self, g: &mut Builder, name: &'static str, input: usize) -> Result<Option<Vec<Dim>>> {
        match self.get::<Vec<i64>>(name)? {
            None if self.optional(input).is_some() => self.sizes(g, input).map(Some),
            attribute => Ok(attribute.map(|sizes| sizes.into_iter().map(Dim::signed).collect())),
        }
    }

    /// An input that is one size.
    pub fn size(&mut self, g: &mut Builder, input: usize) -> Result<Dim> {
        let sizes = self.sizes(g, input)?;
        ensure!(sizes.len() == 1, "its input {:?} must be one number, not {}", self.call.inputs[input], sizes.len());
        Ok(sizes[0].clone())
    }

    /// One integer as a size: a formula if there is one, and else what a run finds there.
    pub fn size_in(&mut self, g: &mut Builder, number: ValueId) -> Result<Dim> {
        self.known_sizes(g, number).and_then(|mut sizes| sizes.pop()).map_or_else(|| read_size(g, number, 0), Ok)
    }

    /// The first thing that stood in the way of the graphs imported so far.
    pub fn inner_problem(&self) -> Option<Problem> {
        self.importer.problems(&self.inner_failures).into_iter().next()
    }

    pub fn place(&self) -> String {
        self.importer.place(self.call)
    }

    /// Whether the data decides any of these inputs. Settings that are offered as constants are not data.
    pub fn has_data_in(&mut self, g: &Builder, inputs: &[usize]) -> Result<bool> {
        for value in Vec::from_iter(inputs.iter().filter_map(|&input| self.optional(input))) {
            let is_setting = |source: &ValueId| {
                let name = self.importer.inputs.get(source);
                let is_offered =
                    self.importer.options.offered.iter().any(|(offered, _)| Some(&offered.as_str()) == name);
                is_offered && g[*source].rank() <= 1 && g[*source].elements() <= LONGEST_SETTING
            };
            let has_offers = !self.importer.options.offered.is_empty();
            let sources = if has_offers { modelc_eval::parameters(g, value) } else { Vec::new() };
            let is_offered = !sources.is_empty() && sources.iter().all(is_setting);
            if !is_offered && self.known(g, value)?.is_none() && self.known_sizes(g, value).is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// No count in the tensor is greater.
    pub fn greatest(&self, g: &Builder, counts: ValueId) -> usize {
        bounds::of(g, counts).1 as usize
    }

    /// One number as a size, of at most its [bound](Self::bound).
    pub fn measure(&mut self, g: &mut Builder, count: ValueId, most: Option<usize>) -> Result<Dim> {
        let count = g.reshape(count, Vec::new())?;
        if let Some([size]) = self.known_sizes(g, count).as_deref() {
            let fits = size.bounds().1 >= 0 && most.is_none_or(|most| size.bounds().0 <= most as i64);
            return fits.then(|| size.clone()).ok_or_else(|| Refusal::new(format!("its count {size} is out of range")));
        }
        let most = self.bound(g, count, most)?;
        Ok(g.measure(count, most)?)
    }

    /// The least of `most`, of what the number can be, and of the user's bound for an output of the node.
    pub fn bound(&mut self, g: &Builder, count: ValueId, most: Option<usize>) -> Result<usize> {
        let (options, outputs) = (self.importer.options, &self.call.outputs);
        let given: Vec<_> = options.bounds.iter().filter(|(name, _)| outputs.contains(name)).collect();
        self.importer.used_bounds.extend(given.iter().map(|(name, _)| name.as_str()));
        let derived = Some(self.greatest(g, count)).filter(|&derived| derived <= MOST_DERIVED);
        let Some(most) = given.iter().map(|(_, most)| *most).chain(most).chain(derived).min() else {
            let name = (0..outputs.len()).rfind(|&output| self.wants(output)).map_or("OUTPUT", |n| &outputs[n]);
            return Err(Refusal::new("its output's size depends on the data, and nothing bounds it")
                .help(format!("give the most elements that it may have with {}=N", shell_option("--bound", name))));
        };
        Ok(most)
    }
}

/// One element of a tensor, as a size that each run reads.
fn read_size(g: &mut Builder, source: ValueId, place: usize) -> Result<Dim> {
    let (least, most) = bounds::of(g, source);
    let is_bounded = most - least <= MOST_DERIVED as f64;
    ensure!(is_bounded, "a size is computed for it in a way that has no bound");
    let (least, most) = (least.floor() as i64, most.ceil() as i64);
    let list = g.reshape(source, vec![g[source].elements().into()])?;
    let one = g.slice(list, 0, place, 1, 1)?;
    let one = g.reshape(one, Vec::new())?;
    let excess = g.map([one], |[one]| one.cast(ElementType::I64) - least)?;
    Ok(g.measure(excess, (most - least) as usize)? + Dim::signed(least))
}
