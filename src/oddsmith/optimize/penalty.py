"""The penalty that a fit subtracts from its log-likelihood, for each predictor's coefficients β:

    Σ l1·|β| + ½·βᵀQβ,    subject to lower ≤ β ≤ upper

Q is a diagonal, the ridge, plus dense blocks. With the diagonal alone this is the elastic net of
Zou and Hastie (2005), Regularization and variable selection via the elastic net.

The L1 term and the bounds make up the nonsmooth part, which is piecewise linear in each
coefficient. The Karush-Kuhn-Tucker (KKT) conditions ask that the gradient of all else lie in its
subdifferential.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.optimize.point import Point
from oddsmith.typedefs import Floats, Indices, Mask


class QuadraticBlock(NamedTuple):
    columns: slice
    matrix: Floats  # Symmetric and positive semidefinite.


class Box(NamedTuple):
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Penalty:
    """Each vector runs over the intercept, then the terms. All predictors share them."""

    l1: Floats
    ridge: Floats
    blocks: tuple[QuadraticBlock, ...] = ()
    bounds: Box | None = None
    shifts: bool = True  # Whether moving several predictors alike leaves the likelihood as it is.

    @cached_property
    def is_elastic_net(self) -> bool:
        """Whether it has no blocks, and bounds on nothing but the intercept."""
        return not (self.blocks or (self.bounds and np.isfinite(self._table[2:, 1:]).any()))

    @classmethod
    def of_ridge(cls, ridge: Floats, base: "Penalty | None" = None) -> "Penalty":
        """A ridge, on top of any other penalty."""
        return replace(base, ridge=base.ridge + ridge) if base else cls(np.zeros(len(ridge)), ridge)

    def among(self, positions: Indices) -> "Penalty":
        """The penalty on some coefficients. Blocks would tie them to the others."""
        assert not self.blocks
        bounds = self.bounds and Box(*(side[positions] for side in self.bounds))
        return Penalty(self.l1[positions], self.ridge[positions], (), bounds, self.shifts)

    def quadratic_grad(self, coef: Floats) -> Floats:
        """Q·β for each predictor."""
        gradient = self.ridge * coef
        for columns, matrix in self.blocks:
            gradient[:, columns] += coef[:, columns] @ matrix
        return gradient

    @cached_property
    def block_matrix(self) -> Floats:
        """Q less its ridge, written out."""
        whole = np.zeros((len(self.ridge), len(self.ridge)))
        for columns, matrix in self.blocks:
            whole[columns, columns] += matrix
        return whole

    @cached_property
    def diagonal(self) -> Floats:
        """That of Q."""
        diagonal = self.ridge.copy()
        for columns, matrix in self.blocks:
            diagonal[columns] += matrix.diagonal()
        return diagonal

    @cached_property
    def root(self) -> Floats:
        """Rows R with RᵀR = Q."""
        parts = [np.diag(np.sqrt(self.ridge))]
        for columns, matrix in self.blocks:
            values, vectors = np.linalg.eigh(matrix)
            parts.append(np.zeros((len(matrix), len(self.ridge))))
            parts[-1][:, columns] = (vectors * np.sqrt(np.maximum(values, 0))).T
        return np.vstack(parts)

    def project(self, coef: Floats) -> Floats:
        """The nearest coefficients within the bounds."""
        return coef.clip(*self.bounds) if self.bounds else coef

    def on(self, likelihood: Callable[[Floats], Point]) -> Callable[[Floats], Point]:
        return lambda coef: self.charged(likelihood(self.project(coef)))

    def charged(self, point: Point) -> Point:
        """The point with this penalty in its value. Its gradient stays the likelihood's."""
        coef = point.coef
        cost = np.abs(coef).dot(self.l1).sum() + np.vdot(coef, self.quadratic_grad(coef)) / 2
        return Point(coef, point.loglik - float(cost), point.gradient, point.loglik)

    def ascent_slope(self, coef: Floats, gradient: Floats, reached: Floats) -> float:
        """What a move promises: the smooth part's slope along it, less the rise in the L1 term."""
        smooth = (gradient - self.quadratic_grad(coef)) * (reached - coef)
        return float((smooth - self.l1 * (np.abs(reached) - np.abs(coef))).sum())

    def kkt_ratio(self, gradient: Floats) -> Floats:
        """Each term's steepest gradient over its L1 penalty. It leaves zero above 1."""
        steepest = np.abs(gradient).max(axis=0)
        ratio = np.full(len(steepest), np.inf)
        np.divide(steepest, self.l1, out=ratio, where=self.l1 > 0)
        return ratio

    def subdifferential(self, coef: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest slope of the nonsmooth part."""
        low, high = np.where(coef > 0, self.l1, -self.l1), np.where(coef < 0, -self.l1, self.l1)
        if self.bounds:
            low[coef <= self.bounds.lower], high[coef >= self.bounds.upper] = -np.inf, np.inf
        return low, high

    def kkt_residual(self, coef: Floats, gradient: Floats, ahead: Floats | None = None) -> Floats:
        """A subgradient of the penalised objective: the shortest, which is 0 at the optimum, or
        the one that suits the smooth part's gradient expected `ahead`."""
        smooth, (low, high) = gradient - self.quadratic_grad(coef), self.subdifferential(coef)
        return smooth - np.minimum(np.maximum(smooth if ahead is None else ahead, low), high)

    def face(self, coef: Floats) -> Mask:
        """The coefficients that sit at no kink and no bound."""
        face: Mask = (coef != 0) | (self.l1 == 0)
        if self.bounds:
            face &= (self.bounds.lower < coef) & (coef < self.bounds.upper)
        return face

    def recentred(self, coef: Floats) -> Floats:
        """Each term's slopes less their median, where an elastic net charges less for that. No
        probability changes."""
        middle = len(coef) // 2
        shifted = coef - np.partition(coef, middle, axis=0)[middle]
        sizes = np.abs([coef, shifted])
        before, after = (sizes * (self.l1 + self.ridge / 2 * sizes)).sum(axis=1)
        # With an even count of predictors a tie is common. Then it is enough that some is at 0.
        margin = np.where(coef.all(axis=0), 1e-14, -1e-14)
        return np.where(after < before * (1 + margin), shifted, coef)

    def separable(self, n_predictors: int = 1) -> Floats:
        """The rows l1, ridge, lower and upper, over the flattened coefficients, for the kernels."""
        return self._table if n_predictors == 1 else np.tile(self._table, n_predictors)

    @cached_property
    def _table(self) -> Floats:
        table = np.empty((4, len(self.l1)))
        table[0], table[1] = self.l1, self.ridge
        table[2], table[3] = self.bounds or (-np.inf, np.inf)
        return table
