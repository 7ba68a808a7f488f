"""The stages by which a proximal fit passes the acceptance check, the cheapest first."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from oddsmith.glm.certificate import (
    Minorant,
    first_order_bound,
    second_order_bound,
)
from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem, aliased_terms
from oddsmith.glm.strategy import can_factor, suits_tree
from oddsmith.matrix.rows import Rows
from oddsmith.optimize.acceptance import Certificate, Stage, accept
from oddsmith.optimize.active_set import ActiveSetNewton
from oddsmith.optimize.penalty import Penalty
from oddsmith.optimize.point import Direction, Outcome, Point, Tolerance
from oddsmith.optimize.proximal import ProximalNewton
from oddsmith.typedefs import Floats

_L1_GAP, _WIDE_L1_GAP = 1e-7, 1e-4  # Of the objective: what a first-order bound must prove.


class _Kept(NamedTuple):
    """The likelihood's Hessian on these rows, which are a `share` of all."""

    rows: Rows
    share: float
    coef: Floats
    matrix: Floats
    rough: bool


class PenaltyCheck:
    """Accepts proposals for one problem under any penalties, with every predictor free.

    It keeps the likelihood's Hessian from one to the next, for as long as that gives a bound.
    """

    def __init__(self, problem: Problem, likelihood: Objective, *, wide: bool) -> None:
        self._problem, self._likelihood, self._wide = problem, likelihood, wide
        self._kept: _Kept | None = None
        self._rough = True

    def accept(
        self,
        proposal: Outcome,
        direction: ProximalNewton,
        tolerance: Tolerance,
        point: Point | None = None,
    ) -> Outcome:
        """`direction` made the proposal, and `point` is the likelihood there, if that is known."""
        penalty, limits = direction.penalty, self._problem.limits(len(proposal.steps))
        stages = self._stages(penalty, tolerance, direction)
        objective = penalty.on(self._likelihood)
        return accept(objective, proposal, stages, limits, point and penalty.charged(point))

    def forget(self) -> None:
        """Form a new Hessian at the next proposal."""
        self._kept = None

    def _stages(self, penalty: Penalty, tolerance: Tolerance, own: Direction) -> Iterator[Stage]:
        problem = self._problem
        objective = problem.objective(penalty)
        duality_gap = (_WIDE_L1_GAP if self._wide else _L1_GAP) * penalty.l1[1:].any()

        def first_order(direction: Direction, safe: bool) -> Stage:
            return Stage(
                lambda point, _: first_order_bound(objective, penalty, point, can_factor=factored),
                lambda value: max(tolerance(value), 2 * duality_gap * abs(value)),
                direction,
                safe,
            )

        def second_order(
            minorant_at: Callable[[Floats], Minorant | None], direction: Direction, safe: bool
        ) -> Stage:
            certify = partial(_penalised_bound, objective, penalty, minorant_at)
            return Stage(certify, tolerance, direction, safe)

        factored = can_factor(objective)
        on_all_rows = partial(self._renewed, objective, problem.rows, 1.0)
        if penalty.is_elastic_net and suits_tree(objective):
            yield first_order(own, True)
        elif factored and not self._wide and not self._lacks_hessian(penalty):
            if self._kept:
                yield second_order(partial(self._stale, objective), own, False)
            for sample in problem.samples[-1:]:
                renewed = partial(self._renewed, objective, sample.rows, sample.min_probability)
                yield second_order(renewed, own, False)
            yield second_order(on_all_rows, own, False)
        yield first_order(own, self._wide)
        if self._kept and self._stale(objective, self._kept.coef):
            # The Hessian is sound, so only a long step, such as a rare level's, denied the bound.
            yield second_order(on_all_rows, own, True)
        if factored and objective.can_decompose:
            moving = np.hstack([objective.free[:, :1], self._likelihood.free[:, 1:]])
            own = plain = ActiveSetNewton(
                replace(self._likelihood, free=moving).root, penalty, moving
            )

            def certify(point: Point, goal: float) -> Certificate:
                minorant, ahead = Minorant(objective.hessian(point.coef)), plain.solution(point)[1]
                return _penalised_bound(objective, penalty, lambda _: minorant, point, goal, ahead)

            if self._lacks_hessian(penalty):
                yield first_order(plain, False)
            yield Stage(certify, tolerance, plain, safe=True)
        yield first_order(own, True)

    def _lacks_hessian(self, penalty: Penalty) -> bool:
        """Whether aliased terms make every Hessian singular. It is asked once one has failed."""
        is_bare = not (penalty.ridge.any() or penalty.blocks)
        return is_bare and not self._rough and self._has_aliases

    @cached_property
    def _has_aliases(self) -> bool:
        return aliased_terms(self._problem) is not None

    def _renewed(
        self, objective: Objective, rows: Rows, share: float, coef: Floats
    ) -> Minorant | None:
        """In float32 at first, and in float64 once that has proved too coarse."""
        while True:
            with np.errstate(over="ignore", invalid="ignore"):
                matrix = objective.family.information(rows, coef, objective.origin, self._rough)
            self._kept = _Kept(rows, share, coef, matrix, self._rough)
            if (found := self._stale(objective, coef)) or not self._rough:
                return found
            self._rough = False

    def _stale(self, objective: Objective, _coef: Floats) -> Minorant | None:
        assert self._kept
        rows, share, anchor, matrix, rough = self._kept
        on_rows, penalty = objective, objective.penalty
        if penalty and rows is not objective.rows:
            on_rows = replace(
                objective, rows=rows, penalty=replace(penalty, ridge=penalty.ridge / share)
            )
        hessian = on_rows.factorised(on_rows.penalised(matrix.copy()), anchor, rough=rough)
        return None if hessian is None else Minorant(hessian, share)


def _penalised_bound(
    objective: Objective,
    penalty: Penalty,
    minorant_at: Callable[[Floats], Minorant | None],
    point: Point,
    tolerance: float,
    ahead: Floats | None = None,
) -> Certificate:
    coef = point.coef
    # Along moves that change no probability, the gradient is only rounding.
    gradient, shifted = objective.family.centred(point.gradient), 0.0
    residual = penalty.kkt_residual(coef, gradient, ahead)
    if objective.family.n_reference:
        shifted = _balance(residual, gradient, coef, penalty)
    if (minorant := minorant_at(coef)) is None:
        return Certificate(math.inf, np.zeros(coef.shape))
    found = second_order_bound(objective, minorant, coef, residual, tolerance - shifted)
    return found._replace(bound=found.bound + shifted)


def _balance(residual: Floats, gradient: Floats, coef: Floats, penalty: Penalty) -> float:
    """Make each term's residuals sum to 0, in place. Return twice what moving all its predictors
    alike could gain, which only the penalty feels. Kinks and bounds take up what they can."""
    chosen = gradient - penalty.quadratic_grad(coef) - residual  # The subgradient.
    (low, high), over = penalty.subdifferential(coef), residual.sum(axis=0)
    room = np.minimum(np.where(over > 0, high - chosen, chosen - low), np.abs(over))
    room *= ~penalty.face(coef)
    residual -= room * (over / np.maximum(np.maximum(room.sum(axis=0), np.abs(over)), 1e-300))
    over, sizes = residual.sum(axis=0), np.abs(coef).max(axis=0)
    residual -= over / len(coef)
    scale = penalty.l1 + np.abs(gradient).max(axis=0)
    # The best shift leaves some slope on each side of 0, unless a block ties it to other terms'.
    if penalty.blocks:
        scale += np.abs(penalty.block_matrix) @ sizes
        sizes[penalty.block_matrix.any(axis=0)] = 1e150
    over = (over * (np.abs(over) > 1e-13 * scale))[1:]
    rises, ridge = 2 * np.abs(over) * sizes[1:], penalty.ridge[1:]
    return float((np.minimum(rises, over**2 / ridge / len(coef)) if ridge.all() else rises).sum())
