"""Gaussian discriminants, against scikit-learn's solvers, on simulated data."""

from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss

from benchmarks.harness import Contest, workload
from benchmarks.workloads import data
from oddsmith import (
    GaussianDiscriminantAnalysis,
    GaussianDiscriminantAnalysisCV,
    LogisticRegressionCV,
)

_PEERS = {
    "shared": (LinearDiscriminantAnalysis, ("lsqr", "eigen", "svd")),
    "per_class": (QuadraticDiscriminantAnalysis, ("eigen", "svd")),
}


def _fits(covariance, X, y):
    kind, solvers = _PEERS[covariance]
    ours = partial(GaussianDiscriminantAnalysis(covariance=covariance).fit, X, y)
    return ours, {f"scikit-learn {name}": partial(kind(solver=name).fit, X, y) for name in solvers}


def _fitting(covariance, shape, layout=np.asarray, n_classes=3):
    """The estimate is closed, so the gap only shows that all agree: it is that of the log loss."""
    X, y = data.normal(*shape, n_classes=n_classes, correlation=0.3)
    X = layout(X)
    return Contest(
        *_fits(covariance, X, y),
        objective=lambda model: log_loss(y[:20_000], model.predict_proba(X[:20_000])),
        input_bytes=X.nbytes,
    )


def _predicting(shape):
    X, y = data.normal(*shape, n_classes=3, correlation=0.3)
    ours, peers = _fits("per_class", X, y)
    return Contest(
        partial(ours().predict_proba, X),
        {name: partial(fit().predict_proba, X) for name, fit in peers.items()},
        objective=partial(log_loss, y),
        input_bytes=X.nbytes,
    )


for _size, _shape in {"1M × 20": (1_000_000, 20), "300k × 100": (300_000, 100)}.items():
    workload(f"LDA fit, {_size}", goal=6)(partial(_fitting, "shared", _shape))
    workload(f"QDA fit, {_size}", goal=4)(partial(_fitting, "per_class", _shape))
    workload(f"QDA predict_proba, {_size}", goal=3)(partial(_predicting, _shape))

for _size, _shape in {"700 × 8": (700, 8), "30k × 8": (30_000, 8)}.items():
    workload(f"LDA fit, {_size}", goal=2)(partial(_fitting, "shared", _shape))
    workload(f"QDA fit, {_size}", goal=2)(partial(_fitting, "per_class", _shape))

workload("QDA fit, 1M × 20, Fortran order", goal=4)(
    partial(_fitting, "per_class", (1_000_000, 20), np.asfortranarray)
)


@workload("Shrinkage LDA, 90 × 2,500", goal=100)
def shrinkage():
    """scikit-learn shrinks toward another target, so there is no common objective."""
    X, y = data.normal(90, 2_500, n_classes=3, correlation=0.3)
    ours = GaussianDiscriminantAnalysis(shrinkage=0.5)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5)
    return Contest(
        lambda: ours.fit(X, y).coef_,
        {"scikit-learn lsqr": lambda: theirs.fit(X, y).coef_},
        input_bytes=X.nbytes,
    )


def _tuning(shape):
    """The two fit different models: studies/gaussian.py compares their held-out losses."""
    X, y = data.normal(*shape, n_classes=2, correlation=0.3)
    X[:, ::2] = np.exp(X[:, ::2] / 2)
    return Contest(
        partial(GaussianDiscriminantAnalysisCV().fit, X, y),
        {"oddsmith LogisticRegressionCV": partial(LogisticRegressionCV().fit, X, y)},
        input_bytes=X.nbytes,
    )


for _size, _shape in {
    "700 × 8": (700, 8),
    "5k × 50": (5_000, 50),
    "300k × 20": (300_000, 20),
}.items():
    workload(f"Tuned GDA, {_size}", goal=1)(partial(_tuning, _shape))
