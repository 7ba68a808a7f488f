"""A pickle keeps all of an estimator, and names none of the classes inside it."""

import copy
import io
import pickle
from dataclasses import astuple
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest
from fixtures import pickled
from fixtures.make_model_files import fitted_models, rows_for
from samples import simulated, two_normals
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold

import oddsmith
from oddsmith import (
    BayesDecision,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    ModelFileError,
)

FIXTURES = Path(pickled.__file__).parent


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("oddsmith") or name in oddsmith.__all__, (module, name)
        return super().find_class(module, name)


class Noted(LogisticRegression):
    def fit(self, X, y):
        self.rows_ = len(X)
        return super().fit(X, y)


def again(model):
    return PublicOnly(io.BytesIO(pickle.dumps(model))).load()


def assert_same(copied, model):
    assert (type(copied), repr(copied)) == (type(model), repr(model))
    for name in (name for name in dir(model) if name[0] != "_" and name[-1] == "_"):
        assert hasattr(copied, name) == hasattr(model, name)
        if name == "model_" or not hasattr(model, name):
            continue
        ours, theirs = getattr(copied, name), getattr(model, name)
        if name == "estimator_":
            assert_same(ours, theirs)
        elif name == "decision_":
            np.testing.assert_equal(astuple(ours), astuple(theirs))
        elif isinstance(theirs, dict):
            np.testing.assert_equal(ours, theirs)
        elif isinstance(theirs, pl.DataFrame):
            assert ours.equals(theirs)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_every_kind_keeps_its_attributes_and_every_bit():
    for name, model in fitted_models().items():
        X = rows_for(name, 50, 5)
        for copied in (again(model), copy.deepcopy(model)):
            assert_same(copied, model)
            assert np.array_equal(copied.predict_proba(X), model.predict_proba(X))
            assert np.array_equal(copied.predict(X), model.predict(X))


def test_a_long_history_is_kept_whole():
    X, y = simulated(500, 5)
    model = LogisticRegression(solver="gradient_ascent", learning_rate=0.1).fit(X, y)
    assert len(model.history_) > 100
    assert again(model).history_.equals(model.history_)


@pytest.mark.parametrize("cv", [KFold(3), list(KFold(2).split(np.empty(1000)))], ids=type)
def test_a_search_keeps_its_record_and_its_splits(cv):
    X, y = two_normals()
    model = LogisticRegressionCV(Cs=np.array([0.1, 1]), l1_ratios=[0, 1], cv=cv).fit(X, y)
    assert_same(copied := again(model), model)
    assert copied.model_.tuned.describe() == model.model_.tuned.describe()
    assert repr(copied.model_.tuning.cv) == repr(cv)
    assert np.array_equal(copied.fit(X, y).scores_, model.scores_)


def test_a_generator_goes_on_from_where_it_was():
    X, y = two_normals()
    model = LogisticRegression(solver="stochastic_ascent", random_state=np.random.default_rng(1))
    copied = again(model.partial_fit(X, y))
    assert np.array_equal(copied.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_a_subclass_and_labels_that_no_file_holds():
    X, y = two_normals()
    labels = np.array([Fraction(1, 3), Fraction(1, 2)])
    model = Noted(class_weight={labels[0]: 2}).fit(X, labels[y * 1])
    assert_same(copied := again(model), model)
    assert copied.rows_ == len(X)
    assert_same(again(Noted(C=2)), Noted(C=2))


def test_what_scikit_learn_sets_is_kept():
    X, y = simulated(200, 3, 3)
    model = GaussianDiscriminantAnalysis().set_output(transform="polars").fit(X, y)
    assert again(model).transform(X).equals(model.transform(X))


def test_a_rule_keeps_the_model_that_it_was_made_on():
    X, y = two_normals()
    model = LogisticRegression().fit(X, y)
    rule = BayesDecision(FrozenEstimator(model), threshold=0.2, event=False).fit(X, y)
    model.fit(X, ~y)
    assert np.array_equal(again(rule).predict(X), rule.predict(X))


def test_joblib_maps_the_arrays(tmp_path):
    X, y = simulated(200, 3, 3)
    model = GaussianDiscriminantAnalysis(covariance="per_class").fit(X, y)
    joblib.dump(model, tmp_path / "m.joblib")
    mapped = joblib.load(tmp_path / "m.joblib", mmap_mode="r")
    assert isinstance(mapped.model_.fit.moments.means, np.memmap)
    assert np.array_equal(mapped.predict_proba(X), model.predict_proba(X))


def test_a_shallow_copy_shares_the_model():
    model = LogisticRegression().fit(*two_normals())
    for original in (model, model.decide(threshold=0.3)):
        assert (twin := copy.copy(original)) is not original
        assert twin.model_ is original.model_


def test_a_pickle_from_a_newer_release_is_refused():
    state = LogisticRegression().fit(*two_normals()).__getstate__()
    state["_model"]["version"] += 1
    with pytest.raises(ModelFileError, match="Upgrade oddsmith"):
        LogisticRegression().__setstate__(state)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.pickle")), ids=lambda p: p.parent.name)
def test_earlier_pickles_load(path):
    loaded, fresh = pickle.loads(path.read_bytes()), getattr(pickled, path.stem)()
    for rule in (loaded, again(loaded)):
        assert repr(rule) == repr(fresh)
        np.testing.assert_allclose(*(r.predict_proba(pickled.X) for r in (rule, fresh)), atol=1e-7)
        assert rule.predict(pickled.X).tolist() == fresh.predict(pickled.X).tolist()
