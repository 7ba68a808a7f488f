"""Axes: the slots into which a column's values fall. An effect is a table over one axis, or two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from oddsmith.design.arrays import refuse_values
from oddsmith.kernels import tables
from oddsmith.kernels.few_rows import are_few
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.histogram import number_runs
from oddsmith.typedefs import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Knots:
    """A number's slots: one for each of `values`, then one for a gap.

    A number is interpolated between two knots, and clipped to their range. If the axis
    `is_stepped`, it takes the slot of the last value that it reaches, or else the first.
    """

    column: int  # Among the schema's raw columns.
    values: Floats
    is_stepped: bool = False

    @property
    def size(self) -> int:
        return len(self.values) + 1

    def within(self, fine: "Axis") -> tuple[Indices, Floats]:
        """For each slot of an axis with these knots and more: the slot here, and the fraction here
        with its rise over the fine slot."""
        assert isinstance(fine, Knots)
        cells = np.searchsorted(self.values, fine.values, "right") - 1
        maps = np.zeros((fine.size, 2))
        if not self.is_stepped:
            widths = np.diff(self.values)[cells[:-1]]
            maps[:-2, 0] = (fine.values - self.values[cells])[:-1] / widths
            maps[:-2, 1] = np.diff(fine.values) / widths
        return np.append(cells, len(self.values)), maps


@dataclass(frozen=True, eq=False)
class Levels:
    """A category's slots. `slots` has that of each level, then of a gap, then of an unseen level.

    In a pair, several levels may share one.
    """

    column: int
    slots: Indices

    @cached_property
    def size(self) -> int:
        return int(self.slots.max()) + 1

    def within(self, fine: "Axis") -> tuple[Indices, Floats]:
        return self.slots, np.zeros((fine.size, 2))


Axis: TypeAlias = Knots | Levels


@dataclass(frozen=True, eq=False)
class Reader:
    """From a block of a plain design to each row's position on each column's own axis."""

    axes: Sequence[Axis]
    places: Indices  # Where each column begins in the design.

    def positions(self, block: Block, dtype: Any = np.float64) -> Matrix:
        out = np.zeros((block.n_rows, len(self.axes)), dtype)
        x = block.x
        sources = self._sources.copy()
        if isinstance(x, Coded):
            sources[:, 0] = np.searchsorted(x.number_terms, sources[:, 0])
            columns, lasts = self._factors
            slots = x.slots
            others = np.where(slots < x.n_terms + len(columns), lasts, 0)
            out[:, columns] = np.where(slots < x.n_terms, slots + 1 - self.places[columns], others)
        for run, values, first in number_runs(block):
            part = out[run.start - block.start :][: run.n_rows]
            locate = _locate_few if are_few(*part.shape) else tables.locate
            if not locate(values, first, sources, *self._knots, part):
                refuse_values(run)
        if block.missing is not None:
            for column in np.flatnonzero(block.missing.any(axis=1)).tolist():
                out[block.missing[column], column] = gap_slot(self.axes[column])
        return out

    @cached_property
    def _numbers(self) -> Sequence[Knots]:
        return [axis for axis in self.axes if isinstance(axis, Knots)]

    @cached_property
    def _sources(self) -> Indices:
        lines = [(self.places[a.column], a.column, not a.is_stepped) for a in self._numbers]
        return np.array(lines, np.intp).reshape(-1, 3)

    @cached_property
    def _knots(self) -> tuple[Floats, Indices]:
        values = [np.empty(0), *(axis.values for axis in self._numbers)]
        return np.concatenate(values), np.cumsum([len(each) for each in values])

    @cached_property
    def _factors(self) -> tuple[Indices, Indices]:
        """The categories that have codes, which takes two levels, and their unseen slots."""
        coded = [axis for axis in self.axes if isinstance(axis, Levels) and axis.size > 3]
        return np.array([a.column for a in coded]), np.array([a.size - 1 for a in coded], np.int32)


def _locate_few(
    x: Matrix, first: int, sources: Indices, knots: Floats, spans: Indices, out: Matrix
) -> bool:
    """As `tables.locate`, by NumPy's own interpolation and search."""
    values = x[first : first + len(out), sources[:, 0]]
    for j, (_, target, is_linear) in enumerate(sources.tolist()):
        own = knots[spans[j] : spans[j + 1]]
        if is_linear:
            out[:, target] = np.interp(values[:, j], own, np.arange(len(own)))
        else:
            out[:, target] = own[1:].searchsorted(values[:, j], "right")
    return bool(np.isfinite(values).all())


def gap_slot(axis: Axis) -> int:
    return axis.size - 1 if isinstance(axis, Knots) else int(axis.slots[-2])
