"""Every route through the solvers ends at the same optimum."""

import tracemalloc

import numpy as np
import pytest
from exact import distance_from_optimum
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import simulated, two_normals
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model

from oddsmith import ConvergenceWarning, LogisticRegression
from oddsmith.glm.families import logit_family
from oddsmith.glm.objective import Objective
from oddsmith.matrix.block import Block
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import MemoryRows
from oddsmith.optimize.penalty import Penalty, QuadraticBlock

seeds, class_counts = st.integers(0, 1000), st.integers(2, 4)


def long_data(kind, n_rows=150_000):
    generator = np.random.default_rng(3)
    X, slopes, intercept = generator.normal(size=(n_rows, 8)), np.linspace(-1, 1, 8), 0.0
    if kind == "cauchy":
        X, slopes[::2] = generator.standard_cauchy(X.shape), 0
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    if kind == "rare level":
        X[:, 0] = np.arange(n_rows) % 6000 == 0
    if kind == "rare event":
        intercept = -10.0
    if kind == "strong":
        slopes *= 30
    y = generator.random(n_rows) < expit(intercept + X @ slopes)
    if kind == "raw":
        X = np.c_[np.exp(2 * X[:, :3]) * 1e5, X[:, 3:6] + 1e7, X[:, 6:] > 1]
    order = np.argsort(y) if kind == "sorted" else np.arange(n_rows)
    weight = generator.lognormal(0, 3, n_rows) * (y | (X[:, 0] > -1)) if kind == "weights" else None
    return X[order], y[order], weight


@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "cauchy",
        "collinear",
        "rare level",
        "rare event",
        "strong",
        "raw",
        "sorted",
        "weights",
    ],
)
def test_long_data_is_within_a_thousandth_of_a_standard_error(kind):
    X, y, weight = long_data(kind)
    model = LogisticRegression().fit(X, y, weight)
    assert model.converged_
    assert model.history_["rows"].min() < len(y) / 20
    assert model.n_iter_ <= 20
    assert distance_from_optimum(model, X, y, weight) < 1e-3


@pytest.mark.parametrize(
    ("shape", "n_classes", "C"),
    [((60_000, 10), 5, np.inf), ((60_000, 10), 5, 0.01), ((4000, 500), 2, 1), ((300, 6000), 2, 1)],
)
def test_other_shapes(shape, n_classes, C):
    X, y = simulated(*shape, n_classes, strength=1 / np.sqrt(shape[1]))
    model = LogisticRegression(C=C).fit(X, y)
    if shape[1] < 1000:
        assert distance_from_optimum(model, X, y, ridge=1 / C) < 1e-3
    else:  # With a ridge of 1, the gradient's length bounds the distance.
        assert np.linalg.norm((y - model.predict_proba(X)[:, 1]) @ X - model.coef_) < 1e-3


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_has_scikit_learns_optimum(n_classes, fit_intercept):
    X, y = simulated(300, 5, n_classes)
    options = {"C": 0.05, "fit_intercept": fit_intercept}
    ours = LogisticRegression(**options).fit(X + 5, y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
    theirs.fit(X + 5, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_sparse_data_is_at_the_optimum(n_classes):
    generator = np.random.default_rng(0)
    X = sparse.random_array((3000, 8000), density=0.004, random_state=generator, format="csc")
    y = generator.integers(n_classes, size=3000)
    model = LogisticRegression(C=1).fit(X, y)
    residuals = (np.eye(n_classes)[y] - model.predict_proba(X))[:, -len(model.coef_) :]
    assert np.linalg.norm(residuals.T @ X - model.coef_) < 1e-3


@pytest.mark.parametrize("store", [np.asfortranarray, np.float32, sparse.csr_array])
def test_storage_changes_nothing(store):
    X, y = simulated(60_000, 6)
    X = X.astype(np.float32).astype(float)
    expected = LogisticRegression().fit(X, y)
    assert_allclose(LogisticRegression().fit(store(X), y).coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, np.float32])
def test_a_long_fit_adds_at_most_a_quarter_of_the_array(store):
    X, y = simulated(500_000, 20)
    X, model = store(X), LogisticRegression(n_jobs=2)
    model.fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_the_thread_count_changes_no_bit():
    X, y = simulated(200_000, 6, 3)
    one, three = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.coef_, three.coef_)


@given(seeds, class_counts)
def test_a_weight_is_a_repeated_row(seed, n_classes):
    X, y = simulated(150, 3, n_classes, seed)
    weight = np.random.default_rng(seed).integers(4, size=150)
    repeated = LogisticRegression().fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(LogisticRegression().fit(X, y, weight).coef_, repeated.coef_, atol=1e-8)


@given(seeds, class_counts, st.integers(-8, 8), st.floats(-1e4, 1e4))
def test_units_and_order_leave_predictions_alone(seed, n_classes, power, shift):
    X, y = simulated(150, 3, n_classes, seed)
    moved = (X + shift) * [10.0**power, 1, -3]
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    model = LogisticRegression().fit(moved[::-1], y[::-1])
    assert_allclose(model.predict_proba(moved), expected, atol=1e-8)


@given(seeds, class_counts, st.lists(st.integers(0, 40), max_size=3))
def test_derivatives_match_differences_under_any_blocking(seed, n_classes, cuts):
    X, y = simulated(40, 2, n_classes, seed)
    generator, edges = np.random.default_rng(seed), [0, *sorted(cuts), 40]
    whole = Block(Dense.of(X), y.astype(np.int16), generator.random(40))
    rows = MemoryRows([whole.cut(*edges[i : i + 2]) for i in range(len(edges) - 1)])
    coef, change = generator.normal(size=(2, 1 if n_classes == 2 else n_classes, 3))
    free = np.ones(coef.shape, bool)
    objective = Objective(
        logit_family(n_classes),
        rows,
        np.array([0.5, 0]),
        np.full(3, 5.0),
        free,
        Penalty(np.zeros(3), np.r_[0, 0.3, 2], (QuadraticBlock(slice(1, 3), np.ones((2, 2))),)),
    )
    above, below = objective(coef + 1e-5 * change), objective(coef - 1e-5 * change)
    slope, bend = (above.value - below.value) / 2e-5, (below.gradient - above.gradient) / 2e-5
    assert np.vdot(objective(coef).gradient, change) == pytest.approx(slope, abs=1e-6)
    assert_allclose(objective.information(coef) @ change.ravel(), bend.ravel(), atol=1e-6)
    assert_allclose(objective.local_model(coef)[0](change), bend, atol=1e-6)


def test_a_fixed_step_is_the_textbook_update():
    X, y = two_normals()
    with pytest.warns(ConvergenceWarning, match="not converged after 3 steps"):
        model = LogisticRegression(solver="gradient_ascent", learning_rate=0.5, max_iter=3)
        model.fit(X * [1e4, 1] + 7, y)
    design = np.c_[np.ones(1000), (X - X.mean(axis=0)) / X.std(axis=0)]
    coef = np.r_[np.log(y.mean() / (1 - y.mean())), 0, 0]
    for _ in range(3):
        coef += 0.5 * (y - expit(design @ coef)) @ design / 1000
    assert not model.converged_
    assert_allclose(model.coef_[0] * [1e4, 1] * X.std(axis=0), coef[1:])


@pytest.mark.parametrize("rate", [None, 1.0])
@pytest.mark.parametrize("solver", ["gradient_ascent", "stochastic_ascent"])
@pytest.mark.parametrize(("n_classes", "C"), [(2, np.inf), (3, 0.1)])
def test_ascents_converge(solver, rate, n_classes, C):
    X, y = simulated(500, 3, n_classes)
    X[:, 1] += X[:, 0]
    model = LogisticRegression(solver=solver, learning_rate=rate, C=C, random_state=0).fit(X, y)
    assert distance_from_optimum(model, X, y, ridge=1 / C) < 1e-7


def test_a_rate_that_is_too_large_says_so():
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        model = LogisticRegression(solver="gradient_ascent", learning_rate=500, max_iter=200)
        assert np.isfinite(model.fit(*two_normals()).coef_).all()


def test_history_rises_to_the_fit():
    model = LogisticRegression(solver="gradient_ascent").fit(*two_normals())
    history = model.history_
    assert history["iteration"].to_list() == list(range(model.n_iter_ + 1))
    assert history["mean_loglik"].diff().min() > -1e-14
    assert_allclose(history["coef"][-1], model.coef_[0])


def test_a_warm_start_saves_steps_and_a_bad_one_does_no_harm():
    X, y = two_normals()
    model = LogisticRegression(warm_start=True).fit(X, y)
    cold = model.coef_
    assert model.fit(X, y).n_iter_ == 1
    assert_allclose(model.fit(X * -1e6, y).coef_, cold / -1e6)


def test_a_large_offset():
    X, y = two_normals()
    model = LogisticRegression().fit(X, y, offset=40 + 5 * X[:, 0])
    expected = LogisticRegression().fit(X, y)
    assert_allclose(model.coef_, expected.coef_ - [5, 0])
    assert_allclose(model.predict_proba(X, offset=40 + 5 * X[:, 0]), expected.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_partial_fit_approaches_the_fit(n_classes):
    X, y = simulated(40_000, 4, n_classes)
    X = X * [1e5, 1, 1e-3, 1] + [0, 2000, 0, 0]
    model = LogisticRegression(solver="stochastic_ascent", random_state=0)
    model.partial_fit(X[:1], y[:1], classes=range(n_classes))
    for start in range(0, len(y), 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500])
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.01


def test_partial_fit_continues_after_fit():
    X, y = two_normals()
    model = LogisticRegression(solver="stochastic_ascent", random_state=0).fit(X, y)
    before = model.coef_
    assert 0 < np.abs(model.partial_fit(X[y][:5], y[y][:5]).coef_ - before).max() < 0.1
    assert not hasattr(LogisticRegression(), "partial_fit")
