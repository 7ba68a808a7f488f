"""Simulated data for the workloads."""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize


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


def embeddings(n_rows, n_columns, n_classes, *, spread=0.35, seed=0):
    """Unit vectors in float32 about a common direction, as a text encoder gives: the variance falls
    with a direction's rank, and the classes' centres lie `spread` deviations apart in each."""
    generator = np.random.default_rng(seed)
    y = generator.integers(n_classes, size=n_rows)
    centres = spread * generator.normal(size=(n_classes, n_columns))
    rotation = np.linalg.qr(generator.normal(size=(n_columns, n_columns)))[0]
    scales = np.arange(1, n_columns + 1) ** -0.5
    X = (centres[y] + generator.normal(size=(n_rows, n_columns))) * scales @ rotation
    X += 0.1 * generator.normal(size=n_columns)
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


def clusters(n_rows, n_columns, n_classes, *, spread=1.0, seed=0):
    """Standard normal columns about each class's own centre."""
    generator = np.random.default_rng(seed)
    y = generator.integers(n_classes, size=n_rows)
    centres = spread * generator.normal(size=(n_classes, n_columns))
    return centres[y] + generator.normal(size=(n_rows, n_columns)), y


def hashed_words(n_rows, n_columns, *, length=50, seed=0):
    """Texts whose words follow Zipf's law, hashed with signs into unit vectors; and two classes."""
    generator, size = np.random.default_rng(seed), 200_000
    shares = 1 / np.arange(1, size + 1)
    words = generator.choice(size, (n_rows, length), p=shares / shares.sum())
    columns, signs = generator.integers(n_columns, size=size), generator.choice([-1.0, 1.0], size)
    scores = (generator.normal(size=size) * (generator.random(size) < 0.3))[words].sum(axis=1)
    places = np.arange(n_rows).repeat(length), columns[words].ravel()
    X = sparse.csr_matrix((signs[words].ravel(), places), (n_rows, n_columns))
    return normalize(X), labels(0.8 * (scores - scores.mean()), generator)
