#!/usr/bin/env python3
"""Runs ONNX's own backend test runner on the core conformance cases, through `import modelc`.

It needs the wheel and `onnx` installed. `CC=tcc` with `--target portable` takes a minute, and the defaults about twenty.
"""

from __future__ import annotations

import argparse
import sys
import unittest
import warnings
from pathlib import Path
from typing import Any

import onnx.backend.test
from modelc.backend import Modelc, Prepared


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="native")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth case")
    arguments = parser.parse_args()

    class Backend(Modelc):
        @classmethod
        def prepare(cls, model: Any, device: str = "CPU", **_settings: Any) -> Prepared:
            return super().prepare(model, device, target=arguments.target)

    rows = [line.split("\t") for line in (Path(__file__).parent / "onnx-node.tsv").read_text().splitlines()]
    wanted = {f"{name}_cpu" for name, kind, *_ in rows[:: arguments.every] if kind == "core"}
    with warnings.catch_warnings():
        # Of the arithmetic in the cases' own definitions.
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.BackendTest(Backend).test_cases["OnnxBackendNodeModelTest"]
    suite = unittest.TestSuite(cases(name) for name in sorted(wanted) if hasattr(cases, name))
    result = unittest.TestResult()
    suite.run(result)
    faults = [(test.id().rsplit(".", 1)[1], text) for test, text in result.errors + result.failures]
    refused = [name for name, text in faults if "modelc._program.Error: cannot" in text]
    for name, text in faults:
        print(f"refused {name}" if name in refused else f"wrong   {name}\n{text}")
    print(
        f"{result.testsRun - len(faults) - len(result.skipped)} right, {len(refused)} refused, {len(faults) - len(refused)} wrong"
    )
    return int(len(faults) > len(refused) or len(refused) > result.testsRun // 100 or not result.testsRun)


if __name__ == "__main__":
    sys.exit(main())
