"""Monotone columns, as linear constraints on the whole model.

Between two neighbouring knots of the column, the score moves by the step of the column's table
plus those of its pairs. The partners vary freely, so it rises everywhere exactly when it does
with each partner at its worst slot. The constraints of that kind are many, and are generated as
they are violated (Kelley, 1960). With more classes, the event must gain on every other class.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from oddsmith.additive.coordinates import Coordinates
from oddsmith.additive.grid import Grid
from oddsmith.compat import solve_triangular
from oddsmith.linalg import cholesky
from oddsmith.typedefs import Floats, Indices, LinearMap

_SLACK = 1e-9  # In log-odds. What is left of a violation is mended exactly, by `mended`.
_MOST_ROUNDS = 50


class _Steps(NamedTuple):
    """A table's step over each segment of a column, at each slot of the partner."""

    before: Indices  # Segments × partner's slots, in the flat vector.
    after: Indices
    shares: Floats  # Of the step from `before` to `after`, signed by the direction.

    def of(self, values: Floats) -> Floats:
        return (values[..., self.after] - values[..., self.before]) * self.shares[:, None]


def _steps(grid: Grid, column: int, sign: int) -> Iterator[_Steps]:
    fine = grid.columns[column]
    for axes, span in zip(grid.tables, grid.spans, strict=True):
        slots = np.arange(span.start, span.stop).reshape(axes[0].size, -1)
        for axis, lines in zip(axes, (slots, slots.T), strict=False):
            if axis.column == column:
                cells, maps = axis.within(fine)
                shares = maps[:-2, 1] if maps.any() else np.diff(cells[:-1])
                yield _Steps(lines[cells[:-2]], lines[cells[:-2] + 1], sign * shares)


def mended(grid: Grid, values: Floats, signs: Mapping[int, int], event: int) -> Floats:
    """Scores × slots values, without the violations that rounding has left."""
    values = values.copy()
    for column, sign in signs.items():
        leads = (values[event] - values) if len(values) > 1 else values * (2 * event - 1)
        least = sum(each.of(leads).min(axis=-1) for each in _steps(grid, column, sign))
        lift = sign * np.maximum(-np.min(least, axis=0), 0).cumsum()
        span = grid.spans[column]
        own = values[event if len(values) > 1 else 0, span.start : span.stop - 1]
        own[1:] += lift if len(values) > 1 or event else -lift
    return values


class Cone:
    """The coefficients that are monotone. `leads` is rivals × predictors: the event's lead."""

    def __init__(self, coords: Coordinates, signs: Mapping[int, int], leads: Floats) -> None:
        self._coords, self._leads = coords, leads
        self._steps = [list(_steps(coords.grid, column, sign)) for column, sign in signs.items()]
        self._normals: Floats = np.empty((0, coords.diagonal.size))
        self.push: Floats = np.zeros(coords.diagonal.shape)  # Their force at the last projection.

    def projected(self, coef: Floats, solve: LinearMap) -> Floats:
        """The nearest point of the cone, in the metric whose inverse `solve` applies. The dual is
        a non-negative least-squares problem."""
        from scipy.optimize import nnls

        normals, moves = self._normals, solve(self._normals)
        nearest, multipliers = coef, np.empty(0)
        for _ in range(_MOST_ROUNDS):
            if len(normals):
                gram = normals @ moves.T
                gram.flat[:: len(gram) + 1] *= 1 + 1e-12
                lower = cholesky(gram).lower
                target = solve_triangular(lower, -normals @ coef.ravel(), lower=True)
                multipliers = nnls(lower.T, target, maxiter=30 * len(gram))[0]
                normals, moves = normals[multipliers > 0], moves[multipliers > 0]
                multipliers = multipliers[multipliers > 0]
                nearest = coef + (multipliers @ moves).reshape(coef.shape)
            self._normals, self.push = normals, (multipliers @ normals).reshape(coef.shape)
            if not len(fresh := self._violated(nearest)):
                break
            normals, moves = np.vstack([normals, fresh]), np.vstack([moves, solve(fresh)])
        return nearest

    def _violated(self, coef: Floats) -> Floats:
        coords, found = self._coords, [np.empty((0, coef.size))]
        values = self._leads @ coords.values(coef)
        for tables in self._steps:
            steps = [table.of(values) for table in tables]
            rivals, segments = np.nonzero(np.sum([e.min(axis=-1) for e in steps], 0) < -_SLACK)
            by_slot, lines = np.zeros((len(rivals), coords.grid.size)), np.arange(len(rivals))
            for table, each in zip(tables, steps, strict=True):
                worst = each[rivals, segments].argmin(axis=-1)
                by_slot[lines, table.after[segments, worst]] = table.shares[segments]
                by_slot[lines, table.before[segments, worst]] = -table.shares[segments]
            normals = self._leads[rivals, :, None] * coords.rmatvec(by_slot)[:, None]
            found.append(normals.reshape(-1, coef.size))
        return np.vstack(found)
