"""A category of many levels is set apart in the Hessian, which changes only the time."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from oddsmith import LogisticRegression
from oddsmith.glm import bordered, strategy

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def table(kind):
    draw, n_rows = np.random.default_rng(0), 3000
    level, other = draw.integers(60, size=n_rows), draw.integers(4, size=n_rows)
    x = draw.normal(size=n_rows)
    y = x + draw.normal(size=60)[level] / 2 + other / 4 + draw.logistic(size=n_rows) > 0
    columns = {
        "x": x,
        "level": [f"v{k}" for k in level],
        "year": 2000 + draw.normal(size=n_rows),
        "other": [f"w{k}" for k in other],
        "y": y & (level != 7) if kind == "lone" else y,
    }
    if kind == "aliased":
        columns["nested"] = level % 3 / 3
    if kind.startswith("gaps"):
        columns[kind[5:]][:40] = [None] * 40
    return pl.DataFrame(columns)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("plain", {}),
        ("plain", {"C": 1, "fit_intercept": False}),
        ("lone", {}),
        ("aliased", {}),
        ("gaps other", {"missing": "indicator"}),
        ("gaps level", {"missing": "indicator"}),
    ],
)
def test_the_fit_and_its_errors_are_those_of_the_whole_hessian(kind, options, monkeypatch):
    data, weight = table(kind), 1 + np.arange(3000) % 3
    whole = LogisticRegression(**options).fit(data, "y", sample_weight=weight)
    errors = None if "C" in options else whole.summary(data, sample_weight=weight).terms
    monkeypatch.setattr(strategy, "_MANY_LEVELS", 50)
    solves, solve = [], bordered.BorderedCholesky.solve
    monkeypatch.setattr(
        bordered.BorderedCholesky, "solve", lambda *a: solves.append(1) or solve(*a)
    )
    model = LogisticRegression(**options).fit(data, "y", sample_weight=weight)
    assert bool(solves) == (kind != "gaps level")
    assert (model.converged_, model.n_iter_) == (True, whole.n_iter_)
    assert model.aliased_terms_ == whole.aliased_terms_
    assert_allclose(model.coef_, whole.coef_, atol=1e-8)
    if errors is not None:
        found = model.summary(data, sample_weight=weight).terms
        assert_allclose(found["std_error"], errors["std_error"], rtol=1e-6)
