"""Every public function through each kind of input, beside one read of the data.

It finds gaps that no peer shows. Run `python -m benchmarks.sweep [ROWS...]`.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import oddsmith as om
from benchmarks.workloads.data import normal


def inputs(X, folder):
    """Each kind of input, and a way to read it once."""
    table = pl.DataFrame(X, schema=[f"x{j}" for j in range(X.shape[1])])
    table.write_parquet(path := folder / "rows.parquet")
    arrays = {"C": X, "Fortran": np.asfortranarray(X), "float32": X.astype(np.float32)}
    arrays |= {"pandas": pd.DataFrame(X, columns=table.columns), "Polars": table}
    arrays |= {"CSR": sparse.csr_array(X * (np.abs(X) > 1))}
    found = {name: (given, given.max) for name, given in arrays.items()}
    return found | {"Parquet": (path, lambda: pl.read_parquet(path))}


def calls(X, y, weight, folder):
    gda = om.GaussianDiscriminantAnalysis
    logistic, lda, qda = (
        m.fit(X, y) for m in (om.LogisticRegression(), gda(), gda(covariance="per_class"))
    )
    rule = logistic.decide(costs={1: 3}, priors={1: 0.2})
    return {
        "fit": lambda: om.LogisticRegression().fit(X, y),
        "fit, weights": lambda: om.LogisticRegression().fit(X, y, weight),
        "fit, lasso": lambda: om.LogisticRegression(C=0.01, l1_ratio=1).fit(X, y),
        "fit, Firth": lambda: om.LogisticRegression(firth=True).fit(X, y),
        "fit, CV": lambda: om.LogisticRegressionCV().fit(X, y),
        "logistic_path": lambda: om.logistic_path(X, y),
        "LDA fit": lambda: gda().fit(X, y),
        "QDA fit, weights": lambda: gda(covariance="per_class").fit(X, y, weight),
        "predict": lambda: logistic.predict(X),
        "predict_proba": lambda: logistic.predict_proba(X),
        "predict_log_proba": lambda: logistic.predict_log_proba(X),
        "QDA predict_proba": lambda: qda.predict_proba(X),
        "decision": lambda: rule.predict(X),
        "flags": lambda: logistic.flags(X),
        "transform": lambda: lda.transform(X),
        "score_samples": lambda: qda.score_samples(X),
        "explain": lambda: lda.explain(X),
        "leave_one_out": lambda: lda.leave_one_out(X, y),
        "summary": lambda: logistic.summary(X, y).terms,
        "estimate_priors": lambda: om.estimate_priors(logistic, X),
        "evaluate": lambda: om.evaluate(logistic, X, y).to_dict(),
        "compare": lambda: om.compare(X, y),
        "save and load": lambda: (om.save(rule, folder / "m.json"), om.load(folder / "m.json")),
        "to_sql": lambda: om.to_sql(rule, table="t", dialect="duckdb"),
        "to_onnx": lambda: om.to_onnx(rule),
    }


def milliseconds(run):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def sweep(n_rows, folder):
    X, y = normal(n_rows, 16, correlation=0.4, seed=5)
    weight, columns = np.random.default_rng(0).integers(1, 4, n_rows).astype(float), {}
    for name, (given, read) in inputs(X, folder).items():
        runs = {"one read": read} | calls(given, y, weight, folder)
        columns[name] = {label: milliseconds(run) for label, run in runs.items()}
    print(f"\n{n_rows:,} × 16, in ms\n{pd.DataFrame(columns).round(1).to_string()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for size in sys.argv[1:] or [100, 10_000, 300_000]:
            sweep(int(size), Path(scratch))
