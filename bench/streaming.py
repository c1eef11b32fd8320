#!/usr/bin/env python3
"""Measures streaming models, and writes the table of docs/streaming.md.

Each contestant gets the same signal from Python, and its whole answer is checked against ONNX Runtime's run over the
whole signal.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import pages
import signal_models
import tract
from contestants import ROOT, WORK
from report import table
from sizes import Net, error, race, session

PAGE = ROOT / "docs" / "streaming.md"
STEPS, LENGTH, RATE = 64, 16384, 48000
# Each call takes the signal once more. The first starts from fresh state.
Contestant = Callable[[], np.ndarray]


def whole_signal(model: Path, x: np.ndarray) -> Contestant:
    net = Net(f"{model.parent.name}-whole", model, [f"--dim=S={LENGTH}"])
    return lambda: net([x], {})


def streamed(model: Path, x: np.ndarray) -> Contestant:
    net, y = Net(f"{model.parent.name}-stream", model, [f"--stream=x:2={STEPS}"]), np.zeros(LENGTH, np.float32)
    blocks = [[ctypes.c_void_p(one.ctypes.data + 4 * first) for one in (x, y)] for first in range(0, LENGTH, STEPS)]
    run = net.library.net_run

    def take() -> np.ndarray:
        for block, result in blocks:
            run(net.arena, block, result)
        return y

    return take


def pulsed(model: Path, x: np.ndarray) -> Contestant:
    typed = tract.onnx().load(model).into_model()
    typed.transform(tract.Pulse(str(STEPS), symbol="S"))
    if delay := int(typed.property("pulse.delay").to_numpy()[0]):
        raise ValueError(f"tract delays this causal model by {delay} steps")
    state = typed.into_runnable().spawn_state()
    blocks = [[tract.Tensor.from_numpy(np.ascontiguousarray(block))] for block in np.split(x, LENGTH // STEPS, 2)]
    return lambda: np.concatenate([state.run(block)[0].to_numpy() for block in blocks], 2).ravel()


def with_caches(model: Path, x: np.ndarray) -> Contestant:
    """Two sets of caches take turns, and all buffers are bound beforehand."""
    runtime = session(model.with_name("cached.onnx"))
    block, result, y = np.zeros((1, 1, STEPS), np.float32), np.zeros((1, 1, STEPS), np.float32), np.zeros(LENGTH)
    shared = onnxruntime.OrtValue.ortvalue_from_numpy
    caches = [[shared(np.zeros(old.shape, np.float32)) for old in runtime.get_inputs()[1:]] for _ in range(2)]
    bindings = [runtime.io_binding(), runtime.io_binding()]
    for turn, binding in enumerate(bindings):
        for port, value in zip(runtime.get_inputs(), [shared(block), *caches[turn]], strict=True):
            binding.bind_ortvalue_input(port.name, value)
        for port, value in zip(runtime.get_outputs(), [shared(result), *caches[1 - turn]], strict=True):
            binding.bind_ortvalue_output(port.name, value)

    def take() -> np.ndarray:
        for turn, first in enumerate(range(0, LENGTH, STEPS)):
            block[:] = x[..., first : first + STEPS]
            runtime.run_with_iobinding(bindings[turn % len(caches)])
            y[first : first + STEPS] = result
        return y

    return take


def contestants(name: str) -> list[Contestant]:
    folder = WORK / "streaming" / name
    folder.mkdir(parents=True, exist_ok=True)
    signal_models.export(name, folder, STEPS)
    model, x = folder / "whole.onnx", np.random.default_rng(0).uniform(-1, 1, (1, 1, LENGTH)).astype(np.float32)
    rivals = [make(model, x) for make in (streamed, whole_signal, pulsed, with_caches)]
    want = session(model).run(None, {"x": x})[0]
    for rival in rivals:
        error(rival(), want)
    return rivals


def speed() -> str:
    rows = []
    for name in signal_models.NETWORKS:
        own, whole, *peers = (milliseconds * 1e3 * STEPS / LENGTH for milliseconds in race(contestants(name)))
        factor = own * 1e-6 * RATE / STEPS
        ratios = [f"{peer:.0f} ({peer / own:.1f}x)" for peer in peers]
        rows.append([name, f"{own:.1f}", f"{factor:.3f}", f"{whole:.1f}", f"{own / whole:.2f}", *ratios])
    head = ["model", "stream, µs", "real-time factor at 48 kHz", "whole signal, µs", "stream over whole"]
    versions = f"tract {version('tract')} and ONNX Runtime {version('onnxruntime')}"
    return (
        table([*head, "tract, pulsed, µs", "ONNX Runtime with caches, µs"], rows)
        + f"\n\nOne thread of {pages.cpu()}, in C, against {versions}."
    )


if __name__ == "__main__":
    pages.measure(PAGE, {"speed": speed})
