"""How often "What matters most" names a column of noise, or misses a real one, on simulated rows.

python -m benchmarks.studies.naming_noise [REPEATS]
"""

import sys
import warnings
from functools import partial

import numpy as np
import polars as pl

from oddsmith import AdditiveLogisticRegression, GaussianDiscriminantAnalysis, LogisticRegression
from oddsmith.explain.importance import clear_columns

MODELS = {
    "logistic": LogisticRegression,
    "additive": AdditiveLogisticRegression,
    "LDA": GaussianDiscriminantAnalysis,
    "QDA": partial(GaussianDiscriminantAnalysis, covariance="per_class"),
    "naive Bayes": partial(GaussianDiscriminantAnalysis, covariance="per_class", shrinkage=1.0),
}


def table(seed, slope, n_rows=1000):
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(n_rows, 7))
    levels = {f"noise_{n}": [f"l{i}" for i in generator.integers(0, n, n_rows)] for n in (3, 15)}
    y = slope * numbers[:, 0] - 1 > generator.logistic(size=n_rows)
    return pl.DataFrame(numbers, ["real", *"abcdef"]).with_columns(pl.DataFrame(levels), y=y)


def main(repeats):
    warnings.simplefilter("ignore")
    for name, kind in MODELS.items():
        for slope in (0.5, 2, 30):
            fits = (kind(n_jobs=1).fit(table(seed, slope), "y") for seed in range(repeats))
            named = [set(clear_columns(fit.model_)) for fit in fits]
            noise = sum(bool(names - {"real"}) for names in named)
            missed = sum("real" not in names for names in named)
            print(f"{name:12} slope {slope:<4} noise in {noise} of {repeats}, missed in {missed}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
