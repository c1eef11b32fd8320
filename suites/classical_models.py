"""Seeded models of LightGBM, XGBoost and scikit-learn, each with rows to score and its library's answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

Random: TypeAlias = np.random.Generator
TRAINING_ROWS = 400
WORDS = ["oak", "Ash", "élan", "two words", "=1+1", 'say "so"', "yew", "a,b"]


@dataclass
class Trained:
    about: str
    file_name: str
    contents: bytes
    # Text is in arrays of objects.
    inputs: dict[str, np.ndarray]
    outputs: list[np.ndarray]
    # For each row, how far its scores are from giving another label.
    margins: np.ndarray | None = None
    # Those that are text.
    labels: list[str] = field(default_factory=list)
    # ONNX Runtime takes a row's greatest value for its maximum norm, sign and all.
    misleads_runtime: bool = False


def pick(rng: Random, *options: Any) -> Any:
    return options[rng.integers(len(options))]


def features(rng: Random, count: int, scales: np.ndarray, missing: float) -> np.ndarray:
    """Column 0 holds categories, column 1 small integers with many zeros, and the rest measurements."""
    x = rng.normal(size=(count, len(scales))) * scales
    x[:, 0] = rng.integers(0, 40, count)
    x[:, 1] = rng.integers(-2, 3, count) * rng.integers(0, 2, count)
    x[rng.random(x.shape) < missing] = np.nan
    return x.astype(np.float32)


def signal(rng: Random, x: np.ndarray, outputs: int) -> np.ndarray:
    plain = np.nan_to_num(x / np.nanstd(x, axis=0), nan=1.5)
    plain[:, 0] = np.sin(np.nan_to_num(x[:, 0]) * 7)
    return np.tanh(plain @ rng.normal(size=(x.shape[1], outputs))) + 0.2 * rng.normal(size=(len(x), outputs))


def classes(y: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(np.argsort(y[:, 0])) * count // len(y)


def on_edges(rng: Random, x: np.ndarray, thresholds: list[tuple[int, float]], oddities: list[float]) -> np.ndarray:
    """A third of the cells go onto a threshold or one float beside it, and some become odd values."""
    x = x.copy()
    for column in range(x.shape[1]):
        own = np.float32([value for feature, value in thresholds if feature == column and abs(value) < 1e38])
        edges = np.concatenate([own, np.nextafter(own, np.float32("inf")), np.nextafter(own, np.float32("-inf"))])
        for values, share in ((edges, 0.33), (np.float32(oddities), 0.1)):
            rows = np.flatnonzero(rng.random(len(x)) < share * (len(values) > 0))
            x[rows, column] = rng.choice(values, len(rows)) if len(rows) else []
    return x


def margins(scores: np.ndarray) -> np.ndarray:
    scores = scores.reshape(len(scores), -1)
    return np.abs(scores[:, 0]) if scores.shape[1] == 1 else np.diff(np.sort(scores)[:, -2:])[:, 0]


def table(rng: Random, rows: int, missing: float, is_scaled: bool = True) -> tuple[np.ndarray, np.ndarray]:
    count = rng.integers(3, 14)
    scales = 10.0 ** rng.integers(-3, 5, count) if is_scaled else np.ones(count)
    return features(rng, TRAINING_ROWS, scales, missing), features(rng, rows, scales, missing)


def targets(rng: Random, x: np.ndarray, kind: str, outputs: int = 1) -> np.ndarray:
    y = signal(rng, x, outputs)
    if kind.isdigit():
        return classes(y, int(kind))
    return {"real": y * 5, "positive": np.exp(y), "share": 1 / (1 + np.exp(-y)), "bits": y > 0}[kind].squeeze()


ODDITIES = [np.nan, 0.0, -0.0, 1e-35, -1e-35, 1e-36, 2e-35, 1e-45, -1e-45, -0.5, -1.0, 0.5, 3.99, 40, 77, 1e9, -3e38]
LIGHTGBM_OBJECTIVES = {
    "regression": "real",
    "regression_l1": "real",
    "huber": "real",
    "fair": "real",
    "quantile": "real",
    "mape": "positive",
    "poisson": "positive",
    "gamma": "positive",
    "tweedie": "positive",
    "binary": "2",
    "multiclass": "4",
    "multiclassova": "3",
    "cross_entropy": "share",
    "cross_entropy_lambda": "share",
    "lambdarank": "4",
    "rank_xendcg": "4",
}


def lightgbm_thresholds(booster: lightgbm.Booster) -> list[tuple[int, float]]:
    found, nodes = [], [one["tree_structure"] for one in booster.dump_model()["tree_info"]]
    while nodes:
        node = nodes.pop()
        if "threshold" in node:
            found += [(node["split_feature"], float(value)) for value in str(node["threshold"]).split("||")]
            nodes += [node["left_child"], node["right_child"]]
    return found


def native_lightgbm(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    objective, kind = list(LIGHTGBM_OBJECTIVES.items())[turn % len(LIGHTGBM_OBJECTIVES)]
    x, rest = table(rng, rows, pick(rng, 0, 0.1))
    settings = {
        "objective": objective,
        "num_class": int(kind) if objective.startswith("multi") else 1,
        "num_leaves": pick(rng, 2, 7, 31, 31, 70, 300) if most_trees > 9 else 9,
        "min_data_in_leaf": pick(rng, 1, 5, 5, 300),
        "boosting": pick(rng, "gbdt", "gbdt", "dart", "rf"),
        "sigmoid": pick(rng, 1.0, 0.7),
        "reg_sqrt": objective == "regression" and pick(rng, False, True),
        "zero_as_missing": pick(rng, False, False, True),
        "use_missing": pick(rng, True, True, True, False),
        "max_cat_to_onehot": pick(rng, 4, 50),
    }
    settings["min_data_in_leaf"] = min(settings["min_data_in_leaf"], 5 if settings["boosting"] == "rf" else 300)
    fixed = {"bagging_fraction": 0.8, "bagging_freq": 1, "min_data_per_group": 2, "cat_smooth": 1, "verbose": -1}
    data = lightgbm.Dataset(
        x.astype(np.float64) * pick(rng, 1, 1 + 1e-9),
        targets(rng, x, kind),
        categorical_feature=pick(rng, [], [0]),
        group=[20] * (len(x) // 20) if "rank" in objective else None,
    )
    booster = lightgbm.train(settings | fixed | {"num_threads": 1}, data, int(rng.integers(1, most_trees + 1)))
    rest = on_edges(rng, rest, lightgbm_thresholds(booster), [*ODDITIES, np.inf, -np.inf])
    answers = np.reshape(booster.predict(rest, num_threads=1), (rows, -1))
    return Trained(f"LightGBM {settings}", "model.txt", booster.model_to_string().encode(), {"input": rest}, [answers])


XGBOOST_OBJECTIVES = {
    "reg:squarederror": "real",
    "reg:squaredlogerror": "positive",
    "reg:logistic": "share",
    "reg:pseudohubererror": "real",
    "reg:absoluteerror": "real",
    "reg:quantileerror": "real",
    "reg:gamma": "positive",
    "reg:tweedie": "positive",
    "count:poisson": "positive",
    "survival:cox": "positive",
    "survival:aft": "positive",
    "binary:logistic": "bits",
    "binary:logitraw": "bits",
    "binary:hinge": "2",
    "multi:softmax": "3",
    "multi:softprob": "5",
    "rank:pairwise": "4",
    "rank:ndcg": "4",
    "rank:map": "2",
}


def xgboost_thresholds(booster: xgboost.Booster) -> list[tuple[int, float]]:
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = model.get("gbtree", model)["model"].get("trees", [])
    return [(f, v) for one in trees for f, v in zip(one["split_indices"], one["split_conditions"], strict=True)]


def native_xgboost(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    objective, kind = list(XGBOOST_OBJECTIVES.items())[turn % len(XGBOOST_OBJECTIVES)]
    x, rest = table(rng, rows, pick(rng, 0, 0.1))
    outputs = pick(rng, 1, 3, 10) if objective in ("reg:squarederror", "binary:logistic") else 1
    booster_kind = pick(rng, "gbtree", "gbtree", "gbtree", "gbtree", "dart", "gblinear")
    settings: dict[str, Any] = {"objective": objective, "booster": booster_kind}
    if booster_kind == "gblinear":
        x, rest = table(rng, rows, 0.1, is_scaled=False)
        settings["eta"] = 0.05
    else:
        settings |= {"max_depth": pick(rng, 1, 3, 6, 12) if most_trees > 9 else 3, "min_child_weight": 0.01}
        settings |= {"num_parallel_tree": pick(rng, 1, 1, 3), "max_cat_to_onehot": pick(rng, 4, 50), "rate_drop": 0.3}
    has_vectors = (outputs > 1 or objective == "multi:softprob") and booster_kind == "gbtree" and pick(rng, True, False)
    has_categories = booster_kind != "gblinear" and not has_vectors and pick(rng, True, False)
    settings |= {"multi_strategy": "multi_output_tree"} if has_vectors else {}
    settings |= {"tree_method": "exact", "gamma": 0.5} if not has_vectors + has_categories + turn % 3 else {}
    settings |= {"num_class": int(kind)} if objective.startswith("multi") else {}
    settings |= {"quantile_alpha": pick(rng, 0.3, [0.1, 0.5, 0.9])} if "quantile" in objective else {}
    settings |= {"base_score": 0.3} if pick(rng, True, False, False) else {}
    types = ["c" if has_categories else "q"] + ["q"] * (x.shape[1] - 1)
    y = targets(rng, x, kind, outputs)
    data = xgboost.DMatrix(x, y, feature_types=types, enable_categorical=True)
    data.set_info(label_lower_bound=y, label_upper_bound=y) if "aft" in objective else None
    data.set_group([20] * (len(x) // 20)) if "rank" in objective else None
    booster = xgboost.train(settings | {"nthread": 1, "verbosity": 0}, data, int(rng.integers(1, most_trees + 1)))
    if booster_kind != "gblinear":
        rest = on_edges(rng, rest, xgboost_thresholds(booster), ODDITIES)
    asked = xgboost.DMatrix(rest, feature_types=types, enable_categorical=True)
    answers, raw = (booster.predict(asked, output_margin=is_raw).reshape(rows, -1) for is_raw in (False, True))
    form = pick(rng, "json", "ubj")
    trained = Trained(f"XGBoost {settings}", f"model.{form}", bytes(booster.save_raw(form)), {"input": rest}, [answers])
    trained.margins = margins(raw) if objective in ("binary:hinge", "multi:softmax") else None
    return trained


def exported(about: str, model: Any, onnx_model: Any, rest: Any, inputs: dict[str, np.ndarray]) -> Trained:
    """The outputs are in the order that the converters give them."""
    trained = Trained(about, "model.onnx", onnx_model.SerializeToString(), inputs, [])
    if hasattr(model, "classes_"):
        scores = model.predict_proba(rest) if hasattr(model, "predict_proba") else model.decision_function(rest)
        decisive = model.decision_function(rest) if isinstance(model, svm.SVC | svm.NuSVC) else scores
        trained.outputs, trained.margins = [model.predict(rest), scores], margins(decisive)
        trained.labels = [label for label in model.classes_ if isinstance(label, str)]
    elif isinstance(model, cluster.KMeans):
        trained.outputs, trained.margins = [model.predict(rest), model.transform(rest)], margins(-model.transform(rest))
    elif hasattr(model, "decision_function"):
        trained.outputs = [model.predict(rest), model.decision_function(rest)]
        trained.margins = margins(trained.outputs[1])
    else:
        trained.outputs = [model.predict(rest) if hasattr(model, "predict") else model.transform(rest)]
    return trained


def labelled(rng: Random, x: np.ndarray, model: Any, takes_text: bool = True) -> np.ndarray:
    last = model[-1] if isinstance(model, pipeline.Pipeline) else model
    if last.__sklearn_tags__().estimator_type != "classifier":
        has_many = last.__sklearn_tags__().target_tags.multi_output and takes_text
        return targets(rng, x, "real", pick(rng, 1, 3) if has_many else 1)
    y = targets(rng, x, pick(rng, "2", "3", "5"))
    return pick(rng, y, y * 3 - 1, np.array(WORDS)[y]) if takes_text else y


def converted(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    """LightGBM and XGBoost through onnxmltools."""
    x, rest = table(rng, rows, pick(rng, 0, 0.1))
    kind = [lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, xgboost.XGBClassifier, xgboost.XGBRegressor][turn % 4]
    model = kind(n_estimators=int(rng.integers(1, most_trees + 1)), max_depth=pick(rng, 2, 4), n_jobs=1)
    y, types = labelled(rng, x, model, takes_text=turn % 4 == 0), [("input", FloatTensorType([None, x.shape[1]]))]
    if turn % 4 < 2:
        model.set_params(verbose=-1, min_data_per_group=2, cat_smooth=1).fit(
            x, y, categorical_feature=pick(rng, [], [0])
        )
        onnx_model, thresholds = (
            onnxmltools.convert_lightgbm(model, initial_types=types),
            lightgbm_thresholds(model.booster_),
        )
    else:
        onnx_model = onnxmltools.convert_xgboost(model.fit(x, y), initial_types=types)
        thresholds = xgboost_thresholds(model.get_booster())
    rest[: rows // 4] = on_edges(rng, rest[: rows // 4], thresholds, [np.nan, 0.0])
    return exported(f"onnxmltools {kind.__name__}", model, onnx_model, rest, {"input": rest})


def forests(rng: Random, most_trees: int) -> list[Any]:
    count, depth = int(rng.integers(1, most_trees + 1)), pick(rng, 2, 6, None) if most_trees > 9 else 4
    return [
        tree.DecisionTreeClassifier(max_depth=depth),
        tree.DecisionTreeRegressor(max_depth=depth),
        ensemble.RandomForestClassifier(count, max_depth=depth),
        ensemble.RandomForestRegressor(count, max_depth=depth),
        ensemble.ExtraTreesClassifier(count, max_depth=depth),
        ensemble.ExtraTreesRegressor(count, max_depth=depth),
        ensemble.GradientBoostingClassifier(n_estimators=count),
        ensemble.GradientBoostingRegressor(n_estimators=count),
        ensemble.HistGradientBoostingClassifier(max_iter=count),
        ensemble.HistGradientBoostingRegressor(max_iter=count),
        ensemble.AdaBoostClassifier(n_estimators=min(count, 5)),
        ensemble.AdaBoostRegressor(n_estimators=min(count, 5)),
        ensemble.BaggingClassifier(tree.DecisionTreeClassifier(max_depth=4), 3),
        ensemble.IsolationForest(n_estimators=min(count, 4), max_samples=32),
    ]


def sklearn_forest(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    options = forests(rng, most_trees)
    model = options[turn % len(options)].set_params(random_state=turn)
    takes_nan = model.__sklearn_tags__().input_tags.allow_nan and pick(rng, True, False)
    x, rest = table(rng, rows, 0.05 if takes_nan else 0)
    model.fit(x, labelled(rng, x, model))
    trees = [one.tree_ for one in np.ravel(getattr(model, "estimators_", [model])) if hasattr(one, "tree_")]
    thresholds = [pair for one in trees for pair in zip(one.feature, one.threshold, strict=True)]
    rest = on_edges(rng, rest, thresholds, [0.0, -0.0])
    # The converter has no default for an isolation forest.
    opsets = {"": 18, "ai.onnx.ml": 3} if isinstance(model, ensemble.IsolationForest) else None
    return exported(repr(model), model, skl2onnx.to_onnx(model, x[:1], target_opset=opsets), rest, {"X": rest})


def estimators(rng: Random) -> list[Any]:
    kernel = {"kernel": pick(rng, "rbf", "rbf", "linear", "poly", "sigmoid"), "coef0": pick(rng, 0.0, 0.5)}
    logistic, bayes = linear_model.LogisticRegression(), naive_bayes.GaussianNB()
    return [
        linear_model.LogisticRegression(),
        linear_model.LinearRegression(),
        svm.SVC(probability=True, **kernel),
        svm.SVR(**kernel),
        neural_network.MLPClassifier((8,), max_iter=20),
        neural_network.MLPRegressor(hidden_layer_sizes=(8, 4), max_iter=20),
        svm.SVC(**kernel),
        svm.NuSVC(probability=True),
        svm.OneClassSVM(),
        svm.LinearSVC(),
        svm.LinearSVR(),
        linear_model.Ridge(),
        linear_model.RidgeClassifier(),
        linear_model.SGDClassifier(loss=pick(rng, "log_loss", "hinge", "modified_huber")),
        linear_model.BayesianRidge(),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        naive_bayes.GaussianNB(),
        naive_bayes.BernoulliNB(),
        neighbors.KNeighborsRegressor(3),
        neighbors.KNeighborsClassifier(3),
        cluster.KMeans(4),
        calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2, method=pick(rng, "sigmoid", "isotonic")),
        multiclass.OneVsRestClassifier(logistic),
        ensemble.VotingClassifier([("a", logistic), ("b", bayes)], voting="soft", flatten_transform=False),
        ensemble.StackingRegressor([("a", linear_model.Ridge()), ("b", tree.DecisionTreeRegressor(max_depth=3))], cv=2),
    ]


def transformers(rng: Random) -> list[Any]:
    return [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        preprocessing.RobustScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.Normalizer(pick(rng, "l1", "l2", "max")),
        preprocessing.Binarizer(threshold=0.5),
        preprocessing.PolynomialFeatures(2),
        preprocessing.KBinsDiscretizer(3, encode=pick(rng, "ordinal", "onehot-dense")),
        preprocessing.PowerTransformer(),
        decomposition.PCA(2),
        feature_selection.SelectKBest(feature_selection.f_regression, k=2),
        impute.SimpleImputer(missing_values=0.0, strategy="median"),
        compose.make_column_transformer(
            (preprocessing.StandardScaler(), [2, 0]), (preprocessing.Binarizer(), [1]), remainder="passthrough"
        ),
    ]


def sklearn_estimator(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    options = estimators(rng)
    model = options[turn % len(options)]
    x, rest = (np.float32(part / [20, *[1] * (part.shape[1] - 1)]) for part in table(rng, rows, 0, is_scaled=False))
    x = x[: 12 * most_trees + 40]
    model.fit(x, labelled(rng, x, model))
    return exported(repr(model), model, skl2onnx.to_onnx(model, x[:1]), rest, {"X": rest})


def sklearn_pipeline(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    options = transformers(rng)
    step, is_double = options[turn % len(options)], turn % len(options) < 4 and pick(rng, True, False)
    # The converter takes neither doubles nor a column transformer after an imputer, nor doubles before a ZipMap.
    imputes = not is_double and not isinstance(step, compose.ColumnTransformer)
    last = estimators(rng)[pick(rng, 1, 5) if is_double else pick(rng, 0, 1, 4, 5)]
    ending = pick(rng, [], [preprocessing.StandardScaler(), last])
    model = pipeline.make_pipeline(*[impute.SimpleImputer()] * imputes, step, *ending)
    x, rest = (part.astype(np.float64 if is_double else np.float32) for part in table(rng, rows, 0.05 * imputes, False))
    model.fit(x, labelled(rng, x, model, takes_text="Select" not in repr(model)))
    trained = exported(repr(model), model, skl2onnx.to_onnx(model, x[:1]), rest, {"X": rest})
    trained.misleads_runtime = getattr(step, "norm", None) == "max"
    return trained


def sklearn_frame(rng: Random, turn: int, rows: int, most_trees: int) -> Trained:
    """A column transformer over named columns of numbers and text."""

    def frame(x: np.ndarray, words: int) -> pd.DataFrame:
        kinds = np.array(WORDS, dtype=object)[np.nan_to_num(x[:, 0]).astype(int) % words]
        sizes = np.array(["small", "large", "mid"], dtype=object)[np.nan_to_num(x[:, 1]).astype(int) % 3]
        columns = {"age": x[:, 2], "kind": pd.Series(kinds, dtype=object), "size": pd.Series(sizes, dtype=object)}
        return pd.DataFrame(columns | {"floor": np.nan_to_num(x[:, 1]).astype(np.int64)})

    x, rest = table(rng, rows, 0.05, is_scaled=False)
    encoder = [
        preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        preprocessing.OneHotEncoder(drop="first", sparse_output=False),
    ][turn % 3]
    fills = [impute.SimpleImputer(missing_values="mid", strategy="constant", fill_value="small")] * (turn % 4 == 3)
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["age"]),
        (pipeline.make_pipeline(*fills, encoder), ["kind", "size"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["floor"]),
    )
    model = pipeline.make_pipeline(columns, [*forests(rng, most_trees)[3:1:-1], *estimators(rng)[1::-1]][turn % 4])
    training, asked = frame(x, 6), frame(rest, 6 if turn % 3 == 2 else 8)
    model.fit(training, np.array(WORDS)[targets(rng, x, "3")] if fills else labelled(rng, x, model))
    inputs = {name: asked[[name]].to_numpy() for name in asked}
    return exported(repr(model), model, skl2onnx.to_onnx(model, training[:1]), asked, inputs)


Maker = Callable[[Random, int, int, int], Trained]
# Each with its share of twenty models.
FAMILIES: dict[str, tuple[Maker, int]] = {
    "lightgbm": (native_lightgbm, 5),
    "xgboost": (native_xgboost, 5),
    "converted": (converted, 1),
    "forest": (sklearn_forest, 3),
    "estimator": (sklearn_estimator, 3),
    "pipeline": (sklearn_pipeline, 2),
    "frame": (sklearn_frame, 1),
}


def train(family: str, turn: int, rows: int, most_trees: int) -> Trained:
    """Consecutive turns go through a family's objectives or estimators."""
    np.random.seed(turn)
    return FAMILIES[family][0](np.random.default_rng([turn, *family.encode()]), turn, rows, most_trees)
