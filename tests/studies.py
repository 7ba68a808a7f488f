"""One simulated table with an ordered, a counted and a matched outcome, and a model of each."""

import numpy as np
import polars as pl
from scipy.special import expit

from oddsmith import ConditionalLogisticRegression, LogisticRegression, OrdinalRegression

GRADES = ["none", "mild", "bad", "awful"]
_FEATURES = {"features": ["dose", "age", "site"]}
MODELS = {
    "ordinal": lambda X, **roles: OrdinalRegression(GRADES, **_FEATURES).fit(X, "grade", **roles),
    "counts": lambda X: LogisticRegression(**_FEATURES).fit(X, "events", trials="cases"),
    "conditional": lambda X: ConditionalLogisticRegression(**_FEATURES).fit(X, "case", "set"),
}


def study(n_rows=400, gaps=0.0):
    generator = np.random.default_rng(0)
    dose, age = generator.normal(size=n_rows), generator.normal(50, 10, n_rows)
    site, cases = generator.choice(list("abc"), n_rows), generator.integers(0, 9, n_rows)
    scores = dose - (age - 50) / 20 + (site == "b")
    grades = np.digitize(scores + generator.logistic(size=n_rows), [-1, 0, 1.5])
    table = pl.DataFrame({"dose": dose, "age": age, "site": site})
    for column in table:
        table = table.with_columns(column.set(pl.Series(generator.random(n_rows) < gaps), None))
    return table.with_columns(
        grade=np.array(GRADES)[grades],
        cases=cases,
        events=generator.binomial(cases, expit(scores)),
        case=1 * (generator.random(n_rows) < expit(scores - 1)),
        set=np.arange(n_rows) // 4,
    )
