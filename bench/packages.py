#!/usr/bin/env python3
"""Times `import modelc` and the packages against ONNX Runtime, and writes those tables of docs/packages.md.

`python` needs modelc's wheel installed. `browser` needs npm, clang and Chromium.
"""

from __future__ import annotations

import functools
import http.server
import importlib
import json
import os
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import contestants
import pages
import peers
from report import table

WORK = contestants.WORK / "packages"
ZOO = Path(os.environ.get("MODELC_ZOO", "~/.cache/modelc-zoo")).expanduser()
IN_BROWSER = ["mobilenetv2", "minilm", "silero-vad"]
ROUNDS, CALLS, VISITS = 31, 2000, 3
BROWSER_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"


def package(case: peers.Case, ecosystem: str) -> Path:
    """It is made again only if modelc is newer."""
    folder = WORK / f"{case.folder.name}-{ecosystem}"
    ledger = folder / ".modelc-package"
    if not ledger.exists() or ledger.stat().st_mtime < Path(contestants.MODELC).stat().st_mtime:
        shutil.rmtree(folder, ignore_errors=True)
        contestants.run(contestants.MODELC, "package", case.folder, "--for", ecosystem, "--name=net", "-o", folder)
    return folder


def from_python() -> str:
    import modelc
    import numpy as np
    import onnxruntime

    case = peers.Case(ZOO / "mlp-policy")
    folder = package(case, "python")
    shutil.unpack_archive(next(folder.glob("*.whl")), folder, "zip")
    sys.path.insert(0, str(folder))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    ours, theirs = modelc.compile(case.model), onnxruntime.InferenceSession(str(case.model), settings)
    wheel, feed, in_c = importlib.import_module("net").Model(), case.inputs, contestants.prepare("c", case, 1)
    calls: dict[str, Callable[[], Any]] = {
        "`import modelc`": lambda: ours.run(None, feed),
        "a package's wheel": lambda: wheel.run(feed).values(),
        f"ONNX Runtime {onnxruntime.__version__}": lambda: theirs.run(None, feed),
    }
    for call in calls.values():
        np.testing.assert_allclose(next(iter(call())), next(iter(case.outputs.values())), atol=1e-4)
    rounds = [
        [in_c.seconds(CALLS), *(timeit.timeit(call, number=CALLS) for call in calls.values())] for _ in range(ROUNDS)
    ]
    rows = []
    for place, name in enumerate(["a loop in C", *calls]):
        time, beyond = (
            statistics.median(own[place] - less * own[0] for own in rounds) / CALLS * 1e6 for less in (0, 1)
        )
        rows.append(
            [name, f"{time:.2f}", f"{beyond:.2f}", f"{statistics.median(own[-1] / own[place] for own in rounds):.2f}x"]
        )
    return table(["`mlp-policy` through", "µs a call", "beyond C", "speed"], rows) + f"\n\nOn {pages.cpu()}."


def visit(address: str, posted: queue.Queue[Any]) -> Any:
    """In a new browser, whose caches are empty."""
    flags = BROWSER_FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        words = ["chromium", *flags, f"--user-data-dir={profile}", "--remote-debugging-port=0", address]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as browser:
            try:
                result = posted.get(timeout=300)
            finally:
                browser.terminate()
    if "fault" in result:
        raise RuntimeError(result["fault"])
    return result


def prepare_page(name: str) -> Path:
    case = peers.Case(ZOO / name)
    folder = package(case, "js")
    shutil.copy(case.model, folder)
    inputs = {
        key: {"type": x.dtype.name, "dims": x.shape, "data": x.ravel().tolist()} for key, x in case.inputs.items()
    }
    output, values = next(iter(case.outputs.items()))
    (folder / "case.json").write_text(
        json.dumps({"inputs": inputs, "output": output, "values": values.ravel().tolist()})
    )
    return folder


def in_browser(names: list[str] = IN_BROWSER) -> str:
    WORK.mkdir(parents=True, exist_ok=True)
    if not (WORK / "node_modules/onnxruntime-web").exists():
        contestants.run("npm", "install", "--prefix", WORK, "onnxruntime-web")
    shutil.copy(Path(__file__).with_name("browser.html"), WORK)
    posted: queue.Queue[Any] = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self) -> None:
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_: Any) -> None:
            pass

    rows = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=str(WORK))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, folder in zip(names, list(map(prepare_page, names)), strict=True):
            page = f"http://127.0.0.1:{server.server_port}/browser.html?folder={folder.name}&"
            starts = [[visit(f"{page}only={who}", posted)["first"] for who in ("modelc", "ort")] for _ in range(VISITS)]
            times = visit(page, posted)["rounds"]
            code = sum((folder / file).stat().st_size for file in ("relaxed.wasm", "index.js", "model.js"))
            rows.append([f"`{name}`", compared(times, ".3g"), compared(starts, ".0f"), f"{code / 1000:.0f}"])
            print(rows[-1], flush=True)
        server.shutdown()
    version = json.loads((WORK / "node_modules/onnxruntime-web/package.json").read_text())["version"]
    browser = " ".join(contestants.run("chromium", "--version").split()[:2])
    heads = ["model", "a run, ms: ours, theirs", "the first result, ms", "our code, KB"]
    return table(heads, rows) + f"\n\nIn {browser} on {pages.cpu()}, against onnxruntime-web {version}."


def compared(pairs: list[list[float]], form: str) -> str:
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    return f"{ours:{form}}, {theirs:{form}}: **{statistics.median(b / a for a, b in pairs):.2f}x**"


if __name__ == "__main__":
    pages.measure(contestants.ROOT / "docs/packages.md", {"python": from_python, "browser": in_browser})
