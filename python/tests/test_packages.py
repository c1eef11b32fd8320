"""`modelc package`: each kind is built, installed outside the checkout, and used."""

import functools
import http.server
import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
import venv
from pathlib import Path

import models
import numpy as np
from models import AWKWARD, FIXTURES, InFolder, dense, dense_answer, rows

PROGRAMS = Path(__file__).parent / "programs"
USES_THE_WHEEL = """
import importlib.util, json, pickle, sys
import numpy as np
import my_net
assert not importlib.util.find_spec("modelc")
model = pickle.loads(pickle.dumps(my_net.Model(*sys.argv[1:])))
name, x = model.inputs[0].name, np.load("x.npy")
try:
    model.run({name: x.astype(np.float64)})
except TypeError as error:
    print(json.dumps([str(error), {key: own.tolist() for key, own in model.run(**{name: x}).items()}]))
"""
PAGE = """import {load} from "LIBRARY";
const tell = result => fetch("REPORT", {method: "POST", body: JSON.stringify(result), mode: "no-cors"});
addEventListener("error", event => tell(event.message));
load().then(model => {
  const worker = new Worker(new URL("./worker.js", import.meta.url), {type: "module"});
  worker.onmessage = ({data}) => tell([[...model.run({x: [1, 0, 0, 0]}).y.data], data]);
}, error => tell(String(error)));
"""
WORKER = 'import {load} from "LIBRARY";\nload().then(model => postMessage([...model.run({x: [0, 1, 0, 0]}).y.data]));\n'


class Packages(InFolder):
    def package(self, ecosystem, name, model, *options):
        path = model if isinstance(model, Path) else self.write(f"{name}.json", model)
        self.command("modelc", "package", path, "--for", ecosystem, "-o", name, *options)

    def install_in_node(self, *names):
        self.write("package.json", '{"type": "module"}')
        packed = self.command(
            "npm", "pack", "--silent", *(f"./{name}" for name in names if (self.folder / name).is_dir())
        ).split()
        self.command("npm", "install", "--silent", *packed, *(name for name in names if "@" in name))

    def test_a_wheel_and_its_sources_work_with_numpy_alone(self):
        options = ["--name", "my-net", "--dim", "rows=1..8", "--scratch", "separate", "--package-version", "1.2.3"]
        self.package("python", "dist", dense(x=AWKWARD), *options)
        np.save(self.folder / "x.npy", rows(3))
        venv.create(self.folder / "fresh")
        python = self.folder / "fresh/bin/python"
        for pattern in ("my_net-1.2.3-*.whl", "my_net-1.2.3.tar.gz"):
            pip = (sys.executable, "-m", "pip", "--python", python)
            self.command(*pip, "install", "--no-compile", next(self.folder.glob(f"dist/{pattern}")))
            refusal, outputs = json.loads(self.command(python, "-I", "-c", USES_THE_WHEEL))
            self.assertIn(repr(AWKWARD), refusal)
            self.assert_close(outputs["y"], dense_answer(rows(3)))
            self.command(*pip, "uninstall", "--yes", "my-net")

    def test_a_wheel_has_entry_points_and_states(self):
        entries = [f"add={self.write('add.json', models.running_sum())}", f"layer={self.write('dense.json', dense())}"]
        self.command(
            "modelc", "package", *entries, "--for=python", "-o", ".", "--state=add.sum=add.next", "--dim=rows=1,3"
        )
        shutil.unpack_archive(next(self.folder.glob("net-*.whl")), self.folder, "zip")
        script = "import net; m = net.Model(); print([m.add_run(x=[1, 2])['y'].tolist() for _ in 'ab'], m.layer_run(x=[[0] * 4] * 3)['y'].shape)"
        self.assertEqual(self.command(sys.executable, "-c", script), "[[-1.0, -2.0], [-2.0, -4.0]] (3, 3)\n")

    def test_a_package_takes_retrained_weights(self):
        self.command("modelc", "package", self.write("net.json", dense(1)), "--for=python", "-o", ".", "--replaceable")
        self.package("python", "new", dense(1, weights=-models.WEIGHTS), "--replaceable")
        for folder in (self.folder, self.folder / "new"):
            shutil.unpack_archive(next(folder.glob("*.whl")), folder, "zip")
        script = "import net; print(net.Model('new/new/weights.bin').run(x=[[1, 0, 0, 0]])['y'].tolist())"
        self.assert_close(json.loads(self.command(sys.executable, "-c", script)), np.sin(-models.WEIGHTS[:1]))
        self.write("new/new/weights.bin", b"\1" + (self.folder / "new/new/weights.bin").read_bytes()[1:])
        self.assertIn("new/weights.bin", self.command(sys.executable, "-c", script, status=1).splitlines()[-1])

    def test_an_npm_package_has_every_call_and_its_types(self):
        self.package("js", "dense", dense(x=AWKWARD, y="__proto__"), "--dim", "rows=1..8")
        self.package("js", "smoothing", models.smoothing(), "--stream", "x:2=4")
        for name in ("chat", "bert-tokens"):
            self.package("js", name, FIXTURES / "checkpoints" / name, "--target", "wasm-simd", "--optimize", "size")
        entries = [
            f"add={self.write('add.json', models.running_sum())}",
            f"dense_layer={self.write('d.json', dense())}",
        ]
        self.command(
            "modelc",
            "package",
            *entries,
            "--for=js",
            "-o",
            "both",
            "--name=both",
            "--state=add.sum=add.next",
            "--dim=rows=1..4",
        )
        self.install_in_node("dense", "smoothing", "chat", "bert-tokens", "both", "typescript@5", "oxlint@1")
        x = rows(3).ravel()
        want = {
            "name": AWKWARD,
            "x": x.tolist(),
            "y": dense_answer(rows(3)).ravel().tolist(),
            "smooth": np.correlate(x[:10], models.TAPS, "same").tolist(),
            "chat": models.recorded("chat"),
            "tagger": models.recorded("bert-tokens"),
        }
        self.write("want.json", json.dumps(want))
        for name in ("calls.mjs", "typed.ts"):
            shutil.copy(PROGRAMS / name, self.folder)
        self.assertEqual(self.command("node", "calls.mjs"), "all right\n")
        types = [f"{name}/index.d.ts" for name in ("dense", "both", "bert-tokens")]
        self.command(
            "npx", "tsc", "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "typed.ts", *types
        )
        self.command("npx", "oxlint", "--deny-warnings", "typed.ts", "dense")

    def serve(self):
        """The address of the folder, and a queue of what pages post there."""
        posted = queue.Queue()

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_POST(self):
                posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=self.folder))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", posted

    def start(self, *words):
        process = subprocess.Popen(
            words, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
        )
        self.addCleanup(process.communicate)
        self.addCleanup(os.killpg, process.pid, signal.SIGKILL)
        return process

    def test_an_npm_package_works_in_a_page_in_a_worker_and_through_vite(self):
        self.package("js", "net", dense(1))
        self.install_in_node("net", "vite@8")
        address, posted = self.serve()
        for folder, library in [("plain", "../net/index.js"), (".", "net")]:
            self.write(f"{folder}/index.html", '<script type="module" src="./page.js"></script>')
            self.write(f"{folder}/page.js", PAGE.replace("LIBRARY", library).replace("REPORT", address))
            self.write(f"{folder}/worker.js", WORKER.replace("LIBRARY", library))
        self.command("npx", "vite", "build", "--base=./", "--assetsInlineLimit=0")
        greeting = self.start("env", "NO_COLOR=1", "npx", "vite", "--host=127.0.0.1").stdout
        in_development = next(found[0] for line in greeting if (found := re.search(r"http://127\S+", line)))
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
        flags += " --no-sandbox" if os.geteuid() == 0 else ""
        for number, page in enumerate([f"{address}/plain/", f"{address}/dist/", in_development]):
            self.start(
                "chromium",
                *flags.split(),
                f"--user-data-dir={self.folder}/.profile{number}",
                "--remote-debugging-port=0",
                page,
            )
            self.assert_close(posted.get(timeout=180), np.sin(models.WEIGHTS[:2]))

    def test_a_crate_is_a_dependency_like_any_other(self):
        self.package("cargo", "net", dense(x=AWKWARD), "--dim", "rows=1..8", "--no-std")
        self.command("cargo", "package", "--quiet", cwd="net")
        self.command("cargo", "test", "--quiet", cwd="net")
        self.package("cargo", "net", dense(x=AWKWARD), "--dim", "rows=1..8")
        self.command("cargo", "new", "--quiet", "--vcs", "none", "app")
        self.command("cargo", "add", "--path", "../net", cwd="app")
        main = 'let (mut model, mut y) = (net::Model::new(), [0.0; 3]); model.set_dim("rows", 1).unwrap();'
        self.write(
            "app/src/main.rs",
            f'fn main() {{ {main} model.run(&[1., 0., 0., 0.], &mut y).unwrap(); println!("{{y:?}}") }}',
        )
        self.assert_close(json.loads(self.command("cargo", "run", "--quiet", cwd="app")), np.sin(models.WEIGHTS[0]))

    def test_an_arduino_library_keeps_its_weights_in_flash(self):
        digits = FIXTURES / "digits"
        self.package(
            "arduino", "digits", digits / "net.json", "--name=digits", "--calibrate", digits / "samples", "--self-test"
        )
        self.assertEqual(json.loads((self.folder / "digits/library.json").read_text())["headers"], "digits.h")
        cortex_m = "-mthumb -mfloat-abi=hard --specs=nosys.specs"
        boards = [
            ("arm-none-eabi-", f"{cortex_m} -mcpu=cortex-m4", "r"),
            ("arm-none-eabi-", "-mthumb -mcpu=cortex-m0plus --specs=nosys.specs", "r"),
            ("arm-none-eabi-", f"{cortex_m} -mcpu=cortex-m7 -D__IMXRT1062__", "r"),
            ("riscv64-unknown-elf-", "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs --oslib=semihost", "rt"),
            ("", "", "r"),
        ]
        for tools, flags, read_only in boards:
            compiler = [f"{tools}gcc", *flags.split(), "-Os", "-Wall", "-Wextra", "-Werror", "-Idigits/src", "-c"]
            self.command(*compiler, "digits/src/digits.c")
            self.command(
                *compiler, "-xc++", "-fno-exceptions", "-include", PROGRAMS / "Arduino.h", "digits/examples/Run/Run.ino"
            )
            self.command(f"{tools}gcc", *flags.split(), "Run.o", "digits.o", "-lm", "-o", "sketch")
            self.assertRegex(self.command(f"{tools}nm", "sketch"), f" [{read_only}] digits_constants")
            self.assertEqual(".progmem" in self.command(f"{tools}objdump", "-h", "digits.o"), "IMXRT" in flags)
        self.assertRegex(self.command("./sketch"), r"^ms: 0.0000\nprobabilities: 0\.\d{4}\n$")

    def test_only_its_own_files_are_replaced(self):
        line = ["modelc", "package", self.write("m.json", dense(1)), "--for", "cargo", "-o", "out"]
        self.write("out/README.md", "mine")
        self.assertIn("README.md: it exists", self.command(*line, status=1))
        self.assertEqual(os.listdir(self.folder / "out"), ["README.md"])
        self.command(*line, "--force")
        self.command(*line, "--package-version", "2.0.0")
        manifest = self.write("out/Cargo.toml", (self.folder / "out/Cargo.toml").read_text() + 'license = "MIT"\n')
        self.assertIn("Cargo.toml: it exists", self.command(*line, status=1))
        self.assertIn("MIT", manifest.read_text())
        self.assertIn("--name my_net", self.command(*line, "--name", "My Net", status=1))
