//! Writes the quantize and dequantize groups. A tensor that becomes bytes keeps its id for their dequantized form,
//! so its readers need no change.

use super::Calibration;
use super::bias::correct_bias;
use super::sites::Sites;
use crate::rewrite::{aligned, prune};
use modelc_eval::round_to_levels;
use modelc_ir::ElementType::{self, F32, I8, I32};
use modelc_ir::{
    Binary, Expr, Formula, Graph, Narrow, Node, Op, Origin, Quantization, Reduction, Result, Role, Tensor, Term, Value,
    ValueId, fixed_shape, shape_of,
};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Bytes that stand for `(q - zero) * scale`.
#[derive(Clone, Copy)]
struct Bytes {
    q: ValueId,
    scale: f32,
    zero: i32,
}

struct Writer<'a> {
    graph: Graph,
    old: &'a [Node],
    sites: Sites,
    calibration: &'a Calibration,
    /// For the floats that have been quantized.
    bytes: HashMap<ValueId, Bytes>,
    /// Those among them that are now exactly what their bytes stand for.
    replaced: HashSet<ValueId>,
    /// The places of biases that went into their layers.
    absorbed: HashSet<usize>,
    origin: Origin,
}

pub(super) fn insert(mut graph: Graph, exempt: &[String], calibration: &Calibration) -> Result<Graph> {
    let (sites, old) = (Sites::of(&graph, exempt), &std::mem::take(&mut graph.body.nodes));
    let (bytes, replaced, absorbed, origin) = Default::default();
    let mut writer = Writer { graph, old, sites, calibration, bytes, replaced, absorbed, origin };
    for (place, node) in old.iter().enumerate() {
        writer.origin = node.origin.clone();
        if !(writer.absorbed.contains(&place) || writer.layer(place)? || writer.on_bytes(node)?) {
            writer.graph.body.nodes.push(node.clone());
        }
        node.outputs.iter().try_for_each(|&output| writer.store_as_bytes(output))?;
    }
    Ok(prune(writer.graph))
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

    fn steps(&self, value: ValueId) -> Option<(f32, i32)> {
        self.calibration.steps(self.sites.tensors.get(&value)?)
    }

    fn quantize(&mut self, x: ValueId, (scale, zero): (f32, i32)) -> Result<Bytes> {
        let (divisor, steps, q) = (
            self.constant(Tensor::scalar(scale), Role::Scale, None),
            self.shaped_like(x, F32),
            self.shaped_like(x, I8),
        );
        self.map([x, divisor], steps, |[x, scale]| x / scale)?;
        self.map([steps], q, |[steps]| (steps.round() + f64::from(zero)).cast(I8))?;
        Ok(Bytes { q, scale, zero })
    }

    fn dequantize(&mut self, Bytes { q, scale, zero }: Bytes, output: ValueId) -> Result<ValueId> {
        self.map([q], output, |[q]| (q.cast(F32) - f64::from(zero)) * f64::from(scale))
    }

    /// Defines a value of the old graph by its bytes. They take its name, since the floats will not be stored.
    fn replace(&mut self, value: ValueId, bytes: Bytes) -> Result<()> {
        let quantization = Quantization { scales: vec![bytes.scale], zero_points: vec![bytes.zero], axis: None };
        (self.graph[bytes.q].name, self.graph[bytes.q].quantization) =
            (self.graph[value].name.take(), Some(Arc::new(quantization)));
        self.replaced.insert(value);
        self.bytes.insert(value, bytes);
        self.dequantize(bytes, value).map(drop)
    }

    /// Images become bytes for all who read them, which is what saves memory. A matrix that others than layers read
    /// is usually a residual stream, whose few large channels would leave the rest too few steps.
    fn store_as_bytes(&mut self, value: ValueId) -> Result<()> {
        let is_matrix_layer =
            |place: &usize| self.sites.layers.contains_key(place) && self.old[*place].op == Op::MatMul;
        let readers = self.sites.readers_of(value);
        let is_shared_matrix = readers.iter().any(is_matrix_layer) && !readers.iter().all(is_matrix_layer);
        let stays = is_shared_matrix || self.bytes.contains_key(&value) || self.graph.body.results.contains(&value);
        let Some(steps) = self.steps(value).filter(|_| !stays) else { return Ok(()) };
        let float = self.shaped_like(value, F32);
        let mut outputs = self.graph.body.nodes.iter_mut().rev().flat_map(|node| &mut node.outputs);
        *outputs.find(|output| **output == value).expect("its node was just added") = float;
        let bytes = self.quantize(float, steps)?;
        self.replace(value, bytes)
    }

    /// Does on bytes what needs no arithmetic but sums. False if the node is no such thing.
    fn on_bytes(&mut self, node: &Node) -> Result<bool> {
        let (Some(&x), &[y]) = (node.inputs.first(), &node.outputs[..]) else { return Ok(false) };
        if let (Op::Concat { .. }, Some(steps), false) = (&node.op, self.steps(y), self.graph.body.results.contains(&y))
        {
            let parts =
                node.inputs.iter().map(|&part| Ok(self.quantize(part, steps)?.q)).collect::<Result<Vec<_>>>()?;
            let q = self.shaped_like(y, I8);
            self.add_node(node.op.clone(), &parts, q);
            return self.replace(y, Bytes { q, scale: steps.0, zero: steps.1 }).map(|()| true);
        }
        let Some(&bytes) = self.bytes.get(&x).filter(|_| self.replaced.contains(&x)) else { return Ok(false) };
        if node.op.is_view() || matches!(node.op, Op::Pool { reduction: Reduction::Max, .. }) {
            let q = self.shaped_like(y, I8);
            self.add_node(node.op.clone(), &[bytes.q], q);
            return self.replace(y, Bytes { q, ..bytes }).map(|()| true);
        }
        let Some(count) = summands(&self.graph, node).filter(|&count| count < 1 << 16) else { return Ok(false) };
        let q = self.shaped_like(y, I32);
        self.add_node(node.op.clone(), &[bytes.q], q);
        self.dequantize(Bytes { q, zero: bytes.zero * count as i32, ..bytes }, y).map(|_| true)
    }

    /// The group of the product at this place, with its bias. False if it stays a product of floats.
    fn layer(&mut self, place: usize) -> Result<bool> {
        let (node, Some(name)) = (&self.old[place], self.sites.layers.get(&place).cloned()) else { return Ok(false) };
        let (x, weights) = (node.inputs[0], self.graph[node.inputs[1]].clone());
        let given = weights.constant.as_ref().expect("a layer's weights are constant");
        let depth_axes = if node.op == Op::MatMul { 0..1 } else { 1..given.dims().len() };
        let Some(rounded) = round_to_levels(given, 8, depth_axes, usize::MAX) else { return Ok(false) };
        let Some(Narrow::Levels(levels)) = rounded.narrow() else { return Ok(false) };
        let bytes = match (self.bytes.get(&x), self.steps(x)) {
            (Some(&bytes), _) => bytes,
            (None, Some(steps)) => self.quantize(x, steps)?,
            (None, None) => return Ok(false),
        };
        self.bytes.insert(x, bytes);

        let (mut scales, (result, mut bias)) =
            (levels.scales().to_vec::<f32>(), self.absorb_bias(node, levels.scales().len()));
        if let Some(means) = self.calibration.means(&name) {
            correct_bias(&self.graph, node, [given, &rounded], &means, &mut bias);
        }
        for (scale, bias) in scales.iter_mut().zip(&mut bias) {
            // A channel without weights may have any scale, so it takes one that suits its bias.
            *scale = if *scale == 0.0 { bias.abs().max(1e-6) / (bytes.scale * 65536.0) } else { *scale };
            // A whole number of steps can be added to the integer sums.
            let step = bytes.scale * *scale;
            *bias = Some((*bias / step).round() * step).filter(|whole| whole.is_finite()).unwrap_or(*bias);
        }
        let zero = levels.zero_points().get(0).to_f64();
        let codes = self.constant(levels.codes().clone(), Role::Weight, weights.name.clone());
        let scales = self.constant(Tensor::new(levels.scales().dims(), scales), Role::Scale, None);
        let (w, input, product) =
            (self.shaped_like(codes, F32), self.shaped_like(x, F32), self.shaped_like(result, F32));
        self.map([codes, scales], w, |[codes, scales]| (codes.cast(F32) - zero) * scales)?;
        self.dequantize(bytes, input)?;
        self.add_node(node.op.clone(), &[input, w], product);
        let trailing = if node.op == Op::MatMul { 0 } else { given.dims().len() - 2 };
        let bias =
            self.constant(Tensor::new([vec![bias.len()], vec![1; trailing]].concat(), bias), Role::Bias, weights.name);
        self.map([product, bias], result, |[product, bias]| product + bias).map(|_| true)
    }

    /// The product's result with its bias, and that bias for each channel: zeros if it has none.
    fn absorb_bias(&mut self, product: &Node, channels: usize) -> (ValueId, Vec<f32>) {
        let y = product.outputs[0];
        let axis = if product.op == Op::MatMul { self.graph[y].rank() - 1 } else { 1 };
        if let [place] = *self.sites.readers_of(y)
            && let Node { op: Op::Map { formula, shape }, inputs, outputs, .. } = &self.old[place]
            && let [(Term::Input(_), _), (Term::Input(_), _), (Term::Binary(Binary::Add, ..), _)] = formula.terms()
            && let Some(bias) = inputs.iter().find_map(|&input| self.graph[input].constant.as_ref())
            && (bias.len(), aligned(bias.dims(), shape.len()).get(axis)) == (channels, Some(&channels))
            && *shape == self.graph[y].shape
            && !self.graph.body.results.contains(&y)
        {
            self.absorbed.insert(place);
            return (outputs[0], bias.to_vec());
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
