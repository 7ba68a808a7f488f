"""Ordinal, conditional and counted outcomes: R's answers, and the laws that tie them together."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

from oddsmith import LogisticRegression
from oddsmith.estimators.designs import ConditionalLogisticRegression, OrdinalRegression
from tests.reference import case_names, case_table, load_case


def assert_terms(summary, expected):
    rows = {row["term"]: row for row in summary.terms.to_dicts()}
    assert rows.keys() == expected["coef"].keys()
    for key, column in (("coef", "estimate"), ("std_error", "std_error")):
        found = [rows[term][column] for term in expected[key]]
        assert_allclose(found, list(expected[key].values()), rtol=1e-6, atol=1e-8)


def values(entry):
    return list(entry.values()) if isinstance(entry, dict) else entry


@pytest.mark.parametrize("name", case_names("ordinal"))
def test_ordinal_agrees_with_clm(name):
    case = load_case(name)
    table, expected, order = case_table(case), case["expected"], case["order"]
    model = OrdinalRegression(order).fit(table, case["target"], case.get("weights"))
    summary = model.summary(table)
    assert model.converged_
    assert (model.order_.tolist(), model.classes_.tolist()) == (order, sorted(order))
    assert_terms(summary, expected)
    assert_allclose(model.cutpoints_, values(expected["cutpoints"]), rtol=1e-6)
    assert_allclose(summary.cutpoints["std_error"], values(expected["cutpoint_std_error"]), 1e-6)
    assert_allclose(
        [summary.fit[k] for k in ("loglik", "n_obs")], [expected["loglik"], expected["n_obs"]]
    )
    found = model.predict_proba(table[expected["first"]["rows"]])
    columns = [sorted(order).index(label) for label in order]
    assert_allclose(found[:, columns], expected["first"]["probability"], rtol=1e-6)
    assert "proportional odds assumption" in str(summary).replace("\n ", "").replace("  ", " ")


@pytest.mark.parametrize("name", case_names("conditional"))
def test_conditional_agrees_with_clogit(name):
    case = load_case(name)
    table, expected = case_table(case).sample(fraction=1, shuffle=True, seed=0), case["expected"]
    model = ConditionalLogisticRegression().fit(table, case["target"], groups=case["groups"])
    summary = model.summary(table)
    assert model.converged_
    assert_terms(summary, expected)
    for key in ("loglik", "null_loglik", "n_groups"):
        assert summary.fit[key] == pytest.approx(expected[key], rel=1e-9)
    idle = expected["groups_without_events"] + expected["groups_with_only_events"]
    assert any(f"no contrast in {idle} group" in note for note in summary.notes) == bool(idle)
    totals = table.select(g=case["groups"], p=model.predict_proba(table)[:, 1]).group_by("g").sum()
    assert_allclose(totals["p"], 1)


@pytest.mark.parametrize("name", case_names("counts"))
@pytest.mark.parametrize("form", ["counts", "proportions", "weights"])
def test_counts_agree_with_glm(name, form):
    case = load_case(name)
    table, expected, y, n = case_table(case), case["expected"], case["target"], case["trials"]
    table = table if form == "counts" else table.with_columns(pl.col(y) / pl.col(n))
    given = {"sample_weight" if form == "weights" else "trials": n}
    model = LogisticRegression().fit(table, y, **given)
    for summary in (model.summary(table), model.summary(table, y, **given)):
        assert_terms(summary, expected)
        for key in ("deviance", "null_deviance", "df_residual", "loglik", "aic", "dispersion"):
            assert summary.fit[key] == pytest.approx(expected[key], rel=1e-7)
    assert any("overdispersed" in note for note in summary.notes) == (expected["dispersion"] > 2)
