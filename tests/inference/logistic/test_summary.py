"""What a summary accepts, and the laws that it keeps."""

import json
import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from inference_cases import design, numbers, trial
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from samples import simulated, two_normals
from scipy.special import expit

from oddsmith import LogisticRegression, load, save
from oddsmith.errors import DataError, DataWarning, ParameterError, SeparationWarning
from oddsmith.inference.logistic.estimates import Estimates, estimates
from oddsmith.inference.logistic.summarize import summarize
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import stack
from oddsmith.notices import collecting

TRIAL = trial().drop("grade")
KINDS = [{}, {"firth": True}, {"C": 0.1}, {"C": 0.1, "l1_ratio": 1.0}, {"class_weight": "balanced"}]


def summary_of(X, y, fit=(), options=None, **settings):
    return LogisticRegression(**settings).fit(X, y, *fit).summary(X, y, **(options or {}))


@pytest.mark.parametrize("settings", KINDS)
def test_rows_may_come_in_any_order_to_a_loaded_model(settings, tmp_path):
    model = LogisticRegression(**settings).fit(TRIAL, "cured")
    save(model, tmp_path / "model.json")
    again = load(tmp_path / "model.json").summary(TRIAL.reverse()[:, ::-1])
    assert_frame_equal(again.terms, model.summary(TRIAL).terms, rel_tol=1e-7)


@pytest.mark.parametrize("settings", KINDS)
@pytest.mark.parametrize(
    "other",
    [
        TRIAL.head(399),
        trial(seed=1),
        TRIAL.with_columns(pl.col("cured").reverse()),
        TRIAL.with_columns(pl.col("age").reverse()),
        TRIAL.with_columns(pl.col("age") * 12),
        TRIAL.with_columns(pl.col("age") + 20 * (pl.int_range(400) == 7)),
    ],
)
def test_other_rows_are_refused(settings, other):
    model = LogisticRegression(**settings).fit(TRIAL, "cured")
    with pytest.raises(DataError, match="not the rows that the model was fitted on"):
        model.summary(other)
    assert not model.model_.is_fitted_on(model.model_.labelled(Inputs(other), as_fitted=True))


def test_other_weights_are_refused():
    X, y = two_normals()
    weights = np.arange(1000) % 3 + 1.0
    model, swapped = LogisticRegression().fit(X, y, weights), weights.copy()
    swapped[y] = weights[y][::-1]
    for other in (None, swapped):
        with pytest.raises(DataError, match="same weights"):
            model.summary(X, y, sample_weight=other)


def test_a_changed_column_whose_estimate_is_zero_is_refused():
    X, y = two_normals()
    X, y = np.column_stack([np.tile(X, (2, 1)), np.repeat([0, 1], 1000)]), np.tile(y, 2)
    model = LogisticRegression().fit(X, y)
    X[:, 2] = y
    with pytest.raises(DataError, match="other estimates"):
        model.summary(X, y)


@pytest.mark.parametrize("settings", [*KINDS, {"tol": 0.5}, {"solver": "gradient_ascent"}])
def test_long_data_is_recognised(settings):
    assert summary_of(*simulated(60_000, 6), **settings).fit["n_obs"] == 60_000


@pytest.mark.parametrize("options", [{}, {"interval": "profile"}, {"robust": True}])
@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1.7e9), (1e-6, 0), (3, 2015)])
def test_units_change_no_test(options, firth, scale, shift):
    X, y = two_normals()
    plain = summary_of(X, y, options=options, firth=firth).terms
    moved = summary_of(X * [scale, 1] + [shift, 0], y, options=options, firth=firth).terms
    assert_allclose(moved["p_value"][1:], plain["p_value"][1:], rtol=1e-5)
    ends = ["std_error", "low", "high"]
    assert_allclose(moved[1, ends].to_numpy() * scale, plain[1, ends].to_numpy(), rtol=1e-7)


def test_the_known_standard_errors():
    errors = summary_of(*two_normals()).terms["std_error"]
    assert_allclose(errors, [0.08023906, 0.10613171, 0.09080015], atol=1e-8)


@pytest.mark.parametrize("settings", [{}, {"firth": True}])
def test_the_first_class_as_event_flips_the_signs(settings):
    second = summary_of(TRIAL, "cured", **settings)
    first = summary_of(TRIAL, "cured", event="no", **settings)
    assert_allclose(
        first.terms["estimate", "z", "low"], -numbers(second.terms["estimate", "z", "high"])
    )
    assert_allclose(first.terms["p_value"], second.terms["p_value"])
    assert_allclose(first.effects()["high"], -second.effects()["low"])
    assert_allclose(
        first.predict_interval(TRIAL)["low"], 1 - second.predict_interval(TRIAL)["high"]
    )
    residuals = [summary.diagnostics()["pearson_residual"] for summary in (first, second)]
    assert_allclose(residuals[0], -residuals[1])
    assert "Event: `no`" in str(first)


@pytest.mark.parametrize("target", ["cured", "grade"])
@pytest.mark.parametrize(
    "options", [{"interval": "profile"}, {"robust": True}, {"cluster": "ward"}]
)
def test_a_weight_is_a_repeated_row(target, options):
    counts = np.arange(400) % 3
    table = trial().with_columns(n=counts, ward=np.arange(400) % 60)
    features = ["age", "treated", "site", target]
    repeated = table[np.arange(400).repeat(counts)]
    counted = LogisticRegression(weight_kind="frequency").fit(table[[*features, "n"]], target, "n")
    one = counted.summary(table, **options)
    other = LogisticRegression().fit(repeated[features], target).summary(repeated, **options)
    assert one.fit == pytest.approx(other.fit)
    for part in ("tests", "effects", "vif"):
        assert_frame_equal(getattr(one, part)(), getattr(other, part)())
    assert_frame_equal(one.terms, other.terms)
    each = one.diagnostics()[np.arange(400).repeat(counts)]
    assert_frame_equal(each.drop("row"), other.diagnostics().drop("row"))


class ShippedRows:
    """Uneven blocks, one of them empty, to which every function travels by pickle."""

    def __init__(self, rows):
        whole = stack(rows.blocks)
        self.n_rows = whole.n_rows
        self._blocks = [whole.cut(*ends) for ends in [(0, 7), (7, 7), (7, 150), (150, self.n_rows)]]

    def map(self, function):
        return map(pickle.loads(pickle.dumps(function)), self._blocks)

    def sum(self, statistic):
        first, *others = self.map(statistic)
        return sum(others, first)


@pytest.mark.parametrize(
    ("target", "firth", "cluster"),
    [("cured", True, None), ("cured", False, "ward"), ("grade", False, "ward")],
)
def test_any_blocking_gives_the_same_summary(target, firth, cluster):
    table = trial().with_columns(ward=np.arange(400) % 37)
    model = LogisticRegression(firth=firth).fit(table["age", "treated", "site", target], target)
    given = Inputs(table, group=cluster)
    data = model.model_.labelled(given, as_fitted=True)
    whole = summarize(model.model_, given)
    split = summarize(model.model_, given, data=replace(data, rows=ShippedRows(data.rows)))
    assert_frame_equal(split.terms, whole.terms)
    for part in ("tests", "effects", "vif", "diagnostics"):
        assert_frame_equal(getattr(split, part)(), getattr(whole, part)())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("offset", [None, np.linspace(-1, 2, 1000)])
def test_the_null_model_keeps_the_intercept_and_the_offset(intercept, offset):
    X, y = two_normals()
    summary = summary_of(X, y, (None, offset), {"offset": offset}, fit_intercept=intercept)
    family, constant = sm.families.Binomial(), np.ones((1000, int(intercept)))
    full = sm.GLM(y, np.hstack([constant, X]), family, offset=offset).fit(tol=1e-12)
    null = family.deviance(y, expit(np.zeros(1000) if offset is None else offset))
    if intercept:
        null = sm.GLM(y, constant, family, offset=offset).fit().deviance
    assert_allclose(summary.terms["std_error"], full.bse, rtol=1e-6)
    assert_allclose([summary.fit["null_deviance"], summary.fit["aic"]], [null, full.aic])


def test_sandwiches_for_more_classes():
    table, ward = trial().drop("cured"), np.arange(400) % 40
    model, peer = (
        LogisticRegression().fit(table, "grade"),
        sm.MNLogit(table["grade"].to_numpy(), design(table)),
    )
    found = peer.fit(disp=0, tol=1e-12)
    scores, bread = peer.score_obs(found.params.ravel("F")), found.cov_params()
    totals = np.eye(40)[ward].T @ scores * np.sqrt(40 / 39)
    for options, rows in [({"robust": True}, scores), ({"cluster": ward}, totals)]:
        expected = np.linalg.norm(rows @ bread, axis=0)
        assert_allclose(model.summary(table, **options).terms["std_error"], expected, rtol=1e-7)


def test_class_weights_get_sandwich_errors():
    X, y = two_normals()
    summary = summary_of(X, y, class_weight={True: 5})
    A, weight = sm.add_constant(X), np.where(y, 5.0, 1.0)
    p = expit(A @ summary.terms["estimate"].to_numpy())
    influence = (A.T * weight * (y - p)).T @ np.linalg.inv(A.T * weight * p * (1 - p) @ A)
    assert_allclose(summary.terms["std_error"], np.linalg.norm(influence, axis=0))
    assert summary.fit["n_obs"] == 1000
    assert np.isnan(summary.fit["aic"])
    assert "Class weights" in str(summary)


def test_an_aliased_term_has_an_empty_row():
    X, y = two_normals()
    with pytest.warns(DataWarning):
        summary = summary_of(np.column_stack([X, X.sum(1)]), y, options={"interval": "profile"})
    plain = summary_of(X, y, options={"interval": "profile"})
    assert_frame_equal(summary.terms.head(3), plain.terms)
    assert summary.terms.row(3) == ("x2", *[None] * 9)
    assert summary.fit == pytest.approx(plain.fit)
    for table in (summary.tests()["p_value"], summary.effects()["estimate"], summary.vif()["vif"]):
        assert table.is_null().to_list() == [False, False, True]


def test_a_penalty_gives_estimates_alone():
    summary = summary_of(TRIAL, "cured", C=0.1)
    filled = [column.name for column in summary.terms if column.count()]
    assert filled == ["term", "estimate", "odds_ratio"]
    assert "no standard errors or" in " ".join(summary.notes)
    assert summary.effects()["estimate", "p_value"].count().row(0) == (4, 0)
    with pytest.raises(ParameterError, match="penalty"):
        summary.tests()


def test_a_shrunk_fit_tests_no_separated_term():
    X, y = two_normals()
    X = np.column_stack([X, np.isin(np.arange(1000), np.flatnonzero(y)[:12])])
    with pytest.warns(SeparationWarning):
        summary = summary_of(X, y)
    left = X[:, 2] == 0
    theirs = sm.Logit(y[left], sm.add_constant(X[left, :2])).fit(disp=0)
    assert_allclose(summary.terms["std_error"], [*theirs.bse, np.nan])
    for table in (summary.terms[1:], summary.tests(), summary.effects()):
        assert table["p_value"].is_null().to_list() == [False, False, True]
    assert summary.terms["p_value"][0] < 1e-5
    assert "shrunk" in summary.title


def test_a_sandwich_gives_a_separated_term_no_error():
    X, y = two_normals()
    X = np.column_stack([X, np.isin(np.arange(1000), np.flatnonzero(y)[:12])])
    with pytest.warns(SeparationWarning):
        summary = LogisticRegression().fit(X, y).summary(X, y, robust=True)
    for name in ("std_error", "low", "odds_ratio_high"):
        assert summary.terms[name].is_null().to_list() == [False, False, False, True]
    assert "posterior" not in str(summary)


def test_a_separated_base_level_leaves_the_intercept_untested():
    cured = pl.when(pl.col("site") == "a").then(pl.lit("no")).otherwise("cured").alias("cured")
    with pytest.warns(SeparationWarning):
        terms = summary_of(TRIAL.with_columns(cured, pl.col("age") - 50), "cured").terms
    assert terms.filter(pl.col("p_value").is_not_null())["term"].to_list() == ["age", "treated"]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"level": 95}, ParameterError, "level"),
        ({"interval": "profil"}, ParameterError, "Did you mean `profile`"),
        ({"robust": "HC3"}, ParameterError, "robust"),
        ({"interval": "profile", "robust": True}, ParameterError, "Wald"),
        ({"cluster": np.zeros(400)}, DataError, "two clusters"),
        ({"cluster": "sit"}, DataError, "site"),
    ],
)
def test_bad_options(options, error, cause):
    with pytest.raises(error, match=cause):
        summary_of(TRIAL, "cured", options=options)


def test_partial_fit_has_no_summary():
    X, y = two_normals()
    with pytest.raises(ParameterError, match="partial_fit"):
        LogisticRegression(solver="stochastic_ascent").partial_fit(X, y).summary(X, y)


def test_the_printed_summary_says_how_to_read_it():
    table = TRIAL.with_columns(dollars=pl.col("age") * 1000, age=None).drop("age")
    table[0, "dollars"] = None
    with collecting():
        model = LogisticRegression(missing="drop").fit(table, "cured")
    summary = model.summary(table, level=0.9)
    text, estimate = " ".join(str(summary).split()), summary.terms["estimate"][-1]
    for words in ("Event: `yes`", "site = a", "399 rows", "Dropped 1 row with a gap", "90% low"):
        assert words in text
    assert summary.units == {"dollars": 1000}
    assert f"{np.exp(1000 * estimate):.3f}" in text
    assert summary.terms["odds_ratio"][-1] == pytest.approx(np.exp(estimate))
    assert summary.diagnostics()["row"].to_list() == list(range(1, 400))
    assert_frame_equal(estimates(model.model_), summary.terms["term", "estimate", "odds_ratio"])
    assert f"{np.exp(1000 * estimate):.3f}" in str(Estimates(model.model_))


def test_names_stay_text():
    name = "=<script>|\x1b[2J"
    summary = summary_of(TRIAL.rename({"site": name}), "cured")
    assert "\x1b" not in str(summary)
    assert "<script>" not in summary._repr_html_()
    assert "\\<script\\>\\|" in summary.to_markdown()
    written = pl.read_csv(summary.to_csv().encode())
    assert written["term"][-1] == f"'{name}[c]"
    assert_frame_equal(written.drop("term"), summary.terms.drop("term"), check_exact=True)
    assert (
        json.loads(json.dumps(summary.to_dict(), allow_nan=False))["terms"][-1]["term"]
        == f"{name}[c]"
    )
