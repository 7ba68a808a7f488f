"""An additive model's exports give its probabilities and decisions, in every engine."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from engines import DuckDB, Onnx, SQLite
from exported import loans, named, next_month

from oddsmith import AdditiveLogisticRegression, to_sql

PAIRS = [("income", "age"), ("job", "opened"), ("owner", "grade"), ("income", "job")]


@cache
def fitted(n_classes, curves):
    """Simulated, with curves and pairs so strong that no table is flat."""
    frame, y = loans(n_classes, 3000)
    income, age = ((frame[c] - frame[c].mean()) / frame[c].std() for c in ("income", "age"))
    flipped = ((income * age).fill_null(1) > 0.3) ^ (frame["job"] == "Clerk").fill_null(True)
    flipped ^= frame["owner"].fill_null(True) & (frame["grade"].fill_null(0) > 1)
    y = np.where(flipped, "bad", y)
    model = AdditiveLogisticRegression(interactions=PAIRS, curves=curves, categorical=["grade"])
    return model.fit(frame, y)


@pytest.mark.parametrize(("n_classes", "curves"), [(2, "smooth"), (3, "smooth"), (2, "steps")])
def test_curves_levels_and_pairs(agrees, n_classes, curves):
    model, rows = fitted(n_classes, curves), next_month()
    assert np.ptp(model.shape("income", "age")["effect"].to_numpy()) > 0.5
    knots = model.shape("income")["value"].drop_nulls().unique(maintain_order=True)
    at_knots = (
        pl.concat([rows] * 2)
        .head(len(knots) + 2)
        .with_columns(income=pl.Series([*knots, -1e9, 1e9]))
    )
    agrees(model, pl.concat([rows, at_knots]))
    agrees(model.decide(priors={"bad": 0.1}, costs={"bad": 4}), rows)


def test_an_array_with_an_offset(agrees):
    random = np.random.default_rng(0)
    X, offset = random.normal(size=(800, 3)), random.normal(size=800)
    y = random.logistic(size=800) < X[:, 0] ** 2 + X[:, 1] - 1 + offset
    model = AdditiveLogisticRegression().fit(X, y, offset=offset)
    agrees(model, named(X[:50]).with_columns(offset=offset[:50]), X[:50], offset=offset[:50])


@pytest.mark.parametrize("engine", [DuckDB, SQLite, Onnx])
def test_an_infinite_number_gets_no_score(engine):
    rows = next_month().head(2).with_columns(income=pl.Series([np.inf, 5e4]))
    probabilities = engine().score(fitted(2, "smooth"), rows)[1]
    assert np.isnan(probabilities).all(axis=1).tolist() == [True, False]


def test_each_effect_is_a_named_line():
    text = to_sql(fitted(2, "smooth"), table="loans", dialect="duckdb")
    for name in ("effect_income", "effect_job", "effect_income_by_age"):
        assert text.count(f' AS "{name}"') == 1
    assert max(map(len, text.splitlines())) < 300
