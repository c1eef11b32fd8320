#!/usr/bin/env python3
"""Times Piper's voices and Kokoro against ONNX Runtime, and writes that table of docs/speech.md.

It needs espeak-ng. suites/voice_answers.py checks the answers of the same builds.
"""

from __future__ import annotations

import os
import sys
from importlib.metadata import version
from pathlib import Path

import contestants
import pages
from report import table
from sizes import race

sys.path.append(str(contestants.ROOT / "suites"))
os.environ["MODELC"] = contestants.MODELC
import voice_answers as suite

HEAD = ["voice", "speech, s", "modelc, ms", "ONNX Runtime, ms", "speed", "arena, MB", "constants, MB"]


def built(voice: suite.Voice) -> Path:
    folder = contestants.WORK / "voices" / str(voice.name)
    folder.mkdir(parents=True, exist_ok=True)
    suite.build(voice, folder)
    return folder


def row(voice: suite.Voice, folder: Path) -> list[str]:
    """Speed is by the second of speech, since rounding can change how long a quantized voice takes over a text."""
    own, peer = suite.Compiled(folder), suite.session(voice.model)
    feed = voice.feed(suite.TEXTS[3 if voice.is_piper else 2])
    samples, peer_samples = own.run(feed)[0].size, peer.run(None, feed)[0].size
    time, peer_time = race([lambda: own.run(feed), lambda: peer.run(None, feed)], 3)
    speed = peer_time / peer_samples / (time / samples)
    sizes = [f"{own.report[key] / 1e6:.1f}" for key in ("arena_bytes", "data_bytes")]
    return [voice.name, f"{samples / voice.rate:.1f}", f"{time:.0f}", f"{peer_time:.0f}", f"{speed:.2f}x", *sizes]


def voices() -> str:
    rows = [row(voice, built(voice)) for voice in suite.VOICES]
    return f"{table(HEAD, rows)}\n\nOne thread of {pages.cpu()}, in C, against ONNX Runtime {version('onnxruntime')}."


if __name__ == "__main__":
    pages.measure(contestants.ROOT / "docs" / "speech.md", {"voices": voices})
