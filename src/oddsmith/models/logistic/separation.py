"""Separation: directions in which the likelihood rises for ever.

Each row and wrong class make a *pair*, with a vector a such that aᵀβ is the margin of the row's own
class over that one. A direction separates if no margin falls along it and some rise. By Stiemke's
lemma, a set of pairs *overlaps* (none of its margins can rise) if Σ u·a = 0 for some u > 0.

With q the wrong class's probability and d the fit of aᵀd ≈ 1 by least squares under weights q, the
choice u = q·(1 − aᵀd) does that whenever every aᵀd < 1. Separating directions leave overlapping
pairs alone, so they span the null space of those, and a term is separated if it appears there.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.rows import MemoryRows, Rows
from oddsmith.models.logistic import likelihood
from oddsmith.models.logistic.likelihood import margins
from oddsmith.models.logistic.objective import Hessian, Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.solve import Start, climb
from oddsmith.models.posterior import probabilities
from oddsmith.numeric.factor import span
from oddsmith.numeric.types import Floats, Mask
from oddsmith.optimize.ascent import Point

WELL_POSED = 1e-9  # The independence above which a Hessian's step can be trusted as a proof.
_LEAST_CHANCE = 1e-7  # A pair with a smaller q is left for the exact test.
_SAFE_MARGIN = 0.5
_ZERO = 1e-9  # Of the largest margin that a direction could give.
_ROUNDS = 6
_ROWS_PER_UNKNOWN = 200
_MOST_ADDED = 4096


@dataclass(frozen=True)
class Separation:
    terms: tuple[int, ...]
    complete: bool  # Whether every row is on its own side.


class _Cone(NamedTuple):
    """Some rows' separating directions: a basis of their span, and one that is inside."""

    basis: Floats  # directions × lines × (1 + terms)
    inner: Floats


def step_rules_out(problem: Problem, objective: Objective, hessian: Hessian, point: Point) -> bool:
    """The quick test: Newton's step serves as d, if it moves no row's odds by much."""
    independence = hessian.factor.independence
    if independence < WELL_POSED:
        return False
    step = hessian.solve(point.gradient)
    if _largest_move(problem, step) < _SAFE_MARGIN:
        return True
    # Rows so certain that together they hold a millionth of H need not be part of the proof.
    squares = (problem.reach**2 * objective.free)[objective.free]
    leverage = len(squares) * float(squares @ (1 / hessian.factor.diagonal)) / independence
    least = 1e-6 / (leverage * objective.rows.n_rows)
    return not objective.rows.sum(partial(_count_moved, step, problem.origin, point.coef, least))


def moves_little(problem: Problem, step: Floats) -> bool:
    return not problem.rows.sum(partial(_count_moved, step, problem.origin, None, 0.0))


def _largest_move(problem: Problem, step: Floats) -> float:
    return min(len(step), 2) * float((np.abs(step) @ problem.reach).max())


def _count_moved(
    step: Floats, origin: Floats, coef: Floats | None, least: float, block: Block
) -> int:
    change = block.x.scores(step, origin)
    reach = np.abs(change[0]) if len(step) == 1 else np.ptp(change, axis=0)
    moved = block.take(np.flatnonzero(~(reach < _SAFE_MARGIN)))
    weight = moved.weights()
    if coef is not None and len(coef) == 1:
        weight = likelihood.local_weights(coef, origin, moved)[0]
    return int(np.count_nonzero(weight > (least if len(step) == 1 else 0.0)))


def find_separation(problem: Problem, objective: Objective, coef: Floats) -> Separation | None:
    """The exact verdict for an objective with no aliased terms. `coef` only speeds it up.

    Long data is judged on a sample, which grows by the rows that contradict its verdict.
    """
    enough = _ROWS_PER_UNKNOWN * np.count_nonzero(objective.free)
    sampled = [sample.rows for sample in problem.samples]
    working = next((rows for rows in sampled if rows.n_rows >= enough or rows is sampled[-1]), None)
    while True:
        rows = working or problem.rows
        cone, coef = _cone(problem, replace(objective, rows=rows), coef)
        if not len(cone.basis):
            return None
        contrary = [] if working is None else _contrary_blocks(problem, cone)
        if working is None or not contrary:
            break
        working = MemoryRows([*working.blocks, *contrary], working.threads)
    if not cone.inner.any():
        return None
    sizes = np.abs(cone.basis[..., 1:]) * problem.extent
    involved = (sizes > 1e-6 * _reach(problem, cone.basis)[:, None, None]).any(axis=(0, 1))
    complete = len(cone.basis) == np.count_nonzero(objective.free)
    return Separation(tuple(np.flatnonzero(involved).tolist()), complete)


def _cone(problem: Problem, objective: Objective, coef: Floats) -> tuple[_Cone, Floats]:
    for last_try in (False, True):
        basis, cuts = _null_space_of_overlap(objective, coef)
        if not len(basis):
            return _Cone(basis, np.zeros_like(coef)), coef
        basis /= _reach(problem, basis)[:, None, None]
        # Each basis vector alone holds one dependent coefficient, so this is coef's part in them.
        own = (np.count_nonzero(basis, axis=0) == 1) & (basis != 0)
        held = own.reshape(len(basis), -1).argmax(axis=1)
        pivots = basis.reshape(len(basis), -1)[np.arange(len(basis)), held]
        for guess in (coef, sum(cuts, np.zeros_like(coef))):
            cone = _Cone(basis, np.tensordot(guess.take(held) / pivots, basis, 1))
            if not objective.rows.sum(
                partial(_count_contrary, _probes(problem, cone), problem.origin)
            ):
                return cone, coef
        if not last_try and len(basis) > 8:
            coef = climb(problem, objective, Start(coef), 25).coef
        else:
            break
    return _cone_by_programme(problem, objective.rows, basis), coef


def _null_space_of_overlap(objective: Objective, coef: Floats) -> tuple[Floats, list[Floats]]:
    """Set aside the pairs that spoil the proof, until the rest are shown to overlap."""
    cuts: list[Floats] = []
    free = objective.free
    for _ in range(_ROUNDS):
        chances = partial(_chances, coef, tuple(cuts), objective.origin)
        gram, gradient = objective.rows.sum(partial(_normal_equations, chances, objective.origin))
        spanned = span(objective.among_free(likelihood.from_pairs(gram)))
        step = np.zeros(coef.shape)
        step[free] = spanned.solve(gradient[free])
        if not objective.rows.sum(partial(_count_spoilers, chances, step, objective.origin)):
            vectors = spanned.null_space
            break
        cuts.append(step)
    else:
        vectors = np.eye(int(free.sum()))
    basis = np.zeros((len(vectors), *coef.shape))
    basis[:, free] = vectors
    return basis, cuts


class _Sums(NamedTuple):
    gram: Floats
    gradient: Floats

    def __add__(self, other: "_Sums") -> "_Sums":  # type: ignore[override]
        return _Sums(self.gram + other.gram, self.gradient + other.gradient)


def _chances(coef: Floats, cuts: tuple[Floats, ...], origin: Floats, block: Block) -> Floats:
    """w·q for the pairs still in play, and 0 for the others."""
    by_class, every = probabilities(block.scores(coef, origin)).T, np.arange(block.n_rows)
    by_class[block.codes, every] = 0
    chances = by_class if len(coef) > 1 else by_class.sum(axis=0, keepdims=True)
    playing = chances > _LEAST_CHANCE
    for cut in cuts:
        playing &= margins(cut, origin, block) < _SAFE_MARGIN
    return np.ascontiguousarray(chances * playing * block.weights())


def _normal_equations(chances_of: partial[Floats], origin: Floats, block: Block) -> _Sums:
    chances, y = chances_of(block), block.codes
    if len(chances) == 1:
        gram = block.x.gram(chances[0], origin)
        return _Sums(gram, block.x.sums(chances * (2.0 * y - 1), origin))
    own = np.eye(len(chances))
    gram = likelihood.pair_grams(
        block, len(chances), lambda run: (own[:, run.codes], chances_of(run)), origin
    )
    residuals = -chances
    residuals[y, np.arange(block.n_rows)] = chances.sum(axis=0)
    return _Sums(gram, block.x.sums(residuals, origin))


def _count_spoilers(chances_of: partial[Floats], step: Floats, origin: Floats, block: Block) -> int:
    # The bar is above that of a cut, so that each cut takes the doubtful neighbours too.
    return int(np.count_nonzero((margins(step, origin, block) > 0.9) & (chances_of(block) > 0)))


def _reach(problem: Problem, directions: Floats) -> Floats:
    """The largest score that each direction could give."""
    reach: Floats = (np.abs(directions) @ problem.reach).max(axis=-1)
    return np.maximum(reach, 1e-300)


def _probes(problem: Problem, cone: _Cone) -> tuple[Floats, Floats]:
    """The inner direction, and a generic one that moves every pair that any in the span moves."""
    generic = np.tensordot(np.random.default_rng(0).uniform(1, 2, len(cone.basis)), cone.basis, 1)
    return cone.inner / _reach(problem, cone.inner), generic / _reach(problem, generic)


def _contrary(probes: tuple[Floats, Floats], origin: Floats, block: Block) -> Mask:
    """Rows with a pair that the span moves, but that the inner direction does not separate."""
    inner, generic = (margins(probe, origin, block) for probe in probes)
    contrary: Mask = np.logical_or.reduce((inner <= _ZERO * 1e-3) & (np.abs(generic) > _ZERO))
    return contrary if block.weight is None else contrary & (block.weight > 0)


def _count_contrary(probes: tuple[Floats, Floats], origin: Floats, block: Block) -> int:
    return int(np.count_nonzero(_contrary(probes, origin, block)))


def _contrary_blocks(problem: Problem, cone: _Cone) -> list[Block]:
    take = partial(_take_contrary, _probes(problem, cone), problem.origin, problem.rows.n_rows)
    return [block for block in problem.rows.map(take) if block.n_rows]


def _take_contrary(
    probes: tuple[Floats, Floats], origin: Floats, n_rows: int, block: Block
) -> Block:
    found = np.flatnonzero(_contrary(probes, origin, block))
    most = max(_MOST_ADDED * block.n_rows // n_rows, 16)
    return block.take(found[:: len(found) // most + 1])


def _moved_pairs(basis: Floats, origin: Floats, block: Block) -> Floats:
    """The distinct pairs that the basis moves, in its coordinates."""
    kept = block.take(np.flatnonzero(block.weights()))
    pairs = np.stack([margins(vector, origin, kept).ravel() for vector in basis], axis=1)
    pairs[np.abs(pairs) < _ZERO * 1e-2] = 0
    return np.unique(pairs[np.abs(pairs).max(axis=1) > _ZERO], axis=0)


def _cone_by_programme(problem: Problem, rows: Rows, basis: Floats) -> _Cone:
    """Maximise Σ t, where A·b ≥ t and 0 ≤ t ≤ 1: t is 1 on just the pairs that can be separated."""
    from scipy import optimize, sparse  # Slow to import, and seldom needed.

    pairs = np.concatenate(list(rows.map(partial(_moved_pairs, basis, problem.origin))))
    pairs /= np.abs(pairs).max(axis=1, keepdims=True)
    count, size = pairs.shape
    solution = optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(-pairs), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    ).x
    if solution is None:
        return _Cone(basis[:0], np.zeros(basis.shape[1:]))
    overlapping = pairs[solution[size:] < 0.5]
    remaining = np.tensordot(span(overlapping.T @ overlapping).null_space, basis, 1)
    remaining /= _reach(problem, remaining)[:, None, None]
    return _Cone(remaining, np.tensordot(solution[:size], basis, 1) * (len(overlapping) < count))
