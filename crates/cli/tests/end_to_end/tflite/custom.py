"""Micro's other custom operators, and weights that are not stored as they are used."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from cases import F32, I8, I16, RANDOM, STATEFUL_CALLS, U8, Case, bias, constant, data, one, values, weights
from models import Array, Graph, Node, Tensor


def detectors() -> Iterator[Case]:
    """Micro leaves the unused slots of the fast kind unwritten, and misplaces its further classes."""
    centres, sizes = RANDOM.uniform(0.3, 0.7, [30, 2]), RANDOM.uniform(0.2, 0.4, [30, 2])
    variants: list[tuple[str, int, dict[str, Any]]] = [
        (F32, 4, {}),
        (F32, 4, {"use_regular_nms": True, "detections_per_class": 3}),
        (F32, 3, {"use_regular_nms": True, "nms_score_threshold": 3.7}),
        (F32, 3, {"use_regular_nms": True, "nms_score_threshold": 5.0}),
        (F32, 4, {"max_classes_per_detection": 2}),
        (U8, 4, {}),
    ]
    for ty, columns, changes in variants:
        fields = {"max_detections": 8, "max_classes_per_detection": 1, "num_classes": 3, "nms_score_threshold": 0.0}
        fields |= {"nms_iou_threshold": 0.3, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 12.0, "w_scale": 9.0} | changes
        anchors = constant(np.hstack([centres, sizes]), F32)
        if ty == U8:
            anchors = replace(constant(np.hstack([centres, sizes]) * 255, U8), scale=[1 / 255])
        per_box = int(fields["max_classes_per_detection"])
        outputs = [data(F32, shape) for shape in ([1, 8 * per_box, 4], [1, 8 * per_box], [1, 8 * per_box], [1])]
        inputs = [data(ty, [1, 30, 4]), data(ty, [1, 30, columns]), anchors]
        yield one("TFLite_Detection_PostProcess", inputs, outputs, "", per_box > 1, **fields)


def buffers() -> Iterator[Case]:
    x = data(I8, [1, 1, 1, 2])
    for cycles, flags in [(1, []), (3, [Tensor("bool", [1])])]:
        rows = replace(x, shape=[1, 3, 1, 2], is_variable=True)
        yield replace(one("CIRCULAR_BUFFER", [x], [rows, *flags], cycles_max=cycles), calls=STATEFUL_CALLS)
    # Strided streaming convolutions: most calls end at one of the buffers.
    nodes, last = list[Node](), x
    for _ in range(2):
        rows, w = replace(last, shape=[1, 3, 1, 2], is_variable=True), weights(I8, [2, 3, 1, 2])
        nodes.append(Node("CIRCULAR_BUFFER", [last], [rows], fields={"cycles_max": 2}))
        last = data(I8, [1, 1, 1, 2])
        fields = {"padding": 1, "strideH": 1, "strideW": 1}
        nodes.append(Node("CONV_2D", [rows, w, bias(rows, w, 2)], [last], "Conv2D", fields))
    rows = replace(last, shape=[1, 2, 1, 2], is_variable=True)
    nodes.append(Node("CIRCULAR_BUFFER", [last], [rows], fields={"cycles_max": 1}))
    yield Case("CIRCULAR_BUFFER with strides", [Graph([x], nodes, [rows])], calls=STATEFUL_CALLS)


def packed(codes: list[str]) -> Tensor:
    bits = "".join(codes)
    return constant(np.packbits([bit == "1" for bit in bits + "0" * (64 - len(bits) % 32)]), U8)


def compressed() -> Iterator[Case]:
    def decoded(y: Tensor, codes: list[str], method: int, fields: list[int], table: Array) -> Case:
        header = np.array([method, 1, 0, 0, 1, *fields, *[0] * (11 - len(fields))], U8)
        return one("TFLM_DECODE", [packed(codes), constant(np.concatenate([header, table.ravel().view(U8)]), U8)], y)

    for ty, axis, bits in [(F32, 15, 3), (I8, 0, 2), (I16, 1, 4)]:
        y, size = replace(weights(I8, [3, 5], axis % 15), type=ty, data=None), 2**bits - 1
        y = data(ty, y.shape) if axis == 15 else y
        codes = [f"{code:0{bits}b}" for code in RANDOM.integers(0, size, 15)]
        yield decoded(y, codes, 0, [axis << 4 | bits, size], values(Tensor(ty, [max(1, len(y.scale)), size])))
    for ty in (F32, I8):
        codes = [str(bit) for bit in RANDOM.integers(0, 2, 20)]
        yield decoded(data(ty, [4, 5]), codes, 2, [], values(Tensor(ty, [codes.count("1")])))
    # The first table reads two bits. Its last entry leads to the next, which reads two more.
    codes = [str(code) for code in RANDOM.choice(["0", "10", "110", "1110", "1111"], 20)]
    entries = [(1, 1, 5), (1, 1, 5), (1, 2, 200), (0, 1, 1), (1, 1, 77), (1, 1, 77), (1, 2, 0), (1, 2, 131)]
    for ty, width in [(I8, 16), (I16, 32)]:
        table = np.array([(found << 4 | count) << width - 5 | value for found, count, value in entries], f"uint{width}")
        yield decoded(data(ty, [4, 5]), codes, 1, [1 << 4 | (width == 32)], table)


def sparse() -> Iterator[Case]:
    def level(size: int = 0, rows: list[Array] | None = None) -> Any:
        if rows is None:
            return schema.DimensionMetadataT(denseSize=size)
        segments = schema.Int32VectorT(np.cumsum([0, *map(len, rows)]).tolist())
        return schema.DimensionMetadataT(1, 0, 1, segments, 3, schema.Uint8VectorT(np.concatenate(rows).tolist()))

    for block in ([], [2, 4]):
        height, width = block or [1, 1]
        rows = [np.flatnonzero(RANDOM.random(12 // width) < 0.5) for _ in range(6 // height)]
        levels = [level(6 // height), level(rows=rows), *map(level, block)]
        stored = replace(weights(F32, [sum(map(len, rows)) * height * width]), shape=[6, 12])
        stored.sparsity = schema.SparsityParametersT(list(range(len(levels))), list(range(len(block))), levels)
        x, w, y = (data(F32, [6, 12]) for _ in range(3))
        nodes = [Node("DENSIFY", [stored], [w]), Node("ADD", [x, w], [y], "Add")]
        yield Case("DENSIFY float32", [Graph([x], nodes, [y])], litert=True)
