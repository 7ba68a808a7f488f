"""The ordered dictionaries of a Parquet file. Polars keeps the order only of its own Enums."""

from collections.abc import Mapping
from functools import reduce

import polars as pl

from oddsmith.io.files.content import Content, opened
from oddsmith.io.order import Order, declared_order, merged_order
from oddsmith.notices import warn


def dictionary_orders(content: Content, schema: pl.Schema, name: str) -> Mapping[str, Order]:
    """By column. One row of each row group brings that group's whole dictionary."""
    names = [column for column, dtype in schema.items() if dtype == pl.Categorical]
    if not names:
        return {}
    with opened(content) as stream:
        try:
            from pyarrow.parquet import ParquetFile
        except ImportError:
            notes = pl.read_parquet_metadata(stream)
            if '"ordered": true' in notes.get("pandas", "") or "r" in notes:
                warn(
                    f"Only pyarrow can read the order that {name} declares for a category, so "
                    "levels and classes are in sorted order. Install it: pip install pyarrow."
                )
            return {}
        file = ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        names = [f.name for f in file.schema_arrow if f.name in names and f.type.ordered]
        groups = range(file.num_row_groups if names else 0)
        firsts = (next(file.iter_batches(1, [at], names, False), None) for at in groups)
        rows = [row for row in firsts if row is not None]
    return {n: reduce(merged_order, (declared_order(row[n]) for row in rows), ()) for n in names}


def in_order(series: pl.Series, order: Order) -> pl.Series:
    """As an Enum. Values that overflowed the file's dictionary come last."""
    text = series.cast(pl.String)
    levels = pl.concat([pl.Series(order, dtype=pl.String), text.unique().drop_nulls().sort()])
    return text.cast(pl.Enum(levels.unique(maintain_order=True)))
