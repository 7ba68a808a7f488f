"""Separation: directions in which the likelihood rises for ever.

Each row and wrong class make a *pair*, with a vector a such that aᵀβ is the margin of the row's own
class over that one. A direction separates if no margin falls along it and some rise. By Stiemke's
lemma, a set of pairs *overlaps* (none of its margins can rise) if Σ u·a = 0 for some u > 0.

With q the wrong class's probability and d the fit of aᵀd ≈ 1 by least squares under weights q, the
choice u = q·(1 − aᵀd) does that whenever every aᵀd < 1. Separating directions leave overlapping
pairs alone, so they span the null space of those, and a term is separated if it appears there.

Where a level's rows lack a class, lowering that class there separates their pairs and moves no
other. Enough of it makes up for any other direction, so these pairs are set aside from the start.
Albert and Anderson (1984), On the existence of maximum likelihood estimates, Biometrika 71.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.glm.barrier import split_pairs
from oddsmith.glm.families.base import Family, kronecker_root
from oddsmith.glm.lone_levels import LoneLevel
from oddsmith.glm.objective import Objective
from oddsmith.glm.open_directions import OpenDirections
from oddsmith.glm.problem import Problem
from oddsmith.glm.solve import Start, maximize
from oddsmith.linalg import ColumnSpan, Root, span
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_sums import class_sums
from oddsmith.matrix.rows import MemoryRows, Rows, Sums
from oddsmith.typedefs import Floats, Indices, Mask

_LEAST_PROBABILITY = 1e-7  # A pair with a smaller q is left for the exact test.
SAFE_MARGIN = 0.5
_ZERO = 1e-11  # Of the summands of a margin.
_MOST_CONDITION = 1e4  # Past it, the null space of a Gram matrix errs by more than `_ZERO`.
_MOST_QR_CONDITION = 1e10  # Past it, the least-squares step is rounding for pairs of small q.
_FEW_DIRECTIONS = 8
_MOST_HELD = 1e8  # Cells, of pairs × unknowns.
_MOST_GROWTHS = 20
_ROUNDS = 6
_ROWS_PER_UNKNOWN = 200
_MOST_ADDED = 4096


@dataclass(frozen=True)
class Separation:
    terms: tuple[int, ...]
    complete: bool  # Whether every row is on its own side.
    directions: OpenDirections | None = None  # Where they were found exactly.
    levels: Sequence[LoneLevel] = ()


class _Cone(NamedTuple):
    """Some rows' separating directions: a basis of their span, and one that is inside."""

    basis: Floats  # directions × predictors × (1 + terms)
    inner: Floats  # It need not separate the pairs that `_Pairs.lacking` does.
    pivots: Indices  # For each direction, a free coefficient that it alone moves.


@dataclass(frozen=True)
class _Pairs:
    """Statistics of a block's pairs, among those that the direction `lacking` does not separate."""

    family: Family
    origin: Floats
    lacking: Floats
    coef: Floats  # Where q is taken.
    cuts: tuple[Floats, ...] = ()  # A pair that one of these raises far is out of play.
    is_limit: bool = False  # Whether the rows' offsets rule some pairs out already.

    def weights(self, block: Block) -> Floats:
        """w·q for the pairs still in play, and 0 for the others."""
        wrong = self.family.pair_probabilities(block.scores(self.coef, self.origin), block)
        playing = (wrong > _LEAST_PROBABILITY) & self._is_open(block)
        for cut in self.cuts:
            playing &= self.family.margins(cut, self.origin, block) < SAFE_MARGIN
        return wrong * playing * block.weights()

    def normal_equations(self, block: Block) -> Sums[Floats, Floats]:
        return Sums(self.family.pair_sums(self.weights, self.origin, block))

    def root(self, free: Mask, block: Block) -> Root:
        loadings_of = partial(self.family.pair_loadings, self.weights)
        return kronecker_root(block, loadings_of, self.origin, free)

    def count_spoilers(self, step: Floats, block: Block) -> int:
        # The bar is above that of a cut, so that each cut takes the doubtful neighbours too.
        raised = self.family.margins(step, self.origin, block) > 0.9
        return int(np.count_nonzero(raised & (self.weights(block) > 0)))

    def count_moved(self, probe: Floats, block: Block) -> int:
        return int(np.count_nonzero(self._margins(probe, block) * self.weights(block)))

    def contrary(self, n_rows: int, inner: Floats, generic: Floats, block: Block) -> Block:
        """Some of the rows with a pair that `generic` moves, but that `inner` does not separate."""
        moved = (self._margins(generic, block) != 0) & self._is_open(block)
        contrary = (moved & (self._margins(inner, block, 1e-14) <= 0)).any(axis=0)
        found = np.flatnonzero(contrary if block.weight is None else contrary * block.weight)
        most = max(_MOST_ADDED * block.n_rows // n_rows, 16)
        return block.take(found[:: len(found) // most + 1])

    def moved_by(self, basis: Floats, block: Block) -> Floats:
        """The distinct pairs that the basis moves, in its coordinates."""
        kept = block.take(np.flatnonzero(block.weights()))
        is_open = self._is_open(kept)
        pairs = np.stack([(self._margins(v, kept) * is_open).ravel() for v in basis], axis=1)
        distinct = {pair.tobytes(): pair for pair in pairs[pairs.any(axis=1)]}
        return np.reshape(list(distinct.values()), (-1, len(basis)))

    def separated(self, generic: Floats, block: Block) -> Mask:
        return np.asarray((self._margins(generic, block) != 0) | self._is_lacking(block))

    def _is_open(self, block: Block) -> Mask | np.bool_:
        is_open = ~self._is_lacking(block)
        if self.is_limit and block.offset is not None and block.offset.ndim > 1:
            return is_open & (self.family.pair_probabilities(block.offset.copy(), block) > 1e-100)
        return is_open

    def _is_lacking(self, block: Block) -> Mask | np.bool_:
        if not self.lacking.any():
            return np.False_
        return self.family.margins(self.lacking, np.zeros_like(self.origin), block) > _ZERO

    def _margins(self, direction: Floats, block: Block, zero: float = _ZERO) -> Floats:
        """With 0 for those below a share `zero` of their own row's summands."""
        sizes = np.abs(direction).max(axis=0)
        margins = self.family.margins(direction, self.origin, block)
        moved = np.flatnonzero(margins.any(axis=0))
        is_few = 4 * len(moved) < block.n_rows  # As where a rare column separates.
        x, rows = (block.x.take(moved), moved) if is_few else (block.x, slice(None))
        if x.n_rows:
            squares = np.maximum(x.distances(sizes[1:] ** 2, self.origin), 0) + sizes[0] ** 2
            margins[:, rows] *= margins[:, rows] ** 2 > zero**2 * squares
        return margins


def find_separation(problem: Problem, objective: Objective, coef: Floats) -> Separation | None:
    """The exact verdict for an objective with no aliased terms. `coef` only speeds it up.

    Long data is judged on a sample, which grows by the rows that contradict its verdict.
    """
    enough = _ROWS_PER_UNKNOWN * np.count_nonzero(objective.free)
    sampled = [sample.rows for sample in problem.samples]
    working = next((rows for rows in sampled if rows.n_rows >= enough or rows is sampled[-1]), None)
    pairs = _Pairs(problem.family, problem.origin, _lacking(problem, objective.free), coef)
    pairs = replace(pairs, is_limit=problem.held is not None)
    for attempt in range(_MOST_GROWTHS + 1):
        working = working if attempt < _MOST_GROWTHS else None
        cone, pairs = _cone(problem, replace(objective, rows=working or problem.rows), pairs)
        if not len(cone.basis):
            return None
        if working is None or not (contrary := _contrary(problem, problem.rows, pairs, cone)):
            break
        working = MemoryRows([*working.blocks, *contrary], working.threads)
    if not (cone.inner.any() or pairs.lacking.any() or pairs.is_limit):
        return None
    terms = np.flatnonzero(cone.basis[..., 1:].any(axis=(0, 1)))
    pivots = np.zeros(objective.free.shape, bool)
    pivots.flat[np.flatnonzero(objective.free)[cone.pivots]] = True
    test = partial(pairs.separated, _generic(problem, cone.basis))
    complete = bool((pivots == objective.free).all())
    return Separation(tuple(terms.tolist()), complete, OpenDirections(cone.basis, pivots, (test,)))


def _lacking(problem: Problem, free: Mask) -> Floats:
    """The direction that lowers each class on the indicators whose rows never have it."""
    is_free = free[-1] if problem.held is None else free[-1] & ~problem.held.any(axis=0)
    marks = (problem.bounds.low == 0) & (problem.bounds.high == 1) & is_free[1:]
    # Few are not worth a pass, and shared slopes cannot lower one class alone.
    if np.count_nonzero(marks) <= _FEW_DIRECTIONS or problem.family.shares_slopes:
        return np.zeros(free.shape)
    held = problem.rows.sum(partial(class_sums, len(problem.counts.rows))) > 0
    lowered = -1.0 * (~held & held.any(axis=0) & np.r_[False, marks])
    return problem.family.against_reference(problem.family.contrasts(lowered))


def _cone(problem: Problem, objective: Objective, pairs: _Pairs) -> tuple[_Cone, _Pairs]:
    rows, free = objective.rows, objective.free
    # The barrier factorises each level on its own, which is quicker than rounds of QR on them all.
    by_level = (pairs.lacking.any() or pairs.is_limit) and _can_hold_pairs(objective)
    for last_try in (False, True):
        spanned, cuts = _span_of_overlap(objective, pairs, decompose=not by_level)
        basis = np.zeros((len(spanned.null_space), *free.shape))
        basis[:, free] = _cleaned(spanned)
        pivots = np.flatnonzero(~spanned.independent)
        if not len(basis):
            return _Cone(basis, np.zeros(free.shape), pivots), pairs
        for guess in (pairs.coef, sum(cuts, np.zeros(free.shape))):
            # Each basis vector alone holds one dependent coefficient, so this is the part in them.
            cone = _Cone(basis, np.tensordot(guess[free][pivots], basis, 1), pivots)
            if not _contrary(problem, rows, pairs, cone):
                return cone, pairs
        gave_up = by_level and not spanned.independent.any()
        if last_try or gave_up or len(basis) <= _FEW_DIRECTIONS:
            break
        pairs = replace(pairs, coef=maximize(problem, objective, Start(pairs.coef), 25).coef)
    return _cone_by_barrier(rows, pairs, basis, pivots), pairs


def _span_of_overlap(
    objective: Objective, pairs: _Pairs, *, decompose: bool
) -> tuple[ColumnSpan, tuple[Floats, ...]]:
    """Cut off the pairs that spoil the proof, until the rest are shown to overlap."""
    rows, free = objective.rows, objective.free
    for _ in range(_ROUNDS):
        gram, gradient = rows.sum(pairs.normal_equations)
        spanned = span(objective.among_free(pairs.family.unpacked(gram)))
        if objective.can_decompose and not _is_resolved(objective, pairs, spanned):
            if not decompose:
                break
            spanned = rows.sum(partial(pairs.root, free)).span()
            if _condition(spanned) > _MOST_QR_CONDITION and _can_hold_pairs(objective):
                break
        step = np.zeros(free.shape)
        step[free] = spanned.solve(gradient[free])
        if not rows.sum(partial(pairs.count_spoilers, step)):
            return spanned, pairs.cuts
        pairs = replace(pairs, cuts=(*pairs.cuts, step))
    size = int(free.sum())
    return ColumnSpan(
        np.zeros(size, bool), np.zeros((0, size)), np.eye(size), np.zeros(size)
    ), pairs.cuts


def _can_hold_pairs(objective: Objective) -> bool:
    return bool(objective.rows.n_rows * len(objective.free) * objective.free.sum() <= _MOST_HELD)


def _condition(spanned: ColumnSpan) -> float:
    return float(np.abs(spanned.whitening * spanned.lengths).max(initial=0.0))


def _is_resolved(objective: Objective, pairs: _Pairs, spanned: ColumnSpan) -> bool:
    """Whether a Gram matrix had digits to spare, and its null space truly moves no pair in play."""
    if _condition(spanned) > _MOST_CONDITION:
        return False
    if not len(vectors := _cleaned(spanned)):
        return True
    probe = np.zeros(objective.free.shape)
    # Sized by all rows, or a direction that the pairs in play hardly feel would swamp the others.
    reach = np.broadcast_to(objective.reach, probe.shape)[objective.free]
    probe[objective.free] = _mixed(vectors, np.abs(vectors) @ reach)
    return not objective.rows.sum(partial(pairs.count_moved, probe))


def _cleaned(spanned: ColumnSpan) -> Floats:
    """The null space, with exact zeros in place of what is only rounding."""
    vectors, errors = spanned.null_space.copy(), np.linalg.norm(spanned.whitening, axis=0)
    sizes = _ZERO * np.abs(vectors) @ spanned.lengths
    is_noise = np.abs(vectors) <= np.outer(sizes, errors)
    # Among near-collinear columns the errors cancel, so an entry's partners must shed theirs too.
    cancels = is_noise & (np.abs(vectors) * spanned.lengths > 0.01 * sizes[:, None])
    for at in np.flatnonzero(cancels.any(axis=1)):
        scaled = spanned.whitening[:, cancels[at]] / errors[cancels[at]]
        error = np.linalg.lstsq(scaled.T, vectors[at, cancels[at]] / errors[cancels[at]])[0]
        vectors[at] -= error @ spanned.whitening
    return vectors * ~is_noise


def _mixed(vectors: Floats, sizes: Floats) -> Floats:
    """A generic combination, which moves every pair that any of the vectors moves."""
    shares = np.random.default_rng(0).uniform(1, 2, len(vectors))
    return np.tensordot(shares / np.where(sizes > 0, sizes, 1.0), vectors, 1)


def _generic(problem: Problem, basis: Floats) -> Floats:
    is_tame = problem.samples and problem.samples[0].tame
    moved = np.asarray(basis[..., 1:].any(axis=(0, 1)))
    typical = problem.samples[0].stats if is_tame else problem.typical_of(moved)
    sizes = np.r_[1.0, np.hypot(np.sqrt(typical.variance), typical.mean - problem.origin)]
    return _mixed(basis, (np.abs(basis) @ sizes).max(axis=-1))


def _contrary(problem: Problem, rows: Rows, pairs: _Pairs, cone: _Cone) -> list[Block]:
    """Some of the rows that contradict the cone, if any do."""
    generic = _generic(problem, cone.basis)
    blocks = rows.map(partial(pairs.contrary, rows.n_rows, cone.inner, generic))
    return [block for block in blocks if block.n_rows]


def _cone_by_barrier(rows: Rows, pairs: _Pairs, basis: Floats, pivots: Indices) -> _Cone:
    """The directions within `basis` that separate, from the pairs that it moves, held in memory."""
    moved = np.concatenate(list(rows.map(partial(pairs.moved_by, basis))))
    if not len(moved):
        return _Cone(basis, np.zeros(basis.shape[1:]), pivots)
    overlap, inner = split_pairs(moved)
    mixes = _cleaned(overlap)
    remaining = np.tensordot(mixes, basis, 1)
    remaining *= np.abs(remaining) > 100 * _ZERO * np.tensordot(np.abs(mixes), np.abs(basis), 1)
    kept = ~overlap.independent
    return _Cone(remaining, np.tensordot(inner[kept], remaining, 1), pivots[kept])
