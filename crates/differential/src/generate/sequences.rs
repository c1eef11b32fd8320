//! Sequences of tensors, recurrent layers whose samples may be empty, and ONNX Runtime's quantized layers.

use super::Family;
use super::draft::{Draft, Val};
use modelc_ir::ElementType::*;
use modelc_ir::{Scalar, Tensor};
use serde_json::{Value, json};

pub const MOTIFS: Family = &[(4, sequence), (3, uneven_samples), (1, bnb4_product), (1, quantized_embedding)];

const MOST_ITEMS: usize = 17;

/// A node whose result is no tensor, and so cannot be probed. Only the name of what it gives means anything.
fn untyped(g: &mut Draft, op: &str, inputs: &[&Val], attributes: Value) -> Val {
    let (name, inputs) = (g.name('s'), Vec::from_iter(inputs.iter().map(|input| &input.name)));
    g.so_far.net.nodes.push(json!({"op": op, "inputs": inputs, "outputs": [name], "attributes": attributes}));
    Val { name, ty: Bool, shape: Vec::new() }
}

fn position(g: &mut Draft, len: usize) -> Val {
    let place = g.random.i64(-(len as i64)..len as i64);
    g.number(I64, place as f64)
}

fn sequence(g: &mut Draft, x: &Val) -> Option<Val> {
    let axis = g.axis(x).filter(|&axis| x.shape[axis].extent() <= MOST_ITEMS)?;
    let attributes = json!({"axis": g.spelled(axis, x), "keepdims": g.random.u8(..2)});
    let (mut all, len) = match (g.random.u8(..4), x.fixed(axis)) {
        (0, _) => {
            let other = g.variable(x.ty, &x.shape)?;
            (untyped(g, "SequenceConstruct", &[x, &other, x], json!({})), Some(3))
        }
        (1, Some(len)) => {
            let chunk = g.small();
            let size = g.number(I64, chunk as f64);
            (untyped(g, "SplitToSequence", &[x, &size], json!({"axis": axis})), Some(len.div_ceil(chunk)))
        }
        (_, len) => (untyped(g, "SplitToSequence", &[x], attributes), len),
    };
    // Every change leaves at least the first length.
    for _ in 0..g.random.u8(..3) {
        all = match (g.random.u8(..3), len) {
            (0, Some(len)) => {
                let [from, to, lost] = [(); 3].map(|()| position(g, len));
                let item = g.op("SequenceAt", &[&all, &from])?;
                let longer = untyped(g, "SequenceInsert", &[&all, &item, &to], json!({}));
                untyped(g, "SequenceErase", &[&longer, &lost], json!({}))
            }
            (1, _) => untyped(g, "Identity", &[&all], json!({})),
            _ => copied_in_a_loop(g, &all, x)?,
        };
    }
    match (g.random.u8(..4), len) {
        (0, Some(len)) => {
            let place = g.indices(&[], len)?;
            g.op("SequenceAt", &[&all, &place])
        }
        _ => {
            let attributes = json!({"axis": g.pick(&[0, -1, axis as i64]), "new_axis": g.random.u8(..2)});
            g.node("ConcatFromSequence", &[&all], attributes)
        }
    }
}

/// As a scripted loop appends to a list. Prepending makes the importer write the loop out.
fn copied_in_a_loop(g: &mut Draft, all: &Val, like: &Val) -> Option<Val> {
    let (trips, yes) = (g.op("SequenceLength", &[all])?, g.constant(Tensor::scalar(true)));
    let first =
        if g.chance(30) { all.clone() } else { untyped(g, "SequenceEmpty", &[], json!({"dtype": like.ty.code()})) };
    let [trip, go, own, item, changed, more, next] = [(); 7].map(|()| g.name('b'));
    let mut inserted = vec![own.clone(), changed.clone()];
    inserted.extend(g.chance(25).then(|| g.number(I64, 0.0).name));
    let scalar = |name: &str, ty: &str| json!({"name": name, "type": ty, "shape": []});
    let body = json!({
        "inputs": [scalar(&trip, "i64"), scalar(&go, "bool"), {"name": own}],
        "nodes": [
            {"op": "SequenceAt", "inputs": [all.name, trip], "outputs": [item]},
            {"op": if like.ty == F32 { "Tanh" } else { "Identity" }, "inputs": [item], "outputs": [changed]},
            {"op": "SequenceInsert", "inputs": inserted, "outputs": [next]},
            {"op": "Identity", "inputs": [go], "outputs": [more]},
        ],
        "outputs": [scalar(&more, "bool"), {"name": next}],
    });
    Some(untyped(g, "Loop", &[&trips, &yes, &first], json!({"body": body})))
}

/// From 0 to all the steps, known when compiling or only to a run.
fn lengths(g: &mut Draft, x: &Val) -> Option<Val> {
    if let Some((steps, batch)) = x.fixed(0).zip(x.fixed(1)).filter(|_| g.chance(50)) {
        let lengths = Tensor::from_fn(I32, [batch], |_| Scalar::from(g.random.i32(-1..=steps as i32).max(0)));
        return Some(g.constant(lengths));
    }
    let wanted = g.variable(I32, &x.shape[1..2])?;
    let (steps, zero) = (g.node("Shape", &[x], json!({"end": 1}))?, g.number(I32, 0.0));
    let (steps, positive) = (g.cast(&steps, I32)?, g.op("Max", &[&wanted, &zero])?);
    g.op("Min", &[&positive, &steps])
}

fn bytes(g: &mut Draft, dims: &[usize], most: u8) -> Val {
    let tensor = Tensor::from_fn(U8, dims, |_| g.random.u8(..=most).into());
    g.constant(tensor)
}

fn uneven_samples(g: &mut Draft, x: &Val) -> Option<Val> {
    const QUANTIZED: &str = "com.microsoft.DynamicQuantizeLSTM";
    let x = g.single(x)?;
    let x = g.ranked(&x, 3).filter(|x| x.shape[0].extent() <= MOST_ITEMS)?;
    let kinds = [("RNN", 1), ("GRU", 3), ("LSTM", 4), (QUANTIZED, 4)];
    let ((op, gates), hidden) = (g.pick(&kinds[..if g.is_strict { 3 } else { 4 }]), g.size().min(17));
    let (direction, ways) = g.pick(&[("forward", 1), ("reverse", 1), ("bidirectional", 2)]);
    let (mut inputs, mut affines) = (vec![Some(x.clone())], Vec::new());
    for depth in [x.last()?, hidden] {
        let size = 1.0 / (depth as f64).sqrt();
        if op == QUANTIZED {
            let each = g.pick(&[vec![ways], vec![ways, gates * hidden]]);
            let codes = Tensor::from_fn(I8, [ways, depth, gates * hidden], |_| g.random.i8(..).into());
            inputs.push(Some(g.constant(codes)));
            affines.extend([g.positive(F32, &each, size / 128.0), g.constant(Tensor::zeros(I8, each))].map(Some));
        } else {
            inputs.push(Some(g.weight(F32, &[ways, gates * hidden, depth], size)));
        }
    }
    inputs.push(g.chance(70).then(|| g.weight(F32, &[ways, 2 * gates * hidden], 0.5)));
    inputs.push(if op == QUANTIZED && g.chance(50) { None } else { Some(lengths(g, &x)?) });
    let states = if gates == 4 { 2 } else { 1 };
    for _ in 0..states {
        inputs.push(Some(g.variable(F32, &[ways.into(), x.shape[1].clone(), hidden.into()])?));
    }
    let mut attributes = json!({"hidden_size": hidden, "direction": direction});
    if gates == 4 {
        inputs.push(g.chance(30).then(|| g.weight(F32, &[ways, 3 * hidden], 0.5)));
        attributes["input_forget"] = u8::from(g.chance(20)).into();
    }
    if g.chance(25) {
        attributes["clip"] = 0.75.into();
    }
    let inputs = Vec::from_iter(inputs.iter().chain(&affines).map(Option::as_ref));
    let outputs = g.nodes(op, &inputs, attributes, 1 + states)?;
    Some(g.pick(&outputs))
}

fn bnb4_product(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, depth) = (g.single(x).filter(|_| !g.is_strict)?, x.last()?);
    let (columns, block) = (g.size(), g.pick(&[16, 64]));
    let codes = bytes(g, &[(depth * columns).div_ceil(2)], u8::MAX);
    let scales = g.positive(F32, &[(depth * columns).div_ceil(block)], 1.0 / (depth as f64).sqrt());
    let attributes = json!({"K": depth, "N": columns, "block_size": block, "quant_type": g.random.u8(..2)});
    g.node("com.microsoft.MatMulBnb4", &[&x, &codes, &scales], attributes)
}

/// It starts from words of its own, as many as `x` has along its first two axes.
fn quantized_embedding(g: &mut Draft, x: &Val) -> Option<Val> {
    let (shape, words, width) = (x.shape.get(..2).filter(|_| !g.is_strict)?, g.size(), g.size().max(4));
    let ids = g.input(I64, shape.into(), Some(words))?;
    let tables = [vec![words, width], vec![shape[1].extent() + 1, width], vec![width], vec![width]];
    let tables = tables.map(|dims| bytes(g, &dims, u8::MAX));
    let (scales, zeros) = ([(); 4].map(|()| g.positive(F32, &[], 0.01)), [(); 4].map(|()| bytes(g, &[], 160)));
    let mut inputs = vec![Some(&ids), None];
    for [words, places, gain, shift] in [&tables, &scales, &zeros] {
        inputs.extend([Some(words), Some(places), None, Some(gain), Some(shift)]);
    }
    // The mask comes between the tables and their scales.
    inputs.insert(7, None);
    g.nodes("com.microsoft.QEmbedLayerNormalization", &inputs, json!({}), 1)?.pop()
}
