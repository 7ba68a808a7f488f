"""`oddsmith fit` as a whole process, against a pandas and scikit-learn script."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.harness import Contest, workload

_SCRIPT = """
import json, sys
import pandas as pd
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
model = LogisticRegression(C=float("inf"), solver=sys.argv[3])
model.fit(table.drop(columns="y"), table["y"])
with open(sys.argv[2], "w") as file:
    json.dump([*model.intercept_, *model.coef_[0]], file)
"""


def _contest(n_rows, n_columns):
    """On simulated rows."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns)).round(6)
    y = generator.random(n_rows) < expit(X @ generator.normal(0, 0.3, n_columns) - 0.5)
    folder = TemporaryDirectory()
    data = Path(folder.name, "data.csv")
    pl.DataFrame(X).with_columns(y=y.astype(int)).write_csv(data)

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return json.loads(Path(folder.name, "model.json").read_bytes())

    def ours():
        saved = run("-m", "oddsmith", "fit", data, "-t", "y", "-o", data.with_name("model.json"))
        return saved["model"]["fit"]["coef"][0]

    def loss(coef):
        return np.logaddexp(0, np.where(y, -1, 1) * (coef[0] + X @ coef[1:])).sum()

    script = partial(run, "-c", _SCRIPT, data, data.with_name("model.json"))
    peers = {f"pandas + {name}": partial(script, name) for name in ("lbfgs", "newton-cholesky")}
    return Contest(ours, peers, loss)


@workload("command: fit, 2,000 × 20 CSV", goal=1.2)
def small():
    return _contest(2_000, 20)


@workload("command: fit, 1M × 20 CSV", goal=2)
def long():
    return _contest(1_000_000, 20)
