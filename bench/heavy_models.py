#!/usr/bin/env python3
"""heavy_models.py FOLDER: writes a case with large weights in each format, for `scaling.py memory`.

It needs numpy, onnx and flatbuffers. MODELC names the binary.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
from onnx import helper, numpy_helper
from scaling import MODELC

RANDOM = np.random.default_rng(0)
WIDTH = 2048


def onnx_chain(op: str, count: int, weight: list[int], shape: list[int], **attributes: Any) -> Any:
    """Each layer has a batch norm, so that folding changes every weight."""
    nodes, weights = [], []
    for n in range(count):
        weights.append(numpy_helper.from_array(RANDOM.random(weight, np.float32), f"w{n}"))
        weights.append(numpy_helper.from_array(RANDOM.random(weight[0], np.float32), f"s{n}"))
        nodes.append(helper.make_node(op, [f"x{n}", f"w{n}"], [f"a{n}"], **attributes))
        nodes.append(helper.make_node("BatchNormalization", [f"a{n}", *[f"s{n}"] * 4], [f"b{n}"]))
        nodes.append(helper.make_node("Relu", [f"b{n}"], [f"x{n + 1}"]))
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, shape) for n in (0, count))
    graph = helper.make_graph(nodes, op, [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def four_bit_chain(count: int, width: int) -> Any:
    """MatMulNBits layers, with a scale for each 32 weights."""
    nodes, weights, blocks = [], [], width // 32
    sizes: dict[str, Any] = {"K": width, "N": width, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    for n in range(count):
        weights.append(numpy_helper.from_array(RANDOM.integers(0, 256, (width, blocks, 16), np.uint8), f"w{n}"))
        weights.append(numpy_helper.from_array(RANDOM.random(width * blocks, np.float32), f"s{n}"))
        nodes.append(helper.make_node("MatMulNBits", [f"x{n}", f"w{n}", f"s{n}"], [f"x{n + 1}"], **sizes))
    first, last = (helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, width]) for n in (0, count))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "four-bit", [first], [last], weights), opset_imports=opsets)


def tflite_chain(count: int) -> bytes:
    """FULLY_CONNECTED layers of floats. The numbers of the fields are those of TFLite's schema."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], numbers: dict[int, int]) -> Any:
        builder.StartObject(5)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in numbers.items():
            builder.PrependInt32Slot(field, number, 0)
        return builder.EndObject()

    def tables(offsets: list[int]) -> Any:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def integers(*numbers: int) -> Any:
        return builder.CreateNumpyVector(np.array(numbers, np.int32))

    weights = (builder.CreateByteVector(RANDOM.random(WIDTH * WIDTH, np.float32).tobytes()) for _ in range(count))
    buffers = [table({}, {}), *(table({0: data}, {}) for data in weights)]
    tensors = [table({0: integers(1, WIDTH)}, {}) for _ in range(count + 1)]
    tensors += [table({0: integers(WIDTH, WIDTH)}, {2: n + 1}) for n in range(count)]
    layers = [table({1: integers(n, count + 1 + n, -1), 2: integers(n + 1)}, {}) for n in range(count)]
    graph = table({0: tables(tensors), 1: integers(0), 2: integers(count), 3: tables(layers)}, {})
    codes = tables([table({}, {0: 9, 3: 9})])
    builder.Finish(table({1: codes, 2: tables([graph]), 4: tables(buffers)}, {0: 3}), b"TFL3")
    return bytes(builder.Output())


def main() -> None:
    def file(case: str, extension: str) -> Path:
        folder = Path(sys.argv[1]) / case
        folder.mkdir(parents=True)
        return folder / f"model.{extension}"

    dense, plain = onnx_chain("Gemm", 24, [WIDTH, WIDTH], [1, WIDTH], transB=1), file("onnx", "onnx")
    onnx.save(dense, plain)
    onnx.save(dense, file("external-data", "onnx"), save_as_external_data=True, location="weights")
    subprocess.run([MODELC, "convert", plain, "-o", file("safetensors", "json")], check=True)
    file("tflite", "tflite").write_bytes(tflite_chain(24))
    onnx.save(four_bit_chain(240, WIDTH), file("four-bit", "onnx"))
    # Winograd's transform makes these weights four times as large.
    onnx.save(onnx_chain("Conv", 40, [256, 256, 3, 3], [1, 256, 32, 32], pads=[1] * 4), file("winograd", "onnx"))


if __name__ == "__main__":
    main()
