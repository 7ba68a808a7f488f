"""Cholesky factors, and the search for columns that are combinations of earlier ones.

Both judge a matrix on a unit diagonal, so units never matter. A column's *independence* is its
squared residual on the earlier columns over 1 + |its coefficients|², because the rounding error of
that residual grows with the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from oddsmith.numeric.types import Floats, Mask

LEAST_INDEPENDENCE = 3e-13  # Below it, a float64 Gram matrix cannot tell a column from the others.


@dataclass
class Cholesky:
    lower: Floats
    diagonal: Floats
    damped: bool = False  # Whether the diagonal had to grow for the factor to exist.

    def solve(self, vector: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self.lower, vector, 1)[0]
        return solution

    def inverse(self) -> Floats:
        return self.inverse_lower.T @ self.inverse_lower

    @cached_property
    def inverse_lower(self) -> Floats:
        inverse: Floats = lapack.dtrtri(self.lower, 1)[0]
        return inverse

    @cached_property
    def independence(self) -> float:
        """That of the least independent column: 1 when all are orthogonal, 0 when singular."""
        if self.damped:
            return 0.0
        squares = lapack.dtrtri(self.lower, 1)[0]
        return 1 / float((np.square(squares, out=squares) @ self.diagonal).max())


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
class Span:
    """The independent columns of a Gram matrix, in order, and what the others are made of."""

    independent: Mask
    whitening: Floats  # rank × columns; its Gram matrix inverts the independent part.
    null_space: Floats  # One line for each dependent column: a combination that vanishes.

    def solve(self, vector: Floats) -> Floats:
        return self.whitening.T @ (self.whitening @ vector)


def span(gram: Floats) -> Span:
    size = len(gram)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    unit = gram / scale / scale[:, None]
    independent, combinations = np.zeros(size, bool), np.eye(size)
    whitening = np.zeros((size, size))
    for first in range(0, size, 128):  # In panels, so that most of the work is matrix products.
        stop = min(first + 128, size)
        earlier = whitening[:first, :first]
        explained = earlier @ unit[:first, first:stop]
        residual = unit[first:stop, first:stop] - explained.T @ explained
        panel = combinations[first:stop, :stop]
        panel[:, :first] = -explained.T @ earlier
        for j, line in enumerate(panel):
            if residual[j, j] > LEAST_INDEPENDENCE * (line @ line):
                independent[first + j] = True
                whitening[first + j, :stop] = line / np.sqrt(residual[j, j])
                slopes = residual[j + 1 :, j : j + 1] / residual[j, j]
                panel[j + 1 :] -= slopes * line
                residual[j + 1 :, j + 1 :] -= slopes * residual[j, j + 1 :]
    return Span(independent, whitening[independent] / scale, combinations[~independent] / scale)
