//! Writes the loop over a region's tiles.

use super::time::Time;
use modelc_ir::ElementType::I64;
use modelc_ir::{
    Block, Dim, ElementType, Expr, Formula, Graph, Loop, Node, Op, Origin, Result, Role, Scope, Shape, Symbol, Trips,
    Value, ValueId,
};
use std::collections::{BTreeMap, BTreeSet};

/// Time is counted in *ticks*: the longest unit that is a whole number of steps in each of the region's signals.
pub(super) struct Tiling {
    pub inputs: BTreeSet<ValueId>,
    pub result: ValueId,
    /// To one of the symbol.
    pub ticks: usize,
    pub halo: usize,
    pub tile: usize,
}

/// Adds nodes that have one output.
struct Writer<'g> {
    graph: &'g mut Graph,
    nodes: Vec<Node>,
    origin: Origin,
}

impl Writer<'_> {
    fn value(&mut self, value: Value) -> ValueId {
        self.graph.values.push(value);
        ValueId(self.graph.values.len() as u32 - 1)
    }

    fn node(&mut self, op: Op, inputs: &[ValueId], ty: ElementType, shape: Shape) -> ValueId {
        let (output, origin) = (self.value(Value::new(ty, shape, Role::Activation)), self.origin.clone());
        self.nodes.push(Node {
            op,
            inputs: inputs.into(),
            outputs: vec![output],
            epilogue: None,
            blocks: vec![],
            origin,
        });
        output
    }

    fn size(&mut self, size: Dim) -> ValueId {
        self.node(Op::Size(size), &[], I64, Shape::new())
    }

    fn integers<const N: usize>(
        &mut self,
        shape: Shape,
        inputs: [ValueId; N],
        write: impl for<'a> FnOnce(&'a Scope, [Expr<'a>; N]) -> Expr<'a>,
    ) -> Result<ValueId> {
        let formula = Formula::build(|scope| write(scope, std::array::from_fn(|n| scope.input(n, I64))))?;
        Ok(self.node(Op::Map { formula, shape: shape.clone() }, &inputs, I64, shape))
    }

    fn gather(&mut self, x: ValueId, axis: usize, places: ValueId) -> ValueId {
        let Value { ty, mut shape, .. } = self.graph[x].clone();
        shape[axis] = self.graph[places].shape[0].clone();
        self.node(Op::Gather { axis }, &[x, places], ty, shape)
    }

    fn move_axis(&mut self, x: ValueId, from: usize, to: usize) -> ValueId {
        let mut axes = Vec::from_iter((0..self.graph[x].rank()).filter(|&axis| axis != from));
        axes.insert(to, from);
        let shape = axes.iter().map(|&axis| self.graph[x].shape[axis].clone()).collect();
        self.node(Op::Transpose { axes }, &[x], self.graph[x].ty, shape)
    }
}

impl Tiling {
    pub fn add_loop(&self, graph: &mut Graph, nodes: Vec<Node>) -> Result<()> {
        let Value { ty, mut shape, .. } = graph[self.result].clone();
        let (time, origin) = (time_of(&shape), nodes[nodes.len() - 1].origin.clone());
        let (steps, len) = (time.rate / self.ticks * self.tile, shape.remove(time.axis));
        let (tiles, along) = (len.div_ceil(steps), |lens: &[Dim]| [lens, &shape[..]].concat());
        let mut g = Writer { graph, nodes: Vec::new(), origin };
        let body = self.body(&mut g, nodes)?;

        let count = g.size(tiles.clone());
        let firsts = g.integers(vec![tiles.clone()], [], |scope, []| scope.position(0) * self.tile as i64)?;
        let spec = Loop { trips: Trips::Input, carried: 0, conditional: false };
        let stack = g.node(Op::Loop(spec), &[count, firsts], ty, along(&[tiles.clone(), steps.into()]));
        g.nodes.last_mut().expect("it was just added").blocks.push(body);
        let (joined, exact, rank) = (along(&[tiles * steps]), along(&[len]), shape.len() + 1);
        let y = g.node(Op::Reshape { shape: joined.clone() }, &[stack], ty, joined);
        let cut = Op::Slice { starts: vec![Dim::ZERO; rank], steps: vec![1; rank], shape: exact.clone() };
        let y = g.node(cut, &[y], ty, exact);
        g.move_axis(y, 0, time.axis);
        g.nodes.last_mut().expect("it was just added").outputs[0] = self.result;
        g.graph.body.nodes.append(&mut g.nodes);
        Ok(())
    }

    /// Takes a tile's first tick, and gives its steps with time as their first axis.
    fn body(&self, g: &mut Writer, nodes: Vec<Node>) -> Result<Block> {
        let (time, halo) = (time_of(&g.graph[self.result].shape), self.halo as i64);
        let [trip, first] = [(); 2].map(|()| g.value(Value::new(I64, Shape::new(), Role::Activation)));
        let all = g.size(Dim::symbol(time.symbol) * self.ticks);
        let start = g.integers(Shape::new(), [first], |_, [first]| (first - halo).max(0i64))?;
        let ticks = g.integers(Shape::new(), [first, start, all], |_, [first, start, all]| {
            (first + (self.tile as i64 + halo)).min(all) - start
        })?;
        let (name, most) = (format!("stretch{}", trip.index()), self.tile + 2 * self.halo);
        let stretch = Symbol { name, least: 0, most, computed: true };
        g.node(Op::Measure(stretch.clone()), &[ticks], I64, Shape::new());
        let shortened = |shape: &Shape| {
            let (Time { axis, rate, extra, .. }, mut shape) = (time_of(shape), shape.clone());
            shape[axis] = Dim::symbol(stretch.clone()) * (rate / self.ticks) + Dim::signed(extra as i64);
            shape
        };

        let mut stretches = BTreeMap::new();
        for &input in &self.inputs {
            let (own, shape) = (time_of(&g.graph[input].shape), shortened(&g.graph[input].shape));
            let places = g.integers(vec![shape[own.axis].clone()], [start], |scope, [start]| {
                scope.position(0) + start * (own.rate / self.ticks) as i64
            })?;
            stretches.insert(input, g.gather(input, own.axis, places));
        }
        for mut node in nodes {
            let extras = node.epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.inputs);
            node.inputs.iter_mut().chain(extras).for_each(|id| *id = stretches.get(id).copied().unwrap_or(*id));
            if let Op::Map { shape, .. } | Op::Reshape { shape } | Op::Broadcast { shape } | Op::Slice { shape, .. } =
                &mut node.op
            {
                *shape = shortened(shape);
            }
            let whole = g.graph[node.outputs[0]].clone();
            let part = g.value(Value { shape: shortened(&whole.shape), ..whole });
            stretches.insert(std::mem::replace(&mut node.outputs[0], part), part);
            g.nodes.push(node);
        }

        // A short last tile is filled up with its last step.
        let (y, rate) = (g.move_axis(stretches[&self.result], time.axis, 0), time.rate / self.ticks);
        let len = g.size(g.graph[y].shape[0].clone());
        let places =
            g.integers(vec![(rate * self.tile).into()], [first, start, len], |scope, [first, start, len]| {
                (scope.position(0) + (first - start) * rate as i64).min(len - 1i64)
            })?;
        let results = vec![g.gather(y, 0, places)];
        Ok(Block { params: vec![trip, first], nodes: std::mem::take(&mut g.nodes), results })
    }
}

fn time_of(shape: &[Dim]) -> Time {
    Time::of(shape).expect("each signal of a region has its time")
}
