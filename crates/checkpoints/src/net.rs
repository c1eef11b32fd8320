//! Writes a graph in the words of PyTorch's modules, with the checkpoint's tensors under their own names.

use crate::config::Config;
use crate::{Result, Store};
use modelc_frontend::Setting::{Float, Int, Ints, Text};
use modelc_frontend::{DeclaredDim, Draft, Model, Setting, starred_part};
use modelc_ir::{ElementType, Tensor};
use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub(crate) enum Activation {
    Silu,
    Gelu,
    GeluTanh,
    Relu,
    Tanh,
    Sigmoid,
    Identity,
}

impl Activation {
    pub fn read(config: &Config, key: &str) -> Result<Self> {
        use Activation::*;
        let names = [
            ("silu", Silu),
            ("swish", Silu),
            ("gelu", Gelu),
            ("gelu_python", Gelu),
            ("gelu_new", GeluTanh),
            ("gelu_fast", GeluTanh),
            ("gelu_pytorch_tanh", GeluTanh),
            ("relu", Relu),
        ];
        config.choice(key, &names)?.ok_or_else(|| config.refusal(key, "the name of a function"))
    }
}

/// Tensors are known by their names, which every method takes and gives.
pub(crate) struct Net<'s> {
    pub draft: Draft,
    pub store: &'s Store,
    /// The module that new nodes are named after.
    pub scope: String,
    used: BTreeSet<String>,
    count: usize,
}

impl<'s> Net<'s> {
    pub fn new(store: &'s Store) -> Self {
        Self { draft: Draft::default(), store, scope: String::new(), used: BTreeSet::new(), count: 0 }
    }

    /// Of `i32[1, seq]`.
    pub fn token_input(&mut self, name: &str) -> String {
        self.draft.input(name, ElementType::I32, vec![DeclaredDim::Fixed(1), DeclaredDim::Named("seq".into())]);
        name.into()
    }

    pub fn output(&mut self, name: &str, x: &str) {
        self.named(name, "Identity", &[x], &[]);
        self.draft.output(name);
    }

    pub fn named(&mut self, name: &str, operator: &str, inputs: &[&str], settings: &[(&str, Setting)]) -> String {
        self.draft.node(operator, inputs.iter().map(|&input| input.into()).collect(), vec![name.into()], settings);
        name.into()
    }

    pub fn fresh_name(&mut self, kind: &str) -> String {
        self.count += 1;
        format!("{}:{kind}_{}", self.scope, self.count)
    }

    pub fn op_with(&mut self, operator: &str, inputs: &[&str], settings: &[(&str, Setting)]) -> String {
        let name = self.fresh_name(operator);
        self.named(&name, operator, inputs, settings)
    }

    pub fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.op_with(operator, inputs, &[])
    }

    pub fn constant(&mut self, tensor: Tensor) -> String {
        let name = self.fresh_name("Constant");
        self.draft.weight(&name, tensor);
        name
    }

    pub fn integers(&mut self, values: &[i64]) -> String {
        self.constant(Tensor::new([values.len()], values.to_vec()))
    }

    pub fn with_number(&mut self, operator: &str, x: &str, number: f64) -> String {
        let number = self.constant(Tensor::scalar(number as f32));
        self.op(operator, &[x, &number])
    }

    pub fn with_integer(&mut self, operator: &str, x: &str, number: i64) -> String {
        let number = self.constant(Tensor::scalar(number));
        self.op(operator, &[x, &number])
    }

    pub fn cast(&mut self, x: &str, ty: ElementType) -> String {
        self.op_with("Cast", &[x], &[("to", Int(ty.code().into()))])
    }

    pub fn reshape(&mut self, x: &str, shape: &[i64]) -> String {
        let shape = self.integers(shape);
        self.op("Reshape", &[x, &shape])
    }

    pub fn transpose(&mut self, x: &str, axes: &[i64]) -> String {
        self.op_with("Transpose", &[x], &[("perm", Ints(axes))])
    }

    /// Of `[1, seq, width]`, the row `[1, 1, width]` of the first token or, at -1, of the last.
    pub fn token(&mut self, x: &str, position: i64) -> String {
        let position = self.integers(&[position]);
        self.op_with("Gather", &[x, &position], &[("axis", Int(1))])
    }

    /// As a scalar.
    pub fn size(&mut self, x: &str, axis: i64) -> String {
        let shape = self.op("Shape", &[x]);
        self.with_integer("Gather", &shape, axis)
    }

    /// `[seq]` numbers from the scalar `first` on, one for each token of `x`.
    pub fn positions_from(&mut self, first: &str, x: &str) -> String {
        let (count, step) = (self.size(x, 1), self.constant(Tensor::scalar(1i64)));
        let end = self.op("Add", &[first, &count]);
        self.op("Range", &[first, &end, &step])
    }

    pub fn positions(&mut self, x: &str) -> String {
        let zero = self.constant(Tensor::scalar(0i64));
        self.positions_from(&zero, x)
    }

    pub fn has(&self, name: &str) -> bool {
        self.store.tensors.contains_key(name)
    }

    /// What the base model's tensors start with: that of the candidates under which it has this one, or else the first.
    pub fn root(&self, candidates: &[&'static str], name: &str) -> &'static str {
        candidates.iter().find(|root| self.has(&format!("{root}{name}"))).unwrap_or(&candidates[0])
    }

    /// Counts as its use.
    pub fn tensor(&mut self, name: &str, dims: &[usize]) -> Result<&'s Tensor> {
        const HELP: &str = "help: the config and the weights must be of one model; download or save both again";
        match self.store.tensors.get(name) {
            None => Err(format!("it lacks the tensor {name:?}\n  {HELP}")),
            Some(tensor) if tensor.ty() != ElementType::F32 => {
                Err(format!("the tensor {name:?} is of {}\n  help: save the model in f32, f16 or bf16", tensor.ty()))
            }
            Some(tensor) if tensor.dims() != dims => {
                Err(format!("the tensor {name:?} is {:?}, but the config makes it {dims:?}\n  {HELP}", tensor.dims()))
            }
            Some(tensor) => {
                self.used.insert(name.into());
                Ok(tensor)
            }
        }
    }

    pub fn weight(&mut self, name: &str, dims: &[usize]) -> Result<String> {
        let (is_new, tensor) = (!self.used.contains(name), self.tensor(name, dims)?);
        if is_new {
            // No kernel reads a narrow vector.
            self.draft.weight(name, if dims.len() == 1 { tensor.plain() } else { tensor.clone() });
        }
        Ok(name.into())
    }

    /// `dims` are the outputs and the inputs.
    pub fn linear(&mut self, module: &str, x: &str, dims: [usize; 2], has_bias: bool) -> Result<String> {
        let weight = self.weight(&format!("{module}.weight"), &dims)?;
        let bias = if has_bias { self.weight(&format!("{module}.bias"), &dims[..1])? } else { String::new() };
        Ok(self.named(module, "Gemm", &[x, &weight, &bias], &[("transB", Int(1))]))
    }

    /// The output layer of a language model. Where it is tied, a checkpoint has only the embedding.
    pub fn logits(&mut self, module: &str, tied: Option<&str>, x: &str, dims: [usize; 2]) -> Result<String> {
        let own = format!("{module}.weight");
        let weight = self.weight(tied.filter(|_| !self.has(&own)).unwrap_or(&own), &dims)?;
        let row = self.reshape(x, &[1, dims[1] as i64]);
        Ok(self.named(module, "Gemm", &[&row, &weight], &[("transB", Int(1))]))
    }

    pub fn embedding(&mut self, module: &str, ids: &str, dims: [usize; 2]) -> Result<String> {
        let table = self.weight(&format!("{module}.weight"), &dims)?;
        Ok(self.named(module, "Gather", &[&table, ids], &[]))
    }

    pub fn layer_norm(&mut self, module: &str, x: &str, width: usize, epsilon: f64) -> Result<String> {
        // The first BERTs have TensorFlow's names.
        let names = if self.has(&format!("{module}.gamma")) { ["gamma", "beta"] } else { ["weight", "bias"] };
        let [scale, bias] = names.map(|name| self.weight(&format!("{module}.{name}"), &[width]));
        Ok(self.named(module, "LayerNormalization", &[x, &scale?, &bias?], &[("epsilon", Float(epsilon as f32))]))
    }

    pub fn activate(&mut self, x: &str, activation: Activation) -> String {
        match activation {
            Activation::Silu => {
                let gate = self.op("Sigmoid", &[x]);
                self.op("Mul", &[x, &gate])
            }
            Activation::Gelu => self.op("Gelu", &[x]),
            Activation::GeluTanh => self.op_with("Gelu", &[x], &[("approximate", Text("tanh"))]),
            Activation::Relu => self.op("Relu", &[x]),
            Activation::Tanh => self.op("Tanh", &[x]),
            Activation::Sigmoid => self.op("Sigmoid", &[x]),
            Activation::Identity => x.into(),
        }
    }

    /// Ends one model. The next may use other tensors of the checkpoint.
    pub fn model(&mut self) -> Model {
        Model::from_draft(std::mem::take(&mut self.draft), self.store.files.clone(), self.store.asks_for_bytes)
    }

    /// Refuses a tensor that no model used, unless it fits one of the patterns, which have blanks between them.
    pub fn finish(self, idle: &str) -> Result<()> {
        let is_idle = |name: &str| idle.split(' ').any(|pattern| starred_part(pattern, name).is_some());
        let mut unused = self.store.tensors.keys().filter(|name| !self.used.contains(*name) && !is_idle(name));
        let Some(first) = unused.next() else { return Ok(()) };
        let more = Some(unused.count()).filter(|&count| count > 0).map(|count| format!(" and {count} more"));
        Err(format!(
            "the model that the config describes has no use for the tensor {first:?}{}\n  \
             help: check that the config is this model's own, and merge any adapter into the weights",
            more.unwrap_or_default()
        ))
    }
}
