"""Models go through skl2onnx, skops and MLflow with the same probabilities."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import skops.io
from fixtures.make_model_files import FOLDER, rows_for
from samples import simulated
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import oddsmith
from oddsmith import (
    AdditiveLogisticRegression,
    BayesDecision,
    ConditionalLogisticRegression,
    ExportError,
    GaussianDiscriminantAnalysis,
    GaussianDiscriminantAnalysisCV,
    LogisticRegression,
    LogisticRegressionCV,
    OrdinalRegression,
)

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
NAMES = np.array(["low", "mid", "top"])


def through_onnx(model, X, **options):
    graph = skl2onnx.to_onnx(model, X[:1], **options)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    is_frame = isinstance(X, pd.DataFrame)
    return session.run(None, {c: X[[c]].to_numpy() for c in X} if is_frame else {"X": X})


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(formula="x0 * x1"),
        LogisticRegressionCV(Cs=2, cv=2),
        GaussianDiscriminantAnalysis(),
        GaussianDiscriminantAnalysis(covariance="per_class", dof=5, power_transform=True),
        GaussianDiscriminantAnalysisCV(cv=2),
        AdditiveLogisticRegression(interactions=0),
        OrdinalRegression(),
        BayesDecision(LogisticRegression(), priors={0: 0.1}, abstain_cost=0.3, abstain_label=-1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_scaler_and_a_model_through_skl2onnx(model, n_classes):
    X, y = simulated(200, 3, n_classes)
    pipeline = make_pipeline(StandardScaler(), model).fit(X := 5 * X + 3, y)
    labels, probabilities = through_onnx(pipeline, X, options={"zipmap": False})
    np.testing.assert_allclose(probabilities, pipeline.predict_proba(X), atol=1e-12)
    assert np.array_equal(labels, pipeline.predict(X))


@pytest.mark.parametrize("labels", [NAMES, np.array([2.0, 4.0, 8.0])], ids=["text", "floats"])
def test_float32_and_maps_of_probabilities_as_is_skl2onnxs_default(labels):
    class Unregistered(LogisticRegression):
        pass

    X, y = simulated(200, 3, 3)
    pipeline = make_pipeline(StandardScaler(), Unregistered()).fit(X := X.astype("f"), labels[y])
    for _ in ("the first time", "once registered"):
        found, maps = through_onnx(pipeline, X)
        assert np.array_equal(found, pipeline.predict(X))
        probabilities = [[row[label] for label in labels] for row in maps]
        np.testing.assert_allclose(probabilities, pipeline.predict_proba(X), atol=1e-6)


def test_frames_go_through_encoders_or_straight_in():
    X, y = simulated(200, 2)
    X = pd.DataFrame({"a": X[:, 0], "town": NAMES[np.arange(200) % 3], "b": X[:, 1]})
    X.loc[:5, "b"] = np.nan
    encoder = make_column_transformer(
        (StandardScaler(), ["a"]),
        (OneHotEncoder(sparse_output=False, drop="first"), ["town"]),
    )
    named = make_pipeline(encoder, LogisticRegression()).set_output(transform="pandas")
    for model in (named, LogisticRegression()):
        probabilities = through_onnx(model.fit(X, y), X, options={"zipmap": False})[1]
        np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-12)


def test_what_a_pipeline_cannot_give_is_refused():
    X, y = simulated(200, 2)
    with pytest.raises(ExportError, match="needs the input `offset`"):
        through_onnx(LogisticRegression().fit(X, y, offset=X[:, 0] ** 2), X)
    with pytest.raises(ExportError, match="fitted on 2 columns, and is given 1"):
        through_onnx(LogisticRegression().fit(X, y), X[:, :1])
    with pytest.raises(ExportError, match="target_opset of 15"):
        through_onnx(LogisticRegression().fit(X, y), X, target_opset=12)
    matched = ConditionalLogisticRegression().fit(X, np.arange(200) % 2, np.arange(200) // 2)
    with pytest.raises(oddsmith.OddsmithError, match="group"):
        through_onnx(matched, X)


def own_name(model):
    return f"{type(model).__module__}.{type(model).__name__}"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_skops_has_only_the_estimators_class_to_trust(path):
    model, rows = oddsmith.load(path), rows_for(path.stem, 6, 0)
    trusted = {own_name(model), own_name(getattr(model, "estimator", model))}
    saved = skops.io.dumps(model)
    assert set(skops.io.get_untrusted_types(data=saved)) == trusted
    loaded = skops.io.loads(saved, trusted=[*trusted])
    assert np.array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_a_model_through_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.pyfunc
    import mlflow.sklearn

    model, rows = oddsmith.load(FOLDER / "logistic.json"), rows_for("logistic", 9, 0).to_pandas()
    mlflow.sklearn.save_model(
        model,
        "saved",
        serialization_format="skops",
        skops_trusted_types=[own_name(model)],
        pip_requirements=["oddsmith"],
        pyfunc_predict_fn="predict_proba",
    )
    expected = model.predict_proba(rows)
    assert np.array_equal(mlflow.sklearn.load_model("saved").predict_proba(rows), expected)
    assert np.array_equal(mlflow.pyfunc.load_model("saved").predict(rows), expected)
