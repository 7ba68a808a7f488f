"""What one read of a dense array tells, so that no later step reads it again for the same."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.matrix.dense import Dense
from oddsmith.matrix.design_matrix import Bounds
from oddsmith.matrix.rows import MemoryRows, Rows


@dataclass(frozen=True, slots=True)
class Scan:
    bounds: Bounds
    stats: ColumnStats  # With no weights.
    top_bytes: tuple[NDArray[np.uint8], ...]  # Of the rows' keys, block by block.

    @classmethod
    def of(cls, x: Dense) -> Self:
        top_bytes = np.empty(x.n_rows, np.uint8)
        low, high, mean, variance = x.summary(top_bytes)
        return cls(Bounds(low, high), ColumnStats(x.n_rows, mean, variance), (top_bytes,))

    def __add__(self, other: Self) -> "Scan":
        top_bytes = self.top_bytes + other.top_bytes
        return Scan(self.bounds + other.bounds, self.stats + other.stats, top_bytes)


def scan_of(rows: Rows) -> Scan | None:
    """That of these very rows, if they were scanned."""
    whole = rows.whole if isinstance(rows, MemoryRows) else None
    return whole.x.scan if whole and isinstance(whole.x, Dense) and whole.weight is None else None
