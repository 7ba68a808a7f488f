"""A covariance or scatter matrix Σ in one of four forms, and the precision of its shrunk form.

Shrinkage s gives (1 − s)Σ + s·diag(Σ). All is factorised as correlations, so units do not matter.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack, qr

from oddsmith.compat import solve_triangular
from oddsmith.errors import DataError
from oddsmith.gaussian.precision import Precision
from oddsmith.linalg import Root
from oddsmith.typedefs import Floats, Indices, Mask

LEAST_SHRINKAGE = 1e-9  # Any less may leave a singular covariance singular.
LEAST_EIGENVALUE = 1e-7  # Of the correlations. Below it, Σ keeps too few digits.
ROUNDING = 4e-15  # A value's relative error after a few operations, or as 15 digits of text.
CANCELLED = 1e-12  # What is left of a sum of squares, at most, when all of it should cancel.
_LEAST_PIVOT = 1e-10  # The share of a term's variance that earlier terms must leave unexplained.


class SingularError(DataError):
    """Some terms are combinations of earlier ones, in all classes or in the one at `position`."""

    def __init__(self, terms: Indices, position: int | None = None) -> None:
        super().__init__("The covariance is singular. Fit the model again with shrinkage.")
        self.terms, self.position = terms, position


@dataclass(frozen=True)
class Covariance(ABC):
    values: Floats

    @classmethod
    @abstractmethod
    def of_rows(cls, rows: Floats) -> Self:
        """rowsᵀ·rows."""

    @classmethod
    def total(cls, parts: Iterable[tuple[float, "Covariance"]]) -> Self:
        """Σ share·part, in new memory."""
        (share, first), *others = parts
        out = share * first.values
        for share, part in others:
            out += part.values if share == 1 else share * part.values
        return cls(out)

    def minus(self, part: "Covariance", _errors: Floats | None = None, /) -> Self:
        """Σ − part, written over `part`, with exact zeros where a variance all cancels."""
        left = type(self)(np.subtract(self.values, part.values, out=part.values))
        return left.zeroed((left.variances <= CANCELLED * self.variances).nonzero()[0])

    def zeroed(self, terms: Indices) -> Self:
        """The same with no variance in these terms, written over it."""
        if not len(terms):
            return self
        self.values[..., terms] = 0
        if isinstance(self, Full):
            self.values[terms] = 0
        return type(self)(self.values)

    def reduced(self, form: "Form") -> "Covariance":
        """The same in that form, if it is a plainer one."""
        return Diagonal(self.variances.copy()) if form is Diagonal else self

    def compacted(self) -> Self:
        """The same, as a model keeps it."""
        return self

    @property
    @abstractmethod
    def variances(self) -> Floats: ...

    @abstractmethod
    def times(self, vectors: Floats) -> Floats:
        """vectors·Σ."""

    @abstractmethod
    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        """Rows from the normal with mean 0 and this covariance."""

    @abstractmethod
    def squared_correlations(self) -> float:
        """Their sum, over all pairs of terms that vary."""

    @abstractmethod
    def precision(self, shrinkage: float, variances: Floats, terms: Mask) -> Precision:
        """That of these terms, with `variances` on the diagonal."""

    @abstractmethod
    def residual_precision(self, shrinkage: float, terms: Mask, on: "Regression") -> Precision:
        """That of what the regression leaves of these terms."""

    def shrunk_times(self, shrinkage: float, variances: Floats, vectors: Floats) -> Floats:
        """vectors·(the shrunk Σ, with `variances` on its diagonal)."""
        return (1 - shrinkage) * self.times(vectors) + vectors * self.ridge(shrinkage, variances)

    def ridge(self, shrinkage: float, variances: Floats) -> Floats:
        """What the diagonal of (1 − s)Σ lacks of `variances`."""
        return variances - (1 - shrinkage) * self.variances

    def _whitening(self, shrinkage: float, basis: Floats, terms: Indices) -> tuple[Floats, float]:
        """A whitening matrix of the combinations `basis`·x, and the log determinant of those."""
        shrunk = self.shrunk_times(shrinkage, self.variances, basis) @ basis.T
        inverse, log_determinant = _inverse_cholesky(shrunk, terms)
        return inverse @ basis, log_determinant


Form = type[Covariance]


@dataclass(frozen=True)
class Regression:
    """The regression of some terms on those of `precision`, under the pooled covariance."""

    pooled: Covariance
    precision: Precision

    @cached_property
    def solved(self) -> Floats:
        """The pooled values, times the inverse covariance of the regressors."""
        return self.precision.solve(self.pooled.values)


class Diagonal(Covariance):
    @classmethod
    def of_rows(cls, rows: Floats) -> Self:
        return cls(np.einsum("ij,ij->j", rows, rows))

    @property
    def variances(self) -> Floats:
        return self.values

    def times(self, vectors: Floats) -> Floats:
        return vectors * self.values

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        return generator.standard_normal((count, len(self.values))) * np.sqrt(self.values)

    def squared_correlations(self) -> float:
        return float(np.count_nonzero(self.values))

    def precision(self, shrinkage: float, variances: Floats, terms: Mask) -> Precision:  # noqa: ARG002
        return Precision(terms, _log_product(variances[terms]), scale=_scale(variances, terms))

    def residual_precision(self, shrinkage: float, terms: Mask, on: Regression) -> Precision:  # noqa: ARG002
        return self.precision(shrinkage, self.values, terms)


class Full(Covariance):
    @classmethod
    def of_rows(cls, rows: Floats) -> Self:
        return cls(rows.T @ rows.copy())  # NumPy is slow to mirror the triangle of A.T @ A.

    @property
    def variances(self) -> Floats:
        return self.values.diagonal()

    def times(self, vectors: Floats) -> Floats:
        return vectors @ self.values

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        return self.root().draw(generator, count)

    def root(self) -> "SquareRoot":
        eigenvalues, axes = np.linalg.eigh(self._correlations())
        return SquareRoot((axes * np.sqrt(eigenvalues.clip(0))) @ axes.T * np.sqrt(self.variances))

    def squared_correlations(self) -> float:
        correlations = self._correlations()
        return float(np.vdot(correlations, correlations))

    def precision(self, shrinkage: float, variances: Floats, terms: Mask) -> Precision:
        places, variances = terms.nonzero()[0], variances[terms]
        scale, is_whole = 1 / np.sqrt(variances), len(places) == len(terms)
        shrunk = (self.values if is_whole else self.values[np.ix_(terms, terms)]) * scale
        shrunk *= (1 - shrinkage) * scale[:, None]
        shrunk.flat[:: len(shrunk) + 1] = 1
        inverse, log_determinant = _inverse_cholesky(shrunk, places)
        added = _placed(np.multiply(inverse, scale, out=inverse), terms)
        return Precision(terms, log_determinant + _log_product(variances), added=added)

    def residual_precision(self, shrinkage: float, terms: Mask, on: Regression) -> Precision:
        basis = _residuals(on.precision.solve(on.pooled.values[terms]), shrinkage, terms)
        basis /= np.sqrt(self.variances[terms, None])
        added, log_determinant = self._whitening(shrinkage, basis, np.flatnonzero(terms))
        return Precision(terms, log_determinant + _log_product(self.variances[terms]), added=added)

    def _correlations(self) -> Floats:
        scale = _scale(self.variances, self.variances > 0)
        return self.values * scale * scale[:, None]


class SquareRoot(Covariance):
    """Σ = FᵀF for an F of no more rows than terms. Σ is never formed, as it would lose digits."""

    @classmethod
    def of_rows(cls, rows: Floats) -> Self:
        varying: Mask = np.count_nonzero(rows, axis=0) > 0
        if not varying.any():  # SciPy refuses an empty matrix before 1.14.
            return cls(np.zeros((0, len(varying))))
        return cls(_placed(qr(rows[:, varying], mode="raw", overwrite_a=True)[1], varying))

    @classmethod
    def total(cls, parts: Iterable[tuple[float, Covariance]]) -> Self:
        parts = list(parts)
        starts = np.cumsum([0, *(len(part.values) for _, part in parts)])
        out = np.empty((starts[-1], parts[0][1].values.shape[1]))
        for (share, part), start, end in zip(parts, starts, starts[1:], strict=False):
            np.multiply(part.values, np.sqrt(share), out=out[start:end])
        return cls(out) if len(parts) == 1 else cls.of_rows(out)

    def minus(self, part: Covariance, errors: Floats | None = None, /) -> Self:
        """It is found in the basis in which Σ is the identity. `errors` is as in `dependent`."""
        assert errors is not None
        terms = np.flatnonzero(self.variances)
        terms = np.setdiff1d(terms, self.dependent(terms, errors))
        basis, triangle = np.linalg.qr(self.values[:, terms])
        inverse = solve_triangular(triangle, np.eye(len(terms)))
        whitened = part.values[:, terms] @ inverse
        kept, axes = np.linalg.eigh(np.eye(len(terms)) - whitened.T @ whitened)
        kept[kept <= min(np.sqrt(errors[terms] @ inverse**2).sum(), 1e-4)] = 0
        left = type(self)((basis @ axes * np.sqrt(kept)).T @ self.values)
        return left.zeroed(np.flatnonzero(left.variances <= CANCELLED**2 * self.variances))

    def reduced(self, form: Form) -> Covariance:
        return self if form is SquareRoot else form.of_rows(self.values)

    @cached_property
    def variances(self) -> Floats:
        return Diagonal.of_rows(self.values).values

    def times(self, vectors: Floats) -> Floats:
        return vectors @ self.values.T @ self.values

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        return generator.standard_normal((count, len(self.values))) @ self.values

    def squared_correlations(self) -> float:
        return float(np.vdot(self._gram, self._gram))

    def precision(self, shrinkage: float, variances: Floats, terms: Mask) -> Precision:
        ridge = np.diag(np.sqrt(self.ridge(shrinkage, variances)[terms].clip(0)))
        kept = np.sqrt(1 - shrinkage) * self.values[:, terms]
        inverse, log_determinant = _inverse_qr(kept, ridge, terms)
        is_delicate = (inverse**2 @ variances[terms]).max() * LEAST_EIGENVALUE > 1
        added = _placed(inverse, terms)
        return Precision(terms, log_determinant, added=added, is_delicate=is_delicate)

    def residual_precision(self, shrinkage: float, terms: Mask, on: Regression) -> Precision:
        basis = _residuals(on.pooled.values[:, terms].T @ on.solved, shrinkage, terms)
        kept = np.sqrt(1 - shrinkage) * self.values @ basis.T
        ridge = (basis * np.sqrt(shrinkage * self.variances)).T
        inverse, log_determinant = _inverse_qr(kept, ridge, terms)
        return Precision(terms, log_determinant, added=inverse @ basis, is_delicate=True)

    def dependent(self, terms: Indices, errors: Floats) -> Indices:
        """Those of `terms` that are combinations of earlier ones, to within the values' rounding.

        `errors` holds each term's sum of squared rounding errors. As a ridge, it splits what the
        earlier terms leave of a term into a residual, and the error that rounding puts on that
        residual. The term is dependent if the error is the larger.
        """
        kept, unit = terms, np.sqrt(np.where(errors > 0, errors, 1))
        while True:
            identity = np.eye(len(kept))
            stacked = np.concatenate([self.values[:, kept] / unit[kept], identity])
            parts = np.abs(solve_triangular(Root.of(stacked).upper, identity))
            residuals = 1 - (parts**2).sum(axis=0)
            found = np.flatnonzero(residuals < 0.5)
            if not len(found):
                # Errors may all lean one way, as in shares that were divided by a rounded total.
                # That bound is sound only up to the first dependent term.
                found = np.flatnonzero(parts.sum(axis=0) ** 2 > residuals)[:1]
            if not len(found):
                return np.setdiff1d(terms, kept)
            kept = np.delete(kept, found)

    @cached_property
    def _gram(self) -> Floats:
        """ZZᵀ, for Z the factor of the correlations."""
        standard = self.values * _scale(self.variances, self.variances > 0)
        return standard @ standard.T


class LowRank(SquareRoot):
    """A root F of far fewer rows than terms. Only matrices of that many rows are ever formed."""

    @classmethod
    def of_rows(cls, rows: Floats) -> Self:
        return cls(rows)

    def compacted(self) -> Self:
        """Another root of Σ: the axes of the correlations, each times its standard deviation."""
        eigenvalues, rotation = np.linalg.eigh(self._gram)
        axes: Floats = np.ascontiguousarray(rotation.T[::-1]) @ self.values
        rank = np.count_nonzero(eigenvalues > 1e-14 * eigenvalues.max(initial=0))
        # The Gram matrix cannot see an axis that short, but a later batch may need it.
        if (Diagonal.of_rows(axes[rank:]).values > 1e-22 * self.variances).any():
            return type(self)(SquareRoot.of_rows(self.values).values)
        return type(self)(axes[:rank])

    def precision(self, shrinkage: float, variances: Floats, terms: Mask) -> Precision:
        # Woodbury: (I + ZᵀZ)⁻¹ = I − Zᵀ(I + ZZᵀ)⁻¹Z, in units of the ridge.
        ridge = self.ridge(shrinkage, variances)
        scale = _scale(ridge, terms)
        scaled = self.values * (np.sqrt(1 - shrinkage) * scale)
        is_partial = self.variances[~terms].any()  # Otherwise ZZᵀ is a multiple of `_gram`.
        gram = scaled @ scaled.T if is_partial else self._gram * ((1 - shrinkage) / shrinkage)
        inverse, log_determinant = _inverse_cholesky(gram + np.eye(len(gram)), np.arange(len(gram)))
        scaled *= scale
        if len(scaled):
            scaled = blas.dtrmm(1.0, inverse.T, scaled.T, side=1, overwrite_b=True).T
        return Precision(terms, log_determinant + _log_product(ridge[terms]), scale, removed=scaled)

    def residual_precision(self, shrinkage: float, terms: Mask, on: Regression) -> Precision:
        # Outside the span of the pooled root, only the ridge is left.
        ridge = shrinkage * self.variances
        scale = _scale(ridge, terms)
        span, coordinates = np.linalg.qr((on.pooled.values[:, terms] * scale[terms]).T)
        removed = _placed(span.T * scale[terms], terms)
        basis = removed - (1 - shrinkage) * coordinates @ on.solved
        added, log_determinant = self._whitening(shrinkage, basis, np.arange(len(basis)))
        return Precision(terms, log_determinant + _log_product(ridge[terms]), scale, added, removed)


def _residuals(slopes: Floats, shrinkage: float, terms: Mask) -> Floats:
    """The combinations that give each of `terms` less its regression, from the unshrunk slopes."""
    slopes *= shrinkage - 1
    slopes[np.arange(len(slopes)), np.flatnonzero(terms)] = 1
    return slopes


def _scale(variances: Floats, terms: Mask) -> Floats:
    scale: Floats = terms / np.sqrt(np.where(terms, variances, 1))
    return scale


def _log_product(values: Floats) -> float:
    return float(np.log(values).sum())


def _placed(columns: Floats, terms: Mask) -> Floats:
    """These columns at the places of `terms`, and zeros elsewhere."""
    if columns.shape[1] == len(terms):
        return np.ascontiguousarray(columns)
    out = np.zeros((len(columns), len(terms)))
    out[:, terms] = columns
    return out


def _inverse_qr(top: Floats, bottom: Floats, terms: Mask) -> tuple[Floats, float]:
    """What `_inverse_cholesky` gives for topᵀ·top + bottomᵀ·bottom."""
    triangle = Root.of(np.concatenate([top, bottom])).upper
    if not (pivots := np.abs(triangle.diagonal())).all():
        raise SingularError(np.flatnonzero(terms)[pivots == 0])
    # Solving keeps triangle·inverse near the identity, as whitening needs; `dtrtri` does not.
    return solve_triangular(triangle, np.eye(len(pivots))).T, 2 * _log_product(pivots)


def _inverse_cholesky(matrix: Floats, terms: Indices) -> tuple[Floats, float]:
    """L⁻¹ and the log determinant, for a matrix LLᵀ whose diagonal is near 1 or above."""
    if not len(matrix):
        return matrix, 0.0
    root, failed = lapack.dpotrf(matrix.T)
    if failed or root.diagonal().min() ** 2 < _LEAST_PIVOT:
        # A slight ridge carries the factorisation past each dependent term, to find them all.
        root, failed = lapack.dpotrf(matrix + 1e-13 * np.eye(len(matrix)))
        pivots = root.diagonal()[: failed or None]
        raise SingularError(terms[: len(pivots)][pivots < np.sqrt(2 * _LEAST_PIVOT)])
    log_determinant = 2 * _log_product(root.diagonal())
    return lapack.dtrtri(root, overwrite_c=True)[0].T, log_determinant
