#!/usr/bin/env python3
"""Measures --swap against the same models with their weights in memory, and writes a table of docs/memory.md."""

from __future__ import annotations

import os
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import contestants
import numpy as np
import pages
import peers
from contestants import ROOT, run
from corpus import ZOO
from report import table

WORK = contestants.WORK / "swap"
PAGE = ROOT / "docs" / "memory.md"
BUDGETS = {"resnet50": "8MiB", "minilm": "4MiB"}
LANGUAGES = {"c": "C", "rs": "Rust"}
ROUNDS = 4


@dataclass
class Program:
    case: Any
    folder: Path
    arena_bytes: float
    peak_kib: int = 0
    seconds: dict[str, list[float]] = field(default_factory=dict)

    def measure(self, how: str, runs: int) -> None:
        """The first run only warms up, unless the file is meant to be cold."""
        want, inputs = next(iter(self.case.outputs.values())), sorted(self.folder.glob("input*"))
        pinned = ["taskset", "-c", min(os.sched_getaffinity(0))] if how == "one core" else []
        words = ["net.swap", "cold" if how == "cold" else "warm", runs, "output", want.nbytes, *inputs]
        *seconds, peak = run(*pinned, "./program", *words, cwd=self.folder).split()
        got = np.fromfile(self.folder / "output", want.dtype)
        if not abs(got - want.ravel()).max() <= 1e-3 * abs(want).max():
            raise RuntimeError(f"{self.folder.name} gives a wrong answer")
        self.seconds.setdefault(how, []).extend(map(float, seconds[how != "cold" :]))
        self.peak_kib = max(self.peak_kib, int(peak))

    def median(self, how: str) -> float:
        return statistics.median(self.seconds[how])


def compiled(case: Any, language: str, budget: str | None) -> Program:
    folder = WORK / f"{case.folder.name}-{language}-{budget}"
    flags = ["--swap", folder / "net.swap", "--ram-budget", budget] if budget else ["--embed", "file"]
    facts = contestants.build(case, folder / f"net.{language}", "--target", "native", *flags)
    if language == "c":
        model = ["-include", "net.h", "net.c"]
    else:
        start = 'open("net.swap").unwrap()' if budget else "new()"
        wrapper = contestants.rust_wrapper(case).replace("Model::new()", f"Model::{start}")
        (folder / "lib.rs").write_text(wrapper.replace(' "C" fn ', ' "C" fn model_'))
        run("rustc", "--edition=2024", "-O", "-Ccodegen-units=1", "--crate-type=staticlib", "lib.rs", cwd=folder)
        model = ["liblib.a", "-Wl,--gc-sections"]
    run("gcc", "-O2", ROOT / "bench" / "swap.c", *model, "-o", "program", "-lm", "-pthread", cwd=folder)
    for number, value in enumerate(case.inputs.values()):
        value.tofile(folder / f"input{number}")
    return Program(case, folder, facts["arena_bytes"])


def row(name: str, language: str) -> list[str]:
    case = peers.Case(ZOO / name)
    plain, swapped = compiled(case, language, None), compiled(case, language, BUDGETS[name])
    for _ in range(ROUNDS):
        plain.measure("cached", 6)
        swapped.measure("cached", 6)
        swapped.measure("one core", 4)
    swapped.measure("cold", 5)
    base = plain.median("cached")
    times = [swapped.median(how) for how in ["cached", "one core", "cold"]]
    return [
        f"`{name}`, {BUDGETS[name]}",
        LANGUAGES[language],
        f"{swapped.arena_bytes / 2**20:.2f}",
        f"{swapped.peak_kib / 1024:.1f}",
        f"{plain.peak_kib / 1024:.1f}",
        f"{base * 1e3:.0f}",
        *(f"{seconds * 1e3:.0f} ({seconds / base:.2f}x)" for seconds in times),
    ]


def measured() -> str:
    memory = ["arena, MiB", "process peak, MiB", "the same without swap"]
    times = ["without swap, ms", "file cached", "cached, on one core", "file cold"]
    rows = [row(name, language) for name in BUDGETS for language in LANGUAGES]
    setting = f"Measured on {len(os.sched_getaffinity(0))} cores of {pages.cpu()}."
    return f"{table(['model', 'language', *memory, *times], rows)}\n\n{setting}"


if __name__ == "__main__":
    pages.measure(PAGE, {"swap": measured})
