"""Models as Keras writes them for an open batch and length, each called at several sizes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cases import F32, I8, I32, Case, bias, constant, data, weights
from models import Graph, Node, Tensor


class Model:
    """Declares only the types of the tensors that it computes."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.nodes: list[Node] = []

    def add(self, operator: str, *inputs: Any, options: str = "", like: Tensor | None = None, **fields: Any) -> Tensor:
        tensors = [given if given is None or isinstance(given, Tensor) else constant(given) for given in inputs]
        y = replace(like or tensors[0], shape=[], data=None, open_axes=(), is_variable=False)
        self.nodes.append(Node(operator, tensors, [y], options, fields))
        return y

    def size(self, x: Tensor, axis: int) -> Tensor:
        shape = self.add("SHAPE", x, options="Shape", like=data(I32, []), outType=2)
        return self.add("STRIDED_SLICE", shape, [axis], [axis + 1], [1], options="StridedSlice", shrinkAxisMask=1)

    def pack(self, *sizes: Any) -> Tensor:
        return self.add("PACK", *sizes, options="Pack", valuesCount=len(sizes))

    def case(self, name: str, *sizes: tuple[int, int], outputs: list[Tensor] | None = None) -> Case:
        """Each pair is a batch and a length."""
        ranges = {"batch": (1, 3), "t0:1": (min(n for _, n in sizes), max(n for _, n in sizes))}
        if 0 not in self.x.open_axes:
            del ranges["batch"]
        shapes = [[[*pair, *self.x.shape[2:]]] for pair in sizes]
        graph = Graph([self.x], self.nodes, outputs or self.nodes[-1].outputs)
        return Case(f"{name} {self.x.type} in ranges", [graph], True, len(sizes), ranges=ranges, shapes=shapes)


def opened(ty: str, shape: list[int]) -> Model:
    return Model(replace(data(ty, shape), open_axes=(0, 1)))


def open_sizes() -> Iterator[Case]:
    for ty in (F32, I8):
        m, strides = opened(ty, [1, 5, 2, 2]), {"strideH": 2, "strideW": 1}
        w = weights(ty, [3, 3, 2, 2], 0)
        y = m.add("CONV_2D", m.x, w, bias(m.x, w, 3), options="Conv2D", like=data(ty, [], 6), **strides)
        most = m.add("MAX_POOL_2D", y, options="Pool2D", filterHeight=3, filterWidth=1, **strides)
        mean = m.add("AVERAGE_POOL_2D", y, options="Pool2D", filterHeight=4, filterWidth=1, **strides)
        y = m.add("CONCATENATION", most, mean, options="Concatenation", axis=3)
        y = m.add("PAD", y, [[0, 0], [1, 0], [0, 0], [0, 0]])
        total = m.add("MEAN", y, [1, 2], options="Reducer", like=data(ty, [], 3))
        yield m.case("CONV_2D", (1, 5), (3, 8), (2, 11), (1, 6), outputs=[y, total])

    # With no zero point, the kernels sum the bytes as they are.
    m = Model(Tensor(I8, [1, 2, 11], [0.03], open_axes=(0, 1)))
    sums = [m.add("SUM", m.x, axes, options="Reducer", like=data(I8, [], 100)) for axes in ([1], [1, 2])]
    extremes = [
        m.add(name, m.x, axes, options="Reducer") for name, axes in (("REDUCE_MAX", [1]), ("REDUCE_MIN", [1, 2]))
    ]
    yield m.case("SUM", (1, 2), (2, 19), outputs=sums + extremes)

    m = opened(F32, [1, 2, 4])
    sizes = m.add(
        "GATHER", m.add("SHAPE", m.x, options="Shape", like=data(I32, []), outType=2), [0, 1], options="Gather"
    )
    rows = m.add("RESHAPE", m.x, m.pack(m.add("REDUCE_PROD", sizes, [0], options="Reducer"), 4))
    y = m.add("FULLY_CONNECTED", rows, weights(F32, [6, 4]), weights(F32, [6]), options="FullyConnected")
    y = m.add("RESHAPE", y, m.pack(m.size(m.x, 0), -1, 6))
    # The shape of an einsum's operand, with its last two axes merged.
    heads = m.add("RESHAPE", y, m.pack(m.size(y, 0), -1, 2, 3))
    shape = m.add("SHAPE", heads, options="Shape", like=data(I32, []), outType=2)
    y = m.add("RESHAPE", heads, m.add("UNSORTED_SEGMENT_PROD", shape, [0, 1, 2, 2], 3))
    steps = m.add("CAST", m.add("RANGE", 0, m.size(y, 1), 1), like=y)
    y = m.add("ADD", y, m.add("EXPAND_DIMS", steps, 1), options="Add")
    scores = m.add(
        "SOFTMAX", m.add("BATCH_MATMUL", y, y, options="BatchMatMul", adjY=True), options="Softmax", beta=0.1
    )
    y = m.add("BATCH_MATMUL", scores, y, options="BatchMatMul")
    last = m.add(
        "STRIDED_SLICE", y, [0, -1], [0, 0], [1, 1], options="StridedSlice", beginMask=1, endMask=1, shrinkAxisMask=2
    )
    half = m.add("SLICE", y, [0, 0, 1], m.pack(-1, m.add("FLOOR_DIV", m.size(y, 1), 2), 2))
    yield m.case("FULLY_CONNECTED", (1, 2), (3, 5), (2, 6), outputs=[last, m.add("CUMSUM", half, 1, options="Cumsum")])

    m = opened(F32, [1, 2, 2, 2])
    doubled = m.add("MUL", m.size(m.x, 1), 2, options="Mul")
    shape, w = m.pack(m.size(m.x, 0), doubled, 4, 2), weights(F32, [2, 3, 3, 2])
    grown = m.add("TRANSPOSE_CONV", shape, w, m.x, options="TransposeConv", like=m.x, strideH=2, strideW=2)
    smooth = m.add("RESIZE_BILINEAR", m.x, m.pack(doubled, 4), options="ResizeBilinear", halfPixelCenters=True)
    blocky = m.add("RESIZE_NEAREST_NEIGHBOR", m.x, m.pack(doubled, 4), options="ResizeNearestNeighbor")
    y = m.add(
        "MIRROR_PAD", m.add("ADD_N", grown, smooth, blocky), [[0, 0], [1, 1], [0, 0], [0, 0]], options="MirrorPad"
    )
    m.add("SPACE_TO_DEPTH", y, options="SpaceToDepth", blockSize=2)
    yield m.case("TRANSPOSE_CONV", (1, 2), (2, 5), (3, 3))

    # As tf.signal.stft cuts a sound into frames, and pads its end.
    m = Model(Tensor(F32, [1, 9], open_axes=(1,)))
    negated = m.add("NEG", m.add("RESHAPE", m.pack(m.size(m.x, 1)), constant([])))
    rest, count = m.add("FLOOR_MOD", negated, 4), m.add("NEG", m.add("FLOOR_DIV", negated, 4))
    padded = m.add("PAD", m.x, m.add("RESHAPE", m.pack(0, 0, 0, rest), [2, 2]))
    frames = m.add("GATHER", m.add("RESHAPE", padded, [-1, 1, 4]), m.add("RANGE", 0, count, 1), options="Gather")
    m.add("COMPLEX_ABS", m.add("RFFT2D", frames, [1, 8], like=Tensor("complex64", [])), like=m.x)
    yield m.case("RFFT2D", (1, 9), (1, 16), (1, 3))
