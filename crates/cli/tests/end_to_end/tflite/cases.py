"""What the cases are made of: tensors with seeded scales and values, and models of one node."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from models import Array, Graph, Node, Tensor

RANDOM = np.random.default_rng(1)
F32, I8, U8, I16, I32, I64 = "float32", "int8", "uint8", "int16", "int32", "int64"
U32, U64 = "uint32", "uint64"
STATEFUL_CALLS = 100


@dataclass
class Case:
    name: str
    graphs: list[Graph]
    litert: bool = False
    calls: int = 1
    least: float = -4
    infers_shapes: bool = False
    feed: Callable[[Tensor], Array] | None = None
    # LiteRT's set of kernels, if its reference kernels lack the operator.
    resolver: str = "BUILTIN_REF"
    # The answer is that of the same model in floats, since Micro has none or one that is more than a step off.
    is_real: bool = False
    # Options that leave sizes to run time, and the shapes of the inputs in each call.
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    shapes: list[list[list[int]]] = field(default_factory=list)


def values(tensor: Tensor, least: float = -4) -> Array:
    if tensor.type == "bool":
        return RANDOM.random(tensor.shape) < 0.5
    if tensor.type == "complex64":
        return np.asarray(RANDOM.uniform(-4, 4, [*tensor.shape, 2]), F32).view(tensor.type)[..., 0]
    if tensor.type.startswith("float"):
        return np.asarray(RANDOM.uniform(least, 4, tensor.shape), tensor.type)
    limits = np.iinfo(tensor.type)
    low, high = (-500, 500) if tensor.type in (I32, I64) else (limits.min, limits.max)
    low = tensor.zero if least >= 0 else low
    return np.asarray(RANDOM.integers(low, high, tensor.shape, limits.dtype, endpoint=True))


def data(ty: str, shape: list[int], reach: float = 4) -> Tensor:
    """A tensor for real numbers from about -reach to reach."""
    if ty not in (I8, U8, I16):
        return Tensor(ty, shape)
    zero = 0 if ty == I16 else int(RANDOM.integers(-20, 20)) + 128 * (ty == U8)
    return Tensor(ty, shape, [reach * RANDOM.uniform(0.8, 1.2) / (32768 if ty == I16 else 128)], zero)


def constant(value: Any, ty: str = I32) -> Tensor:
    return Tensor(ty, list(np.shape(value)), data=np.asarray(value, ty))


def weights(ty: str, shape: list[int], axis: int | None = None) -> Tensor:
    if ty == F32:
        return constant(RANDOM.uniform(-0.4, 0.4, shape), F32)
    scales = RANDOM.uniform(0.2, 0.5, 1 if axis is None else shape[axis]) / (32768 if ty == I16 else 128)
    tensor = Tensor(ty, shape, list(scales), 120 * (ty == U8), axis or 0)
    return replace(tensor, data=np.maximum(values(tensor), -np.iinfo(ty).max if ty != U8 else 0))


def bias(x: Tensor, w: Tensor, size: int, ty: str | None = None) -> Tensor:
    real = RANDOM.uniform(-1, 1, size)
    if x.type == F32:
        return constant(real, F32)
    scales = np.float32(x.scale[0]) * np.float32(w.scale)
    return replace(constant(real / scales, ty or ("int64" if x.type == I16 else I32)), scale=list(scales))


def one(operator: str, inputs: list[Any], output: Any, options: str = "", litert: bool = False, **fields: Any) -> Case:
    """A model of one node. Outputs with no shape get the one that LiteRT works out."""
    outputs = output if isinstance(output, list) else [output]
    fed = [tensor for tensor in inputs if tensor and tensor.data is None and not tensor.is_variable]
    types = " ".join(dict.fromkeys(tensor.type for tensor in fed + inputs + outputs if tensor))
    graph = Graph(fed, [Node(operator, inputs, outputs, options, fields)], outputs)
    litert |= any(tensor.type == U8 for tensor in fed)
    calls = STATEFUL_CALLS if any(tensor and tensor.is_variable for tensor in inputs) else 1
    return Case(f"{operator} {types}", [graph], litert, calls, infers_shapes=not outputs[0].shape)


def like(x: Tensor, shape: list[int] | None = None) -> Tensor:
    return replace(x, shape=shape or [])
