"""Offers each operator to Micro in every element type, and keeps the models that it runs."""

import multiprocessing
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from cases import F32, I8, I16, I32, I64, U8, U32, Case, bias, constant, data, like, one, values, weights
from models import Array, Tensor, run_micro, serialize

UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6 ROUND SIN SQRT SQUARE ZEROS_LIKE"
# Micro does not rescale the first two, and forgets the zero point in the others.
WRONG_IN_MICRO = ("RELU6 int8", "RELU6 int16", "ZEROS_LIKE int8", "ADD_N int8", "CUMSUM int8 int32")
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"


def far_from_zero(tensor: Tensor) -> Array:
    """Divisors, and arguments of roots."""
    if tensor.type in ("bool", F32):
        return values(tensor, 0.5)
    return np.maximum(values(tensor, 0), tensor.zero + 30)


def elementwise(ty: str) -> Iterator[Case]:
    x, other = data(ty, [3, 8]), data(ty, [8], 3)
    for operator in UNARY.split():
        case = one(operator, [x], data(ty, x.shape, 6) if operator != "ZEROS_LIKE" else replace(x))
        yield replace(case, feed=far_from_zero) if operator in ("LOG", "SQRT") else case
    for operator in COMPARISONS.split():
        yield one(operator, [x, other], data("bool", x.shape))
    for operator in ("ADD", "SUB", "MUL"):
        yield one(operator, [x, data(ty, x.shape, 3)], data(ty, x.shape, 12), operator.title())
    for operator in ("FLOOR_DIV", "FLOOR_MOD", "DIV"):
        case = one(operator, [x, other], data(ty, x.shape, 8), "Div" * (operator == "DIV"))
        yield replace(case, feed=far_from_zero)
    for operator in ("MAXIMUM", "MINIMUM"):
        yield one(operator, [x, like(x, [8])], replace(x))
    yield one("SQUARED_DIFFERENCE", [x, other], data(ty, x.shape, 40))
    yield one("PRELU", [x, weights(F32 if ty == F32 else I8, [8])], data(ty, x.shape))
    yield one("SELECT_V2", [data("bool", [3, 1]), x, like(x, [8])], replace(x))
    yield one("ADD_N", [x, replace(x), replace(x)], data(ty, x.shape, 10))
    yield one("DEQUANTIZE", [replace(x, scale=x.scale or [0.01])], data(F32, x.shape))
    for target in (F32, I8, U8, I16, I32, U32, I64, "bool"):
        case = one("CAST", [Tensor(ty, [8])], Tensor(target, [8]))
        yield replace(case, least=0 if ty == F32 else -4)
        if target in (I8, U8, I16, I32):
            source, y = replace(x, scale=x.scale or [0.01] * (ty != F32)), data(target, x.shape)
            yield one("QUANTIZE", [source], replace(y, scale=y.scale or [1e-3]))


def reductions(ty: str) -> Iterator[Case]:
    x = data(ty, [2, 5, 3])
    for operator in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"):
        y = data(ty, [2, 3], 12) if operator == "SUM" else like(x, [2, 3])
        yield one(operator, [x, constant([1])], y, "Reducer")
    for operator in ("ARG_MAX", "ARG_MIN"):
        yield one(operator, [x, constant(1)], data(I32, [2, 3]), operator.title().replace("_", ""), outputType=2)
    for flag in (False, True):
        yield one("CUMSUM", [x, constant(1)], data(ty, x.shape, 12), "Cumsum", exclusive=flag, reverse=flag)
    for reach in (3, 20):
        y = Tensor(ty, [24, 7], [1 / 16] * (ty != F32), 127)
        yield one("LOG_SOFTMAX", [data(ty, y.shape, reach)], y)
    x, fields = data(ty, [1, 4, 4, 2]), {"strideH": 2, "strideW": 2, "filterHeight": 2, "filterWidth": 2}
    yield one("L2_POOL_2D", [x], like(x, [1, 2, 2, 2]), "Pool2D", **fields)


def products(ty: str) -> Iterator[Case]:
    """Weights of other widths than 8 bits."""
    x = data(ty, [1, 3, 3, 4])
    for kind in ("int4", I16) if ty in (I8, I16) else ():
        for operator, shape, result, options, fields in [
            ("FULLY_CONNECTED", [2, 4], [9, 2], "FullyConnected", {}),
            ("CONV_2D", [2, 2, 2, 4], [1, 3, 3, 2], "Conv2D", {"strideH": 1, "strideW": 1}),
            ("DEPTHWISE_CONV_2D", [1, 2, 2, 4], x.shape, "DepthwiseConv2D", {"strideH": 1, "strideW": 1}),
        ]:
            w = weights(I16, shape)
            if kind == "int4":
                w = Tensor(kind, shape, [0.05], data=values(Tensor(U8, [int(np.prod(shape)) // 2])))
            extra: dict[str, Any] = {"depthMultiplier": 1} if operator == "DEPTHWISE_CONV_2D" else {}
            yield one(operator, [x, w, bias(x, w, result[-1])], data(ty, result), options, **fields, **extra)


def movement(ty: str) -> Iterator[Case]:
    x, borders = data(ty, [1, 2, 2, 4]), [[0, 0], [1, 0], [0, 1], [0, 0]]

    def moved(operator: str, shape: list[int], *constants: Any, options: str = "", **fields: Any) -> Case:
        return one(operator, [x, *map(constant, constants)], like(x, shape), options, **fields)

    yield moved("RESHAPE", [4, 4], [4, 4])
    yield moved("EXPAND_DIMS", [1, 1, 2, 2, 4], [0])
    yield moved("SQUEEZE", [2, 2, 4], options="Squeeze", squeezeDims=[0])
    yield moved("TRANSPOSE", [4, 1, 2, 2], [3, 0, 2, 1])
    yield moved("BROADCAST_TO", [2, 2, 2, 4], [2, 2, 2, 4])
    yield moved("PAD", [1, 3, 3, 4], borders)
    yield moved("MIRROR_PAD", [1, 3, 3, 4], borders, options="MirrorPad")
    yield moved("REVERSE_V2", x.shape, [1, 2])
    yield moved("SLICE", [1, 1, 2, 2], [0, 1, 0, 1], [1, 1, 2, 2])
    yield moved("STRIDED_SLICE", [1, 1, 2, 2], [0, 1, 0, 0], [1, 2, 2, 4], [1, 1, 1, 2], options="StridedSlice")
    yield moved("GATHER", [1, 2, 2, 3], [[[3, 0, 1], [2, 2, 0]]], options="Gather", axis=3, batchDims=2)
    yield moved("GATHER_ND", [2, 2, 4], [[0, 1], [0, 0]])
    yield moved("SPACE_TO_DEPTH", [1, 1, 1, 16], options="SpaceToDepth", blockSize=2)
    yield moved("DEPTH_TO_SPACE", [1, 4, 4, 1], options="DepthToSpace", blockSize=2)
    yield moved("SPACE_TO_BATCH_ND", [2, 1, 2, 4], [2, 1], [[0, 0], [0, 0]])
    yield moved("RESIZE_BILINEAR", [1, 3, 5, 4], [3, 5], options="ResizeBilinear", halfPixelCenters=True)
    yield moved("RESIZE_NEAREST_NEIGHBOR", [1, 3, 3, 4], [3, 3], options="ResizeNearestNeighbor")
    inputs = [like(x, [2, 1, 2, 4]), constant([2, 1]), constant([[0, 0], [0, 0]])]
    yield one("BATCH_TO_SPACE_ND", inputs, replace(x))
    yield one("PADV2", [x, constant(borders), replace(like(x, [1]), data=np.ones(1, ty))], like(x, [1, 3, 3, 4]))
    yield one("CONCATENATION", [x, replace(x)], like(x, [1, 4, 2, 4]), "Concatenation", axis=1)
    yield one("PACK", [x, replace(x)], like(x, [1, 2, 2, 2, 4]), "Pack", valuesCount=2, axis=2)
    yield one("UNPACK", [x], [like(x, [1, 2, 4]), like(x, [1, 2, 4])], "Unpack", num=2, axis=2)
    halves = [like(x, [1, 2, 2, 2]), like(x, [1, 2, 2, 2])]
    yield one("SPLIT", [constant(3), x], halves, "Split", numSplits=2)
    yield one("SPLIT_V", [x, constant([2, 2]), constant(3)], halves, "SplitV", numSplits=2)
    yield one("FILL", [constant([2, 3]), Tensor(ty, [])], Tensor(ty, [2, 3]))
    yield one("DYNAMIC_UPDATE_SLICE", [x, like(x, [1, 1, 2, 2]), constant([0, 1, 0, 1])], replace(x))
    yield one("EMBEDDING_LOOKUP", [constant([2, 0]), like(x, [3, 4])], like(x, [2, 4]))
    if ty == F32:
        starts = Tensor(I32, [4])
        case = one("SLICE", [x, starts, constant([1, 1, 2, 2])], like(x, [1, 1, 2, 2]))
        yield replace(case, feed=lambda tensor: np.array([0, 1, 0, 2], I32) if tensor is starts else values(tensor))


def _try(case: Case) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    main = case.graphs[0]
    run_micro(serialize(case.graphs), [list(map(case.feed or values, main.inputs))], len(main.outputs))


def micro_runs(case: Case) -> bool:
    """In a process of its own, since Micro refuses some models by aborting."""
    process = multiprocessing.get_context("fork").Process(target=_try, args=[case])
    process.start()
    process.join()
    return process.exitcode == 0


def every_type() -> Iterator[Case]:
    for family in (elementwise, reductions, products, movement):
        for ty in (F32, I8, U8, I16, I32, I64, U32, "bool"):
            for case in filter(micro_runs, family(ty)):
                # Micro takes this one, but never works out its scales, and so finds nothing greater.
                yield replace(case, litert=case.name == "GREATER int16 bool", is_real=case.name in WRONG_IN_MICRO)
