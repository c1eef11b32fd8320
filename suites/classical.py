"""Checks seeded models of LightGBM, XGBoost and scikit-learn against the library that trained each.

    python3 suites/classical.py [--modelc PROGRAM] [--count 500] [--keep FOLDER]
    python3 suites/classical.py --record suites/classical

Each model becomes a case with a batch of 300 rows and one of 3. Rows whose label is a tie are left out. An exporter
may itself differ from its library, as where it rounds a threshold: such a row gets ONNX Runtime's answer, and is counted.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import classical_operators
import numpy as np
import onnx
import onnxruntime
from classical_models import FAMILIES, Trained, train

TIE = 1e-3
# The models take turns with these.
OPTIONS = [
    [],
    ["--dim", "batch=1..300"],
    ["--optimize", "size"],
    [],
    ["--dim", "batch=1..300", "--threads", "2"],
    ["--target", "portable", "--no-std"],
    ["--lang", "rust", "--dim", "batch=1..300"],
]
# The turns of each family that are kept as fixtures.
RECORDED = {
    "lightgbm": [0, 6, 9, 10, 11, 13],
    "xgboost": [0, 5, 8, 11, 13, 14, 15, 19, 38],
    "converted": [0, 2],
    "forest": [0, 2, 3, 6, 9],
    "estimator": [0, 2, 3, 6, 7, 8, 11],
    "pipeline": [4, 5, 7, 10],
    "frame": [0, 1, 2, 3],
}


def vocabulary(graph: onnx.GraphProto, texts: np.ndarray) -> list[str]:
    """The longest of the encoders' lists that has some of these texts."""
    lists = [
        [text.decode() for text in own.strings]
        for node in graph.node
        for own in node.attribute
        if own.name[:4] in ("keys", "cats")
    ]
    known = sorted((own for own in lists if set(own) & set(texts.ravel())), key=len, reverse=True)
    return list(dict.fromkeys(text for own in known for text in own))


def positions(texts: np.ndarray, known: list[str]) -> np.ndarray:
    return np.vectorize(lambda text: known.index(text) if text in known else -1, otypes=[np.int64])(texts)


def as_tensors(trained: Trained, tally: Counter[str]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The inputs and the outputs, in the types and the shapes of the model's."""
    if trained.file_name != "model.onnx":
        return list(trained.inputs.values()), [np.float32(output) for output in trained.outputs]
    graph = onnx.load_from_string(trained.contents).graph
    inputs = {own.name: trained.inputs[own.name] for own in graph.input}
    outputs = []
    for theirs, own in zip(
        onnxruntime.InferenceSession(trained.contents).run(None, inputs), trained.outputs, strict=True
    ):
        theirs = (
            np.float32(
                [
                    list(row.values()) if isinstance(next(iter(row)), int) else [row[key] for key in trained.labels]
                    for row in theirs
                ]
            )
            if isinstance(theirs, list)
            else theirs
        )
        if theirs.dtype == object:
            theirs, own = positions(theirs, trained.labels), positions(own, trained.labels)
        if own.size * 2 == theirs.size:
            own = np.stack([-own, own], axis=1)
        own = (
            own.reshape(theirs.shape).astype(theirs.dtype) if own.size == theirs.size else np.full_like(theirs, np.nan)
        )
        agrees = np.isclose(own, theirs, rtol=3e-4, atol=1e-5 * np.abs(theirs).max()).reshape(len(own), -1).all(axis=1)
        agrees |= trained.misleads_runtime
        tally["answers that are ONNX Runtime's"] += int((~agrees).sum())
        tally["exports that differ on most rows"] += int(agrees.mean() < 0.5)
        own[~agrees] = theirs[~agrees]
        outputs.append(own)
    return [positions(own, vocabulary(graph, own)) if own.dtype == object else own for own in inputs.values()], outputs


def write_case(folder: Path, trained: Trained, sizes: list[int], tally: Counter[str]) -> None:
    inputs, outputs = as_tensors(trained, tally)
    rows = np.arange(len(inputs[0]))
    if trained.margins is not None and (trained.margins > TIE).any():
        rows = rows[trained.margins > TIE]
    tally["answers"] += len(inputs[0]) * len(outputs)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / trained.file_name).write_bytes(trained.contents)
    (folder / "about.txt").write_text(" ".join(trained.about.split()) + "\n")
    for number, size in enumerate(sizes):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for kind, tensors in (("input", inputs), ("output", outputs)):
            for place, tensor in enumerate(tensors):
                np.save(data_set / f"{kind}_{place}.npy", tensor[np.resize(rows, size)])


def check(program: str, folder: Path, count: int) -> bool:
    tally, turns = Counter[str](), Counter[str]()
    order = [family for family, (_, share) in FAMILIES.items() for _ in range(share)]
    for number in range(count):
        family = order[number % len(order)]
        case = folder / str(number % len(OPTIONS)) / f"{family}-{turns[family]}"
        if not case.exists():
            write_case(case, train(family, turns[family], 300, 40), [300, 3], tally)
        turns[family] += 1
    print(dict(tally), flush=True)
    quick = {"CFLAGS": "-O1", "RUSTFLAGS": "-Copt-level=0"} | os.environ
    is_right = True
    for number, options in enumerate(OPTIONS[:count]):
        target = [] if "--target" in options else ["--target", "native"]
        command = [program, "check", str(folder / str(number)), "--tolerance", "element", *target, *options]
        result = subprocess.run(command, env=quick, capture_output=True, text=True, check=False)
        lines = [line for line in result.stdout.splitlines() if not line.startswith("right")]
        print(
            " ".join(options) or "default", *lines, result.stderr if result.returncode else "", sep="\n  ", flush=True
        )
        is_right &= result.returncode == 0 and " 0 refused" in lines[-1]
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--modelc", default="target/release/modelc")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="a folder for the cases, which a later run uses again")
    parser.add_argument("--record", type=Path, help="write a few small cases here, and check nothing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    if arguments.record:
        for family, turns in RECORDED.items():
            for turn in turns:
                write_case(arguments.record / f"{family}-{turn}", train(family, turn, 48, 3), [48], Counter())
        for own in classical_operators.cases():
            write_case(arguments.record / own.about, own, [classical_operators.ROWS], Counter())
        return
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not check(arguments.modelc, arguments.keep or Path(scratch), arguments.count))


if __name__ == "__main__":
    main()
