"""Firth's estimates, intervals and tests where far-out rows give the objective several maxima."""

from contextlib import nullcontext

import dask
import numpy as np
import pytest
from dask import array
from inference_cases import firth_maximum, firth_value
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import chdtri, expit

from oddsmith import ConvergenceWarning, DataFile, DataWarning, LogisticRegression
from oddsmith.glm import firth


def coded(slope, code=999, n_rows=200, n_coded=6):
    """The first column holds a code for a gap in some rows, all of them events."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, 2))
    y = generator.random(n_rows) < expit(X @ [slope, 0.5])
    X[np.flatnonzero(y)[:n_coded], 0] = code
    return X, y


def maxima(X, y):
    """The one that holds the codes near the boundary, and the one that lets them go."""
    A, scale = np.c_[np.ones(len(y)), X], np.array([1, X[:, 0].max(), 1])
    held = firth_maximum(A / scale, y, [0, 2.5, 0.5])[0] / scale
    released = firth_maximum(A, y, [0, 1, 0.5])[0]
    return [(coef, firth_value(coef, A, y)) for coef in (held, released)]


@pytest.mark.parametrize(
    ("slope", "code", "n_rows", "n_coded"),
    [(0.8, 999, 200, 6), (0.8, 999, 200, 50), (1.5, 1e9, 200, 6), (0.2, 1e6, 6000, 600)],
)
def test_codes_are_let_go_where_that_is_higher(slope, code, n_rows, n_coded):
    X, y = coded(slope, code, n_rows, n_coded)
    (_, low), (expected, high) = maxima(X, y)
    assert high > low + 1
    assert LogisticRegression(firth=True).fit(X, y).coef_[0] == pytest.approx(
        expected[1:], abs=1e-4
    )


def test_streamed_rows_are_searched_too(tmp_path):
    X, y = coded(0.8)
    np.savetxt(tmp_path / "rows.csv", np.c_[X, y], "%.17g", ",", header="a,b,y", comments="")
    model = LogisticRegression(firth=True).fit(DataFile(tmp_path / "rows.csv", stream=True), "y")
    assert model.coef_[0] == pytest.approx(maxima(X, y)[1][0][1:], abs=1e-4)


@pytest.mark.parametrize("form", ["sparse", "dask", "aliased", "offset", "no intercept"])
def test_the_search_takes_every_form_of_model(form):
    X, y = coded(0.8)
    model, offset = LogisticRegression(firth=True, fit_intercept=form != "no intercept"), None
    A, start = np.c_[np.ones(len(y)), X][:, form == "no intercept" :], [0, 1, 0.5]
    if form == "offset":
        offset = np.linspace(-1, 1, len(y))
    expected, _ = firth_maximum(A, y, start[-A.shape[1] :], offset=0 if offset is None else offset)
    if form == "sparse":
        X = csr_array(X)
    elif form == "dask":
        X, y = array.from_array(X, (70, -1)), array.from_array(y, 70)
    elif form == "aliased":
        X = np.c_[X, 2 * X[:, 1]]
    expecting = pytest.warns(DataWarning, match="x2") if form == "aliased" else nullcontext()
    with expecting, dask.config.set(scheduler="synchronous"):
        model.fit(X, y, offset=offset)
    assert_allclose(model.coef_[0, :2], expected[-2:], atol=1e-4)


def test_an_interval_spans_two_maxima_of_like_height():
    X, y = coded(0.45)
    (held, first), (released, second) = maxima(X, y)
    assert abs(first - second) < chdtri(1, 0.05) / 2
    low, high = LogisticRegression(firth=True).fit(X, y).summary(X, y).terms["low", "high"].row(1)
    assert low < held[1] < 0.01 < 0.3 < released[1] < high


def test_a_point_above_the_estimate_is_reported(monkeypatch):
    X, y = coded(0.8)
    with monkeypatch.context() as patch:
        patch.setattr(firth, "MOST_RESTARTS", 0)
        model = LogisticRegression(firth=True).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="fit better than the estimates"):
        summary = model.summary(X, y)
    assert summary.terms["low", "high", "p_value"].null_count().row(0) == (3, 3, 3)
    with pytest.warns(ConvergenceWarning, match="fit better than the estimates"):
        assert summary.tests()["p_value"].null_count() == 2
