"""Ordinal and count models work with every tool. A conditional one is refused by name where it
has no meaning. Simulated data."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from studies import GRADES, MODELS, study

import oddsmith
from oddsmith import DataFile, LogisticRegression, OrdinalRegression, ParameterError

TABLE = study()
GAPS = study(gaps=0.15)
pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

_NO_ORDER = {"check_classifiers_classes": "Its classes are text with no order."}


@parametrize_with_checks([OrdinalRegression()], expected_failed_checks=lambda _: _NO_ORDER)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["ordinal", "counts"])
@pytest.mark.parametrize("route", ["stream", "dask"])
def test_rows_in_parts_give_the_same_summary(tmp_path, kind, route):
    table = GAPS.with_columns(events=(pl.col("events") / pl.col("cases")).fill_nan(None))
    table = table.sort(pl.col("events") % 1, "grade")  # Early parts hold no fraction.
    if route == "dask":
        parted = pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), 5)
    else:
        for number, part in enumerate(table.iter_slices(100)):
            part.write_csv(tmp_path / f"{number}.csv")
        parted = DataFile(tmp_path / "*.csv", stream=True)
    found, whole = (MODELS[kind](X).summary(X, robust=True) for X in (parted, table))
    assert_allclose(found.terms.drop("term"), whole.terms.drop("term"), rtol=1e-6)
    assert found.fit == pytest.approx(whole.fit)
    assert_allclose(found.diagnostics(), whole.diagnostics(), rtol=1e-5, atol=1e-8)


def test_streamed_folds_keep_a_row_of_counts_whole(tmp_path):
    TABLE.write_csv(tmp_path / "rows.csv")
    rows, options = DataFile(tmp_path / "rows.csv", stream=True), {"formula": "dose + site"}
    model = oddsmith.LogisticRegressionCV(Cs=3, **options).fit(rows, "events", trials="cases")
    refit = LogisticRegression(C=model.model_.fit.settings.C, standardize=True, **options)
    assert_allclose(model.coef_, refit.fit(TABLE, "events", trials="cases").coef_, rtol=1e-5)
    from oddsmith.design.dataset import training_data
    from oddsmith.io.inputs import Inputs
    from oddsmith.resampling.splits import make_splits

    data = training_data(Inputs(rows, "events", trials="cases"), model.model_.spec.terms)
    for split in make_splits(data, 3):
        chosen = split.trains_on(0, data.rows.n_rows)
        assert (chosen[::2] == chosen[1::2]).all()
        assert (split.trains_on(7, 50) == chosen[7:57]).all()


@pytest.mark.parametrize(("missing", "errors"), [("auto", "robust"), ("multiple", "cluster")])
def test_trials_that_share_a_gap_are_not_taken_as_independent(missing, errors):
    model = LogisticRegression(formula="dose + site", missing=missing)
    summary = model.fit(GAPS, "events", trials="cases").summary(GAPS)
    assert summary.errors == errors
    assert "share its gaps" in " ".join(summary.notes)


def test_evaluation_judges_each_grade_and_each_trial():
    ordinal, counts = MODELS["ordinal"](TABLE), MODELS["counts"](TABLE)
    expected = log_loss(TABLE["grade"], ordinal.predict_proba(TABLE))
    assert oddsmith.evaluate(ordinal, TABLE).metrics["log_loss"] == pytest.approx(expected)
    cells = np.c_[TABLE["cases"] - TABLE["events"], TABLE["events"]]
    expected = -(cells * counts.predict_log_proba(TABLE)).sum() / cells.sum()
    assert oddsmith.evaluate(counts, TABLE).metrics["log_loss"] == pytest.approx(expected)


def test_an_ordinal_model_beats_the_multinomial_on_ordered_classes():
    table = study(150).select("dose", "age", "site", "grade")
    models = {"ordinal": OrdinalRegression(GRADES), "multinomial": LogisticRegression()}
    assert oddsmith.compare(table, "grade", models=models).best == "ordinal"


def test_a_decision_moves_an_ordinal_model_to_other_priors():
    model, priors = MODELS["ordinal"](TABLE), np.array([0.1, 0.2, 0.3, 0.4])
    expected = model.predict_proba(TABLE) * priors / model.model_.counts.shares
    found = model.decide(priors=priors).predict_proba(TABLE)
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("kind", "text"), [("ordinal", "proportional odds"), ("counts", "trials")])
def test_the_report_speaks_of_the_design(tmp_path, kind, text):
    oddsmith.report(MODELS[kind](TABLE), TABLE, path=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert text in page
    assert "Cross-validation was not possible" not in page


def test_a_conditional_model_is_refused_where_a_row_needs_its_own_probability(tmp_path):
    model = MODELS["conditional"](TABLE)
    for call in (
        lambda: model.decide(costs={1: 2}),
        lambda: oddsmith.evaluate(model, TABLE),
        lambda: oddsmith.report(model, TABLE, path=tmp_path / "report.html"),
        lambda: oddsmith.to_sql(model, table="rows", dialect="duckdb"),
        lambda: oddsmith.to_onnx(model),
    ):
        with pytest.raises(ParameterError, match="A conditional model has no intercept"):
            call()
    TABLE.write_csv(tmp_path / "rows.csv")
    with pytest.raises(ParameterError, match="neither streams nor runs on Dask"):
        MODELS["conditional"](DataFile(tmp_path / "rows.csv", stream=True))


def test_the_likeliest_row_of_each_group_is_predicted():
    model = MODELS["conditional"](TABLE)
    scores = model.decision_function(TABLE).reshape(-1, 4)
    assert (model.predict(TABLE) == (scores == scores.max(axis=1)[:, None]).ravel()).all()
    pairs = model.predict_proba(TABLE, groups=np.arange(len(TABLE)) // 2)[::2, 1]
    assert_allclose(pairs, expit(scores.ravel()[::2] - scores.ravel()[1::2]))
