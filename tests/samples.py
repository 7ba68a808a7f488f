"""Simulated data that several tests share."""

import numpy as np
from scipy.special import expit, softmax


def two_normals():
    """1,000 rows of two columns, whose estimates the tests know."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 2))
    return X, generator.random(1000) < expit(-0.5 + X @ [1.5, -1])


def simulated(n_rows, n_columns, n_classes=2, seed=0, strength=0.5):
    """Standard normal columns, and classes drawn from a softmax of them."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    slopes = generator.normal(size=(n_columns, n_classes)) * strength
    cumulative = softmax(X @ slopes, axis=1).cumsum(axis=1)[:, :-1]
    return X, (generator.random((n_rows, 1)) > cumulative).sum(axis=1)
