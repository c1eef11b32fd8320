//! Small models whose weights come from a [`Training`]. Each takes 48 floats.

use modelc_ir::ElementType::{self, F32, I8, I32, U8};
use serde_json::{Map, Value, json};

/// Where a model's numbers come from.
pub enum Training {
    /// Every weight is this, and so equal to every other. Zero points are in the middle, and scales are one.
    Uniform(f64),
    Seeded(fastrand::Rng),
}

impl Training {
    fn number(&mut self, ty: ElementType) -> f64 {
        match (self, ty) {
            (Self::Uniform(number), U8) => 128.0 * *number,
            (Self::Uniform(number), _) => *number,
            (Self::Seeded(random), F32) => random.f64() - 0.5,
            (Self::Seeded(random), U8) => random.u8(100..156).into(),
            (Self::Seeded(random), _) => random.i8(-30..30).into(),
        }
    }

    fn typed(&mut self, ty: ElementType, dims: &[usize]) -> Value {
        let values = Vec::from_iter((0..dims.iter().product()).map(|_| self.number(ty)));
        json!({"type": ty.name(), "shape": dims, "values": values})
    }

    fn floats(&mut self, dims: &[usize]) -> Value {
        self.typed(F32, dims)
    }

    fn scale(&mut self, near: f64) -> f64 {
        if let Self::Seeded(random) = self { near * (0.7 + random.f64()) } else { 1.0 }
    }

    fn scales(&mut self, count: usize, near: f64) -> Vec<f64> {
        (0..count).map(|_| self.scale(near)).collect()
    }

    fn activation(&mut self, near: f64) -> Value {
        json!({"type": "i8", "quantization": {"scale": self.scale(near), "zero_point": self.number(I8)}})
    }
}

fn model(shape: &[usize], weights: Value, nodes: Value) -> Value {
    json!({"modelc": 1, "inputs": [{"name": "x", "shape": shape}], "weights": weights, "nodes": nodes})
}

/// Twin layers, a batch norm, and trained numbers of one element in each shape.
pub fn convolutions(t: &mut Training) -> Value {
    let weights = json!({
        "w": t.floats(&[8, 3, 3, 3]), "b": t.floats(&[8]), "slope": t.floats(&[1]),
        "gamma": t.floats(&[8]), "beta": t.floats(&[8]), "mean": t.floats(&[8]), "variance": t.scales(8, 1.0),
        "left": t.floats(&[8, 8, 1, 1]), "right": t.floats(&[8, 8, 1, 1]), "gain": t.floats(&[]),
        "shift": t.floats(&[1, 1, 1, 1]), "temperature": t.scale(0.3), "low": 0, "high": 6,
        "wide": t.floats(&[128, 32]), "last": t.floats(&[32, 1]), "one": t.floats(&[1]),
    });
    let nodes = json!([
        {"op": "Conv", "weights": ["w", "b"], "attributes": {"pads": [1, 1, 1, 1]}},
        {"op": "BatchNormalization", "weights": ["gamma", "beta", "mean", "variance"]},
        {"op": "PRelu", "weights": ["slope"], "outputs": ["h"]},
        {"op": "Conv", "weights": ["left"]},
        {"op": "Clip", "weights": ["low", "high"]},
        {"op": "Mul", "weights": ["gain"], "outputs": ["l"]},
        {"op": "Conv", "inputs": ["h", "right"]},
        {"op": "Tanh"},
        {"op": "Add", "weights": ["l"]},
        {"op": "Add", "weights": ["shift"]},
        {"op": "Div", "weights": ["temperature"]},
        {"op": "Flatten"},
        {"op": "MatMul", "weights": ["wide"], "outputs": ["features"]},
        {"op": "MatMul", "weights": ["last"]},
        {"op": "Add", "weights": ["one"], "outputs": ["score"]},
        {"op": "Concat", "inputs": ["features", "score"], "attributes": {"axis": 1}},
    ]);
    model(&[1, 3, 4, 4], weights, nodes)
}

/// Attention with a trained temperature, a layer norm and GELU that are spelled out, and a recurrent layer.
pub fn sequences(t: &mut Training) -> Value {
    let mut weights = json!({
        "two": 2, "epsilon": 1e-5, "root": std::f64::consts::SQRT_2, "one": 1, "half": 0.5,
        "gamma": t.floats(&[16]), "temperature": t.floats(&[]),
        "w": t.floats(&[1, 24, 16]), "r": t.floats(&[1, 24, 8]), "b": t.floats(&[1, 48]),
    });
    let mut nodes = Vec::new();
    for name in ["q", "k", "v"] {
        let [matrix, bias] = ["w", "b"].map(|part| format!("{name}.{part}"));
        (weights[&matrix], weights[&bias]) = (t.floats(&[16, 16]), t.floats(&[16]));
        nodes.push(json!({"op": "MatMul", "inputs": ["x", matrix]}));
        nodes.push(json!({"op": "Add", "weights": [bias]}));
        nodes.push(json!({"op": "Reshape", "attributes": {"shape": [3, 2, 8]}}));
        let order = if name == "k" { [1, 2, 0] } else { [1, 0, 2] };
        nodes.push(json!({"op": "Transpose", "attributes": {"perm": order}, "outputs": [name]}));
    }
    let rest = json!([
        {"op": "Mul", "inputs": ["q", "temperature"]},
        {"op": "MatMul", "weights": ["k"]},
        {"op": "Softmax"},
        {"op": "MatMul", "weights": ["v"]},
        {"op": "Reshape", "attributes": {"shape": [3, 1, 16]}, "outputs": ["a"]},
        {"op": "ReduceMean", "attributes": {"axes": [-1]}, "outputs": ["centre"]},
        {"op": "Sub", "inputs": ["a", "centre"], "outputs": ["d"]},
        {"op": "Pow", "weights": ["two"]},
        {"op": "ReduceMean", "attributes": {"axes": [-1]}},
        {"op": "Add", "weights": ["epsilon"]},
        {"op": "Sqrt", "outputs": ["deviation"]},
        {"op": "Div", "inputs": ["d", "deviation"]},
        {"op": "Mul", "weights": ["gamma"], "outputs": ["n"]},
        {"op": "Div", "weights": ["root"]},
        {"op": "Erf"},
        {"op": "Add", "weights": ["one"]},
        {"op": "Mul", "weights": ["n"]},
        {"op": "Mul", "weights": ["half"]},
        {"op": "GRU", "weights": ["w", "r", "b"], "attributes": {"hidden_size": 8}},
    ]);
    nodes.extend(rest.as_array().unwrap().clone());
    model(&[3, 16], weights, nodes.into())
}

/// A table that is also the last layer, beside a matrix that only happens to be its transpose.
pub fn tied(t: &mut Training) -> Value {
    let weights = json!({"table": t.floats(&[48, 32]), "other": t.floats(&[32, 48])});
    let nodes = json!([
        {"op": "ArgMax", "attributes": {"axis": 1, "keepdims": 0}, "outputs": ["ids"]},
        {"op": "Gather", "inputs": ["table", "ids"], "outputs": ["rows"]},
        {"op": "Gemm", "weights": ["table"], "attributes": {"transB": 1}},
        {"op": "Tanh", "outputs": ["logits"]},
        {"op": "MatMul", "inputs": ["rows", "other"]},
        {"op": "Add", "weights": ["logits"]},
    ]);
    model(&[2, 24], weights, nodes)
}

/// ONNX's quantized forms, with signed and unsigned weights, and a layer whose weights alone are quantized.
pub fn groups(t: &mut Training) -> Value {
    let (mut weights, mut nodes) = (Map::new(), Vec::new());
    for (name, near, ty) in [("x", 0.01, U8), ("a", 0.02, I8), ("s", 0.01, I8), ("m", 0.01, U8), ("z", 0.05, I8)] {
        weights.insert(format!("{name}.scale"), t.scale(near).into());
        weights.insert(format!("{name}.zero"), t.typed(ty, &[]));
    }
    let scales = t.scales(8, 0.01);
    let of_bias =
        Vec::from_iter(scales.iter().map(|&scale| scale as f32 * weights["x.scale"].as_f64().unwrap() as f32));
    let own = json!({
        "w": t.typed(I8, &[8, 3, 3, 3]), "w.scale": scales, "w.zero": {"type": "i8", "values": vec![0; 8]},
        "b": t.typed(I32, &[8]), "b.scale": of_bias, "m": t.typed(U8, &[128, 16]), "bias": t.floats(&[16]),
        "signed": t.typed(I8, &[16, 32]), "signed.scale": t.scale(0.02), "unsigned": t.typed(U8, &[32, 16]),
    });
    weights.extend(own.as_object().unwrap().clone());
    let group = |name: &str| {
        let pair = [format!("{name}.scale"), format!("{name}.zero")];
        [
            json!({"op": "QuantizeLinear", "weights": pair}),
            json!({"op": "DequantizeLinear", "weights": pair, "outputs": [format!("{name}.real")]}),
        ]
    };
    let dequantize = |inputs: &[&str]| {
        let name = format!("{}.real", inputs[0]);
        json!({"op": "DequantizeLinear", "inputs": inputs, "attributes": {"axis": 0}, "outputs": [name]})
    };
    nodes.extend(group("x"));
    nodes.extend([
        dequantize(&["w", "w.scale", "w.zero"]),
        dequantize(&["b", "b.scale"]),
        dequantize(&["m", "m.scale", "m.zero"]),
        dequantize(&["signed", "signed.scale"]),
        dequantize(&["unsigned", "m.scale", "m.zero"]),
        json!({"op": "Conv", "inputs": ["x.real", "w.real", "b.real"], "attributes": {"pads": [1, 1, 1, 1]}}),
    ]);
    nodes.extend(group("a").into_iter().chain([json!({"op": "Sigmoid"})]).chain(group("s")));
    nodes.extend([
        json!({"op": "Flatten"}),
        json!({"op": "MatMul", "weights": ["m.real"]}),
        json!({"op": "Add", "weights": ["bias"]}),
    ]);
    nodes.extend(group("z"));
    nodes.extend([
        json!({"op": "Tanh"}),
        json!({"op": "MatMul", "weights": ["signed.real"]}),
        json!({"op": "MatMul", "weights": ["unsigned.real"]}),
    ]);
    model(&[1, 3, 4, 4], weights.into(), nodes.into())
}

/// TFLite's integer layers, whose multipliers, shifts and clamps follow from scales.
pub fn integers(t: &mut Training) -> Value {
    let weights = json!({
        "w": t.typed(I8, &[8, 3, 3, 3]), "b": t.typed(I32, &[8]), "d": t.typed(I8, &[1, 3, 3, 8]),
        "f": t.typed(I8, &[10, 8]), "g": t.typed(I32, &[10]),
        "pads": {"type": "i32", "values": [[0, 0], [1, 1], [1, 1], [0, 0]]}, "axes": {"type": "i32", "values": [1, 2]},
    });
    let mut by_channel = |axis: usize| json!({"type": "i8", "quantization": {"scale": t.scales(8, 0.01), "zero_point": vec![0; 8], "axis": axis}});
    let mut tensors = json!({"w": by_channel(0), "d": by_channel(3)});
    tensors["f"] = json!({"type": "i8", "quantization": {"scale": t.scale(0.05), "zero_point": 0}});
    tensors["shares"] = json!({"type": "i8", "quantization": {"scale": 1.0 / 256.0, "zero_point": -128}});
    for name in ["q", "conv", "depthwise", "sum", "swish", "product", "mean", "logits"] {
        tensors[name] = t.activation(if matches!(name, "product" | "mean") { 0.002 } else { 0.01 });
    }
    tensors["padded"] = tensors["conv"].clone();
    let window = |padding, activation| json!({"stride_w": 1, "stride_h": 1, "padding": padding, "fused_activation_function": activation});
    let nodes = [
        ("QUANTIZE", &["x"][..], "q", json!({})),
        ("CONV_2D", &["q", "w", "b"], "conv", window("SAME", "RELU_N1_TO_1")),
        ("PAD", &["conv", "pads"], "padded", json!({})),
        ("DEPTHWISE_CONV_2D", &["padded", "d", "b"], "depthwise", window("VALID", "RELU")),
        ("ADD", &["conv", "depthwise"], "sum", json!({})),
        ("HARD_SWISH", &["sum"], "swish", json!({})),
        ("MUL", &["swish", "conv"], "product", json!({})),
        ("MEAN", &["product", "axes"], "mean", json!({})),
        ("FULLY_CONNECTED", &["mean", "f", "g"], "logits", json!({})),
        ("SOFTMAX", &["logits"], "shares", json!({"beta": 8.0})),
        ("DEQUANTIZE", &["shares"], "y", json!({})),
    ];
    let nodes = nodes.map(|(op, inputs, output, attributes)| {
        json!({"op": op, "domain": "tflite", "inputs": inputs, "outputs": [output], "attributes": attributes})
    });
    let mut model = model(&[1, 4, 4, 3], weights, nodes.to_vec().into());
    model["tensors"] = tensors;
    model
}

/// A padded convolution of bytes, whose history starts as the zero point, and a recurrent layer with a first state.
pub fn signal(t: &mut Training) -> Value {
    let weights = json!({
        "scale": t.scale(0.01), "zero": t.typed(U8, &[]), "w": t.typed(I8, &[4, 2, 3]),
        "in": t.floats(&[1, 3, 4]), "r": t.floats(&[1, 3, 3]), "first": t.floats(&[1, 1, 3]),
    });
    let nodes = json!([
        {"op": "QuantizeLinear", "weights": ["scale", "zero"]},
        {"op": "ConvInteger", "weights": ["w", "zero"], "attributes": {"pads": [2, 0]}},
        {"op": "Cast", "attributes": {"to": "f32"}},
        {"op": "Transpose", "attributes": {"perm": [2, 0, 1]}},
        {"op": "RNN", "weights": ["in", "r", "", "", "first"], "attributes": {"hidden_size": 3}},
    ]);
    model(&[1, 2, 24], weights, nodes)
}
