"""A model that modelc has compiled. `Model().run(...)` takes NumPy arrays by name, and gives a dict of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ._calls import Calls
from ._program import Array, Entry, Error, FilePath, Program, Tensor

__all__ = ["Error", "Model", "Tensor"]

_FOLDER = Path(__file__).parent


class Model(Calls):
    """Threads may share it. `weights` names a weights file to take in place of the package's own."""

    def __init__(self, weights: FilePath | None = None) -> None:
        own = _FOLDER / "weights.bin"
        if weights is not None and not own.exists():
            raise Error("this model's weights are part of its code")
        library = next(path for path in _FOLDER.glob("_library.*") if path.suffix != ".c")
        self._weights = weights
        self._own = Program(library, weights or (own if own.exists() else None))
        self.inputs: list[Tensor] = self._own.entries[0].inputs
        self.outputs: list[Tensor] = self._own.entries[0].outputs

    def _program(self) -> Program:
        return self._own

    def _run(self, entry: Entry, inputs: Mapping[str, Any]) -> dict[str, Array]:
        return {tensor.name: array for tensor, array in zip(entry.outputs, self._own.run(entry, inputs), strict=True)}

    def run(self, inputs: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Array]:
        """Inputs whose names are no identifiers can be given in a dict."""
        if self._own.entries[0].stem:
            raise Error(f"call one of {[entry.stem + 'run' for entry in self._own.entries]}")
        return self._run(self._own.entries[0], {**inputs, **named} if inputs else named)

    def __getattr__(self, name: str) -> Callable[..., dict[str, Array]]:
        """An entry point named `encode` has `encode_run`."""
        for entry in self._own.entries if name.endswith("_run") else []:
            if name == entry.stem + "run":
                return lambda inputs=None, /, **named: self._run(entry, {**(inputs or {}), **named})
        raise AttributeError(f"the model has no {name!r}")

    def __reduce__(self) -> tuple[type[Model], tuple[FilePath | None]]:
        """A copy starts with fresh states."""
        return Model, (self._weights,)
