#!/usr/bin/env python3
"""Times modelc against other runtimes on the zoo's models, and writes the tables and chart of docs/performance.md.

    compare.py                                        # everything, and rewrites the docs
    compare.py resnet18 --with c,rust,ort --threads 1   # one race, printed only

Every contestant lives in a process of its own, must first give the right outputs, and then takes turns with the
others in rounds, so that a noisy machine slows all alike. See docs/performance.md for what to install.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path

import contestants
import peers
import report
from corpus import ZOO
from report import Race, Result

TOLERANCE = 1e-3
TURN_SECONDS = 0.05
IDLE_SECONDS = 0.15  # lets a contestant's threads stop spinning before the next one's turn


def serve(pipe: Connection, name: str, folder: Path, threads: int) -> None:
    """Prepares and checks one contestant, and then answers each request with its time for one inference."""
    sys.stdout.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # several runtimes chatter
    try:
        case = peers.Case(folder)
        contestant = contestants.prepare(name, case, threads)
        contestant.outputs()
        error = case.error(contestant.outputs())  # the second call also shows what the first spoiled
        if not error < TOLERANCE:
            raise ValueError(f"wrong by {error:.1e} of the largest output")
    except Exception as failure:  # noqa: BLE001 - a peer that cannot run a model is a result
        pipe.send(" ".join(str(failure).split())[:200] or type(failure).__name__)
        return
    pipe.send(contestant.facts)
    while pipe.recv():
        calls = max(1, int(2e-4 / contestant.seconds(1)))  # which also warms the caches
        samples: list[float] = []
        start = time.perf_counter()
        while not samples or time.perf_counter() - start < TURN_SECONDS:
            samples.append(contestant.seconds(calls) / calls)
        pipe.send(statistics.median(samples))


def race(model: str, names: list[str], threads: int, rounds: int) -> Race:
    folder = ZOO / model if (ZOO / model).is_dir() else Path(model)
    outcome = Race(folder.name, threads)
    context, pipes, facts = multiprocessing.get_context("spawn"), {}, {}
    for name in names:  # one at a time, since build times are measured too
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, name, folder, threads), daemon=True).start()
        theirs.close()
        try:
            answer = ours.recv()
        except EOFError:
            answer = "crashed"
        if isinstance(answer, str):
            outcome.failures[name] = answer
        else:
            pipes[name], facts[name] = ours, answer
    times: dict[str, list[float]] = {name: [] for name in pipes}
    peaks = []
    for _ in range(rounds):
        peaks += [contestants.native().peak() for _ in range(5)]
        for name, pipe in pipes.items():
            pipe.send(True)
            times[name].append(pipe.recv())
            time.sleep(IDLE_SECONDS if threads > 1 else 0)
    for pipe in pipes.values():
        pipe.send(False)
    outcome.peak = max(peaks)  # a busy neighbour can only lower it
    outcome.results = {name: Result(statistics.median(times[name]), facts[name]) for name in pipes}
    print(outcome.summary(), flush=True)
    return outcome


def programme() -> list[tuple[str, list[str], int]]:
    everyone = ["c", "rust", *report.PEERS]
    extras = {
        "mlp-policy": ["emx"],
        "mobilenetv2": ["c:auto:inline", "rust:auto:inline"],
        "resnet18": ["c:auto:inline", "rust:auto:inline"],
    }
    narrower = ["c:avx2"] if "avx512f" in Path("/proc/cpuinfo").read_text() else []
    return [
        *((model, [*everyone, *narrower, *extras.get(model, [])], 1) for model in report.SMALL + report.LARGE),
        *((model, [name for name in everyone if name != "tract"], 2) for model in report.THREADED),
        *((model, ["wasm:wasm-simd", "wasm:portable"], 1) for model in report.IN_BROWSER),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", help="names in the zoo, or case folders")
    parser.add_argument("--with", dest="names", default=",".join(["c", "rust", *report.PEERS]))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=13)
    args = parser.parse_args()
    contestants.build_modelc()
    for model in args.models:
        race(model, args.names.split(","), args.threads, args.rounds)
    if not args.models:
        races = [race(*entry, args.rounds) for entry in programme()]
        (contestants.WORK / "results.json").write_text(json.dumps(races, default=vars, indent=1))
        report.write(races, contestants.ROOT / "docs")


if __name__ == "__main__":
    main()
