import io
import pickle

import numpy as np
import polars as pl
import pytest
from loans import COLUMNS, fitted, loans
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import oddsmith as od
from oddsmith.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

X = loans(200, 4).with_columns(amount=pl.col("exposure").exp() * 3)
COSTS = {"bad": "amount", "good": 2}


def _by_hand(model):
    risk, amount = model.predict_proba(X)[:, 0], X["amount"].to_numpy()
    refused = risk * amount >= 2 * (1 - risk)
    costs = np.where(X["outcome"] == "bad", amount * ~refused, 2 * refused)
    return np.where(refused, "bad", "good").tolist(), costs.mean()


def test_each_row_is_decided_and_judged_at_its_own_cost(tmp_path):
    rule = fitted("logistic").decide(costs=COSTS)
    actions, cost = _by_hand(rule)
    od.save(rule, tmp_path / "rule.json")
    X.write_parquet(path := tmp_path / "rows.parquet")
    for twin in (rule, od.load(tmp_path / "rule.json"), pickle.loads(pickle.dumps(rule))):
        for rows in (X, X.lazy(), path):
            assert twin.predict(rows).tolist() == actions
            assert od.evaluate(twin, rows).metrics["cost"] == pytest.approx(cost)
    assert rule.actions_[rule.expected_cost(X).argmin(axis=1)].tolist() == actions
    assert od.load(tmp_path / "rule.json").costs == COSTS
    assert not hasattr(rule, "threshold_")


def test_the_column_is_needed_only_to_decide_and_stays_a_feature():
    rule = fitted("logistic").decide(costs=COSTS)
    assert rule.predict_proba(X.drop("amount")).shape == (200, 2)
    with pytest.raises(od.DataError, match="cost from `amount`, which the data lacks"):
        rule.predict(X.drop("amount"))
    with pytest.raises(od.DataError, match="`amount` has -1 at row 0"):
        rule.predict(X.with_columns(amount=-1))
    table = X.select(*COLUMNS, "amount", "outcome")
    rule = od.BayesDecision(od.LogisticRegression(), costs=COSTS).fit(table, "outcome")
    assert "amount" in rule.terms_
    assert rule.predict(X).tolist() == _by_hand(rule)[0]


def test_another_librarys_classifier_takes_the_column_too():
    chosen = make_column_transformer(("passthrough", ["debt"]))
    rule = od.BayesDecision(make_pipeline(chosen, GaussianNB()), costs=COSTS).fit(X, X["outcome"])
    actions, cost = _by_hand(rule)
    assert rule.predict(X).tolist() == actions
    assert od.evaluate(rule, X, X["outcome"]).metrics["cost"] == pytest.approx(cost)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_constant_column_compares_as_its_number(gaps):
    table = loans(200, gaps=gaps).select("debt", "outcome", amount=5.0)
    models = {"logistic": "logistic", "own": od.LogisticRegression(formula="~ I(debt**3)")}
    one, other = (
        od.compare(table, "outcome", models=models, costs={"bad": cost}, cv=2, exclude="amount")
        for cost in ("amount", 5)
    )
    np.testing.assert_allclose(one.table["cost"], other.table["cost"])


def test_the_command_takes_a_column_as_a_cost(tmp_path):
    X.drop("grade", "exposure").write_csv(data := tmp_path / "loans.csv")

    def run(*words):
        result = CliRunner().invoke(app, [*map(str, words)])
        assert result.exit_code == 0, result.output
        return result.stdout

    saved = tmp_path / "model.json"
    shown = run("fit", data, "-t", "outcome", "--cost", "bad=amount,good=2", "-o", saved)
    assert "own cost from `amount`" in " ".join(shown.split())
    scored = pl.read_csv(io.StringIO(run("predict", saved, data)))
    assert scored["prediction"].to_list() == _by_hand(od.load(saved))[0]
