"""Labels, months, masked codes and limits of detection, as exports write them."""

import datetime as dt
import sqlite3

import numpy as np
import polars as pl
import pytest
from tables import design, learnt, loans

from oddsmith import DataError, DataWarning, LogisticRegression, evaluate, to_sql
from oddsmith.io.inputs import Inputs

TABLE = loans(120)
MONTHS = [dt.date(2016 + n % 49 // 12, 1 + n % 49 % 12, 1) for n in range(120)]


def with_column(values):
    return TABLE.select("age", "status", v=pl.Series(list(values)))


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (("high", "low"), ("high.", " LOW.")),
        (("high.", "low."), ("high", "low")),
        ((False, True), ("f", "t")),
        ((0, 1), ("No", "Yes")),
        (("no", "yes"), (False, True)),
    ],
)
def test_labels_in_another_spelling_are_matched_with_a_note(classes, labels):
    good = (TABLE["status"] == "good").to_list()
    first, second = (
        TABLE.with_columns(status=pl.Series([p[g] for g in good])) for p in (classes, labels)
    )
    encoding = learnt(first, "status")[0].encoding
    with pytest.warns(DataWarning, match="In the target, read"):
        data = encoding.labelled(Inputs(second, "status"))
    assert data.rows.blocks[0].codes.tolist() == good


@pytest.mark.parametrize(("classes", "label"), [("fm", "no"), ("NT", "yes"), ("ft", "maybe")])
def test_a_label_that_may_mean_something_else_is_refused(classes, label):
    model = LogisticRegression().fit(TABLE.select("age"), list(classes) * 60)
    with pytest.raises(DataError, match="not one of the classes"):
        evaluate(model, TABLE, [label] * 120)


@pytest.mark.parametrize(
    "spelling", ["%b-%Y", "%B %Y", "%b-%y", "%Y-%m", "%m/%Y", "%YM%m", "%Y %b", "%b%Y"]
)
def test_a_month_is_its_first_day(spelling):
    data, _ = learnt(with_column(day.strftime(spelling) for day in MONTHS), "status")
    days = [(day - dt.date(1970, 1, 1)).days for day in MONTHS]
    assert design(data.rows)[:, 1].tolist() == days


@pytest.mark.parametrize(
    "levels",
    [
        [f"{year}-{(year + 1) % 100:02}" for year in range(1998, 2014)],
        [f"Apr-{day:02}" for day in range(1, 31)],
        ["Mar-03", "Mar-10", "Mar-17", "Apr-01"],
        ["0.5", "1.5", "2.5", ">2.5"],
        ["Oct-14", "Oct-14", "Oct-14", "15-19", "20-24"],
        ["2000-1", "2000-2", "2001-1"],
        ["Market 2020", "Market 2021"],
        [f"{code}xx" for code in range(850, 880)],
        [f"{code}**" for code in range(850, 880)],
        ["<5", "5", "6", ">6"],
    ],
)
def test_seasons_days_bands_and_masked_codes_are_levels(levels, tmp_path):
    with_column(np.resize(levels, 120)).write_csv(tmp_path / "a.csv")
    data, _ = learnt(tmp_path / "a.csv", "status")
    assert set(data.encoding.schema.named["v"].levels) == set(levels)


@pytest.mark.parametrize(
    "bounds", [[">4.5"], ["below 0.5"], ["<0.1", "< 0.2", ">=4.5", "≥5", "ND"]]
)
def test_numbers_that_are_mostly_past_a_limit_are_refused(bounds, tmp_path):
    table = with_column([*(str(n / 10) for n in range(35)), *np.resize(bounds, 85).tolist()])
    table.write_csv(tmp_path / "a.csv")
    for X in table, tmp_path / "a.csv":
        with pytest.raises(DataError, match=rf"`v` holds numbers, but .* has `{bounds[0]}`"):
            learnt(X, "status")


def test_a_few_measurements_among_limits_are_refused():
    with pytest.raises(DataError, match=r"`v` holds numbers, but .* has `>4\.5`"):
        learnt(with_column(["0.7", "1.2", "2.9", "4.1", *[">4.5"] * 116]), "status")


def test_no_and_yes_take_booleans_but_not_codes():
    table = TABLE.with_columns(owner=pl.Series([("no", "yes")[owns] for owns in TABLE["owner"]]))
    model = LogisticRegression().fit(table, "status")
    with pytest.warns(DataWarning, match="as booleans"):
        np.testing.assert_allclose(model.predict_proba(TABLE), model.predict_proba(table))
    assert model.flags(table.with_columns(owner=1))["unseen_level"].all()


@pytest.mark.parametrize("words", [("f", "t"), ("No", "Yes"), ("N", "Y")])
@pytest.mark.parametrize("fitted", [(False, True), ("False ", "true")], ids=["boolean", "text"])
def test_words_stand_for_a_boolean_in_the_model_and_its_export(words, fitted):
    table, worded = (
        TABLE.with_columns(owner=pl.Series([pair[owns] for owns in TABLE["owner"]]))
        for pair in (fitted, words)
    )
    model = LogisticRegression().fit(table, "status")
    with pytest.warns(DataWarning, match="In `owner`, read words such as .* as booleans"):
        found = model.predict_proba(worded)
    np.testing.assert_allclose(found, model.predict_proba(table))
    with sqlite3.connect(":memory:") as base:
        base.execute(f"CREATE TABLE data ({', '.join(worded.columns)})")
        base.executemany("INSERT INTO data VALUES (?, ?, ?, ?, ?)", worded.rows())
        rows = base.execute(to_sql(model, table="data", dialect="sqlite")).fetchall()
    base.close()
    np.testing.assert_allclose([row[-1] for row in rows], found[:, 1])
