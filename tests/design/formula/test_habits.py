"""`cut`, the intercept alone, and R's spellings."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import logit

from oddsmith import (
    ConditionalLogisticRegression,
    LogisticRegression,
    ParameterError,
    compare,
    load,
    save,
    to_onnx,
)
from oddsmith.io.data_file import DataFile
from oddsmith.storage.export.verify import verify_onnx, verify_sql

BIRDS = pd.read_csv("examples/penguins.csv").dropna(subset="sex").reset_index(drop=True)
BIRDS = BIRDS.rename(columns={"body_mass_g": "mass", "bill_length_mm": "bill"})
BIRDS = BIRDS.assign(y=(BIRDS.sex == "male") * 1, shift=BIRDS.bill / 50).drop(columns="sex")


def fitted(formula, rows=BIRDS, **roles):
    return LogisticRegression(formula=formula).fit(rows, "y", **roles)


def exports_agree(model):
    verify_sql(model.model_, "sqlite", BIRDS)
    verify_sql(model.model_, "duckdb", BIRDS)
    verify_onnx(model.model_, to_onnx(model).SerializeToString(), BIRDS)


@pytest.mark.parametrize(
    ("ours", "right", "others"),
    [
        ("cut(mass, [3500, 4500])", True, "bins"),
        ("cut(mass, c(0, 3500, 4500, Inf), right=FALSE)", False, "bins"),
        ("cut(mass, breaks=c(2700, 3500, 4500, 6300), include.lowest=TRUE)", True, "bins"),
        ("bill:cut(mass, [3500, 4500])", True, "bill:bins"),
    ],
)
def test_cut_is_that_of_pandas(ours, right, others, tmp_path):
    bins = pd.cut(BIRDS.mass, [0, 3500, 4500, np.inf], right=right)
    theirs, model = smf.logit(f"y ~ {others}", BIRDS.assign(bins=bins)).fit(disp=0), fitted(ours)
    np.testing.assert_allclose(model.coef_[0], theirs.params[1:], rtol=1e-6)
    assert model.terms_[-2].endswith("[(3500, 4500]]" if right else "[[3500, 4500)]")
    save(model, tmp_path / "model.json")
    copy = load(tmp_path / "model.json")
    assert copy.terms_ == model.terms_
    np.testing.assert_allclose(copy.predict_proba(BIRDS)[:, 1], theirs.predict(), rtol=1e-6)
    exports_agree(copy)
    BIRDS.to_csv(tmp_path / "rows.csv", index=False)
    assert fitted(ours, DataFile(tmp_path / "rows.csv", stream=True)).terms_ == model.terms_


@pytest.mark.parametrize(
    ("n_rows", "knots", "deviance"),
    [
        (333, 3, 415.29330601),
        (333, 4, 367.249414386),
        (333, 7, 345.899652109),
        (60, 4, 64.14631468),
    ],
)
def test_rcs_has_the_knots_of_rms(n_rows, knots, deviance):
    """The deviances of `glm` with `rms::rcs`."""
    summary = fitted(f"rms::rcs(bill, {knots})", BIRDS[:n_rows]).summary(BIRDS[:n_rows])
    assert summary.fit["deviance"] == pytest.approx(deviance)


@pytest.mark.parametrize(
    ("habit", "own"),
    [
        ('relevel(factor(year), ref="2008")', "C(year, base=2008)"),
        ('factor(island, levels=c("Dream", "Biscoe"))', 'C(island, base="Dream")'),
        ("as.factor(year) + as.numeric(bill)", "C(year) + bill"),
        ("poly(bill, 2, raw=TRUE)", "bill + I(bill^2)"),
        ("pol(bill)", "bill + I(bill^2)"),
        ("(bill + mass)^2", "bill * mass"),
        ("log(bill, base=2)", "log2(bill)"),
        (
            "splines::ns(bill, knots=c(45), Boundary.knots=c(35, 55))",
            "rcs(bill, [35, 45, 55])",
        ),
    ],
)
def test_a_habit_is_its_equivalent(habit, own):
    np.testing.assert_allclose(fitted(habit).coef_, fitted(own).coef_, rtol=1e-6)


def test_an_offset_in_the_formula_is_the_offset():
    model, given = fitted("mass + offset(shift)"), fitted("mass", offset="shift")
    np.testing.assert_array_equal(model.predict_proba(BIRDS), given.predict_proba(BIRDS))
    assert model.summary(BIRDS).terms.equals(given.summary(BIRDS).terms)
    assert "shift" not in fitted(". + offset(shift)").terms_
    with pytest.raises(ParameterError, match="another is given too"):
        fitted("mass + offset(shift)", offset=BIRDS.bill)


@pytest.mark.parametrize(
    ("formula", "way_out"),
    [
        ("bill + bill^2", "I(bill**2)"),
        (". + log(mass)**3", "I(log(mass)**3)"),
        ("bill + (1 + bill | island)", "cluster="),
        ("bill + cluster(island)", "cluster="),
        ("Surv(bill, y) ~ mass", "Times to an event"),
        ("cbind(y, year) ~ mass", "trials="),
        ("mass + strata(island)", "groups="),
        ("te(bill, mass)", "AdditiveLogisticRegression"),
        ("relevel(island, ref=2)", "in quotes"),
        ("cut(mass, 4)", "cut(age, [40, 60])"),
        ("cut(mass, [1, 2])", "from 2700 to 6300"),
    ],
)
def test_a_refusal_names_the_equivalent(formula, way_out):
    with pytest.raises(ParameterError, match=re.escape(way_out)):
        fitted(formula)


@pytest.mark.parametrize("formula", ["y ~ 1", "1"])
def test_the_intercept_alone(formula, tmp_path):
    save(fitted(formula), tmp_path / "model.json")
    model, rate = load(tmp_path / "model.json"), BIRDS.y.mean()
    np.testing.assert_allclose(model.predict_proba(BIRDS[["mass"]])[:, 1], np.full(333, rate))
    (row,) = model.summary(BIRDS).terms.to_dicts()
    assert row["estimate"] == pytest.approx(logit(rate))
    assert row["std_error"] == pytest.approx((333 * rate * (1 - rate)) ** -0.5)
    assert not model.flags(BIRDS)["filled_value"].any()
    exports_agree(model)
    table = compare(BIRDS, "y", models={"null": model}).table
    assert table["log_loss"][0] == pytest.approx(np.log(2), abs=1e-3)


def test_cbind_names_the_trials():
    rows = BIRDS.groupby(["island", "year"]).agg(k=("y", "sum"), n=("y", "size")).reset_index()
    model = LogisticRegression(formula="cbind(k, n - k) ~ island").fit(rows, "k")
    np.testing.assert_allclose(model.coef_, fitted("island").coef_, atol=1e-8)
    assert model.summary(rows).fit["df_residual"] == 6


@pytest.mark.parametrize("groups", [None, "island"])
def test_strata_names_the_groups(groups):
    model = ConditionalLogisticRegression(formula="y ~ mass + strata(island)")
    plain = ConditionalLogisticRegression(formula="mass").fit(BIRDS, "y", "island")
    assert model.fit(BIRDS, "y", groups).summary(BIRDS).terms.equals(plain.summary(BIRDS).terms)
