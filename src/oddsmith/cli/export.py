"""`oddsmith export`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

from oddsmith.cli import console
from oddsmith.cli.options import ModelPath, Reading, Rule, check_outputs, flag
from oddsmith.cli.startup import start_with_model
from oddsmith.errors import OutputError, ParameterError

if TYPE_CHECKING:
    from oddsmith.io.data_file import DataFile
    from oddsmith.models.model import Fit, Model

_DIALECT = (
    "duckdb (the default), sqlite, postgres or mysql (also MariaDB); or, untested, tsql, "
    "bigquery, snowflake, redshift, spark or databricks."
)
_VERIFY = "Run the export on this file, and fail unless it agrees with the model."


def export(
    *,
    model_path: ModelPath,
    to: Annotated[Literal["sql", "onnx"], flag("sql|onnx", "The format.")],
    dialect: Annotated[str | None, flag("NAME", _DIALECT)] = None,
    table: Annotated[str | None, flag("NAME", "The table to score. By default, data.")] = None,
    keep: Annotated[
        list[str] | None, flag("COL", "Pass this column through the query. Repeatable.")
    ] = None,
    reasons: Annotated[
        int, flag("N", "Add the N variables that push each row most toward the event.")
    ] = 0,
    verify: Annotated[str | None, flag("DATA", _VERIFY)] = None,
    output: Annotated[
        str | None,
        flag("OUT", "The file. By default, SQL goes to standard output.", "--output", "-o"),
    ] = None,
    rule: Rule,
    reading: Reading,
) -> None:
    """Write a model as a SQL query or an ONNX graph that scores the raw columns.

    \b
    Examples:
      oddsmith export model.json --to sql --dialect postgres --table loans
      oddsmith export model.json --to onnx --verify loans.csv -o model.onnx
    """
    from oddsmith.storage.export.marginal import Coverage
    from oddsmith.storage.output import write_whole

    output = None if output == "-" else output
    if to == "onnx" and (dialect or table or keep or reasons):
        raise ParameterError(
            "--dialect, --table, --keep and --reasons are for SQL. Leave them out."
        )
    if to == "onnx" and output is None:
        raise ParameterError("An ONNX graph is not text. Name a file for it: -o model.onnx")
    if verify is None and reading != Reading():
        raise ParameterError("Options for reading a file need one. Add --verify DATA.")
    check_outputs([output], [model_path] if verify is None else [model_path, verify])
    model = rule.applied(start_with_model(model_path))
    data = None if verify is None else reading.open(verify)
    if to == "onnx":
        content: str | bytes = _onnx(model, data)
    else:
        content = _sql(
            model, "data" if table is None else table, dialect, keep or [], reasons, data
        )
    if (coverage := Coverage.of(model)) and coverage.note and not model.encoding.schema.has_gaps:
        console.note(coverage.note)  # After gaps in training, it has come as a warning.
    if output is None:
        _check_printable(str(content))
        console.print_result(content)
    else:
        write_whole(output, f"{content}\n" if isinstance(content, str) else content)
        console.note(f"Wrote the export to {output}")


def _check_printable(query: str) -> None:
    """An escape in place of a letter would make another query."""
    try:
        query.encode(sys.stdout.encoding)
    except UnicodeEncodeError as error:
        raise OutputError(
            f"The query holds {query[error.start]!a}, which this terminal's encoding, "
            f"{sys.stdout.encoding}, lacks. Write it to a file: -o model.sql"
        ) from None


def _sql(
    model: "Model[Fit]",
    table: str,
    dialect: str | None,
    keep: list[str],
    reasons: int,
    data: "DataFile | None",
) -> str:
    from oddsmith.storage.export.dialects import dialect_named
    from oddsmith.storage.export.sql import model_sql
    from oddsmith.storage.export.verify import verify_sql

    dialect = dialect_named(dialect or "duckdb").name
    query = model_sql(model, table, dialect, list(dict.fromkeys(keep)), reasons)
    if data is not None:
        agreement = verify_sql(model, dialect, data, reasons)
        console.note(str(agreement))
        if agreement.engine.lower() != dialect:
            console.note(f"That ran the same steps in DuckDB's dialect, not the {dialect} text.")
    return query


def _onnx(model: "Model[Fit]", data: "DataFile | None") -> bytes:
    from oddsmith.storage.export.onnx_graph import model_onnx
    from oddsmith.storage.export.verify import verify_onnx

    content: bytes = model_onnx(model).SerializeToString()
    if data is not None:
        console.note(str(verify_onnx(model, content, data)))
    return content
