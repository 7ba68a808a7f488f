"""Mardia's tests by class, and the two plots of a Gaussian model's rows."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from reference import data_table

from oddsmith import DataFile, LogisticRegression, ParameterError, plot
from oddsmith import GaussianDiscriminantAnalysis as Gda
from oddsmith.notices import collecting


@pytest.fixture(autouse=True)
def _quiet():
    with collecting():
        yield


def iris():
    return data_table("datasets/iris")


def axes():
    return Figure().add_subplot()


def test_the_statistics_are_mardias():
    table = Gda().fit(iris(), "Species").normality(iris())
    for line, rows in zip(table.to_dicts(), iris().partition_by("Species"), strict=True):
        d = (x := rows.drop("Species").to_numpy()) - x.mean(axis=0)
        products = d @ np.linalg.solve(d.T @ d / len(d), d.T)
        assert line["skewness"] == pytest.approx((products**3).mean())
        assert line["kurtosis"] == pytest.approx((products.diagonal() ** 2).mean())
    assert table.row(0, named=True)["least_normal"] == "Petal.Width"


def test_normal_classes_are_rejected_at_the_stated_rate_and_skewed_ones_always():
    X, y = np.random.default_rng(0).normal(size=(12_000, 3)), np.arange(12_000) % 300
    table = Gda().fit(X, y.astype(str)).normality(X, y.astype(str))
    for name in ("skewness_p_value", "kurtosis_p_value"):
        assert 0.02 < (table[name] < 0.05).mean() < 0.085
    X[:, 1] = np.exp(X[:, 1])
    table = Gda().fit(X, y % 2).normality(X, y % 2)
    assert table["skewness_p_value"].max() < 1e-10
    assert table["least_normal"].to_list() == ["x1", "x1"]
    mended = Gda(power_transform=True).fit(X, y % 2).normality(X, y % 2)
    assert (mended["skewness"] < table["skewness"] / 50).all()


def test_weights_streams_gaps_and_other_columns_change_nothing(tmp_path):
    weight = np.arange(150) % 3
    repeated = iris()[np.repeat(np.arange(150), weight)]
    expected = Gda().fit(repeated, "Species").normality(repeated)
    more = iris().with_columns(
        pl.when(pl.Series(weight > 0)).then("Sepal.Width"),
        twice=2 * pl.col("Petal.Width"),
        site=pl.Series(["a", "b"] * 75),
        n=np.maximum(weight, 1),
    )
    more.write_csv(tmp_path / "iris.csv")
    found = Gda().fit(more, "Species", "n").normality(DataFile(tmp_path / "iris.csv", stream=True))
    assert_allclose(found[:, 2:-1], expected[:, 2:-1], rtol=1e-8)


def test_what_cannot_be_tested_is_null():
    few = iris()[:104]
    table = Gda().fit(few, "Species").normality(few, sample_weight=np.linspace(1, 2, 104))
    assert table["kurtosis"].is_null().to_list() == [False, False, True]
    assert table["kurtosis_p_value"].is_null().all()


def test_the_quantile_plot_is_straight_for_normal_classes_alone():
    generator, y = np.random.default_rng(0), np.arange(4000) % 2
    X = generator.normal(size=(4000, 4))
    heavy = X / np.sqrt(generator.chisquare(4, (4000, 1)))
    for rows, is_straight in ((X, True), (heavy, False)):
        ax = plot.normality(Gda().fit(rows, y), rows, y, ax=axes())
        expected, found = np.vstack([points.get_offsets() for points in ax.collections]).T
        assert (np.abs(found - expected).mean() < 0.08) == is_straight


@pytest.mark.parametrize("covariance", ["shared", "per_class"])
def test_rows_stand_where_transform_puts_them(covariance):
    table = iris().with_columns(pl.when(pl.int_range(150) % 9 > 0).then("Sepal.Width"))
    ax = plot.discriminants(Gda(covariance=covariance).fit(table, "Species"), table, ax=axes())
    drawn = np.vstack([points.get_offsets() for points in ax.collections])
    expected = Gda().fit(table, "Species").transform(table)
    assert_allclose(drawn, expected, atol=1e-9 if covariance == "shared" else 0.1)


def test_one_axis_is_drawn_as_histograms_and_others_are_refused():
    model = Gda().fit(iris(), "Species")
    ax = plot.discriminants(model, iris(), axes=2, ax=axes())
    assert (ax.get_xlabel()[:3], ax.get_ylabel()) == ("LD2", "Density")
    with pytest.raises(ParameterError, match="from 1 to 2"):
        plot.discriminants(model, iris(), axes=(1, 3))
    with pytest.raises(ParameterError, match="pass a GaussianDiscriminantAnalysis"):
        plot.normality(LogisticRegression(C=1).fit(iris(), "Species"), iris())
