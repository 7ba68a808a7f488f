"""Numbers, dates and labels whose spelling could mislead, at `fit` and at `predict`."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from oddsmith.io.notation import compact_dates

LABELS = np.random.default_rng(0).choice(["no", "yes"], 400).tolist()
DAYS = [date(2023, 11, 1) + timedelta(row % 170) for row in range(400)]


def write(name, separator=",", **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [separator.join(map(str, row)) for row in (columns, *rows)]
    Path(name).write_text("\n".join(lines) + "\n", "utf-8")


def estimates(result):
    return [term["estimate"] for term in json.loads(result.stdout)["terms"]]


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize(("early", "late"), [(950, "1.250"), (950, "1,250"), ("", "1,250")])
def test_a_first_mark_far_down_is_not_guessed(refused, separator, early, late, way):
    write("a.csv", separator, x=[early] * 300 + [late] * 100, z=range(400), y=LABELS)
    assert f"`{late}` on line 302" in refused(f"fit a.csv -t y {way}")


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
def test_a_mark_far_down_counts(run, way):
    write("a.csv", ";", x=[*range(398), "1.250", "12,5"], y=LABELS)
    write("clean.csv", x=[*range(398), 1250, 12.5], y=LABELS)
    expected = estimates(run("fit clean.csv -t y --json"))
    assert estimates(run(f"fit a.csv -t y --json {way}")) == pytest.approx(expected)


def test_a_model_of_decimal_commas_doubts_a_lone_point(run, refused):
    write("a.csv", "\t", x=[f"{row * 5},5" for row in range(400)], y=LABELS)
    run("fit a.csv -t y -o m.json")
    write("new.csv", "\t", id=["a"], x=["1.250"])
    write("clean.csv", id=["a"], x=[1250])
    assert "--decimal" in refused("predict m.json new.csv")
    scores = run("predict m.json clean.csv").stdout
    assert run("predict m.json new.csv --decimal ,").stdout == scores


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
def test_dates_of_eight_digits_are_dates(run, way):
    write("iso.csv", day=[*DAYS[1:], "NA"], y=LABELS)
    write("a.csv", day=[*(f"{day:%Y%m%d}" for day in DAYS[1:]), "NA"], y=LABELS)
    expected = estimates(run("fit iso.csv -t y --json -o iso.json"))
    assert estimates(run(f"fit a.csv -t y --json -o a.json {way}")) == pytest.approx(expected)
    for model in ("iso.json", "a.json"):
        assert run(f"predict {model} a.csv").stdout == run(f"predict {model} iso.csv").stdout
    assert "20240302" in run("export a.json --to sql --verify a.csv").stderr


def test_one_value_that_is_no_date_keeps_a_column_numeric(run):
    write("a.csv", x=[*(f"{day:%Y%m%d}" for day in DAYS[1:]), 20240230], y=LABELS)
    assert json.loads(run("fit a.csv -t y --json").stdout)["columns"][0]["kind"] == "number"


def test_compact_dates_follow_the_calendar():
    numbers = np.arange(1999_00_00, 2002_00_00)
    expected = pl.Series(numbers).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    np.testing.assert_array_equal(compact_dates(numbers), expected.to_physical().to_numpy())


def test_levels_and_classes_that_look_alike_are_named(run):
    cities = ["New York", "New\xa0York"] * 200
    write("a.csv", x=range(400), city=cities, y=[*LABELS[:350], *["yes."] * 50])
    said = " ".join(run("fit a.csv -t y").output.split())
    assert "'yes' and 'yes.' look alike" in said
    assert r"'New York' and 'New\xa0York' look alike" in said


def test_blank_lines_in_a_file_of_one_column_are_counted(run):
    write("a.csv", x=range(400), y=LABELS)
    run("fit a.csv -t y -o m.json")
    write("new.csv", x=[1, "", 3, ""])
    assert "Skipped 1 blank line" in run("predict m.json new.csv").stderr


def test_a_long_file_keeps_its_columns_apart(run):
    generator = np.random.default_rng(0)
    frame = pl.DataFrame(generator.normal(size=(30_000, 3)).round(3), list("abc"))
    frame = frame.insert_column(1, pl.Series("y", generator.integers(2, size=30_000)))
    frame.write_csv("a.csv")
    for columns in ("b,c", "c,b", "a,b,c"):
        line = f"fit a.csv -t y --features {columns} --json -o m.json"
        assert estimates(run(line)) == pytest.approx(estimates(run(f"{line} --stream")), abs=1e-5)
    assert pl.read_csv(run("predict m.json a.csv --keep b").stdout.encode())["b"].equals(frame["b"])
