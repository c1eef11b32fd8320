#!/usr/bin/env python3
"""Measures models with dynamic shapes, and writes the tables of docs/run-time-sizes.md.

sizes.py                    # every table
sizes.py lengths images     # only these

Every answer is checked against ONNX Runtime's, or in `ranges` against the pinned build's.
"""

from __future__ import annotations

import ctypes
import json
import logging
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import contestants
import narrow
import numpy as np
import onnx
import onnxruntime
import pages
from compare import TOLERANCE
from contestants import MODELC, ROOT, run, words
from corpus import ZOO
from onnxruntime import quantization
from report import table

WORK = contestants.WORK / "sizes"
PAGE = ROOT / "docs" / "run-time-sizes.md"
ROUNDS = 9
PROMPT, GENERATED = 24, 64
CACHE = ["--dim=seq=1..64", "--dim=past=0..2047", "--dim=total=1..2048", "--state=past_key_values.*=present.*"]


class Net:
    """A model's generated C, with room for its first output."""

    def __init__(self, name: str, model: Path, flags: Sequence[str]) -> None:
        folder = WORK / name
        folder.mkdir(parents=True, exist_ok=True)
        source, report = folder / "net.c", folder / "report.json"
        run(MODELC, "build", model, "-o", source, "--report", report, "--target=native", "--embed=file", *flags)
        run("gcc", "-O2", "-shared", "-fPIC", source, "-o", folder / "net.so", "-lm")
        figures = json.loads(report.read_text())
        self.library, self.memory = ctypes.CDLL(str(folder / "net.so")), np.empty(figures["arena_bytes"], np.uint8)
        self.arena = ctypes.c_void_p(self.memory.ctypes.data)
        self.data_bytes: int = figures["data_bytes"]
        self.output = np.zeros(figures["outputs"][0]["shape"], np.float32).ravel()
        self.call("init", ctypes.c_size_t(self.memory.size))

    def call(self, function: str, *arguments: Any) -> None:
        if status := self.library[f"net_{function}"](self.arena, *arguments):
            raise RuntimeError(f"net_{function} gives status {status}")

    def __call__(self, inputs: Sequence[np.ndarray], dims: dict[str, int]) -> np.ndarray:
        for name, size in dims.items():
            self.call("set_dim", name.encode(), ctypes.c_size_t(size))
        self.call("invoke", words(inputs), words([self.output]))
        return self.output


def nets(model: Path, builds: dict[Any, list[str]]) -> dict[Any, Net]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {key: pool.submit(Net, f"{model.parent.name}-{key}", model, flags) for key, flags in builds.items()}
    return {key: future.result() for key, future in started.items()}


def session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # modelc drops subnormal weights, which would slow only its rival, severalfold on Intel's processors.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(model, options)


def error(got: np.ndarray, want: np.ndarray) -> str:
    share = abs(got[: want.size] - want.ravel()).max() / abs(want).max()
    if not share < TOLERANCE:
        raise ValueError(f"wrong by {share:.1e} of the largest output, at {want.shape}")
    return f"{share:.0e}"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(rivals: Sequence[Callable[[], object]], rounds: int = ROUNDS) -> list[float]:
    """The median milliseconds of each, taking turns."""
    times = [[min(seconds(rival) for _ in range(2)) for rival in rivals] for _ in range(rounds)]
    return [statistics.median(own) * 1e3 for own in zip(*times, strict=True)]


def lengths() -> str:
    model, rows, tokens = ZOO / "minilm" / "model.onnx", [], [1, 2, 17, 128, 512]
    built = nets(model, {size: [f"--dim=sequence_length={size}"] for size in ["1..512", *tokens]})
    rival = session(model)
    for size in tokens:
        ids = np.random.default_rng(size).integers(2000, 6000, (1, size))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        ranged = partial(built["1..512"], list(feed.values()), {"sequence_length": size})
        theirs = partial(rival.run, None, feed)
        own, pinned, ort = race([ranged, partial(built[size], list(feed.values()), {}), theirs])
        ratios = [f"{own / pinned - 1:+.0%}", f"{ort / own:.2f}x", error(ranged(), theirs()[0])]
        rows.append([str(size), f"{own:.1f}", f"{pinned:.1f}", f"{ort:.1f}", *ratios])
    head = ["tokens", "`1..512`, ms", "pinned, ms", "ONNX Runtime, ms", "over pinned", "speed", "largest error"]
    return table(head, rows)


def images() -> str:
    case, rows = narrow.zoo_case("ocr-det"), []
    net, rival = Net("ocr-det", case.model, ["--shape=x=1x3x32..960x32..960"]), session(case.model)
    for height, width in [(32, 32), (96, 320), (480, 224), (640, 640), (960, 960)]:
        image = np.ascontiguousarray(np.tile(case.inputs["x"], (2, 2))[..., :height, :width])
        ranged, theirs = partial(net, [image], {"x:2": height, "x:3": width}), partial(rival.run, None, {"x": image})
        own, ort = race([ranged, theirs], 3)
        rows.append(
            [f"{height} x {width}", f"{own:.1f}", f"{ort:.1f}", f"{ort / own:.2f}x", error(ranged(), theirs()[0])]
        )
    return table(["image", "`32..960`, ms", "ONNX Runtime, ms", "speed", "largest error"], rows)


def integer_mobilenet() -> Path:
    """The zoo's MobileNetV2 in ONNX Runtime's QDQ form, with its height and width left open."""
    case, path = narrow.zoo_case("mobilenetv2"), WORK / "mobilenetv2-int8" / "model.onnx"
    model, feeds = onnx.load(case.model), iter(narrow.seeded_feeds(case, 0))
    for axis, name in [(2, "height"), (3, "width")]:
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    path.parent.mkdir(parents=True, exist_ok=True)
    quantization.quantize_static(model, path, SimpleNamespace(get_next=lambda: next(feeds, None)), per_channel=True)
    return path


def ranges() -> str:
    """Each model at the size of its test data, against a build that is pinned to it."""
    rows = []
    for name, title, sizes in [
        ("ocr-det", "`ocr-det`", "32..960"),
        ("mobilenetv2", "`mobilenetv2` in int8", "32..448"),
    ]:
        case = narrow.zoo_case(name)
        [(port, image)] = case.inputs.items()
        side, model = image.shape[-1], case.model if name == "ocr-det" else integer_mobilenet()
        built = nets(model, {size: [f"--shape={port}=1x3x{size}x{size}"] for size in (sizes, side)})
        ranged = partial(built[sizes], [image], {f"{port}:2": side, f"{port}:3": side})
        pinned = partial(built[side], [image], {})
        own, fixed = race([ranged, pinned])
        figures = [f"{own:.1f}", f"{fixed:.1f}", f"{fixed / own:.2f}x", error(ranged(), pinned())]
        rows.append([title, f"`{sizes}`", f"{side} x {side}", *figures])
    return table(["model", "range", "image", "ranged, ms", "pinned, ms", "speed", "largest difference"], rows)


Step = Callable[[list[int], int], int]  # from new tokens and the number of those before them to the next


def step_inputs(tokens: list[int], past: int) -> dict[str, np.ndarray]:
    total = past + len(tokens)
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(past, total)[None],
    }


def own_step(net: Net) -> Step:
    vocabulary = net.library.net_output_dim(0, 2)

    def step(tokens: list[int], past: int) -> int:
        if past == 0:
            net.call("reset")
        logits = net(list(step_inputs(tokens, past).values()), {"seq": len(tokens), "total": past + len(tokens)})
        return int(logits[(len(tokens) - 1) * vocabulary :][:vocabulary].argmax())

    return step


def ort_step(model: Path) -> Step:
    """The cache goes round as ONNX Runtime's own values, so Python copies none of it."""
    rival, value, cache = session(model), onnxruntime.OrtValue.ortvalue_from_numpy, {}
    empty = {x.name: np.zeros((*x.shape[:2], 0, x.shape[3]), np.float32) for x in rival.get_inputs()[3:]}

    def step(tokens: list[int], past: int) -> int:
        cache.update({name: value(x) for name, x in (step_inputs(tokens, past) | ({} if past else empty)).items()})
        logits, *present = rival.run_with_ort_values(None, cache)
        cache.update(zip(empty, present, strict=True))
        return int(logits.numpy()[0, -1].argmax())

    return step


def generate(steps: dict[str, Step]) -> tuple[dict[str, list[int]], dict[str, float]]:
    """Each one's tokens, and its median tokens a second. They take turns of eight tokens."""
    prompt = np.random.default_rng(0).integers(256, 20000, PROMPT).tolist()
    tokens = {name: [step(prompt, 0)] for name, step in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for first in range(0, GENERATED, 8):
        for name, step in steps.items():
            for past in range(PROMPT + first, PROMPT + first + 8):
                start = time.perf_counter()
                tokens[name].append(step(tokens[name][-1:], past))
                times[name].append(time.perf_counter() - start)
    return tokens, {name: 1 / statistics.median(own) for name, own in times.items()}


def text() -> str:
    case = narrow.zoo_case("smollm2-step")
    built = nets(case.model, {"f32": CACHE, "int4": [*CACHE, "--weights=int4"]})
    narrow.WORK.mkdir(parents=True, exist_ok=True)
    levels = zip(narrow.ACCURACY_LEVELS, narrow.ort_int4(case, True, narrow.ACCURACY_LEVELS), strict=True)
    groups = {
        "f32": {"modelc": own_step(built["f32"]), "ONNX Runtime": ort_step(case.model)},
        "4 bits": {"modelc, `--weights int4`": own_step(built["int4"])}
        | {f"ONNX Runtime, `accuracy_level` {level}": ort_step(path) for level, path in levels},
    }
    rows = []
    for weights, steps in groups.items():
        tokens, speeds = generate(steps)
        if weights == "f32" and tokens["modelc"] != tokens["ONNX Runtime"]:
            raise ValueError(f"the tokens differ: {tokens}")
        own = next(iter(speeds.values()))
        rows += [[weights, name, f"{speed:.1f}", f"{own / speed:.2f}x"] for name, speed in speeds.items()]
    return table(["weights", "runtime", "tokens a second", "modelc's speed"], rows)


def with_setting(part: Callable[[], str]) -> str:
    return f"{part()}\n\nOne thread of {pages.cpu()}, in C, against ONNX Runtime {version('onnxruntime')}."


def main() -> None:
    logging.disable(logging.WARNING)
    pages.measure(PAGE, {part.__name__: partial(with_setting, part) for part in (lengths, images, ranges, text)})


if __name__ == "__main__":
    main()
