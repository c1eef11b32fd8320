"""Writes cases.jsonl: models whose sizes or positions the data decides, with ONNX Runtime's answers to several runs.

Needs numpy, onnx and onnxruntime.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Json = dict[str, Any]

RANDOM = np.random.default_rng(1)
OPSET = 21


def floats(*shape: int) -> Array:
    return (RANDOM.integers(-16, 17, shape) / 16).astype(np.float32)


def node(line: str, **attributes: Any) -> Json:
    """From `outputs = domain.Operator inputs`, where a dash is an input that is left out."""
    outputs, call = line.split("=")
    name, *inputs = call.split()
    domain, _, op = name.rpartition(".")
    inputs = [name.strip("-") for name in inputs]
    return {"op": op, "domain": domain, "inputs": inputs, "outputs": outputs.split(), "attributes": attributes}


def onnx_graph(graph: Json, inputs: list[Any], weights: list[Any]) -> Any:
    nodes = []
    for one in graph["nodes"]:
        given = {k: onnx_graph(v, [], []) if isinstance(v, dict) else v for k, v in one["attributes"].items()}
        nodes.append(helper.make_node(one["op"], one["inputs"], one["outputs"], domain=one["domain"], **given))
    outputs = [helper.make_empty_tensor_value_info(name) for name in graph["outputs"]]
    return helper.make_graph(nodes, "graph", inputs, outputs, weights)


def described(array: Array) -> Json:
    ty = "bool" if array.dtype == bool else f"{array.dtype.kind}{array.itemsize * 8}"
    return {"type": ty, "shape": array.shape, "values": [float(f"{float(x):.7g}") for x in array.flat]}


def case(name: str, nodes: list[Json], outputs: str, runs: list[Json], **weights: Any) -> Json:
    runs = [{key: np.asarray(value) for key, value in run.items()} for run in runs]
    arrays = {key: np.asarray(value) for key, value in weights.items()}
    graph = {"nodes": nodes, "outputs": outputs.split()}
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in runs[0].items()
    ]
    proto = onnx_graph(graph, inputs, [numpy_helper.from_array(x, key) for key, x in arrays.items()])
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    session = onnxruntime.InferenceSession(
        helper.make_model(proto, opset_imports=opsets, ir_version=10).SerializeToString()
    )
    declared = [{"name": key, "type": described(x)["type"], "shape": x.shape} for key, x in runs[0].items()]
    stored = {key: described(x) | {"values": x.ravel().tolist()} for key, x in arrays.items()}
    return {
        "name": name,
        "model": {"modelc": 1, "opset": OPSET, "inputs": declared, "weights": stored, **graph},
        "inputs": [[described(x) for x in run.values()] for run in runs],
        "outputs": [[described(y) for y in session.run(None, run)] for run in runs],
    }


def selections() -> Iterator[Json]:
    # Some, none and all of the elements are kept.
    runs = [{"x": floats(2, 3, 5) + shift} for shift in (0, -2, 2)]
    nodes = [node("m = Greater x zero"), node("at = NonZero m"), node("rows = Transpose at")]
    nodes += [node("kept = GatherND x rows"), node("y = Sqrt kept"), node("sum = ReduceSum y")]
    yield case("NonZero", nodes, "at y sum", runs, zero=np.float32(0))
    runs = [{"x": floats(3, 6), "keep": RANDOM.random(5) < share} for share in (0.5, 0, 1)]
    nodes = [node("columns = Compress x keep", axis=1), node("rows = Transpose columns"), node("y = MatMul rows w")]
    yield case("Compress", [*nodes, node("flat = Compress x keep")], "columns y flat", runs, w=floats(3, 4))
    runs = [{"x": RANDOM.integers(0, high, [9, 2])} for high in (3, 1, 1000)]
    for fields in ({}, {"sorted": 0}, {"axis": 0}, {"axis": 0, "sorted": 0}):
        yield case("Unique", [node("y first which counts = Unique x", **fields)], "y first which counts", runs)


def ranges() -> Iterator[Json]:
    runs = [{"x": floats(2, 9), "k": [k]} for k in (3, 0, 9)]
    yield case("TopK", [node("y at = TopK x k")], "y at", runs)
    ends = [(1, 4, 1), (-2, 99, 1), (3, 3, 1), (9, -99, -2), (0, 5, 3), (4, 1, 1)]
    runs = [{"x": floats(3, 5), "start": [a], "end": [b], "step": [c]} for a, b, c in ends]
    nodes = [node("starts = Concat one start", axis=0), node("ends = Concat three end", axis=0)]
    nodes += [node("y = Slice x starts ends"), node("z = Slice x start end one step")]
    yield case("Slice", nodes, "y z", runs, one=[1], three=[3])
    runs = [{"n": np.int64(n), "x": np.float32(n / 3)} for n in (7, -3, 500)]
    nodes = [node("most = Min n twenty"), node("y = Range one most three")]
    nodes += [node("end = Clip x low high"), node("z = Range low end half")]
    constants = {"low": np.float32(-1), "high": np.float32(3), "half": np.float32(0.5)}
    yield case("Range", nodes, "y z", runs, one=1, three=3, twenty=20, **constants)


def boxes(*shape: int) -> Array:
    corner = RANDOM.random([*shape, 2])
    return np.concatenate([corner, corner + RANDOM.uniform(0.3, 0.8, corner.shape)], -1).astype(np.float32).round(2)


def detections() -> Iterator[Json]:
    runs = [{"boxes": boxes(2, 12), "scores": RANDOM.random([2, 3, 12], np.float32).round(3)} for _ in range(3)]
    runs = [
        run | {"most": [most], "least": np.float32([least])}
        for run, most, least in zip(runs, (3, 99, 5), (0.3, 0, 2), strict=True)
    ]
    nodes = [node("y = NonMaxSuppression boxes scores most overlap least")]
    yield case("NonMaxSuppression", nodes, "y", runs, overlap=np.float32([0.3]))

    # The tail of a detector, as PyTorch exports it.
    nodes = [node("m = Greater scores least"), node("at = NonZero m"), node("rows = Transpose at")]
    nodes += [node("s = GatherND scores rows"), node("b = GatherND boxes rows"), node("n = Shape s")]
    nodes += [node("both = Concat n eight", axis=0), node("k = ReduceMin both"), node("best order = TopK s k")]
    nodes += [node("candidates = Gather b order"), node("count = Size candidates"), node("none = Equal count nothing")]
    inner = [node("bb = Unsqueeze candidates zero"), node("ss = Unsqueeze best two_axes")]
    inner += [node("picks = NonMaxSuppression bb ss all overlap"), node("column = Gather picks two", axis=1)]
    inner.append(node("kept = Squeeze column one"))
    empty = {"nodes": [node("no = Slice one zero zero")], "outputs": ["no"]}
    nodes.append(node("keep = If none", then_branch=empty, else_branch={"nodes": inner, "outputs": ["kept"]}))
    nodes += [node("first = Slice keep zero three"), node("y = Gather candidates first"), node("z = Gather best first")]
    runs = [
        {"boxes": boxes(20), "scores": RANDOM.random(20, np.float32).round(3) * np.float32(top)}
        for top in (1, 0.1, 0.55)
    ]
    constants = {"least": np.float32(0.5), "overlap": np.float32([0.3]), "all": [2**63 - 1], "nothing": 0}
    lists = {"zero": [0], "one": [1], "two": [2], "three": [3], "eight": [8], "two_axes": [0, 1]}
    yield case("detector", nodes, "y z", runs, **constants, **lists)


def followers() -> Iterator[Json]:
    """Operators over as many rows as the data keeps."""
    kept = [node("rows = Compress x keep", axis=0)]

    def after(name: str, nodes: list[Json], outputs: str, *shape: int, **weights: Any) -> Json:
        masks = [[1, 0, 1, 1, 0], [0, 0, 0, 1, 0], [1] * 5]
        runs = [{"x": floats(5, *shape), "keep": np.array(mask, bool)} for mask in masks]
        return case(name, kept + nodes, outputs, runs, **weights)

    lstm = node("y h c = LSTM rows w r", hidden_size=2, direction="bidirectional")
    yield after("LSTM", [lstm], "y h c", 1, 3, w=floats(2, 8, 3), r=floats(2, 8, 2))
    nodes = [node("steps = Transpose rows", perm=[1, 0, 2]), node("y h = GRU steps w r", hidden_size=2)]
    yield after("GRU", nodes, "y h", 2, 3, w=floats(1, 6, 3), r=floats(1, 6, 2))
    nodes = [node("y = Einsum rows rows", equation="ij,kj->ik"), node("z = Einsum y rows", equation="ik,kj->ji")]
    yield after("Einsum", nodes, "y z", 3)
    nodes = [node("y = DepthToSpace rows", blocksize=2), node("wide = Transpose y", perm=[1, 2, 0, 3])]
    nodes += [node("tall = Concat wide wide", axis=2), node("z = SpaceToDepth tall", blocksize=2)]
    yield after("DepthToSpace", nodes, "y z", 4, 1, 2)
    nodes = [
        node("image = Transpose rows", perm=[1, 2, 0, 3]),
        node("y = GridSample image grid", padding_mode="reflection"),
    ]
    yield after("GridSample", nodes, "y", 1, 2, 3, grid=floats(1, 2, 3, 2) * 2)
    nodes = [node("scaled = Mul rows two"), node("boxes = Add scaled corners"), node("images = Compress zeros keep")]
    nodes.append(node("y = RoiAlign image boxes images", output_height=2, output_width=2))
    constants = {"two": np.float32(2), "corners": np.float32([1, 1, 6, 6]), "zeros": [0] * 5}
    yield after("RoiAlign", nodes, "y", 4, image=floats(1, 2, 8, 8), **constants)
    nodes = [node("at = NonZero keep"), node("places = Transpose at"), node("twice = Add rows rows")]
    nodes += [node("y = ScatterND x places twice"), node("ones = Cast keep", to=7), node("count = ReduceSum ones")]
    nodes += [node("shape = Concat count two", axis=0), node("z = ConstantOfShape shape")]
    yield after("ScatterND", nodes, "y z", 2, two=[2])


def decoders() -> Iterator[Json]:
    """A cache that grows, and a buffer in which each sample has a length of its own."""
    line = "y keys values = com.microsoft.GroupQueryAttention qkv - - past_keys past_values last total cos sin"
    nodes = [node(line, num_heads=2, kv_num_heads=1, do_rotary=1)]
    for past, all_lengths in [(2, [[3]]), (4, [[4, 2], [3, 4]])]:
        runs = []
        for lengths in all_lengths:
            earlier = np.arange(past)[:, None] < np.array(lengths)[:, None, None, None] - 1
            caches = {name: floats(len(lengths), 1, past, 16) * earlier for name in ("past_keys", "past_values")}
            runs.append({"qkv": floats(len(lengths), 1, 64), **caches, "last": np.int32(lengths) - 1})
        total = np.int32(max(all_lengths[0]))
        yield case("GroupQueryAttention", nodes, "y keys values", runs, total=total, cos=floats(4, 8), sin=floats(4, 8))


if __name__ == "__main__":
    cases = [*selections(), *ranges(), *detections(), *followers(), *decoders()]
    lines = [json.dumps(one, separators=(",", ":")) + "\n" for one in cases]
    Path(__file__).with_name("cases.jsonl").write_text("".join(lines))
