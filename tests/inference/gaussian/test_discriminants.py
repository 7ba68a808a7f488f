import json

import numpy as np
import polars as pl
from gaussians import fitted, normal_classes
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris


def test_the_tables_of_iris():
    summary = fitted(*load_iris(return_X_y=True)).summary()
    assert summary.priors["rows"].to_list() == [50, 50, 50]
    assert_allclose(summary.means["0"], [5.006, 3.428, 1.462, 0.246])
    assert_allclose(summary.axes["share_of_trace"], [0.9912, 0.0088], atol=5e-5)
    assert summary.scaling.columns == ["term", "LD1", "LD2"]
    assert all(text in str(summary) for text in ("Linear discriminant", "150 rows", "0.9912"))
    assert json.loads(json.dumps(summary.to_dict()))["axes"][0]["axis"] == "LD1"


def test_log_odds_are_those_of_the_event():
    model = fitted(*normal_classes(60, 2, 2), event=0)
    summary = model.summary()
    assert_allclose(summary.log_odds["estimate"], -np.r_[model.intercept_, model.coef_[0]])
    assert "Log-odds of `0`" in str(summary)


def test_choices_are_stated():
    X, y = normal_classes(90, 3)
    X[y == 0, 1] = 0
    summary = fitted(X, y, covariance="per_class", shrinkage="auto", pooling=0.25).summary()
    assert all(text in str(summary) for text in ("OAS", "Pooling 0.25", "some class: `x1`"))
    assert summary.axes.is_empty() and "axes" not in str(summary)


def test_a_wide_model_prints_short():
    X, y = normal_classes(12, 500, 2)
    X[:, 321] += 100 * y
    summary = fitted(X, y).summary()
    assert len(summary.means) == 500 and "20 of 500 terms" in str(summary)
    shown = [table["term"].to_list()[:2] for _, table, _ in summary.tables if "term" in table]
    assert shown[0][0] == "x321" and shown[1] == ["(Intercept)", "x321"]


def test_names_stay_text():
    X, y = normal_classes(60, 2, 2)
    table = pl.DataFrame(X, schema=["<script>", "a|b\x1b[0m"])
    summary = fitted(table, np.array(["term", "<i>"])[y], event="<i>").summary()
    assert "<script>" not in summary._repr_html_() and "<i>" not in summary._repr_html_()
    assert "\x1b" not in str(summary) and r"a\|b" in summary.to_markdown()


def test_the_flag_is_named_in_the_detail():
    X, y = normal_classes(60, 2)
    model = fitted(X, y)
    details = model.flags([model.means_[0], [99, 0]])["detail"].to_list()
    assert details == ["", "outside range: x0; unlike every class"]
