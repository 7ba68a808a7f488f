"""What code that was written for scikit-learn's estimators expects of ours."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import simulated
from sklearn import exceptions, linear_model
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFromModel, SequentialFeatureSelector
from sklearn.metrics import log_loss, make_scorer, matthews_corrcoef
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

import oddsmith
from oddsmith import (
    AdditiveLogisticRegression,
    BayesDecision,
    ConditionalLogisticRegression,
    DataError,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    OrdinalRegression,
    ParameterError,
    SeparationWarning,
)


@pytest.mark.parametrize(
    "model", [LogisticRegression(C=1), GaussianDiscriminantAnalysis()], ids=type
)
def test_many_whole_numbers_are_classes_if_they_repeat(model):
    rng, y = np.random.default_rng(0), np.arange(101).repeat(8)
    X = rng.normal(size=(101, 3))[y] + rng.normal(size=(len(y), 3))
    texts = np.char.zfill(y.astype(str), 3)
    expected = clone(model).fit(X, texts).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, 7 * y + 1000).predict_proba(X), expected)
    assert cross_val_predict(model, X, texts, cv=2, method="predict_proba").shape == expected.shape
    for quantity in (rng.normal(250, 45, len(y)).round(), np.arange(len(y))):
        for rows in (X, pd.DataFrame(X)):
            with pytest.raises(DataError, match="continuous quantity"):
                model.fit(rows, quantity)


def test_a_filter_on_scikit_learns_convergence_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(exceptions.ConvergenceWarning):
            LogisticRegression(max_iter=1).fit(*simulated(200, 3))
        warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
        assert not LogisticRegression(max_iter=1).fit(*simulated(200, 3)).converged_


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_sequential_selection_on_a_frame_with_gaps():
    X, y = simulated(300, 1)
    frame = pd.DataFrame({"noise": np.cos(np.arange(300)), "signal": X[:, 0]})
    frame[::9] = np.nan
    selector = SequentialFeatureSelector(LogisticRegression(missing="indicator"), cv=2)
    assert selector.fit(frame, X[:, 0] + 0.5 * y > 0).get_feature_names_out() == ["signal"]


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), OrdinalRegression(), AdditiveLogisticRegression(interactions=0)],
    ids=type,
)
def test_score_takes_an_offset_also_by_routing(model):
    X, y = simulated(200, 3)
    X, offset = X[:, 1:], X[:, 0]
    expected = []
    for own, held in KFold(2).split(X):
        fitted = clone(model).fit(X[own], y[own], offset=offset[own])
        expected.append(np.mean(fitted.predict(X[held], offset=offset[held]) == y[held]))
    with sklearn.config_context(enable_metadata_routing=True):
        asking = clone(model).set_fit_request(offset=True).set_score_request(offset=True)
        found = cross_val_score(asking, X, y, cv=KFold(2), params={"offset": offset})
    assert found.tolist() == expected


def test_a_conditional_score_takes_groups():
    (X, y), groups = simulated(200, 3), np.arange(200) // 4
    with warnings.catch_warnings(action="ignore"):  # Of groups of one class.
        model = ConditionalLogisticRegression().fit(X, y, groups)
    assert model.score(X, y, groups=groups) == np.mean(model.predict(X, groups) == y)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (LogisticRegression(), "coef_ intercept_"),
        (OrdinalRegression(), "coef_ cutpoints_"),
        (GaussianDiscriminantAnalysis(), "coef_ intercept_ means_ priors_ covariance_ scalings_"),
    ],
    ids=["logistic", "ordinal", "gaussian"],
)
def test_an_assignment_to_a_fitted_array_is_refused(model, names):
    model.fit(*simulated(200, 3))
    for name in names.split():
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[:] = 0
        with pytest.raises(AttributeError):
            setattr(model, name, 0)


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(C=1, l1_ratio=1),
        LogisticRegressionCV(Cs=2, cv=2),
        OrdinalRegression(),
        GaussianDiscriminantAnalysis(),
        AdditiveLogisticRegression(interactions=0),
        GaussianDiscriminantAnalysis(covariance="per_class"),
    ],
    ids=repr,
)
def test_a_constant_boolean_keeps_its_place(model, constant, tmp_path):
    X, y = simulated(300, 1)
    frame = pd.DataFrame({"flag": constant, "noise": np.cos(np.arange(300)), "signal": X[:, 0]})
    selector = SelectFromModel(model, max_features=1).fit(frame, y := X[:, 0] + 0.5 * y > 0)
    assert selector.get_feature_names_out() == ["signal"]
    oddsmith.save(selector.estimator_, tmp_path / "model.json")
    expected = clone(model).fit(frame.assign(flag=1.0), y).predict_proba(frame.assign(flag=1.0))
    for rows in (frame, frame.assign(flag=not constant)):
        found = oddsmith.load(tmp_path / "model.json").predict_proba(rows)
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.skipif(sklearn.__version__[:4] in ("1.6.", "1.7."), reason="they route no `score`")
def test_a_decision_routes_what_its_estimator_asks_for():
    X, y = simulated(200, 3)
    X, offset, weight, expected = X[:, 1:], X[:, 0], np.arange(200) % 3 + 1.0, []
    for own, held in KFold(2).split(X):
        model = LogisticRegression().fit(X[own], y[own], weight[own], offset[own])
        right = (model.predict_proba(X[held], offset=offset[held])[:, 1] >= 0.3) == y[held]
        expected.append(np.average(right, weights=weight[held]))
    with sklearn.config_context(enable_metadata_routing=True):
        asks = {"offset": True, "sample_weight": "w"}
        inner = LogisticRegression().set_fit_request(**asks).set_score_request(**asks)
        rule, params = BayesDecision(inner, threshold=0.3), {"offset": offset, "w": weight}
        found = cross_val_score(rule, X, y, cv=KFold(2), params=params, error_score="raise")
        np.testing.assert_allclose(found, expected)
        with pytest.raises(exceptions.UnsetMetadataPassedError):
            BayesDecision(LogisticRegression()).fit(X, y, offset=offset)


@pytest.mark.parametrize("options", [{"C": 1}, {"C": 1, "l1_ratio": 1}, {}], ids=str)
def test_a_class_of_weight_zero_is_never_predicted(options):
    (X, y), weights = simulated(400, 3, 3), {0: 1, 1: 2, 2: 0}
    model = LogisticRegression(class_weight=weights, **options).fit(X, y)
    # Two symmetric rows of slopes bear half the ridge of their difference, and the same lasso.
    twice = {"C": 2} if options == {"C": 1} else {}
    others = LogisticRegression(class_weight={1: 2}, **options | twice).fit(X[y < 2], y[y < 2])
    expected = np.c_[others.predict_proba(X), np.zeros(400)]
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    with pytest.raises(ParameterError, match="at least two classes"):
        model.set_params(class_weight={0: 0, 1: 0}).fit(X, y)


@pytest.mark.parametrize("scoring", ["matthews_corrcoef", make_scorer(matthews_corrcoef)], ids=type)
def test_any_scorer_chooses_as_a_grid_search_does(scoring):
    (X, y), Cs = simulated(200, 4), [0.001, 0.03, 1]
    peer = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10)
    search = GridSearchCV(peer, {"C": Cs}, scoring=scoring, cv=KFold(3)).fit(X, y)
    model = LogisticRegressionCV(Cs=Cs, scoring=scoring, cv=KFold(3), standardize=False).fit(X, y)
    np.testing.assert_allclose(model.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"])
    assert (model.C_, model.score(X, y)) == (search.best_params_["C"], search.score(X, y))


def weighted_loglik(estimator, X, y, sample_weight):
    assert isinstance(X, pd.DataFrame)
    return -log_loss(y, estimator.predict_proba(X), sample_weight=sample_weight)


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_a_scorer_gets_the_users_frame_and_the_model_keeps_none_of_it():
    X, y = simulated(150, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": [*"xyz"] * 50}, index=-np.arange(150))
    frame.loc[[-3, -7], "a"] = np.nan
    own, named = (
        LogisticRegressionCV(Cs=2, cv=3, scoring=s).fit(frame, y, np.linspace(0.5, 2, 150))
        for s in (weighted_loglik, "neg_log_loss")
    )
    np.testing.assert_allclose(own.scores_, named.scores_, rtol=1e-6)
    assert b"pandas" not in pickle.dumps(own)
    with pytest.raises(ParameterError, match="offset"):
        own.fit(frame, y, offset=X[:, 0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_folds_that_each_lack_a_class(n_classes):
    X, y = np.arange(2.0 * n_classes)[:, None], np.arange(n_classes).repeat(2)
    model = LogisticRegressionCV(Cs=[1e-6, 1], cv=KFold(n_classes))
    with pytest.warns(DataWarning, match="no training rows"):
        assert model.fit(X, y).C_ == 1e-6
    assert "No fold could be scored" in model.model_.tuned.describe()
    with pytest.warns(DataWarning, match="no training rows"):
        assert not model.set_params(scoring="accuracy").fit(X, y).scores_.any()
    with pytest.warns(DataWarning, match="no training rows"):
        assert model.set_params(scoring="neg_brier_score").fit(X, y).C_ == 1e-6


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_the_tuned_models_random_state_seeds_its_imputations():
    X, y = simulated(100, 2)
    X[::5, 0] = np.nan
    model = LogisticRegressionCV(Cs=[1], cv=2, missing="multiple", imputations=2)
    first, same, other = (model.set_params(random_state=s).fit(X, y).coef_ for s in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_twenty_thousand_classes_are_fitted_but_not_paired():
    y = np.arange(20_000).repeat(2)
    X = (y + np.resize([-0.1, 0.1], len(y)))[:, None]
    model = GaussianDiscriminantAnalysis().fit(X, y)
    assert np.array_equal(model.predict(X[::999]), y[::999])
    for work in (
        lambda: model.decide(abstain_cost=0.5),
        lambda: oddsmith.evaluate(model, X[:9], y[:9]),
    ):
        with pytest.raises(DataError, match="limit is 3,000"):
            work()
    with pytest.raises(DataError, match="limit is 20,000"):
        model.fit(np.r_[X, X[:2]], np.r_[y, -1, -1])


@pytest.mark.parametrize("unwanted", range(3))
def test_nor_is_a_separated_class_of_weight_zero_predicted(unwanted):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(class_weight={unwanted: 0}).fit(X, y)
    assert model.predict_proba(X)[:, unwanted].max() < 1e-4
    assert model.score(X[y != unwanted], y[y != unwanted]) > 0.95


@pytest.mark.parametrize("n_rows", [300, 60_000])
@pytest.mark.parametrize("constant", [True, False])
def test_a_constant_boolean_is_aliased(constant, n_rows):
    X, y = simulated(n_rows, 1)
    frame = pd.DataFrame({"flag": constant, "x": X[:, 0]})
    with pytest.warns(DataWarning, match="aliased"):
        model = LogisticRegression().fit(frame, y)
    assert model.aliased_terms_ == ["flag[True]"]
    assert model.summary(frame, y).terms["std_error"].is_null().to_list() == [False, True, False]
