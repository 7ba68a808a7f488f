import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from oddsmith.cli.app import app

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test runs in a folder that holds only p.csv, the penguins."""
    shutil.copy(PENGUINS, tmp_path / "p.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run():
    def command(line, status=0, stdin=None):
        result = CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return command


@pytest.fixture
def refused(run, folder):
    """Run a mistake, check that it leaves no trace, and give the message."""

    def command(line):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        result = run(line, 2)
        assert result.stdout == ""
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
        return result.stderr

    return command
