//! Adds nodes and constants to the new graph. Duplicates are shared, constant nodes are evaluated, and views of
//! views are composed, so no rule has to tidy up after itself.

use super::Rewriter;
use modelc_ir::{Dim, Epilogue, Node, Op, Result, Role, Scalar, Shape, Strided, Tensor, Value, ValueId, shape_of};

/// The sizes with ones before them, as broadcasting to this rank sees them.
pub(crate) fn aligned(dims: &[usize], rank: usize) -> Vec<usize> {
    std::iter::repeat_n(1, rank.saturating_sub(dims.len())).chain(dims.iter().copied()).collect()
}

impl Rewriter<'_> {
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        let value = Value::new(tensor.ty(), shape_of(tensor.dims()), Role::Weight);
        self.described_constant(Value { constant: Some(tensor), ..value })
    }

    /// A constant that has the name and the role of the one that it replaces.
    pub fn constant_like(&mut self, old: ValueId, tensor: Tensor) -> ValueId {
        let value = Value::new(tensor.ty(), shape_of(tensor.dims()), self[old].role);
        self.described_constant(Value { constant: Some(tensor), name: self[old].name.clone(), ..value })
    }

    pub(super) fn described_constant(&mut self, value: Value) -> ValueId {
        let tensor = value.constant.clone().expect("a value that no node or block defines is a constant");
        let similar = self.constants.entry(tensor.clone()).or_default();
        let same = |other: &Value| other.quantization == value.quantization;
        if let Some(&known) = similar.iter().find(|&&id| same(&self.builder[id])) {
            return known;
        }
        let id = self.builder.constant(tensor);
        self.builder[id] = value;
        similar.push(id);
        id
    }

    pub(super) fn node(&mut self, op: Op, inputs: &[ValueId], epilogue: Option<Epilogue>) -> Result<Vec<ValueId>> {
        if epilogue.is_some() || matches!(op, Op::Extern(_)) {
            return self.builder.node(op, inputs, epilogue, Vec::new());
        }
        let key = (op, inputs.to_vec());
        let in_scope = |&value: &ValueId| self[value].constant.is_some() || self.producer(value).is_some();
        if let Some(known) = self.computed.get(&key).filter(|outputs| outputs.iter().all(in_scope)) {
            return Ok(known.clone());
        }
        let mut outputs = self.builder.node(key.0.clone(), inputs, None, Vec::new())?;
        if let Some(tensors) = self.worth_folding(outputs[0]) {
            let from = inputs.iter().map(|&input| &self[input]).rev().max_by_key(|input| input.elements());
            let (name, role) = from.filter(|from| from.constant.is_some()).map(|from| (&from.name, from.role)).unzip();
            let (name, role) = (name.cloned().flatten(), role.unwrap_or(Role::Weight));
            for (output, tensor) in outputs.iter_mut().zip(tensors) {
                let value = Value { constant: Some(tensor), name: name.clone(), role, ..self[*output].clone() };
                *output = self.described_constant(value);
            }
        }
        self.computed.insert(key, outputs.clone());
        Ok(outputs)
    }

    /// Adds a primitive that has one output. None if the inputs do not fit it, and then the rule does not apply.
    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> Option<ValueId> {
        self.fused(op, inputs, None)
    }

    pub fn fused(&mut self, op: Op, inputs: &[ValueId], epilogue: Option<Epilogue>) -> Option<ValueId> {
        Some(self.node(op, inputs, epilogue).ok()?[0])
    }

    /// A tensor whose elements are all the same.
    pub fn filled(&mut self, element: Scalar, shape: &Shape) -> Option<ValueId> {
        let element = self.constant(Tensor::scalar(element));
        self.broadcast(element, shape)
    }

    pub fn reshape(&mut self, x: ValueId, shape: &Shape) -> Option<ValueId> {
        let base = self.viewed_by(x, |op| matches!(op, Op::Reshape { .. })).unwrap_or(x);
        if self[base].shape == *shape { Some(base) } else { self.op(Op::Reshape { shape: shape.clone() }, &[base]) }
    }

    pub fn reshape_to(&mut self, x: ValueId, dims: &[usize]) -> Option<ValueId> {
        self.reshape(x, &self.stand_ins.actual(dims))
    }

    /// Follows a reshape with an operand that broadcasts to its input: the result broadcasts to its output. None
    /// if the reshape merges an axis along which the operand repeats with one along which it does not.
    pub fn reshape_operand(&mut self, x: ValueId, from: &[usize], to: &[usize]) -> Option<ValueId> {
        let seen = Strided::row_major(&self.nominal_dims(x)?).broadcast(from).reshaped(to)?;
        let dims: Vec<_> = to.iter().zip(&seen.strides).map(|(&dim, &step)| if step == 0 { 1 } else { dim }).collect();
        self.reshape_to(x, &dims)
    }

    pub fn broadcast(&mut self, x: ValueId, shape: &Shape) -> Option<ValueId> {
        let base = self.viewed_by(x, |op| matches!(op, Op::Broadcast { .. })).unwrap_or(x);
        if Dim::product(&self[base].shape) == Dim::product(shape) {
            return self.reshape(base, shape);
        }
        self.op(Op::Broadcast { shape: shape.clone() }, &[base])
    }

    pub fn transpose(&mut self, x: ValueId, axes: &[usize]) -> Option<ValueId> {
        let (base, axes) = match self.producer(x).map(|node| (&node.op, &node.inputs)) {
            Some((Op::Transpose { axes: inner }, inputs)) => (inputs[0], axes.iter().map(|&a| inner[a]).collect()),
            _ => (x, axes.to_vec()),
        };
        let from = &self[base].shape;
        if axes.iter().filter(|&&axis| from[axis] != 1).is_sorted() {
            let shape = axes.iter().map(|&axis| from[axis].clone()).collect();
            return self.reshape(base, &shape);
        }
        self.op(Op::Transpose { axes }, &[base])
    }

    pub fn slice(&mut self, x: ValueId, starts: &[Dim], steps: &[isize], shape: &Shape) -> Option<ValueId> {
        let (mut base, mut starts) = (x, starts.to_vec());
        let mut steps: Vec<_> = steps.iter().zip(shape).map(|(&step, dim)| if *dim == 1 { 1 } else { step }).collect();
        if let Some(node) = self.producer(x)
            && let Op::Slice { starts: inner_starts, steps: inner_steps, .. } = &node.op
        {
            base = node.inputs[0];
            for (axis, &inner_step) in inner_steps.iter().enumerate() {
                starts[axis] = &inner_starts[axis] + &starts[axis] * Dim::signed(inner_step as i64);
                steps[axis] = if shape[axis] == 1 { 1 } else { steps[axis].checked_mul(inner_step)? };
            }
        }
        if self[base].shape == *shape && steps.iter().all(|&step| step == 1) {
            return Some(base);
        }
        self.op(Op::Slice { starts, steps, shape: shape.clone() }, &[base])
    }

    /// `len` elements of one axis, from `start` on, `step` apart.
    pub fn slice_axis(&mut self, x: ValueId, axis: usize, start: usize, len: usize, step: isize) -> Option<ValueId> {
        let mut shape = self[x].shape.clone();
        let (mut starts, mut steps) = (vec![Dim::ZERO; shape.len()], vec![1; shape.len()]);
        (starts[axis], steps[axis], shape[axis]) = (start.into(), step, len.into());
        self.slice(x, &starts, &steps, &shape)
    }

    /// None if the primitive is not a view.
    pub fn view(&mut self, op: &Op, x: ValueId) -> Option<ValueId> {
        match op {
            Op::Reshape { shape } => self.reshape(x, shape),
            Op::Transpose { axes } => self.transpose(x, axes),
            Op::Slice { starts, steps, shape } => self.slice(x, starts, steps, shape),
            Op::Broadcast { shape } => self.broadcast(x, shape),
            _ => None,
        }
    }

    /// For a rule that may have built the very node that it was given: the value, unless it has.
    pub fn if_other(&self, value: ValueId, node: &Node) -> Option<ValueId> {
        let same = self.producer(value).is_some_and(|new| new.op == node.op && new.inputs == node.inputs);
        (!same).then_some(value)
    }
}
