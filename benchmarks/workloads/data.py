"""Simulated data for the workloads."""

import numpy as np
from scipy.special import softmax


def labels(scores, generator):
    """Classes drawn from log-odds, or from rows × classes scores."""
    scores = np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores
    cumulative = softmax(scores, axis=1).cumsum(axis=1)[:, :-1]
    return (generator.random((len(scores), 1)) > cumulative).sum(axis=1)


def normal(n_rows, n_columns, *, n_classes=2, correlation=0.0, intercept=0.0, seed=0):
    """Standard normal columns, each correlated with the last, and scores of sd about 1.5."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    for j in range(1, n_columns if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    slopes = generator.normal(size=(n_columns, n_classes)) * 1.5 / np.sqrt(n_columns)
    return X, labels(intercept + X @ (slopes[:, 0] if n_classes == 2 else slopes), generator)


def raw_units(n_rows, n_columns, seed=0):
    """Skewed amounts, years, 0/1 flags and tiny ratios."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    X[:, 0::4] = np.exp(10 + X[:, 0::4])
    X[:, 1::4] = np.round(2000 + 8 * X[:, 1::4])
    X[:, 2::4] = X[:, 2::4] > 1.2
    X[:, 3::4] *= 1e-3
    slopes = generator.normal(size=n_columns) * 1.5 / np.sqrt(n_columns) / X.std(axis=0)
    return X, labels((X - X.mean(axis=0)) @ slopes - 1, generator)
