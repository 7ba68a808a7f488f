"""What a file or a cluster must offer for its parts to become rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias, TypeVar

from oddsmith.data.arrays import as_vector
from oddsmith.data.block import Block
from oddsmith.data.given import Given
from oddsmith.data.rows import S
from oddsmith.data.table.frames import Table
from oddsmith.errors import DataError
from oddsmith.numeric.types import Indices

T = TypeVar("T")

ROLES = {"y": "y", "weight": "sample_weight", "offset": "offset", "group": "the grouping"}


@dataclass(frozen=True, slots=True)
class Encoded:
    """A part's rows, and their positions in the part if some were dropped."""

    block: Block
    kept: Indices | None = None


Task: TypeAlias = tuple[int, Callable[[Encoded], T]]  # A part's number, and the work to do on it.


class Store(Protocol):
    """Encoded parts, on disk or on workers."""

    def sum(self, tasks: Sequence[Task[S]]) -> S:
        """The results, added in an order that depends on their number alone."""

    def map(self, tasks: Sequence[Task[T]]) -> Iterator[T]: ...


class Parts(Protocol):
    """The data as given. Work gets one part, as a `Given` whose vectors are cut to match."""

    @property
    def header(self) -> Table:
        """The columns' names and notation."""

    def sum(self, work: Callable[[Given], S]) -> S:
        """Add over the parts, and keep what was parsed for the next pass."""

    def keep(self, work: Callable[[Given], tuple[Encoded, T]]) -> tuple[Store, list[T]]:
        """Store the first of each part's results, and return the second."""


def vectors_of(given: Given) -> dict[str, Any]:
    """The fields that hold a value for each row, as opposed to a column's name."""
    values = {field: getattr(given, field) for field in ROLES}
    vectors = {f: v for f, v in values.items() if v is not None and not isinstance(v, str)}
    for field, vector in vectors.items():
        if not getattr(vector, "ndim", hasattr(vector, "__len__")):
            as_vector(vector, ROLES[field], 0)  # Refuses a single value.
    return vectors


def cut_vectors(given: Given, X: Any, start: int, stop: int) -> Given:
    vectors = {field: getattr(v, "iloc", v)[start:stop] for field, v in vectors_of(given).items()}
    return replace(given, X=X, **vectors)


def check_length(field: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise DataError(
            f"X has {n_rows:,} rows but {ROLES[field]} has {length:,} values. Give one value a row."
        )
