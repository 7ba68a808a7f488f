"""Levels whose rows lack a class: the usual cause of separation, which counting finds.

Only the rows that show their level count. A filled gap holds a fraction of every level, which would
hide the separation, or spread it to the column's `[missing]` term.

A number has two such levels: the rows below its greatest value, and those above its least.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.design.schema import Schema
from oddsmith.glm.families import Family
from oddsmith.glm.open_directions import OpenDirections
from oddsmith.glm.problem import Problem
from oddsmith.kernels.compiled import optional
from oddsmith.kernels.extremes import mark_departures
from oddsmith.linalg import WELL_CONDITIONED, cholesky, span
from oddsmith.matrix.basis import gram_of_terms
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_sums import class_sums
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Indices, Mask

_SOME = 1e-4  # Rows. A count is a difference of sums, and a damped row counts less than 1.


class _Factor(NamedTuple):
    columns: slice  # Among the intercept and the terms.
    gaps: int | None  # Its row of `Block.missing`, if it has any.
    shares: Sequence[float] | None  # Of a category's levels. Or it is a number.
    ends: tuple[float, float] | None = None  # Of a number; without them, it is 0 or 1.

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
        low, high = self.factor.ends or (0, 1)
        indicator[0] = -low if self.level else high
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
    found, first, is_whole = [], 0, np.asarray(held.all(axis=0)).tolist()
    for factor in factors:
        own = slice(first, first := first + factor.columns.stop - factor.columns.start + 1)
        found += [] if all(is_whole[own]) else _lone(problem, factor, held[:, own])
    return found


def lone_ends(problem: Problem, schema: Schema) -> list[LoneLevel]:
    """The same for the numbers of complete rows."""
    if problem.family.couples_rows or schema.has_gaps:
        return []
    terms = np.arange(schema.width) if schema.takes_arrays else schema.layout.number_terms
    ends = np.array([problem.bounds.high, problem.bounds.low]).T
    for rows in [*(sample.rows for sample in problem.samples[-1:]), problem.rows]:
        held = rows.sum(partial(_departures, terms, ends[terms], len(problem.counts.rows)))
        if np.count_nonzero(held) == held.size:
            return []
        is_doubtful = ~held.all(axis=(0, 2))
        terms, held = terms[is_doubtful], held[:, is_doubtful]
    factors = (
        _Factor(slice(j + 1, j + 2), None, None, (ends[j, 1], ends[j, 0])) for j in terms.tolist()
    )
    return [level for at, f in enumerate(factors) for level in _lone(problem, f, held[:, at])]


def are_independent(problem: Problem, levels: Sequence[LoneLevel]) -> bool:
    """Whether none of their terms is aliased with the others, which no row that is left shows."""
    terms = np.array(sorted({term for level in levels for term in level.terms}))
    if len(terms) == 1:
        return True
    gram = problem.rows.sum(partial(gram_of_terms, terms, problem.origin[terms]))
    return cholesky(gram).is_independent(WELL_CONDITIONED)


def _lone(problem: Problem, factor: _Factor, held: Mask) -> list[LoneLevel]:
    """From the classes × levels that have rows."""
    is_seen, held, found = held.any(axis=0), held | ~held.any(axis=1, keepdims=True), []
    for level in np.flatnonzero(is_seen & ~held.all(axis=0)).tolist():
        moves = problem.family.moves_against(~held[:, level])
        needs_intercept = (factor.ends or (0, 1))[1 - level] != 0 if level < 2 else False
        if len(moves) and (problem.settings.fit_intercept or not needs_intercept):
            found.append(LoneLevel(factor, level, moves))
    return found


def _departures(terms: Indices, ends: Floats, n_classes: int, block: Block) -> Mask:
    """Classes × terms × 2: whether any row differs from each of the term's `ends`."""
    x, held = block.x, np.zeros((n_classes, len(terms), 2), bool)
    rows = block.codes, optional(block.weight)
    if isinstance(x, Dense):
        mark_departures(*x.for_kernels(), terms, ends, *rows, held)
        return held
    if not isinstance(x, Coded):
        return ~held
    if not (is_number := np.isin(terms, x.number_terms)).all():
        counts = class_sums(n_classes, block)
        ones = counts[:, terms + 1]
        held[..., 0], held[..., 1] = counts[:, :1] - ones > _SOME, ones > _SOME
    places = x.number_terms.searchsorted(terms[is_number])
    own = np.zeros((n_classes, len(places), 2), bool)
    mark_departures(*x.numbers.for_kernels(), places, ends[is_number], *rows, own)
    held[:, is_number] = own
    return held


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
    everyone, parts = class_sums(n_classes, block), []
    for columns, gaps, *_ in factors:
        counts = everyone
        if gaps is not None and block.missing is not None and block.missing[gaps].any():
            counts = counts - class_sums(n_classes, block.take(block.missing[gaps].nonzero()[0]))
        parts += [counts[:, :1] - counts[:, columns].sum(axis=1, keepdims=True), counts[:, columns]]
    return np.concatenate(parts, axis=1)


def open_directions(problem: Problem, levels: Sequence[LoneLevel]) -> OpenDirections:
    parts = [level.directions(problem.shape[1]) for level in levels]
    by_gaps: dict[int | None, Floats] = {}
    for level, part in zip(levels, parts, strict=True):
        if level.factor.ends is None:
            by_gaps[level.factor.gaps] = by_gaps.get(level.factor.gaps, 0) + part.sum(axis=0)
    basis = np.concatenate(parts)
    basis[..., 0] += basis[..., 1:] @ problem.origin
    # Slopes come first as pivots, since every route expects the intercepts to be free.
    terms, predictors = (index[::-1] for index in np.nonzero(basis.any(axis=0).T))
    used, pivots = basis[:, predictors, terms], np.zeros(problem.shape, bool)
    pivots[predictors, terms] = span(used.T @ used).independent
    if np.count_nonzero(pivots) < len(basis):
        basis = basis[span(used @ used.T).independent]
    tests = [partial(_raised, problem.family, *pair) for pair in by_gaps.items()]
    if numbers := [level for level in levels if level.factor.ends]:
        tests.append(partial(_departed, problem.family, numbers))
    return OpenDirections(basis, pivots, tuple(tests))


def _departed(family: Family, levels: Sequence[LoneLevel], block: Block) -> Mask:
    """Values are compared with their end, so however near it they lie, no rounding decides."""
    terms, places = np.unique([level.terms[0] for level in levels], return_inverse=True)
    ends = np.array([(level.factor.ends or ())[1 - level.level] for level in levels])
    marks = block.x.choose(terms).array().T[places] != ends[:, None]
    direction = np.array([0 * levels[0].moves[0], *(level.moves.sum(axis=0) for level in levels)])
    marked = replace(block, x=Dense.of(marks.astype(np.float64).T))
    return family.margins(direction.T.copy(), np.zeros(len(ends)), marked) > _SOME


def _raised(family: Family, gaps: int | None, direction: Floats, block: Block) -> Mask:
    raised = family.margins(direction, np.zeros(block.x.n_terms), block) > _SOME
    return raised if gaps is None or block.missing is None else raised & ~block.missing[gaps]
