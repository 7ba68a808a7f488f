"""The mean and variance of each term."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oddsmith.matrix.block import Block
from oddsmith.matrix.coded import Coded
from oddsmith.matrix.compressed import as_scipy
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import ChangedRows, Rows
from oddsmith.typedefs import Floats, Indices, Mask

_SENTINEL = 1e3
_SWAMPED = 1e4  # The factor by which sentinels must inflate a variance to be left out of it.
_RESIDUE = 1e-10  # Rounding leaves values below this where 0 is meant, as in sin(π).


@dataclass(frozen=True, slots=True)
class ColumnStats:
    total: float  # The weight behind it.
    mean: Floats
    variance: Floats  # With divisor `total`; exactly 0 for a constant.

    @classmethod
    def of(cls, rows: Rows, origin: Floats) -> Self:
        """Measure from an `origin` that is not far from the means."""
        return cls.from_sums(rows.sum(partial(power_sums, origin=origin)), origin)

    @classmethod
    def from_sums(cls, sums: Floats, origin: Floats) -> Self:
        total = max(float(sums[0, 0]), 1e-300)
        shift, square = sums[:, 1:] / total
        variance = square - shift**2
        return cls(total, origin + shift, np.where(variance > 1e-13 * square, variance, 0.0))

    def __add__(self, other: Self) -> "ColumnStats":
        """Chan's pairwise update."""
        total, delta = self.total + other.total, other.mean - self.mean
        share = other.total / total
        within = (1 - share) * self.variance + share * other.variance
        return ColumnStats(
            total, self.mean + share * delta, within + share * (1 - share) * delta**2
        )


def power_sums(block: Block, origin: Floats) -> Floats:
    """The weighted sums of [1, x − origin], and of their squares."""
    weight = block.weights()
    return np.vstack([block.x.rmatvec(weight[None], origin), block.x.squares(weight, origin)])


def origin_for(bounds: Bounds) -> Floats:
    """The middle of each column that lies far from zero, and 0 for the rest, which costs less."""
    middle = (bounds.low + bounds.high) / 2
    return np.where(np.abs(middle) > bounds.high - bounds.low, middle, 0.0)


def without_sentinels(
    rows: Rows, sample: Rows, stats: ColumnStats, bounds: Bounds, chosen: Mask | None = None
) -> ColumnStats:
    """The same, less values such as 999999999 for a missing one, where they would swamp the others.

    A sentinel is over 1,000 times the geometric mean size of its column's non-zero values.
    Residues of rounding count as 0, or they would make sentinels of all the true values. The
    `sample` only tells which columns may hold any. Only the `chosen` ones are looked at.
    """
    largest, terms = np.maximum(bounds.high, -bounds.low), np.arange(len(stats.mean))
    terms = terms if chosen is None else np.flatnonzero(chosen)
    residues = _RESIDUE * np.minimum(largest, 1.0)
    for source, margin in ((sample, 0.5), (rows, 1.0)):
        weights, logs = source.sum(partial(_log_sums, terms, residues[terms]))
        bars = _SENTINEL * np.exp(logs / np.maximum(weights, 1e-300))
        terms, bars = (v[largest[terms] > margin * bars] for v in (terms, bars))
        if not terms.size:
            return stats
    mean, variance = stats.mean.copy(), stats.variance.copy()
    for term, bar in zip(terms.tolist(), bars, strict=True):
        rest = ColumnStats.of(ChangedRows(rows, partial(_below, term, bar)), np.zeros(1))
        if 0 < _SWAMPED * rest.variance[0] < variance[term]:
            mean[term], variance[term] = rest.mean[0], rest.variance[0]
    return ColumnStats(stats.total, mean, variance)


def _log_sums(terms: Indices, floors: Floats, block: Block) -> Floats:
    """For each term, the weight of its sizes above a floor, and the weighted sum of their logs."""
    x, weight = block.x if len(terms) == block.x.n_terms else block.x.choose(terms), block.weights()
    if isinstance(x, Dense):
        sizes = np.abs(x.array())
        counted = sizes > floors
        return np.array([weight @ counted, weight @ np.log(np.where(counted, sizes, 1.0))])
    if isinstance(x, Coded):  # An indicator holds no code.
        out, numbers = np.zeros((2, x.n_terms)), x.number_terms
        out[:, numbers] = _log_sums(numbers, floors[numbers], Block(x.numbers, weight=weight))
        return out
    stored = as_scipy(x).tocoo()
    sizes = np.abs(stored.data)
    counted = sizes > floors[stored.col]
    weight = weight[stored.row] * counted
    logs = weight * np.log(np.where(counted, sizes, 1.0))
    return np.array([np.bincount(stored.col, v, len(terms)) for v in (weight, logs)])


def _below(term: int, bar: float, block: Block) -> Block:
    column = block.x.choose(np.array([term])).array()
    return Block(Dense.of(column), weight=block.weights() * (np.abs(column[:, 0]) <= bar))
