"""Kernels that copy or scan a run of rows of a dense matrix, in C or Fortran order.

They take the whole matrix and a first row, because a slice of a Fortran array is not contiguous
and loops over it do not vectorise.
"""

import numpy as np

from oddsmith.numeric.compiled import kernel
from oddsmith.numeric.types import Floats, Indices, Matrix


@kernel
def scale_rows(x: Matrix, start: int, origin: Floats, factor: Floats, out: Matrix) -> None:
    """Write factor·(1, row − origin) to each row of `out`; `x` is in C order."""
    for i in range(out.shape[0]):
        row, target, by = x[start + i], out[i][1:], factor[i]
        out[i, 0] = by
        for j in range(origin.size):
            target[j] = (row[j] - origin[j]) * by


@kernel
def scale_columns(x: Matrix, start: int, origin: Floats, factor: Floats, out: Matrix) -> None:
    """Write factor·(1, row − origin) to each column of `out`; `x` is in Fortran order."""
    size = out.shape[1]
    for i in range(size):
        out[0, i] = factor[i]
    for j in range(origin.size):
        column, target, at = x.T[j][start : start + size], out[j + 1], origin[j]
        for i in range(size):
            target[i] = (column[i] - at) * factor[i]


@kernel
def take_columns(lines: Matrix, picks: Indices, out: Matrix) -> None:
    for j in range(lines.shape[0]):
        line, target = lines[j], out[j]
        for i in range(picks.size):
            target[i] = line[np.uintp(picks[i])]


@kernel
def widen_bounds(values: Matrix, low: Matrix, high: Matrix) -> None:
    """Widen the bounds to hold `values`, which cycle through them; NaN sticks in `high`."""
    for first in range(0, values.size, low.size):
        run = values[first : first + low.size]
        for j in range(run.size):
            value = run[j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if (value > high[j]) | (value != value) else high[j]
