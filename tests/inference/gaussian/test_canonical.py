"""A Gaussian summary's tests and canonical functions, and its caution on overconfidence."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import case_names, case_table, data_table, load_case
from statsmodels.multivariate.manova import MANOVA

import oddsmith
from oddsmith import GaussianDiscriminantAnalysis as Gda
from oddsmith import GaussianDiscriminantAnalysisCV
from oddsmith.notices import collecting

QDA = {"covariance": "per_class"}


@pytest.fixture(autouse=True)
def _quiet():
    with collecting():
        yield


def simulated(n=300, p=4, classes=3, seed=0):
    generator, y = np.random.default_rng(seed), np.arange(n) % classes
    X = generator.normal(size=(n, p)) + generator.normal(size=(n, 1))
    return X + 0.6 * generator.normal(size=(classes, p))[y], y


def assert_same_test(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        scale = np.log if key == "p_value" else float
        assert scale(found[key]) == pytest.approx(scale(value), rel=1e-8), key


def assert_same_tests(found, expected):
    assert found.tests.keys() == expected.tests.keys() == {"wilks", "box_m"}
    for key, test in expected.tests.items():
        assert_same_test(found.tests[key], test)
    assert_allclose(found.f_to_remove[:, 1:], expected.f_to_remove[:, 1:], rtol=1e-7)


@pytest.mark.parametrize("options", [{}, QDA, {"unbiased": True, "shrinkage": 0.2}])
@pytest.mark.parametrize("name", case_names("discriminant_tests"))
def test_the_statistics_match_r(name, options):
    case = load_case(name)
    summary, expected = (
        Gda(**options).fit(case_table(case), case["target"]).summary(),
        case["expected"],
    )
    for key in ("wilks", "box_m"):
        assert_same_test(summary.tests[key], expected[key])
    for key in ("eigenvalues", "canonical_correlations"):
        assert_allclose(getattr(summary, key), expected[key], rtol=1e-8)
    for key in ("raw", "standardized", "structure"):
        table = getattr(summary, key)
        assert table.columns == ["term", *expected[key]]
        for axis, values in expected[key].items():
            assert dict(table["term", axis].rows()) == pytest.approx(values, rel=1e-7, abs=1e-10)
    assert summary.f_to_remove["term"].to_list() == list(expected["f_to_remove"])
    for row in summary.f_to_remove.to_dicts():
        assert_same_test(row, expected["f_to_remove"][row.pop("term")])


def test_a_category_is_removed_whole():
    X, y = simulated()
    levels = np.digitize(X[:, 3], [-1, 0, 1])
    table = pl.DataFrame(X[:, :3]).with_columns(g=pl.Series(levels).cast(pl.String))
    found = Gda().fit(table, y).summary().f_to_remove.row(-1, named=True)
    given = np.c_[np.eye(3)[y][:, 1:], np.ones(len(y)), X[:, :3]]
    test = MANOVA(np.eye(4)[levels][:, 1:], given).mv_test([("class", np.eye(2, 6))])
    expected = test.results["class"]["stat"].loc["Wilks' lambda"].to_numpy(float)
    assert_allclose([found[key] for key in ("df1", "df2", "f", "p_value")], expected[1:], rtol=1e-7)


@pytest.mark.parametrize("options", [{}, QDA])
def test_weights_batches_redundancy_and_files_change_nothing(options, tmp_path):
    X, y = simulated()
    weight = np.arange(len(y)) % 4
    rows = np.repeat(np.arange(len(y)), weight)
    expected, batched = Gda(**options).fit(X[rows], y[rows]).summary(), Gda(**options)
    for part in np.array_split(rows[np.argsort(y[rows], kind="stable")], 5):
        batched.partial_fit(X[part], y[part], classes=[0, 1, 2])
    oddsmith.save(batched, tmp_path / "model.json")
    for model in (Gda(**options).fit(X, y, weight), oddsmith.load(tmp_path / "model.json")):
        assert_same_tests(model.summary(), expected)
    redundant = Gda(**options).fit(np.c_[1e3 * X, X[:, 0] - X[:, 1]], y, weight)
    assert_same_tests(redundant.summary(), expected)


@pytest.mark.parametrize("options", [{}, QDA])
def test_with_gaps_the_complete_rows_are_tested(options, tmp_path):
    X, y = simulated()
    X[::5, 0] = X[::7, 2] = np.nan
    table = pl.DataFrame(X).fill_nan(None)
    oddsmith.save(Gda(**options).fit(table, y), tmp_path / "model.json")
    summary = oddsmith.load(tmp_path / "model.json").summary()
    assert_same_tests(summary, Gda(missing="drop", **options).fit(table, y).summary())
    assert "The tests are of the 206 rows without gaps." in summary.notes


@pytest.mark.parametrize(
    ("change", "options", "kept", "reason"),
    [
        (lambda X, y: (X, y), {**QDA, "shrinkage": 1}, [], "keeps no covariances"),
        (lambda X, y: (X[:6], y[:6]), {}, [], "too few for 4 terms"),
        (lambda X, y: (np.c_[X, X[:, 0] + y], y), {}, [], "within classes is singular"),
        (lambda X, y: (X[:12], y[:12]), {}, ["wilks"], "the class `0` has too few rows"),
        (lambda X, y: (np.c_[X, X[:, 0] ** 2 * y], y), {}, ["wilks"], "class `0` is singular"),
        (lambda X, y: (X, y, 0.5 + y), {}, [], "do not hold for sampling weights"),
        (lambda *_: simulated(p=70), {}, ["wilks"], "past 64 terms"),
    ],
)
def test_what_does_not_exist_is_absent_with_a_reason(change, options, kept, reason):
    summary = Gda(**options).fit(*change(*simulated())).summary()
    assert list(summary.tests) == kept
    assert summary.f_to_remove.is_empty() == (not kept)
    assert reason in " ".join(str(summary).split())
    json.dumps(summary.to_dict(), allow_nan=False)


def test_every_format_has_the_statistics():
    summary = Gda().fit(*simulated()).summary()
    for text in (str(summary), summary.to_markdown(), summary._repr_html_()):
        for title in ("Wilks", "Box", "Canonical", "Standardised", "Structure", "F to remove"):
            assert title in text
    values = json.loads(json.dumps(summary.to_dict()))
    assert values["tests"] == summary.tests
    assert values["f_to_remove"] == summary.f_to_remove.to_dicts()


def is_too_sure(model):
    return any("far too sure" in note for note in model.summary().notes)


@pytest.mark.parametrize("options", [QDA, {**QDA, "shrinkage": 1}])
def test_overconfidence_is_told_and_points_to_the_tuned_model(options, tmp_path):
    table = data_table("wdbc")
    oddsmith.save(Gda(**options).fit(table, "diagnosis"), tmp_path / "model.json")
    model = oddsmith.load(tmp_path / "model.json")
    assert is_too_sure(model)
    assert "GaussianDiscriminantAnalysisCV" in model.summary().to_markdown()


def test_sound_fits_stay_quiet():
    assert not is_too_sure(GaussianDiscriminantAnalysisCV().fit(data_table("wdbc"), "diagnosis"))
    assert not is_too_sure(Gda().fit(data_table("datasets/iris"), "Species"))
    for seed in range(20):
        X, y = simulated(150 * (1 + seed), 5, seed=seed)
        assert not is_too_sure(Gda(priors=[0.9, 0.05, 0.05], **QDA).fit(X, y))
        assert not is_too_sure(Gda().fit(X, y))


@pytest.mark.parametrize(
    ("options", "shape", "tolerance"),
    [
        ({}, (60, 20), 1e-9),
        (QDA, (90, 12), 1e-9),
        ({**QDA, "pooling": 0.5}, (60, 20), 0.1),
        ({"shrinkage": 0.3}, (45, 80), 0.25),
    ],
)
def test_the_held_out_rows_are_those_of_leave_one_out(options, shape, tolerance):
    X, y = simulated(*shape)
    X += 3 * np.random.default_rng(1).standard_t(4, X.shape)
    model = Gda(**options).fit(X, y)
    loss = -np.log(model.leave_one_out(X, y)[np.arange(len(y)), y]).sum()
    assert model.model_.fit.confidence.loss == pytest.approx(loss, rel=tolerance)
