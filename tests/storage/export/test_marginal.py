"""Gaussian exports of rows with gaps: the model's own numbers, or none."""

import duckdb
import numpy as np
import polars as pl
import pytest

from oddsmith import GaussianDiscriminantAnalysis as Gda
from oddsmith import to_onnx, to_sql
from oddsmith.notices import collecting
from oddsmith.storage.export import marginal
from oddsmith.storage.export.verify import verify_onnx, verify_sql

QDA = {"covariance": "per_class"}
SKEWED = {
    "formula": "exp(v0) + I(-exp(v1)) + v2 + v3 + g",
    "power_transform": True,
    "temperature": 0.6,
}
DUCKDB = {"table": "data", "dialect": "duckdb"}


def table(n_classes, gaps=(), n=120, p=4):
    """Simulated. Row i lacks the columns in gaps[i]."""
    generator, y = np.random.default_rng(0), np.arange(n) % n_classes
    X = generator.normal(size=(n, p)) + generator.normal(size=(n, 1)) + y[:, None] * 0.7 + 9
    columns = {f"v{j}": X[:, j].tolist() for j in range(p)}
    columns["g"] = generator.choice(["a", "b", "c"], n).tolist()
    for row, names in enumerate(gaps):
        for name in names.split():
            columns[name][row] = None
    return pl.DataFrame(columns), y


def agreements(estimator, rows):
    yield verify_sql(estimator.model_, "sqlite", rows)
    yield verify_onnx(estimator.model_, to_onnx(estimator).SerializeToString(), rows)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        QDA,
        {**QDA, "shrinkage": 1},
        {"formula": "log(v0) * v1 + v2 + v3 + g"},
        SKEWED,
        {**SKEWED, "dof": 5},
        {**SKEWED, **QDA},
        {**SKEWED, **QDA, "dof": 5},
    ],
)
def test_seen_patterns_and_single_gaps_are_scored_and_others_counted(options, n_classes):
    seen = ["v0 v1", "v1 v2 g", "v0 v1 v2 v3 g"]
    model = Gda(**options).fit(*table(n_classes, seen))
    rows, _ = table(n_classes, [*seen, "v0", "v3", "g", "v0 v3", "v1 g"], n=12)
    for agreement in agreements(model, rows):
        assert (agreement.n_rows, agreement.n_unscored) == (10, 2)
        assert agreement.largest_difference < 1e-12
        assert "2 other rows have gaps that the export does not cover" in str(agreement)


def test_an_export_says_which_rows_get_null():
    model = Gda().fit(*table(2, ["v0 v1"]))
    with collecting() as said:
        query = to_sql(model, **DUCKDB)
    assert 'fit with missing="indicator"' in str(*said)
    data = table(2, ["v2 v3", "v2"], n=2)[0].to_arrow()  # noqa: F841
    first, second = duckdb.sql(query).fetchall()
    assert first == (None, None, None)
    assert None not in second
    complete = Gda().fit(*table(2))
    assert 'missing="indicator"' in to_sql(complete, **DUCKDB)
    assert 'missing="indicator"' in to_onnx(complete).doc_string
    assert "/*" not in to_sql(Gda(missing="indicator").fit(*table(2)), **DUCKDB)


def test_past_the_size_limit_the_patterns_of_training_come_first(monkeypatch):
    monkeypatch.setattr(marginal, "MOST_WEIGHTS", 500)
    model = Gda(shrinkage=0.2).fit(*table(2, ["v58 v59"], p=60))
    rows, _ = table(2, ["v58 v59", "v0", "v57"], n=4, p=60)
    for agreement in agreements(model, rows):
        assert agreement.n_unscored == 1
