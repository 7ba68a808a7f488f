import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import onnx
import polars as pl
import pytest

from oddsmith.storage.export import scoring_graph


@pytest.fixture(autouse=True)
def _model(run):
    run("fit p.csv -t sex --categorical year --cost male=3 -o m.json")


@pytest.mark.parametrize(
    ("options", "engine"),
    [("sql", "DuckDB"), ("sql --dialect sqlite", "SQLite"), ("onnx", "ONNX Runtime")],
)
def test_verify(run, options, engine):
    assert (
        f"Verified on 344 rows in {engine}"
        in run(f"export m.json --to {options} --verify p.csv -o out").stderr
    )
    assert Path("out").stat().st_size


@pytest.mark.parametrize("options", ["sql", "sql --dialect sqlite", "onnx"])
def test_verify_with_dates_booleans_and_an_offset(run, options):
    pl.read_csv("p.csv", null_values="NA").select(
        "sex",
        seen=pl.date("year", 1 + pl.int_range(pl.len()) % 12, 20).dt.strftime("%d/%m/%Y"),
        heavy=pl.col("body_mass_g") > 4000,
        known=pl.col("year") % 2,
    ).write_csv("q.csv", separator=";")
    run("fit q.csv -t sex --offset known -o q.json")
    assert "Verified" in run(f"export q.json --to {options} --verify q.csv -o out").stderr


def test_verify_says_when_it_ran_another_dialect(run):
    result = run("export m.json --to sql --dialect postgres --verify p.csv")
    assert "not the postgres text" in result.stderr
    assert "DOUBLE PRECISION" in result.stdout


@pytest.mark.parametrize("to", ["sql", "onnx"])
@pytest.mark.parametrize("fault", ["decision", "probability"])
def test_verify_catches_a_wrong_export(refused, monkeypatch, to, fault):
    choices, scores = scoring_graph._choices, scoring_graph._scores
    if fault == "decision":
        monkeypatch.setattr(scoring_graph, "_choices", lambda _, *rest: choices(None, *rest))
    else:

        def nudged(model, *others):
            fit = replace(model.fit, coef=model.fit.coef * (1 + 1e-7))
            return scores(replace(model, fit=fit), *others)

        monkeypatch.setattr(scoring_graph, "_scores", nudged)
    assert "disagrees with the model" in refused(f"export m.json --to {to} --verify p.csv -o out")


def test_the_query_predicts_as_the_command_does(run):
    query = run(
        "export m.json --to sql --dialect sqlite --table p --keep island --threshold 0.9"
    ).stdout
    expected = pl.read_csv(
        run("predict m.json p.csv --keep island --threshold 0.9").stdout.encode()
    )
    text = pl.read_csv("p.csv", infer_schema=False)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE p ({', '.join(text.columns)})")
        database.executemany(f"INSERT INTO p VALUES ({', '.join('?' * text.width)})", text.rows())
        rows = database.execute(query).fetchall()
    assert [row[:2] for row in rows] == expected.select("island", "prediction").rows()
    assert [row[3] for row in rows] == pytest.approx(expected["p_male"].to_list(), abs=1e-9)


def test_the_graph_names_its_columns_and_classes(run):
    run("export m.json --to onnx -o m.onnx")
    graph = onnx.load("m.onnx")
    assert [given.name for given in graph.graph.input][:2] == ["species", "island"]
    assert [entry.value for entry in graph.metadata_props] == ["female", "male"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("onnx", "-o model.onnx"),
        ("onnx --table t -o out", "are for SQL"),
        ("sql --dialect duck", "Did you mean `duckdb`"),
        ("sql --separator ;", "--verify DATA"),
        ("sql -o m.json", "m.json"),
        ("sql --verify absent.csv -o out", "absent.csv"),
    ],
)
def test_mistakes(refused, options, words):
    assert words in refused(f"export m.json --to {options}")
