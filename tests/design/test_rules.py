"""What becomes of each kind of column, and of the target."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables import CONTAINERS, design, learnt, loans

from oddsmith import DataError, DataWarning, ParameterError, limits
from oddsmith.design.dataset import training_data
from oddsmith.design.describe import column_notes
from oddsmith.design.settings import TermSettings
from oddsmith.io.inputs import Inputs

Y = [0, 1] * 30


def one_column(values, **options):
    """The data of a pandas frame with this column beside a plain number."""
    frame = pd.DataFrame({"v": values, "x": np.arange(len(values), dtype=float)})
    return learnt(frame, np.arange(len(values)) % 2, **options)


@pytest.mark.parametrize("container", CONTAINERS)
def test_terms_and_values_are_the_same_in_every_container(container):
    table = loans()
    data, notes = learnt(container(table), "status")
    assert notes == ""
    assert data.names == ("amount", "age", "region[north]", "region[south]", "owner[True]")
    expected = table.select(
        "amount", "age", n=pl.col("region") == "north", s=pl.col("region") == "south", o="owner"
    )
    np.testing.assert_array_equal(design(data.rows), expected.to_numpy())
    assert data.encoding.classes.tolist() == ["bad", "good"]
    assert data.encoding.roles.target == "status"


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (pl.Series([3, 7]), "i"),
        (pl.Series([3, 7, None]), "i"),
        (pl.Series([False, True, None]), "b"),
        (pl.Series([0.5, 1.5]), "f"),
        (pl.Series(["a", "b"], dtype=pl.Enum(["b", "c", "a"])), "O"),
        (pl.Series([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]), "M"),
        (pd.Series([3, 7, None], dtype="Int64"), "i"),
        (pd.Series([3, 7], dtype="category"), "i"),
        (pd.Series([False, True, None]), "b"),
        (np.array(["a", "b"]), "U"),
        (["a", "b", np.nan], "O"),
        (pa.array([3, 7]), "i"),
    ],
)
def test_classes_keep_the_type_of_the_labels(labels, kind):
    data, notes = learnt(pl.DataFrame({"x": np.arange(len(labels))}), labels)
    assert data.encoding.classes.dtype.kind == kind
    assert data.rows.blocks[0].y.tolist() == [0, 1]
    assert notes == ("Dropped 1 row with no target." if len(labels) == 3 else "")


def test_spellings_are_one_level_in_its_commonest_form():
    spellings = ["Yes", "Yes", "yes", " YES ", "no", "no\xa0"] * 10
    data, notes = learnt(pl.DataFrame({"v": spellings}), spellings)
    assert data.names == ("v[no]",)
    assert data.encoding.classes.tolist() == ["Yes", "no"]
    assert data.counts.rows.tolist() == [40, 20]
    assert "`v` (20)" in notes
    assert "In the target" in notes


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"v": pd.Categorical(["hi", "lo"], ["lo", "mid", "hi"], ordered=True)}),
        pl.DataFrame({"v": pl.Series(["hi", "lo"], dtype=pl.Enum(["lo", "mid", "hi"]))}),
        pa.table({"v": pa.DictionaryArray.from_arrays([2, 0], ["lo", "mid", "hi"], ordered=True)}),
    ],
)
def test_an_ordered_category_has_its_first_level_as_base(frame):
    assert learnt(frame, [0, 1])[0].names == ("v[hi]",)


def test_numbers_named_as_categorical_are_levels_sorted_and_matched_by_value():
    data, _ = one_column([10.0, 2.0, 1.0] * 20, categorical=("v",))
    assert data.names == ("v[2]", "v[10]", "x")
    for values in ([10], ["10"], ["10.0"], [Decimal(10)]):
        rows = data.encoding.rows(Inputs(pd.DataFrame({"x": [0], "v": values})))
        assert design(rows).tolist() == [[0, 1, 0]]


def test_an_array_takes_categorical_by_position():
    X = np.c_[np.arange(60.0), np.arange(60) % 3]
    data, notes = learnt(X, Y, categorical=(1,))
    assert (data.names, notes) == (("x0", "x1[1]", "x1[2]"), "")
    assert design(data.encoding.rows(Inputs([[5, 2]]))).tolist() == [[5, 0, 1]]
    X[7, 0] = np.nan
    with pytest.raises(DataError, match="NaN at row 7"):
        learnt(X, Y, categorical=(1,))
    with pytest.raises(ParameterError, match="position 2"):
        learnt(X, Y, categorical=(2,))


def test_few_gaps_are_filled_and_many_are_also_marked():
    few = np.r_[np.full(19, np.nan), np.arange(41.0)]
    many = np.r_[np.full(20, np.nan), np.arange(40.0)]
    text = [None] * 20 + ["a"] * 10 + ["b"] * 30
    frame = pd.DataFrame({"few": few, "many": many, "text": text})
    with pytest.warns(DataWarning, match=r"`few` \(19\), `many` \(20\), `text` \(20\)") as caught:
        data = training_data(Inputs(frame, Y), TermSettings())
    assert len(caught) == 1
    assert data.names == ("few", "many", "many[missing]", "text[b]")
    assert design(data.rows)[0].tolist() == [20, 19.5, 1, 0.75]
    assert data.encoding.schema.indicators.tolist() == [2, 3]
    assert "marked by many[missing]" in column_notes(data.encoding.schema)[2].treatment


def test_dropping_ignores_columns_that_are_left_out_and_levels_that_go_with_the_rows():
    names = [None] * 10 + [f"p{row}" for row in range(50)]
    frame = pl.DataFrame({"id": names, "x": [None, *range(59)], "v": ["c", *"ab" * 29, "a"]})
    data, notes = learnt(frame, Y, missing="drop")
    assert data.names == ("x", "v[b]")
    assert data.kept.tolist() == list(range(1, 60))
    assert "Dropped 1 row with a gap" in notes
    again = data.encoding.labelled(Inputs(frame, Y), as_fitted=True)
    np.testing.assert_array_equal(design(again.rows), design(data.rows))


def test_raise_names_the_first_gap():
    with pytest.raises(DataError, match="`v` has 1 missing value, the first at row 2"):
        one_column([1, 2, None, 4], missing="raise")


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("v", [f"p{row}" for row in range(60)], "identifier"),
        ("v", [f"{row:04}" for row in range(60)], "identifier"),
        ("Unnamed: 0", range(60), "unnamed"),
        ("__null_dask_index__", range(60), "unnamed"),
        ("", range(60), "unnamed"),
        ("v", [None] * 60, "empty"),
        ("v", [" "] * 60, "empty"),
        ("v", ["a", "A"] * 30, "one level"),
    ],
)
def test_columns_that_say_nothing_are_left_out_with_a_note(name, values, reason):
    data, notes = learnt(pl.DataFrame({name: list(values), "x": range(60)}), Y)
    assert data.names == ("x",)
    assert data.encoding.schema.left_out[0].reason == reason
    assert f"Left out `{name}`" in notes
    assert b"p17" not in pickle.dumps(data.encoding)


def test_categorical_keeps_an_identifier():
    assert len(one_column([f"p{row}" for row in range(60)], categorical=("v",))[0].names) == 60


def test_a_ticked_or_blank_column_keeps_its_gap_term():
    assert one_column(["x", None] * 30)[0].names == ("v[missing]", "x")


def test_text_is_numbers_if_a_gap_marker_or_fractions_say_so():
    data, notes = one_column(["1", "2", "?", "6"] * 4)
    assert design(data.rows)[:4, 0].tolist() == [1, 2, 3, 6]
    assert "Read the text in `v` as numbers" in notes
    assert one_column([f"{row}.5" for row in range(60)])[0].names == ("v", "x")
    assert one_column(["1", "2", "10"] * 20)[0].names == ("v[2]", "v[10]", "x")
    assert one_column(["1", "2", "3+"] * 20)[0].names == ("v[2]", "v[3+]", "x")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*map(str, range(59)), "6o"], "row 59 has `6o`"),
        ([*"12" * 29, "1", "l"], "row 59 has `l`"),
        ([*range(59), "6o"], "row 59 has `6o`"),
        ([f"{row} kg" for row in range(60)], "numbers with a unit"),
        ([f"{row},5" for row in range(60)], "decimal mark"),
        ([*map(str, range(25)), *["absent"] * 35], "row 25 has `absent`"),
        ([*(f"2024-01-{day:02}" for day in range(1, 26)), *["never"] * 35], "has `never`"),
        ([f"{day}. März 2024" for day in range(1, 31)] * 2, "seems to hold dates"),
        ([1.0, np.inf], "`v` holds inf at row 1"),
        ([[1], [2]], "lists"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "row 1 has `2024-02-30`"),
        (["01/02/2024", "03/04/2024"], "day or the month first"),
    ],
)
def test_a_faulty_column_is_named_with_its_row_and_value(values, message):
    with pytest.raises(DataError, match=message):
        one_column(values)


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-01-13", "2024-03-02"],
        ["2024/1/13", "2024/3/2"],
        ["13/01/2024", "02/03/2024"],
        ["13.01.24", "02.03.24"],
        ["1/13/2024 12:00 AM", "3/2/2024 12:00 AM"],
        ["13JAN2024", "02MAR2024:00:00:00"],
        ["13-Jan-24", "2-Mar-24"],
        ["January 13th, 2024", "Sat, Mar 2, 2024"],
        ["2024-01-13T05:30:00+05:30", "2024-03-01 19:00:00.000-0500"],
        [dt.date(2024, 1, 13), dt.date(2024, 3, 2)],
        pd.to_datetime(["2024-01-13", "2024-03-02"]),
        pd.to_datetime(["2024-01-13", "2024-03-02"], utc=True).tz_convert("Asia/Seoul"),
    ],
)
def test_dates_are_days_since_1970_however_they_are_spelled(dates):
    data, notes = one_column(dates)
    assert design(data.rows)[:, 0].tolist() == [19735, 19784]
    assert "days since 1970-01-01" in notes
    for new in (pl.Series([dt.date(2024, 3, 2)]), [dates[1]]):
        frame = pd.DataFrame({"v": list(new), "x": [0]})
        assert design(data.encoding.rows(Inputs(frame)))[0, 0] == 19784


def test_names_that_collide_are_told_apart_or_refused():
    frame = pd.DataFrame({"v": ["a", "b"], "v[b]": [1, 2], 7: [3, 5]})
    assert learnt(frame, [0, 1])[0].names == ("v[b]", "v[b] (2)", "7")
    frame.columns = ["v", "w", "v"]
    with pytest.raises(DataError, match="2 columns are named `v`"):
        learnt(frame, [0, 1])


def test_features_and_exclude_choose_the_columns():
    assert learnt(loans(), "status", features=("age", "amount"))[0].names == ("age", "amount")
    assert learnt(loans(), "status", exclude=("region", "owner"))[0].names == ("amount", "age")
    with pytest.raises(ParameterError, match="cannot be a feature"):
        learnt(loans(), "status", features=("status",))
    with pytest.raises(DataError, match="Did you mean `region`"):
        learnt(loans(), "status", exclude=("regoin",))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Inputs(loans(), "staus"), "Did you mean `status`"),
        (Inputs(loans(), "amount"), "not a class label"),
        (Inputs(loans(), [0, 1]), "200 rows but y has 2"),
        (Inputs(loans(), ["a"] * 200), "only one class"),
        (Inputs(loans(), [None] * 200), "empty in all 200 rows"),
        (Inputs(loans().head(0), "status"), "no rows"),
        (Inputs(loans().select("status"), "status"), "No column is left"),
        (Inputs(loans(), "status", -np.ones(200)), "negative"),
        (Inputs(loans(), "status", np.zeros(200)), "Every weight is zero"),
        (Inputs(loans(), "status", [None] + [1] * 199), "a gap at row 0"),
        (Inputs(loans(), "status", "region"), "`region` holds numbers, but row 0"),
    ],
)
def test_unusable_data_is_refused(given, message):
    with pytest.raises(DataError, match=message):
        training_data(given, TermSettings())


@pytest.mark.parametrize("limit", ["MOST_LEVELS", "MOST_TABLE_TERMS"])
def test_limits_are_enforced(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(DataError, match="the limit is 2"):
        learnt(loans(), "status")


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%.3fZ", "%d %b %Y %T"])
def test_a_long_column_of_time_stamps_equals_its_native_form(pattern):
    times = pl.Series(np.arange(2000) * 7_001_000 + 10**12).cast(pl.Datetime("ms"))
    spelled, _ = one_column([*times.dt.strftime(pattern), "?"])
    native, _ = learnt(times.to_frame("v"), np.arange(2000) % 2)
    np.testing.assert_allclose(design(spelled.rows)[:-1, :1], design(native.rows), rtol=1e-15)


def test_a_long_text_column_without_values_is_left_out():
    data, _ = learnt(loans().with_columns(v=pl.lit(None, pl.String)), "status")
    assert data.encoding.schema.left_out[0].reason == "empty"
