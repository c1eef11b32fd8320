"""The ways to get a session."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Protocol

from ._options import as_flags
from ._session import Session


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | _Serializable


def compile(model: ModelLike, **options: Any) -> Session:
    """Compiles a model for this machine, or finds it in the cache.

    The model is whatever the command takes, the bytes of a file, or an `onnx.ModelProto`. The keywords are the command's
    options, as in `dim={"seq": range(1, 513)}, threads=2`. Sizes that are left open are taken from the runs.
    """
    return Session(_path_or_bytes(model), list(as_flags(options)))


def _path_or_bytes(model: ModelLike) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise TypeError(f"a model is a path, bytes or an ONNX model, not {type(model).__name__}")


@dataclass
class SessionOptions:
    """Of ONNX Runtime's options, only the number of threads has a meaning here. Any other may be set."""

    intra_op_num_threads: int = 0


class InferenceSession(Session):
    """`compile`, with ONNX Runtime's arguments. The model runs on the processor, whatever the providers."""

    def __init__(
        self,
        path_or_bytes: ModelLike,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **options: Any,
    ) -> None:
        options.setdefault("threads", getattr(sess_options, "intra_op_num_threads", 0) or None)
        super().__init__(_path_or_bytes(path_or_bytes), list(as_flags(options)))
