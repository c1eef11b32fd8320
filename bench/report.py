"""Turns the benchmark's races into the measured part of docs/performance.md, and its chart."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

SMALL = ["mlp-policy", "gru-step", "silero-vad"]
LARGE = [
    "magika",
    "ocr-cls",
    "ocr-det",
    "mobilenetv2",
    "resnet18",
    "resnet50",
    "minilm",
    "whisper-tiny-encoder",
    "distilgpt2",
]
THREADED = ["mobilenetv2", "resnet50", "minilm"]
IN_BROWSER = ["ocr-cls", "mobilenetv2"]
# Each peer's name in print, and its package.
PEERS = {
    "ort": ("ONNX Runtime", "onnxruntime"),
    "openvino": ("OpenVINO", "openvino"),
    "ncnn": ("ncnn", "ncnn"),
    "mnn": ("MNN", "MNN"),
    "tract": ("tract", "tract"),
}
LANGUAGES = {"c": "C", "rust": "Rust"}


@dataclass
class Result:
    seconds: float
    facts: dict[str, float]


@dataclass
class Race:
    model: str
    threads: int
    peak: float = 0.0
    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def rival(self) -> str:
        """The fastest peer that was right."""
        return min(PEERS.keys() & self.results.keys(), key=lambda name: self.results[name].seconds)

    def speedup(self, name: str, over: str | None = None) -> float:
        return self.results[over or self.rival()].seconds / self.results[name].seconds

    def share_of_peak(self, name: str) -> float:
        result = self.results[name]
        return 2 * result.facts["executed_macs"] / result.seconds / self.peak / self.threads

    def time(self, name: str) -> str:
        if name not in self.results:
            return "-"
        seconds = self.results[name].seconds
        return f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.4g} ms"

    def summary(self) -> str:
        def entry(name: str, facts: dict[str, float]) -> str:
            built = (
                f" ({self.share_of_peak(name):.0%}, {facts['build_seconds']:.0f} s)" if "build_seconds" in facts else ""
            )
            return f"{name} {self.time(name)}{built}"

        entries = [entry(name, result.facts) for name, result in self.results.items()]
        failures = "".join(f"\n    {name}: {why}" for name, why in self.failures.items())
        return (
            f"{self.model}, {self.threads} thread(s), peak {self.peak / 1e9:.0f} GFLOPS: {', '.join(entries)}{failures}"
        )


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def speed_table(races: list[Race]) -> str:
    peers = [name for name in PEERS if any(name in race.results for race in races)]
    header = [
        "model",
        *LANGUAGES.values(),
        *(PEERS[name][0] for name in peers),
        "C's lead",
        "Rust's lead",
        "C's share of peak",
    ]
    return table(
        header,
        (
            [
                f"`{race.model}`",
                *map(race.time, [*LANGUAGES, *peers]),
                *(f"**{race.speedup(name):.2f}x**" for name in LANGUAGES),
                f"{race.share_of_peak('c'):.0%}",
            ]
            for race in races
        ),
    )


def build_table(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        facts = [race.results[name].facts for name in LANGUAGES]
        inline = [race.results.get(f"{name}:auto:inline") for name in LANGUAGES]
        return [
            f"`{race.model}`",
            " / ".join(f"{fact['build_seconds']:.0f}" for fact in facts),
            " / ".join(f"{result.facts['build_seconds']:.0f}" for result in inline if result) or "-",
            " / ".join(f"{fact['code_bytes'] / 1024:.0f}" for fact in facts),
            f"{facts[0]['arena_bytes'] / 1024:,.0f}",
            f"{facts[0]['data_bytes'] / 1024:,.0f}",
        ]

    return table(
        [
            "model",
            "build with `--embed file`, s (C / Rust)",
            "with `inline`, s",
            "machine code, KiB (C / Rust)",
            "arena, KiB",
            "constants, KiB",
        ],
        map(row, races),
    )


def remarks(single: list[Race], threaded: list[Race], wasm: list[Race]) -> str:
    large = [race for race in single if race.model in LARGE]
    means = [
        f"{statistics.geometric_mean(race.speedup(name) for race in large):.2f}x in {LANGUAGES[name]}"
        for name in LANGUAGES
    ]
    losses = [
        f"`{race.model}` in {LANGUAGES[name]} on {race.threads} thread(s), to {PEERS[race.rival()][0]}"
        for race in single + threaded
        for name in LANGUAGES
        if race.speedup(name) < 1
    ]
    gap = min(single + threaded, key=lambda race: race.speedup("rust", "c"))
    lines = [
        f"The geometric mean of the lead on one thread, from `{LARGE[0]}` down, is {' and '.join(means)}.",
        f"modelc loses on: {'; '.join(losses) or 'none of these'}.",
        f"Rust is furthest behind C on `{gap.model}`, at {gap.speedup('rust', 'c'):.2f}x its speed.",
    ]
    for race in single:
        if "emx" in race.results:
            lines.append(
                f"emx-onnx-cgen {version('emx-onnx-cgen')} under `-O3 -march=native -ffast-math` takes "
                f"{race.time('emx')} on `{race.model}`; modelc's C is {race.speedup('c', 'emx'):.2f}x as fast."
            )
    if narrow := [race.speedup("c:avx2", "c") for race in single if "c:avx2" in race.results]:
        lines.append(f"`--target avx2` has at least {min(narrow):.2f}x the speed of `auto`.")
    lines += [
        f"Under node, `wasm-simd` runs `{race.model}` in {race.time('wasm:wasm-simd')}, "
        f"{race.speedup('wasm:wasm-simd', 'wasm:portable'):.2f}x as fast as `portable`."
        for race in wasm
    ]
    return "\n".join(f"- {line}" for line in lines)


def chart(races: list[Race], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "modelc", "font.size": 9})
    figure = Figure(figsize=(7, 4.6), layout="constrained")
    axes = figure.subplots()
    for offset, name in zip((-0.2, 0.2), LANGUAGES, strict=True):
        bars = axes.barh(
            [n + offset for n in range(len(races))], [race.speedup(name) for race in races], 0.38, label=LANGUAGES[name]
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.set_yticks(range(len(races)), [f"{race.model} ({PEERS[race.rival()][0]})" for race in races])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as the fastest other runtime, on one thread")
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(races: list[Race], docs: Path) -> None:
    wasm = [race for race in races if "wasm:portable" in race.results]
    single, threaded = ([race for race in races if "c" in race.results and race.threads == n] for n in (1, 2))
    cpu = dict(
        re.findall(r"^(model name|cpu family|model|flags)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    setting = (
        f"Measured on {cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}, "
        f"{'AVX-512' if 'avx512f' in cpu['flags'] else 'AVX2'}), whose FMA peak is "
        f"{statistics.median(race.peak for race in races) / 1e9:.0f} GFLOPS a core, against "
        f"{', '.join(f'{name} {version(package)}' for name, package in PEERS.values())}. "
        "A dash is a runtime that could not run the model, or gave wrong outputs."
    )
    sections = [
        setting,
        "![modelc's lead on each model](performance.svg)",
        "### One thread",
        speed_table(single),
        "### Two threads",
        speed_table(threaded),
        "### In short",
        remarks(single, threaded, wasm),
        "### Build time and size",
        build_table(single),
    ]
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition("<!-- measured -->")
    after = rest.partition("<!-- /measured -->")[2]
    page.write_text("\n\n".join([f"{before}<!-- measured -->", *sections, f"<!-- /measured -->{after}"]))
    chart(single, docs / "performance.svg")
