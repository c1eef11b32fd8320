#!/usr/bin/env python3
"""Puts the public test suites into $MODELC_SUITES (default ~/.cache/modelc-suites), each as a folder of cases.

They come from their publishers, at the commits named here. If $MODELC_SUITES_MIRROR names a folder with SUITE.tar.xz,
that is unpacked instead. A suite that is already there is left alone.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import venv
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import IO
from urllib.request import urlopen

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / Path(os.environ.get("MODELC_SUITES", "~/.cache/modelc-suites")).expanduser()

ONNX, MICRO, TINY = "onnx/onnx", "tensorflow/tflite-micro", "mlcommons/tiny"
COMMITS = {ONNX: "6be0677", MICRO: "90b983c", TINY: "1afd2c9"}
NODE_CASES = "onnx/backend/test/data/node"
INT16_MODELS = "tensorflow/lite/micro/integration_tests/seanet"
CASE_FILE = r"[\w-]+/(?:model\.\w+|test_data_set_\d+/\w+\.\w+)"
MODELS = {
    TINY: {
        "anomaly": "benchmark/training/anomaly_detection/trained_models/ad01_int8",
        "kws": "benchmark/training/keyword_spotting/trained_models/kws_ref_model",
        "resnet8": "benchmark/training/image_classification/trained_models/pretrainedResnet_quant",
        "resnet8-float": "benchmark/training/image_classification/trained_models/pretrainedResnet",
        "vww": "benchmark/training/visual_wake_words/trained_models/vww_96_int8",
    },
    MICRO: {
        "dtln": "tensorflow/lite/micro/examples/dtln/dtln_noise_suppression",
        "keyword-svdf": "tensorflow/lite/micro/models/keyword_scrambled_8bit",
        "micro-speech": "tensorflow/lite/micro/examples/micro_speech/models/micro_speech_quantized",
        "mnist-lstm-float": "tensorflow/lite/micro/examples/mnist_lstm/trained_lstm",
        "mnist-lstm-int8": "tensorflow/lite/micro/examples/mnist_lstm/trained_lstm_int8",
        "mobilenetv2-int8": "third_party/xtensa/examples/pytorch_to_tflite/mobilenet_v2_quantized_1x3x224x224",
        "person-detect": "tensorflow/lite/micro/models/person_detect",
        "sine-float": "tensorflow/lite/micro/examples/hello_world/models/hello_world_float",
        "sine-int8": "tensorflow/lite/micro/examples/hello_world/models/hello_world_int8",
    },
}
# These saturate, and so would hide mistakes. The inner tensors with these numbers become outputs too.
MORE_OUTPUTS = {"keyword-svdf": [50, 5, 13, 21, 29, 37, 42, 47], "mnist-lstm-int8": [25]}
DIGESTS = {
    "onnx-node": "e7cefce08b7ab1cce0d7727f101750e28ccd2fd0773f032bd0bb0dca2a15df4b",
    "tflite": "a8256b9c1a8f9b956a76f35eaab0ddfffa1db571bd49a59d6839bbf53d197a60",
    "tflite-int16": "675612fd471f34d432bbd918069ce513cdfda7253a6d6679e4d7251f51d62693",
}


def digest(suite: Path) -> str:
    """Of the files that are the publishers' own, byte for byte. Those that record.py writes are left out."""
    total = hashlib.sha256()
    for name in sorted(file.relative_to(suite).as_posix() for file in suite.rglob("*")):
        if name.endswith((".onnx", ".pb", ".tflite")) and name.split("/")[0] not in MORE_OUTPUTS:
            total.update(name.encode() + hashlib.sha256((suite / name).read_bytes()).digest())
    return total.hexdigest()


def write(path: Path, source: IO[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source.read())


def members(archive: IO[bytes], pattern: str) -> Iterator[tuple[re.Match[str], IO[bytes]]]:
    """The files whose paths, below the archive's one top folder, match."""
    with tarfile.open(fileobj=archive, mode="r|*") as tar:
        for member in tar:
            match = re.fullmatch(pattern, member.name.partition("/")[2])
            if match and member.isfile() and (source := tar.extractfile(member)):
                yield match, source


class Publishers:
    def __init__(self, host: str) -> None:
        self.host = host

    def open(self, path: str) -> IO[bytes]:
        print(f"downloading {self.host}/{path}", flush=True)
        return urlopen(f"{self.host}/{path}", timeout=60)

    def files(self, repository: str, pattern: str) -> Iterator[tuple[re.Match[str], IO[bytes]]]:
        with self.open(f"{repository}/archive/{COMMITS[repository]}.tar.gz") as archive:
            yield from members(archive, pattern)

    def onnx_node(self, suite: Path) -> None:
        for match, source in self.files(ONNX, rf"{NODE_CASES}/({CASE_FILE})"):
            write(suite / match[1], source)

    def tflite(self, suite: Path) -> None:
        # File by file, since the repositories are many times their size.
        for repository, models in MODELS.items():
            for case, path in models.items():
                with self.open(f"{repository}/raw/{COMMITS[repository]}/{path}.tflite") as source:
                    write(suite / case / "model.tflite", source)
        record(suite, data_sets=3)

    def tflite_int16(self, suite: Path) -> None:
        for match, source in self.files(MICRO, rf"{INT16_MODELS}/\w+/(\w+)\.tflite"):
            write(suite / f"int16-{match[1]}" / "model.tflite", source)
        record(suite, data_sets=1)


@cache
def python_with_micro() -> Path:
    venv.create(CACHE / "python", with_pip=True)
    python = CACHE / "python/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", HERE / "requirements.txt"], check=True)
    return python


def record(suite: Path, data_sets: int) -> None:
    subprocess.run([python_with_micro(), HERE / "record.py", suite, str(data_sets)], check=True)


def fetch(name: str, download: Callable[[Path], None]) -> None:
    """A suite gets its name only when it is whole."""
    suite, mirror = CACHE / name, os.environ.get("MODELC_SUITES_MIRROR")
    if suite.exists() and digest(suite) == DIGESTS[name]:
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        fresh = Path(scratch, name)
        if mirror:
            with Path(mirror, f"{name}.tar.xz").open("rb") as archive:
                for match, source in members(archive, CASE_FILE):
                    write(fresh / match[0], source)
        else:
            download(fresh)
        if (found := digest(fresh)) != DIGESTS[name]:
            raise ValueError(f"its files are not the pinned ones: their digest is {found}")
        shutil.rmtree(suite, ignore_errors=True)
        fresh.rename(suite)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(DIGESTS)}; the default is all")
    parser.add_argument("--host", default="https://github.com", help="a server that has GitHub's paths")
    args = parser.parse_args()
    if unknown := set(args.suites) - set(DIGESTS):
        parser.error(f"no suite is named {unknown.pop()}")
    for name in args.suites or DIGESTS:
        try:
            fetch(name, getattr(Publishers(args.host), name.replace("-", "_")))
        except (OSError, EOFError, ValueError, tarfile.TarError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: cannot fetch {name}: {error}\n  help: see docs/testing.md for what it needs, and mirrors")
        print(CACHE / name)


if __name__ == "__main__":
    main()
