import tracemalloc

import numpy as np
import pytest
from gaussians import fitted, normal_classes
from numpy.testing import assert_allclose, assert_array_equal
from reference import data_table
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.metrics import log_loss

from oddsmith import DataError, DataWarning, ParameterError
from oddsmith import GaussianDiscriminantAnalysis as GDA


def test_ill_conditioned_and_tiny_columns_fit_exactly():
    X, y = load_breast_cancer(return_X_y=True)
    assert round(GDA(covariance="per_class").fit(X, y).score(X, y), 3) == 0.975
    X, y = load_iris(return_X_y=True)
    assert GDA(covariance="per_class").fit(X / 100, y).score(X / 100, y) == 0.98


def test_float32_far_from_zero():
    X, y = normal_classes(400_000, 2, 2)
    X = (X + 1e4).astype(np.float32)
    model, exact = GDA(covariance="per_class").fit(X, y), X[y == 1].astype(np.float64)
    assert_allclose(model.means_[1], exact.mean(axis=0), rtol=1e-13)
    assert_allclose(model.covariance_[1], np.cov(exact.T, bias=True), rtol=1e-10)


def test_a_far_first_row_of_little_weight_costs_no_digits():
    X, y = normal_classes(200, 2, 2)
    X[0], weight = 1e9, np.r_[1e-30, np.ones(199)]
    for container in np.asarray, sparse.csr_array:
        model = GDA().fit(container(X), y, weight)
        assert_allclose(model.covariance_, GDA().fit(X[1:], y[1:]).covariance_, rtol=1e-9)


def test_priors_move_only_the_intercepts():
    X, y = normal_classes(90, 3)
    plain, moved = GDA().fit(X, y), GDA(priors={0: 0.8}).fit(X, y)
    assert_array_equal(moved.coef_, plain.coef_)
    assert_allclose(moved.intercept_ - plain.intercept_, np.log([2.4, 0.3, 0.3]))


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_a_column_equal_to_the_label(covariance):
    X, y = normal_classes(200, 2, 2, gap=0)
    X = np.column_stack([X, 0.1 * y])
    with pytest.warns(DataWarning, match="`x2` is constant within every class"):
        model = GDA(covariance=covariance).fit(X, y)
    assert model.score(X, y) == 1
    assert_allclose(model.covariance_[..., 2, 2], 1e-9 * X[:, 2].var())


def test_a_constant_column_counts_for_nothing():
    X, y = normal_classes(90, 3)
    with pytest.warns(DataWarning, match="`x3` is aliased"):
        model = GDA().fit(np.column_stack([X, np.full(90, 0.1)]), y)
    expected = GDA().fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(np.column_stack([X, np.full(90, 7.0)])), expected)


def test_singular_covariances_are_named():
    X, y = normal_classes(90, 3)
    with pytest.warns(DataWarning, match="`x3` and `x4` are combinations .* every class"):
        GDA().fit(np.column_stack([X, X[:, 0] + 1e3 * X[:, 1] + y, X[:, 2] - y**2]), y)
    flat = X.copy()
    flat[y == 1, 2] = flat[y == 1, 0]
    with pytest.warns(DataWarning, match="`x2` is a combination .* the class `1`"):
        GDA(covariance="per_class").fit(flat, y)
    y[:3] = 3
    with pytest.warns(DataWarning, match="class `3` has too few rows"):
        model = GDA(covariance="per_class").fit(X, y)
    asked = GDA(covariance="per_class", shrinkage="auto").fit(X, y)
    assert_allclose(model.shrinkage_, asked.shrinkage_, rtol=1e-14)


def test_log_probabilities_stay_finite():
    X, y = normal_classes(90, 3)
    logs = GDA(covariance="per_class").fit(X, y).predict_log_proba(X * 1e4)
    assert np.isfinite(logs).all() and logs.min() < -1e4


@pytest.mark.parametrize("shrinkage", [None, 1])
def test_columns_that_are_constant_in_a_class_keep_a_sane_log_loss(shrinkage):
    X, y = load_digits(return_X_y=True)
    model = fitted(X[::2], y[::2], covariance="per_class", shrinkage=shrinkage)
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 4  # A floored variance gives 14.


@pytest.mark.parametrize("container", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("shrinkage", ["auto", 1])
def test_columns_that_are_mostly_zero_in_sparse_data_are_shared(shrinkage, container):
    X = sparse.random_array(
        (600, 300), density=0.01, random_state=np.random.default_rng(0)
    ).toarray()
    y = np.arange(600) % 2
    X[:, 0] = np.random.default_rng(0).normal(size=600) * (1 + 9 * y)
    model = fitted(container(X[:400]), y[:400], covariance="per_class", shrinkage=shrinkage)
    assert np.flatnonzero(model.model_.fit.own_terms).tolist() == [0]
    assert log_loss(y[400:], model.predict_proba(X[400:])) < 5


def test_indicators_keep_a_sane_log_loss():
    table = data_table("modeldata/lending_club")
    model = fitted(table, "Class", covariance="per_class")
    assert log_loss(table["Class"], model.predict_proba(table)) < 1


def peak_bytes(function):
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
def test_a_long_fit_takes_little_memory(covariance, layout):
    X, y = normal_classes(200_000, 20)
    X = layout(X)
    assert peak_bytes(lambda: GDA(covariance=covariance, n_jobs=2).fit(X, y)) < X.nbytes / 4


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_wide_data_forms_no_square_matrix_and_keeps_no_rows(covariance):
    X, y = normal_classes(30, 8_000)
    with pytest.warns(DataWarning, match="30 rows are too few for 8,000 terms.*shrinkage"):
        model = GDA(covariance=covariance).fit(X, y)
    assert peak_bytes(lambda: fitted(X, y, covariance=covariance).mahalanobis(X)) < 10 * X.nbytes
    kept = np.vstack([part.values for part in model.model_.fit.moments.scatter])
    centred = X - model.means_[y]
    assert len(kept) == 27
    assert np.abs(np.corrcoef(kept, centred)[:27, 27:]).max() < 0.99


def test_too_many_terms_keep_only_their_variances():
    X = sparse.random_array(
        (3_000, 40_000), density=1e-3, random_state=np.random.default_rng(0), format="csr"
    )
    y = np.arange(3_000) % 2
    X = X[:, X.sum(axis=0) > 0]
    with pytest.warns(DataWarning, match="shrinkage=1.*LogisticRegressionCV"):
        model = GDA().fit(X, y)
    assert model.shrinkage_ == 1 and np.isfinite(model.predict_log_proba(X)).all()
    with pytest.warns(DataWarning, match="only the variances"):
        assert model.partial_fit(X, y).shrinkage_ == 1
    with pytest.raises(DataError, match="the limit is"):
        GDA(shrinkage=0.5).fit(sparse.vstack([X] * 4), np.tile(y, 4))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"priors": [-0.2, 0.6, 0.6]}, "prior"),
        ({"priors": [0.5, 0.5]}, "priors"),
        ({"priors": [0.5, 0.2, 0.2]}, "sum to 1"),
        ({"priors": "equal"}, "priors"),
        ({"covariance": "full"}, "covariance"),
        ({"shrinkage": 1.5}, "shrinkage"),
        ({"shrinkage": "oas"}, "shrinkage"),
        ({"pooling": 0.5}, "per_class"),
        ({"n_components": 3}, "2 axes"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ParameterError, match=cause):
        GDA(**options).fit(*normal_classes(30, 3))


def test_unbiased_needs_enough_cases():
    with pytest.raises(DataError, match="weight_kind"):
        GDA(unbiased=True, weight_kind="frequency").fit(
            *normal_classes(30, 3), sample_weight=np.full(30, 1 / 30)
        )


@pytest.mark.parametrize("method", ["predict", "mahalanobis", "score_samples", "explain", "flags"])
@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_nan_is_refused(method, covariance):
    X, y = normal_classes(30, 3)
    model = GDA(covariance=covariance).fit(X, y)
    X[4, 2] = np.nan
    with pytest.raises(DataError, match="NaN at row 4, column 2"):
        getattr(model, method)(X)
