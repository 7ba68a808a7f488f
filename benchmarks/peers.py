"""A logistic fit as a contest: the peers, and the objective that judges them."""

from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model

from benchmarks.harness import Contest
from oddsmith import LogisticRegression


def loss(X, y, C, model, weight=None):
    coef = np.atleast_2d(model.coef_).astype(float)
    scores = X @ coef.T + model.intercept_
    scores = np.c_[np.zeros(len(y)), scores] if len(coef) == 1 else scores
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    return (losses if weight is None else losses * weight).sum() + (coef**2).sum() / 2 / C


def statsmodels_fit(design, y):
    params = sm.Logit(y, design).fit(disp=0).params
    return SimpleNamespace(intercept_=params[0], coef_=params[1:])


def peers(X, y, C, solvers):
    found = {}
    for solver in solvers:
        model = linear_model.LogisticRegression(C=C, solver=solver)
        found[f"scikit-learn {solver}"] = partial(model.fit, X, y)
    if find_spec("sklearnex") and not sparse.issparse(X):
        from sklearnex.linear_model import LogisticRegression as Intelex

        # With C=inf it hands the fit back to scikit-learn.
        found["intelex"] = partial(Intelex(C=min(C, 1e12)).fit, X, y)
    if y.max() == 1 and X.shape[1] < 5000:
        glum = GeneralizedLinearRegressor(family="binomial", alpha=1 / C / len(y), l1_ratio=0)
        found["glum"] = partial(glum.fit, X, y)
    if y.max() == 1 and np.inf == C and X.shape[1] <= 30:
        found["statsmodels"] = partial(statsmodels_fit, sm.add_constant(X), y)
    return found


def fits(X, y, C=np.inf, solvers=("lbfgs", "newton-cholesky", "newton-cg")):
    return Contest(
        ours=lambda: LogisticRegression(C=C).fit(X, y),
        peers=peers(X, y, C, solvers),
        objective=partial(loss, X, y, C),
        optimum=lambda: LogisticRegression(C=C, tol=1e-7).fit(X, y),
        input_bytes=X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes,
    )
