"""Profile intervals, tests of variables, and coverage."""

from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from inference_cases import design, firth_maximum, firth_value, scant, trial
from numpy.testing import assert_allclose
from samples import simulated, two_normals
from scipy.special import chdtri, expit

from oddsmith import LogisticRegression
from oddsmith.inference.logistic import profile_likelihood as profile


@pytest.mark.parametrize("target", ["cured", "grade"])
def test_variables_against_nested_fits(target):
    table = trial()["age", "treated", "site", target]
    y, A = table[target].rank("dense").to_numpy() - 1, design(table)
    logliks = [
        sm.MNLogit(y, np.delete(A, terms, axis=1)).fit(disp=0).llf
        for terms in ([], [1], [2], [3, 4])
    ]
    tests = LogisticRegression().fit(table, target).summary(table).tests()
    assert tests["df"].to_list() == [df * y.max() for df in (1, 1, 2)]
    assert_allclose(tests["statistic"], 2 * (logliks[0] - np.array(logliks[1:])), atol=1e-7)


def test_a_term_of_a_formula_is_tested_whole():
    table = trial()
    A, y = design(table), table["cured"].to_numpy() == "yes"
    model = LogisticRegression(formula="treated + age * site").fit(table, "cured")
    tests = model.summary(table).tests()
    gain = sm.Logit(y, np.hstack([A, A[:, 3:] * A[:, 1:2]])).fit(disp=0).llf
    gain -= sm.Logit(y, A).fit(disp=0).llf
    assert tests["variable", "df", "statistic"].row(-1) == ("age:site", 2, pytest.approx(2 * gain))


def test_clusters_bring_wald_tests():
    table = trial().drop("grade")
    summary = LogisticRegression().fit(table, "cured").summary(table, cluster=np.arange(400) // 8)
    assert_allclose(summary.tests()["p_value"][:2], summary.terms["p_value"][1:3])
    assert set(summary.tests()["test"]) == {"Wald"}


def test_both_firth_fits_keep_the_full_penalty():
    table = trial(60).drop("grade")
    A, y = design(table), table["cured"].to_numpy() == "yes"
    full, nested = (firth_maximum(A, y, np.zeros(5), held)[1] for held in ([], [3, 4]))
    tests = LogisticRegression(firth=True).fit(table, "cured").summary(table).tests()
    assert tests["df", "statistic"].row(2) == (2, pytest.approx(2 * (full - nested), abs=1e-6))


def test_the_intercept_of_a_far_column():
    X, y = two_normals()
    years = 2015 + 3 * X[:, :1]
    model = LogisticRegression().fit(years, y)
    summary = model.summary(years, y, interval="profile", level=0.9)
    for end in summary.terms["low", "high"].row(0):
        held = sm.Logit(y, years, offset=np.full(1000, end)).fit([-end / 2015], disp=0)
        assert 2 * (summary.fit["loglik"] - held.llf) == pytest.approx(chdtri(1, 0.1), abs=1e-6)


@given(st.integers(0, 10_000), st.sampled_from([0.5, 30.0]))
def test_firth_ends_lie_on_the_profile(seed, strength):
    X, y = simulated(25, 2, seed=seed, strength=strength)
    y[:2] = 0, 1
    A, terms = sm.add_constant(X), LogisticRegression(firth=True).fit(X, y).summary(X, y).terms
    coef = terms["estimate"].to_numpy()
    for end in terms["low", "high"].row(1):
        point = coef
        for value in np.linspace(coef[1], end, 5)[1:]:
            point, best = firth_maximum(A, y, [point[0], value, point[2]], [1])
        assert 2 * (firth_value(coef, A, y) - best) == pytest.approx(chdtri(1, 0.05), abs=1e-5)


@pytest.mark.parametrize(("target", "firth"), [("cured", False), ("cured", True), ("grade", False)])
def test_the_safeguarded_search_agrees_with_the_rounds(target, firth, monkeypatch):
    table = trial(80)["age", "treated", "site", target]
    model = LogisticRegression(firth=firth).fit(table, target)
    quick = model.summary(table, interval="profile").terms["low", "high", "p_value"]
    monkeypatch.setattr(profile, "_MOST_ROUNDS", 0)
    assert_allclose(model.summary(table, interval="profile").terms[quick.columns], quick, atol=1e-7)


@pytest.mark.parametrize(
    ("n_rows", "firth", "options"),
    [
        (300, False, {}),
        (300, False, {"robust": True}),
        (100, False, {"interval": "profile"}),
        (50, True, {}),
    ],
)
def test_intervals_cover_at_their_level(n_rows, firth, options):
    generator, truth, covered = np.random.default_rng(1), np.array([-0.5, 1.0, -0.5, 0.0]), []
    for _ in range(400):
        X = generator.normal(size=(n_rows, 3))
        y = generator.random(n_rows) < expit(truth[0] + X @ truth[1:])
        terms = LogisticRegression(firth=firth).fit(X, y).summary(X, y, **options).terms
        covered.append((terms["low"].to_numpy() < truth) & (truth < terms["high"].to_numpy()))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.017)  # Three standard errors.


def test_only_clustered_intervals_cover_when_rows_repeat():
    generator, ward, covered = np.random.default_rng(2), np.arange(200).repeat(4), []
    for _ in range(400):
        x = generator.normal(size=200)
        X, y = x[ward, None], (generator.random(200) < expit(x))[ward]
        model = LogisticRegression().fit(X, y)
        ends = [model.summary(X, y, cluster=c).terms["low", "high"].row(1) for c in (None, ward)]
        covered.append([low < 1 < high for low, high in ends])
    plain, clustered = np.mean(covered, axis=0)
    assert plain < 0.8
    assert clustered == pytest.approx(0.95, abs=0.033)


@pytest.mark.parametrize(("seed", "term"), [(12, 2), (24, 3), (44, 3), (61, 0), (88, 0), (156, 3)])
def test_no_start_finds_a_higher_ridge_at_an_end(seed, term):
    X, y = scant(seed)
    A, terms = sm.add_constant(X), LogisticRegression(firth=True).fit(X, y).summary(X, y).terms
    coef = terms["estimate"].to_numpy()
    for end, scale in product(terms["low", "high"].row(term), (0, 1, 3)):
        start = np.where(np.arange(len(coef)) == term, end, scale * coef)
        drop = 2 * (firth_value(coef, A, y) - firth_maximum(A, y, start, [term])[1])
        assert drop > chdtri(1, 0.05) - 1e-5


def test_both_tables_test_on_the_highest_ridge():
    """The ridge that leads down from the peak loses 5.51; climbs from random starts lose 4.90."""
    X, y = scant(71)
    summary = LogisticRegression(firth=True).fit(X, y).summary(X, y)
    assert summary.tests()["statistic"][0] == pytest.approx(4.90, abs=0.005)
    assert_allclose(summary.tests()["p_value"], summary.terms["p_value"][1:], atol=1e-6)
