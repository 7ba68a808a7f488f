"""Rows with gaps, grouped by the pattern of their gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith.design.dataset import Encoding
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.typedefs import Floats, Indices, Mask

Touched: TypeAlias = Sequence[Indices]  # For each raw column, the terms that its gap hides.

MOST_PATTERNS = 1000  # That a model remembers.


def touched_in(encoding: Encoding) -> Touched | None:
    """None unless gaps are integrated out."""
    schema = encoding.schema
    return schema.touched if encoding.options.missing == "auto" and not schema.from_array else None


def has_gaps(block: Block) -> bool:
    return block.missing is not None and bool(block.missing.any())


def unknown_terms(block: Block, touched: Touched) -> Mask:
    """Terms × rows."""
    if block.missing is None:
        return np.zeros((block.x.n_terms, block.n_rows), bool)
    return spread(block.missing, touched, block.x.n_terms)


def spread(missing: Mask, touched: Touched, n_terms: int) -> Mask:
    """From raw columns × anything to terms × the same."""
    out = np.zeros((n_terms, missing.shape[1]), bool)
    for column in np.flatnonzero(missing.any(axis=1)).tolist():
        out[touched[column]] |= missing[column]
    return out


def _grouped(packed: NDArray[np.uint8]) -> tuple[Indices, Mask]:
    """An order in which equal columns are neighbours, and where in it each kind begins."""
    order = np.lexsort(packed)
    ordered, is_first = packed.take(order, axis=1), np.ones(len(order), bool)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    return order, is_first


class Gapped(NamedTuple):
    """A dense copy of a few rows. Whatever stands in its gaps may be written over."""

    x: Floats
    codes: Indices
    weight: Floats
    which: Indices  # Each row's pattern.
    unknown: Mask  # patterns × terms

    @classmethod
    def alike(cls, x: Floats, unknown: Mask) -> Self:
        """Rows of one pattern and one class."""
        zeros = np.zeros(len(x), np.int64)
        return cls(np.array(x, order="C"), zeros, np.ones(len(x)), zeros, unknown[None])

    def part(self, rows: slice) -> "Gapped":
        vectors = self.x[rows], self.codes[rows], self.weight[rows], self.which[rows]
        return Gapped(*vectors, self.unknown)


@dataclass(frozen=True, slots=True)
class Patterns:
    """The rows of a block that have gaps."""

    rows: Indices  # In the order of their patterns.
    which: Indices  # The pattern of each.
    packed: NDArray[np.uint8]  # bytes × patterns: a bit for each raw column.
    unknown: Mask  # patterns × terms

    @classmethod
    def of(cls, block: Block, touched: Touched) -> Self:
        missing = np.zeros((len(touched), 0), bool) if block.missing is None else block.missing
        packed = np.zeros((-(-len(missing) // 8), missing.shape[1]), np.uint8)
        for bit in range(min(len(missing), 8)):  # `packbits` is slow along this axis.
            packed[: len(missing[bit::8])] |= missing[bit::8].view(np.uint8) << np.uint8(7 - bit)
        rows = np.flatnonzero(packed.any(axis=0))
        order, is_first = _grouped(packed.take(rows, axis=1))
        rows = rows[order]
        firsts = rows[is_first]
        unknown = spread(missing.take(firsts, axis=1), touched, block.x.n_terms)
        return cls(rows, is_first.cumsum() - 1, packed[:, firsts], np.ascontiguousarray(unknown.T))

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.which, minlength=len(self.unknown))

    def only(self, chosen: Mask) -> "Patterns":
        """With the chosen ones of `rows`."""
        return Patterns(self.rows[chosen], self.which[chosen], self.packed, self.unknown)

    def runs(self, block: Block, *, by_class: bool = False) -> Iterator[tuple[Indices, Gapped]]:
        """The rows a few at a time, with their positions. `by_class` sorts each run by class."""
        for run in slices(len(self.rows), block.x.n_terms, shortest=256):
            rows, which = self.rows[run], self.which[run]
            unknown, which = self.unknown[which[0] : which[-1] + 1], which - which[0]
            if by_class:
                order = np.argsort(block.codes[rows], kind="stable")
                rows, which = rows[order], which[order]
            x = np.require(block.x.take(rows).array(), np.float64, ["C", "W"])
            codes = np.zeros(len(rows), np.int64) if block.y is None else block.y[rows]
            weight = np.ones(len(rows)) if block.weight is None else block.weight[rows]
            yield rows, Gapped(x, codes.astype(np.int64), weight, which, unknown)


@dataclass(frozen=True, slots=True)
class PatternCounts:
    """The commonest patterns, in that order."""

    packed: NDArray[np.uint8]  # bytes × patterns
    counts: Indices

    @classmethod
    def of(cls, packed: NDArray[np.uint8], counts: Indices) -> Self:
        kept = np.argsort(-counts, kind="stable")[: min(MOST_PATTERNS, np.count_nonzero(counts))]
        return cls(packed.take(kept, axis=1), counts[kept])

    def __add__(self, other: Self) -> Self:
        packed, counts = np.hstack([self.packed, other.packed]), np.r_[self.counts, other.counts]
        if not len(counts):
            return self
        order, is_first = _grouped(packed)
        totals = np.add.reduceat(counts[order], np.flatnonzero(is_first))
        return self.of(packed[:, order[is_first]], totals)

    def missing(self, n_columns: int) -> Mask:
        """Raw columns × patterns."""
        return np.unpackbits(self.packed, axis=0, count=n_columns).astype(bool)
