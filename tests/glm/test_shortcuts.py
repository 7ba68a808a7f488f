"""Each shortcut of a default fit gives what the general route does."""

import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits

from oddsmith import LogisticRegression, logistic_path
from oddsmith.glm import existence, fit, quick_separation, solve
from oddsmith.glm.penalty_check import PenaltyCheck
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded, CodedCategory, Layout
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.forms import coded_if_quicker
from oddsmith.matrix.rows import MemoryRows


def fitted(X, y, C=np.inf, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return LogisticRegression(C=C).fit(X, y, **options)


def labels(X, generator, n_classes=2):
    chances = softmax(X @ generator.normal(size=(X.shape[1], n_classes)) * 0.4, axis=1)
    return (generator.random((len(X), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def assert_same(first, second):
    assert first.converged_
    assert second.converged_
    assert first.separated_terms_ == second.separated_terms_
    assert first.aliased_terms_ == second.aliased_terms_
    assert first.model_.fit.method == second.model_.fit.method
    np.testing.assert_allclose(first.coef_, second.coef_, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(first.intercept_, second.intercept_, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("end", "sign", "step"), [(0, 1, 1), (-0.3, 1, 1e-6), (2020, -1, 1)])
def test_counting_finds_what_the_exact_search_does(n_classes, end, sign, step):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(600, 4))
    y, weight = labels(X, generator, n_classes), generator.integers(0, 3, 600)
    departs = (generator.random(600) < 0.1) & ((y != 1) | (weight == 0))
    X[:, 0] = end + sign * step * departs * generator.integers(1, 5, 600)
    with mock.patch.object(existence, "find_separation", side_effect=AssertionError):
        counted = fitted(X, y, sample_weight=weight)
    with mock.patch.object(existence, "lone_ends", return_value=[]):
        assert_same(counted, fitted(X, y, sample_weight=weight))
    assert counted.separated_terms_ == ["x0"]


def test_a_value_just_off_the_end_undoes_the_separation():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2))
    y = labels(X, generator)
    X[:, 0] = (y == 0) * (generator.random(300) < 0.2)
    X[y.argmax(), 0] = 1e-5
    assert fitted(X, y).separated_terms_ == []


def test_a_copy_of_a_column_that_separates_is_aliased():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 4))
    y = labels(X, generator)
    X[:, 0] = (y == 0) * (generator.random(300) < 0.2)
    X[:, 1] = 3 - 2 * X[:, 0]
    model = fitted(X, y)
    assert (model.separated_terms_, model.aliased_terms_) == (["x0"], ["x1"])


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("C", [np.inf, 0.1])
def test_compiled_steps_are_newtons(n_classes, C):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(700, 6)) + np.array([0, 0, 0, 0, 0, 1990])
    X[:, 2] = X[:, 0] - X[:, 1]
    options = {"sample_weight": generator.integers(0, 4, 700), "C": C}
    options["offset"] = generator.random(700) if n_classes == 2 else None
    compiled = fitted(X, y := labels(X[:, :5], generator, n_classes), **options)
    with mock.patch.object(solve, "compiled_steps", return_value=None):
        plain = fitted(X, y, **options)
    assert_same(compiled, plain)
    for ours, theirs in zip(*(m.model_.fit.history[:4] for m in (compiled, plain)), strict=True):
        np.testing.assert_allclose(ours.coef, theirs.coef, rtol=1e-8, atol=1e-10)


def test_a_weaker_prior_shows_the_separation_of_many_classes():
    X, y = load_digits(return_X_y=True)
    with mock.patch.object(quick_separation, "_toward_all_right", side_effect=AssertionError):
        quick = fitted(X, y)
    with mock.patch.object(existence, "suits_prior_first", return_value=False):
        assert_same(quick, fitted(X, y))


def test_a_lasso_path_needs_no_hessian_of_aliased_terms():
    """Two copies of a column share its slope, so they change no score."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(30_000, 20))
    y, doubled = labels(X, generator), np.c_[X, X[:, 0]]
    renewed = mock.patch.object(
        PenaltyCheck, "_renewed", autospec=True, side_effect=PenaltyCheck._renewed
    )
    with renewed as calls:
        path = logistic_path(doubled, y, Cs=30)
    assert calls.call_count <= 2
    expected = logistic_path(X, y, Cs=path.Cs).coefs[:, 0]
    np.testing.assert_allclose(
        path.coefs[:, 0] @ np.r_[np.eye(20), np.eye(20)[:1]], expected, atol=1e-3
    )


@pytest.mark.parametrize("C", [np.inf, 1.0])
def test_a_wide_ridge_takes_newtons_steps_from_its_rows(C):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(50, 120))
    y, X = labels(X, generator), X * generator.lognormal(size=120)
    options = {"sample_weight": generator.integers(0, 4, 50), "offset": generator.random(50)}
    with mock.patch.object(solve, "maximize", side_effect=AssertionError):
        quick = fitted(X, y, C, **options)
    with mock.patch.object(solve, "suits_woodbury", return_value=False):
        assert_same(quick, fitted(X, y, C, **options))


def dummies(generator):
    table = pd.DataFrame(generator.integers(0, 25, (3000, 3)).astype(str))
    return np.c_[generator.normal(size=(3000, 2)), pd.get_dummies(table, drop_first=True)]


def as_coded(X):
    x = Dense.of(X)
    return coded_if_quicker(MemoryRows.of(Block(x)), x.bounds()).whole.x


def test_indicators_fit_alike_as_codes():
    X = dummies(generator := np.random.default_rng(0))
    y = labels(X, generator) * (X[:, 5] == 0)
    coded = as_coded(X)
    assert isinstance(coded, Coded)
    np.testing.assert_array_equal(coded.array(), X)
    with mock.patch.object(fit, "coded_if_quicker", lambda rows, _: rows):
        dense = fitted(X, y)
    assert_same(fitted(X, y), dense)


@pytest.mark.parametrize("cells", [(1, 7, 0.5), (1, slice(2, None), 1)])
def test_one_row_can_rule_codes_out(cells):
    X = dummies(np.random.default_rng(0))
    X[cells[:2]] = cells[2]
    np.testing.assert_array_equal(as_coded(X).array(), X)


def test_an_average_level_is_as_far_as_its_shares():
    """The search for separation tells rounding from a margin by these distances."""
    layout = Layout(3, np.array([0]), (CodedCategory(1, np.array([0.5, 0.3, 0.2])),))
    x, scale = layout.design(np.arange(4.0)[:, None], [np.arange(4)]), np.array([1.0, 2, 3])
    for origin in (np.zeros(3), np.array([1, 0.4, 0.1])):
        np.testing.assert_allclose(x.distances(scale, origin), (x.array() - origin) ** 2 @ scale)


@pytest.mark.parametrize("shape", [(1, 1), (273, 3), (600, 47)])
@pytest.mark.parametrize(("rough", "error"), [(False, 1e-12), (True, 1e-4)])
def test_gram_matrices_of_any_shape(shape, rough, error):
    generator = np.random.default_rng(0)
    X, weight = generator.normal(size=shape), generator.normal(size=shape[0])
    columns = np.c_[np.ones(len(X)), X - X[0]]
    for order in "CF":
        gram = Dense.of(np.asarray(X, order=order)).sandwich(weight, X[0], rough=rough)
        np.testing.assert_allclose(gram, columns.T * weight @ columns, atol=10 * error)
