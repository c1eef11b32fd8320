//! An `If` whose branches give different sizes. Each result is filled up to a common bound, and cut to size after it.

use super::control::block;
use super::prelude::*;
use modelc_ir::Block;

/// An axis of a result, and its bound.
struct Varying {
    result: usize,
    axis: usize,
    most: usize,
}

fn varying(g: &Builder, [yes, no]: &[Block; 2]) -> Vec<Varying> {
    let pairs = yes.results.iter().zip(&no.results).map(|(&a, &b)| (&g[a], &g[b])).enumerate();
    let open = pairs.filter(|(_, (a, b))| a.rank() == b.rank());
    let axes = open.flat_map(|(result, (a, b))| {
        let differing = (0..a.rank()).filter(move |&axis| a.shape[axis] != b.shape[axis]);
        differing.map(move |axis| Varying { result, axis, most: a.shape[axis].extent().max(b.shape[axis].extent()) })
    });
    axes.collect()
}

/// The branch, with its results at their bounds and their sizes after them.
fn filled_up(g: &mut Builder, mut branch: Block, varying: &[Varying]) -> Result<Block> {
    let tail = block(g, |g| {
        let mut results = branch.results.clone();
        for &Varying { result, axis, most } in varying {
            let (x, mut rest) = (results[result], g[results[result]].shape.clone());
            results.push(g.size(&rest[axis])?);
            rest[axis] = Dim::from(most) - &rest[axis];
            let zeros = filled(g, Scalar::zero(g[x].ty), rest)?;
            results[result] = concat(g, &[x, zeros], axis)?;
        }
        Ok(results)
    })?;
    branch.nodes.extend(tail.nodes);
    Ok(Block { results: tail.results, ..branch })
}

/// A branch that fails the run, with results that fit those of the other.
pub(super) fn failing(g: &mut Builder, other: &Block) -> Result<Block> {
    block(g, |g| {
        g.fail_run()?;
        // What the other branch computes is not known here.
        let outside = |size: &Dim| if size.symbols().iter().any(|one| one.computed) { Dim::ZERO } else { size.clone() };
        let like = |&y: &ValueId| filled(g, Scalar::zero(g[y].ty), g[y].shape.iter().map(outside).collect());
        other.results.iter().map(like).collect()
    })
}

pub(super) fn choose(g: &mut Builder, condition: ValueId, branches: [Block; 2]) -> Result<Vec<ValueId>> {
    let varying = varying(g, &branches);
    let branches = branches.into_iter().map(|branch| filled_up(g, branch, &varying)).collect::<Result<_>>()?;
    let mut results = g.node(Op::If, &[condition], None, branches)?;
    let sizes = results.split_off(results.len() - varying.len());
    for (Varying { result, axis, most }, size) in varying.into_iter().zip(sizes) {
        let size = g.measure(size, most)?;
        results[result] = g.slice(results[result], axis, 0, size, 1)?;
    }
    Ok(results)
}
