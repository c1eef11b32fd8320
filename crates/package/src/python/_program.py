"""A compiled model's shared library: loading it, its arenas, and runs on checked arrays."""

from __future__ import annotations

import ctypes
import json
import math
import os
import queue
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FilePath = str | os.PathLike[str]

ALIGNMENT = 64
SHAPE_STATUS = 3
NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint"}
ADDRESS, SIZE, UNSIGNED = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint


class Error(RuntimeError):
    """A model that cannot be compiled or run. `status` is the generated code's number for the error, or 0."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Tensor(NamedTuple):
    """An input, an output or a state. An axis that varies has its dimension's name, or None, in place of a size."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    bounds: tuple[int, ...]

    @classmethod
    def described(cls, about: Mapping[str, Any]) -> Tensor:
        return cls(about["name"], dtype_of(about["type"]), tuple(about["shape"]), tuple(about["bounds"]))


def dtype_of(name: str) -> np.dtype[Any]:
    if name != "bf16":
        return np.dtype(name if name == "bool" else NUMPY_KINDS[name[0]] + name[1:])
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype(np.uint16)
    return np.dtype(ml_dtypes.bfloat16)


def as_array(name: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """Python's own numbers and lists are converted. An array is copied only if it is not dense."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"input {name!r} is no array: {error}") from None
    if array.dtype != dtype and not hasattr(value, "dtype") and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        is_rounded = dtype.kind not in "biu" and np.array_equal(np.isfinite(converted), np.isfinite(array))
        if not (is_rounded or np.array_equal(converted, array)):
            raise ValueError(f"input {name!r} has a value that {dtype} cannot hold")
        return converted
    if array.dtype != dtype:
        raise TypeError(f"input {name!r} must be {dtype}, not {array.dtype}; convert it with astype")
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def as_arrays(tensors: Sequence[Tensor], given: Mapping[str, Any]) -> list[Array]:
    names = [tensor.name for tensor in tensors]
    for name in given:
        if name not in names:
            raise ValueError(f"there is no input {name!r}; the model takes {names}")
    for name in names:
        if name not in given:
            raise ValueError(f"input {name!r} is missing")
    return [as_array(tensor.name, given[tensor.name], tensor.dtype) for tensor in tensors]


def require_shape(tensor: Tensor, array: Array) -> None:
    is_free = [not isinstance(size, int) for size in tensor.shape]
    sizes = zip(is_free, tensor.shape, array.shape, strict=False)
    if array.ndim != len(tensor.shape) or not all(free or wanted == own for free, wanted, own in sizes):
        raise ValueError(f"input {tensor.name!r} must have the shape {list(tensor.shape)}, not {list(array.shape)}")


def _address(array: Array) -> int:
    try:
        # Several times as quick, but only for arrays that are writable and not empty.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return array.ctypes.data


def _is_exactly(value: Any, tensor: Tensor) -> bool:
    return (
        type(value) is np.ndarray and value.dtype is tensor.dtype and value.shape == tensor.shape and value.flags.carray
    )


def _aligned(size: int) -> Array:
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % ALIGNMENT :][:size]


def _read(path: FilePath) -> Array:
    contents = _aligned(os.path.getsize(path))
    with open(path, "rb") as file:
        return contents[: file.readinto(contents.data)]


class Entry:
    """An entry point. Outputs whose size varies are first written after the arena, at their `places`."""

    def __init__(self, program: Program, about: Mapping[str, Any], first_place: int) -> None:
        self.stem: str = about["stem"]
        self.inputs, self.outputs = ([Tensor.described(own) for own in about[side]] for side in ("inputs", "outputs"))
        self.invoke = program.function(self.stem + "invoke", ADDRESS, ADDRESS, ADDRESS)
        self.pack_inputs, self.pack_outputs = (
            struct.Struct("P" * len(own)).pack for own in (self.inputs, self.outputs)
        )
        self.places: list[int | None] = []
        self.end = first_place
        for output in self.outputs:
            self.places.append(None if output.shape == output.bounds else self.end)
            if output.shape != output.bounds:
                self.end += -(-math.prod(output.bounds) * output.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        self.has_fixed_outputs = all(place is None for place in self.places)
        if program.has(self.stem + "output_size"):
            self.output_size = program.function(self.stem + "output_size", ADDRESS, UNSIGNED, UNSIGNED, gives=SIZE)


class Program:
    """Each thread that runs it gets an arena. A model that remembers anything has only one, and they take turns."""

    def __init__(self, library: FilePath, side_file: FilePath | None, *, maps: bool = False) -> None:
        """Weights may be mapped only if nobody writes to their file."""
        self._library = ctypes.CDLL(os.fspath(library))
        self.about: dict[str, Any] = json.loads(self.function("interface", gives=ctypes.c_char_p)())
        self.dims: dict[str, dict[str, Any]] = {dim["name"]: dim for dim in self.about["dims"]}
        self._side_file = side_file
        self._weights: Array | None = None
        if side_file and self.has("init_weights"):
            self._weights = np.memmap(side_file, np.uint8, "r") if maps else _read(side_file)
        first_place = -(-(self.about["arena_bytes"] + self.about["scratch_bytes"]) // ALIGNMENT) * ALIGNMENT
        self.entries = [Entry(self, about, first_place) for about in self.about["entries"]]
        self.set_dim = self.function("set_dim", ADDRESS, ctypes.c_char_p, SIZE) if self.dims else None
        self.free: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._holder: int | None = None
        self._blocks: dict[int, Array] = {}
        weakref.finalize(self, _release, self.function("release", ADDRESS), self._blocks).atexit = False
        self.free.put(self._new_arena())
        if self.about["remembers"]:
            _REMEMBERING.add(self)

    def has(self, name: str) -> bool:
        return hasattr(self._library, "net_" + name)

    def function(self, name: str, *parameters: Any, gives: Any = ctypes.c_int) -> Any:
        if not self.has(name):
            raise Error(f"this model has no call {name!r}")
        function = getattr(self._library, "net_" + name)
        function.argtypes, function.restype = parameters, gives
        return function

    def check(self, status: int, circumstance: str = "") -> None:
        if status:
            message = self.function("error_string", ctypes.c_int, gives=ctypes.c_char_p)(status).decode()
            raise Error(message + circumstance, status)

    def fail(self, status: int, inputs: Sequence[Array], entry: Entry | None = None) -> None:
        tensors = zip((entry or self.entries[0]).inputs, inputs, strict=True)
        self.check(status, f", with the inputs { {tensor.name: list(array.shape) for tensor, array in tensors} }")

    def _new_arena(self) -> int:
        block, size = _aligned(max(entry.end for entry in self.entries)), self.about["arena_bytes"]
        arena = block.ctypes.data
        if self._weights is not None:
            init = self.function("init_weights", ADDRESS, SIZE, ADDRESS, SIZE)
            self.check(init(arena, size, self._weights.ctypes.data, len(self._weights)), f": {self._side_file}")
        elif self._side_file:
            self.check(self.function("open", ADDRESS, SIZE, ctypes.c_char_p)(arena, size, os.fsencode(self._side_file)))
        else:
            self.check(self.function("init", ADDRESS, SIZE)(arena, size))
        self._blocks[arena] = block
        if self.about["scratch_bytes"]:
            set_scratch = self.function("set_scratch", ADDRESS, ADDRESS, SIZE)
            self.check(set_scratch(arena, arena + size, self.about["scratch_bytes"]))
        return arena

    def take(self) -> int:
        """An arena, to be put back into `free`."""
        if self._holder == threading.get_ident():
            raise Error("a model cannot be used from its own callback")
        try:
            return self.free.get(block=self.about["remembers"])
        except queue.Empty:
            return self._new_arena()

    @contextmanager
    def arena(self) -> Iterator[int]:
        arena = self.take()
        self._holder = threading.get_ident() if self.about["remembers"] else None
        try:
            yield arena
        finally:
            self._holder = None
            self.free.put(arena)

    def run(self, entry: Entry, given: Mapping[str, Any]) -> list[Array]:
        arrays: list[Any] = [given.get(tensor.name) for tensor in entry.inputs]
        is_plain = entry.has_fixed_outputs and len(given) == len(arrays) and all(map(_is_exactly, arrays, entry.inputs))
        arrays, arena = arrays if is_plain else as_arrays(entry.inputs, given), self.take()
        try:
            if not is_plain:
                return self.call(
                    entry,
                    arena,
                    arrays,
                    lambda inputs, outputs: entry.invoke(
                        arena, entry.pack_inputs(*inputs), entry.pack_outputs(*outputs)
                    ),
                )
            outputs = [np.empty(tensor.bounds, tensor.dtype) for tensor in entry.outputs]
            if status := entry.invoke(
                arena, entry.pack_inputs(*map(_address, arrays)), entry.pack_outputs(*map(_address, outputs))
            ):
                self.fail(status, arrays, entry)
            return outputs
        finally:
            self.free.put(arena)

    def call(
        self, entry: Entry, arena: int, arrays: Sequence[Array], invoke: Callable[[list[int], list[int]], int]
    ) -> list[Array]:
        """`invoke` gets the addresses of the inputs and of the outputs."""
        self._set_sizes(entry, arena, arrays)
        block, outputs = self._blocks[arena], []
        for tensor, place in zip(entry.outputs, entry.places, strict=True):
            outputs.append(np.ndarray(tensor.bounds, tensor.dtype, *(() if place is None else (block, place))))
        status = invoke(list(map(_address, arrays)), list(map(_address, outputs)))
        if status:
            self.fail(status, arrays, entry)
        for number, place in enumerate(entry.places):
            if place is not None:
                shape = [entry.output_size(arena, number, axis) for axis in range(outputs[number].ndim)]
                outputs[number] = np.ndarray(shape, outputs[number].dtype, block, place).copy()
        return outputs

    def _set_sizes(self, entry: Entry, arena: int, arrays: Sequence[Array]) -> None:
        sizes: dict[str, int] = {}
        for tensor, array in zip(entry.inputs, arrays, strict=True):
            if array.shape == tensor.shape:
                continue
            require_shape(tensor, array)
            for name, size in zip(tensor.shape, array.shape, strict=True):
                if isinstance(name, str) and (wanted := self._set_size(arena, name, size, sizes)):
                    raise ValueError(f"input {tensor.name!r} has {size} for {name!r}, which must be {wanted}")

    def _set_size(self, arena: int, name: str, size: int, known: dict[str, int]) -> str | None:
        """Says what the size must be, if it is not."""
        dim = self.dims[name]
        if dim["follows_state"]:
            own = self.function("get_dim", ADDRESS, ctypes.c_char_p, gives=SIZE)(arena, name.encode())
            return None if own == size else f"{own}, as in the state"
        if known.setdefault(name, size) != size:
            return f"{known[name]}, as on an earlier axis"
        if self.set_dim and self.set_dim(arena, name.encode(), size):
            return f"one of {dim['list']}" if dim["list"] else f"from {dim['least']} to {dim['most']}"
        return None


def _release(release: Callable[[int], object], blocks: dict[int, Array]) -> None:
    for arena in blocks:
        release(arena)


_REMEMBERING: weakref.WeakSet[Program] = weakref.WeakSet()
_FORKING = threading.Lock()
_PAUSED: list[tuple[Program, int]] = []


def _pause() -> None:
    """A fork waits for the runs of other threads, since the child would get their states half written."""
    _FORKING.acquire()
    _PAUSED.extend((own, own.take()) for own in list(_REMEMBERING) if own._holder != threading.get_ident())


def _resume() -> None:
    while _PAUSED:
        program, arena = _PAUSED.pop()
        program.free.put(arena)
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
