//! Motifs of TFLite's operators.

use super::draft::{Draft, Val};
use modelc_ir::ElementType::{self, *};
use modelc_ir::{Scalar, Tensor};
use serde_json::{Value, json};

/// A chain of layers in integers alone, whose results must be equal to the bit.
pub fn integers(g: &mut Draft, x: &Val) -> Option<Val> {
    let (x, ty) = (g.single(x).filter(|_| !g.is_strict && g.depth == 0)?, g.pick(&[I8, I8, I8, I8, U8, I16]));
    let x = g.ranked(&x, 4)?;
    let x = if g.chance(70) { g.transpose(&x, &[0, 2, 3, 1])? } else { x };
    let mut y = layer(g, "QUANTIZE", &[&x], json!({}), ty, None)?;
    let mut earlier = y.clone();
    for _ in 0..g.random.usize(1..6) {
        let step = if g.chance(35) { rescaled } else { usual };
        if let Some(next) = g.attempt(|g| step(g, &y, &earlier)) {
            earlier = if g.chance(50) { y } else { earlier };
            y = next;
        }
    }
    Some(y)
}

/// Declares the output with this quantization, or a new one.
fn layer(
    g: &mut Draft,
    op: &str,
    inputs: &[&Val],
    attributes: Value,
    ty: ElementType,
    known: Option<Value>,
) -> Option<Val> {
    let zero_point = if ty == I16 { 0 } else { g.pick(&[0, -128, -17, 30]) + if ty == U8 { 128 } else { 0 } };
    let scale = (g.random.f32() + 0.5) * if ty == I16 { 2e-4 } else { 0.03 };
    let (name, quantization) = (g.name('t'), known.unwrap_or(json!({"scale": scale, "zero_point": zero_point})));
    g.so_far.net.tensors.insert(name.clone(), json!({"type": ty.name(), "quantization": quantization}));
    let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
    g.named_node(&format!("tflite.{op}"), &inputs, attributes, vec![name])?.pop().filter(|y| y.elements() > 0)
}

fn usual(g: &mut Draft, x: &Val, earlier: &Val) -> Option<Val> {
    let (own, channels) = (g.so_far.net.tensors[&x.name]["quantization"].clone(), x.last()?);
    let (size, stride, count) = (g.pick(&[1, 1, 2, 3, 3, 3, 5]), g.pick(&[1, 1, 1, 2]), g.size());
    let fused = json!({"fused_activation_function": g.pick(&["NONE", "RELU", "RELU6"])});
    let mut sliding = fused.clone();
    sliding["padding"] = g.pick(&["SAME", "SAME", "VALID"]).into();
    (sliding["stride_h"], sliding["stride_w"]) = (stride.into(), g.pick(&[stride, stride, 1]).into());
    let (op, dims, axis, attributes) = match g.random.u8(..12) {
        0..=3 => ("CONV_2D", vec![count, size, g.pick(&[size, size, 1]), channels], 0, sliding),
        4..=5 => ("DEPTHWISE_CONV_2D", vec![1, size, size, channels * g.pick(&[1, 1, 1, 2])], 3, sliding),
        6 => ("FULLY_CONNECTED", vec![count, channels], 0, json!({"keep_num_dims": 1})),
        7 => {
            (sliding["filter_height"], sliding["filter_width"]) = (size.into(), size.into());
            let op = g.pick(&["MAX_POOL_2D", "AVERAGE_POOL_2D"]);
            return layer(g, op, &[x], sliding, x.ty, Some(own));
        }
        8..=9 => {
            let op = g.pick(&["ADD", "ADD", "SUB", "MUL"]);
            return layer(g, op, &[x, earlier], fused, x.ty, None);
        }
        10 => {
            let axes = g.constant(Tensor::new([2], vec![1i32, 2]));
            return layer(g, "MEAN", &[x, &axes], json!({"keep_dims": 1}), x.ty, None);
        }
        _ => {
            let (op, attributes) = g.pick(&[("SOFTMAX", json!({"beta": 1.0})), ("LOGISTIC", json!({}))]);
            let unit = json!({"scale": 1.0 / 256.0, "zero_point": -128});
            return layer(g, op, &[x], attributes, x.ty, Some(unit)).filter(|_| x.ty == I8);
        }
    };
    let step = 0.012 / ((dims.iter().product::<usize>() / dims[axis]) as f32).sqrt();
    let (is_unsigned, input_scale) = (x.ty == U8, own["scale"].as_f64()? as f32);
    let scales: Vec<_> = (0..if is_unsigned { 1 } else { dims[axis] }).map(|_| (g.random.f32() + 0.5) * step).collect();
    let weights = g.weight(if is_unsigned { U8 } else { I8 }, &dims, 1.0);
    let bias_type = if x.ty == I16 { I64 } else { I32 };
    let bias = Tensor::from_fn(bias_type, [dims[axis]], |_| Scalar::from_i128(bias_type, g.random.i128(-3000..3000)));
    let bias = g.constant(bias);
    for (val, factor, zero_point, axis) in
        [(&weights, 1.0, if is_unsigned { 121 } else { 0 }, axis), (&bias, input_scale, 0, 0)]
    {
        let quantization = match scales[..] {
            [scale] => json!({"scale": scale * factor, "zero_point": zero_point}),
            _ => {
                let scales: Vec<_> = scales.iter().map(|scale| scale * factor).collect();
                json!({"zero_point": vec![zero_point; scales.len()], "scale": scales, "axis": axis})
            }
        };
        g.so_far.net.tensors.insert(val.name.clone(), json!({"type": val.ty.name(), "quantization": quantization}));
    }
    layer(g, op, &[x, &weights, &bias], attributes, x.ty, None)
}

fn list(g: &mut Draft, values: &[usize]) -> Val {
    g.constant(Tensor::new([values.len()], values.iter().map(|&value| value as i32).collect()))
}

/// An operator that moves or picks values of an image, with its inputs and its attributes.
fn moving(g: &mut Draft, x: &Val, earlier: &Val) -> Option<(&'static str, Vec<Val>, Value)> {
    let (axis, x) = (g.random.usize(..4), x.clone());
    Some(match g.random.u8(..9) {
        0 => (g.pick(&["MAXIMUM", "MINIMUM"]), vec![x, earlier.clone()], json!({})),
        1 => ("CONCATENATION", vec![x, earlier.clone()], json!({"axis": axis})),
        2 => {
            let widths: Vec<_> = (0..8).map(|_| g.pick(&[0, 0, 0, 1, 2])).collect();
            (g.pick(&["PAD", "MIRROR_PAD"]), vec![x, list(g, &widths)], json!({}))
        }
        3 => (g.pick(&["REDUCE_MAX", "REDUCE_MIN"]), vec![x, list(g, &[axis])], json!({"keep_dims": 1})),
        4 => ("REVERSE_V2", vec![x, list(g, &[axis])], json!({})),
        5 => {
            let mut steps = || g.pick(&[1, 1, 2, -1]);
            let (starts, steps) = (vec![0i32; 4], vec![steps(), steps(), steps(), steps()]);
            let [starts, steps] = [starts, steps].map(|list| g.constant(Tensor::new([4], list)));
            ("STRIDED_SLICE", vec![x, starts.clone(), starts, steps], json!({"begin_mask": 15, "end_mask": 15}))
        }
        6 => {
            // For open sizes the places of integers are exact, and for fixed ones they may be Micro's.
            x.fixed(1).and(x.fixed(2))?;
            let (sizes, centres) = ([g.size(), g.size()], u8::from(g.chance(50)));
            let op = g.pick(&["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]);
            (op, vec![x, list(g, &sizes)], json!({"half_pixel_centers": centres}))
        }
        7 => ("DEPTH_TO_SPACE", vec![x], json!({"block_size": 2})),
        _ => {
            let (size, stride, padding) = (g.pick(&[2, 3, 4]), g.pick(&[1, 2, 3]), g.pick(&["SAME", "VALID"]));
            let window = json!({"filter_height": size, "filter_width": 2, "stride_h": stride, "padding": padding});
            (g.pick(&["MAX_POOL_2D", "AVERAGE_POOL_2D"]), vec![x], window)
        }
    })
}

/// Where Micro assumes a scale for the result, and here it has another.
fn rescaled(g: &mut Draft, x: &Val, earlier: &Val) -> Option<Val> {
    let (op, inputs, attributes) = match g.random.u8(..8) {
        0 => ("RELU6", vec![x.clone()], json!({})),
        1 => ("ADD_N", vec![x.clone(), earlier.clone(), x.clone()], json!({})),
        2 => {
            let (axis, exclusive) = (g.random.usize(..4), u8::from(g.chance(50)));
            ("CUMSUM", vec![x.clone(), list(g, &[axis])], json!({"exclusive": exclusive}))
        }
        3 => {
            let op = g.pick(&["tflite.LESS", "tflite.GREATER_EQUAL"]);
            ("SELECT_V2", vec![g.op(op, &[x, earlier])?, x.clone(), earlier.clone()], json!({}))
        }
        _ => moving(g, x, earlier)?,
    };
    layer(g, op, &Vec::from_iter(&inputs), attributes, x.ty, None)
}

/// Operators on floats, with weights that are quantized or none.
pub fn floats(g: &mut Draft, x: &Val) -> Option<Val> {
    let x = g.single(x).filter(|_| !g.is_strict && g.depth == 0)?;
    let x = g.ranked(&x, 4)?;
    let (channels, count, size) = (x.last()?, g.size(), g.pick(&[2, 3, 4]));
    let pool = json!({"filter_height": size, "filter_width": 2, "stride_h": size, "stride_w": 2});
    match g.random.u8(..10) {
        0 | 1 => {
            let block = g.pick(&[4, 16, 32]);
            let codes = Tensor::new([count, channels], (0..count * channels).map(|_| g.random.i8(-8..8)).collect());
            let (codes, scales) = (g.constant(codes), g.positive(F32, &[count, channels.div_ceil(block)], 0.05));
            let weights = g.node("tflite.DEQUANTIZE", &[&codes, &scales], json!({"block_shape": [1, block]}))?;
            g.node("tflite.FULLY_CONNECTED", &[&x, &weights], json!({"blockwise_weights": 1, "keep_num_dims": 1}))
        }
        2 => {
            let weights = g.weight(U8, &[count, size, 1, channels], 1.0);
            let declared = json!({"type": "u8", "quantization": {"scale": 0.004, "zero_point": g.pick(&[0, 128])}});
            g.so_far.net.tensors.insert(weights.name.clone(), declared);
            let stride = g.pick(&[1, 2]);
            g.node("tflite.CONV_2D", &[&x, &weights], json!({"stride_h": stride}))
        }
        3 => {
            let lengths = [g.pick(&[1, 1, 4]), g.pick(&[8, 32, 256])];
            let lengths = list(g, &lengths);
            let (spectrum, op) = (g.op("tflite.RFFT2D", &[&x, &lengths])?, g.pick(&["COMPLEX_ABS", "REAL", "IMAG"]));
            // The bits of a spectrum are no result that two right programs share.
            g.so_far.pool.retain(|val| val.name != spectrum.name);
            g.op(&format!("tflite.{op}"), &[&spectrum])
        }
        4 => {
            let (weights, bias) = (g.weight(F32, &[count, size, 2, channels], 0.3), g.weight(F32, &[count], 1.0));
            g.node("tflite.Convolution2DTransposeBias", &[&x, &weights, &bias], json!({"stride_h": 2, "stride_w": 2}))
        }
        5 => {
            let found = g.nodes("tflite.MaxPoolingWithArgmax2D", &[Some(&x)], pool.clone(), 2)?;
            g.node("tflite.MaxUnpooling2D", &[&found[0], &found[1]], pool)
        }
        6 => {
            let (ids, count) = (g.indices(&[x.fixed(0)?], count)?, list(g, &[count]));
            g.op("tflite.UNSORTED_SEGMENT_SUM", &[&x, &ids, &count])
        }
        7 => {
            let (first, function) = (g.number(F32, 0.0), g.pick(&["ADD", "MAXIMUM"]));
            let (padding, sizes) = ([0, 0, 1, 0, -1, 2, 0, 0], [1, size, 2, 1]);
            let window = json!({"window_dimensions": sizes, "padding": padding, "base_dilations": [1, 1, 2, 1], "reduce_function": function});
            g.node("tflite.STABLEHLO_REDUCE_WINDOW", &[&x, &first], window)
        }
        _ => {
            let (op, inputs, attributes) = moving(g, &x, &x)?;
            g.node(&format!("tflite.{op}"), &Vec::from_iter(&inputs), attributes)
        }
    }
    .filter(|y| y.elements() > 0)
}
