"""Every format gives the model of the same table as CSV, or a message that names the cause."""

import bz2
import gc
import gzip
import io
import json
import lzma
import re
import sys
import tarfile
import tempfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pyreadstat
import pytest

from oddsmith import DataFile, LogisticRegression, limits
from oddsmith.errors import DataError, MissingExtraError
from oddsmith.io import scratch
from oddsmith.io.files import json_lines
from oddsmith.io.streaming import files

rng = np.random.default_rng(0)
N = 150
ROWS = pd.DataFrame(
    {
        "X": rng.normal(size=N).round(3),
        "SITE": np.repeat(["a b", "c/d", "e"], N // 3),
        "YEAR": np.tile(np.repeat([9, 10], N // 6), 3),
        "Y": rng.integers(2, size=N),
    }
)
ARROW = pa.Table.from_pandas(ROWS)
CSV = ROWS.to_csv(index=False).encode()
JSON = ROWS.to_json(orient="records", lines=True).encode()


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "CHUNK_CELLS", 700)
    monkeypatch.setattr(json_lines, "_PIECE", 2500)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    (path := tmp_path_factory.mktemp("clean") / "rows.csv").write_bytes(CSV)
    model = LogisticRegression().fit(path, "Y")
    return model, model.predict_proba(path)


def assert_clean(X, clean):
    model, (expected, probabilities) = LogisticRegression().fit(X, "Y"), clean
    assert list(model.terms_) == list(expected.terms_)
    assert repr(model.classes_) == repr(expected.classes_)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    np.testing.assert_allclose(expected.predict_proba(X), probabilities, atol=1e-12)


def saved(write):
    with tempfile.TemporaryDirectory() as folder:
        write(path := f"{folder}/file")
        return Path(path).read_bytes()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def arrow_stream(path, table=ARROW):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


def tarred(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("rows.csv"))


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


FORMATS = {
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd in two frames": zstd(CSV[:999]) + zstd(CSV[999:]),
    "zip from macOS": zipped({"d/": "", "d/rows.csv": CSV, "__MACOSX/d/._rows.csv": "\0"}),
    "zip of gzip": zipped({"rows.csv.gz": gzip.compress(CSV)}),
    "zip of Parquet": zipped({"rows": saved(ROWS.to_parquet)}, zipfile.ZIP_LZMA),
    "JSON lines": JSON,
    "JSON lines from Windows": b"\xef\xbb\xbf" + JSON.replace(b"\n", b"\r\n\r\n"),
    "JSON lines in UTF-16": JSON.decode().encode("utf-16"),
    "JSON array": ROWS.to_json(orient="records", indent=1).encode(),
    "Feather": saved(ROWS.to_feather),
    "Arrow from Polars": saved(pl.from_pandas(ROWS).write_ipc),
    "Arrow stream": saved(arrow_stream),
    "Stata 114": saved(lambda path: ROWS.to_stata(path, write_index=False)),
    "Stata 118": saved(lambda path: ROWS.to_stata(path, write_index=False, version=118)),
    "gzip of Stata": gzip.compress(saved(lambda path: pyreadstat.write_dta(ROWS, path))),
    "sav": saved(lambda path: pyreadstat.write_sav(ROWS, path, row_compress=True)),
    "zsav": saved(lambda path: pyreadstat.write_sav(ROWS, path, compress=True)),
    "por": saved(lambda path: pyreadstat.write_por(ROWS, path)),
    "xpt": saved(lambda path: pyreadstat.write_xport(ROWS, path, file_format_version=5)),
}


@pytest.mark.parametrize("stream", [None, True])
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_the_model_of_the_csv_file_under_any_name(kind, stream, clean):
    Path("misnamed.csv").write_bytes(FORMATS[kind])
    assert_clean(DataFile("misnamed.csv", stream=stream), clean)


@pytest.mark.parametrize("kind", ["xz", "JSON lines", "Arrow stream", "Feather", "sav", "por"])
def test_a_file_that_does_not_fit_in_memory_is_streamed_unasked(kind, monkeypatch):
    Path("f").write_bytes(FORMATS[kind])
    assert not DataFile("f").is_streamed
    monkeypatch.setenv("ODDSMITH_MEMORY", "10kB")
    file = DataFile("f")
    assert file.is_streamed
    sizes = [table.n_rows for table in file.tables()]
    assert sum(sizes) == N
    assert len(sizes) > 1 or kind == "xz"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_is_cut_short_is_refused(kind):
    Path("f").write_bytes(FORMATS[kind][: len(FORMATS[kind]) * 3 // 4 | 1])
    with pytest.raises(DataError, match=r"`f` is (a damaged|cut short|not)"):
        LogisticRegression().fit("f", "Y")


def encrypted():
    content = bytearray(zipped({"rows.csv": CSV}))
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


XPT = FORMATS["xpt"]
REFUSED = {
    "holds 2 files: `a.csv` and `b.csv`": zipped({"a.csv": CSV, "b.csv": CSV}),
    "is encrypted": encrypted(),
    "is empty": zipped({}),
    "`f` is empty": bz2.compress(b""),
    "compressed many times": gzip.compress(gzip.compress(gzip.compress(CSV))),
    "damaged bzip2": FORMATS["bz2"][:200] + bytes(50) + FORMATS["bz2"][250:],
    "tar archive": saved(tarred),
    "ARFF": b"% Iris\r\n\r\n@RELATION iris\r\n@attribute x numeric\r\n@data\r\n1\r\n",
    "libsvm": b"+1 1:0.7 3:-1e-3 \n-1 2:1\n",
    "encrypted SPSS": b"\x1c" + bytes(7) + b"ENCRYPTEDSAV\x15",
    r"SAS file \(it is cut short": XPT[:-160],
    "holds 2 data sets": XPT + XPT[240:],
    "Line 151 of `f` is cut short, or is not JSON": JSON + b"{'X': 1}\n",
    "one JSON object": ROWS.to_json().encode(),
    "lists or objects in some rows|one type of value|holds Struct": JSON + b'{"X": {"a": 1}}\n',
    "repeats the column `X`": saved(lambda p: arrow_stream(p, ARROW.rename_columns([*"XXZY"]))),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_named(cause):
    Path("f").write_bytes(REFUSED[cause])
    with pytest.raises(DataError, match=cause):
        LogisticRegression().fit("f", "Y")


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zstd, lambda x: zipped({"a": x})]
)
def test_unpacking_stops_at_the_limit(pack, monkeypatch):
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 1000)
    Path("f").write_bytes(pack(b"x,y\n" + b"1,0\n" * 20_000))
    with pytest.raises(DataError, match="unpacks to more than"):
        LogisticRegression().fit("f", "y")


def test_a_bomb_is_refused_long_before_its_end(monkeypatch):
    monkeypatch.setattr(limits, "MOST_TIGHTLY_PACKED_BYTES", 1 << 20)
    Path("f").write_bytes(bz2.compress(b"0" * (1 << 20)) * 300_000)
    with pytest.raises(DataError, match=r"more than 0\.\d+ GB"):
        LogisticRegression().fit("f", "y")


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [("sav", "pyreadstat", "statistical"), ("Feather", "pyarrow", "arrow")],
)
def test_an_absent_extra_is_named(kind, module, extra, monkeypatch):
    Path("f").write_bytes(FORMATS[kind])
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=re.escape(f".[{extra}]")):
        LogisticRegression().fit("f", "Y")


def test_a_named_copy_is_closed_before_it_is_read_and_removed_after(clean, tmp_path, monkeypatch):
    """As on Windows, which has no nameless files, and cannot reopen an open temporary one."""
    monkeypatch.setattr(scratch, "_OPEN_FILES", tmp_path / "absent")
    monkeypatch.setattr(scratch, "folder", lambda: str(tmp_path))
    Path("f").write_bytes(gzip.compress(CSV))
    assert_clean(file := DataFile("f", stream=True), clean)
    (copy,) = tmp_path.glob("oddsmith-*")
    assert copy not in [link.resolve() for link in Path("/proc/self/fd").glob("*")]
    del file
    gc.collect(1)
    assert not copy.exists()


@pytest.mark.parametrize("last", [{"a": 0.5}, {"a": "x"}, {"b": 2}, {"c": 3}, {"a": 1, "c": 3}])
def test_no_late_json_value_is_lost(last):
    Path("f").write_text('{"a": 1, "b": null}\n' * 50 + json.dumps(last))
    table = DataFile("f").table
    assert {name: table.typed(name)[-1] for name in last} == last


@pytest.mark.parametrize("stream", [None, True])
def test_a_marker_among_json_numbers_is_a_gap(stream):
    ages = [("NA", "")[n % 2] if n % 9 == 0 or n > 80 else n for n in range(200)]
    rows = [{"âge": age, "code": "NA" if n % 7 else "01"} for n, age in enumerate(ages)]
    Path("f").write_text("".join(json.dumps(row) + "\n" for row in rows))
    tables = list(DataFile("f", stream=stream).tables())
    found = pl.concat(table.typed("âge") for table in tables).to_list()
    assert found == [age if isinstance(age, int) else None for age in ages]
    assert tables[0].typed("code")[0] == "01"


@pytest.mark.parametrize("stream", [None, True])
def test_json_keys_and_types_may_change_late(stream):
    rows = [{"a": 1, "b": float("nan"), "t": 'x": NaN'}] * 200 + [{"c": True, "b": "z", "a": 0.5}]
    Path("f").write_text("".join(json.dumps(row) + "\n" for row in rows))
    tables = list(DataFile("f", stream=stream).tables())
    frame = pl.concat(pl.DataFrame([t.typed(name) for name in t.names]) for t in tables)
    assert frame.rows()[199:] == [(1.0, None, 'x": NaN', None), (0.5, "z", None, True)]


@pytest.mark.parametrize("stream", [None, True])
@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
@pytest.mark.filterwarnings("ignore:Used the dates")
@pytest.mark.parametrize("odd", ["+05:30", "-0330", "decimal"])
def test_types_that_polars_lacks_are_read(odd, write, stream, capfd):
    plain = ARROW.append_column("AT", pa.array(rng.integers(10**12, size=N), pa.timestamp("ms")))
    if odd != "decimal":
        table = plain.set_column(4, "AT", plain["AT"].cast(pa.timestamp("ms", odd)))
    else:
        exact = pa.array([Decimal(str(x)) for x in ROWS.X], pa.decimal256(50, 3))
        table = plain.set_column(0, "X", exact)
    write(table, "f")
    expected = LogisticRegression().fit(plain, "Y").predict_proba(plain)
    model = LogisticRegression().fit(DataFile("f", stream=stream), "Y")
    np.testing.assert_allclose(model.predict_proba(table), expected, atol=1e-7)
    if odd != "decimal" or not pl.__version__.startswith("1."):
        assert not capfd.readouterr().err


@pytest.mark.parametrize("stream", [None, True])
def test_arrow_keeps_a_declared_order(stream):
    ROWS.assign(SITE=pd.Categorical(ROWS.SITE, ["e", "a b", "c/d"], ordered=True)).to_feather("f")
    model = LogisticRegression().fit(DataFile("f", stream=stream), "Y")
    assert list(model.terms_) == ["X", "SITE[a b]", "SITE[c/d]", "YEAR"]


def spark_folder():
    ROWS.to_parquet("t", partition_cols=["SITE", "YEAR"], index=False)
    Path("t/_temporary").mkdir()
    for name in ("_SUCCESS", "._SUCCESS.crc", "_temporary/part.parquet", "SITE=e/_committed_1"):
        Path("t", name).write_text("no data")


@pytest.mark.parametrize("path", ["t", "./t/", "t/*", "t/**", "t/**/*.parquet", "t/SITE=*/*/*"])
def test_a_partitioned_folder_is_the_whole_table(path, clean):
    spark_folder()
    assert_clean(DataFile(path, stream=path == "./t/"), clean)


def test_one_partition_keeps_the_keys_above_it(clean):
    spark_folder()
    for path in ("t/SITE=e", "t/SITE=e/*/*.parquet"):
        np.testing.assert_allclose(clean[0].predict_proba(path), clean[1][100:])


def test_keys_that_the_files_hold_too_and_keys_of_text_parts(clean):
    pl.from_pandas(ROWS).write_parquet("t", partition_by=["SITE", "YEAR"])
    assert_clean("t", clean)
    for (site, year), part in ROWS.groupby(["SITE", "YEAR"]):
        (folder := Path("c", f"SITE={site.replace('/', '%2F')}", f"YEAR={year}")).mkdir(
            parents=True
        )
        part[["X", "Y"]].to_csv(folder / "part.csv.gz", index=False)
    assert_clean("c", clean)


def test_keys_have_one_type_in_all_parts():
    for folder in ("zip=01/n=1.5/ok=true", "zip=2/n=__HIVE_DEFAULT_PARTITION__/ok=false"):
        Path("t", folder).mkdir(parents=True)
        ROWS[:1].to_parquet(f"t/{folder}/0.parquet")
    table = DataFile("t").table
    found = [table.typed(name).to_list() for name in ("zip", "n", "ok")]
    assert found == [["01", "2"], [1.5, None], [True, False]]


def test_folders_whose_files_are_no_one_table_are_refused():
    spark_folder()
    Path("t/_delta_log").mkdir()
    Path("train.csv").write_bytes(CSV)
    for path, cause in {"t": "Delta Lake", "t/**/*.parquet": "Delta", ".": "is a folder"}.items():
        with pytest.raises(DataError, match=cause):
            LogisticRegression().fit(path, "Y")
