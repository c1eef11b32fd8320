"""Seeded random networks over a signal `x` of [batch, channels, time], as exporters write them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

END = 2**62
T = TypeVar("T")


@dataclass(frozen=True)
class Signal:
    """A tensor of [batch, channels, time]."""

    name: str
    channels: int
    # Its steps for one of the input's.
    rate: Fraction


class Draft:
    """The nodes so far, and what they ask of a signal's length."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.batch = self.pick(1, 1, 2)
        # The input's steps that all strides divide, and whether something in front depends on the length.
        self.grain = 1
        self.needs_whole_grains = False

    def pick(self, *choices: T) -> T:
        return choices[self.random.integers(len(choices))]

    def between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape: int, fan_in: int = 1) -> str:
        return self.constant(self.random.normal(size=shape) / math.sqrt(fan_in), np.float32)

    def op(self, operator: str, *inputs: str | float | Sequence[int], **attributes: Any) -> str:
        def name(given: Any) -> str:
            if isinstance(given, str):
                return given
            return self.constant(given, np.float32 if isinstance(given, float) else np.int64)

        result = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [name(one) for one in inputs], [result], result, **attributes))
        return result

    def length(self, x: str, axis: int = 2) -> str:
        """As a list of one."""
        return self.op("Gather", self.op("Shape", x), [axis])

    def listed(self, *sizes: str | int) -> str:
        return self.op("Concat", *(size if isinstance(size, str) else [size] for size in sizes), axis=0)

    def steps(self, x: str, axis: int = 2) -> str:
        return self.op("Range", 0, self.op("Squeeze", self.length(x, axis)), 1)

    def stride(self, x: Signal, *choices: int) -> int:
        """One of the choices that keeps the grain small."""
        stride = self.pick(*choices)
        grain = math.lcm(self.grain, (x.rate / stride).denominator)
        if grain > 48:
            return 1
        self.grain = grain
        return stride

    def factor(self, x: Signal, *choices: int) -> int:
        return self.pick(*choices) if x.rate < 3 else 1

    def ends(self, reach: int) -> tuple[int, int]:
        most = reach - 1
        anyhow = (self.between(0, most), self.between(0, most))
        return self.pick((most, 0), (most, 0), (most // 2, most - most // 2), (0, 0), (most, most), anyhow)


Layer = Callable[[Draft, Signal], Signal]


def activation(g: Draft, x: Signal) -> Signal:
    return replace(x, name=g.op(g.pick("Tanh", "Relu", "LeakyRelu", "Sigmoid", "Softsign"), x.name))


def conv(g: Draft, x: Signal, stride: int = 1) -> Signal:
    size, dilation = g.between(1, 5), g.pick(1, 1, 1, 2, 3, 8, 21)
    groups = g.pick(1, 1, x.channels)
    filters = groups * g.pick(1, 2) if 1 < groups <= 8 else groups if groups > 1 else g.pick(1, 2, 3, 4, 6, 16)
    before, after = g.ends((size - 1) * dilation + 1)
    name, padding = x.name, dict[str, Any](pads=[before, after])
    match g.between(0, 6):
        case 0 if dilation == 1 and size >= stride:
            padding = {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
            g.needs_whole_grains |= stride > 1
        case 1 | 2:
            name, padding = pad(g, x, before, after).name, {}
    weights = g.noise(filters, x.channels // groups, size, fan_in=x.channels // groups * size)
    y = g.op("Conv", name, weights, g.noise(filters), strides=[stride], dilations=[dilation], group=groups, **padding)
    return Signal(y, filters, x.rate / stride)


def pad(g: Draft, x: Signal, before: int | None = None, after: int | None = None) -> Signal:
    before = g.between(0, 6) if before is None else before
    after = g.between(0, 6) if after is None else after
    pads = [0, 0, before, 0, 0, after]
    match g.between(0, 5):
        case 0 | 1 if before + after < 12:
            y = g.op("Pad", x.name, pads, mode=g.pick("reflect", "edge"))
        case 2 if before > 0:
            zeros = g.op("ConstantOfShape", [g.batch, x.channels, before])
            y = g.op("Concat", zeros, x.name, axis=2)
        case _:
            y = g.op("Pad", x.name, pads, g.pick(0.0, 0.0, 0.5))
    return replace(x, name=y)


def pad_to_multiple(g: Draft, x: Signal) -> Signal:
    multiple = g.stride(x, 2, 4, 5)
    missing = g.op("Mod", g.op("Neg", g.length(x.name)), [multiple])
    return replace(x, name=g.op("Pad", x.name, g.listed(0, 0, 0, 0, 0, missing)))


def strided_conv(g: Draft, x: Signal) -> Signal:
    return conv(g, x, g.stride(x, 2, 2, 3, 4))


def transposed_conv(g: Draft, x: Signal, stride: int | None = None) -> Signal:
    stride = stride or g.factor(x, 1, 2, 2, 3, 4)
    size, dilation = g.pick(stride, 2 * stride, g.between(1, 6)), g.pick(1, 1, 1, 2)
    groups = g.pick(1, 1, x.channels)
    each = 1 if groups > 1 else g.between(1, 4)
    most = (size - 1) * dilation
    y = g.op(
        "ConvTranspose",
        x.name,
        g.noise(x.channels, each, size, fan_in=x.channels // groups),
        g.noise(groups * each),
        strides=[stride],
        dilations=[dilation],
        group=groups,
        pads=[g.between(0, most), g.between(0, most)],
        output_padding=[g.between(0, stride - 1)],
    )
    return Signal(y, groups * each, x.rate * stride)


def pool(g: Draft, x: Signal, stride: int | None = None) -> Signal:
    stride = stride or g.stride(x, 1, 2, 3)
    size = g.between(max(stride, 2), 5)
    operator, own = g.pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": g.between(0, 1)}))
    y = g.op(operator, x.name, kernel_shape=[size], strides=[stride], pads=g.ends(size), **own)
    return Signal(y, x.channels, x.rate / stride)


def crop(g: Draft, x: Signal, stride: int | None = None) -> Signal:
    stride, cut = stride or g.stride(x, 1, 1, 2, 3), g.between(0, 4)
    end = g.pick(g.constant([-cut or END]), g.op("Sub", g.length(x.name), [cut]))
    return Signal(g.op("Slice", x.name, [g.between(0, 4)], end, [2], [stride]), x.channels, x.rate / stride)


def emphasis(g: Draft, x: Signal) -> Signal:
    """The first steps stay, and the others lose some of an earlier one."""
    lag = g.between(1, 3)
    first, earlier, later = (g.op("Slice", x.name, [a], [b], [2]) for a, b in [(0, lag), (0, -lag), (lag, END)])
    return replace(x, name=g.op("Concat", first, g.op("Sub", later, g.op("Mul", earlier, 0.97)), axis=2))


def resize(g: Draft, x: Signal, factor: int | None = None) -> Signal:
    factor = factor or g.factor(x, 2, 3, 4)
    mode = g.pick("nearest", "linear")
    how = {"mode": mode, "coordinate_transformation_mode": g.pick("asymmetric", "half_pixel", "pytorch_half_pixel")}
    if mode == "nearest" and factor != 3:
        how["nearest_mode"] = g.pick("floor", "round_prefer_floor", "ceil")
    if g.between(0, 1):
        y = g.op("Resize", x.name, "", g.constant([1, 1, factor], np.float32), **how)
    else:
        y = g.op(
            "Resize", x.name, "", "", g.listed(g.batch, x.channels, g.op("Mul", g.length(x.name), [factor])), **how
        )
    return Signal(y, x.channels, x.rate * factor)


def shuffle_up(g: Draft, x: Signal, factor: int | None = None) -> Signal:
    factor = factor or g.factor(x, 2, 3)
    wide = dense(g, x, 2 * factor)
    split = g.op("Reshape", wide.name, [g.batch, 2, factor, -1])
    y = g.op("Reshape", g.op("Transpose", split, perm=[0, 1, 3, 2]), [g.batch, 2, -1])
    return Signal(y, 2, x.rate * factor)


def stack_frames(g: Draft, x: Signal, stride: int | None = None) -> Signal:
    stride = stride or g.stride(x, 2, 3)
    x = dense(g, x, 2)
    whole = g.op("Mul", g.op("Div", g.length(x.name), [stride]), [stride])
    frames = g.op("Reshape", g.op("Slice", x.name, [0], whole, [2]), [g.batch, 2, -1, stride])
    y = g.op("Reshape", g.op("Transpose", frames, perm=[0, 1, 3, 2]), [g.batch, 2 * stride, -1])
    return Signal(y, 2 * stride, x.rate / stride)


def dense(g: Draft, x: Signal, channels: int | None = None) -> Signal:
    channels = channels or g.between(2, 8)
    rows = g.op("Transpose", x.name, perm=[0, 2, 1])
    weights = g.noise(x.channels, channels, fan_in=x.channels)
    if g.between(0, 1):
        flat = g.op("Gemm", g.op("Reshape", rows, [-1, x.channels]), weights, g.noise(channels))
        y = g.op("Reshape", flat, [g.batch, -1, channels])
    else:
        y = g.op("MatMul", rows, weights)
    if channels > 4 and x.channels > 2 and g.between(0, 1):
        y = g.op("LayerNormalization", y, g.noise(channels), g.noise(channels), epsilon=0.1)
    return Signal(g.op("Transpose", y, perm=[0, 2, 1]), channels, x.rate)


def recurrent(g: Draft, x: Signal) -> Signal:
    operator, gates = g.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    hidden = g.between(2, 6)
    inputs = [g.op("Transpose", x.name, perm=[2, 0, 1]), g.noise(1, gates * hidden, x.channels, fan_in=x.channels)]
    inputs += [g.noise(1, gates * hidden, hidden, fan_in=4 * hidden), g.noise(1, 2 * gates * hidden, fan_in=4)]
    inputs += g.pick([], ["", g.noise(1, g.batch, hidden)])
    own = {"linear_before_reset": g.between(0, 1)} if operator == "GRU" else {}
    y = g.op("Squeeze", g.op(operator, *inputs, hidden_size=hidden, **own), [1])
    return Signal(g.op("Transpose", y, perm=[1, 2, 0]), hidden, x.rate)


def running_sum(g: Draft, x: Signal) -> Signal:
    total = g.op("CumSum", x.name, 2, exclusive=g.between(0, 1))
    if g.between(0, 1):
        return replace(x, name=g.op("Mul", total, 0.02))
    counts = g.op("Cast", g.op("Add", g.steps(x.name), 1), to=TensorProto.FLOAT)
    return replace(x, name=g.op("Sub", x.name, g.op("Div", total, counts)))


def plane(g: Draft, x: Signal) -> Signal:
    """A layer over time and frequency, with either of them last."""
    bins, is_time_last = g.pick(3, 4, 5), g.pick(False, True)
    y = g.op("Reshape", dense(g, x, 2 * bins).name, [g.batch, 2, bins, -1])

    def pair(frequency: int, time: int) -> list[int]:
        return [frequency, time] if is_time_last else [time, frequency]

    y = y if is_time_last else g.op("Transpose", y, perm=[0, 1, 3, 2])
    size, kind = g.between(1, 4), g.pick("Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool")
    stride = g.factor(x, 1, 2) if kind == "ConvTranspose" else g.stride(x, 1, 1, 2)
    dilation = g.pick(1, 1, 2, 16) if kind == "Conv" else 1
    before, after = g.ends((size - 1) * dilation + 1)
    how = {"kernel_shape": pair(3, size), "strides": pair(1, stride), "pads": pair(1, before) + pair(1, after)}
    if kind == "Conv":
        y = g.op(kind, y, g.noise(2, 2, *pair(3, size), fan_in=6 * size), dilations=pair(1, dilation), **how)
    elif kind == "ConvTranspose":
        y = g.op(kind, y, g.noise(2, 2, *pair(3, size), fan_in=6), **how)
    else:
        y = g.op(kind, y, **how)
    y = y if is_time_last else g.op("Transpose", y, perm=[0, 1, 3, 2])
    rate = x.rate * stride if kind == "ConvTranspose" else x.rate / stride
    return Signal(g.op("Reshape", y, [g.batch, 2 * bins, -1]), 2 * bins, rate)


def across_frequency(g: Draft, x: Signal) -> Signal:
    """A recurrent layer that runs both ways within each step, as dual-path networks have."""
    rows = g.op("Reshape", g.op("Transpose", dense(g, x, 6).name, perm=[1, 0, 2]), [3, 2, -1])
    weights = g.noise(2, 6, 2, fan_in=2), g.noise(2, 6, 2, fan_in=4)
    y = g.op("GRU", g.op("Transpose", rows, perm=[0, 2, 1]), *weights, hidden_size=2, direction="bidirectional")
    y = g.op("Reshape", g.op("Transpose", y, perm=[0, 1, 3, 2]), [12, g.batch, -1])
    return Signal(g.op("Transpose", y, perm=[1, 0, 2]), 12, x.rate)


def spectral(g: Draft, x: Signal) -> Signal:
    """An STFT, a learnt gain for each bin, and the way back."""
    hop = g.stride(x, 2, 4, 8)
    size = max(hop, 2) * g.pick(2, 3, 4)
    window = g.constant(np.hanning(size + 2)[1:-1], np.float32)
    mono = dense(g, x, 1).name
    if g.between(0, 1):
        mono = g.op("Pad", mono, [0, 0, size // 2, 0, 0, size // 2], mode=g.pick("reflect", "constant"))
    spectrum = g.op("STFT", g.op("Reshape", mono, [g.batch, -1, 1]), hop, window, size, onesided=0)
    power = g.op("Transpose", g.op("ReduceL2", spectrum, [3], keepdims=0), perm=[0, 2, 1])
    frames = Signal(g.op("Tanh", power), size, x.rate / hop)
    if g.between(0, 2) == 0:
        return frames
    gains = g.op("Sigmoid", dense(g, g.pick(recurrent, activation)(g, frames), size).name)
    spectrum = g.op("Mul", spectrum, g.op("Unsqueeze", g.op("Transpose", gains, perm=[0, 2, 1]), [3]))
    real = g.op("Gather", g.op("DFT", spectrum, axis=2, inverse=1), 0, axis=3)
    columns = g.op("Transpose", g.op("Mul", real, window), perm=[0, 2, 1])
    squares = g.op("Unsqueeze", g.op("Mul", window, window), [0, 2])
    squares = g.op("Expand", squares, g.listed(1, size, g.length(columns)))
    if g.between(0, 1):
        identity = g.constant(np.eye(size)[:, None, :], np.float32)
        sums = [g.op("ConvTranspose", part, identity, strides=[hop]) for part in (columns, squares)]
    else:
        image = g.listed(1, g.op("Add", g.op("Mul", g.length(columns), [hop]), [size - hop]))
        folded = [g.op("Col2Im", part, image, [1, size], strides=[1, hop]) for part in (columns, squares)]
        sums = [g.op("Squeeze", part, [2]) for part in folded]
    return Signal(g.op("Div", sums[0], g.op("Add", sums[1], 0.1)), 1, x.rate)


def attention(g: Draft, x: Signal) -> Signal:
    heads, width, back, ahead = g.pick(1, 2), g.pick(2, 4), g.between(0, 9), g.pick(0, 0, 0, 2)

    def project(*order: int) -> str:
        split = g.op("Reshape", dense(g, x, heads * width).name, [g.batch, heads, width, -1])
        return g.op("Transpose", split, perm=order)

    scores = g.op("Mul", g.op("MatMul", project(0, 1, 3, 2), project(0, 1, 2, 3)), 0.3)
    steps = g.steps(x.name)
    lag = g.op("Sub", g.op("Unsqueeze", steps, [1]), g.op("Unsqueeze", steps, [0]))
    if g.between(0, 1):
        scores = g.op("Sub", scores, g.op("Mul", g.op("Cast", g.op("Abs", lag), to=TensorProto.FLOAT), 0.25))
    if g.between(0, 1):
        # In chunks, the window counts those and not steps.
        if (chunk := g.stride(x, 1, 1, 1, 2, 3)) > 1:
            chunks, back = g.op("Div", steps, chunk), back // 3
            lag = g.op("Sub", g.op("Unsqueeze", chunks, [1]), g.op("Unsqueeze", chunks, [0]))
        is_seen = g.op("And", g.op("LessOrEqual", lag, back), g.op("GreaterOrEqual", lag, -ahead))
        scores = g.op("Where", is_seen, scores, g.pick(-math.inf, -1e9))
    else:
        ones = g.op("Expand", 1.0, g.listed(g.length(x.name), g.length(x.name)))
        band = g.op("Trilu", g.op("Trilu", ones, ahead, upper=0), -back, upper=1)
        scores = g.op("Add", scores, g.op("Mul", g.op("Sub", band, 1.0), 1e4))
    mixed = g.op("MatMul", g.op("Softmax", scores, axis=-1), project(0, 1, 3, 2))
    y = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 1, 3, 2]), [g.batch, heads * width, -1])
    return Signal(y, heads * width, x.rate)


def joined(g: Draft, a: Signal, b: Signal) -> Signal:
    """Cuts the two to one length, at their ends or around their middles."""
    length, is_centred = g.op("Min", g.length(a.name), g.length(b.name)), g.between(0, 3) == 0
    g.needs_whole_grains |= is_centred

    def cut(x: Signal) -> str:
        start = g.op("Div", g.op("Sub", g.length(x.name), length), [2]) if is_centred else g.constant([0])
        return g.op("Slice", x.name, start, g.op("Add", start, length), [2])

    if a.channels == b.channels or b.channels == 1:
        return replace(a, name=g.op(g.pick("Add", "Mul"), cut(a), g.op("Tanh", cut(b))))
    return Signal(g.op("Concat", cut(a), cut(b), axis=1), a.channels + b.channels, a.rate)


def even_layer(g: Draft, x: Signal) -> Signal:
    """One that keeps the rate."""
    layers: tuple[Layer, ...] = (conv, conv, conv, recurrent, attention, running_sum, dense, pad, activation)
    return g.pick(*layers, lambda g, x: pool(g, x, 1), lambda g, x: crop(g, x, 1))(g, x)


def skip(g: Draft, x: Signal) -> Signal:
    return joined(g, g.pick(x, x, even_layer(g, x)), even_layer(g, even_layer(g, x)))


def u_net(g: Draft, x: Signal) -> Signal:
    stride = g.stride(x, 2, 2, 3, 4)
    downs: tuple[Callable[[Draft, Signal, int], Signal], ...] = (conv, conv, pool, crop, stack_frames)
    ups: tuple[Callable[[Draft, Signal, int], Signal], ...] = (transposed_conv, transposed_conv, resize, shuffle_up)
    inner = g.pick(even_layer, even_layer, u_net)(g, g.pick(*downs)(g, x, stride))
    return joined(g, x, g.pick(*ups)(g, inner, stride))


def quantized(g: Draft, x: Signal) -> Signal:
    """Layers on bytes. Their scales are powers of two, so that every runtime rounds alike."""
    dtype = g.pick(np.int8, np.uint8)

    def affine() -> tuple[str, str]:
        return g.constant(1 / 16, np.float32), g.constant(g.between(-9, 9) + (128 if dtype == np.uint8 else 0), dtype)

    own = affine()
    q = g.op("QuantizeLinear", x.name, *own)
    for _ in range(g.between(1, 4)):
        size, dilation, filters, stride = g.between(1, 4), g.pick(1, 2, 40), g.pick(2, 5, 16), g.stride(x, 1, 1, 2)
        weights = g.constant(g.random.integers(-40, 41, (filters, x.channels, size)), np.int8)
        of_weights = g.constant(1 / 64, np.float32), g.constant(0, np.int8)
        (before, after), result = g.ends((size - 1) * dilation + 1), affine()
        how = {"strides": [stride], "dilations": [dilation], "pads": [before, after]}
        if g.between(0, 1):
            q = g.op("QLinearConv", q, *own, weights, *of_weights, *result, **how)
        else:
            real = g.op("DequantizeLinear", q, *own)
            if g.between(0, 1):
                padded = g.op("QuantizeLinear", g.op("Pad", real, [0, 0, before, 0, 0, after]), *own)
                real, how["pads"] = g.op("DequantizeLinear", padded, *own), [0, 0]
            q = g.op(
                "QuantizeLinear", g.op("Conv", real, g.op("DequantizeLinear", weights, *of_weights), **how), *result
            )
        if g.between(0, 3) == 0:
            q = g.op("MaxPool", q, kernel_shape=[3], pads=g.ends(3))
        own, x = result, Signal(q, filters, x.rate / stride)
    return replace(x, name=g.op("DequantizeLinear", q, *own))


LAYERS: tuple[Layer, ...] = (
    *(conv, conv, strided_conv, transposed_conv, pool, pad, pad_to_multiple, crop, resize, shuffle_up, stack_frames),
    *(recurrent, running_sum, plane, plane, spectral, attention, skip, skip, u_net, u_net, activation),
    *(across_frequency, emphasis),
)


def network(seed: int) -> tuple[onnx.ModelProto, Draft]:
    """With an open length. It may have two outputs."""
    g = Draft(seed)
    x = Signal("x", g.pick(1, 1, 2, 3), Fraction(1))
    declared = helper.make_tensor_value_info("x", TensorProto.FLOAT, [g.batch, x.channels, "time"])
    signals = [quantized(g, x) if g.between(0, 5) == 0 else x]
    for _ in range(g.between(signals[0] == x, 4)):
        signals.append(g.pick(*LAYERS)(g, signals[-1]))
    kept = [signals[-1], *([signals[-2]] if len(signals) > 2 and g.between(0, 3) == 0 else [])]
    outputs = [helper.make_tensor_value_info(g.op("Identity", y.name), TensorProto.FLOAT, None) for y in kept]
    graph = helper.make_graph(g.nodes, f"network{seed}", [declared], outputs, g.weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]), g
