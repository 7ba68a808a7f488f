"""One record's time, and the first answer of a new process with an empty cache of kernels."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import Contest, workload
from oddsmith import LogisticRegression

_FIRST = """
import pickle, sys
model, rows = pickle.loads(open(sys.argv[1], "rb").read())
model.predict_proba(rows)
"""


def _fitted():
    """Our model, a pipeline that reads the same columns, and a record."""
    birds = pd.read_csv(Path(__file__).parents[2] / "examples/penguins.csv").dropna()
    X, y = birds.drop(columns="sex"), birds["sex"]
    encoder = make_column_transformer(
        (OneHotEncoder(), ["species", "island"]), remainder=StandardScaler()
    )
    pipeline = make_pipeline(encoder, linear_model.LogisticRegression())
    return LogisticRegression().fit(X, y), pipeline.fit(X, y), X.iloc[0].to_dict()


@workload("Serving: one record of the penguins", goal=2)
def one_record():
    ours, pipeline, record = _fitted()
    return Contest(
        partial(ours.predict_proba, record),
        {"scikit-learn": lambda: pipeline.predict_proba(pd.DataFrame([record]))},
    )


def _first_answer(model, rows):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.pickle")).write_bytes(pickle.dumps((model, rows)))
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": folder}
        subprocess.run([sys.executable, "-c", _FIRST, path], env=empty_cache, check=True)


# Both sides mostly import scikit-learn, and ours imports Numba too.
@workload("Serving: a new process's first record, with an empty cache", goal=0.7)
def first_record():
    ours, pipeline, record = _fitted()
    return Contest(
        partial(_first_answer, ours, record),
        {"scikit-learn": partial(_first_answer, pipeline, pd.DataFrame([record]))},
    )
