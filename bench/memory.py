#!/usr/bin/env python3
"""Measures arenas and what a RAM budget costs in time, and writes the tables of docs/memory.md.

memory.py                 # every table
memory.py planner boards  # only these, which count bytes and instructions and so need no quiet machine
"""

from __future__ import annotations

import json
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import contestants
import numpy as np
import pages
from contestants import MODELC, ROOT, Contestant
from corpus import ZOO, baselines, tflite_suite
from report import table

WORK = contestants.WORK / "memory"
PAGE = ROOT / "docs" / "memory.md"
BUDGETS = {"kws": "10000", "vww": "40960", "resnet8": "28000", "mobilenetv2": "1.5MiB"}
MICRO_ARENAS = {name: figures["micro_arena_bytes"] for name, figures in baselines().items()}
TYPES = {"f32": np.float32, "i8": np.int8}
ROUNDS = 15
TURN_SECONDS = 0.03


def folder_of(name: str) -> Path:
    return tflite_suite() / name if (tflite_suite() / name).is_dir() else ZOO / name


def report(name: str, *flags: str) -> dict[str, Any]:
    source = WORK / "sizes" / name / "net.c"
    figures = source.with_suffix(".json")
    contestants.run(MODELC, "build", folder_of(name), "-o", source, "--embed", "file", "--report", figures, *flags)
    source.with_suffix(".c.bin").unlink()
    return dict(json.loads(figures.read_text()))


def arena(name: str, *flags: str) -> str:
    return f"{report(name, *flags)['arena_bytes']:,}"


def planner() -> str:
    names = sorted(folder.name for parent in (tflite_suite(), ZOO) for folder in parent.iterdir() if folder.is_dir())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = dict(zip(names, pool.map(report, names), strict=True))
    over = {name: r["arena_bytes"] - r["arena_lower_bound_bytes"] for name, r in reports.items()}
    # An arena has a header and slack for alignment besides its tensors.
    share = max((over[name] - 256) / r["arena_bytes"] for name, r in reports.items())
    limit = f"256 bytes and {share:.1%}" if share > 0 else "256 bytes"
    rows = [
        [
            f"`{name}`",
            arena(name),
            arena(name, "--optimize", "size"),
            arena(name, "--target", "cortex-m4"),
            f"{micro:,}",
        ]
        for name, micro in MICRO_ARENAS.items()
    ]
    return (
        f"On the {len(names)} models of the zoo and the TFLite suite, no arena exceeds its bound by more than {limit}.\n"
        "The arenas of MLPerf Tiny's models, in bytes and with no budget:\n\n"
        + table(["model", "default", "`--optimize size`", "`--target cortex-m4`", "TensorFlow Lite Micro"], rows)
    )


def settings(name: str) -> dict[str, list[str]]:
    budgets = {budget: ["--io", "arena", "--ram-budget", budget] for budget in (BUDGETS[name], "min")}
    return {"none": ["--io", "arena"]} | budgets


def boards() -> str:
    rows = []
    for name in BUDGETS.keys() & MICRO_ARENAS.keys():
        counts = {}
        for budget, flags in settings(name).items():
            printed = contestants.run(MODELC, "bench", folder_of(name), "--board", "cortex-m4", "--json", *flags)
            counts[budget] = json.loads(printed[printed.index("{") :])["instructions"]
            ratio = counts[budget] / counts["none"]
            size = arena(name, "--target", "cortex-m4", *flags)
            rows.append([f"`{name}`", budget, size, f"{counts[budget]:,}", f"{ratio:.2f}"])
    rows.sort(key=lambda row: list(BUDGETS).index(row[0].strip("`")))
    return table(["model", "`--ram-budget`", "arena", "instructions", "against none"], rows)


def seeded_case(name: str) -> Any:
    ports, random = report(name), np.random.default_rng(0)

    def arrays(kind: str) -> dict[str, np.ndarray]:
        return {p["name"]: random.integers(-99, 99, p["shape"]).astype(TYPES[p["type"]]) for p in ports[kind]}

    model = next(folder_of(name).glob("model.*"))
    return SimpleNamespace(folder=model.parent, model=model, inputs=arrays("inputs"), outputs=arrays("outputs"))


def race(models: dict[str, Contestant]) -> dict[str, float]:
    """They must agree, and then take turns."""
    want = np.array(models["none"].outputs()[0], np.float64)
    for model in models.values():
        np.testing.assert_allclose(model.outputs()[0], want, atol=1e-3 * np.abs(want).max())
    calls = max(1, int(TURN_SECONDS / models["none"].seconds(1)))
    rounds = [{budget: model.seconds(calls) / calls for budget, model in models.items()} for _ in range(ROUNDS)]
    return {budget: statistics.median(turns[budget] for turns in rounds) for budget in models}


def speed() -> str:
    cases = {name: seeded_case(name) for name in BUDGETS}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = {
            (name, language, budget): pool.submit(contestants.modelc, cases[name], 1, language, flags=flags)
            for name in BUDGETS
            for language in ("c", "rust")
            for budget, flags in settings(name).items()
        }
    rows = []
    for name in BUDGETS:
        c, rust = (
            race({budget: builds[name, language, budget].result() for budget in settings(name)})
            for language in ("c", "rust")
        )
        for budget in settings(name):
            size = int(builds[name, "c", budget].result().facts["arena_bytes"])
            times = [f"{t[budget] * 1e3:.3g} ms, {t[budget] / t['none']:.2f}" for t in (c, rust)]
            rows.append([f"`{name}`", budget, f"{size:,}", *times])
    header = ["model", "`--ram-budget`", "arena", "C, and against none", "Rust, and against none"]
    return f"The default target, on one thread of {pages.cpu()}:\n\n{table(header, rows)}"


def main() -> None:
    pages.measure(PAGE, {"planner": planner, "boards": boards, "speed": speed})


if __name__ == "__main__":
    main()
