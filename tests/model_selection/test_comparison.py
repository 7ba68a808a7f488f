import json

import numpy as np
import polars as pl
import pytest
from reference import data_table
from samples import simulated
from scipy import sparse
from sklearn import linear_model
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from oddsmith import (
    DataError,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    ParameterError,
    compare,
    evaluate,
)
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.cross_validation import cross_validate
from oddsmith.resampling.splits import make_splits

ESTIMATORS = {
    "logistic": LogisticRegression(),
    "lda": GaussianDiscriminantAnalysis(),
    "qda": GaussianDiscriminantAnalysis(covariance="per_class"),
    "naive_bayes": GaussianDiscriminantAnalysis(covariance="per_class", shrinkage=1),
}


def column(result, name="log_loss"):
    return dict(result.table.select("model", name).rows())


def normal_classes(n_rows, seed, stretch=1.0):
    generator = np.random.default_rng(seed)
    y = generator.integers(2, size=n_rows)
    X = generator.normal(size=(n_rows, 3)) * np.where(y[:, None], [stretch, 1, 1], 1) + y[:, None]
    return X @ [[1, 0.6, 0], [0, 1, 0.6], [0, 0, 1]], y


def sample_table(kind):
    X, y = simulated(40_000 if kind == "long" else 400, 3, 3 if kind == "classes" else 2)
    table = pl.DataFrame(X, ["a", "b", "c"]).with_columns(kind=np.resize(["p", "q", "r"], len(y)))
    if kind == "gaps":
        table = table.with_columns(a=pl.when(pl.col("a") < 1.5).then("a"))
    if kind == "rare level":
        table[7, "kind"] = "rare"
    return table, y


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize("kind", ["plain", "classes", "long", "gaps", "rare level"])
def test_it_equals_refitting_everything_in_each_fold(kind):
    table, y = sample_table(kind)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    splits, expected = make_splits(training_data(Inputs(table, y, weight), TermSettings()), 4), {}
    for name, model in ESTIMATORS.items():
        probabilities = np.empty((len(y), y.max() + 1))
        for held in (np.isin(np.arange(len(y)), split.test.rows) for split in splits):
            model.fit(table.filter(~held), y[~held], weight[~held])
            probabilities[held] = model.predict_proba(table.filter(held))
        expected[name] = log_loss(y, probabilities, sample_weight=weight)
    named = table.with_columns(y=y, weight=weight)
    for models in (list(ESTIMATORS), ESTIMATORS):
        result = compare(named, "y", models=models, cv=4, sample_weight="weight")
        assert column(result) == pytest.approx(expected, rel=1e-6)


def test_containers_agree():
    X, y = simulated(300, 3)
    expected = column(compare(X, y))
    for same in (
        np.asfortranarray(X),
        sparse.csr_array(X),
        pl.DataFrame(X).to_pandas(),
        pl.LazyFrame(X),
        X.tolist(),
    ):
        assert column(compare(same, y)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("levels", [None, 2])
def test_row_order_units_and_weightless_rows_change_nothing(levels):
    X, y = simulated(600, 3)
    X = X if levels is None else (X * levels).round()
    generator = np.random.default_rng(0)
    order, weight = generator.permutation(600), generator.choice([0, 0.5, 2], 600)
    order = order[weight[order] > 0]
    moved = compare(X[order] * [1e6, 1, 1e-3] + 5, y[order], sample_weight=weight[order])
    assert column(moved) == pytest.approx(column(compare(X, y, sample_weight=weight)), rel=1e-7)


def test_files_and_frames_agree_for_any_estimator(tmp_path):
    X, y = simulated(200, 2)
    table = pl.DataFrame({"y": np.where(y, "u", "v"), "a": X[:, 0], "b": X[:, 1] > 0})
    table = table.with_columns(c=np.arange(200) % 3)
    table.write_csv(path := tmp_path / "rows.csv")
    models = {"lda": "lda", "own": LogisticRegression(categorical=[3]), "other": GaussianNB()}
    expected = column(compare(table, "y", models=models))
    shuffled_index = table.to_pandas().set_axis(np.arange(200)[::-1])
    for same in (shuffled_index, table.to_arrow()):
        assert column(compare(same, "y", models=models)) == pytest.approx(expected)
    with pytest.warns(DataWarning, match="cannot read files"):
        assert column(compare(path, "y", models=models)) == pytest.approx(
            expected | {"other": None}
        )
    by_name = compare(table, "y", models={"own": LogisticRegression(categorical=["c"])})
    assert column(by_name)["own"] == expected["own"]


def test_qda_wins_when_covariances_differ():
    result = compare(*normal_classes(3000, 0, stretch=3))
    assert result.best == "qda"
    assert result.verdict.endswith("cannot tell it apart from `gda` and `additive`.")
    plain = compare(*normal_classes(3000, 0, stretch=3), models=["logistic", "lda", "qda"])
    assert "clearly the best" in plain.verdict


def test_equally_good_models_are_seldom_told_apart():
    results = [
        compare(*normal_classes(400, seed), models=["logistic", "lda"]) for seed in range(60)
    ]
    assert sum("cannot tell it apart" in result.verdict for result in results) >= 54


def test_one_disastrous_row_does_not_excuse_a_model():
    X, y = normal_classes(3000, 0)
    X[0] = 3000 * (1 if y[0] else -1)
    result = compare(X, y, models=["logistic", "naive_bayes"])
    worse = result.table.row(1, named=True)
    assert worse["difference"] < 2 * worse["std_error"]
    assert not worse["tied"]


def test_logistic_regression_leads_on_a_skewed_feature():
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=800), random.lognormal(size=800)]
    y = random.logistic(size=800) < X @ [1, 2] - 2
    assert compare(X, y).simplest == "logistic"


def test_costs_rank_at_the_given_priors():
    X, y = normal_classes(2000, 0, stretch=2)
    options = {"costs": {1: 8}, "priors": {1: 0.1}}
    result = compare(X, y, **options, event=0)
    assert result.table["cost"].is_sorted()
    assert result.event == 0
    np.testing.assert_allclose(
        result.table["difference"], result.table["cost"] - result.table[0, 1]
    )
    rule = ESTIMATORS["lda"].fit(X, y).decide(**options)
    expected = cross_validate(rule.model_, Inputs(X, y)).metrics["cost_at_priors"]
    assert column(result, "cost")["lda"] == pytest.approx(expected)
    others = compare(X, y, models={"ours": "naive_bayes", "theirs": GaussianNB()}, **options)
    assert others.table["difference"].max() == pytest.approx(0, abs=1e-12)


def test_groups_stop_leaks_and_widen_the_uncertainty():
    X, y = simulated(150, 3)
    copies = np.arange(150).repeat(8)
    table = pl.DataFrame(X[copies]).with_columns(y=y[copies], person=copies)
    models = {"lda": "lda", "qda": "qda", "memory": KNeighborsClassifier(3)}
    leaky = compare(table.drop("person"), "y", models=models)
    grouped = compare(table, "y", models=models, groups="person")
    assert (leaky.best, grouped.table["model"][-1]) == ("memory", "memory")
    assert "in 150 groups" in str(grouped)
    # The folds differ a little. Ignoring the groups would make the error 2.8 times smaller.
    once = compare(X, y, models=["lda", "qda"], groups=np.arange(150))
    np.testing.assert_allclose(grouped.table["std_error"][:2], once.table["std_error"], rtol=0.1)


def test_a_table_of_counts_is_divided_case_by_case():
    X, y = simulated(6000, 2, strength=1)
    cases = pl.DataFrame(X > 0, ["a", "b"]).with_columns(y=y)
    counts = cases.group_by("a", "b", "y", maintain_order=True).len()
    result = compare(counts, "y", sample_weight="len")
    assert column(result) == pytest.approx(column(compare(cases, "y")), abs=2e-3)
    assert result.evaluations["lda"].n_obs == 6000


def test_a_failure_is_reported_and_not_fatal():
    X, y = simulated(200, 2)
    with pytest.warns(DataWarning, match="`<b>` failed in fold 1: Negative values"):
        result = compare(X, y, models={"<b>": MultinomialNB(), "lda": "lda"})
    assert column(result)["<b>"] is None
    assert result.best == "lda"
    assert "<b>" not in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["notes"] == result.notes
    with pytest.raises(DataError, match="No model could be fitted"):
        compare(X, y, models=[MultinomialNB()])


def test_warnings_inside_folds_become_one_note():
    X = np.arange(40.0)[:, None]
    models = {"ours": "logistic", "theirs": linear_model.LogisticRegression(max_iter=1)}
    ours, theirs = compare(X, X[:, 0] > 19, models=models).notes
    assert ours.startswith("`ours`, in 5 of 5 folds: `x0` separates")
    assert "converge" in theirs


def test_other_libraries_may_take_what_oddsmith_would_refuse():
    X, y = simulated(200, 2)
    X[::9, 0] = np.nan
    assert compare(X, y, models=[make_pipeline(SimpleImputer(), GaussianNB())]).best == "Pipeline"


def test_one_model_is_cross_validated_with_its_roles_and_decision():
    X, y = simulated(3000, 2)
    table = pl.DataFrame(X, ["a", "b"]).with_columns(y=y, w=1.5 + X[:, 0] ** 2)
    model = LogisticRegression(event=0).fit(table, "y", sample_weight="w", offset="b")
    rule = model.decide(costs={0: 3})
    held_out = cross_validate(rule.model_, Inputs(table.with_columns(leak=y)))
    in_sample = evaluate(rule, table, sample_weight="w")
    assert (held_out.event, held_out.folds) == (0, 5)
    assert 0 < held_out.metrics["log_loss"] - in_sample.metrics["log_loss"] < 0.005
    assert held_out.metrics["cost"] == pytest.approx(in_sample.metrics["cost"], abs=0.02)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cv": 1}, ParameterError, "at least 2"),
        ({"cv": 500}, DataError, "500 folds need"),
        ({"models": ["ldaa"]}, ParameterError, "Did you mean `lda`"),
        ({"models": []}, ParameterError, "no models"),
        ({"models": LogisticRegression(), "formula": "x0"}, ParameterError, "each estimator"),
        ({"costs": {7: 2}}, ParameterError, "`7` is not one of the classes"),
        ({"y": np.r_[2, np.arange(99) % 2]}, DataError, "Too few rows are `2`"),
        ({"groups": np.arange(100) % 2}, DataError, "5 groups"),
    ],
)
def test_bad_input_is_named(options, error, message):
    X, y = simulated(100, 2)
    with pytest.raises(error, match=message):
        compare(X, **{"y": y, **options})


def test_a_splitter_sets_the_folds():
    X, y = simulated(300, 3)
    folds = KFold(4, shuffle=True, random_state=0)
    expected = log_loss(y, cross_val_predict(GaussianNB(), X, y, cv=folds, method="predict_proba"))
    assert compare(X, y, models="naive_bayes", cv=folds).table["log_loss"][0] == pytest.approx(
        expected
    )
    with pytest.raises(ParameterError, match="each row out once"):
        compare(X, y, cv=ShuffleSplit(random_state=0))


def test_time_splits_train_on_the_past_alone():
    X, y = simulated(300, 3)
    splits = list(TimeSeriesSplit(4).split(X))
    forecasts = [GaussianNB().fit(X[past], y[past]).predict_proba(X[at]) for past, at in splits]
    result = compare(X, y, models=["naive_bayes", GaussianNB()], cv=TimeSeriesSplit(4))
    expected = log_loss(y[60:], np.concatenate(forecasts))
    assert result.table["log_loss"].to_list() == pytest.approx([expected] * 2)
    assert result.evaluations[result.best].n_obs == 240


def test_a_hold_out_with_sampling_weights_is_judged_as_evaluate_would():
    X, y = simulated(300, 3)
    weight, past, future = np.linspace(0.5, 3, 300), np.arange(200), np.arange(200, 300)
    result = compare(X, y, models="logistic", cv=[(past, future)], sample_weight=weight)
    model = LogisticRegression().fit(X[past], y[past], weight[past])
    expected = evaluate(model, X[future], y[future], sample_weight=weight[future])
    found = result.evaluations["logistic"]
    assert found.by_class["rows"].to_list() == np.bincount(y[future]).tolist()
    assert found.metrics == pytest.approx(expected.metrics)
    assert str(result).startswith("Evaluation on 100 held-out rows.")


def test_held_out_rows_match_the_priors_when_the_class_rates_drift():
    X, y = simulated(300, 3)
    future = np.r_[np.flatnonzero(y == 0)[:10], np.flatnonzero(y == 1)[:50]]
    past, priors = np.setdiff1d(np.arange(300), future), np.array([0.9, 0.1])
    result = compare(X, y, models="logistic", cv=[(past, future)], priors=priors)
    rule = LogisticRegression().fit(X[past], y[past]).decide(priors=priors)
    weight = (priors / [10, 50])[y[future]]
    expected = log_loss(y[future], rule.predict_proba(X[future]), sample_weight=weight)
    assert result.table["log_loss"][0] == pytest.approx(expected)
    assert result.evaluations["logistic"].n_obs == pytest.approx(60)
    with pytest.raises(DataError, match="No held-out row is `0`"):
        compare(X, y, cv=[(past, future[10:])], priors=priors)


def test_a_tuned_model_is_tuned_again_inside_each_fold():
    table, y = sample_table("plain")
    model, folds = LogisticRegressionCV(Cs=5, cv=KFold(3), l1_ratios=[1]), KFold(3)
    forecasts = cross_val_predict(model, table.to_pandas(), y, cv=folds, method="predict_proba")
    assert compare(table, y, models=model, cv=folds).table["log_loss"][0] == pytest.approx(
        log_loss(y, forecasts), rel=1e-7
    )


def test_a_formula_applies_to_the_models_that_are_named():
    table, y = sample_table("plain")
    written_out = table.select("a", "kind", square=pl.col("b") ** 2)
    folds = KFold(4)
    result = compare(table, y, formula="a + kind + I(b**2)", cv=folds)
    expected = column(compare(written_out, y, cv=folds))
    del expected["additive"]
    assert column(result) == pytest.approx(expected, rel=1e-7)
    models = {"ours": "naive_bayes", "theirs": GaussianNB()}
    assert compare(table, y, models=models, features=["a", "c"]).table["difference"].max() < 1e-8
    with pytest.raises(TypeError, match="formulas"):
        compare(table, y, formulas="a")


def test_another_library_is_not_spared_its_worst_rows():
    pytest.importorskip("sklearn", "1.8")  # Earlier ones divide a covariance by n − 1.
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 3
    X[y == 1] += 12
    y[0] = 1
    losses = compare(X, y, models=["qda", QuadraticDiscriminantAnalysis()]).table["log_loss"]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_search_on_listed_splits_is_repeated_with_folds_on_other_rows():
    X, y = simulated(200, 2)
    listed = LogisticRegressionCV(Cs=3, cv=list(KFold(3).split(X))).fit(X, y)
    folded = LogisticRegressionCV(Cs=3).fit(X, y)
    found, expected = (cross_validate(m.model_, Inputs(X, y)).metrics for m in (listed, folded))
    assert found["log_loss"] == expected["log_loss"]


def test_an_erratic_model_is_not_chosen_over_one_that_is_clearly_worse_than_the_best():
    cards = data_table("AER/CreditCard")
    result = compare(cards, "card", models=["ridge", "naive_bayes", "additive"])
    assert result.table.select("model", "tied").rows() == [
        ("additive", True),
        ("ridge", False),
        ("naive_bayes", True),
    ]
    assert result.simplest == "additive"
