"""`partial_fit` on wide sparse rows, whose batches wait until the model is needed."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

from oddsmith import DataError, LogisticRegression

WIDTH = 1 << 15


def words(n_rows, n_classes=2):
    draw = np.random.default_rng(0)
    columns = np.minimum(draw.zipf(1.3, (n_rows, 12)), WIDTH) - 1
    scores = draw.normal(size=(WIDTH, n_classes))[columns].sum(axis=1) / 2
    y = (scores - scores.mean(axis=0) + draw.gumbel(size=scores.shape)).argmax(axis=1)
    cells = np.full(columns.size, 0.25), (np.arange(n_rows).repeat(12), columns.ravel())
    return sparse.csr_array(cells, (n_rows, WIDTH)), y


def online(**options):
    return LogisticRegression(solver="stochastic_ascent", random_state=0, **options)


def fed(model, X, y, weight=None, look=lambda model: model):
    for at in range(0, len(y), 100):
        rows = slice(at, at + 100)
        own = None if weight is None else weight[rows]
        model = look(model.partial_fit(X[rows], y[rows], np.unique(y), sample_weight=own))
    return model


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_loss_is_no_worse_than_that_of_scikit_learn(n_classes):
    X, y = words(8000, n_classes)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    models = online(), SGDClassifier("log_loss", random_state=0)
    ours, theirs = (fed(m, X[:5000], y[:5000]).predict_proba(X[5000:]) for m in models)
    assert log_loss(y[5000:], ours) < log_loss(y[5000:], theirs)


@pytest.mark.parametrize("C", [0.01, 1])
def test_a_ridge_leads_near_the_exact_fit(C):
    X, y = words(8000)
    models = fed(online(C=C), X[:4000], y[:4000]), LogisticRegression(C=C).fit(X[:4000], y[:4000])
    assert_allclose(*(log_loss(y[4000:], m.predict_proba(X[4000:])) for m in models), rtol=0.01)
    assert_allclose(*(np.abs(m.coef_).sum() for m in models), rtol=0.1)


@pytest.mark.parametrize(
    "look", [lambda m: m.model_ and m, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_looking_between_batches_changes_nothing(look):
    X, y = words(600, 3)
    weight = np.random.default_rng(1).integers(3, size=600)
    one, other = (
        fed(online(class_weight="balanced"), X, y, weight, how).model_ for how in (copy.copy, look)
    )
    assert_allclose(one.fit.coef, other.fit.coef, atol=1e-12)
    assert_allclose(one.fit.column_stats.variance, other.fit.column_stats.variance, atol=1e-12)
    assert_allclose(one.profile.scores.shares, other.profile.scores.shares)
    assert_array_equal(one.counts.weights, np.bincount(y, weight))
    assert_array_equal(one.encoding.schema.ranges.high, X[weight > 0].max(axis=0).toarray().ravel())
    assert (one.fit.n_iter, one.profile.size) == (other.fit.n_iter, other.profile.size)


def test_units_do_not_matter():
    X, y = words(500)
    scaled = sparse.csr_array(X * 10.0 ** np.random.default_rng(1).integers(-6, 6, WIDTH))
    expected = fed(online(), X, y).predict_proba(X)
    assert_allclose(fed(online(), scaled, y).predict_proba(scaled), expected)


def test_a_waiting_batch_is_a_checked_copy():
    X, y = words(300)
    expected = fed(online(), X, y).coef_
    model, last = fed(online(), X[:200], y[:200]), X[200:]
    twin = copy.copy(model)
    model.partial_fit(last, y[200:])
    last.data[:] = np.nan
    with pytest.raises(DataError, match="NaN"):
        model.partial_fit(last, y[200:])
    assert_allclose(model.coef_, expected, atol=1e-12)
    assert twin.n_iter_ == 2


def test_no_intercept():
    assert not fed(online(fit_intercept=False), *words(300)).intercept_.any()


def test_a_batch_without_weight_changes_nothing():
    X, y = words(200)
    model = fed(online(), X, y)
    before = model.coef_
    assert_array_equal(model.partial_fit(X, y, sample_weight=np.zeros(200)).coef_, before)
