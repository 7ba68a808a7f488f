import warnings

import numpy as np
import polars as pl
import pytest
from exact import distance_from_optimum
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from samples import simulated, two_normals
from scipy import linalg, optimize, sparse
from sklearn.datasets import load_iris

from oddsmith import DataWarning, LogisticRegression, SeparationError, SeparationWarning


def separated_by_programme(X, y):
    """The terms that some separating direction moves: one linear programme for each sign."""
    lines = np.eye(y.max() + 1)[:, 1:]
    design = np.c_[np.ones(len(X)), X]
    pairs = [
        np.kron(lines[own] - other, row)
        for row, own in zip(design, y, strict=True)
        for other in lines
    ]
    found = set()
    for goal in np.vstack([np.eye(len(pairs[0])), -np.eye(len(pairs[0]))]):
        best = optimize.linprog(goal, -np.array(pairs), np.zeros(len(pairs)), bounds=(-1, 1))
        if best.fun < -1e-7:
            found.add(np.flatnonzero(goal)[0] % design.shape[1] - 1)
    return [f"x{term}" for term in sorted(found - {-1})]


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(2, 3), st.integers(1, 4), st.integers(6, 40))
def test_verdicts_agree_with_a_linear_programme(seed, n_classes, n_terms, n_rows):
    generator = np.random.default_rng(seed)
    X, y = simulated(n_rows, n_terms, n_classes, seed, strength=generator.choice([0.3, 1, 4]))
    X = np.choose(generator.integers(3, size=n_terms), [X, X.round(), X > 0.8])
    assume(len(set(y)) == n_classes and not linalg.null_space(np.c_[np.ones(n_rows), X]).size)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SeparationWarning)
        model = LogisticRegression().fit(X * 10.0 ** generator.integers(-6, 6, n_terms), y)
    assert model.separated_terms_ == separated_by_programme(X, y)
    assert model.converged_


def test_with_few_rows_left_the_fit_is_the_stated_posterior_mode():
    X, y = simulated(16, 2)
    X = np.c_[X, np.isin(np.arange(16), np.flatnonzero(y)[:2])]
    with pytest.warns(SeparationWarning, match="`x2` separates.*All slopes are shrunk.*firth=True"):
        model = LogisticRegression().fit(X, y)
    assert model.separated_terms_ == ["x2"]
    ridge = np.r_[4 * X[:, :2].var(axis=0), 1] / 6.25
    assert distance_from_optimum(model, X, y, ridge=ridge) < 1e-7


def test_a_filled_gap_leaves_the_prior_on_a_level_alone():
    X, y = two_normals()
    site = np.where(np.isin(np.arange(1000), np.flatnonzero(y)[:12]), "rare", "common").tolist()
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": site, "y": y})
    table[int(np.flatnonzero(y)[20]), "site"] = None
    with pytest.warns(SeparationWarning), pytest.warns(DataWarning):
        assert LogisticRegression().fit(table, "y").coef_[0, 2] == pytest.approx(3.42, abs=0.02)


def test_complete_separation_can_raise():
    with pytest.raises(SeparationError, match="`x0` separates the classes completely"):
        LogisticRegression(on_separation="raise").fit(np.arange(10)[:, None], np.arange(10) > 4)


def test_iris():
    with pytest.warns(SeparationWarning):
        assert len(LogisticRegression().fit(*load_iris(return_X_y=True)).separated_terms_) == 4


@pytest.mark.parametrize("n_classes", [2, 3])
def test_three_rows_in_a_million(n_classes):
    X, y = simulated(1_000_000, 3, n_classes)
    X[:, 1] = 0
    X[np.flatnonzero(y == 1)[[5, 9000, -1]], 1] = 1
    with pytest.warns(SeparationWarning):
        assert LogisticRegression().fit(X, y).separated_terms_ == ["x1"]
    for label in range(n_classes):
        X[np.flatnonzero(y == label)[77], 1] = 1
    assert LogisticRegression().fit(X, y).separated_terms_ == []


def test_a_combination_in_long_data():
    X, y = simulated(200_000, 4)
    X[:, 3] = X[:, 0] - X[:, 1]
    X[np.flatnonzero(y)[[10, 50_000]], 3] += 1
    with pytest.warns(SeparationWarning):
        assert LogisticRegression().fit(X, y).separated_terms_ == ["x0", "x1", "x3"]


def test_one_row_undoes_complete_separation_of_long_data():
    X, _ = simulated(100_000, 3)
    y = X @ [1, 2, -1] > 0.3
    with pytest.warns(SeparationWarning, match="completely"):
        LogisticRegression().fit(X, y)
    y[12_345] ^= True
    assert distance_from_optimum(LogisticRegression().fit(X, y), X, y) < 1e-3


def test_rows_of_no_weight_do_not_count():
    X, y = np.arange(11)[:, None], np.arange(11) % 10 > 4
    with pytest.warns(SeparationWarning):
        LogisticRegression().fit(X, y, np.arange(11) < 10)


def test_the_shrunk_fit_keeps_aliased_terms():
    x = np.arange(10.0)
    with pytest.warns(SeparationWarning):
        model = LogisticRegression().fit(np.c_[x, 10 * x], x > 4)
    assert model.aliased_terms_ == []
    assert model.coef_[0, 0] == pytest.approx(10 * model.coef_[0, 1])


def test_wide_data_points_to_cross_validation():
    with pytest.warns(SeparationWarning, match="60 rows.*LogisticRegressionCV"):
        assert LogisticRegression().fit(*simulated(60, 3000, strength=0.05)).converged_


@pytest.mark.parametrize(
    ("density", "category"), [(0.001, SeparationWarning), (0.002, DataWarning)]
)
def test_too_many_terms_for_the_exact_test(density, category):
    generator = np.random.default_rng(0)
    X = sparse.random_array(
        (8000 if density < 0.002 else 40_000, 6000), density=density, random_state=generator
    )
    with pytest.warns(category, match="LogisticRegressionCV"):
        assert LogisticRegression().fit(X, generator.integers(2, size=X.shape[0])).converged_


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-6, 1, 100])
def test_residues_of_rounding_leave_the_prior_as_zeros_do(form, unit):
    X, _ = simulated(200, 2)
    wave = np.sin(np.arange(200) * np.pi / 2)
    y = X[:, 0] + wave + X[:, 1] * wave > 0
    with pytest.warns(SeparationWarning):
        found, expected = (
            LogisticRegression().fit(form(np.c_[X[:, 0], unit * v, unit * v * X[:, 1]]), y)
            for v in (wave, wave.round())
        )
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-6)
