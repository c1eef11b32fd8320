"""Streams seeded random networks, and compares each with ONNX Runtime's run over the whole signal.

    CC=tcc python3 suites/streaming.py --count 2000

Each is checked at two lengths. Half of them leave the length open. The others are fixed at the first, with their sizes and
masks folded into constants, and must go on as the open network does. Needs numpy, onnx and onnxruntime.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from signal_networks import network

BLOCKS = ["1", "2", "5", "8", "16", "64", "1..24", "8..100", "4,48"]
# Fewer steps of an output would show little, and too few of a fixed table show no pattern.
LEAST_STEPS = 48
LONGEST_SIGNAL = 6000
MOST_KEPT_BYTES = 8000


def session(model: onnx.ModelProto, folded_into: Path | None = None) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folded_into:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded_into)
    return ort.InferenceSession(model.SerializeToString(), options)


def write_case(seed: int, folder: Path) -> None:
    model, draft = network(seed)
    whole, random = session(model), np.random.default_rng(seed)
    multiple = draft.grain if draft.needs_whole_grains else 1
    is_fixed, sets = seed % 2 == 1, list[list[np.ndarray]]()
    batch, channels, time = model.graph.input[0].type.tensor_type.shape.dim
    length = int(random.integers(64, 200)) + LEAST_STEPS * draft.grain // 2
    while len(sets) < 2:
        # A fixed model has the remainders of its length as constants, also those of the halves in a centred crop.
        step = 2 * draft.grain
        length += (length // 3 // step + 1) * step if is_fixed and sets else length // 3
        length = -(-length // multiple) * multiple
        x = random.normal(size=(batch.dim_value, channels.dim_value, length)).astype(np.float32)
        try:
            outputs = whole.run(None, {"x": x})
        # Too short for some window. ONNX Runtime's errors have no class in common.
        except Exception:
            if length > LONGEST_SIGNAL:
                raise
            continue
        if min(y.shape[2] for y in outputs) >= LEAST_STEPS:
            sets.append([x, *outputs])
    folder.mkdir(parents=True)
    if is_fixed:
        time.dim_value = sets[0][0].shape[2]
        session(model, folder / "model.onnx")
    else:
        onnx.save(model, folder / "model.onnx")
    for number, (x, *outputs) in enumerate(sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        np.save(data / "input_0.npy", x)
        for position, y in enumerate(outputs):
            np.save(data / f"output_{position}.npy", y)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--modelc", default="modelc")
    parser.add_argument("--failed", type=Path, help="keep the cases that are not right here")
    parser.add_argument("--models", type=Path, help="only write the small models here, as SEED.onnx")
    parser.add_argument("options", nargs="*", help="for modelc check, after --")
    arguments = parser.parse_args()
    seeds, verdicts = range(arguments.first, arguments.first + arguments.count), Counter[str]()
    for position, block in enumerate(BLOCKS):
        with tempfile.TemporaryDirectory() as scratch:
            cases = {seed: Path(scratch, str(seed)) for seed in seeds if seed // 2 % len(BLOCKS) == position}
            for seed, case in cases.items():
                write_case(seed, case)
                if arguments.models and (case / "model.onnx").stat().st_size <= MOST_KEPT_BYTES:
                    shutil.copy(case / "model.onnx", arguments.models / f"{seed}.onnx")
            if arguments.models or not cases:
                continue
            command = [arguments.modelc, "check", scratch, "--stream", f"x:2={block}", "--tolerance", "model"]
            command += ["--embed", "inline"]
            report = subprocess.run(command + arguments.options, capture_output=True, text=True, check=False)
            is_shown = False
            for line in report.stdout.splitlines()[:-1]:
                if not line.startswith(" "):
                    verdict, case_name = line.split()[:2]
                    verdicts[verdict] += 1
                    is_shown, line = (
                        verdict != "right",
                        f"{verdict}: seed {Path(case_name).name} with blocks of {block}",
                    )
                    if is_shown and arguments.failed:
                        shutil.copytree(case_name, arguments.failed / Path(case_name).name, dirs_exist_ok=True)
                if is_shown:
                    print(line, flush=True)
            if not report.stdout:
                print(report.stderr, file=sys.stderr)
    if arguments.models:
        return 0
    print(f"{verdicts['right']} of {len(seeds)} networks are right")
    return 0 if verdicts["right"] == len(seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
