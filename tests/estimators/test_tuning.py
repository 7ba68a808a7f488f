from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from penalties import Streamed
from samples import simulated
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import (
    DataError,
    DataWarning,
    LogisticRegression,
    LogisticRegressionCV,
    ParameterError,
    load,
    save,
)
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.glm import LogisticSettings
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.tune import Search

CS = [0.01, 0.1, 3.0]


@pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")
@parametrize_with_checks([LogisticRegressionCV(Cs=3, l1_ratios=(0.0, 1.0), cv=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_match_scikit_learn(n_classes, fit_intercept):
    pytest.importorskip("sklearn", "1.8")  # Earlier ones lay the attributes out by class.
    X, y = simulated(300, 5, n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    shared = {"Cs": CS, "l1_ratios": [0.0], "cv": StratifiedKFold(3), "scoring": "neg_log_loss"}
    shared["fit_intercept"] = fit_intercept
    ours = LogisticRegressionCV(standardize=False, **shared).fit(X, y, weight)
    theirs = linear_model.LogisticRegressionCV(
        solver="newton-cg", tol=1e-10, use_legacy_attributes=False, **shared
    ).fit(X, y, weight)
    for name in "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_", "coef_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6, strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape


BINARY = ["neg_brier_score", "roc_auc", "average_precision", "f1", "precision", "recall"]
MULTICLASS = ["neg_log_loss", "accuracy", "balanced_accuracy", "f1_macro", "roc_auc_ovr"]


@pytest.mark.parametrize("scoring", BINARY + MULTICLASS)
def test_scores_match_a_grid_search(scoring):
    """Which also learns each column's scale inside the fold."""
    X, y = simulated(240, 4, 2 if scoring in BINARY else 3, strength=1)
    X[:3, 0] *= 20
    Cs, folds = [0.1, 3.0], StratifiedKFold(3)
    ours = LogisticRegressionCV(Cs=Cs, l1_ratios=[0.5], cv=folds, scoring=scoring).fit(X, y)
    model = LogisticRegression(l1_ratio=0.5, standardize=True)
    search = GridSearchCV(model, {"C": Cs}, cv=folds, scoring=scoring).fit(X, y)
    assert_allclose(ours.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"], atol=1e-6)
    assert_allclose(ours.coef_, search.best_estimator_.coef_, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_rare_events_keep_their_slope(l1_ratio):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(2000, 3))
    y = generator.random(2000) < expit(-4.3 + 1.2 * X[:, 0])
    slope = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X, y).coef_[0, 0]
    assert slope == pytest.approx(LogisticRegression().fit(X, y).coef_[0, 0], rel=0.2)


@pytest.mark.parametrize("shape", [(300, 8), (60, 2000)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_units_order_storage_and_threads_change_nothing(shape, l1_ratio):
    X, y = simulated(*shape)
    X[:, :3] += y[:, None]
    model = LogisticRegressionCV(Cs=6, l1_ratios=[l1_ratio], n_jobs=2)
    expected, C = model.fit(X, y).predict_proba(X), model.C_
    other = sparse.csr_array(X * np.geomspace(1e-4, 1e4, shape[1]))
    model.set_params(n_jobs=1).fit(other[::-1], y[::-1])
    assert pytest.approx(C) == model.C_
    assert_allclose(model.predict_proba(other), expected, atol=1e-6)


def test_one_standard_error_rule():
    X, y = simulated(300, 20)
    model = LogisticRegressionCV(l1_ratios=[1.0], rule="1se").fit(X, y)
    scores = model.scores_[:, 0]
    means, best = scores.mean(axis=0), scores.mean(axis=0).argmax()
    near = means >= means[best] - scores[:, best].std(ddof=1) / np.sqrt(5)
    assert model.C_ == model.Cs_[near].min() < model.Cs_[best]


def test_splits_count_the_rows_as_given():
    X, y = simulated(90, 2)
    labels = [None if at % 9 == 0 else "ab"[code] for at, code in enumerate(y)]
    table = pl.DataFrame({"u": X[:, 0], "v": X[:, 1], "y": labels})
    kept = np.flatnonzero(np.arange(90) % 9)
    with pytest.warns(DataWarning):
        found = LogisticRegressionCV(Cs=CS, cv=[(range(45), range(45, 90))]).fit(table, "y")
    clean = LogisticRegressionCV(Cs=CS, cv=[(kept < 45, kept >= 45)]).fit(X[kept], y[kept])
    assert_allclose(found.scores_, clean.scores_)


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_stay_together(cv):
    """Copies of a row on both sides of a split would reward learning the noise."""
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = generator.normal(size=(40, 30))[groups], groups % 2
    assert LogisticRegressionCV(cv=cv).fit(X, y, groups=groups).scores_.mean(axis=0).max() < -0.55
    assert LogisticRegressionCV().fit(X, y).scores_.mean(axis=0).max() > -0.2


def test_offsets_and_class_weights_reach_every_fit():
    X, y = simulated(200, 3)
    training, held, offset = np.arange(150), np.arange(150, 200), X[:, 0] ** 2
    options = {"class_weight": "balanced", "standardize": True}
    tuned = LogisticRegressionCV(Cs=[0.1], cv=[(training, held)], **options).fit(X, y, None, offset)
    plain = LogisticRegression(C=0.1, **options)
    assert_allclose(tuned.coef_, plain.fit(X, y, None, offset).coef_, atol=1e-8)
    plain.fit(X[training], y[training], None, offset[training])
    logs = plain.predict_log_proba(X[held], offset=offset[held])
    assert tuned.scores_.item() == pytest.approx(logs[np.arange(50), y[held]].mean(), abs=1e-5)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_streamed_rows(scoring):
    data = training_data(Inputs(*simulated(3000, 6)), TermSettings())
    search = Search(Cs=6, l1_ratios=[1.0], scoring=scoring)
    settings = LogisticSettings(standardize=True)
    expected = search.tune(settings, data, 1)
    found = search.tune(settings, replace(data, rows=Streamed(data.rows)), 1)
    assert_allclose(found.Cs, expected.Cs)
    assert_allclose(
        found.scores.mean(axis=0)[:, 1:], expected.scores.mean(axis=0)[:, 1:], atol=0.01
    )
    assert "5-fold cross-validation chose the lasso penalty" in found.describe()


def test_a_saved_model_keeps_its_choice(tmp_path):
    X, y = simulated(200, 4, 3)
    model = LogisticRegressionCV(l1_ratios=[0.2, 1.0], Cs=5).fit(X, y)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (loaded.C_, loaded.l1_ratio_) == (model.C_, model.l1_ratio_)


def test_classes_too_rare_to_hold_out():
    X, y = simulated(60, 2)
    with pytest.warns(DataWarning, match="no training rows of `True`"):
        LogisticRegressionCV().fit(X, np.arange(60) == 0)
    with pytest.raises(DataError, match="No fold holds the classes"):
        LogisticRegressionCV(Cs=2, cv=LeaveOneOut(), scoring="roc_auc").fit(X[:12], y[:12])
    y[0] = 2
    with pytest.warns(DataWarning, match="no training rows of `2`"):
        assert (LogisticRegressionCV().fit(X, y).scores_ > -2).all()


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 1},
        {"cv": 2.5},
        {"cv": "five"},
        {"cv": []},
        {"cv": [([0, 1], [99])]},
        {"cv": [1, 2]},
        {"l1_ratios": 0.5},
        {"l1_ratios": [2]},
        {"scoring": "log_loss"},
        {"scoring": 3},
        {"rule": "min"},
    ],
)
def test_bad_options(options):
    with pytest.raises(ParameterError, match=next(iter(options))):
        LogisticRegressionCV(**options).fit(*simulated(30, 2))


@pytest.mark.parametrize("kind", ["plain", "weighted", "three classes", "rare column"])
def test_long_data_scores_as_separate_fits_do(kind):
    """Its folds start from a fit to all rows, of which nothing may remain."""
    X, y = simulated(30_000, 20, 2 + (kind == "three classes"))
    X += 0.7 * np.roll(X, 1, axis=1) + 5
    weight = np.random.default_rng(0).exponential(size=len(y)) if kind == "weighted" else None
    if kind == "rare column":
        X[:, 0] = (np.arange(len(y)) < 40) & (y == 1)
    Cs, folds = [10.0, 1e-3, 0.03], list(StratifiedKFold(3).split(X, y))
    tuned = LogisticRegressionCV(Cs=Cs, l1_ratios=[0, 1], cv=folds).fit(X, y, weight)
    weight = np.ones(len(y)) if weight is None else weight
    for fold, ratio, at in np.ndindex(tuned.scores_.shape):
        training, held = folds[fold]
        model = LogisticRegression(C=Cs[at], l1_ratio=ratio, standardize=True)
        logs = model.fit(X[training], y[training], weight[training]).predict_log_proba(X[held])
        expected = np.average(logs[np.arange(len(held)), y[held]], weights=weight[held])
        assert tuned.scores_[fold, ratio, at] == pytest.approx(expected, abs=2e-5)


def test_a_level_that_one_fold_holds_out_whole_does_no_harm():
    """In the other folds, only the gaps give its term a value, and a tiny one."""
    X, y = simulated(400, 1, strength=2)
    levels = [None if code and at % 3 else "ab"[at % 2] for at, code in enumerate(y)]
    levels[np.flatnonzero(y == 0)[0]] = "rare"
    with pytest.warns(DataWarning):
        model = LogisticRegressionCV().fit(pl.DataFrame({"x": X[:, 0], "level": levels}), y)
    assert model.scores_.min() > -0.75


def test_tiny_weights_change_only_the_scale_of_the_grid():
    X, y = simulated(300, 5, strength=3)
    plain, tiny = (
        LogisticRegressionCV(l1_ratios=[1]).fit(X, y, np.full(300, w)) for w in (1, 1e-12)
    )
    assert_allclose(tiny.Cs_, plain.Cs_ * 1e12)
    assert_allclose(tiny.scores_, plain.scores_, atol=1e-5)


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
@pytest.mark.parametrize("formula", [None, "bs(x, df=4) + level"])
@pytest.mark.parametrize("kind", ["folds", "time", "bootstrap"])
def test_fills_levels_and_knots_are_learnt_inside_each_split(kind, formula):
    X, y = simulated(240, 1, strength=2)
    levels = ["rare", *np.resize(["a", "b", "c"], 239)]
    table = pl.DataFrame({"x": np.where(X[:, 0] < 1, X[:, 0], np.nan), "level": levels})
    drawn = np.random.default_rng(0).integers(240, size=(3, 240))
    splits = {
        "folds": list(StratifiedKFold(3).split(X, y)),
        "time": list(TimeSeriesSplit(2).split(X)),
        "bootstrap": [(rows, np.setdiff1d(np.arange(240), rows)) for rows in drawn],
    }[kind]
    tuned = LogisticRegressionCV(Cs=[0.3], cv=splits, formula=formula).fit(table, y)
    plain = LogisticRegression(C=0.3, standardize=True, formula=formula)
    for fold, (training, test) in enumerate(splits):
        logs = plain.fit(table[training], y[training]).predict_log_proba(table[test])
        expected = logs[np.arange(len(test)), y[test]].mean()
        assert tuned.scores_[fold].item() == pytest.approx(expected, abs=1e-5)
        slopes = dict(zip(tuned.terms_, tuned.coefs_paths_[fold].ravel(), strict=False))
        assert_allclose([slopes[term] for term in plain.terms_], plain.coef_[0], atol=1e-3)


def test_a_formula_may_name_a_level_that_one_fold_lacks():
    X, y = simulated(200, 1, strength=2)
    table = pl.DataFrame({"x": X[:, 0], "level": ["rare", *np.resize(["a", "b"], 199)]})
    model = LogisticRegressionCV(Cs=CS, cv=KFold(3), formula="x + C(level, base='rare')")
    written_out = np.c_[X, table["level"] == "a", table["level"] == "b"]
    expected = LogisticRegressionCV(Cs=CS, cv=KFold(3)).fit(written_out, y).scores_
    assert_allclose(model.fit(table, y).scores_, expected, atol=1e-6)
