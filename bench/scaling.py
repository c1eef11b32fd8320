#!/usr/bin/env python3
"""Measures what compiling costs, for docs/correctness.md: processor time for long models, and memory for heavy ones.

scaling.py time [KIND ...]   # models of 5,000 and of 20,000 nodes; --compile adds cc and rustc
scaling.py memory CASE ...   # peak resident memory with --embed file, against the size of the weights

Neither needs a quiet machine. MODELC names the binary; the unoptimised one costs what a build script does.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

MODELC = os.environ.get("MODELC", Path(__file__).parent.parent / "target" / "release" / "modelc")
SHAPE = [1, 4, 4, 4]
MEGABYTE = 1e6

Node = dict[str, Any]


def node(op: str, output: str, *inputs: str, **attributes: Any) -> Node:
    return {"op": op, "inputs": inputs, "outputs": [output], "attributes": attributes}


def weight(name: str, number: int, *shape: int) -> Node:
    """Different for each number, so that no two layers are one."""
    values = [(number * 7 + place) % 100_003 / 1e6 + 0.01 for place in range(math.prod(shape))]
    return node("Constant", name, value={"shape": shape, "values": values})


def elementwise(x: str, y: str, n: int) -> list[Node]:
    return [node("Mul", f"a{n}", x, "x0"), node("Tanh", f"b{n}", f"a{n}"), node("Add", y, f"b{n}", "x0")]


def layers(x: str, y: str, n: int) -> list[Node]:
    return [
        weight(f"k{n}", n, 4, 4, 1, 1),
        weight(f"w{n}", n, 4, 4),
        node("Conv", f"a{n}", x, f"k{n}"),
        node("Relu", f"b{n}", f"a{n}"),
        node("MatMul", f"c{n}", f"b{n}", f"w{n}"),
        node("Softmax", y, f"c{n}"),
    ]


def views(x: str, y: str, n: int) -> list[Node]:
    return [
        node("Transpose", f"a{n}", x, perm=[0, 2, 3, 1]),
        node("Flatten", f"b{n}", f"a{n}", axis=2),
        node("Shape", f"s{n}", x),
        node("Reshape", y, f"b{n}", f"s{n}"),
    ]


def residuals(x: str, y: str, n: int) -> list[Node]:
    return [
        weight(f"w{n}", n, 4, 4),
        node("MatMul", f"a{n}", x, f"w{n}"),
        node("Relu", f"b{n}", f"a{n}"),
        node("Add", y, f"b{n}", x),
    ]


def branch(_: str, y: str, n: int) -> list[Node]:
    return [weight(f"w{n}", n, 4), node("Mul", f"a{n}", "x0", f"w{n}"), node("Softmax", y, f"a{n}")]


BLOCKS: dict[str, Callable[[str, str, int], list[Node]]] = {
    "elementwise": elementwise,
    "layers": layers,
    "views": views,
    "residuals": residuals,
    "fan": branch,
    "sum": branch,
}
# The node that joins all blocks, for the kinds that are no chain.
JOINS: dict[str, tuple[str, dict[str, int]]] = {"fan": ("Concat", {"axis": 1}), "sum": ("Sum", {})}


def model(kind: str, count: int) -> str:
    blocks = count // len(BLOCKS[kind]("", "", 0))
    nodes = [one for n in range(blocks) for one in BLOCKS[kind](f"x{n}", f"x{n + 1}", n)]
    if kind in JOINS:
        op, attributes = JOINS[kind]
        nodes.append(node(op, "y", *(f"x{n + 1}" for n in range(blocks)), **attributes))
    return json.dumps({"modelc": 1, "inputs": [{"name": "x0", "shape": SHAPE}], "nodes": nodes})


def cost(*command: str | Path) -> tuple[float, int]:
    """Seconds of processor time, and peak resident bytes."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def report_time(kind: str, counts: list[int], compiles: bool, folder: Path) -> None:
    net, c, rust = (folder / f"net.{extension}" for extension in ["json", "c", "rs"])
    commands: dict[str, list[str | Path]] = {"to C": [MODELC, "build", net, "-o", c]}
    if compiles:
        commands["to Rust"] = [MODELC, "build", net, "-o", rust]
        commands["cc"] = ["cc", "-O2", "-c", c, "-o", folder / "net.o"]
        commands["rustc"] = ["rustc", "-O", "--edition=2024", "--crate-type=lib", "--out-dir", folder, rust]
    for count in counts:
        net.write_text(model(kind, count))
        costs = (f"{name} {cost(*command)[0]:.1f} s" for name, command in commands.items())
        print(f"{kind}, {count:,} nodes:", ", ".join(costs), flush=True)


def report_memory(case: Path, options: list[str], folder: Path) -> None:
    size = sum(file.stat().st_size for file in case.iterdir() if file.is_file()) / MEGABYTE
    seconds, peak = cost(MODELC, "build", case, "-o", folder / "net.c", "--embed", "file", *options)
    print(f"{case.name}: {size:,.0f} MB of files, {peak / MEGABYTE:,.0f} MB at the peak, {seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["time", "memory"])
    parser.add_argument("subjects", nargs="*")
    parser.add_argument("--nodes", type=int, nargs="+", default=[5_000, 20_000])
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--weights", help="for memory: passed on to modelc")
    arguments = parser.parse_args()
    options = ["--weights", arguments.weights] if arguments.weights else []
    with tempfile.TemporaryDirectory() as folder:
        for subject in arguments.subjects or (BLOCKS if arguments.what == "time" else []):
            if arguments.what == "time":
                report_time(subject, arguments.nodes, arguments.compile, Path(folder))
            else:
                report_memory(Path(subject), options, Path(folder))


if __name__ == "__main__":
    main()
