"""The few matrix products that the mathematics needs, whatever the storage.

Every product is with A = [1, X − origin]: a constant column, then the terms. Measuring from an
origin near a column's mean keeps the digits of columns such as Unix times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from oddsmith.typedefs import Floats, Indices

RUN_CELLS = 1 << 17  # A copy of this size stays in the second cache.


@dataclass(frozen=True, slots=True)
class Bounds:
    """The least and greatest value of each term. `high` is NaN where a term holds one."""

    low: Floats
    high: Floats

    def __add__(self, other: Self) -> "Bounds":
        return Bounds(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


class Design(Protocol):
    """Rows × terms of numbers: `Dense`, `Sparse` or `Coded`."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_terms(self) -> int: ...

    @property
    def width(self) -> float:
        """The numbers stored per row, which is what a pass costs."""

    def matvec(self, coef: Floats, origin: Floats) -> Floats:
        """coef·Aᵀ: from m × (1 + terms) coefficients, a new m × rows array."""

    def rmatvec(self, values: Floats, origin: Floats) -> Floats:
        """values·A: from m × rows values, a new m × (1 + terms) array."""

    def sandwich(self, weight: Floats, origin: Floats, *, rough: bool = False) -> Floats:
        """Aᵀ·diag(weight)·A for weights ≥ 0. A `rough` one may be computed in float32."""

    def squares(self, weight: Floats, origin: Floats) -> Floats:
        """The diagonal of `sandwich`."""

    def distances(self, scale: Floats, origin: Floats) -> Floats:
        """Each row's Σ scale·(x − origin)²."""

    def bounds(self) -> Bounds: ...

    def cut(self, start: int, stop: int) -> Self:
        """A run of rows, without copying."""

    def take(self, rows: Indices) -> Self:
        """A copy of the chosen rows."""

    def choose(self, terms: Indices) -> Self:
        """A copy of the chosen terms, which are in ascending order."""

    def stack(self, others: Sequence[Self]) -> Self:
        """A copy of these rows followed by the others'."""

    def array(self) -> Floats:
        """X as a float64 array, for blocks known to be small. Do not write to it."""


def slices(n_rows: int, cells_per_row: int, shortest: int = 16) -> Iterator[slice]:
    """Runs of rows whose temporaries stay small."""
    size = max(RUN_CELLS // cells_per_row, shortest)
    return (slice(at, min(at + size, n_rows)) for at in range(0, n_rows, size))
