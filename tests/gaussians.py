"""Simulated normal classes, and the Gaussian model written out directly as a check."""

import numpy as np
import polars as pl
from scipy.special import softmax
from scipy.stats import multivariate_normal

from oddsmith import GaussianDiscriminantAnalysis
from oddsmith.notices import collecting

CONFIGURATIONS = [
    {},
    {"unbiased": True, "shrinkage": 0.3},
    {"shrinkage": "auto"},
    {"shrinkage": 1},
    {"covariance": "per_class"},
    {"covariance": "per_class", "pooling": 0.4, "unbiased": True},
    {"covariance": "per_class", "shrinkage": "auto", "pooling": 0.2},
    {"covariance": "per_class", "shrinkage": 1},
    {"covariance": "per_class", "shrinkage": 1, "pooling": 0.3, "unbiased": True},
]


def normal_classes(n_rows, n_columns, n_classes=3, seed=0, gap=1.0):
    """Correlated classes that differ in mean and in covariance."""
    generator = np.random.default_rng(seed)
    y = generator.permutation(n_rows) % n_classes
    X = generator.normal(size=(n_rows, n_columns))
    for k in range(n_classes):
        loadings = generator.normal(size=(2, n_columns)) * 0.7
        X[y == k] += generator.normal(size=((y == k).sum(), 2)) @ loadings
        X[y == k] += generator.normal(size=n_columns) * gap
    return X, y


def skewed(n_rows=300, n_columns=4, n_classes=3, seed=0):
    """The first column has a long right tail, and the second a long left one."""
    X, y = normal_classes(n_rows, n_columns, n_classes, seed)
    X[:, 0], X[:, 1] = np.exp(X[:, 0] / 2), 5 - np.exp(X[:, 1] / 3)
    return X, y


def with_gaps(X, seed=0):
    holes = np.random.default_rng(seed).random(X.shape) < 0.1
    return pl.from_numpy(np.where(holes, np.nan, X)).fill_nan(None)


def fitted(X, y, sample_weight=None, **options):
    """A fit whose warnings are not the point of the test."""
    with collecting():
        return GaussianDiscriminantAnalysis(**options).fit(X, y, sample_weight)


def direct_covariances(X, y, shrinkage=0.0, pooling=0.0, unbiased=False, shared=()):
    """One covariance a class; the `shared` columns follow the pooled one."""
    groups = [X[y == k] - X[y == k].mean(axis=0) for k in np.unique(y)]
    pooled = sum(g.T @ g for g in groups) / (len(X) - unbiased * len(groups))
    ours = np.isin(np.arange(X.shape[1]), shared, invert=True)

    def shrunk(matrix):
        return (1 - shrinkage) * matrix + shrinkage * np.diag(np.diag(matrix))

    base = shrunk(pooled)
    to_residuals = np.eye(len(base))
    to_residuals[np.ix_(ours, ~ours)] = -np.linalg.solve(
        base[~ours][:, ~ours], base[~ours][:, ours]
    ).T
    back, out = np.linalg.inv(to_residuals), []
    for g in groups:
        own = shrunk((1 - pooling) * g.T @ g / (len(g) - unbiased) + pooling * pooled)
        blocks = to_residuals @ own @ to_residuals.T * np.outer(ours, ours)
        out.append(back @ (blocks + base * np.outer(~ours, ~ours)) @ back.T)
    return np.array(out)


def direct_log_likelihoods(X, y, covariances, new):
    means = [X[y == k].mean(axis=0) for k in np.unique(y)]
    return np.column_stack(
        [multivariate_normal(m, c).logpdf(new) for m, c in zip(means, covariances, strict=True)]
    )


def direct_posteriors(y, log_likelihoods):
    return softmax(log_likelihoods + np.log(np.unique(y, return_counts=True)[1]), axis=1)
