import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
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


UNPACK = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.CompressedInputStream(pa.BufferReader(data), "zstd").read(),
    ".zip": lambda data: zipfile.ZipFile(io.BytesIO(data)).read("o.csv"),
}
READ = {
    "csv": pl.read_csv,
    "tsv": lambda data: pl.read_csv(data, separator="\t"),
    "jsonl": pl.read_ndjson,
    "parquet": pl.read_parquet,
    "feather": lambda data: pl.from_arrow(pa.ipc.open_file(data).read_all()),
}


@pytest.mark.parametrize(
    "name", [*(f"o.{kind}" for kind in READ), *(f"o.csv{end}" for end in UNPACK), "o.jsonl.gz"]
)
def test_every_format_holds_the_same_table_however_it_is_cut(run, name):
    def read():
        data = UNPACK.get(Path(name).suffix, bytes)(Path(name).read_bytes())
        return READ[name.split(".")[1]](data)

    expected = table_of(run("predict m.json - --keep island", stdin=Path("p.csv").read_text()))
    assert run(f"predict m.json p.csv --keep island -o {name}").stdout == ""
    assert read().equals(expected)
    assert TableFile(name).write([expected[:0], expected[:5], expected[5:]]) == 344
    assert read().equals(expected)


@pytest.mark.parametrize("name", ["o.dta", "o.xlsx", "o.csv.lz4", "o.parquet.gz", "o.tar.gz"])
def test_a_format_that_cannot_be_written_is_refused(refused, name):
    assert "Cannot write a table as ." in refused(f"predict m.json p.csv -o {name}")


def test_a_part_of_the_input_folder_is_not_overwritten(run):
    pl.read_csv("p.csv").write_parquet("t", partition_by="island")
    part = next(Path("t").rglob("*.parquet"))
    assert "also an input" in run(f"predict m.json t -o {part}", 2).stderr


def test_labelled_files_serve_every_command(run):
    folder = Path(__file__).parents[1] / "fixtures" / "statistical"
    assert "arm[high]" in run(f"fit {folder}/haven.sav -t ill -o s.json").stdout
    expected = run(f"predict s.json {folder}/plain.csv --keep arm").stdout
    assert run(f"predict s.json {folder}/haven.dta --keep arm --stream").stdout == expected
    run(f"evaluate s.json {folder}/haven.xpt --catalog {folder}/formats.sas7bcat")
    run(f"monitor s.json {folder}/haven.sas7bdat")
    assert "arm[" not in run(f"fit {folder}/haven.sav -t ill --no-value-labels").stdout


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
        ("m.json p.csv -o o.xlsx", ".csv, .tsv or .jsonl"),
        ("m.json p.csv --keep yaer -o o.csv", "Did you mean `year`?"),
        ("m.json short.csv -o p.csv", "needs `year`"),
        ("m.json short.csv --keep flags", "has its own `flags`"),
        ("p.csv m.json", "not an oddsmith model file"),
    ],
)
def test_a_mistake_names_its_cause(refused, line, cause):
    pl.read_csv("p.csv").rename({"year": "flags"}).write_csv("short.csv")
    assert cause in refused(f"predict {line}")
