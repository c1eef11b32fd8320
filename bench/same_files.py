#!/usr/bin/env python3
"""Times modelc and llama.cpp on the same GGUF files, with perplexities, and writes that table of docs/checkpoints.md.

It needs what language.py does.
"""

from __future__ import annotations

from pathlib import Path

import language
import llama_cpp
import narrow
import numpy as np
import pages
import sizes
from report import table

PAGE = narrow.PAGE.with_name("checkpoints.md")
FORMS, THREADS = ["Q4_0", "Q8_0", "Q4_K_M"], [1, 2]
# The most tokens in one run of a checkpoint.
CHUNK = 128
PASSAGES = 4


def own_step(net: sizes.Net) -> language.Step:
    """A run gives only its last token's logits, so all of them take a run each."""

    def step(tokens: list[int], past: int, wants_all: bool) -> np.ndarray:
        if past == 0:
            net.call("reset")
        size = 1 if wants_all else CHUNK
        runs = [np.array(tokens[first : first + size], np.int32) for first in range(0, len(tokens), size)]
        return np.array([net([ids], {"seq": len(ids)}).copy() for ids in runs])

    return step


def built(path: Path, threads: int) -> sizes.Net:
    return sizes.Net(f"{path.stem}-{threads}", path, [f"--context={2 * language.PROMPT}", f"--threads={threads}"])


def same_files() -> str:
    texts, rows, ratios = language.passages()[:PASSAGES], [], []
    for form in FORMS:
        path = language.quantized(form)
        for threads in THREADS:
            net = built(path, threads)
            steps = [own_step(net), *(language.llama_step(path, threads, flash) for flash in (False, True))]
            own, *others = language.speeds(steps, texts[0])
            best = np.max(others, 0)
            ratios += list(own / best)
            about = ["", "", ""]
            if threads == THREADS[0]:
                size = f"{narrow.megabytes(net.data_bytes)} / {narrow.megabytes(path.stat().st_size)}"
                about = [form, size, " / ".join(f"{language.perplexity(step, texts):.2f}" for step in steps[:2])]
            speeds = [
                f"{ours:.0f} / {theirs:.0f}, **{ours / theirs:.2f}x**" for ours, theirs in zip(own, best, strict=True)
            ]
            rows.append([*about, str(threads), *speeds])
            net.library.net_release(net.arena)
    head = ["file", "MB", "perplexity", "threads", "prompt, tokens a second", "reply, tokens a second"]
    mean = np.exp(np.mean(np.log(ratios)))
    rival = f"llama-cpp-python {llama_cpp.__version__}"
    return f"{table(head, rows)}\n\nThe geometric mean is {mean:.2f}x, on {pages.cpu()}, in C, against {rival}."


def main() -> None:
    sizes.WORK.mkdir(parents=True, exist_ok=True)
    llama_cpp.llama_backend_init()
    pages.measure(PAGE, {"gguf": same_files})


if __name__ == "__main__":
    main()
