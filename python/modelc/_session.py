"""A model that compiles itself for the shapes that it meets."""

from __future__ import annotations

import ctypes
import json
import logging
import os
import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._bundle import Bundle, stamp, with_paths
from ._calls import Calls
from ._installation import locate
from ._options import Flag
from ._program import SHAPE_STATUS, Array, Error, Program, Tensor, as_arrays, dtype_of, require_shape
from ._texts import as_positions, as_texts

LEAST_BOUND = 16
MOST_BUILDS = 32
# The state of random operators.
GENERATOR = "modelc.random"
ONNX_TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float", "f64": "double"}

_log = logging.getLogger("modelc")
# One model compiles at a time, and a fork waits for it.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class NodeArg(NamedTuple):
    """An input or an output, as ONNX Runtime describes one."""

    name: str
    type: str
    shape: list[int | str | None]

    @classmethod
    def described(cls, about: Mapping[str, Any]) -> NodeArg:
        kind = about["type"] and ONNX_TYPES.get(about["type"], dtype_of(about["type"]).name)
        if about.get("labels") or (about.get("categories") and kind == "int64"):
            kind = "string"
        return cls(about["name"], f"tensor({kind})" if kind else "", about["shape"] or [])


@dataclass
class ModelMetadata:
    graph_name: str = ""
    producer_name: str = ""
    description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


@dataclass
class _Build:
    program: Program
    # The least and the most of each size that the options leave open.
    sizes: dict[str, tuple[int, int]]
    # The inputs whose values decide a shape.
    constants: dict[str, Array]

    def __post_init__(self) -> None:
        self.plan = None if self.constants else _plan(self.program)
        self.is_widened = any(least < most for least, most in self.sizes.values())

    def covers(self, sizes: Mapping[str, int], arrays: Mapping[str, Array]) -> bool:
        if self.sizes.keys() != sizes.keys():
            return False
        is_same = (
            own.shape == arrays[name].shape and own.tobytes() == arrays[name].tobytes()
            for name, own in self.constants.items()
        )
        return all(least <= sizes[name] <= most for name, (least, most) in self.sizes.items()) and all(is_same)


def _plan(program: Program) -> _native.Plan | None:
    """For runs that need no Python."""
    entry, dims = program.entries[0], list(program.dims)
    if any(isinstance(size, str) and program.dims[size]["follows_state"] for own in entry.inputs for size in own.shape):
        return None

    def axes(tensor: Tensor) -> list[tuple[int, int | None]]:
        names = (dims.index(size) if isinstance(size, str) else None for size in tensor.shape)
        return list(zip(tensor.bounds, names, strict=True))

    functions: list[Any] = [entry.invoke, program.set_dim, getattr(entry, "output_size", None)]
    return _native.Plan(
        program,
        [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions],
        dims,
        [(tensor.name, tensor.dtype, axes(tensor)) for tensor in entry.inputs],
        [(own.name, own.dtype, own.bounds, place) for own, place in zip(entry.outputs, entry.places, strict=True)],
    )


class Session(_native.Runner, Calls):
    """What `compile` gives. It has the calls of ONNX Runtime's `InferenceSession`, and those for states, streams and text."""

    def __init__(self, model: str | bytes, flags: Sequence[Flag]) -> None:
        self._flags = with_paths(flags, os.path.abspath)
        with _compiling:
            locate()
            try:
                self._source = _native.Source(model, self._flags)
            except _native.Refusal as refusal:
                raise Error(str(refusal)) from None
        self._about: dict[str, Any] = json.loads(self._source.describe())
        self._model: str | bytes = self._about["path"] or model
        self._stamps = {file: stamp(file) for file in self._about["files"]}
        self._builds: list[_Build] = []
        self._seen: dict[str, tuple[int, int]] = {}
        self._may_widen = True
        self._first_seed = 0
        if not self._about["waits_for_inputs"]:
            self._builds.append(_Build(self._compile({}, {}), {}, {}))
            self._prefer(self._builds[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy has the model's files, compiles where it is, and starts with fresh states."""
        return _unbundled, (Bundle.of(self._model, self._flags, self._stamps),)

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.described(about) for about in self._about["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.described(about) for about in self._about["outputs"]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def get_modelmeta(self) -> ModelMetadata:
        own = dict(self._about["metadata"])
        return ModelMetadata(self._about["name"] or "", own.pop("producer", ""), own.pop("description", ""), own)

    def _program(self) -> Program:
        if not self._builds:
            raise Error("the model is compiled in its first run, since it leaves sizes open; or give them with dim=")
        return self._builds[-1].program

    def reset(self) -> None:
        if self._builds:
            super().reset()

    def seed(self, seed: int) -> None:
        if self._builds:
            super().seed(seed)
        self._first_seed = seed

    def _compile(self, arrays: Mapping[str, Array], ranges: Mapping[str, tuple[int, int]]) -> Program:
        types = {about["name"]: about["type"] for about in self._about["inputs"]}
        samples = [(name, types[name], array.shape, array.tobytes()) for name, array in arrays.items()]
        with _compiling:
            locate()
            try:
                built = self._source.build(samples, list(ranges.items()))
            except _native.Refusal as refusal:
                raise Error(str(refusal)) from None
        for note in built.notes:
            _log.info("%s", note)
        for warning in built.warnings:
            warnings.warn(warning, stacklevel=4)
        program = Program(built.library, built.side_file, maps=True)
        # Without a cache, the files last as long as this does.
        weakref.finalize(program, id, built)
        return program

    def _checked(self, feed: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, int]]:
        """The inputs, and the sizes in them that neither the model nor the options give."""
        declared = self._about["inputs"]
        tensors = [Tensor(own["name"], dtype_of(own["type"]), tuple(own["shape"] or ()), ()) for own in declared]
        arrays = as_arrays(tensors, feed)
        sizes: dict[str, int] = {}
        for about, tensor, array in zip(declared, tensors, arrays, strict=True):
            if about["shape"] is not None:
                require_shape(tensor, array)
            names = [f"{tensor.name}:{axis}" for axis in range(array.ndim)] if about["open"] is None else about["open"]
            for name, size in zip(names, array.shape, strict=False):
                if name and sizes.setdefault(name, size) != size:
                    raise ValueError(
                        f"input {tensor.name!r} has {size} for {name!r}, and an earlier axis {sizes[name]}"
                    )
        return {tensor.name: array for tensor, array in zip(tensors, arrays, strict=True)}, sizes

    def _new_build(self, arrays: Mapping[str, Array], sizes: Mapping[str, int], may_widen: bool) -> _Build:
        if self._builds and any(state["name"] != GENERATOR for state in self._builds[0].program.about["states"]):
            shapes = {name: list(array.shape) for name, array in arrays.items()}
            raise ValueError(
                f"the inputs {shapes} are unlike the first run's, whose states would be lost; give a range with dim="
            )
        pinned, ranges = {name: (size, size) for name, size in sizes.items()}, {}
        for name, size in sizes.items():
            least, most = self._seen.get(name, (size, size))
            least, most = self._seen[name] = min(least, size), max(most, size)
            if least < most and may_widen and self._may_widen:
                ranges[name] = min(least, 1), max(LEAST_BOUND, 1 << (most - 1).bit_length())
        try:
            program = self._compile(arrays, ranges)
        except Error as error:
            if not ranges:
                raise
            _log.info("each size is compiled on its own: %s", error)
            self._may_widen, ranges = False, {}
            program = self._compile(arrays, ranges)
        taken = arrays.keys() - {tensor.name for tensor in program.entries[0].inputs}
        return _Build(program, pinned | ranges, {name: np.array(arrays[name]) for name in taken})

    def _build_for(self, arrays: Mapping[str, Array], sizes: Mapping[str, int], may_widen: bool) -> _Build:
        def known() -> _Build | None:
            suits = (own for own in self._builds if own.covers(sizes, arrays) and (may_widen or not own.is_widened))
            return min(suits, key=lambda own: own.is_widened, default=None)

        if build := known():
            return build
        with _compiling:
            if not (build := known()):
                build = self._new_build(arrays, sizes, may_widen)
                self._add(build)
            return build

    def _add(self, build: _Build) -> None:
        """One that draws random numbers takes the place of the last, and goes on where that one stopped."""
        if not build.program.has("seed"):
            self._builds = [*self._builds[1 - MOST_BUILDS :], build]
            return
        generator = self.state(GENERATOR) if self._builds else None
        self._builds = [build]
        self._prefer(build)
        if generator is None:
            self.seed(self._first_seed)
        else:
            self.set_state(GENERATOR, generator)

    def _run_slowly(self, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Array]:
        """What `run` falls back on: it converts, compiles, and finds the words for an error."""
        known = [about["name"] for about in self._about["outputs"]]
        for name in output_names or ():
            if name not in known:
                raise ValueError(f"there is no output {name!r}; the model gives {known}")
        inputs = {about["name"]: about for about in self._about["inputs"]}
        feed = {name: as_positions(inputs[name], own) if name in inputs else own for name, own in feed.items()}
        if not self._about["waits_for_inputs"]:
            return self._run_on(self._builds[0], output_names, feed)
        arrays, sizes = self._checked(feed)
        build = self._build_for(arrays, sizes, may_widen=True)
        try:
            return self._run_on(build, output_names, arrays)
        except Error as error:
            # A range takes fewer sizes than a build for each would: there, a size of 1 does not broadcast.
            if error.status != SHAPE_STATUS or not build.is_widened:
                raise
        return self._run_on(self._build_for(arrays, sizes, may_widen=False), output_names, arrays)

    def _prefer(self, build: _Build) -> None:
        """The next run tries it first, unless labels must be spelled out."""
        self._use(None if any(about["labels"] for about in self._about["outputs"]) else build.plan)

    def _run_on(self, build: _Build, output_names: Sequence[str] | None, feed: Mapping[str, Any]) -> list[Array]:
        entry = build.program.entries[0]
        outputs = build.program.run(entry, {name: own for name, own in feed.items() if name not in build.constants})
        self._prefer(build)
        names, described = (
            [tensor.name for tensor in entry.outputs],
            {own["name"]: own for own in self._about["outputs"]},
        )
        outputs = [
            as_texts(described[name], own) if name in described else own
            for name, own in zip(names, outputs, strict=True)
        ]
        return [outputs[names.index(name)] for name in output_names] if output_names else outputs


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _unbundled(bundle: Bundle) -> Session:
    folder = tempfile.mkdtemp(prefix="modelc-")
    session = Session.__new__(Session)
    weakref.finalize(session, _remove, folder, os.getpid())
    Session.__init__(session, *bundle.unpack(Path(folder)))
    return session
