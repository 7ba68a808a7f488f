"""The bootstrap correction for optimism, against R's rms, on simulated data."""

import shutil

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import Contest, workload
from benchmarks.r import in_r
from oddsmith import LogisticRegression, validate

_ANALYSIS = 'validate(lrm(y ~ ., d, x = TRUE, y = TRUE), B = 200)["Dxy", "index.corrected"]'


@workload("validate, 5,000 × 12, 200 resamples", goal=15)
def bootstrap():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(5000, 12))
    y = 1 * (generator.random(len(X)) < expit(X @ generator.normal(size=12) * 0.3 - 1))
    peers = {}
    if shutil.which("Rscript"):
        peers["R rms::validate"] = in_r("rms", pl.DataFrame(X).with_columns(y=y), _ANALYSIS)
    return Contest(lambda: validate(LogisticRegression(), X, y).corrected["gini"], peers)
