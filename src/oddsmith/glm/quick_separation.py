"""Quick tests for and against separation. Where none decides, `separation` does."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.glm.certificate import largest_move
from oddsmith.glm.compiled_steps import compiled_steps
from oddsmith.glm.families import Binomial, Family, Ordinal
from oddsmith.glm.families.base import PerBlock
from oddsmith.glm.objective import Hessian, Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.separation import SAFE_MARGIN
from oddsmith.glm.solve import by_quasi_newton
from oddsmith.glm.spanning_tree import class_overlaps
from oddsmith.glm.strategy import newton_direction
from oddsmith.matrix.block import Block, stack
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.design_matrix import Bounds, Design
from oddsmith.matrix.rows import MemoryRows, Rows, changed
from oddsmith.notices import showing_progress
from oddsmith.optimize.ascent import ascend
from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, Mask

WELL_POSED = 1e-9  # The independence above which a Hessian's step can be trusted as a proof.
_ALL_RIGHT = -0.6  # A log-likelihood above log ½ leaves no row on the wrong side.
_STEPS, _SETTLED = 40, 1e-6
_CLEAR_MARGIN = 1e-6
_WEAKER_PRIORS = 0.1, 1e-2, 1e-3
_NEAREST_PER_TERM = 40
_FULL_ROUNDS = 4
_SUSPECTS = 10


def stale_step_rules_out(objective: Objective, point: Point) -> bool:
    """As `step_rules_out`, by the latest Hessian, if no row's curvature can have changed much."""
    hessian = objective.latest
    if not (hessian and hessian.factor.is_independent(WELL_POSED)):
        return False
    drift = largest_move(objective, point.coef - hessian.coef, point.coef)
    step = hessian.solve(point.gradient)
    return drift < 1 and math.e * largest_move(objective, step, point.coef) < SAFE_MARGIN


def step_rules_out(objective: Objective, hessian: Hessian, point: Point) -> bool:
    """Newton's step serves as the d of Stiemke's lemma, if it moves no row's odds by much."""
    if not hessian.factor.is_independent(WELL_POSED):
        return False
    step = hessian.solve(point.gradient)
    move = largest_move(objective, step, point.coef)
    if objective.family.couples_rows or not SAFE_MARGIN <= move < math.inf:
        return move < SAFE_MARGIN
    if objective.family.n_predictors > 1:
        return moves_little(objective, step)
    # Rows so certain that together they hold a millionth of H need not be part of the proof.
    squares, factor = (objective.reach**2 * objective.free)[objective.free], hessian.factor
    leverage = len(squares) * float(squares @ (1 / factor.diagonal)) / factor.independence
    curvature_of = partial(objective.family.curvature, point.coef, objective.origin)
    return moves_little(objective, step, curvature_of, 1e-6 / (leverage * objective.rows.n_rows))


def moves_little(
    objective: Objective, step: Floats, weights_of: PerBlock = Block.weights, least: float = 0.0
) -> bool:
    """Whether a step hardly moves any row whose weight is above the `least`."""
    family, origin = objective.family, objective.origin
    return not objective.rows.sum(partial(_count_moved, family, step, origin, weights_of, least))


def _count_moved(
    family: Family, step: Floats, origin: Floats, weights_of: PerBlock, least: float, block: Block
) -> int:
    moved = np.flatnonzero(~(family.move_sizes(block.x.matvec(step, origin)) < SAFE_MARGIN))
    return int(np.count_nonzero(weights_of(block.take(moved)) > least))


def separates_completely(problem: Problem, objective: Objective, coef: Floats) -> bool:
    """Look for coefficients that put every row on its own side, starting from `coef`.

    Only rows near the boundary decide whether there are any. So the search runs on a few of those,
    and passes over ever more rows check its result and add the rows that came nearest.
    """
    wanted = _NEAREST_PER_TERM * (coef.shape[1] + 10)
    working: list[Block] = []
    for rows in [*(sample.rows for sample in problem.samples), *[problem.rows] * _FULL_ROUNDS]:
        nearest = partial(_nearest, problem.family, coef, problem.origin, wanted / rows.n_rows)
        margins, blocks = zip(*rows.map(nearest), strict=True)
        if rows is problem.rows and min(margins) > _CLEAR_MARGIN:
            return True
        working += blocks
        near = replace(objective, rows=MemoryRows.of(stack(working)))
        # Scaled down, no row is so sure that it has lost its curvature.
        reached = _toward_all_right(near, coef / max(-min(margins) / 3, 1.0))
        if reached.value <= _ALL_RIGHT:
            return False
        coef = reached.coef
    return False


def loosened(problem: Problem, shrunk: Floats) -> Floats:
    """Follow the optimum roughly as the prior weakens, until no row is on the wrong side. With many
    classes that is far quicker than Newton's method on a likelihood that has no curvature left."""
    coef, ridge = shrunk, problem.prior().ridge
    for share in _WEAKER_PRIORS:
        nearest = partial(_nearest, problem.family, coef, problem.origin, 0.0)
        if min(margin for margin, _ in problem.rows.map(nearest)) > _CLEAR_MARGIN:
            break
        objective = problem.objective(problem.penalty(share * ridge[1:]))
        with showing_progress(None):
            reached = by_quasi_newton(problem, objective, coef, lambda value: 0.1 * abs(value))
        coef = reached.coef if reached else coef
    return coef


def _nearest(
    family: Family, coef: Floats, origin: Floats, share: float, block: Block
) -> tuple[float, Block]:
    """The least margin, and the share of rows that have the least, with no weights or offsets."""
    least = family.least_margins(coef, origin, block)
    if block.weight is not None:
        least[block.weight == 0] = np.inf
    count = int(share * block.n_rows) + 1
    # A bar from every eighth row is close enough, and spares sorting them all.
    bar = np.partition(least[::8], count // 8)[count // 8] if count < len(least) else np.inf
    picks = np.flatnonzero((least <= bar) & (least < np.inf))
    picks = picks[np.argsort(least[picks])[: 2 * count]]
    return float(least.min(initial=np.inf)), Block(block.x.take(picks), block.codes[picks])


def _toward_all_right(objective: Objective, coef: Floats) -> Point:
    def target(loglik: float) -> float:
        return math.inf if loglik > _ALL_RIGHT else _SETTLED

    with showing_progress(None):
        lead = compiled_steps(objective, coef, _SETTLED, _STEPS, _ALL_RIGHT)
        point = lead.last if lead else objective(coef)
        if point.value > _ALL_RIGHT:
            return point
        direction = newton_direction(objective, None, point.coef)
        return ascend(objective, direction, point, target, _STEPS).last


def isolates_a_class(objective: Objective, coef: Floats) -> bool:
    """Look, among the classes that `coef` suggests, for one that a plane cuts off from the rest.

    Any plane near it does so too, so every term is separated. Two other classes must overlap, so
    that the separation is not complete.
    """
    curvature_of = partial(objective.family.curvature, coef, objective.origin)
    overlaps = class_overlaps(objective, curvature_of)
    classes, closest = np.arange(len(coef)), divmod(int(overlaps.argmax()), len(coef))
    if _cuts_off(objective, classes == closest[0], np.isin(classes, closest)):
        return False
    suspects = np.argsort(overlaps.sum(axis=0))[:_SUSPECTS]
    return any(_cuts_off(objective, classes == k, classes >= 0) for k in suspects)


def _cuts_off(objective: Objective, side: Mask, counted: Mask) -> bool:
    """Whether the classes on one `side` have rows, and lie apart from the other `counted` ones."""
    rows = changed(objective.rows, partial(_as_two, side, counted))
    two = replace(objective, family=Binomial(), rows=rows, free=objective.free[-1:])
    has_rows = rows.sum(_count_events) > 0
    return has_rows and _toward_all_right(two, np.zeros(two.free.shape)).value > _ALL_RIGHT


def _as_two(side: Mask, counted: Mask, block: Block) -> Block:
    weight = np.sign(block.weights()) * counted[block.codes]
    return Block(block.x, side[block.codes].astype(block.codes.dtype), weight)


def _count_events(block: Block) -> int:
    return int(np.count_nonzero(block.codes * block.weights()))


def separating_terms(problem: Problem) -> tuple[int, ...]:
    """Terms on which some class lies wholly to one side of the others, ties allowed."""
    if problem.samples and not _separating_terms(problem, problem.samples[0].rows):
        return ()
    return _separating_terms(problem, problem.rows)


def _separating_terms(problem: Problem, rows: Rows) -> tuple[int, ...]:
    n_classes = len(problem.counts.rows)
    bounds = rows.sum(partial(_class_bounds, n_classes))
    low, high = bounds.low, bounds.high  # Classes × terms.
    found, varies = np.zeros(low.shape[1], bool), low.min(axis=0) < high.max(axis=0)
    if isinstance(family := problem.family, Ordinal):  # One slope must split them at every cut.
        for order in (family.order, family.order[::-1]):
            found |= (high[order[:-1]] <= low[order[1:]]).all(axis=0)
        return tuple(np.flatnonzero(found & varies).tolist())
    for k in range(n_classes):
        others = np.arange(n_classes) != k
        for below, above in (
            (high[k], low[others].min(axis=0)),
            (high[others].max(axis=0), low[k]),
        ):
            found |= (
                below <= above if problem.settings.fit_intercept else (below <= 0) & (above >= 0)
            )
    return tuple(np.flatnonzero(found & varies).tolist())


def _bounds(x: Design) -> Bounds:
    """Those of codes are 0 and 1 whatever the rows hold. An array's 0/1 columns need their own."""
    bounds = x.bounds()
    if isinstance(x, Coded) and not len(x.averages):
        counts = np.bincount(x.slots.ravel(), minlength=x.n_slots)[: x.n_terms]
        marks = np.delete(np.arange(x.n_terms), x.number_terms)
        bounds.low[marks], bounds.high[marks] = counts[marks] == x.n_rows, counts[marks] > 0
    return bounds


def _class_bounds(n_classes: int, block: Block) -> Bounds:
    counted = block.weights() > 0
    parts = [
        _bounds(block.x.take(np.flatnonzero(counted & (block.codes == k))))
        for k in range(n_classes)
    ]
    return Bounds(np.array([b.low for b in parts]), np.array([b.high for b in parts]))
