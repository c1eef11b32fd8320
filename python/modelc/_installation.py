"""Tells the native module what only Python knows of this installation."""

import sys
from importlib.util import find_spec

from . import _native


def locate() -> None:
    """The compiler of the extra `compiler` serves where the system has none. It may be installed at any time."""
    _native.locate(_native.__file__, [sys.executable, "-m", "ziglang", "cc"] if find_spec("ziglang") else None)
