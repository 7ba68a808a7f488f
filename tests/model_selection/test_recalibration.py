"""`recalibrate`, on simulated rows whose log-odds have since been halved and moved."""

import pickle
import sqlite3

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.special import expit

import oddsmith
from oddsmith import GaussianDiscriminantAnalysis, LogisticRegression, evaluate
from oddsmith.errors import DataError, ParameterError

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def rows(seed, slope=1.0, level=0.0, cuts=(0,), gaps=False):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 400))
    y = np.digitize(slope * (2 * a - b) + level + rng.logistic(size=400), cuts)
    table = pl.DataFrame({"a": a, "b": b, "y": y})
    return table.with_columns(pl.when(np.arange(400) % 5 > 0).then("a")) if gaps else table


@pytest.mark.parametrize("slope", [True, False])
def test_it_is_a_logistic_fit_on_the_log_odds(slope):
    model, new = LogisticRegression().fit(rows(0), "y"), rows(1, 0.5, -1)
    z, y, w = model.decision_function(new), new["y"].to_numpy(), np.arange(400) % 3
    columns, offset = (sm.add_constant(z), None) if slope else (np.ones(400), z)
    expected = sm.GLM(y, columns, sm.families.Binomial(), offset=offset, freq_weights=w).fit()
    moved = model.recalibrate(new, "y", slope=slope, sample_weight=w)
    assert moved.predict_proba(new)[:, 1] == pytest.approx(expected.fittedvalues)
    assert model.predict_proba(new)[:, 1] == pytest.approx(expit(z))


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (LogisticRegression(fit_intercept=False), {"gaps": True}),
        (LogisticRegression(), {"cuts": (-1, 1)}),
        (oddsmith.OrdinalRegression(), {"cuts": (-1, 0, 1)}),
        (oddsmith.AdditiveLogisticRegression(interactions=0), {}),
        (GaussianDiscriminantAnalysis(), {}),
        (GaussianDiscriminantAnalysis(covariance="per_class", dof=5), {"cuts": (-1, 1)}),
    ],
)
def test_the_copy_is_a_model_like_any_other(estimator, options, tmp_path):
    old, new = rows(0, **options), rows(1, 0.5, -1, **options)
    moved = (model := estimator.fit(old, "y")).recalibrate(new)
    p, judged = moved.predict_proba(new), evaluate(moved, new).metrics
    assert p.mean(axis=0) == pytest.approx(np.bincount(new["y"]) / 400)
    assert (
        judged["log_loss"] < evaluate(model.recalibrate(new, slope=False), new).metrics["log_loss"]
    )
    if p.shape[1] == 2:
        assert judged["calibration_slope"] == pytest.approx(1)
    oddsmith.save(moved, path := tmp_path / "model.json")
    for twin in (oddsmith.load(path), pickle.loads(pickle.dumps(moved))):
        assert np.array_equal(twin.predict_proba(new), p)
        text = str(twin.summary(*[old] * hasattr(twin, "separated_terms_")))
        assert "Recalibration on 400 rows" in text
        assert "std_error" not in text
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b)")
    database.executemany("insert into t values (?, ?)", new.drop("y").rows())
    scored = database.execute(oddsmith.to_sql(moved, table="t", dialect="sqlite"))
    at = [column[0] for column in scored.description].index("p_1")
    assert [line[at] for line in scored] == pytest.approx(p[:, 1])


def test_a_decision_keeps_its_rule():
    model, new = LogisticRegression().fit(rows(0), "y"), rows(1, 0.5, -1)
    options = {"costs": {1: 9}, "priors": {1: 0.1}}
    found, expected = (
        model.decide(**options).recalibrate(new),
        model.recalibrate(new).decide(**options),
    )
    assert found.predict_proba(new) == pytest.approx(expected.predict_proba(new))
    assert found.threshold_ == pytest.approx(0.1)


def test_an_offset_keeps_its_slope():
    old, new = (table.rename({"b": "o"}) for table in (rows(0), rows(1, 0.5, -1)))
    moved = LogisticRegression().fit(old, "y", offset="o").recalibrate(new)
    assert moved.coef_ == pytest.approx(LogisticRegression().fit(new, "y", offset="o").coef_)


def test_rows_that_give_no_slope_are_refused():
    model, new = LogisticRegression().fit(rows(0), "y"), rows(1)
    for labels, message in (
        (1 - new["y"], "backward"),
        (model.predict(new), "separates"),
        (0 * new["y"], "No row is `1`"),
    ):
        with pytest.raises(DataError, match=message):
            model.recalibrate(new, labels)
    matched = oddsmith.ConditionalLogisticRegression().fit(new, "y", groups=np.arange(400) // 4)
    with pytest.raises(ParameterError, match="conditional"):
        matched.recalibrate(new)
