"""Runs fetch.py against a server on this machine, which has the fetched suites under their publishers' paths."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import unittest
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from fetch import CACHE, COMMITS, HERE, INT16_MODELS, MICRO, MODELS, NODE_CASES, ONNX


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def names(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*"))


class Fetch(unittest.TestCase):
    def setUp(self):
        self.assertTrue((CACHE / "tflite-int16").is_dir(), "run suites/fetch.py first")
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.site, self.cache = scratch / "site", scratch / "cache"
        self.server = self.enterContext(HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=self.site)))
        threading.Thread(target=self.server.serve_forever).start()
        self.addCleanup(self.server.shutdown)

    def place(self, path):
        (self.site / path).parent.mkdir(parents=True, exist_ok=True)
        return self.site / path

    def publish(self, repository, files):
        archive = self.place(f"{repository}/archive/{COMMITS[repository]}.tar.gz")
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            for path, file in {"README.md": __file__, **files}.items():
                tar.add(file, f"{Path(repository).name}-{COMMITS[repository]}/{path}")

    def fetch(self, *suites):
        command = [sys.executable, HERE / "fetch.py", f"--host=http://127.0.0.1:{self.server.server_port}", *suites]
        variables = os.environ | {"MODELC_SUITES": str(self.cache), "MODELC_SUITES_MIRROR": ""}
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    def test_the_publishers_files_become_cases_that_modelc_gets_right(self):
        self.publish(ONNX, {NODE_CASES: CACHE / "onnx-node"})
        models = {case.name.removeprefix("int16-"): case / "model.tflite" for case in CACHE.glob("tflite-int16/*")}
        paths = {f"{INT16_MODELS}/{name.rstrip('0123456789')}/{name}.tflite": file for name, file in models.items()}
        self.publish(MICRO, paths)
        for repository, models in MODELS.items():
            for case, path in models.items():
                published = self.place(f"{repository}/raw/{COMMITS[repository]}/{path}.tflite")
                shutil.copy(CACHE / "tflite" / case / "model.tflite", published)
        done = self.fetch()
        self.assertEqual(done.returncode, 0, done.stderr)
        for suite in ["onnx-node", "tflite", "tflite-int16"]:
            self.assertEqual(names(self.cache / suite), names(CACHE / suite))
        cases = ["tflite/keyword-svdf", "tflite/mnist-lstm-int8", "tflite/sine-float", "tflite-int16/int16-add0"]
        modelc = os.environ.get("MODELC", HERE.parent / "target/debug/modelc")
        check = [modelc, "check", "--target=portable", *cases]
        said = subprocess.run(check, cwd=self.cache, capture_output=True, text=True, check=False)
        self.assertIn("4 right, 0 refused, 0 wrong", said.stdout, said.stderr)
        self.assertNotIn("downloading", self.fetch().stdout)

    def test_a_failure_names_its_cause_and_leaves_no_suite(self):
        self.assertIn("404", self.fetch("onnx-node").stderr)
        self.publish(ONNX, {f"{NODE_CASES}/test_abs": CACHE / "onnx-node/test_abs"})
        self.assertIn("not the pinned ones", self.fetch("onnx-node").stderr)
        self.assertEqual(names(self.cache), [])
