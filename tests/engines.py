"""Running exports on Polars frames, in each engine that they are tested in."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pymysql
import pytest

from oddsmith import to_onnx, to_sql

_POSTGRES_TYPES = {
    pl.String: "text",
    pl.Float64: "double precision",
    pl.Float32: "real",
    pl.Int64: "bigint",
    pl.Int32: "integer",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime: "timestamp",
}
_MARIADB_TYPES = _POSTGRES_TYPES | {pl.Float32: "float", pl.Datetime: "datetime(6)"}


def _lacking(program, package):
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    stop(f"No {program} server is installed. On Debian: apt-get install {package}")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def postgres_server():
    """A connection to a throw-away server on loopback."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if found[0] is None:
        _lacking("PostgreSQL", "postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [
                Path(found[0]).resolve().parent / program,
                "-D",
                f"{folder}/data",
                *arguments,
            ]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        if user:
            shutil.chown(folder, user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # The C locale's lower() knows only ASCII, which is the harder case.
        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            address = f"host=127.0.0.1 port={port} user=tester dbname=postgres"
            with psycopg.connect(address) as connection:
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@contextmanager
def mariadb_server():
    """A connection to a throw-away server with no accounts, on a socket in a private folder."""
    if not (program := shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")):
        _lacking("MariaDB", "mariadb-server-core")
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "server.log")).touch()
        options = [
            "--no-defaults",
            f"--datadir={folder}",
            f"--tmpdir={folder}",
            f"--socket={folder}/socket",
            f"--log-error={log}",
            "--skip-networking",
            "--skip-grant-tables",
            "--skip-innodb",
            "--default-storage-engine=MyISAM",
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]
        with subprocess.Popen([program, *options], stderr=subprocess.DEVNULL) as server:
            try:
                while "ready for connections" not in log.read_text():
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.05)
                with pymysql.connect(unix_socket=f"{folder}/socket", user="tester") as connection:
                    connection.query("CREATE DATABASE scoring CHARACTER SET utf8mb4")
                    connection.select_db("scoring")
                    yield connection
            finally:
                server.kill()


class Database:
    def score(self, model, frame, table="new"):
        """The predictions, and rows × classes probabilities."""
        query = to_sql(model, table=table, dialect=self.dialect, keep="row")
        names, rows = self.run(
            f"{query} ORDER BY 1", frame.with_columns(row=pl.int_range(pl.len())), table
        )
        assert names == ["row", "prediction", *(f"p_{label}" for label in model.classes_)]
        assert all(p is None or type(p) is float for row in rows for p in row[2:])
        return [row[1] for row in rows], np.array([row[2:] for row in rows], float)


def _fetched(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


class DuckDB(Database):
    dialect = "duckdb"

    def run(self, query, frame, table):
        with duckdb.connect() as database:
            database.register("given", frame.to_arrow())
            database.execute(f"CREATE TABLE {quoted(table)} AS FROM given")
            return _fetched(database.execute(query))


class SQLite(Database):
    dialect = "sqlite"

    def run(self, query, frame, table):
        frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(
                f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, frame.columns))})"
            )
            marks = ", ".join("?" * frame.width)
            database.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", frame.rows())
            return _fetched(database.execute(query))


class PostgreSQL(Database):
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection

    def run(self, query, frame, table):
        columns = (f"{quoted(n)} {_POSTGRES_TYPES[t.base_type()]}" for n, t in frame.schema.items())
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
            with cursor.copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
            return _fetched(cursor.execute(query))


class MariaDB(Database):
    dialect = "mysql"

    def __init__(self, connection):
        self.connection = connection

    def run(self, query, frame, table):
        """It holds no NaN or infinity, so a load makes them NULL."""
        table, *names = (f"`{name.replace('`', '``')}`" for name in (table, *frame.columns))
        types = (_MARIADB_TYPES[dtype.base_type()] for dtype in frame.dtypes)
        columns = ", ".join(map(" ".join, zip(names, types, strict=True)))
        floats = pl.selectors.float()
        rows = frame.with_columns(pl.when(floats.is_finite()).then(floats)).rows()
        with self.connection.cursor() as cursor:
            cursor.execute(f"DROP TABLE IF EXISTS {table}")
            cursor.execute(f"CREATE TABLE {table} ({columns})")
            marks = ", ".join(["%s"] * frame.width)
            cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            cursor.execute(query)
            return _fetched(cursor)


class Onnx:
    dialect = None

    def score(self, model, frame, **_):
        graph = to_onnx(model)
        onnx.checker.check_model(graph, full_check=True)
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        feed = {given.name: _tensor(given, frame) for given in session.get_inputs()}
        predictions, probabilities = session.run(["prediction", "probabilities"], feed)
        assert probabilities.dtype == np.float64
        return predictions.tolist(), probabilities


def _tensor(given, frame):
    if len(given.shape) == 2:
        return frame.select(pl.col("^x[0-9]+$")).to_numpy().astype(float)
    column = frame[given.name if given.name in frame else given.name[:-1]]
    if given.type == "tensor(string)":
        return column.cast(pl.String).fill_null("").to_numpy()
    if column.dtype == pl.String:
        column = column.str.strip_chars()
    if column.dtype.is_temporal():
        column = column.dt.epoch("us") / 864e8
    return column.cast(pl.Float64, strict=False).to_numpy()
