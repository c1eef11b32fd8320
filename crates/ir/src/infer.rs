//! The types and shapes of a node's outputs, or why its inputs do not fit.

use crate::error::ensure;
use crate::{Block, Dim, ElementType, Epilogue, Formula, Loop, Op, Result, Shape, Term, Trips, Value, ValueId, Window};

pub(crate) type Typed = (ElementType, Shape);

pub fn broadcast_shapes(a: &[Dim], b: &[Dim]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (dim, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(dim == other || *dim == 1 || *other == 1, "shapes {a:?} and {b:?} do not broadcast");
        if *dim == 1 {
            *dim = other.clone();
        }
    }
    Ok(shape)
}

pub(crate) fn infer(
    values: &[Value],
    op: &Op,
    inputs: &[ValueId],
    epilogue: Option<&Epilogue>,
    blocks: &[Block],
) -> Result<Vec<Typed>> {
    let typed = |ids: &[ValueId]| -> Vec<Typed> {
        ids.iter().map(|id| (values[id.index()].ty, values[id.index()].shape.clone())).collect()
    };
    let inputs = typed(inputs);
    let mut outputs = match (op, blocks) {
        (Op::If, [yes, no]) => {
            ensure!(inputs == [(ElementType::Bool, vec![])], "its condition must be one bool");
            let (first, second) = (typed(&yes.results), typed(&no.results));
            ensure!(first == second, "its branches give different results, {} and {}", list(&first), list(&second));
            first
        }
        (Op::Loop(spec), [body]) => repeat(spec, &inputs, &typed(&body.params), &typed(&body.results))?,
        (Op::Extern(call), []) => call.outputs.clone(),
        (&Op::TopK { k, .. }, []) => {
            let [(ty, shape)] = arithmetic(&inputs)?;
            ensure!(shape.last().is_some_and(|dim| dim.extent() >= k), "{shape:?} has no {k} to take");
            let shape = resized(shape, shape.len() - 1, k.into())?;
            vec![(*ty, shape.clone()), (ElementType::I64, shape)]
        }
        _ => vec![single(op, &inputs)?],
    };
    if let Some(epilogue) = epilogue {
        let operands = [&outputs[..1], &typed(&epilogue.inputs)].concat();
        outputs[0].0 = formula_type(&epilogue.formula, &operands, &outputs[0].1)?;
    }
    Ok(outputs)
}

fn single(op: &Op, inputs: &[Typed]) -> Result<Typed> {
    Ok(match op {
        Op::Map { formula, shape } => (formula_type(formula, inputs, shape)?, shape.clone()),
        Op::Reduce { reduction, axes } => {
            let [(ty, shape)] = arithmetic(inputs)?;
            ensure!(axes.is_sorted_by(|a, b| a < b), "its axes {axes:?} repeat or are out of order");
            let shape = axes.iter().try_fold(shape.clone(), |shape, &axis| resized(&shape, axis, Dim::ONE))?;
            (reduction.result(*ty), shape)
        }
        Op::ArgExtreme { axis, .. } => {
            let [(_, shape)] = arithmetic(inputs)?;
            ensure!(*dim(shape, *axis)? != 0, "axis {axis} of {shape:?} is empty");
            (ElementType::I64, resized(shape, *axis, Dim::ONE)?)
        }
        Op::Scan { axis, .. } | Op::Softmax { axis } | Op::Normalize { axis, .. } => {
            let [(ty, shape)] = arithmetic(inputs)?;
            ensure!(ty.is_float() || matches!(op, Op::Scan { .. }), "it does not take {ty}");
            dim(shape, *axis)?;
            (*ty, shape.clone())
        }
        Op::MatMul => {
            let (ty, a, b) = factors(inputs)?;
            (ty, product(a, b)?)
        }
        Op::Conv { window, groups } => {
            let pads_with_input = matches!(inputs, [(x, _), (w, _), padding]
                if x.widened_product(*w).is_some() && *padding == (*x, vec![]));
            let (ty, x, w) = factors(&inputs[..inputs.len() - usize::from(pads_with_input)])?;
            let out = windows(x, window)?;
            let fits = w.len() == x.len() && w[2..].iter().zip(window).all(|(dim, axis)| *dim == axis.size);
            ensure!(fits, "its weights {w:?} do not fit its input {x:?} and its kernel shape");
            ensure!(&w[1] * *groups == x[1], "its weights {w:?} in {groups} group(s) do not fit {} channels", x[1]);
            ensure!(w[0].div_exact(&(*groups).into()).is_some(), "{} filters do not make {groups} groups", w[0]);
            (ty, resized(&out, 1, w[0].clone())?)
        }
        Op::Pool { reduction, window } => {
            let [(ty, x)] = arithmetic(inputs)?;
            (reduction.result(*ty), windows(x, window)?)
        }
        Op::Gather { axis } => {
            let [(ty, data), (index_type, indices)] = exactly(inputs)?;
            let usable = [ElementType::I8, ElementType::U8, ElementType::I32, ElementType::I64];
            ensure!(usable.contains(index_type), "its indices are {index_type}");
            dim(data, *axis)?;
            (*ty, [&data[..*axis], indices, &data[axis + 1..]].concat())
        }
        Op::Scatter { reduction } => {
            let [(ty, data), (index_type, indices), updates] = exactly(inputs)?;
            ensure!(*index_type == ElementType::I64 && indices.len() == 1, "its indices must be a list of i64");
            ensure!(reduction.is_none() || ty.is_arithmetic(), "it cannot combine {ty}");
            let rows = resized(data, 0, indices[0].clone())?;
            ensure!(*updates == (*ty, rows.clone()), "its updates are {}{:?}, not {ty}{rows:?}", updates.0, updates.1);
            (*ty, data.clone())
        }
        Op::Forest(forest) => {
            let [(given, x), (ty, leaves)] = exactly(inputs)?;
            ensure!([given, ty].iter().all(|ty| ty.is_float() && !ty.is_half()), "it takes f32 or f64");
            let features = forest.features;
            ensure!(x.len() == 2 && x[1] == features, "it takes rows of {features} features, not {x:?}");
            ensure!(*leaves == [forest.leaves, forest.width], "its leaves {leaves:?} do not fit its trees");
            (*ty, vec![x[0].clone(), forest.outputs.into()])
        }
        Op::Pad { before, after } => {
            let [(ty, shape), value] = exactly(inputs)?;
            ensure!(*value == (*ty, vec![]), "its padding value must be one {ty}");
            ensure!(before.len() == shape.len() && after.len() == shape.len(), "its pads do not fit {shape:?}");
            (*ty, shape.iter().zip(before).zip(after).map(|((dim, before), after)| dim + *before + *after).collect())
        }
        Op::Concat { axis } => {
            ensure!(!inputs.is_empty(), "it has no inputs");
            let (ty, rest) = (inputs[0].0, resized(&inputs[0].1, *axis, Dim::ZERO)?);
            let mut total = Dim::ZERO;
            for (other, shape) in inputs {
                let fits = *other == ty && resized(shape, *axis, Dim::ZERO)? == rest;
                ensure!(fits, "{} cannot be joined along axis {axis}", list(inputs));
                total = total + &shape[*axis];
            }
            (ty, resized(&rest, *axis, total)?)
        }
        Op::Size(_) => exactly::<0>(inputs).map(|_| (ElementType::I64, Shape::new()))?,
        Op::Measure(_) => {
            ensure!(inputs == [(ElementType::I64, vec![])], "a size must be one i64");
            inputs[0].clone()
        }
        Op::Repack { shape } => (exactly::<1>(inputs)?[0].0, shape.clone()),
        Op::Attention(attention) => {
            let [(ty, q), (_, k), (_, v)] = arithmetic(inputs.get(..3).unwrap_or_default())?;
            let scores = (*ty, product(q, k)?);
            let scored =
                formula_type(&attention.scores, &[std::slice::from_ref(&scores), &inputs[3..]].concat(), &scores.1)?;
            let weighted = formula_type(&attention.weights, std::slice::from_ref(&scores), &scores.1)?;
            ensure!([*ty, scored, weighted] == [ElementType::F32; 3], "attention is computed in f32");
            (*ty, product(&scores.1, v)?)
        }
        _ => {
            let [(ty, shape)] = exactly(inputs)?;
            (*ty, view(op, shape)?)
        }
    })
}

fn view(op: &Op, from: &Shape) -> Result<Shape> {
    Ok(match op {
        Op::Reshape { shape } => {
            ensure!(Dim::product(from) == Dim::product(shape), "{from:?} cannot be reshaped to {shape:?}");
            shape.clone()
        }
        Op::Transpose { axes } => {
            let permutes = axes.len() == from.len() && (0..from.len()).all(|axis| axes.contains(&axis));
            ensure!(permutes, "{axes:?} is no permutation of the axes of {from:?}");
            axes.iter().map(|&axis| from[axis].clone()).collect()
        }
        Op::Slice { starts, steps, shape } => {
            ensure!([starts.len(), steps.len(), shape.len()] == [from.len(); 3], "its ranges do not fit {from:?}");
            for (axis, size) in shape.iter().enumerate().filter(|(_, size)| **size != 0) {
                let last = &starts[axis] + (size - 1) * Dim::signed(steps[axis] as i64);
                // What only a run can tell is left to the graph's conditions.
                let inside = |at: &Dim| at.bounds().1 >= 0 && (&from[axis] - at).bounds().1 > 0;
                ensure!(
                    steps[axis] != 0 && inside(&starts[axis]) && inside(&last),
                    "it leaves axis {axis} of {from:?}"
                );
            }
            shape.clone()
        }
        Op::Broadcast { shape } => {
            fits_into(from, shape)?;
            shape.clone()
        }
        _ => return Err(crate::Error("it has the wrong number of blocks".into())),
    })
}

fn repeat(spec: &Loop, inputs: &[Typed], params: &[Typed], results: &[Typed]) -> Result<Vec<Typed>> {
    let counter = (ElementType::I64, vec![]);
    let counted = usize::from(spec.trips == Trips::Input);
    ensure!(inputs.len() >= counted + spec.carried && results.len() >= spec.carried, "it lacks carried values");
    ensure!(counted == 0 || inputs[0] == counter, "its trip count must be one i64");
    let (carried, scanned) = inputs[counted..].split_at(spec.carried);
    let (next, rows) = results.split_at(spec.carried);
    ensure!(carried == next, "what it carries changes from {} to {}", list(carried), list(next));
    ensure!(
        !spec.conditional || carried.first() == Some(&(ElementType::Bool, vec![])),
        "its condition must be one bool"
    );
    let (mut expected, mut outputs) = ([&[counter], carried].concat(), carried.to_vec());
    let trips = match spec.trips {
        Trips::Fixed(trips) => Some(trips.into()),
        Trips::Input => scanned.first().and_then(|(_, shape)| shape.first().cloned()),
    };
    if let Some(trips) = trips.filter(|_| !spec.conditional) {
        for (ty, shape) in scanned {
            ensure!(*dim(shape, 0)? == trips, "{shape:?} does not have a row for each of {trips} trips");
            expected.push((*ty, shape[1..].to_vec()));
        }
        outputs.extend(rows.iter().map(|(ty, shape)| (*ty, [std::slice::from_ref(&trips), &shape[..]].concat())));
    } else {
        ensure!(scanned.is_empty() && rows.is_empty(), "its output's size depends on the data");
    }
    ensure!(params == expected, "its body takes {}, not {}", list(params), list(&expected));
    Ok(outputs)
}

fn formula_type(formula: &Formula, inputs: &[Typed], shape: &Shape) -> Result<ElementType> {
    inputs.iter().try_for_each(|(_, from)| fits_into(from, shape))?;
    for (term, ty) in formula.terms() {
        match *term {
            Term::Input(n) => ensure!(inputs.get(n).is_some_and(|input| input.0 == *ty), "input {n} is not {ty}"),
            Term::Position(axis) => drop(dim(shape, axis)?),
            _ => {}
        }
    }
    Ok(formula.ty())
}

fn fits_into(from: &Shape, to: &Shape) -> Result<()> {
    ensure!(broadcast_shapes(from, to)? == *to, "{from:?} does not broadcast to {to:?}");
    Ok(())
}

/// The type of a product, and the shapes of its operands.
fn factors(inputs: &[Typed]) -> Result<(ElementType, &Shape, &Shape)> {
    let [(left, a), (right, b)] = exactly(inputs)?;
    let ty = left.widened_product(*right).map_or_else(|| arithmetic::<2>(inputs).map(|_| *left), Ok)?;
    Ok((ty, a, b))
}

fn product(a: &Shape, b: &Shape) -> Result<Shape> {
    let ([a_batch @ .., m, k], [b_batch @ .., depth, n]) = (&a[..], &b[..]) else {
        return Err(crate::Error(format!("{a:?} and {b:?} are not both matrices")));
    };
    ensure!(k == depth, "{a:?} cannot be multiplied by {b:?}: {k} columns against {depth} rows");
    Ok([broadcast_shapes(a_batch, b_batch)?, vec![m.clone(), n.clone()]].concat())
}

fn windows(x: &Shape, window: &Window) -> Result<Shape> {
    let spatial = window.len();
    ensure!(spatial > 0 && x.len() == spatial + 2, "a window of {spatial} dimension(s) does not fit its input {x:?}");
    let mut shape = x[..2].to_vec();
    for (dim, axis) in x[2..].iter().zip(window) {
        ensure!(
            axis.size.min(axis.stride).min(axis.dilation) > 0,
            "kernel sizes, strides and dilations must be positive"
        );
        let out = axis.output(dim);
        ensure!(out.bounds().1 > 0, "its window of {} is larger than its padded input {x:?}", axis.reach());
        shape.push(out);
    }
    Ok(shape)
}

fn exactly<const N: usize>(inputs: &[Typed]) -> Result<&[Typed; N]> {
    inputs.try_into().map_err(|_| crate::Error(format!("it takes {N} input(s), not {}", inputs.len())))
}

fn arithmetic<const N: usize>(inputs: &[Typed]) -> Result<&[Typed; N]> {
    for (ty, _) in inputs {
        ensure!(*ty == inputs[0].0, "its operands have different types, {} and {ty}", inputs[0].0);
        ensure!(ty.is_arithmetic(), "it does not take {ty}");
    }
    exactly(inputs)
}

fn dim(shape: &Shape, axis: usize) -> Result<&Dim> {
    shape.get(axis).ok_or_else(|| crate::Error(format!("{shape:?} has no axis {axis}")))
}

fn resized(shape: &Shape, axis: usize, size: Dim) -> Result<Shape> {
    dim(shape, axis)?;
    Ok([&shape[..axis], &[size], &shape[axis + 1..]].concat())
}

fn list(values: &[Typed]) -> String {
    let shown: Vec<_> = values.iter().map(|(ty, shape)| format!("{ty}{shape:?}")).collect();
    format!("({})", shown.join(", "))
}
