"""Every field of the summary against R."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import case_names, case_table, load_case

from oddsmith import LogisticRegression
from oddsmith.notices import collecting

IN_ERRORS = 1e-7


def fitted(name):
    case = load_case(name)
    table = case_table(case)
    if case["kind"] == "firth":
        model = LogisticRegression(firth=True)
    else:
        # Beyond this size the default tolerance is 0.001 standard errors.
        long = len(table) * len(case["terms"]) > 1e5
        model = LogisticRegression(tol=1e-8 if long else None)
    with collecting():  # Some cases have aliased terms.
        model.fit(
            table.drop(case["cluster"] or []), case["target"], case["weights"], case["offset"]
        )
    return case, case["expected"], table, model


def column(terms, name, expected):
    """A column of the table, in the order of the expected terms."""
    values = dict(zip(terms["term"], terms[name], strict=True))
    return np.array([values[term] for term in expected])


def assert_terms(terms, expected, **fields):
    errors = np.array(list(expected["std_error"].values()))
    for name, field in fields.items():
        actual, wanted = column(terms, name, expected[field]), list(expected[field].values())
        if name == "estimate":
            assert_allclose(actual / errors, wanted / errors, rtol=0, atol=IN_ERRORS)
        elif name == "p_value":
            assert_allclose(actual, wanted, rtol=1e-5, atol=1e-300)
        else:
            assert_allclose(actual, wanted, rtol=1e-7, atol=IN_ERRORS * (name == "z"))


def assert_interval(terms, expected, field):
    errors = np.array(list(expected["std_error"].values()))
    for end, wanted in zip(("low", "high"), np.transpose([*expected[field].values()]), strict=True):
        actual = column(terms, end, expected[field])
        assert_allclose(actual / errors, wanted / errors, rtol=0, atol=IN_ERRORS)
        assert_allclose(column(terms, f"odds_ratio_{end}", expected[field]), np.exp(actual))


def assert_statistics(summary, expected):
    for name in summary.fit.keys() & expected.keys():
        assert summary.fit[name] == pytest.approx(expected[name], rel=1e-8), name


WALD = {"estimate": "coef", "std_error": "std_error", "z": "z", "p_value": "p_value"}


@pytest.mark.parametrize("name", case_names("glm"))
def test_two_classes(name):
    case, expected, table, model = fitted(name)
    summary = model.summary(table)
    assert summary.terms["term"].to_list() == case["terms"]
    assert (
        summary.terms.filter(pl.col("estimate").is_null())["term"].to_list() == expected["aliased"]
    )
    assert_terms(summary.terms, expected, **WALD)
    assert_interval(summary.terms, expected, "wald_ci")
    assert_statistics(summary, expected)
    assert_terms(model.summary(table, robust=True).terms, expected, std_error="std_error_hc0")
    if expected["profile_ci"]:
        assert_interval(model.summary(table, interval="profile").terms, expected, "profile_ci")
    if case["cluster"]:
        clustered = model.summary(table, cluster=case["cluster"])
        assert_terms(clustered.terms, expected["cluster"], std_error="std_error")
        assert clustered.to_dict()["n_clusters"] == expected["cluster"]["n_clusters"]
    first = summary.predict_interval(table.head(10))
    for field, wanted in expected["first"].items():
        assert_allclose(first[field], wanted, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", case_names("multinomial"))
def test_more_classes(name):
    _, expected, table, model = fitted(name)
    summary = model.summary(table)
    assert_statistics(summary, expected)
    assert [str(label) for label in summary.terms["class"].unique(maintain_order=True)] == list(
        expected["coef"]
    )
    for (label,), terms in summary.terms.group_by("class"):
        own = {field: expected[field][str(label)] for field in WALD.values()}
        assert_terms(terms, own, **WALD)
    first = summary.predict_interval(table.head(10))["probability"]
    assert_allclose(first, np.ravel(expected["first"]["probability"]), atol=1e-8)


@pytest.mark.parametrize("name", case_names("firth"))
def test_firth(name):
    case, expected, table, model = fitted(name)
    summary = model.summary(table)
    assert model.converged_
    assert_terms(summary.terms, expected, estimate="coef", std_error="std_error")
    assert_statistics(summary, expected)
    first = summary.predict_interval(table.head(10))
    for field, wanted in expected["first"].items():
        assert_allclose(first[field], wanted, rtol=1e-7, atol=1e-8)
    assert summary.terms.null_count().sum_horizontal().item() == 0
    if expected["profile_ci"]:
        assert_interval(summary.terms, expected, "profile_ci")
        assert_terms(summary.terms, expected, p_value="p_value")
        for variable, df, statistic in summary.tests()["variable", "df", "statistic"].rows():
            if df == 1:
                term = next(t for t in case["terms"] if t.partition("[")[0] == variable)
                assert statistic == pytest.approx(expected["lr_statistic"][term], abs=1e-7)


def test_textbook_figures():
    columns = {field: name for name, field in WALD.items()}
    figures = [f for f in load_case("textbook")["reproduced"] if f["quantity"] in columns]
    assert figures
    tables = {}
    for name in {figure["case"] for figure in figures}:
        _, _, table, model = fitted(name)
        tables[name] = model.summary(table).terms
    for figure in figures:
        value = column(tables[figure["case"]], columns[figure["quantity"]], [figure["term"]])[0]
        assert round(value * figure["scale"], figure["decimals"]) == pytest.approx(
            figure["printed"]
        )
