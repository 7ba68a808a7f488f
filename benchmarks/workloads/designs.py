"""Ordinal and conditional fits, beside R's. Simulated data."""

import shutil

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp

from benchmarks.harness import Contest, workload
from benchmarks.r import in_r
from oddsmith import ConditionalLogisticRegression, OrdinalRegression

_TERMS = 'paste(grep("column", names(d), value = TRUE), collapse = "+")'
_MODEL = f'as.formula(paste("y ~", {_TERMS}))'
_WITH_SETS = f'as.formula(paste("y ~ strata(g) +", {_TERMS}))'


def _simulated():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(200_000, 20))
    return generator, X, X @ generator.normal(size=20) / np.sqrt(20)


@workload("Ordinal, 200k × 20, five classes", 20)
def ordinal():
    generator, X, scores = _simulated()
    y = np.digitize(scores + generator.logistic(size=len(X)), [-2, -0.5, 0.5, 2])

    def ours():
        model = OrdinalRegression().fit(X, y)
        return np.r_[-model.cutpoints_, model.coef_[0]]

    def loss(coef):
        passes = expit(np.r_[np.inf, coef[:4], -np.inf][[y, y + 1]] + X @ coef[4:])
        return -np.log(passes[0] - passes[1]).sum()

    table, peers = pl.DataFrame(X).with_columns(y=y), {}
    if shutil.which("Rscript"):
        peers["R rms::orm"] = in_r("rms", table, f"coef(orm({_MODEL}, d))")
    return Contest(ours=ours, peers=peers, objective=loss, input_bytes=X.nbytes)


@workload("Conditional, 40k sets of five × 20", 20)
def conditional():
    generator, X, scores = _simulated()
    utilities = (scores + generator.gumbel(size=len(X))).reshape(-1, 5)
    y, sets = 1 * (utilities == utilities.max(axis=1)[:, None]).ravel(), np.arange(len(X)) // 5

    def ours():
        return ConditionalLogisticRegression().fit(X, y, sets).coef_[0]

    def loss(coef):
        return logsumexp((X @ coef).reshape(-1, 5), axis=1).sum() - y @ X @ coef

    table, peers = pl.DataFrame(X).with_columns(y=y, g=sets), {}
    for method in ("exact", "breslow") if shutil.which("Rscript") else ():  # One event: the same.
        fit = f'coef(clogit({_WITH_SETS}, d, method = "{method}"))'
        peers[f"R survival::clogit {method}"] = in_r("survival", table, fit)
    return Contest(ours=ours, peers=peers, objective=loss, input_bytes=X.nbytes)
