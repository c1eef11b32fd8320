//! Rotary positions: pairs of features are turned by angles that grow with the token's position.

use super::heads::unpack_heads;
use super::indexing::indices;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    Operator::new("RotaryEmbedding", 23, Floats, standard),
    Operator::new("RotaryEmbedding", 1, Floats, microsoft).in_domain(MICROSOFT).limited("no packed batching. As in ONNX Runtime, a cache that is wider than rotary_embedding_dim needs is read as rows of the needed width"),
];

pub(super) struct Rotation {
    /// The cosines and the sines, each `[batch or 1, length, pairs]`.
    pub tables: [ValueId; 2],
    /// Whether the members of a pair are neighbours. Otherwise they are half of the turned features apart.
    pub interleaved: bool,
}

impl Rotation {
    /// Takes the rows of two caches at positions `[batch or 1, length]`.
    pub fn at(g: &mut Builder, caches: [ValueId; 2], positions: ValueId, interleaved: bool) -> Result<Self> {
        let [cosines, sines] = caches.map(|cache| g.op(Op::Gather { axis: 0 }, &[cache, positions]));
        Ok(Self { tables: [cosines?, sines?], interleaved })
    }

    /// `x` has rank 4, with its heads along axis 1 or 2. Features beyond the pairs stay as they are.
    pub fn apply(&self, g: &mut Builder, x: ValueId, head_axis: usize) -> Result<ValueId> {
        let (shape, [.., pairs]) = (shape_of_rank::<4>(g, x)?, shape_of_rank::<3>(g, self.tables[0])?);
        let (size, turned) = (shape[3].fixed()?, 2 * pairs.fixed()?);
        ensure!(turned <= size, "it cannot rotate {turned} of {size} features");
        // The two members of a pair get an axis of their own, inside or outside that of the pairs.
        let (pair_axis, split) = if self.interleaved { (4, [pairs, 2.into()]) } else { (3, [2.into(), pairs]) };
        let [cosines, sines] = self.tables.map(|table| {
            let table = unsqueeze(g, table, head_axis)?;
            unsqueeze(g, table, pair_axis)
        });
        let signs = g.constant(Tensor::new([2], vec![-1.0f32, 1.0]));
        let signs = along_axis(g, signs, pair_axis, 5)?;
        let pairs = narrow(g, x, 3, 0, turned)?;
        let pairs = g.reshape(pairs, [&shape[..3], &split].concat())?;
        let partners = reverse(g, pairs, pair_axis)?;
        let y = g.map([pairs, cosines?, partners, sines?, signs], |[own, cos, partner, sin, sign]| {
            own * cos + partner * (sin * sign.cast(sin.ty()))
        })?;
        let mut parts = vec![g.reshape(y, [&g[y].shape[..3], &[turned.into()]].concat())?];
        if turned < size {
            parts.push(narrow(g, x, 3, turned, size - turned)?);
        }
        concat(g, &parts, 3)
    }

    /// For the node's first input, whose heads may still be side by side.
    fn apply_to_input(&self, g: &mut Builder, node: &Node, heads: impl FnOnce() -> Result<usize>) -> Result<ValueId> {
        let input = node.input(0)?;
        let (x, head_axis) = if g[input].rank() == 3 { (unpack_heads(g, input, heads()?)?, 2) } else { (input, 1) };
        let (size, pairs) = (shape_of_rank::<4>(g, x)?[3].fixed()?, shape_of_rank::<3>(g, self.tables[0])?[2].fixed()?);
        let turned = turned_features(node)?.unwrap_or(size);
        ensure!(turned % 2 == 0 && turned <= 2 * pairs, "its caches have {pairs} angles for {turned} features");
        let [cosines, sines] = self.tables.map(|table| narrow(g, table, 2, 0, turned / 2));
        let y = Self { tables: [cosines?, sines?], ..*self }.apply(g, x, head_axis)?;
        Ok(g.reshape(y, g[input].shape.clone())?)
    }
}

fn turned_features(node: &Node) -> Result<Option<usize>> {
    Ok(node.get("rotary_embedding_dim")?.filter(|&turned| turned > 0))
}

/// ONNX Runtime steps through a cache by the angles that a position needs, however wide its rows are.
fn in_rows_of(g: &mut Builder, cache: ValueId, pairs: usize) -> Result<ValueId> {
    let [rows, width] = shape_of_rank(g, cache)?;
    if width.fixed()? <= pairs {
        return Ok(cache);
    }
    let all = g.reshape(cache, vec![&rows * width])?;
    let used = g.slice(all, 0, 0, &rows * pairs, 1)?;
    Ok(g.reshape(used, vec![rows, pairs.into()])?)
}

fn standard(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    node.ignore(&["num_heads"]);
    let (tables, interleaved) = ([node.input(1)?, node.input(2)?], node.flag("interleaved", false)?);
    let rotation = match node.optional(3) {
        Some(positions) => Rotation::at(g, tables, positions, interleaved)?,
        None => Rotation { tables, interleaved },
    };
    rotation.apply_to_input(g, node, || node.required("num_heads"))
}

fn microsoft(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    ensure!(!node.flag("is_packed_batching", false)?, "its is_packed_batching is not supported");
    ensure!(node.float("scale", 1.0)? == 1.0, "its scale must be 1");
    let (x, caches, mut positions) = (node.input(0)?, [node.input(2)?, node.input(3)?], indices(g, node.input(1)?)?);
    let (axis, pairs) = (axis_of(-2, g[x].rank())?, shape_of_rank::<2>(g, caches[0])?[1].fixed()?);
    // One position is that of the first token.
    if g[positions].rank() < 2 {
        let first = reshape(g, positions, &[])?;
        let shape = vec![Dim::ONE, g[x].shape[axis].clone()];
        positions = g.generate(shape, &[first], |scope, first| first[0] + scope.position(1))?;
    }
    let (given, width) = (node.get("num_heads")?.filter(|&heads| heads > 0), g[x].shape[axis + 1].fixed()?);
    let needed = turned_features(node)?.map_or(pairs, |turned| turned / 2);
    let caches = [in_rows_of(g, caches[0], needed)?, in_rows_of(g, caches[1], needed)?];
    let rotation = Rotation::at(g, caches, positions, node.flag("interleaved", false)?)?;
    rotation.apply_to_input(g, node, || Ok(given.unwrap_or(width / (2 * pairs).max(1))))
}
