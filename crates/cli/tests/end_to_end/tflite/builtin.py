"""Builtin operators with no state, in the options that matter to each."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from cases import F32, I8, I16, I32, RANDOM, U8, Case, bias, constant, data, like, one, values, weights
from models import Graph, Node, Tensor


def layers() -> Iterator[Case]:
    for ty, kind in [(F32, F32), (I8, I8), (U8, U8), (I16, I8), (F32, I8)]:
        hybrid = (ty, kind) == (F32, I8)
        for per_channel in [False, True] if kind == I8 else [False]:
            slide = {"strideH": 2, "strideW": 1, "padding": int(per_channel), "dilationWFactor": 1 if hybrid else 2}
            x, w = data(ty, [2, 6, 5, 3]), weights(kind, [4, 3, 2, 3], 0 if per_channel else None)
            yield one("CONV_2D", [x, w, bias(x, w, 4)], data(ty, [], 8), "Conv2D", hybrid, **slide)
            if per_channel or not hybrid:
                w = weights(kind, [1, 3, 2, 6], 3 if per_channel else None)
                slide.update(depthMultiplier=2, fusedActivationFunction=3 * per_channel)
                yield one(
                    "DEPTHWISE_CONV_2D", [x, w, bias(x, w, 6)], data(ty, [], 8), "DepthwiseConv2D", hybrid, **slide
                )
            x, w = data(ty, [2, 3, 7]), weights(kind, [5, 7], 0 if per_channel else None)
            fields = {"keepNumDims": per_channel, "asymmetricQuantizeInputs": hybrid and per_channel}
            yield one("FULLY_CONNECTED", [x, w, bias(x, w, 5)], data(ty, []), "FullyConnected", hybrid, **fields)
    for ty in (F32, I8, I16):
        kind = F32 if ty == F32 else I8
        x, w, unit = data(ty, [1, 4, 3, 4]), weights(kind, [6, 3, 3, 2], 0), {"strideH": 1, "strideW": 1}
        yield one("CONV_2D", [x, w, bias(x, w, 6, I32)], data(ty, []), "Conv2D", fusedActivationFunction=2, **unit)
        w = weights(kind, [3, 3, 4, 4], 0)
        yield one("CONV_2D", [x, w, None], data(ty, [1, 4, 3, 3]), "Conv2D", **unit)
        for padding, shape in [(0, [1, 8, 6, 3]), (1, [1, 9, 8, 3])]:
            inputs = [constant(shape), w, x, bias(x, w, 3)]
            yield one("TRANSPOSE_CONV", inputs, data(ty, shape), "TransposeConv", padding=padding, strideH=2, strideW=2)
        w = weights(kind, [5, 4])
        for b in (None, bias(x, w, 5, I32)):
            yield one("FULLY_CONNECTED", [x, w, b], data(ty, [12, 5]), "FullyConnected", fusedActivationFunction=1)
        a, b = data(ty, [2, 1, 4, 3]), data(ty, [3, 5, 4])
        yield one("BATCH_MATMUL", [a, b], data(ty, [], 32), "BatchMatMul", adjX=True, adjY=True)
    pools = [*product(["AVERAGE_POOL_2D", "MAX_POOL_2D"], [F32, I8, U8, I16]), ("L2_POOL_2D", F32)]
    for operator, ty in pools:
        x, fields = data(ty, [1, 7, 6, 3]), {"strideH": 2, "strideW": 1, "filterHeight": 3, "filterWidth": 2}
        yield one(operator, [x], like(x), "Pool2D", fusedActivationFunction=int(ty == I16), **fields)


def activations() -> Iterator[Case]:
    for operator in ["CEIL", "COS", "FLOOR", "LOG", "NEG", "ROUND", "RSQRT", "SIN", "SQRT", "SQUARE", "LOG_SOFTMAX"]:
        case = one(operator, [data(F32, [2, 8])], data(F32, [2, 8]))
        yield replace(case, least=0.1 if operator in ("LOG", "RSQRT", "SQRT") else -4)
    for ty in (F32, I8, U8, I16):
        shape = [2, 8] if ty == F32 else [8, 32]
        x, y = data(ty, shape, 8), data(ty, shape, 6)
        for operator in ["RELU", "RELU6"] + ["ABS"] * (ty != U8) + ["HARD_SWISH"] * (ty != I16):
            yield replace(one(operator, [x], y), is_real=operator == "RELU6" and ty in (I8, I16))
        for operator in ["RELU_0_TO_1", "RELU_N1_TO_1"] * (ty != I16) + ["EXP"] * (ty in (F32, I8)):
            yield one(operator, [x], data(ty, shape, 2), litert=True)
        for approximate in [False, True] * (ty != I16):
            yield one("GELU", [x], y, "Gelu", True, approximate=approximate)
        if ty in (F32, I8):
            yield one("ELU", [x], y)
        yield one("LEAKY_RELU", [x], y, "LeakyRelu", alpha=0.2)
        units = {I8: (1 / 256, -128), U8: (1 / 256, 0), I16: (1 / 32768, 0)}
        signed = {I8: (1 / 128, 0), U8: (1 / 128, 128), I16: (1 / 32768, 0)}
        unit, sign = (Tensor(ty, shape, [t[ty][0]], t[ty][1]) if ty in t else y for t in (units, signed))
        for x in [data(ty, shape, 3), data(ty, shape, 20)] + [Tensor(I16, shape, [2**-12])] * (ty == I16):
            yield one("LOGISTIC", [x], unit)
            yield one("TANH", [x], sign)
            yield one("SOFTMAX", [x], unit, "Softmax", beta=0.8)
    yield one("SOFTMAX", [data(I8, shape)], Tensor(I16, shape, [1 / 65536], -32768), "Softmax", beta=1.0)
    for source, target in [(F32, I8), (F32, I16), (I8, I8), (I8, U8), (U8, I8), (I8, I16), (I16, I8), (I16, I16)]:
        yield one("QUANTIZE", [data(source, [64])], data(target, [64], 3))
    for ty in (I8, U8, I16):
        yield one("DEQUANTIZE", [data(ty, [16])], data(F32, [16]))
    for stored in (constant(RANDOM.normal(size=[3, 4]), "float16"), weights(I8, [3, 4], 0)):
        x, w, y = data(F32, [2, 4]), data(F32, [3, 4]), data(F32, [2, 3])
        nodes = [Node("DEQUANTIZE", [stored], [w]), Node("FULLY_CONNECTED", [x, w, None], [y], "FullyConnected")]
        yield Case(f"DEQUANTIZE of {stored.type} weights", [Graph([x], nodes, [y])], litert=True)
    for source, target in [(F32, I32), (I8, F32), (I32, I16)]:
        yield one("CAST", [Tensor(source, [8])], Tensor(target, [8]))
    yield one("LOGICAL_NOT", [data("bool", [8])], data("bool", [8]))


def arithmetic() -> Iterator[Case]:
    def binary(operator: str, ty: str, output: Tensor, options: str = "", **fields: Any) -> Case:
        return one(operator, [data(ty, [2, 4, 6]), data(ty, [4, 1], 3)], like(output, [2, 4, 6]), options, **fields)

    for operator, ty in product(["ADD", "SUB", "MUL"], [F32, I8, U8, I16, I32]):
        fields = {"litert": ty == I32, "fusedActivationFunction": int(operator == "SUB")}
        yield binary(operator, ty, data(ty, [], 8), operator.title(), **fields)
    for ty in (F32, I8, I16, I32):
        yield binary("SQUARED_DIFFERENCE", ty, data(ty, [], 40))
        for operator in ("MAXIMUM", "MINIMUM"):
            x = data(ty, [3, 4])
            yield one(operator, [x, like(x, [4])], like(x, [3, 4]))
    for ty in (F32, I32):
        yield binary("DIV", ty, data(ty, []), "Div", litert=ty == I32)
        yield binary("FLOOR_DIV", ty, data(ty, []), litert=ty == I32)
        yield binary("FLOOR_MOD", ty, data(ty, []), litert=ty == I32)
    for operator, ty in product(["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"], [F32, I8]):
        yield one(operator, [data(ty, [8, 1], 0.2), data(ty, [8], 0.3)], data("bool", [8, 8]))
    for operator in ("LOGICAL_AND", "LOGICAL_OR"):
        yield binary(operator, "bool", data("bool", []))
    for ty in (F32, I8):
        yield binary("PRELU", ty, data(ty, []))
        x = data(ty, [3, 4])
        yield one("SELECT_V2", [data("bool", [3, 1]), x, like(x, [4])], like(x, [3, 4]))
    yield replace(binary("POW", F32, data(F32, []), litert=True), least=0.1)
    yield one("ADD_N", [data(F32, [5]) for _ in range(3)], data(F32, [5]))


def reductions() -> Iterator[Case]:
    for ty in (F32, I8, I16):
        x = data(ty, [2, 3, 5, 8])
        for operator, (axes, keep) in product(["MEAN", "SUM"], [([1, 2], True), ([-1, 0, 3], False)]):
            y = data(ty, [], 2 if operator == "MEAN" else 20) if keep else like(x)
            yield one(operator, [x, constant(axes)], y, "Reducer", keepDims=keep)
    for ty in (F32, I8):
        x = data(ty, [2, 5, 3])
        for operator in ("REDUCE_MAX", "REDUCE_MIN"):
            yield one(operator, [x, constant([1])], like(x), "Reducer")
        yield one("ARG_MAX", [x, constant(1)], data(I32, []), "ArgMax", outputType=2)
        yield one("ARG_MIN", [x, constant(-1)], data(I32, []), "ArgMin", outputType=2)
    x = data(F32, [2, 5])
    for flag in (False, True):
        yield one("CUMSUM", [x, constant(1)], like(x), "Cumsum", exclusive=flag, reverse=flag)
    yield one("L2_NORMALIZATION", [x], like(x), "L2Norm")


def movement() -> Iterator[Case]:
    x = data(I8, [2, 4, 2, 4])
    small, borders = like(x, [1, 3, 1]), constant([[0, 1], [2, 1], [0, 0], [1, 2]])

    def moved(operator: str, *constants: Any, options: str = "", litert: bool = False, **fields: Any) -> Case:
        inputs = [x] + [given if isinstance(given, Tensor) else constant(given) for given in constants]
        return one(operator, inputs, like(x), options, litert, **fields)

    yield moved("RESHAPE", [4, -1])
    yield moved("RESHAPE", options="Reshape", newShape=[-1, 2])
    yield moved("EXPAND_DIMS", [-2])
    yield moved("TRANSPOSE", [3, 0, 2, 1])
    yield moved("TILE", [1, 2, 1, 2], litert=True)
    yield moved("PAD", borders)
    yield moved("PADV2", borders, replace(like(x, [1]), data=np.array([7], I8)))
    yield moved("REVERSE_V2", [1, 2])
    yield moved("SLICE", [1, 1, 0, 2], [1, -1, 2, 1])
    yield moved("GATHER", [[3, 0], [1, 1]], options="Gather", axis=1)
    yield moved("GATHER_ND", [[1, 3], [0, 2], [1, 0]])
    yield moved("SPACE_TO_DEPTH", options="SpaceToDepth", blockSize=2)
    yield moved("DEPTH_TO_SPACE", options="DepthToSpace", blockSize=2)
    # Micro pads this one with 0 in place of the zero point.
    yield moved("SPACE_TO_BATCH_ND", [3, 2], [[1, 1], [0, 2]], litert=True)
    yield moved("BATCH_TO_SPACE_ND", [2, 1], [[1, 2], [0, 1]])
    yield one("SPACE_TO_BATCH_ND", [small, constant([2]), constant([[1, 0]])], like(x), litert=True)
    for mode in (0, 1):
        yield moved("MIRROR_PAD", borders, options="MirrorPad", mode=mode)
    for ranges, fields in [
        (([1, -1, 0, 9], [2, 0, 5, -9], [1, -2, 1, -1]), {"shrinkAxisMask": 1, "endMask": 2}),
        (([0, 1, 0, 1], [1, 2, 2, 3], [1, 1, 1, 2]), {"offset": True, "litert": True}),
        (([0, 0, 1], [0, 0, 3], [1, 1, 1]), {"newAxisMask": 1, "ellipsisMask": 2, "litert": True}),
    ]:
        yield moved("STRIDED_SLICE", *ranges, options="StridedSlice", **fields)
    yield one("SQUEEZE", [small], like(x), "Squeeze", squeezeDims=[-1])
    yield one("BROADCAST_TO", [small, constant([2, 3, 2])], like(x))
    yield one("FILL", [constant([2, 3]), data(F32, [])], data(F32, []), litert=True)
    yield one("SHAPE", [x], data(I32, []), "Shape", outType=2)
    yield one("ZEROS_LIKE", [data(F32, [3])], data(F32, []))
    yield one("CONCATENATION", [x, like(x, [2, 4, 1, 4])], like(x), "Concatenation", axis=-2)
    yield one("CONCATENATION", [data(U8, [20]), data(U8, [20], 2)], data(U8, []), "Concatenation")
    yield one("PACK", [small, like(small, small.shape)], like(x), "Pack", valuesCount=2, axis=2)
    yield one("UNPACK", [x], [like(x), like(x)], "Unpack", num=2, axis=2)
    yield one("SPLIT", [constant(1), x], [like(x), like(x)], "Split", numSplits=2)
    yield one("SPLIT_V", [x, constant([1, -1]), constant(3)], [like(x), like(x)], "SplitV", numSplits=2)
    for ty, (corners, centres) in product([F32, I8], [(False, False), (True, False), (False, True)]):
        image, fields = data(ty, [1, 3, 7, 2]), {"alignCorners": corners, "halfPixelCenters": centres}
        yield one("RESIZE_BILINEAR", [image, constant([7, 4])], like(image), "ResizeBilinear", **fields)
        if ty == I8:
            yield one(
                "RESIZE_NEAREST_NEIGHBOR", [image, constant([7, 4])], like(image), "ResizeNearestNeighbor", **fields
            )


def special() -> Iterator[Case]:
    """Operators and types that need operands of their own."""
    for ty in (I8, I16):
        x = Tensor(ty, [128], [0.02 if ty == I8 else 1e-4], -128 * (ty == I8))
        yield replace(one("RSQRT", [x], replace(x, scale=[0.013 if ty == I8 else 2e-4])), least=0)
    for ty in (I8, U8):
        divisors = data(ty, [6])
        divisors.data = (np.array([-100, -50, 30, 47, 90, 100]) + divisors.zero).astype(ty)
        yield one("DIV", [data(ty, [8, 6]), divisors], data(ty, [8, 6], 2), "Div")
    x, w = data(U8, [1, 3, 3, 2]), weights(U8, [3, 3, 3, 2])
    inputs = [constant([1, 6, 6, 3]), w, x, bias(x, w, 3)]
    yield one("TRANSPOSE_CONV", inputs, data(U8, [1, 6, 6, 3]), "TransposeConv", strideH=2, strideW=2)
    yield one("PRELU", [x, data(U8, [2])], data(U8, x.shape))
    yield one("LESS", [x, data(U8, [2])], data("bool", x.shape))
    for operator in ("MEAN", "SUM"):
        yield one(operator, [x, constant([1])], data(U8, []), "Reducer")
    yield one("L2_NORMALIZATION", [data(I8, [20, 5])], Tensor(I8, [20, 5], [1 / 128]), "L2Norm")
    yield one("REDUCE_ALL", [data("bool", [9, 2]), constant([1])], data("bool", []), "Reducer")
    yield one("BROADCAST_ARGS", [constant([3, 1, 2]), constant([5, 1])], data(I32, [3]))
    x = data(I8, [4, 5, 2])
    for starts in (constant([1, 2, 0]), data(I32, [3])):
        yield one("DYNAMIC_UPDATE_SLICE", [x, like(x, [2, 2, 2]), starts], like(x, x.shape))
    for table, y in [(weights(F32, [4, 3]), data(F32, [3, 3])), (weights(I8, [4, 3]), data(F32, [3, 3]))]:
        yield one("EMBEDDING_LOOKUP", [constant([3, 0, 3]), table], y)
    x, w = data(I8, [4, 5]), Tensor("int4", [3, 5], [0.05], data=values(Tensor(U8, [8])))
    yield one("FULLY_CONNECTED", [x, w, bias(x, w, 3)], data(I8, [4, 3]), "FullyConnected")
