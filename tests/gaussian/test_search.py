"""`GaussianDiscriminantAnalysisCV`, on simulated classes and scikit-learn's tables."""

import pickle

import numpy as np
import polars as pl
import pytest
from gaussians import fitted, normal_classes, skewed, with_gaps
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith
from oddsmith import GaussianDiscriminantAnalysisCV
from oddsmith.gaussian import held_out
from oddsmith.gaussian.temperature import Labelled
from oddsmith.notices import collecting


def tuned(X, y, sample_weight=None, groups=None, **options):
    with collecting():
        return GaussianDiscriminantAnalysisCV(**options).fit(X, y, sample_weight, groups)


@parametrize_with_checks([GaussianDiscriminantAnalysisCV()])
@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)])
@pytest.mark.parametrize("shape", [(240, 4), (40, 60)])
def test_each_recorded_loss_is_that_of_plain_refits(cv, shape):
    X, y = normal_classes(*shape, n_classes=2, gap=0.4)
    weights = np.arange(len(y)) % 3 + 1
    shares = np.bincount(y, weights) / weights.sum()
    results = pl.DataFrame(tuned(X, y, weights, cv=cv).cv_results_)
    for row in results.filter(power_transform=0).head(3).to_dicts():
        expected, total, count = row.pop("log_loss"), 0, 0
        options = row | {"covariance": "per_class", "power_transform": False, "priors": shares}
        for training, test in cv.split(X):
            model = fitted(X[training], y[training], weights[training], **options)
            total -= model.predict_log_proba(X[test])[np.arange(len(test)), y[test]] @ weights[test]
            count += weights[test].sum()
        assert total / count == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_choice_is_a_plain_model(gaps):
    X, y = skewed(600)
    X = with_gaps(X) if gaps else X
    model = tuned(X, y, priors=[0.2, 0.2, 0.6])
    assert model.power_transform_
    same = fitted(X, y, priors=[0.2, 0.2, 0.6], **model.best_params_)
    assert_allclose(model.predict_proba(X), same.predict_proba(X), atol=1e-12)


def test_it_beats_the_textbook_fits_on_real_measurements():
    X, y = load_breast_cancer(return_X_y=True)
    models = (
        tuned(X[::2], y[::2]),
        fitted(X[::2], y[::2]),
        fitted(X[::2], y[::2], covariance="per_class"),
    )
    ours, *others = (log_loss(y[1::2], model.predict_proba(X[1::2])) for model in models)
    assert ours < 0.9 * min(others)


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_normal_classes_lose_almost_nothing(covariance):
    X, y = normal_classes(12_000, 5)
    if covariance == "shared":
        X = X[y == 0].repeat(3, axis=0)[np.random.default_rng(0).permutation(12_000)] + y[:, None]
    models = tuned(X[:1500], y[:1500]), fitted(X[:1500], y[:1500], covariance=covariance)
    ours, exact = (log_loss(y[1500:], model.predict_proba(X[1500:])) for model in models)
    assert ours < 1.01 * exact


@pytest.mark.parametrize("most_rows", [1 << 14, 200])
def test_units_order_and_the_scale_of_sampling_weights_change_nothing(most_rows, monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_ROWS", most_rows)
    (X, y), generator = skewed(900), np.random.default_rng(0)
    moved, order = (X + 300) * [1e-5, 3, 1e4, 0.1], generator.permutation(len(y))
    weights = generator.uniform(0.5, 2, len(y))
    first, second = tuned(X, y, weights), tuned(moved[order], y[order], 1e3 * weights[order])
    assert first.best_params_ == second.best_params_
    assert_allclose(second.predict_proba(moved), first.predict_proba(X), atol=1e-8)


def test_a_sample_of_a_rare_class_is_weighted_back(monkeypatch):
    X, y = normal_classes(20_000, 3, 20)
    whole = tuned(X, y == 0).cv_results_["log_loss"][0]
    monkeypatch.setattr(held_out, "_MOST_ROWS", 4000)
    assert tuned(X, y == 0).cv_results_["log_loss"][0] == pytest.approx(whole, rel=0.05)


def test_a_signal_between_nearly_collinear_columns_is_kept():
    generator = np.random.default_rng(0)
    y, start = np.arange(600) % 2, generator.uniform(1.6e9, 1.7e9, 600)
    X = np.c_[start, start + generator.normal(20 + 6 * y, 3)]
    assert tuned(X, y).score(X, y) > 0.8


def test_groups_stay_in_one_fold():
    X, y = normal_classes(40, 20, 2, gap=0.2)
    X, y, groups = X.repeat(5, axis=0), y.repeat(5), np.arange(40).repeat(5)
    assert tuned(X, y).cv_results_["log_loss"][0] < 0.1
    assert tuned(X, y, groups=groups).cv_results_["log_loss"][0] > 0.4


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_tiny_class_and_a_category_are_fitted(size):
    X, y = skewed()
    y[:size] = 3
    table = pl.from_numpy(X).with_columns(kind=pl.Series(["a", "b", "c"] * 100).scatter(9, "rare"))
    model = tuned(table, y)
    assert len(model.classes_) == 4
    assert log_loss(y, model.predict_proba(table)) < log_loss(
        y, fitted(table, y).predict_proba(table)
    )


@pytest.mark.parametrize("kind", ["stream", "dask"])
def test_long_data_in_parts_is_tuned_as_well_as_in_memory(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "_MOST_ROWS", 2000)
    monkeypatch.setenv("ODDSMITH_MEMORY", "200kB")
    X, y = skewed(6000)
    table = with_gaps(X).with_columns(y=y).sort("y")
    if kind == "stream":
        table.write_csv(tmp_path / "rows.csv")
        parted = oddsmith.DataFile(tmp_path / "rows.csv", stream=True)
    else:
        parted = pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), npartitions=4)
    with collecting():
        ours, theirs = (tuned(rows, "y").predict_proba(table) for rows in (parted, table))
    assert log_loss(table["y"], ours) == pytest.approx(log_loss(table["y"], theirs), rel=0.01)


def test_a_file_and_a_pickle_repeat_the_search(tmp_path):
    X, y = skewed()
    model = tuned(X, y, cv=3)
    oddsmith.save(model, tmp_path / "model.json")
    loaded, thawed = oddsmith.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))
    assert repr(loaded) == "GaussianDiscriminantAnalysisCV(cv=3)"
    assert np.array_equal(thawed.cv_results_["log_loss"], model.cv_results_["log_loss"])
    for other in (loaded, thawed, clone(loaded).fit(X, y)):
        assert np.array_equal(other.predict_proba(X), model.predict_proba(X))
    assert "Cross-validation chose" in " ".join(loaded.summary().notes)


def test_a_wild_training_row_rules_out_normal_tails():
    X, y = normal_classes(3000, 4)
    assert tuned(X, y).dof_ == np.inf
    X[0] += 30 * (X[0] - X[y == y[0]].mean(axis=0))
    model = tuned(X, y)
    assert np.isfinite(model.cv_results_["dof"]).all()
    assert model.predict_log_proba(1e6 * X[:50]).min() > -500


def test_few_rows_without_an_error_do_not_make_it_certain():
    X, y = np.r_[-20:0, 1:21][:, None] / 1.0, np.arange(40) // 20
    model = tuned(X + 2 * np.sign(X), y)
    assert model.score(X, y) == 1
    assert model.cv_results_["log_loss"][0] * 40 > 0.1


def test_classes_far_apart_get_sure_probabilities():
    X, y = normal_classes(1080, 3, 2, gap=30)
    logs = tuned(X[:80], y[:80]).predict_log_proba(X[80:])
    assert 1e-7 < -logs[np.arange(1000), y[80:]].mean() < 1e-4


def test_margins_count_a_frequency_as_repeated_rows():
    generator = np.random.default_rng(0)
    y, counts = np.arange(60) % 2, generator.integers(0, 4, 60)
    logs = np.eye(2)[:, y] * generator.normal(50, 10, 60)
    found = []
    for rows, weight in (np.arange(60), counts), (np.arange(60).repeat(counts), 1):
        labelled = Labelled.of(y[rows], weight * np.ones(len(rows)), np.zeros((2, len(rows))))
        part = np.ascontiguousarray(logs[:, rows])
        found.append(labelled.moderated(part, labelled.tempered(part, 0.7, 1e-9)))
    assert found[0].temperature == pytest.approx(found[1].temperature)
    assert 1e-3 < found[0].loss < 2


def test_rare_levels_do_not_mute_a_rows_evidence():
    generator = np.random.default_rng(0)
    y = np.arange(12_000) % 2
    X = np.c_[generator.normal(2 * y), generator.random((len(y), 40)) < 0.002]
    model = tuned(X, y)
    assert 200 < model.dof_ < np.inf
