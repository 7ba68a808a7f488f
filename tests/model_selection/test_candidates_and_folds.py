"""The base rate as a yardstick, folds in time, and comparisons beyond memory."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from samples import simulated
from sklearn.metrics import log_loss

from oddsmith import (
    DataError,
    DataFile,
    LogisticRegression,
    LogisticRegressionCV,
    ParameterError,
    compare,
)
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs
from oddsmith.resampling.splits import make_splits

QUICK = ["base_rate", "logistic", "lda"]


def column(result, name="log_loss"):
    return dict(result.table.select("model", name).rows())


def dated(n_rows=1200):
    """Simulated rows, 20 a day, in no order. Three lack a label."""
    X, y = simulated(n_rows, 2)
    day = np.random.default_rng(0).permutation(n_rows) // 20
    table = pl.DataFrame(X, ["a", "b"]).with_columns(
        opened=pl.Series([date(2020, 1, 1) + timedelta(int(d)) for d in day]), y=y
    )
    return pl.concat([table.head(3).with_columns(y=pl.lit(None, table["y"].dtype)), table]), day


@pytest.fixture(params=["stream", "dask"])
def in_parts(request, tmp_path):
    def stored(table):
        if request.param == "dask":
            dd = pytest.importorskip("dask.dataframe")
            return dd.from_pandas(table.to_pandas(), npartitions=3)
        for number, part in enumerate(table.iter_slices(len(table) // 3 + 1)):
            part.write_csv(tmp_path / f"part{number}.csv")
        return DataFile(tmp_path / "part*.csv", stream=True)

    return stored


def test_the_base_rate_and_ridge_equal_refitting_in_each_fold():
    X, y = simulated(300, 4, 3)
    expected = {name: np.empty((300, 3)) for name in ("base_rate", "ridge")}
    for split in make_splits(training_data(Inputs(X, y), TermSettings()), 3):
        held = np.isin(np.arange(300), split.test.rows)
        expected["base_rate"][held] = np.bincount(y[~held]) / (~held).sum()
        tuned = LogisticRegressionCV().fit(X[~held], y[~held])
        expected["ridge"][held] = tuned.predict_proba(X[held])
    result = compare(X, y, models=list(expected), cv=3)
    assert column(result) == pytest.approx({k: log_loss(y, p) for k, p in expected.items()})


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
def test_a_model_that_loses_to_the_base_rate_is_called_that():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 25)), random.random(600) < 0.06
    alone = compare(X, y, models=["logistic", "qda"])
    assert "loses to the base rate" in alone.verdict
    assert "clearly" not in alone.verdict
    assert alone.table["loses_to_base_rate"].all()
    among = compare(X, y, models=QUICK)
    assert among.verdict.startswith("No model beats the base rate")
    assert among.simplest == "base_rate"


def test_under_priors_and_costs_the_base_rate_is_the_best_constant():
    X, y = simulated(400, 2)
    result = compare(X, y, models=QUICK, priors=[0.9, 0.1], costs={1: 3})
    assert column(result, "cost")["base_rate"] == pytest.approx(0.1 * 3)
    assert column(result)["base_rate"] == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1))


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_folds_in_time_train_on_the_past_alone():
    table, day = dated()
    usable, period, losses = table.drop_nulls().drop("opened"), day // 15, []
    for tested in (1, 2, 3):
        model = LogisticRegression().fit(usable.filter(period < tested), "y")
        rows = usable.filter(period == tested)
        losses.append(log_loss(rows["y"], model.predict_proba(rows)))
    by_name = compare(table, "y", models=QUICK, time="opened", cv=3)
    assert column(by_name)["logistic"] == pytest.approx(np.mean(losses))
    assert "earlier rows alone, by `opened`" in str(by_name)
    for time in (day, pl.Series(day), table["opened"][3:].to_pandas()):
        same = compare(usable.drop("y").to_numpy(), usable["y"], models=QUICK, time=time, cv=3)
        assert column(same) == pytest.approx(column(by_name))


def test_no_period_is_empty_when_one_time_holds_most_rows():
    X, y = simulated(400, 2)
    time = np.repeat([1, 2, 3, 4], [30, 310, 30, 30])
    assert compare(X, y, models=QUICK, time=time, cv=3).to_dict()["n_obs"] == 370


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"time": ["p", "q"] * 50}, DataError, "neither dates nor numbers"),
        ({"time": [1.0, 2.0] * 50}, DataError, "need 6 distinct times"),
        ({"time": np.r_[np.nan, 1:100]}, DataError, "missing in 1 row"),
        ({"time": np.arange(99)}, DataError, "time has 99 values"),
        ({"time": np.arange(100), "groups": np.arange(100)}, ParameterError, "either"),
    ],
)
def test_times_that_give_no_order_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        compare(*simulated(100, 2), models=QUICK, **options)


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_folds_in_time_are_the_same_in_parts(in_parts):
    table = dated()[0]
    options = {"models": QUICK, "time": "opened", "cv": 3, "priors": [0.7, 0.3], "costs": {1: 2}}
    whole, parted = compare(table, "y", **options), compare(in_parts(table), "y", **options)
    for name in ("cost", "log_loss", "auc", "difference", "std_error"):
        assert column(parted, name) == pytest.approx(column(whole, name), rel=1e-6)


def test_binned_losses_give_the_errors_of_rows(in_parts):
    X, y = simulated(12_000, 2)
    table = pl.DataFrame(X).with_columns(y=y)
    whole, parted = (compare(t, "y", models=QUICK[:2], cv=3) for t in (table, in_parts(table)))
    assert column(parted) == pytest.approx(column(whole), rel=0.002)
    assert column(parted, "std_error") == pytest.approx(column(whole, "std_error"), rel=0.05)


def test_groups_stay_whole_in_parts(in_parts):
    random = np.random.default_rng(0)
    group = random.permutation(600) % 12
    table = pl.DataFrame({"x": group * 1.0, "g": group, "y": group % 2})
    models = {"memory": LogisticRegression(C=100, categorical=["x"])}
    parted = compare(in_parts(table), "y", models=models, groups="g", cv=3)
    assert parted.n_groups == 12
    assert column(parted)["memory"] > 0.6  # It has seen no held-out group's level.
