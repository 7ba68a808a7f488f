"""Held-out log loss and processor time of the additive model and its peers, on real tables.

    python -m benchmarks.studies.additive [TABLE ...] [--peers boosting,ridge,ebm] [--cache FOLDER]

Every fit has one thread. `ebm` is interpret's at its defaults, which takes minutes a table, and
`ebm2` has two bags. A cache keeps the peers' results between runs.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from benchmarks import tables
from oddsmith import AdditiveLogisticRegression, LogisticRegressionCV


def ebm(**options):
    from interpret.glassbox import ExplainableBoostingClassifier

    return ExplainableBoostingClassifier(n_jobs=1, **options)


MODELS = {
    "additive": lambda _: AdditiveLogisticRegression(n_jobs=1),
    "boosting": tables.careful_boosting,
    "ridge": lambda _: LogisticRegressionCV(n_jobs=1),
    "ebm": lambda _: ebm(),
    "ebm2": lambda _: ebm(outer_bags=2),
}


def measured(model, X, y):
    """The mean log loss over the folds, and the mean seconds of a fit."""
    results = []
    for train, test in tables.folds(len(y)):
        estimator, rows = MODELS[model](len(y)), X[train]
        start = time.process_time()
        estimator.fit(rows, y[train])
        seconds = time.process_time() - start
        loss = log_loss(y[test], estimator.predict_proba(X[test]), labels=np.unique(y))
        results.append((loss, seconds))
    return np.mean(results, axis=0).tolist()


def cached(folder, table, model, X, y):
    if folder is None:
        return measured(model, X, y)
    if not (path := folder / f"{table}-{model}.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measured(model, X, y)))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=tables.available())
    parser.add_argument("--peers", default="boosting,ridge")
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    peers, ratios = options.peers.split(","), {}
    for warming in ("churn", "wine"):  # So that compiling is not timed.
        MODELS["additive"](0).fit(*tables.load(warming))
    print("| Table | Rows × columns | Log loss | Seconds |", *(f"{p}: loss, time |" for p in peers))
    print("|---|--:|--:|--:|" + "--:|" * len(peers))
    for name in options.tables:
        X, y = tables.load(name)
        loss, seconds = measured("additive", X, y)
        theirs = np.array([cached(options.cache, name, peer, X, y) for peer in peers])
        ratios[name] = np.column_stack([loss / theirs[:, 0], theirs[:, 1] / seconds])
        cells = (f"{other:.4f}, {time / seconds:.1f}× |" for other, time in theirs)
        print(f"| {name} | {len(y):,} × {X.shape[1]} | {loss:.4f} | {seconds:.3f} |", *cells)
    print("\nOur log loss over the peer's, and its time over ours, as geometric means:")
    groups = {"core": tables.CORE, "further": tables.FURTHER, "reserved": tables.RESERVED}
    for group, members in (groups | {"all": tables.TABLES}).items():
        if names := [name for name in ratios if name in members]:
            found = np.array([ratios[name] for name in names])
            for at, peer in enumerate(peers):
                loss, speed = np.exp(np.log(found[:, at]).mean(axis=0))
                worst = found[:, at, 0].argmax()
                at_worst = f"at worst {found[worst, at, 0]:.3f} ({names[worst]})"
                print(f"  {group:<9}{peer:<9}{loss:.3f}, {at_worst}; {speed:.1f}×")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        main()
