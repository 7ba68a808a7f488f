"""The record of the moments that give gaps their expected values."""

from typing import Self

import numpy as np

from oddsmith import limits
from oddsmith.design.fills.model import MOST_PATTERNS, Fills
from oddsmith.design.schema import Schema
from oddsmith.storage.records.base import Count, FloatArray, Record, check_shape, need
from oddsmith.typedefs import Mask

Sets = tuple[tuple[Count, ...], ...]


class FillsRecord(Record, frozen=True):
    touched: Sets  # For each raw column, the terms that it is in.
    total: float
    mean: FloatArray
    covariance: FloatArray  # The lower triangle, row by row.
    shrinkage: FloatArray
    patterns: Sets  # Of raw columns.

    @classmethod
    def of(cls, fills: Fills) -> Self:
        touched, patterns = _sets(fills.touched), _sets(fills.patterns)
        lower = fills.covariance[np.tril_indices(len(fills.mean))]
        return cls(touched, fills.total, fills.mean, lower, fills.shrinkage, patterns)

    def restored(self) -> Fills:
        size = self.mean.size
        need(0 < size <= limits.MOST_FILLED_TERMS, "fills", "has too few or too many terms")
        need(len(self.touched) <= limits.MOST_TABLE_TERMS, "fills", "has too many columns")
        need(len(self.patterns) <= MOST_PATTERNS, "fills", "has too many patterns")
        check_shape("fills.covariance", (size * (size + 1) // 2,), self.covariance)
        check_shape("fills.mean", (size,), self.mean, self.shrinkage)
        covariance, lower = np.zeros((size, size)), np.tril_indices(size)
        covariance[lower] = covariance.T[lower] = self.covariance
        touched, patterns = _mask(self.touched, size), _mask(self.patterns, len(self.touched))
        return Fills(touched, self.total, self.mean, covariance, self.shrinkage, patterns)


def check_fills(fills: Fills, schema: Schema) -> None:
    is_own = len(fills.mean) == schema.width and len(fills.touched) == len(schema.columns)
    need(is_own and (fills.touched == schema.touched_mask).all(), "fills", "is of other terms")
    sizes = np.r_[fills.total, fills.covariance.diagonal(), fills.shrinkage, 1 - fills.shrinkage]
    need((sizes >= 0).all(), "fills", "holds a negative size")
    distinct = {tuple(pattern) for pattern in fills.patterns.tolist() if sum(pattern) > 1}
    need(len(distinct) == len(fills.patterns), "fills.patterns", "repeats one, or has a single gap")
    with np.errstate(all="ignore"):
        correlation = fills.correlation
    is_definite = np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > 0
    need(is_definite, "fills.covariance", "is no covariance")


def _sets(mask: Mask) -> Sets:
    return tuple(tuple(np.flatnonzero(row).tolist()) for row in mask)


def _mask(sets: Sets, size: int) -> Mask:
    mask = np.zeros((len(sets), size), bool)
    for row, members in zip(mask, sets, strict=True):
        need(max(members, default=0) < size, "fills", "names no term or column")
        row[list(members)] = True
    return mask
