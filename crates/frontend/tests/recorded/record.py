"""Writes cases.jsonl: small models in net.json, each with ONNX Runtime's answer.

They cover the com.microsoft operators, and the forms of standard ones that ONNX's own cases leave out.
Needs numpy, onnx and onnxruntime.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import GraphProto, ValueInfoProto, helper

Array = NDArray[Any]
Case = dict[str, Any]

MICROSOFT = "com.microsoft"
RANDOM = np.random.default_rng(1)


def floats(*shape: int) -> Array:
    return (RANDOM.integers(-8, 9, shape) / 4).astype(np.float32)


def u8(*shape: int) -> Array:
    return RANDOM.integers(64, 192, shape).astype(np.uint8)


def i8(*shape: int) -> Array:
    return RANDOM.integers(-60, 60, shape).astype(np.int8)


def scale(*shape: int) -> Array:
    return RANDOM.uniform(0.02, 0.05, shape).astype(np.float32)


def described(array: Array) -> Case:
    ty = "bool" if array.dtype == bool else f"{array.dtype.kind}{array.itemsize * 8}"
    values = [float(str(x)) for x in array.flat] if ty == "f32" else array.ravel().tolist()
    return {"type": ty, "shape": array.shape, "values": values}


def node(name: str, inputs: list[str], outputs: list[str], **attributes: Any) -> Case:
    """`name` may start with a domain. An attribute may be a `graph`."""
    domain, _, op = name.rpartition(".")
    return {"op": op, "domain": domain, "inputs": inputs, "outputs": outputs, "attributes": attributes}


def graph(inputs: dict[str, Any], nodes: list[Case], outputs: dict[str, Any]) -> Case:
    """An input or output has an array of its type and rank, or None if ONNX Runtime can tell them."""
    return {"inputs": inputs, "nodes": nodes, "outputs": outputs}


def as_onnx(body: Case) -> GraphProto:
    def declared(name: str, like: Array | None) -> ValueInfoProto:
        if like is None:
            return helper.make_empty_tensor_value_info(name)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)

    nodes = []
    for one in body["nodes"]:
        attributes = {k: as_onnx(x) if isinstance(x, dict) else x for k, x in one["attributes"].items()}
        nodes.append(helper.make_node(one["op"], one["inputs"], one["outputs"], domain=one["domain"], **attributes))
    inputs, outputs = ([declared(name, like) for name, like in body[key].items()] for key in ("inputs", "outputs"))
    return helper.make_graph(nodes, "graph", inputs, outputs)


def as_json(one: Case) -> Case:
    def inner(body: Case) -> Case:
        nodes = [as_json(other) for other in body["nodes"]]
        return {"inputs": list(body["inputs"]), "nodes": nodes, "outputs": list(body["outputs"])}

    return one | {"attributes": {k: inner(x) if isinstance(x, dict) else x for k, x in one["attributes"].items()}}


def network(feeds: dict[str, Array], nodes: list[Case], results: list[str], version: int = 22) -> Case:
    opsets = [helper.make_opsetid("", version), helper.make_opsetid(MICROSOFT, 1)]
    whole = as_onnx(graph(feeds, nodes, dict.fromkeys(results)))
    proto = helper.make_model(whole, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    # Threads divide a batch, and DynamicQuantizeLSTM takes the range of each part.
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)
    weights, nodes = {key: described(x) for key, x in feeds.items()}, [as_json(one) for one in nodes]
    model = {"modelc": 1, "opset": version, "nodes": nodes, "inputs": [], "weights": weights, "outputs": results}
    return {"model": model, "expected": [described(y) for y in expected]}


def case(name: str, inputs: list[Array | None], outputs: str = "y", version: int = 22, **attributes: Any) -> Case:
    """One node. Each letter of `outputs` names one, and a dash leaves one out."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    feeds = {key: x for key, x in zip(names, inputs, strict=True) if x is not None}
    slots, results = [letter.strip("-") for letter in outputs], list(outputs.replace("-", ""))
    return network(feeds, [node(name, names, slots, **attributes)], results, version)


def contrib(op: str, inputs: list[Array | None], outputs: str = "y", **attributes: Any) -> Case:
    return case(f"{MICROSOFT}.{op}", inputs, outputs, **attributes)


def standard() -> Iterator[Case]:
    for size, stride, dilation, pads in [(4, 2, 1, [1, 1]), (3, 2, 1, [3, 0]), (1, 3, 1, [0, 0]), (3, 4, 2, [1, 2])]:
        for group in (1, 2):
            operands: list[Array | None] = [floats(1, 2, 4), floats(2, 2, size), floats(2 * group)]
            window = {"strides": [stride], "dilations": [dilation], "pads": pads, "output_padding": [1]}
            yield case("ConvTranspose", operands, "y", 22, group=group, **window)
    yield case("ConvTranspose", [floats(1, 2, 2, 2), floats(2, 2, 2, 3), floats(2)], strides=[2, 3])
    yield case("ConvTranspose", [floats(1, 1, 2), floats(1, 1, 40)], strides=[30], pads=[31, 5])
    yield case("Resize", [floats(10), None, np.array([0.7], np.float32)], nearest_mode="floor")
    yield case("Resize", [floats(5), np.array([0.6], np.float32)], version=10)
    yield case("Upsample", [floats(2, 3)], version=7, mode="linear", scales=[1.5, 2.0])
    for padding in ("zeros", "border", "reflection"):
        yield case("GridSample", [floats(2, 1, 2, 3), floats(2, 1, 4, 2)], mode="cubic", padding_mode=padding)
    boxes = np.array([[-2, 0.5, 6, 3.2], [1, 1, 1.4, 2], [2, 2, 2, 2]], np.float32)
    for mode in ("avg", "max"):
        yield case("RoiAlign", [floats(2, 1, 4, 4), boxes, np.array([1, 0, 1])], version=16, mode=mode, output_width=2)
    yield case("DFT", [floats(1, 256, 1)], version=17, onesided=1)
    yield case("Einsum", [floats(3, 2, 3), floats(2, 1), floats(4, 2)], equation="iji,jk,kl->lj")
    yield case("Einsum", [floats(2, 1, 2, 3), floats(1, 2, 3, 2)], equation="...ij,...jk")
    yield case("Det", [floats(2, 5, 5)])
    yield case("Det", [np.array([[0, 1, 2], [0, 3, 4], [0, 5, 7]], np.float32)])
    yield case("Hardmax", [floats(2, 2, 3)], version=11)
    yield case("MatMulInteger", [u8(2, 2, 3), u8(3, 4), u8(), u8(4)])
    yield case("QuantizeLinear", [floats(2, 5), scale(2, 3), u8(2, 3)], block_size=2)
    filters, bias = [i8(2, 1, 2), scale(2) / 9, np.zeros(2, np.int8)], np.array([900, -500], np.int32)
    yield case("QLinearConv", [u8(1, 2, 3), scale(), u8(), *filters, scale(), u8(), bias], group=2, pads=[1, 1])


def fused() -> Iterator[Case]:
    operands: list[Array | None] = [floats(1, 2, 3, 3), floats(2, 2, 2, 2), floats(2), floats(1, 2, 2, 2)]
    yield contrib("FusedConv", operands, activation="Relu")
    for activation in ("Clip", "HardSigmoid"):
        yield contrib("FusedConv", operands, activation=activation, activation_params=[0.125, 0.75])
    yield contrib("FusedGemm", [floats(2, 3), floats(3, 4), floats(4)], activation="LeakyRelu", activation_alpha=0.25)
    yield contrib(
        "FusedMatMul", [floats(3, 2, 2), floats(4, 2, 3)], alpha=0.5, transA=1, transB=1, transBatchA=1, transBatchB=1
    )
    for op in ("Gelu", "QuickGelu"):
        yield contrib(op, [floats(6)])
    for op in ("BiasGelu", "FastGelu"):
        yield contrib(op, [floats(2, 3), floats(3)])


def transformer() -> Iterator[Case]:
    yield contrib("SkipLayerNormalization", [floats(2, 2, 3), floats(2, 3), floats(3), floats(3), floats(3)], "ymvs")
    yield contrib("SkipSimplifiedLayerNormalization", [floats(1, 2, 3), floats(1, 2, 3), floats(3), floats(3)], "y--s")
    ids, flags = np.array([[2, 0, 1], [1, 1, 2]], np.int32), np.array([[1, 1, 0], [0, 1, 0]], np.int32)
    tables = [floats(3, 4), floats(5, 4), floats(2, 4), floats(4), floats(4)]
    yield contrib("EmbedLayerNormalization", [ids, flags, *tables, flags], "yms")
    layer = [floats(2, 3, 2), floats(2, 12), floats(12)]
    for mask in (flags, np.array([2, 3], np.int32), np.array([2, 3, 0, 1], np.int32)):
        yield contrib("Attention", [*layer, mask, None, floats(1, 2, 3, 3)], num_heads=2)
    yield contrib("Attention", [*layer, None, floats(2, 2, 2, 1, 2)], "yp", num_heads=2, unidirectional=1)
    yield contrib("Attention", [*layer], num_heads=1, qkv_hidden_sizes=[5, 5, 2], scale=0.25)
    yield contrib(
        "MultiHeadAttention", [floats(2, 1, 4), floats(2, 3, 4), floats(2, 3, 2), floats(10), flags], num_heads=2
    )
    yield contrib("QAttention", [u8(2, 3, 2), i8(2, 12), floats(12), scale(), scale(), flags, u8(), i8()], num_heads=2)


def decoder() -> Iterator[Case]:
    def grouped(
        new: int, past: int, lengths: list[int], *more: Array | None, packed: bool = False, **fields: Any
    ) -> Case:
        """Four heads share two. `lengths` are those of the samples, with their new tokens."""
        batch = len(lengths)
        projected = [floats(batch, new, 16 * heads) / 2 for heads in ([8] if packed else [4, 2, 2])]
        # ONNX Runtime clears what lies beyond a sample's end.
        earlier = np.arange(past)[:, None] < np.array(lengths)[:, None, None, None] - new
        caches = [floats(batch, 2, past, 16) * earlier if past else None for _ in "kv"]
        ends = [np.array(lengths, np.int32) - 1, np.array(max(lengths), np.int32)]
        inputs = [*projected, *[None, None] * packed, *caches, *ends, *more]
        return contrib("GroupQueryAttention", inputs, "ykv", num_heads=4, kv_num_heads=2, **fields)

    angles = [floats(8, 8) / 2, floats(8, 8) / 2]
    yield grouped(3, 0, [3], *angles, do_rotary=1)
    yield grouped(1, 3, [4], *angles, packed=True, do_rotary=1, rotary_interleaved=1, scale=0.5)
    yield grouped(2, 3, [5], local_window_size=2, softcap=1.5)
    yield grouped(1, 2, [2, 3], *angles, do_rotary=1, smooth_softmax=1)
    yield grouped(1, 5, [3], *angles, np.array([[6]]), floats(1, 4, 1, 3), floats(4), do_rotary=1)
    yield grouped(2, 3, [2], *angles, np.array([[4, 5]]), do_rotary=1)

    angles = [floats(6, 2), floats(6, 2)]
    yield contrib("RotaryEmbedding", [floats(2, 3, 8), np.array([2]), *angles])
    yield contrib("RotaryEmbedding", [floats(2, 2, 1, 4), np.array([[5], [1]]), *angles], interleaved=1)
    yield contrib(
        "RotaryEmbedding", [floats(1, 2, 12), np.array([[3, 0]]), *angles], num_heads=2, rotary_embedding_dim=4
    )
    new, past = [floats(1, 2, 4) for _ in "qkv"], [floats(1, 2, 3, 2) for _ in "kv"]
    yield contrib("MultiHeadAttention", [*new, None, None, None, *past], "ykv", num_heads=2, unidirectional=1)
    yield contrib("MultiHeadAttention", [new[0], *past, None, None, floats(1, 1, 2, 3)], num_heads=2, scale=0.25)
    yield case("SimplifiedLayerNormalization", [floats(2, 3), floats(3)], axis=-1, epsilon=0.25, stash_type=1)


def quantized() -> Iterator[Case]:
    def tensor(*shape: int) -> list[Array | None]:
        return [u8(*shape), scale(), u8()]

    unit: list[Array | None] = [np.array(1 / 256, np.float32), np.array(0, np.uint8)]
    for op in ("QLinearAdd", "QLinearMul"):
        yield contrib(op, [*tensor(2, 3), *tensor(3), scale(), u8()])
    yield contrib("QLinearSigmoid", tensor(6) + unit)
    yield contrib("QLinearSoftmax", tensor(2, 2, 3) + unit, axis=1, opset=13)
    yield contrib("QLinearLeakyRelu", [*tensor(6), scale(), u8()], alpha=0.25)
    yield contrib("QLinearGlobalAveragePool", [*tensor(1, 2, 2, 3), scale(), u8()], channels_last=1)
    yield contrib("QLinearAveragePool", [*tensor(1, 1, 2, 3), scale(), u8()], kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    yield contrib("QLinearConcat", [scale(), u8(), *tensor(2, 1), *tensor(2, 2)], axis=-1)
    yield contrib("QLinearWhere", [floats(6) > 0, *tensor(6), *tensor(6), scale(), u8()])
    bias = np.array([900, -500], np.int32)
    yield contrib("QGemm", [*tensor(2, 3), i8(2, 3), scale(2) / 9, i8(2), bias, scale(), u8()], transB=1, alpha=0.5)
    yield contrib("DynamicQuantizeMatMul", [floats(2, 3), i8(3, 2), scale(2), i8(2), floats(2)])
    yield contrib("MatMulIntegerToFloat", [u8(2, 3), i8(3, 2), scale(1), scale(2), u8(1), i8(2), floats(2)])


def blocks() -> Iterator[Case]:
    def packed(*shape: int) -> Array:
        return RANDOM.integers(0, 256, shape).astype(np.uint8)

    for bits in (2, 4, 8):
        operands: list[Array | None] = [floats(2, 37), packed(2, 3, 2 * bits), scale(2, 3)]
        sizes = {"K": 37, "N": 2, "bits": bits, "block_size": 16}
        yield contrib("MatMulNBits", operands, "y", **sizes)
        yield contrib("MatMulNBits", [*operands, packed(2, (3 * bits + 7) // 8), None, floats(2)], "y", **sizes)
    operands, sizes = [floats(1, 1, 32), packed(2, 2, 8), scale(4)], {"K": 32, "N": 2, "block_size": 16}
    yield contrib("MatMulNBits", [*operands, floats(2, 2) + 7], "y", bits=4, accuracy_level=1, **sizes)
    # Beside g_idx, ONNX Runtime passes over packed zero points.
    yield contrib("MatMulNBits", [*operands, None, RANDOM.integers(0, 2, 32, np.int32)], "y", bits=4, **sizes)
    for bits in (4, 8):
        table: list[Array | None] = [packed(3, 4 * bits), np.array([[2, -3]]), scale(3, 2)]
        yield contrib("GatherBlockQuantized", table, bits=bits, block_size=16)
        yield contrib("GatherBlockQuantized", [*table, packed(3, bits // 4)], bits=bits, block_size=16)
    yield case("DequantizeLinear", [i8(5, 2), scale(2, 2), i8(2, 2)], axis=0, block_size=3)


def boundaries() -> Iterator[Case]:
    """Coordinates that are whole numbers, which a rounding error would move to the element before."""
    symmetric = {"coordinate_transformation_mode": "half_pixel_symmetric", "nearest_mode": "floor"}
    yield case("Resize", [np.arange(3, dtype=np.float32), None, np.array([1.5], np.float32)], "y", 22, **symmetric)


def recurrent() -> Iterator[Case]:
    def layer(gates: int, ways: int, lengths: list[int]) -> list[Array | None]:
        weights = [floats(ways, 2 * gates, 2) / 2, floats(ways, 2 * gates, 2) / 2, floats(ways, 4 * gates) / 2]
        states = [floats(ways, len(lengths), 2) for _ in range(2 if gates == 4 else 1)]
        return [floats(3, len(lengths), 2), *weights, np.array(lengths, np.int32), *states]

    both: Case = {"hidden_size": 2, "direction": "bidirectional"}
    for op, gates, outputs in [("RNN", 1, "yh"), ("GRU", 3, "yh"), ("LSTM", 4, "yhc")]:
        yield case(op, layer(gates, 2, [2, 0, 3]), outputs, **both)
        yield case(op, layer(gates, 1, [0]), "-" + outputs[1:], hidden_size=2)
        yield case(op, layer(gates, 1, [3, 1]), outputs, hidden_size=2, direction="reverse", clip=0.375)
    yield case("GRU", layer(3, 2, [0, 2]), "yh", 22, linear_before_reset=1, clip=0.5, **both)
    for coupled in (0, 1):
        yield case("LSTM", [*layer(4, 2, [2, 0]), floats(2, 6)], "yhc", 22, input_forget=coupled, clip=0.75, **both)
    functions = ["HardSigmoid", "Elu", "Softsign", "Sigmoid", "LeakyRelu", "ScaledTanh"]
    factors: Case = {"activation_alpha": [0.25, 0.5, 0.125, 1.5], "activation_beta": [0.375, 0.75]}
    yield case("LSTM", layer(4, 2, [3]), "yhc", 22, activations=functions, **factors, **both)

    for columns, lengths, batch in [((), None, 2), ((8,), np.array([2], np.int32), 1)]:
        x = RANDOM.normal(size=(3, batch, 2)).astype(np.float32) * np.array([1, 1, 3], np.float32)[:, None, None]
        rest = [floats(2, 16), lengths, floats(2, batch, 2) / 3, floats(2, batch, 2), floats(2, 6)]
        zeros = np.zeros((2, *columns), np.int8) if columns else i8(2)
        scales = [scale(2, *columns) / 2, zeros, scale(2, *columns) / 2, zeros]
        yield contrib("DynamicQuantizeLSTM", [x, i8(2, 2, 8), i8(2, 2, 8), *rest, *scales], "yhc", **both)


def compressed() -> Iterator[Case]:
    codes = RANDOM.permutation(256)[:32].astype(np.uint8)
    for kind in (0, 1):
        sizes: Case = {"K": 21, "N": 3, "block_size": 16, "quant_type": kind}
        yield contrib("MatMulBnb4", [floats(2, 21), codes, scale(4) * 30], **sizes)
    ids, flags = np.array([[2, 0, 1], [1, 1, 2]], np.int32), np.array([[1, 1, 0], [0, 1, 0]], np.int32)
    tables, affine = [u8(3, 4), u8(5, 4), u8(2, 4), u8(4), u8(4)], [f() for f in (scale, u8) for _ in range(5)]
    yield contrib("QEmbedLayerNormalization", [ids, flags, *tables, flags, *affine], "ym")
    wide = [floats(1, 2, 16), np.array([[3, 1]]), floats(4, 4), floats(4, 4)]
    yield contrib("RotaryEmbedding", [*wide], num_heads=2, rotary_embedding_dim=4)
    yield contrib("NhwcMaxPool", [u8(1, 3, 4, 2)], kernel_shape=[2, 2], strides=[1, 2], pads=[1, 0, 0, 0])
    filters = [i8(3, 2, 2, 1), scale(3) / 9, np.zeros(3, np.int8)]
    yield contrib("QLinearConv", [u8(1, 3, 2, 2), scale(), u8(), *filters, scale(), u8()], channels_last=1)


def retired() -> Iterator[Case]:
    yield case("Affine", [floats(3)], version=7, alpha=0.5, beta=-2.0)
    yield case("ImageScaler", [floats(1, 2, 1, 2)], version=7, scale=0.25, bias=[1.0, -3.0])
    yield case("Crop", [floats(1, 1, 4, 5)], version=7, border=[2, 1, 0, 2])
    yield case("Crop", [floats(1, 1, 4, 5)], version=7, border=[1, 0, 0, 0], scale=[3, 2])


def sequences() -> Iterator[Case]:
    numbers = {name: np.array(n) for name, n in [("zero", 0), ("one", 1), ("two", 2), ("last", -1), ("three", 3)]}
    feeds = numbers | {"x": floats(3, 5), "w": floats(5), "parts": np.array([1, 0, 4]), "yes": np.array(True)}

    def run(*nodes: Case) -> Case:
        """The last node gives the results, and only the feeds that are read are kept."""
        text = json.dumps([as_json(one) for one in nodes])
        return network({k: x for k, x in feeds.items() if f'"{k}"' in text}, list(nodes), nodes[-1]["outputs"])

    def split(*sizes: str, **attributes: Any) -> Case:
        return node("SplitToSequence", ["x", *sizes], ["s"], **attributes)

    def joined(name: str, axis: int = 0, new_axis: int = 0) -> Case:
        return node("ConcatFromSequence", [name], ["y"], axis=axis, new_axis=new_axis)

    def loop(first: str, *body: Case) -> Case:
        """Three trips, whose body makes `next` from `own` and the trip's number, `i`."""
        inputs = {"i": np.array(0), "go": np.array(True), "own": None}
        nodes = [*body, node("Identity", ["go"], ["more"])]
        return node(
            "Loop", ["three", "yes", first], ["t"], body=graph(inputs, nodes, {"more": np.array(True), "next": None})
        )

    for sizes in ([], ["one"], ["two"], ["parts"]):
        for keep in (1,) if sizes == ["two"] else (0, 1):
            yield run(split(*sizes, axis=-1, keepdims=keep), node("SequenceAt", ["s", "last"], ["y"]))
    for axis, new_axis in [(0, 0), (1, 0), (-1, 1), (1, 1)]:
        yield run(split(axis=1), joined("s", axis, new_axis))
    yield run(split("two", axis=1), node("SequenceLength", ["s"], ["y"]))
    rows = split(keepdims=0)
    for place in ([], ["zero"], ["last"], ["three"]):
        yield run(rows, node("SequenceInsert", ["s", "w", *place], ["t"]), joined("t", 1, 1))
    for place in ([], ["one"]):
        yield run(rows, node("SequenceErase", ["s", *place], ["t"]), node("Identity", ["t"], ["u"]), joined("u"))
    product = graph({"a": floats(5), "b": floats(5)}, [node("Mul", ["a", "b"], ["c"])], {"c": floats(5)})
    yield run(rows, node("SequenceMap", ["s", "w"], ["t"], body=product), joined("t"))
    yield run(rows, node("Optional", ["s"], ["o"]), node("OptionalGetElement", ["o"], ["t"]), joined("t"))

    empty, pair = node("SequenceEmpty", [], ["e"]), node("SequenceConstruct", ["w", "w"], ["p"])
    row = node("SequenceAt", ["s", "i"], ["row"])
    append = node("SequenceInsert", ["own", "row"], ["next"])
    twice = [node("SequenceInsert", ["own", "w"], ["half"]), node("SequenceInsert", ["half", "row"], ["next"])]
    recur = [node("SequenceAt", ["own", "last"], ["old"]), node("Sub", ["w", "old"], ["row"]), append]
    yield run(rows, empty, loop("e", row, append), joined("t", 1, 1))
    yield run(rows, pair, loop("p", row, append), joined("t"))
    yield run(rows, pair, loop("p", row, *twice), joined("t"))
    yield run(rows, loop("s", *recur), joined("t"))
    yield run(split("two", axis=1), empty, loop("e", row, append), joined("t", 1))
    yield run(rows, pair, loop("p", row, node("SequenceInsert", ["own", "row", "zero"], ["next"])), joined("t"))


if __name__ == "__main__":
    cases = [*standard(), *fused(), *transformer(), *quantized(), *blocks(), *decoder(), *boundaries()]
    cases += [*recurrent(), *compressed(), *retired(), *sequences()]
    lines = [json.dumps(one, separators=(",", ":")) + "\n" for one in cases]
    Path(__file__).with_name("cases.jsonl").write_text("".join(lines))
