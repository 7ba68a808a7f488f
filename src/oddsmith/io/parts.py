"""Data in parts: one in memory, the chunks of a stream, or the partitions of a Dask collection.

Passes that add over the parts (`sum`) learn an encoding, and a last one (`keep`) applies it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain
from operator import add
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from oddsmith.io.inputs import Inputs
from oddsmith.io.warning_log import WarningLog
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, Rows, S
from oddsmith.typedefs import Indices

T = TypeVar("T")


@dataclass(slots=True)
class Part:
    """Some rows of X, with the vectors cut to match."""

    inputs: Inputs
    number: int | None = None  # None if there are no other rows.
    threads: int = 1
    memo: dict[Hashable, Any] = field(default_factory=dict)  # In memory, it lasts until `keep`.


@dataclass(slots=True)
class Encoded:
    block: Block
    kept: Indices | None = None  # The rows' positions in the part, if some were dropped.
    dropped: int = 0


Positions: TypeAlias = Indices | Callable[[], Indices] | None  # Those of stored rows take a pass.


@dataclass
class Parts(ABC):
    inputs: Inputs
    threads: int

    @abstractmethod
    def sum(self, work: Callable[[Part], S]) -> S:
        """Add over the parts, and hold on to what was parsed for the next pass."""

    @abstractmethod
    def keep(self, work: Callable[[Part], tuple[Encoded, S]]) -> tuple[Rows, S, Positions]:
        """The encoded rows, the sum of the second results, and where the rows stood in X.

        It lets go of what earlier passes have held on to.
        """


class OnePart(Parts):
    """Data in memory. Nothing is copied, and no pass repeats what the part's memo holds."""

    def __init__(self, inputs: Inputs, threads: int) -> None:
        self.inputs, self.threads, self.part = inputs, threads, Part(inputs, None, threads)

    def sum(self, work: Callable[[Part], S]) -> S:
        return work(self.part)

    def keep(self, work: Callable[[Part], tuple[Encoded, S]]) -> tuple[Rows, S, Positions]:
        encoded, total = work(self.part)
        self.part.memo.clear()
        return MemoryRows.of(encoded.block, self.threads), total, encoded.kept


Task: TypeAlias = tuple[int, Callable[[Encoded], T]]  # A part's number, and the work to do on it.


class Store(Protocol):
    """Encoded parts, on disk or on workers."""

    def sum(self, tasks: Sequence[Task[S]]) -> S:
        """The results, added in an order that depends on their number alone."""

    def map(self, tasks: Sequence[Task[T]]) -> Iterator[T]: ...


class Receipt(NamedTuple):
    """All that is sent back of a stored part."""

    size: int
    summand: Any
    logged: WarningLog


class StoredParts(Parts):
    """Parts that are too many for memory. Their warnings are given once, with the counts added."""

    @abstractmethod
    def store(self, work: Callable[[Part], tuple[Encoded, Receipt]]) -> tuple[Store, list[Receipt]]:
        """Store the first of each part's results, and return the second."""

    def keep(self, work: Callable[[Part], tuple[Encoded, S]]) -> tuple[Rows, S, Positions]:
        store, receipts = self.store(partial(_with_receipt, work))
        sizes, summands, logged = zip(*receipts, strict=True)
        reduce(add, logged).tell()
        rows = StoredRows(store, sizes)
        return rows, reduce(add, summands), rows.positions


def _with_receipt(work: Callable[[Part], tuple[Encoded, S]], part: Part) -> tuple[Encoded, Receipt]:
    (encoded, summand), logged = WarningLog.during(work, part)
    return encoded, Receipt(encoded.block.n_rows, summand, logged)


@dataclass(frozen=True)
class StoredRows:
    """Each part is cut into blocks, and added up, where it lies."""

    store: Store
    sizes: Sequence[int]

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @property
    def starts(self) -> list[int]:
        return list(accumulate(self.sizes, initial=0))

    def sum(self, statistic: Callable[[Block], S]) -> S:
        tasks: list[Task[S]] = self._tasks(_sum, statistic)
        return self.store.sum(tasks)

    def map(self, function: Callable[[Block], T]) -> Iterator[T]:
        return chain.from_iterable(self.store.map(self._tasks(_map, function)))

    def positions(self) -> Indices:
        """Where the rows stood before some were dropped."""
        tasks = [(number, _positions) for number in range(len(self.sizes))]
        kept, n_read = zip(*self.store.map(tasks), strict=True)
        return np.concatenate(list(map(add, kept, accumulate(n_read, initial=0))))

    def _tasks(self, run: Callable[..., Any], function: Callable[[Block], Any]) -> list[Task[Any]]:
        filled, starts = [at for at, size in enumerate(self.sizes) if size] or [0], self.starts
        return [(number, partial(run, function, starts[number])) for number in filled]


def _positions(part: Encoded) -> tuple[Indices, int]:
    n_rows = part.block.n_rows
    n_read = (n_rows if part.block.tally is None else n_rows // 2) + part.dropped
    return np.arange(n_rows) if part.kept is None else part.kept, n_read


def _sum(statistic: Callable[[Block], S], start: int, part: Encoded) -> S:
    return MemoryRows.of(replace(part.block, start=start)).sum(statistic)


def _map(function: Callable[[Block], T], start: int, part: Encoded) -> list[T]:
    return list(MemoryRows.of(replace(part.block, start=start)).map(function))
