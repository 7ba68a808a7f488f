"""Whole-number keys are left out, and NULL and its kin are gaps where they can be. Simulated."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parted import heard

import oddsmith
from oddsmith import DataFile, LogisticRegression
from oddsmith.design.keys import Repeats, is_named_like_key

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")

MARKERS = ["NULL", "\\N", ".", "nan"]


def people(n_rows=300):
    draw = np.random.default_rng(0)
    score = draw.integers(1, 6, n_rows)
    y = (draw.logistic(size=n_rows) < score - 3).astype(int)
    return pl.DataFrame({"PassengerId": draw.permutation(n_rows) + 1000, "score": score, "y": y})


def ways(table, folder):
    table.write_csv(folder / "t.csv")
    parted = dd.from_pandas(table.to_pandas(), npartitions=3)
    return [table, folder / "t.csv", DataFile(folder / "t.csv", stream=True), parted]


def marked(table, column, marker, every=10):
    is_gap = pl.int_range(len(table)) % every == 3
    text = pl.when(is_gap).then(pl.lit(marker)).otherwise(pl.col(column).cast(pl.String))
    return table.with_columns(text.alias(column))


def test_whole_words_of_a_name_count():
    keys = (
        "id ID customer_id PassengerId customerID row.names rownames id2 IDNumber order_key index"
    )
    others = "paid valid humidity kids idle Width key_rate price_index rows_sold IDH grid"
    assert all(map(is_named_like_key, keys.split()))
    assert not any(map(is_named_like_key, others.split()))


def test_a_key_is_left_out_however_the_rows_come(tmp_path):
    with_gaps = marked(people(), "PassengerId", "NULL")
    for table in (people(), people().cast(pl.Float64), with_gaps):
        for rows in ways(table, tmp_path):
            model, (message,) = heard(LogisticRegression().fit, rows, "y")
            assert model.terms_ == ["score"]
            assert message.startswith("Left out `PassengerId`: whole numbers that seldom repeat")
    oddsmith.save(model, tmp_path / "m.json")
    assert (
        not oddsmith.load(tmp_path / "m.json")
        .flags(people().drop("PassengerId"))["outside_range"]
        .any()
    )
    assert LogisticRegression(formula="y ~ .").fit(people(), "y").terms_ == ["score"]


def test_a_key_stays_if_it_is_named_repeats_or_has_fractions():
    table, both = people(), ["PassengerId", "score"]
    for options in ({"features": both}, {"formula": "PassengerId + ."}):
        assert LogisticRegression(**options).fit(table, "y").terms_ == both
    for change in (pl.col("PassengerId") // 10, pl.col("PassengerId") / 2):
        assert LogisticRegression().fit(table.with_columns(change), "y").terms_ == both


@settings(max_examples=8)
@given(st.integers(1, 59_999), st.sampled_from([10, 9000, 10**9]))
def test_repeats_do_not_depend_on_the_parts(cut, n_values):
    values = np.random.default_rng(cut).integers(n_values, size=60_000)
    whole, parts = Repeats.of(values), Repeats.of(values[:cut]) + Repeats.of(values[cut:] * 1.0)
    np.testing.assert_array_equal(whole.hashes, parts.hashes)
    np.testing.assert_array_equal(whole.rows, parts.rows)


@pytest.mark.parametrize("marker", [*MARKERS, "null", "<NA>"])
@pytest.mark.parametrize("column", ["score", "y"])
def test_a_marker_is_a_gap_among_numbers_and_in_a_target(marker, column, tmp_path):
    table = marked(people().drop("PassengerId"), column, marker)
    blank = table.with_columns(pl.col(column).replace(marker, None).cast(pl.Int64))
    expected = LogisticRegression().fit(blank, "y")
    for rows in ways(table, tmp_path):
        model, messages = heard(LogisticRegression().fit, rows, "y")
        assert [str(label) for label in model.classes_] == ["0", "1"]
        assert " 30 " in messages[-1]
        np.testing.assert_allclose(model.predict_proba(table), expected.predict_proba(blank), 1e-6)


def test_a_marker_stays_a_level_or_a_class_that_is_needed(tmp_path):
    table = marked(
        people().drop("PassengerId").with_columns(pl.format("s{}", "score").alias("score")),
        "score",
        "NULL",
        7,
    )
    table = table.with_columns(y=pl.col("y").replace_strict({0: "NULL", 1: "paid"}))
    for rows in ways(table, tmp_path):
        model = LogisticRegression().fit(rows, "y")
        assert model.classes_.tolist() == ["NULL", "paid"]
        assert "score = NULL" in " ".join(model.summary(rows).notes)
        assert oddsmith.evaluate(model, rows).totals.confusion.sum() == 300
    assert oddsmith.compare(table, "y", models={"plain": LogisticRegression()}).best == "plain"


def test_a_saved_models_levels_win_and_na_replaces_the_markers(tmp_path):
    table = marked(marked(people().drop("PassengerId"), "score", "NULL"), "y", ".", 7)
    table.write_csv(tmp_path / "t.csv")
    model = LogisticRegression(categorical="score").fit(DataFile(tmp_path / "t.csv", na="NA"), "y")
    assert model.classes_.tolist() == [".", "0", "1"]
    assert not model.flags(tmp_path / "t.csv")["filled_value"].any()
    assert oddsmith.evaluate(model, tmp_path / "t.csv").totals.confusion.sum() == 300
