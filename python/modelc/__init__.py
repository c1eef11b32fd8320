"""Compiles a trained model to machine code, and runs it on NumPy arrays: `modelc.compile("model.onnx").run(None, inputs)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["Error", "InferenceSession", "NodeArg", "Session", "SessionOptions", "compile"]

if TYPE_CHECKING:
    from ._api import InferenceSession, SessionOptions, compile
    from ._program import Error
    from ._session import NodeArg, Session
else:

    def __getattr__(name: str) -> Any:
        """The command starts here too, and need not wait for NumPy."""
        if name not in __all__:
            raise AttributeError(f"module 'modelc' has no attribute {name!r}")
        home = {"Error": "._program", "NodeArg": "._session", "Session": "._session"}.get(name, "._api")
        return globals().setdefault(name, getattr(import_module(home, __name__), name))
