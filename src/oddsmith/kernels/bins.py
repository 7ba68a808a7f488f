"""Kernels that put columns of numbers into bins, in one pass and with no sorting.

A fine bin is the exponent and the first bits of a value's distance from an anchor, which is the
point of the column's range that is nearest 0. So skewed columns and far-out codes lose no detail.
"""

import math

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats, Indices, Matrix

_STEPS, _OCTAVES = 32, 24
_SIDE = _STEPS * _OCTAVES
_FIRST = (1023 - _OCTAVES) * _STEPS
_SHRINK = 0.98713  # No round value then lies on an edge, where rounding would decide.

N_FINE = 2 * _SIDE  # One more place holds the gaps.
N_BINS = 10
N_CELLS = N_BINS + 3  # Below the range, the bins, above the range, and the gaps.


@kernel
def add_fine(
    values: Floats, weight: Floats, codes: Codes, low: Floats, high: Floats, out: Floats
) -> None:
    """Add columns × rows values to columns × classes × fine bins. NaN is a gap."""
    scaled = np.empty(values.shape[1])
    bits = scaled.view(np.int64)
    for j in range(len(values)):
        anchor = min(max(0.0, low[j]), high[j])
        scale = _SHRINK / max(high[j] - anchor, anchor - low[j], 1e-300)
        for i in range(len(scaled)):
            scaled[i] = (values[j, i] - anchor) * scale
        for i in range(len(scaled)):
            step = min(max(((bits[i] >> 47) & 0xFFFF) - _FIRST, 0), _SIDE - 1)
            at = _SIDE + (step ^ -np.int64(scaled[i] < 0))
            bits[i] = at if scaled[i] == scaled[i] else N_FINE
        for i in range(len(scaled)):
            code = codes[i] if codes.size else 0
            out[j, np.uint32(code), np.uint32(bits[i])] += weight[i] if weight.size else 1.0


@kernel
def cut_fine(
    fine: Floats, low: Floats, high: Floats, count: int, edges: Floats, shares: Floats
) -> None:
    """Join each column's fine bins into `count` or fewer, of like weight, and write their cells.

    A value that fills a bin by itself is left out of the others' share. The `edges` begin and end
    with the range, which rounding to float32 does not leave. Those not needed equal the last.
    """
    used = np.empty(N_FINE + 1, np.int64)
    for j in range(len(fine)):
        weights, n_used, total, most = fine[j, 0], 0, 0.0, 0.0
        for at in range(N_FINE):
            used[np.uint32(n_used)] = at
            n_used += weights[at] > 0
        for k in range(n_used):
            total, most = total + weights[used[k]], max(most, weights[used[k]])
        whole = max(total + weights[N_FINE], 1e-300)
        shares[j, -1] = weights[N_FINE] / whole
        anchor = min(max(0.0, low[j]), high[j])
        reach = max(high[j] - anchor, anchor - low[j]) / _SHRINK
        for k in range(N_BINS + 1):
            edges[j, k] = high[j] + 1e-7 * abs(high[j])
        edges[j, 0] = low[j] - 1e-7 * abs(low[j])
        size = min(total / count, (total - most) / max(count - 1, 1)) * (1 + 1e-9)
        cell, filled, last = 1, 0.0, 0.0
        for k in range(n_used):
            weight, step = weights[used[k]], max(used[k] - _SIDE, _SIDE - 1 - used[k])
            middle = math.ldexp(1 + (step % _STEPS + 0.5) / _STEPS, step // _STEPS - _OCTAVES)
            middle = middle if used[k] >= _SIDE else -middle
            if k and cell < count and filled + min(weight, size) / 2 > cell * size:
                edges[j, cell] = anchor + reach * _boundary(last, middle)
                cell += 1
            shares[j, cell] += weight / whole
            filled, last = filled + min(weight, size), middle


@kernel
def _boundary(below: float, above: float) -> float:
    """A point between the fine bins that have these middles."""
    fraction, exponent = math.frexp((below + above) / 2)
    return math.ldexp(np.floor(2 * _STEPS * fraction + 0.5) / (2 * _STEPS), exponent)


@kernel
def add_cells(values: Floats, weight: Floats, edges: Floats, out: Floats) -> None:
    """Add columns × rows values to the cells that `edges` bound."""
    cells = np.empty(values.shape[1], np.int64)
    for j in range(len(values)):
        for i in range(len(cells)):
            cells[i] = (values[j, i] >= edges[j, 0]) + (N_CELLS - 1) * np.isnan(values[j, i])
        for k in range(1, N_BINS + 1):
            edge = edges[j, k]
            for i in range(len(cells)):
                cells[i] += values[j, i] > edge
        for i in range(len(cells)):
            out[j, np.uint32(cells[i])] += weight[i] if weight.size else 1.0


@kernel
def largest_surprise(values: Floats, edges: Floats, shares: Floats) -> float:
    """The greatest of the columns' Pearson statistics, with 1 added to each expected count."""
    counts, largest = np.zeros(shares.shape), 0.0
    add_cells(values, np.empty(0), edges, counts)
    for j in range(len(values)):
        total = 0.0
        for k in range(N_CELLS):
            expected = shares[j, k] * values.shape[1]
            total += (counts[j, k] - expected) ** 2 / (expected + 1)
        largest = max(largest, total)
    return largest


@kernel
def hash_rows(x: Matrix, first: int, n_columns: int, out: Indices) -> None:
    """A key from 0 to 2⁵³ for each row, from its first columns as float32."""
    cell = np.empty(1, np.float32)
    bits = cell.view(np.uint32)
    for i in range(len(out)):
        key = np.uint64(0x9E3779B97F4A7C15)
        for j in range(n_columns):
            cell[0] = x[np.uint64(first + i), np.uint64(j)]
            key = (key ^ np.uint64(bits[0])) * np.uint64(0xBF58476D1CE4E5B9)
            key ^= key >> np.uint64(29)
        out[i] = (key * np.uint64(0x94D049BB133111EB)) >> np.uint64(11)
