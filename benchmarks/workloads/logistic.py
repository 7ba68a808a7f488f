"""Logistic fits with no penalty or a ridge, and prediction."""

from functools import partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn import linear_model

from benchmarks.harness import Contest, workload
from benchmarks.peers import fits
from benchmarks.workloads.data import labels, normal, raw_units
from oddsmith import LogisticRegression


@workload("Binary, 1M × 20, standard columns", goal=10)
def standard():
    return fits(*normal(1_000_000, 20))


@workload("Binary, 1M × 20, raw units", goal=8)
def raw():
    return fits(*raw_units(1_000_000, 20), solvers=("lbfgs", "newton-cholesky"))


@workload("Binary, 200k × 100, correlated", goal=8)
def correlated():
    return fits(*normal(200_000, 100, correlation=0.9))


@workload("Binary, 600k × 21, sorted by label", goal=4)
def sorted_by_label():
    X, y = normal(600_000, 21)
    order = np.argsort(y, kind="stable")
    return fits(X[order], y[order])


@workload("Binary, 600k × 21, very rare events", goal=4)
def rare():
    return fits(*normal(600_000, 21, intercept=-9))


@workload("Binary, 600k × 21, Cauchy columns", goal=4)
def cauchy():
    generator = np.random.default_rng(0)
    X = generator.standard_cauchy((600_000, 21))
    slopes = generator.normal(size=21) * 0.1 * (np.arange(21) % 3 > 0)
    return fits(X, labels(X @ slopes, generator), solvers=("lbfgs", "newton-cholesky"))


@workload("10 classes, 200k × 50, C=1", goal=8)
def multinomial():
    return fits(*normal(200_000, 50, n_classes=10, correlation=0.5), C=1)


@workload("Frame, 800k rows, 9 numbers and 5 categories (346 levels)", goal=3)
def frame():
    generator, n_rows = np.random.default_rng(0), 800_000
    numbers = generator.normal(size=(n_rows, 9))
    table = pd.DataFrame(numbers * 10.0 ** np.arange(-4, 5), columns=list("abcdefghi"))
    scores = numbers @ generator.normal(size=9) * 0.3
    for size in (4, 12, 30, 100, 200):
        shares = 1 / np.arange(1, size + 1)
        codes = generator.choice(size, n_rows, p=shares / shares.sum())
        table[f"kind{size}"] = pd.Categorical.from_codes(codes, [f"v{k:03}" for k in range(size)])
        scores += generator.normal(size=size)[codes] * 0.3
    y = labels(scores, generator)

    def frame_loss(model):
        chance = (
            model.predict_proba(table)[:, 1] if hasattr(model, "classes_") else model.predict(table)
        )
        return -np.log(np.where(y, chance, 1 - chance)).sum()

    glum = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    return Contest(
        ours=lambda: LogisticRegression().fit(table, y),
        peers={"glum": lambda: glum.fit(table, y)},
        objective=frame_loss,
        optimum=lambda: LogisticRegression(tol=1e-7).fit(table, y),
    )


@workload("Dense, 28k × 900, C=1", goal=2)
def broad():
    return fits(*normal(28_000, 900, correlation=0.5), C=1)


@workload("Sparse, 200k × 50k, 50 entries a row, C=1", goal=3)
def sparse_text():
    generator = np.random.default_rng(0)
    X = sparse.random_array((200_000, 50_000), density=0.001, rng=generator, format="csr")
    y = labels(X @ generator.normal(size=50_000) * 0.4, generator)
    contest = fits(X, y, C=1, solvers=("lbfgs", "newton-cg"))
    for tol in (1e-5, 1e-6):  # Neither is accurate at its default tolerance.
        for solver in ("lbfgs", "newton-cg"):
            peer = linear_model.LogisticRegression(solver=solver, tol=tol)
            contest.peers[f"scikit-learn {solver}, tol={tol:g}"] = partial(peer.fit, X, y)
    return contest


@workload("Small fit, 700 × 8", goal=2)
def small():
    return fits(*normal(700, 8))


def predictions(n_rows):
    X, y = normal(max(n_rows, 1000), 20)
    ours, theirs = LogisticRegression().fit(X, y), linear_model.LogisticRegression().fit(X, y)
    rows = X[:n_rows]
    return Contest(
        partial(ours.predict_proba, rows), {"scikit-learn": partial(theirs.predict_proba, rows)}
    )


workload("predict_proba, one row", goal=10)(partial(predictions, 1))
workload("predict_proba, 1M × 20", goal=1.5)(partial(predictions, 1_000_000))


def separated(spoil):
    """Against our own fit of the same size with no separation: the goal is a third of its speed."""
    X, y = normal(1_000_000, 20)
    spoilt = spoil(X.copy(), y.copy())
    return Contest(
        lambda: LogisticRegression().fit(*spoilt),
        {"oddsmith, not separated": lambda: LogisticRegression().fit(X, y)},
    )


@workload("Separated, 1M × 20, by three rows", goal=1 / 3)
def three_rows():
    def spoil(X, y):
        X[:, 0] = 0
        X[np.flatnonzero(y)[[7, 70_000, -7]], 0] = 1
        return X, y

    return separated(spoil)


@workload("Separated, 1M × 20, completely", goal=1 / 3)
def completely():
    return separated(lambda X, _: (X, X @ np.linspace(-1, 1, 20) > 0))
