import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier

from oddsmith import (
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    ParameterError,
    compare,
    load,
    logistic_path,
    save,
)


@pytest.fixture
def table():
    """The key gives the class away, so any model that sees it is found out."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=200)
    y = np.where(x > generator.logistic(size=200), "b", "a")
    return pl.DataFrame({"x": x, "y": y}).sort("y").with_row_index("key")


@pytest.mark.parametrize(
    "kind", [LogisticRegression, LogisticRegressionCV, GaussianDiscriminantAnalysis]
)
def test_excluding_a_column_of_a_file_equals_dropping_it(kind, table, tmp_path):
    table.write_csv(tmp_path / "rows.csv")
    model = kind(exclude="key").fit(tmp_path / "rows.csv", "y")
    expected = kind().fit(table.drop("key"), "y").predict_proba(table)
    np.testing.assert_allclose(model.predict_proba(table.drop("key")), expected)
    save(model, tmp_path / "model.json")
    assert clone(load(tmp_path / "model.json")).fit(table, "y").terms_ == ["x"]


def test_a_path_leaves_it_out(table):
    assert list(logistic_path(table, "y", Cs=3, exclude=["key"]).terms) == ["x"]


@pytest.mark.parametrize(
    "models",
    [
        ["logistic", LogisticRegression(exclude=["key"]), GaussianDiscriminantAnalysis()],
        [DecisionTreeClassifier(max_depth=1), "lda"],
        {"a": DecisionTreeClassifier(max_depth=1), "b": DecisionTreeClassifier(max_depth=2)},
    ],
)
def test_no_compared_model_sees_it(table, models):
    result = compare(table, "y", models=models, exclude=["key"])
    expected = compare(table.drop("key"), "y", models=["logistic", "lda"])
    assert result.table["accuracy"].null_count() == 0
    assert result.table["accuracy"].max() < expected.table["accuracy"].max() + 0.1 < 0.9


def test_mistakes_are_named(table):
    with pytest.raises(DataError, match="Did you mean `key`"):
        LogisticRegression(exclude=["kay"]).fit(table, "y")
    with pytest.raises(ParameterError, match="column names"):
        LogisticRegression(exclude=[0]).fit(table, "y")
    with pytest.raises(ParameterError, match="an array has no names"):
        LogisticRegression(exclude=["x0"]).fit(table.drop("y").to_numpy(), table["y"])
