"""Operators and kinds of weights that Micro lacks."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from cases import F32, I8, I16, I32, I64, RANDOM, U8, U32, Case, constant, data, like, one, values, weights
from models import Array, Graph, Node, Tensor

C64 = "complex64"


def lite(operator: str, inputs: list[Any], output: Any, options: str = "", **fields: Any) -> Case:
    return replace(one(operator, inputs, output, options, True, **fields), resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def chain(name: str, inputs: list[Tensor], nodes: list[Node], *graphs: Graph, **fields: Any) -> Case:
    case = Case(name, [Graph(inputs, nodes, nodes[-1].outputs), *graphs], litert=True, **fields)
    return case if "resolver" in fields else replace(case, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def fed(case: Case, *inputs: Any) -> Case:
    """With these values for its first inputs."""
    given = dict(zip(case.graphs[0].inputs, inputs, strict=False))
    return replace(case, feed=lambda t: np.asarray(given[t], t.type) if t in given else values(t))


def elementwise() -> Iterator[Case]:
    x, signs = data(F32, [3, 4]), [0.0, -0.0, 1.5, -1.5, np.inf]
    yield lite("ATAN2", [x, like(x, x.shape)], like(x))
    yield fed(lite("ATAN2", [data(F32, [25]), data(F32, [25])], like(x)), np.repeat(signs, 5), np.tile(signs, 5))
    for ty in (F32, I32):
        yield lite("SIGN", [data(ty, [8])], data(ty, []))
        yield lite("BUCKETIZE", [data(ty, [2, 8])], data(I32, []), "Bucketize", boundaries=[-100, -1, 0.5, 2, 300])
    for operator in ("NEG", "ABS"):
        yield lite(operator, [data(I32, [8])], data(I32, []))
    yield fed(lite("POW", [data(I32, [3]), constant([3, 0, 2])], data(I32, [])), [-3, 5, 7])
    for ty in (I8, I16, I32, U32):
        a = Tensor(ty, [2, 4])
        yield lite("BITWISE_XOR", [a, Tensor(ty, [4])], like(a))
        yield lite("RIGHT_SHIFT", [a, constant([0, 3, 7, 100], ty)], like(a))
    for operator in ("FLOOR_DIV", "FLOOR_MOD"):
        yield lite(operator, [Tensor(I16, [2, 4]), constant([7, -3, 100, -1000], I16)], Tensor(I16, []))
    for source, target, shape in [(F32, U32, [3]), (I32, U8, [3]), (I16, I64, [3, 4])]:
        yield lite("BITCAST", [Tensor(source, shape)], Tensor(target, []))
    for bits, least in [(8, -1.3), (3, 0.5)]:
        yield lite("FAKE_QUANT", [data(F32, [24])], like(x), "FakeQuant", min=least, max=3.0, numBits=bits)
    yield lite("SELECT", [data("bool", [3]), x, like(x, x.shape)], like(x))
    fields = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.6}
    yield lite(
        "LOCAL_RESPONSE_NORMALIZATION", [data(F32, [1, 2, 2, 6])], like(x), "LocalResponseNormalization", **fields
    )
    yield lite("REDUCE_PROD", [x, constant([1])], like(x), "Reducer")
    yield lite("REDUCE_ANY", [data("bool", [9, 2]), constant([1])], data("bool", []), "Reducer")
    yield lite("RANK", [x], data(I32, []))
    yield lite("RANGE", [constant(9), constant(-2), constant(-3)], data(I32, []))
    yield lite("RANGE", [constant(number, F32) for number in (0.5, 2.0, 0.4)], like(x))


def spectra() -> Iterator[Case]:
    for shape, lengths in [([2, 1, 20], [1, 32]), ([5, 6], [4, 8]), ([3, 9], [4, 4]), ([1, 200], [1, 256])]:
        yield lite("RFFT2D", [data(F32, shape), constant(lengths)], Tensor(C64, []))
    z = Tensor(C64, [2, 3])
    for operator in ("REAL", "IMAG", "COMPLEX_ABS", "CAST"):
        yield lite(operator, [z], data(F32, []))
    yield fed(lite("COMPLEX_ABS", [Tensor(C64, [3])], data(F32, [])), [3e30 + 4e30j, 1e25j, 0])
    yield lite("CAST", [data(F32, [3])], like(z))
    yield lite("MUL", [z, constant([1j, 2 - 1j, -3], C64)], like(z), "Mul")
    x, spectrum, flat, y = data(F32, [3, 1, 16]), like(z, [3, 1, 9]), like(z, [3, 9]), data(F32, [3, 9])
    nodes = [Node("RFFT2D", [x, constant([1, 16])], [spectrum]), Node("RESHAPE", [spectrum, constant([3, 9])], [flat])]
    yield chain("COMPLEX_ABS after a reshape", [x], [*nodes, Node("COMPLEX_ABS", [flat], [y])])


def indexing() -> Iterator[Case]:
    x, y, count = data(F32, [4, 3]), data(F32, []), data(I32, [])
    for axis in (-1, 0):
        inputs = [data(I32, [2, 2]), constant(3), constant(5, F32), constant(-1, F32)]
        yield fed(lite("ONE_HOT", inputs, like(y), "OneHot", axis=axis), [[0, 2], [-1, 3]])
    yield lite("MATRIX_DIAG", [x], like(y))
    for shape in ([2, 3, 4], [2, 4, 3]):
        yield lite("MATRIX_SET_DIAG", [data(F32, shape), data(F32, [2, 3])], like(y))
    yield fed(lite("SCATTER_ND", [data(I32, [4, 1]), x, constant([5, 3])], like(y)), [[4], [0], [4], [2]])
    for tuples, shape, given in [([[0, 1], [2, 2]], [3, 4], [2]), ([1, 4], [6], [])]:
        inputs = [data(I32, list(np.shape(tuples))), constant(shape), data(F32, given), data(F32, [])]
        yield fed(lite("SPARSE_TO_DENSE", inputs, like(y), "SparseToDense"), tuples)
    yield lite("SEGMENT_SUM", [x, constant([0, 0, 1, 2])], like(y))
    sums = Tensor(F32, [1, 3], open_axes=(0,))
    yield fed(lite("SEGMENT_SUM", [x, data(I32, [4])], sums), values(x), [0, 1, 1, 1])
    for kind, ty in product(("SUM", "PROD", "MAX", "MIN"), (F32, I32)):
        case = lite(f"UNSORTED_SEGMENT_{kind}", [data(ty, x.shape), data(I32, [4]), constant(4)], data(ty, []))
        # An empty segment's float is so large that it would hide all others' errors.
        ids = [2, -1, 2, 0] if ty == I32 or kind in ("SUM", "PROD") else [2, 3, 1, 0]
        yield fed(case, values(data(ty, x.shape)), ids)
    yield fed(
        lite("REVERSE_SEQUENCE", [x, data(I32, [3])], like(y), "ReverseSequence", batchDim=1), values(x), [4, 0, 2]
    )
    yield lite("TOPK_V2", [x, constant(2)], [like(y), like(count)])
    yield lite("WHERE", [data("bool", [3, 4])], Tensor(I64, [1, 2], open_axes=(0,)))
    outputs = [Tensor(I32, [1], open_axes=(0,)), data(I32, [7])]
    yield fed(lite("UNIQUE", [data(I32, [7])], outputs, "Unique"), [5, -2, 5, 9, -2, 5, 0])
    inputs = [data(I32, [5]), constant([-4, 2, 7, 30, 31]), weights(F32, [5, 2])]
    yield fed(lite("HASHTABLE_LOOKUP", inputs, [like(y), Tensor(U8, [])]), [31, 3, -4, -9, 7])
    for combiner in range(3):
        places = constant([[0, 0], [0, 1], [2, 0], [2, 3]])
        inputs = [constant([1, 3, 0, 1]), places, constant([3, 4]), data(F32, [4]), weights(F32, [4, 2])]
        yield replace(
            lite("EMBEDDING_LOOKUP_SPARSE", inputs, like(y), "EmbeddingLookupSparse", combiner=combiner), least=1
        )
    inputs = [x, data(I32, [2]), data(I32, [2]), constant([1, 1])]
    case = lite("STRIDED_SLICE", inputs, data(F32, [3]), "StridedSlice", shrinkAxisMask=1, beginMask=2, endMask=2)
    yield fed(case, values(x), [2, 0], [3, 0])
    corners = RANDOM.uniform(0, 1, [12, 2])
    boxes = np.concatenate([corners, corners + RANDOM.uniform(0.5, 1, [12, 2])], axis=1)
    for sigma in (None, 0.0, 0.3):
        inputs = [data(F32, [12, 4]), data(F32, [12]), constant(9), constant(0.4, F32), constant(0.1, F32)]
        if sigma is None:
            yield fed(lite("NON_MAX_SUPPRESSION_V4", inputs, [like(count), like(count)]), boxes)
        else:
            yield fed(
                lite("NON_MAX_SUPPRESSION_V5", [*inputs, constant(sigma, F32)], [like(count), like(y), like(count)]),
                boxes,
            )


def layers() -> Iterator[Case]:
    x, y = data(F32, [1, 3, 4, 3, 2]), data(F32, [])
    for padding in (0, 1):
        fields = {"padding": padding, "strideD": 1, "strideH": 2, "strideW": 1, "fusedActivationFunction": padding}
        inputs = [x, weights(F32, [2, 3, 2, 2, 3]), weights(F32, [3])]
        yield lite("CONV_3D", inputs, like(y), "Conv3D", dilationDFactor=2, **fields)
        shape = [1, 4, 9, 4, 3] if padding else [1, 3, 8, 3, 3]
        inputs = [constant(shape), weights(F32, [2, 3, 2, 3, 2]), x, weights(F32, [3])]
        yield lite("CONV_3D_TRANSPOSE", inputs, data(F32, shape), "Conv3D", **fields)
    for asymmetric in (False, True):
        inputs = [data(F32, [2, 4, 3]), weights(I8, [4, 5])]
        yield lite("BATCH_MATMUL", inputs, like(y), "BatchMatMul", adjX=True, asymmetricQuantizeInputs=asymmetric)
    inputs = [constant([2, 4, 4, 3]), weights(I8, [3, 3, 3, 2], 0), data(F32, [2, 2, 2, 2]), weights(F32, [3])]
    yield lite("TRANSPOSE_CONV", inputs, data(F32, [2, 4, 4, 3]), "TransposeConv", strideH=2, strideW=2)

    def unsigned(shape: list[int]) -> Tensor:
        """Signed bytes, as older converters label them."""
        return replace(weights(I8, shape), type=U8)

    ids = constant([3, 0, 3])
    yield lite("FULLY_CONNECTED", [data(F32, [2, 7]), unsigned([5, 7]), weights(F32, [5])], like(y), "FullyConnected")
    inputs = [data(F32, [1, 3, 3, 2]), unsigned([3, 2, 2, 2]), weights(F32, [3])]
    yield lite("CONV_2D", inputs, like(y), "Conv2D", strideH=1, strideW=1)
    yield lite("EMBEDDING_LOOKUP", [ids, unsigned([4, 3])], like(y))
    yield lite("EMBEDDING_LOOKUP", [ids, weights(I8, [4, 2, 3], 0)], like(y))
    inputs = [
        data(F32, [2, 3]),
        unsigned([6, 3]),
        unsigned([6, 5]),
        weights(F32, [3]),
        Tensor(F32, [2, 30], is_variable=True),
    ]
    yield lite("SVDF", inputs, data(F32, [2, 3]), "SVDF", rank=2)

    def packed(ty: str, rows: int, columns: int) -> Tensor:
        return Tensor(ty, [rows, columns], data=values(Tensor(U8, [rows * columns * int(ty[-1]) // 8])))

    def blockwise(ty: str, rows: int) -> Tensor:
        return replace(packed(ty, rows, 64), blocks=(constant(RANDOM.uniform(0.01, 0.1, [rows, 2]), "float16"), 32))

    inputs = [data(F32, [2, 64]), blockwise("int4", 17), weights(F32, [17])]
    case = lite("FULLY_CONNECTED", inputs, like(y), "FullyConnected")
    yield replace(case, name="FULLY_CONNECTED blockwise int4")
    for ty in ("int4", "int2"):
        case = fed(lite("EMBEDDING_LOOKUP", [data(I32, [2]), blockwise(ty, 16)], like(y)), [15, 2])
        yield replace(case, name=f"EMBEDDING_LOOKUP blockwise {ty}")
        inputs = [data(F32, [2, 8]), replace(packed(ty, 3, 8), scale=[0.1, 0.2, 0.3]), None]
        yield one("FULLY_CONNECTED", inputs, like(y), "FullyConnected", True)


def recurrent() -> Iterator[Case]:
    def state(size: int = 3) -> Tensor:
        return Tensor(F32, [2, size], is_variable=True)

    def plain(kind: str = F32, depth: int = 2) -> list[Any]:
        return [weights(kind, [3, depth]), weights(kind, [3, 3]), weights(F32, [3]), state()]

    def gates(depth: int, ty: str = F32) -> list[Any]:
        return [weights(ty, [3, depth] if depth else [3]) for _ in range(4)]

    def cell(kind: str = F32) -> list[Any]:
        return [*gates(2, kind), *gates(3, kind), *[None] * 3, *gates(0), None, None]

    def y() -> Tensor:
        return data(F32, [])

    step, sequence, tanh = data(F32, [2, 2]), data(F32, [2, 2, 2]), {"fusedActivationFunction": 4}
    yield lite("RNN", [step, *plain()], y(), "RNN", fusedActivationFunction=1)
    yield lite("UNIDIRECTIONAL_SEQUENCE_RNN", [sequence, *plain(I8)], y(), "SequenceRNN", **tanh)
    yield lite("LSTM", [step, *cell(), state(), state()], y(), "LSTM", cellClip=0.8, **tanh)
    second = data(F32, [2, 2, 2])
    for further, merges in [([None] * 3, True), ([second, weights(F32, [3, 2]), weights(F32, [3, 2])], False)]:
        inputs, outputs = [sequence, *plain(), *plain(), *further], [y()] if merges else [y(), y()]
        fields = {"mergeOutputs": merges, "timeMajor": merges, **tanh}
        yield lite("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, "BidirectionalSequenceRNN", **fields)
    for further in ([second, *[None] * 8], [second, *gates(2), *gates(2)]):
        inputs = [sequence, *cell(), *cell(), *(state() for _ in range(4)), *further]
        fields = {"mergeOutputs": True, "timeMajor": further[1] is None, **tanh}
        yield lite("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, y(), "BidirectionalSequenceLSTM", **fields)


def tensor_lists() -> Iterator[Case]:
    """A loop that fills a list, as converters write it for Keras's recurrent layers."""
    n, after, done, test = data(I32, []), data(I32, []), data(I32, []), data("bool", [])
    x, rows, filled, y = (data(F32, [4, 3]) for _ in range(4))
    first, second, sizes, starts = (data(I32, [size]) for size in (1, 1, 2, 2))
    item, (front, back) = data(F32, [1, 3]), (Tensor(F32, [1, 3], open_axes=(0,)) for _ in range(2))
    nodes = [
        Node("ADD", [n, constant(1)], [after], "Add"),
        Node("RESHAPE", [n, constant([1])], [first]),
        Node("RESHAPE", [after, constant([1])], [second]),
        Node("CONCATENATION", [first, constant([-1])], [sizes], "Concatenation"),
        Node("CONCATENATION", [second, constant([0])], [starts], "Concatenation"),
        Node("SLICE", [rows, constant([0, 0]), sizes], [front]),
        Node("SLICE", [rows, starts, constant([-1, -1])], [back]),
        Node("SUM", [rows, constant([0])], [item], "Reducer", {"keepDims": True}),
        Node("CONCATENATION", [front, item, back], [filled], "Concatenation"),
    ]
    condition = Graph([n, rows], [Node("LESS", [n, constant(4)], [test])], [test])
    repeat = Node("WHILE", [constant(0), x], [done, y], "While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2})
    yield chain("WHILE over a list", [x], [repeat], condition, Graph([n, rows], nodes, [after, filled]))


def stablehlo() -> Iterator[Case]:
    x, y, number = data(F32, [3, 4]), data(F32, []), data(F32, [])

    def body(operator: str) -> Graph:
        a, b, c = (data(F32, []) for _ in range(3))
        return Graph([a, b], [Node(operator, [a, b], [c])], [c]) if operator else Graph([a, b], [], [b])

    def with_graphs(case: Case, *graphs: Graph) -> Case:
        return replace(case, graphs=[*case.graphs, *graphs])

    for operator in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
        yield lite(f"STABLEHLO_{operator}", [x, like(x, x.shape)], like(y))
    yield lite("STABLEHLO_AND", [data(I32, [4]), data(I32, [4])], data(I32, []))
    yield lite("STABLEHLO_SHIFT_LEFT", [data(I32, [4]), constant([0, 1, 7, 20])], data(I32, []))
    yield lite("DILATE", [x, constant([2, 3]), number], like(y))
    fields: dict[str, Any] = {"edgePaddingLow": [1, -2], "edgePaddingHigh": [-1, 2], "interiorPadding": [0, 2]}
    yield lite("STABLEHLO_PAD", [x, number], like(y), "StablehloPad", **fields)
    for function in (1, 2, 4):
        inputs = [x, number, *(constant(pair, I64) for pair in ([2, 2], [1, 2], [2, 1]))]
        yield lite("REDUCE_WINDOW", inputs, like(y), "ReduceWindow", reduceFunction=function)
    for operator, first in [("ADD", 0), ("MAXIMUM", -9)]:
        fields = {"windowDimensions": [2, 3], "windowStrides": [1, 2], "baseDilations": [2, 1]}
        fields.update(windowDilations=[1, 1], padding=[0, 1, 2, 0], bodySubgraphIndex=1)
        case = lite("STABLEHLO_REDUCE_WINDOW", [x, constant(first, F32)], like(y), "StablehloReduceWindow", **fields)
        yield with_graphs(case, body(f"STABLEHLO_{operator}"))
    table, starts = data(F32, [3, 4, 2]), data(I64, [2, 3, 2])
    fields = {"offsetDims": [2, 3], "collapsedSliceDims": [0], "startIndexMap": [1, 0], "indexVectorDim": 2}
    case = lite(
        "STABLEHLO_GATHER", [table, starts], data(F32, [2, 3, 2, 2]), "StablehloGather", sliceSizes=[1, 2, 2], **fields
    )
    yield fed(case, values(table), [[[0, 0], [1, 0], [2, 1]], [[0, 1], [1, 1], [9, 2]]])
    for operator in ("STABLEHLO_ADD", ""):
        fields = {"updateWindowDims": [2, 3], "insertedWindowDims": [0], "scatterDimsToOperandDims": [1, 0]}
        fields.update(indexVectorDim=2, updateComputationSubgraphIndex=1)
        case = lite(
            "STABLEHLO_SCATTER", [table, starts, data(F32, [2, 3, 2, 2])], like(y), "StablehloScatter", **fields
        )
        places = [[[0, 2], [1, 0], [2, 1]], [[0, 1], [1, 0], [0, 9]]]
        yield fed(with_graphs(case, body(operator)), values(table), places)
    a, b = data(F32, [3]), data(F32, [3])
    branches = [Graph([a], [Node(operator, [a], [b])], [b]) for operator in ("NEG", "SQUARE", "SIN")]
    fields = {"name": "example.negate", "decompositionSubgraphIndex": 1, "compositeAttributes": []}
    yield with_graphs(lite("STABLEHLO_COMPOSITE", [a], like(b, [3]), "StableHLOComposite", **fields), branches[0])
    index, indices = data(I32, []), iter([0, 1, 2, 3, -1])
    case = lite("STABLEHLO_CASE", [index, a], like(b, [3]), "StablehloCase", branchSubgraphIndices=[1, 2, 3])

    def feed(tensor: Tensor) -> Array:
        return np.array(next(indices), I32) if tensor is index else values(tensor)

    yield replace(with_graphs(case, *branches), calls=5, feed=feed)


def mediapipe() -> Iterator[Case]:
    """LiteRT's default delegate runs these."""
    x = data(F32, [1, 3, 5, 2])
    for padding, size, shape in [(1, 2, [6, 10]), (1, 3, [6, 10]), (2, 3, [7, 11])]:
        inputs, options = [x, weights(F32, [3, size, size, 2]), weights(F32, [3])], struct.pack("<3i", padding, 2, 2)
        case = one("Convolution2DTransposeBias", inputs, data(F32, [1, *shape, 3]), litert=True, bytes=options)
        yield replace(case, resolver="BUILTIN")
    x, y = data(F32, [1, 4, 6, 2]), data(F32, [1, 4, 6, 2])
    most, places = data(F32, [1, 2, 2, 2]), data(F32, [1, 2, 2, 2])
    fields = {"bytes": struct.pack("<10i", 2, 3, 2, 3, 2, 0, 0, 0, 0, 0)}
    nodes = [Node("MaxPoolingWithArgmax2D", [x], [most, places], "", fields)]
    nodes.append(Node("MaxUnpooling2D", [most, places], [y], "", fields))
    yield chain("MaxUnpooling2D float32", [x], nodes, resolver="BUILTIN")
    # The delegate keeps the places to itself, so only unpooling shows them.
    x, y = data(F32, [1, 3, 5, 2]), data(F32, [1, 4, 6, 2])
    padded = {"bytes": struct.pack("<10i", 1, 3, 2, 3, 2, 0, 0, 0, 0, 0)}
    nodes = [Node("MaxPoolingWithArgmax2D", [x], [most, places], "", padded), replace(nodes[1], outputs=[y])]
    yield chain("MaxPoolingWithArgmax2D float32", [x], nodes, resolver="BUILTIN")
