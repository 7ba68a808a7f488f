"""Multiple imputation with pooled errors, beside R's mice and glm. Simulated data."""

import shutil

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import Contest, workload
from benchmarks.r import in_r
from oddsmith import LogisticRegression

_MICE = """
model <- paste("y ~", paste(setdiff(names(d), "y"), collapse = "+"))
summary(pool(with(mice(d, m = 20, printFlag = FALSE), glm(as.formula(model), binomial))))$estimate
"""


@workload("Multiple imputation, 5,000 × 12, four columns with 15% gaps, 20 times", 10)
def pooled_summary():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(5000, 12)) + generator.normal(size=(5000, 1)) / 2
    y = generator.random(5000) < expit(X @ generator.normal(size=12) / np.sqrt(12))
    X[:, :4][generator.random((5000, 4)) < 0.15] = np.nan
    table = pl.DataFrame(X, nan_to_null=True).with_columns(y=y * 1)
    return Contest(
        ours=lambda: LogisticRegression(missing="multiple").fit(table, "y").summary(table).terms,
        peers={"R mice and glm": in_r("mice", table, _MICE)} if shutil.which("Rscript") else {},
        input_bytes=X.nbytes,
    )
