from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

class Refusal(Exception): ...

def locate(own_file: str, spare_compiler: list[str] | None) -> None: ...
def command(arguments: list[str]) -> int: ...
def flags() -> list[str]: ...

class Built:
    library: Path
    side_file: Path | None
    notes: list[str]
    warnings: list[str]

class Source:
    def __init__(self, model: str | bytes, flags: Sequence[tuple[str, str]]) -> None: ...
    def describe(self) -> str: ...
    def build(
        self,
        samples: Sequence[tuple[str, str, Sequence[int], bytes]],
        ranges: Sequence[tuple[str, tuple[int, int]]],
    ) -> Built: ...

class Plan:
    def __init__(
        self,
        program: object,
        functions: Sequence[int],
        dims: Sequence[str],
        inputs: Sequence[tuple[str, Any, Sequence[tuple[int, int | None]]]],
        outputs: Sequence[tuple[str, Any, Sequence[int], int | None]],
    ) -> None: ...

class Runner:
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[NDArray[Any]]:
        """Runs the model, and gives the named outputs, or all of them."""
    def _use(self, plan: Plan | None) -> None: ...
