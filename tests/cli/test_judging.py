"""`evaluate` and `compare`."""

import json

import polars as pl
import pytest
from reference import data_table
from samples import two_normals

from oddsmith import LogisticRegression, compare, evaluate, load, save

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


def test_evaluate_gives_pythons_figures(run):
    run("fit p.csv -t sex -o m.json")
    expected = evaluate(load("m.json").decide(costs={"male": 3}), "p.csv", "sex")
    printed = run("evaluate m.json p.csv --cost male=3").stdout
    assert "the model's training rows" in printed
    assert printed.replace("`oddsmith validate`", "`validate`") == f"{expected}\n"
    result = json.loads(run("evaluate m.json p.csv --cost male=3 --json").stdout)
    assert result["metrics"] == expected.metrics


def test_the_textbooks_confusion_tables(run):
    data_table("ISLR/Default").write_csv("d.csv")
    run("fit d.csv -t default --model lda --features balance,student -o m.json")
    for threshold, found in {0.5: 81, 0.2: 195}.items():
        result = json.loads(run(f"evaluate m.json d.csv --threshold {threshold} --json").stdout)
        assert result["confusion"]["counts"][1] == [333 - found, found]


def test_a_table_of_counts_is_weighted_as_at_fit(run):
    pl.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 5, 15]}).write_csv("c.csv")
    run("fit c.csv -t y --weights n -o m.json")
    for flags, n_obs in {"": 60, "--weights ''": 4}.items():
        assert json.loads(run(f"evaluate m.json c.csv --json {flags}").stdout)["n_obs"] == n_obs


def test_a_model_of_arrays_needs_its_target_named(run, refused):
    X, y = two_normals()
    save(LogisticRegression().fit(X, y), "m.json")
    pl.DataFrame({"x0": X[:, 0], "x1": X[:, 1], "y": y}).write_csv("a.csv")
    assert "--target" in refused("evaluate m.json a.csv")
    assert "1,000 rows" in run("evaluate m.json a.csv -t y").stdout


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--cv 3 --groups year --cost male=4", {"cv": 3, "groups": "year", "costs": {"male": 4}}),
    ],
)
def test_compare_gives_pythons_verdict(run, flags, options):
    expected = compare("p.csv", "sex", **options)
    assert expected.verdict in " ".join(run(f"compare p.csv -t sex {flags}").stdout.split())
    result = json.loads(run(f"compare p.csv -t sex {flags} --json").stdout)
    assert result["table"] == expected.table.to_dicts()


def test_one_fold_is_refused(refused):
    assert "--cv must be 2 or more" in refused("compare p.csv -t sex --cv 1")
