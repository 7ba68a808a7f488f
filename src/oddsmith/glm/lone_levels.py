"""Levels whose rows lack a class: the usual cause of separation, which counting finds.

Only the rows that show their level count. A filled gap holds a fraction of every level, which would
hide the separation, or spread it to the column's `[missing]` term.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.glm.families import Family
from oddsmith.glm.open_directions import OpenDirections
from oddsmith.glm.problem import Problem
from oddsmith.linalg import span
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Mask

_SOME = 1e-4  # Rows. A count is a difference of sums, and a damped row counts less than 1.


class _Factor(NamedTuple):
    columns: slice  # Among the intercept and the terms.
    gaps: int | None  # Its row of `Block.missing`, if it has any.
    shares: Sequence[float] | None  # Of a category's levels. Or it is a number from 0 to 1.

    @property
    def is_category(self) -> bool:
        return self.shares is not None


@dataclass(frozen=True)
class LoneLevel:
    factor: _Factor
    level: int  # The base is 0.
    moves: Floats  # Of the predictors, on its rows: one for each direction that is open.

    @property
    def terms(self) -> range:
        """Those with no finite limit. Every other level is measured from the base."""
        first, stop = self.factor.columns.start - 1, self.factor.columns.stop - 1
        return (
            range(first + self.level - 1, first + self.level) if self.level else range(first, stop)
        )

    def directions(self, size: int) -> Floats:
        """About an origin of 0."""
        indicator = np.zeros(size)
        indicator[1:][self.terms] = 1 if self.level else -1
        indicator[0] = not self.level
        return self.moves[..., None] * indicator


def lone_levels(problem: Problem, schema: Schema) -> list[LoneLevel]:
    if schema.takes_arrays or problem.family.couples_rows or not (factors := _factors(schema)):
        return []

    def present(rows: Rows) -> Mask:
        return rows.sum(partial(_level_counts, factors, len(problem.counts.rows))) > _SOME

    if problem.samples and present(problem.samples[-1].rows).all():
        return []
    if (held := present(problem.rows)).all():
        return []
    edges, found = np.cumsum([f.columns.stop - f.columns.start + 1 for f in factors]), []
    for factor, own in zip(factors, np.split(held, edges[:-1], axis=1), strict=True):
        is_seen, own = own.any(axis=0), own | ~own.any(axis=1, keepdims=True)
        for level in np.flatnonzero(is_seen & ~own.all(axis=0)).tolist():
            moves = problem.family.moves_against(~own[:, level])
            if len(moves) and (level or problem.settings.fit_intercept):
                found.append(LoneLevel(factor, level, moves))
    return found


def _factors(schema: Schema) -> list[_Factor]:
    places = {column.name: at for at, column in enumerate(schema.columns) if column.n_missing}
    if not (places or schema.layout.factors):
        return []
    flags = {n.name for n in schema.numbers if n.n_missing and (n.low, n.high) == (0, 1)}
    return [
        _Factor(slice(own.start + 1, own.stop + 1), places.get(term.columns[0]), term.shares)
        for term, own in schema.spans
        if own and (term.shares or (term.name in flags and term.width == 1))
    ]


def _level_counts(factors: Sequence[_Factor], n_classes: int, block: Block) -> Floats:
    """Classes × the levels of each factor in turn."""
    everyone, parts = _class_counts(n_classes, block), []
    for columns, gaps, _ in factors:
        counts = everyone
        if gaps is not None and block.missing is not None and block.missing[gaps].any():
            counts = counts - _class_counts(n_classes, block.take(block.missing[gaps].nonzero()[0]))
        parts += [counts[:, :1] - counts[:, columns].sum(axis=1, keepdims=True), counts[:, columns]]
    return np.concatenate(parts, axis=1)


def _class_counts(n_classes: int, block: Block) -> Floats:
    counts, origin = np.zeros((n_classes, block.x.n_terms + 1)), np.zeros(block.x.n_terms)
    for run in runs(block, n_classes, shortest=len(origin)):
        members = run.codes == np.arange(n_classes)[:, None]
        counts += run.x.rmatvec(members * np.sign(run.weights()), origin)
    return counts


def open_directions(problem: Problem, levels: Sequence[LoneLevel]) -> OpenDirections:
    parts = [level.directions(problem.shape[1]) for level in levels]
    by_gaps: dict[int | None, Floats] = {}
    for level, part in zip(levels, parts, strict=True):
        by_gaps[level.factor.gaps] = by_gaps.get(level.factor.gaps, 0) + part.sum(axis=0)
    basis = np.concatenate(parts)
    basis[..., 0] += basis[..., 1:] @ problem.origin
    # Slopes come first as pivots, since every route expects the intercepts to be free.
    terms, predictors = (index[::-1] for index in np.nonzero(basis.any(axis=0).T))
    used, pivots = basis[:, predictors, terms], np.zeros(problem.shape, bool)
    pivots[predictors, terms] = span(used.T @ used).independent
    if np.count_nonzero(pivots) < len(basis):
        basis = basis[span(used @ used.T).independent]
    tests = (partial(_raised, problem.family, *pair) for pair in by_gaps.items())
    return OpenDirections(basis, pivots, tuple(tests))


def _raised(family: Family, gaps: int | None, direction: Floats, block: Block) -> Mask:
    raised = family.margins(direction, np.zeros(block.x.n_terms), block) > _SOME
    return raised if gaps is None or block.missing is None else raised & ~block.missing[gaps]
