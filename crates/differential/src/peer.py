"""Runs net.json models in ONNX Runtime, without its optimiser.

Each line of the input names a folder with model.json and NAME.input.npy for each input. The outputs are written there as
NAME.output.npy, and the answer is one line: "done", or why not.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

Json = dict[str, Any]

NEWEST_IR_VERSION = 11
SILENT = 4


def dtype(name: str) -> Any:
    return np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def declared(tensor: Json) -> Any:
    if "type" not in tensor:
        return helper.make_empty_tensor_value_info(tensor["name"])
    ty = helper.np_dtype_to_tensor_dtype(dtype(tensor["type"]))
    return helper.make_tensor_value_info(tensor["name"], ty, tensor.get("shape"))


def weight(name: str, entry: Json, folder: Path) -> Any:
    if "file" in entry:
        return numpy_helper.from_array(np.load(folder / entry["file"]), name)
    values = [float(value) if isinstance(value, str) else value for value in entry["values"]]
    return numpy_helper.from_array(np.array(values, dtype(entry["type"])).reshape(entry["shape"]), name)


def node(entry: Json) -> Any:
    attributes = {
        key: block(value) if isinstance(value, dict) else value for key, value in entry.get("attributes", {}).items()
    }
    return helper.make_node(entry["op"], entry["inputs"], entry["outputs"], **attributes)


def block(graph: Json) -> Any:
    inputs, outputs = ([declared(tensor) for tensor in graph[side]] for side in ("inputs", "outputs"))
    return helper.make_graph([node(entry) for entry in graph["nodes"]], "block", inputs, outputs)


def run(folder: Path) -> None:
    net = json.loads((folder / "model.json").read_text())
    graph = helper.make_graph(
        [node(entry) for entry in net["nodes"]],
        "model",
        [declared(tensor) for tensor in net["inputs"]],
        [helper.make_empty_tensor_value_info(name) for name in net["outputs"]],
        [weight(name, entry, folder) for name, entry in net["weights"].items()],
    )
    opsets = [helper.make_opsetid("", net["opset"])]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=NEWEST_IR_VERSION)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = SILENT
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {tensor["name"]: np.load(folder / f"{tensor['name']}.input.npy") for tensor in net["inputs"]}
    for name, output in zip(net["outputs"], session.run(None, feeds), strict=True):
        np.save(folder / f"{name}.output.npy", output)


def main() -> None:
    onnxruntime.set_default_logger_severity(SILENT)
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            run(Path(line.rstrip("\n")))
            answer = "done"
        except Exception as error:  # noqa: BLE001 - its exceptions share no other base
            kind = re.search(r"[A-Z_]{4,}(?= :)", str(error))
            answer = kind.group() if kind else " ".join(str(error).split())
        print(answer, flush=True)


main()
