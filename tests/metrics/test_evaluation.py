import json
import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from reference import case_names, case_table, load_case
from samples import simulated, two_normals
from scipy.special import expit, logit
from scipy.stats import zscore
from sklearn import metrics as sk
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from oddsmith import (
    BayesDecision,
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    evaluate,
)
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import ChangedRows
from oddsmith.metrics import totals as metrics
from oddsmith.metrics.evaluate import evaluate_scored
from oddsmith.metrics.totals import Scored


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
@pytest.mark.parametrize("name", case_names("glm", "multinomial"))
def test_metrics_match_r(name):
    case = load_case(name)
    table, roles = case_table(case), {"sample_weight": case["weights"], "offset": case["offset"]}
    table = table.drop(case["cluster"] or [])
    model = LogisticRegression().fit(table, case["target"], **roles)
    for part in ("train", "test") if case["test_data"] else ("train",):
        expected = case["expected"][part]
        result = evaluate(
            model, table if part == "train" else case_table(case, "test_data"), **roles
        )
        assert result.metrics["log_loss"] == pytest.approx(expected["log_loss"], rel=1e-5)
        if "roc" in expected:
            found = [result.metrics[key] for key in ("brier", "auc", "auc_low", "auc_high")]
            wanted = [expected["brier"], expected["roc"]["auc"], *expected["roc"]["ci"]]
            assert found == pytest.approx(wanted, abs=1e-7)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [(0.5, [("No", 9644, 23), ("Yes", 252, 81)]), (0.2, [("No", 9432, 235), ("Yes", 138, 195)])],
)
def test_the_textbook_confusion_tables(threshold, expected):
    table = case_table(load_case("lda_default_moment"))
    model = GaussianDiscriminantAnalysis(unbiased=True).fit(table, "default")
    assert evaluate(model.decide(threshold=threshold), table).confusion.rows() == expected


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_metrics_match_scikit_learn(estimator, n_classes):
    pytest.importorskip("sklearn", "1.7")  # Earlier ones take no matrix for a Brier score.
    X, y = simulated(600, 3, n_classes)
    model = estimator.fit(X[:300], y[:300])
    weight, probabilities = np.random.default_rng(0).random(600), model.predict_proba(X)
    result, weighted = evaluate(model, X, y, sample_weight=weight), {"sample_weight": weight}
    expected = {
        "log_loss": sk.log_loss(y, probabilities, **weighted),
        "brier": sk.brier_score_loss(y, probabilities, **weighted),
        "accuracy": sk.accuracy_score(y, model.predict(X), **weighted),
        "auc": sk.roc_auc_score(y == 1, probabilities[:, 1], **weighted),
        "average_precision": sk.average_precision_score(y == 1, probabilities[:, 1], **weighted),
    }
    if n_classes > 2:
        expected["auc_macro"] = sk.roc_auc_score(y, probabilities, multi_class="ovr", **weighted)
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected, rel=1e-12)
    confusion = sk.confusion_matrix(y, model.predict(X), **weighted)
    np.testing.assert_allclose(result.confusion.drop("actual").to_numpy(), confusion)


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (0.02, 3), (1e-8, 1), (4, -2), (-2, 1)])
@pytest.mark.filterwarnings("ignore:These rows are unlike")  # They are shifted on purpose.
def test_the_calibration_line_matches_statsmodels(stretch, shift):
    X, y = two_normals()
    model = LogisticRegression().fit(X, y)
    new = stretch * X + shift
    odds = np.diff(model.predict_log_proba(new))[:, 0]
    found, binomial = evaluate(model, new, y).metrics, sm.families.Binomial()
    slope = sm.GLM(y, sm.add_constant(zscore(odds)), binomial).fit().params[1] / odds.std()
    assert found["calibration_slope"] == pytest.approx(slope, rel=1e-6)
    assert expit(odds + found["calibration_intercept"]).mean() == pytest.approx(y.mean(), abs=1e-9)


def test_calibration_bins():
    X, y = two_normals()
    model = LogisticRegression().fit(X, y)
    order = np.argsort(probabilities := model.predict_proba(X)[:, 1])
    table = evaluate(model, X, y).calibration
    assert table["rows"].to_list() == [100] * 10
    np.testing.assert_allclose(
        table["predicted"], probabilities[order].reshape(10, -1).mean(axis=1)
    )
    wilson = sm.stats.proportion_confint(y[order].reshape(10, -1).sum(axis=1), 100, method="wilson")
    np.testing.assert_allclose(table.select("low", "high").to_numpy().T, wilson, atol=1e-12)


@given(st.integers(0, 1000), st.integers(2, 3))
def test_a_weight_is_a_repeated_row(seed, n_classes):
    X, y = simulated(150, 2, n_classes, seed)
    weight = np.random.default_rng(seed).integers(0, 4, 150)
    rule = GaussianDiscriminantAnalysis().fit(X, y).decide(costs={0: 3}, abstain_cost=0.45)
    weighted = evaluate(rule, X, y, sample_weight=weight)
    repeated = evaluate(rule, X.repeat(weight, axis=0), y.repeat(weight))
    assert weighted.metrics == pytest.approx(repeated.metrics, rel=1e-7, nan_ok=True)
    assert weighted.confusion.equals(repeated.confusion)


@pytest.mark.parametrize("event", [False, True])
def test_the_sweep_finds_the_threshold_that_the_costs_imply(event):
    X, y = simulated(100_000, 2, strength=2)
    rule = LogisticRegression(event=event).fit(X, y == 1).decide(costs={True: 4})
    result = evaluate(rule, X, y == 1)
    cheapest = result.thresholds.sort("cost").row(0, named=True)
    assert result.event is event
    assert cheapest["threshold"] == pytest.approx(rule.threshold_, abs=0.03)
    in_force = result.thresholds.filter(pl.col("threshold") >= rule.threshold_)["cost"][-1]
    assert in_force == pytest.approx(result.metrics["cost"])
    chosen = rule.estimator_.decide(threshold=cheapest["threshold"]).predict(X) == event
    assert chosen.sum() == cheapest["true_positives"] + cheapest["false_positives"]


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_the_cost_of_a_decision(estimator):
    X, y = simulated(900, 3, 3)
    options = {"costs": {(0, 2): 6, 1: 2}, "priors": [0.2, 0.3, 0.5], "abstain_cost": 0.7}
    rule = BayesDecision(estimator, **options, abstain_label=3).fit(X, y)
    predicted, result = rule.predict(X), evaluate(rule, X, y, reweight=False)
    costs = np.array([[0, 1, 6, 0.7], [2, 0, 2, 0.7], [1, 1, 0, 0.7]])[y, predicted]
    expected = {
        "cost": costs.mean(),
        "cost_at_priors": np.dot([costs[y == k].mean() for k in range(3)], options["priors"]),
        "accuracy": rule.score(X, y),
        "abstained": (predicted == 3).mean(),
        "accuracy_answered": (predicted == y)[predicted < 3].mean(),
    }
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)
    assert "differ from the priors" in str(result)


def test_a_decision_at_the_end_of_a_pipeline_counts():
    X, y = two_normals()
    rule = BayesDecision(LogisticRegression(event=False), costs={False: 4})
    piped = evaluate(make_pipeline(StandardScaler(), rule).fit(X, y), X, y)
    assert piped.metrics == pytest.approx(evaluate(rule.fit(X, y), X, y).metrics, abs=1e-6)
    assert piped.event is False


def test_log_loss_is_exact_where_a_probability_underflows():
    model = LogisticRegression().fit(*two_normals())
    far = np.array([[1000.0, 0], [0, 0]])
    expected = -model.predict_log_proba(far)[[0, 1], [0, 1]].mean()
    assert evaluate(model, far, [False, True]).metrics["log_loss"] == pytest.approx(expected)


def test_certain_probabilities_of_another_library():
    X, y = two_normals()
    tree = DecisionTreeClassifier(random_state=0).fit(X[:500], y[:500])
    found = evaluate(tree, X, y).metrics
    assert found["log_loss"] == pytest.approx(sk.log_loss(y, tree.predict_proba(X)))
    wrong_rates = [y[tree.predict(X) == label].mean() for label in (False, True)]
    slope = np.diff(logit(wrong_rates))[0] / (2 * logit(1 - 2.0**-53))
    assert found["calibration_slope"] == pytest.approx(slope)
    assert np.isnan(evaluate(tree, X[:500], y[:500]).metrics["calibration_slope"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_streamed_rows_are_ranked_in_bounded_memory(monkeypatch, n_classes):
    X, y = simulated(300_000, 2, n_classes)
    model = LogisticRegression().fit(X, y).decide(priors={0: 0.3}).model_
    rows = model.labelled(Inputs(X, y)).rows
    streamed = Scored.of(model, ChangedRows(rows, lambda block: block))
    pickle.dumps(streamed.forecaster)
    exact = evaluate_scored(Scored.of(model, rows), model.classes, 1)
    assert evaluate_scored(streamed, model.classes, 1).metrics == exact.metrics

    monkeypatch.setattr(metrics, "MOST_EXACT_CELLS", 1000)
    rounded = evaluate_scored(streamed, model.classes, 1)
    assert rounded.thresholds.height < 60_000
    assert rounded.metrics == pytest.approx(exact.metrics, abs=2**-11)  # The grid's step.
    assert rounded.metrics["auc"] == pytest.approx(exact.metrics["auc"], abs=1e-6)
    assert "rounded" in str(rounded)
    line = rounded.thresholds.row(9000, named=True)
    chosen = model.probabilities(rows)[:, 1] >= line["threshold"]
    assert line["true_positives"] == (chosen & (y == 1)).sum()


def test_one_class_leaves_gaps_and_says_why():
    X, y = two_normals()
    result = evaluate(LogisticRegression().fit(X, y), X[y], y[y])
    content = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert content["metrics"]["auc"] is None
    assert content["metrics"]["log_loss"] > 0
    assert "No row is `False`" in str(result)
    assert result.thresholds["specificity"].is_null().all()


def test_labels_stay_text():
    X, y = two_normals()
    labels = np.where(y, "<script>\x1b[2J", "actual")
    result = evaluate(LogisticRegression(event="<script>\x1b[2J").fit(X, labels), X, labels)
    assert "<script>" not in result._repr_html_()
    assert "The event is `<script>\\x1b[2J`" in str(result)
    assert result.confusion.shape == (2, 3)


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_bad_input_is_named(estimator):
    X, y = simulated(100, 2)
    model = estimator.fit(X, y)
    with pytest.raises(DataError, match="`2` is not one of the classes"):
        evaluate(model, X, y + 1)
    with pytest.raises(DataError, match="99 values"):
        evaluate(model, X, y[1:])
    with pytest.raises(DataError, match="positive weight"):
        evaluate(model, X, y, sample_weight=np.zeros(100))
    with pytest.raises(DataError, match="y is None"):
        evaluate(model, X)


@pytest.mark.parametrize("form", ["frame", "query", "path"])
def test_the_column_of_weights_named_at_fit_is_used_where_it_is_present(form, tmp_path):
    table = pl.DataFrame({"x": [0.0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 5, 15]})
    model = LogisticRegression().fit(table, "y", sample_weight="n")
    table.write_csv(tmp_path / "counts.csv")
    X = {"frame": table, "query": table.lazy(), "path": tmp_path / "counts.csv"}[form]
    result = evaluate(model, X)
    assert result.n_obs == 60 and "weighted by `n`" in str(result)
    assert evaluate(model, table.drop("n")).n_obs == 4
    assert evaluate(model, table, sample_weight=np.ones(4)).n_obs == 4
