"""The distribution of a row's unknown terms M, given its observed terms O.

With P the precision and d the deviation from the mean, zero in M, the conditional mean of d_M is
−P_MM⁻¹(P·d)_M, and its covariance is P_MM⁻¹. The squared distance of the row so completed is that
of its observed terms alone, and |Σ_OO| = |Σ|·|P_MM|. So only the gaps' own block is factorised.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from oddsmith.compat import solve_triangular
from oddsmith.gaussian.covariance import LEAST_EIGENVALUE, Covariance, Diagonal, Full, SquareRoot
from oddsmith.gaussian.patterns import Gapped
from oddsmith.gaussian.precision import Precision
from oddsmith.kernels import normal_gaps
from oddsmith.kernels.few_rows import sized
from oddsmith.typedefs import Floats, Indices, Mask

_MOST_EXPANDED = 512  # Terms, for which a low-rank precision is multiplied out.


class Filled(NamedTuple):
    log_determinants: Floats  # Each row's log |P_MM|.
    scatter: Covariance | None = None  # Σ weight·P_MM⁻¹


@dataclass(frozen=True)
class Conditioner(ABC):
    free: Mask  # The terms that have a variance. A gap in any other takes the mean.
    diagonal: Floats  # Of P.

    @staticmethod
    def of(parts: Sequence[Precision], variances: Floats) -> "Conditioner":
        """For the sum of these precisions, whose terms have about these `variances`."""
        free, zeros = np.logical_or.reduce([part.terms for part in parts]), 0.0 * variances
        scale = sum((part.scale**2 for part in parts if part.scale is not None), zeros)
        if not (factors := [pair for part in parts for pair in part.factors]):
            return Independent(free, scale)
        signs = np.concatenate([np.full(len(factor), sign) for sign, factor in factors])
        stacked = np.concatenate([factor for _, factor in factors])
        diagonal = scale + signs @ stacked**2
        if not scale.any() and (diagonal * variances).max() * LEAST_EIGENVALUE > 1:
            return _Root(free, diagonal, stacked)
        if len(free) > _MOST_EXPANDED and scale[free].all():
            return _Woodbury(free, diagonal, scale, stacked, signs)
        matrix = stacked.T * signs @ stacked
        matrix.flat[:: len(matrix) + 1] = diagonal
        return Expanded(free, diagonal, matrix)

    def holding(self, terms: Indices) -> Self:
        """The same, but for gaps in these terms, which take the mean."""
        free = self.free.copy()
        free[terms] = False
        return replace(self, free=free)

    @abstractmethod
    def fill(self, rows: Gapped, centres: Floats, *, scatter: bool = False) -> Filled:
        """Write the conditional means into the gaps. A row's mean is `centres` at its code."""

    @staticmethod
    def _centred(rows: Gapped, centres: Floats) -> Mask:
        np.copyto(rows.x, centres[rows.codes], where=(unknown := rows.unknown[rows.which]))
        return unknown

    def _by_pattern(self, rows: Gapped, centres: Floats) -> Iterator[tuple[slice, Indices, Floats]]:
        """The rows of each pattern, its free unknown terms, and the rows' deviations."""
        self._centred(rows, centres)
        for first, stop in pairwise(np.flatnonzero(np.diff(rows.which, prepend=-1, append=-1))):
            if len(places := np.flatnonzero(rows.unknown[rows.which[first]] & self.free)):
                run = slice(first, stop)
                yield run, places, rows.x[run] - centres[rows.codes[run]]


@dataclass(frozen=True)
class Independent(Conditioner):
    @classmethod
    def certain(cls, n_terms: int) -> Self:
        """Every gap takes the mean, with no variance."""
        return cls(np.zeros(n_terms, bool), np.zeros(n_terms))

    def fill(self, rows: Gapped, centres: Floats, *, scatter: bool = False) -> Filled:
        unknown, diagonal = self._centred(rows, centres), np.where(self.free, self.diagonal, 1)
        added = Diagonal(rows.weight @ unknown * self.free / diagonal) if scatter else None
        return Filled((np.log(diagonal) @ rows.unknown.T)[rows.which], added)


@dataclass(frozen=True)
class Expanded(Conditioner):
    matrix: Floats

    def fill(self, rows: Gapped, centres: Floats, *, scatter: bool = False) -> Filled:
        lower = np.zeros(self.matrix.shape if scatter else (0, 0))
        logs, _ = self._run(rows, centres, self.matrix[:0], lower)
        return Filled(logs, Full(lower + np.tril(lower, -1).T) if scatter else None)

    def fill_with_gains(self, rows: Gapped, centres: Floats, slopes: Floats) -> tuple[Floats, ...]:
        """Each row's log |P_MM|, and slopes × rows of s_MᵀP_MM⁻¹s_M."""
        return self._run(rows, centres, slopes, np.zeros((0, 0)))

    def _run(
        self, rows: Gapped, centres: Floats, slopes: Floats, lower: Floats
    ) -> tuple[Floats, Floats]:
        out = np.empty(len(rows.x)), np.empty((len(slopes), len(rows.x)))
        centres, slopes = (np.require(part, None, ["C", "W"]) for part in (centres, slopes))
        given = rows.x, centres, rows.codes, np.array(rows.weight), rows.which, rows.unknown
        condition = sized(normal_gaps.condition, *rows.x.shape)
        condition(*given, self.free, self.matrix, slopes, *out, lower)
        return out


@dataclass(frozen=True)
class _Root(Conditioner):
    """P = FᵀF is so ill-conditioned that it is never formed: the gaps are fitted by QR."""

    factor: Floats

    def fill(self, rows: Gapped, centres: Floats, *, scatter: bool = False) -> Filled:
        logs, roots = np.zeros(len(rows.x)), [np.zeros((1, len(self.free)))]
        for run, places, deviations in self._by_pattern(rows, centres):
            basis, triangle = np.linalg.qr(self.factor[:, places])
            logs[run] = 2 * np.log(np.abs(triangle.diagonal())).sum()
            pulls = basis.T @ (self.factor @ deviations.T)
            rows.x[run, places] -= solve_triangular(triangle, pulls, check_finite=False).T
            if scatter:
                roots.append(np.zeros((len(places), len(self.free))))
                unit = np.eye(len(places)) * np.sqrt(rows.weight[run].sum())
                roots[-1][:, places] = solve_triangular(triangle, unit).T
        return Filled(logs, SquareRoot(np.concatenate(roots)) if scatter else None)


@dataclass(frozen=True)
class _Woodbury(Conditioner):
    """P = diag(scale) + Fᵀ·diag(signs)·F, for an F of few rows. It gives no scatter."""

    scale: Floats
    factor: Floats
    signs: Floats

    def fill(self, rows: Gapped, centres: Floats, *, scatter: bool = False) -> Filled:
        assert not scatter
        logs = np.zeros(len(rows.x))
        for run, places, deviations in self._by_pattern(rows, centres):
            part, scale = self.factor[:, places], self.scale[places]
            inner = np.diag(self.signs) + part / scale @ part.T
            logs[run] = np.log(scale).sum() + np.linalg.slogdet(inner)[1]
            pulls = np.linalg.solve(inner, self.factor @ deviations.T)
            rows.x[run, places] -= pulls.T @ part / scale
        return Filled(logs)
