"""What the additive model finds in simulated data whose truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

from oddsmith import AdditiveLogisticRegression, DataWarning, LogisticRegression


def simulated(truth, n_rows, n_columns, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_columns))
    return X, generator.random(n_rows) < expit(truth(X))


def error(model, truth, n_columns):
    """The root mean square error of the probabilities, on new rows."""
    X = np.random.default_rng(99).normal(size=(4000, n_columns))
    return np.sqrt(np.mean((model.predict_proba(X)[:, 1] - expit(truth(X))) ** 2))


def lines(X):
    return X @ [1.0, -0.7, 0.4, 0.0, 0.0] - 0.5


@pytest.mark.parametrize("seed", range(4))
def test_straight_truth_gives_straight_lines_and_no_pairs(seed):
    X, y = simulated(lines, 4000, 5, seed)
    model, plain = AdditiveLogisticRegression().fit(X, y), LogisticRegression().fit(X, y)
    assert model.interactions_ == []
    assert model.summary().terms["edf"].max() < 2
    assert np.abs(model.predict_proba(X) - plain.predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize("seed", range(4))
def test_noise_gives_the_base_rate(seed):
    X, y = simulated(lambda X: np.full(len(X), -1.0), 2000, 20, seed)
    model = AdditiveLogisticRegression().fit(X, y)
    assert model.interactions_ == []
    assert np.abs(model.predict_proba(X)[:, 1] - y.mean()).mean() < 0.015
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-4)


def test_intervals_cover_known_curves():
    curves = [lambda x: np.sin(2 * x), lambda x: 0.4 * x**2, lambda x: 0.1 * x, lambda x: 0 * x]
    covered, widths = np.zeros((20, 4)), np.zeros((20, 4))
    for seed in range(20):
        X, y = simulated(lambda X: sum(map(lambda f, x: f(x), curves, X.T)), 2000, 4, seed)
        model = AdditiveLogisticRegression(interactions=0).fit(X, y)
        for column, curve in enumerate(curves):
            value, _, low, high, rows = model.shape(column).to_numpy().T
            truth = curve(value) - curve(X[:, column]).mean()
            covered[seed, column] = np.average((low <= truth) & (truth <= high), weights=rows)
            widths[seed, column] = np.average(high - low, weights=rows)
    assert (covered.mean(axis=0) > 0.9).all()
    assert widths.mean() < 0.5


def test_a_pair_without_main_effects_is_found_and_no_other():
    def truth(X):
        return 1.5 * np.tanh(2 * X[:, 1]) * np.tanh(2 * X[:, 4]) + X[:, 0]

    model = AdditiveLogisticRegression().fit(*simulated(truth, 5000, 8, 0))
    assert model.interactions_ == [("x1", "x4")]
    assert error(model, truth, 8) < 0.05
    assert set(np.argsort(model.feature_importances_)[-3:]) == {0, 1, 4}


def test_pairs_that_only_echo_a_strong_one_are_removed():
    def truth(X):
        return np.sin(2 * X).sum(axis=1) + 1.5 * X[:, 0] * X[:, 1]

    model = AdditiveLogisticRegression().fit(*simulated(truth, 40_000, 4, 0))
    assert model.interactions_ == [("x0", "x1")]


def test_a_repeated_column_does_not_repeat_its_pair():
    X, y = simulated(lambda X: X[:, 0] * X[:, 1], 3000, 3, 0)
    X[:, 2] = 3 * X[:, 1] + 1
    assert len(AdditiveLogisticRegression().fit(X, y).interactions_) == 1


def test_the_pairs_can_be_limited_or_listed():
    X, y = simulated(lambda X: 2 * X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3], 3000, 4, 0)
    asked = {"auto": 2, 0: 0, 1: 1, 5: 2}
    for interactions, count in asked.items():
        model = AdditiveLogisticRegression(interactions=interactions).fit(X, y)
        assert model.interactions_ == [("x0", "x1"), ("x2", "x3")][:count]
    listed = AdditiveLogisticRegression(interactions=[(3, "x0")]).fit(X, y)
    assert listed.interactions_ == [("x3", "x0")]


def test_several_classes():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(6000, 3))
    scores = [np.abs(X[:, 0]) * 2 - 1.5, X[:, 1] * np.tanh(X[:, 2]), X[:, 1], 0 * X[:, 0]]
    truth = softmax(np.column_stack(scores), axis=1)
    y = (generator.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = AdditiveLogisticRegression().fit(X, y)
    assert model.converged_
    assert model.interactions_ == [("x1", "x2")]
    assert np.abs(model.predict_proba(X) - truth).mean() < 0.02


def test_many_classes_do_as_well_as_the_true_linear_model():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(6000, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]]
    truth = softmax(X @ generator.normal(size=(3, 45)) * 0.6, axis=1)
    y = (generator.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    ours, plain = AdditiveLogisticRegression().fit(X, y), LogisticRegression().fit(X, y)
    assert ours.converged_
    errors = [np.abs(model.predict_proba(X) - truth).mean() for model in (ours, plain)]
    assert errors[0] < 1.05 * errors[1]
    _, _, effect, low, high, _ = ours.shape(2).to_numpy().T
    assert ((low < effect) & (effect < high) & (high - low < 3)).all()


def test_many_levels_are_shrunk_as_the_true_prior_would():
    generator = np.random.default_rng(0)
    effects, level = generator.normal(size=2000) * 0.6, generator.integers(0, 2000, 40_000)
    y = generator.random(40_000) < expit(effects[level])
    model = AdditiveLogisticRegression().fit(pl.DataFrame({"shop": [f"s{k}" for k in level]}), y)
    shape = model.shape("shop")
    truth = effects[shape["value"].str.slice(1).cast(int)]
    assert np.polyfit(shape["effect"], truth, 1)[0] == pytest.approx(1, abs=0.1)
    low, high = shape["low", "high"].to_numpy().T
    assert ((low < truth) & (truth < high)).mean() == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("missing", ["auto", "indicator"])
def test_a_gap_is_a_level_and_an_unseen_one_is_average(missing):
    X, _ = simulated(lambda X: X[:, 0], 6000, 2, 0)
    generator = np.random.default_rng(1)
    gap, blank = generator.random((2, 6000)) < 0.2
    y = generator.random(6000) < expit(np.where(gap, 2, X[:, 0]) + X[:, 1] - blank)
    table = pl.DataFrame(
        {
            "a": pl.Series(np.where(gap, np.nan, X[:, 0]), nan_to_null=True),
            "b": X[:, 1],
            "ticked": [None if each else "yes" for each in blank],
        }
    )
    with pytest.warns(DataWarning, match="level of their own"):
        model = AdditiveLogisticRegression(missing=missing).fit(table, y)
    new = pl.DataFrame({"a": [None, 0.0, 0.0], "b": 0.0, "ticked": ["yes", "yes", None]})
    assert model.decision_function(new) == pytest.approx([2, 0, -1], abs=0.25)
    with pytest.warns(DataWarning, match="unlike the training rows"):
        average = model.decision_function(table.with_columns(a=0.0, ticked=pl.lit("yes"))).mean()
    with pytest.warns(DataWarning, match="average effect"):
        unseen = model.decision_function(new[1:2].with_columns(b=pl.lit(None, pl.Float64)))
    assert unseen[0] == pytest.approx(average, abs=1e-6)


def test_an_offset_is_added_and_not_learnt():
    X, y = simulated(lambda X: np.sin(2 * X[:, 0]) + 2 * X[:, 1], 4000, 2, 0)
    model = AdditiveLogisticRegression().fit(X, y, offset=2 * X[:, 1] + 30)
    assert model.feature_importances_[1] < 0.15
    scores = model.decision_function(X, offset=2 * X[:, 1] + 30)
    assert np.abs(scores - np.sin(2 * X[:, 0]) - 2 * X[:, 1]).mean() < 0.15


def test_separated_classes_give_a_finite_model():
    X, _ = simulated(lines, 300, 5, 0)
    model = AdditiveLogisticRegression().fit(X, X[:, 0] > 0)
    assert model.converged_
    assert model.score(X, X[:, 0] > 0) > 0.98
