"""Sampling weights: which weights are taken as such, R's answers, coverage, and scale."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parted import heard
from polars.testing import assert_frame_equal
from reference import case_table, load_case
from scipy import sparse, stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression as Foreign

from oddsmith import (
    DataFile,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    compare,
    estimate_priors,
    evaluate,
    load,
    save,
)
from oddsmith.errors import DataError, ParameterError, SeparationWarning

scales = st.floats(-6, 6).map(lambda power: 10.0**power)
few = settings(max_examples=4)
same = partial(assert_frame_equal, rel_tol=1e-5, abs_tol=1e-8)


def survey(n_rows=300, seed=0):
    """Simulated rows, with whole weights in the thousands."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n_rows))
    group = random.choice(["a", "b", "c"], n_rows)
    y = random.logistic(size=n_rows) < x + (group == "b")
    weight = random.integers(500, 5000, n_rows) * (1.0 + y)
    return pl.DataFrame({"x": x, "z": z, "group": group, "y": y.astype(int), "w": weight})


def scaled(table, scale):
    return table.with_columns(pl.col("w") * scale)


@pytest.mark.parametrize(
    ("name", "fitted", "asked"),
    [
        ("survey_ces_weights", {}, {}),
        ("survey_ces_weights", {}, {"robust": True}),
        ("survey_nhis_integer", {"weight_kind": "sampling"}, {}),
        ("survey_nhis_integer", {}, {"robust": True}),
    ],
)
def test_errors_and_intervals_are_those_of_svyglm(name, fitted, asked):
    case = load_case(name)
    table = case_table(case)
    model = LogisticRegression(**fitted).fit(table, case["target"], case["weights"])
    summary, expected = model.summary(table, **asked), case["expected"]
    assert summary.to_dict()["df"] == expected["df"]
    assert set(summary.terms["term"]) == set(expected["coef"])
    for row in summary.terms.to_dicts():
        coef, error, ends = (expected[key][row["term"]] for key in ("coef", "std_error", "ci"))
        found = [row[key] for key in ("estimate", "std_error", "low", "high", "p_value")]
        p_value = 2 * stats.t.sf(abs(coef / error), expected["df"])
        np.testing.assert_allclose(found, [coef, error, *ends, p_value], rtol=1e-6)
    assert "weights are sampling weights" in " ".join(summary.notes)
    assert summary.fit["n_obs"] == len(table)
    assert np.isnan([summary.fit["aic"], summary.fit["bic"]]).all()


def informative_sample(random, n_rows):
    """Events, and rows with a high x, are drawn more often. The true line is −1 + x."""
    x = random.normal(size=12 * n_rows)
    y = random.random(len(x)) < expit(x - 1)
    chance = 0.05 * (1 + y) * np.where(x > 0, 1.5, 1.0)
    drawn = random.random(len(x)) < chance
    return x[drawn, None], y[drawn], 1 / chance[drawn]


def test_intervals_cover_under_informative_sampling():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        X, y, weight = informative_sample(random, 400)
        terms = LogisticRegression().fit(X, y, weight).summary(X, y, sample_weight=weight).terms
        covered.append((terms["low"].to_numpy() < [-1, 1]) & (terms["high"].to_numpy() > [-1, 1]))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


COUNTS = pl.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "w": [3000, 1000, 1500, 2500]})
LONG_COUNTS = pl.DataFrame(
    {"x": np.arange(400) // 2, "group": ["a", "a", "b", "b"] * 100, "y": [0, 1] * 200}
).with_columns(w=pl.Series(np.random.default_rng(0).integers(100, 900, 400)))
SMALL_WHOLE = survey().with_columns(pl.col("w") // 1000)


@pytest.mark.parametrize(
    ("table", "plain", "robust"),
    [
        (scaled(survey(), 1 / 7), "sampling", "sampling"),
        (scaled(COUNTS, 1 / 7), "sampling", "sampling"),
        (COUNTS, "frequency", "frequency"),
        (LONG_COUNTS, "frequency", "frequency"),
        (pl.concat([COUNTS, COUNTS[:1]]), "frequency", "sampling"),
        (SMALL_WHOLE, "frequency", "sampling"),
        (survey(60), "frequency", "sampling"),
        (survey().with_columns(w=1), "frequency", "frequency"),
    ],
)
def test_what_auto_takes(table, plain, robust):
    model = LogisticRegression().fit(table, "y", "w")
    assert model.summary(table).weight_kind == plain
    assert model.summary(table, robust=True).weight_kind == robust


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_table_of_counts_is_known_in_any_container(container):
    X = container(np.c_[LONG_COUNTS["x"] / 3, LONG_COUNTS["group"] == "b"])
    y, weight = LONG_COUNTS["y"], LONG_COUNTS["w"]
    summary = LogisticRegression().fit(X, y, weight).summary(X, y, sample_weight=weight)
    assert summary.weight_kind == "frequency"


def test_one_chance_repeat_makes_no_table_of_counts():
    table = pl.concat([survey(), survey()[:1].with_columns(y=1 - pl.col("y"))])
    model = LogisticRegression().fit(table, "y", "w")
    assert model.summary(table, robust=True).weight_kind == "sampling"


def test_ambiguous_weights_fit_and_predict_but_intervals_ask():
    table = survey()
    model = LogisticRegression().fit(table, "y", "w")
    told = LogisticRegression(weight_kind="sampling").fit(table, "y", "w")
    np.testing.assert_allclose(model.predict_proba(table), told.predict_proba(table), atol=1e-9)
    assert model.score(table, "y", "w") > 0.5
    asks = [model.summary, partial(evaluate, model), partial(compare, y="y", sample_weight="w")]
    for ask in asks:
        with pytest.raises(DataError, match="weight_kind") as caught:
            ask(table)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    same(model.summary(table, weight_kind="sampling").terms, told.summary(table).terms)
    assert model.summary(table, weight_kind="frequency").fit["n_obs"] == table["w"].sum()
    assert LogisticRegression(C=1).fit(table, "y", "w").summary(table).errors is None


def test_mistakes_are_refused():
    table = scaled(survey(), 1 / 7)
    with pytest.raises(ParameterError, match="sampling"):
        LogisticRegression(weight_kind="samplng").fit(table, "y", "w")
    firth = LogisticRegression(firth=True).fit(table, "y", "w")
    with pytest.raises(ParameterError, match="weight_kind cannot"):
        evaluate(firth, table, weight_kind="survey")
    with pytest.raises(ParameterError, match="Wald"):
        firth.summary(table, interval="profile")
    with pytest.raises(ParameterError, match="fit again"):
        firth.summary(table, weight_kind="frequency")


@pytest.mark.parametrize(
    "options",
    [{}, {"firth": True}, {"class_weight": "balanced"}, {"formula": "bs(x, df=4) + z + group"}],
)
@few
@given(scale=scales)
def test_scale_changes_no_summary(options, scale):
    found = []
    for table in (survey(), scaled(survey(), scale)):
        model = LogisticRegression(weight_kind="sampling", **options).fit(table, "y", "w")
        found.append(summary := model.summary(table))
        found.append(model.summary(table, cluster=np.arange(300) // 5).terms)
    first, clustered, summary, scaled_clustered = found
    same(first.terms, summary.terms)
    same(clustered, scaled_clustered)
    assert dict(first.fit) == pytest.approx(dict(summary.fit), nan_ok=True)
    for name in ("tests", "effects", "diagnostics", "vif"):
        same(getattr(first, name)(), getattr(summary, name)())
    same(first.predict_interval(table[:5]), summary.predict_interval(table[:5]))


def test_a_test_of_one_term_agrees_with_its_row():
    summary = LogisticRegression(weight_kind="sampling").fit(survey(), "y", "w").summary(survey())
    assert summary.tests()["p_value"][1] == pytest.approx(summary.terms["p_value"][2])


@pytest.mark.parametrize("options", [{}, {"on_separation": "firth"}, {"firth": True}])
@few
@given(scale=scales)
def test_separation_is_free_of_scale_and_gets_no_interval(options, scale):
    base = survey().with_columns(y=pl.when(pl.col("group") == "c").then(0).otherwise("y"))
    terms = []
    for table in (base, scaled(base, scale)):
        model = LogisticRegression(weight_kind="sampling", **options)
        summary = heard(model.fit, table, "y", "w")[0].summary(table)
        terms.append(summary.terms)
    same(*terms)
    for found in (summary.terms, summary.effects()):
        assert found.filter(pl.col("low").is_null())["term"].to_list() == ["group[c]"]
    assert summary.tests()["p_value"].is_null().to_list() == [False, False, True]


def test_the_prior_takes_sampling_weights_at_a_mean_of_one():
    table = survey().with_columns(y=pl.col("x") > 0)
    with pytest.warns(SeparationWarning):
        sampled = LogisticRegression(weight_kind="sampling").fit(table, "y", "w")
    with pytest.warns(SeparationWarning):
        counted = LogisticRegression(weight_kind="frequency").fit(
            scaled(table, 1 / table["w"].mean()), "y", "w"
        )
    np.testing.assert_allclose(sampled.coef_, counted.coef_, rtol=1e-6)


def test_C_keeps_its_meaning():
    fits = [LogisticRegression(C=1e-5, weight_kind=kind) for kind in ("frequency", "sampling")]
    np.testing.assert_array_equal(*(model.fit(survey(), "y", "w").coef_ for model in fits))


@pytest.mark.parametrize(
    "make",
    [
        partial(LogisticRegressionCV, rule="1se", Cs=8),
        partial(LogisticRegressionCV, l1_ratios=[1.0], Cs=8),
        partial(GaussianDiscriminantAnalysis, shrinkage="auto", unbiased=True),
        partial(GaussianDiscriminantAnalysis, covariance="per_class", pooling="auto"),
    ],
)
@few
@given(scale=scales)
def test_scale_changes_no_automatic_choice(make, scale):
    """Most rows share their features, as if they were counts, and one has a gap."""
    table = survey().with_columns(pl.col("x", "z").round())
    table[0, "x"] = None
    first, second = (
        heard(make(weight_kind="sampling").fit, rows, "y", "w")[0]
        for rows in (table, scaled(table, scale))
    )
    assert first.terms_ == second.terms_
    np.testing.assert_allclose(*(m.predict_proba(table[1:]) for m in (first, second)), atol=1e-5)
    if hasattr(first, "cutoff_"):
        assert first.cutoff_ == pytest.approx(second.cutoff_)


def test_gaussian_batches_and_leaving_out_take_whole_rows():
    table = survey(60)
    make = partial(GaussianDiscriminantAnalysis, shrinkage="auto", weight_kind="sampling")
    whole = make().fit(table, "y", "w")
    batches = make().partial_fit(table[:30], "y", sample_weight="w")
    batches.partial_fit(table[30:], "y", sample_weight="w")
    np.testing.assert_allclose(batches.covariance_, whole.covariance_, rtol=1e-9)
    assert "sampling weights" in str(batches.summary())
    exact = make(shrinkage=None, priors=[0.5, 0.5])
    row = table["w"].arg_max()
    left_out = exact.fit(table, "y", "w").leave_one_out(table)[row]
    others = exact.fit(pl.concat([table[:row], table[row + 1 :]]), "y", "w")
    np.testing.assert_allclose(left_out, others.predict_proba(table[row])[0], rtol=1e-8)


@few
@given(scale=scales)
def test_scale_changes_no_evaluation_or_comparison(scale):
    tables = survey(), scaled(survey(), scale)
    model = LogisticRegression(weight_kind="sampling").fit(survey(seed=1), "y", "w")
    first, second = (evaluate(model, table) for table in tables)
    assert first.metrics == pytest.approx(second.metrics)
    assert first.n_obs == second.n_obs == 300
    same(first.calibration.drop("rows"), second.calibration.drop("rows"))
    same(first.by_class, second.by_class)
    assert not heard(estimate_priors, model, tables[1], sample_weight="w")[1]
    models = {"a": "logistic", "b": "qda", "c": GaussianDiscriminantAnalysis(shrinkage="auto")}
    options = {"sample_weight": "w", "weight_kind": "sampling", "models": models}
    same(*(compare(table, "y", **options).table for table in tables))


def test_equal_sampling_weights_are_no_weights():
    table = survey().with_columns(w=123.4)
    model = LogisticRegression().fit(survey(seed=1).drop("w"), "y")
    weighted, plain = evaluate(model, table, sample_weight="w"), evaluate(model, table)
    assert weighted.metrics == pytest.approx(plain.metrics)
    same(weighted.calibration.drop("rows"), plain.calibration.drop("rows"))
    same(compare(table, "y", sample_weight="w").table, compare(table.drop("w"), "y").table)


def test_the_auc_interval_agrees_with_the_jackknife():
    X, y, weight = informative_sample(np.random.default_rng(0), 400)
    metrics = evaluate(Foreign().fit(X, y), X, y, sample_weight=weight).metrics
    pairs = np.outer(weight * y, weight * ~y)
    wins = pairs * (X > X.T)
    lost, lost_pairs = (both.sum(axis=0) + both.sum(axis=1) for both in (wins, pairs))
    error = np.sqrt((len(y) - 1) * np.var((wins.sum() - lost) / (pairs.sum() - lost_pairs)))
    assert metrics["auc_high"] - metrics["auc"] == pytest.approx(1.96 * error, rel=0.02)


def test_the_kind_is_saved(tmp_path):
    model = LogisticRegression(weight_kind="sampling", firth=True).fit(survey(), "y", "w")
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.weight_kind == "sampling"
    same(loaded.summary(survey()).terms, model.summary(survey()).terms)


@pytest.mark.parametrize("place", ["stream", "dask"])
def test_rows_in_parts_give_the_same(place, tmp_path):
    def parted(table):
        if place == "dask":
            return dd.from_pandas(table.to_pandas(), npartitions=3)
        for index, part in enumerate(table.iter_slices(101)):
            part.write_parquet(tmp_path / f"{len(table)}-{index}.parquet")
        return DataFile(tmp_path / f"{len(table)}-*.parquet", stream=True)

    table = scaled(survey(), 1 / 7)
    rows, make = parted(table), partial(LogisticRegression, firth=True)
    model = make().fit(table, "y", "w")
    same(make().fit(rows, "y", "w").summary(rows).terms, model.summary(table).terms)
    assert evaluate(model, rows).metrics == pytest.approx(evaluate(model, table).metrics)
    gaussian = GaussianDiscriminantAnalysis(shrinkage="auto")
    shrinkages = [gaussian.fit(each, "y", "w").shrinkage_ for each in (rows, table)]
    assert shrinkages[0] == pytest.approx(shrinkages[1])
    counts = LogisticRegression().fit(LONG_COUNTS, "y", "w")
    assert counts.summary(parted(LONG_COUNTS), robust=True).weight_kind == "frequency"
    with pytest.raises(DataError, match="weight_kind"):
        LogisticRegression().fit(survey(250), "y", "w").summary(parted(survey(250)))
