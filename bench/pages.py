"""Keeps the measured parts of the docs, which lie between `<!-- NAME -->` and `<!-- /NAME -->`."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

import contestants


def cpu(key: str = "model name") -> str:
    return str(re.findall(rf"^{key}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[0])


def rewrite(page: Path, name: str, text: str) -> None:
    print(text, flush=True)
    before, opening, rest = page.read_text().partition(f"<!-- {name} -->")
    page.write_text(f"{before}{opening}\n\n{text}\n\n{rest[rest.index(f'<!-- /{name} -->') :]}")


def measure(page: Path, parts: dict[str, Callable[[], str]]) -> None:
    """Rewrites the parts that the command line names, or all."""
    about = sys.modules["__main__"].__doc__
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(parts)}")
    names = parser.parse_args().names or list(parts)
    contestants.build_modelc()
    for name in names:
        rewrite(page, name, parts[name]())
