#!/usr/bin/env python3
"""Measures --weights and --calibrate beside ONNX Runtime's quantizers, and writes the tables of docs/quantization.md.

narrow.py                 # every table
narrow.py speed digits    # only these
"""

from __future__ import annotations

import copy
import logging
import statistics
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import contestants
import numpy as np
import onnx
import onnxruntime
import pages
import peers
from contestants import ROOT, Contestant
from corpus import ZOO
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from report import table
from sklearn.datasets import load_digits, load_sample_images
from sklearn.model_selection import train_test_split

Feed = dict[str, np.ndarray]

WORK = contestants.WORK / "narrow"
PAGE = ROOT / "docs" / "quantization.md"
FORMS = ["f16", "bf16", "int8", "int4"]
SAMPLES = 8  # to calibrate on, and as many others to judge by
ROUNDS = 9
# What ONNX Runtime's 4-bit models call for: `accuracy_level` 4 lets it round the activations to bytes as well.
ACCURACY_LEVELS = [0, 4]


def zoo_case(name: str) -> Any:
    return peers.Case(ZOO / name)


def compiled(case: Any, *flags: object, language: str = "c") -> Contestant:
    return contestants.modelc(case, 1, language, "native", flags=flags)


def answers(model: Contestant, case: Any, feeds: Sequence[Feed]) -> np.ndarray:
    """The first output for each feed. A contestant reads the case's own arrays."""
    results = []
    for feed in feeds:
        for name, value in feed.items():
            case.inputs[name][...] = value
        results.append(np.array(model.outputs()[0]))
    return np.stack(results)


def ort_answers(model: Path, feeds: Sequence[Feed]) -> np.ndarray:
    session = onnxruntime.InferenceSession(model)
    return np.stack([session.run(None, feed)[0] for feed in feeds])


def errors(got: np.ndarray, want: np.ndarray) -> list[str]:
    """The largest error as a share of the largest value, averaged over the feeds, and the relative rms error."""
    largest = statistics.mean(float(abs(a - b).max() / abs(b).max()) for a, b in zip(got, want, strict=True))
    return [f"{largest:.2%}", f"{np.linalg.norm(got - want) / np.linalg.norm(want):.2%}"]


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f}"


def seeded_feeds(case: Any, seed: int) -> list[Feed]:
    """Crops of two photographs for an image model, and common words at random for a text model."""
    random, feeds = np.random.default_rng(seed), []
    for number in range(SAMPLES):
        feed = {name: value.copy() for name, value in case.inputs.items()}
        first = next(iter(feed.values()))
        if first.dtype == np.int64:
            first[0, 1:-1] = random.integers(2000, 6000, first.size - 2)
        else:
            photo, side = load_sample_images().images[number % 2], first.shape[-1]
            top, left = (random.integers(size - side) for size in photo.shape[:2])
            crop = photo[top : top + side, left : left + side] / 255
            first[0] = ((crop - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
        feeds.append(feed)
    return feeds


def saved(feeds: Sequence[Feed], name: str) -> Path:
    for number, feed in enumerate(feeds):
        folder = WORK / name / f"test_data_set_{number}"
        folder.mkdir(parents=True, exist_ok=True)
        for position, value in enumerate(feed.values()):
            np.save(folder / f"input_{position}.npy", value)
    return WORK / name


def ort_int4(case: Any, symmetric: bool, levels: Sequence[int]) -> list[Path]:
    """In blocks of 32, with one file for each accuracy level. It leaves embeddings as floats."""
    quantizer = MatMulNBitsQuantizer(onnx.load(case.model), block_size=32, is_symmetric=symmetric, accuracy_level=1)
    quantizer.process()
    model, paths = quantizer.model.model, [WORK / f"{case.folder.name}-int4-{level}.onnx" for level in levels]
    for level, path in zip(levels, paths, strict=True):
        for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
            if attribute.name == "accuracy_level":
                attribute.i = level
        onnx.save(model, path)
    return paths


def ort_int8(case: Any, feeds: Sequence[Feed]) -> Path:
    """Ranges from the least and greatest value, weights by channel, and only products and what they need."""
    source, path, remaining = WORK / "prepared.onnx", WORK / f"{case.folder.name}-int8.onnx", iter(feeds)
    model = onnx.load(case.model)
    # Scales by channel need opset 13.
    is_old = any(opset.domain == "" and opset.version < 13 for opset in model.opset_import)
    onnx.save(onnx.version_converter.convert_version(model, 13) if is_old else model, source)
    reader = SimpleNamespace(get_next=lambda: next(remaining, None))
    quantization.quantize_static(
        source, path, reader, per_channel=True, op_types_to_quantize=["Conv", "Gemm", "MatMul"]
    )
    return path


def accuracy() -> str:
    rows = []
    for name in ["resnet18", "minilm"]:
        case = zoo_case(name)
        known, unseen = seeded_feeds(case, 0), seeded_feeds(case, 1)
        want, whole = ort_answers(case.model, unseen), case.model.stat().st_size
        rows.append([f"`{name}`", "the model's file", megabytes(whole), "", ""])
        options: dict[str, tuple[str, ...]] = {f"`--weights {form}`": ("--weights", form) for form in FORMS}
        options["`--precision int8`"] = ("--precision", "int8")
        calibrate = ("--calibrate", str(saved(known, name)))
        calibrated = {"`--calibrate`": calibrate, "`--calibrate --max-error 100%`": (*calibrate, "--max-error", "100%")}
        for label, flags in (options | calibrated).items():
            model = compiled(case, *flags)
            rows.append(["", label, megabytes(model.facts["data_bytes"]), *errors(answers(model, case, unseen), want)])
            if flags[1] == "int4" and any(node.op_type == "MatMul" for node in onnx.load(case.model).graph.node):
                rival, title = ort_int4(case, False, [0])[0], "ONNX Runtime's `MatMulNBitsQuantizer`"
            elif flags[0] == "--precision" and name == "minilm":
                rival, title = zoo_case("minilm-int8").model, "ONNX Runtime on `minilm-int8`, quantized dynamically"
            elif "--max-error" in flags:
                rival, title = ort_int8(case, known), "ONNX Runtime's `quantize_static`"
            else:
                continue
            rows.append(["", title, megabytes(rival.stat().st_size), *errors(ort_answers(rival, unseen), want)])
    return table(["model", "stored by", "MB", "largest error", "rms error"], rows)


def digits() -> str:
    """On the images that the fixture was not trained on, with ranges from 100 that it was."""
    data = load_digits()
    pixels = (data.images[:, np.newaxis, np.newaxis] / 16).astype(np.float32)
    known, unseen, _, labels = train_test_split(
        pixels, data.target, test_size=0.25, stratify=data.target, random_state=0
    )
    folder = ROOT / "fixtures" / "digits"
    inputs, outputs = {"image": unseen[0].copy()}, {"probabilities": np.zeros((1, 10), np.float32)}
    case = SimpleNamespace(folder=folder, model=folder / "net.json", inputs=inputs, outputs=outputs)
    options: dict[str, Sequence[object]] = {"f32": (), **{f"`--weights {form}`": ("--weights", form) for form in FORMS}}
    options["`--calibrate`"] = ("--calibrate", str(saved([{"image": image} for image in known[:100]], "digits")))
    rows = []
    for label, flags in options.items():
        model = compiled(case, *flags)
        right = int((answers(model, case, [{"image": image} for image in unseen])[:, 0].argmax(1) == labels).sum())
        rows.append([label, f"{model.facts['data_bytes']:,}", f"{right} of {len(labels)} ({right / len(labels):.1%})"])
    return table(["stored by", "constant bytes", "right"], rows)


def timed(title: str, models: dict[str, Contestant]) -> list[list[str]]:
    """They take turns, and the first is what the others are compared with."""
    times: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(ROUNDS):
        for name, model in models.items():
            first_run = model.seconds(1)
            times[name].append(min([first_run, *(model.seconds(1) for _ in range(2) if first_run < 0.1)]))
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    first = next(iter(times.values()))
    ratios = {name: statistics.median(np.divide(first, seconds)) for name, seconds in times.items()}
    rows = [["", name, f"{seconds * 1e3:.1f}", f"{ratios[name]:.2f}x"] for name, seconds in medians.items()]
    rows[0][0] = title
    return rows


def speed() -> str:
    def by_form(case: Any, forms: Sequence[str], *flags: str) -> dict[str, Contestant]:
        return {"f32": compiled(case, *flags)} | {
            f"`--weights {form}`": compiled(case, "--weights", form, *flags) for form in forms
        }

    one_token = zoo_case("distilgpt2")
    for arrays in (one_token.inputs, one_token.outputs):
        arrays.update({name: value[:, :1].copy() for name, value in arrays.items()})
    # A flag gives these builds other paths than those for 32 tokens have.
    rows = timed("`distilgpt2`, one token", by_form(one_token, ["f16", "int8", "int4"], "--name=net"))

    step, models = zoo_case("smollm2-step"), {}
    for level, path in zip(ACCURACY_LEVELS, ort_int4(step, True, ACCURACY_LEVELS), strict=True):
        quantized = copy.copy(step)
        quantized.model, quantized.pinned = path, path.__fspath__
        models[f"ONNX Runtime's 4-bit model, `accuracy_level` {level}"] = contestants.ort(quantized, 1)
    models["that model through modelc"] = compiled(quantized)
    models["`--weights int4`"] = compiled(step, "--weights", "int4")
    models["`--weights int4 --precision int8`"] = compiled(step, "--weights", "int4", "--precision", "int8")
    rows += timed("`smollm2-step`, one token after 24", models)

    bytes_too, rivals_case = ("--precision", "int8"), zoo_case("minilm-int8")  # a contestant reads its case's arrays
    for name in ["minilm", "distilgpt2", "whisper-tiny-encoder", "resnet18"]:
        case = zoo_case(name)
        models = by_form(case, [] if name == "distilgpt2" else ["f16", "int8"])
        if name != "resnet18":
            models["`--precision int8`"] = compiled(case, *bytes_too)
        if name == "minilm":
            models["`--precision int8`, Rust"] = compiled(case, *bytes_too, language="rust")
            models["ONNX Runtime on `minilm-int8`"] = contestants.ort(rivals_case, 1)
            models["OpenVINO on `minilm-int8`"] = contestants.runtime(rivals_case, 1, "openvino")
        rows += timed(f"`{name}`", models)
    setting = f"One thread of {pages.cpu()}, in C unless it says Rust, against ONNX Runtime {version('onnxruntime')}."
    return f"{setting}\n\n{table(['model', 'weights', 'ms', 'speed'], rows)}"


def main() -> None:
    logging.disable(logging.WARNING)
    WORK.mkdir(parents=True, exist_ok=True)
    pages.measure(PAGE, {"accuracy": accuracy, "digits": digits, "speed": speed})


if __name__ == "__main__":
    main()
