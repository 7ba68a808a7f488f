"""`validate`, against R's rms and against a plain loop over the same resamples."""

import json
import math

import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

import oddsmith
from oddsmith import LogisticRegression, evaluate, validate
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import whole_block
from oddsmith.resampling.bootstrap import Bootstrap, Resamples
from oddsmith.resampling.loop import Fold
from oddsmith.resampling.splits import make_splits
from tests.reference import case_names, case_table, load_case

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")


def simulated(n=150, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    return X, np.digitize(X[:, 0] + rng.logistic(size=n), np.arange(classes - 1))


@pytest.mark.parametrize("name", case_names("validation"))
def test_the_corrected_figures_match_rms(name):
    case = load_case(name)
    expected = case["expected"]["bootstrap"]
    result = validate(LogisticRegression(), case_table(case), case["target"])
    assert result.apparent["auc"] == pytest.approx(case["expected"]["train"]["auc"])
    for ours, theirs in (("auc", "auc"), ("calibration_slope", "slope"), ("brier", "brier")):
        slack = 4 * expected["monte_carlo_error"][theirs] * math.sqrt(1 + 2000 / 200)
        assert result.corrected[ours] == pytest.approx(expected["corrected"][theirs], abs=slack)
    assert json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (LogisticRegression(formula="bs(x0, df=4) + x1 + kind"), 2),
        (LogisticRegression(), 2),
        (oddsmith.BayesDecision(oddsmith.GaussianDiscriminantAnalysis(), costs={2: 3}), 3),
        (oddsmith.OrdinalRegression(), 3),
    ],
)
def test_the_whole_fit_is_repeated(estimator, classes):
    X, y = simulated(classes=classes)
    kinds = ["rare"] + ["a", "b"] * 74 + ["b"]
    table = pl.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "kind": kinds, "y": y})
    result = validate(estimator, table, "y", resamples=4)
    data = training_data(Inputs(table, "y"), getattr(estimator, "estimator", estimator)._spec.terms)
    splits = Resamples.of(data, 4, 0, sampling=False, parcels=0, as_copies=True)
    for split, found in zip(splits, result.figures, strict=True):
        model = estimator.fit(drawn := table[split.training.rows], "y")
        figures = [evaluate(model, rows).metrics for rows in (drawn, table)]
        expected = [[each[name] for name in result.apparent] for each in figures]
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_row_order_and_the_scale_of_sampling_weights_change_nothing():
    X, y = simulated()
    w, order = np.linspace(0.5, 3, len(y)), np.random.default_rng(0).permutation(len(y))
    first = validate(LogisticRegression(), X, y, sample_weight=w, resamples=5)
    second = validate(
        LogisticRegression(), X[order], y[order], sample_weight=7 * w[order], resamples=5
    )
    assert first.corrected == pytest.approx(second.corrected)


def test_groups_and_cases_are_what_is_drawn():
    X, y = simulated(100)

    def optimism(*data, **vectors):
        return -validate(LogisticRegression(), *data, resamples=60, **vectors).optimism["log_loss"]

    copies = X.repeat(8, axis=0), y.repeat(8)
    assert optimism(*copies, groups=np.arange(800) // 8) == pytest.approx(optimism(X, y), rel=0.5)
    assert (
        max(optimism(*copies), optimism(X, y, sample_weight=np.full(100, 8))) < optimism(X, y) / 3
    )


@pytest.mark.parametrize("weight", [None, np.linspace(0.5, 3, 150)])
def test_copies_of_a_row_share_an_inner_fold(weight):
    X, y = simulated()
    data = training_data(Inputs(X.round(0), y, weight, offset=np.arange(150.0)), TermSettings())
    splits = Resamples.of(data, 2, 0, sampling=weight is not None, parcels=60, as_copies=False)
    inner = Fold(Bootstrap(data, splits), 0, 1).relearnt(TermSettings())[0]
    names = whole_block(inner.rows).offset
    held = [set(names[split.test.rows]) for split in make_splits(inner, 5)]
    assert sum(map(len, held)) == len(set(names)) < 120


def test_another_librarys_classifier_agrees_with_ours():
    X, y = simulated()
    ours = oddsmith.GaussianDiscriminantAnalysis(covariance="per_class", shrinkage=1.0)
    first, second = (validate(model, X, y, resamples=60) for model in (ours, GaussianNB()))
    assert first.apparent == pytest.approx(second.apparent)
    assert first.corrected["auc"] == pytest.approx(second.corrected["auc"], abs=0.02)


def test_what_cannot_be_validated_is_refused():
    X, y = simulated()
    with pytest.raises(ParameterError, match="resamples"):
        validate(LogisticRegression(), X, y, resamples=1)
    with pytest.raises(DataError, match="only 3 groups"):
        validate(LogisticRegression(), X, y, groups=np.arange(150) % 3)
    with pytest.raises(ParameterError, match="recalibrated"):
        validate(LogisticRegression().fit(X, y).recalibrate(X[:99], y[:99]), X, y)


def test_the_start_from_the_original_hessian_changes_no_figure(monkeypatch):
    X, y = simulated(1000, classes=3)
    quick = validate(LogisticRegression(), X, y, resamples=3).figures
    monkeypatch.setattr("oddsmith.glm.nearby._CASES", 10**6)
    np.testing.assert_allclose(
        quick, validate(LogisticRegression(), X, y, resamples=3).figures, 1e-6
    )
