"""Writes cases.jsonl: small TFLite models, each with the answers of TensorFlow Lite Micro to consecutive calls.

LiteRT answers for what Micro lacks, and its float kernels where Micro is not right. Needs tflite-micro and ai-edge-litert.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import audio
import audit
import builtin
import custom
import litert_only
import numpy as np
import ranged
import rescaling
import stateful
from cases import F32, I8, RANDOM, Case, constant, values
from models import Array, Graph, Node, Tensor, run_litert, run_micro, serialize
from real import run_real

FAMILIES: list[Callable[[], Iterator[Case]]] = [
    builtin.layers,
    builtin.activations,
    builtin.arithmetic,
    builtin.reductions,
    builtin.movement,
    builtin.special,
    stateful.recurrent,
    stateful.float_lstms,
    stateful.control,
    stateful.variables_in_control,
    audio.transforms,
    audio.spectra,
    audio.streams,
    audio.front_ends,
    custom.detectors,
    custom.buffers,
    custom.compressed,
    custom.sparse,
    audit.every_type,
    rescaling.different_scales,
    litert_only.elementwise,
    litert_only.spectra,
    litert_only.indexing,
    litert_only.layers,
    litert_only.recurrent,
    litert_only.tensor_lists,
    litert_only.stablehlo,
    litert_only.mediapipe,
    ranged.open_sizes,
]


def answer(case: Case, calls: list[list[Array]]) -> list[list[Array]]:
    if case.is_real:
        return run_real(case.graphs, calls)
    if case.litert:
        return run_litert(serialize(case.graphs), calls, case.resolver)
    return run_micro(serialize(case.graphs), calls, len(case.graphs[0].outputs))


def record(case: Case) -> dict[str, Any]:
    """Each input and output is the bytes of all calls, in hexadecimal."""
    main, feed = case.graphs[0], case.feed or (lambda tensor: values(tensor, case.least))
    resized = [[replace(t, shape=shape) for t, shape in zip(main.inputs, call, strict=True)] for call in case.shapes]
    calls = [list(map(feed, inputs)) for inputs in resized or [main.inputs] * case.calls]
    if case.infers_shapes:
        for tensor, value in zip(main.outputs, answer(replace(case, litert=True), calls)[0], strict=True):
            tensor.shape = list(value.shape)
    ports = {"inputs": list(zip(*calls, strict=True)), "outputs": list(zip(*answer(case, calls), strict=True))}
    entry: dict[str, Any] = {
        "name": case.name,
        "source": "real numbers" if case.is_real else "LiteRT" if case.litert else "Micro",
        "calls": case.calls,
        "model": serialize(case.graphs).hex(),
        **{side: [b"".join(value.tobytes() for value in port).hex() for port in ports[side]] for side in ports},
    }
    if any(tensor.open_axes for tensor in main.inputs + main.outputs):
        entry["ranges"] = case.ranges
        entry["shapes"] = {side: [[value.shape for value in port] for port in ports[side]] for side in ports}
    return entry


def with_signatures(*names: str) -> bytes:
    """Signature n adds 10^n times its input to a variable that all share. Only the first gives it its first value."""
    handle = Tensor("resource", [])
    named = Node("VAR_HANDLE", [], [handle], "VarHandle", {"container": "", "sharedName": "total"})
    graphs = []
    for n, name in enumerate(names):
        x, term, old, new = (Tensor(F32, [1]) for _ in range(4))
        nodes = [named, Node("MUL", [x, constant([10**n], F32)], [term], "Mul"), Node("READ_VARIABLE", [handle], [old])]
        nodes += [Node("ADD", [old, term], [new], "Add"), Node("ASSIGN_VARIABLE", [handle, new], [])]
        graphs.append(Graph([x], nodes, [new], name))
    graphs[0].nodes.insert(0, Node("CALL_ONCE", [], [], "CallOnce", {"initSubgraphIndex": len(names)}))
    return serialize([*graphs, Graph([], [named, Node("ASSIGN_VARIABLE", [handle, constant([5], F32)], [])], [])])


def cases() -> Iterator[Case]:
    for family in FAMILIES:
        # A change to one family leaves the others as they are.
        RANDOM.bit_generator.state = np.random.default_rng(list(family.__name__.encode())).bit_generator.state
        yield from family()


def main() -> None:
    folder = Path(__file__).parent
    (folder / "cases.jsonl").write_text("".join(json.dumps(record(case)) + "\n" for case in cases()))
    x, y = Tensor(I8, [3], [0.5], -3), Tensor(I8, [3], [0.25], 7)
    gains = Tensor(I8, [1, 3], [1, 2, 4], axis=1, data=np.ones(3, I8))
    shift = Node("Shift", [x, gains], [y], fields={"bytes": bytes([7, 0, 255])})
    (folder / "custom.tflite").write_bytes(serialize([Graph([x], [shift], [y])]))
    (folder / "signatures.tflite").write_bytes(with_signatures("train", "serving_default", "restore"))
    (folder / "no_default.tflite").write_bytes(with_signatures("encode", "decode"))
    a, b, y = (Tensor(F32, [1], open_axes=(0,)) for _ in range(3))
    joined = Node("CONCATENATION", [a, b], [y], "Concatenation")
    (folder / "lists.tflite").write_bytes(serialize([Graph([a, b], [joined], [y])]))


if __name__ == "__main__":
    main()
