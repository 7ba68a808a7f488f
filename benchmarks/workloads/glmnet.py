"""Lasso paths and their cross-validation on real tables, against R's glmnet on the same penalties.

glmnet runs at its default threshold, which is looser than ours, so there is no common objective.
"""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import tables
from benchmarks.harness import WORKLOADS, Contest, Series, Workload
from benchmarks.r import in_r
from benchmarks.real_fits import complete_rows, standardised
from oddsmith import LogisticRegressionCV, logistic_path

_FOLDS = 5


def _contest(name, is_tuned):
    frame, y = complete_rows(name)
    X = np.ascontiguousarray(standardised(frame))
    Cs = logistic_path(X, y).Cs
    lambdas = ", ".join(f"{1 / (C * len(y)):.8g}" for C in Cs)
    given = f"as.matrix(d[-1]), d$y, family='binomial', lambda=c({lambdas})"
    ours, analysis = partial(logistic_path, X, y, Cs=Cs), f"glmnet({given})$nulldev"
    if is_tuned:
        ours = partial(LogisticRegressionCV(l1_ratios=[1], Cs=Cs, cv=_FOLDS).fit, X, y)
        analysis = f"cv.glmnet({given}, nfolds={_FOLDS})$lambda.min"
    table = pl.DataFrame({"y": y}).hstack(pl.from_numpy(X))
    return Contest(ours, {"glmnet": in_r("glmnet", table, analysis)})


for _label, _is_tuned in {"Lasso path": False, "Cross-validated lasso": True}.items():
    _series = Series(f"{_label} against glmnet", goal=4)
    for _name in tables.available(("credit", "churn", "spambase", "insurance", "adult")):
        _build = partial(_contest, _name, _is_tuned)
        WORKLOADS.append(Workload(f"{_series.name}: {_name}", 2, _build, _series))
