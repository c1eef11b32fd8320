"""The classical models that forests.py times, and each peer's compiled form of them. All of it is cached."""

import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

FEATURES = 28
# Trees, leaves and the greatest depth.
BOOSTED = {
    "100x31": (100, 31, -1),
    "1000x16": (1000, 16, 4),
    "300x64": (300, 64, 6),
    "100x255": (100, 255, -1),
    "1000x255": (1000, 255, -1),
}
# The compilers among the peers would take hours for the last.
COMPILED_BY_PEERS = list(BOOSTED)[:4]
SCIKIT = [
    *("random-forest", "random-forest-classes", "gradient-boosting", "tree", "logistic", "logistic-binary", "linear"),
    *("svc", "svr", "scaled-mlp", "naive-bayes", "k-means", "neighbours", "scaled-pca"),
]


def data(seed: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Features of falling weight, through a small random network."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    weights = fixed.normal(size=(FEATURES, 24)) / np.sqrt(np.arange(1, FEATURES + 1))[:, None]
    x = rng.normal(size=(rows, FEATURES)).astype(np.float32)
    return x, np.tanh(x @ weights) @ fixed.normal(size=24) + rng.normal(size=rows)


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        print(f"making {path.name}", flush=True)
        partial = path.with_name(f"partial-{path.name}")
        make(partial)
        partial.rename(path)
    return path


def booster(cache: Path, name: str) -> Path:
    trees, leaves, depth = BOOSTED[name]
    settings = {"num_leaves": leaves, "max_depth": depth, "learning_rate": 0.05, "min_data_in_leaf": 10, "verbose": -1}

    def train(path: Path) -> None:
        lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(*data(1, 20_000)), trees).save_model(path)

    return cached(cache / f"{name}.txt", train)


def scikit(name: str) -> Any:
    x, y = data(1, 5000 if "forest" in name else 1000)
    classes = np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))
    network = neural_network.MLPClassifier((64,), max_iter=20)
    model, target = {
        "random-forest": (ensemble.RandomForestRegressor(100, max_features=0.3), y),
        "random-forest-classes": (ensemble.RandomForestClassifier(100), classes),
        "gradient-boosting": (ensemble.GradientBoostingClassifier(), classes // 2),
        "tree": (tree.DecisionTreeClassifier(), classes),
        "logistic-binary": (linear_model.LogisticRegression(), classes // 2),
        "naive-bayes": (naive_bayes.GaussianNB(), classes),
        "k-means": (cluster.KMeans(), None),
        "neighbours": (neighbors.KNeighborsRegressor(), y),
        "scaled-pca": (
            pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), decomposition.PCA(8)),
            None,
        ),
        "logistic": (linear_model.LogisticRegression(), classes),
        "linear": (linear_model.LinearRegression(), y),
        "svc": (svm.SVC(probability=True), classes),
        "svr": (svm.SVR(), y),
        "scaled-mlp": (pipeline.make_pipeline(preprocessing.StandardScaler(), network), classes),
    }[name]
    np.random.seed(0)
    return model.fit(x, target)


def onnx(cache: Path, name: str) -> Path:
    """Without ZipMap, which would slow ONNX Runtime."""

    def export(path: Path) -> None:
        import onnxmltools
        import skl2onnx
        from onnxmltools.convert.common.data_types import FloatTensorType

        if name in BOOSTED:
            trained = lightgbm.Booster(model_file=booster(cache, name))
            model = onnxmltools.convert_lightgbm(trained, initial_types=[("X", FloatTensorType([None, FEATURES]))])
        else:
            trained = scikit(name)
            options = {"zipmap": False} if hasattr(trained, "classes_") else None
            model = skl2onnx.to_onnx(trained, data(1, 1)[0], options=options)
        path.write_bytes(model.SerializeToString())

    return cached(cache / f"{name}.onnx", export)


def lleaves(cache: Path, name: str) -> Any:
    import lleaves

    model = lleaves.Model(booster(cache, name))
    model.compile(cache=cache / f"{name}.lleaves.o", use_fp64=False, fcodemodel="small")
    return model


def tl2cgen(cache: Path, name: str) -> Path:
    """With ranked thresholds, and branches annotated from the training data."""

    def export(path: Path) -> None:
        import tl2cgen
        import treelite

        model, counts = treelite.frontend.load_lightgbm_model(booster(cache, name)), cache / f"{name}.counts.json"
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(data(1, 20_000)[0].astype(np.float64)), counts, nthread=1)
        settings = {"quantize": 1, "annotate_in": str(counts), "parallel_comp": 16}
        tl2cgen.export_lib(model, os.environ.get("CC", "gcc"), path, settings, nthread=1, options=["-march=native"])

    return cached(cache / f"{name}.tl2cgen.so", export)


def columns(x: np.ndarray) -> dict[str, np.ndarray]:
    return {f"f{number}": np.ascontiguousarray(x[:, number]) for number in range(FEATURES)}


def ydf(cache: Path, name: str) -> Any:
    """It reads no file of LightGBM, so the trees replace those of a model of its own."""
    import ydf

    def node(own: dict[str, Any], places: list[int]) -> Any:
        if "leaf_value" in own:
            return ydf.tree.Leaf(ydf.tree.RegressionValue(value=own["leaf_value"], num_examples=1))
        above = float(np.nextafter(np.float32(own["threshold"]), np.float32("inf")))
        test = ydf.tree.NumericalHigherThanCondition(False, 0.0, places[own["split_feature"]], above)
        return ydf.tree.NonLeaf(None, test, node(own["right_child"], places), node(own["left_child"], places))

    def convert(path: Path) -> None:
        x, y = data(1, 200)
        learner = ydf.GradientBoostedTreesLearner(
            label="y", task=ydf.Task.REGRESSION, num_trees=1, validation_ratio=0.0
        )
        model = learner.train(columns(x) | {"y": y}, verbose=0)
        places = [[column.name for column in model.data_spec().columns].index(own) for own in columns(x)]
        model.remove_tree(0)
        model.set_initial_predictions([0.0])
        for one in lightgbm.Booster(model_file=booster(cache, name)).dump_model()["tree_info"]:
            model.add_tree(ydf.tree.Tree(node(one["tree_structure"], places)))
        path.write_bytes(pickle.dumps(model))

    return pickle.loads(cached(cache / f"{name}.ydf", convert).read_bytes())


def graph(path: Path) -> Any:
    from onnx import load

    return load(path).graph
