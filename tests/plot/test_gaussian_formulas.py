"""A Gaussian model with a formula is drawn as the same model of ready-made columns would be."""

import numpy as np
import polars as pl
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from pictured import Document, loans
from scipy.stats import norm

from oddsmith import GaussianDiscriminantAnalysis, ParameterError, plot, report

# Rows on a grid are unlike the training rows on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:These rows are unlike")

FORMULA = "log(age) + income + I(income**2) + home"
TABLE = loans().with_columns(pl.col("income") / 10_000)
THREE = TABLE.with_columns(
    status=pl.when(pl.col("age") > 48).then(pl.lit("old")).otherwise("status")
)
each_covariance = pytest.mark.parametrize("covariance", ["shared", "per_class"])


def fitted(covariance="shared", table=TABLE, formula=FORMULA):
    return GaussianDiscriminantAnalysis(covariance=covariance, formula=formula).fit(table, "status")


@each_covariance
def test_the_boundary_on_raw_columns_is_the_models(covariance):
    model = fitted(covariance)
    ax = plot.boundary(model, TABLE, columns=["age", "income"])
    (contour, *_) = (each for each in ax.collections if isinstance(each, ContourSet))
    age, income = np.vstack(contour.allsegs[0]).T
    rows = pl.DataFrame({"age": age, "income": income}).with_columns(home=pl.lit("own"))
    assert_allclose(model.predict_proba(rows), 0.5, atol=1e-3)
    dots = [each for each in ax.collections if not isinstance(each, ContourSet)]
    assert_allclose(dots[0].get_offsets(), TABLE.filter(status="good")["age", "income"].to_numpy())
    assert "at their mean or commonest level" in " ".join(ax.texts[-1].get_text().split())


def test_rows_are_drawn_on_the_axes_of_the_terms():
    model = fitted(table=THREE)
    dots = [c for c in plot.boundary(model, THREE).collections if not isinstance(c, ContourSet)]
    for label, drawn in zip(model.classes_, dots, strict=True):
        assert_allclose(drawn.get_offsets(), model.transform(THREE.filter(status=label)), atol=1e-9)


@each_covariance
def test_the_probability_curve(covariance):
    model = fitted(covariance)
    age, curve = plot.probability(model, column="age").lines[0].get_data()
    rows = pl.DataFrame({"age": age}).with_columns(
        income=TABLE["income"].mean(), home=pl.lit("own")
    )
    assert_allclose(curve, model.predict_proba(rows)[:, 1])
    assert plot.probability(model).get_xlabel() == "income"


def test_bayes_rule_is_along_a_term():
    model = fitted("per_class", formula="income + log(age)")
    x, density = plot.bayes_rule(model, column="log(age)")[1].lines[1].get_data()
    logs = TABLE.filter(status="late")["age"].log()
    assert_allclose(density, norm.pdf(x, logs.mean(), logs.std(ddof=0)), 1e-7)
    assert plot.bayes_rule(model)[1].get_xlabel() == "income"
    assert plot.bayes_rule(fitted())[1].get_xlabel().startswith("LD1")


def test_bayes_rule_refuses_what_is_not_normal():
    with pytest.raises(ParameterError, match=r"`age` is not one.*`log\(age\)`"):
        plot.bayes_rule(fitted(), column="age")
    with pytest.raises(ParameterError, match="no numeric term"):
        plot.bayes_rule(
            fitted("per_class", TABLE.with_columns(old=pl.col("age") > 45), "home * old")
        )


@each_covariance
def test_the_report(covariance, tmp_path):
    report(fitted(covariance, THREE), THREE, "status", path := tmp_path / "report.html")
    page = Document(path)
    assert "formula's terms to be normal" in page.findings
    assert "5-fold cross-validation" in page.findings and "overlap" not in page.findings
    for words in ("log(age)", "Decision regions", "Each class's density", "had this value of age"):
        assert words in page.text
