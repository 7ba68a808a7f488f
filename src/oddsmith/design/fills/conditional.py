"""Some terms given the others, by linear regression, for many patterns of gaps at once.

With Λ the precision matrix and M the unknown terms, set those to 0 in z. They then have the mean
−Λ[M, M]⁻¹·(Λz)[M] and the covariance Λ[M, M]⁻¹.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from oddsmith.compat import matvec
from oddsmith.matrix.design_matrix import RUN_CELLS
from oddsmith.typedefs import Floats, Indices, Mask

_MANY_CELLS = 20_000  # A pattern with as many is worth calls of its own.


class PatternBatch(NamedTuple):
    """Rows that have the same number of unknown terms."""

    rows: Indices
    which: Indices  # Each row's pattern.
    terms: Indices  # patterns × unknown terms

    def covariances(self, precision: Floats) -> Floats:
        return np.asarray(np.linalg.inv(precision[self.terms[:, :, None], self.terms[:, None]]))

    def regressions(self, precision: Floats) -> Floats:
        """Patterns × unknown terms × terms: the slopes on z."""
        return -self.covariances(precision) @ precision[self.terms]

    def times(self, matrices: Floats, vectors: Floats) -> Floats:
        """Each row's vector, times its pattern's matrix."""
        if len(matrices) == 1:
            return np.asarray(vectors @ matrices[0].T)
        return matvec(matrices[self.which], vectors)

    @property
    def cells(self) -> tuple[Indices, Indices]:
        """The unknown ones, among rows × terms."""
        return self.rows[:, None], self.terms[self.which]


@dataclass(frozen=True)
class GapPatterns:
    """Rows by their pattern of gaps."""

    patterns: Mask  # distinct patterns × raw columns, in a fixed order
    which: Indices  # Each row's pattern.
    touched: Mask  # raw columns × terms

    @classmethod
    def of(cls, missing: Mask, touched: Mask) -> Self:
        """From raw columns × rows."""
        used = np.flatnonzero(missing.any(axis=1))
        which = np.zeros(missing.shape[1], np.intp)
        for first in range(0, max(len(used), 1), 30):
            for column in used[first : first + 30]:
                which = 2 * which + missing[column]
            distinct, which = np.unique(which, return_inverse=True)
        examples = np.zeros(len(distinct), np.intp)
        examples[which] = np.arange(len(which))
        return cls(missing.T[examples], which, touched)

    @cached_property
    def unknown(self) -> Mask:
        """Patterns × terms."""
        return self.patterns.astype(np.float32) @ self.touched > 0

    @cached_property
    def batches(self) -> list[PatternBatch]:
        return list(self._batches())

    def _batches(self) -> Iterator[PatternBatch]:
        counts, sizes = np.bincount(self.which), self.unknown.sum(axis=1)
        cells = counts * sizes * self.touched.shape[1]
        own = cells > _MANY_CELLS
        order = np.lexsort((sizes, own))
        work = np.cumsum(cells[order]) // (4 * RUN_CELLS)
        starts = np.flatnonzero(own[order][1:] | (np.diff(sizes[order]) != 0) | (np.diff(work) > 0))
        ranks = np.argsort(order)[self.which]
        rows, ends = np.argsort(ranks, kind="stable"), np.r_[0, counts[order].cumsum()]
        edges = [0, *(starts + 1).tolist(), len(order)] if len(order) else [0]
        for first, last in pairwise(edges):
            if size := sizes[order[first]]:
                some = rows[ends[first] : ends[last]]
                terms = np.nonzero(self.unknown[order[first:last]])[1].reshape(-1, size)
                yield PatternBatch(some, ranks[some] - first, terms)

    def solved(self, precision: Floats, vector: Floats) -> Floats:
        """Rows × terms: Λ[M, M]⁻¹·vector[M], with 0 on the known terms."""
        out = np.zeros((len(self.which), len(precision)))
        for batch in self.batches:
            each = matvec(batch.covariances(precision), vector[batch.terms])
            out[batch.cells] = each[batch.which]
        return out

    def filled(self, precision: Floats, z: Floats) -> Floats:
        """Rows × terms of deviations from the mean, with the unknown ones replaced."""
        out: Floats = np.where(self.unknown[self.which], 0.0, z)
        for batch in self.batches:
            out[batch.cells] = batch.times(batch.regressions(precision), out[batch.rows])
        return out

    def variances(self, precision: Floats, slopes: Floats) -> Floats:
        """For each row, the variances of slopes·z, added over the rows of `slopes`."""
        out = np.zeros(len(self.which))
        for batch in self.batches:
            own = slopes[:, batch.terms]
            each = np.vecdot(matvec(batch.covariances(precision), own), own).sum(axis=0)
            out[batch.rows] = each[batch.which]
        return out

    def covariance_sum(self, precision: Floats, weight: Floats) -> Floats:
        """The rows' covariances, weighted and added."""
        size, out = len(precision), np.zeros(precision.size)
        for batch in self.batches:
            totals = np.bincount(batch.which, weight[batch.rows])[:, None, None]
            cells = batch.terms[:, :, None] * size + batch.terms[:, None]
            out += np.bincount(
                cells.ravel(), (totals * batch.covariances(precision)).ravel(), size**2
            )
        return out.reshape(size, size)
