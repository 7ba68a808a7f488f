"""`s(x)` in a logistic formula, on simulated data."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit

from oddsmith import (
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    ParameterError,
    SeparationError,
    SeparationWarning,
    load,
    save,
    to_onnx,
)
from oddsmith.io.data_file import DataFile
from oddsmith.storage.export.verify import verify_onnx, verify_sql


def simulated(curve=lambda x: np.sin(2 * x), n_rows=1500, seed=0):
    g = np.random.default_rng(seed)
    x = g.uniform(-3, 3, n_rows)
    e = (g.random(n_rows) < expit(np.sin(2 * x))) * 1
    return pl.DataFrame({"x": x, "e": e, "y": (g.random(n_rows) < expit(curve(x) + e / 2)) * 1})


def fitted(rows, formula="s(x) + e", weights=None, **options):
    return LogisticRegression(formula=formula, **options).fit(rows, "y", weights)


def test_the_penalty_maximises_the_marginal_likelihood():
    """Laplace's approximation, from a plain Newton's method on the model's own columns."""
    model = fitted(rows := simulated())
    x = next(model._rows(rows).map(lambda block: block.x.array()))
    x, y, wiggles = np.c_[np.ones(len(x)), x], rows["y"].to_numpy(), np.arange(21) > 2

    def laplace(log_precision):
        ridge, coef = np.exp(log_precision) * wiggles, np.zeros(21)
        for _ in range(12):
            p = expit(x @ coef)
            hessian = x.T * (p * (1 - p)) @ x + np.diag(ridge)
            coef += np.linalg.solve(hessian, x.T @ (y - p) - ridge * coef)
        value = np.log(np.where(y, p, 1 - p)).sum() - ridge @ coef**2 / 2
        return value + (18 * log_precision - np.linalg.slogdet(hessian)[1]) / 2, coef, hessian

    chosen = np.log(model.model_.fit.smoothing.ridge[-1])
    best = minimize_scalar(lambda at: -laplace(at)[0], bounds=(-8, 8))
    value, coef, hessian = laplace(chosen)
    assert value == pytest.approx(-best.fun, abs=0.01)
    summary, covariance = model.summary(rows), np.linalg.inv(hessian)
    np.testing.assert_allclose(summary.terms["estimate"], coef, atol=1e-6)
    np.testing.assert_allclose(summary.terms["std_error"], covariance.diagonal() ** 0.5, rtol=1e-6)
    edf = 21 - np.exp(chosen) * covariance.diagonal()[wiggles].sum()
    assert summary.fit["aic"] == pytest.approx(summary.fit["deviance"] + 2 * edf, abs=0.05)
    robust = model.summary(rows, robust=True).terms["std_error"]
    np.testing.assert_allclose(robust, summary.terms["std_error"], rtol=0.1)


def test_it_finds_a_curve_and_keeps_a_line_straight():
    grid = pl.DataFrame({"x": np.linspace(-2.8, 2.8, 50), "e": 0})
    for curve, most in ((lambda x: np.sin(2 * x), 20), (lambda x: x / 2, 3)):
        model = fitted(rows := simulated(curve, 8000))
        assert np.abs(model.decision_function(grid) - curve(grid["x"].to_numpy())).max() < 0.25
        test = model.summary(rows).tests().row(0, named=True)
        assert (test["variable"], test["p_value"] < 1e-9, test["df"] <= most) == ("x", True, True)
    far = model.decision_function(pl.DataFrame({"x": [rows["x"].max(), 50.0], "e": 0}))
    assert far[0] == far[1]


def test_the_test_holds_its_size():
    tables = (simulated(lambda x: 0 * x, 300, seed) for seed in range(120))
    p_values = np.array([fitted(rows).summary(rows).tests()["p_value"][0] for rows in tables])
    assert (p_values < 0.05).sum() <= 12  # The 99th percentile of a true test.
    assert 0.4 < p_values.mean() < 0.6


@settings(max_examples=5)
@given(st.integers(0, 100))
def test_units_order_and_repeated_rows_change_nothing(seed):
    rows, counts = simulated(n_rows=300, seed=seed), 1 + np.arange(300) % 2

    def changed(table):
        return table.with_columns(pl.col("x") * 1e4 + 1e9)

    repeated = changed(rows[np.arange(300).repeat(counts)]).reverse()
    first, second = fitted(rows, weights=counts), fitted(repeated)
    np.testing.assert_allclose(first.predict_proba(rows), second.predict_proba(changed(rows)), 1e-6)
    sampled = [fitted(rows, weights=(counts + 0.25) * scale).coef_ for scale in (1, 101)]
    np.testing.assert_allclose(*sampled, atol=1e-6)


def test_the_other_terms_are_checked():
    rows = simulated().with_columns(twice=2 * pl.col("e"), rare=pl.col("y") * (pl.col("x") > 2.9))
    with pytest.warns(DataWarning, match="`twice` is aliased"):
        model = fitted(rows, "s(x) + e + twice")
    np.testing.assert_allclose(model.predict_proba(rows), fitted(rows).predict_proba(rows), 1e-6)
    with pytest.warns(SeparationWarning, match="`rare` separates"):
        model = fitted(rows, "s(x) + e + rare")
    assert (model.separated_terms_, model.converged_) == (["rare"], True)
    assert model.summary(rows).terms["p_value"][2:4].is_null().to_list() == [False, True]
    with pytest.raises(SeparationError):
        fitted(rows, "s(x) + e + rare", on_separation="raise")


def test_more_classes():
    g = np.random.default_rng(0)
    x, z = g.uniform(-2, 2, (2, 3000))
    scores = np.c_[0 * x, x**2 - 1, np.sin(2 * x)]
    rows = pl.DataFrame({"x": x, "z": z, "y": (scores + g.gumbel(size=(3000, 3))).argmax(axis=1)})
    model = fitted(rows, "s(x) + s(z)")
    truth = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert np.abs(model.predict_proba(rows) - truth).mean() < 0.025
    assert (model.summary(rows).tests()["p_value"] < 0.01).to_list() == [True, False]


def test_the_file_and_the_exports(tmp_path):
    save(model := fitted(rows := simulated(n_rows=400)), tmp_path / "model.json")
    copy = load(tmp_path / "model.json")
    assert str(copy.summary(rows)) == str(model.summary(rows))
    assert "effective degrees of freedom" in str(copy.summary(rows))
    wider = rows.with_columns(pl.col("x") * 1.5)
    verify_sql(copy.model_, "sqlite", wider)
    verify_onnx(copy.model_, to_onnx(copy).SerializeToString(), wider)


def test_refusals(tmp_path):
    (rows := simulated(n_rows=200)).write_csv(path := tmp_path / "rows.csv")
    refused = {
        "joins a penalised curve": lambda: fitted(rows, "s(x) * e"),
        r"ns\(x, 4\) \* group": lambda: fitted(rows, "s(x, by=e)"),
        "3 distinct values": lambda: fitted(rows, "s(e)"),
        "Firth": lambda: fitted(rows, firth=True),
        "streamed": lambda: fitted(DataFile(path, stream=True)),
        "Gaussian": lambda: GaussianDiscriminantAnalysis(formula="s(x)").fit(rows, "y"),
        "Wald": lambda: fitted(rows).summary(rows, interval="profile"),
    }
    for cause, call in refused.items():
        with pytest.raises(ParameterError, match=cause):
            call()
