"""Simulated data that is awkward to take in parts, and what every way of taking it must give."""

import warnings

import numpy as np
import polars as pl

from oddsmith import (
    AdditiveLogisticRegression,
    GaussianDiscriminantAnalysis,
    GaussianDiscriminantAnalysisCV,
    LogisticRegression,
)

MODELS = {
    "logistic": lambda: LogisticRegression(),
    "ridge": lambda: LogisticRegression(C=0.01, standardize=True, class_weight="balanced"),
    "lasso": lambda: LogisticRegression(C=0.02, l1_ratio=1.0),
    "firth": lambda: LogisticRegression(firth=True),
    "dropped": lambda: LogisticRegression(missing="drop", categorical=["branch"]),
    "formula": lambda: LogisticRegression(formula="income * region + I(age**2)"),
    "lda": lambda: GaussianDiscriminantAnalysis(),
    "qda": lambda: GaussianDiscriminantAnalysis(covariance="per_class"),
    "reshaped": lambda: GaussianDiscriminantAnalysis(
        formula="exp(income) + region", power_transform=True, dof=6
    ),
    "additive": lambda: AdditiveLogisticRegression(),
    "gda": lambda: GaussianDiscriminantAnalysisCV(),
}


def loans(n_rows=1200, seed=0):
    """Sorted by label and then by region, so that parts lack classes and levels. It has gaps."""
    random = np.random.default_rng(seed)
    income, age = random.normal(size=n_rows), random.integers(20, 70, n_rows)
    region = random.choice(["east", "north", "west"], n_rows)
    bad = random.logistic(size=n_rows) < income - (age - 45) / 30 + (region == "west")
    frame = pl.DataFrame(
        {
            "income": income,
            "age": age,
            "region": region,
            "branch": random.integers(0, 12, n_rows),
            "count": random.integers(0, 4, n_rows),
            "status": np.where(bad, "bad", "good"),
        }
    ).sort("status", "region", maintain_order=True)
    gaps = {"income": 0.06, "region": 0.005, "status": 0.01}
    return frame.with_columns(
        pl.when(pl.Series(random.random(n_rows) > share)).then(name).alias(name)
        for name, share in gaps.items()
    )


def heard(work, *arguments, **options):
    """The result, and the text of each warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = work(*arguments, **options)
    return result, [str(w.message) for w in caught if w.category.__module__ == "oddsmith.errors"]


def assert_same_fit(make, parted, whole, y="status", **vectors):
    """Both give the same terms, classes, probabilities and warnings."""
    ours, our_warnings = heard(make().fit, parted, y, **vectors)
    theirs, their_warnings = heard(make().fit, whole, y, **vectors)
    assert ours.terms_ == theirs.terms_
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert our_warnings == their_warnings
    scores = [heard(model.predict_proba, whole)[0] for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, atol=1e-7, rtol=0)
    return ours, theirs
