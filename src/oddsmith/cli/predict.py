"""`oddsmith predict`."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from oddsmith.cli import console
from oddsmith.cli.options import Data, ModelPath, Reading, Rule, check_outputs, column_names, flag
from oddsmith.cli.startup import start_with_model
from oddsmith.errors import counted

_SMALL_BYTES = 1 << 22  # Such a file may be a small batch, which needs no compiler.
_OUTPUT = "A .csv, .csv.gz, .tsv, .jsonl, .parquet or .arrow file. By default, CSV is printed."


def predict(
    *,
    model_path: ModelPath,
    data: Data,
    output: Annotated[str | None, flag("OUT", _OUTPUT, "--output", "-o")] = None,
    keep: Annotated[
        list[str] | None, flag("COL", "Copy this column to the output. Repeatable.")
    ] = None,
    axes: Annotated[
        bool, flag(None, "Add each row's place on an LDA model's axes: LD1, LD2, ...", "--axes")
    ] = False,
    reasons: Annotated[
        int, flag("N", "Add the N variables that push each row most toward the event.")
    ] = 0,
    rule: Rule,
    reading: Reading,
) -> None:
    """Score a file: the prediction, each class's probability and flags, for each row.

    \b
    Examples:
      oddsmith predict model.json new_loans.csv --keep id -o scores.csv
      oddsmith predict model.json new_loans.csv --prior bad=0.02 --cost bad=8
      cat new_loans.csv | oddsmith predict model.json -
    """
    from oddsmith.storage.table_file import TableFile, print_table

    output = None if output == "-" else output
    check_outputs([output], [model_path, data])
    file = None if output is None else TableFile(output)
    source = reading.open(data)
    is_large = os.path.isfile(data) and Path(data).stat().st_size > _SMALL_BYTES  # noqa: PTH113
    loaded = start_with_model(model_path, "present.scored_table", reading=source, numba=is_large)
    model = rule.applied(loaded)
    from oddsmith.io.warning_log import warning_once
    from oddsmith.kernels.few_rows import scoring
    from oddsmith.kernels.threads import thread_count
    from oddsmith.models.gross_shifts import unwatched, watched_tables
    from oddsmith.present.scored_table import scored_table

    kept, threads = column_names(keep, source), thread_count()
    score = partial(scored_table, model, keep=kept, axes=axes, top=reasons, threads=threads)
    is_matched = model.fit.settings.is_conditional  # Groups stay whole.
    tables = watched_tables(model, [source.table] if is_matched else source.tables())
    blocks = warning_once(unwatched()(lambda table: scoring(score, table)), tables)
    if file is None:
        print_table(console.between_progress(blocks))
    else:
        console.note(f"Wrote {counted(file.write(blocks), 'row')} to {output}")
