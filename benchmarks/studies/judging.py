"""How often a true model is called miscalibrated, and calibration's intervals cover.

python -m benchmarks.studies.judging

All data is simulated.
"""

import numpy as np
from scipy.special import expit

from oddsmith import LogisticRegression, evaluate
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.cross_validation import cross_validate

_TRUTHS = {"calibration_slope": 1, "calibration_intercept": 0, "observed_expected": 1}


def true_risks(generator, n_rows, level, *, weighted=False, runs=500):
    found = []
    for _ in range(runs):
        risks = expit(generator.normal(level, 1.3, n_rows))
        weight = generator.lognormal(0, 0.7, n_rows) if weighted else None
        result = evaluate(risks, y=generator.random(n_rows) < risks, sample_weight=weight)
        metrics, (at, _, low, high) = result.metrics, result.calibration_curve.to_numpy().T
        covers = [metrics[f"{k}_low"] <= v <= metrics[f"{k}_high"] for k, v in _TRUTHS.items()]
        found.append([result.is_miscalibrated, *covers, ((low <= at) & (at <= high)).mean()])
    return np.mean(found, axis=0)


def fitted(generator, n_rows, slope=1.0, runs=200):
    """The verdicts on a correct model in cross-validation, and on risks with this slope."""
    found = []
    for _ in range(runs):
        scores = (X := generator.normal(size=(n_rows, 5))) @ np.full(5, 0.6) - 1
        y = generator.random(n_rows) < expit(scores)
        held_out = cross_validate(LogisticRegression().fit(X, y).model_, Inputs(X, y))
        found.append([e.is_miscalibrated for e in (held_out, evaluate(expit(scores / slope), y=y))])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    draws = np.random.default_rng(0)
    print("True risks: called miscalibrated; coverage of", *_TRUTHS, "and the curve's band")
    for size, centre, weighted in (
        (100, 0, False),
        (500, -1, False),
        (3000, -4, False),
        (1000, -1, True),
    ):
        shares = true_risks(draws, size, centre, weighted=weighted)
        print(f"{size} rows, log-odds about {centre}{', weighted' * weighted}:", shares.round(3))
    print("Called miscalibrated: a correct model, cross-validated; risks of slope 0.6")
    for size in (200, 1000):
        print(f"{size} rows:", fitted(draws, size, 0.6).round(3))
