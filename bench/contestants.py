"""The things that are timed: modelc's output, ONNX Runtime through its C API, a rival generator, other runtimes.

Each is built once by `prepare`, in a process of its own, and then timed whenever it is asked.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import peers

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "target" / "bench"
MODELC = os.environ.get("MODELC", str(ROOT / "target" / "release" / "modelc"))
RUST_TYPES = {
    "float32": "f32",
    "float64": "f64",
    "int32": "i32",
    "int64": "i64",
    "uint8": "u8",
    "int8": "i8",
    "bool": "bool",
}


@dataclass
class Contestant:
    seconds: Callable[[int], float]  # for that many inferences
    outputs: Callable[[], Sequence[Any]]  # of one more inference
    facts: dict[str, float] = field(default_factory=dict)


def run(*command: object, cwd: Path = ROOT) -> str:
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def build_modelc() -> None:
    if "MODELC" not in os.environ:
        run("cargo", "build", "--release", "-p", "modelc-cli")


@cache
def native() -> ctypes.CDLL:
    WORK.mkdir(parents=True, exist_ok=True)
    path = WORK / f"native-{os.getpid()}.so"
    run("gcc", "-O2", "-march=native", "-shared", "-fPIC", ROOT / "bench" / "native.c", "-o", path)
    library = ctypes.CDLL(str(path))
    path.unlink()
    library.repeat.restype = library.peak.restype = ctypes.c_double
    return library


def words(values: Sequence[Any]) -> Any:
    """An array of machine words, which keeps alive what they point to."""

    def word(value: Any) -> int | None:
        if isinstance(value, np.ndarray):
            return int(value.ctypes.data)
        return value if value is None or isinstance(value, int) else ctypes.cast(value, ctypes.c_void_p).value

    array: Any = (ctypes.c_void_p * len(values))(*map(word, values))
    array.owners = values
    return array


def from_function(function: Any, arguments: Sequence[Any], outputs: list[np.ndarray]) -> Contestant:
    packed = words([*arguments, *[None] * (8 - len(arguments))])

    def seconds(calls: int) -> float:
        return float(native().repeat(function, packed, ctypes.c_size_t(calls)))

    def results() -> list[np.ndarray]:
        seconds(1)
        return outputs

    return Contestant(seconds, results)


def empty_outputs(case: Any) -> list[np.ndarray]:
    return [np.zeros_like(y) for y in case.outputs.values()]


def build(case: Any, source: Path, *flags: object) -> dict[str, float]:
    """Runs modelc with the case's shapes, and returns figures from its report."""
    source.parent.mkdir(parents=True, exist_ok=True)
    shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in case.inputs.items() if x.shape]
    report = source.with_suffix(".json")
    run(MODELC, "build", case.model, "-o", source, "--report", report, *shapes, *flags)
    figures = json.loads(report.read_text())
    return {key: figures[key] for key in ("macs", "executed_macs", "arena_bytes", "data_bytes")}


def rust_wrapper(case: Any) -> str:
    def slices(kind: str, arrays: dict[str, np.ndarray], make: str) -> list[str]:
        return [
            f"std::slice::{make}(*{kind}.add({n}) as *mut {RUST_TYPES[x.dtype.name]}, {x.size})"
            for n, x in enumerate(arrays.values())
        ]

    arguments = slices("inputs", case.inputs, "from_raw_parts") + slices("outputs", case.outputs, "from_raw_parts_mut")
    return f"""mod net;
#[unsafe(no_mangle)]
pub extern "C" fn open() -> Box<net::Model> {{ Box::new(net::Model::new()) }}
#[unsafe(no_mangle)]
pub unsafe extern "C" fn invoke(model: &mut net::Model, inputs: *const *mut u8, outputs: *const *mut u8) {{
    unsafe {{ model.run({", ".join(arguments)}).unwrap() }}
}}
"""


def modelc(
    case: Any, threads: int, language: str, target: str = "auto", embed: str = "file", flags: Sequence[object] = ()
) -> Contestant:
    """Compiled as users compile it: optimised, with no flag for the processor."""
    folder = WORK / f"{case.folder.name}-{language}-{target}-{embed}-{threads}"
    if flags:  # a library stays loaded, so another build needs another path
        folder /= hashlib.sha256(repr(flags).encode()).hexdigest()[:8]
    start, library = time.perf_counter(), folder / "net.so"
    source = folder / ("net.c" if language == "c" else "net.rs")
    facts = build(case, source, "--target", target, "--embed", embed, "--threads", threads, *flags)
    if language == "c":
        run("gcc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm", "-pthread")
    else:
        (folder / "lib.rs").write_text(rust_wrapper(case))
        run("rustc", "--edition=2024", "-Copt-level=3", "--crate-type=cdylib", folder / "lib.rs", "-o", library)
    facts["build_seconds"] = time.perf_counter() - start
    functions = re.findall(r"^\d+ (\d+) [tT] (?:net_|.*lib::net::)", run("nm", "-CS", "-td", library), re.MULTILINE)
    facts["code_bytes"] = sum(map(int, functions))
    net = ctypes.CDLL(str(library))
    if language == "c":
        size = int(facts["arena_bytes"])
        model, invoke = np.empty(size, np.uint8), net.net_invoke
        if net.net_init(ctypes.c_void_p(model.ctypes.data), ctypes.c_size_t(size)):
            raise RuntimeError("net_init failed")
    else:
        net.open.restype = ctypes.c_void_p
        model, invoke = net.open(), net.invoke
    outputs = empty_outputs(case)
    contestant = from_function(invoke, [model, words(list(case.inputs.values())), words(outputs)], outputs)
    contestant.facts = facts
    return contestant


def wasm(case: Any, target: str) -> Contestant:
    """modelc's C under node. Only the SIMD build may use vectors."""
    folder = WORK / f"{case.folder.name}-wasm-{target}"
    facts = build(case, folder / "net.c", "--target", target, "--embed", "file")
    exports = [f"-Wl,--export={name}" for name in ("net_init", "net_invoke", "net_arena_bytes", "__heap_base")]
    simd = {"wasm-simd": ["-msimd128"], "wasm-relaxed": ["-mrelaxed-simd"]}.get(target, [])
    run(
        "clang-19",
        "--target=wasm32",
        "-O2",
        *simd,
        "-mbulk-memory",
        "-nostdlib",
        "-Wl,--no-entry",
        *exports,
        "net.c",
        "-o",
        "net.wasm",
        cwd=folder,
    )
    for n, x in enumerate(case.inputs.values()):
        x.tofile(folder / f"input{n}")
    sizes = [str(y.nbytes) for y in case.outputs.values()]
    node = subprocess.Popen(
        ["node", "--no-liftoff", ROOT / "bench" / "wasm.mjs", str(len(case.inputs)), *sizes],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def seconds(calls: int) -> float:
        assert node.stdin and node.stdout
        print(calls, file=node.stdin, flush=True)
        return float(node.stdout.readline())

    def results() -> list[np.ndarray]:
        seconds(0)
        return [np.fromfile(folder / f"output{n}", y.dtype) for n, y in enumerate(case.outputs.values())]

    return Contestant(seconds, results, facts)


def ort(case: Any, threads: int) -> Contestant:
    """ONNX Runtime through its C API, with tensors made once. The numbers are places in its `OrtApi` table."""
    import onnx
    import onnxruntime

    library = ctypes.CDLL(str(next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))))
    library.OrtGetApiBase.restype = table = ctypes.POINTER(ctypes.c_void_p)
    api = ctypes.CFUNCTYPE(table, ctypes.c_uint32)(library.OrtGetApiBase()[0])(16)

    def call(place: int, *arguments: Any) -> None:
        signature = ctypes.CFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
        if signature(api[place])(*words(arguments)):
            raise RuntimeError(f"function {place} of ONNX Runtime's C API failed")

    def create(place: int, *arguments: Any) -> int:
        made = words([None])
        call(place, *arguments, made)
        return int(made[0])

    create_env, create_session, run_session, create_options, set_threads = 3, 7, 9, 10, 24
    wrap_tensor, cpu_memory, errors_only = 49, 69, 3
    options, memory = create(create_options), create(cpu_memory, 0, 0)
    call(set_threads, options, threads)
    session = create(create_session, create(create_env, errors_only, b"bench"), case.pinned().encode(), options)

    def tensors(arrays: Sequence[np.ndarray]) -> Any:
        return words(
            [
                create(
                    wrap_tensor,
                    memory,
                    x,
                    x.nbytes,
                    np.array(x.shape, np.int64),
                    x.ndim,
                    int(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)),
                )
                for x in arrays
            ]
        )

    outputs = empty_outputs(case)
    names = [words([name.encode() for name in group]) for group in (case.inputs, case.outputs)]
    arguments = [
        session,
        None,
        names[0],
        tensors(list(case.inputs.values())),
        len(case.inputs),
        names[1],
        len(outputs),
        tensors(outputs),
    ]
    return from_function(ctypes.c_void_p(api[run_session]), arguments, outputs)


def emx(case: Any) -> Contestant:
    """emx-onnx-cgen's C, with every advantage that the compiler can give it."""
    folder = WORK / f"{case.folder.name}-emx"
    folder.mkdir(parents=True, exist_ok=True)
    run(
        Path(sys.executable).with_name("emx-onnx-cgen"),
        "compile",
        case.pinned(),
        "model.c",
        "--model-name",
        "model",
        cwd=folder,
    )
    run(
        "gcc", "-O3", "-march=native", "-ffast-math", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm", cwd=folder
    )
    library, outputs = ctypes.CDLL(str(folder / "model.so")), empty_outputs(case)
    library.model_load(str(folder / "model.bin").encode())
    return from_function(library.model, [*case.inputs.values(), *outputs], outputs)


def from_callable(infer: Callable[[], object], outputs: Callable[[], Sequence[Any]]) -> Contestant:
    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            infer()
        return time.perf_counter() - start

    return Contestant(seconds, outputs)


def runtime(case: Any, threads: int, name: str) -> Contestant:
    infer = peers.PEERS[name](case, threads)
    return from_callable(infer, infer)


def prepare(name: str, case: Any, threads: int) -> Contestant:
    """modelc's names are `c` or `rust`, then optionally `:TARGET` and `:EMBED`; or `wasm:TARGET`."""
    kind, *settings = name.split(":")
    if kind in ("c", "rust"):
        return modelc(case, threads, kind, *settings)
    if kind == "wasm":
        return wasm(case, *settings)
    if kind == "emx":
        return emx(case)
    return ort(case, threads) if kind == "ort" else runtime(case, threads, kind)
