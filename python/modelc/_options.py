"""Spells keywords as the command's options."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native

Flag = tuple[str, str]


def _size(size: Any) -> str:
    if isinstance(size, range) and size.step == 1:
        return f"{size.start}..{size.stop - 1}"
    return ",".join(map(str, size)) if isinstance(size, range | list | tuple) else str(size)


def _value(flag: str, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if flag == "--shape":
        return "x".join(map(_size, value))
    if flag == "--const":
        return ",".join(str(number).lower() for number in np.ravel(value).tolist())
    return f"{100 * value:g}%" if flag == "--max-error" else _size(value)


def as_flags(options: Mapping[str, Any]) -> Iterator[Flag]:
    """A dict gives the option for each of its pairs, and a list for each of its items."""
    for keyword, value in options.items():
        flag = "--" + keyword.replace("_", "-")
        if flag not in _native.flags():
            raise TypeError(f"there is no option {keyword!r}; `modelc build --help` lists them")
        if isinstance(value, Mapping):
            yield from ((flag, f"{key}={_value(flag, own)}") for key, own in value.items())
        elif isinstance(value, list | tuple):
            yield from ((flag, _value(flag, own)) for own in value)
        elif value is not None and value is not False:
            yield flag, "" if value is True else _value(flag, value)
