"""Default fits on the complete rows of real tables: from the frame, from an array, and LDA."""

from functools import cache, partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from benchmarks import tables
from benchmarks.harness import WORKLOADS, Contest, Series, Workload
from benchmarks.peers import loss, peers
from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression

SEPARATED_GAP = 1e-3
_BUDGET = 0.15  # Seconds for each contestant, as there are hundreds.


@cache
def complete_rows(name):
    X, y = tables.load(name)
    is_complete = X.notna().all(axis=1).to_numpy()
    X = X[is_complete].reset_index(drop=True)
    for column in X.select_dtypes("category"):
        X[column] = X[column].cat.remove_unused_categories()
    return X.copy(), np.unique(y[is_complete], return_inverse=True)[1]


def dummies(frame):
    """The numbers, then a 0/1 column for each level but the first."""
    return pd.get_dummies(frame, drop_first=True).to_numpy(np.float64)


def standardised(frame):
    X = np.require(dummies(frame), requirements="W")
    numbers = X[:, : sum(dtype != "category" for dtype in frame.dtypes)]
    numbers -= numbers.mean(axis=0)
    spread = numbers.std(axis=0)
    numbers /= np.where(spread > 0, spread, 1)
    return X


def _logistic_peers(X, y):
    """Functions of the design. Where a default tolerance is too loose, a tighter one may count."""
    found = peers(X, y, np.inf, solvers := ("newton-cholesky", "lbfgs"))
    for solver in solvers:
        model = linear_model.LogisticRegression(C=np.inf, solver=solver, tol=1e-6, max_iter=300)
        found[f"scikit-learn {solver}, tol=1e-6"] = partial(model.fit, X, y)
    return found


@cache
def _least_loss(name):
    """Whether the table is separated, and the least loss, which a faint ridge keeps in reach."""
    frame, y = complete_rows(name)
    X = standardised(frame)
    is_separated = bool(LogisticRegression().fit(frame, y).separated_terms_)
    fit = LogisticRegression(C=1e10 if is_separated else np.inf, tol=1e-7).fit(X, y)
    return is_separated, loss(X, y, np.inf, fit)


def _logistic(name, from_frame):
    frame, y = complete_rows(name)
    X = np.ascontiguousarray(standardised(frame))
    rivals = _logistic_peers(X, y)
    glum = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
    if from_frame:
        rivals = {label: partial(_from_frame, fit, frame, y) for label, fit in rivals.items()}
        if y.max() == 1:
            rivals["glum, on the frame"] = partial(glum.fit, frame, y)
    is_separated, least = _least_loss(name)
    # Complete separation leaves no loss to be relative to, so the null model's stands in.
    null = -np.log(np.bincount(y) / len(y))[y].sum()
    shift = null if least < SEPARATED_GAP * null else 0

    def objective(model):
        if model is None:
            return least + shift
        if model is glum:
            return log_loss(y, model.predict(frame), normalize=False) + shift
        if from_frame and isinstance(model, LogisticRegression):
            return log_loss(y, model.predict_proba(frame), normalize=False) + shift
        return loss(X, y, np.inf, model) + shift

    contest = Contest(
        lambda: LogisticRegression().fit(frame if from_frame else X, y),
        rivals,
        objective,
        optimum=lambda: None,
    )
    if is_separated:  # No optimum exists, and oddsmith holds the open directions by a prior.
        contest.our_gap, contest.peer_gap = np.inf, SEPARATED_GAP
    return contest


def _from_frame(fit, frame, y):
    X = standardised(frame)
    if fit.func.__name__ == "statsmodels_fit":
        X = np.c_[np.ones(len(X)), X]
    return fit.func(X, y)


def _lda(name):
    """The estimate is closed, so every solver that copes with the table counts."""
    frame, y = complete_rows(name)

    def peer(solver):
        return LinearDiscriminantAnalysis(solver=solver).fit(dummies(frame), y)

    rivals = {
        f"scikit-learn {solver}": partial(peer, solver) for solver in ("lsqr", "eigen", "svd")
    }
    return Contest(lambda: GaussianDiscriminantAnalysis().fit(frame, y), rivals)


def register(names, label):
    for kind, build in {
        "logistic from frames": partial(_logistic, from_frame=True),
        "logistic from arrays": partial(_logistic, from_frame=False),
        "LDA from frames": _lda,
    }.items():
        series = Series(f"{label}, {kind}", goal=5)
        for name in tables.available(names):
            contest = partial(build, name)
            WORKLOADS.append(Workload(f"{series.name}: {name}", 2, contest, series, _BUDGET))
