"""Bias and coverage after multiple imputation, on simulated data with gaps in a confounder.

python -m benchmarks.studies.imputation [--runs 200] [--rows 2000] [words]
"""

import argparse
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

from oddsmith import LogisticRegression

# The chance of a gap, from the exposure and the outcome. It averages about 30%.
MECHANISMS = {
    "nothing": lambda e, _: 0.3 + 0 * e,
    "the exposure": lambda e, _: 0.1 + 0.4 * e,
    "both": lambda e, y: np.where(e == y, 0.45, 0.05),
}


def _confounder(kind, generator, n_rows):
    """The column, and the score through which it acts."""
    z = generator.normal(size=n_rows)
    if kind == "category":
        codes = np.digitize(z, [-0.5, 0.5])
        return np.array(["a", "b", "c"])[codes], codes - 1.0
    if kind == "skewed":
        x = generator.exponential(size=n_rows)
        return x, x - 1
    return np.exp(z) if kind == "logarithm" else z, z


def simulated(kind, mechanism, n_rows, generator):
    """The table, what to pass to the model and to `fit`, and the true values of two terms."""
    x, score = _confounder(kind, generator, n_rows)
    e = (generator.random(n_rows) < expit(1.2 * score)).astype(int)
    formula, term, extra = {
        "category": (None, "x[c]", 0),
        "logarithm": ("e + log(x)", "log(x)", 0),
        "interaction": ("e * x", "e:x", e * score),
        "square": ("e + x + I(x**2)", "I(x ** 2)", score**2 - 1),
    }.get(kind, (None, "x", 0))
    slope = 0.5 if kind in ("interaction", "square") else 2.0 if kind == "category" else 1.0
    y = (generator.random(n_rows) < expit(score + 0.5 * extra - 0.3)).astype(int)
    gaps = generator.random(n_rows) < MECHANISMS[mechanism](e, y)
    table = pl.DataFrame({"e": e, "x": pl.Series(x).scatter(np.flatnonzero(gaps), None), "y": y})
    weights = None
    if kind == "survey":  # Non-events are sampled at a third of the rate.
        table = table.filter((y == 1) | (generator.random(n_rows) < 1 / 3))
        weights = np.where(table["y"], 0.5, 1.5)
    return table, formula, weights, {"e": 0.0, term: slope}


def study(kind, mechanism, n_rows, runs):
    generator, found = np.random.default_rng(0), []
    for run in range(runs):
        table, formula, weights, truth = simulated(kind, mechanism, n_rows, generator)
        model = LogisticRegression(missing="multiple", formula=formula, random_state=run)
        terms = model.fit(table, "y", weights).summary(table, sample_weight=weights).terms
        rows = {row["term"]: row for row in terms.to_dicts()}
        found.append(
            [
                (rows[term]["estimate"] - value, rows[term]["low"] <= value <= rows[term]["high"])
                for term, value in truth.items()
            ]
        )
    return " | ".join(f"{bias:+.3f}, {covered:.0%}" for bias, covered in np.mean(found, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only these confounders")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=2000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [("normal", mechanism) for mechanism in MECHANISMS]
    kinds = ("category", "skewed", "logarithm", "interaction", "square", "survey")
    print("| Confounder | Gaps depend on | Exposure: bias, coverage | Its own last term |")
    print("|---|---|---|---|")
    for kind, mechanism in [*cases, *((kind, "both") for kind in kinds)]:
        if kind in options.words or not options.words:
            result = study(kind, mechanism, options.rows, options.runs)
            print(f"| {kind} | {mechanism} | {result} |", flush=True)


if __name__ == "__main__":
    main()
