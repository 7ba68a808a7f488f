"""Every public function through each kind of input, beside one read of the data.

    python -m benchmarks.sweep [ROWS ...] [--table NAME] [--inputs a,b] [--only WORD] [--processor]

It finds gaps that no peer shows. The rows are simulated, or with `--table` drawn from a real table,
which also goes through the command. The last table is each size's time over the one before.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import oddsmith as om
from benchmarks import tables
from benchmarks.workloads.data import normal


def simulated(n_rows):
    X, y = normal(n_rows, 16, correlation=0.4, seed=5)
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])]), y


def real(name, n_rows):
    X, y = tables.load(name)
    kept = np.random.default_rng(0).permutation(len(y))[:n_rows]
    return X.iloc[kept].reset_index(drop=True), y[kept]


def inputs(frame, folder):
    """Each kind of input, and a way to read it once."""
    table = pl.from_pandas(frame)
    table.write_parquet(parquet := folder / "rows.parquet")
    table.write_csv(text := folder / "rows.csv")
    found = {}
    if frame.select_dtypes(exclude="number").columns.empty:
        X = np.ascontiguousarray(frame)
        arrays = {"C": X, "Fortran": np.asfortranarray(X), "float32": X.astype(np.float32)}
        arrays |= {"CSR": sparse.csr_array(X * (np.abs(X) > 1))}
        found = {name: (given, given.max) for name, given in arrays.items()}
    return found | {
        "pandas": (frame, frame.copy),
        "Polars": (table, table.max),
        "Parquet": (parquet, partial(pl.read_parquet, parquet)),
        "CSV": (text, partial(pl.read_csv, text, infer_schema_length=None)),
    }


def calls(X, y, folder):
    generator, rows = np.random.default_rng(0), np.arange(len(y))
    weight, grade = generator.integers(1, 4, len(y)), y + generator.integers(0, 3, len(y))
    logistic, gda = om.LogisticRegression, om.GaussianDiscriminantAnalysis
    estimators = {
        "logistic": logistic,
        "lasso": partial(logistic, C=0.01, l1_ratio=1),
        "Firth": partial(logistic, firth=True),
        "CV": om.LogisticRegressionCV,
        "imputed": partial(logistic, missing="multiple"),
        "additive": om.AdditiveLogisticRegression,
        "LDA": gda,
        "QDA": partial(gda, covariance="per_class"),
        "tuned Gaussian": om.GaussianDiscriminantAnalysisCV,
    }
    fitted = cache(lambda name: estimators[name]().fit(X, y))
    rule = cache(lambda: fitted("logistic").decide(costs={1: 3}, priors={1: 0.2}))
    summary = cache(lambda: fitted("logistic").summary(X, y))

    def on(name, method, *arguments):
        return {f"{method}, {name}": lambda: getattr(fitted(name), method)(X, *arguments)}

    found = {f"fit, {n}": lambda make=make: make().fit(X, y) for n, make in estimators.items()}
    for name in ("logistic", "additive", "LDA"):
        for method in ("predict", "predict_proba", "flags", "contributions", "reasons"):
            found |= on(name, method)
    found |= on("QDA", "predict_proba") | on("tuned Gaussian", "predict_proba")
    found |= on("logistic", "predict_log_proba") | on("logistic", "recalibrate", y)
    found |= on("LDA", "transform") | on("QDA", "score_samples") | on("LDA", "explain")
    found |= on("LDA", "leave_one_out", y) | on("LDA", "normality", y)
    return found | {
        "fit, weights": lambda: logistic().fit(X, y, weight),
        "fit, counts": lambda: logistic().fit(X, grade, trials=np.full(len(y), 3)),
        "fit, ordinal": lambda: om.OrdinalRegression().fit(X, grade),
        "fit, conditional": lambda: om.ConditionalLogisticRegression().fit(X, y, rows // 5),
        "logistic_path": lambda: om.logistic_path(X, y),
        "decision": lambda: rule().predict(X),
        "scorecard": lambda: fitted("additive").scorecard().score(X),
        "summary": lambda: fitted("logistic").summary(X, y).terms,
        "summary, clusters": lambda: fitted("logistic").summary(X, y, cluster=rows % 50).terms,
        "summary.tests": lambda: fitted("logistic").summary(X, y).tests(),
        "summary.effects": lambda: summary().effects(),
        "summary.table": lambda: summary().table(),
        "summary.diagnostics": lambda: summary().diagnostics(),
        "estimate_priors": lambda: om.estimate_priors(fitted("logistic"), X),
        "evaluate": lambda: om.evaluate(fitted("logistic"), X, y).to_dict(),
        "evaluate, segments": lambda: om.evaluate(rule(), X, y, by=rows % 7).segments,
        "validate, 10 resamples": lambda: om.validate(logistic(), X, y, resamples=10),
        "compare": lambda: om.compare(X, y),
        "screen": lambda: om.screen(X, y),
        "monitor": lambda: om.monitor(fitted("logistic"), X),
        "report": lambda: om.report(rule(), X, y, folder / "report.html"),
        "report, additive": lambda: om.report(fitted("additive"), X, y, folder / "report.html"),
        "save and load": lambda: (om.save(rule(), folder / "m.json"), om.load(folder / "m.json")),
        "to_sql": lambda: om.to_sql(rule(), table="t", dialect="duckdb"),
        "to_onnx": lambda: om.to_onnx(rule()),
    }


def commands(frame, y, folder):
    pl.from_pandas(frame.assign(outcome=y)).write_csv(folder / "labelled.csv")
    fit, model = "labelled.csv -t outcome", "model.json labelled.csv"
    lines = {
        "one read": "--version",
        "fit, logistic": f"fit {fit} -o model.json",
        "fit, additive": f"fit {fit} --model additive",
        "fit, LDA": f"fit {fit} --model lda",
        "fit, tuned Gaussian": f"fit {fit} --model gda",
        "predict, logistic": f"predict {model} -o scores.csv",
        "reasons, logistic": f"predict {model} --reasons 4 -o scores.csv",
        "evaluate": f"evaluate {model}",
        "validate, 10 resamples": f"validate {model} --resamples 10",
        "compare": f"compare {fit}",
        "screen": f"screen {fit}",
        "monitor": f"monitor {model}",
        "report": f"fit {fit} --report report.html",
        "to_sql": "export model.json --to sql --table t",
    }
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    return {
        k: partial(run, [sys.executable, "-m", "oddsmith", *v.split()]) for k, v in lines.items()
    }


def processor_time():
    """Of this process and its children. Other work on the machine changes it less."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def milliseconds(run, clock):
    """The best of three runs, or of two slow ones; NaN for an input that is refused."""
    times = []
    while len(times) < (2 if sum(times) > 0.5 else 3):
        start = clock()
        try:
            run()
        except om.OddsmithError:
            return np.nan
        times.append(clock() - start)
    return 1e3 * min(times)


def sweep(n_rows, folder, options):
    frame, y = real(options.table, n_rows) if options.table else simulated(n_rows)
    kinds = inputs(frame, folder).items()
    runs = {name: {"one read": read} | calls(given, y, folder) for name, (given, read) in kinds}
    if options.table:
        runs["command"] = commands(frame, y, folder)
    clock = processor_time if options.processor else time.perf_counter
    wanted = {name: runs[name] for name in options.inputs or runs}
    times = {
        name: {k: milliseconds(run, clock) for k, run in each.items() if options.only in k}
        for name, each in wanted.items()
    }
    return pd.DataFrame(times), frame.shape


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[300, 30_000, 300_000])
    parser.add_argument("--table", choices=list(tables.TABLES))
    parser.add_argument("--inputs", type=lambda names: names.split(","))
    parser.add_argument("--only", default="")
    parser.add_argument("--processor", action="store_true", help="count processor time")
    options, found = parser.parse_args(), []
    for size in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            times, (n_rows, n_columns) = sweep(size, Path(scratch), options)
        print(f"\n{n_rows:,} × {n_columns}, in ms\n{times.round(1).to_string(na_rep='')}")
        found.append(times)
    if len(found) > 1:
        print(f"\nGrowth\n{(found[-1] / found[-2]).round(1).to_string(na_rep='')}")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
