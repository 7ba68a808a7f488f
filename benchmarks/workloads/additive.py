"""The additive model on real tables' training folds, and on long simulated arrays.

The peers fit other models, so there is no common objective: studies/additive.py has the accuracy.
"""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks import tables
from benchmarks.harness import Contest, workload
from benchmarks.r import in_r
from benchmarks.studies.additive import ebm
from oddsmith import AdditiveLogisticRegression


def _training(name):
    X, y = tables.load(name)
    train, _ = next(tables.folds(len(y)))
    return X[train], y[train], len(y)


def _against(peer, make, name):
    X, y, n_rows = _training(name)
    ours = partial(AdditiveLogisticRegression().fit, X, y)
    return Contest(ours, {peer: partial(make(n_rows).fit, X, y)})


def _against_bam(name):
    """bam takes no gaps, so they are filled for it. A column of few values is a straight line."""
    X, y, _ = _training(name)
    columns, terms = {"y": y}, []
    for at, (_, column) in enumerate(X.items()):
        if column.dtype == "category":
            columns[f"v{at}"] = [f"level{code + 1}" for code in column.cat.codes]
        else:
            columns[f"v{at}"] = column.fillna(column.median()).to_numpy()
        is_curve = column.dtype != "category" and column.nunique() > 10
        terms.append(f's(v{at}, bs="cr")' if is_curve else f"v{at}")
    analysis = f"bam(y ~ {' + '.join(terms)}, binomial, d, discrete=TRUE)$deviance"
    ours = partial(AdditiveLogisticRegression(interactions=0).fit, X, y)
    return Contest(ours, {"mgcv::bam": in_r("mgcv", pl.DataFrame(columns), analysis)})


def _long(n_rows, dtype=np.float64):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, 20)).astype(dtype)
    scores = np.sin(2 * X[:, :4]).sum(axis=1) + 0.2 * X[:, 4:12].sum(axis=1) + X[:, 0] * X[:, 1]
    y = generator.random(n_rows) < expit(scores)
    peers = {"careful boosting": partial(tables.careful_boosting(n_rows).fit, X, y)}
    return Contest(partial(AdditiveLogisticRegression().fit, X, y), peers, input_bytes=X.nbytes)


for _name in tables.available(tables.CORE):
    workload(f"Additive with pairs, {_name}", goal=4)(
        partial(_against, "careful boosting", tables.careful_boosting, _name)
    )
for _name in ("labour", "mortgage", "credit"):
    workload(f"Additive against EBM, {_name}", goal=100)(
        partial(_against, "EBM", lambda _: ebm(), _name)
    )
for _name in tables.available(("adult", "comedy", "flights")):
    workload(f"Additive without pairs, {_name}", goal=2)(partial(_against_bam, _name))
for _size, _rows in {"250k": 250_000, "1M": 1_000_000}.items():
    workload(f"Additive, simulated {_size} × 20", goal=4)(partial(_long, _rows))
workload("Additive, simulated 1M × 20, float32", goal=4)(partial(_long, 1_000_000, np.float32))
