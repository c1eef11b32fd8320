"""Forms of ONNX's classical operators that no converter's default writes, with ONNX Runtime's answers."""

from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from classical_models import Trained
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
ROWS = 24


def case(about: str, nodes: list[onnx.NodeProto], inputs: dict[str, np.ndarray], opset: int = 3) -> Trained:
    """Whatever no node reads is an output."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(own.dtype), [None, *own.shape[1:]])
        for name, own in inputs.items()
    ]
    read = {name for one in nodes for name in one.input}
    outputs = [helper.make_empty_tensor_value_info(name) for one in nodes for name in one.output if name not in read]
    opsets = [helper.make_opsetid(*pair) for pair in (("", 18), (ML, opset), ("com.microsoft", 1))]
    model = helper.make_model(helper.make_graph(nodes, about, declared, outputs), opset_imports=opsets, ir_version=9)
    contents = model.SerializeToString()
    return Trained(about, "model.onnx", contents, inputs, onnxruntime.InferenceSession(contents).run(None, inputs))


def node(operator: str, inputs: str, outputs: str, domain: str = ML, **attributes: object) -> onnx.NodeProto:
    return helper.make_node(operator, inputs.split(), outputs.split(), domain=domain, **attributes)


def trees(rng: np.random.Generator) -> Trained:
    """Each tree has a chain of two tests for equality, and then one of every other mode."""
    modes = [f"BRANCH_{mode}" for mode in ("EQ", "EQ", "LT", "GTE", "GT", "NEQ", "LEQ")] + ["LEAF"] * 7
    yes, no = [7, 7, 8, 4, 9, 6, 10], [1, 2, 3, 5, 11, 12, 13]
    leaves = [(tree, leaf, target) for tree in range(3) for leaf in range(7, 14) for target in {tree, leaf % 3}]
    forest = {
        "n_targets": 4,
        "nodes_treeids": np.repeat(range(3), 14).tolist(),
        "nodes_nodeids": list(range(14)) * 3,
        "nodes_modes": modes * 3,
        "nodes_featureids": ([0, 0, 1, 2, 1, 0, 2] + [0] * 7) * 3,
        "nodes_values": rng.integers(-2, 3, 42).astype(float).tolist(),
        "nodes_missing_value_tracks_true": [int(number >= 28) for number in range(42)],
        "nodes_truenodeids": (yes + [0] * 7) * 3,
        "nodes_falsenodeids": (no + [0] * 7) * 3,
        "target_weights": rng.uniform(0.05, 0.3, len(leaves)).tolist(),
    }
    lists = ("target_treeids", "target_nodeids", "target_ids")
    forest |= dict(zip(lists, np.transpose(leaves).tolist(), strict=True))
    forms = [("MIN", "NONE", 0.0), ("MAX", "SOFTMAX_ZERO", 0.0), ("AVERAGE", "PROBIT", 0.4), ("SUM", "LOGISTIC", -1.0)]
    nodes = [
        node(
            "TreeEnsembleRegressor",
            "x",
            how,
            ML,
            aggregate_function=how,
            post_transform=after,
            base_values=[base] * 3 + [0.0],
            **forest,
        )
        for how, after, base in forms
    ]
    return case("trees", nodes, {"x": rng.choice(np.float32([-2, -1, -0.0, 0, 1, 2, np.nan]), (ROWS, 3))})


def encoders(rng: np.random.Generator) -> Trained:
    keys, floats = (rng.permutation(40) - 9).tolist(), [0.5, float("nan"), -3.0]
    pool = {"pool_int64s": [1, 2, 1, 2, 2, 2], "ngram_counts": [0, 2], "ngram_indexes": [3, 0, 1, 2]}
    grams = pool | {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "weights": [1.5] * 4}
    nodes = [
        node("LabelEncoder", "n", "searched", keys_int64s=keys[:30], values_floats=rng.random(30), default_float=7.0),
        node("LabelEncoder", "x", "compared", keys_floats=floats, values_int64s=[4, 5, 2**40]),
        node("CategoryMapper", "word", "mapped", cats_strings=["a", "b"], cats_int64s=[8, 9], default_int64=3),
        node("OneHotEncoder", "n", "hot", cats_int64s=[2, 2**40, -1]),
        node("Imputer", "n", "filled", imputed_value_int64s=[5, 6, 7, 8], replaced_value_int64=2),
        node("Imputer", "x", "whole", imputed_value_floats=[0.25], replaced_value_float=float("nan")),
        node("Normalizer", "whole", "normal", norm="L2"),
        node("FeatureVectorizer", "whole normal", "joined", inputdimensions=[1, 3]),
        *(node("TfIdfVectorizer", "n", mode, "", mode=mode, **grams) for mode in ("IDF", "TFIDF")),
    ]
    inputs = {
        "n": rng.choice([1, 2, 2, -1, 2**40, *range(-12, 33, 5)], (ROWS, 4)),
        "x": rng.choice(np.float32([*floats, 0, 0]), (ROWS, 2)),
        "word": rng.choice(np.array(["a", "b", "c"], dtype=object), (ROWS, 1)),
    }
    return case("encoders", nodes, inputs, opset=4)


def distances(rng: np.random.Generator) -> Trained:
    """The support vectors lie so far apart that a product would lose the distances to the near ones."""
    points = np.float32(rng.normal(size=(6, 11)) * 1000)
    machine = {"n_supports": 6, "support_vectors": points.ravel(), "coefficients": rng.normal(size=6), "rho": [0.1]}
    nodes = [
        node("Constant", "", "points", "", value=numpy_helper.from_array(points)),
        node("CDist", "x points", "apart", "com.microsoft", metric="euclidean"),
        node("SVMRegressor", "near", "radial", kernel_type="RBF", kernel_params=[0.1, 0.0, 0.0], **machine),
        node(
            "SVMRegressor",
            "x",
            "side",
            coefficients=rng.normal(size=11),
            rho=[0.5],
            one_class=1,
            kernel_params=[0.0] * 3,
        ),
    ]
    near = np.float32(rng.choice(points, ROWS) + rng.normal(size=(ROWS, 11)))
    return case("distances", nodes, {"x": np.float32(rng.normal(size=(ROWS, 11))), "near": near})


def cases() -> Iterator[Trained]:
    return (make(np.random.default_rng(1)) for make in (trees, encoders, distances))
