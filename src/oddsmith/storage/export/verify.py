"""Running an export on a table, and holding its answers against the model's."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith.design.clean import as_numbers, clean_column
from oddsmith.design.columns import Number
from oddsmith.design.scoring import matched_table
from oddsmith.errors import DataError, ExportError, counted, require
from oddsmith.explain.contributions import Explainer
from oddsmith.explain.reasons import reasons
from oddsmith.forks import require_polars
from oddsmith.io.columns import as_words
from oddsmith.io.inputs import Inputs
from oddsmith.io.notation import parse_numbers
from oddsmith.io.sources import as_file, whole_table
from oddsmith.io.spelling import truth_of
from oddsmith.io.table import Table
from oddsmith.models.model import Fit, Model, amounts_of
from oddsmith.storage.export.dialects import DIALECTS
from oddsmith.storage.export.marginal import Coverage
from oddsmith.storage.export.onnx_graph import ONNX, input_names
from oddsmith.storage.export.rounding import allowances
from oddsmith.storage.export.scoring_graph import scoring_graph
from oddsmith.storage.export.sql import SQL, model_sql
from oddsmith.storage.export.steps import Level, NumberInput, ScoringGraph
from oddsmith.typedefs import Data, Floats, Label

TOLERANCE = 1e-9

Feed: TypeAlias = Mapping[NumberInput | Level, NDArray[Any]]  # Floats, or objects for text.
Answers: TypeAlias = tuple[
    Sequence[Label], Floats, Sequence[Sequence[Any]]
]  # The last are reasons.


@dataclass(frozen=True)
class Agreement:
    engine: str
    n_rows: int
    largest_difference: float
    n_unscored: int = 0  # Further rows, whose gaps the export does not cover.

    def __str__(self) -> str:
        text = (
            f"Verified on {counted(self.n_rows, 'row')} in {self.engine}: the same predictions, "
            f"and probabilities within {self.largest_difference:.1e}."
        )
        if self.n_unscored:
            others = counted(self.n_unscored, "other row has", "other rows have")
            text += f" {others} gaps that the export does not cover, and no score."
        return text


def verify_sql(model: Model[Fit], dialect: str, data: Data, top: int = 0) -> Agreement:
    """Run the query in SQLite if it is for that, and else DuckDB's form of it in DuckDB."""
    engine, run = ("SQLite", _in_sqlite) if dialect == "sqlite" else ("DuckDB", _in_duckdb)
    query = model_sql(model, "data", engine.lower(), reasons=top)
    end = 1 + len(model.classes)

    def answers(columns: Feed) -> Answers:
        rows = run(query, columns)
        probabilities = np.array([row[1:end] for row in rows], np.float64)
        return [row[0] for row in rows], probabilities, [row[end:] for row in rows]

    return _verified(model, scoring_graph(model, SQL), data, engine, answers, top)


def verify_onnx(model: Model[Fit], content: bytes, data: Data) -> Agreement:
    runtime, scoring = require("onnxruntime", "export"), scoring_graph(model, ONNX)

    def run(columns: Feed) -> Answers:
        feed = {name: columns[step] for step, name in input_names(scoring).items()}
        if width := len(scoring.matrix):
            feed["X"] = np.column_stack(list(columns.values())[:width])
        session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
        predictions, probabilities = session.run(None, feed)
        return predictions.tolist(), probabilities, ()

    return _verified(model, scoring, data, "ONNX Runtime", run)


def _verified(
    model: Model[Fit],
    scoring: ScoringGraph,
    data: Data,
    engine: str,
    run: Callable[[Feed], Answers],
    top: int = 0,
) -> Agreement:
    require_polars("Verifying an export")
    schema = model.encoding.schema
    offset = scoring.inputs[-1].name if model.fit.has_offset else None
    inputs = Inputs(whole_table(as_file(data, schema.file_style)), offset=offset)
    table, rows = matched_table(schema, inputs), model.rows(model.with_costs(inputs))
    expected = model.probabilities(rows)
    if not table.n_rows:
        raise DataError("The data has no rows, so it can verify nothing. Give a file with some.")
    actions = model.actions(expected, amounts_of(rows))
    labels = np.array(scoring.labels, object).take(actions).tolist()
    if schema.width or offset or (model.decision and model.decision.columns):
        feed = {step: _column(step, schema.named.get(step.name), table) for step in scoring.inputs}
    else:  # The intercept alone reads no column.
        feed = dict.fromkeys(scoring.inputs or [NumberInput("rows")], np.zeros(table.n_rows))
    predictions, probabilities, given = run(feed)
    differences = np.abs(probabilities - expected).max(axis=1)
    covered = np.ones(len(labels), bool)
    if coverage := Coverage.of(model):
        covered = np.concatenate(list(rows.map(coverage.covers)))
        differences[~covered & np.isnan(probabilities).all(axis=1)] = 0
    differs = ~(differences <= TOLERANCE)
    if differs.any():
        differs = ~(differences <= TOLERANCE + allowances(model, rows, expected))
    pairs = zip(labels, predictions, strict=True)
    unlike = covered & [ours is not None and ours != theirs for ours, theirs in pairs]
    if model.decision is None:  # Rounding may break an exact tie, as of equal priors, either way.
        for row in np.flatnonzero(unlike).tolist():
            tied = np.flatnonzero(expected[row] >= expected[row].max() - 1e-14)
            unlike[row] = predictions[row] not in [scoring.labels[at] for at in tied.tolist()]
    differs |= unlike
    if differs.any():
        row = int(differs.argmax())
        raise ExportError(
            f"In {engine}, the export disagrees with the model on "
            f"{counted(int(differs.sum()), 'row')}. At {table.place(row)} it predicts "
            f"`{predictions[row]}` and the model `{labels[row]}`, with probabilities that "
            f"differ by {differences[row]:.1e}. Check that row's values."
        )
    own = reasons(Explainer.of(model), rows, top).rows() if top else []
    if other := [at for at, why in enumerate(own) if covered[at] and why != given[at]]:
        raise ExportError(
            f"In {engine}, the export gives other reasons than the model on "
            f"{counted(len(other), 'row')}, first at {table.place(other[0])}. Check its values."
        )
    return Agreement(engine, int(covered.sum()), float(differences.max()), int((~covered).sum()))


def _column(step: NumberInput | Level, feature: object, table: Table) -> NDArray[Any]:
    """A column as a database would hold it: parsed, but with its own spellings and nulls."""
    if isinstance(feature, Number):
        cleaned = clean_column(table, feature)
        return np.where(
            False if cleaned.missing is None else cleaned.missing,
            np.nan,
            cleaned.values.astype(float),
        )
    if isinstance(step, NumberInput):
        return as_numbers(table.column(step.name), table, step.name).values.astype(float)
    words = as_words(table.column(step.name, as_text=True))
    if step.is_text:
        return words.by_row(words.spellings.to_list(), "", object)
    values = parse_numbers(words.spellings, table.notation.decimal)
    if step.category.source == "boolean":
        truths = np.array([truth_of(text) for text in words.spellings], float)
        values = np.where(np.isnan(truths), values, truths)
    return words.by_row(np.where(np.isnan(values), np.inf, values), np.nan, np.float64)


def _cells(step: NumberInput | Level, values: NDArray[Any]) -> NDArray[Any]:
    """The column with None for its missing values, and dates as text."""
    if values.dtype == object:
        return values
    cells = values.astype(object)
    if isinstance(step, NumberInput) and step.source == "date":
        moments = np.round(values * 864e8).astype("datetime64[us]")
        cells = np.datetime_as_string(moments).astype(object)
    cells[np.isnan(values)] = None
    return cells


def _in_sqlite(query: str, columns: Feed) -> list[Any]:
    import sqlite3

    names = ", ".join(DIALECTS["sqlite"].quoted(step.name) for step in columns)
    cells = zip(*(_cells(step, values) for step, values in columns.items()), strict=True)
    marks = ", ".join("?" * len(columns))
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE data ({names})")
            database.executemany(f"INSERT INTO data VALUES ({marks})", cells)
            return database.execute(query).fetchall()
    except sqlite3.Error as error:
        raise ExportError(
            f"SQLite {sqlite3.sqlite_version} cannot run the query: {error}."
        ) from error


def _in_duckdb(query: str, columns: Feed) -> list[Any]:
    import polars as pl

    duckdb, frame = require("duckdb", "export"), {}
    for step, values in columns.items():
        series = (
            pl.Series(values.tolist(), dtype=pl.String)
            if values.dtype == object
            else pl.Series(values).fill_nan(None)
        )
        if isinstance(step, NumberInput) and step.source == "date":
            series = (series * 864e8).round().cast(pl.Int64).cast(pl.Datetime("us"))
        frame[step.name] = series
    try:
        with duckdb.connect() as database:
            database.register("data", _Stream(pl.DataFrame(frame).__arrow_c_stream__))
            return list(database.execute(query).fetchall())
    except duckdb.Error as error:
        raise ExportError(f"DuckDB cannot run the query: {error}") from error


class _Stream:
    """A frame as a bare Arrow stream, which DuckDB reads without PyArrow."""

    def __init__(self, stream: object) -> None:
        self.__arrow_c_stream__ = stream
