"""Other inference runtimes, set up to run a zoo model at batch 1 in true float32. compare.py times them.

Each gets the model with its input shapes pinned. Converted models are kept in $MODELC_PEERS (default
~/.cache/modelc-peers). `iree` needs iree-base-compiler and iree-base-runtime, besides requirements.txt.
"""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # on by default; only read when onnxruntime loads
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses its stub


CACHE = Path(os.environ.get("MODELC_PEERS", "~/.cache/modelc-peers")).expanduser()
IREE_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=262144",
]  # minilm exceeds the default 32 KiB

Run = Callable[[], Sequence[Any]]  # returns the outputs, in the peer's own tensor type


class Case:
    """A zoo folder: the model, its inputs and its expected outputs."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.model = self.folder / "model.onnx"
        self.inputs, self.outputs = self._tensors("input"), self._tensors("output")
        key = hashlib.sha256(f"{self.model} {self.model.stat().st_mtime_ns}".encode()).hexdigest()
        self.cache = CACHE / f"{self.folder.name}-{key[:8]}"
        self.cache.mkdir(parents=True, exist_ok=True)

    def _tensors(self, kind: str) -> dict[str, np.ndarray]:
        files = sorted(self.folder.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: (len(p.name), p))
        return {t.name: onnx.numpy_helper.to_array(t).copy() for t in map(onnx.load_tensor, files)}

    def pinned(self) -> str:
        """Path of a copy of the model whose inputs and outputs have static shapes."""
        path = self.cache / "pinned.onnx"
        if not path.exists():
            model, arrays = onnx.load(self.model), self.inputs | self.outputs
            del model.graph.value_info[:]  # symbolic annotations would contradict the pinned shapes
            for value in [*model.graph.input, *model.graph.output]:
                if value.name in arrays:
                    dtype = value.type.tensor_type.elem_type
                    value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, arrays[value.name].shape))
            path.with_suffix(".tmp").write_bytes(model.SerializeToString())
            path.with_suffix(".tmp").replace(path)
        return str(path)

    def convert(self, product: str, *command: str) -> str:
        """Run a converter in the cache folder, once, and return the path of what it produces."""
        path, stamp = self.cache / product, self.cache / f"{product}.done"
        if not stamp.exists():
            done = subprocess.run(
                command, cwd=self.cache, capture_output=True, text=True, errors="replace", check=False
            )
            log = done.stdout + done.stderr
            (self.cache / f"{product}.log").write_text(log)
            if done.returncode or not path.exists():
                errors = [line for line in log.splitlines() if "error" in line.lower()]
                raise RuntimeError(f"no {product} (exit {done.returncode}): {errors[0] if errors else log[-200:]}")
            stamp.touch()
        return str(path)

    def error(self, outputs: Sequence[Any]) -> float:
        errors = []
        for got, want in zip(outputs, self.outputs.values(), strict=True):
            value = next((getattr(got, method)() for method in ("to_numpy", "read") if hasattr(got, method)), got)
            errors.append(np.abs(np.asarray(value).reshape(want.shape) - want).max() / np.abs(want).max())
        return float(np.max(errors))


def tool(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


def openvino(case: Case, threads: int = 1, f32: bool = True) -> Run:
    import openvino as ov

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if f32:  # the default is bf16 where the CPU has it
        config |= {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    request = ov.Core().compile_model(case.pinned(), "CPU", config).create_infer_request()
    for name, x in case.inputs.items():
        request.get_tensor(name).data[...] = x
    call = partial(ov._pyopenvino.InferRequest.infer, request, {}, share_outputs=True, decode_strings=False)
    return lambda: list(call().values())


def tract(case: Case, threads: int = 1) -> Run:
    import tract as rt

    if threads != 1:
        raise ValueError("tract's Python binding is single-threaded")
    state = rt.onnx().load(case.pinned()).into_model().into_runnable().spawn_state()
    return partial(state.run, [rt.Tensor.from_numpy(x) for x in case.inputs.values()])


def ncnn(case: Case, threads: int = 1) -> Run:
    import ncnn as rt

    files = []
    for n, x in enumerate(case.inputs.values()):
        files.append(f"in{n}.npy")
        np.save(case.cache / files[-1], x)
    pnnx = str(Path(rt.__file__).parents[1] / "pnnx" / "pnnx")  # the binary: its wrapper needs torch
    param = case.convert("pinned.ncnn.param", pnnx, Path(case.pinned()).name, "fp16=0", f"input={','.join(files)}")
    net = rt.Net()
    net.opt.num_threads = threads
    for flag in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(net.opt, f"use_{flag}", False)
    if net.load_param(param) or net.load_model(param.removesuffix("param") + "bin"):
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    example = (case.cache / "pinned_ncnn.py").read_text()  # says which axis pnnx took for the batch
    inputs = {}
    for n, x in enumerate(case.inputs.values()):
        if batch := re.search(rf"\bin{n}\.(?:squeeze\(|numpy\(\), batch_index=)(\d)\b", example):
            x = x.squeeze(int(batch[1]))
        x = np.ascontiguousarray(x, np.int32 if x.dtype == np.int64 else None)
        inputs[f"in{n}"] = rt.Mat(x).clone()
    names = [f"out{n}" for n in range(len(case.outputs))]

    def run() -> list[Any]:
        extractor = net.create_extractor()
        for name, mat in inputs.items():
            extractor.input(name, mat)
        return [extractor.extract(name)[1] for name in names]

    return run


def mnn(case: Case, threads: int = 1) -> Run:
    import MNN

    # The `mnnconvert` command uploads usage logs; the native converter that it wraps does not.
    path = case.convert(
        "model.mnn",
        sys.executable,
        "-c",
        "import sys, _tools; _tools.mnnconvert(sys.argv)",
        "-f",
        "ONNX",
        "--modelFile",
        case.pinned(),
        "--MNNModel",
        "model.mnn",
    )
    manager = MNN.nn.create_runtime_manager(({"backend": 0, "precision": 1, "numThread": threads},))  # CPU, high
    net = MNN.nn.load_module_from_file(
        path, list(case.inputs), list(case.outputs), runtime_manager=manager, shape_mutable=False
    )
    inputs = []
    for x in case.inputs.values():
        x, dtype = (x, MNN.expr.float) if x.dtype == np.float32 else (x.astype(np.int32), MNN.expr.int)
        inputs.append(MNN.expr.const(x.ravel().tolist(), list(x.shape), MNN.expr.NCHW, dtype))

    def run(_kept_alive: Any = manager) -> list[Any]:
        return [MNN.expr.convert(y, MNN.expr.NCHW) for y in net.forward(inputs)]

    return run


def iree(case: Case, threads: int = 1) -> Run:
    import iree.runtime as rt

    opset = max(o.version for o in onnx.load(case.pinned()).opset_import if o.domain in ("", "ai.onnx"))
    upgrade = ["--opset-version", "17"] if opset < 17 else []  # as IREE's ONNX guide advises
    mlir = case.convert("model.mlir", tool("iree-import-onnx"), case.pinned(), *upgrade, "-o", "model.mlir")
    vmfb = case.convert("model.vmfb", tool("iree-compile"), mlir, *IREE_FLAGS, "-o", "model.vmfb")
    rt.flags.parse_flags(f"--task_topology_group_count={threads}")
    config = rt.Config("local-sync" if threads == 1 else "local-task")
    module = rt.VmModule.mmap(config.vm_instance, vmfb)
    name = next(n for n in module.function_names if "$" not in n and not n.startswith("__"))
    function = rt.load_vm_module(module, config)[name]
    call = partial(function, *(rt.asdevicearray(config.device, x) for x in case.inputs.values()))
    return call if len(case.outputs) > 1 else lambda: [call()]


PEERS: dict[str, Callable[[Case, int], Run]] = {
    "openvino": openvino,
    "openvino-default": partial(openvino, f32=False),
    "tract": tract,
    "ncnn": ncnn,
    "mnn": mnn,
    "iree": iree,
}
