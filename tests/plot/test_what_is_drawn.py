"""The lines are where the models say that they are."""

import numpy as np
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from pictured import loans
from samples import simulated, two_normals
from scipy import sparse
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression as Foreign
from sklearn.metrics import roc_auc_score

from oddsmith import (
    DataError,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    ParameterError,
    evaluate,
    logistic_path,
    plot,
)

# Rows on a grid are unlike the training rows on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:These rows are unlike")


def boundary_points(ax):
    contours = [each for each in ax.collections if isinstance(each, ContourSet)]
    return np.vstack([line for contour in contours for line in contour.allsegs[0]])


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        *(GaussianDiscriminantAnalysis(covariance=c) for c in ("shared", "per_class")),
    ],
)
@pytest.mark.parametrize(
    ("options", "level"),
    [({}, 0.5), ({"threshold": 0.2}, 0.2), ({"costs": {True: 4}, "priors": [0.9, 0.1]}, 0.2)],
)
def test_the_boundary_is_where_the_decision_changes(estimator, options, level):
    rule = estimator.fit(*two_normals()).decide(**options)
    assert_allclose(
        rule.predict_proba(boundary_points(plot.boundary(rule)))[:, 1], level, atol=1e-3
    )


def test_a_logistic_model_holds_other_columns_at_typical_values():
    table = loans()
    model = LogisticRegression().fit(table, "status")
    age, income = boundary_points(plot.boundary(model, columns=["age", "income"])).T
    rows = pl.DataFrame({"age": age, "income": income}).with_columns(home=pl.lit("own"))
    assert_allclose(model.predict_proba(rows), 0.5, atol=1e-3)


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_a_gaussian_margin_is_the_model_of_those_columns(covariance):
    X, y = simulated(500, 5, strength=1)
    whole, part = (GaussianDiscriminantAnalysis(covariance=covariance) for _ in range(2))
    points = boundary_points(plot.boundary(whole.fit(X, y), columns=[3, 1]))
    assert_allclose(part.fit(X[:, [3, 1]], y).predict_proba(points), 0.5, atol=1e-3)


def test_rows_are_drawn_on_the_discriminant_axes():
    X, y = simulated(300, 4, 3, strength=1)
    model = GaussianDiscriminantAnalysis().fit(X, y)
    dots = [c for c in plot.boundary(model, X, y).collections if not isinstance(c, ContourSet)]
    for label, drawn in enumerate(dots):
        assert_allclose(drawn.get_offsets(), model.transform(X)[y == label], atol=1e-9)
    assert len(dots) == 3


def test_a_wide_sparse_model_needs_no_fine_grid():
    generator = np.random.default_rng(0)
    X = sparse.random_array((200, 20_000), density=0.002, random_state=generator, format="csr")
    X = sparse.hstack([sparse.csr_array(generator.normal(size=(200, 2))), X], format="csr")
    y = X[:, [0, 1]].toarray() @ [1, -1] > 0
    model = LogisticRegression(C=1).fit(X, y)
    points = boundary_points(plot.boundary(model, X, y))[::20]
    rows = np.c_[points, np.tile(X[:, 2:].mean(axis=0), (len(points), 1))]
    assert_allclose(model.predict_proba(rows), 0.5, atol=1e-3)


@pytest.mark.parametrize("event", ["good", "late"])
@pytest.mark.parametrize("formula", [None, "log(age) + income * home"])
def test_the_probability_curve_and_its_band(event, formula):
    table = loans()
    model = LogisticRegression(event=event, formula=formula).fit(table, "status")
    ax = plot.probability(model, table, column="age")
    age, curve = ax.lines[0].get_data()
    means = [model.predict_proba(table.with_columns(age=value)).mean(axis=0) for value in age]
    assert_allclose(curve, np.array(means)[:, list(model.classes_).index(event)])
    expected = model.summary(table).risks("age", age)
    band = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[:, 1]), np.unique(expected["low", "high"].to_numpy()))
    assert plot.probability(model).get_xlabel() == "income"


@pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")
@pytest.mark.parametrize("estimator", [LogisticRegression(C=1.0), GaussianDiscriminantAnalysis()])
def test_the_curve_keeps_the_rows_gaps_and_follows_new_priors(estimator):
    is_kept = pl.int_range(pl.len()) % 4 > 0
    table = loans(200).with_columns(pl.when(is_kept).then(pl.col("income", "home")))
    rule = estimator.fit(table, "status").decide(priors={"late": 0.02})
    age, curve = plot.probability(rule, table, column="age").lines[0].get_data()
    is_late = (table["status"] == "late").to_numpy()
    weights = np.where(is_late, 0.02 / is_late.sum(), 0.98 / (~is_late).sum())
    risks = [rule.predict_proba(table.with_columns(age=value))[:, 1] for value in age[::13]]
    assert_allclose(curve[::13], risks @ weights)


def test_bayes_rule_shows_its_three_parts():
    X, y = two_normals()
    rule = GaussianDiscriminantAnalysis().fit(X[:, :1], y).decide(priors=[0.8, 0.2])
    prior, likelihood, posterior = plot.bayes_rule(rule)
    assert_allclose([bar.get_width() for bar in prior.patches], [0.8, 0.2])
    x, density = likelihood.lines[1].get_data()
    fitted = rule.estimator_
    assert_allclose(
        density, norm.pdf(x, fitted.means_[1, 0], fitted.covariance_[0, 0] ** 0.5), 1e-7
    )
    x, curve = posterior.lines[1].get_data()
    assert_allclose(curve, rule.predict_proba(x[:, None])[:, 1], 1e-7)


def test_odds_ratios_are_per_a_readable_unit():
    table = loans()
    summary = LogisticRegression().fit(table, "status").summary(table)
    ax = plot.odds_ratios(summary)
    assert labels(ax) == ["income, per 10,000", "age", "home[rent]", "home[shared]"]
    terms, units = summary.terms[1:], np.array([10_000, 1, 1, 1])
    assert_allclose(ax.lines[-1].get_xdata(), np.exp(terms["estimate"] * units))
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, np.exp(terms["low", "high"].to_numpy() * units[:, None]))


def test_of_many_terms_the_strongest_are_drawn():
    X, y = simulated(2000, 40)
    summary = LogisticRegression().fit(X, y).summary(X, y)
    strongest = summary.terms[1:].top_k(5, by=pl.col("z").abs())["term"]
    assert set(labels(plot.odds_ratios(summary, most=5))) == set(strongest)


def test_thinned_curves_keep_their_area_and_their_lowest_cost():
    X, y = simulated(100_000, 2)
    rule = LogisticRegression().fit(X, y).decide(costs={1: 3})
    result = evaluate(rule, X, y)
    alarms, hits = plot.roc(result).lines[1].get_data()
    assert len(hits) < 1300
    area = roc_auc_score(y, rule.predict_proba(X)[:, 1])
    assert np.trapezoid(hits, alarms) == pytest.approx(area, abs=1e-4)
    assert min(plot.cost(result).lines[0].get_ydata()) == result.thresholds["cost"].min()


def test_a_second_curve_joins_the_first():
    X, y = two_normals()
    ax = plot.roc({"_both": LogisticRegression().fit(X, y)}, X, y)
    plot.roc({"one": LogisticRegression().fit(X[:, :1], y)}, X[:, :1], y, ax=ax)
    legend = ax.get_legend()
    assert [text.get_text().partition(":")[0] for text in legend.get_texts()][:2] == [
        "_both",
        "one",
    ]
    assert len({handle.get_color() for handle in legend.legend_handles}) == 3
    assert len(ax.texts) == 1


def test_solver_paths_are_the_history_and_end_at_the_top():
    X, y = two_normals()
    models = [LogisticRegression(solver=s).fit(X, y) for s in ("newton", "gradient_ascent")]
    ax = plot.solver_paths(models, X, y)
    for line, model in zip(ax.lines, models, strict=False):
        assert_allclose(line.get_xydata(), model.history_["coef"].to_numpy())
    innermost = ax.collections[0].get_paths()[0]
    assert innermost.contains_point(models[0].coef_[0])
    for line, model in zip(plot.convergence(models).lines, models, strict=True):
        gaps = line.get_ydata()
        assert len(gaps) == model.n_iter_ + 1
        assert gaps[0] > 0.1 and gaps[-1] < 1e-12


def test_the_penalty_path_speaks_of_the_event():
    path = logistic_path(*two_normals(), Cs=8)
    drawn = plot.penalty_path(path, event=False).lines[1].get_ydata()
    assert_allclose(drawn, -path.coefs[:, 0, 0] * path.scale[0])


def test_mistakes_are_named():
    table = loans()
    model = LogisticRegression().fit(table, "status")
    lda = GaussianDiscriminantAnalysis().fit(table, "status")
    mistakes = {
        "Did you mean `income`": lambda: plot.boundary(model, columns=["incme", "age"]),
        "`home` is not a varying numeric": lambda: plot.boundary(model, columns=["home", "age"]),
        "2 different": lambda: plot.boundary(model, columns="age"),
        "discriminant axes": lambda: plot.boundary(lda, columns="axes"),
        "no likelihood": lambda: plot.bayes_rule(model),
        "no odds ratios": lambda: plot.odds_ratios(lda),
        "no solver": lambda: plot.convergence([lda]),
        "needs rows": lambda: plot.roc(model),
        "fitted oddsmith model": lambda: plot.boundary(Foreign()),
        "3 Matplotlib axes": lambda: plot.bayes_rule(lda, ax=[None, None]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ParameterError, match=message):
            mistake()
    with pytest.raises(DataError, match="rows of both kinds"):
        plot.roc(model, table.filter(status="late"))
    with pytest.raises(DataError, match="not the rows"):
        plot.odds_ratios(model, loans(seed=1))
