"""Marginal effects, prediction intervals, diagnostics and VIF."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from inference_cases import design, numbers, trial
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from samples import simulated
from scipy.sparse import csr_array
from scipy.special import expit
from statsmodels.stats.outliers_influence import variance_inflation_factor

from oddsmith import LogisticRegression
from oddsmith.errors import DataError
from oddsmith.notices import collecting

TRIAL = trial().drop("grade")
CURED = TRIAL["cured"].to_numpy() == "yes"


@pytest.fixture(scope="module")
def summary():
    return LogisticRegression().fit(TRIAL, "cured").summary(TRIAL)


@pytest.fixture(scope="module")
def peer():
    return sm.GLM(CURED, design(TRIAL), sm.families.Binomial()).fit(tol=1e-13)


def test_numbers_and_two_valued_numbers_against_statsmodels():
    X = design(TRIAL)[:, 1:3]
    effects = LogisticRegression().fit(X, CURED).summary(X, CURED).effects()
    expected = sm.Logit(CURED, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True)
    assert_allclose(effects["estimate"], expected.margeff, rtol=1e-7)
    assert_allclose(effects["low", "high"], expected.conf_int(), rtol=1e-7)
    assert effects["contrast"].to_list() == ["per unit", "1 against 0"]


def test_more_classes_against_statsmodels():
    X, y = simulated(500, 2, n_classes=3)
    effects = LogisticRegression().fit(X, y).summary(X, y).effects()
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0).get_margeff()
    assert_allclose(effects["estimate"], expected.margeff.ravel(), rtol=1e-6)
    assert_allclose(effects["std_error"], expected.margeff_se.ravel(), rtol=1e-6)
    assert effects["term", "class"].row(4) == ("x1", 1)


def by_prediction(model, table):
    """The effects of age, treatment and sites, from changed copies of the table."""

    def mean(**columns):
        return model.predict_proba(table.with_columns(**columns)).mean(axis=0)

    age, base = table["age"].fill_null(table["age"].mean()), mean(site=pl.lit("a"))
    return np.array(
        [
            (mean(age=age + 1e-4) - mean(age=age - 1e-4)) / 2e-4,
            mean(treated=1) - mean(treated=0),
            *(mean(site=pl.lit(level)) - base for level in "bc"),
        ]
    )


@pytest.mark.parametrize("target", ["cured", "grade"])
@pytest.mark.parametrize(
    "formula",
    [None, "age * treated + site", "bs(age, df=4) + treated * site", "log(age) + treated:site"],
)
def test_terms_are_rebuilt_from_the_changed_variable(target, formula):
    table = trial()["age", "treated", "site", target]
    table[3, "site"] = table[5, "treated"] = table[8, "age"] = None
    with collecting():
        model = LogisticRegression(formula=formula, missing="indicator").fit(table, target)
        expected = by_prediction(model, table)
    effects = model.summary(table).effects()
    assert effects["term"].unique(maintain_order=True).to_list() == [
        "age",
        "treated",
        "site[b]",
        "site[c]",
    ]
    assert_allclose(effects["estimate"], expected[:, int(target == "cured") :].ravel(), rtol=1e-5)


def test_the_error_of_an_effect_in_an_interaction():
    model = LogisticRegression(formula="age * treated").fit(TRIAL, "cured")
    age, treated = design(TRIAL)[:, 1:3].T

    def terms(treated):
        return np.column_stack([np.ones(400), age, treated, age * treated])

    peer = sm.Logit(CURED, terms(treated)).fit(disp=0)
    sides = [
        (terms(np.full(400, value)), expit(terms(np.full(400, value)) @ peer.params))
        for value in (0, 1)
    ]
    gradient = np.diff([(p * (1 - p)) @ A / 400 for A, p in sides], axis=0)[0]
    error = np.sqrt(gradient @ peer.cov_params() @ gradient)
    assert model.summary(TRIAL).effects()["std_error"][1] == pytest.approx(error)


def test_a_formula_of_plain_columns_changes_nothing():
    table = TRIAL.with_columns(
        age=pl.when(pl.int_range(400) >= 40).then(1.7e9 + 1e6 * pl.col("age"))
    )
    with collecting():
        models = [
            LogisticRegression(formula=f).fit(table, "cured")
            for f in (None, "age + treated + site")
        ]
    plain, formula = (model.summary(table).effects().sort("term") for model in models)
    assert "age[missing]" in plain["term"]
    assert_frame_equal(plain, formula, abs_tol=0, rel_tol=1e-5)


def test_prediction_intervals(summary, peer):
    new = trial(20, seed=5)
    expected = peer.get_prediction(design(new)).summary_frame()
    actual = summary.predict_interval(new)["probability", "low", "high"]
    assert_allclose(actual, expected[["mean", "mean_ci_lower", "mean_ci_upper"]], rtol=1e-7)


def test_prediction_intervals_for_more_classes():
    X, y = simulated(300, 2, n_classes=3)
    summary = LogisticRegression().fit(X, y).summary(X, y)
    peer, row = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0), np.r_[1, X[0]]

    def links(coef):
        odds = np.exp(np.r_[0, coef.reshape(2, 3) @ row])
        return np.log(odds / (odds.sum() - odds))

    slopes = sm.tools.numdiff.approx_fprime(peer.params.ravel("F"), links, centered=True)
    errors = np.sqrt(np.diag(slopes @ peer.cov_params() @ slopes.T))
    assert_allclose(summary.predict_interval(X[:1])["link_std_error"], errors, rtol=1e-6)
    with pytest.raises(DataError, match="NaN"):
        summary.predict_interval([[np.nan, 0]])


def test_diagnostics(summary, peer):
    influence, rows = peer.get_influence(), summary.diagnostics()
    assert_allclose(rows["leverage"], influence.hat_matrix_diag, rtol=1e-6)
    assert_allclose(rows["pearson_residual"], peer.resid_pearson, rtol=1e-6)
    assert_allclose(rows["deviance_residual"], peer.resid_deviance, rtol=1e-6)
    assert_allclose(rows["cooks_distance"], influence.cooks_distance[0], rtol=1e-6)


def test_diagnostics_for_more_classes():
    X, y = simulated(300, 2, n_classes=3)
    summary = LogisticRegression().fit(X, y).summary(X, y)
    rows, coef = summary.diagnostics(), summary.terms["estimate"].to_numpy()
    assert rows["leverage"].sum() == pytest.approx(6)
    assert (rows["deviance_residual"] ** 2).sum() == pytest.approx(summary.fit["deviance"])
    whole, rest = (sm.MNLogit(y[first:], sm.add_constant(X)[first:]) for first in (0, 1))
    step = np.linalg.solve(rest.hessian(coef), rest.score(coef))
    assert rows["cooks_distance"][0] == pytest.approx(-step @ whole.hessian(coef) @ step / 6)


def test_vif(summary, peer):
    A, factors = design(TRIAL), summary.vif()
    assert_allclose(factors["vif"][:2], [variance_inflation_factor(A, term) for term in (1, 2)])
    for name, matrix in [("vif", np.cov(A[:, 1:].T)), ("vif_at_fit", peer.cov_params()[1:, 1:])]:
        parts = np.linalg.det(matrix[:2, :2]) * np.linalg.det(matrix[2:, 2:])
        assert factors[name][2] == pytest.approx(parts / np.linalg.det(matrix))


def test_vif_is_infinite_for_a_combination_that_a_penalty_kept():
    X, y = simulated(200, 3)
    X = np.column_stack([X, X[:, 0] - X[:, 1]])
    factors = LogisticRegression(C=1).fit(X, y).summary(X, y).vif()["vif"]
    assert factors.is_infinite().to_list() == [True, True, False, True]


@pytest.mark.parametrize("target", ["cured", "grade"])
@pytest.mark.parametrize("storage", ["coded", "sparse"])
def test_storage_changes_no_table(target, storage):
    table = trial(9000).with_columns(age=1e4 + pl.col("age"))
    X, y = design(table)[:, 1:], table[target]
    stored = table["age", "treated", "site"] if storage == "coded" else csr_array(X)
    tables = []
    for rows in (X, stored):
        summary = LogisticRegression().fit(rows, y).summary(rows, y, cluster=np.arange(9000) % 70)
        found = summary.terms["std_error",], summary.diagnostics(), summary.predict_interval(rows)
        tables.append([*map(numbers, found), numbers(summary.effects()[:2])])
    for actual, expected in zip(*tables, strict=True):
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def test_a_third_value_far_down_makes_a_number_continuous():
    x, y = np.arange(500.0) % 2, np.arange(500) % 3 == 0
    x[-1] = 0.5
    effects = LogisticRegression().fit(x[:, None], y).summary(x[:, None], y).effects()
    assert effects["contrast"].to_list() == ["per unit"]
