"""The first batch of `partial_fit` fixes the columns, though it may be one row."""

import numpy as np
import polars as pl
import pytest
from tables import loans

import oddsmith
from oddsmith import DataError, GaussianDiscriminantAnalysis, LogisticRegression
from oddsmith.notices import collecting

TABLE = loans(60).cast({"region": pl.Enum(["south", "north", "east"])})
CLASSES = ["bad", "good"]


def row_by_row(model, table):
    for at in range(len(table)):
        with collecting():  # The first rows leave every term aliased.
            model.partial_fit(table[at : at + 1], "status", classes=CLASSES)
    return model


def test_one_row_at_a_time_gives_the_whole_tables_model():
    model = row_by_row(GaussianDiscriminantAnalysis(), TABLE)
    whole = GaussianDiscriminantAnalysis().fit(TABLE, "status")
    assert list(model.terms_) == list(whole.terms_)
    np.testing.assert_allclose(model.predict_proba(TABLE), whole.predict_proba(TABLE), rtol=1e-8)


def test_a_pandas_categorical_keeps_its_levels(tmp_path):
    table = TABLE.head(12).to_pandas()
    table["region"] = table["region"].cat.as_unordered()
    model = row_by_row(LogisticRegression(solver="stochastic_ascent"), table)
    assert list(model.terms_) == ["amount", "age", "region[north]", "region[south]", "owner[True]"]
    oddsmith.save(model, tmp_path / "model.json")
    loaded = oddsmith.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize("column", [pl.col("region").cast(pl.String), pl.lit(None, pl.Float64)])
def test_a_column_that_one_row_cannot_describe_is_refused(column):
    with pytest.raises(DataError, match=r"first batch .* in `region`"):
        row_by_row(
            LogisticRegression(solver="stochastic_ascent"), TABLE.with_columns(region=column)
        )
