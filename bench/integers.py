#!/usr/bin/env python3
"""Measures integer models, and rewrites the tables of docs/microcontrollers.md and docs/performance.md.

    integers.py boards    # instructions, code and stack on emulated Cortex-M, against CMSIS-NN
    integers.py host      # time on this machine, against LiteRT and ONNX Runtime

With no argument it does both. It needs the zoo's `minilm` and `minilm-int8`, and the packages in requirements.txt.
"""

from __future__ import annotations

import argparse
import importlib
import json
import statistics
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import contestants
import cortex_m
import numpy as np
import pages
import peers
from compare import TURN_SECONDS
from contestants import MODELC, ROOT, WORK, Contestant, run
from corpus import ZOO, baselines, tflite_suite
from report import table

TINY = ["kws", "vww", "resnet8", "anomaly"]
DOCS = ROOT / "docs"


@dataclass
class TfliteCase:
    folder: Path
    model: Path
    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


def tflite_case(name: str) -> TfliteCase:
    folder = tflite_suite() / name
    model = folder / "model.tflite"
    details = litert_interpreter(model)
    inputs, outputs = (
        {port["name"]: np.load(folder / "test_data_set_0" / f"{kind}_{n}.npy") for n, port in enumerate(ports)}
        for kind, ports in (("input", details.get_input_details()), ("output", details.get_output_details()))
    )
    return TfliteCase(folder, model, inputs, outputs)


def litert_interpreter(model: Path) -> Any:
    """XNNPACK is its default."""
    return importlib.import_module("ai_edge_litert.interpreter").Interpreter(str(model), num_threads=1)


def litert(case: TfliteCase) -> Contestant:
    interpreter = litert_interpreter(case.model)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], case.inputs[port["name"]])
    invoke = interpreter._interpreter.Invoke  # without the checks of the Python wrapper
    return contestants.from_callable(invoke, list)


def race(entrants: dict[str, Contestant], rounds: int) -> dict[str, float]:
    """Each one's median time for an inference, over rounds in which they take turns."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, entrant in entrants.items():
            calls = max(1, int(TURN_SECONDS / entrant.seconds(1)))
            times[name].append(entrant.seconds(calls) / calls)
    return {name: statistics.median(samples) for name, samples in times.items()}


def distance(got: Any, want: Any) -> float:
    return float(np.abs(np.asarray(got, np.float64) - want).max())


def host_entrants(name: str, names: list[str]) -> dict[str, Contestant]:
    """modelc's builds, which must be right, and then their rival."""
    if name != "minilm-int8":
        tflite = tflite_case(name)
        ours = {own: contestants.prepare(own, tflite, 1) for own in names}
        for own, entrant in ours.items():
            if any(distance(*pair) for pair in zip(entrant.outputs(), tflite.outputs.values(), strict=True)):
                sys.exit(f"{own} is wrong on {name}")
        return {**ours, "LiteRT": litert(tflite)}
    case, floats = (peers.Case(ZOO / model) for model in (name, "minilm"))
    ours, rival = {own: contestants.prepare(own, case, 1) for own in names}, contestants.ort(case, 1)
    exact = next(iter(floats.outputs.values()))
    # Quantizing at run time amplifies rounding, so the measure is the distance from the float model.
    for own, entrant in ours.items():
        if distance(entrant.outputs()[0], exact) > 1.5 * distance(rival.outputs()[0], exact):
            sys.exit(f"{own} is wrong on {name}")
    return {**ours, "ONNX Runtime": rival}


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms"


def host(models: list[str], names: list[str], rounds: int) -> str:
    rows, leads = [], []
    for model in models:
        *ours, (rival, theirs) = race(host_entrants(model, names), rounds).items()
        cells = [f"{duration(seconds)}, **{theirs / seconds:.2f}x**" for _, seconds in ours]
        rows.append([f"`{model}`", f"{rival} {duration(theirs)}", *cells])
        print(*rows[-1], flush=True)
        leads += [[theirs / seconds for _, seconds in ours]] if rival == "LiteRT" else []
    means = [f"**{statistics.geometric_mean(column):.2f}x**" for column in zip(*leads, strict=True)]
    flags = pages.cpu("flags")
    vectors = f"{'AVX-512' if 'avx512bw' in flags else 'AVX2'} {'with' if 'vnni' in flags else 'without'}"
    setting = (
        f"On {pages.cpu()} ({vectors} VNNI), against LiteRT {version('ai-edge-litert')} with XNNPACK and "
        f"ONNX Runtime {version('onnxruntime')}."
    )
    head = ["model", "rival", *({"c": "C", "rust": "Rust"}.get(name, name) for name in names)]
    return f"{setting}\n\n{table(head, [*rows, ['geometric mean over LiteRT', '', *means]])}"


def on_board(case: TfliteCase, cpu: str, optimize: str) -> dict[str, int]:
    """Built and counted as the baselines were; the stack comes from `modelc bench`."""
    source, options = WORK / f"{case.folder.name}-{cpu}-{optimize}" / "net.c", ["--optimize", optimize]
    contestants.build(case, source, "--no-std", "--target", f"cortex-{cpu}", *options)
    figures: dict[str, int] = cortex_m.measure(cpu, source, case.folder)
    if not figures["exact"]:
        sys.exit(f"{source} is wrong")
    bench = run(MODELC, "bench", case.model, "--board", f"cortex-{cpu}", "--lang", "c", "--json", *options)
    return figures | {"stack_bytes": json.loads(bench)["stack_bytes"]}


def boards() -> str:
    cases, theirs, sections = [tflite_case(name) for name in TINY], baselines(), []
    for cpu, optimize in (("m4", "speed"), ("m55", "speed"), ("m4", "size")):
        rows, leads = [], []
        for case in cases:
            ours, cmsis = on_board(case, cpu, optimize), theirs[case.folder.name]
            count = cmsis[f"cmsis_{cpu}_instructions"]
            leads.append(count / ours["instructions"])
            code = f"{ours['code_bytes']:,}" + (
                f" (CMSIS-NN {cmsis['cmsis_m4_code_bytes']:,})" if optimize == "size" else ""
            )
            constants = f"{ours['constant_bytes']:,} ({ours['constant_bytes'] / case.model.stat().st_size:.2f})"
            counts = [f"{count:,}", f"{ours['instructions']:,}", f"**{leads[-1]:.2f}x**"]
            rows.append([f"`{case.folder.name}`", *counts, code, constants, f"{ours['stack_bytes']:,}"])
            print(cpu, optimize, *rows[-1], flush=True)
        rows.append(["geometric mean", "", "", f"**{statistics.geometric_mean(leads):.2f}x**", "", "", ""])
        head = ["model", "CMSIS-NN", "modelc", "lead", "code", "constants (of the file)", "stack"]
        title = f"### Cortex-{cpu.upper()}" + (", `--optimize size`" if optimize == "size" else "")
        sections += [title, table(head, rows)]
    return "\n\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["boards", "host"])
    parser.add_argument("--models", help="only these, separated by commas, and printed only")
    parser.add_argument("--with", dest="names", default="c,rust", help="modelc's builds, named as for compare.py")
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    contestants.build_modelc()
    if args.part != "host":
        pages.rewrite(DOCS / "microcontrollers.md", "boards", boards())
    if args.models:
        host(args.models.split(","), args.names.split(","), args.rounds)
    elif args.part != "boards":
        measured = host([*TINY, "mobilenetv2-int8", "minilm-int8"], args.names.split(","), args.rounds)
        pages.rewrite(DOCS / "performance.md", "host", measured)


if __name__ == "__main__":
    main()
