"""The models of the likelihood that a proximal Newton step can use. `strategy` chooses one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from oddsmith.glm.objective import Objective
from oddsmith.glm.problem import Problem
from oddsmith.glm.strategy import hessian_cost, suits_fallback, suits_products
from oddsmith.glm.working_columns import gather_columns, row_weights
from oddsmith.linalg import cholesky
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import ChangedRows, MemoryRows, Rows
from oddsmith.optimize.column_model import ColumnModel
from oddsmith.optimize.matrix_model import MatrixModel
from oddsmith.optimize.product_model import ProductModel
from oddsmith.optimize.proximal import Quadratic
from oddsmith.typedefs import Floats, Indices

_ROUGH_INDEPENDENCE = 1e-3
_DAMPING = 1e-13  # It keeps a step finite where terms repeat each other.


@dataclass
class Quadratics:
    """Builds the model over a working set, which is given as positions among 1 + terms."""

    problem: Problem
    by_columns: bool
    steering: Floats | None = None  # A stand-in for the first Hessian, over every position.

    @cached_property
    def likelihood(self) -> Objective:
        problem = self.problem
        return replace(problem.objective(), free=problem.family.estimated(problem.shape[1]))

    def __call__(self, positions: Indices) -> Quadratic:
        problem, rows = self.problem, self.problem.rows
        if len(positions) == problem.shape[1] and suits_products(problem):
            return ProductModel(self.likelihood.by_class)
        if not (self.by_columns and isinstance(rows, MemoryRows)):
            return self._by_matrix(positions)
        centred = problem.settings.fit_intercept
        columns = gather_columns(
            rows, positions[1:] - 1, problem.origin, problem.reach[1:], centred
        )
        affordable = suits_fallback(problem.shape[0], len(positions), len(columns.values))
        return ColumnModel(
            columns,
            partial(row_weights, problem.family, rows),
            lambda: self._by_matrix(positions) if affordable else None,
        )

    def hessian(self, rows: Rows, positions: Indices, rough: bool, coef: Floats) -> Floats:
        """−∇²ℓ over the positions. A `rough` one is tried in float32."""
        origin, size = self.problem.origin, len(positions)
        if size < coef.shape[1]:
            rows = ChangedRows(rows, partial(_keep_terms, positions[1:] - 1, coef, origin))
            coef, origin = coef.take(positions, axis=1), origin[positions[1:] - 1]
        information = partial(self.problem.family.information, rows, coef, origin)
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = information(rough)
        if rough and not (
            np.isfinite(matrix).all()
            and cholesky(matrix[:size, :size]).independence > _ROUGH_INDEPENDENCE
        ):
            matrix, rough = information(), False
        matrix = np.ascontiguousarray(matrix)
        matrix.ravel()[:: len(matrix) + 1] *= 1 + (1e-6 if rough else _DAMPING)
        return matrix

    def _by_matrix(self, positions: Indices) -> Quadratic:
        whole, share = self.likelihood, len(positions) / self.problem.shape[1]
        cost = share * hessian_cost(replace(whole, free=whole.free[:, : len(positions)]))
        cost = 0.0 if self.by_columns else cost
        first, self.steering = self.steering, None
        return MatrixModel(partial(self.hessian, whole.rows, positions, cost > 2), cost, first)


def _keep_terms(terms: Indices, coef: Floats, origin: Floats, block: Block) -> Block:
    """The block with only these terms. What the others add to the scores becomes its offset."""
    others = coef.copy()
    others[:, 0] = others[:, terms + 1] = 0
    offset = block.scores(others, origin) if others.any() else block.offset
    return replace(block, x=block.x.choose(terms), offset=offset)
