//! Writes the quantize and dequantize groups. A tensor that becomes bytes keeps its id for their dequantized form,
//! so its readers need no change.

use super::Calibration;
use super::ranges::{Steps, pads};
use super::rounding::{Rounded, round};
use super::sites::{Site, Sites, axis_after, selects};
use crate::narrow::Narrowing;
use crate::simplify::{bias_of, channel_axis};
use modelc_ir::ElementType::{self, F32, I8, I32};
use modelc_ir::{
    Expr, Formula, Graph, Node, Op, Origin, Quantization, Reduction, Result, Role, Tensor, Value, ValueId, fixed_shape,
    shape_of,
};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Steps, and the axis of the tensor that their channels are along.
#[derive(Clone)]
struct Scaling {
    steps: Arc<Steps>,
    axis: usize,
}

#[derive(Clone)]
struct Bytes {
    q: ValueId,
    scaling: Scaling,
}

struct Writer<'a> {
    graph: Graph,
    old: &'a [Node],
    /// Without the layers that stay float.
    sites: Sites,
    calibration: &'a Calibration,
    /// For the floats that are now exactly what their bytes stand for.
    replaced: HashMap<ValueId, Bytes>,
    /// For those that only layers read as bytes.
    copied: HashMap<ValueId, Bytes>,
    /// The results of integer products, whose factors take in a division for nothing.
    scaled_sums: HashSet<ValueId>,
    /// The places of biases that went into their layers.
    absorbed: HashSet<usize>,
    is_replaceable: bool,
    origin: Origin,
}

/// The values keep their ids, and what is no longer needed is left in.
pub(super) fn insert(mut graph: Graph, narrowing: &Narrowing, calibration: &Calibration) -> Result<Graph> {
    let (mut sites, old) = (Sites::of(&graph), &std::mem::take(&mut graph.body.nodes));
    sites.layers.retain(|&place| !narrowing.leaves_float(&graph, &old[place]));
    let (replaced, copied, scaled_sums, absorbed, origin) = Default::default();
    let is_replaceable = narrowing.is_replaceable;
    let mut writer =
        Writer { is_replaceable, graph, old, sites, calibration, replaced, copied, scaled_sums, absorbed, origin };
    for (place, node) in old.iter().enumerate() {
        writer.origin = node.origin.clone();
        if !(writer.absorbed.contains(&place) || writer.layer(place)? || writer.on_bytes(node)?) {
            writer.graph.body.nodes.push(node.clone());
        }
        node.outputs.iter().try_for_each(|&output| writer.store_as_bytes(node, output))?;
    }
    Ok(writer.graph)
}

impl Writer<'_> {
    fn add_value(&mut self, value: Value) -> ValueId {
        self.graph.values.push(value);
        ValueId(self.graph.values.len() as u32 - 1)
    }

    fn shaped_like(&mut self, like: ValueId, ty: ElementType) -> ValueId {
        self.add_value(Value::new(ty, self.graph[like].shape.clone(), Role::Activation))
    }

    fn constant(&mut self, tensor: Tensor, role: Role, name: Option<Arc<str>>) -> ValueId {
        let value = Value::new(tensor.ty(), shape_of(tensor.dims()), role);
        self.add_value(Value { constant: Some(tensor), name, ..value })
    }

    /// Numbers that follow from the samples.
    fn measured(&self, tensor: Tensor) -> Tensor {
        if self.is_replaceable { tensor.trained(("measured", self.graph.values.len())) } else { tensor }
    }

    fn add_node(&mut self, op: Op, inputs: &[ValueId], output: ValueId) -> ValueId {
        let (inputs, outputs, origin) = (inputs.to_vec(), vec![output], self.origin.clone());
        self.graph.body.nodes.push(Node { op, inputs, outputs, epilogue: None, blocks: Vec::new(), origin });
        output
    }

    fn map<const N: usize>(
        &mut self,
        inputs: [ValueId; N],
        output: ValueId,
        write: impl for<'s> FnOnce([Expr<'s>; N]) -> Expr<'s>,
    ) -> Result<ValueId> {
        let formula = Formula::build(|scope| write(std::array::from_fn(|n| scope.input(n, self.graph[inputs[n]].ty))))?;
        Ok(self.add_node(Op::Map { formula, shape: self.graph[output].shape.clone() }, &inputs, output))
    }

    /// A number for all of `x`, or one for each position along an axis.
    fn along(&mut self, x: ValueId, axis: usize, numbers: Vec<f32>) -> ValueId {
        let dims = if numbers.len() == 1 {
            vec![]
        } else {
            [vec![numbers.len()], vec![1; self.graph[x].rank() - axis - 1]].concat()
        };
        self.constant(self.measured(Tensor::new(dims, numbers)), Role::Scale, None)
    }

    fn chosen(&self, value: ValueId) -> Option<Scaling> {
        let Site { name, axis, .. } = self.sites.tensors.get(&value)?;
        Some(Scaling { steps: self.calibration.steps.get(name)?.clone()?, axis: *axis })
    }

    /// That of a tensor that becomes bytes for all who read it, which is what saves memory. A matrix that others than
    /// layers read is usually a residual stream, whose errors would add up through the whole model.
    fn stored(&self, value: ValueId) -> Option<Scaling> {
        let is_matrix_layer = |place: &usize| self.sites.layers.contains(place) && self.old[*place].op == Op::MatMul;
        let (readers, site) = (self.sites.readers_of(value), self.sites.tensors.get(&value)?);
        let is_shared_matrix = readers.iter().any(is_matrix_layer) && !readers.iter().all(is_matrix_layer);
        let is_owned = site.owners.iter().all(|owner| self.sites.layers.contains(owner));
        if is_shared_matrix || !is_owned || self.graph.body.results.contains(&value) {
            return None;
        }
        // What is only selected from takes the steps of the selection, and so is rounded once.
        let (mut later, mut axis) = (value, Some(site.axis));
        while let &[place] = self.sites.readers_of(later)
            && selects(&self.old[place])
        {
            axis = axis.and_then(|axis| axis_after(&self.graph, &self.old[place], later, axis));
            later = self.old[place].outputs[0];
            if let Some(chosen) =
                self.chosen(later).filter(|chosen| chosen.steps.is_uniform() || Some(chosen.axis) == axis)
            {
                return Some(Scaling { axis: site.axis, ..chosen });
            }
        }
        self.chosen(value)
    }

    fn in_steps(&mut self, x: ValueId, Scaling { steps, axis }: &Scaling) -> Result<ValueId> {
        let result = self.shaped_like(x, F32);
        if self.scaled_sums.contains(&x) {
            let scales = self.along(x, *axis, steps.scales.clone());
            return self.map([x, scales], result, |[x, scales]| x / scales);
        }
        let factors = self.along(x, *axis, steps.scales.iter().map(|scale| 1.0 / scale).collect());
        self.map([x, factors], result, |[x, factors]| x * factors)
    }

    fn rounded(&mut self, in_steps: ValueId, scaling: Scaling) -> Result<Bytes> {
        let (zeros, q) =
            (self.along(in_steps, scaling.axis, scaling.steps.zeros.clone()), self.shaped_like(in_steps, I8));
        self.map([in_steps, zeros], q, |[steps, zeros]| (steps.round() + zeros).cast(I8))?;
        Ok(Bytes { q, scaling })
    }

    fn quantize(&mut self, x: ValueId, scaling: Scaling) -> Result<Bytes> {
        let in_steps = self.in_steps(x, &scaling)?;
        self.rounded(in_steps, scaling)
    }

    /// Each integer is the sum of `count` bytes.
    fn dequantize(
        &mut self,
        q: ValueId,
        Scaling { steps, axis }: &Scaling,
        count: usize,
        output: ValueId,
    ) -> Result<ValueId> {
        let zeros = self.along(q, *axis, steps.zeros.iter().map(|zero| zero * count as f32).collect());
        let scales = self.along(q, *axis, steps.scales.clone());
        self.map([q, zeros, scales], output, |[q, zeros, scales]| (q.cast(F32) - zeros) * scales)
    }

    /// Defines a value of the old graph by its bytes. They take its name, since the floats will not be stored.
    fn replace(&mut self, value: ValueId, bytes: Bytes) -> Result<()> {
        let Scaling { steps, axis } = &bytes.scaling;
        let zero_points = (0..steps.scales.len()).map(|channel| steps.zero(channel) as i32).collect();
        let quantization =
            Quantization { scales: steps.scales.clone(), zero_points, axis: (!steps.is_uniform()).then_some(*axis) };
        (self.graph[bytes.q].name, self.graph[bytes.q].quantization) =
            (self.graph[value].name.take(), Some(Arc::new(quantization)));
        self.dequantize(bytes.q, &bytes.scaling, 1, value)?;
        self.replaced.insert(value, bytes);
        Ok(())
    }

    fn store_as_bytes(&mut self, node: &Node, value: ValueId) -> Result<()> {
        let Some(scaling) = self.stored(value).filter(|_| !self.replaced.contains_key(&value)) else { return Ok(()) };
        let float = self.shaped_like(value, F32);
        let mut outputs = self.graph.body.nodes.iter_mut().rev().flat_map(|node| &mut node.outputs);
        *outputs.find(|output| **output == value).expect("its node was just added") = float;
        if self.scaled_sums.contains(&value) {
            self.scaled_sums.insert(float);
        }
        let relu = Op::Map {
            formula: Formula::build(|scope| scope.input(0, F32).max(0.0))?,
            shape: self.graph[value].shape.clone(),
        };
        let bytes = match node.inputs[..] {
            // ReLU lets a scale through to the product before it.
            [sums]
                if node.op == relu
                    && self.scaled_sums.contains(&sums)
                    && self.graph[sums].shape == self.graph[value].shape =>
            {
                let (in_steps, rectified) = (self.in_steps(sums, &scaling)?, self.shaped_like(value, F32));
                self.add_node(relu, &[in_steps], rectified);
                self.rounded(rectified, scaling)?
            }
            _ => self.quantize(float, scaling)?,
        };
        self.replace(value, bytes)
    }

    /// Does on bytes what needs no arithmetic but sums. False if the node is no such thing.
    fn on_bytes(&mut self, node: &Node) -> Result<bool> {
        let (Some(&x), &[y]) = (node.inputs.first(), &node.outputs[..]) else { return Ok(false) };
        if let (&Op::Concat { axis }, Some(scaling)) = (&node.op, self.stored(y)) {
            let (mut parts, mut first) = (Vec::new(), 0);
            for &part in &node.inputs {
                let channels = first..first + self.graph[part].extents()[axis];
                let own = |all: &[f32]| {
                    if all.len() > 1 && axis == scaling.axis { all[channels.clone()].into() } else { all.into() }
                };
                let steps = Arc::new(Steps { scales: own(&scaling.steps.scales), zeros: own(&scaling.steps.zeros) });
                parts.push(self.quantize(part, Scaling { steps, ..scaling })?.q);
                first = channels.end;
            }
            let q = self.shaped_like(y, I8);
            self.add_node(node.op.clone(), &parts, q);
            return self.replace(y, Bytes { q, scaling }).map(|()| true);
        }
        let Some(Bytes { q: from, scaling: Scaling { steps, axis } }) = self.replaced.get(&x).cloned() else {
            return Ok(false);
        };
        let Some(axis) = (if steps.is_uniform() { Some(0) } else { axis_after(&self.graph, node, x, axis) }) else {
            return Ok(false);
        };
        let scaling = Scaling { steps, axis };
        if selects(node) {
            let q = self.shaped_like(y, I8);
            self.add_node(node.op.clone(), &[from], q);
            return self.replace(y, Bytes { q, scaling }).map(|()| true);
        }
        let Some(count) = summands(&self.graph, node).filter(|&count| count < 1 << 16) else { return Ok(false) };
        let sums = self.shaped_like(y, I32);
        self.add_node(node.op.clone(), &[from], sums);
        self.dequantize(sums, &scaling, count, y).map(|_| true)
    }

    /// The group of the product at this place, with its bias. False if it stays a product of floats.
    fn layer(&mut self, place: usize) -> Result<bool> {
        let (node, true) = (&self.old[place], self.sites.layers.contains(&place)) else { return Ok(false) };
        let (x, axis, name) =
            (node.inputs[0], channel_axis(&self.graph, node), self.graph[node.inputs[1]].name.clone());
        let suits = |chosen: &Scaling| {
            (chosen.steps.is_uniform() || chosen.axis == axis) && (chosen.steps.zeros.len() == 1 || !pads(node))
        };
        let Some(chosen) = self.chosen(x).filter(suits) else { return Ok(false) };
        let is_as_chosen = |Bytes { scaling: Scaling { steps, axis }, .. }: &&Bytes| match steps.is_uniform() {
            true => chosen.steps.is_uniform(),
            false if self.is_replaceable => Arc::ptr_eq(steps, &chosen.steps) && *axis == chosen.axis,
            false => (steps, *axis) == (&chosen.steps, chosen.axis),
        };
        let ready = self.replaced.get(&x).filter(is_as_chosen).or(self.copied.get(&x)).cloned();
        let means = self.calibration.means.get(&self.sites.tensors[&x].name).filter(|_| chosen.axis == axis);
        let steps = &ready.as_ref().map_or(&chosen, |bytes| &bytes.scaling).steps;
        let Some(Rounded { weights, input, correction }) = round(&self.graph, node, steps, means.map(Vec::as_slice))
        else {
            return Ok(false);
        };
        let bytes = ready.map_or_else(|| self.quantize(x, chosen), Ok)?;
        self.copied.insert(x, bytes.clone());

        let (mut scales, (result, mut bias)) =
            (weights.scales().to_vec::<f32>(), self.absorb_bias(node, correction.len()));
        for ((scale, bias), correction) in scales.iter_mut().zip(&mut bias).zip(correction) {
            *bias += correction as f32;
            // A channel without weights may have any scale, so it takes one that suits its bias.
            *scale = if *scale == 0.0 { bias.abs().max(1e-6) / (input.scale(0) * 65536.0) } else { *scale };
            // A whole number of steps can be added to the integer sums.
            let step = input.scale(0) * *scale;
            *bias = Some((*bias / step).round() * step).filter(|whole| whole.is_finite()).unwrap_or(*bias);
        }
        let zero = weights.zero_points().get(0).to_f64();
        let given = self.graph[node.inputs[1]].constant.clone();
        let codes = weights.codes().plain().derived(&self.sites.tensors[&x].name, &given);
        let codes = self.constant(codes, Role::Weight, name.clone());
        let scales = self.constant(self.measured(Tensor::new(weights.scales().dims(), scales)), Role::Scale, None);
        let (w, floats, product) =
            (self.shaped_like(codes, F32), self.shaped_like(x, F32), self.shaped_like(result, F32));
        self.map([codes, scales], w, |[codes, scales]| (codes.cast(F32) - zero) * scales)?;
        self.dequantize(bytes.q, &Scaling { steps: Arc::new(input), axis }, 1, floats)?;
        self.add_node(node.op.clone(), &[floats, w], product);
        let dims = [vec![bias.len()], vec![1; self.graph[result].rank() - axis - 1]].concat();
        // It is a whole number of steps, as a bias that was stored as integers is.
        let whole = self.measured(Tensor::scalar(0i32));
        let bias = self.constant(Tensor::new(dims, bias).derived("bias", [&whole]), Role::Bias, name);
        self.scaled_sums.insert(result);
        self.map([product, bias], result, |[product, bias]| product + bias).map(|_| true)
    }

    /// The product's result with its bias, and that bias for each channel: zeros if it has none.
    fn absorb_bias(&mut self, product: &Node, channels: usize) -> (ValueId, Vec<f32>) {
        let y = product.outputs[0];
        if let [place] = *self.sites.readers_of(y)
            && let Some(bias) = bias_of(&self.graph, product, &self.old[place])
            && !self.graph.body.results.contains(&y)
        {
            self.absorbed.insert(place);
            return (self.old[place].outputs[0], self.graph[bias].constant.as_ref().expect("it is constant").to_vec());
        }
        (y, vec![0.0; channels])
    }
}

/// How many elements each result of a sum has, if that is the same for all.
fn summands(graph: &Graph, node: &Node) -> Option<usize> {
    let dims = fixed_shape(&graph[node.inputs[0]].shape).ok()?;
    match &node.op {
        Op::Reduce { reduction: Reduction::Sum, axes } => Some(axes.iter().map(|&axis| dims[axis]).product()),
        Op::Pool { reduction: Reduction::Sum, window } => {
            window.iter().map(|axis| (axis.before + axis.after == 0).then_some(axis.size)).product()
        }
        _ => None,
    }
}
