"""The layout of a model's tables in one flat vector, which the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from oddsmith.additive.axes import Axis
from oddsmith.kernels import tables
from oddsmith.typedefs import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Coarse:
    """Axes whose slots follow from those of their columns' own."""

    axes: Indices
    cells: Indices
    maps: Floats

    @classmethod
    def of(cls, axes: Sequence[Axis], columns: Sequence[Axis]) -> "Coarse":
        found = [axis.within(columns[axis.column]) for axis in axes]
        firsts = accumulate((len(cells) for cells, _ in found), initial=0)
        lines = [(axis.column, first) for axis, first in zip(axes, firsts, strict=False)]
        return cls(
            np.array(lines, np.uint64).reshape(-1, 2),
            np.concatenate([[], *(cells for cells, _ in found)]).astype(np.uint32),
            np.concatenate([np.empty((0, 2)), *(maps for _, maps in found)]),
        )

    def locate(self, positions: Matrix) -> tuple[Indices, Floats]:
        return tables.coarsen(positions, self.axes, self.cells, self.maps)


class Grid:
    """The intercept, a table for each column, then one for each pair."""

    def __init__(self, columns: Sequence[Axis], pairs: Sequence[tuple[Axis, Axis]] = ()) -> None:
        self.columns, self.pairs = columns, pairs
        self.tables: list[tuple[Axis, ...]] = [*((axis,) for axis in columns), *pairs]
        self.numbers = {axes: number for number, axes in enumerate(self.tables)}
        ends = list(accumulate((prod(a.size for a in axes) for axes in self.tables), initial=1))
        self.spans = [slice(*edges) for edges in pairwise(ends)]
        self.strides = [0] * len(columns) + [second.size for _, second in pairs]
        self.padding = max(self.strides) + 2
        self.size = ends[-1] + self.padding
        self.starts = np.array(ends[: len(columns)], np.uint64)
        distinct = {axis: None for pair in pairs for axis in pair}
        numbers = {axis: number for number, axis in enumerate(distinct)}
        self.coarse = Coarse.of(list(distinct), columns)
        firsts = zip(pairs, ends[len(columns) :], strict=False)
        lines = [(numbers[a], numbers[b], first, b.size) for (a, b), first in firsts]
        self.pair_lines = np.array(lines, np.uint64).reshape(-1, 4)

    @cached_property
    def _layout(self) -> tuple[Indices, Indices, Indices, Floats, Indices]:
        return self.starts, self.coarse.axes, self.coarse.cells, self.coarse.maps, self.pair_lines

    def scores(self, positions: Matrix, values: Floats) -> Floats:
        """From predictors × slots values, predictors × rows scores."""
        out = np.zeros((len(values), len(positions)))
        for k in range(len(values)):
            tables.add_scores(positions, *self._layout, values[k], out[k])
        return out

    def add_sums(self, positions: Matrix, values: Floats, out: Floats) -> None:
        """The transpose of `scores`."""
        for k in range(len(values)):
            tables.add_sums(positions, *self._layout, values[k], out[k])

    def add_bands(self, positions: Matrix, weights: Floats, out: Floats) -> None:
        slots, fractions = self.coarse.locate(positions)
        tables.add_bands(positions, self.starts, slots, fractions, self.pair_lines, weights, out)

    def gram(self, bands: Floats, table: int) -> Floats:
        return tables.gram_of(bands[self.spans[table]], self.strides[table])
