"""Lasso fits, paths of penalties, and cross-validation.

The paths' peer, adelie, needs NumPy 1. Install it in an environment of its own, and set
ADELIE_PYTHON to that environment's interpreter.
"""

import atexit
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import skglm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn import linear_model

from benchmarks.harness import Contest, workload
from benchmarks.workloads.data import labels, normal
from oddsmith import LogisticRegression, LogisticRegressionCV, logistic_path

L1_GAP = 1e-7


def few_effects(n_rows, n_columns, correlation=0.3):
    """Twenty of the columns matter."""
    X, generator = normal(n_rows, n_columns, correlation=correlation)[0], np.random.default_rng(1)
    slopes = np.zeros(n_columns)
    slopes[generator.choice(n_columns, 20, replace=False)] = generator.normal(size=20) / 2
    return X, labels(X @ slopes, generator)


def words(n_rows, n_columns, per_row=50):
    """Counts of words, a few common and most rare."""
    generator = np.random.default_rng(0)
    columns = (n_columns * generator.random(n_rows * per_row) ** 3).astype(np.int32)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), per_row)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape=(n_rows, n_columns))
    scores = X @ (generator.normal(size=n_columns) * (generator.random(n_columns) < 0.1))
    return X, labels(scores - scores.mean(), generator)


def losses(X, y, Cs, coefs):
    """The lasso's objective for each C, from rows of an intercept and slopes."""
    scores = X @ coefs[:, 1:].T + coefs[:, 0]
    fit = np.logaddexp(0, scores * (1 - 2 * y[:, None])).sum(axis=0)
    return fit + np.abs(coefs[:, 1:]).sum(axis=1) / Cs


def lasso(X, y, share):
    """At this share of the penalty that leaves every slope zero."""
    C = 1 / (share * np.abs(X.T @ (y - y.mean())).max())
    alpha = 1 / (C * len(y))
    peers = {
        "skglm": skglm.SparseLogisticRegression(alpha=alpha, tol=1e-6),
        "liblinear": linear_model.LogisticRegression(
            C=C, l1_ratio=1, solver="liblinear", intercept_scaling=100
        ),
    }
    if X.shape[1] < 5000:
        peers["glum"] = GeneralizedLinearRegressor(family="binomial", alpha=alpha, l1_ratio=1)
    return Contest(
        ours=lambda: LogisticRegression(C=C, l1_ratio=1).fit(X, y),
        peers={name: partial(peer.fit, X, y) for name, peer in peers.items()},
        objective=lambda m: losses(X, y, C, np.r_[m.intercept_, m.coef_.ravel()][None])[0],
        optimum=lambda: LogisticRegression(C=C, l1_ratio=1, tol=1e-7).fit(X, y),
        our_gap=L1_GAP,
        input_bytes=X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes,
    )


def adelie(X, y, Cs):
    """Fits in another process, which holds the data and stays alive between runs."""
    if "ADELIE_PYTHON" not in os.environ:
        print("adelie is left out: set ADELIE_PYTHON to a Python that has it.", file=sys.stderr)
        return {}
    holder = TemporaryDirectory()
    atexit.register(holder.cleanup)
    folder, script = Path(holder.name), Path(__file__).parents[1] / "adelie_path.py"
    for name, values in {"X": X, "y": y.astype(float), "lambdas": 1 / (Cs * len(y))}.items():
        np.save(folder / name, np.asfortranarray(values))
    command = [os.environ["ADELIE_PYTHON"], script, folder]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def fit(tol):
        print(tol, file=worker.stdin, flush=True)
        worker.stdout.readline()
        return np.load(folder / "coefs.npy")

    return {"adelie": partial(fit, 1e-7), "adelie, tol=1e-9": partial(fit, 1e-9)}


def path(X, y):
    """The objective is 1 plus the worst relative gap at any of the penalties."""

    def ours(**options):
        found = logistic_path(X, y, standardize=False, **options)
        return np.c_[found.intercepts, found.coefs[:, 0]]

    Cs = logistic_path(X, y, standardize=False).Cs
    best = ours(tol=1e-6)
    least = losses(X, y, Cs, best)
    return Contest(
        ours=ours,
        peers=adelie(X, y, Cs),
        objective=lambda coefs: (losses(X, y, Cs, coefs) / least).max(),
        optimum=lambda: best,
        our_gap=L1_GAP,
        input_bytes=X.nbytes,
    )


def cross_validation(X, y, same_grid=False):
    """Each on its defaults (20 values of C against 10), but scikit-learn's scored by log loss too.

    With `same_grid`, both take scikit-learn's grid, on the columns as they are.
    """
    peer = linear_model.LogisticRegressionCV(
        l1_ratios=(0.0,), scoring="neg_log_loss", use_legacy_attributes=False
    )
    options = {"Cs": np.logspace(-4, 4, 10), "standardize": False} if same_grid else {}
    return Contest(
        ours=lambda: LogisticRegressionCV(**options).fit(X, y),
        peers={"scikit-learn": partial(peer.fit, X, y)},
        input_bytes=X.nbytes,
    )


@workload("Lasso, 100k × 100", goal=4)
def long_lasso():
    return lasso(*few_effects(100_000, 100), share=0.01)


@workload("Lasso, 1,000 × 10,000", goal=2)
def wide_lasso():
    return lasso(*few_effects(1_000, 10_000), share=0.1)


@workload("Lasso, sparse, 50k × 50k", goal=2)
def sparse_lasso():
    return lasso(*words(50_000, 50_000), share=0.002)


@workload("Path of 100 penalties, 100k × 100", goal=2)
def long_path():
    return path(*few_effects(100_000, 100))


@workload("Path of 100 penalties, 1,000 × 10,000", goal=1)
def wide_path():
    return path(*few_effects(1_000, 10_000))


@workload("Cross-validated ridge, 100k × 100, independent", goal=10)
def long_cross_validation():
    return cross_validation(*normal(100_000, 100))


@workload("Cross-validated ridge, 100k × 100, independent, same grid", goal=10)
def same_grid_cross_validation():
    return cross_validation(*normal(100_000, 100), same_grid=True)


@workload("Cross-validated ridge, 700 × 8", goal=10)
def small_cross_validation():
    return cross_validation(*normal(700, 8))


@workload("Cross-validated ridge, 100k × 100, correlated", goal=10)
def correlated_cross_validation():
    return cross_validation(*normal(100_000, 100, correlation=0.9))


@workload("Cross-validated ridge, 200 × 10,000", goal=10)
def wide_cross_validation():
    return cross_validation(*few_effects(200, 10_000))
