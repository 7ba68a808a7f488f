import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from loans import fitted, loans, log_odds
from typer.testing import CliRunner

import oddsmith as od
from oddsmith.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


@pytest.mark.parametrize("kind", ["formula", "offset", "additive", "lda", "naive Bayes"])
def test_a_score_is_a_line_in_the_log_odds(kind):
    model, X = fitted(kind, 0.1, True), loans(50, 2, 0.2)
    exact = 500 + 40 * (-log_odds(model, X) / np.log(2) - np.log2(19))
    for decimals in (0, 3):
        card = model.scorecard(500, 19, 40, decimals=decimals)
        np.testing.assert_allclose(card.score(X), exact, 0, 3.5 / 10**decimals)
    assert card.table["variable"].unique(maintain_order=True).len() == model.contributions(X).width


def _by_hand(table, name, value):
    lines = table.filter(variable=name)
    if value is None or isinstance(value, str):
        return lines.filter(value=value or "missing")["points"].item()
    lines = lines.filter(pl.col("kind") != "gap")
    reached = lines.filter(pl.col("at").fill_null(-np.inf) <= value)
    line = (reached[-1] if len(reached) else lines[0]).row(0, named=True)
    return line["points"] + (line["per_unit"] or 0) * (value - (line["at"] or 0))


@pytest.mark.parametrize(
    ("estimator", "slack"),
    [
        (od.AdditiveLogisticRegression(curves="steps", interactions=0), 0),
        (od.AdditiveLogisticRegression(interactions=0), 1.3),
        (
            od.LogisticRegression(formula="~ cut(age, [30.5, 50.5]) + region", missing="indicator"),
            0,
        ),
        (od.LogisticRegression(formula="~ debt + log(income) + s(age)", missing="indicator"), 1.3),
    ],
)
def test_the_printed_table_gives_the_score(estimator, slack):
    X = loans(gaps=0.1).select("debt", "income", "age", "region")
    card = estimator.fit(X, loans()["outcome"]).scorecard()
    names, table = card.table["variable"].unique(maintain_order=True)[1:], card.table
    totals = [sum(_by_hand(table, n, row[n]) for n in names) for row in X[:15].to_dicts()]
    wanted = table["points"][0] + np.array(totals)
    np.testing.assert_allclose(card.score(X[:15]), wanted, 0, slack * len(names))
    assert "600 points mean odds of 50 to 1 against `good`" in str(card)


def test_what_has_no_card_is_refused():
    with pytest.raises(od.ParameterError, match="4 classes"):
        fitted("multinomial").scorecard()
    with pytest.raises(od.ParameterError, match="pdo"):
        fitted("logistic").scorecard(pdo=0)


def test_the_command_gives_the_same_reasons_and_points(tmp_path):
    model, X = fitted("logistic", 0.1), loans(30, 3, 0.1)
    od.save(model, saved := tmp_path / "model.json")
    X.write_csv(data := tmp_path / "new.csv")

    def run(command, *words):
        result = CliRunner().invoke(app, [command, str(saved), *map(str, words)])
        assert result.exit_code == 0, result.output
        return io.StringIO(result.stdout)

    scored = pl.read_csv(run("predict", data, "--reasons", 2))
    assert scored.select("reason_1", "reason_2").equals(model.reasons(X, 2))
    points = pl.read_csv(run("scorecard", "--score", data, "--pdo", 30))["score"]
    assert points.to_list() == model.scorecard(pdo=30).score(X).tolist()
    assert "reason_2" in run("export", "--to", "sql", "--reasons", 2, "--verify", data).read()


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("fixtures/format1/*.json")))
def test_format_1_models_work_on_what_they_hold(path):
    model = od.load(path)
    assert model.feature_importances_.sum() == pytest.approx(1)
    try:
        assert len(model.scorecard().table) > 1
    except od.ParameterError as error:
        refusal = str(error)
    else:
        return
    assert any(cause in refusal for cause in ("saved in format 1", "classes", "no sum"))
