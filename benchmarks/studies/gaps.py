"""What missing="auto" does in a logistic model: python -m benchmarks.studies.gaps PART

coverage   simulated: 95% intervals, with 30% gaps in a confounder. It takes ROWS and RUNS
blanks     breast cancer: log loss with columns blank when scoring, against a model without them
tables     real tables with gaps: held-out log loss, against missing="indicator"
cost       complete frames: the time to fit and to score, against missing="indicator"
"""

import itertools
import sys
import time
import warnings

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

from benchmarks import tables
from oddsmith import LogisticRegression

_EXPOSURE, _CONFOUNDER = 0.5, 1.0  # True log odds ratios.


def simulated(n_rows, kind, depends, seed):
    """A confounder with 30% gaps, an exposure that it drives, and one more covariate."""
    generator = np.random.default_rng(seed)
    age = generator.normal(size=n_rows)
    value = 0.5 * age + generator.normal(size=n_rows)
    if kind == "category":
        value = np.digitize(value, [-0.5, 0.5]) - 1.0
    exposed = generator.random(n_rows) < expit(1.2 * value)
    y = generator.random(n_rows) < expit(-1 + _EXPOSURE * exposed + _CONFOUNDER * value + 0.3 * age)
    lost = generator.random(n_rows) < (np.where(exposed, 0.45, 0.15) if depends else 0.3)
    column = pl.Series(
        np.array(list("abc"))[value.astype(int) + 1] if kind == "category" else value
    )
    column = column.scatter(np.flatnonzero(lost), None)
    return pl.DataFrame({"exposed": exposed * 1.0, "confounder": column, "age": age}), y


def coverage(n_rows=2000, runs=1000):
    print("rows    confounder  gaps depend on   bias  error/SD  exposure  confounder")
    truth = np.array([_EXPOSURE, _CONFOUNDER])
    for kind, depends in itertools.product(("number", "category"), (0, 1)):
        found = []
        for seed in range(runs):
            X, y = simulated(n_rows, kind, depends, seed)
            terms = LogisticRegression(n_jobs=1).fit(X, y).summary(X, y).terms
            found.append(terms.select("estimate", "std_error", "low", "high")[1:3].to_numpy().T)
        estimate, error, low, high = np.transpose(found, (1, 0, 2))
        covered = ((low < truth) & (truth < high)).mean(axis=0)
        print(
            f"{n_rows:<7,} {kind:11} {'the exposure' if depends else 'nothing':14}"
            f"{estimate[:, 0].mean() - _EXPOSURE:+7.3f}"
            f"{error[:, 0].mean() / estimate[:, 0].std():10.2f}{covered[0]:10.1%}{covered[1]:12.1%}"
        )


def blanks():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X, (train, test) = X.iloc[:, :10], (slice(0, None, 2), slice(1, None, 2))
    models = [LogisticRegression(missing=m).fit(X[train], y[train]) for m in ("auto", "indicator")]
    print("blank columns      auto   mean  without    worst: auto - without")
    for count in (1, 2, 3):
        found = []
        for names in map(list, itertools.combinations(X, count)):
            blank, rest = X[test].assign(**dict.fromkeys(names, np.nan)), X.drop(columns=names)
            without = LogisticRegression().fit(rest[train], y[train]).predict_proba(rest[test])
            scored = [*(model.predict_proba(blank) for model in models), without]
            found.append([log_loss(y[test], probabilities) for probabilities in scored])
        worst = max(auto - without for auto, _, without in found)
        print(f"{count:<16}", *(f"{v:6.3f}" for v in np.mean(found, axis=0)), f"{worst:+15.3f}")


def real_tables():
    print("table       gaps    auto  indicator  seconds")
    for name in tables.available():
        X, y = tables.load(name)
        if not X.isna().any(axis=None):
            continue
        found = []
        for missing in ("auto", "indicator"):
            losses, start = [], time.process_time()
            for train, test in tables.folds(len(y)):
                model = LogisticRegression(missing=missing, n_jobs=1).fit(X[train], y[train])
                losses.append(log_loss(y[test], model.predict_proba(X[test])))
            found.append((np.mean(losses), (time.process_time() - start) / len(losses)))
        (auto, slow), (mean, fast) = found
        share = X.isna().any(axis=1).mean()
        print(f"{name:10}{share:6.1%}{auto:8.4f}{mean:11.4f}  {slow:.2f} against {fast:.2f}")


def cost():
    frames = {name: tables.load(name) for name in ("churn", "cells", "lending", "insurance")}
    x = np.random.default_rng(0).normal(size=(1_000_000, 20))
    frames["simulated 1M × 20"] = pl.DataFrame(x), x[:, 0] + x[:, 1] ** 3 > np.roll(x[:, 2], 1) * 3
    print("table                 fit  score   (ms, and as a multiple of the mean fill's)")
    for name, (X, y) in frames.items():
        best = np.full((2, 2), np.inf)
        for _, (at, missing) in itertools.product(range(9), enumerate(("auto", "indicator"))):
            start = time.process_time()
            model = LogisticRegression(missing=missing, n_jobs=1).fit(X, y)
            middle = time.process_time()
            model.predict_proba(X)
            best[at] = np.minimum(best[at], [middle - start, time.process_time() - middle])
        print(f"{name:18}", *(f"{1e3 * ours:7.1f} ({ours / mean:.2f})" for ours, mean in best.T))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"coverage": coverage, "blanks": blanks, "tables": real_tables, "cost": cost}
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
