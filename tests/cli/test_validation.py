"""`oddsmith validate` and `recalibrate`, and `evaluate --by`."""

import json

import polars as pl
import pytest

from oddsmith import LogisticRegression, evaluate, load, validate

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def test_a_file_or_a_saved_model_gives_pythons_figures(run):
    run("fit p.csv -t sex --exclude year -o m.json")
    expected = validate(LogisticRegression(exclude="year"), "p.csv", "sex", resamples=4).corrected
    for command in ("m.json p.csv", "p.csv -t sex --exclude year"):
        result = json.loads(run(f"validate {command} --resamples 4 --json").stdout)
        assert result["corrected"] == pytest.approx(expected)
    result = json.loads(run("evaluate m.json p.csv --by year --json").stdout)
    assert [line["segment"] for line in result["segments"]] == ["2007", "2008", "2009"]
    assert result["provenance"] == "training"


def test_recalibrate_saves_a_model_that_suits_the_new_rows(run, refused):
    birds = pl.read_csv("p.csv", null_values="NA").drop_nulls()
    birds.filter(year=2007).write_csv("old.csv")
    birds.filter(year=2009).write_csv("new.csv")
    run("fit old.csv -t sex --features bill_depth_mm,body_mass_g --cost male=3 -o m.json")
    before = evaluate(load("m.json"), "new.csv")
    for option, slope in {"": 1, "--no-slope": before.metrics["calibration_slope"]}.items():
        run(f"recalibrate m.json new.csv -o new.json {option}")
        after = evaluate(load("new.json"), "new.csv").metrics
        assert after["calibration_slope"] == pytest.approx(slope)
        assert after["observed_expected"] == pytest.approx(1)
        assert load("new.json").threshold_ == 0.25
    assert "m.json" in refused("recalibrate m.json new.csv -o m.json")
    assert before.provenance is None
    assert evaluate(load("m.json"), "old.csv").provenance == "training"


def test_validate_takes_each_rows_cost_from_a_column(run):
    columns = "-t sex --features body_mass_g --cost male=year"
    run(f"fit p.csv {columns} -o m.json")
    saved, described = (
        json.loads(run(f"validate {command} --resamples 3 --json").stdout)["corrected"]
        for command in ("m.json p.csv", f"p.csv {columns}")
    )
    assert described == pytest.approx(saved)
    assert "cost" in described
