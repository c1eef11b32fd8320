//! Motifs whose shapes are arithmetic on sizes that are left to run time, as exporters write it.

use super::Family;
use super::control::{alike, block, damped, decision, parameter};
use super::draft::{Draft, Val};
use super::windows::{image, window};
use modelc_ir::ElementType::*;
use modelc_ir::{Dim, Tensor};
use serde_json::json;

pub const MOTIFS: Family = &[
    (2, reshape_beside_sum),
    (4, computed_pad),
    (2, wide_window),
    (2, computed_cut),
    (2, ranged_loop),
    (1, uneven_branches),
    (1, spectrogram),
    (1, fourier),
    (1, fold),
];

/// The tensor or else a new input, with one of its axes from `first` on that is left to run time.
fn opened(g: &mut Draft, x: &Val, first: usize) -> Option<(Val, usize)> {
    let open: Vec<_> = (first..x.rank()).filter(|&axis| !x.shape[axis].is_constant()).collect();
    if !open.is_empty() {
        return Some((x.clone(), g.pick(&open)));
    }
    let mut shape = modelc_ir::shape_of(&x.dims().filter(|dims| dims.len() > first)?);
    let (axis, most) = (g.random.usize(first..x.rank()), g.random.usize(2..24));
    let least = g.pick(&[1, 1, most / 2]);
    shape[axis] = g.symbol(least, most);
    Some((g.input(x.ty, shape, None)?, axis))
}

/// As a list of one.
fn size_of(g: &mut Draft, x: &Val, axis: usize) -> Option<Val> {
    g.node("Shape", &[x], json!({"start": axis, "end": axis + 1}))
}

fn list(g: &mut Draft, parts: &[Val]) -> Option<Val> {
    g.node("Concat", &Vec::from_iter(parts), json!({"axis": 0}))
}

fn from_number(g: &mut Draft, op: &str, number: usize, x: &Val) -> Option<Val> {
    let number = g.number(x.ty, number as f64);
    g.op(op, &[&number, x])
}

fn through_floats(g: &mut Draft, size: &Val, op: &str, by: f64, rounding: &str) -> Option<Val> {
    let ty = g.pick(&[F32, F32, F64]);
    let float = g.cast(size, ty)?;
    let scaled = g.with_number(op, &float, by)?;
    let whole = g.op(rounding, &[&scaled])?;
    g.cast(&whole, I64)
}

fn reshape_beside_sum(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, axis) = opened(g, x, 0)?;
    let mut shape = x.shape.clone();
    shape[axis] = if g.chance(50) { g.small().into() } else { g.symbol(1, 5) };
    let more = g.variable(x.ty, &shape)?;
    let all = g.node("Concat", &[&x, &more], json!({"axis": axis}))?;
    let (rest, tail) = (g.integers(&[-1]), g.node("Shape", &[&all], json!({"start": axis}))?);
    let parts = if g.chance(70) { [rest, tail] } else { [size_of(g, &all, axis)?, rest] };
    let sizes = list(g, &parts)?;
    g.op("Reshape", &[&all, &sizes])
}

fn computed_pad(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, axis) = opened(g, x, 0)?;
    let (len, step) = (size_of(g, &x, axis)?, g.random.usize(2..8));
    let total = match g.random.u8(..4) {
        0 => {
            let rest = g.with_number("Mod", &len, step as f64)?;
            let missing = from_number(g, "Sub", step, &rest)?;
            g.with_number("Mod", &missing, step as f64)?
        }
        1 => {
            let negated = g.op("Neg", &[&len])?;
            g.with_number("Mod", &negated, step as f64)?
        }
        2 => {
            let blocks = through_floats(g, &len, "Div", step as f64, "Ceil")?;
            let whole = g.with_number("Mul", &blocks, step as f64)?;
            g.op("Sub", &[&whole, &len])?
        }
        _ => {
            let wanted = g.random.usize(1..=x.shape[axis].extent() + 2);
            from_number(g, "Sub", wanted, &len)?
        }
    };
    let share = g.pick(&[1.0, 2.0, 2.0, 1000.0]);
    let before = g.with_number("Div", &total, share)?;
    let after = g.op("Sub", &[&total, &before])?;
    let (pads, value, axes) = (list(g, &[before, after])?, g.number(x.ty, 1.0), g.integers(&[axis as i64]));
    // ONNX Runtime has rules of its own for edges that are cut or longer than the axis.
    let mode = if g.is_strict { "constant" } else { g.pick(&["constant", "constant", "reflect", "edge", "wrap"]) };
    g.node("Pad", &[&x, &pads, &value, &axes], json!({"mode": mode}))
}

/// A window that the least sizes do not fit, or one that keeps the size whatever the stride leaves over.
fn wide_window(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = image(g, x)?;
    let (x, _) = opened(g, &x, 2)?;
    let [kernel, strides] = [7, 3].map(|most| Vec::from_iter((2..x.rank()).map(|_| g.random.usize(1..=most))));
    let auto_pad = g.pick(&["VALID", "SAME_UPPER", "SAME_LOWER"]);
    let mut attributes = json!({"kernel_shape": kernel, "strides": strides, "auto_pad": auto_pad});
    let y = match g.pick(&["Conv", "MaxPool", "AveragePool"]) {
        "Conv" => {
            let dims = [vec![g.small(), x.fixed(1)?], kernel].concat();
            let weights = g.weight(x.ty, &dims, 1.0 / (dims[1..].iter().product::<usize>() as f64).sqrt());
            g.node("Conv", &[&x, &weights], attributes)?
        }
        "MaxPool" => {
            let count = g.pick(&[1, 1, 2]);
            g.nodes("MaxPool", &[Some(&x)], attributes, count)?.pop()?
        }
        op => {
            attributes["count_include_pad"] = g.random.u8(..2).into();
            g.node(op, &[&x], attributes)?
        }
    };
    Some(y).filter(|y| y.elements() > 0)
}

fn computed_cut(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, axis) = opened(g, x, 0)?;
    let (len, zero, axes) = (size_of(g, &x, axis)?, g.integers(&[0]), g.integers(&[axis as i64]));
    let part = match g.random.u8(..4) {
        0 => {
            let float = g.cast(&len, F32)?;
            let root = g.op("Sqrt", &[&float])?;
            g.cast(&root, I64)?
        }
        1 => {
            let count = g.small();
            let parts = g.nodes("Split", &[Some(&x)], json!({"axis": axis, "num_outputs": count}), count)?;
            return Some(g.pick(&parts));
        }
        _ => {
            let (scale, rounding) = (g.pick(&[0.3, 0.5, 0.7, 0.9]), g.pick(&["Floor", "Ceil", "Round"]));
            through_floats(g, &len, "Mul", scale, rounding)?
        }
    };
    if g.chance(50) {
        return g.op("Slice", &[&x, &zero, &part, &axes]);
    }
    let rest = g.op("Sub", &[&len, &part])?;
    let sizes = list(g, &[part, rest])?;
    let parts = g.nodes("Split", &[Some(&x), Some(&sizes)], json!({"axis": axis}), 2)?;
    Some(g.pick(&parts))
}

/// A trip for each row, which a counter of its own may end as TensorFlow's loops do, or the data.
fn ranged_loop(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, axis) = opened(g, x, 0).filter(|(x, axis)| x.ty != Bool && x.shape[*axis].extent() <= 24)?;
    let (len, zero, yes) = (size_of(g, &x, axis)?, g.number(I64, 0.0), g.constant(Tensor::scalar(true)));
    let (len, style) = (g.reshape(&len, &[])?, g.random.u8(..4));
    let first = g.node("Gather", &[&x, &zero], json!({"axis": axis}))?;
    let body = block(g, |g| {
        let params = [&zero, &yes, &zero, &first].map(|like| parameter(g, like));
        let params = params.into_iter().collect::<Option<Vec<_>>>()?;
        let place = g.pick(&[0, 2]);
        let row = g.node("Gather", &[&x, &params[place]], json!({"axis": axis}))?;
        let sum = g.op("Add", &[&params[3], &row])?;
        let y = alike(g, &sum)?;
        let (y, next) = (damped(g, y)?, g.with_number("Add", &params[2], 1.0)?);
        let goes_on = match style {
            0 => params[1].clone(),
            1 => decision(g)?,
            _ => g.op("Less", &[&next, &len])?,
        };
        Some((params, vec![goes_on, next, y.clone(), y]))
    })?;
    let trips = if style == 3 { g.constant(Tensor::scalar(i64::MAX)) } else { len };
    let results = g.nodes("Loop", &[&trips, &yes, &zero, &first].map(Some), json!({"body": body}), 3)?;
    Some(g.pick(&[&results[1], &results[2], &results[2]]).clone())
}

fn uneven_branches(g: &mut Draft, x: &Val) -> Option<Val> {
    let (holds, axis) = (decision(g)?, g.axis(x)?);
    let longer = block(g, |g| Some((Vec::new(), vec![g.node("Concat", &[x, x], json!({"axis": axis}))?])))?;
    let same = block(g, |g| Some((Vec::new(), vec![alike(g, x)?])))?;
    let y = g.node("If", &[&holds], json!({"then_branch": longer, "else_branch": same}))?;
    // No layer takes channels or features that the data counts.
    let axes = g.integers(&[axis as i64]);
    if g.chance(50) { g.op("ReduceSum", &[&y, &axes]) } else { Some(y) }
}

/// Rows of real numbers, `[batch, samples, 1]`.
fn signal(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = g.single(x)?;
    let x = g.ranked(&x, 2)?;
    let ((x, _), last) = (opened(g, &x, 0)?, g.integers(&[2]));
    g.op("Unsqueeze", &[&x, &last])
}

fn spectrogram(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = signal(g, x)?;
    let (length, step) = (g.random.usize(1..=x.shape[1].extent().clamp(1, 16)), g.small());
    let (step, window) = (g.number(I64, step as f64), g.positive(F32, &[length], 1.0));
    let onesided = g.random.u8(..2);
    g.node("STFT", &[&x, &step, &window], json!({"onesided": onesided}))
}

fn fourier(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = signal(g, x).filter(|x| x.shape[1].extent() <= 40)?;
    let length = g.chance(40).then(|| g.pick(&[4.0, 7.0, 16.0])).map(|length| g.number(I64, length));
    let attributes = g.pick(&[json!({}), json!({"onesided": 1}), json!({"inverse": 1})]);
    g.nodes("DFT", &[Some(&x), length.as_ref()], attributes, 1)?.pop()
}

/// Columns of a convolution's making, added back into an image of the first size.
fn fold(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = image(g, x).filter(|x| x.rank() == 4)?;
    let (x, _) = opened(g, &x, 2)?;
    let (kernel, mut attributes) = window(g, &x, false);
    attributes.get("pads")?;
    let dims = [vec![g.small().min(2) * kernel.iter().product::<usize>(), x.fixed(1)?], kernel.clone()].concat();
    let weights = g.weight(x.ty, &dims, 1.0 / (dims[1..].iter().product::<usize>() as f64).sqrt());
    let columns = g.node("Conv", &[&x, &weights], attributes.clone())?;
    let columns = g.reshape(&columns, &[0, 0, -1]).filter(|columns| Dim::product(&columns.shape) != 0)?;
    let sizes = g.node("Shape", &[&x], json!({"start": 2}))?;
    let block = g.integers(&Vec::from_iter(kernel.iter().map(|&size| size as i64)));
    attributes.as_object_mut()?.remove("kernel_shape");
    g.node("Col2Im", &[&columns, &sizes, &block], attributes)
}
