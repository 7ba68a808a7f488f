"""Maximising ℓ(β) − Σ (l1_ratio·|s·β| + (1 − l1_ratio)·(s·β)²/2) / C, with s each term's scale.

With more than two classes every line is free, because the penalty tells shifted lines apart.

| Data           | The proximal Newton step comes from                                |
|----------------|--------------------------------------------------------------------|
| small          | the exact Hessian, at every step                                   |
| long           | a sample's Hessian, starting at the optimum of growing samples     |
| wide, streamed | the Hessian of a working set of terms                              |
| wide           | coordinate ascent on a copy of the working set's columns           |
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from oddsmith.data.block import Block
from oddsmith.data.dense import Dense
from oddsmith.data.rows import ChangedRows, MemoryRows, Rows
from oddsmith.models.logistic import likelihood
from oddsmith.models.logistic.columns import gather_columns, row_weights
from oddsmith.models.logistic.objective import Objective
from oddsmith.models.logistic.problem import Problem
from oddsmith.models.logistic.solve import MOST_FACTORED, hessian_cost
from oddsmith.numeric.factor import cholesky
from oddsmith.numeric.types import Floats, Indices
from oddsmith.optimize.ascent import Outcome, Point, ascend
from oddsmith.optimize.column_model import ColumnModel
from oddsmith.optimize.matrix_model import MatrixModel
from oddsmith.optimize.proximal import HELD_AT_ZERO, Penalty, ProximalNewton, Quadratic

_FEW_UNKNOWNS = 120
_ROWS_PER_UNKNOWN = 8  # From here on, a Hessian repays what it costs.
_ROUGH_INDEPENDENCE = 1e-3
_DAMPING = 1e-13  # It keeps a step finite where terms repeat each other.
_SAMPLE_STEPS = 15
_QUICK_CELLS = 500_000


def climb_lasso(problem: Problem, start: Floats | None = None) -> Outcome:
    """The optimum under the problem's settings, from coefficients about its origin if given."""
    settings = problem.settings
    penalty = elastic_net(problem, problem.penalty_scale(), settings.C, settings.l1_ratio)
    lasso = Lasso(problem)
    point = lasso.first_point(penalty, start)
    outcome = lasso.climb(penalty, point, finest_target(problem))
    return outcome._replace(coef=sparsest(outcome.coef, penalty))


def elastic_net(problem: Problem, scale: Floats, C: float, l1_ratio: float) -> Penalty:
    l1, ridge = np.zeros((2, len(scale) + 1))
    l1[0] = 0.0 if problem.settings.fit_intercept else HELD_AT_ZERO
    l1[1:], ridge[1:] = l1_ratio / C * scale, (1 - l1_ratio) / C * scale**2
    return Penalty(l1, ridge)


def is_quick(problem: Problem) -> bool:
    """Whether a pass is so short that a few more, for the last digits, go unnoticed."""
    rows = problem.rows
    return isinstance(rows, MemoryRows) and rows.n_rows * rows.blocks[0].x.width <= _QUICK_CELLS


def finest_target(problem: Problem) -> Callable[[float], float]:
    if problem.settings.tol is None and is_quick(problem):
        return replace(problem, settings=replace(problem.settings, tol=1e-8)).target
    return problem.target


def sparsest(coef: Floats, penalty: Penalty) -> Floats:
    """The one answer where the lasso has many.

    With an even number of classes, a term's slopes may shift together until one of the middle two
    is zero, at no cost. Take the end that leaves them smaller.
    """
    if len(coef) % 2 or penalty.ridge.any():
        return coef
    slopes = coef[:, 1:]
    low, high = np.sort(slopes, axis=0)[len(coef) // 2 - 1 :][:2]
    shift = np.where(2 * slopes.mean(axis=0) < low + high, low, high)
    return np.hstack([coef[:, :1], slopes - shift])


@dataclass
class Lasso:
    """Climbs on one problem. Each leaves its working set and curvature to the next."""

    problem: Problem
    every_term: bool = False  # Whether the terms have been screened already.
    _direction: ProximalNewton | None = None
    _steering: Floats | None = None

    @cached_property
    def likelihood(self) -> Objective:
        return Objective(self.problem.rows, self.problem.origin, np.ones(self.problem.shape, bool))

    @cached_property
    def by_columns(self) -> bool:
        rows, (lines, size) = self.problem.rows, self.problem.shape
        if not isinstance(rows, MemoryRows) or lines * size <= _FEW_UNKNOWNS:
            return False
        x = rows.blocks[0].x
        stored = rows.n_rows * (x.width if isinstance(x, Dense) else 4 * x.width)
        return lines * size > MOST_FACTORED or stored < _ROWS_PER_UNKNOWN * lines * size**2

    def first_point(self, penalty: Penalty, warm: Floats | None = None) -> Point:
        """The better of the warm start and no slopes; or, on long data, the samples' optimum."""
        null = self.problem.null_coef()
        if warm is not None and warm.shape == null.shape:
            point = penalty.charged(self.likelihood(warm * (penalty.l1 < HELD_AT_ZERO)))
            counts = self.problem.counts
            if point.value > 1.01 * counts.weights @ np.log(np.maximum(counts.shares, 1e-300)):
                self.steer(point.coef)
                return point
        coef = self._climb_samples(penalty, null) if self._sampled else null
        self.steer(coef)
        return self.likelihood(coef)

    def steer(self, coef: Floats) -> None:
        """On long data, let the largest sample's Hessian stand in for the exact one at first."""
        if self._sampled:
            sample, everything = self.problem.samples[-1], np.arange(coef.shape[1])
            self._steering = self._hessian(sample.rows, everything, True, coef)
            self._steering.ravel()[:: coef.size + 1] += np.tile(self._prior, len(coef))

    def climb(
        self,
        penalty: Penalty,
        point: Point,
        target: Callable[[float], float],
        limit: int | None = None,
    ) -> Outcome:
        if self._direction is None:
            lines, size = self.problem.shape
            fewest = size if self.every_term or self._sampled or not penalty.l1[1:].any() else 0
            most = size if self.by_columns else max(MOST_FACTORED // lines, 2)
            self._direction = ProximalNewton(self._model_for, penalty, fewest, most)
        self._direction.penalty = penalty
        outcome = ascend(
            lambda coef: penalty.charged(self.likelihood(coef)),
            self._direction,
            penalty.charged(point),
            target,
            limit or self.problem.settings.step_limit,
        )
        # At a penalised optimum the likelihood still slopes, so the last small move counts.
        last = outcome.last
        loglik = last.loglik + float(np.vdot(last.gradient, outcome.coef - last.coef))
        outcome.steps[-1] = outcome.steps[-1]._replace(loglik=loglik)
        return outcome

    @cached_property
    def _sampled(self) -> bool:
        lines, size = self.problem.shape
        if self.by_columns or lines * size > MOST_FACTORED:
            return False
        return bool(self.problem.samples)

    @cached_property
    def _prior(self) -> Floats:
        """A weak ridge, which stands for the rows that a sample lacks."""
        problem = self.problem
        unit = problem.total_weight / problem.n_rows
        return np.r_[0.0, problem.prior_ridge(problem.samples[0].spread)] * unit

    def _climb_samples(self, penalty: Penalty, coef: Floats) -> Floats:
        problem = self.problem
        unknowns = coef.size * problem.total_weight / problem.n_rows
        for sample in problem.samples:
            lasso = Lasso(replace(problem, rows=sample.rows), every_term=True)
            lasso.by_columns = lasso._sampled = False
            steadied = Penalty(penalty.l1, penalty.ridge + self._prior / sample.least_chance)
            near = 0.1 * unknowns / sample.least_chance
            target = partial(_constant, near)
            coef = lasso.climb(steadied, lasso.likelihood(coef), target, _SAMPLE_STEPS).coef
        return coef

    def _model_for(self, positions: Indices) -> Quadratic:
        problem, rows = self.problem, self.problem.rows
        if not self.by_columns:
            return self._matrix_model(positions)
        assert isinstance(rows, MemoryRows)
        columns = gather_columns(
            rows.blocks,
            positions[1:] - 1,
            problem.origin,
            problem.extent,
            centred=problem.settings.fit_intercept,
        )
        lines = problem.shape[0]
        unknowns = lines * len(positions)
        affordable = unknowns <= MOST_FACTORED and unknowns**2 < 50 * lines * len(columns.values)
        return ColumnModel(
            columns,
            partial(row_weights, rows, problem.origin),
            lambda: self._matrix_model(positions) if affordable else None,
        )

    def _matrix_model(self, positions: Indices) -> Quadratic:
        whole, share = self.likelihood, len(positions) / self.problem.shape[1]
        cost = share * hessian_cost(replace(whole, free=whole.free[:, : len(positions)]))
        cost = 0.0 if self.by_columns else cost
        first, self._steering = self._steering, None
        return MatrixModel(partial(self._hessian, whole.rows, positions, cost > 2), cost, first)

    def _hessian(self, rows: Rows, positions: Indices, rough: bool, coef: Floats) -> Floats:
        """−∇²ℓ over the positions. A `rough` one is tried in float32."""
        origin, size = self.problem.origin, len(positions)
        if size < coef.shape[1]:
            rows = ChangedRows(rows, partial(keep_terms, positions[1:] - 1, coef, origin))
            coef, origin = coef.take(positions, axis=1), origin[positions[1:] - 1]
        information = partial(likelihood.information, coef, origin)
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = rows.sum(partial(information, rough=rough))
        if rough and not (
            np.isfinite(matrix).all()
            and cholesky(matrix[:size, :size]).independence > _ROUGH_INDEPENDENCE
        ):
            matrix, rough = rows.sum(information), False
        matrix = np.ascontiguousarray(matrix)
        matrix.ravel()[:: len(matrix) + 1] *= 1 + (1e-6 if rough else _DAMPING)
        return matrix


def keep_terms(terms: Indices, coef: Floats, origin: Floats, block: Block) -> Block:
    """The block with only these terms. What the others add to the scores becomes its offset."""
    others = coef.copy()
    others[:, 0] = others[:, terms + 1] = 0
    offset = block.scores(others, origin) if others.any() else block.offset
    return replace(block, x=block.x.choose(terms), offset=offset)


def _constant(value: float, _objective: float) -> float:
    return value
