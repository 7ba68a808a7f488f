"""The fit that keeps every finite limit, under separation.

Across the open directions it maximises the likelihood of the pairs that are not separated. Along
them it maximises the posterior, which only the separated pairs and the prior change.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
from scipy.linalg import lstsq

from oddsmith.glm.certificate import Minorant, second_order_bound
from oddsmith.glm.families import Family
from oddsmith.glm.finish import finish
from oddsmith.glm.lone_levels import LoneLevel
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.open_directions import OpenDirections, PairTest
from oddsmith.glm.problem import PRIOR_C, Problem
from oddsmith.linalg import WELL_CONDITIONED, Root, cholesky
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.rows import MemoryRows, Rows, Sums, changed, remembered
from oddsmith.optimize.acceptance import Certificate, Stage, accept
from oddsmith.optimize.penalty import Penalty, QuadraticBlock
from oddsmith.optimize.point import Outcome, Point, Step
from oddsmith.typedefs import Floats, Mask

# With fewer of the rarest class for each coefficient, the limits predict far worse than a prior.
FEWEST_CASES = 3
_MOST_GATHERED = 1 << 23  # Cells.
_RARE = 0.25  # Of the share that each level would have if all were equal.
_ROUNDS = 30
_GROWTH = 8.0


@dataclass
class _HessianAlong(Hessian):
    """Over the coordinates of a basis. Its `positions` are the pivots."""

    basis: Floats  # Flattened.

    def solve(self, gradient: Floats) -> Floats:
        return (self.factor.solve(self.basis @ gradient.ravel()) @ self.basis).reshape(
            gradient.shape
        )


@dataclass(kw_only=True)
class _Posterior(Objective):
    """The prior is taken about its own peak along the open directions. That changes only a
    constant, which could be so large as to leave the rest no digits."""

    peak: Floats

    def __call__(self, coef: Floats) -> Point:
        loglik, gradient = self.rows.sum(partial(self.family.value_and_grad, coef, self.origin))
        pull = self.penalty_grad(shift := coef - self.peak)
        value = loglik - float(np.vdot(pull, shift)) / 2
        return Point(coef, value, (gradient - pull) * self.free, loglik)


@dataclass
class Limit:
    whole: Problem
    directions: OpenDirections
    levels: Sequence[LoneLevel]
    aliased: Mask | None = None

    @cached_property
    def problem(self) -> Problem:
        """That of the pairs that are not separated."""
        return self.directions.limit_of(self.whole)

    @property
    def keeps_rows(self) -> bool:
        return bool(self._counts[1].any())

    def has_enough_cases(self, case_weights: Floats | None) -> bool:
        """Whether the rows that are left can bear the finite estimates. A case of each class has
        its weight in `case_weights`, or else is a row."""
        factors = self.whole.settings.class_weight
        if isinstance(factors, Mapping) and not all(factors.values()):
            return False  # At the limit, even a trace of weight would win its class a region.
        weights, rows, _ = self._counts
        cases = rows if case_weights is None else weights / case_weights
        free = self.whole.objective(aliased=self.aliased).free
        unknowns = np.count_nonzero(free & ~self.directions.pivots)
        return self.keeps_rows and bool(cases[rows > 0].min() >= FEWEST_CASES * unknowns)

    def maximize(
        self, objective: Objective, proposal: Outcome, minorant: Minorant | None, unit: float
    ) -> Outcome:
        """From a proposal for the finite part, to a point at which both parts are accepted.

        The parts interact only through rounding and filled gaps, so a round or two settle them.
        """
        posterior, outcome = self.posterior(unit), proposal
        for count in range(_ROUNDS):
            posterior = replace(posterior, peak=self._peak(posterior, outcome.coef))
            opened = self._along(posterior, outcome.coef if count else self._start(posterior))
            if count and len(opened.steps) == 1:
                break
            moved = outcome._replace(coef=opened.coef, last=objective(opened.coef))
            if not (outcome.converged or self.whole.settings.learning_rate is None):
                return moved  # A rate that fails is reported.
            outcome = finish(self.problem, objective, moved, minorant)
            if outcome.coef is opened.coef or not outcome.converged:
                break
        else:
            outcome = outcome._replace(converged=False)
        return outcome._replace(converged=outcome.converged and opened.converged)

    def with_whole_loglik(self, outcome: Outcome) -> Outcome:
        """Only the rows with a separated pair are read again."""
        family, last = self.whole.family, outcome.steps[-1]
        value = partial(family.value_and_grad, outcome.coef, self.whole.origin)
        dropped = changed(self._separated_rows, self.directions.dropping(family))
        loglik = last.loglik + self._separated_rows.sum(value).loglik - dropped.sum(value).loglik
        return outcome._replace(steps=[*outcome.steps[:-1], last._replace(loglik=loglik)])

    def posterior(self, unit: float) -> _Posterior:
        """All of it that the open directions change. The prior weighs against cases of `unit`."""
        whole, moved = self.whole, self.directions.moved
        terms = np.asarray(moved[:, 1:].any(axis=0))
        ridge = np.full(len(terms), 1 / PRIOR_C)
        if np.delete(terms, whole.indicators).any():
            ridge = whole.prior_ridge(whole.typical_of(terms))
        ridge, blocks = np.r_[0, ridge * terms * unit], []
        for _, group in groupby(self.levels, lambda level: level.factor.columns):
            lone = list(group)
            if (matrix := _about_the_rest(lone)) is not None:
                blocks.append(QuadraticBlock(lone[0].factor.columns, matrix * unit))
                ridge[lone[0].factor.columns] = 0
        prior = Penalty(0 * ridge, ridge, tuple(blocks))
        rest = whole.family, self._separated_rows, whole.origin, whole.reach, moved, prior
        return _Posterior(*rest, peak=np.zeros(whole.shape))

    def hessian(self, posterior: Objective, coef: Floats) -> _HessianAlong:
        basis = self.directions.basis
        used = basis[:, posterior.free]
        factor = cholesky(used @ posterior.information(coef) @ used.T)
        if not factor.is_independent(WELL_CONDITIONED) and posterior.can_decompose:
            factor = Root.of(posterior.root(coef).upper @ used.T).cholesky()
        pivots, flat = np.flatnonzero(self.directions.pivots), basis.reshape(len(basis), -1)
        return _HessianAlong(factor, pivots, False, posterior.rows, coef, flat)

    def _peak(self, posterior: Objective, coef: Floats) -> Floats:
        """The point along the open directions that the prior favours."""
        assert posterior.penalty is not None
        basis, root, centred = (
            self.directions.basis,
            posterior.penalty.root,
            self.whole.family.centred,
        )
        used = np.flatnonzero(posterior.penalty.diagonal)
        root = root[np.ix_(np.flatnonzero(root.any(axis=1)), used)].T
        design = (centred(basis[..., used]) @ root).reshape(len(basis), -1).T
        sizes = np.linalg.norm(design, axis=0) + 1e-300
        target = (centred(coef[:, used]) @ root).ravel()
        shares = lstsq(design / sizes, target, 1e-13, lapack_driver="gelsy")[0] / sizes
        return np.asarray(coef - np.tensordot(shares, basis, 1))

    def _start(self, posterior: _Posterior) -> Floats:
        """Steep finite slopes can put separated rows so far on the wrong side that none has any
        curvature. Then the slopes are scaled down, and the optimum is followed as they grow."""
        peak, null = posterior.peak, self.whole.null_coef()
        ratio = posterior(peak).loglik / min(posterior(null).loglik, -1e-300)
        coef, scale = peak, 1.0
        if 10 < ratio < np.inf:
            scale = _GROWTH ** -math.ceil(math.log(ratio, _GROWTH))
            coef = peak * scale
        while scale < 1:
            coef = _GROWTH * self._along(replace(posterior, peak=peak * scale), coef).coef
            scale *= _GROWTH
        return coef

    def _along(self, posterior: Objective, coef: Floats) -> Outcome:
        """Newton's method, whose steps the acceptance check takes itself."""

        def certify(point: Point, tolerance: float) -> Certificate:
            known = Minorant(self.hessian(posterior, point.coef))
            return second_order_bound(posterior, known, point.coef, point.gradient, tolerance)

        point = posterior(coef)
        start = Outcome(coef, False, [Step.to(point, 0.0)], point)
        limits = self.whole.limits(0)._replace(max_iter=200)
        return accept(posterior, start, [Stage(certify, self.whole.target, safe=True)], limits)

    @cached_property
    def _separated(self) -> PairTest:
        return remembered(self.whole.rows, self.directions.separated)

    @cached_property
    def _counts(self) -> Sums[Floats, Floats, float]:
        whole = self.whole
        count = partial(_counts, whole.family, self._separated, len(whole.counts.rows))
        return whole.rows.sum(count)

    @cached_property
    def _separated_rows(self) -> Rows:
        """Those with a separated pair: a copy if they are few, or else by their weights."""
        rows, separated = self.whole.rows, self._separated
        if self.whole.family.couples_rows:  # No set may be cut.
            return rows
        if self._counts[2] > _MOST_GATHERED:
            return changed(rows, partial(_weighted, separated))
        blocks = list(rows.map(partial(_taken, separated)))
        return MemoryRows.of(stack([block for block in blocks if block.n_rows] or blocks[:1]))


def _about_the_rest(lone: Sequence[LoneLevel]) -> Floats | None:
    """The prior's precision on a category whose base level is lone or rare, and so is nothing to
    shrink toward. Every level is shrunk toward the mean of the ordinary ones instead."""
    if (shares := lone[0].factor.shares) is None:
        return None
    mean = np.array(shares)
    mean[[level.level for level in lone]] = 0
    if not mean.any() or mean[0] >= _RARE / len(mean):
        return None
    root = (np.eye(len(mean)) - mean / mean.sum())[:, 1:]
    return np.asarray(root.T @ root / PRIOR_C)


def _counts(
    family: Family, separated: PairTest, n_classes: int, block: Block
) -> Sums[Floats, Floats, float]:
    """Each class's weight and rows that keep a pair, and the cells of the rows that lose one."""
    apart = separated(block)
    paired = family.pair_probabilities(np.zeros(apart.shape), block) > 0
    kept = (paired & ~apart).any(axis=0) * block.weights()
    weights, rows = (np.bincount(block.codes, w, n_classes) for w in (kept, np.sign(kept)))
    cells = float(np.count_nonzero(apart.any(axis=0)) * (block.x.width + 4))
    return Sums((weights.astype(np.float64), rows.astype(np.float64), cells))


def _weighted(separated: PairTest, block: Block) -> Block:
    return replace(block, weight=block.weights() * separated(block).any(axis=0))


def _taken(separated: PairTest, block: Block) -> Block:
    return block.take(np.flatnonzero(separated(block).any(axis=0)))
