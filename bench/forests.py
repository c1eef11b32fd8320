"""Times classical models on one thread, against lleaves, TL2cgen, YDF and ONNX Runtime.

    python3 bench/forests.py [--modelc PROGRAM] [--rows 1,256,1000] [--prepare] [MODEL...]

Every contestant's answers are checked first. Rounds are interleaved, and each figure is the best round's.
"""

import argparse
import ctypes as c
import hashlib
import os
import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import forest_models as models
import numpy as np
import onnxruntime

# So many rows take turns, that no branch predictor learns them.
POOL = 4000
ROUNDS = 3
SECONDS = 0.05
Timer = Callable[[], float]


class Job(c.Structure):
    _fields_ = (
        *[(name, c.c_void_p) for name in ("function", "context")],
        ("input_name", c.c_char_p),
        ("output_names", c.c_char_p * 2),
        ("input_values", c.c_void_p),
        ("outputs", c.c_void_p * 2),
        *[(name, c.c_size_t) for name in ("output_count", "rows", "features", "batches")],
        *[(name, c.c_void_p) for name in ("floats", "doubles")],
    )


def library(source: Path, cache: Path) -> c.CDLL:
    def build(path: Path) -> None:
        subprocess.run([os.environ.get("CC", "cc"), "-O2", "-fPIC", "-shared", source, "-o", path, "-lm"], check=True)

    return c.CDLL(str(models.cached(cache / f"{hashlib.sha256(source.read_bytes()).hexdigest()[:16]}.so", build)))


def address(function: Any) -> int | None:
    return c.cast(function, c.c_void_p).value


class Runtime:
    """ONNX Runtime's C API, by the positions of its functions in the table."""

    def __init__(self) -> None:
        shared = c.CDLL(str(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))))
        shared.OrtGetApiBase.restype = c.POINTER(c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32))
        self.table = shared.OrtGetApiBase()[0](16)
        self.environment, self.memory, self.options = self.made(3, 3, b""), self.made(69, 1, 0), self.made(10)
        self.call(24, self.options, 1)

    def call(self, position: int, *arguments: Any) -> None:
        function = c.CFUNCTYPE(c.c_void_p, *[c.c_void_p] * len(arguments))(self.table[position])
        if function(*arguments):
            raise RuntimeError(f"ONNX Runtime's function {position} failed")

    def made(self, position: int, *arguments: Any) -> int | None:
        result = c.c_void_p()
        self.call(position, *arguments, c.byref(result))
        return result.value

    def session(self, path: Path) -> int | None:
        return self.made(7, self.environment, bytes(path), self.options)

    def tensor(self, array: np.ndarray) -> int | None:
        shape, kind = (c.c_int64 * array.ndim)(*array.shape), 7 if array.dtype == np.int64 else 1
        return self.made(49, self.memory, array.ctypes.data, array.nbytes, shape, array.ndim, kind)


class Race:
    """One model at one batch size."""

    def __init__(self, name: str, rows: int, cache: Path) -> None:
        self.name, self.rows, self.cache, self.kept = name, rows, cache, list[Any]()
        self.x = models.data(2, POOL // rows * rows)[0]
        self.doubles = self.x.astype(np.float64)
        self.driver = library(Path(__file__).with_suffix(".c"), cache)
        self.driver.seconds_per_batch.restype = c.c_double
        self.driver.seconds_per_batch.argtypes = (c.c_void_p, c.c_void_p, c.c_double)
        if name in models.BOOSTED:
            trained = models.lightgbm.Booster(model_file=models.booster(cache, name))
            self.expected = [np.float32(trained.predict(self.x[-rows:])).reshape(rows, 1)]
        else:
            self.expected = onnxruntime.InferenceSession(models.onnx(cache, name)).run(None, {"X": self.x[-rows:]})

    def require_right(self, who: str, scores: np.ndarray) -> None:
        wanted = self.expected[-1].ravel()
        # The peers that round thresholds to f32 may send a rare row the other way.
        wrong = np.mean(np.abs(scores.ravel()[: len(wanted)] - wanted) > 1e-3 * np.abs(wanted).max())
        if wrong > (0 if who == "modelc" else 0.01):
            raise SystemExit(f"{who} is wrong on {self.name}")

    def buffers(self) -> list[np.ndarray]:
        return [np.zeros_like(output) for output in self.expected]

    def timer(self, who: str, job: Job, outputs: list[np.ndarray]) -> Timer:
        job.rows, job.features, job.batches = self.rows, models.FEATURES, len(self.x) // self.rows
        job.floats, job.doubles, job.output_count = self.x.ctypes.data, self.doubles.ctypes.data, len(outputs)
        if not job.outputs[0]:
            job.outputs[: len(outputs)] = [output.ctypes.data for output in outputs]
        call = getattr(self.driver, who)
        call(c.byref(job), c.c_size_t(job.batches - 1))
        self.require_right(who, outputs[-1])
        self.kept.append(outputs)
        return lambda: self.driver.seconds_per_batch(address(call), c.addressof(job), SECONDS)

    def modelc(self, program: str, is_ranged: bool) -> Timer:
        file = (models.booster if self.name in models.BOOSTED else models.onnx)(self.cache, self.name)
        batch = f"1..{POOL}" if is_ranged else self.rows
        source = self.cache / f"{self.name}-{batch}.c"
        if not source.exists() or source.stat().st_mtime < Path(program).stat().st_mtime:
            flags = ["--name", "net", "--target", "native", "--dim", f"batch={batch}"]
            subprocess.run([program, "build", file, "-o", source, *flags], check=True, capture_output=True)
            source.touch()
        net = library(source, self.cache)
        net.net_arena_bytes.restype = c.c_size_t
        arena = c.create_string_buffer(net.net_arena_bytes())
        net.net_init(arena, c.c_size_t(len(arena)))
        if is_ranged:
            net.net_set_dim(arena, b"batch", c.c_size_t(self.rows))
        self.kept.append(arena)
        return self.timer("modelc", Job(address(net.net_invoke), c.addressof(arena)), self.buffers())

    def onnxruntime(self, runtime: Runtime) -> Timer:
        outputs, path = self.buffers(), models.onnx(self.cache, self.name)
        names = [output.name.encode() for output in models.graph(path).output]
        batches = [runtime.tensor(batch) for batch in self.x.reshape(-1, self.rows, models.FEATURES)]
        values = (c.c_void_p * len(batches))(*batches)
        self.kept.append(values)
        job = Job(runtime.table[9], runtime.session(path), b"X", (c.c_char_p * 2)(*names), c.addressof(values))
        job.outputs[: len(outputs)] = [runtime.tensor(output) for output in outputs]
        return self.timer("onnxruntime", job, outputs)

    def lleaves(self) -> Timer:
        model = models.lleaves(self.cache, self.name)
        self.kept.append(model)
        return self.timer("lleaves", Job(address(model._c_entry_func)), self.buffers())

    def tl2cgen(self) -> Timer:
        predict = c.CDLL(str(models.tl2cgen(self.cache, self.name))).predict
        return self.timer("tl2cgen", Job(address(predict)), [np.zeros(self.rows)])

    def ydf(self) -> Timer:
        """By its own benchmark, which runs in C++."""
        model, columns = models.ydf(self.cache, self.name), models.columns(self.x)
        self.require_right("ydf", model.predict(columns)[-self.rows :])
        settings = {"benchmark_duration": SECONDS, "warmup_duration": 0.01, "batch_size": self.rows, "num_threads": 1}
        return lambda: model.benchmark(columns, **settings).duration_per_example * self.rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=[*models.BOOSTED, *models.SCIKIT])
    parser.add_argument("--modelc", default="target/release/modelc")
    parser.add_argument("--cache", type=Path, default=Path("target/bench/forests"))
    parser.add_argument("--rows", default="1,256,1000")
    parser.add_argument("--prepare", action="store_true", help="train, compile and check, but time nothing")
    parser.add_argument("--ranged", action="store_true", help="compile one program for all batch sizes")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    runtime, leads = Runtime(), dict[int, list[float]]()
    for name in arguments.models:
        for rows in map(int, arguments.rows.split(",")):
            race = Race(name, rows, arguments.cache.resolve())
            timers = {"modelc": race.modelc(arguments.modelc, arguments.ranged)}
            if not arguments.alone:
                timers["onnxruntime"] = race.onnxruntime(runtime)
            if not arguments.alone and name in models.COMPILED_BY_PEERS:
                timers |= {"lleaves": race.lleaves(), "tl2cgen": race.tl2cgen(), "ydf": race.ydf()}
            if arguments.prepare:
                continue
            rounds = [{who: timer() for who, timer in timers.items()} for _ in range(ROUNDS)]
            best = {who: min(one[who] for one in rounds) for who in timers}
            own = best.pop("modelc")
            ratios = "".join(f"  {who} {seconds / own:5.1f}x" for who, seconds in best.items())
            print(f"{name:22} {rows:5} rows {own / rows * 1e9:9.1f} ns a row{ratios}", flush=True)
            if len(best) > 1:
                leads.setdefault(rows, []).append(min(best.values()) / own)
    for rows, each in leads.items():
        print(f"at {rows} row(s), {statistics.geometric_mean(each):.1f}x the fastest peer in geometric mean")


if __name__ == "__main__":
    main()
