"""Rows: the one way in which the mathematics reaches data.

A statistic is a pure function from a block to a value that adds. Blocks depend on the data's shape
alone and are added in order, so the thread count never changes a result.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import Protocol, Self, TypeVar, TypeVarTuple, cast

from oddsmith.kernels.threads import map_in_order, single_threaded_blas, sum_in_order
from oddsmith.matrix.block import Block, stack


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


S = TypeVar("S", bound=Addable)
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_BLOCK_CELLS = 1 << 20
_SMALLEST_SPLIT = 1 << 18  # Cells. Below it, waking a second thread costs more than it saves.
_UNTHREADED_CELLS = 1 << 13  # BLAS starts no threads for so few.
_LONGEST_BLOCK = 1 << 16  # Rows. It bounds the per-row temporaries of a narrow design.


class Sums(tuple[*Ts]):
    """Several statistics of one pass, which add one by one."""

    def __add__(self, other: Self) -> Self:  # type: ignore[override]
        return type(self)(map(add, self, other))

    @staticmethod
    def of(statistics: Sequence[Callable[[Block], S]], block: Block) -> "Sums[*tuple[S, ...]]":
        return Sums(statistic(block) for statistic in statistics)

    @staticmethod
    def both(
        first: Callable[[Block], S], second: Callable[[Block], T], block: Block
    ) -> "Sums[S, T]":
        return Sums((first(block), second(block)))


class Rows(Protocol):
    """Blocks in memory, in files or on a cluster. There is at least one, though it may be empty."""

    @property
    def n_rows(self) -> int: ...

    def sum(self, statistic: Callable[[Block], S]) -> S: ...

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        """The function's value on each block, in row order."""


@dataclass(frozen=True, slots=True)
class MemoryRows:
    blocks: Sequence[Block]
    threads: int = 1
    whole: Block | None = None  # What the blocks were cut from, if anything.
    pieces: Sequence["Piece"] = ()  # The same rows in parts, which other folds train on too.

    @classmethod
    def of(cls, whole: Block, threads: int = 1) -> Self:
        return cls(split(whole), threads, whole)

    def coarser(self, times: int) -> "MemoryRows":
        """The same rows in longer blocks, for work so light that the calls would cost more."""
        if self.whole is None or len(self.blocks) == 1:
            return self
        return MemoryRows(_cut(self.whole, 2 * -(-len(self.blocks) // (2 * times))), self.threads)

    @property
    def n_rows(self) -> int:
        if self.whole is not None:
            return self.whole.n_rows
        return sum(block.n_rows for block in self.blocks)

    def sum(self, statistic: Callable[[Block], S]) -> S:
        if len(self.blocks) == 1:
            return statistic(self.blocks[0])
        return sum_in_order(statistic, self.blocks, self.threads)

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        if len(self.blocks) == 1:
            yield function(self.blocks[0])
        else:
            yield from map_in_order(function, self.blocks, self.threads, 16 * self.threads)


@dataclass(frozen=True, slots=True)
class Piece:
    rows: MemoryRows
    sums: dict[Hashable, Addable] = field(default_factory=dict)


def shared_sum(rows: Rows, key: Hashable, statistic: Callable[[Block], S]) -> S:
    """`rows.sum`, to which each piece contributes what it computed once under this `key`."""
    if not (isinstance(rows, MemoryRows) and rows.pieces):
        return rows.sum(statistic)
    for piece in rows.pieces:
        if key not in piece.sums:
            piece.sums[key] = piece.rows.sum(statistic)
    return cast(S, reduce(add, (piece.sums[key] for piece in rows.pieces)))


@dataclass(frozen=True, slots=True)
class ChangedRows:
    """Other rows, with a change (new weights, say) made to each block as it is read."""

    source: Rows
    change: Callable[[Block], Block]

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    def sum(self, statistic: Callable[[Block], S]) -> S:
        return self.source.sum(partial(_after, self.change, statistic))

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return self.source.map(partial(_after, self.change, function))


def sharing_cores(rows: Rows) -> AbstractContextManager[None]:
    """Hold BLAS to one thread between passes too. Its idle threads spin, and would take a core from
    ours, or from the other BLAS: NumPy and SciPy each have one."""
    x = rows.blocks[0].x if isinstance(rows, MemoryRows) and len(rows.blocks) == 1 else None
    is_tiny = x is not None and x.n_rows * x.n_terms <= _UNTHREADED_CELLS
    return nullcontext() if is_tiny else single_threaded_blas()


def changed(rows: Rows, change: Callable[[Block], Block]) -> Rows:
    """Rows with a change to their vectors: made once in memory, and at each read elsewhere."""
    if isinstance(rows, MemoryRows):
        return MemoryRows(list(rows.map(change)), rows.threads)
    return ChangedRows(rows, change)


def remembered(rows: Rows, function: Callable[[Block], T]) -> Callable[[Block], T]:
    """The same function of a block of `rows`, computed once where they are in memory."""
    if not isinstance(rows, MemoryRows):
        return function
    known = dict(zip(map(id, rows.blocks), rows.map(function), strict=True))
    return lambda block: known[id(block)]


def _after(change: Callable[[Block], Block], function: Callable[[Block], T], block: Block) -> T:
    return function(change(block))


def split(whole: Block) -> list[Block]:
    """Cut rows into an even number of equal blocks, each far larger than its own results."""
    n_rows, x = whole.n_rows, whole.x
    cells = n_rows * (x.width + 4)
    if cells < _SMALLEST_SPLIT or n_rows < 2:
        return [whole]
    longest = min(_BLOCK_CELLS / (x.width + 4), _LONGEST_BLOCK)
    result = x.n_terms * min(x.n_terms, 2048) if x.n_terms <= 4096 else 16 * x.n_terms
    longest = max(longest, min(2 * result / (x.width + 4), 16 * _LONGEST_BLOCK), 1)
    return _cut(whole, min(2 * int(-(-n_rows // (2 * longest))), n_rows))


def _cut(whole: Block, count: int) -> list[Block]:
    edges = [whole.n_rows * index // count for index in range(count + 1)]
    return [whole.cut(edges[index], edges[index + 1]) for index in range(count)]


def whole_block(rows: Rows) -> Block:
    """Rows that are in memory, as one block. It is a copy only if they were never one."""
    assert isinstance(rows, MemoryRows)
    return rows.whole or stack(rows.blocks)


def gathered(rows: Rows) -> Block:
    """Any rows, read into one block."""
    return stack(list(rows.map(copy)))
