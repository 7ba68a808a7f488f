"""The layout of a model's tables in one flat vector, which the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from oddsmith.additive.axes import Axis
from oddsmith.kernels import tables
from oddsmith.kernels.few_rows import are_few, interpreted
from oddsmith.typedefs import Floats, Indices, Matrix

_MANY = 12  # Predictors.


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
        if self._is_wide(positions, values):
            return np.ascontiguousarray((self._design(positions) @ values.T).T)
        out = np.zeros((len(values), len(positions)))
        add_scores, rows, totals = tables.add_scores, positions, out
        if are_few(*positions.shape):
            add_scores = interpreted(add_scores)
            if len(positions) > 1:  # Each of its steps then works on all rows at once.
                rows, totals = positions.T[None], out[:, None]
        for k in range(len(values)):
            add_scores(rows, *self._layout, values[k], totals[k])
        return out

    def add_sums(self, positions: Matrix, values: Floats, out: Floats) -> None:
        """The transpose of `scores`."""
        if self._is_wide(positions, values):
            out += (self._design(positions).T @ values.T).T
            return
        for k in range(len(values)):
            tables.add_sums(positions, *self._layout, values[k], out[k])

    def _is_wide(self, positions: Matrix, values: Floats) -> bool:
        """Whether so many predictors share each row's slots that it pays to write those out."""
        return len(values) >= _MANY and not self.pairs and self.size < positions.size // 2

    def _design(self, positions: Matrix) -> Any:
        from scipy import sparse

        n_rows, width = len(positions), 2 * len(self.columns) + 1
        slots, shares = np.zeros((n_rows, width), np.int32), np.ones((n_rows, width))
        whole = np.floor(positions)
        slots[:, 1::2], shares[:, 2::2] = whole.astype(np.uint64) + self.starts, positions - whole
        slots[:, 2::2], shares[:, 1::2] = slots[:, 1::2] + 1, 1 - shares[:, 2::2]
        pointers = np.arange(0, slots.size + 1, width, dtype=np.int32)
        return sparse.csr_array((shares.ravel(), slots.ravel(), pointers), (n_rows, self.size))

    def add_bands(self, positions: Matrix, weights: Floats, out: Floats) -> None:
        slots, fractions = self.coarse.locate(positions)
        tables.add_bands(positions, self.starts, slots, fractions, self.pair_lines, weights, out)

    def gram(self, bands: Floats, table: int) -> Floats:
        return tables.gram_of(bands[self.spans[table]], self.strides[table])
