"""Fits of many classes reach the optimum without the Hessian of every pair of classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression as Reference

from oddsmith import (
    ConvergenceWarning,
    LogisticRegression,
    OddsmithWarning,
    SeparationWarning,
    logistic_path,
)
from oddsmith.glm import existence, finish, spanning_tree, strategy
from oddsmith.glm.families import Multinomial


def simulated(n_rows, n_terms, n_classes, signal, skew=0.0):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(n_rows, n_terms))
    scores = X @ draw.normal(size=(n_terms, n_classes)) * signal
    scores -= skew * np.log1p(np.arange(n_classes))
    return X, (scores + draw.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.fixture(autouse=True)
def no_pairs(monkeypatch):
    monkeypatch.delattr(Multinomial, "_pair_grams")


def reference(X, y, C, **options):
    return Reference(C=C, solver="newton-cg", tol=1e-11, max_iter=500, **options).fit(X, y)


@pytest.mark.parametrize(
    ("n_terms", "signal", "skew", "C", "intercept"),
    [
        (6, 0.3, 0, 0.01, True),
        (6, 2, 1.5, 100, True),
        (70, 0.2, 0, 1, True),
        (70, 0.2, 1, 1, False),
    ],
)
def test_ridge_matches_scikit_learn(n_terms, signal, skew, C, intercept):
    X, y = simulated(1500, n_terms, 60, signal, skew)
    model = LogisticRegression(C=C, fit_intercept=intercept).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, reference(X, y, C, fit_intercept=intercept).coef_, atol=1e-5)


def test_no_penalty_in_raw_correlated_units():
    X, y = simulated(3000, 6, 60, 0.5)
    raw = (X + 3 * X[:, :1] + 5) * 10.0 ** np.arange(-2, 4)
    model = LogisticRegression().fit(raw, y)
    assert model.converged_
    assert_allclose(model.predict_proba(raw), reference(X, y, np.inf).predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("most_crossed", [10, 500])
def test_tree_bound_covers_what_is_left(most_crossed, monkeypatch):
    monkeypatch.setattr(spanning_tree, "_MOST_CROSSED", most_crossed)
    X, y = simulated(3000, 6, 60, 0.5)
    seen, bound = [], finish.tree_bound
    monkeypatch.setattr(finish, "tree_bound", lambda *a: seen.append(a) or bound(*a))
    LogisticRegression().fit(X, y)
    objective, best, _ = seen[-1]
    change = np.random.default_rng(1).normal(size=best.coef.shape) * objective.free
    near = objective(best.coef + 1e-5 * change)
    assert 0 < 2 * (best.value - near.value) <= bound(objective, near).bound < np.inf


def test_a_class_that_is_cut_off_is_separated():
    X, y = simulated(3000, 6, 60, 0.5)
    y[np.argsort(X.sum(axis=1))[:3]] = 60
    with pytest.warns(SeparationWarning):
        model = LogisticRegression().fit(X, y)
    assert model.converged_
    assert len(model.separated_terms_) == 6


def test_hundreds_of_classes_balance_the_score_equations():
    X, y = simulated(6000, 12, 300, 0.5)
    model = LogisticRegression(C=1).fit(X, y.astype(str))
    residuals = (y.astype(str)[:, None] == model.classes_) - softmax(
        X @ model.coef_.T + model.intercept_, axis=1
    )
    assert model.converged_
    assert_allclose(residuals.T @ X, model.coef_, atol=1e-7)
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-7)


@pytest.mark.parametrize(("l1_ratio", "intercept"), [(1, True), (0.5, False)])
def test_lasso_meets_its_optimality_conditions(l1_ratio, intercept):
    X, y = simulated(2000, 6, 60, 0.7, skew=1)
    X += X[:, :1]
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, fit_intercept=intercept).fit(X, y)
    coef = model.coef_
    residuals = (y[:, None] == model.classes_) - softmax(X @ coef.T + model.intercept_, axis=1)
    pull = (0.5 * residuals.T @ X - (1 - l1_ratio) * coef) / l1_ratio
    assert model.converged_
    assert 0 < np.count_nonzero(coef) < coef.size
    assert_allclose(pull, np.where(coef, np.sign(coef), pull.clip(-1, 1)), atol=1e-5)


def score_equations(model, X, y, C, weight=1.0):
    """How far each coefficient's gradient is from 0, in units of its column."""
    residuals = (y[:, None] == model.classes_) - softmax(model.decision_function(X), axis=1)
    residuals = residuals.T * weight
    slopes = (residuals @ (X - X.mean(axis=0)) - model.coef_ / C) / X.std(axis=0)
    return np.c_[residuals.sum(axis=1), slopes]


@pytest.mark.parametrize("n_terms", [6, 80])
@pytest.mark.parametrize("kind", ["float32", "fortran", "far", "twins", "huge", "weights"])
def test_float32_passes_leave_no_trace(kind, n_terms):
    X, y = simulated(1500, n_terms, 60, 3 / n_terms**0.5, skew=1)
    weight = np.random.default_rng(1).integers(4, size=len(y)) if kind == "weights" else None
    X = {
        "float32": X.astype(np.float32),
        "fortran": np.asfortranarray(X),
        "far": X + 1e4,
        "twins": np.c_[X, X[:, :2] + 1e-6 * X[::-1, :2]],
        "huge": X * np.r_[1e40, np.ones(n_terms - 1)],
    }.get(kind, X)
    if weight is not None:
        weight[np.unique(y, return_index=True)[1]] = 1
        X[weight.argmin()] = 1e60 if n_terms == 6 else 0
    model = LogisticRegression(C=10).fit(X, y, sample_weight=weight)
    assert model.converged_
    if weight is not None:
        X[weight == 0] = 0
    left = score_equations(model, X.astype(float), y, 10, 1.0 if weight is None else weight)
    assert_allclose(left, 0, atol=1e-6)


def test_max_iter_stops_a_fit_of_many_classes(monkeypatch):
    monkeypatch.undo()  # The last check may still prove the fit.
    X, y = simulated(1500, 6, 60, 2)
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=100, max_iter=2).fit(X, y)
    assert (model.n_iter_, model.converged_) == (2, False)


def test_complete_separation_is_found_by_the_shrunk_fit(monkeypatch):
    X, y = simulated(500, 80, 20, 3)
    X = np.c_[X, np.ones(500)]
    with pytest.warns(OddsmithWarning) as quick:
        model = LogisticRegression().fit(X, y)
    monkeypatch.undo()
    monkeypatch.setattr(strategy, "_SINGLE_DIGITS", 0)
    with pytest.warns(OddsmithWarning) as plain:
        expected = LogisticRegression().fit(X, y)
    assert model.converged_
    assert [str(w.message) for w in quick] == [str(w.message) for w in plain]
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


def test_products_may_leave_out_the_classes_that_rows_rule_out(monkeypatch):
    X, y = simulated(1500, 6, 60, 30)
    seen, bound = [], finish.first_order_bound
    monkeypatch.setattr(
        finish, "first_order_bound", lambda *a, **k: seen.append(a) or bound(*a, **k)
    )
    LogisticRegression(C=1e4).fit(X, y, sample_weight=1 + np.arange(1500) % 2)
    objective, _, best = seen[-1]
    curvature_of = objective.family.curvature_of(objective.rows, best.coef, objective.origin)
    vector = np.random.default_rng(1).normal(size=best.coef.shape)
    exact = objective.by_class(best.coef)[0](vector)
    assert_allclose(objective._likely_times(curvature_of)(vector), exact, atol=1e-4)


def test_a_ridge_path_has_the_fit_of_each_penalty():
    X, y = simulated(1500, 6, 60, 0.7)
    path = logistic_path(X, y, Cs=[0.01, 10], l1_ratio=0, standardize=False)
    for C, coef in zip(path.Cs, path.coefs, strict=True):
        assert_allclose(coef, LogisticRegression(C=C).fit(X, y).coef_, atol=1e-5)


def test_classes_that_lie_apart_need_no_exact_search(monkeypatch):
    monkeypatch.undo()
    monkeypatch.delattr(existence, "find_separation")
    draw, y = np.random.default_rng(0), np.arange(2400) % 16
    centres = 2 * draw.normal(size=(16, 16))
    centres[1] = centres[0]
    with pytest.warns(SeparationWarning):
        model = LogisticRegression().fit(centres[y] + draw.normal(size=(2400, 16)), y)
    assert model.converged_
    assert len(model.separated_terms_) == 16
