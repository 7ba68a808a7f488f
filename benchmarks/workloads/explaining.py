"""`reasons`, against the same model's `predict_proba`, on simulated data."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import Contest, workload
from oddsmith import AdditiveLogisticRegression, LogisticRegression


def _reasons(kind, as_table):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1_000_000, 20))
    y = generator.random(len(X)) < expit(X @ generator.normal(0, 0.3, 20) - 1)
    size = X.nbytes
    if as_table:
        levels = pl.nth(range(4)).floor().clip(-2, 2).cast(pl.String) + " up"
        X = pl.DataFrame(X).with_columns(levels)
    model = kind().fit(X[:20_000], y[:20_000])
    peers = {"predict_proba": partial(model.predict_proba, X)}
    return Contest(partial(model.reasons, X), peers, input_bytes=size)


for _name, _case in {
    "1M × 20": (LogisticRegression, False),
    "1M × 20 with categories": (LogisticRegression, True),
    "additive, 1M × 20 with categories": (AdditiveLogisticRegression, True),
}.items():
    workload(f"reasons, {_name}", goal=0.1)(partial(_reasons, *_case))
