"""Exports of a logistic model score every pattern of gaps as the model does. Simulated data."""

import numpy as np
import polars as pl
import pytest

from oddsmith import LogisticRegression, to_onnx


def table(n_classes, share, seed, n_rows=300, n_numbers=11):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n_numbers, n_rows)) + 2 * generator.normal(size=n_rows)
    columns = {f"v{j}": pl.Series(values + 20) for j, values in enumerate(x)}
    columns["total"] = columns["v0"] + columns["v1"]
    columns["g"] = pl.Series(np.array(list("abc"))[np.digitize(x[2] - x[3], [-0.5, 0.5])])
    y = np.digitize(x[0] - x[4] / 2 + generator.logistic(size=n_rows), [-0.5, 1][: n_classes - 1])
    for column in columns.values():
        column.scatter(np.flatnonzero(generator.random(n_rows) < share), None)
    return pl.DataFrame(columns), y


@pytest.mark.parametrize(
    ("options", "n_classes", "share"),
    [({}, 2, 0.0), ({"formula": "log(v0) * g + bs(v1, df=4) + v2:v3"}, 3, 0.1)],
)
def test_every_pattern_is_scored(agrees, options, n_classes, share):
    model = LogisticRegression(**options).fit(*table(n_classes, share, 0))
    new = pl.concat([table(n_classes, share, 1, 25)[0] for share in (0, 0.1, 0.4, 1)])
    new = new.with_columns(pl.col("g").replace("c", "unseen"))
    agrees(model.decide(priors=np.arange(1, n_classes + 1) / (3 * n_classes - 3)), new)


def test_under_raise_a_row_with_a_gap_gets_no_score(engine):
    model = LogisticRegression(missing="raise", C=0.05, l1_ratio=1).fit(*table(2, 0, 0))
    new, _ = table(2, 0.05, 1, 40)
    complete = new.select(pl.all_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    probabilities = np.asarray(engine.score(model, new, table="new")[1], float)
    assert np.isnan(probabilities[~complete]).all()
    np.testing.assert_allclose(probabilities[complete], model.predict_proba(new.filter(complete)))


def test_an_array_that_may_hold_gaps_is_one_input():
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = table(2, 0.1, 0)
    X = X.drop("g").to_numpy()
    model = LogisticRegression(missing="indicator").fit(X, y)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[1], model.predict_proba(X), atol=1e-9)
