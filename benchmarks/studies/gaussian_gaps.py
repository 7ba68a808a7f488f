"""Gaussian models with gaps: python -m benchmarks.studies.gaussian_gaps

It prints the log loss on ten breast-cancer columns with one blank when scoring, and then the CPU
seconds that simulated frames take with and without gaps.
"""

import time
import warnings
from functools import partial

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

from benchmarks.workloads import data
from oddsmith import GaussianDiscriminantAnalysis

_COVARIANCES = ("shared", "per_class")


def blanks():
    X, y = load_breast_cancer(return_X_y=True)
    X = pl.DataFrame(X[:, :10])
    for covariance in _COVARIANCES:
        make, losses = partial(GaussianDiscriminantAnalysis, covariance=covariance), []
        models = [make(missing=rule).fit(X[::2], y[::2]) for rule in ("auto", "indicator")]
        for name in X.columns:
            blank = X[1::2].with_columns(pl.lit(None, pl.Float64).alias(name))
            fits = [*models, make().fit(X[::2].drop(name), y[::2])]
            losses.append([log_loss(y[1::2], model.predict_proba(blank)) for model in fits])
        auto, mean, without = np.transpose(losses)
        print(
            f"{covariance}: worst log loss {auto.max():.3f}, or {mean.max():.2f} with the mean; "
            f"at most {np.abs(auto - without).max():.1e} from the model without the column"
        )


def _seconds(work):
    work()
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def cost():
    complete, y = data.normal(200_000, 20, n_classes=3, correlation=0.3)
    for n_gappy in (0, 3, 20):
        gaps = np.random.default_rng(0).random(complete.shape) < 0.1
        gaps[:, n_gappy:] = False
        X = pl.DataFrame(np.where(gaps, np.nan, complete)).fill_nan(None)
        n_patterns = len(np.unique(gaps @ 2 ** np.arange(20)))
        for covariance in _COVARIANCES:
            estimator = GaussianDiscriminantAnalysis(covariance=covariance, n_jobs=1)
            fit, model = _seconds(partial(estimator.fit, X, y))
            score, _ = _seconds(partial(model.predict_proba, X))
            print(f"{n_patterns:>6,} patterns, {covariance:9}: fit {fit:.3f}, score {score:.3f}")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        blanks()
        cost()
