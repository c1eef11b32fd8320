#!/usr/bin/env python3
"""Runs ONNX's own backend test runner on the core conformance cases, through `import modelc`.

It needs the wheel and `onnx` installed. `CC=tcc` with `--target portable` is by far the quickest.
"""

from __future__ import annotations

import argparse
import sys
import unittest
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import onnx.backend.test
from modelc.backend import Modelc, Prepared

# The runner computes its answers anew, and in onnx 1.24 these are at fault. `modelc check` passes the cases as they are stored.
DISPUTED = {
    # It counts the overhang of ceil_mode as padding, which ONNX Runtime and later versions of the case do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True_cpu",
    # It has 1.9e-7 where the answer is zero, and allows 1e-7.
    "test_dft_inverse_cpu",
    "test_dft_inverse_opset19_cpu",
}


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
    verdicts = Counter(right=result.testsRun - len(faults) - len(result.skipped))
    for name, text in faults:
        verdict = "refused" if "modelc._program.Error: cannot" in text else "disputed" if name in DISPUTED else "wrong"
        verdicts[verdict] += 1
        print(verdict, name, text if verdict == "wrong" else "")
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return int(verdicts["wrong"] > 0 or verdicts["right"] <= 0.99 * result.testsRun)


if __name__ == "__main__":
    sys.exit(main())
