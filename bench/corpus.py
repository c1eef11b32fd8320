"""Where the benchmarks' models are, and the recorded figures of other runtimes on MLPerf Tiny's."""

import csv
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
ZOO = Path(os.environ.get("MODELC_ZOO", "~/.cache/modelc-zoo")).expanduser()


@cache
def tflite_suite() -> Path:
    """Fetched if need be."""
    said = subprocess.check_output([sys.executable, HERE.parent / "suites/fetch.py", "tflite"], text=True)
    return Path(said.splitlines()[-1])


def baselines() -> dict[str, dict[str, int]]:
    """CMSIS-NN's (99f736a, gcc 12.2, its best settings) on cortex_m.py's boards, and TensorFlow Lite Micro's arenas."""
    rows = csv.DictReader((HERE / "baselines.tsv").read_text().splitlines(), delimiter="\t")
    return {row.pop("model"): {key: int(value) for key, value in row.items()} for row in rows}
