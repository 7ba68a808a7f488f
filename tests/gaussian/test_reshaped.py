"""The power transform, Student's tails and the temperature, on simulated classes."""

import pickle

import numpy as np
import polars as pl
import pytest
from gaussians import CONFIGURATIONS, direct_covariances, fitted, normal_classes, skewed, with_gaps
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import softmax

import oddsmith
from oddsmith import GaussianDiscriminantAnalysis, ParameterError
from oddsmith.storage.export.verify import verify_onnx, verify_sql

# Rows on a grid are unlike the training rows on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:These rows are unlike")

ALL = {"power_transform": True, "dof": 5, "temperature": 0.6}


def by_scipy(model, X):
    """The transformed training rows, and their log Jacobian."""
    Z, logs = X.copy(), np.zeros(len(X))
    for term, origin, scale, power in model.transforms_.rows():
        at = model.terms_.index(term)
        u = (X[:, at] - origin) / scale
        Z[:, at] = stats.yeojohnson(u, power)
        logs += (power - 1) * np.log1p(u) - np.log(abs(scale))
    return Z, logs


@pytest.mark.parametrize("dof", [2.5, 7, np.inf])
@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_densities_and_posteriors_are_scipys(covariance, dof):
    X, y = skewed()
    priors = [0.7, 0.2, 0.1]
    model = fitted(X, y, covariance=covariance, priors=priors, **ALL | {"dof": dof})
    assert {"x0", "x1"} <= set(model.transforms_["term"])
    Z, jacobian = by_scipy(model, X)
    covariances = direct_covariances(Z, y, pooling=float(covariance == "shared"))
    classes = [(Z[y == k].mean(axis=0), c * (1 - 2 / dof)) for k, c in enumerate(covariances)]
    logs = np.array([stats.multivariate_t(*c, df=dof).logpdf(Z) + jacobian for c in classes]).T
    assert_allclose(model.class_log_likelihood(X), logs, atol=1e-9)
    assert_allclose(model.score_samples(X), np.log(np.exp(logs) @ priors), atol=1e-9)
    assert_allclose(model.predict_proba(X), softmax(0.6 * logs + np.log(priors), 1), atol=1e-10)
    steps = model.explain(X[:1])
    joint = steps["prior"] * steps["tempered_log_likelihood"].exp()
    assert_allclose(steps["posterior"], joint / joint.sum())


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize("dof", [8, np.inf])
def test_densities_integrate_to_one_and_samples_follow_them(column, dof):
    X, y = skewed()
    model = fitted(X[:, [column]], y, covariance="per_class", **ALL | {"dof": dof})
    grid = np.sinh(np.linspace(-30, 30, 200_001)) / 10 + np.median(X[:, column])
    masses = np.exp(model.class_log_likelihood(grid[:, None])) * np.gradient(grid)[:, None]
    assert_allclose(masses.sum(axis=0), 1, atol=1e-4)
    rows, labels = model.sample(9000, random_state=0)
    test = stats.kstest(rows[labels == 1, 0], lambda x: np.interp(x, grid, masses[:, 1].cumsum()))
    assert test.pvalue > 0.01


def test_a_gap_is_integrated_out_in_the_datas_units():
    X, y = skewed(n_columns=2)
    model = fitted(with_gaps(X), y, covariance="per_class", **ALL | {"dof": 8})
    grid = np.sinh(np.linspace(-30, 30, 100_001)) / 10
    line = pl.DataFrame({"column_0": grid, "column_1": 3.5})
    expected = np.gradient(grid) @ np.exp(model.class_log_likelihood(line))
    row = line.head(1).with_columns(column_0=pl.lit(None, pl.Float64))
    assert_allclose(np.exp(model.class_log_likelihood(row))[0], expected, rtol=1e-4)
    joint = model.priors_ * expected**0.6
    assert_allclose(model.predict_proba(row)[0], joint / joint.sum(), rtol=1e-4)


def test_lognormal_classes_become_normal_and_normal_ones_stay():
    X, y = normal_classes(3000, 4)
    assert fitted(X, y, power_transform=True).transforms_.is_empty()
    X = np.random.default_rng(0).normal(size=X.shape) + 0.7 * y[:, None]
    found = fitted(np.exp(X), y, power_transform=True).predict_proba(np.exp(X))
    assert np.abs(found - fitted(X, y).predict_proba(X)).mean() < 0.01


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_units_order_and_repeats_change_nothing(seed):
    (X, y), generator = skewed(seed=seed), np.random.default_rng(seed)
    weights, scales = generator.integers(0, 3, len(y)), 10 ** generator.uniform(-6, 6, 4)
    moved = (X + generator.normal(0, 1000, 4)) * scales * generator.choice([-1, 1], 4)
    rows = generator.permutation(np.arange(len(y)).repeat(weights))
    first, second = fitted(X, y, weights, **ALL), fitted(moved[rows], y[rows], **ALL)
    assert_allclose(second.predict_proba(moved), first.predict_proba(X), atol=1e-7)
    expected = first.score_samples(X) - np.log(scales).sum()
    assert_allclose(second.score_samples(moved), expected, atol=1e-6)


def test_sparse_rows_give_the_dense_answer():
    X, y = skewed(n_columns=30)
    X[:, 1:] = np.exp(X[:, 1:] / 2) * (np.random.default_rng(0).random((300, 29)) < 0.1)
    X[:, 2] *= -1
    X[0, 3] = -0.5
    dense, thin = fitted(X, y, **ALL), fitted(sparse.csr_array(X), y, **ALL)
    X[:5, 0] = 0
    assert len(thin.transforms_) > 20
    assert_allclose(thin.score_samples(sparse.csr_array(X)), dense.score_samples(X), rtol=1e-9)


def test_a_combination_is_still_left_out():
    X, y = skewed()
    more = np.c_[X, X[:, 0] - 2 * X[:, 1], np.ones(len(X))]
    model = fitted(more, y, **ALL)
    assert model.aliased_terms_ == ["x4", "x5"]
    assert_allclose(model.score_samples(more), fitted(X, y, **ALL).score_samples(X))
    rows = model.sample(20, random_state=0)[0]
    assert_allclose(rows[:, 4], rows[:, 0] - 2 * rows[:, 1])


@pytest.mark.parametrize("shape", [(45, 4), (21, 30)])
@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_leave_one_out_is_a_refit_under_the_same_transform(options, shape):
    X, y = skewed(*shape)
    if shape[1] > shape[0] and "shrinkage" not in options:
        options = options | {"shrinkage": 0.5}
    model = fitted(X, y, **options, **ALL)
    Z, found = by_scipy(model, X)[0], model.leave_one_out(X, y)
    rest = options | ALL | {"power_transform": False, "priors": model.priors_}
    for row in (0, 7):
        other = fitted(np.delete(Z, row, 0), np.delete(y, row), **rest)
        assert_allclose(found[row], other.predict_proba(Z[[row]])[0], atol=1e-8)


def test_few_ordinary_rows_are_flagged_and_a_giant_is():
    X, y = skewed(6000)
    model = fitted(with_gaps(X[:3000]), y[:3000], **ALL)
    assert 0.005 < model.flags(with_gaps(X[3000:]))["unlike_every_class"].mean() < 0.04
    giant = pl.from_numpy(X[:1] * [1e4, 1, 1, 1])
    assert model.flags(giant)["unlike_every_class"].item()


def test_batches_keep_the_first_transform():
    X, y = skewed(600)
    X[:2] = X.min(axis=0), X.max(axis=0)  # Beyond the first range, SciPy's transform differs.
    model = GaussianDiscriminantAnalysis(**ALL).partial_fit(X[:300], y[:300])
    first = model.transforms_
    assert model.partial_fit(X[300:], y[300:]).transforms_.equals(first)
    Z = by_scipy(model, X)[0]
    whole = fitted(Z, y, **ALL | {"power_transform": False})
    assert_allclose(model.predict_proba(X), whole.predict_proba(Z), atol=1e-10)
    assert "learnt from the first batch" in " ".join(model.summary().notes)
    with pytest.raises(ParameterError, match="between batches"):
        model.set_params(power_transform=False).partial_fit(X, y)


def test_coefficients_are_tempered_and_tails_have_none():
    X, y = normal_classes(200, 3, 2)
    model = fitted(X, y, temperature=0.5)
    assert_allclose(model.coef_, fitted(X, y).coef_ / 2)
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
    assert not hasattr(fitted(X, y, dof=4), "coef_")


def test_files_and_pickles_keep_every_bit(tmp_path):
    X, y = skewed()
    X = np.c_[X, X[:, 0] + X[:, 1]]
    model = fitted(X, y, **ALL)
    oddsmith.save(model, tmp_path / "model.json")
    for other in (oddsmith.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert other.get_params() == model.get_params()
        assert np.array_equal(other.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "options",
    [
        {"dof": 2},
        {"dof": np.nan},
        {"temperature": 0},
        {"temperature": np.inf},
        {"power_transform": 1},
    ],
)
def test_mistaken_options_are_named(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        fitted(*skewed(), **options)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_no_numbers_are_refused(value):
    X, y = skewed()
    model = fitted(X, y, **ALL)
    X[3, 0] = value
    for call in (
        model.predict_proba,
        model.score_samples,
        model.transform,
        lambda X: model.fit(X, y),
    ):
        with pytest.raises(oddsmith.DataError, match="row 3, column 0"):
            call(X)


@pytest.mark.parametrize("shape", [(200, 4, 2), (200, 4, 3), (21, 30, 3)])
@pytest.mark.parametrize("options", [{}, {"dof": np.inf}, {"covariance": "per_class"}])
def test_exports_of_an_array_agree_beyond_the_training_range(options, shape):
    X, y = skewed(*shape)
    decided = fitted(X, y, **ALL | options).decide(priors={0: 0.1})
    rows, graph = X[:20] * 1.5 - 1, oddsmith.to_onnx(decided).SerializeToString()
    for found in (
        verify_onnx(decided.model_, graph, rows),
        verify_sql(decided.model_, "sqlite", rows),
    ):
        assert found.n_rows == 20
        assert found.largest_difference < 1e-11
