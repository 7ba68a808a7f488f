"""Kernels that put columns of numbers into bins, in one pass and with no sorting.

A fine bin is the exponent and the first bits of a value's distance from an anchor, which is the
point of the column's range that is nearest 0. So skewed columns and far-out codes lose no detail.
"""

import numpy as np

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats

_STEPS, _OCTAVES = 32, 24
_SIDE = _STEPS * _OCTAVES
_FIRST = (127 - _OCTAVES) * _STEPS
_SHRINK = 0.98713  # No round value then lies on an edge, where rounding would decide.
_UPPER = np.ldexp(1 + np.arange(_SIDE) % _STEPS / _STEPS, np.arange(_SIDE) // _STEPS - _OCTAVES)
_BORDERS = np.r_[-1, -_UPPER[:0:-1], 0, _UPPER[1:]]  # Where each fine bin begins.

N_FINE = 2 * _SIDE  # One more place holds the gaps.
N_BINS = 10
N_CELLS = N_BINS + 3  # Below the range, the bins, above the range, and the gaps.


@kernel
def add_fine(
    values: Floats, weight: Floats, codes: Codes, low: Floats, high: Floats, out: Floats
) -> None:
    """Add columns × rows values to columns × classes × fine bins. NaN is a gap."""
    places, counts = np.empty(values.shape[1], np.uint32), np.zeros(N_FINE + 1, np.int32)
    for j in range(len(values)):
        anchor, column = min(max(0.0, low[j]), high[j]), values[j]
        scale = _SHRINK / max(high[j] - anchor, anchor - low[j], 1e-300)
        for i in range(len(places)):
            scaled = np.float32((column[i] - anchor) * scale)
            bits = np.float32(scaled).view(np.int32).item()
            step = min(max(((bits >> 18) & 0x1FFF) - _FIRST, 0), _SIDE - 1)
            at = _SIDE - 1 - step if scaled < 0 else _SIDE + step
            places[i] = at if scaled == scaled else N_FINE
        if codes.size or weight.size:
            for i in range(len(places)):
                code = codes[i] if codes.size else 0
                out[j, np.uint32(code), places[i]] += weight[i] if weight.size else 1.0
        else:  # Where values repeat, each count waits for the last: an integer's, less long.
            for i in range(len(places)):
                counts[places[i]] += 1
            totals = out[j, 0]
            for at in range(N_FINE + 1):
                totals[at] += counts[at]
                counts[at] = 0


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
        bits = weights.view(np.int64)
        for start in range(0, N_FINE, 8):  # Most are empty.
            any_used = 0
            for k in range(8):
                any_used |= bits[np.uint32(start + k)]
            for k in range(8 if any_used else 0):
                used[np.uint32(n_used)] = start + k
                n_used += bits[np.uint32(start + k)] != 0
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
        cell, filled = 1, 0.0
        for k in range(n_used):
            weight = weights[used[k]]
            if k and cell < count and filled + min(weight, size) / 2 > cell * size:
                between = (_BORDERS[used[k - 1] + 1] + _BORDERS[used[k]]) / 2
                edges[j, cell] = anchor + reach * between
                cell += 1
            shares[j, cell] += weight
            filled += min(weight, size)
        for k in range(1, cell + 1):
            shares[j, k] /= whole


@kernel
def add_cells(values: Floats, weight: Floats, edges: Floats, out: Floats) -> None:
    """Add columns × rows values to the cells that `edges` bound."""
    cells = np.empty(values.shape[1], np.int64)
    for j in range(len(values)):
        column = values[j]
        e0, e1, e2, e3, e4, e5, e6, e7, e8, e9, e10 = edges[j]  # In registers, the loop vectorises.
        for i in range(len(cells)):
            v = column[i]
            cell = (v >= e0) + (v > e1) + (v > e2) + (v > e3) + (v > e4) + (v > e5) + (v > e6)
            cells[i] = cell + (v > e7) + (v > e8) + (v > e9) + (v > e10) if v == v else N_CELLS - 1
        for i in range(len(cells)):
            out[j, np.uint32(cells[i])] += weight[i] if weight.size else 1.0


@kernel
def largest_surprise(values: Floats, edges: Floats, shares: Floats) -> float:
    """The greatest of the columns' Pearson statistics, with ¼ added to each expected count."""
    counts, largest = np.zeros(shares.shape), 0.0
    add_cells(values, np.empty(0), edges, counts)
    for j in range(len(values)):
        total = 0.0
        for k in range(N_CELLS):
            expected = shares[j, k] * values.shape[1]
            total += (counts[j, k] - expected) ** 2 / (expected + 0.25)
        largest = max(largest, total)
    return largest
