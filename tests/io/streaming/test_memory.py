"""The choice to stream, and the command on streamed files."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from parted import loans
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from oddsmith import DataFile
from oddsmith.cli.app import app
from oddsmith.errors import ParameterError
from oddsmith.notices import showing_progress

LOANS = loans()


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.write_csv("a.csv")


def command(line):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("path", ["a.csv", "a.csv.gz", "a.parquet"])
def test_the_size_in_memory_decides(monkeypatch, path):
    Path("a.csv.gz").write_bytes(gzip.compress(LOANS.write_csv().encode()))
    LOANS.write_parquet("a.parquet")
    for allowed, streamed in (("100 kB", True), ("0.5MiB", False)):
        monkeypatch.setenv("ODDSMITH_MEMORY", allowed)
        assert DataFile(path).is_streamed == streamed
    monkeypatch.setenv("ODDSMITH_MEMORY", "plenty")
    with pytest.raises(ParameterError, match="ODDSMITH_MEMORY must be a size"):
        DataFile(path).tables()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce it.")
def test_an_rlimit_caps_the_memory():
    code = (
        "import resource; from oddsmith.io import memory;"
        "resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30));"
        "print(memory.allowed_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 1 << 29


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce it.")
def test_the_command_fits_in_a_gigabyte_of_address_space():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30));"
        "from oddsmith.cli import main; main()"
    )
    two_cores = os.environ | {"POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "2"}
    line = [sys.executable, "-c", code, "fit", "a.csv", "-t", "status", "--stream"]
    assert b"income" in subprocess.check_output(line, env=two_cores, timeout=120)


def test_the_command_gives_the_same_streamed():
    LOANS.with_columns(pl.col("region").replace("east", "south")).write_csv("new.csv")
    runs = {}
    for way in ("--stream", "--no-stream"):
        fit = command(f"fit a.csv -t status --exclude count --cluster branch -o m.json {way}")
        scores = command(f"predict m.json new.csv --keep branch -o scores.parquet {way}")
        judged = json.loads(command(f"evaluate m.json a.csv --json {way}").stdout)["metrics"]
        runs[way] = fit.output, scores.output, judged, pl.read_parquet("scores.parquet")
    ours, theirs = runs.values()
    assert ours[:2] == theirs[:2]
    assert ours[1].count("unseen level") == 1
    assert ours[2] == pytest.approx(theirs[2], abs=1e-7)
    assert_frame_equal(ours[3], theirs[3])


def test_a_long_pipe_is_streamed(monkeypatch):
    monkeypatch.setenv("ODDSMITH_MEMORY", "10kB")
    piped = CliRunner().invoke(app, ["fit", "-", "-t", "status"], input=LOANS.write_csv())
    assert piped.stdout == command("fit a.csv -t status --no-stream").stdout


def test_progress_names_each_pass():
    from oddsmith import GaussianDiscriminantAnalysis

    LOANS.drop_nulls().write_csv("a.csv")
    with showing_progress((said := []).append):
        GaussianDiscriminantAnalysis().fit(DataFile("a.csv", stream=True), "status")
    assert {"Scanning", "Profiling", "Encoding", "Pass"} <= {line.split()[0] for line in said}


def test_more_gzipped_parts_than_the_limit_on_open_files():
    resource = pytest.importorskip("resource")
    for number, part in enumerate(LOANS.iter_slices(5)):
        Path(f"part{number}.gz").write_bytes(gzip.compress(part.write_csv().encode()))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        assert sum(t.n_rows for t in DataFile("part*.gz", stream=True).tables()) == len(LOANS)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce it.")
def test_parquet_that_is_larger_than_the_address_space_allowed():
    LOANS.write_parquet("a b.parquet")
    with Path("a b.parquet").open("r+b") as file:
        content = file.read()
        footer = content[-8 - int.from_bytes(content[-8:-4], "little") :]
        file.seek(64 << 30)  # A hole, which takes no disk.
        file.write(footer)
    code = (
        "import resource, oddsmith; resource.setrlimit(resource.RLIMIT_AS, (32 << 30, 32 << 30));"
        "print(sum(table.n_rows for table in oddsmith.DataFile('a b.parquet').tables()))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == len(LOANS)
