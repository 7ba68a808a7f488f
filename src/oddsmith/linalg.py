"""Cholesky factors, and the search for columns that are combinations of earlier ones.

Both judge a matrix on a unit diagonal, so units never matter. A column's *independence* is its
squared residual on the earlier columns over 1 + |its coefficients|², because the rounding error of
that residual grows with the coefficients.

A Gram matrix AᵀA squares the condition number of A, so it resolves only half of float64's digits.
Where that is too few, a `Root` holds the triangular factor of A's own QR decomposition.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from oddsmith.kernels.elimination import eliminate
from oddsmith.typedefs import Floats, Mask

LEAST_INDEPENDENCE = 3e-13  # Below it, a float64 Gram matrix cannot tell a column from the others.
WELL_CONDITIONED = 1e-10  # The independence above which a Gram matrix's factor has digits to spare.
RESOLUTION = 1e-12  # Of a column's length. A shorter residual is the rounding of its QR factor.
_FEW = 24  # Columns. With more, the determinant is seldom large enough to tell anything.
_PANEL = 128  # Columns taken together, so that most of the work is matrix products.
_UNDERFLOW = 1e-150  # A shorter column has no square, so it counts as zeros.


@dataclass
class Cholesky:
    lower: Floats
    diagonal: Floats
    damped: bool = False  # Whether the diagonal had to grow for the factor to exist.
    from_root: bool = False  # Whether it came from a QR decomposition, and so has twice the digits.
    _least: float = field(default=0.0, init=False)  # A lower bound on `independence`.

    def solve(self, vector: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self.lower, vector, 1)[0]
        return solution

    @cached_property
    def inverse_lower(self) -> Floats:
        inverse: Floats = lapack.dtrtri(self.lower, 1)[0]
        return inverse

    def is_independent(self, level: float) -> bool:
        """Whether `independence` is above a level, which the determinant often tells sooner."""
        if not (self._least or self.damped) and len(self.lower) <= _FEW:
            # On a unit diagonal, the least eigenvalue is at least the determinant over e.
            pivots = zip(self.lower.diagonal().tolist(), self.diagonal.tolist(), strict=True)
            self._least = math.prod([pivot * pivot / size for pivot, size in pivots]) / math.e
        return self._least > level or self.independence > level

    @cached_property
    def independence(self) -> float:
        """That of the least independent column: 1 when all are orthogonal, 0 when singular."""
        if self.damped:
            return 0.0
        inverse = lapack.dtrtri(self.lower, 1)[0]
        inverse *= np.sqrt(self.diagonal)
        return 1 / float(np.vecdot(inverse, inverse).max())


def cholesky(matrix: Floats) -> Cholesky:
    """Factorise a finite positive semidefinite matrix, damping it if it is singular."""
    diagonal = matrix.diagonal().copy()  # A view would keep the matrix alive.
    lower, failed = lapack.dpotrf(matrix.T, 1)
    if not failed:
        return Cholesky(lower, diagonal)
    size = np.where(diagonal > 0, diagonal, 1.0)
    for damping in (1e-12, 1e-8, 1e-4):
        lower, failed = lapack.dpotrf(matrix + np.diag(damping * size), 1)
        if not failed:
            return Cholesky(lower, diagonal, damped=True)
    return Cholesky(np.diag(np.sqrt(size)), diagonal, damped=True)


@dataclass(frozen=True)
class ColumnSpan:
    """The independent columns of a Gram matrix, in order, and what the others are made of."""

    independent: Mask
    whitening: Floats  # rank × columns; its Gram matrix inverts the independent part.
    null_space: Floats  # For each dependent column, a combination that vanishes and has 1 there.
    lengths: Floats  # Of the columns.

    def solve(self, vector: Floats) -> Floats:
        return self.whitening.T @ (self.whitening @ vector)


def span(gram: Floats) -> ColumnSpan:
    """By a blocked Cholesky factorisation that skips the dependent columns."""
    size = len(gram)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    unit = gram / scale / scale[:, None]
    independent, combinations = np.zeros(size, bool), np.eye(size)
    whitening = np.zeros((size, size))
    for first in range(0, size, _PANEL):
        stop = min(first + _PANEL, size)
        earlier = whitening[:first, :first]
        explained = earlier @ unit[:first, first:stop]
        residual = unit[first:stop, first:stop] - explained.T @ explained
        panel = combinations[first:stop]
        panel[:, :first] = -explained.T @ earlier
        lengths = eliminate(np.ascontiguousarray(residual), panel, first, LEAST_INDEPENDENCE)
        independent[first:stop] = lengths > 0
        whitening[first:stop] = panel / np.where(lengths > 0, lengths, np.inf)[:, None]
    null_space = combinations[~independent] / scale * scale[~independent, None]
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0))
    return ColumnSpan(independent, whitening[independent] / scale, null_space, lengths)


@dataclass(frozen=True)
class Root:
    """The triangle R with RᵀR = AᵀA. Those of blocks of rows add, by tall-skinny QR (TSQR).

    Demmel, Grigori, Hoemmen and Langou (2012), SIAM Journal on Scientific Computing.
    """

    upper: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        size = matrix.shape[1]
        upper = np.zeros((size, size))
        if matrix.size:
            packed = lapack.dgeqrt(min(32, *matrix.shape), matrix)[0][:size]
            upper[: len(packed)] = np.triu(packed)
        return cls(upper)

    def __add__(self, other: "Root") -> "Root":
        if not (size := len(self.upper)):
            return self
        return Root(lapack.dtpqrt(size, min(32, size), self.upper, other.upper)[0])

    @property
    def lengths(self) -> Floats:
        """Of A's columns."""
        return np.hypot.reduce(self.upper, axis=0, initial=0.0)  # type: ignore[no-any-return]

    def cholesky(self) -> Cholesky:
        """The factor of AᵀA. It is marked as damped where A is singular to rounding."""
        lengths = self.lengths * (self.lengths > _UNDERFLOW)
        damping = np.diag(np.where(lengths > 0, 1e-3 * RESOLUTION * lengths, 1.0))
        upper = (self + Root(damping)).upper
        lower = np.asfortranarray(upper.T * np.sign(upper.diagonal()))
        factor = Cholesky(lower, lengths**2, from_root=True)
        if lengths.all() and factor.independence > (0.1 * RESOLUTION) ** 2:
            return factor
        return Cholesky(lower, lengths**2, damped=True)

    def span(self, noise: Floats | float = 0.0) -> ColumnSpan:
        """`noise` is the length of each column's own rounding error, from before it reached A."""
        size, noise = len(self.upper), noise + RESOLUTION * self.lengths + _UNDERFLOW
        independent, combinations, rank = np.zeros(size, bool), np.eye(size), 0
        work, whitening = self.upper.copy(), np.zeros((size, size))
        for first in range(0, size, _PANEL):
            stop, earlier = min(first + _PANEL, size), rank
            panel = combinations[first:stop, :stop]
            panel[:, :first] = -work[:rank, first:stop].T @ whitening[:rank, :first]
            residuals = work[rank:stop, first:stop].T.copy()
            basis = np.zeros(residuals.shape)
            for j, (residual, vector) in enumerate(zip(residuals, panel, strict=True), first):
                for _ in range(2):  # Gram-Schmidt keeps its digits only when it is repeated.
                    parts = basis[: rank - earlier] @ residual
                    residual -= parts @ basis[: rank - earlier]
                    vector -= parts @ whitening[earlier:rank, :stop]
                if (length := np.hypot.reduce(residual, initial=0.0)) > np.abs(vector) @ noise[
                    :stop
                ]:
                    basis[rank - earlier], whitening[rank, :stop] = (
                        residual / length,
                        vector / length,
                    )
                    independent[j], rank = True, rank + 1
            if stop < size and rank > earlier:
                _rotate(work[earlier:stop, stop:], basis[: rank - earlier])
        whitening, null_space = whitening[:rank], combinations[~independent]
        # An explicit inverse is not backward stable. One step of iterative refinement mends that.
        null_space -= null_space @ self.upper.T @ (self.upper @ whitening.T) @ whitening
        return ColumnSpan(independent, whitening, null_space, self.lengths)


def _rotate(columns: Floats, basis: Floats) -> None:
    """Change coordinates in place, so that the first ones are those along an orthonormal basis."""
    packed, scales = lapack.dgeqrf(basis.T)[:2]
    columns[:] = lapack.dormqr("L", "T", packed, scales, columns, 64 * sum(columns.shape))[0]
    columns[: len(basis)] *= np.sign(packed.diagonal())[:, None]
