"""Nearly collinear columns, against the same model on a first column and a difference."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import nearly_collinear

from oddsmith import LogisticRegression, report

ERRORS = ["model", "robust", "cluster", "design"]


@pytest.fixture(scope="module", params=["stamps", "hours", "codes"])
def kind(request):
    return request.param


@pytest.fixture(scope="module", params=[2, 3])
def table(request, kind):
    return nearly_collinear(kind, request.param)


def restated(table):
    """`b` becomes b − a, which is exact. The slope of `b` stays, and that of `a` gains it."""
    return table.with_columns(b=pl.col("b") - pl.col("a"))


def summary_of(table, errors="model", **settings):
    generator = np.random.default_rng(1)
    weights = generator.uniform(0.5, 3, len(table)) if errors == "design" else None
    cluster = np.arange(len(table)) % 40 if errors == "cluster" else None
    model = LogisticRegression(**settings).fit(table, "y", weights)
    assert model.converged_
    assert not len(model.aliased_terms_)
    return model.summary(table, sample_weight=weights, robust=errors == "robust", cluster=cluster)


def assert_same(ours, theirs, rtol=1e-6):
    ours, theirs = (part.select(pl.selectors.float()).to_numpy() for part in (ours, theirs))
    assert np.isfinite(theirs).all()
    assert_allclose(ours, theirs, rtol=rtol, atol=1e-7 * np.abs(theirs).max(axis=0).min())


def others(table, column="term"):
    return table.filter(pl.col(column) != "a")


@pytest.mark.parametrize("errors", ERRORS)
def test_the_summary_is_that_of_the_restated_model(table, errors):
    easy = restated(table)
    ours, theirs = summary_of(table, errors), summary_of(easy, errors)
    shown = ["estimate", "std_error"]
    assert_same(others(ours.terms)[shown], others(theirs.terms)[shown])
    tests = (others(summary.tests(), "variable")[["statistic"]] for summary in (ours, theirs))
    assert_same(*tests, rtol=1e-5)
    assert_same(others(ours.effects())[shown], others(theirs.effects())[shown])
    shown = ["low", "high", "link_std_error"]
    assert_same(ours.predict_interval(table)[shown], theirs.predict_interval(easy)[shown])


def test_influence_is_that_of_the_restated_model(table):
    assert_same(summary_of(table).diagnostics(), summary_of(restated(table)).diagnostics())


def standard_design(table):
    easy = restated(table)
    columns = [easy["a"], easy["b"], easy["x"], easy["site"] == "q", easy["site"] == "r"]
    columns = np.column_stack(columns).astype(float)
    scale = columns.std(axis=0)
    return sm.add_constant((columns - columns.mean(axis=0)) / scale), scale


@pytest.mark.parametrize("errors", ["model", "robust"])
def test_errors_and_effects_match_statsmodels(table, errors):
    (design, scale), ours = standard_design(table), summary_of(table, errors)
    theirs = sm.MNLogit(table["y"].to_numpy(), design).fit(
        disp=0, cov_type="HC0" if errors == "robust" else "nonrobust"
    )
    slopes = others(ours.terms).filter(pl.col("term") != "(Intercept)")
    assert_allclose(slopes["std_error"], (theirs.bse[2:].T / scale[1:]).ravel(), rtol=1e-6)
    effects, margins = ours.effects().filter(term="b"), theirs.get_margeff()
    own = slice(-len(effects), None)
    assert_allclose(effects["estimate"], margins.margeff[1, own] / scale[1], rtol=1e-6)
    assert_allclose(effects["std_error"], margins.margeff_se[1, own] / scale[1], rtol=1e-5)


def test_effects_through_a_formula_are_the_plain_ones(table):
    ours, plain = summary_of(table, formula="a + b + x + site"), summary_of(table)
    shown = ["estimate", "std_error"]
    assert_same(ours.effects()[shown], plain.effects()[shown])


def test_vif_matches_regressions_on_the_restated_columns(table):
    (design, _), found = standard_design(table), summary_of(table).vif()

    def unexplained(at):
        return sm.OLS(design[:, at], np.delete(design, at, axis=1)).fit().ssr / len(table)

    ratio = table["b"].var() / restated(table)["b"].var()
    assert_allclose(found["vif"][1:3], [ratio / unexplained(2), 1 / unexplained(3)], rtol=1e-6)
    assert_same(found[2:], summary_of(restated(table)).vif()[2:])


def test_vif_tells_exact_combinations_from_near_ones():
    table = nearly_collinear("stamps", 2).with_columns(twice=2 * pl.col("x"))
    found = LogisticRegression(C=1).fit(table, "y").summary(table).vif()
    assert found["vif"].is_infinite().to_list() == [False, False, True, False, True]


def test_odds_ratios_are_printed_per_a_step_that_can_be_read(kind):
    summary = summary_of(nearly_collinear(kind, 2))
    slope = summary.terms.filter(term="b")["estimate"].item()
    assert 0.1 < slope * summary.units.get("b", 1) <= 1


def test_the_report_is_drawn(tmp_path):
    table = nearly_collinear("stamps", 2)
    report(LogisticRegression().fit(table, "y"), table, path=tmp_path / "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")
