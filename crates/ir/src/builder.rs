//! Builds a graph node by node, inferring and checking every type and shape.

use crate::error::ensure;
use crate::infer::infer;
use crate::limits::{MAX_TENSORS, check_shape, check_work};
use crate::sizes::unified;
use crate::{
    Block, Condition, Dim, ElementType, Epilogue, Error, Expr, Formula, Graph, Node, Op, Origin, Reduction, Result,
    Role, Scalar, Scope, Shape, Sizes, State, Symbol, Tensor, Value, ValueId, broadcast_shapes, shape_of,
};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

pub struct Builder {
    values: Vec<Value>,
    /// For each value, the depth of the block and the place in it of the node that computes it.
    producers: Vec<Option<(usize, usize)>>,
    /// The body, then each block that is open inside it.
    open: Vec<Block>,
    /// Given to the nodes that are added next.
    pub origin: Origin,
    /// Whether sizes that cannot be proved to fit become conditions. Otherwise they are errors.
    pub assumes: bool,
    /// Whether trained numbers stay out of formulas, so that others can replace them.
    pub is_replaceable: bool,
    pub(crate) conditions: Vec<Condition>,
    /// Those on computed sizes, which the body has checked so far.
    pub(crate) checked: Vec<Condition>,
    /// The least size that the conditions leave of each dimension whose range they cut.
    pub(crate) floors: BTreeMap<Symbol, usize>,
    /// Whether an error came of shapes that do not fit, which would fail in any runtime.
    pub has_misfit: Cell<bool>,
    /// What the user should know about runs that fail.
    pub notes: Vec<String>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            producers: Vec::new(),
            open: vec![Block::default()],
            origin: Origin::default(),
            assumes: false,
            is_replaceable: false,
            conditions: Vec::new(),
            checked: Vec::new(),
            floors: BTreeMap::new(),
            has_misfit: Cell::new(false),
            notes: Vec::new(),
        }
    }
}

impl Builder {
    /// `params` are the inputs and then the states, and `results` the outputs and then the next states.
    pub fn finish(
        mut self,
        results: Vec<ValueId>,
        input_names: Vec<String>,
        output_names: Vec<String>,
        states: Vec<State>,
    ) -> Graph {
        let body = self.close_block(results);
        assert!(self.open.is_empty(), "a block was left open");
        let sizes = Sizes { conditions: self.conditions, notes: self.notes, ..Sizes::default() };
        let values = self.values;
        let graph = Graph { values, body, input_names, output_names, states, sizes, ..Graph::default() };
        Graph { weight_elements: graph.constant_elements(), ..graph }
    }

    fn define(&mut self, value: Value, producer: Option<(usize, usize)>) -> ValueId {
        self.values.push(value);
        self.producers.push(producer);
        ValueId(self.values.len() as u32 - 1)
    }

    pub(crate) fn is_in_body(&self) -> bool {
        self.open.len() == 1
    }

    fn innermost(&mut self) -> &mut Block {
        self.open.last_mut().expect("the body stays open")
    }

    /// Adds a parameter to the innermost open block: at first, an input of the graph.
    pub fn param(&mut self, ty: ElementType, shape: Shape) -> Result<ValueId> {
        self.param_at(self.open.len() - 1, ty, shape)
    }

    /// Adds a parameter to the graph's body, whichever block is open.
    pub fn body_param(&mut self, ty: ElementType, shape: Shape) -> Result<ValueId> {
        self.param_at(0, ty, shape)
    }

    fn param_at(&mut self, depth: usize, ty: ElementType, shape: Shape) -> Result<ValueId> {
        check_shape(ty, &shape)?;
        let id = self.define(Value::new(ty, shape, if depth == 0 { Role::Input } else { Role::Activation }), None);
        self.open[depth].params.push(id);
        Ok(id)
    }

    /// Of the loops whose bodies are open, outermost first.
    pub fn trip_numbers(&self) -> Vec<ValueId> {
        self.open[1..].iter().filter_map(|block| block.params.first().copied()).collect()
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        let value = Value::new(tensor.ty(), shape_of(tensor.dims()), Role::Weight);
        self.define(Value { constant: Some(tensor), ..value }, None)
    }

    /// A constant that follows from training, such as a list of scales.
    pub fn trained(&mut self, tensor: Tensor) -> ValueId {
        self.constant(if self.is_replaceable { tensor.trained(self.values.len()) } else { tensor })
    }

    pub fn scalar(&mut self, value: impl Into<Scalar>) -> ValueId {
        self.constant(Tensor::scalar(value))
    }

    /// Nodes go into a new block until it is closed.
    pub fn open_block(&mut self) {
        self.open.push(Block::default());
    }

    pub fn close_block(&mut self, results: Vec<ValueId>) -> Block {
        let block = self.open.pop().expect("a block is open");
        for output in block.nodes.iter().flat_map(|node| &node.outputs) {
            self.producers[output.index()] = None;
        }
        Block { results, ..block }
    }

    /// The node that computes a value in scope; none for constants and parameters.
    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.producers[value.index()].map(|(depth, place)| &self.open[depth].nodes[place])
    }

    /// Whether a node of the innermost open block computes the value.
    pub fn is_local(&self, value: ValueId) -> bool {
        self.producers[value.index()].is_some_and(|(depth, _)| depth + 1 == self.open.len())
    }

    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn node(
        &mut self,
        mut op: Op,
        inputs: &[ValueId],
        epilogue: Option<Epilogue>,
        blocks: Vec<Block>,
    ) -> Result<Vec<ValueId>> {
        if !self.assumes {
            return self.add_node(op, inputs, epilogue, blocks);
        }
        let mut inputs = inputs.to_vec();
        self.reconcile(&mut op, &mut inputs)?;
        // A window must fit at least once.
        let slides_from = if matches!(op, Op::Conv { .. } | Op::Pool { .. }) { 2 } else { usize::MAX };
        let outputs = self.add_node(op, &inputs, epilogue, blocks)?;
        for &output in &outputs {
            for (axis, size) in self[output].shape.clone().into_iter().enumerate() {
                self.require(Condition::at_most(usize::from(axis >= slides_from), size))?;
            }
        }
        Ok(outputs)
    }

    pub(crate) fn add_node(
        &mut self,
        op: Op,
        inputs: &[ValueId],
        epilogue: Option<Epilogue>,
        blocks: Vec<Block>,
    ) -> Result<Vec<ValueId>> {
        ensure!(self.values.len() < MAX_TENSORS, "the model has more than {MAX_TENSORS} tensors, which is the limit");
        let typed = infer(&self.values, &op, inputs, epilogue.as_ref(), &blocks);
        let typed = typed.map_err(|error| if blocks.is_empty() { self.misfit(error.0) } else { error })?;
        typed.iter().try_for_each(|(ty, shape)| check_shape(*ty, shape))?;
        let operands = Vec::from_iter(inputs.iter().take(2).map(|&input| &self[input]));
        typed.iter().take(1).try_for_each(|(_, shape)| check_work(&op, &operands, shape))?;
        let place = Some((self.open.len() - 1, self.innermost().nodes.len()));
        let outputs: Vec<_> =
            typed.into_iter().map(|(ty, shape)| self.define(Value::new(ty, shape, Role::Activation), place)).collect();
        let origin = self.origin.clone();
        let node = Node { op, inputs: inputs.to_vec(), outputs: outputs.clone(), epilogue, blocks, origin };
        self.innermost().nodes.push(node);
        Ok(outputs)
    }

    /// Adds a primitive that has one output.
    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        Ok(self.node(op, inputs, None, Vec::new())?[0])
    }

    /// An elementwise formula over inputs that broadcast against each other.
    pub fn map<const N: usize>(
        &mut self,
        inputs: [ValueId; N],
        write: impl for<'a> FnOnce([Expr<'a>; N]) -> Expr<'a>,
    ) -> Result<ValueId> {
        let shape = self.common_shape(&inputs)?;
        self.generate(shape, &inputs, |_, operands| write(std::array::from_fn(|n| operands[n])))
    }

    /// An elementwise formula for a given shape, which may use [`Scope::position`] and need have no input.
    pub fn generate(
        &mut self,
        shape: Shape,
        inputs: &[ValueId],
        write: impl for<'a> FnOnce(&'a Scope, &[Expr<'a>]) -> Expr<'a>,
    ) -> Result<ValueId> {
        let (formula, numbers) = Formula::build_lifting(self.is_replaceable.then_some(inputs.len()), |scope| {
            let operands: Vec<_> = inputs.iter().enumerate().map(|(n, &id)| scope.input(n, self[id].ty)).collect();
            write(scope, &operands)
        })?;
        let numbers = Vec::from_iter(numbers.into_iter().map(|number| self.trained(Tensor::scalar(number))));
        self.op(Op::Map { formula, shape }, &[inputs, &numbers].concat())
    }

    pub fn common_shape(&self, values: &[ValueId]) -> Result<Shape> {
        values.iter().try_fold(Shape::new(), |shape, &value| self.broadcast_shape(&shape, &self[value].shape))
    }

    pub fn broadcast_shape(&self, a: &[Dim], b: &[Dim]) -> Result<Shape> {
        if !self.assumes {
            return broadcast_shapes(a, b);
        }
        let [a, b] = unified(a, b);
        broadcast_shapes(&a, &b).map_err(|error| self.misfit(error.0))
    }

    /// The error for shapes that do not fit.
    pub fn misfit(&self, what: String) -> Error {
        self.has_misfit.set(true);
        Error(what)
    }

    pub fn cast(&mut self, x: ValueId, ty: ElementType) -> Result<ValueId> {
        if self[x].ty == ty { Ok(x) } else { self.map([x], |[x]| x.cast(ty)) }
    }

    pub fn reshape(&mut self, x: ValueId, shape: Shape) -> Result<ValueId> {
        if self[x].shape == shape { Ok(x) } else { self.op(Op::Reshape { shape }, &[x]) }
    }

    pub fn broadcast(&mut self, x: ValueId, shape: Shape) -> Result<ValueId> {
        if self[x].shape == shape { Ok(x) } else { self.op(Op::Broadcast { shape }, &[x]) }
    }

    pub fn transpose(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let stays = axes.iter().copied().eq(0..self[x].rank());
        if stays { Ok(x) } else { self.op(Op::Transpose { axes: axes.to_vec() }, &[x]) }
    }

    /// `len` elements of one axis, from `start` on, `step` apart.
    pub fn slice(
        &mut self,
        x: ValueId,
        axis: usize,
        start: impl Into<Dim>,
        len: impl Into<Dim>,
        step: isize,
    ) -> Result<ValueId> {
        let mut shape = self[x].shape.clone();
        ensure!(axis < shape.len(), "{shape:?} has no axis {axis}");
        let (mut starts, mut steps) = (vec![Dim::ZERO; shape.len()], vec![1; shape.len()]);
        (starts[axis], steps[axis], shape[axis]) = (start.into(), step, len.into());
        self.op(Op::Slice { starts, steps, shape }, &[x])
    }

    /// The result has the input's type, so a sum of bytes wraps.
    pub fn reduce(&mut self, x: ValueId, reduction: Reduction, axes: &[usize]) -> Result<ValueId> {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        let reduced = self.op(Op::Reduce { reduction, axes }, &[x])?;
        self.cast(reduced, self[x].ty)
    }
}

impl Index<ValueId> for Builder {
    type Output = Value;
    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.index()]
    }
}

impl IndexMut<ValueId> for Builder {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.values[id.index()]
    }
}
