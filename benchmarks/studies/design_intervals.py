"""How often 95% intervals cover under few clusters and uneven sampling weights, on simulated rows.

    python benchmarks/studies/design_intervals.py [RUNS]

"usual" is the same standard error with the normal quantile for clusters, and with t on n − 1
degrees of freedom for weights.
"""

import sys
import warnings

import numpy as np
import polars as pl
from scipy import stats
from scipy.special import expit

from oddsmith import LogisticRegression

TRUTH = np.array([-1.0, 0.7, 0.5])


def covers(terms, truth, quantile):
    estimate, error, low, high = terms["estimate", "std_error", "low", "high"].to_numpy().T
    return np.mean([abs(estimate - truth) < quantile * error, (low < truth) & (truth < high)], 1)


def weighted(random, weights):
    X = np.c_[random.normal(size=len(weights)), random.random(len(weights)) < 0.3]
    y = random.random(len(X)) < expit(TRUTH[0] + X @ TRUTH[1:])
    model = LogisticRegression(weight_kind="sampling").fit(X, y, weights)
    terms = model.summary(X, y, sample_weight=weights).terms
    return covers(terms, TRUTH, stats.t.ppf(0.975, len(X) - 1))


def clustered(random, n_clusters):
    """Each cluster has its own level and slope, about 0. `site` has no effect."""
    ward = np.arange(50 * n_clusters) // 50
    x, site = random.normal(size=len(ward)), random.integers(4, size=len(ward))
    level, slope = random.normal(0, 0.7, (2, n_clusters))[:, ward]
    X, y = pl.DataFrame({"x": x, "site": site.astype(str)}), random.logistic(size=len(x))
    y = y < level + slope * x
    summary = LogisticRegression().fit(X, y).summary(X, y, cluster=ward)
    return *covers(summary.terms, 0, 1.96), summary.tests()["p_value"][1] >= 0.05


def assigned(random, n_clusters, n_treated):
    """Whole clusters get a treatment that has no effect."""
    ward = np.arange(40 * n_clusters) // 40
    X = np.c_[ward < n_treated, random.normal(size=len(ward))]
    y = random.logistic(size=len(ward)) < random.normal(0, 0.7, n_clusters)[ward]
    model = LogisticRegression().fit(X, y)
    kinds = (model.summary(X, y, cluster=ward, interval=kind) for kind in ("wald", "satterthwaite"))
    return [(summary.terms["p_value"][1] or 0) >= 0.05 for summary in kinds]


def main(runs):
    random = np.random.default_rng(0)

    def show(name, draw):
        shares = np.mean([draw() for _ in range(runs)], axis=0)
        print(f"{name:40}", *(f"{share:8.1%}" for share in shares))

    print(f"{'':40}    usual oddsmith   F test")
    for count in (6, 12):
        show(f"{count} clusters", lambda count=count: clustered(random, count))
    for n, sigma in [(100, 0.5), (300, 1), (1000, 1), (300, 1.5), (300, 2), (1000, 2)]:
        name = f"{n} rows, log weights of SD {sigma}"
        show(name, lambda n=n, sigma=sigma: weighted(random, random.lognormal(0, sigma, n)))
    for heavy in (5, 10, 25):
        weights = np.where(np.arange(500) < heavy, 500 / heavy, 1.0)
        show(f"{heavy} of 500 rows hold half the weight", lambda w=weights: weighted(random, w))
    print(f"{'':40}     wald satterthwaite")
    for sizes in [(6, 3), (10, 5), (10, 2), (20, 3)]:
        show(f"{sizes[1]} of {sizes[0]} clusters treated", lambda s=sizes: assigned(random, *s))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
