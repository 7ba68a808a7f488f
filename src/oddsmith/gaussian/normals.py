"""The classes' normal distributions, from moments, a shrinkage s and a pooling λ.

With Σ the pooled covariance, class k has (1 − λ)Σₖ + λΣ. Each is shrunk to (1 − s)Σ + s·diag(Σ).
Shared terms follow the pooled covariance. The other terms are regressed on them, and what is left
follows the class's covariance. So the density is a shared part times a part of the class's own.
Aliased terms are in neither part. They follow from the others.

Friedman (1989), Regularized discriminant analysis, JASA; the target here is the diagonal.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.compat import solve_triangular
from oddsmith.gaussian.conditioning import Conditioner
from oddsmith.gaussian.covariance import (
    LEAST_SHRINKAGE,
    Covariance,
    Diagonal,
    Full,
    Regression,
    SingularError,
    SquareRoot,
)
from oddsmith.gaussian.moments import Moments
from oddsmith.gaussian.precision import Precision
from oddsmith.typedefs import Floats, Indices, Mask

VARIANCE_FLOOR = 1e-9  # Of a column's overall variance.
_FEW_CLASSES = 3  # With more, blending every class's scatter again for each would be slow.


@dataclass(frozen=True)
class Normals:
    moments: Moments
    unbiased: bool
    own_terms: Mask  # The terms that have a covariance per class.
    shrinkage: float
    pooling: float
    aliased: Indices

    @cached_property
    def means(self) -> Floats:
        """The class means. A class that has no rows yet stands at the centre."""
        means, present = self.moments.means, self.moments.weights[:, None] > 0
        return means if present.all() else np.where(present, means, self.moments.centre)

    @cached_property
    def divisors(self) -> Floats:
        """What each class's scatter is divided by. Their sum divides the pooled one."""
        weights = self.moments.weights
        return weights - self.unbiased * (weights > 0)

    @cached_property
    def pooled_share(self) -> float:
        return 1 / float(self.divisors.sum() or 1)  # With one row a class, there is no scatter.

    @cached_property
    def pooled(self) -> Covariance:
        shares = [self.pooled_share] * len(self.moments.scatter)
        return self.moments.blend(shares).zeroed(self.aliased)

    @cached_property
    def variances(self) -> Floats:
        """The pooled variances, floored where they are zero. An aliased term has none."""
        variances = self.pooled.variances.copy()
        if len(flat := self.moments.flat):
            variances[flat] = VARIANCE_FLOOR * self.moments.overall_variances[flat]
            variances[self.aliased] = 0
        return variances

    def class_variances(self, position: int) -> Floats:
        """The diagonal of `of_class`."""
        return self.scatter_shares(position) @ self.moments.squares

    def scatter_shares(self, position: int) -> Floats:
        """What each class's scatter counts for in one class's covariance."""
        pooling = self.pooling if self.divisors[position] > 0 else 1
        shares = np.zeros(len(self.divisors)) + pooling * self.pooled_share
        if pooling < 1:
            shares[position] += (1 - pooling) / self.divisors[position]
        return shares

    def of_class(self, position: int) -> Covariance:
        """The class's covariance after pooling, and before shrinking."""
        shares = self.scatter_shares(position)
        if self.moments.form is Full and self.pooling and len(shares) > _FEW_CLASSES:
            own = shares[position] - shares[position - 1]
            parts = (own, self.moments.scatter[position]), (self.pooling, self.pooled)
            if own:
                return Full.total(parts).zeroed(self.aliased)
        return self.moments.blend(shares).zeroed(self.aliased)

    def with_choices(self, shrinkage: float, pooling: float) -> "Normals":
        """The same moments under other choices. A pooling of 1 shares every term."""
        own_terms = self.own_terms & (pooling < 1)
        other = replace(self, own_terms=own_terms, shrinkage=shrinkage, pooling=pooling)
        kept = "means", "divisors", "pooled_share", "pooled", "variances"
        vars(other).update({name: getattr(self, name) for name in kept})
        return other

    @cached_property
    def shared(self) -> Precision:
        """The precision of the shared terms. A term that has no variance is in no precision."""
        if self.own_terms.all():
            return Precision(~self.own_terms, 0.0)
        terms = ~self.own_terms & (self.variances > 0)
        matrix = self.pooled if terms.any() else Diagonal(self.variances)
        return matrix.precision(self.shrinkage, self.variances, terms)

    @cached_property
    def own(self) -> tuple[Precision, ...]:
        """Each class's precision of the other terms, if there are any."""
        if not self.own_terms.any():
            return ()
        regression = Regression(self.pooled, self.shared) if self.shared.terms.any() else None
        return tuple(self._own_precision(k, regression) for k in range(len(self.divisors)))

    def _own_precision(self, position: int, regression: Regression | None) -> Precision:
        matrix = self.of_class(position)
        try:
            if regression:
                return matrix.residual_precision(self.shrinkage, self.own_terms, regression)
            return matrix.precision(self.shrinkage, matrix.variances, self.own_terms)
        except SingularError as error:
            raise SingularError(error.terms, position) from None

    @cached_property
    def shared_coef(self) -> Floats:
        """−½·the shared distance, less what is the same for all classes, as coefficients."""
        deltas = self.means - self.moments.centre
        slopes = self.shared.solve(deltas)
        return np.column_stack([-0.5 * np.einsum("ij,ij->i", slopes, deltas), slopes])

    @cached_property
    def dimensions(self) -> int:
        """The number of terms that the densities are of."""
        return int(np.count_nonzero(self.shared.terms | self.own_terms))

    @cached_property
    def log_determinants(self) -> Floats:
        """Of each class's covariance."""
        own = [precision.log_determinant for precision in self.own] or [0.0] * len(self.means)
        return np.array([part + self.shared.log_determinant for part in own])

    @cached_property
    def conditionals(self) -> tuple[Conditioner, ...]:
        """What gaps are filled by: one for each class, or one for all."""
        if not self.own:
            return (Conditioner.of([self.shared], self.variances),)
        pairs = enumerate(self.own)
        return tuple(Conditioner.of([self.shared, p], self.class_variances(k)) for k, p in pairs)

    def oas_shrinkage(self) -> float:
        """The OAS estimate on the correlations; per class, the mean of them."""
        weights, total = self.moments.weights, self.moments.weights.sum()
        if not self.own_terms.any():
            return _oas_of(self.pooled, total)
        own = (1 - self.pooling) ** 2  # Pooling lends a class some of the others' rows.
        estimates = [
            _oas_of(self.of_class(k), 1 / (own / weights[k] + (1 - own) / total))
            for k in np.flatnonzero(weights).tolist()
        ]
        return float(np.mean(estimates))

    def covariance(self, position: int | None = None, directions: Floats | None = None) -> Floats:
        """The Σ that the model gives a class, or the shared one. With `directions` D, it is
        D·Σ·Dᵀ, for which no terms × terms matrix is formed."""
        vectors = np.eye(len(self.variances)) if directions is None else directions
        if self.alias_slopes is not None:
            vectors = directions = vectors + vectors[:, self.aliased] @ self.alias_slopes
        pooled = self.pooled.shrunk_times(self.shrinkage, self.variances, vectors)
        if position is None or not self.own_terms.any():
            return pooled if directions is None else pooled @ vectors.T
        matrix, slopes = self.of_class(position), self.shared.solve(pooled)
        residuals = vectors - slopes
        within = matrix.shrunk_times(self.shrinkage, matrix.variances, residuals) @ residuals.T
        return within + slopes @ pooled.T

    def draw(self, position: int, count: int, generator: np.random.Generator) -> Floats:
        """Rows × terms from one class."""
        rows = self._noise(self.pooled, self.variances, count, generator)
        if self.own_terms.any():
            matrix = self.of_class(position)
            own = self._noise(matrix, matrix.variances, count, generator)
            own += (1 - self.shrinkage) * self.pooled.times(self.shared.solve(rows - own))
            rows = np.where(self.own_terms, own, rows)
        if self.alias_slopes is not None:
            rows[:, self.aliased] = rows @ self.alias_slopes.T
        rows += self.means[position]
        return rows

    @cached_property
    def alias_slopes(self) -> Floats | None:
        """Aliased terms × terms: the slopes of each on those that are kept, unless none has any."""
        if self.moments.form is not SquareRoot or not len(self.aliased):
            return None
        root, kept = self.moments.overall.values, self.variances > 0
        basis, triangle = np.linalg.qr(root[:, kept])
        slopes = np.zeros((len(self.aliased), len(kept)))
        slopes[:, kept] = solve_triangular(triangle, basis.T @ root[:, self.aliased]).T
        return slopes

    def _noise(
        self, matrix: Covariance, variances: Floats, count: int, generator: np.random.Generator
    ) -> Floats:
        rest = Diagonal(matrix.ridge(self.shrinkage, variances))
        noise: Floats = np.sqrt(1 - self.shrinkage) * matrix.draw(generator, count)
        return noise + rest.draw(generator, count)


def _oas_of(matrix: Covariance, n_rows: float) -> float:
    return oas(matrix.squared_correlations(), int(np.count_nonzero(matrix.variances)), n_rows)


def oas(squares: float, n_terms: int, n_rows: float) -> float:
    """The oracle approximating shrinkage, from the sum of all squared correlations.

    Chen, Wiesel, Eldar and Hero (2010), Shrinkage algorithms for MMSE covariance estimation.
    """
    if n_terms < 2 or squares <= n_terms:
        return 1.0
    estimate = (squares + n_terms**2) / ((n_rows + 1) * (squares - n_terms))
    return float(min(max(estimate, LEAST_SHRINKAGE), 1))
