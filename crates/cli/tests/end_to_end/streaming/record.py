"""Writes the TFLite cases of this folder, with TensorFlow Lite Micro's and LiteRT's answers for the whole signal.

Needs ai-edge-litert and tflite-micro. `suites/streaming.py --count 40 --models networks` writes the ONNX models.
"""

import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tflite"))
from models import Graph, Node, Tensor, run_litert, run_micro, serialize

SAME, VALID, STEPS = 0, 1, 120
random = np.random.default_rng(0)


def integers(*values):
    data = np.array(values, np.int32)
    return Tensor("int32", list(data.shape), data=data)


def floats(*shape):
    return Tensor("float32", list(shape), data=random.normal(0, 0.4, shape).astype(np.float32))


def u_net(open_axes):
    """In int8, over [1, time, 1, channels]."""
    nodes = []

    def layer(operator, inputs, steps, channels, options="", like=None, **fields):
        scale, zero = (like.scale, like.zero) if like else ([0.05], int(random.integers(-9, 9)))
        y = Tensor("int8", [1, steps, 1, channels], scale, zero, open_axes=open_axes)
        nodes.append(Node(operator, inputs, [y], options, fields))
        return y

    def filters(*shape, axis=0):
        count = shape[axis]
        weights = Tensor("int8", list(shape), [0.004] * count, 0, axis, random.integers(-127, 128, shape, np.int8))
        return [weights, Tensor("int32", [count], [0.0002] * count, data=random.integers(-500, 500, count, np.int32))]

    x = Tensor("int8", [1, STEPS, 1, 2], [0.05], 7, open_axes=open_axes)
    unit = {"strideW": 1, "strideH": 1}
    y = layer("PAD", [x, integers([0, 0], [40, 0], [0, 0], [0, 0])], STEPS + 40, 2, like=x)
    skip = layer("CONV_2D", [y, *filters(4, 3, 1, 2)], STEPS, 4, "Conv2D", padding=VALID, dilationHFactor=20, **unit)
    y = layer("CONV_2D", [skip, *filters(4, 3, 1, 4)], STEPS // 2, 4, "Conv2D", padding=SAME, strideW=1, strideH=2)
    depthwise = [y, *filters(1, 5, 1, 4, axis=3)]
    y = layer("DEPTHWISE_CONV_2D", depthwise, STEPS // 2, 4, "DepthwiseConv2D", depthMultiplier=1, **unit)
    y = layer("AVERAGE_POOL_2D", [y], STEPS // 2, 4, "Pool2D", y, filterWidth=1, filterHeight=3, **unit)
    if not open_axes:
        weights, bias = filters(4, 4, 1, 4)
        spread = [integers(1, STEPS, 1, 4), weights, y, bias]
        up = layer("TRANSPOSE_CONV", spread, STEPS, 4, "TransposeConv", strideW=1, strideH=2)
        repeated = layer("RESIZE_NEAREST_NEIGHBOR", [y, integers(STEPS, 1)], STEPS, 4, "ResizeNearestNeighbor", y)
        y = layer("ADD", [layer("ADD", [up, repeated], STEPS, 4, "Add"), skip], STEPS, 4, "Add")
    return Graph([x], nodes, [y]), random.integers(-128, 128, x.shape, np.int8)


def recurrent():
    """In floats, as Keras lowers a Conv1D and an LSTM."""
    nodes = []

    def layer(operator, inputs, shape, options="", **fields):
        nodes.append(Node(operator, inputs, [Tensor("float32", shape)], options, fields))
        return nodes[-1].outputs[0]

    x = Tensor("float32", [1, STEPS, 2])
    y = layer("MIRROR_PAD", [x, integers([0, 0], [3, 2], [0, 0])], [1, STEPS + 5, 2], "MirrorPad", mode=1)
    y = layer("RESHAPE", [y, integers(1, 1, STEPS + 5, 2)], [1, 1, STEPS + 5, 2])
    convolved = [y, floats(3, 1, 6, 2), floats(3)]
    y = layer("CONV_2D", convolved, [1, 1, STEPS, 3], "Conv2D", padding=VALID, strideW=1, strideH=1)
    y = layer(
        "RESIZE_BILINEAR", [y, integers(1, 2 * STEPS)], [1, 1, 2 * STEPS, 3], "ResizeBilinear", halfPixelCenters=1
    )
    y = layer("RESHAPE", [y, integers(1, 2 * STEPS, 3)], [1, 2 * STEPS, 3])
    weights = [floats(4, 3) for _ in range(4)] + [floats(4, 4) for _ in range(4)]
    states = [Tensor("float32", [1, 4], is_variable=True) for _ in range(2)]
    inputs = [y, *weights, None, None, None, *(floats(4) for _ in range(4)), None, None, *states, *[None] * 4]
    tanh = {"fusedActivationFunction": 4}
    y = layer("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [1, 2 * STEPS, 4], "UnidirectionalSequenceLSTM", **tanh)
    y = layer("FULLY_CONNECTED", [y, floats(2, 4), floats(2)], [1, 2 * STEPS, 2], "FullyConnected", keepNumDims=True)
    y = layer("CUMSUM", [y, Tensor("int32", [], data=np.array(1, np.int32))], [1, 2 * STEPS, 2], "Cumsum")
    return Graph([x], nodes, [y]), random.normal(size=x.shape).astype(np.float32)


for name, (graph, signal) in {"int8": u_net(()), "int8-open": u_net((1,)), "lstm": recurrent()}.items():
    model, data = serialize([graph]), HERE / "tflite" / name / "test_data_set_0"
    [[answer]] = run_micro(model, [[signal]], 1) if signal.dtype == np.int8 else run_litert(model, [[signal]])
    data.mkdir(parents=True, exist_ok=True)
    (data.parent / "model.tflite").write_bytes(model)
    np.save(data / "input_0.npy", signal)
    np.save(data / "output_0.npy", answer)
