"""Stata, SPSS and SAS: labels, their order, missing codes and dates."""

import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from oddsmith import DataFile, LogisticRegression, load, save
from oddsmith.errors import DataError, DataWarning
from oddsmith.io.columns import Numbers
from oddsmith.io.streaming import files

FROM_R = Path(__file__).parents[2] / "fixtures" / "statistical"
rng = np.random.default_rng(1)
N = 200
AGE, Y = rng.integers(18, 90, N), rng.integers(2, size=N)
GAP = np.arange(N) % 20 == 19
quiet_gaps = pytest.mark.filterwarnings("ignore:.*(gaps?|missing values?|the dates in) ")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "CHUNK_CELLS", 700)


def stata(values, labels, path="f.dta"):
    rows = pd.DataFrame({"x": values, "y": np.resize(Y, len(values))})
    pyreadstat.write_dta(rows, path, variable_value_labels={"x": labels})
    return path


def fit(X, **options):
    return LogisticRegression(**options).fit(X, "y")


@quiet_gaps
@pytest.mark.parametrize("stream", [None, True])
@pytest.mark.parametrize(
    "name", ["haven.dta", "foreign.dta", "haven.sav", "haven.zsav", "haven.xpt", "haven.sas7bdat"]
)
def test_files_from_r_give_the_model_of_their_plain_table(name, stream):
    arms = {"arm": pl.Enum(["placebo", "low", "high"])}
    plain = pl.read_csv(FROM_R / "plain.csv", schema_overrides=arms, try_parse_dates=True)
    expected = LogisticRegression().fit(plain, "ill")
    model = LogisticRegression().fit(file := DataFile(FROM_R / name, stream=stream), "ill")
    assert list(model.terms_) == list(expected.terms_)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(expected.predict_proba(file), expected.predict_proba(plain))


def test_a_catalogue_is_named_or_missed():
    shutil.copy(FROM_R / "haven.sas7bdat", "a.sas7bdat")
    with pytest.warns(DataWarning, match="no value labels for `arm`"):
        assert DataFile("a.sas7bdat").table.typed("arm").dtype == pl.Int64
    named = DataFile("a.sas7bdat", catalog=FROM_R / "formats.sas7bcat")
    assert named.table.typed("arm").dtype == pl.Enum(["placebo", "low", "high"])
    with pytest.raises(DataError, match="no file `absent`"):
        fit(DataFile("a.sas7bdat", catalog="absent"))
    with pytest.raises(DataError, match="a SAS catalogue"):
        fit(FROM_R / "formats.sas7bcat")


def test_the_last_label_of_a_target_is_the_event():
    state = pd.Categorical.from_codes(Y, ["control", "case"])
    pd.DataFrame({"x": AGE, "y": state}).to_stata("f.dta", write_index=False)
    assert fit("f.dta").summary("f.dta", "y").event == "case"
    assert fit(DataFile("f.dta", value_labels=False)).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("values", "labels", "levels"),
    [
        ([1, 5], {1: "yes", 5: "no"}, ["yes", "no"]),
        ([1, 2, 9], {1: "m", 2: "f", 9: "refused"}, ["m", "f", "refused"]),
        ([1, 2, 3, 4], {1: "N", 2: "S", 3: "E"}, ["N", "S", "E", "4"]),
        ([1, 2, 3], {1: "low", 2: "low", 3: "high"}, ["low", "high"]),
        ([1, 2, 3], {1: "low", 3: "high"}, None),
        ([1, 2, 3, 4, 5], {1: "low", 3: "middle", 5: "high"}, None),
        (range(1, 10), {1: "low", 9: "high"}, None),
        (range(-3, 4), {-3: "bad", 3: "good"}, None),
        (range(8), {0: "none", 1: "one"}, None),
        (range(8), {0: "No teeth missing"}, None),
        (range(11), {0: "Not sure at all", 10: "Quite sure"}, None),
        (range(-5, 6), {-5: "Declined a lot", 5: "Grew a lot"}, None),
        (range(1, 8), {1: "Very inappropriate", 7: "Very apt"}, None),
        (range(80, 100), {99: "99 or older"}, None),
    ],
)
def test_a_column_is_a_category_only_if_most_values_have_labels(values, labels, levels):
    column = DataFile(stata(list(values), labels)).table.column("x")
    if levels is None:
        assert isinstance(column, Numbers)
        assert column.values.tolist() == list(values)
    else:
        assert (column.source, column.spellings.to_list()) == ("ordered", levels)


@quiet_gaps
@pytest.mark.parametrize("stream", [None, True])
def test_a_code_that_is_labelled_as_no_answer_is_a_gap_even_in_one_row(stream):
    labels, plain = {99: "Refused", -8: "-8. Don't know"}, np.where(GAP, np.nan, AGE)
    expected = fit(pl.DataFrame({"x": plain, "y": Y}))
    with pytest.warns(DataWarning, match=r"gaps, not numbers: `x = 99 \(Refused\)`"):
        model = fit(DataFile(stata(np.where(GAP, 99, AGE), labels), stream=stream))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    for code in labels:
        found = model.predict_proba(stata([code], labels))
        np.testing.assert_allclose(found, model.predict_proba({"x": [None]}))


@quiet_gaps
@pytest.mark.parametrize(("code", "most"), [(99, 90), (-2, 90), (888, 90), (9, 5)])
def test_a_code_that_may_be_a_gap_must_be_settled(code, most):
    labels = {code: "trifft nicht zu"}
    path = stata(np.where(GAP, code, AGE % most), labels)
    with pytest.raises(DataError, match=f"{code} is labelled `trifft nicht zu`.*na=.*value_labels"):
        fit(path)
    as_numbers = fit(DataFile(path, value_labels=False))
    assert list(as_numbers.terms_) == ["x"]
    model = fit(DataFile(path, na="trifft nicht zu"))
    expected = fit(plain := pl.DataFrame({"x": np.where(GAP, np.nan, AGE % most), "y": Y}))
    np.testing.assert_allclose(model.predict_proba(path), expected.predict_proba(plain))
    one = model.predict_proba(stata([code], labels))
    np.testing.assert_allclose(one, model.predict_proba({"x": [None]}))


@pytest.mark.parametrize("stream", [None, True])
def test_a_model_remembers_that_it_read_codes(stream):
    codes = pl.DataFrame({"x": np.resize([1, 2, 3, 4, 99], N)})
    path = stata(codes["x"].to_numpy(), {1: "N", 2: "S", 99: "Refused"})
    for categorical in None, ["x"]:
        save(fit(DataFile(path, value_labels=False, stream=stream), categorical=categorical), "m")
        found = load("m").predict_proba(DataFile(path, stream=stream))
        np.testing.assert_allclose(found, load("m").predict_proba(codes))


def test_a_label_that_only_mentions_a_gap_must_be_settled():
    with pytest.raises(DataError, match="32 is labelled `All teeth missing`"):
        fit(stata(AGE % 33, {32: "All teeth missing"}))


def test_the_model_decides_what_a_labelled_column_of_new_rows_is():
    ends = {1: "low", 5: "high"}
    scale = fit(stata(AGE % 5 + 1, ends))
    found = scale.predict_proba(stata([5, 1], ends, "new.dta"))
    np.testing.assert_allclose(found, scale.predict_proba({"x": [5, 1]}))
    levels = fit("f.dta", categorical=["x"])
    assert list(levels.terms_) == ["x[2]", "x[3]", "x[4]", "x[high]"]
    found = levels.predict_proba(stata([2, 3, 5], ends))
    np.testing.assert_allclose(found, levels.predict_proba({"x": ["2", "3", "high"]}))


def test_a_scale_is_numbers_though_its_first_chunks_hold_only_its_ends():
    path = stata(np.r_[np.tile([1, 5], 90), AGE[:20] % 5 + 1], {1: "low", 5: "high"})
    np.testing.assert_allclose(fit(DataFile(path, stream=True)).coef_, fit(path).coef_, atol=1e-7)


def test_parts_are_joined_by_label_not_by_code():
    stata([1, 2], {1: "a", 2: "b"}, "part1.dta")
    stata([1, 2], {1: "b", 2: "c"}, "part2.dta")
    assert DataFile("part*.dta").table.typed("x").to_list() == [*"abbc"]


def test_spss_text_has_labels_and_missing_values_too():
    pyreadstat.write_sav(
        pd.DataFrame({"x": ["m", "f", "z"]}),
        "f.sav",
        variable_value_labels={"x": {"m": "male", "f": "female", "z": "none"}},
        missing_ranges={"x": ["z"]},
    )
    assert DataFile("f.sav").table.typed("x").to_list() == ["male", "female", None]
    labels = {"x": {"m": "male"}}
    pyreadstat.write_sav(pd.DataFrame({"x": [*"mab"]}), "f.sav", variable_value_labels=labels)
    assert DataFile("f.sav").table.typed("x").to_list() == ["male", "a", "b"]


@pytest.mark.parametrize(
    ("kind", "shown", "stored", "meant"),
    [
        ("dta", "%tdDD/NN/CCYY", 21_915, date(2020, 1, 1)),
        ("dta", "%tc", 1_893_456_000_500, datetime(2020, 1, 1, 0, 0, 0, 500_000)),
        ("dta", "%tm", -1, date(1959, 12, 1)),
        ("dta", "%tq", 241, date(2020, 4, 1)),
        ("dta", "%tw", 53, date(1961, 1, 8)),
        ("dta", "%ty", 2020, 2020),
        ("sav", "MOYR8", 13_797_216_000, date(2020, 1, 1)),
        ("sav", "DATETIME20", 13_797_216_060, datetime(2020, 1, 1, 0, 1)),
        ("sav", "TIME8", 90_000, timedelta(hours=25)),
        ("xport", "MONYY7.", 21_915, date(2020, 1, 1)),
        ("xport", "E8601DT19.", 1_893_456_060, datetime(2020, 1, 1, 0, 1)),
        ("xport", "DOLLAR8.2", 1.5, 1.5),
    ],
)
def test_a_display_format_makes_a_date(kind, shown, stored, meant):
    rows = pd.DataFrame({"x": [float(stored), np.nan], "y": 1})
    getattr(pyreadstat, f"write_{kind}")(rows, "f", variable_format={"x": shown})
    assert DataFile("f").table.typed("x").to_list() == [meant, None]


def test_text_in_another_encoding_is_named():
    pyreadstat.write_xport(pd.DataFrame({"x": ["caf~"], "y": 1}), "f")
    Path("f").write_bytes(Path("f").read_bytes().replace(b"caf~", b"caf\xe9"))
    with pytest.raises(DataError, match="encoding="):
        fit("f")
    assert DataFile("f", encoding="cp1252").table.typed("x").to_list() == ["café"]


@pytest.mark.parametrize("stream", [None, True])
@pytest.mark.parametrize("n_rows", [1, 128, 129, 320])
def test_blank_rows_of_a_transport_file_are_told_from_its_padding(n_rows, stream):
    texts = [*np.resize(["ab", "", "", ""], n_rows - 1).tolist(), "z"]
    pyreadstat.write_xport(pd.DataFrame({"x": texts}), "f")
    assert [x for t in DataFile("f", stream=stream).tables() for x in t.typed("x")] == texts
