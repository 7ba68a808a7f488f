"""What goes wrong while streaming is named, and leaves nothing behind."""

import gc
import gzip
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from parted import heard, loans

from oddsmith import DataFile, LogisticRegression
from oddsmith.errors import DataError
from oddsmith.io.files import delimited
from oddsmith.io.streaming import cutting
from oddsmith.io.streaming.passes import DiskStore

LOANS = loans().drop_nulls()


def fit(path):
    return heard(LogisticRegression().fit, DataFile(path, stream=True), "status")[0]


def during_passes(monkeypatch, action):
    begin = DiskStore._begin
    monkeypatch.setattr(DiskStore, "_begin", lambda store: (action(), begin(store))[1])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2,3", "Line {} of .* has 3 fields"),
        ("1,2,east,3,4,good,7", "Line {} of .* has 7 fields"),
        ("note", "Line {} of .* has 1 fields"),
        ("oops,30,east,3,1,good", "`income` holds numbers, but line {} of .* has `oops`"),
        ("inf,30,east,3,1,good", "`income` holds inf at line {} of"),
        ('1,30,"east"ern",3,1,good', "line {} of .* has a quote"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_late_fault_has_its_true_line(tmp_path, line, cause, ending):
    rows = LOANS.with_columns(region="two\nlines " + pl.col("region"))
    before = "Title\n\n" + rows[:900].write_csv()
    text = before + line + "\n" + rows[900:].write_csv(include_header=False)
    (tmp_path / "a.csv").write_text(text, newline=ending)
    with pytest.raises(DataError, match=cause.format(f"{before.count(chr(10)) + 1:,}")):
        fit(tmp_path / "a.csv")


def test_a_row_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cutting, "_LONGEST_RECORD", 10_000)
    rows = LOANS.write_csv(include_header=False)
    (tmp_path / "a.csv").write_text(LOANS[:300].write_csv() + '1,2,"east\n' + rows)
    with pytest.raises(DataError, match=r"line 302 of .* quote that is not closed"):
        fit(tmp_path / "a.csv")


def test_text_is_parsed_once(tmp_path, monkeypatch):
    LOANS.write_csv(tmp_path / "a.csv")
    parsed, read = [], delimited.Body.read

    def counting(body, *arguments, **options):
        parsed.append(len(body.content))
        return read(body, *arguments, **options)

    monkeypatch.setattr(delimited.Body, "read", counting)
    fit(tmp_path / "a.csv")
    assert sum(parsed) == len(LOANS.write_csv(include_header=False))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_between_passes(tmp_path, monkeypatch, kind):
    def write(rows, number):
        getattr(rows, f"write_{kind}")(tmp_path / f"part{number}.{kind}")

    write(LOANS, 1)
    write(LOANS, 2)
    during_passes(monkeypatch, lambda: write(LOANS[:10], 2))
    with pytest.raises(DataError, match=rf"part2.{kind}` changed while it was being read"):
        fit(tmp_path / f"*.{kind}")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_before_a_chunk_is_read(tmp_path, kind):
    getattr(LOANS, f"write_{kind}")(path := tmp_path / "loans")
    tables = DataFile(path, stream=True).tables()
    next(tables)
    path.write_bytes(b"")
    with pytest.raises(DataError, match="loans` changed"):
        next(tables)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("other", "kind", "cause"),
    [
        (LOANS.rename({"age": "years"}), "csv", "b.csv` has other.*lacks `age` and has `years`"),
        (LOANS.with_columns(id=1), "parquet", "b.parquet` has other columns.*has `id`"),
        (LOANS.cast({"age": pl.String}), "parquet", "`age` holds text in .*b.parquet`, but numb"),
    ],
)
def test_a_part_with_other_columns(tmp_path, other, kind, cause, stream):
    getattr(LOANS, f"write_{kind}")(tmp_path / f"a.{kind}")
    getattr(other, f"write_{kind}")(tmp_path / f"b.{kind}")
    with pytest.raises(DataError, match=cause):
        LogisticRegression().fit(DataFile(tmp_path / "*", stream=stream), "status")


def test_no_rows_and_no_files(tmp_path):
    with pytest.raises(DataError, match=r"no file .*\*.csv"):
        fit(tmp_path / "*.csv")
    LOANS[:0].write_csv(tmp_path / "a[1].csv")
    with pytest.raises(DataError, match="no rows"):
        fit(tmp_path / "a[1].csv")


@pytest.mark.skipif(sys.platform != "linux", reason="It lists the process's open files.")
@pytest.mark.parametrize("ending", [None, DataError, KeyboardInterrupt])
def test_temporary_files_are_gone_afterwards(tmp_path, monkeypatch, ending):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(LOANS.write_csv().encode()))
    seen = []

    def held():
        targets = []
        for link in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):  # Closed since it was listed.
                targets.append(str(link.readlink()))
        return [target for target in targets if str(folder) in target]

    def look():
        seen.append(held())
        assert not any(folder.iterdir())
        if ending:
            raise ending

    during_passes(monkeypatch, look)
    with suppress(DataError, KeyboardInterrupt):
        fit(tmp_path / "a.csv.gz")
    for _ in range(100):  # A pool's thread may not yet have let go of its last task.
        gc.collect()
        if not held():
            break
        time.sleep(0.05)
    assert seen[0]
    assert not held()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_a_full_disk(tmp_path, monkeypatch):
    LOANS.write_csv(tmp_path / "a.csv")
    full = partial(Path("/dev/full").open, "r+b")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: full())
    with pytest.raises(DataError, match=f"{os.strerror(28)}.*TMPDIR"):
        fit(tmp_path / "a.csv")


def test_a_stray_label_is_judged_on_all_parts(tmp_path):
    def write(name, labels):
        lines = (f"{at % 7},{label}\n" for at, label in enumerate(labels))
        (tmp_path / name).write_text("x,status\n" + "".join(lines))

    write("part0.csv", "01" * 20)
    write("part1.csv", "01x")
    with pytest.raises(DataError, match=r"holds numbers, but line 4 of `.*part1.csv` has `x`"):
        fit(tmp_path / "part*.csv")
    write("part0.csv", "01" * 20 + "x")
    write("part1.csv", "01x" * 10)
    assert fit(tmp_path / "part*.csv").classes_.tolist() == ["0", "1", "x"]
