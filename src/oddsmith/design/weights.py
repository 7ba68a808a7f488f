"""Whether weights are frequencies, which count cases, or sampling weights, which only weigh rows.

A fit needs no more than `ClassCounts.are_sampling`. Whole weights are looked at more closely only
where an interval or a division into folds depends on the answer.
"""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith.checks import check_choice
from oddsmith.design.settings import WEIGHT_KINDS
from oddsmith.errors import DataError
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.compressed import as_scipy
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.rows import Rows
from oddsmith.notices import option

WeightKind: TypeAlias = Literal["frequency", "sampling", "ambiguous"]
Hashes: TypeAlias = NDArray[np.uint64]

_MANY_ROWS, _LARGE_MEAN = 200, 20
_MOST_KEYS = 1 << 16
_LABEL_BITS = 16
_ENOUGH_REPEATS = 10  # Fewer, among many rows, may differ in their labels by chance.


class AmbiguousWeightsError(DataError):
    def __init__(self) -> None:
        frequency = option('weight_kind="frequency"', "--weight-kind frequency")
        sampling = option('weight_kind="sampling"', "--weight-kind sampling")
        super().__init__(
            "The weights are large whole numbers, on rows that are no table of counts. They may "
            "be frequencies or sampling weights, and errors and intervals differ widely between "
            f"the two. Pass {frequency} if each row stands for so many observed cases, or "
            f"{sampling} if the rows are a sample, as in a survey."
        )

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


def kind_of(rows: Rows, counts: ClassCounts, asked: str, *, robust: bool = False) -> WeightKind:
    """The kind that `weight_kind=asked` means for these rows. Rows with no weights are cases."""
    check_choice("weight_kind", asked, WEIGHT_KINDS)
    if counts.are_sampling(asked):
        return "sampling"
    if asked != "auto" or not counts.weighted or counts.mean_weight == 1 or counts.table_rows:
        return "frequency"
    doubtful = counts.rows.sum() >= _MANY_ROWS and counts.mean_weight >= _LARGE_MEAN
    if not (robust or doubtful) or rows.sum(_Cells.of).are_count_table:
        return "frequency"
    return "sampling" if robust else "ambiguous"


def sample_counts(rows: Rows, counts: ClassCounts, asked: str) -> ClassCounts | None:
    """The counts if the weights are sampling weights, for a result that has intervals."""
    if (kind := kind_of(rows, counts, asked)) == "ambiguous":
        raise AmbiguousWeightsError
    return counts if kind == "sampling" else None


@dataclass(frozen=True)
class _Cells:
    """Each row as a hash of its features, followed by its label, in order.

    Only the least are kept, as a bottom-k sketch: a sample which holds all rows of the same
    features or none, whatever their order and blocks.
    """

    keys: Hashes

    @classmethod
    def of(cls, block: Block) -> "_Cells":
        keys = _feature_hashes(block) << _LABEL_BITS | block.codes.astype(np.uint64)
        return cls(np.sort(keys[block.weights() > 0])[:_MOST_KEYS])

    def __add__(self, other: Self) -> "_Cells":
        return _Cells(np.sort(np.concatenate([self.keys, other.keys]))[:_MOST_KEYS])

    @property
    def are_count_table(self) -> bool:
        """No two rows have the same features and label, but features repeat."""
        repeats = np.count_nonzero(np.diff(self.keys >> _LABEL_BITS) == 0)
        enough = min(_ENOUGH_REPEATS, len(self.keys) / _ENOUGH_REPEATS)
        return bool(np.diff(self.keys).all() and repeats >= enough)


def _feature_hashes(block: Block) -> Hashes:
    """In whole numbers, because a product of floats may round equal rows differently."""
    x, hashes = block.x, np.zeros(block.n_rows, np.uint64)
    factors = _mixed(np.arange(1.0, x.n_terms + 1)) | 1
    if isinstance(x, Dense):
        hashes += _mixed(x.array()) @ factors
    else:
        stored = as_scipy(x).tocsr()
        totals = np.zeros(len(stored.data) + 1, np.uint64)
        np.cumsum(_mixed(stored.data) * factors[stored.indices], out=totals[1:])
        hashes += np.diff(totals[stored.indptr])
    return hashes if block.offset is None else hashes + _mixed(block.offset)


def _mixed(values: NDArray[np.floating]) -> Hashes:
    """The finaliser of SplitMix64 on each value's bits. Zero, of either sign, stays zero.

    Steele, Lea and Flood (2014), Fast splittable pseudorandom number generators, OOPSLA.
    """
    bits: Hashes = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * np.uint64(factor)
    return bits
