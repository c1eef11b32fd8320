"""Writes cases.jsonl: small TFLite models, each with the answers of TensorFlow Lite Micro to consecutive calls.

LiteRT answers for what Micro lacks: u8, hybrid weights and a few operators. Needs tflite-micro and ai-edge-litert.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import audio
import audit
import builtin
import custom
import numpy as np
import stateful
from cases import I8, RANDOM, Case, values
from models import Graph, Node, Tensor, run_litert, run_micro, serialize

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
]


def record(case: Case) -> dict[str, Any]:
    """Each input and output is the bytes of all calls, in hexadecimal."""
    main, feed = case.graphs[0], case.feed or (lambda tensor: values(tensor, case.least))
    calls = [[feed(tensor) for tensor in main.inputs] for _ in range(case.calls)]
    if case.infers_shapes:
        for tensor, value in zip(main.outputs, run_litert(serialize(case.graphs), calls)[0], strict=True):
            tensor.shape = list(value.shape)
    model = serialize(case.graphs)
    answers = run_litert(model, calls) if case.litert else run_micro(model, calls, len(main.outputs))
    inputs, outputs = ([np.stack(port).tobytes().hex() for port in zip(*all, strict=True)] for all in (calls, answers))
    source = "LiteRT" if case.litert else "Micro"
    return {
        "name": case.name,
        "source": source,
        "calls": case.calls,
        "model": model.hex(),
        "inputs": inputs,
        "outputs": outputs,
    }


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


if __name__ == "__main__":
    main()
