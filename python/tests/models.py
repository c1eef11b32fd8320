"""Small models whose answers NumPy gives, and the checkout's fixtures."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
import unittest.mock
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
WEIGHTS = np.random.default_rng(0).standard_normal((4, 3)).astype(np.float32)
TAPS = np.array([0.5, -1.0, 2.0], np.float32)
# It would end a string, a comment, a script or a block of code in one of the languages.
AWKWARD = "a\"'`*/ </script> ${x} {{net}} \\ \n```é"


def stored(array):
    return {"shape": list(array.shape), "values": array.ravel().tolist()}


def model(inputs, nodes, **weights):
    weights = {name: stored(array) for name, array in weights.items()}
    return json.dumps({"modelc": 1, "inputs": inputs, "weights": weights, "nodes": nodes}).encode()


def dense(rows="rows", x="x", y="y", weights=WEIGHTS):
    nodes = [{"op": "MatMul", "weights": ["w"]}, {"op": "Sin", "outputs": [y]}]
    return model([{"name": x, "shape": [rows, 4]}], nodes, w=weights)


def dense_answer(x, weights=WEIGHTS):
    return np.sin(x.astype(np.float64) @ weights)


def running_sum():
    inputs = [{"name": "x", "shape": [2]}, {"name": "sum", "shape": [2]}]
    nodes = [{"op": "Add", "inputs": ["x", "sum"], "outputs": ["next"]}, {"op": "Neg", "outputs": ["y"]}]
    return json.dumps({"modelc": 1, "inputs": inputs, "nodes": nodes, "outputs": ["y", "next"]}).encode()


def smoothing():
    node = {"op": "Conv", "weights": ["w"], "attributes": {"pads": [1, 1]}, "outputs": ["y"]}
    return model([{"name": "x", "shape": [1, 1, "time"]}], [node], w=TAPS.reshape(1, 1, 3))


def rows(count, seed=1):
    return np.random.default_rng(seed).standard_normal((count, 4)).astype(np.float32)


def recorded(checkpoint):
    return json.loads((FIXTURES / "checkpoints" / checkpoint / "answers.json").read_text())


class InFolder(unittest.TestCase):
    """Each test has a folder and a cache of its own, outside the checkout."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(unittest.mock.patch.dict(os.environ, MODELC_CACHE=str(self.folder / "cache"), CFLAGS="-O0"))

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def command(self, *words, status=0, cwd=".", **settings):
        words = [sys.executable, "-m", *words] if words[0] == "modelc" else words
        ran = subprocess.run(
            list(map(str, words)),
            cwd=self.folder / cwd,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
            **settings,
        )
        self.assertEqual(ran.returncode, status, ran.stdout + ran.stderr)
        return ran.stdout + (ran.stderr if status else "")

    def assert_close(self, got, want):
        self.assertEqual(np.shape(got), np.shape(want))
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def chirp():
    """What the answers of the fixture for speech are for."""
    return (np.round(16384 * np.sin(np.arange(12000.0) ** 2 / 8000)) / 32768).astype(np.float32)
