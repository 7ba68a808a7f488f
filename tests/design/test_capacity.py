"""Fits that cannot be held in memory are refused with their size."""

import numpy as np
import pytest
from scipy import sparse

from oddsmith import (
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    logistic_path,
)
from oddsmith.design import capacity
from oddsmith.matrix.sparse import Sparse

FITS = [
    LogisticRegression().fit,
    lambda X, y: LogisticRegression(C=1, solver="stochastic_ascent").partial_fit(X, y),
    LogisticRegressionCV().fit,
    logistic_path,
    GaussianDiscriminantAnalysis(shrinkage=1).fit,
]


def wide(n_classes, n_columns):
    X = sparse.random_array(
        (20 * n_classes, n_columns), density=1e-4, random_state=np.random.default_rng(0)
    )
    return X, np.arange(20 * n_classes) % n_classes


@pytest.mark.parametrize("fit", FITS)
def test_a_fit_past_the_free_memory_is_refused_beforehand(fit, monkeypatch):
    monkeypatch.setattr(capacity, "obtainable_bytes", lambda: 10**8)
    with pytest.raises(DataError, match=r"50 classes .*5,000,000 coefficients.* at least 0.2 GB"):
        fit(*wide(50, 100_000))


def test_the_fits_that_are_kept_count(monkeypatch):
    monkeypatch.setattr(capacity, "obtainable_bytes", lambda: 10**8)
    with pytest.raises(DataError, match="5,000 fits"):
        LogisticRegressionCV(Cs=1000).fit(*wide(2, 10_000))


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("steps", [("matvec", "rmatvec"), ("bounds",)])
def test_running_out_on_the_way_is_the_same_refusal(fit, steps, monkeypatch):
    for step in steps:
        monkeypatch.setattr(Sparse, step, lambda *_, **__: np.empty(1 << 59))
    with pytest.raises(DataError, match=r"10,000 (terms|columns).* more memory than this process"):
        fit(*wide(2, 10_000))
