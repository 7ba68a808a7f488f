import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from gaussians import fitted, normal_classes
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import GaussianDiscriminantAnalysis as GDA


@pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")
@parametrize_with_checks(
    [
        GDA(),
        GDA(shrinkage="auto", n_components=1),
        GDA(covariance="per_class"),
        GDA(covariance="per_class", shrinkage=1),
        GDA(covariance="per_class", pooling="auto"),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_and_grid_search():
    X, y = normal_classes(300, 4)
    pipeline = make_pipeline(StandardScaler(), GDA(), GDA()).set_output(transform="polars")
    grid = {"gaussiandiscriminantanalysis-2__covariance": ["shared", "per_class"]}
    search = GridSearchCV(pipeline, grid, n_jobs=2, cv=3, error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].terms_ == ["LD1", "LD2"]
    assert search.best_score_ > 0.7


def posteriors(seed):
    X, y = normal_classes(40_000, 4, seed=seed)
    return GDA(covariance="per_class", n_jobs=2).fit(X, y).predict_proba(X)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_fork():
    expected = [posteriors(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(posteriors, range(3))), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(posteriors, (0,)).get(60), expected[0])


def test_explain_is_bayes_rule():
    X, y = normal_classes(60, 2)
    model = GDA(covariance="per_class").fit(X, np.array(list("abc"))[y])
    table = model.explain(X[:5])
    joint = pl.col("prior") * pl.col("likelihood")
    assert table["class"].to_list() == list("abc") * 5
    assert_allclose(table["posterior"], table.select(joint / joint.sum().over("row")).to_series())
    assert_allclose(table["posterior"], model.predict_proba(X[:5]).ravel())


def test_a_model_of_a_table_samples_a_table():
    X, y = normal_classes(60, 2)
    model = GDA().fit(pl.DataFrame(X, schema=["a", "b"]), y)
    rows, labels = model.sample(500, random_state=1)
    assert rows.columns == ["a", "b"]
    assert_allclose(rows.filter(labels == 1).mean().row(0), model.means_[1], atol=0.3)


def test_only_a_shared_covariance_is_linear():
    model = GDA(covariance="per_class").fit(*normal_classes(60, 2))
    assert not any(hasattr(model, name) for name in ("coef_", "intercept_", "transform"))


def test_pickling():
    X, y = normal_classes(60, 2)
    model = GDA(covariance="per_class").fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame])
def test_batches_widen_the_training_range(container):
    X, y = normal_classes(120, 3)
    model = fitted(container(X[:30]), y[:30]).partial_fit(container(X[30:]), y[30:])
    assert not model.flags(container(X))["outside_range"].any()
    assert model.flags(container(X + 100))["outside_range"].all()


def test_a_decision_offers_the_flags_summary_and_terms_of_its_model():
    X, y = normal_classes(120, 3)
    model = fitted(X, y)
    rule = model.decide(costs={0: 3})
    assert rule.flags(2 * X).equals(model.flags(2 * X)) and rule.terms_ == model.terms_
    assert str(rule.summary()) == str(model.summary())


@pytest.mark.parametrize("labels", [[3, 5], ["a", "bb", "c"], np.arange(70)], ids=len)
@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_long_predictions_follow_the_probabilities(labels, covariance):
    X, y = normal_classes(40_000, 3, len(labels))
    model = fitted(X, np.array(labels)[y], covariance=covariance)
    probabilities, scores = model.predict_proba(X), model.decision_function(X)
    assert_allclose(probabilities[-5:], model.predict_proba(X[-5:]), atol=1e-12)
    assert_array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])
    scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
    assert_allclose(softmax(scores, axis=1), probabilities, atol=1e-12)
    rule = model.decide(costs={labels[0]: 4}, abstain_cost=0.3)
    assert_array_equal(rule.predict(X), rule.actions_[rule.expected_cost(X).argmin(axis=1)])
