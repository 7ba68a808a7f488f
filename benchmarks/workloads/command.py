"""The command as a whole process, against a pandas and scikit-learn script."""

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

_FIT = ("-m", "oddsmith", "fit", "data.csv", "-t", "y", "-o", "model.json")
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


_SCORING = """
import json, sys
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

table = pd.read_csv(sys.argv[1])
with open(sys.argv[2]) as file:
    coef = np.array(json.load(file)["model"]["fit"]["coef"])
model = LogisticRegression()
model.classes_, model.intercept_, model.coef_ = np.arange(2), coef[:, 0], coef[:, 1:]
p = model.predict_proba(table.drop(columns="y"))
"""
_PREDICT = """
scores = pd.DataFrame({"prediction": p.argmax(axis=1), "p_0": p[:, 0], "p_1": p[:, 1]})
scores.to_csv(sys.argv[3], index=False)
"""
_EVALUATE = """
for name in ("log_loss", "brier_score_loss", "roc_auc_score", "average_precision_score"):
    print(getattr(metrics, name)(table["y"], p[:, 1]))
"""


def _simulated(n_rows, n_columns):
    """Rows, and a folder that holds them as data.csv."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns)).round(6)
    y = generator.random(n_rows) < expit(X @ generator.normal(0, 0.3, n_columns) - 0.5)
    folder = TemporaryDirectory()
    pl.DataFrame(X).with_columns(y=y.astype(int)).write_csv(Path(folder.name, "data.csv"))
    return X, y, folder


def _python(folder, *arguments):
    subprocess.run([sys.executable, *arguments], cwd=folder.name, check=True, capture_output=True)


def _contest(n_rows, n_columns):
    X, y, folder = _simulated(n_rows, n_columns)

    def run(*arguments):
        _python(folder, *arguments)
        return json.loads(Path(folder.name, "model.json").read_bytes())

    def ours():
        return run(*_FIT)["model"]["fit"]["coef"][0]

    def loss(coef):
        return np.logaddexp(0, np.where(y, -1, 1) * (coef[0] + X @ coef[1:])).sum()

    script = partial(run, "-c", _SCRIPT, "data.csv", "model.json")
    peers = {f"pandas + {name}": partial(script, name) for name in ("lbfgs", "newton-cholesky")}
    return Contest(ours, peers, loss)


def _scoring_contest(command, ending, *options):
    run = partial(_python, _simulated(1_000_000, 20)[2])
    run(*_FIT)
    ours = partial(run, "-m", "oddsmith", command, "model.json", "data.csv", *options)
    script = partial(run, "-c", _SCORING + ending, "data.csv", "model.json", "scores.csv")
    return Contest(ours, {"pandas + scikit-learn": script})


@workload("command: fit, 2,000 × 20 CSV", goal=1.2)
def small():
    return _contest(2_000, 20)


@workload("command: fit, 1M × 20 CSV", goal=2)
def long():
    return _contest(1_000_000, 20)


@workload("command: predict, 1M × 20 CSV", goal=2)
def predict():
    return _scoring_contest("predict", _PREDICT, "-o", "scores.csv")


@workload("command: evaluate, 1M × 20 CSV", goal=2)
def evaluate():
    return _scoring_contest("evaluate", _EVALUATE)
