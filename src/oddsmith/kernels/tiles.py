"""Kernels that copy or scan a run of rows of a dense matrix, in C or Fortran order.

They take the whole matrix and a first row, because a slice of a Fortran array is not contiguous
and loops over it do not vectorise.
"""

import numpy as np

from oddsmith.kernels.compiled import kernel, prefetch, reduction
from oddsmith.typedefs import Floats, Indices, Matrix


@kernel
def scale_rows(x: Matrix, start: int, origin: Floats, factor: Floats, out: Matrix) -> None:
    """Write factor·(1, row − origin) to each row of `out`, which is in the order of `x`."""
    for i in range(factor.size):
        out[i, 0] = factor[i]
    if x.flags.c_contiguous:
        for i in range(factor.size):
            row, target, by = x[start + i], out[i][1:], factor[i]
            for j in range(origin.size):
                target[j] = (row[j] - origin[j]) * by
    else:
        for j in range(origin.size):
            column, scaled, at = x.T[j][start : start + factor.size], out.T[j + 1], origin[j]
            for i in range(factor.size):
                scaled[i] = (column[i] - at) * factor[i]


@reduction
def add_column_squares(x: Matrix, start: int, origin: Floats, by: Floats, out: Floats) -> None:
    """Add Σ by·(x − origin)² over the rows to each column's entry of `out`."""
    if x.flags.c_contiguous:
        for i in range(by.size):
            row, factor = x[start + i], by[i]
            for j in range(out.size):
                out[j] += factor * (row[j] - origin[j]) ** 2
    else:
        for j in range(out.size):
            column, at, total = x.T[j][start : start + by.size], origin[j], 0.0
            for i in range(by.size):
                total += by[i] * (column[i] - at) ** 2
            out[j] += total


@reduction
def add_row_squares(x: Matrix, start: int, origin: Floats, by: Floats, out: Floats) -> None:
    """Add Σ by·(x − origin)² over the columns to each row's entry of `out`."""
    if x.flags.c_contiguous:
        for i in range(out.size):
            row, total = x[start + i], 0.0
            for j in range(by.size):
                total += by[j] * (row[j] - origin[j]) ** 2
            out[i] += total
    else:
        for j in range(by.size):
            column, at, factor = x.T[j][start : start + out.size], origin[j], by[j]
            for i in range(out.size):
                out[i] += factor * (column[i] - at) ** 2


@kernel
def pair_products(lines: Matrix, out: Matrix) -> None:
    """Write the product of each pair of lines, in the order of a lower triangle."""
    for j in range(len(lines)):
        for k in range(j + 1):
            first, second, target = lines[j], lines[k], out[j * (j + 1) // 2 + k]
            for i in range(target.size):
                target[i] = first[i] * second[i]


@kernel
def take_rows(x: Matrix, picks: Indices, out: Matrix) -> None:
    """Scattered rows each cost a wait for memory, so later ones are asked for early."""
    size = np.uintp(x.strides[0])
    for i in range(picks.size):
        coming = np.uintp(x.ctypes.data) + np.uintp(picks[min(i + 16, picks.size - 1)]) * size
        for at in range(np.uintp(0), min(size + np.uintp(63), np.uintp(512)), np.uintp(64)):
            prefetch(coming + at)
        row = np.uintp(picks[i])
        for j in range(np.uintp(x.shape[1])):
            out[np.uintp(i), j] = x[row, j]


@kernel
def take_columns(lines: Matrix, picks: Indices, out: Matrix) -> None:
    for j in range(lines.shape[0]):
        line, target = lines[j], out[j]
        for i in range(picks.size):
            target[i] = line[np.uintp(picks[i])]
