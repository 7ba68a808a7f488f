"""From a block in the design of `Schema.raw` back to its columns, and from those to any design."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.design.clean import design_of
from oddsmith.design.columns import Category, Cleaned, Feature
from oddsmith.design.schema import Schema
from oddsmith.design.terms.plain import MissingIndicator
from oddsmith.design.terms.term import CleanTable
from oddsmith.io.table import Table
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import Design
from oddsmith.typedefs import Floats


def rebuilt(
    schema: Schema,
    columns: Mapping[str, Cleaned],
    n_rows: int,
    place: str | int = "a row",
    *,
    strict: bool = True,
) -> Design:
    """The design of cleaned columns. For an error, `place` names them, or numbers the first row."""

    def locate(row: int) -> str:
        return place if isinstance(place, str) else f"row {place + row}"

    rows = Table((), n_rows, [].__getitem__, locate=locate)
    return design_of(schema, CleanTable(schema.named, columns, rows, strict=strict))


def stored(feature: Feature, values: Sequence[float] | Floats) -> Floats:
    return np.asarray(values, np.intp if isinstance(feature, Category) else np.float64)


def raw_columns(raw: Schema, block: Block) -> dict[str, Cleaned]:
    """The cleaned columns, back from their terms."""
    x, columns = block.x.array(), {}
    for part, span in raw.raw_spans:
        terms = x[:, span.start : span.stop]
        if isinstance(part, Category):
            codes = (terms @ np.arange(1, len(part.levels))).astype(np.intp)
            codes[((terms > 0) & (terms < 1)).any(axis=1)] = len(part.levels)
            columns[part.name] = Cleaned(codes)
        elif not isinstance(part, MissingIndicator):
            columns[part.name] = Cleaned(terms[:, 0].copy())
    for part, span in raw.raw_spans:
        for name in part.columns if isinstance(part, MissingIndicator) else ():
            columns[name] = replace(columns[name], missing=x[:, span.start] > 0)
    return columns
