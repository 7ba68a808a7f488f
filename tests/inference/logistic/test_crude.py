"""Crude odds ratios, and the slips of a first analysis, on simulated studies."""

import re

import numpy as np
import pandas as pd
import pytest

from oddsmith import LogisticRegression, compare, plot
from oddsmith.errors import ParameterError

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def cohort(n_rows):
    """Whole, and with `smoker` mostly unknown among the older cases."""
    generator = np.random.default_rng(0)
    old = generator.random(n_rows) < 0.5
    smoker = generator.random(n_rows) < np.where(old, 0.8, 0.2)
    ill = 0.5 * smoker + generator.logistic(size=n_rows) > 0.5
    whole = pd.DataFrame({"old": old * 1.0, "smoker": smoker * 1.0, "ill": ill})
    is_lost = old & ill & (generator.random(n_rows) < 0.7)
    return whole, whole.assign(smoker=whole.smoker.mask(is_lost))


def test_a_crude_odds_ratio_is_pooled_over_the_imputations():
    whole, rows = cohort(4000)
    (a, b), (c, d) = pd.crosstab(whole.smoker, whole.ill).to_numpy()
    model = LogisticRegression(missing="multiple", imputations=10).fit(rows, "ill")
    table = model.summary(rows).table()
    cell = table.filter(variable="smoker", level="1")["crude OR (95% CI)"].item()
    ratio, low, _, high = cell.replace("(", "").replace(")", "").split()
    assert float(ratio) == pytest.approx(a * d / (b * c), rel=0.12)  # Known rows give about 0.85.
    assert np.log(float(high) / float(low)) > 2 * 1.96 * np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)
    assert "alone, pooled over the imputations" in table.to_markdown()


def test_compare_tries_the_models_that_can_be_pooled():
    result = compare(cohort(200)[1], "ill", missing="multiple", cv=2)
    assert set(result.table["model"]) == {"base_rate", "logistic", "ridge"}


def test_a_contrast_takes_whole_rows():
    rows = cohort(200)[0]
    model = LogisticRegression().fit(rows, "ill")
    a, b = rows.iloc[0], rows.iloc[rows.smoker.ne(rows.smoker[0]).argmax()]
    expected = -np.diff(model.decision_function(rows.loc[[a.name, b.name]])).item()
    for pair in ((a, b), (a.to_dict(), b.to_dict())):
        assert model.summary(rows).contrast(*pair)["log_odds_ratio"] == pytest.approx(expected)
    with pytest.raises(ParameterError, match="no column `smokes`"):
        model.summary(rows).contrast({"old": 1, "smokes": 1}, {})


def test_the_intercept_alone_has_nothing_to_plot():
    model = LogisticRegression(formula="1").fit(cohort(50)[0], "ill")
    with pytest.raises(ParameterError, match="every row has the same probability"):
        plot.probability(model)


@pytest.mark.parametrize("column", ["alive", "share", None])
def test_a_predictor_that_restates_the_counts_is_named(column):
    rows = pd.DataFrame({"dose": range(6), "dead": [1, 4, 9, 13, 18, 17], "n": [21, 20, 23] * 2})
    rows = rows.assign(alive=rows.n - rows.dead, share=(rows.dead / rows.n).round(2))
    model = LogisticRegression(features=["dose", column] if column else ["dose"])
    notes = " ".join(model.fit(rows, "dead", trials="n").summary(rows).notes)
    assert re.findall(r"among the predictors: `(\w+)` holds", notes) == [column] * bool(column)
