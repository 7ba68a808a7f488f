"""Ordinal, conditional and counted outcomes: R's answers, and the laws that tie them together."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp
from sklearn.model_selection import KFold

from oddsmith import (
    ConditionalLogisticRegression,
    DataError,
    DataWarning,
    LogisticRegression,
    LogisticRegressionCV,
    OrdinalRegression,
    ParameterError,
    SeparationWarning,
)
from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs
from oddsmith.resampling.splits import make_splits
from tests.reference import case_names, case_table, data_table, load_case

seeds = st.integers(0, 10**6)
quick = settings(max_examples=8, deadline=None, derandomize=True)


def assert_terms(summary, expected):
    rows = {row["term"]: row for row in summary.terms.to_dicts()}
    assert rows.keys() == expected["coef"].keys()
    for key, column in (("coef", "estimate"), ("std_error", "std_error")):
        found = [rows[term][column] for term in expected[key]]
        assert_allclose(found, list(expected[key].values()), rtol=1e-6, atol=1e-8)


def values(entry):
    return list(entry.values()) if isinstance(entry, dict) else entry


@pytest.mark.parametrize("name", case_names("ordinal"))
def test_ordinal_agrees_with_clm(name):
    case = load_case(name)
    table, expected, order = case_table(case), case["expected"], case["order"]
    model = OrdinalRegression(order).fit(table, case["target"], case.get("weights"))
    summary = model.summary(table)
    assert model.converged_
    assert (model.order_.tolist(), model.classes_.tolist()) == (order, sorted(order))
    assert_terms(summary, expected)
    assert_allclose(model.cutpoints_, values(expected["cutpoints"]), rtol=1e-6)
    assert_allclose(summary.cutpoints["std_error"], values(expected["cutpoint_std_error"]), 1e-6)
    assert_allclose(
        [summary.fit[k] for k in ("loglik", "n_obs")], [expected["loglik"], expected["n_obs"]]
    )
    found = model.predict_proba(table[expected["first"]["rows"]])
    columns = [sorted(order).index(label) for label in order]
    assert_allclose(found[:, columns], expected["first"]["probability"], rtol=1e-6)
    assert "proportional odds assumption" in " ".join(summary.notes)


@pytest.mark.parametrize("name", case_names("conditional"))
def test_conditional_agrees_with_clogit(name):
    case = load_case(name)
    table, expected = case_table(case).sample(fraction=1, shuffle=True, seed=0), case["expected"]
    model = ConditionalLogisticRegression().fit(table, case["target"], groups=case["groups"])
    summary = model.summary(table)
    assert model.converged_
    assert_terms(summary, expected)
    for key in ("loglik", "null_loglik", "n_groups"):
        assert summary.fit[key] == pytest.approx(expected[key], rel=1e-9)
    idle = expected["groups_without_events"] + expected["groups_with_only_events"]
    assert any(f"no contrast in {idle} group" in note for note in summary.notes) == bool(idle)
    totals = table.select(g=case["groups"], p=model.predict_proba(table)[:, 1]).group_by("g").sum()
    assert_allclose(totals["p"], 1)


@pytest.mark.parametrize("name", case_names("counts"))
@pytest.mark.parametrize("form", ["counts", "proportions", "weights"])
def test_counts_agree_with_glm(name, form):
    case = load_case(name)
    table, expected, y, n = case_table(case), case["expected"], case["target"], case["trials"]
    table = table if form == "counts" else table.with_columns(pl.col(y) / pl.col(n))
    totals = {"sample_weight" if form == "weights" else "trials": n}
    model = LogisticRegression().fit(table, y, **totals)
    for summary in (model.summary(table), model.summary(table, y, **totals)):
        assert_terms(summary, expected)
        for key in ("deviance", "null_deviance", "df_residual", "loglik", "aic", "dispersion"):
            assert summary.fit[key] == pytest.approx(expected[key], rel=1e-7)
    assert any("overdispersed" in note for note in summary.notes) == (expected["dispersion"] > 2)


# Ordinal models, on simulated rows.


def graded(seed, n_rows=300, n_terms=3, n_classes=4):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, n_terms))
    latent = X[:, :3] @ [1, -0.5, 0] + generator.logistic(size=n_rows)
    return X, np.digitize(latent, np.linspace(-1.5, 1.5, n_classes - 1))


def ordinal_logliks(X, y, slopes, cuts):
    """`slopes` has a column for each cut, or one for all."""
    return np.log(np.diff(expit(cuts - X @ slopes), prepend=0, append=1)[np.arange(len(y)), y])


@quick
@given(seeds, st.sampled_from([math.inf, 0.05]), st.sampled_from([0.0, 1.0]))
def test_two_ordered_classes_are_the_logistic_fit(seed, C, l1_ratio):
    (X, y), options = graded(seed), {"C": C, "l1_ratio": l1_ratio * (C < 1)}
    rows = X, y > 1, 1 + y % 2, X[:, 0] ** 2 / 4
    ordinal, logistic = (m(**options).fit(*rows) for m in (OrdinalRegression, LogisticRegression))
    assert_allclose(ordinal.coef_, logistic.coef_, atol=1e-7)
    assert_allclose(ordinal.cutpoints_, -logistic.intercept_, atol=1e-7)
    reversed_ = OrdinalRegression([True, False], **options).fit(*rows[:3], -rows[3])
    expected = logistic.predict_proba(X, offset=rows[3])
    assert_allclose(reversed_.predict_proba(X, offset=-rows[3]), expected, atol=1e-7)


@pytest.mark.parametrize("shape", [(300, 3), (60, 150), (30_000, 12)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_penalised_ordinal_fit_meets_the_kkt_conditions(shape, l1_ratio):
    (X, y), C = graded(1, *shape), 2 / shape[0] ** 0.5
    model = OrdinalRegression(C=C, l1_ratio=l1_ratio, tol=1e-7).fit(X, y, offset=X[:, 2] / 3)
    slopes, cuts = model.coef_[0], np.r_[-np.inf, model.cutpoints_, np.inf]
    upper, lower = (expit(cuts[y + k] - X @ slopes - X[:, 2] / 3) for k in (1, 0))
    pull = C * (upper + lower - 1) @ X - (1 - l1_ratio) * slopes
    assert model.converged_
    assert_allclose(pull[slopes != 0], l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-3)
    assert (np.abs(pull) <= l1_ratio + 1e-3).all()
    rates = [np.bincount(y, side * (1 - side) / (upper - lower)) for side in (upper, lower)]
    assert_allclose(rates[0][:-1], rates[1][1:], rtol=1e-4)


def test_the_order_comes_from_the_option_the_type_or_the_numbers():
    (X, y), names = graded(2), ["none", "mild", "bad", "awful"]
    text, expected = np.array(names)[y], OrdinalRegression().fit(X, 10 * y)
    for model in (
        OrdinalRegression(names).fit(X, text),
        OrdinalRegression().fit(X, pl.Series(text, dtype=pl.Enum(names))),
    ):
        assert model.order_.tolist() == names
        assert_allclose(model.predict_proba(X), expected.predict_proba(X)[:, np.argsort(names)])
    with pytest.raises(DataError, match="text with no order"):
        OrdinalRegression().fit(X, text)
    with pytest.raises(DataError, match="lacks the target's `awful`"):
        OrdinalRegression(names[:3]).fit(X, text)
    with pytest.raises(ParameterError, match="`bad` twice"):
        OrdinalRegression([*names, "bad"]).fit(X, text)
    with pytest.warns(DataWarning, match="No row has the class `dire`"):
        assert OrdinalRegression([*names, "dire"]).fit(X, text).order_.tolist() == names


def test_only_a_term_that_splits_every_cut_separates_ordered_classes():
    X, y = graded(3)
    assert OrdinalRegression().fit(np.c_[X, y == 1], y).separated_terms_ == []
    marked = (y == 3) & (X[:, 2] > 0.5)
    with pytest.warns(SeparationWarning, match="x3"):
        model = OrdinalRegression().fit(np.c_[X, marked], y)
    rest = OrdinalRegression().fit(X[~marked], y[~marked])
    assert_allclose(model.coef_[0, :3], rest.coef_[0], rtol=1e-6)
    with pytest.warns(DataWarning, match="`x3` is aliased"):
        assert OrdinalRegression().fit(np.c_[X, X[:, 0] + 5], y).aliased_terms_ == ["x3"]


def test_ordinal_inference_agrees_with_numerical_derivatives():
    X, y = graded(4)
    model = OrdinalRegression().fit(X, y)
    best, summary = np.r_[model.coef_[0], model.cutpoints_], model.summary(X, y)

    def logliks(t):
        return ordinal_logliks(X, y, t[:3, None], t[3:])

    def jacobian(function, at, step=1e-5):
        return (approx_fprime(at, function, step) + approx_fprime(at, function, -step)) / 2

    def errors(gradients):
        return np.sqrt(np.diag(gradients @ bread @ gradients.T))

    bread = np.linalg.inv(-jacobian(lambda t: jacobian(logliks, t).sum(axis=0), best, 1e-4))
    robust = np.linalg.norm(jacobian(logliks, best) @ bread, axis=0)
    assert_allclose(model.summary(X, y, robust=True).terms["std_error"], robust[:3], rtol=1e-4)

    def risks(t, X=X):
        return np.diff(expit(t[3:] - X @ t[:3, None]), prepend=0, append=1)

    def effect(t):
        nudge = np.array([1e-4, 0, 0])
        return (risks(t, X + nudge) - risks(t, X - nudge)).mean(axis=0) / 2e-4

    found = summary.effects().filter(variable="x0")
    assert_allclose(found["estimate"], effect(best), rtol=1e-6)
    assert_allclose(found["std_error"], errors(jacobian(effect, best, 1e-3)), rtol=1e-3)
    links = jacobian(lambda t: np.log(risks(t)[0] / (1 - risks(t)[0])), best)
    assert_allclose(summary.predict_interval(X[:1])["link_std_error"], errors(links), rtol=1e-4)
    assert summary.diagnostics()["leverage"].sum() == pytest.approx(6)
    odds_ratio = summary.contrast({0: 2}, {0: 0})["odds_ratio"]
    assert odds_ratio == pytest.approx(math.exp(2 * best[0]))

    def relaxed(y):
        start = np.r_[np.repeat(best[:3], 3), best[3:]]
        return jacobian(lambda t: ordinal_logliks(X, y, t[:9].reshape(3, 3), t[9:]), start)

    each = [relaxed(np.full(len(y), k)) * risks(best)[:, k, None] ** 0.5 for k in range(4)]
    score = relaxed(y).sum(axis=0)
    statistic = score @ np.linalg.solve(sum(part.T @ part for part in each), score)
    assert summary.proportional_odds.row(0)[1:3] == (6, pytest.approx(statistic, rel=1e-5))
    low = model.summary(X, y, interval="profile").terms["low"][0]
    held = OrdinalRegression().fit(X[:, 1:], y, offset=low * X[:, 0]).model_.fit.loglik
    assert 2 * (summary.fit["loglik"] - held) == pytest.approx(3.841459, rel=1e-5)


@pytest.mark.parametrize("robust", [False, True])
def test_the_summary_names_the_term_whose_odds_are_not_proportional(robust):
    X, y = graded(5, 1500)
    y = np.where(y >= 2, 2 + (X[:, 2] + np.random.default_rng(0).normal(size=1500) > 0), y)
    notes = OrdinalRegression().fit(X, y).summary(X, y, robust=robust).notes
    assert any("assumption is in doubt" in note and "`x2`" in note for note in notes)


# Matched sets.


def matched(seed, n_rows=150, n_sets=25):
    generator = np.random.default_rng(seed)
    X, sets = generator.normal(size=(n_rows, 3)), generator.integers(n_sets, size=n_rows)
    return X, 1 * (generator.random(n_rows) < expit(X @ [1, -0.5, 0] + sets % 3 - 1)), sets


@quick
@given(seeds, st.sampled_from([math.inf, 0.2]))
def test_the_recursion_gives_what_listing_the_subsets_does(seed, C):
    X, y, sets = matched(seed)
    offset, weights = np.sin(np.arange(len(y))), 1 + sets % 3
    options = {"sample_weight": weights, "offset": offset}
    model = ConditionalLogisticRegression(C=C).fit(X, y, sets, **options)
    columns, slopes = np.c_[X, offset], np.r_[model.coef_[0], 1]
    loglik, gradient, information = 0.0, np.zeros(4), np.zeros((4, 4))
    for rows in (np.flatnonzero(sets == k) for k in np.unique(sets)):
        subsets = itertools.combinations(rows, y[rows].sum())
        totals, weight = np.array([columns[list(s)].sum(axis=0) for s in subsets]), weights[rows[0]]
        logs = totals @ slopes - logsumexp(totals @ slopes)
        mean, seen = np.exp(logs) @ totals, y[rows] @ columns[rows]
        loglik += weight * (seen @ slopes - logsumexp(totals @ slopes))
        gradient += weight * (seen - mean)
        information += weight * (totals - mean).T * np.exp(logs) @ (totals - mean)
    summary = model.summary(X, y, groups=sets, **options)
    assert summary.fit["loglik"] == pytest.approx(loglik, rel=1e-12)
    assert_allclose(gradient[:3], slopes[:3] / C, atol=1e-6)
    if math.isinf(C):
        assert_allclose(summary.covariance, np.linalg.inv(information[:3, :3]), rtol=1e-7)


def test_a_large_set_with_many_events_has_the_noncentral_hypergeometric_estimate():
    from scipy.stats.contingency import odds_ratio

    cells = np.array([[1500, 400], [900, 1200]])
    exposed, case = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], cells.ravel(), axis=1)
    model = ConditionalLogisticRegression().fit(1e6 + exposed[:, None], case, 0 * case)
    assert model.converged_
    assert math.exp(model.coef_[0, 0]) == pytest.approx(odds_ratio(cells).statistic, rel=1e-8)
    with pytest.raises(DataError, match=r"200,000 rows.*past the limit"):
        ConditionalLogisticRegression().fit(np.ones((200_000, 1)), [0, 1] * 10**5, [1] * 200_000)


def test_pairs_are_a_logistic_fit_of_their_differences():
    X, y, _ = matched(6, 200)
    rows = X, np.column_stack([y[:100], 1 - y[:100]]).ravel(), np.arange(200) // 2
    found = ConditionalLogisticRegression().fit(*rows)
    pairs = LogisticRegression(fit_intercept=False).fit(X[::2] - X[1::2], y[:100])
    assert_allclose(found.predict_proba(X, rows[2])[::2], pairs.predict_proba(X[::2] - X[1::2]))
    for options, plain in (
        ({"interval": "profile"}, {"interval": "profile"}),
        ({"robust": True}, {"cluster": np.arange(100)}),
        ({"cluster": np.arange(200) // 4}, {"cluster": np.arange(100) // 2}),
    ):
        own = found.summary(*rows[:2], groups=rows[2], **options)
        other = pairs.summary(X[::2] - X[1::2], y[:100], **plain)
        assert_allclose(own.terms.drop("term"), other.terms.drop("term"), rtol=1e-6)
        assert_allclose(own.tests()["statistic"], other.tests()["statistic"], rtol=1e-6)
    assert_allclose(own.diagnostics()[::2].drop("row"), other.diagnostics().drop("row"), rtol=1e-6)
    with pytest.raises(DataError, match="different clusters"):
        found.summary(*rows[:2], groups=rows[2], cluster=np.arange(200) // 3)


@pytest.mark.parametrize("n_sets", [60, 3])
def test_separation_and_aliasing_are_judged_within_sets(n_sets):
    X, y, sets = matched(7, 300, n_sets)
    with pytest.warns(DataWarning, match=r"`x3` is aliased.*within a group"):
        model = ConditionalLogisticRegression().fit(np.c_[X, np.sqrt(sets)], y, sets)
    assert_allclose(model.coef_[0, :3], ConditionalLogisticRegression().fit(X, y, sets).coef_[0])
    marked = (y == 1) & (X[:, 2] > 1)
    with pytest.warns(SeparationWarning, match="x3"):
        model = ConditionalLogisticRegression().fit(np.c_[X, marked + sets], y, sets)
    assert model.converged_
    assert model.separated_terms_ == ["x3"]
    rest = X[~marked], y[~marked]
    expected = ConditionalLogisticRegression().fit(*rest, sets[~marked])
    found = model.summary(np.c_[X, marked + sets], y, groups=sets).terms.drop("term")
    assert_allclose(
        found[:3], expected.summary(*rest, groups=sets[~marked]).terms.drop("term"), 1e-6
    )
    assert found["std_error"][3] is None


@pytest.mark.parametrize("far", [1e4, 1e9, 1e14])
def test_a_far_out_case_only_leaves_its_set(far):
    X, y, sets = matched(12, 300, 60)
    X[row := y.argmax(), 0] = far
    found, rest = (
        ConditionalLogisticRegression().fit(X, y, sets, sample_weight=weights)
        for weights in (None, np.arange(len(y)) != row)
    )
    assert found.converged_
    assert_allclose(found.coef_, rest.coef_, atol=1e-7 + 1e-17 * far)


def test_what_a_conditional_model_cannot_use_is_refused_with_the_cause():
    (X, y, sets), model = matched(8), ConditionalLogisticRegression()
    for error, cause, arguments, options in (
        (ParameterError, "Name them with groups=", (X, y), {}),
        (DataError, "No group holds both classes", (X, y, np.arange(len(y))), {}),
        (DataError, "takes two classes", (X, sets % 3, sets), {}),
        (DataError, "gap at row 0", (X, y, np.r_[np.nan, sets[1:]]), {}),
        (DataError, "weighs whole groups", (X, y, sets), {"sample_weight": 1 + y}),
    ):
        with pytest.raises(error, match=cause):
            model.fit(*arguments, **options)
    summary = model.fit(X, y, sets).summary(X, y, groups=sets)
    for call in (summary.effects, lambda: summary.risks(0), lambda: summary.predict_interval(X)):
        with pytest.raises(ParameterError, match="A conditional model has no intercept"):
            call()


@pytest.mark.parametrize("formula", ["induced + C(stratum)", None])
def test_matched_sets_as_a_category_point_to_the_conditional_model(formula):
    table = data_table("datasets/infert").select("case", "induced", "stratum")
    table = table if formula else table.with_columns(stratum=pl.format("set {}", "stratum"))
    with pytest.warns(DataWarning, match="`stratum` looks like matched sets"):
        model = LogisticRegression(formula=formula).fit(table, "case")
    assert any("ConditionalLogisticRegression" in note for note in model.summary(table).notes)


# Events out of trials.


def tallied(seed, n_rows=40):
    generator = np.random.default_rng(seed)
    X, trials = generator.normal(size=(n_rows, 2)), generator.integers(0, 12, n_rows)
    return X, generator.binomial(trials, expit(X @ [1, -0.5])), trials


@quick
@given(
    seeds, st.sampled_from([{}, {"firth": True}, {"C": 0.1, "l1_ratio": 1, "standardize": True}])
)
def test_counts_are_their_expanded_rows(seed, options):
    X, events, trials = tallied(seed)
    rows = np.arange(len(X)).repeat(trials)
    y = 1 * (np.arange(len(rows)) - (trials.cumsum() - trials)[rows] < events[rows])
    weights, offset = 1 + np.arange(len(X)) % 3, np.cos(trials)
    found = LogisticRegression(**options).fit(X, events, weights, offset, trials)
    expanded = LogisticRegression(**options).fit(X[rows], y, weights[rows], offset[rows])
    assert_allclose(found.coef_, expanded.coef_, atol=1e-7)
    assert_allclose(found.intercept_, expanded.intercept_, atol=1e-7)


def test_a_row_of_counts_is_the_unit_of_robust_errors_and_of_diagnostics():
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    X, events, trials = (part[tallied(9)[2] > 0] for part in tallied(9))
    model, n_rows = LogisticRegression().fit(X, events, trials=trials), len(X)
    peer = GLM(np.c_[events, trials - events], np.c_[np.ones(n_rows), X], Binomial())
    fitted = peer.fit(tol=1e-13)
    scores = (events - trials * fitted.fittedvalues)[:, None] * peer.exog
    expected = np.linalg.norm(scores @ fitted.cov_params(), axis=0)
    for options, factor in (
        ({"robust": True}, 1),
        ({"cluster": np.arange(n_rows)}, n_rows / (n_rows - 1)),
        ({"strata": np.ones(n_rows)}, n_rows / (n_rows - 1)),
    ):
        found = model.summary(X, events, trials=trials, **options).terms["std_error"]
        assert_allclose(found, expected * factor**0.5, rtol=1e-6)
    found, influence = model.summary(X, events, trials=trials).diagnostics(), fitted.get_influence()
    assert found["row"].to_list() == list(range(n_rows))
    assert_allclose(found["leverage"], influence.hat_matrix_diag, rtol=1e-6)
    assert_allclose(found["deviance_residual"], fitted.resid_deviance, rtol=1e-6)
    assert_allclose(found["cooks_distance"], influence.cooks_distance[0], rtol=1e-6)


@pytest.mark.parametrize("cv", [4, KFold(4, shuffle=True, random_state=0)])
def test_folds_keep_a_row_of_counts_whole(cv):
    X, events, trials = tallied(10)
    for split in make_splits(training_data(Inputs(X, events, trials=trials), TermSettings()), cv):
        held = split.test.weights(2 * len(X)).reshape(-1, 2).sum(axis=1)
        assert held.any()
        assert ((held == 0) | (held == trials)).all()


def test_the_order_of_counted_rows_changes_no_penalty():
    X, events, trials = tallied(11)
    fits = [
        LogisticRegressionCV(Cs=8).fit(X[::step], events[::step], trials=trials[::step])
        for step in (1, -1)
    ]
    assert_allclose(fits[0].coef_, fits[1].coef_, rtol=1e-6)


@pytest.mark.parametrize(
    ("events", "trials", "cause"),
    [
        ([1, 7, 2], [5, 5, 5], "7 events in 5 trials at row 1.*more events than trials"),
        ([1, -1, 2], [5, 5, 5], "cannot be negative"),
        ([1, 1, 2], [5, 4.5, 5], "Trials are whole numbers"),
        ([0.5, 1, 2], [5, 5, 5], "both fractions and numbers above 1"),
        ([0, 0, 0], [5, 5, 5], "No trial is an event"),
    ],
)
def test_impossible_counts_are_refused_with_the_cause(events, trials, cause):
    for X in ([[1], [2], [3]], pl.DataFrame({"dose": [1, 2, 3]})):
        with pytest.raises(DataError, match=cause):
            LogisticRegression().fit(X, events, trials=trials)


def test_counts_with_totals_as_weights_stay_classes_with_a_warning():
    table = data_table("MASS/menarche")
    with pytest.warns(DataWarning, match="pass the totals as trials="):
        model = LogisticRegression(C=1).fit(table, "Menarche", "Total")
    assert len(model.classes_) == table["Menarche"].n_unique()
