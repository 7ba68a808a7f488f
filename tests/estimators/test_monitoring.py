"""`monitor`, the profile behind it, and the warning that scoring gives. All rows are simulated."""

import pickle
import runpy
import warnings
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import oddsmith
from oddsmith import DataError, DataFile, DataWarning, LogisticRegression, monitor
from oddsmith.models.gross_shifts import FEWEST_ROWS
from oddsmith.storage.records.model import ModelRecord

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")
NUMBERS = ["age", "income", "gain", "owner"]


def loans(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(20, 70, n_rows), rng.lognormal(10, 1, n_rows)
    return pl.DataFrame(
        {
            "age": age,
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, income),
            "region": rng.choice(["north", "south", "east"], n_rows, p=[0.6, 0.3, 0.1]),
            "gain": rng.lognormal(5, 1, n_rows) * (rng.random(n_rows) < 0.1),
            "owner": rng.integers(0, 2, n_rows),
            "bad": (rng.logistic(size=n_rows) > (age - 30) / 15).astype(int),
        }
    ).fill_nan(None)


def said(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **options)
    return [str(warning.message) for warning in caught if warning.category is DataWarning]


def assert_same(profile, other):
    for name in ("numbers", "scores"):
        for own, theirs in zip(getattr(profile, name), getattr(other, name), strict=True):
            np.testing.assert_allclose(own, theirs, rtol=1e-9)
    for own, theirs in zip(profile.levels, other.levels, strict=True):
        np.testing.assert_allclose(own, theirs)


@pytest.fixture(scope="module")
def model():
    return LogisticRegression().fit(loans(2000), "bad")


def test_the_table_agrees_with_plain_counts(model):
    then, now = loans(2000), loans(500, 1).with_columns(pl.col("age") + 10)
    now = now.with_columns(region=pl.Series(["north", "south", "east", "moon", None] * 100))
    found = monitor(model, now)
    rows = found.table.rows_by_key("column", named=True, unique=True)
    assert found.alerts == ["age", "region"]
    assert rows["age"]["outside_now"] == pytest.approx((now["age"] > 69).mean())
    assert rows["income"]["gaps_then"] == pytest.approx(then["income"].is_null().mean())
    assert rows["income"]["gaps_now"] == pytest.approx(now["income"].is_null().mean())
    assert (rows["region"]["unseen_now"], rows["region"]["gaps_now"]) == (0.2, 0.2)
    p, q = then["owner"].mean(), now["owner"].mean()
    assert rows["owner"]["psi"] == pytest.approx((q - p) * np.log(q * (1 - p) / (p * (1 - q))))
    assert found.score_psi > 0.2
    same = monitor(model, then)
    assert max(same.table["psi"].max(), same.score_psi) < 1e-9


@pytest.mark.parametrize("column", [*NUMBERS, "region"])
def test_a_gross_shift_is_named_once(model, column):
    changes = [pl.lit(None), *([pl.col(column) * 12] if column in NUMBERS else [])]
    for change in changes:
        rows = loans(600, 1).with_columns(change.alias(column))
        assert monitor(model, rows).alerts == [column]
        for score in (model.predict_proba, model.predict, model.decide(threshold=0.3).predict):
            (text,) = said(score, rows)
            assert f"may be wrong: `{column}` is" in text
        assert "unlike" not in "".join(said(model.predict, rows.head(FEWEST_ROWS - 1)))


def test_like_batches_are_quiet(model):
    rows, state = loans(30_000, 2), pickle.dumps(model)
    sizes = [1, 5, 20, 50, 200] * 20
    assert not any(monitor(model, rows.slice(200 * i, n)).alerts for i, n in enumerate(sizes))
    for like in (rows, rows.sort("age"), rows.filter(region="east", owner=1)):
        assert said(model.predict_proba, like) == []
    assert pickle.dumps(model) == state


def test_levels_that_a_small_training_set_missed_raise_no_alert():
    def rows(n_rows):
        codes = np.random.default_rng(n_rows).geometric(0.08, n_rows)
        return pl.DataFrame({"code": codes, "y": np.arange(n_rows) % 2})

    found = monitor(LogisticRegression(C=1, categorical="code").fit(rows(80), "y"), rows(5000))
    assert found.table["unseen_now"].item() > 0.05
    assert found.alerts == []


def test_a_recalibrated_model_is_judged_on_its_new_scores(model):
    rows = loans(1000, 1).with_columns(bad=pl.col("bad") | (pl.int_range(1000) % 2))
    assert monitor(model.recalibrate(rows, "bad"), loans(1000, 2)).score_psi < 0.05


def test_gaps_that_the_fit_dropped_raise_no_alert():
    model, rows = LogisticRegression(missing="drop").fit(loans(2000), "bad"), loans(1000, 1)
    assert monitor(model, rows).alerts == []
    assert monitor(model, rows.with_columns(income=None)).alerts == ["income"]


def test_a_weighted_fit_scores_its_own_rows_quietly():
    rows = loans(2000).with_columns(n=1 + 14 * (pl.col("age") > 55))
    model = LogisticRegression().fit(rows, "bad", "n")
    assert said(model.predict, rows) == monitor(model, rows).alerts == []
    assert "`income`" in said(model.predict, rows.with_columns(pl.col("income") * 12))[0]


def test_the_plot_marks_the_alerts(model):
    found = monitor(model, loans(500, 1).with_columns(pl.col("income") * 12))
    ax = oddsmith.plot.shifts(found, ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "income"
    assert ax.lines[1].get_xdata().tolist() == [found.table["psi"].max()]


def test_a_column_of_one_level_is_watched_by_its_gaps():
    rows = loans(500).with_columns(ticked=pl.when(owner=1).then(pl.lit("yes"))).drop("owner")
    model = LogisticRegression().fit(rows, "bad")
    assert monitor(model, rows).alerts == []
    assert monitor(model, rows.with_columns(ticked=None)).alerts == ["ticked"]
    assert oddsmith.screen(rows.with_columns(bad=pl.col("ticked").is_null()), "bad")[
        0, "gives_away"
    ]


def test_a_model_of_no_columns():
    model = LogisticRegression(formula="1").fit(loans(300), "bad")
    assert said(model.predict, loans(300)) == monitor(model, loans(300)).alerts == []


def test_few_false_alerts_and_no_gross_shift_missed():
    study = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/studies/monitoring.py"))
    found = study["study"](300, 9, repeats=1, batches=[200], like=30)
    assert found.select("rows", "alerts").rows() == [("like", 0), ("shifted", 1)]


def test_dates_move_on():
    days = pl.int_range(pl.len()).cast(pl.Date).alias("day")
    rows = loans(1200).drop("income").with_columns(days)
    model = LogisticRegression().fit(rows.head(600), "bad")
    assert said(model.predict, rows.tail(600)) == monitor(model, rows.tail(600)).alerts == []


@pytest.mark.parametrize("n_rows", [500, 9000])
def test_the_profile_depends_on_neither_order_nor_container(n_rows, tmp_path):
    rows = loans(n_rows).with_columns(pl.col("income").round(2))
    rows.write_csv(tmp_path / "loans.csv")
    on_dask = dd.from_pandas(rows.to_pandas(), npartitions=3)
    model = LogisticRegression().fit(rows, "bad")
    for other in (rows.sort("age"), DataFile(tmp_path / "loans.csv", stream=True), on_dask):
        assert_same(model.model_.profile, LogisticRegression().fit(other, "bad").model_.profile)
        assert np.allclose(monitor(model, other).table["psi"], monitor(model, rows).table["psi"])
    assert monitor(model, rows).table["psi"].max() < 0.02
    assert said(lambda: model.predict_proba(on_dask.assign(age=900)).compute()) == []


def test_rows_that_repeat_are_all_counted():
    rows = loans(9000).select("owner", "region", "bad")
    assert monitor(LogisticRegression().fit(rows, "bad"), rows).table["psi"].max() < 1e-9


def test_a_weight_of_two_is_a_repeated_row():
    rows = loans(400).with_columns(n=pl.col("owner") * 2)
    weighted = LogisticRegression(exclude="owner").fit(rows, "bad", "n")
    twice = pl.concat([rows.filter(owner=1).drop("n", "owner")] * 2)
    assert_same(weighted.model_.profile, LogisticRegression().fit(twice, "bad").model_.profile)
    assert monitor(weighted, rows).table["psi"].max() < 1e-9


@pytest.mark.parametrize("formula", [None, "log(age) + region"])
def test_batches_add_up(formula):
    rows, model = loans(900).drop("income"), oddsmith.GaussianDiscriminantAnalysis(formula=formula)
    for batch in rows.iter_slices(300):
        model.partial_fit(batch, "bad")
    assert monitor(model, rows).table["psi"].max() < 1e-9
    assert monitor(model, rows.with_columns(pl.col("age") * 12)).alerts == ["age"]


@pytest.mark.parametrize(
    ("estimator", "target", "options"),
    [
        (LogisticRegression(formula="log(age) * region + income"), "bad", {}),
        (LogisticRegression(), "bad", {"offset": "owner"}),
        (LogisticRegression(), "bad", {"trials": "three"}),
        (LogisticRegression(), "region", {}),
        (oddsmith.GaussianDiscriminantAnalysis(), "region", {}),
        (oddsmith.AdditiveLogisticRegression(interactions=0), "bad", {}),
        (oddsmith.OrdinalRegression(order=["east", "north", "south"]), "region", {}),
        (oddsmith.ConditionalLogisticRegression(), "bad", {"groups": "set"}),
    ],
)
def test_every_model_is_watched_from_its_file(estimator, target, options, tmp_path):
    extra = {"three": pl.lit(3), "set": pl.int_range(pl.len()) // 4}
    rows = loans(400).with_columns(**{k: v for k, v in extra.items() if k in options.values()})
    oddsmith.save(estimator.fit(rows, target, **options), tmp_path / "model.json")
    model, shifted = oddsmith.load(tmp_path / "model.json"), rows.with_columns(pl.col("age") * 12)
    assert (monitor(model, rows).alerts, monitor(model, shifted).alerts) == ([], ["age"])
    assert monitor(model, rows).score_psi < 0.01 < monitor(model, shifted).score_psi
    (text,) = said(model.predict_proba, shifted)
    assert "`age` is outside" in text


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 3), (300, 60)])
def test_arrays(container, shape):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, *shape))
    model = LogisticRegression(C=1).fit(container(X), rng.integers(0, 2, len(X)))
    assert said(model.predict, container(new)) == monitor(model, container(new)).alerts == []
    new[:, 1] *= 12
    assert monitor(model, container(new)).alerts == ["x1"]
    (text,) = said(model.predict, container(new))
    assert "`x1`" in text
    with pytest.raises(DataError, match="no rows"):
        monitor(model, new[:0])
    with pytest.raises(DataError, match="NaN"):
        monitor(model, new * np.nan)


def test_a_model_without_a_profile_is_monitored_on_what_it_holds():
    model = LogisticRegression().fit(loans(2000), "bad")
    model._model = replace(model.model_, profile=None)
    rows = loans(500, 1)
    assert monitor(model, rows).alerts == []
    rows = rows.with_columns(pl.col("age") * 12, income=None, region=pl.lit("east"))
    assert monitor(model, rows).alerts == ["age", "income", "region"]
    assert np.isnan(monitor(model, rows).score_psi)
    assert "`age`" in said(model.predict, rows)[0]


def test_the_profile_holds_no_value_of_a_row(model):
    edges = model.model_.profile.numbers.edges
    assert not np.isin(loans(2000)["income"].to_numpy(), edges).any()


def test_a_damaged_profile_is_refused(model):
    record = ModelRecord.of(model.model_).profile
    with pytest.raises(ValueError, match=r"profile\.numbers\.edges"):
        record.numbers.check("profile.numbers", 5)
    with pytest.raises(ValueError, match=r"profile\.scores\.edges"):
        record.check(model.model_.encoding.schema, 3)
