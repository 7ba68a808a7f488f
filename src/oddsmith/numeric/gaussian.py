"""Kernels for class moments and for squared distances. `x` is in C or Fortran order."""

import numpy as np

from oddsmith.numeric.compiled import kernel, reduction
from oddsmith.numeric.types import Codes, Floats, Indices, Matrix


@kernel
def first_rows(y: Codes, weight: Floats, out: Indices) -> None:
    """Write each class's first row of positive weight over its −1 in `out`."""
    missing = out.size
    for i in range(y.size):
        if out[y[i]] < 0 and (weight.size == 0 or weight[i] > 0):
            out[y[i]] = i
            missing -= 1
            if missing == 0:
                return


@kernel
def centre_rows(
    x: Matrix,
    start: int,
    y: Codes,
    weight: Floats,
    origins: Floats,
    sums: Floats,
    ends: Indices,
    out: Floats,
) -> None:
    """Write √weight·(row − its class's origin) to `out`, and add weight·that difference to `sums`.

    Rows are sorted by class and `ends` gets where each class ends, unless it has one entry.
    """
    step = 1 if ends.size > 1 else 0
    for k in range(ends.size):
        ends[k] = 0
    if step:
        for i in range(y.size):
            ends[y[i]] += 1
        before = 0
        for k in range(ends.size):
            ends[k], before = before, before + ends[k]
    for i in range(y.size):
        k, row = np.uintp(y[i]), np.uintp(start + i)
        slot = np.uintp(ends[y[i] * step])
        ends[y[i] * step] += 1
        root = np.sqrt(weight[i]) if weight.size else 1.0
        for j in range(out.shape[1]):
            value = (x[row, j] - origins[k, j]) * root
            out[slot, j] = value
            sums[k, j] += value * root


@kernel
def subtract_centre(x: Matrix, start: int, centre: Floats, out: Floats) -> None:
    for i in range(out.shape[0]):
        row = np.uintp(start + i)
        for j in range(centre.size):
            out[i, j] = x[row, j] - centre[j]


@reduction
def add_squared_columns(lines: Floats, sign: float, out: Floats) -> None:
    """Add sign·(the sum of squares of each column of `lines`) to `out`."""
    for j in range(lines.shape[0]):
        line = lines[j]
        for i in range(out.size):
            out[i] += sign * line[i] * line[i]


@reduction
def add_scaled_squares(deviations: Floats, scale: Floats, out: Floats) -> None:
    """Add ‖scale·row‖² to each row's entry of `out`."""
    for i in range(out.size):
        total = 0.0
        for j in range(scale.size):
            value = deviations[i, j] * scale[j]
            total += value * value
        out[i] += total


@kernel
def add_sparse_forms(
    values: Floats, columns: Indices, starts: Indices, matrix: Floats, out: Floats
) -> None:
    """Add rowᵀ·matrix·row to each sparse row's entry of `out`."""
    for i in range(out.size):
        for at in range(starts[i], starts[i + 1]):
            line, total = matrix[columns[at]], 0.0
            for other in range(starts[i], starts[i + 1]):
                total += line[np.uintp(columns[other])] * values[other]
            out[i] += total * values[at]


@reduction
def variance_losses(deviations: Floats, inverse: Floats, leverage: Floats, out: Floats) -> None:
    """Write Σ z²/(1 − leverage·z²) ÷ Σ z² for each row, with z² = deviation²·`inverse`.

    That is how much a row's distance grows when the variances are taken without it. A term in
    which the row alone varies then has no variance, and counts for nothing.
    """
    for i in range(out.size):
        inside = outside = 0.0
        for j in range(inverse.size):
            square = deviations[i, j] * deviations[i, j] * inverse[j]
            left = 1 - leverage[i] * square
            inside += square
            outside += square / left if left > 1e-9 else 0.0
        out[i] = outside / inside if inside > 0 else 1.0
