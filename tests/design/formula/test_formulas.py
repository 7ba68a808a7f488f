import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from oddsmith import (
    DataError,
    DataWarning,
    LogisticRegression,
    ModelFileError,
    ParameterError,
    compare,
    load,
    save,
)
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import stack
from oddsmith.matrix.coded import Coded
from oddsmith.storage.envelope import checksum


def trial(n_rows=600, seed=0):
    """Simulated."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.uniform(20, 80, n_rows),
            "dose": generator.gamma(4, 2, n_rows),
            "sex": generator.choice(["f", "m"], n_rows),
            "site": generator.choice(["a", "b", "c"], n_rows),
            "stage": generator.integers(1, 4, n_rows),
        }
    )
    log_odds = np.sin(frame.dose / 3) + (frame.sex == "m") * (frame.age - 50) / 30
    return frame.assign(y=(generator.random(n_rows) < expit(log_odds)) * 1)


def fitted(formula, frame=None, **options):
    return LogisticRegression(formula=formula, **options).fit(
        trial() if frame is None else frame, "y"
    )


def design_of(model, frame):
    return stack(model.model_.rows(Inputs(frame)).blocks).x


def design(model, frame):
    return design_of(model, frame).array()


@pytest.mark.parametrize(
    "formula",
    [
        "age * sex + bs(dose, df=4)",
        "sex * site * age",
        "sex:site",
        "sex:site:C(stage)",
        "site / age + sex + sex:site",
        "(age + dose + site) ** 2 - age:dose",
        "np.log(dose) + I(age ** 2) + center(age):standardize(dose)",
        "C(stage, Treatment(2)) * bs(age, knots=[40, 60], degree=2)",
        "bs(dose, df=6):sex + np.maximum(age - 50, 0)",
    ],
)
def test_the_fit_is_statsmodels(formula):
    frame = trial()
    ours, theirs = fitted(formula), smf.logit(f"y ~ {formula}", frame).fit(disp=0)
    assert len(ours.terms_) + 1 == len(theirs.params)
    estimates = np.sort(np.r_[ours.intercept_, ours.coef_[0]])
    np.testing.assert_allclose(estimates, np.sort(theirs.params), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(ours.predict_proba(frame[:9])[:, 1], theirs.predict(frame[:9]), 1e-7)


def test_cr_is_patsys_without_its_first_column_and_ns_spans_the_same():
    frame, new = trial(), pd.DataFrame({"dose": np.linspace(-5, 40, 30)})
    info = patsy.dmatrix("cr(dose, df=5) - 1", frame).design_info
    model = fitted("cr(dose, df=5)")
    np.testing.assert_allclose(design(model, new), patsy.dmatrix(info, new)[:, 1:], atol=1e-10)
    natural = fitted("ns(dose, df=4)")
    np.testing.assert_allclose(natural.predict_proba(new), model.predict_proba(new), atol=1e-7)


def test_poly_is_orthonormal_as_in_formulaic():
    import formulaic

    frame = trial().assign(age=lambda f: 1.7e9 + 1e4 * f.age)
    expected = formulaic.model_matrix("poly(age, 5) - 1", frame)
    np.testing.assert_allclose(design(fitted("poly(age, 5)", frame), frame), expected, atol=1e-9)


def test_names_and_variables():
    model = fitted("y ~ age * site + C(stage, base=3) + poly(dose, 2)")
    assert model.terms_ == [
        *("age", "site[b]", "site[c]", "stage[1]", "stage[2]"),
        *("poly(dose, 2)[1]", "poly(dose, 2)[2]", "age:site[b]", "age:site[c]"),
    ]
    schema = model.model_.encoding.schema
    assert schema.variables["age:site"] == (7, 8)
    assert schema.column_names == ("age", "dose", "site", "stage")
    assert isinstance(design_of(model, trial()), Coded)


def test_any_name_can_be_used():
    names = {"age": "a b", "dose": "a b c", "sex": "class", "site": "Site.Name", "stage": "나이~^"}
    formula = "log(`a b` + `a b c`) + C(class) + Site.Name + I(Q('나이~^')^2)"
    ours = fitted(formula, trial().rename(columns=names))
    assert ours.terms_[:2] == ["log(a b + a b c)", "class[m]"]
    np.testing.assert_array_equal(
        ours.coef_, fitted("log(age + dose) + sex + site + I(stage**2)").coef_
    )


def test_a_dot_is_the_fit_without_a_formula_gaps_and_spellings_included():
    frame, new = (
        trial(),
        trial(5, 1).assign(site=[" B", "z", None, "c", "a"], age=[np.nan, *[50] * 4]),
    )
    frame.loc[:30, "age"], frame.loc[20:60, "site"] = np.nan, None
    with pytest.warns(DataWarning):
        models = fitted("y ~ .", frame), fitted(None, frame)
        np.testing.assert_allclose(*(model.predict_proba(new) for model in models), atol=1e-8)
    assert set(models[0].terms_) == set(models[1].terms_)


def test_an_unseen_level_in_an_interaction_is_the_average_level():
    model, shares = fitted("age * site"), trial().site.value_counts(normalize=True)
    each = model.decision_function(pd.DataFrame({"age": 30.0, "site": shares.index}))
    with pytest.warns(DataWarning, match="unseen"):
        unseen = model.decision_function(pd.DataFrame({"age": [30.0], "site": "z"}))
    assert unseen == pytest.approx(each @ shares)


def test_gaps_in_other_columns_drop_no_rows():
    frame = trial().assign(dose=np.nan)
    np.testing.assert_array_equal(fitted("age", frame, missing="drop").coef_, fitted("age").coef_)


def test_a_weight_is_a_repeated_row():
    formula, frame = "bs(dose, df=5) + poly(age, 2) + scale(stage)", trial()
    weight = np.random.default_rng(0).integers(4, size=len(frame))
    weighted = LogisticRegression(formula=formula).fit(frame, "y", weight)
    repeated = fitted(formula, frame.loc[frame.index.repeat(weight)])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)


def test_numeric_frames_and_arrays_go_through_the_formula():
    frame = trial()
    X, model = frame[["age", "stage", "dose"]].to_numpy(), fitted("log(age) + log(dose)")
    expected = model.predict_proba(frame)
    np.testing.assert_allclose(model.predict_proba(frame[["age", "dose"]]), expected)
    from_array = LogisticRegression(formula="log(x0) + log(x2)").fit(X, frame.y)
    np.testing.assert_allclose(from_array.predict_proba(X), expected)


def test_a_common_value_does_not_make_knots_coincide():
    frame = trial().assign(dose=lambda f: f.dose.where(f.stage == 1, 0))
    assert fitted("bs(dose, df=5)", frame).aliased_terms_ == []


def test_knots_are_learnt_inside_each_fold():
    models = {
        "curved": LogisticRegression(formula="y ~ ns(dose, df=4) + age * sex + C(stage)"),
        "straight": LogisticRegression(),
    }
    assert compare(trial(), "y", models=models).best == "curved"


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("sex ~ age", "left-hand side is `sex`, but the target is `y`"),
        ("log(y) ~ age", "just the target's name"),
        ("age - 1", "fit_intercept=False"),
        ("0 + age", "cannot remove the intercept"),
        ("agee + sex", "Did you mean `age`"),
        ("age + y", "`y`, which is the target"),
        ("lgo(age)", "cannot call `lgo`. Did you mean `log`"),
        ("I(age - age.sum())", "cannot call `age.sum`"),
        ("I(age[0])", r"cannot hold `age\[0\]`"),
        ("log(sex)", "`sex`, which is a category"),
        ("sqrt(age, 2)", "takes one argument"),
        ("log(bs(age, df=4))", "several terms"),
        ("bs(age, df=2)", "df to be a whole number from 3"),
        ("bs(age, dof=4)", "takes a column, then df, knots"),
        ("bs(age, knots=[5])", "distinct knots between"),
        ("poly(stage, 3)", "needs 4 distinct values"),
        ("C(site, base='d')", "no level `d`"),
        ("C(age > 3)", "just a column"),
        ("C() + age", "just a column"),
        ("offset(log(age))", "offset="),
        ("age +* (sex", "cannot be read"),
        ("I(age & stage)", "cannot hold `age & stage`"),
        ("age | sex", "cannot be read"),
        ("", "uses no column"),
        (["age"], "must be text"),
        ("bs(age, df=80):bs(dose, df=80)", "the limit is 5,000"),
        pytest.param(f"I({'+'.join(['age'] * 2000)})", "cannot be read", id="deep"),
    ],
)
def test_mistakes(formula, words):
    with pytest.raises(ParameterError, match=words):
        fitted(formula)


def test_conditions_combine():
    frame = trial()
    model = fitted("I((age > 50) & (sex == 'm')) + I((dose < 4) | (age > 70) & (site != 'a'))")
    both = (frame.age > 50) & (frame.sex == "m")
    either = (frame.dose < 4) | (frame.age > 70) & (frame.site != "a")
    np.testing.assert_array_equal(design(model, frame), np.c_[both, either])


def test_the_left_hand_side_and_a_vector():
    frame, model = trial(), LogisticRegression(formula="y ~ .")
    assert "y" not in model.fit(frame, frame.y.to_numpy() == 1).terms_
    with pytest.raises(ParameterError, match="left-hand side"):
        model.fit(frame, frame.sex)


def test_a_value_that_is_not_finite_names_its_term_and_row():
    model, frame = fitted("log(dose)"), trial()
    frame.loc[7, "dose"] = 0
    words = r"`log\(dose\)` is infinite in 1 row, first at row 7, where `dose` is 0"
    with pytest.raises(DataError, match=words):
        fitted("log(dose)", frame)
    with pytest.raises(DataError, match=words):
        model.predict(frame)


def test_a_saved_formula_needs_no_parser(tmp_path):
    model, new = fitted("scale(age) * sex + bs(log(dose), df=5) + C(stage)"), trial(20, 1)
    save(model, tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(new), model.predict_proba(new))
    new.to_csv(tmp_path / "new.csv", index=False)
    code = "import sys; sys.modules['formulaic'] = None; from oddsmith.cli import main; main()"
    command = [sys.executable, "-c", code, "predict", "model.json", "new.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert len(result.stdout.splitlines()) == 21


@pytest.mark.parametrize(
    "change", [{"operation": "eval"}, {"operation": "add"}, {"operation": "column", "column": "z"}]
)
def test_a_file_can_name_only_the_fixed_operations(tmp_path, change):
    save(fitted("log(dose)"), path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"]["schema"]["factors"][0]["steps"][1].update(change)
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(ModelFileError, match="formula"):
        load(path)


@pytest.mark.parametrize("noun", ["category", "product", "factor"])
def test_a_file_cannot_multiply_its_terms_by_repeats(tmp_path, noun):
    save(fitted("site"), path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    schema = document["model"]["schema"]
    repeated = {
        "category": schema["factors"],
        "product": schema["terms"],
        "factor": schema["terms"][0]["factors"],
    }[noun]
    repeated *= 1000
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(ModelFileError, match=f"a {noun} twice"):
        load(path)
