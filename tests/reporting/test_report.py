import re
import warnings

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pictured import CLASSES, DOLLARS, KOREAN, LEVELS, SCRIPT, TARGET, Document, awkward, loans
from samples import simulated
from sklearn.linear_model import LogisticRegression as Foreign

from oddsmith import (
    AdditiveLogisticRegression,
    DataFile,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    OddsmithError,
    ParameterError,
    SeparationWarning,
    compare,
    evaluate,
    report,
)
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.cross_validation import cross_validate
from oddsmith.plot.arguments import model_of
from oddsmith.present.drawing.thresholds import stops
from oddsmith.present.drawing.typical import typical_cases


@pytest.fixture
def written(tmp_path):
    def write(*arguments, **options):
        with warnings.catch_warnings(action="error"):
            report(*arguments, path=tmp_path / "report.html", **options)
        return Document(tmp_path / "report.html")

    return write


def test_training_rows_are_cross_validated(written):
    X, y = simulated(300, 40, strength=0)
    model = LogisticRegression().fit(X, y)
    page = written(model, X, y)
    validated = compare(X, y, models="logistic").table["auc"][0]
    assert validated < 0.6 < evaluate(model, X, y).metrics["auc"]
    assert f"AUC {validated:.3f}" in page.findings
    assert "5-fold cross-validation" in page.findings
    assert "No. Do not rely on it." in page.findings
    assert "What matters most" not in page.text
    assert "held-out" not in page.text


def test_an_additive_model_shows_its_shapes(written):
    X, y = simulated(400, 3)
    page = written(AdditiveLogisticRegression(interactions=[(0, 1)]).fit(X, y), X, y)
    assert "5-fold cross-validation" in page.findings
    assert "What x2 adds to the score" in page.text
    assert "What x0 and x1 add together" in page.text


def test_other_rows_are_judged_as_they_are_and_the_rule_is_stated(written):
    rule = LogisticRegression().fit(loans(), "status").decide(costs={"late": 4})
    new = loans(250, seed=1)
    page, metrics = written(rule, new), evaluate(rule, new).metrics
    assert "status is late (the event) and not good" in page.findings
    assert "On 250 rows" in page.findings
    assert "held-out" not in page.text
    assert "A missed late costs 4, and a false alarm 1" in page.findings
    assert f"AUC {metrics['auc']:.3f}" in page.findings
    assert "probability exceeds 0.2" in page.findings
    assert f"cost is {metrics['cost']:.3f} per row" in page.findings
    assert "cross-validat" not in page.text.lower()


def test_rows_that_include_the_training_rows_are_not_held_out(written):
    table = loans()
    page = written(LogisticRegression().fit(table[:400], "status"), table)
    assert "seem to overlap" in page.findings
    assert "held-out" not in page.text


def test_a_weight_is_a_count_of_rows(written):
    table = loans(200).with_columns(n=3)
    page = written(LogisticRegression().fit(table, "status", sample_weight="n"), table)
    assert "200 rows of total weight 600" in page.findings
    assert "cross-validation on 600 rows" in page.text


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianDiscriminantAnalysis()])
def test_awkward_text_stays_text_and_nothing_is_fetched(written, estimator):
    table, settings = awkward(), dict(mpl.rcParams)
    with pytest.warns(DataWarning, match="dates"):
        page = written(estimator.fit(table, TARGET), table)
    assert dict(mpl.rcParams) == settings
    assert all(name in page.text for name in (SCRIPT, DOLLARS, KOREAN, *LEVELS, *CLASSES))
    assert f"that {TARGET} is" in page.findings
    assert "b" not in page.tags
    assert page.tags.count("script") == 1
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert "://" not in page.source
    assert len(page.ids) == len(set(page.ids))


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianDiscriminantAnalysis()])
def test_it_holds_no_rows_and_does_not_grow_with_them(written, estimator):
    table = loans(60_000).with_columns(name=pl.format("person-{}", pl.int_range(pl.len())))
    with pytest.warns(DataWarning, match="name"):
        page = written(estimator.fit(table, "status"), table)
    assert "person-" not in page.source
    assert "Left out name: text that is seldom repeated" in page.findings
    assert page.tags.count("use") < 300  # Each marker and tick is one.
    assert len(page.source) < 400_000


@pytest.mark.parametrize(
    ("estimator", "n_classes", "options", "expected"),
    [
        (LogisticRegression(firth=True), 2, {"threshold": 0.3}, "Firth's logistic"),
        (LogisticRegression(C=1e-4, l1_ratio=1.0), 2, {"priors": [0.9, 0.1]}, "leaves 0 terms"),
        (LogisticRegression(), 3, {"costs": {2: 5}, "abstain_cost": 0.3}, "It abstains in"),
        (GaussianDiscriminantAnalysis(covariance="per_class"), 4, {}, "Quadratic discriminant"),
    ],
)
def test_other_models_and_decisions(written, estimator, n_classes, options, expected):
    X, y = simulated(400, 3, n_classes)
    page = written(estimator.fit(X, y).decide(**options), X, y)
    assert expected in page.text
    assert not re.search(r"\b(nan|None|inf)\b", page.text.partition("Findings")[2])
    assert page.tags.count("svg") >= 6


def test_a_column_that_gives_the_outcome_away_comes_first(written):
    table = loans()
    fee = (table["status"] == "late") * 30.0 + np.random.default_rng(1).normal(0, 6, len(table))
    leaky = table.with_columns(fee=fee)
    page = written(LogisticRegression(C=1.0).fit(leaky, "status"), leaky)
    assert "trusted?\nNot until this question is answered.\n\nDoes fee give" in page.findings
    sound = written(
        LogisticRegression(formula="income + log(age) + home").fit(table, "status"), table
    )
    assert "Yes, for rows like these" in sound.findings
    assert (
        "What matters most\nThe columns that move the probabilities most are income" in sound.text
    )
    assert all(re.search(r"\d", alt) and alt not in sound.text for alt in sound.alts)


@pytest.mark.parametrize("event", ["good", "late"])
def test_a_typical_case_is_the_weighted_mean_of_the_contributions(event):
    table = loans().with_columns(n=pl.int_range(pl.len()) % 3 + 1)
    rule = LogisticRegression(event=event).fit(table, "status", "n").decide(costs={"late": 3})
    model = model_of(rule)
    cases = typical_cases(model, model.labelled(Inputs(table), as_fitted=True))
    assert len(cases) == 2 and cases[0].label == event
    for case in cases:
        weights = table["n"].to_numpy() * (rule.predict(table) == case.label)
        means = np.average(rule.contributions(table).to_numpy(), 0, weights)
        assert_allclose([case.base, *case.parts.values()], means)
    assert not typical_cases(model, model.labelled(Inputs(table[:9])))


@pytest.mark.parametrize("event", ["good", "late"])
def test_the_stops_reach_a_rare_class_and_are_evaluates(event):
    model, new = LogisticRegression(event=event).fit(loans(), "status"), loans(seed=1)
    found = stops(evaluate(model.decide(priors={"late": 0.003}), new))
    assert {"late": 0.001, "good": 0.999}[event] in [stop.threshold for stop in found]
    for stop in found[::9]:
        rule = model.decide(priors={"late": 0.003}, threshold=stop.threshold)
        assert_allclose(stop.confusion, evaluate(rule, new).totals.confusion, atol=1e-9)


def test_each_action_of_many_has_its_count_and_cost(written):
    X, y = simulated(400, 3, 3)
    rule = LogisticRegression().fit(X[:200], y[:200]).decide(costs={2: 5, (0, 1): 2})
    page, actions = written(rule, X[200:] + 1e-3, y[200:]), rule.predict(X[200:] + 1e-3)
    assert "Predicting 1 for 0 costs 2; getting 2 wrong costs 5; any other" in page.findings
    for action, count in enumerate(np.bincount(actions)):
        assert re.search(f'"row"[^>]*>{action}</th><td[^>]*>{count}</td>', page.source)
    assert not page.stops


def test_a_recalibrated_model_is_not_judged_by_another(written):
    model = LogisticRegression().fit(loans(), "status").recalibrate(loans(seed=1), "status")
    assert "That is not known" in written(model, loans()).findings


def test_costs_from_a_column_are_named_and_added_up(written):
    model = LogisticRegression().fit(loans(), "status")
    rule = model.decide(costs={"late": "loss"})
    new = loans(300, seed=1).with_columns(loss=pl.int_range(pl.len()) % 7)
    page = written(rule, new)
    lost = new.filter((rule.predict(new) == "good") & (new["status"] == "late").to_numpy())["loss"]
    assert "A missed late costs the row's loss, and a false alarm 1" in page.findings
    assert re.search(f'"row"[^>]*>good</th>(<td[^<]*</td>){{3}}<td[^>]*>{lost.sum()}<', page.source)
    training = loans().with_columns(loss=3)
    validated = cross_validate(model_of(rule), Inputs(training)).metrics["cost"]
    alike = model_of(model.decide(costs={"late": 3}))
    assert_allclose(validated, cross_validate(alike, Inputs(training)).metrics["cost"])
    assert not page.stops


def test_separation_is_told(written):
    table = loans().with_columns(flag=(pl.col("status") == "late") & (pl.col("age") > 50))
    with pytest.warns(SeparationWarning):
        model = LogisticRegression().fit(table, "status")
    page = written(model, table)
    assert "flag[True] separates the classes" in page.findings
    assert "has no p-value or interval" in page.findings


def test_performance_is_left_out_when_it_cannot_be_measured(written):
    X, y = np.arange(9.0)[:, None], np.arange(9) == 4
    page = written(LogisticRegression().fit(X, y), X, y)
    assert "Not measured" in page.findings
    assert "AUC" not in page.text


def test_the_mean_of_a_class_of_one_row_is_not_shown(written):
    X, y = simulated(100, 2)
    X[0], y[0] = 7.654, 2
    assert "7.654" not in written(GaussianDiscriminantAnalysis().fit(X, y), X, y).text


def test_held_out_rows_of_one_class(written):
    page = written(LogisticRegression().fit(loans(), "status"), loans(seed=1).filter(status="good"))
    assert "No row is late" in page.findings
    assert not re.search(r"\b(nan|None|inf)\b", page.text.partition("Findings")[2])


def test_a_comparison(written):
    result = compare(loans(), "status", costs={"late": 3})
    page = written(result)
    assert result.verdict.replace("`", "") in page.findings
    assert all(name in page.text for name in result.table["model"])
    result = compare(np.arange(60.0)[:, None] % 7, np.arange(60) % 3, models=["lda", "qda"])
    assert "How the rows of each class were predicted" in written(result).text


def test_mistakes_are_named_and_nothing_is_lost(tmp_path):
    (table := loans()).write_csv(source := tmp_path / "loans.csv")
    model, before = LogisticRegression().fit(table, "status"), source.read_bytes()
    with pytest.raises(OddsmithError, match="also an input"):
        report(model, source, "status", source)
    with pytest.raises(OddsmithError, match="lacks"):
        report(model, table.drop("age"), "status", source)
    with pytest.raises(ParameterError, match="Name the file"):
        report(model, table, "status")
    with pytest.raises(ParameterError, match="oddsmith model"):
        report(Foreign().fit(*simulated(50, 2)), table, "status", source)
    assert source.read_bytes() == before
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianDiscriminantAnalysis()])
def test_streamed_rows_are_cross_validated_too(written, estimator, tmp_path):
    X, y = simulated(600, 60, strength=0)
    pl.DataFrame(X).with_columns(y=y).write_parquet(path := tmp_path / "rows.parquet")
    rule = estimator.fit(source := DataFile(path, stream=True), "y").decide(costs={1: 2})
    page = written(rule, source)
    assert "cross-validation on 600 rows" in page.text
    validated = float(re.search(r"AUC ([\d.]+)", page.findings)[1])
    assert validated < 0.58 < 0.65 < evaluate(rule, source).metrics["auc"]
