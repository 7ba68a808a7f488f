"""Joint tests, contrasts, curves, standardised risks and the table for a paper."""

import csv
import io
import re
from datetime import date

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from inference_cases import trial
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from reference import case_names, case_table, data_table, load_case
from scipy.special import logit

from oddsmith import LogisticRegression, plot
from oddsmith.errors import DataError, ParameterError
from oddsmith.estimators.designs import ConditionalLogisticRegression, OrdinalRegression
from oddsmith.notices import collecting

TRIAL = trial()
FORMULAS = [None, "age * treated + site", "ns(age, df=3) + treated * site"]


def summary_of(formula, target="cured", table=TRIAL, **options):
    features = None if formula else ["age", "treated", "site"]
    with collecting():
        model = LogisticRegression(formula=formula, features=features, **options).fit(table, target)
        return model, model.summary(table)


@pytest.mark.parametrize("name", case_names("contrasts"))
def test_against_r(name):
    case = load_case(name)
    table, expected, exposure = case_table(case), case["expected"], case["exposure"]
    _, summary = summary_of(case["formula"], case["target"], table)

    def check(row, wanted, estimate="estimate", error="std_error"):
        found = [row[estimate], row[error], row["low"], row["high"]]
        assert_allclose(found, np.hstack([*wanted.values()]), rtol=1e-6)

    contrast = summary.contrast(case["a"], case["b"])
    check(contrast, expected["odds_ratio"], "odds_ratio", "log_std_error")
    for row, wanted in zip(
        summary.risks(exposure).to_dicts(), expected["risk"].values(), strict=True
    ):
        check(row, wanted)
    for scale in ("difference", "ratio"):
        (row,) = summary.effects(scale=scale).filter(variable=exposure).to_dicts()
        check(row, expected[f"risk_{scale}"])
    tests = summary.tests().rows_by_key("variable", named=True, unique=True)
    for column, wanted in expected["lr_tests"].items():
        assert {key: tests[column][key] for key in wanted} == pytest.approx(wanted, rel=1e-6, abs=0)


@settings(max_examples=3)
@given(origin=st.floats(-100, 100), robust=st.booleans())
def test_centring_changes_no_test(origin, robust):
    table, found = data_table("survival/rotterdam")["death", "hormon", "age"], []
    for rows in (table, table.with_columns(pl.col("age") - origin)):
        model = LogisticRegression(formula="hormon * age").fit(rows, "death")
        found.append(model.summary(rows, robust=robust).tests())
    assert_frame_equal(*found)
    assert found[0]["variable", "df"].rows() == [("hormon", 2), ("age", 2), ("hormon:age", 1)]


def test_an_interaction_is_tested_with_those_that_hold_it():
    tests = summary_of("age * treated * site")[1].tests().filter(variable="age:treated")
    rows = TRIAL.with_columns(cured=(pl.col("cured") == "yes") * 1).to_pandas()
    full, without = (
        smf.logit(f"cured ~ {terms}", rows).fit(disp=0).llf
        for terms in ("age * treated * site", "(age + treated) * site")
    )
    assert tests["df", "statistic"].row(0) == pytest.approx((3, 2 * (full - without)))


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("target", "event"), [("cured", "yes"), ("cured", "no"), ("grade", 1)])
@pytest.mark.filterwarnings("ignore:These rows are unlike the training rows")
def test_risks_and_effects_are_means_of_changed_rows(formula, target, event):
    model, summary = summary_of(formula, target, event=event)
    shown = slice(None) if target == "grade" else [int(event == "yes")]

    def risk(rows, **values):
        changed = rows.with_columns(pl.lit(value).alias(name) for name, value in values.items())
        return model.predict_proba(changed).mean(axis=0)[shown]

    groups = [TRIAL.filter(site=site) for site in "abc"]
    expected = np.array(
        [[[risk(g, age=age, treated=t) for t in (0, 1)] for age in (40, 60)] for g in groups]
    )
    options = {"by": "site", "at": {"age": [40, 60]}}
    risks = summary.risks("treated", **options)
    assert_allclose(risks["estimate"], expected.ravel())
    assert risks["site", "age", "value"].row(-1) == ("c", 60, 1)
    for scale, compare in (("difference", np.subtract), ("ratio", np.divide)):
        effects = summary.effects(scale=scale, **options).filter(variable="treated")
        assert_allclose(effects["estimate"], compare(expected[:, :, 1], expected[:, :, 0]).ravel())
    rates = summary.effects(scale="ratio", at={"age": 55}).filter(variable="age")["estimate"]
    assert_allclose(rates, (risk(TRIAL, age=55.005) / risk(TRIAL, age=54.995)) ** 100, rtol=1e-6)


def test_a_saturated_model_gives_each_groups_share_with_its_binomial_error():
    summary = summary_of("treated * site", "grade")[1]
    risks = summary.risks("treated", by="site").filter(site="b", value=1)
    cell = TRIAL.filter(site="b", treated=1)["grade"].to_numpy()
    shares = np.bincount(cell) / len(cell)
    assert_allclose(risks["estimate"], shares, rtol=1e-6)
    assert_allclose(risks["std_error"], np.sqrt(shares * (1 - shares) / len(cell)), rtol=1e-6)


def test_groups_need_not_be_columns_of_the_model():
    model, summary = summary_of(None)
    risks = summary.risks("treated", [1], by="grade")
    rows = (TRIAL.filter(grade=grade).with_columns(treated=1) for grade in range(3))
    assert_allclose(risks["estimate"], [model.predict_proba(r)[:, 1].mean() for r in rows])
    assert risks["grade"].to_list() == ["0", "1", "2"]


@pytest.mark.parametrize("target", ["cured", "grade"])
@pytest.mark.parametrize("options", [{}, {"interval": "profile"}, {"cluster": np.arange(400) % 9}])
def test_a_contrast_of_one_term_is_its_row(target, options):
    summary = summary_of(None, target)[0].summary(TRIAL, **options)
    found = summary.contrast({"site": "c"}, {"site": "a"})
    rows = summary.terms.filter(term="site[c]")
    for own, row in zip(
        [found] if target == "cured" else found.values(), rows.to_dicts(), strict=True
    ):
        wanted = [
            row[key] for key in ("odds_ratio", "odds_ratio_low", "odds_ratio_high", "p_value")
        ]
        assert_allclose(
            [own[key] for key in ("odds_ratio", "low", "high", "p_value")], wanted, 1e-6
        )
    assert_allclose(np.sqrt(np.diag(summary.covariance)), summary.terms["std_error"])


def test_columns_left_out_of_a_contrast_are_typical():
    model, summary = summary_of("age * treated + site * treated")
    rows = pl.DataFrame(
        {"treated": [1, 0], "age": TRIAL["age"].mean(), "site": TRIAL["site"].mode()[0]}
    )
    first, second = logit(model.predict_proba(rows)[:, 1])
    found = summary.contrast({"treated": 1}, {"treated": 0})
    assert found["odds_ratio"] == pytest.approx(np.exp(first - second))


def test_a_cell_without_rows_has_no_odds_ratio():
    table = TRIAL.filter((pl.col("site") != "a") | (pl.col("treated") == 0))
    summary = summary_of("treated * site", table=table)[1]
    found = [summary.contrast({"treated": 1, "site": s}, {"treated": 0, "site": s}) for s in "abc"]
    assert np.isnan([each["odds_ratio"] for each in found]).tolist() == [True, False, False]
    assert np.isnan(summary.risks("treated")["estimate"].to_numpy()).tolist() == [False, True]


def test_dates_and_arrays():
    table = TRIAL.select("cured", day=(pl.col("age") * 400).cast(pl.Int32).cast(pl.Date))
    summary = summary_of("day", table=table)[1]
    found = summary.contrast({"day": date(2020, 1, 11)}, {"day": "2020-01-01"})
    assert found["log_odds_ratio"] == pytest.approx(10 * summary.terms["estimate"][1])
    X, y = TRIAL["age", "treated"].to_numpy(), TRIAL["cured"]
    array, frame = LogisticRegression().fit(X, y).summary(X, y), summary_of("age + treated")[1]
    assert (
        array.table(per={0: 10}).drop("variable").rows()
        == frame.table({"age": 10}).drop("variable").rows()
    )
    assert_allclose(array.risks(1)["low"], frame.risks("treated")["low"])


@pytest.mark.parametrize("target", ["cured", "grade"])
def test_a_curve_is_shown_the_same_in_any_basis(target):
    formulas = ["poly(age, 3) + site", "bs(age, df=3) + site", "age + I(age**2) + I(age**3) + site"]
    first, *others = summaries = [summary_of(formula, target)[1] for formula in formulas]
    for other in others:
        assert_frame_equal(other.curve("age"), first.curve("age"))
        assert other.table().rows() == first.table().rows()
    for summary in summaries:
        own = summary.terms.filter(pl.col("term").str.contains("age"))
        assert own["odds_ratio"].null_count() == len(own) == own["estimate"].count()
        labels = [label.get_text() for label in plot.odds_ratios(summary).get_yticklabels()]
        for text in (str(summary), summary.to_markdown(), str(summary.table()), str(labels)):
            assert not re.search(r"\[\d", text)
        assert "vs 49" in str(summary)
    line = plot.odds_curve(first, reference=45).lines[0]
    drawn = first.curve("age", line.get_xdata(), reference=45)
    assert_allclose(drawn["odds_ratio"][: len(line.get_xdata())], line.get_ydata())


def test_the_table_against_statsmodels():
    table = data_table("birthwt")["low", "age", "race", "smoke"]
    found = summary_of("age + race + smoke", "low", table)[1].table(per={"age": 10})

    def cell(formula, term, step=1):
        peer = smf.logit(f"low ~ {formula}", table.to_pandas()).fit(disp=0)
        ratios = np.exp(step * np.r_[peer.params[term], peer.conf_int().loc[term]])
        return "{:.2f} ({:.2f} to {:.2f})".format(*ratios)

    whole, white = "age + race + smoke", "race[T.white]"
    rows = found.drop("p", "joint p").rows()
    assert rows[0] == ("age", "per 10", "59 / 189", cell("age", "age", 10), cell(whole, "age", 10))
    assert rows[1] == ("race", "black", "11 / 26", "1 (reference)", "1 (reference)")
    assert rows[3] == ("race", "white", "23 / 96", cell("race", white), cell(whole, white))
    assert rows[5] == ("smoke", "1", "30 / 74", cell("smoke", "smoke"), cell(whole, "smoke"))
    for text in (str(found), found.to_markdown(), found.to_html(), found.to_csv()):
        assert cell(whole, white) in text


def test_the_table_counts_gaps_apart_and_keeps_text_as_text():
    table = TRIAL.with_columns(pl.col("site").replace({"b": "=1+1<b>|"}))
    table[list(range(30)), "site"] = None
    found = summary_of(None, table=table)[1].table()
    complete = summary_of("site", table=table[30:])[1].table()
    own = found.filter(variable="site")["level", "events / n", "crude OR (95% CI)"].rows()
    assert own[:3] == complete["level", "events / n", "adjusted OR (95% CI)"].rows()
    assert own[3] == ("(missing)", f"{(table[:30]['cured'] == 'yes').sum()} / 30", None)
    assert "'=1+1<b>|" in [row[1] for row in csv.reader(io.StringIO(found.to_csv()))]
    assert "<b>" not in found.to_html() + found.to_markdown()


def test_the_table_gives_an_interaction_by_subgroup():
    summary = summary_of("treated * site")[1]
    (cell,) = summary.table().filter(variable="treated", where="site = b")["adjusted OR (95% CI)"]
    alone = summary_of("treated", table=TRIAL.filter(site="b"))[1].table()
    assert cell == alone["crude OR (95% CI)"][1]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.contrast({"ag": 1}, {}), "Did you mean `age`"),
        (lambda s: s.contrast({"site": "d"}, {}), "no level `d`"),
        (lambda s: s.contrast({"age": "old"}, {}), "finite number"),
        (lambda s: s.contrast([1], {}), "maps columns"),
        (lambda s: s.contrast({"age": -1}, {}), "log"),
        (lambda s: s.effects(scale="odds"), "ratio"),
        (lambda s: s.effects(by="age"), "more than 100 values"),
        (lambda s: s.effects(by="sit"), "site"),
        (lambda s: s.risks("site", ["a"], at={"site": "a"}), "values"),
        (lambda s: s.table(per={"age": 10}), "not a straight line"),
        (lambda s: s.table(per={"site": 10}), "no units"),
        (lambda s: s.table(per={"treated": 0}), "other than 0"),
    ],
)
def test_mistakes(ask, message):
    with pytest.raises((ParameterError, DataError), match=message):
        ask(summary_of("log(age) + site + treated")[1])


def test_a_cut_number_is_treated_as_its_categories():
    bands = TRIAL.with_columns(
        age=pl.Series(np.digitize(TRIAL["age"], [45, 55], right=True)).cast(pl.String)
    )
    cut, named = (
        summary_of("cut(age, [45, 55]) * treated")[1],
        summary_of("age * treated", table=bands)[1],
    )
    assert cut.table()["level"][:3].to_list() == ["≤ 45", "(45, 55]", "> 55"]
    assert cut.table()[:, 3:].rows() == named.table()[:, 3:].rows()
    for ask in (lambda s: s.risks("age"), lambda s: s.effects("ratio")):
        assert_frame_equal(ask(cut)["estimate", "low"], ask(named)["estimate", "low"])


def test_an_ordinal_models_risks_follow_its_classes():
    table = TRIAL.with_columns(pl.col("grade").replace_strict({0: "low", 1: "mid", 2: "high"}))
    model = OrdinalRegression(order=["low", "mid", "high"], formula="age * treated").fit(
        table, "grade"
    )
    summary = model.summary(table)
    none, every = (model.predict_proba(table.with_columns(treated=t)).mean(axis=0) for t in (0, 1))
    risks, effects = (
        summary.risks("treated", [1]),
        summary.effects("ratio").filter(variable="treated"),
    )
    for found, wanted in ((risks, every), (effects, every / none)):
        expected = dict(zip(model.classes_, wanted, strict=True))
        assert dict(found["class", "estimate"].rows()) == pytest.approx(expected)
    top = logit(model.predict_proba(pl.DataFrame({"age": [70, 50], "treated": 1}))[:, 0])
    found = summary.contrast({"age": 70, "treated": 1}, {"age": 50, "treated": 1})
    assert found["log_odds_ratio"] == pytest.approx(top[0] - top[1])


def test_counts_give_the_table_and_risks_of_their_rows():
    rows = TRIAL.select("treated", "site", cured=pl.col("cured") == "yes")
    counts = rows.group_by("treated", "site").agg(pl.sum("cured"), n=pl.len())
    counted = LogisticRegression().fit(counts, "cured", trials="n").summary(counts)
    expanded = LogisticRegression().fit(rows, "cured").summary(rows)
    assert counted.table().rows() == expanded.table().rows()
    assert_frame_equal(counted.risks("site", by="treated"), expanded.risks("site", by="treated"))


def test_a_matched_studys_crude_ratio_is_conditional_too():
    table = data_table("datasets/infert")["case", "spontaneous", "induced", "stratum"].clone()
    table[list(range(100, 240, 9)), "induced"] = None

    def table_of(rows):
        with collecting():
            model = ConditionalLogisticRegression().fit(rows, "case", groups="stratum")
            return model.summary(rows).table().filter(variable="induced")

    alone = table_of(table.drop("spontaneous").drop_nulls())
    assert table_of(table)["crude OR (95% CI)"][0] == alone["adjusted OR (95% CI)"][0]
