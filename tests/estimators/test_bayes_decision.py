import pickle

import numpy as np
import polars as pl
import pytest
from samples import simulated, two_normals
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn import linear_model
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import (
    BayesDecision,
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    ParameterError,
    evaluate,
)


def normal_classes(rate, n_rows, seed):
    """Unit normals at 0 and 2, so the log likelihood ratio is 2x − 2."""
    generator = np.random.default_rng(seed)
    y = (generator.random(n_rows) < rate).astype(int)
    return generator.normal(2 * y)[:, None], y


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning", "ignore:::sklearn.naive_bayes")
@parametrize_with_checks([BayesDecision(LogisticRegression(C=1.0)), BayesDecision(GaussianNB())])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_cost_comes_close_to_the_bayes_risk():
    model = LogisticRegression().fit(*normal_classes(0.5, 20_000, 0))
    rule = model.decide(costs={1: 10}, priors={1: 0.03})
    boundary = 1 + np.log(0.97 / (10 * 0.03)) / 2
    risk = 0.97 * norm.sf(boundary) + 10 * 0.03 * norm.cdf(boundary - 2)
    X, y = normal_classes(0.03, 500_000, 1)
    assert evaluate(rule, X, y).metrics["cost"] == pytest.approx(risk, rel=0.02)
    assert rule.expected_cost(X).min(axis=1).mean() == pytest.approx(risk, rel=0.02)
    assert evaluate(model.decide(costs={1: 10}), X, y).metrics["cost"] > 3 * risk


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(class_weight="balanced"),
        GaussianDiscriminantAnalysis(priors=[0.4, 0.6]),
        make_pipeline(StandardScaler(), LogisticRegression(class_weight={1: 4})),
        linear_model.LogisticRegression(class_weight="balanced"),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression(class_weight={0: 3})),
        GridSearchCV(GaussianNB(), {"priors": [[0.3, 0.7]]}, cv=2),
        BayesDecision(GaussianNB(), priors=[0.5, 0.5]),
    ],
)
def test_the_correction_starts_from_the_rates_carried(estimator, weighted):
    X, y = normal_classes(0.2, 40_000, 0)
    rule = BayesDecision(estimator, priors={1: 0.05}).fit(X, y, 1 + 2.0 * y if weighted else None)
    grid = np.array([0.0, 1, 2])
    found = logit(rule.predict_proba(grid[:, None])[:, 1])
    np.testing.assert_allclose(found, 2 * grid - 2 + logit(0.05), atol=0.08)


def test_new_priors_equal_a_refit_with_them():
    X, y = simulated(500, 3, 3)
    priors = {0: 0.7, 1: 0.1, 2: 0.2}
    rule = GaussianDiscriminantAnalysis(priors=[0.2, 0.2, 0.6]).fit(X, y).decide(priors=priors)
    refit = GaussianDiscriminantAnalysis(priors=priors).fit(X, y)
    far = np.vstack([X, 2000 * X[:5]])
    np.testing.assert_allclose(rule.predict_log_proba(far), refit.predict_log_proba(far), atol=1e-9)
    other = BayesDecision(LinearDiscriminantAnalysis(solver="lsqr"), priors=priors).fit(X, y)
    np.testing.assert_allclose(other.predict_proba(X), refit.predict_proba(X))


def test_rates_that_cannot_be_known_are_asked_for():
    X, y = normal_classes(0.2, 5000, 0)
    bagged = BaggingClassifier(linear_model.LogisticRegression(class_weight="balanced"), 3)
    BayesDecision(bagged, costs={1: 3}).fit(X, y)
    with pytest.raises(ParameterError, match="trained_priors="):
        BayesDecision(bagged, priors={1: 0.2}).fit(X, y)
    rule = BayesDecision(bagged, priors={1: 0.2}, trained_priors=[0.5, 0.5]).fit(X, y)
    assert rule.predict_proba(X)[:, 1].mean() == pytest.approx(0.2, abs=0.02)


def test_a_frozen_classifier_is_checked_against_the_rows():
    X, y = normal_classes(0.2, 5000, 0)
    frozen = FrozenEstimator(linear_model.LogisticRegression().fit(X, y))
    rule = BayesDecision(frozen, priors={1: y.mean()}).fit(X, y)
    np.testing.assert_allclose(rule.predict_proba(X), frozen.predict_proba(X))
    with pytest.raises(ParameterError, match="trained_priors="):
        rule.fit(*normal_classes(0.5, 5000, 1))
    own = LogisticRegression().fit(X, y)
    rule = BayesDecision(FrozenEstimator(own), priors={1: 0.5}).fit(X[:9], y[:9])
    assert (rule.predict_proba(X) == own.decide(priors={1: 0.5}).predict_proba(X)).all()


def test_probabilities_of_zero_stay_zero():
    X, y = two_normals()
    rule = BayesDecision(KNeighborsClassifier(3), priors={True: 0.1}).fit(X, y)
    assert ((rule.predict_proba(X) == 0) == (rule.estimator_.predict_proba(X) == 0)).all()


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_a_threshold_speaks_of_the_event(estimator):
    X, y = two_normals()
    table = pl.DataFrame(X).with_columns(status=np.where(y, "good", "bad"))
    rule = BayesDecision(estimator, threshold=0.2, priors={"bad": 0.1}, event="bad")
    chosen = rule.fit(table, "status").predict(table) == "bad"
    assert (chosen == (rule.predict_proba(table.drop("status"))[:, 0] >= 0.2)).all()
    assert evaluate(rule, table, "status").event == "bad"
    assert rule.score(table, "status") == (chosen != y).mean()


def test_a_miss_that_costs_500():
    X, y = simulated(5000, 2, strength=3)
    rule = LogisticRegression().fit(X, y).decide(costs={1: 500, 0: 1})
    assert rule.threshold_ == 1 / 501
    assert (rule.predict(X) == (rule.predict_proba(X)[:, 1] > 1 / 501)).all()


def test_abstaining_with_numbers_as_labels():
    X, y = simulated(500, 3, 3, strength=1)
    rule = LogisticRegression().fit(X, y).decide(abstain_cost=0.3)
    unsure, predicted = rule.predict_proba(X).max(axis=1) < 0.7, rule.predict(X)
    assert ((predicted == "abstain") == unsure).all()
    assert predicted[~unsure].tolist() == rule.estimator_.predict(X)[~unsure].tolist()
    assert rule.expected_cost(X).shape == (500, 4)
    assert not hasattr(rule, "threshold_")


def test_offsets_pass_through():
    X, y = two_normals()
    offset = np.linspace(-1, 1, 1000)
    rule = BayesDecision(LogisticRegression(), priors={True: 0.1}).fit(X, y, offset=offset)
    odds = logit(rule.estimator_.predict_proba(X, offset=offset)[:, 1])
    expected = expit(odds + logit(0.1) - logit(y.mean()))
    np.testing.assert_allclose(rule.predict_proba(X, offset=offset)[:, 1], expected)
    with pytest.raises(DataError, match="offset"):
        rule.predict(X)


def test_a_rule_outlives_a_refit_a_pickle_and_a_clone():
    X, y = two_normals()
    model = LogisticRegression().fit(X, y)
    rule = model.decide(costs={True: 3}, priors={True: 0.2})
    expected = rule.predict(X)
    model.fit(X, ~y)
    rebuilt = BayesDecision.of(rule.estimator_, rule.decision_)
    for same in (rule, pickle.loads(pickle.dumps(rule)), rebuilt, clone(rebuilt).fit(X, y)):
        assert (same.predict(X) == expected).all()


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        LogisticRegression().decide(threshold=0.2)
    with pytest.raises(ParameterError, match="no `predict_proba`"):
        BayesDecision(LinearSVC()).fit(*two_normals())
    with pytest.raises(AttributeError, match="cannot be saved"):
        _ = BayesDecision(GaussianNB()).fit(*two_normals()).model_
