from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from penalties import Streamed, objective, violation
from reference import case_names, case_table, load_case
from samples import simulated
from scipy import sparse

from oddsmith import ConvergenceWarning, DataWarning, LogisticRegression, logistic_path
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.glm import LogisticSettings, fit_logistic, strategy
from oddsmith.io.inputs import Inputs


def breach(model, X, y, **options):
    intercept = model.intercept_ if model.fit_intercept else None
    C, ratio = model.C, model.l1_ratio
    return violation(
        X, y, model.coef_, intercept, C, ratio, standardize=model.standardize, **options
    )


def thinned(X, density):
    return X * (np.random.default_rng(0).random(X.shape) < density)


@pytest.mark.parametrize("name", case_names("glmnet"))
def test_matches_glmnet(name):
    case = load_case(name)
    table, fits, options = case_table(case), case["expected"]["fits"], case["options"]
    shared = {"l1_ratio": options["alpha"], "standardize": options["standardize"]}
    Cs = [1 / (fit["lambda"] * len(table)) for fit in fits]
    path = logistic_path(table, case["target"], Cs=Cs, **shared)
    for at, fit in enumerate(fits):
        model = LogisticRegression(C=Cs[at], **shared).fit(table, case["target"])
        lines = fit["coef"].values() if len(model.classes_) > 2 else [fit["coef"]]
        expected = np.array([[line[t] for t in ["(Intercept)", *model.terms_]] for line in lines])
        tolerance = 1e-7 if options["alpha"] or len(table) < 1000 else 1e-4
        for found in (
            np.c_[model.intercept_, model.coef_],
            np.c_[path.intercepts[at], path.coefs[at]],
        ):
            assert_allclose(found, expected, atol=tolerance, rtol=tolerance)
            assert_array_equal(found == 0, expected == 0)
        assert model.model_.fit.loglik == pytest.approx(fit["loglik"], rel=1e-8)
    if options["alpha"]:
        first = logistic_path(table, case["target"], Cs=1, **shared).Cs[0]
        assert 1 / (first * len(table)) == pytest.approx(case["expected"]["lambda_max"], rel=1e-8)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from([(30, 3), (200, 12), (25, 60), (60, 300), (400, 130)]),
    n_classes=st.integers(2, 4),
    C=st.sampled_from([0.02, 0.3, 5.0, 300.0]),
    l1_ratio=st.sampled_from([1.0, 1.0, 0.5, 0.02]),
    flags=st.tuples(*[st.booleans()] * 6),
    seed=st.integers(0, 1000),
)
def test_optimality_conditions(shape, n_classes, C, l1_ratio, flags, seed):
    standardize, fit_intercept, weighted, is_sparse, correlated, has_offset = flags
    generator = np.random.default_rng(seed)
    X, y = simulated(*shape, n_classes, seed)
    y[:n_classes] = range(n_classes)
    X = (X + 4 * correlated * X[:, :1] + 1) * generator.lognormal(size=shape[1])
    X[:, -1] = X[:, 1] if seed % 2 else 3.0
    X = sparse.csr_array(thinned(X, 0.2)) if is_sparse else X
    weight = generator.uniform(0.1, 3, len(y)) if weighted else None
    offset = generator.normal(size=len(y)) if has_offset and n_classes == 2 else None
    model = LogisticRegression(
        C=C, l1_ratio=l1_ratio, standardize=standardize, fit_intercept=fit_intercept
    ).fit(X, y, weight, offset)
    assert breach(model, X, y, weight=weight, offset=0 if offset is None else offset) < 1e-5
    assert fit_intercept or not model.intercept_.any()


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("shape", [(300, 20), (80, 400)])
def test_storage_changes_nothing(shape, n_classes):
    X, y = simulated(*shape, n_classes)
    X = thinned(X, 0.3).astype(np.float32).astype(float)
    X[:, 0] = np.round(1000 + 8 * np.sin(np.arange(len(y))) + 4 * y)
    model = LogisticRegression(C=0.4, l1_ratio=1, standardize=True)
    expected = model.fit(X, y).coef_
    assert 0 < np.count_nonzero(expected) < expected.size
    for stored in sparse.csr_array(X), sparse.csc_matrix(X), np.asfortranarray(X, np.float32):
        assert_allclose(model.fit(stored, y).coef_, expected, atol=1e-7)
        assert_array_equal(model.coef_ == 0, expected == 0)


@pytest.mark.parametrize("n_levels", [5, 300])
def test_categories_equal_their_indicators(n_levels):
    generator = np.random.default_rng(0)
    level, x = generator.integers(n_levels, size=1500), generator.normal(size=1500)
    level[:n_levels] = range(n_levels)
    y = generator.logistic(size=1500) < x + 2 * np.sin(level)
    names = [None] * 5 + [f"l{code:03}" for code in level[::-1][5:]]
    table = pl.DataFrame({"level": names[::-1], "x": x})
    indicators = np.eye(n_levels)[level]
    indicators[-5:] = indicators[:-5].mean(axis=0)
    model = LogisticRegression(C=2, l1_ratio=1, missing="indicator")
    expected = model.fit(np.c_[indicators[:, 1:], x], y).coef_
    with pytest.warns(DataWarning):
        assert_allclose(model.fit(table, y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_long_data_with_a_rare_column(n_classes):
    X, y = simulated(60_000, 12, n_classes)
    X[:, 0], X[:, 1] = 1.7e9 + 1e6 * X[:, 0], 0
    X[np.flatnonzero(y == 1)[:4], 1] = 1
    options = {"C": 0.05, "l1_ratio": 1, "standardize": True}
    model = LogisticRegression(**options).fit(X, y)
    exact = LogisticRegression(**options, tol=1e-8).fit(X, y)
    assert breach(exact, X, y) < 1e-6
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(("shape", "most"), [((500, 8), 5000), ((150, 400), 5000), ((900, 40), 75)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_streamed_rows_give_the_same_fit(shape, most, n_classes, monkeypatch):
    """Also when more terms are in use than one Hessian may hold."""
    data = training_data(Inputs(*simulated(*shape, n_classes)), TermSettings())
    options = LogisticSettings(C=0.3, l1_ratio=0.9)
    expected = fit_logistic(data, options).coef
    monkeypatch.setattr(strategy, "MOST_FACTORED", most)
    found = fit_logistic(replace(data, rows=Streamed(data.rows)), options).coef
    assert_allclose(found, expected, atol=1e-6)
    assert_array_equal(found == 0, expected == 0)


def test_spectra():
    """Neighbouring columns are nearly equal, which brings coordinate sweeps to a crawl."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(150, 1500)).cumsum(axis=1).cumsum(axis=1) / 1e3
    y = (X[:, 300] - 2 * X[:, 500] + X[:, 700] > generator.logistic(size=150)).astype(int)
    assert breach(LogisticRegression(C=30, l1_ratio=1).fit(X, y), X, y) < 1e-4


def test_large_sparse_data_is_near_the_optimum():
    generator = np.random.default_rng(0)
    X = sparse.random_array((20_000, 8_000), density=0.004, format="csr", random_state=generator)
    y = (X @ generator.normal(size=8_000) > generator.logistic(size=20_000)).astype(int)
    fits = [LogisticRegression(C=1, l1_ratio=1, tol=tol).fit(X, y) for tol in (None, 1e-7)]
    found, least = (objective(X, y, fit.coef_, fit.intercept_, 1, 1) for fit in fits)
    assert found == pytest.approx(least, rel=1e-9)


def test_weight_two_is_a_repeated_row_and_a_warm_start_saves_steps():
    X, y = simulated(200, 10, 3)
    model = LogisticRegression(C=0.1, l1_ratio=0.8, standardize=True, warm_start=True)
    expected, steps = model.fit(np.r_[X, X[:50]], np.r_[y, y[:50]]).coef_, model.n_iter_
    assert_allclose(model.fit(X, y, 1 + (np.arange(200) < 50)).coef_, expected, atol=1e-9)
    assert model.n_iter_ == 1 < steps


def test_a_fit_cut_short_says_so():
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=10, l1_ratio=1, max_iter=1).fit(*simulated(200, 10))
    assert not model.converged_


@pytest.mark.parametrize("density", [0.05, 1])
def test_wide_data_in_which_one_class_is_nearly_certain(density):
    X, y = simulated(60, 400, 4)
    X, weight = sparse.csr_array(thinned(X, density)), np.where(y == 0, 1e3, 1e-2)
    model = LogisticRegression(C=30, l1_ratio=0.5).fit(X, y, weight)
    assert breach(model, X, y, weight=weight) < 1e-4
