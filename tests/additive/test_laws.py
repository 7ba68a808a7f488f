"""What must hold of every additive fit. The data is simulated."""

import pickle
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit, log_expit
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddsmith
from oddsmith import AdditiveLogisticRegression, DataError, DataFile, ParameterError
from oddsmith.additive.ascent import Ascent
from oddsmith.design.knots import round_between
from oddsmith.io.inputs import Inputs
from oddsmith.io.streaming import files

QUICK = settings(max_examples=6, deadline=None, derandomize=True, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.DataWarning")


def numbers(n_rows=1500, seed=0):
    """A bend, a skewed amount with a spike at 0, small counts, and a pair."""
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, n_rows))
    amount = np.exp(2 * generator.normal(size=n_rows)) * (generator.random(n_rows) < 0.4)
    count = generator.poisson(3, n_rows)
    scores = np.sin(2 * a) + 1.5 * a * b + 0.4 * np.log1p(amount) - 0.2 * count
    return np.column_stack([a, b, amount, count]), generator.random(n_rows) < expit(scores)


def table(n_rows=1500, seed=0):
    X, y = numbers(n_rows, seed)
    generator = np.random.default_rng(seed + 1)
    X[generator.random(n_rows) < 0.1, 2] = np.nan
    site = np.where(generator.random(n_rows) < 0.3 + 0.3 * y, "east", "west")
    site[generator.random(n_rows) < 0.2] = "north"
    columns = pl.DataFrame(X, ["a", "b", "amount", "count"], orient="row").fill_nan(None)
    return columns.with_columns(site=site, y=y.astype(int))


def probabilities(X, y, *arguments, **options):
    return AdditiveLogisticRegression(**options).fit(X, y, *arguments).predict_proba(X)


@QUICK
@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4), st.integers(0, 99))
def test_units_and_row_order_change_nothing(powers, seed):
    X, y = numbers(seed=seed)
    order = np.random.default_rng(seed).permutation(len(y))
    moved = (X[order] + [3, -70, 0.1, 1900]) * 1.7 * 10.0 ** np.array(powers)
    assert probabilities(moved, y[order]) == pytest.approx(probabilities(X, y)[order], abs=1e-6)


def test_the_container_changes_nothing():
    X, y = numbers()
    X = X.astype(np.float32)
    expected = probabilities(X.astype(float), y)
    for other in (X, sparse.csr_array(X), pl.DataFrame(X, orient="row")):
        assert probabilities(other, y) == pytest.approx(expected, abs=1e-8)


def test_a_streamed_file_gives_the_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CELLS", 3000)
    rows = table()
    rows.write_parquet(path := tmp_path / "rows.parquet", row_group_size=400)
    file = DataFile(path, stream=True)
    assert len(file.stream.chunks) > 1
    streamed = AdditiveLogisticRegression().fit(file, "y")
    assert streamed.interactions_
    assert streamed.predict_proba(rows) == pytest.approx(probabilities(rows, "y"), abs=1e-7)


def test_dask_gives_the_fit_in_memory():
    import dask.array as da

    X, y = numbers(600)
    model = AdditiveLogisticRegression().fit(da.from_array(X, (300, 4)), da.from_array(y, 300))
    assert model.predict_proba(X) == pytest.approx(probabilities(X, y), abs=1e-7)


def test_a_frequency_is_a_repeated_row_and_sampling_weights_have_no_scale():
    X, y = numbers()
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = AdditiveLogisticRegression().fit(X.repeat(counts, 0), y.repeat(counts))
    assert probabilities(X, y, counts) == pytest.approx(repeated.predict_proba(X), abs=1e-7)
    shares = counts + 0.37
    assert probabilities(X, y, shares * 1e3 / 7) == pytest.approx(probabilities(X, y, shares))


def test_the_shapes_add_up_to_the_log_odds():
    rows, new = table(), table(300, 5).with_columns(pl.col("a") * 2)
    model = AdditiveLogisticRegression(event=0).fit(rows, "y")
    assert model.interactions_ == [("a", "b")]
    total = np.full(len(new), model.intercept_[0])
    for name in ("a", "b", "amount", "count"):
        shape = model.shape(name)
        assert shape["rows"].sum() == pytest.approx(len(rows))
        assert shape["rows"].dot(shape["effect"]) == pytest.approx(0, abs=1e-6)
        curve, gap = shape.drop_nulls(), shape.filter(pl.col("value").is_null())["effect"].sum()
        total += np.nan_to_num(np.interp(new[name], curve["value"], curve["effect"]), nan=gap)
    total += new["site"].replace_strict(*model.shape("site")["value", "effect"]).to_numpy()
    pair = model.shape("b", "a")
    knots = [np.unique(pair[name]) for name in ("value", "value_2")]
    surface = RegularGridInterpolator(knots, pair["effect"].to_numpy().reshape(len(knots[0]), -1))
    total += surface(tuple(np.clip(new[n], k[0], k[-1]) for n, k in zip("ba", knots, strict=True)))
    assert total == pytest.approx(-model.decision_function(new), abs=1e-10)


@pytest.mark.parametrize("monotone", [None, {0: 1}])
def test_converged_is_the_optimum_that_a_plain_solver_finds(monotone, monkeypatch):
    ascents, finish = [], Ascent.finish
    monkeypatch.setattr(Ascent, "finish", lambda self: ascents.append(self) or finish(self))
    X, y = numbers(500)
    X = X[:, :2]
    model = AdditiveLogisticRegression(interactions=[(0, 1)], monotone=monotone).fit(X, y)
    (ascent,), fit = ascents, model.model_.fit
    scales = np.sqrt(ascent.prior)

    def design(points):
        places = fit.reader.positions(model.model_.rows(Inputs(points)).whole)
        return ascent.coords.grid.scores(places, ascent.coords.values(np.diag(scales))).T

    columns, signs = design(X), 2 * y - 1

    def loss(z):
        margins, pull = signs * (columns @ z), np.r_[0, z[1:]]
        return pull @ pull / 2 - log_expit(margins).sum(), pull - signs * expit(-margins) @ columns

    a, b = (model.shape(column)["value"].to_numpy() for column in (0, 1))
    grid = design(np.array(list(product(a, b)))).reshape(len(a), len(b), -1)
    rises = [LinearConstraint(np.diff(grid, axis=0).reshape(-1, len(scales)), 0)]
    options = {"method": "SLSQP", "options": {"ftol": 1e-11, "maxiter": 500}}
    best = minimize(loss, 0 * scales, jac=True, constraints=rises if monotone else (), **options)
    assert model.converged_
    assert ascent.point.value == pytest.approx(-best.fun, rel=1e-6)
    assert model.decision_function(X) == pytest.approx(columns @ best.x, abs=5e-3)


@pytest.mark.parametrize(
    ("curves", "event", "n_classes"), [("smooth", 1, 2), ("steps", 0, 2), ("smooth", 1, 3)]
)
def test_monotone_holds_everywhere_with_pairs(curves, event, n_classes):
    rows = table()
    if n_classes == 3:
        rows = rows.with_columns(y=pl.when(pl.col("count") > 4).then(2).otherwise("y"))
    signs, pairs = {"a": 1, "b": -1}, [("a", "b"), ("site", "a"), ("a", "amount")]
    options = {"monotone": signs, "interactions": pairs, "curves": curves, "event": event}
    model = AdditiveLogisticRegression(**options).fit(rows, "y")
    assert model.converged_
    for name, sign in signs.items():
        swept = (
            table(150, 7)
            .drop(name)
            .join(
                pl.DataFrame({name: np.linspace(-5, 5, 201)}),
                how="cross",
                maintain_order="left_right",
            )
        )
        steps = np.diff(model.predict_proba(swept)[:, event].reshape(150, -1)) * sign
        assert steps.min() > -1e-13
        assert steps.max() > 1e-3


def test_steps_have_few_round_edges():
    X, y = numbers(4000)
    X = X * [13.7, 1, 911, 1] + [45, 0, 0, 0]
    model = AdditiveLogisticRegression(curves="steps", interactions=0).fit(X, y)
    for column in range(4):
        starts, effects = model.shape(column)["value", "effect"].to_numpy().T
        assert 2 <= len(starts) <= 10
        assert all(float(f"{edge:.2g}") == edge for edge in starts[1:])
        probe = np.tile(X[0], (200, 1))
        probe[:, column] = X[:200, column]
        found = effects[np.searchsorted(starts, probe[:, column], "right") - 1]
        assert np.ptp(model.decision_function(probe) - found) < 1e-12


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(37, 43.2, 40), (0.11, 0.16, 0.15), (-3, 2, 0), (2, 3, 3), (-980, -410, -700), (0, 1, 1)],
)
def test_round_between(low, high, expected):
    assert round_between(low, high) == expected


def test_files_and_pickles_keep_the_model(tmp_path):
    rows = table(600)
    model = AdditiveLogisticRegression(monotone={"count": -1}, interactions=[("site", "a")])
    oddsmith.save(model.fit(rows, "y"), tmp_path / "model.json")
    for copy in (oddsmith.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert np.array_equal(copy.predict_proba(rows), model.predict_proba(rows))
        assert copy.shape("site", "a").equals(model.shape("site", "a"))
        assert str(copy.summary()) == str(model.summary())


def test_constant_columns_give_the_base_rate():
    model = AdditiveLogisticRegression().fit(np.ones((10, 2)), np.arange(10) < 3)
    assert model.predict_proba([[0, 5]])[0] == pytest.approx([0.7, 0.3])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monotone": {"site": 1}}, "is a category"),
        ({"monotone": {"amout": 1}}, "amount"),
        ({"monotone": {"a": 2}}, "1 or -1"),
        ({"monotone": {"a": 1}, "exclude": ["a"]}, "no column"),
        ({"interactions": [("a", "a")]}, "with itself"),
        ({"interactions": ["a", "b"]}, "must list pairs"),
        ({"interactions": -1}, "at least 0"),
        ({"interactions": 1000}, "the limit is"),
        ({"curves": "step"}, "steps"),
        ({"formula": "a * b"}, "may only list columns"),
        ({"missing": "multiple"}, "multiple"),
    ],
)
def test_mistaken_options_are_named(options, words):
    with pytest.raises(ParameterError, match=words):
        AdditiveLogisticRegression(**options).fit(table(100), "y")


def test_values_that_are_no_numbers_are_refused():
    model = AdditiveLogisticRegression().fit(*numbers(200))
    for value in (np.nan, np.inf):
        with pytest.raises(DataError, match="row 1, column 2"):
            model.predict_proba(np.array([[0, 0, 0, 0], [0, 0, value, 0]]))
    with pytest.raises(DataError, match="at most 5,000"):
        AdditiveLogisticRegression().fit(sparse.eye_array(4, 6000), [0, 1, 0, 1])


@parametrize_with_checks([AdditiveLogisticRegression()])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)
