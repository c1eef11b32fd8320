"""Writes small TFLite models, and runs them in TensorFlow Lite Micro or in LiteRT's reference kernels."""

from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers
from numpy.typing import NDArray
from tflite_micro import runtime

Array = NDArray[Any]


@dataclass(eq=False)
class Tensor:
    type: str
    shape: list[int]
    scale: list[float] = field(default_factory=list)
    zero: int = 0
    axis: int = 0
    data: Array | None = None
    is_variable: bool = False
    sparsity: Any = None
    open_axes: tuple[int, ...] = ()
    # The scales, and how many weights of a row share one.
    blocks: "tuple[Tensor, int] | None" = None


@dataclass
class Node:
    """`options` names a table of the schema, less its ending, and `fields` are that table's or a custom operator's."""

    operator: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: str = ""
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass
class Graph:
    inputs: list[Tensor]
    nodes: list[Node]
    outputs: list[Tensor]
    signature: str = ""


def _tensor(model: Any, tensor: Tensor, name: str) -> Any:
    stored = schema.TensorT()
    stored.name, stored.shape, stored.isVariable = name, tensor.shape, tensor.is_variable
    stored.type = getattr(schema.TensorType, tensor.type.upper())
    stored.sparsity = tensor.sparsity
    if tensor.open_axes:
        stored.shapeSignature = [-1 if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape)]
    if tensor.data is not None:
        stored.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(tensor.data.tobytes(), np.uint8)
    if tensor.scale:
        stored.quantization = schema.QuantizationParametersT()
        stored.quantization.scale, stored.quantization.quantizedDimension = tensor.scale, tensor.axis
        stored.quantization.zeroPoint = [tensor.zero] * len(tensor.scale)
    return stored


def _subgraph(model: Any, graph: Graph) -> Any:
    operands = [tensor for node in graph.nodes for tensor in node.inputs + node.outputs if tensor]
    tensors = list(dict.fromkeys(graph.inputs + operands + [t.blocks[0] for t in operands if t.blocks]))
    stored = schema.SubGraphT()
    stored.tensors = [_tensor(model, tensor, f"t{n}") for n, tensor in enumerate(tensors)]
    for tensor, entry in zip(tensors, stored.tensors, strict=True):
        if tensor.blocks:
            details = schema.BlockwiseQuantizationT(tensors.index(tensor.blocks[0]), -1, tensor.blocks[1])
            kind = schema.QuantizationDetails.BlockwiseQuantization
            entry.quantization = schema.QuantizationParametersT(detailsType=kind, details=details)
    stored.inputs, stored.outputs = ([tensors.index(t) for t in ends] for ends in (graph.inputs, graph.outputs))
    stored.operators = []
    for node in graph.nodes:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, node.operator, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if node.operator == "BROADCAST_TO" else 1
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = node.operator
            operator.customOptions = list(node.fields.get("bytes") or flexbuffers.Dumps(node.fields))
        operator.opcodeIndex = len(model.operatorCodes)
        model.operatorCodes.append(code)
        operator.inputs = [tensors.index(tensor) if tensor else -1 for tensor in node.inputs]
        operator.outputs = [tensors.index(tensor) for tensor in node.outputs]
        if hasattr(schema.BuiltinOptions2, f"{node.options}Options"):
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{node.options}Options")
            operator.builtinOptions2 = getattr(schema, f"{node.options}OptionsT")(**node.fields)
        elif node.options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{node.options}Options")
            operator.builtinOptions = getattr(schema, f"{node.options}OptionsT")(**node.fields)
        stored.operators.append(operator)
    return stored


def serialize(graphs: list[Graph]) -> bytes:
    model = schema.ModelT()
    model.version, model.buffers, model.operatorCodes = 3, [schema.BufferT()], []
    model.subgraphs = [_subgraph(model, graph) for graph in graphs]
    named = [(n, graph.signature) for n, graph in enumerate(graphs) if graph.signature]
    model.signatureDefs = [schema.SignatureDefT([], [], name, n) for n, name in named] or None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(model: bytes, calls: list[list[Array]], resolver: str = "BUILTIN_REF") -> list[list[Array]]:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType[resolver])
    interpreter.allocate_tensors()
    answers = []
    for inputs in calls:
        given = list(zip(interpreter.get_input_details(), inputs, strict=True))
        if any(tuple(detail["shape"]) != value.shape for detail, value in given):
            for detail, value in given:
                interpreter.resize_tensor_input(detail["index"], value.shape)
            interpreter.allocate_tensors()
        for detail, value in given:
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        answers.append([interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()])
    return answers


def run_micro(model: bytes, calls: list[list[Array]], outputs: int) -> list[list[Array]]:
    interpreter, answers = runtime.Interpreter.from_bytes(model, arena_size=1 << 24), []
    for inputs in calls:
        for n, value in enumerate(inputs):
            interpreter.set_input(value, n)
        interpreter.invoke()
        answers.append([interpreter.get_output(n).copy() for n in range(outputs)])
    return answers
