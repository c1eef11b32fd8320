"""What a quantized model stands for: its inputs dequantized, LiteRT's float kernels, and the results quantized."""

from dataclasses import replace

import numpy as np
from cases import F32, I8, I16, U8
from models import Array, Graph, Node, Tensor, run_litert, serialize


def dequantize(tensor: Tensor, stored: Array) -> Array:
    if not tensor.scale:
        return stored
    scales = np.float32(tensor.scale)
    if len(scales) > 1:
        scales = scales.reshape([-1] + [1] * (stored.ndim - 1 - tensor.axis))
    return np.asarray((stored.astype(np.float64) - tensor.zero) * scales, F32).reshape(stored.shape)


def quantize(tensor: Tensor, real: Array) -> Array:
    if tensor.type not in (I8, U8, I16) or not tensor.scale:
        return real
    limits = np.iinfo(tensor.type)
    steps = np.round(real.astype(np.float64) / np.float32(tensor.scale[0]))
    return np.asarray(np.clip(steps + tensor.zero, limits.min, limits.max), tensor.type)


def run_real(graphs: list[Graph], calls: list[list[Array]]) -> list[list[Array]]:
    twins: dict[Tensor, Tensor] = {}

    def twin(tensor: Tensor) -> Tensor:
        stored = None if tensor.data is None else dequantize(tensor, tensor.data)
        return twins.setdefault(tensor, replace(tensor, type=F32, scale=[], data=stored)) if tensor.scale else tensor

    def twin_node(node: Node) -> Node:
        return replace(node, inputs=[t and twin(t) for t in node.inputs], outputs=list(map(twin, node.outputs)))

    floats = [Graph([*map(twin, g.inputs)], [*map(twin_node, g.nodes)], [*map(twin, g.outputs)]) for g in graphs]
    main = graphs[0]
    answers = run_litert(serialize(floats), [list(map(dequantize, main.inputs, call)) for call in calls])
    return [list(map(quantize, main.outputs, answer)) for answer in answers]
