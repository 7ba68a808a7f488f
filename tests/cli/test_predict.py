import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import two_normals

from oddsmith import LogisticRegression, load, save
from oddsmith.storage.table_file import TableFile

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.DataWarning")


@pytest.fixture(autouse=True)
def model(run, folder):  # noqa: ARG001
    run("fit p.csv -t sex -o m.json")
    return load("m.json")


def table_of(result):
    return pl.read_csv(io.StringIO(result.stdout))


def test_each_row_is_scored_in_order_to_the_last_bit(run, model):
    scores = table_of(run("predict m.json p.csv --keep island,year"))
    assert scores.columns == ["island", "year", "prediction", "p_female", "p_male", "flags"]
    assert scores["island"].equals(pl.read_csv("p.csv")["island"])
    assert np.array_equal(scores["p_female", "p_male"], model.predict_proba("p.csv"))
    assert scores["prediction"].to_list() == model.predict("p.csv").tolist()
    assert scores["flags"][0] is None
    assert scores["flags"][3].startswith("filled value: bill_length_mm")


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet"])
def test_every_format_holds_the_same_table_however_it_is_cut(run, name):
    def read():
        if name.endswith("parquet"):
            return pl.read_parquet(name)
        return pl.read_csv(name, separator="\t" if "tsv" in name else ",")

    expected = table_of(run("predict m.json - --keep island", stdin=Path("p.csv").read_text()))
    assert run(f"predict m.json p.csv --keep island -o {name}").stdout == ""
    assert read().equals(expected)
    assert TableFile(name).write([expected[:0], expected[:5], expected[5:]]) == 344
    assert read().equals(expected)


def test_kept_text_is_as_typed_and_never_a_formula(run):
    typed = ["007", "1.10", "-5", "-1.5e3", "NA", "=1+1", "@SUM(A1)", "-2+3", "+cmd|x"]
    pl.read_csv("p.csv")[:9].with_columns(pl.Series("=id", typed)).write_csv("new.csv")
    lines = run("predict m.json new.csv --keep =id").stdout.splitlines()
    expected = ["'=id", *typed[:5], *(f"'{text}" for text in typed[5:])]
    assert [line.partition(",")[0] for line in lines] == expected
    run("predict m.json new.csv --keep =id -o o.parquet")
    assert pl.read_parquet("o.parquet")["=id"].to_list() == typed


def test_a_new_level_and_a_strange_row_are_flagged(run):
    run("fit p.csv -t species --model lda -o g.json")
    rows = pl.read_csv("p.csv")[:2]
    rows.with_columns(island=pl.Series(["Mars", "Dream"]), year=pl.Series([2007, 1800])).write_csv(
        "new.csv"
    )
    result = run("predict g.json new.csv")
    first, second = table_of(result)["flags"]
    assert "unseen level: island" in first
    assert second == "outside range: year; unlike every class"
    assert result.stderr.count("`Mars`") == 1


def test_options_replace_only_their_own_part_of_a_saved_rule(run, model):
    run("fit p.csv -t sex --cost male=9 --prior male=0.1 -o r.json")
    rules = {
        "": {"costs": {"male": 9}, "priors": {"male": 0.1}},
        "--threshold 0.9": {"threshold": 0.9, "priors": {"male": 0.1}},
        "--prior male=0.7": {"costs": {"male": 9}, "priors": {"male": 0.7}},
        "--cost female=2 --abstain-cost 0.1": {
            "costs": {"female": 2},
            "priors": {"male": 0.1},
            "abstain_cost": 0.1,
        },
    }
    for flags, options in rules.items():
        scores, rule = table_of(run(f"predict r.json p.csv {flags}")), model.decide(**options)
        assert scores["prediction"].to_list() == rule.predict("p.csv").tolist()
        np.testing.assert_allclose(scores["p_male"], rule.predict_proba("p.csv")[:, 1])


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], [0.5, 2.0]])
def test_a_model_of_arrays_scores_a_file_and_spells_its_labels_one_way(run, labels):
    X, y = two_normals()
    save(LogisticRegression().fit(X, np.array(labels)[y * 1]), "a.json")
    pl.DataFrame(X, ["x0", "x1"]).write_csv("a.csv")
    header, *lines = run("predict a.json a.csv").stdout.splitlines()
    assert header == f"prediction,p_{labels[0]},p_{labels[1]},flags"
    assert {line.partition(",")[0] for line in lines} == set(map(str, labels))


def test_a_file_of_no_rows_gives_a_header(run):
    pl.read_csv("p.csv")[:0].write_csv("new.csv")
    assert run("predict m.json new.csv").stdout == "prediction,p_female,p_male,flags\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("m.json p.csv -o p.csv", "also an input"),
        ("m.json p.csv -o m.json", "also an input"),
        ("m.json p.csv -o o.xlsx", ".csv, .tsv or .parquet"),
        ("m.json p.csv --keep yaer -o o.csv", "Did you mean `year`?"),
        ("m.json short.csv -o p.csv", "needs `year`"),
        ("m.json short.csv --keep flags", "has its own `flags`"),
        ("p.csv m.json", "not an oddsmith model file"),
    ],
)
def test_a_mistake_names_its_cause(refused, line, cause):
    pl.read_csv("p.csv").rename({"year": "flags"}).write_csv("short.csv")
    assert cause in refused(f"predict {line}")
