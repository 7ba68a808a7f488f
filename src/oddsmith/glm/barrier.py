"""Which of some pairs can be separated, by Newton's method on the barrier Σ log(1 + aᵀβ).

The barrier is self-concordant, so far-out rows and near-collinear columns do not stall it as they
do the likelihood. In the limit a step doubles the slack 1 + aᵀβ of each pair that can be separated,
and leaves the others alone. That split is then checked from both sides.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from oddsmith.linalg import ColumnSpan, Root, cholesky
from oddsmith.typedefs import Floats, Indices

_MOST_STEPS = 150
_NOISE = 1e-10  # Of a column's length.
_DECIDED = 0.1  # How near to 0 or 1 every slack's growth must be.
_NEARLY = 0.01  # Of the pairs.
_SOUND = 1e-7  # The independence above which the normal equations give a step its digits.
_LENGTHS = 1.5 ** np.arange(-20, 7)
_MOST_CANCELLED = 1e13  # The summands of a growth, past which it is mostly rounding.
_SPARSE = 0.05  # Of the pairs: a column that moves more belongs to no group.
_MOST_FALL = 0.9  # Of a slack, in one step.


class Partition(NamedTuple):
    overlap: ColumnSpan  # Of the pairs that cannot be separated.
    inner: Floats  # In its null space. It is 0 only if all pairs overlap.


def split_pairs(pairs: Floats) -> Partition:
    """`pairs` is pairs × directions, with no row of zeros."""
    sizes = np.abs(pairs)
    logs = np.log(sizes + (sizes == 0)).sum(axis=0) / np.maximum(np.count_nonzero(sizes, axis=0), 1)
    pairs = pairs / np.linalg.norm(pairs * np.exp(-logs), axis=1, keepdims=True)
    used = _span(pairs).independent
    moving = pairs[:, used]
    blocks, sizes = _Blocks.of(moving), np.abs(moving)
    slack, coef = np.ones(len(pairs)), np.zeros(len(used))
    for left in reversed(range(_MOST_STEPS)):
        step = blocks.fit_ones(moving, slack)
        growth = moving @ step / slack
        if (sizes @ np.abs(step) / slack).max() > _MOST_CANCELLED:
            # The pairs that have run furthest ahead leave no digits to judge the others by.
            ahead = slack >= np.sqrt(slack.max())
            if ahead.any() and not ahead.all():
                overlap, inner = split_pairs(pairs[~ahead])
                return Partition(overlap, inner + coef[~overlap.independent] @ overlap.null_space)
        undecided = np.mean(~(np.minimum(np.abs(growth), np.abs(growth - 1)) < _DECIDED))
        if not (left and undecided):
            apart, inner = growth > 0.5, coef.copy()
            inner[used] += step
            rest = pairs[~apart] / slack[~apart, None]
            overlap = _span(rest)
            inner = inner[~overlap.independent] @ overlap.null_space * apart.any()
            overlaps = (rest @ overlap.solve(rest.sum(axis=0)) < 0.9).all()
            if overlaps and (pairs[apart] @ inner > 0).all():
                break
        lengths = _LENGTHS[_LENGTHS * growth.min(initial=0.0) > -_MOST_FALL]
        if undecided < _NEARLY:  # Longer steps would keep the last few off the central path.
            lengths = lengths[lengths <= 1]
        length = max(lengths, key=lambda t: np.log1p(t * growth).sum(), default=0.0)
        slack *= 1 + length * growth
        coef[used] += length * step
    return Partition(overlap, inner)


def _span(pairs: Floats) -> ColumnSpan:
    return Root.of(pairs).span(_NOISE * np.linalg.norm(pairs, axis=0))


class _Blocks(NamedTuple):
    """A block-angular form: each group's columns are 0 outside its rows, as a level's are."""

    groups: list[tuple[Indices, Indices]]  # Rows and columns.
    shared: Indices  # The other columns.

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        from scipy.sparse import bmat, csgraph, csr_array  # Slow to import, and seldom needed.

        is_shared = np.count_nonzero(matrix, axis=0) > _SPARSE * len(matrix)
        links = csr_array((matrix != 0) & ~is_shared)
        labels = csgraph.connected_components(bmat([[None, links], [links.T, None]]))[1]
        of_row, of_column = np.split(labels, [len(matrix)])
        of_row[~np.isin(of_row, of_column)] = -1
        groups: list[tuple[Indices, Indices]] = [
            (np.flatnonzero(of_row == label), np.flatnonzero(of_column == label))
            for label in np.unique(of_row)
        ]
        return cls(groups, np.flatnonzero(is_shared))

    def fit_ones(self, matrix: Floats, scale: Floats) -> Floats:
        """Least squares of 1 on the rows over `scale`, by QR, eliminating one group at a time."""
        if len(self.shared) == matrix.shape[1] > 0:
            scaled = matrix / scale[:, None]
            if (factor := cholesky(scaled.T @ scaled)).is_independent(_SOUND):
                return factor.solve(scaled.sum(axis=0))
        common = np.c_[matrix[:, self.shared] / scale[:, None], np.ones(len(matrix))]
        tops, rests = [], []
        for rows, own in self.groups:
            upper = Root.of(
                np.c_[matrix[np.ix_(rows, own)] / scale[rows, None], common[rows]]
            ).upper
            tops.append(upper[: len(own)].copy())
            rests.append(upper[len(own) : len(rows), len(own) :].copy())
        fitted = np.zeros(matrix.shape[1])
        fitted[self.shared] = _solved(Root.of(np.vstack(rests)).upper[:-1], np.zeros(0))
        for (_, own), top in zip(self.groups, tops, strict=True):
            fitted[own] = _solved(top, fitted[self.shared])
        return fitted


def _solved(upper: Floats, later: Floats) -> Floats:
    """Back substitution in [triangle, columns whose coefficients are `later`, target]."""
    size = len(upper)
    target = upper[:, -1] - upper[:, size:-1] @ later
    return lapack.dtrtrs(upper[:, :size], target)[0] if size else target
