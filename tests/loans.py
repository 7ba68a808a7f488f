"""Simulated loans, and one model of each kind whose score is a sum."""

import warnings
from functools import cache

import numpy as np
import polars as pl

import oddsmith as od

COLUMNS = ["debt", "income", "age", "region", "noise"]


def loans(n_rows=600, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    debt, noise, other = rng.normal(size=(3, n_rows))
    income, age = np.exp(0.3 * debt + 0.5 * other), rng.integers(20, 70, n_rows)
    region = rng.choice(["north", "south", "it's west"], n_rows, p=[0.5, 0.3, 0.2])
    risk = 1.3 * debt - np.log(income) + (region == "south") * (1 + debt) + ((age - 45) / 20) ** 2
    risk += rng.logistic(size=n_rows)
    table = pl.DataFrame(dict(zip(COLUMNS, (debt, income, age, region, noise), strict=True)))
    return table.with_columns(
        *(
            pl.when(pl.Series(rng.random(n_rows) >= gaps)).then(name)
            for name in ("debt", "income", "region")
        ),
        outcome=np.where(risk > 1.5, "bad", "good"),
        grade=np.digitize(risk, [0, 1.5, 3]),
        exposure=rng.normal(size=n_rows),
    )


def _additive(**options):
    return od.AdditiveLogisticRegression(interactions=[("debt", "region")], **options)


_FORMULA = "~ s(age) + log(income) + debt * region + I(debt**2) + cut(noise, [-1, 1])"
KINDS = {
    "logistic": (od.LogisticRegression(event="bad"), "outcome"),
    "indicator": (od.LogisticRegression(missing="indicator"), "outcome"),
    "formula": (od.LogisticRegression(formula=_FORMULA, event="bad"), "outcome"),
    "offset": (od.LogisticRegression(event="bad"), "outcome"),
    "tuned": (od.LogisticRegressionCV(Cs=2, cv=2), "outcome"),
    "multinomial": (od.LogisticRegression(), "grade"),
    "ordinal": (od.OrdinalRegression(order=[3, 2, 1, 0]), "grade"),
    "additive": (_additive(event="bad"), "outcome"),
    "steps": (_additive(event="bad", curves="steps"), "outcome"),
    "additive classes": (_additive(), "grade"),
    "lda": (od.GaussianDiscriminantAnalysis(event="bad"), "outcome"),
    "lda classes": (od.GaussianDiscriminantAnalysis(power_transform=True), "grade"),
    "naive Bayes": (
        od.GaussianDiscriminantAnalysis(covariance="per_class", shrinkage=1.0),
        "outcome",
    ),
    "naive Bayes classes": (
        od.GaussianDiscriminantAnalysis(covariance="per_class", shrinkage=1.0),
        "grade",
    ),
}


@cache
def fitted(kind, gaps=0.0, priors=False):
    estimator, target = KINDS[kind]
    if priors:
        return fitted(kind, gaps).decide(priors={"bad" if target == "outcome" else 1: 0.1})
    offset = {"offset": "exposure"} if kind == "offset" else {}
    table = loans(gaps=gaps).select(*COLUMNS, target, *offset.values())
    with warnings.catch_warnings(action="ignore"):
        return type(estimator)(**estimator.get_params()).fit(table, target, **offset)


def log_odds(model, X):
    logs = model.predict_log_proba(X)
    if logs.shape[1] > 2:
        return np.diff(np.sort(logs)[:, -2:]).ravel()
    return logs[:, model.model_.event] - logs[:, 1 - model.model_.event]
