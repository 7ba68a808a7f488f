"""The binary fit through each kind of input, with and without weights, and at each size."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from benchmarks.harness import Contest, workload
from benchmarks.peers import fits, loss, peers
from benchmarks.workloads.data import normal
from oddsmith import LogisticRegression

SOLVERS = ("lbfgs", "newton-cholesky")
CONTAINERS = {
    "C array": np.ascontiguousarray,
    "Fortran array": np.asfortranarray,
    "float32": np.float32,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
    "CSR": sparse.csr_array,
}


def through(container, weighted):
    X, y = normal(700_000, 33, correlation=0.3, seed=1)
    X = X.astype(np.float32).astype(float)
    if container == "CSR":
        X *= np.random.default_rng(1).random(X.shape) < 0.2
    weight = np.random.default_rng(2).integers(1, 5, len(y)).astype(float) if weighted else None
    given = CONTAINERS[container](X)
    rivals = {
        name: partial(fit, sample_weight=weight)
        for name, fit in peers(given, y, np.inf, SOLVERS).items()
        if name not in ("statsmodels", "glum")
    }
    return Contest(
        ours=lambda: LogisticRegression().fit(given, y, weight),
        peers=rivals,
        objective=partial(loss, X, y, np.inf, weight=weight),
        input_bytes=0 if container == "CSR" else X.nbytes // (2 if container == "float32" else 1),
    )


for name in CONTAINERS:
    for suffix in ("", ", weights"):
        workload(f"Input, 700k × 33: {name}{suffix}", goal=2)(partial(through, name, bool(suffix)))


@workload("Input, 700k × 33: Parquet path", goal=2)
def from_file():
    X, y = normal(700_000, 33, correlation=0.3, seed=1)
    folder = tempfile.TemporaryDirectory()
    pl.DataFrame(X).with_columns(y=y).write_parquet(Path(folder.name, "rows.parquet"))

    def read_and_fit(fit):
        table = pl.read_parquet(Path(folder.name, "rows.parquet"))
        return fit.func(table.drop("y").to_numpy(), table["y"].to_numpy())

    rivals = peers(X, y, np.inf, SOLVERS).items()
    return Contest(
        ours=lambda: LogisticRegression().fit(Path(folder.name, "rows.parquet"), "y"),
        peers={
            f"Polars and {name}": partial(read_and_fit, fit)
            for name, fit in rivals
            if name not in ("statsmodels", "glum")
        },
        objective=partial(loss, X, y, np.inf),
    )


def of_size(n_rows):
    contest = fits(*normal(n_rows, 12, correlation=0.3, seed=2), solvers=SOLVERS)
    if n_rows > 1_000_000:  # These two trail at a million rows already, and take minutes here.
        del contest.peers["glum"], contest.peers["statsmodels"]
    return contest


for power in range(2, 8):
    workload(f"Size: {10**power:,} × 12", goal=8 if power >= 6 else 2)(partial(of_size, 10**power))
