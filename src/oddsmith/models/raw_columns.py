"""A table's own columns, read back from blocks whose design is that of `Schema.raw`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.design.columns import Category
from oddsmith.design.schema import Schema
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.typedefs import Floats, Indices


@dataclass(slots=True)
class RawColumns:
    ranges: Bounds  # Of the numbers, in the training rows.
    numbers: Indices  # Their positions among the raw columns,
    places: Indices | None = None  # and among the design's numbers, if it has others.
    categories: tuple[tuple[int, int, int], ...] = ()  # Position, first term, and levels.

    @classmethod
    def of(cls, schema: Schema) -> Self:
        if schema.ranges is not None:
            return cls(schema.ranges, np.arange(schema.width))
        raw = schema if schema.is_raw else schema.raw
        firsts = {term.name: span.start for term, span in raw.spans if not term.is_indicator}
        places = raw.layout.number_terms.searchsorted([firsts[n.name] for n in schema.numbers])
        factors, numbers, categories = iter(raw.layout.factors), [], []
        for at, column in enumerate(schema.columns):
            if not isinstance(column, Category):
                numbers.append(at)
            else:  # A lone level has no term. Only its gaps tell anything.
                first = next(factors).first_term if len(column.levels) > 1 else -1
                categories.append((at, first, len(column.levels)))
        low, high = [n.low for n in schema.numbers], [n.high for n in schema.numbers]
        return cls(
            Bounds(np.array(low, float), np.array(high, float)),
            np.array(numbers, np.intp),
            places if raw.missing_indicators else None,
            tuple(categories),
        )

    def values(self, block: Block, chosen: slice = slice(None)) -> Floats:
        """A new array of numbers × rows, with NaN for a gap."""
        x = block.x.numbers if isinstance(block.x, Coded) else block.x
        table = x.values[x.start : x.stop] if isinstance(x, Dense) else x.array()
        columns = table.T[chosen if self.places is None else self.places[chosen]]
        values = np.array(columns, np.float64, order="C")
        if block.missing is not None:
            values[block.missing[self.numbers[chosen]]] = np.nan
        return values

    def codes(self, block: Block) -> Iterator[Indices]:
        """For each category: 0 to L − 1 for its levels, L for an unseen one, L + 1 for a gap."""
        x, index = block.x, 0
        for at, first, n_levels in self.categories:
            gaps = np.zeros(block.n_rows, bool) if block.missing is None else block.missing[at]
            if n_levels == 1:
                yield 2 * gaps.astype(np.intp)
                continue
            assert isinstance(x, Coded)
            by_slot = np.zeros(x.n_slots, np.intp)
            by_slot[first : first + n_levels - 1] = np.arange(1, n_levels)
            by_slot[x.n_terms + index] = n_levels
            yield by_slot.take(x.slots[:, index]) + gaps
            index += 1
