//! Rearranges the work around convolutions of large images and long signals, to save passes over them and multiplications.
//!
//! What these rules leave cannot all be streamed, so they apply only where time counts and memory does not.

use crate::rewrite::{Elementwise, Rewriter, aligned, rewrite};
use crate::{Optimize, Options};
use modelc_ir::ElementType::F32;
use modelc_ir::{Binary, Dim, Epilogue, Formula, Graph, Node, Op, Result, Term, Unary, ValueId, WindowAxis};
use modelc_kernels::Problem;
use modelc_loops::PANEL;
use modelc_loops::isa::Class;

/// A smaller image is passed over in less time than a further step takes.
const LEAST_PIXELS: usize = 256;

pub fn run(graph: Graph, options: &Options) -> Result<Graph> {
    let has_memory = options.memory.budget.is_none() && options.memory.swap.is_none();
    let is_for_hosts = options.isas.iter().any(|isa| isa.class == Class::Host);
    let mut has_convolutions = false;
    graph.body.walk(&mut |node| has_convolutions |= matches!(node.op, Op::Conv { .. }));
    if !(has_convolutions && has_memory && is_for_hosts && options.optimize == Optimize::Speed) {
        return Ok(graph);
    }
    rewrite(graph, &[scale_the_weights, convolve_rows_of_blocks, activate_apart, split_long_filters], &[])
}

/// The filters and channels of a convolution of a large image that is one product with a constant matrix of floats.
fn pointwise(g: &Rewriter, conv: &Node) -> Option<[usize; 2]> {
    let Op::Conv { window, groups: 1 } = &conv.op else { return None };
    let weights =
        g[conv.inputs[1]].constant.as_ref().filter(|tensor| tensor.ty() == F32 && tensor.narrow().is_none())?;
    let is_large = pixels(&g.dims(conv.inputs[0])?) >= LEAST_PIXELS;
    (is_large && window.iter().all(|axis| *axis == WindowAxis::POINT)).then(|| [weights.dims()[0], weights.dims()[1]])
}

fn pixels(dims: &[usize]) -> usize {
    dims[0] * dims[2..].iter().product::<usize>()
}

/// Squeeze-and-excite: a factor for each channel goes into the weights of the projection that follows.
fn scale_the_weights(g: &mut Rewriter, conv: &Node) -> Option<ValueId> {
    /// The weights are scaled and then packed, and nothing hides the wait for them.
    const LEAST_PIXELS_PER_FILTER: usize = 16;
    let ([filters, channels], dims) = (pointwise(g, conv)?, g.dims(conv.inputs[0])?);
    // The result can no longer be streamed, so it must not be the larger tensor.
    if filters > channels || pixels(&dims) < LEAST_PIXELS_PER_FILTER * filters {
        return None;
    }
    let scaling = Elementwise::of(g.sole_producer(conv.inputs[0])?)?;
    let &[(Term::Input(a), _), (Term::Input(b), _), (Term::Binary(Binary::Mul, ..), _)] = scaling.formula.terms()
    else {
        return None;
    };
    let along = |axis: usize| Vec::from_iter((0..dims.len()).map(|own| if own == axis { channels } else { 1 }));
    let fits = |&[x, gate]: &[ValueId; 2]| {
        g.dims(x).as_ref() == Some(&dims) && g.dims(gate).is_some_and(|own| aligned(&own, dims.len()) == along(1))
    };
    let [x, gate] = [[a, b], [b, a]].map(|pair| pair.map(|n| scaling.inputs[n])).into_iter().find(fits)?;
    // With the filters innermost, packing copies whole vectors.
    let swapped: Vec<_> = [1, 0].into_iter().chain(2..dims.len()).collect();
    let (weights, gate) = (g.transpose(conv.inputs[1], &swapped)?, g.reshape_to(gate, &along(0))?);
    let work = Elementwise::write(|scope| {
        let scaled = g.read(scope, weights) * g.read(scope, gate);
        // Subnormal weights would slow every pixel's products.
        Some(scaled.abs().less(f64::from(f32::MIN_POSITIVE)).select(scaled.like(0.0), scaled))
    })?;
    let scaled = g.map(&work, &g[weights].shape.clone())?;
    let scaled = g.transpose(scaled, &swapped)?;
    g.fused(conv.op.clone(), &[x, scaled], conv.epilogue.clone())
}

/// Depth-to-space, as in a transposed convolution, makes each pixel's filters a block of pixels. One row of a block is
/// contiguous in the result, so a convolution for each row can write it in place.
fn convolve_rows_of_blocks(g: &mut Rewriter, transpose: &Node) -> Option<ValueId> {
    const SPREAD: [usize; 6] = [0, 3, 4, 1, 5, 2];
    /// Each reads all of the input.
    const MOST_ROWS: usize = 4;
    matches!(&transpose.op, Op::Transpose { axes } if axes[..] == SPREAD).then_some(())?;
    let reshape = g.sole_producer(transpose.inputs[0]).filter(|node| matches!(node.op, Op::Reshape { .. }))?;
    let conv = g.sole_producer(reshape.inputs[0]).filter(|conv| pointwise(g, conv).is_some())?.clone();
    let [images, rows, columns, channels, height, width] = g.dims(transpose.inputs[0])?[..] else { return None };
    let filters = columns * channels;
    let splits_filters = g.dims(conv.outputs[0])? == [images, rows * filters, height, width];
    if !(splits_filters && (2..=MOST_ROWS).contains(&rows) && filters.is_multiple_of(PANEL)) {
        return None;
    }
    let part = |row: usize| {
        let weights = g.slice_axis(conv.inputs[1], 0, row * filters, filters, 1)?;
        let mut epilogue = conv.epilogue.clone();
        for operand in epilogue.iter_mut().flat_map(|epilogue| &mut epilogue.inputs) {
            if let Some(axis) = g[*operand].rank().checked_sub(3).filter(|&axis| g[*operand].shape[axis] != 1) {
                *operand = g.slice_axis(*operand, axis, row * filters, filters, 1)?;
            }
        }
        let y = g.fused(conv.op.clone(), &[conv.inputs[0], weights], epilogue)?;
        let y = g.reshape_to(y, &[images, 1, columns, channels, height, width])?;
        g.transpose(y, &SPREAD)
    };
    let parts = (0..rows).map(part).collect::<Option<Vec<_>>>()?;
    g.op(Op::Concat { axis: 3 }, &parts)
}

/// An epilogue has the filters across its lanes. With few, a costly function is quicker over the stored result.
fn activate_apart(g: &mut Rewriter, conv: &Node) -> Option<ValueId> {
    use Unary::{Erf, Exp, Gelu, Log, Sigmoid, Silu, Tanh};
    const MOST_FILTERS: usize = 4;
    let (Op::Conv { groups: 1, .. }, Some(Epilogue { formula, inputs })) = (&conv.op, &conv.epilogue) else {
        return None;
    };
    let (result, dims) = (g.result(conv), g.result(conv).extents());
    let (last @ Term::Unary(function @ (Erf | Exp | Gelu | Log | Sigmoid | Silu | Tanh), _), F32) =
        formula.terms()[formula.result()]
    else {
        return None;
    };
    if g[conv.inputs[0]].ty != F32 || dims[1] > MOST_FILTERS || pixels(&dims) < LEAST_PIXELS {
        return None;
    }
    let before = Formula::build(|scope| scope.inline(formula, |term, _, operands| (term == last).then(|| operands[0])));
    let epilogue = Some(Epilogue { formula: before.ok()?, inputs: inputs.clone() });
    let y = g.fused(conv.op.clone(), &conv.inputs, epilogue.filter(|epilogue| !epilogue.formula.is_identity()))?;
    let work = Elementwise::write(|scope| Some(g.read(scope, y).unary(function)))?;
    g.map(&work, &result.shape)
}

/// Winograd's algorithm takes only short filters. A longer one along a signal is the sum of two, which each save most of
/// their multiplications.
fn split_long_filters(g: &mut Rewriter, conv: &Node) -> Option<ValueId> {
    /// With fewer, the transforms would cost what the products save.
    const LEAST_CHANNELS: usize = 32;
    let (Op::Conv { window, groups: 1 }, &[x, weights]) = (&conv.op, &conv.inputs[..]) else { return None };
    let (&[whole], dims) = (&window[..], g[weights].constant.as_ref().filter(|own| own.narrow().is_none())?.dims())
    else {
        return None;
    };
    let is_long = whole.stride == 1 && (2..=4).contains(&whole.size.div_ceil(Problem::MOST_WINOGRAD_TAPS));
    let shape = &g.result(conv).shape;
    if !is_long || g[x].ty != F32 || dims[0].min(dims[1]) < LEAST_CHANNELS || shape[2].extent() < LEAST_PIXELS {
        return None;
    }
    // Each part has what is left of the padding, and its results beyond those of the whole are dropped.
    let mut part = |taps: std::ops::Range<usize>| {
        let [early, late] = [taps.start, whole.size - taps.end].map(|others| others * whole.dilation);
        let (before, after) = (whole.before.saturating_sub(early), whole.after.saturating_sub(late));
        let op = Op::Conv { window: vec![WindowAxis { size: taps.len(), before, after, ..whole }], groups: 1 };
        let filters = g.slice_axis(weights, 2, taps.start, taps.len(), 1)?;
        Some((op, filters, [early.saturating_sub(whole.before), late.saturating_sub(whole.after)]))
    };
    // One part must have just the results of the whole, to take the epilogue.
    let half = whole.size / 2;
    let mut parts = [part(0..whole.size - half)?, part(whole.size - half..whole.size)?];
    parts.sort_by_key(|(.., surplus)| *surplus != [0, 0]);
    let [(op, filters, [0, 0]), (other_op, other_filters, [skipped, _])] = parts else { return None };
    let other = g.op(other_op, &[x, other_filters])?;
    let other = g.slice(other, &[0, 0, skipped].map(Dim::from), &[1; 3], shape)?;
    let Epilogue { formula, mut inputs } =
        conv.epilogue.clone().unwrap_or(Epilogue { formula: Formula::identity(F32), inputs: Vec::new() });
    inputs.push(other);
    let formula = Formula::build(|scope| {
        let sum = scope.input(0, F32) + scope.input(inputs.len(), F32);
        scope.inline(&formula, |term, _, _| (term == Term::Input(0)).then_some(sum))
    });
    g.fused(op, &[x, filters], Some(Epilogue { formula: formula.ok()?, inputs }))
}
