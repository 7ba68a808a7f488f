"""The kernel that tells which classes ever leave a column's least or greatest value."""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats, Indices, Mask, Matrix


@kernel
def mark_departures(
    x: Matrix, start: int, columns: Indices, ends: Floats, y: Codes, weight: Floats, out: Mask
) -> None:
    """Mark classes × columns × 2 where a row differs from one of that column's two `ends`.

    A class stops reading a column once it has left both, which mostly takes a few rows.
    """
    waiting, counts = np.empty((len(out), columns.size), np.intp), np.empty(len(out), np.intp)
    for k in range(len(out)):
        counts[k] = columns.size
        for j in range(columns.size):
            waiting[k, j] = j
    left = len(out) * columns.size
    for i in range(y.size):
        if not left:
            break
        if weight.size and not weight[i] > 0:
            continue
        k = y[i]
        for at in range(counts[k] - 1, -1, -1):
            j = waiting[k, at]
            value = x[start + i, columns[j]]
            out[k, j, 0] |= value != ends[j, 0]
            out[k, j, 1] |= value != ends[j, 1]
            if out[k, j, 0] and out[k, j, 1]:
                counts[k], left = counts[k] - 1, left - 1
                waiting[k, at] = waiting[k, counts[k]]
