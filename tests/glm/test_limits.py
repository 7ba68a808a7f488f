"""Under separation, what has a finite limit is the fit to the rows that are not separated."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from awkward import separated_case, verdict
from numpy.testing import assert_allclose
from parted import heard
from reference import case_table, data_table, load_case
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import oddsmith
from oddsmith import DataFile, LogisticRegression

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

INFERRED = ["std_error", "z", "p_value", "low", "high"]


def clinics(n_rows=900, lone="z", n_sites=4, seed=0):
    """Simulated patients. The first 12 are at the site `lone`, and none of them is ill."""
    draw = np.random.default_rng(seed)
    x, site = draw.normal(size=n_rows), draw.integers(n_sites, size=n_rows)
    ill = draw.logistic(size=n_rows) < x + 0.3 * (site % 3) - 0.5
    names = np.array([f"s{at:02}" for at in site])
    names[:12], ill[:12] = lone, False
    return pl.DataFrame({"x": x, "site": names, "ill": ill})


def by_term(table):
    return {row["term"]: row for row in table.to_dicts()}


def assert_as_without(ours, theirs, names=("estimate", *INFERRED), rtol=1e-6):
    ours = by_term(ours)
    for term, row in by_term(theirs).items():
        assert_allclose([ours[term][n] for n in names], [row[n] for n in names], rtol, 1e-9)


@pytest.mark.parametrize("name", ["separation_birthwt_rare_levels", "separation_lending"])
def test_finite_limits_are_those_of_r(name):
    case = load_case(name)
    table, expected = case_table(case), case["expected"]
    summary = LogisticRegression().fit(table, case["target"]).summary(table)
    rows = by_term(summary.terms)
    for term, estimate in expected["finite_coef"].items():
        error = expected["finite_std_error"][term]
        assert rows[term]["estimate"] == pytest.approx(estimate, abs=1e-7 * error)
        assert rows[term]["std_error"] == pytest.approx(error, rel=1e-6)
    assert summary.fit["deviance"] == pytest.approx(expected["limit_deviance"], rel=1e-9)
    for term in expected["infinite_terms"]:
        assert [rows[term][name] for name in INFERRED] == [None] * 5


@pytest.mark.parametrize("name", ["separation_mtcars", "separation_birthwt_leak"])
def test_with_too_few_rows_left_nothing_has_an_interval(name):
    case = load_case(name)
    table = case_table(case)
    summary = LogisticRegression().fit(table, case["target"]).summary(table, interval="profile")
    assert "All slopes are shrunk" in " ".join(summary.notes)
    for found in (summary.terms, summary.effects(), summary.predict_interval(table)):
        assert found["low"].count() == found["high"].count() == 0
    assert summary.terms["p_value"].count() == summary.tests()["p_value"].count() == 0


def test_one_control_at_a_second_site_moves_no_other_odds_ratio():
    cells = data_table("datasets/esoph").unpivot(
        ["ncases", "ncontrols"], index=["agegp", "alcgp", "tobgp"]
    )
    rows = cells.select("agegp", "alcgp", "tobgp", case=pl.col("variable") == "ncases")
    rows = rows[np.repeat(np.arange(len(cells)), cells["value"])]
    table = rows.with_columns(site=pl.Series(["a"] * (len(rows) - 1) + ["b"]))
    ours, theirs = (LogisticRegression().fit(t, "case").summary(t) for t in (table, rows[:-1]))
    assert_as_without(ours.terms, theirs.terms)
    assert by_term(ours.terms)["agegp[35-44]"]["odds_ratio"] == pytest.approx(7.22, abs=0.05)


@pytest.mark.parametrize(
    "options", [{}, {"robust": True}, {"interval": "profile"}, {"cluster": np.arange(900) // 6}]
)
def test_every_kind_of_inference_is_that_of_the_other_rows(options):
    table = clinics()
    ours = LogisticRegression().fit(table, "ill").summary(table, **options)
    options = {name: v[12:] if name == "cluster" else v for name, v in options.items()}
    theirs = LogisticRegression().fit(table[12:], "ill").summary(table[12:], **options)
    assert_as_without(ours.terms, theirs.terms, rtol=1e-5)
    assert ours.tests()["p_value"].to_list() == [pytest.approx(theirs.tests()["p_value"][0]), None]
    bands = ours.predict_interval(table)
    assert bands["low"].is_null().to_list() == [True] * 12 + [False] * 888
    assert_allclose(bands[12:], theirs.predict_interval(table[12:]), rtol=1e-6)
    effects = ours.effects()
    assert effects["low"].is_null().to_list() == [False] * 4 + [True]
    assert_allclose(effects["std_error"][:4], theirs.effects()["std_error"], rtol=0.03)


def test_the_open_direction_has_the_posterior_mode():
    table = clinics()
    model = LogisticRegression().fit(table, "ill")
    pull = -model.predict_proba(table[:12])[:, 1].sum()
    assert pull == pytest.approx(model.coef_[0, -1] / 2.5**2, abs=1e-8)


def test_a_base_level_is_named_and_not_its_siblings():
    table = clinics(6000, "a", 60).with_columns(
        leak=((pl.int_range(6000) // 5 == 9) & pl.col("ill")) * 2.5
    )
    model, (message,) = heard(LogisticRegression().fit, table, "ill")
    assert message.startswith("`leak` and `site[a]` (the base level) separate the classes in some")
    assert "site[s" not in message
    assert len(model.separated_terms_) == 61
    rest = table[12:].filter(leak=0).drop("leak")
    theirs = LogisticRegression().fit(rest, "ill")
    assert_allclose(
        model.predict_proba(rest.with_columns(leak=0)), theirs.predict_proba(rest), 1e-7
    )
    summary = model.summary(table)
    assert summary.terms.drop_nulls("low")["term"].to_list() == ["x"]
    assert message.split(". ")[0] in " ".join(summary.notes)
    # It is shrunk about as it would be if another level were the base.
    other = LogisticRegression(formula="x + C(site, base='s00') + leak").fit(table, "ill")
    assert_allclose(model.predict_proba(table[:12]), other.predict_proba(table[:12]), atol=0.03)


def test_a_rare_base_level_is_nothing_to_shrink_toward():
    table = clinics()
    table[list(range(20, 28)), "site"] = "a"
    table[list(range(20, 27)), "ill"] = True
    table[27, "ill"] = False
    table[list(range(2, 12)), "site"] = "s00"
    rare, common = (
        LogisticRegression(formula=f"x + C(site, base='{base}')").fit(table, "ill")
        for base in ("a", "s01")
    )
    assert rare.separated_terms_ == common.separated_terms_ == ["site[z]"]
    assert_allclose(rare.predict_proba(table), common.predict_proba(table), atol=0.01)


def test_a_lone_base_level_beside_a_class_that_lies_apart():
    table = clinics(lone="a")
    y = np.where(table["x"] > 1.2, 2, table["ill"])
    model = LogisticRegression().fit(table.drop("ill"), y)
    assert (model.model_.fit.method, model.converged_) == ("limit", True)
    assert np.abs(model.coef_[:, 1:]).max() < 5


def test_an_ordinal_level_is_separated_only_at_an_end():
    table = clinics().with_columns(ill=pl.col("ill") * (1 + pl.int_range(900) % 2))
    ours, theirs = (
        oddsmith.OrdinalRegression().fit(t, "ill").summary(t) for t in (table, table[12:])
    )
    assert ours.model.fit.method == "limit"
    assert_as_without(ours.terms, theirs.terms)
    table[list(range(12)), "ill"] = 1
    assert oddsmith.OrdinalRegression().fit(table, "ill").separated_terms_ == []


def test_many_levels_are_grouped_by_column():
    table = clinics(3000).with_columns(
        pl.when(pl.int_range(3000) < 12)
        .then(pl.format("z{}", pl.int_range(3000)))
        .otherwise("site")
        .alias("site")
    )
    (message,) = heard(LogisticRegression().fit, table, "ill")[1]
    assert message.startswith("`site[z0]`, `site[z1]`, `site[z10]` and 9 more of `site` separate")


@pytest.mark.parametrize("missing", ["auto", "indicator"])
@pytest.mark.parametrize("n_gaps", [8, 90])
@pytest.mark.parametrize("column", ["site", "base", "flag"])
def test_gaps_neither_hide_a_separated_level_nor_share_the_blame(missing, n_gaps, column):
    table = clinics(lone="a" if column == "base" else "z")
    if column == "flag":
        table = table.with_columns(site=1.0 * (pl.col("site") == "z"))
    table[list(range(100, 100 + n_gaps)), "site"] = None
    model, messages = heard(LogisticRegression(missing=missing).fit, table, "ill")
    named = {"site": "`site[z]`", "base": "`site[a]` (the base level)", "flag": "`site`"}[column]
    assert messages[-1].startswith(f"{named} separates the classes")
    assert "site[missing]" not in model.separated_terms_
    assert model.converged_
    assert 1e-4 < model.predict_proba(table[:12])[:, 1].mean() < 0.1
    theirs = LogisticRegression(missing=missing).fit(table[12:], "ill").summary(table[12:])
    names = ("estimate", "std_error")  # Only nearly the same, as the fills learn from all rows.
    assert_as_without(model.summary(table).terms, theirs.terms[1:2], names, rtol=1e-2)


def test_a_class_that_lies_apart_leaves_the_others_their_fit():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression().fit(X, y)
    theirs = sm.Logit(y[50:] - 1, sm.add_constant(X[50:])).fit(disp=0)
    assert model.converged_
    assert_allclose(model.coef_[2] - model.coef_[1], theirs.params[1:], rtol=1e-6)
    assert (model.predict(X[:50]) == 0).all()
    ordered = pd.Series(pd.Categorical(y, [1, 2, 0], ordered=True))
    terms = LogisticRegression().fit(X, ordered).summary(X, ordered).terms
    assert_allclose(terms["std_error"], [*theirs.bse, *[np.nan] * 5], rtol=1e-5)


@pytest.mark.parametrize("lacking", range(3))
def test_a_level_is_separated_from_each_rival_on_its_own(lacking):
    table, draw = clinics(), np.random.default_rng(1)
    y = (np.outer(table["x"], [0, 0.5, 1]) + draw.gumbel(size=(900, 3))).argmax(axis=1)
    y[:12] = (lacking + 1 + np.arange(12) % 2) % 3
    X = table.drop("ill")
    model = LogisticRegression().fit(X, y)
    scores = model.decision_function(X)
    scores[:12, lacking] = -np.inf
    design = np.c_[np.ones(900), X["x"], X["site"].to_dummies().to_numpy()[:, 1:]]
    assert_allclose((np.eye(3)[y] - softmax(scores, axis=1)).T @ design, 0, atol=1e-6)
    terms = model.summary(X, y).terms
    open_classes = terms.filter(pl.col("low").is_null())["class"].to_list()
    assert open_classes == ([lacking] if lacking else [1, 2])
    assert_allclose(LogisticRegression().fit(design[:, 1:], y).coef_, model.coef_, atol=1e-6)


def test_frequencies_count_toward_the_rule_and_other_weights_do_not():
    table = clinics(40, n_sites=3)
    methods = [
        LogisticRegression(**options).fit(table, "ill", np.full(40, weight)).model_.fit.method
        for weight, options in [
            (1, {}),
            (9, {}),
            (9, {"weight_kind": "sampling"}),
            (1, {"class_weight": {True: 9, False: 9}}),
        ]
    ]
    assert methods == ["shrunk", "limit", "shrunk", "shrunk"]


def test_files_dask_offsets_and_solvers_give_the_same_fit(tmp_path):
    table = clinics().with_columns(shift=pl.col("x").sin())
    table.write_csv(tmp_path / "t.csv")
    model = LogisticRegression().fit(table, "ill", offset="shift")
    for rows in (
        DataFile(tmp_path / "t.csv", stream=True),
        dd.from_pandas(table.to_pandas(), npartitions=3),
    ):
        other = LogisticRegression().fit(rows, "ill", offset="shift")
        assert_allclose(other.coef_, model.coef_, atol=1e-7)
        assert_as_without(other.summary(rows).terms, model.summary(table).terms[:-1])
    for solver in ("gradient_ascent", "stochastic_ascent"):
        other = LogisticRegression(solver=solver).fit(table, "ill", offset="shift")
        assert other.converged_
        assert_allclose(other.coef_, model.coef_, atol=1e-6)
    oddsmith.save(model, tmp_path / "m.json")
    assert str(oddsmith.load(tmp_path / "m.json").summary(table)) == str(model.summary(table))


def test_long_data_keeps_its_limits():
    table = clinics(120_000)
    model, theirs = (LogisticRegression().fit(rows, "ill") for rows in (table, table[12:]))
    assert model.converged_
    assert_allclose(model.coef_[0, :-1], theirs.coef_[0], atol=4e-5)


def test_thin_levels_do_not_leave_the_fit_worse_than_chance():
    """Each unit has one row of each class, so its level points away from its held-out rows."""
    draw = np.random.default_rng(0)
    y = np.tile([0, 1, 2], 60)
    X = pl.DataFrame({"unit": np.arange(60).repeat(3), "x": y + draw.normal(size=180)})
    train = draw.random(180) < 0.75
    model, messages = heard(LogisticRegression(categorical="unit").fit, X.filter(train), y[train])
    assert "narrower" in messages[-1]
    assert log_loss(y[~train], model.predict_proba(X.filter(~train))) < np.log(3)
    assert model.summary(X.filter(train), y[train]).terms["low"].count() == 0


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 15, 20, 22, 48, 75])
def test_awkward_limits(seed):
    assert verdict(separated_case(seed)) == "right"
