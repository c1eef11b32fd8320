"""Compares published text-to-speech models, as modelc's C, with ONNX Runtime.

pip install numpy onnx onnxruntime huggingface_hub    # and espeak-ng
python3 suites/voice_answers.py [NAME...]             # all, or those whose names hold a NAME. MODELC names the command
"""

import ctypes
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

PIPER, KOKORO = "rhasspy/piper-voices", "onnx-community/Kokoro-82M-v1.0-ONNX"
TEXTS = [
    "Hi",
    "Thank you very much",
    "The weather is very nice today, so we walk to the city",
    "The quick brown fox jumps over the lazy dog, while the old clock on the wall keeps counting every second",
]
# Of the largest sample, as in `modelc check`.
TOLERANCE = 1e-3
# Kokoro's spectrum of its harmonic source, as sizes and then phases.
SOURCE = "/decoder/decoder/generator/Concat_3_output_0"
# The source is the sine of a phase in the tens of thousands, where the last bit of an f32 is 0.002 to 0.008.
PHASE_TOLERANCE = 1e-2
# A few steps of a byte.
LSTM_TOLERANCE = 5e-2
DRAWS = 40

Feed = dict[str, np.ndarray]
# Each is what was compared, and whether it agrees.
Verdicts = Iterator[tuple[str, bool]]


@dataclass
class Voice:
    name: str
    repository: str
    file: str

    @property
    def is_piper(self) -> bool:
        return self.repository == PIPER

    @property
    def rate(self) -> int:
        return 22050 if self.is_piper else 24000

    @property
    def model(self) -> str:
        return str(hf_hub_download(self.repository, self.file))

    def flags(self, seconds: int) -> list[str]:
        if self.is_piper:
            return ["--shape=input=1x1..512", f"--bound=/Range_output_0={math.ceil(seconds * self.rate / 256)}"]
        return ["--shape=input_ids=1x1..512", f"--bound=/encoder/Range_output_0={seconds * self.rate // 600}"]

    @cached_property
    def settings(self) -> Any:
        path = hf_hub_download(self.repository, f"{self.file}.json" if self.is_piper else "tokenizer.json")
        return json.loads(Path(path).read_text(encoding="utf-8"))

    def feed(self, text: str, noise: Sequence[float] = (0, 0)) -> Feed:
        spoken = subprocess.run(["espeak-ng", "-q", "--ipa", "-ven-us", text], capture_output=True, check=True)
        phonemes = ", ".join(spoken.stdout.decode().strip().splitlines()) + "."
        if self.is_piper:
            known = self.settings["phoneme_id_map"]
            ids = [number for letter in f"^{phonemes}" for number in known[letter] + known["_"]] + known["$"]
            scales = np.array([noise[0], 1, noise[1]], np.float32)
            return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        ids = [self.settings["model"]["vocab"][letter] for letter in f"${phonemes}$"]
        style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
        return {"input_ids": np.array([ids]), "style": style, "speed": np.ones(1, np.float32)}


VOICES = [
    Voice("piper-ljspeech-medium", PIPER, "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    Voice("piper-john-medium", PIPER, "en/en_US/john/medium/en_US-john-medium.onnx"),
    Voice("piper-cori-high", PIPER, "en/en_GB/cori/high/en_GB-cori-high.onnx"),
    Voice("kokoro-f32", KOKORO, "onnx/model.onnx"),
    Voice("kokoro-quantized", KOKORO, "onnx/model_quantized.onnx"),
]


def build(voice: Voice, folder: Path, *flags: str, seconds: int = 10) -> None:
    modelc = [os.environ.get("MODELC", "modelc"), "build", voice.model, "-q", "--target=native", "--embed=file"]
    subprocess.run(
        [*modelc, "-o", "net.c", "--report=report.json", *voice.flags(seconds), *flags], cwd=folder, check=True
    )
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "net.c", "-o", "net.so", "-lm", "-pthread"], cwd=folder, check=True
    )


class Compiled:
    """What `build` left in a folder."""

    def __init__(self, folder: Path) -> None:
        self.report = json.loads((folder / "report.json").read_text())
        self.library, self.memory = ctypes.CDLL(str(folder / "net.so")), np.empty(self.report["arena_bytes"], np.uint8)
        self.arena = ctypes.c_void_p(self.memory.ctypes.data)
        self.outputs = [np.zeros(output["shape"], np.float32) for output in self.report["outputs"]]
        self.call("init", ctypes.c_size_t(self.memory.size))

    def call(self, function: str, *arguments: Any) -> None:
        if status := self.library[f"net_{function}"](self.arena, *arguments):
            raise RuntimeError(f"net_{function} gives status {status}")

    def run(self, feed: Feed) -> list[np.ndarray]:
        name, ids = next(iter(feed.items()))
        self.call("set_dim", f"{name}:1".encode(), ctypes.c_size_t(ids.shape[1]))
        ports = [list(feed.values()), self.outputs]
        self.call("invoke", *[(ctypes.c_void_p * len(own))(*[x.ctypes.data for x in own]) for own in ports])
        results = []
        for number, room in enumerate(self.outputs):
            shape = [self.library.net_output_size(self.arena, number, axis) for axis in range(room.ndim)]
            results.append(room.ravel()[: np.prod(shape)].reshape(shape).copy())
        return results


def session(model: str | bytes, exact: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    # Without VNNI, its quicker products of bytes saturate.
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(model, options)


def close(what: str, pairs: list[tuple[np.ndarray, np.ndarray]], tolerance: float = TOLERANCE) -> tuple[str, bool]:
    errors = [abs(got - want).max() / abs(want).max() if got.shape == want.shape else np.inf for got, want in pairs]
    return f"{what}: off by {np.max(errors):.1e} of the largest value", bool(np.max(errors) < tolerance)


def levels(sound: np.ndarray) -> np.ndarray:
    """In decibels, for each of eight octaves."""
    power = abs(np.fft.rfft(sound.ravel())) ** 2 / sound.size**2
    edges = len(power) >> np.arange(8, -1, -1)
    return 10 * np.log10(np.add.reduceat(power, edges[:-1]))


def piper(voice: Voice, folder: Path) -> Verdicts:
    build(voice, folder)
    own, peer = Compiled(folder), session(voice.model)
    for feed in map(voice.feed, TEXTS):
        yield close(f"{feed['input'].size} ids without noise", [(own.run(feed)[0], peer.run(None, feed)[0])])
    feed = voice.feed(TEXTS[1], [voice.settings["inference"][key] for key in ("noise_scale", "noise_w")])
    onnxruntime.set_seed(1)
    peer = session(voice.model)
    sounds = [[run(feed)[0] for _ in range(DRAWS)] for run in (own.run, lambda feed: peer.run(None, feed))]
    got, want = (np.array([[sound.size, *levels(sound)] for sound in own]) for own in sounds)
    # Two sets of draws from one distribution pass each of these but once in some thousands.
    distance = abs(got.mean(0) - want.mean(0)) / np.sqrt((got.var(0, ddof=1) + want.var(0, ddof=1)) / DRAWS)
    yield f"mean length and levels with noise: within {distance.max():.1f} standard errors", bool(distance.max() < 4)
    ratios = got.std(0) / want.std(0)
    yield f"their spreads: {ratios.min():.2f} to {ratios.max():.2f} times", bool(abs(np.log2(ratios)).max() < 1)


def cut_open(model: Any, names: list[str]) -> bytes:
    """The model with each of these tensors as an output, and with an input in its place for the nodes that read it."""
    for node in model.graph.node:
        node.input[:] = [f"given {name}" if name in names else name for name in node.input]
    for name in names:
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"given {name}", onnx.TensorProto.FLOAT, None))
        model.graph.output.append(onnx.ValueInfoProto(name=name))
    return bytes(model.SerializeToString())


def kokoro(voice: Voice, folder: Path) -> Verdicts:
    """Where a last bit decides a byte or a whole turn of a phase, ONNX Runtime goes on from modelc's tensor."""
    model = onnx.load(voice.model)
    rounded = [node.input[0] for node in model.graph.node if node.op_type.startswith("DynamicQuantize")]
    # These round their state at each step, where nothing can be cut.
    recurrent = [node.output[0] for node in model.graph.node if node.op_type == "DynamicQuantizeLSTM"]
    cuts = list(dict.fromkeys([SOURCE, *rounded, *recurrent]))
    # Each cut is an output at its bound, so many of them get a short one.
    build(voice, folder, *[f"--output={name}" for name in ["waveform", *cuts]], seconds=4 if rounded else 10)
    own, peer = Compiled(folder), session(cut_open(model, cuts), exact=True)
    for feed in map(voice.feed, TEXTS[: 3 if rounded else 4]):
        sound, *tensors = own.run(feed)
        got = dict(zip(cuts, tensors, strict=True))
        peer_sound, *tensors = peer.run(None, feed | {f"given {name}": x for name, x in got.items()})
        want = dict(zip(cuts, tensors, strict=True))
        yield close(f"{feed['input_ids'].size} ids, {sound.size} samples", [(sound, peer_sound)])
        spectra = [x[0, :11] * np.exp(1j * x[0, 11:]) for x in (got.pop(SOURCE), want[SOURCE])]
        yield close("its source", [(spectra[0], spectra[1])], PHASE_TOLERANCE)
        if rounded:
            yield close("its LSTMs", [(got.pop(name), want[name]) for name in recurrent], LSTM_TOLERANCE)
            yield close(f"the {len(got)} tensors that it rounds", [(got[name], want[name]) for name in got])


def main() -> None:
    failures = 0
    for voice in VOICES:
        if any(name in voice.name for name in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                for what, agrees in (piper if voice.is_piper else kokoro)(voice, Path(folder)):
                    print("agrees " if agrees else "DIFFERS", voice.name, what, flush=True)
                    failures += not agrees
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
