"""`oddsmith screen` and `oddsmith monitor`, and what `fit` and `predict` say by themselves."""

import json

import polars as pl
import pytest

from oddsmith import compare, report


@pytest.fixture
def birds():
    return pl.read_csv("p.csv", null_values="NA").drop_nulls()


def test_a_leak_is_asked_about_first(run, refused, birds):
    birds.with_columns(eggs=pl.when(sex="female").then(pl.col("year") % 3)).write_csv("leak.csv")
    assert run("fit leak.csv -t sex").stdout.startswith("Does `eggs` give the outcome away?")
    assert json.loads(run("screen leak.csv -t sex --json").stdout)["suspects"] == ["eggs"]
    assert "No column by itself" in run("screen leak.csv -t sex --exclude eggs").stdout
    assert json.loads(run("fit p.csv -t sex --json").stdout)["cautions"] == []
    assert "--event" in refused("screen p.csv -t sex --event male")


def test_a_comparison_asks_about_a_leak_too(folder, birds):
    leaky = birds.with_columns(eggs=pl.when(sex="female").then(9).otherwise(0) + pl.col("year"))
    result = compare(leaky, "sex", models="lda")
    assert str(result).startswith("Does `eggs` give the outcome away?")
    assert "Without it, the AUC is 0.9" in result.to_dict()["cautions"][0]
    report(result, path="r.html")
    assert "Not until this question is answered" in (folder / "r.html").read_text("utf-8")
    assert compare(birds, "sex", models="lda").cautions == []


@pytest.mark.parametrize("reading", ["", "--stream"])
def test_a_shift_is_named(run, birds, reading):
    run("fit p.csv -t sex -o model.json")
    birds.with_columns(pl.col("body_mass_g") / 1000).write_csv("kg.csv")
    found = json.loads(run(f"monitor model.json kg.csv --json {reading}", 3).stdout)
    assert found["alerts"] == ["body_mass_g"]
    assert run(f"monitor model.json p.csv {reading}").stdout.startswith("No alert")
    assert run(f"predict model.json kg.csv {reading}").stderr.count("`body_mass_g` is out") == 1
    assert "unlike" not in run(f"predict model.json p.csv {reading}").stderr
