"""Arrow IPC and Feather files, and Parquet with types that Polars lacks. pyarrow reads them."""

import re
import sys
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from oddsmith.errors import DataError, listed, require
from oddsmith.io.columns import from_arrow
from oddsmith.io.files.content import Content, head_of, opened
from oddsmith.io.files.formats import damaged

_ODD_ZONE = re.compile(rb"[\5\6]\0\0\0[-+]\d\d:?(?!00)\d\d\0")  # As Arrow stores "+05:30".


def has_odd_zone(content: Content) -> bool:
    """Polars panics at a Parquet file whose time zone is an offset of no whole hours."""
    with opened(content) as stream:
        schema = pl.read_parquet_metadata(stream).get("ARROW:schema", "")
    try:
        return _ODD_ZONE.search(b64decode(schema)) is not None
    except ValueError:  # The reader will say what is wrong.
        return False


def arrow_frames(
    content: Content, name: str, rows: Callable[[int], int] | None
) -> Iterator[pl.DataFrame]:
    with _batches(content, name) as (schema, batches, _):
        if repeated := {n for n in schema.names if len(schema.get_all_field_indices(n)) > 1}:
            raise DataError(f"{name} repeats the column {listed(repeated)}. Rename or remove one.")
        step = rows(len(schema)) if rows else sys.maxsize
        held, n_rows, is_first = [], 0, True
        for batch in batches:
            for first in range(0, len(batch), step):
                held.append(batch[first : first + step])
                if (n_rows := n_rows + len(held[-1])) >= step:
                    yield _frame(schema, held)
                    held, n_rows, is_first = [], 0, False
        if held or is_first:
            yield _frame(schema, held)


def arrow_size(content: Content, name: str, size: int) -> tuple[float, int, int]:
    """Roughly the bytes in memory, the cells and the columns, from the first batch."""
    with _batches(content, name) as (schema, batches, n_rows):
        first = next(filter(len, batches), None)
        if first is None:
            return 0, 0, len(schema)
        row_bytes = max(first.get_total_buffer_size() / len(first), 1)
        n_rows = n_rows or int(size / row_bytes)
        return n_rows * row_bytes, n_rows * len(schema), len(schema)


def _frame(schema: Any, batches: list[Any]) -> pl.DataFrame:
    table = require("pyarrow", "arrow").Table.from_batches(batches, schema)
    table.validate(full=True)  # Polars trusts the offsets that it is given.
    return pl.DataFrame({name: from_arrow(table[name]) for name in table.column_names})


@contextmanager
def _batches(content: Content, name: str) -> Iterator[tuple[Any, Iterator[Any], int | None]]:
    """The schema, the record batches and, if the file says, the number of rows."""
    pa, head = require("pyarrow", "arrow"), head_of(content)
    what = "Parquet" if head.startswith(b"PAR1") else "Arrow"
    try:
        with (
            pa.BufferReader(content)
            if isinstance(content, bytes)
            else pa.OSFile(str(content)) as file
        ):
            if what == "Parquet":
                reader = require("pyarrow.parquet", "arrow").ParquetFile(file)
                yield reader.schema_arrow, reader.iter_batches(), reader.metadata.num_rows
            elif head.startswith(b"FEA1"):
                table = require("pyarrow.feather", "arrow").read_table(file)
                yield table.schema, iter(table.to_batches()), len(table)
            elif head.startswith(b"ARROW1"):
                reader = pa.ipc.open_file(file)
                count = reader.num_record_batches
                n_rows = count and count * len(reader.get_batch(0))
                yield reader.schema, map(reader.get_batch, range(count)), n_rows
            else:
                reader = pa.ipc.open_stream(file)
                yield reader.schema, iter(reader), None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(name, what, error) from error
