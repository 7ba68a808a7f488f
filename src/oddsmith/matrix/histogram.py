"""Histograms of numeric columns, refined pass by pass until no bin is crowded.

Every edge is a fraction of the way between two of the column's own values, and the sums add over
blocks. So the bins hold the same rows in any units, any row order and any container.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from oddsmith.kernels.histogram import add_to_leaves
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import Rows
from oddsmith.typedefs import Floats, Indices, Matrix

_MOST_PASSES = 12
_MOST_BINS = 1 << 14  # In the roots of all columns together.
_COARSE = 100  # A resolution for short data, where bins cost more than passes.
_NO_GAPS = np.empty((0, 0), bool)


class Histogram(NamedTuple):
    """The bins that hold any weight, in order, with the least and the greatest value in each."""

    weights: Floats
    low: Floats
    high: Floats


def number_runs(block: Block) -> Iterator[tuple[Block, Matrix, int]]:
    """Runs of rows, each with an array of the columns that are not codes, and its first row."""
    x = block.x.numbers if isinstance(block.x, Coded) else block.x
    if isinstance(x, Dense):
        yield block, *x.for_kernels()
        return
    for run in runs(block, x.n_terms):
        yield run, *Dense.of(np.ascontiguousarray(run.x.array())).for_kernels()


def histograms(rows: Rows, sources: Indices, ranges: Bounds, resolution: int) -> list[Histogram]:
    """No bin of several values has more than 1/`resolution` of the weight, the commonest value's
    aside. A row of `sources` has a column of `number_runs`, and its line in `Block.missing`."""
    n_columns = len(sources)
    if not n_columns:
        return []
    n_bins = 4 * resolution  # Then one pass is enough for most columns.
    if n_bins * n_columns > _MOST_BINS or resolution < _COARSE:
        n_bins = int(2.5 * resolution**0.5)
    owners, frames = np.arange(n_columns), _frames(ranges.low, ranges.high, n_bins)
    children = np.zeros((n_columns, n_bins), np.uint32)
    for remaining in reversed(range(_MOST_PASSES)):
        leaves = rows.sum(partial(_Leaves.of, sources, frames, children)).bins
        weights, low, high = leaves.transpose(2, 0, 1)
        commonest = np.zeros(n_columns)
        np.maximum.at(commonest, owners, (weights * (low == high)).max(axis=1))
        most = (np.bincount(owners, weights.sum(axis=1)) - commonest) / resolution
        crowded = (high > low) & (weights > np.maximum(most, 2)[owners, None] * (1 + 1e-9))
        if not (remaining and crowded.any()):
            break
        children[crowded] = len(owners) + np.arange(crowded.sum())
        owners = np.r_[owners, owners[crowded.nonzero()[0]]]
        frames = np.vstack([frames, _frames(low[crowded], high[crowded], n_bins)])
        children = np.pad(children, ((0, len(owners) - len(children)), (0, 0)))
    nodes, bins = weights.nonzero()
    found = leaves[nodes, bins][np.lexsort((low[nodes, bins], owners[nodes]))]
    ends = np.bincount(owners[nodes], minlength=n_columns).cumsum()
    return [Histogram(*part.T) for part in np.split(found, ends[:-1])]


def _frames(low: Floats, high: Floats, n_bins: int) -> Floats:
    return np.column_stack([low, (n_bins - 1) / np.maximum(high - low, 1e-300)])


@dataclass(slots=True)
class _Leaves:
    bins: Floats  # Nodes × bins × (weight, least, greatest).

    @classmethod
    def of(cls, sources: Indices, frames: Floats, children: Indices, block: Block) -> Self:
        bins = np.tile([0.0, np.inf, -np.inf], (*children.shape, 1))
        for run, x, first in number_runs(block):
            missing = _NO_GAPS if run.missing is None else np.array(run.missing, order="C")
            add_to_leaves(x, first, sources, run.weights(), missing, frames, children, bins)
        return cls(bins)

    def __add__(self, other: Self) -> "_Leaves":
        bins = np.empty(self.bins.shape)
        for at, merge in enumerate((np.add, np.minimum, np.maximum)):
            merge(self.bins[..., at], other.bins[..., at], out=bins[..., at])
        return _Leaves(bins)
