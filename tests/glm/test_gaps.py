"""missing="auto" in a logistic model, on simulated data unless a test says otherwise."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import root
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.utils import get_tags

from oddsmith import (
    ConditionalLogisticRegression,
    DataError,
    DataFile,
    DataWarning,
    GaussianDiscriminantAnalysis,
    LogisticRegression,
    LogisticRegressionCV,
    OrdinalRegression,
    SeparationWarning,
    limits,
    load,
    save,
)
from oddsmith.design.fills import learn

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")


def confounded(n_rows=600, seed=0, *, gaps=("x",), n_classes=2, share=0.3):
    """`x` and `site` drive the exposure and the outcome. The exposed have more gaps."""
    generator = np.random.default_rng(seed)
    age = generator.normal(size=n_rows)
    x = 0.6 * age + generator.normal(size=n_rows)
    level = np.digitize(x + generator.normal(size=n_rows), [-0.6, 0.6])
    exposed = generator.random(n_rows) < expit(x + level - 1)
    score = -1 + 0.5 * exposed + 1.2 * x + 0.5 * level + generator.logistic(size=n_rows)
    X = pd.DataFrame({"exposed": exposed * 1.0, "x": x + 10, "age": age})
    X["site"] = pd.Series(np.array(list("abc"))[level], dtype=object)
    for name in gaps:
        X[name] = X[name].mask(generator.random(n_rows) < share * (0.5 + exposed))
    return X, np.digitize(score, [0, 1.5][: n_classes - 1])


def by_hand(X, y):
    """One column with gaps: a regression on the other rows, then the damped score equations,
    with the variance from those of a ridge fit."""
    lost, others = X.x.isna().to_numpy(), np.c_[np.ones(len(X)), X.exposed, X.age]
    slopes, squares, *_ = np.linalg.lstsq(others[~lost], X.x[~lost])
    x = np.where(lost, others @ slopes, X.x)
    design, variance = np.c_[others[:, :2], x, lost, X.age], squares[0] / (~lost).sum()

    def probabilities(coef, slope):
        return expit(design @ coef / np.sqrt(1 + 0.345843 * lost * variance * slope**2))

    def solved(equations):
        return root(equations, np.zeros(5), tol=1e-13).x

    ridge = solved(lambda c: (y - probabilities(c, c[2])) @ design - 4 * design.var(axis=0) * c)
    coef = solved(lambda c: (y - probabilities(c, ridge[2])) @ design)
    return coef, probabilities(coef, ridge[2]), probabilities(coef, coef[2])


def coefficients(model):
    return np.c_[model.intercept_, model.coef_].ravel()


def test_the_fit_solves_the_damped_equations():
    X, y = confounded(3000)
    model = LogisticRegression().fit(X := X.drop(columns="site"), y)
    coef, fitted, probabilities = by_hand(X, y)
    assert model.converged_
    assert model.terms_ == ["exposed", "x", "x[missing]", "age"]
    np.testing.assert_allclose(coefficients(model), coef, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], probabilities, atol=1e-5)
    summary = model.summary(X, y)
    assert summary.fit["loglik"] == pytest.approx(-3000 * log_loss(y, fitted), rel=1e-6)


@pytest.mark.parametrize(
    ("options", "gaps", "n_classes"),
    [({}, ("x",), 2), ({}, ("x", "site"), 3), ({"formula": "exposed * log(x) + age"}, ("x",), 2)],
)
def test_errors_agree_with_the_jackknife_of_the_whole_fit(options, gaps, n_classes):
    """Each cluster's influence is found by refitting, with the fills and the damping."""
    X, y = confounded(6000, gaps=gaps, n_classes=n_classes, share=0.5)
    cluster = np.arange(len(y)) % 30

    def estimates(weight):
        model = LogisticRegression(weight_kind="frequency", **options).fit(X, y, weight)
        coef = np.c_[model.intercept_, model.coef_]
        return (coef[1:] - coef[:1] if n_classes > 2 else coef).ravel()

    centre = estimates(np.ones(len(y)))
    moves = np.array([estimates(1 + 0.01 * (cluster == c)) - centre for c in range(30)]) / 0.01
    summary = LogisticRegression(**options).fit(X, y).summary(X, y, cluster=cluster)
    ratios = summary.terms["std_error"].to_numpy() / np.sqrt((moves**2).sum(axis=0) * 30 / 29)
    assert ratios.mean() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(ratios, 1, atol=0.15)


def test_intervals_cover():
    """A small run of benchmarks/studies/gaps.py. The mean fill is off by two standard errors."""
    found = []
    for seed in range(100):
        X, y = confounded(2000, seed, gaps=["x" if seed % 2 else "site"])
        row = LogisticRegression().fit(X, y).summary(X, y).terms.row(1, named=True)
        found.append((row["estimate"] - 0.5) / row["std_error"])
    assert abs(np.mean(found)) < 0.35
    assert np.mean(np.abs(found) < 1.96) >= 0.9


def test_a_blank_column_scores_as_a_model_without_it():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)  # Real data.
    train, test = X.iloc[::2, :10], X.iloc[1::2, :10]
    model = LogisticRegression().fit(train, y[::2])
    for names in [*([name] for name in train), ["mean radius", "mean perimeter"]]:
        without = LogisticRegression().fit(train.drop(columns=names), y[::2])
        with pytest.warns(DataWarning, match="other columns"):
            blank = model.predict_proba(test.assign(**dict.fromkeys(names, np.nan)))
        assert log_loss(y[1::2], blank) < log_loss(y[1::2], without.predict_proba(test)) + 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 0.5, "standardize": True}, {"C": 0.2, "l1_ratio": 1, "standardize": True}],
)
def test_units_order_and_weights_change_nothing(options, n_classes):
    X, y = confounded(gaps=("x", "site", "age"), n_classes=n_classes)
    weight = np.arange(len(y)) % 3
    weighted = LogisticRegression(**options).fit(X, y, weight)
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(y)), weight))
    other = X.assign(x=X.x * 1e3 + 1e7)
    repeated = LogisticRegression(**options).fit(other.iloc[rows], y[rows])
    assert weighted.converged_
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(other), atol=1e-6)
    if not options:
        pairs = (
            weighted.summary(X, y, sample_weight=weight),
            repeated.summary(other.iloc[rows], y[rows]),
        )
        np.testing.assert_allclose(*(summary.terms["z"][1:4] for summary in pairs), rtol=1e-4)


@pytest.mark.parametrize("most_held", [1 << 23, 2000])
def test_a_stream_gives_the_fit_in_memory(monkeypatch, tmp_path, most_held):
    X, y = confounded(gaps=("x", "site"))
    X.loc[:199, ["x", "site"]] = confounded(gaps=())[0].loc[:199, ["x", "site"]]
    table = pl.from_pandas(X.assign(y=y))
    whole = LogisticRegression().fit(table, "y")
    monkeypatch.setattr(learn, "_MOST_HELD", most_held)
    for number, part in enumerate(table.iter_slices(100)):
        part.write_parquet(tmp_path / f"part{number}.parquet")
    parts = DataFile(tmp_path / "part*.parquet", stream=True)
    streamed = LogisticRegression().fit(parts, "y")
    np.testing.assert_allclose(streamed.predict_proba(table), whole.predict_proba(table), atol=1e-7)
    errors = (streamed.summary(parts, "y"), whole.summary(table, "y"))
    np.testing.assert_allclose(*(summary.terms["std_error"] for summary in errors), rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(firth=True),
        LogisticRegression(class_weight="balanced"),
        LogisticRegression(solver="gradient_ascent"),
        LogisticRegressionCV(Cs=[10.0, 100.0], cv=3),
    ],
)
def test_every_kind_of_fit_is_free_of_the_bias_of_the_mean(model):
    X, y = confounded(3000)
    slope = LogisticRegression().fit(X, y).coef_[0, 0]
    assert LogisticRegression(missing="indicator").fit(X, y).coef_[0, 0] > slope + 0.1
    assert model.fit(X, y).coef_[0, 0] == pytest.approx(slope, abs=0.02)
    assert "other columns" in str(model.summary(X, y))


def test_batches_learn_the_moments_of_all_rows():
    (X, y), online = confounded(3000, gaps=()), LogisticRegression(solver="stochastic_ascent")
    for rows in np.split(np.arange(3000), 10):
        online.partial_fit(X.iloc[rows], y[rows], classes=[0, 1])
    whole = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(*(m.model_.fit.fills.covariance for m in (online, whole)))
    gappy, other = confounded(3000, 1, gaps=("x", "site"))
    for rows in np.split(np.arange(3000), 10):
        online.partial_fit(gappy.iloc[rows], other[rows])
    losses = [log_loss(other, m.predict_proba(gappy)) for m in (online, whole)]
    assert losses[0] < losses[1] + 0.01


def test_a_separated_level_stays_separated_beside_gaps():
    X, y = confounded(gaps=("site",))
    X.loc[np.flatnonzero(y == 0)[:4], "site"] = "rare"
    with pytest.warns(SeparationWarning, match="rare") as caught:
        model = LogisticRegression().fit(X, y)
    assert model.separated_terms_ == ["site[rare]"]
    assert sum(w.category is SeparationWarning for w in caught) == 1
    rest = X.site != "rare"
    errors = (
        model.summary(X, y),
        LogisticRegression().fit(X[rest], y[rest]).summary(X[rest], y[rest]),
    )
    np.testing.assert_allclose(*(summary.terms["z"][1:4] for summary in errors), atol=0.1)


@pytest.mark.parametrize("together", [True, False])
def test_a_column_that_others_determine_does_no_harm(together):
    X, y = confounded(2000)
    copy = X.x if together else confounded(2000, gaps=())[0].x
    model = LogisticRegression().fit(both := X.assign(copy=2 * copy), y)
    alone = LogisticRegression().fit(X := X.assign(x=copy), y)
    assert np.abs(model.coef_).max() < 2
    assert np.abs(model.predict_proba(both) - alone.predict_proba(X)).mean() < 0.02


def test_past_the_limit_a_gap_takes_the_mean(monkeypatch):
    monkeypatch.setattr(limits, "MOST_FILLED_TERMS", 3)
    X, y = confounded()
    models = [LogisticRegression(missing=m).fit(X, y) for m in ("auto", "indicator")]
    np.testing.assert_array_equal(*map(coefficients, models))
    notes = [" ".join(model.summary(X, y).notes) for model in models]
    assert "up to 3 terms" in notes[0]
    assert all("biased" in text for text in notes)


def test_a_saved_model_keeps_its_fills_and_no_rows(tmp_path):
    sizes = []
    for n_rows in (400, 4000):
        X, y = confounded(n_rows, gaps=("x", "site"))
        model = LogisticRegression().fit(X, y)
        save(model, path := tmp_path / f"{n_rows}.json")
        new, sizes = X.assign(age=np.nan), [*sizes, path.stat().st_size]
        for copy in (load(path), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(copy.predict_proba(new), model.predict_proba(new))
            assert copy.summary(X, y).terms.equals(model.summary(X, y).terms)
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize("kind", [LogisticRegression, GaussianDiscriminantAnalysis])
def test_raise_refuses_a_gap_when_scoring(kind):
    X, y = confounded(gaps=())
    model = kind(missing="raise").fit(X, y)
    X.loc[7, "site"] = None
    with pytest.raises(DataError, match=r"`site` has 1 missing value, the first at row 7"):
        model.predict(X)


@pytest.mark.parametrize("missing", ["auto", "drop", "raise", "indicator", "multiple"])
def test_nan_in_an_array_needs_to_be_allowed(missing):
    X, y = confounded(200)
    X, model = X.drop(columns="site"), LogisticRegression(missing=missing)
    assert get_tags(model).input_tags.allow_nan == (missing in ("indicator", "multiple"))
    if not get_tags(model).input_tags.allow_nan:
        with pytest.raises(DataError, match="NaN"):
            model.fit(X.to_numpy(), y)
        return
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(X.to_numpy(), y).predict_proba(X.to_numpy()), expected)


@pytest.mark.parametrize("formula", [None, "exposed * site + log(x) + age"])
def test_effects_and_risks_are_those_of_the_rows_without_gaps(formula):
    found = []
    for gaps in (("x", "site"), ()):
        X, y = confounded(30_000, gaps=gaps)
        summary = LogisticRegression(formula=formula).fit(X, y).summary(X, y)
        effects = summary.effects().filter(~pl.col("term").str.contains("missing"))
        tables = (effects, summary.risks("exposed"), summary.risks("site"))
        found.append(np.vstack([table.select("estimate", "std_error") for table in tables]).T)
    (estimates, errors), (expected, least) = found
    assert (np.abs(estimates - expected) < 2.5 * errors).all()
    assert (least < errors).all()
    assert (errors < 2 * least).all()


def test_intervals_of_every_kind_allow_for_the_fills():
    X, y = confounded(5000, gaps=("x", "site"))
    model = LogisticRegression().fit(X, y)
    wald, profile = (model.summary(X, y, interval=kind) for kind in ("wald", "profile"))
    np.testing.assert_allclose(profile.terms["low"][1:], wald.terms["low"][1:], atol=0.01)
    ratios = wald.tests()["statistic"][:2] / wald.terms["z"][1:3] ** 2
    np.testing.assert_allclose(ratios, 1, atol=0.2)
    new = X[:50].assign(age=X.age[:50].mask(X.index[:50] % 2 == 0))
    intervals = wald.predict_interval(new)
    np.testing.assert_allclose(intervals["probability"], model.predict_proba(new)[:, 1])
    assert (intervals["low"] < intervals["probability"]).all()


@pytest.mark.parametrize("kind", [OrdinalRegression, ConditionalLogisticRegression])
def test_other_families_recover_the_true_slopes(kind):
    X, y = confounded(20_000, n_classes=3 if kind is OrdinalRegression else 2)
    groups = {} if kind is OrdinalRegression else {"groups": np.arange(len(y)) % 5000}
    model = kind().fit(X, y, **groups)
    terms = model.summary(X, y, **groups).terms.filter(pl.col("term").is_in(["exposed", "x"]))
    assert ((terms["estimate"] - pl.Series([0.5, 1.2])).abs() < 2.5 * terms["std_error"]).all()
    moved = kind().fit(other := X.assign(x=X.x + 1000), y, **groups)
    pairs = (model.predict_proba(X, **groups), moved.predict_proba(other, **groups))
    np.testing.assert_allclose(*pairs, atol=1e-6)


def test_an_overfitted_model_is_no_worse_than_with_the_mean():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)  # Real data, with simulated gaps.
    X, losses = X.iloc[:, :10], {"auto": 0.0, "indicator": 0.0}
    for generator in map(np.random.default_rng, range(40)):
        gappy, train = X.mask(generator.random(X.shape) < 0.2), generator.random(len(X)) < 0.6
        for missing in losses:
            with warnings.catch_warnings(action="ignore", category=SeparationWarning):
                model = LogisticRegression(missing=missing).fit(gappy[train], y[train])
            losses[missing] += log_loss(y[~train], model.predict_proba(gappy[~train]))
    assert losses["auto"] < losses["indicator"]
