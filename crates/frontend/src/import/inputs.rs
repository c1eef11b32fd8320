//! What each of the model's inputs becomes, after `--shape`, `--dim`, `--const` and `--state`.

use super::dimensions::{Opened, axis_named};
use super::signature::Signature;
use crate::network::{Declared, DeclaredDim, Network};
use crate::numbers;
use crate::problem::{Problem, Refusal, Result, ensure, refuse};
use crate::{Constant, ImportOptions};
use modelc_ir::{ElementType, Shape, Tensor, shape_of, shell_option};
use std::collections::{BTreeMap, BTreeSet};

pub(super) type NamedDims = BTreeMap<String, usize>;

pub(super) enum Feed {
    Input(ElementType, Shape),
    /// With its initial value, if the model has one.
    State(ElementType, Shape, Option<Tensor>),
    Constant(Tensor),
}

pub(super) struct Inputs<'m> {
    /// States come last. An input that is left to its stored value is not here.
    pub feeds: Vec<(&'m str, Result<Feed>)>,
    pub named_dims: NamedDims,
    pub notes: Vec<String>,
}

impl<'m> Inputs<'m> {
    /// `taken` names the offered inputs that become constants.
    pub fn new(
        network: &'m Network,
        options: &ImportOptions,
        signature: &Signature,
        taken: &BTreeSet<String>,
        opened: &[Opened],
    ) -> Result<Self, Vec<Problem>> {
        let graph = &network.graph;
        let (states, weights) = (BTreeMap::from_iter(signature.states.iter().copied()), graph.weights_by_name());
        let is_state = |name: &str| states.contains_key(name);
        let mut pins = Pins::new(&graph.inputs, options, taken)?;
        let mut names = BTreeSet::new();
        if let Some(input) = graph.inputs.iter().find(|input| !names.insert(&input.name)) {
            return Err(vec![Refusal::new("it is declared twice").at(format!("input {:?}", input.name))]);
        }
        if let Some(name) = pins.constants.keys().find(|name| is_state(name)) {
            return Err(vec![Refusal::new("it cannot be both a constant and a state").at(format!("input {name:?}"))]);
        }
        let mut fed: Vec<_> = graph
            .inputs
            .iter()
            .filter(|input| {
                let name = input.name.as_str();
                !weights.contains_key(name)
                    || is_state(name)
                    || pins.constants.contains_key(name)
                    || pins.shapes.contains_key(name)
            })
            .collect();
        fed.sort_by_key(|input| is_state(&input.name));
        let stored = |input: &Declared| weights.get(input.name.as_str()).copied().filter(|_| is_state(&input.name));
        let notes =
            fed.iter().filter(|input| stored(input).is_none()).filter_map(|input| pins.default_batch(input)).collect();
        let feed = |input: &Declared| {
            if let Some(tensor) = pins.constants.get(input.name.as_str()) {
                return Ok(Feed::Constant(tensor.clone()));
            }
            if let Some(initial) = stored(input).cloned().transpose()? {
                return Ok(Feed::State(initial.ty(), shape_of(initial.dims()), Some(initial)));
            }
            let (ty, mut shape) = (element_type(input)?, shape_of(&pins.shape(input)?));
            for (axis, dim) in shape.iter_mut().enumerate() {
                let place = (input.name.clone(), axis);
                let open = opened.iter().find(|(range, _)| range.axes.contains(&place)).map(|(_, size)| size.clone());
                *dim = open.or(pins.axes.get(&place).map(|&size| size.into())).unwrap_or(dim.clone());
            }
            Ok(if is_state(&input.name) { Feed::State(ty, shape, None) } else { Feed::Input(ty, shape) })
        };
        let feeds: Vec<_> = fed.into_iter().map(|input| (input.name.as_str(), feed(input))).collect();
        pins.named.retain(|name, _| opened.iter().all(|(range, _)| range.symbol.name != *name));
        Ok(Self { feeds, named_dims: pins.named, notes })
    }
}

fn element_type(input: &Declared) -> Result<ElementType> {
    input.ty.ok_or_else(|| match &input.foreign_type {
        Some(ty) => Refusal::new(format!("its type, {ty}, is not supported"))
            .help("export the part of the model that takes tensors of ordinary numbers"),
        None => Refusal::new("the model does not give its type"),
    })
}

/// What the options say about the inputs.
#[derive(Default)]
pub(super) struct Pins<'m> {
    pub shapes: BTreeMap<&'m str, Vec<usize>>,
    pub constants: BTreeMap<&'m str, Tensor>,
    pub named: NamedDims,
    /// What `--dim` gives, by input and axis.
    pub axes: BTreeMap<(String, usize), usize>,
}

impl<'m> Pins<'m> {
    pub fn new(
        inputs: &'m [Declared],
        options: &ImportOptions,
        taken: &BTreeSet<String>,
    ) -> Result<Self, Vec<Problem>> {
        let find = |name: &str| {
            inputs.iter().find(|input| input.name == name).ok_or_else(|| {
                let known = inputs.iter().map(|input| input.name.as_str());
                Refusal::new(format!("the model has no input {name:?}")).suggest(name, known)
            })
        };
        let (mut pins, mut problems) = (Self::default(), Vec::new());
        let mut report = |flag: &str, name: &str, outcome: Result<()>| {
            problems.extend(outcome.err().map(|refusal| refusal.at(format!("{flag} {name}"))));
        };
        for (name, size) in &options.dims {
            report("--dim", name, pins.pin_axes(inputs, name, size.most()));
        }
        for (name, dims) in &options.shapes {
            report("--shape", name, find(name).and_then(|input| pins.pin_shape(input, dims)));
        }
        for (name, constant) in &options.constants {
            report("--const", name, find(name).and_then(|input| pins.pin_value(input, constant)));
        }
        for (name, tensor) in &options.offered {
            report("input", name, find(name).map(|input| pins.offer(input, tensor, taken.contains(name))));
        }
        if problems.is_empty() { Ok(pins) } else { Err(problems) }
    }

    fn pin_axes(&mut self, inputs: &[Declared], name: &str, size: usize) -> Result<()> {
        let Some((input, axis)) = axis_named(inputs, name) else {
            check_dim_name(inputs, name)?;
            for input in inputs {
                let axes = input.dims.iter().flatten().enumerate().filter(|(_, dim)| dim_name(dim) == Some(name));
                self.axes.extend(axes.map(|(axis, _)| ((input.name.clone(), axis), size)));
            }
            return self.pin_dim(name, size);
        };
        match input.dims.as_ref().map(|dims| dims.get(axis)) {
            Some(Some(DeclaredDim::Named(name))) if !input.has_guessed_names => {
                return self.pin_axes(inputs, name, size);
            }
            Some(Some(DeclaredDim::Fixed(fixed @ 1..))) => refuse!("the model fixes that dimension at {fixed}"),
            Some(None) => refuse!("input {:?} has no axis {axis}", input.name),
            _ => self.axes.insert((input.name.clone(), axis), size),
        };
        Ok(())
    }

    fn pin_dim(&mut self, name: &str, size: usize) -> Result<()> {
        let pinned = *self.named.entry(name.into()).or_insert(size);
        ensure!(pinned == size, "it makes the dimension {name:?} {size}, but another option makes it {pinned}");
        Ok(())
    }

    fn pin_shape(&mut self, input: &'m Declared, dims: &[usize]) -> Result<()> {
        if let Some(declared) = &input.dims {
            // Old exporters write an open size as 0.
            let differs =
                |(dim, size): (&DeclaredDim, &usize)| matches!(dim, DeclaredDim::Fixed(fixed @ 1..) if fixed != size);
            if declared.len() != dims.len() || declared.iter().zip(dims).any(differs) {
                return Err(Refusal::new(format!("{dims:?} does not fit the model's {declared:?}"))
                    .help("only open dimensions can be pinned; for other sizes, export the model again"));
            }
            for (dim, &size) in declared.iter().zip(dims).filter(|_| !input.has_guessed_names) {
                if let DeclaredDim::Named(name) = dim {
                    self.pin_dim(name, size)?;
                }
            }
        }
        let pinned = self.shapes.entry(&input.name).or_insert_with(|| dims.to_vec());
        ensure!(pinned == dims, "it gives the shape {dims:?}, but another option gives {pinned:?}");
        Ok(())
    }

    fn pin_value(&mut self, input: &'m Declared, constant: &Constant) -> Result<()> {
        let ty = element_type(input)?;
        let tensor = match constant {
            Constant::Tensor(tensor) => numbers::convert(tensor, ty)?,
            Constant::Text(text) => {
                let words = text.split([',', ' ', '[', ']']).filter(|word| !word.is_empty());
                let values = words.map(|word| numbers::parse(word, ty)).collect::<Result<Vec<_>>>()?;
                let dims = match (self.shape(input), input.dims.as_deref()) {
                    (Ok(dims), _) => dims,
                    (Err(_), None) if values.len() == 1 => vec![],
                    (Err(_), None | Some([_])) => vec![values.len()],
                    (Err(unknown), _) => return Err(unknown),
                };
                let len = dims.iter().fold(1usize, |len, &dim| len.saturating_mul(dim));
                // One value fills a tensor, as long as that is of a size that someone would mean.
                let fills = values.len() == 1 && len <= 1 << 26;
                ensure!(values.len() == len || fills, "{} values do not make the shape {dims:?}", values.len());
                modelc_ir::limits::check_extents(ty, &dims)?;
                Tensor::from_fn(ty, dims, |position| values[position % values.len()])
            }
        };
        self.pin_shape(input, tensor.dims())?;
        ensure!(self.constants.insert(&input.name, tensor).is_none(), "it is given twice");
        Ok(())
    }

    /// Real data has the last word over the declared shape, but not over an option.
    fn offer(&mut self, input: &'m Declared, tensor: &Tensor, taken: bool) {
        self.shapes.entry(&input.name).or_insert_with(|| tensor.dims().to_vec());
        for (dim, &size) in input.dims.iter().flatten().zip(tensor.dims()) {
            if let DeclaredDim::Named(name) = dim {
                self.named.entry(name.clone()).or_insert(size);
            }
        }
        if taken {
            self.constants.entry(&input.name).or_insert_with(|| tensor.clone());
        }
    }

    /// Makes an open leading dimension 1 if it is a batch, and says so.
    fn default_batch(&mut self, input: &'m Declared) -> Option<String> {
        let dims = input.dims.as_ref().filter(|_| !self.shapes.contains_key(input.name.as_str()))?;
        if !is_batch(dims) {
            return None;
        }
        match &dims[0] {
            _ if input.has_guessed_names && self.axes.contains_key(&(input.name.clone(), 0)) => None,
            DeclaredDim::Named(name) if !self.named.contains_key(name) => {
                self.named.insert(name.clone(), 1);
                Some(format!("the batch dimension {name:?} is 1; change it with {}=N", shell_option("--dim", name)))
            }
            DeclaredDim::Unknown if !self.axes.contains_key(&(input.name.clone(), 0)) => {
                Some(format!("the batch dimension of input {:?} is 1; change it with --shape", input.name))
            }
            DeclaredDim::Fixed(0) if !self.axes.contains_key(&(input.name.clone(), 0)) => {
                Some(format!("input {:?} has a batch of 0, and so is empty; change it with --shape", input.name))
            }
            _ => None,
        }
    }

    fn shape(&self, input: &Declared) -> Result<Vec<usize>> {
        let name = &input.name;
        if let Some(dims) = self.shapes.get(name.as_str()) {
            return Ok(dims.clone());
        }
        let Some(declared) = &input.dims else {
            return Err(Refusal::new("the model does not give its shape").help("pin it with --shape"));
        };
        let mut dims = resolve(declared, &self.named);
        for (axis, dim) in dims.iter_mut().enumerate() {
            *dim = self.axes.get(&(name.clone(), axis)).map_or(dim.clone(), |&size| DeclaredDim::Fixed(size));
        }
        if is_batch(declared) && dims[0] == DeclaredDim::Unknown {
            dims[0] = DeclaredDim::Fixed(1);
        }
        fixed(&dims).map_err(|refusal| refusal.help("pin them with --shape or --dim"))
    }
}

/// Whether the leading dimension counts samples. Recurrent models often lead with time, and name it so.
fn is_batch(dims: &[DeclaredDim]) -> bool {
    let name = dims.first().and_then(dim_name).unwrap_or_default().to_lowercase();
    let is_time = ["seq", "time", "len", "frame", "step", "token"].iter().any(|word| name.contains(word));
    name.contains("batch") || (dims.len() > 1 && !is_time)
}

fn dim_name(dim: &DeclaredDim) -> Option<&str> {
    if let DeclaredDim::Named(name) = dim { Some(name) } else { None }
}

fn check_dim_name(inputs: &[Declared], name: &str) -> Result<()> {
    let known: BTreeSet<_> = inputs.iter().flat_map(|input| input.dims.iter().flatten()).filter_map(dim_name).collect();
    if known.contains(name) {
        return Ok(());
    }
    let refusal = Refusal::new(format!("no input has a dimension named {name:?}"));
    Err(refusal.help("pin unnamed dimensions with --shape").suggest(name, known))
}

/// Puts sizes in place of the names that have one.
pub(super) fn resolve(dims: &[DeclaredDim], named: &NamedDims) -> Vec<DeclaredDim> {
    let size = |dim| dim_name(dim).and_then(|name| named.get(name));
    dims.iter().map(|dim| size(dim).map_or_else(|| dim.clone(), |&size| DeclaredDim::Fixed(size))).collect()
}

pub(super) fn fixed(dims: &[DeclaredDim]) -> Result<Vec<usize>> {
    let size = |dim: &DeclaredDim| match dim {
        DeclaredDim::Fixed(size) => Ok(*size),
        _ => refuse!("it has unknown dimensions {dims:?}"),
    };
    dims.iter().map(size).collect()
}
