"""Gaps: EM against R and a plain EM, and scoring against SciPy's marginal densities."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import case_names, data_table, load_case
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import log_loss

import oddsmith
from oddsmith import GaussianDiscriminantAnalysis as Gda
from oddsmith.errors import DataError, DataWarning
from oddsmith.gaussian import conditioning, em, expectation, leave_one_out

pytestmark = pytest.mark.filterwarnings("ignore:.*missing value")

QDA = {"covariance": "per_class"}
KINDS = [
    {},
    QDA,
    {"shrinkage": 0.3},
    {"shrinkage": 1},
    {**QDA, "shrinkage": 1},
    {**QDA, "shrinkage": "auto", "pooling": 0.4},
]


def simulated(n=240, p=5, share=0.15, classes=3, seed=0):
    generator = np.random.default_rng(seed)
    y = np.arange(n) % classes
    X = generator.normal(size=(n, p)) + generator.normal(size=(n, 1))
    X += generator.normal(size=(classes, p))[y] * min(1, 3 / np.sqrt(p))
    X[generator.random((n, p)) < share] = np.nan
    return X, y


def frame(X):
    return pl.DataFrame({f"v{j}": X[:, j] for j in range(X.shape[1])}).fill_nan(None)


def marginal_densities(model, X):
    covariances = np.broadcast_to(model.covariance_, (*model.means_.shape, X.shape[1]))
    out = np.zeros((len(X), len(model.classes_)))
    for i, row in enumerate(X):
        for k, (mean, covariance) in enumerate(zip(model.means_, covariances, strict=True)):
            if (seen := ~np.isnan(row)).any():
                normal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
                out[i, k] = normal.logpdf(row[seen])
    return out


@pytest.mark.parametrize("kind", ["lda", "qda"])
@pytest.mark.parametrize("name", case_names("gaussian_gaps"))
def test_em_matches_r(name, kind):
    case = load_case(name)
    table, expected = data_table(case["data"]), case["expected"]
    X, y, fit = table.select(case["features"]), table[case["target"]], expected[kind]
    model = Gda(covariance="shared" if kind == "lda" else "per_class").fit(X, y)
    assert model.terms_ == case["features"]
    assert model.summary().priors["rows"].sum() == case["rows_used"]
    assert_allclose(model.priors_, list(expected["priors"].values()))
    assert_allclose(model.means_, [list(m.values()) for m in fit["means"].values()], rtol=1e-7)
    covariance = fit["covariance"] if kind == "lda" else list(fit["covariances"].values())
    assert_allclose(model.covariance_, covariance, rtol=1e-6)
    densities = model.class_log_likelihood(X)[np.arange(len(X)), model.classes_.searchsorted(y)]
    assert_allclose(densities.sum(), fit["loglik"], rtol=1e-10)
    posteriors = model.predict_proba(X[expected["posterior_rows"]])
    assert_allclose(posteriors, fit["posterior"], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("trained_on_gaps", [False, True])
def test_gaps_are_integrated_out(options, trained_on_gaps):
    X, y = simulated(share=0.15 * trained_on_gaps)
    model = Gda(**options).fit(frame(X), y)
    new = np.r_[simulated(12, share=0.4, seed=1)[0], np.full((1, 5), np.nan), X[:2]]
    expected = marginal_densities(model, new)
    assert_allclose(model.class_log_likelihood(frame(new)), expected, atol=1e-10)
    posteriors = softmax(expected + np.log(model.priors_), axis=1)
    assert_allclose(model.predict_proba(frame(new)), posteriors, atol=1e-11)
    assert_allclose(model.explain(frame(new))["posterior"], posteriors.ravel(), atol=1e-11)
    assert_allclose(
        model.score_samples(frame(new)), np.log(np.exp(expected) @ model.priors_), atol=1e-10
    )


@pytest.mark.parametrize("options", [{}, QDA])
def test_categories_and_formulas_lose_every_term_of_a_gap(options):
    X, y = simulated(p=3, share=0.1)
    levels = np.array(["a", "b", "c", None])[np.random.default_rng(2).choice(4, len(y))]
    table = frame(X).with_columns(g=pl.Series(levels.tolist()))
    model = Gda(formula="v0 * v1 + v2 + g", **options).fit(table, y)
    columns = {f"v{j}": X[:, j] for j in range(3)} | {"v0:v1": X[:, 0] * X[:, 1]}
    columns |= {f"g[{v}]": np.where(np.equal(levels, None), np.nan, levels == v) for v in "bc"}
    terms = np.column_stack([columns[name] for name in model.terms_])
    expected = marginal_densities(model, terms[:25])
    assert_allclose(model.class_log_likelihood(table[:25]), expected, atol=1e-10)
    if not options:
        assert_allclose(model.covariance_, Gda().fit(frame(terms), y).covariance_, atol=1e-8)


@pytest.mark.parametrize("options", [{}, QDA])
@pytest.mark.parametrize("expanded", [0, 512])
def test_wide_data_keeps_the_observed_means_and_variances(options, expanded, monkeypatch):
    monkeypatch.setattr(conditioning, "_MOST_EXPANDED", expanded)
    X, y = simulated(30, 45, 0.1)
    model = Gda(shrinkage="auto", **options).fit(frame(X), y)
    means = np.array([np.nanmean(X[y == k], axis=0) for k in range(3)])
    variances = [np.nanvar(X[y == k], axis=0) for k in range(3)]
    variances = variances if options else np.nanmean((X - means[y]) ** 2, axis=0)
    assert_allclose(model.means_, means)
    assert_allclose(model.covariance_.diagonal(axis1=-1, axis2=-2), variances)
    expected = marginal_densities(model, X[:3])
    assert_allclose(model.class_log_likelihood(frame(X[:3])), expected)


@pytest.mark.parametrize("options", KINDS)
def test_weights_units_order_and_grouping_change_nothing(options, monkeypatch):
    X, y = simulated()
    weight = np.arange(len(y)) % 4
    expected = Gda(**options).fit(frame(X), y, weight).predict_proba(frame(X))
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), weight))
    moved = X * [1e-6, 1, 1e7, -3, 1] + [0, 1e4, 0, 0, 0]
    monkeypatch.setattr(expectation, "_COMMON", 5)
    for room in (0, 1 << 20):
        monkeypatch.setattr(em, "_ROOM", room)
        model = Gda(**options).fit(frame(moved[rows]), y[rows])
        assert_allclose(model.predict_proba(frame(moved)), expected, atol=1e-8)


@pytest.mark.parametrize("options", [*KINDS[:3], {**QDA, "pooling": "auto"}])
def test_redundant_columns_change_nothing(options):
    X, y = simulated()
    whole = simulated(share=0)[0]
    constant = np.where(np.arange(len(y)) % 7, 3.3, np.nan)
    more = frame(np.c_[X, 1000 * X[:, 0], whole[:, 1] - whole[:, 2], constant])
    with pytest.warns(DataWarning, match="aliased"):
        model = Gda(**options).fit(more, y)
    assert model.aliased_terms_ == ["v5", "v6", "v7"]
    expected = Gda(**options).fit(frame(X), y).predict_proba(frame(X))
    assert_allclose(model.predict_proba(more), expected, atol=1e-8)


def test_a_combination_is_found_without_complete_rows():
    X, y = simulated(p=6, share=0)
    total = X[:, 0] + X[:, 1]
    X[np.arange(len(y)), np.arange(len(y)) // 3 % 6] = np.nan
    with pytest.warns(DataWarning, match="`v6` is aliased"):
        model = Gda().fit(frame(np.c_[X, total]), y)
    assert_allclose(model.coef_[:, :6], Gda().fit(frame(X), y).coef_, atol=1e-7)


@pytest.mark.parametrize("options", [{}, QDA])
def test_times_that_are_seconds_apart_keep_their_difference(options):
    X, y = simulated(p=3, share=0)
    start = np.random.default_rng(1).integers(1.6e9, 1.75e9, len(y))
    X[:, 0] = np.round(20 * X[:, 0])
    X[::5, 1] = X[::7, 0] = np.nan
    times = frame(np.c_[start, start + X[:, 0], X[:, 1:]])
    expected = Gda(**options).fit(durations := frame(np.c_[start, X]), y).predict_proba(durations)
    assert_allclose(Gda(**options).fit(times, y).predict_proba(times), expected, atol=1e-5)


def test_a_likelihood_without_a_maximum_is_shrunk():
    X, y = simulated(60, 4, 0)
    X[9:, 0] = np.nan  # Three values a class, for a mean and three slopes.
    with pytest.warns(DataWarning, match="singular. Used shrinkage"):
        model = Gda(**QDA).fit(frame(X), y)
    asked = Gda(shrinkage="auto", **QDA).fit(frame(X), y)
    assert_allclose(model.covariance_, asked.covariance_, atol=1e-8)


@pytest.mark.parametrize("options", [{}, QDA])
def test_a_column_that_one_class_lacks_is_no_evidence(options):
    X, y = simulated(classes=2, share=0)
    lacking = X.copy()
    lacking[y == 1, 0] = np.nan
    model = Gda(**options).fit(frame(lacking), y)
    assert model.shrinkage_ == 0
    if not options:
        expected = Gda().fit(X[:, 1:], y).predict_proba(X[:, 1:])
        assert_allclose(model.predict_proba(frame(X)), expected, atol=1e-7)
    assert model.score(frame(X), y) > 0.95 * Gda(**options).fit(X[:, 1:], y).score(X[:, 1:], y)


def test_a_blank_column_costs_what_leaving_it_out_does():
    table = data_table("wdbc")
    X, y = table.select(pl.col("^.*_mean$")), table["diagnosis"]
    assert X.width == 10
    for options in ({}, QDA):
        model = Gda(**options).fit(X[::2], y[::2])
        for name in X.columns:
            blank = X[1::2].with_columns(pl.lit(None, pl.Float64).alias(name))
            without = Gda(**options).fit(X[::2].drop(name), y[::2]).predict_proba(X[1::2])
            loss = log_loss(y[1::2], model.predict_proba(blank))
            assert loss == pytest.approx(log_loss(y[1::2], without), rel=1e-7)


def test_the_indicator_rule_still_fills_the_mean():
    X, y = simulated()
    model = Gda(missing="indicator").fit(frame(X), y)
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    design = np.stack([filled, np.isnan(X)], axis=2).reshape(len(X), -1)
    expected = Gda().fit(design, y).predict_proba(design)
    assert_allclose(model.predict_proba(frame(X)), expected, atol=1e-10)


@pytest.mark.parametrize("options", [{}, QDA, {**QDA, "shrinkage": 1}])
def test_batches_come_close_to_one_fit(options):
    X, y = simulated(3000)
    X[:500] = simulated(3000, share=0)[0][:500]
    model, whole = Gda(**options), Gda(**options).fit(frame(X), y)
    for rows in np.split(np.arange(len(y)), 6):
        model.partial_fit(frame(X[rows]), y[rows])
    assert_allclose(model.means_, whole.means_, atol=1e-10 if "shrinkage" in options else 0.02)
    assert_allclose(
        model.covariance_, whole.covariance_, atol=1e-10 if "shrinkage" in options else 0.03
    )


@pytest.mark.parametrize("options", [{}, QDA, {"shrinkage": 0.3}])
def test_leave_one_out_is_a_refit_or_close_to_it(options, monkeypatch):
    X, y = simulated(60, 3, 0.1, classes=2)
    model = Gda(**options).fit(frame(X), y)
    exact = model.leave_one_out(frame(X), y)
    for row in [*np.flatnonzero(np.isnan(X).any(axis=1))[:2].tolist(), 1]:
        rest = np.delete(np.arange(len(y)), row)
        other = Gda(priors=model.priors_, **options).fit(frame(X[rest]), y[rest])
        assert_allclose(exact[row], other.predict_proba(frame(X[[row]]))[0], atol=1e-8)
    monkeypatch.setattr(leave_one_out, "_MOST_REFITTED", 0)
    error = np.abs(model.leave_one_out(frame(X), y) - exact).mean()
    assert error < 0.25 * np.abs(model.predict_proba(frame(X)) - exact).mean()
    with pytest.raises(DataError, match="not the rows"):
        model.leave_one_out(frame(X + 0.1), y)


@pytest.mark.parametrize("shape", [(3000, 12), (90, 150)])
def test_gaps_neither_raise_nor_hide_the_novelty_flag(shape):
    X, y = simulated(shape[0] + 900, shape[1], 0.3)
    model = Gda(shrinkage="auto").fit(frame(X[900:]), y[900:])
    assert model.flags(frame(X[:900]))["unlike_every_class"].mean() < 0.05
    strangers = X[:100] + 4 * np.random.default_rng(1).normal(size=X[:100].shape)
    assert model.flags(frame(strangers))["unlike_every_class"].mean() > 0.9


def test_transform_places_a_row_at_its_expected_value():
    X, y = simulated()
    model = Gda().fit(frame(X), y)
    row, covariance = np.array([[0.5, np.nan, -1, np.nan, 2]]), model.covariance_
    seen = ~np.isnan(row[0])
    slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen])
    by_class = model.means_ + (row - model.means_)[:, seen] @ slopes
    expected = model.transform(frame(model.predict_proba(frame(row)) @ by_class))
    assert_allclose(model.transform(frame(row)), expected)


@pytest.mark.parametrize("options", [{}, QDA])
def test_files_and_pickles_keep_the_rule(options, tmp_path):
    X, y = simulated()
    model = Gda(**options).fit(frame(X), y)
    oddsmith.save(model, tmp_path / "model.json")
    for other in (oddsmith.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(other.predict_proba(frame(X)), model.predict_proba(frame(X)), atol=1e-14)
        assert str(other.summary()) == str(model.summary())


def test_flags_report_the_gaps_that_a_strict_model_refuses():
    X, y = simulated(share=0)
    flags = Gda(missing="raise").fit(frame(X), y).flags(frame(simulated()[0]))
    assert flags["filled_value"].to_list() == np.isnan(simulated()[0]).any(axis=1).tolist()
    assert flags["unlike_every_class"].mean() < 0.05


def test_a_class_of_one_row_with_a_gap_allows_unbiased_divisors():
    X, y = simulated(classes=2)
    y[np.isnan(X).any(axis=1).argmax()] = 2
    with pytest.warns(DataWarning, match="only one row"):
        model = Gda(unbiased=True, **QDA).fit(frame(X), y)
    assert_allclose(model.class_log_likelihood(frame(X[:5])), marginal_densities(model, X[:5]))
