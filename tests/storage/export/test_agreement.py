"""Each export gives the model's probabilities and decisions, in every engine."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from exported import loans, named, next_month
from samples import simulated, two_normals

from oddsmith import DataFile, ExportError, LogisticRegression
from oddsmith import GaussianDiscriminantAnalysis as Gaussian

MODELS = {
    "logistic": LogisticRegression,
    "lda": Gaussian,
    "qda": lambda: Gaussian(covariance="per_class"),
    "naive_bayes": lambda: Gaussian(covariance="per_class", shrinkage=1),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_raw_columns(agrees, kind, n_classes):
    model = MODELS[kind]().set_params(categorical=["grade"]).fit(*loans(n_classes))
    marks = {"job[missing]", "owner[missing]", "grade[missing]"}
    assert marks.isdisjoint(model.terms_) == hasattr(model, "means_")
    agrees(model, next_month())


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"threshold": 0.3}),
        (2, {"costs": {"bad": 9}, "priors": {"bad": 0.3}}),
        (2, {"abstain_cost": 0.3}),
        (3, {"costs": {("bad", "good"): 4, ("late", "bad"): 0.2}, "priors": {"late": 0.5}}),
        (3, {"costs": {"bad": 2}, "abstain_cost": 0.55, "abstain_label": "it's unclear"}),
    ],
)
@pytest.mark.parametrize("kind", ["logistic", "qda"])
def test_decisions(agrees, kind, n_classes, options):
    model, frame = MODELS[kind]().set_params(event="bad").fit(*loans(n_classes)), next_month()
    assert agrees(model.decide(**options), frame) != model.predict(frame).tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a"),
        ({"threshold": 0.5}, "b"),
        ({"abstain_cost": 0.4}, "abstain"),
        ({"costs": {"a": 2, "b": 2}}, "a"),
    ],
)
def test_ties(agrees, options, expected):
    frame = pl.DataFrame({"x": [-2.0, -1, 1, 2, 3]})
    model = LogisticRegression(fit_intercept=False).fit(frame, list("ababb"))
    assert agrees(model.decide(**options), pl.DataFrame({"x": [0.0]})) == [expected]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_arrays_and_scores_past_the_range_of_exp(agrees, kind, n_classes):
    X, y = simulated(300, 3, n_classes)
    far = np.vstack([X[:20] * size for size in (1, 1e-200, 30, 700, 1500, 1e6, 1e30)])
    agrees(MODELS[kind]().fit(X, y), named(far), far)


@pytest.mark.parametrize("kind", ["lda", "qda"])
def test_nearly_collinear_and_redundant_columns(engine, kind):
    X, y = simulated(300, 3)
    start = 1.7e9 + 3e7 * X[:, 0]
    X = np.column_stack([start, start + 20 + 3 * X[:, 1], X[:, 2], X[:, 2] / 1000, 0 * start])
    model = MODELS[kind]().fit(X, y)
    assert (model.aliased_terms_, model.shrinkage_) == (["x3", "x4"], 0)
    _, probabilities = engine.score(model, named(X), table="new")
    # A time is rounded to 2e-7 seconds, and the durations differ by 3.
    np.testing.assert_allclose(probabilities, model.predict_proba(X), 0, 1e-7)


def test_integer_columns_neither_divide_as_integers_nor_overflow(agrees):
    X, y = two_normals()
    frame = pl.DataFrame({"a": 1.7e9 + 1e6 * X[:, 0], "b": 9e8 + 1e8 * X[:, 1]}).cast(pl.Int32)
    agrees(LogisticRegression(formula="I(a / b) + a:b").fit(frame, y), frame[:50])
    agrees(Gaussian(covariance="per_class").fit(frame, y), frame[:50])


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], [0.1, 2.5], ["1", "x"]])
def test_labels_keep_their_type(agrees, labels):
    X, y = two_normals()
    agrees(LogisticRegression().fit(X, np.array(labels)[y * 1]), named(X[:20]), X[:20])


def test_numbers_and_an_abstention_are_text(engine):
    X, y = two_normals()
    rule = LogisticRegression().fit(X, y * 1).decide(abstain_cost=0.3)
    assert engine.score(rule, named(X))[0] == [str(label) for label in rule.predict(X)]


def test_offsets(agrees):
    X, y = two_normals()
    frame = pl.DataFrame({"a": X[:, 0], "exposure": X[:, 1]})
    agrees(LogisticRegression().fit(frame, y, offset="exposure"), frame[:30])
    model = LogisticRegression().fit(X[:, :1], y, offset=X[:, 1])
    agrees(model, named(X[:, :1]).with_columns(offset=X[:, 1]), X[:, :1], offset=X[:, 1])


def test_hostile_names_and_levels_stay_text(agrees):
    levels = [
        "O'Brien",
        'say "hi"',
        "back\\slash\\",
        "'); DROP TABLE new; --",
        "서울",
        "a\nb",
        "{0}",
        "%s ?",
        "NULL",
        ".*",
        "/* x",
    ]
    names = [
        "select",
        'a"b',
        "it's",
        "naïve 나이",
        "s1",
        "s_2",
        "stage1",
        "t",
        "prediction",
        "a.b",
        "{1}",
        "\\",
        "p_no",
    ]
    X, y = simulated(600, len(names))
    frame = pl.DataFrame(X, schema=names).with_columns(pl.Series("order by", levels * 60)[:600])
    model = LogisticRegression().fit(frame, np.array(["no", 'it\'s "so"\\'])[y])
    for table in ('my "odd" tablé; --', "stage2", "t"):
        agrees(model, frame[:40], table=table)


def test_case_outside_ascii(agrees):
    cyrillic = "абвгдеёжзийклмнопрстуфхцчшщъыьэюя"
    levels = [cyrillic, "İzmir", "izmir", "οδός", "straße", "kelvin", "ǆ", "ắằẳẵặấầẩẫậ", "𐐨"]
    frame = pl.DataFrame({"place": levels * 40})
    model = LogisticRegression().fit(frame, np.random.default_rng(0).integers(2, size=len(frame)))
    spellings = [*levels, *map(str.upper, levels), *map(str.title, levels), "STRAẞE", "\u212aelvin"]
    agrees(model, pl.DataFrame({"place": spellings}))


def test_thousands_of_levels(agrees):
    generator = np.random.default_rng(0)
    codes = generator.permutation(2500).repeat(3)
    frame = pl.DataFrame({"zip": [f"Z{code}" for code in codes], "shop": codes % 300})
    model = LogisticRegression(C=1, categorical=["shop"]).fit(frame, generator.random(7500) < 0.4)
    agrees(model, frame[::9])


def test_more_terms_than_a_database_nests(agrees):
    X, y = simulated(60, 1100)
    X = X.astype(np.float32)  # As float64, a row would not fit in a page of PostgreSQL.
    agrees(LogisticRegression(C=1).fit(X, y), named(X[:3]), X[:3])


def test_more_classes_than_a_call_takes(agrees):
    X, _ = simulated(650, 2)
    agrees(Gaussian().fit(X, [f"c{row % 130}" for row in range(650)]), named(X[:9]), X[:9])


def test_more_columns_than_rows(agrees):
    X, y = simulated(30, 40, 3, strength=0.1)
    model = Gaussian(covariance="per_class", shrinkage=0.5, priors=[0.5, 0.1, 0.4]).fit(X, y)
    agrees(model, named(X), X)


def test_a_model_with_no_slopes(agrees):
    X, y = simulated(100, 2, 3)
    model = LogisticRegression(C=1e-6, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    agrees(model, named(X), X)


def test_times_text_numbers_and_awkward_numeric_levels(agrees):
    X, y = simulated(300, 4)
    frame = pl.DataFrame(
        {
            "seen": [datetime(2024, 1, 1) + timedelta(seconds=int(1e6 * x)) for x in X[:, 0]],
            "typed": ["NA", " ? ", "", *(f" {x:.3f}" for x in X[3:, 1])],
            "account": 2**60 + (X[:, 2] > 0),
            "dose": np.where(X[:, 3] > 0, 0.1, 0.3).astype(np.float32),
        }
    )
    agrees(LogisticRegression(categorical=["account", "dose"]).fit(frame, y), frame)


@pytest.mark.parametrize("job", ["Clerk", "NA"])
def test_a_frames_gap_markers_are_gaps_unless_they_are_levels(agrees, job):
    frame, y = loans()
    frame = frame.select("income", pl.col("job").replace("Clerk", job))
    model = LogisticRegression().fit(frame, y)
    new = pl.DataFrame({"income": 5e4, "job": [None, " ? ", "NA", "pilot"]})
    agrees(model, new)
    gap, marked, either, unseen = model.predict_proba(new)[:, 1]
    assert gap == marked != unseen
    assert (either == gap) == (job != "NA")


@pytest.mark.parametrize(
    ("na", "number", "word"), [(None, "", "?"), (["-999", "none"], "-999", "none")]
)
def test_a_files_gap_markers(agrees, tmp_path, na, number, word):
    frame, y = loans()
    frame = frame.select(
        pl.col("income").fill_null(float(number or "nan")), pl.col("job").fill_null(word), y=y
    )
    frame.fill_nan(None).write_csv(path := tmp_path / "loans.csv")
    model = LogisticRegression().fit(DataFile(path, na=na), "y")
    assert "job[missing]" in model.terms_
    agrees(model, frame, path)


@pytest.mark.parametrize(
    "formula",
    [
        "age * job + C(grade):owner + income:job",
        "I((age > 40) & owner) + I((job == 'clerk') | (income < 5e4))",
        "bs(age, df=6) + ns(income, df=3):owner + cr(opened, df=4)",
        "poly(age, 8) + scale(log(income)) + I(job == 'clerk'):sqrt(age)",
        "log1p(age) + log2(income) + log10(age) + exp(-age * 30) + abs(age - 40) + I(age ** -1.5)",
        "minimum(age, 35) + maximum(age, 45) + I(age >= 40) + I(age != 41) + sign(age - 38)",
        "sin(opened * 2 * pi / 365) + cos(age) + tanh(age / 50) + floor(age / 7) + ceil(age / 9)",
    ],
)
def test_formulas(agrees, formula):
    agrees(LogisticRegression(formula=formula).fit(*loans(3)), next_month())


def test_a_term_that_cannot_be_expressed_is_refused_by_name(engine, agrees):
    frame, y = loans()
    with pytest.raises(ExportError, match=r"cannot express the term `expm1\(age / 50\)`"):
        engine.score(LogisticRegression(formula="expm1(age / 50)").fit(frame, y), frame)
    model = LogisticRegression(formula="arcsinh(age)").fit(frame, y)
    if engine.dialect:
        agrees(model, frame)
    else:
        with pytest.raises(ExportError, match="ONNX has no float64 `arcsinh`"):
            engine.score(model, frame)


@pytest.mark.parametrize("kind", ["logistic", "qda"])
def test_a_row_that_the_model_refuses_gets_no_score(engine, kind):
    X, y = simulated(200, 2, 3)
    model = MODELS[kind]().fit(X, np.array(list("abc"))[y])
    rows = pl.DataFrame({"x0": [None, np.nan, np.inf, -np.inf, 1.0], "x1": 1.0})
    predictions, probabilities = engine.score(model, rows)
    assert predictions[:4] == [None if engine.dialect else ""] * 4
    assert np.isnan(probabilities).tolist() == [[True] * 3] * 4 + [[False] * 3]
