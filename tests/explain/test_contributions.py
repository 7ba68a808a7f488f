import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from loans import COLUMNS, KINDS, fitted, loans, log_odds
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.tree import DecisionTreeClassifier

import oddsmith as od
from oddsmith.present.views import view_of

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4, phases=[Phase.generate])
@given(st.sampled_from([0.0, 0.1]), st.booleans(), st.sampled_from([0.3, 0.0]), st.integers(1, 99))
def test_a_row_sums_to_its_log_odds_and_reasons_are_its_largest(kind, gaps, priors, new, seed):
    model, X = fitted(kind, gaps, priors), loans(40, seed, new)
    X = X.with_columns(pl.col("region").replace("north", "unseen" if seed % 2 else "north"))
    table = model.contributions(X)
    np.testing.assert_allclose(table.sum_horizontal(), log_odds(model, X), atol=1e-9)
    parts = table.drop("base", "exposure", strict=False)
    for row, reasons in zip(parts.to_dicts(), model.reasons(X, 3).rows(), strict=True):
        ranked = [name for name in sorted(row, key=lambda n: -row[n]) if row[name] > 1e-9]
        assert list(reasons) == [*ranked, None, None, None][:3]


@pytest.mark.parametrize("kind", ["logistic", "formula", "additive", "steps", "lda", "naive Bayes"])
def test_contributions_average_zero_in_training(kind):
    table = fitted(kind).contributions(loans())
    np.testing.assert_allclose(table.drop("base").mean().row(0), 0, atol=1e-6)
    assert table["base"].n_unique() == 1


def test_a_gap_changes_only_its_own_column():
    model, X = fitted("logistic", 0.1), loans(20, 1)
    whole, lacking = (model.contributions(x) for x in (X, X.with_columns(debt=None)))
    assert whole.drop("debt").equals(lacking.drop("debt"))


def test_an_array_has_slopes_times_deviations_from_the_weighted_mean():
    rng = np.random.default_rng(0)
    X, weight = rng.normal(3, [1, 5, 0.1], (200, 3)), rng.integers(1, 4, 200)
    y = X[:, 0] - 3 > rng.logistic(size=200)
    model = pickle.loads(pickle.dumps(od.LogisticRegression().fit(X, y, weight)))
    wanted = (X - np.average(X, 0, weight)) * model.coef_
    for given_as in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(model.contributions(given_as).drop("base"), wanted, atol=1e-12)
    deviations = np.sqrt(np.average(wanted**2, 0, weight))
    np.testing.assert_allclose(model.feature_importances_, deviations / deviations.sum())
    by_slope = np.abs(model.coef_[0]) >= np.abs(model.coef_).mean()
    assert (SelectFromModel(model, prefit=True).get_support() == by_slope).all()


@pytest.mark.parametrize("target", ["outcome", "grade"])
def test_plain_numbers_take_a_short_cut_to_the_same_reasons(target):
    X, y = loans(gaps=0.05).select("debt", "income", "noise"), loans()[target]
    model = od.LogisticRegression(missing="drop", event=y.min()).fit(X, y)
    table = model.contributions(X := X.drop_nulls())
    np.testing.assert_allclose(table.sum_horizontal(), log_odds(model, X), atol=1e-9)
    parts = table.drop("base").to_numpy()
    wanted = np.where(
        parts.max(axis=1) > 0, np.array(X.columns, object)[parts.argmax(axis=1)], None
    )
    assert model.reasons(X, 1)["reason_1"].to_list() == wanted.tolist()


def test_counts_are_explained_as_their_cases():
    table = pl.DataFrame({"base": [1.0, 2, 3, 4], "dead": [1, 4, 9, 28], "n": [10, 10, 20, 30]})
    model = od.LogisticRegression().fit(table, "dead", trials="n")
    found = model.contributions(table)
    assert found.columns == ["base", "base (2)"]
    assert np.average(found["base (2)"], weights=table["n"]) == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(found.sum_horizontal(), log_odds(model, table))


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (
            od.GaussianDiscriminantAnalysis(covariance="per_class"),
            "Quadratic discriminant analysis",
        ),
        (od.GaussianDiscriminantAnalysis(dof=5), "t tails"),
        (od.BayesDecision(DecisionTreeClassifier()), "DecisionTreeClassifier"),
    ],
)
def test_other_models_are_refused_by_name_and_have_importances(estimator, name):
    X = loans().select("debt", "noise").to_numpy()
    model = estimator.fit(X, loans()["outcome"].to_numpy())
    with pytest.raises(od.ParameterError, match=name):
        model.reasons(X)
    assert model.feature_importances_[0] > model.feature_importances_[1]


@pytest.mark.parametrize("kind", KINDS)
def test_importances_name_the_signal_and_not_the_noise(kind):
    model = fitted(kind, 0.1)
    shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert list(shares) == COLUMNS
    assert sum(shares.values()) == pytest.approx(1)
    clear = view_of(model.model_).clear_columns()
    assert clear[0] == max(shares, key=shares.get) == "debt"
    assert "noise" not in clear


def test_many_levels_of_noise_do_not_outrank_an_effect():
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=2000), rng.integers(0, 60, 2000).astype(str)
    table = pl.DataFrame({"x": x, "shop": shop, "y": 0.25 * x > rng.logistic(size=2000)})
    model = od.LogisticRegression(categorical=["shop"]).fit(table, "y")
    spread = model.contributions(table).std()
    assert spread["shop"].item() > spread["x"].item()
    assert model.feature_importances_[0] > model.feature_importances_[1]
    assert view_of(model.model_).clear_columns() == ["x"]


def test_a_difference_in_spread_is_important_to_qda():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    X[:, 1] *= 1 + 2 * y
    model = od.GaussianDiscriminantAnalysis(covariance="per_class").fit(X, y)
    assert view_of(model.model_).clear_columns() == ["x1"]


def test_records_are_scored_as_their_table():
    model, X = fitted("logistic", 0.1), loans(5, 1, 0.3)
    wanted, records = model.predict_proba(X), X.to_dicts()
    sparse_records = [{k: v for k, v in record.items() if v is not None} for record in records]
    with_nan = X.to_pandas().to_dict("records")
    for rows in (records, sparse_records, with_nan, X.to_dict(as_series=False)):
        np.testing.assert_allclose(model.predict_proba(rows), wanted)
    assert model.reasons(records[0] | {"tags": ["a", "b"]}).equals(model.reasons(X[0]))
    assert model.flags(records).equals(model.flags(X))
    with pytest.raises(od.DataError, match="differ in length"):
        model.predict({"debt": [1, 2], "age": [3]})
