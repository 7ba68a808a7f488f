"""With a formula, the model is that of the columns that the formula makes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from reference import data_table
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

from oddsmith import GaussianDiscriminantAnalysis, load, save

FORMULA = "log(ped) + glu * bmi"
covariances = pytest.mark.parametrize("covariance", ["shared", "per_class"])


def columns(table):
    made = table.select(pl.col("ped").log(), "glu", "bmi", both=pl.col("glu") * pl.col("bmi"))
    return made.to_numpy()


@pytest.mark.parametrize(
    ("covariance", "peer"),
    [
        ("shared", LinearDiscriminantAnalysis(solver="lsqr")),
        ("per_class", QuadraticDiscriminantAnalysis()),
    ],
)
def test_probabilities_are_scikit_learns_on_the_made_columns(covariance, peer):
    if covariance == "per_class":
        pytest.importorskip("sklearn", "1.8")  # Earlier ones have only the divisor n − 1.
        peer.set_params(solver="eigen")
    train, test = data_table("MASS/Pima.tr"), data_table("MASS/Pima.te")
    model = GaussianDiscriminantAnalysis(covariance=covariance, formula=FORMULA).fit(train, "type")
    peer.fit(columns(train), train["type"].to_numpy())
    assert model.terms_ == ["log(ped)", "glu", "bmi", "glu:bmi"]
    assert_allclose(model.means_, peer.means_)
    assert_allclose(model.predict_proba(test), peer.predict_proba(columns(test)), atol=1e-9)


@covariances
def test_a_category_keeps_the_shared_covariance(covariance):
    table = data_table("birthwt").select("low", "lwt", "race")
    model = GaussianDiscriminantAnalysis(covariance=covariance, formula="log(lwt) + race")
    made = table.with_columns(pl.col("lwt").log())
    plain = GaussianDiscriminantAnalysis(covariance=covariance).fit(made, "low")
    model.fit(table, "low")
    assert_allclose(model.predict_proba(table), plain.predict_proba(made))
    assert_allclose(model.mahalanobis(table), plain.mahalanobis(made))
    assert_allclose(model.leave_one_out(table), plain.leave_one_out(made))


@covariances
def test_batches_files_and_clones_keep_the_formula(covariance, tmp_path):
    table = data_table("MASS/Pima.tr")
    model = GaussianDiscriminantAnalysis(covariance=covariance, formula=FORMULA)
    batched = clone(model).partial_fit(table[:80], "type").partial_fit(table[80:], "type")
    save(model.fit(table, "type"), tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    for other in (batched, loaded, clone(loaded).fit(table, "type")):
        assert_allclose(other.predict_proba(table), model.predict_proba(table), atol=1e-10)
    assert np.mean(model.flags(table)["unlike_every_class"].to_numpy()) < 0.04
