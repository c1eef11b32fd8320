"""Quantized operators whose tensors all have different scales and zero points, against the real-number result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from cases import I8, I16, I32, I64, RANDOM, STATEFUL_CALLS, U8, Case, bias, constant, data, like, one, weights
from models import Array, Graph, Node, Tensor

UNIT = {"strideH": 1, "strideW": 1}


def real(operator: str, inputs: list[Any], output: Any, options: str = "", **fields: Any) -> Case:
    case = one(operator, inputs, output, options, **fields)
    return replace(case, name=f"{case.name} rescaled", is_real=True)


def moving(ty: str) -> Iterator[Case]:
    x, borders = data(ty, [2, 2, 2, 4]), constant([[0, 0], [1, 0], [0, 1], [0, 0]])

    def out() -> Tensor:
        return data(ty, [], 3)

    def moved(operator: str, *constants: Any, options: str = "", **fields: Any) -> Case:
        return real(
            operator, [x, *(c if isinstance(c, Tensor) else constant(c) for c in constants)], out(), options, **fields
        )

    other, number = data(ty, x.shape, 6), data(ty, [1], 2)
    yield moved("RESHAPE", [4, -1])
    yield moved("PAD", borders)
    yield moved("PADV2", borders, number)
    yield moved("MAXIMUM", other)
    yield moved("CONCATENATION", other, options="Concatenation", axis=3)
    yield moved("REDUCE_MAX", [3], options="Reducer")
    for operator in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        yield moved(operator, options="Pool2D", filterHeight=2, filterWidth=2, fusedActivationFunction=1, **UNIT)
    yield moved("RESIZE_BILINEAR", [3, 5], options="ResizeBilinear", halfPixelCenters=True)
    if ty != I8:
        return
    yield moved("EXPAND_DIMS", [0])
    yield moved("TRANSPOSE", [3, 0, 2, 1])
    yield moved("BROADCAST_TO", [2, 2, 2, 2, 4])
    yield moved("TILE", [1, 2, 1, 1])
    yield moved("MIRROR_PAD", borders, options="MirrorPad")
    yield moved("REVERSE_V2", [1, 2])
    yield moved("REVERSE_SEQUENCE", [3, 1], options="ReverseSequence", seqDim=3, batchDim=1)
    yield moved("SLICE", [0, 1, 0, 1], [1, 1, 2, 2])
    yield moved("STRIDED_SLICE", [0, 1, 0, 0], [1, 2, 2, 4], [1, 1, 1, 2], options="StridedSlice")
    yield moved("GATHER", [3, 0], options="Gather", axis=3)
    yield moved("GATHER_ND", [[0, 1], [1, 0]])
    yield moved("SPACE_TO_DEPTH", options="SpaceToDepth", blockSize=2)
    yield moved("DEPTH_TO_SPACE", options="DepthToSpace", blockSize=2)
    yield moved("SPACE_TO_BATCH_ND", [2, 1], [[1, 1], [0, 0]])
    yield moved("BATCH_TO_SPACE_ND", [2, 1], [[1, 0], [0, 0]])
    yield moved("RESIZE_NEAREST_NEIGHBOR", [3, 3], options="ResizeNearestNeighbor")
    yield moved("MINIMUM", other)
    yield moved("REDUCE_MIN", [3], options="Reducer")
    yield moved("PACK", other, options="Pack", valuesCount=2, axis=1)
    yield moved("DYNAMIC_UPDATE_SLICE", data(ty, [1, 1, 2, 2], 2), [1, 0, 0, 1])
    yield moved("ZEROS_LIKE")
    yield moved("MATRIX_DIAG")
    yield moved("MATRIX_SET_DIAG", data(ty, [2, 2, 2], 2))
    for axes in ([], [0]):
        yield real("SQUEEZE", [like(x, [1, 8, 1])], out(), "Squeeze", squeezeDims=axes)
    for operator in ("SELECT", "SELECT_V2"):
        yield real(operator, [data("bool", x.shape), x, other], out())
    yield real("FILL", [constant([2, 3]), data(ty, [])], data(ty, [], 8))
    yield real("EMBEDDING_LOOKUP", [constant([1, 0, 1]), x], out())
    yield real("UNPACK", [x], [out(), out()], "Unpack", num=2, axis=2)
    yield real("SPLIT", [constant(3), x], [out(), out()], "Split", numSplits=2)
    yield real("SPLIT_V", [x, constant([1, -1]), constant(3)], [out(), out()], "SplitV", numSplits=2)
    yield real("TOPK_V2", [x, constant(2)], [out(), data(I32, [])])
    yield real("SCATTER_ND", [constant([[2], [2]]), x, constant([3, 2, 2, 4])], data(ty, [], 8))


def computing(ty: str) -> Iterator[Case]:
    x = data(ty, [4, 16], 8)
    for operator in ["RELU6", "RELU_0_TO_1", "HARD_SWISH", "NEG", "SIGN", "SIN", "SQUARE"]:
        yield real(operator, [x], data(ty, [], 3))
    for operator in ("LOGISTIC", "TANH", "LOG_SOFTMAX"):
        yield real(operator, [x], data(ty, [], 12 if operator == "LOG_SOFTMAX" else 1.5))
    yield real("SOFTMAX", [x], data(ty, [], 0.8), "Softmax", beta=0.7)
    yield real("L2_NORMALIZATION", [x], data(ty, [], 0.6), "L2Norm")
    yield real("ADD_N", [x, replace(x), replace(x)], data(ty, [], 20))
    yield real("ADD_N", [x, data(ty, x.shape, 2), data(ty, x.shape, 5)], data(ty, [], 12))
    yield real("CUMSUM", [x, constant(1)], data(ty, [], 30), "Cumsum", exclusive=ty == I8, reverse=ty == U8)
    yield real("REDUCE_PROD", [data(ty, [16, 3], 2), constant([1])], data(ty, [], 4), "Reducer")
    for operator in ("LESS", "EQUAL"):
        yield real(operator, [data(ty, [12, 1], 0.01), data(ty, [12], 0.02)], data("bool", []))


def extremes() -> Iterator[Case]:
    """Scales and sizes at which Micro's fixed point overflows or runs out of bits."""

    def high(tensor: Tensor) -> Array:
        return np.asarray(RANDOM.integers(100, 127, tensor.shape), tensor.type)

    yield replace(real("CUMSUM", [data(I8, [80]), constant(0)], data(I8, [], 300), "Cumsum"), feed=high)
    yield real("MUL", [data(I16, [32]), data(I16, [32])], Tensor(I16, [], [1e-9]), "Mul")
    yield real("RELU", [data(I16, [32])], Tensor(I16, [], [1e-10]))
    for scale in (4.0, 9.0):
        steps = Tensor(I8, [7], [scale])
        case = real("LOGISTIC", [steps], Tensor(I8, [], [1 / 256], -128))
        yield replace(case, feed=lambda _: np.arange(-3, 4, dtype=I8))
    case = real("LOG_SOFTMAX", [Tensor(I8, [1, 16], [0.126])], Tensor(I8, [], [1 / 16], 127))
    yield replace(case, feed=lambda _: np.array([[127, *range(-3, 12)]], I8))
    yield real("GREATER", [Tensor(I8, [8, 1], [3.0], 4), Tensor(I8, [8], [2.5], -9)], data("bool", []))
    for ty in (I8, I16):
        x = data(ty, [1, 1, 50, 1])
        yield real("RESIZE_BILINEAR", [x, constant([1, 150])], like(x), "ResizeBilinear")
    case = real("SOFTMAX", [Tensor(I16, [300], [1e-3])], Tensor(I16, [], [2**-15]), "Softmax", beta=1.0)
    yield replace(case, feed=lambda _: np.array([9000, 8000] + [-20000] * 298, I16))
    x, y = Tensor(I16, [1, 1], [2**-13]), data(I16, [1], 7)
    wide = like(x, [1, 70000])
    nodes = [
        Node("BROADCAST_TO", [x, constant(wide.shape)], [wide]),
        Node("MEAN", [wide, constant([1])], [y], "Reducer"),
    ]
    yield Case(
        "MEAN of many int16", [Graph([x], nodes, [y])], is_real=True, feed=lambda _: np.full([1, 1], -32768, I16)
    )


def with_state() -> Iterator[Case]:
    # The state's zero point is far out, and some responses are beyond it.
    x, time = data(I8, [2, 3], 1), weights(I8, [4, 3])
    state = Tensor(I8, [2, 12], [0.005], -100, is_variable=True)
    features = weights(I8, [4, 3])
    features.data = np.abs(np.asarray(features.data))
    time.data = np.abs(np.asarray(time.data)) * np.array([[1], [1], [1], [-1]], I8)
    inputs = [x, features, time, bias(state, time, 4, I32), state]
    yield replace(real("SVDF", inputs, data(I8, [2, 4], 2), "SVDF", rank=1, fusedActivationFunction=1), least=0)

    # The first unit settles at 1. In the second's cell gate, that cancels a bias of 12.
    def gate(rows: Any, scale: float) -> Tensor:
        return replace(constant(rows, I8), scale=[scale])

    x, hidden = data(I16, [1, 1, 1], 1), Tensor(I16, [1, 2], [2**-15], is_variable=True)
    w, r = ([gate(np.zeros([2, depth]), 0.1) for _ in range(4)] for depth in (1, 2))
    w[2], r[2] = gate([[0], [10]], 0.1), gate([[0, 0], [-120, 0]], 0.1)
    step = float(np.float32(x.scale[0]) * np.float32(0.1))
    biases = [
        replace(constant(np.array(pair) / step, I64), scale=[step]) for pair in ([7, 7], [7, -7], [7, 12], [7, 7])
    ]
    cell = Tensor(I16, [1, 2], [3.3e-4], is_variable=True)
    inputs = [x, *w, *r, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    y, fields = Tensor(I16, [1, 1, 2], [0.01]), {"fusedActivationFunction": 4, "cellClip": 6.0}
    yield real("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **fields)

    x, old, new, handle = data(I8, [4], 2), data(I8, [4], 6), data(I8, [4], 3), Tensor("resource", [])
    named = Node("VAR_HANDLE", [], [handle], "VarHandle", {"container": "", "sharedName": "last"})
    nodes = [Node("CALL_ONCE", [], [], "CallOnce", {"initSubgraphIndex": 1}), named]
    nodes += [Node("READ_VARIABLE", [handle], [old]), Node("ASSIGN_VARIABLE", [handle, x], [])]
    first = replace(new, data=np.array([-90, 0, 40, 100], I8))
    graphs = [Graph([x], nodes, [old]), Graph([], [named, Node("ASSIGN_VARIABLE", [handle, first], [])], [])]
    yield Case("READ_VARIABLE rescaled", graphs, calls=STATEFUL_CALLS, is_real=True)

    condition, inner, y = data("bool", [1]), data(I8, [4], 2.5), data(I8, [4], 8)
    branch = Node("IF", [condition, x], [y], "If", {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2})
    branches = [Graph([inner], [Node(operator, [inner], [new])], [new]) for operator in ("NEG", "RELU")]
    yield Case("IF rescaled", [Graph([condition, x], [branch], [y]), *branches], calls=6, is_real=True)


def right_in_micro() -> Iterator[Case]:
    """Near those that it gets wrong, and still to be matched bit for bit."""
    x, y = Tensor(I8, [4, 16], [0.06]), data(I8, [4, 16], 20)
    yield one("ADD_N", [x, replace(x), replace(x)], y)
    yield one("CUMSUM", [x, constant(1)], y, "Cumsum")
    for ty in (I8, I16):
        x = data(ty, [4, 16], 8)
        yield one("RELU6", [x], replace(x, scale=[x.scale[0] * 1.00001]))


def different_scales() -> Iterator[Case]:
    for ty in (I8, U8, I16):
        yield from moving(ty)
        yield from computing(ty)
    yield from extremes()
    yield from with_state()
    yield from right_in_micro()
