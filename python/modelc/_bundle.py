"""A model's files in one value, for a process that may be on another machine."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from ._options import Flag
from ._program import Error

Stamp = tuple[int, int] | None


def stamp(file: str) -> Stamp:
    return (os.stat(file).st_size, os.stat(file).st_mtime_ns) if os.path.exists(file) else None


def with_paths(flags: Sequence[Flag], move: Callable[[str], str]) -> list[Flag]:
    """Changes each path of a file that an option reads."""

    def moved(flag: str, value: str) -> str:
        name, mark, file = value.partition("=@")
        if flag == "--const" and mark:
            return name + mark + move(file)
        return move(value) if flag in ("--calibrate", "--tuning") else value

    return [(flag, moved(flag, value)) for flag, value in flags]


def _rootless(path: str) -> str:
    return PurePath(*Path(path).parts[1:]).as_posix()


class Bundle(NamedTuple):
    """Its paths are the absolute ones without their root, so that files keep their places among each other."""

    model: str | bytes
    flags: list[Flag]
    files: dict[str, bytes]

    @classmethod
    def of(cls, model: str | bytes, flags: Sequence[Flag], stamps: Mapping[str, Stamp]) -> Bundle:
        for file, known in stamps.items():
            if stamp(file) != known:
                raise Error(f"cannot pickle the session: {file} has changed since it was read")
        files = {_rootless(file): Path(file).read_bytes() for file in stamps if os.path.isfile(file)}
        own_flags = with_paths([flag for flag in flags if flag[0] != "--report"], _rootless)
        return cls(_rootless(model) if isinstance(model, str) else model, own_flags, files)

    def unpack(self, root: Path) -> tuple[str | bytes, list[Flag]]:
        for name, contents in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(contents)
        model = str(root / self.model) if isinstance(self.model, str) else self.model
        return model, with_paths(self.flags, lambda path: str(root / path))
