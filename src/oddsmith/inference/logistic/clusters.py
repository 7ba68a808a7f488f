"""Scores summed by cluster, and centred within strata: the meat of a survey's sandwich.

    M = Σ n/(n − 1)·Σ (t − t̄)(t − t̄)ᵀ        over strata, and the n clusters' totals t in each

Clusters are nested in strata, and drawn with replacement. One of weight 0 counts in n, so that a
subgroup can be studied by giving the other rows no weight, but it adds no degree of freedom.

Binder (1983), On the variances of asymptotically normal estimators from complex surveys.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from oddsmith.errors import DataError
from oddsmith.matrix.block import Block
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from scipy.sparse import csc_array


class LonelyStratumError(DataError):
    """Its argument is the codes of the strata that hold one cluster."""


@dataclass(frozen=True)
class ClusterSums:
    """Sums by key, with each key's stratum, in pieces that are merged once they outgrow the
    first."""

    keys: tuple[Indices, ...]
    strata: tuple[Indices, ...]
    sums: tuple[Floats, ...]

    @classmethod
    def of(cls, keys: Indices, strata: Indices, values: Floats) -> Self:
        """`values` has a row for each of `keys`."""
        names, own, (members,) = memberships(keys, strata, np.ones((1, len(keys))))
        return cls((names,), (own,), (members @ values,))

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(
            self.keys + other.keys, self.strata + other.strata, self.sums + other.sums
        )
        return both.merged() if sum(map(len, both.keys)) > 2 * len(both.keys[0]) else both

    def merged(self) -> "ClusterSums":
        if len(self.keys) == 1:
            return self
        keys, strata = np.concatenate(self.keys), np.concatenate(self.strata)
        return self.of(keys, strata, np.concatenate(self.sums))


def memberships(
    keys: Indices, strata: Indices, values: Floats
) -> tuple[Indices, Indices, list["csc_array"]]:
    """The distinct keys, their strata, and for each row of `values` a keys × rows matrix of it."""
    from scipy.sparse import csc_array

    names, codes = np.unique(keys, return_inverse=True)
    own = np.empty(len(names), np.int64)
    own[codes] = strata
    starts, shape = np.arange(len(codes) + 1), (len(names), len(codes))
    return names, own, [csc_array((row, codes, starts), shape) for row in values]


def check_nested(block: Block) -> None:
    """Of a block whose matched sets are adjacent rows."""
    assert block.sets is not None and block.group is not None
    goes_on = (block.sets[1:] == block.sets[:-1]) & (block.weights()[1:] > 0)
    if (np.diff(block.group) * goes_on).any():
        raise DataError(
            "A group's rows lie in different clusters or strata, and a conditional model takes "
            "each group whole. Choose units that hold whole groups."
        )


def keys_and_strata(block: Block) -> tuple[Indices, Indices]:
    """A stratified block's `group` has a row of strata, and perhaps one of clusters."""
    assert block.group is not None
    if block.group.ndim == 1:
        return block.group, np.zeros(block.n_rows, np.int64)
    return np.bitwise_xor.reduce(block.group), block.group[0]


def corrections(strata: Indices, sizes: Floats) -> Floats:
    """n/(n − 1), for strata of these sizes."""
    if (lonely := (sizes > 0) & (sizes <= 1)).any():
        raise LonelyStratumError(strata[lonely].tolist())
    return sizes / (sizes - 1)


def centred(strata: Indices, totals: Floats) -> Floats:
    """Rows whose Gram matrix is M, from the clusters' totals."""
    names, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    factors = np.sqrt(corrections(names, sizes.astype(np.float64)))
    means = ClusterSums.of(strata, strata, totals).sums[0] / sizes[:, None]
    rows: Floats = (totals - means[codes]) * factors[codes, None]
    return rows
