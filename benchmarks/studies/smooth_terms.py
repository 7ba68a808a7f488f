"""The size and power of the test of s(x), and the coverage for a term beside it. Simulated data.

python -m benchmarks.studies.smooth_terms [--runs 500]
"""

import argparse
import warnings

import numpy as np
import polars as pl
from scipy.special import expit

from oddsmith import LogisticRegression

CURVES = {
    "none": lambda z: 0 * z,
    "a line": lambda z: 0.25 * z,
    "a bowl": lambda z: 0.2 * (z**2 - 1),
    "a wave": lambda z: 0.5 * np.sin(3 * z),
}


def trial(curve, n_rows, skewed, generator):
    """Whether x is significant at 5% and at 1%, and whether the exposure's interval covers."""
    z = generator.normal(size=n_rows)
    e = (generator.random(n_rows) < expit(np.sin(2 * z) + z / 2)) * 1
    y = (generator.random(n_rows) < expit(CURVES[curve](z) + 0.5 * e - 0.7)) * 1
    table = pl.DataFrame({"x": np.exp(z) if skewed else z, "e": e, "y": y})
    summary = LogisticRegression(formula="s(x) + e").fit(table, "y").summary(table)
    p_value, exposure = summary.tests()["p_value"][0], summary.terms.row(2, named=True)
    return p_value < 0.05, p_value < 0.01, exposure["low"] < 0.5 < exposure["high"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs, generator = parser.parse_args().runs, np.random.default_rng(0)
    warnings.simplefilter("ignore")
    nulls = [("none", 200, False), ("none", 2000, False), ("none", 500, True)]
    print("| Curve | Rows | x | p < 0.05 | p < 0.01 | Exposure covered |")
    print("|---|--:|---|--:|--:|--:|")
    for curve, n_rows, skewed in [*nulls, *((name, 500, False) for name in list(CURVES)[1:])]:
        count = runs * 2 if curve == "none" else runs // 2
        rates = np.mean([trial(curve, n_rows, skewed, generator) for _ in range(count)], axis=0)
        cells = [curve, f"{n_rows:,}", "skewed" if skewed else "normal"]
        print("|", " | ".join([*cells, *(f"{rate:.1%}" for rate in rates)]), "|", flush=True)


if __name__ == "__main__":
    main()
