#!/usr/bin/env python3
"""Estimates with llvm-mca how near NEON's inner loops are to the peak, and writes that table of docs/performance.md.

It needs aarch64-linux-gnu-gcc and llvm-mca-19. The loops are those of one large matrix product.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

import contestants
import numpy as np
import pages
from report import table
from safetensors.numpy import save_file

WORK = contestants.ROOT / "target/bench/arm"
ROWS, DEPTH, COLUMNS, ITERATIONS = 128, 384, 1536, 200
# Each with its options, and the instruction that does its work.
FORMS = [
    ("f32", [], "fmla"),
    ("`--precision bf16`", ["--precision=bf16"], "bfdot"),
    *(("`--precision int8`", ["--precision=int8"], own) for own in ["sdot", "smmla"]),
    *(("and `--weights int4`", ["--precision=int8", "--weights=int4"], own) for own in ["sdot", "smmla"]),
    ("`--calibrate`", ["--calibrate=samples"], "sdot"),
]
# Each with the instructions that it has.
CORES = {"cortex-a76": ["fmla", "sdot"], "neoverse-v1": ["fmla", "sdot", "smmla", "bfdot"]}
OPERANDS = {"fmla": "v0.4s, v1.4s", "bfdot": "v0.8h, v1.8h", "sdot": "v0.16b, v1.16b", "smmla": "v0.16b, v1.16b"}


def assembly(options: list[str]) -> list[str]:
    weights = np.random.default_rng(0).standard_normal((DEPTH, COLUMNS), np.float32)
    save_file({"w": weights}, WORK / "net.safetensors")
    model = {
        "modelc": 1,
        "inputs": [{"name": "x", "shape": [ROWS, DEPTH]}],
        "weights": {"w": {"file": "net.safetensors"}},
    }
    (WORK / "net.json").write_text(json.dumps(model | {"nodes": [{"op": "MatMul", "weights": ["w"]}]}))
    contestants.run(
        contestants.MODELC, "build", "net.json", "-o", "net.c", "--target=neon", "--embed=none", *options, cwd=WORK
    )
    return contestants.run("aarch64-linux-gnu-gcc", "-O2", "-S", "net.c", "-o", "-", cwd=WORK).splitlines()


def inner_loops(lines: list[str]) -> Iterator[list[str]]:
    """From a label to a branch back to it, with no other label between."""
    label = ""
    body: list[str] = []
    for line in map(str.strip, lines):
        if line.endswith(":"):
            label, body = line[:-1], []
        elif label and line.endswith(label):
            yield body
            label, body = "", []
        elif not line.startswith((".", "//", "#")):
            body.append(line)


def count(loop: list[str], instruction: str) -> int:
    return sum(line.startswith(instruction) for line in loop)


def rate(loop: list[str], instruction: str, core: str) -> float:
    """Of that instruction, in each cycle."""
    (WORK / "loop.s").write_text("\n".join(loop) + "\n")
    text = contestants.run(
        "llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", WORK / "loop.s"
    )
    return count(loop, instruction) * ITERATIONS / int(re.findall(r"Total Cycles: *(\d+)", text)[0])


def shares() -> str:
    (WORK / "samples").mkdir(parents=True, exist_ok=True)
    for seed in range(4):
        np.save(WORK / f"samples/{seed}.npy", np.random.default_rng(seed).standard_normal((ROWS, DEPTH), np.float32))
    rows = []
    for form, options, instruction in FORMS:
        loop = max(inner_loops(assembly(options)), key=lambda own: count(own, instruction))
        alone = [f"{instruction} v{register}.4s, {OPERANDS[instruction]}" for register in range(2, 32)]
        cells = [
            f"{rate(loop, instruction, core) / rate(alone, instruction, core):.0%}" if instruction in has else "-"
            for core, has in CORES.items()
        ]
        rows.append([form, f"{count(loop, instruction)} `{instruction}` of {len(loop)}", *cells])
    return table(["product", "instructions", "Cortex-A76", "Neoverse V1"], rows)


if __name__ == "__main__":
    pages.measure(contestants.ROOT / "docs/performance.md", {"arm": shares})
