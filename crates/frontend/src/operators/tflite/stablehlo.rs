//! The operators on windows and indices that converters take over from StableHLO, as far as LiteRT runs them.

use super::prelude::*;
use super::window::unfold;
use crate::operators::indexing::{as_rows, indices};
use crate::operators::padding::{UNPADDED, surround_with};
use modelc_ir::{WindowAxis, shape_of};

pub(crate) const OPERATORS: &[Operator] = &[
    builtin("DILATE", Any, dilate).limited("the dilations must be constant"),
    builtin("REDUCE_WINDOW", Any, |g, node| {
        let [sizes, strides, dilations] = [2, 3, 4].map(|input| node.constant_ints(g, input));
        let operands = like_output_pair(g, node, 1)?;
        reduce_windows(g, node, operands, [sizes?, strides?, dilations?])
    })
    .limited("the window must be constant"),
    builtin("STABLEHLO_GATHER", Any, |g, node| moving(g, node, gather)),
    builtin("STABLEHLO_PAD", Any, |g, node| {
        let [x, value] = like_output_pair(g, node, 1)?;
        let [low, high, gaps] =
            ["edge_padding_low", "edge_padding_high", "interior_padding"].map(|name| list(node, name, g[x].rank(), 0));
        pad(g, x, value, [&low?, &high?, &gaps?])
    }),
    builtin("STABLEHLO_REDUCE_WINDOW", Any, reduce_window).limited(ONE_FUNCTION),
    builtin("STABLEHLO_SCATTER", Any, scatter).limited(ONE_FUNCTION),
];

const ONE_FUNCTION: &str = "one input, and a body of one operator";
const MOST: i64 = 1 << 24;

/// The data, and the one number in another input, both in the output's scale.
fn like_output_pair(g: &mut Builder, node: &Node, input: usize) -> Result<[ValueId; 2]> {
    let (x, value) = (like_output(g, node, 0)?, like_output(g, node, input)?);
    Ok([x, reshape(g, value, &[])?])
}

/// So many numbers, which are all `default` if they are left out.
fn list(node: &Node, name: &'static str, len: usize, default: i64) -> Result<Vec<i64>> {
    let given = node.get::<Vec<i64>>(name)?.filter(|given| !given.is_empty()).unwrap_or(vec![default; len]);
    ensure!(
        given.len() == len && given.iter().all(|number| (-MOST..MOST).contains(number)),
        "its {name} {given:?} do not fit its input"
    );
    Ok(given)
}

fn axes(node: &Node, name: &'static str, rank: usize) -> Result<Vec<usize>> {
    axes_of(&node.get::<Vec<i64>>(name)?.unwrap_or_default(), rank)
}

/// Puts copies of the value between the elements of each axis, and at its ends. A negative width cuts.
fn pad(g: &mut Builder, mut x: ValueId, value: ValueId, [low, high, gaps]: [&[i64]; 3]) -> Result<ValueId> {
    let padded = |g: &mut Builder, x: ValueId, axis: usize, widths: [i64; 2]| {
        let mut pads = vec![UNPADDED; g[x].rank()];
        pads[axis] = widths.map(Dim::signed);
        surround_with(g, x, &pads, |_| value)
    };
    for (axis, gap) in sizes_of(gaps)?.into_iter().enumerate() {
        let mut shape = g[x].shape.clone();
        if gap > 0 {
            x = unsqueeze(g, x, axis + 1)?;
            x = padded(g, x, axis + 1, [0, gap as i64])?;
            shape[axis] = &shape[axis] * (gap + 1);
            x = g.reshape(x, shape.clone())?;
            x = narrow(g, x, axis, 0, (&shape[axis] - gap).at_least(0))?;
        }
        x = padded(g, x, axis, [low[axis], high[axis]])?;
    }
    Ok(x)
}

fn dilate(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let ([x, value], steps) = (like_output_pair(g, node, 2)?, node.constant_ints(g, 1)?);
    let fits = steps.len() == g[x].rank() && steps.iter().all(|step| (1..MOST).contains(step));
    ensure!(fits, "its dilations {steps:?} do not fit its input");
    let (ends, gaps) = (vec![0; steps.len()], Vec::from_iter(steps.iter().map(|step| step - 1)));
    pad(g, x, value, [&ends, &ends, &gaps])
}

/// None if the new value replaces the old. Bools are combined as bytes.
fn function(g: &Builder, node: &Node) -> Result<Option<Reduction>> {
    let name = node.choice("reduce_function", &["REPLACE", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"])?;
    let is_logical = g[node.input(0)?].ty == ElementType::Bool;
    ensure!(is_logical || !matches!(name, "ALL" | "ANY"), "its function {name} takes bools");
    ensure!(
        Affine::given(g, node, 0).is_none() || !matches!(name, "ADD" | "MUL"),
        "its function {name} takes no quantized numbers"
    );
    Ok(match name {
        "REPLACE" => None,
        "ADD" if !is_logical => Some(Reduction::Sum),
        "MUL" if !is_logical => Some(Reduction::Product),
        "ADD" | "MAXIMUM" | "ANY" => Some(Reduction::Max),
        _ => Some(Reduction::Min),
    })
}

fn as_number(g: &mut Builder, x: ValueId) -> Result<ValueId> {
    Ok(if g[x].ty == ElementType::Bool { g.cast(x, U8)? } else { x })
}

/// One axis at a time. The first value takes part once in each window.
fn reduce_windows(g: &mut Builder, node: &Node, [x, first]: [ValueId; 2], settings: [Vec<i64>; 3]) -> Result<ValueId> {
    let Some(reduction) = function(g, node)? else { refuse!("its function must combine two numbers") };
    let fits =
        settings.iter().all(|list| list.len() == g[x].rank() && list.iter().all(|number| (1..MOST).contains(number)));
    ensure!(fits, "its window, strides and dilations {settings:?} do not fit its input");
    let mut y = as_number(g, x)?;
    for axis in 0..g[x].rank() {
        let [size, stride, dilation] = settings.each_ref().map(|list| list[axis] as usize);
        if size > 1 || stride > 1 {
            y = unfold(g, y, axis, WindowAxis { size, stride, dilation, before: 0, after: 0 })?;
            y = g.reduce(y, reduction, &[axis + 1])?;
            y = squeeze(g, y, &[axis + 1])?;
        }
    }
    let (ty, first) = (g[x].ty, as_number(g, first)?);
    Ok(g.map([y, first], |[y, first]| {
        match reduction {
            Reduction::Sum => y + first,
            Reduction::Product => y * first,
            Reduction::Max => y.max(first),
            Reduction::Min => y.min(first),
        }
        .cast(ty)
    })?)
}

fn reduce_window(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let [x, first] = like_output_pair(g, node, 1)?;
    let [sizes, strides, dilations, steps] =
        ["window_dimensions", "window_strides", "window_dilations", "base_dilations"]
            .map(|name| list(node, name, g[x].rank(), 1));
    let (low, high): (Vec<_>, Vec<_>) =
        list(node, "padding", 2 * g[x].rank(), 0)?.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
    let x = pad(g, x, first, [&low, &high, &Vec::from_iter(steps?.iter().map(|step| step - 1))])?;
    reduce_windows(g, node, [x, first], [sizes?, strides?, dilations?])
}

/// How the elements of windows relate to a tensor. Some axes of the windows' tensor run through a window, and the
/// others through the starts.
struct Windows {
    /// For each axis of the tensor, the axis that runs along it, if any.
    runs: Vec<Option<usize>>,
    /// For each axis of the tensor, where the windows start. It broadcasts to the windows' tensor.
    starts: Vec<ValueId>,
}

impl Windows {
    /// The names are of the axes that run through a window, of the tensor's that have none, and of those with starts.
    fn read(g: &mut Builder, node: &Node, [inner, dropped, started]: [&'static str; 3]) -> Result<Self> {
        let (rank, mut tuples) = (g[node.input(0)?].rank(), indices(g, node.input(1)?)?);
        let tuple_axis = node.axis("index_vector_dim", 0, g[tuples].rank() + 1)?;
        if tuple_axis == g[tuples].rank() {
            tuples = unsqueeze(g, tuples, tuple_axis)?;
        }
        let (dropped, started) = (axes(node, dropped, rank)?, axes(node, started, rank)?);
        let inner = axes(node, inner, g[tuples].rank() - 1 + rank - dropped.len())?;
        let fits =
            inner.len() + dropped.len() == rank && inner.is_sorted() && g[tuples].shape[tuple_axis] == started.len();
        ensure!(fits, "its lists of axes do not fit its inputs");
        let mut shape = g[tuples].shape.clone();
        shape.remove(tuple_axis);
        inner.iter().for_each(|&axis| shape.insert(axis, Dim::ONE));
        let zero = filled(g, 0i64.into(), shape.clone())?;
        let mut starts = vec![zero; rank];
        for (n, axis) in started.into_iter().enumerate() {
            let start = narrow(g, tuples, tuple_axis, n, 1)?;
            starts[axis] = g.reshape(start, shape.clone())?;
        }
        let mut inner = inner.into_iter();
        Ok(Self {
            runs: (0..rank).map(|axis| if dropped.contains(&axis) { None } else { inner.next() }).collect(),
            starts,
        })
    }

    /// The row-major place of each element, or `outside` for one that is not in the tensor.
    fn places(&self, g: &mut Builder, shape: Shape, sizes: &[Dim], outside: usize) -> Result<ValueId> {
        generate_with_sizes(g, shape, &self.starts, sizes, |scope, starts, sizes| {
            let (mut place, mut is_inside) = (scope.constant(0i64), scope.constant(true));
            for ((run, &start), &size) in self.runs.iter().zip(starts).zip(sizes) {
                let at = run.map_or(start, |axis| start + scope.position(axis));
                (place, is_inside) = (place * size + at, is_inside & at.greater_or_equal(0) & at.less(size));
            }
            is_inside.select(place, outside as i64)
        })
    }
}

/// A window that would leave the tensor is moved in.
fn gather(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let mut windows = Windows::read(g, node, ["offset_dims", "collapsed_slice_dims", "start_index_map"])?;
    let (x, sizes) = (node.input(0)?, g[node.input(0)?].shape.clone());
    let lens = shape_of(&sizes_of(&list(node, "slice_sizes", sizes.len(), 1)?)?);
    let mut shape = g.common_shape(&windows.starts)?;
    for (((start, run), size), len) in windows.starts.iter_mut().zip(&windows.runs).zip(&sizes).zip(lens) {
        g.require(modelc_ir::Condition::at_most(&len, size))?;
        let last = g.size(&(size - &len))?;
        *start = g.map([*start, last], |[start, last]| start.clamp(0, last))?;
        run.iter().for_each(|&axis| shape[axis] = len.clone());
    }
    let (places, elements) = (windows.places(g, shape, &sizes, 0)?, as_rows(g, x, sizes.len())?);
    look_up(g, elements, places)
}

/// An update outside the tensor is dropped.
fn scatter(g: &mut Builder, node: &mut Node) -> Result<ValueId> {
    let windows =
        Windows::read(g, node, ["update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"])?;
    let (x, updates, reduction) = (like_output(g, node, 0)?, like_output(g, node, 2)?, function(g, node)?);
    let (sizes, rank) = (g[x].shape.clone(), g[updates].rank());
    ensure!(
        g.common_shape(&windows.starts)?.len() == rank,
        "its updates {:?} do not fit its indices",
        g[updates].shape
    );
    let (len, elements) = (Dim::product(&sizes), as_rows(g, x, sizes.len())?);
    // They go to one element after the last.
    let places = windows.places(g, g[updates].shape.clone(), &sizes, len.fixed()?)?;
    let (elements, updates) = (as_number(g, elements)?, as_number(g, updates)?);
    let operands = [pad_axis(g, elements, 0, [0, 1], 0.0)?, as_rows(g, places, rank)?, as_rows(g, updates, rank)?];
    let y = g.op(Op::Scatter { reduction }, &operands)?;
    let y = narrow(g, y, 0, 0, len)?;
    let y = g.cast(y, g[x].ty)?;
    Ok(g.reshape(y, sizes)?)
}
