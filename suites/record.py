"""Makes cases of the TFLite models in a folder: seeded noise in, and TensorFlow Lite Micro's answers out.

record.py SUITE DATA_SETS    # fetch.py runs it
"""

import sys
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from fetch import MORE_OUTPUTS
from tflite_micro.python.tflite_micro import runtime

# Each data set's standard deviation, as a share of an integer type's largest value. The first one reaches both ends.
SPREADS = [0.5, 0.2, 0.05]


def noise(random: np.random.Generator, shape: list[int], dtype: np.dtype, spread: float) -> np.ndarray:
    """Patches of several sizes, since pooling would average white noise to the same answer every time."""
    widths, total = [1, 4, 16, 64], np.zeros(shape)
    for width in widths:
        coarse = random.standard_normal([-(-size // width) for size in shape])
        total += coarse[np.ix_(*(np.arange(size) // width for size in shape))]
    values = total * spread / np.sqrt(len(widths))
    if dtype.kind == "f":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    return np.clip(np.rint(values * limits.max), limits.min, limits.max).astype(dtype)


def record(case: Path, data_sets: int) -> None:
    file = case / "model.tflite"
    model = schema.ModelT.InitFromPackedBuf(file.read_bytes())
    graph = model.subgraphs[0]
    if more := MORE_OUTPUTS.get(case.name):
        # A signature would name only the old outputs.
        graph.outputs, model.signatureDefs = [graph.outputs[0], *more], None
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        file.write_bytes(builder.Output())
    random = np.random.default_rng(list(case.name.encode()))
    for number, spread in enumerate(SPREADS[:data_sets]):
        folder = case / f"test_data_set_{number}"
        folder.mkdir()
        # A new one, since each data set starts from fresh state.
        interpreter = runtime.Interpreter.from_bytes(file.read_bytes(), arena_size=1 << 24)
        for n in range(len(graph.inputs)):
            details = interpreter.get_input_details(n)
            value = noise(random, details["shape"].tolist(), np.dtype(details["dtype"]), spread)
            interpreter.set_input(value, n)
            np.save(folder / f"input_{n}.npy", value)
        interpreter.invoke()
        for n in range(len(graph.outputs)):
            np.save(folder / f"output_{n}.npy", interpreter.get_output(n))


if __name__ == "__main__":
    for case in sorted(Path(sys.argv[1]).iterdir()):
        record(case, int(sys.argv[2]))
