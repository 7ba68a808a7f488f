"""`oddsmith scorecard`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, cast

from oddsmith.cli import console
from oddsmith.cli.options import ModelPath, Reading, check_outputs, column_names, flag
from oddsmith.cli.startup import start_with_model
from oddsmith.errors import DataError, ParameterError, counted

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.io.table import Table
    from oddsmith.present.scorecard import Scorecard

_OUTPUT = "A file for the table or the scores, as for predict, or one for the SQL."


def scorecard(
    *,
    model_path: ModelPath,
    points: Annotated[float, flag("N", "The score at --odds.")] = 600,
    odds: Annotated[float, flag("N", "The odds against the event, to 1, at --points.")] = 50,
    pdo: Annotated[float, flag("N", "The points that double the odds.")] = 20,
    decimals: Annotated[int, flag("N", "The decimals to which points are rounded.")] = 0,
    score: Annotated[str | None, flag("DATA", "Give the score of each row of this file.")] = None,
    dialect: Annotated[str | None, flag("NAME", "Give the score as SQL in this dialect.")] = None,
    table: Annotated[str | None, flag("NAME", "The table that the SQL scores: data.")] = None,
    keep: Annotated[
        list[str] | None, flag("COL", "Put this column beside the score. Repeatable.")
    ] = None,
    output: Annotated[str | None, flag("OUT", _OUTPUT, "--output", "-o")] = None,
    reading: Reading,
) -> None:
    """Print a model as a points scorecard, score a file with it, or write it as SQL.

    \b
    Examples:
      oddsmith scorecard model.json --points 600 --odds 50 --pdo 20
      oddsmith scorecard model.json --score new_loans.csv --keep id -o points.csv
      oddsmith scorecard model.json --dialect postgres --table loans
    """
    from oddsmith.explain.contributions import Explainer
    from oddsmith.explain.points import PointScale
    from oddsmith.io.sources import as_file
    from oddsmith.io.warning_log import warning_once
    from oddsmith.kernels.threads import thread_count
    from oddsmith.present.scorecard import Scorecard
    from oddsmith.storage.output import write_whole
    from oddsmith.storage.table_file import TableFile, print_table

    output, is_sql = None if output == "-" else output, bool(dialect or table)
    if is_sql and score is not None:
        raise ParameterError("--score scores a file, and --dialect writes SQL. Give one of them.")
    if score is None and (reading != Reading() or (keep and not is_sql)):
        raise ParameterError("--keep and options for reading need a file. Add --score DATA.")
    check_outputs([output], [model_path] if score is None else [model_path, score])
    file = None if output is None or is_sql else TableFile(output)
    model = start_with_model(model_path)
    scale = PointScale(Explainer.of(model), points, odds, pdo, decimals)
    card = Scorecard(scale, thread_count())
    if is_sql:
        query = card.to_sql(table=table or "data", dialect=dialect or "duckdb", keep=keep or [])
        if output is None:
            console.print_result(query)
        else:
            write_whole(output, f"{query}\n")
            console.note(f"Wrote the query to {output}")
    elif score is None and file is None:
        console.print_result(card)
    else:
        if score is None:
            blocks = iter([card.table])
        else:
            source = as_file(reading.open(score), model.encoding.schema.file_style)
            scored = partial(_scored, card, column_names(keep, source))
            blocks = warning_once(scored, source.tables())
        if file is None:
            print_table(console.between_progress(blocks))
        else:
            console.note(f"Wrote {counted(file.write(blocks), 'row')} to {output}")


def _scored(card: "Scorecard", keep: tuple[str, ...], table: "Table") -> "pl.DataFrame":
    import polars as pl

    kept = {series.name: series for series in map(table.typed, keep)}
    if "score" in kept:
        raise DataError("The output has its own `score`, so that column cannot be kept. Rename it.")
    return pl.DataFrame(kept | {"score": card.score(cast("Any", table))})
