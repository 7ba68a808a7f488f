"""Kernels for normal rows with gaps. Row i lacks the terms that `unknown[which[i]]` marks."""

import numpy as np

from oddsmith.kernels.compiled import reduction
from oddsmith.typedefs import Floats, Indices, Mask


@reduction
def add_observed(
    x: Floats,
    codes: Indices,
    weight: Floats,
    which: Indices,
    unknown: Mask,
    weights: Floats,
    means: Floats,
    squares: Floats,
) -> None:
    """Add each observed value to its class's weight, mean and sum of squares (Welford's update)."""
    for i in range(len(x)):
        k, lacks = codes[i], unknown[which[i]]
        for j in range(x.shape[1]):
            if not lacks[j]:
                delta, before = x[i, j] - means[k, j], weights[k, j]
                weights[k, j] += weight[i]
                step = delta * (weight[i] / weights[k, j])
                means[k, j] += step
                squares[k, j] += before * delta * step


@reduction
def _invert_factor(precision: Floats, places: Indices, size: int, lower: Floats) -> float:
    """Write L⁻¹ into `lower`, for LLᵀ the precision at these places; return its log determinant."""
    total, product = 0.0, 1.0
    for a in range(size):
        for b in range(a + 1):
            value = precision[places[a], places[b]]
            for c in range(b):
                value -= lower[a, c] * lower[b, c]
            lower[a, b] = value * lower[b, b] if b < a else 1 / np.sqrt(value)
        product *= lower[a, a]
        if not 1e-100 < product < 1e100:
            total, product = total + np.log(product), 1.0
    for a in range(size):
        for c in range(a):
            factor = -lower[a, c] * lower[a, a]
            for b in range(c):
                lower[a, b] += factor * lower[c, b]
            lower[a, c] = factor * lower[c, c]
    return float(-2 * (total + np.log(product)))


@reduction
def condition(
    x: Floats,
    centres: Floats,
    codes: Indices,
    weight: Floats,
    which: Indices,
    unknown: Mask,
    free: Mask,
    precision: Floats,
    slopes: Floats,
    log_determinants: Floats,
    gains: Floats,
    scatter: Floats,
) -> None:
    """Write into each gap its conditional mean, under the normal at `centres[codes[i]]`.

    With P the `precision` and M a row's unknown terms that are `free`, that is μ_M − P_MM⁻¹(P·d)_M.
    Other gaps take μ. Each row's log |P_MM| is written, and its `gains` s_MᵀP_MM⁻¹s_M for each row
    s of `slopes`. Unless `scatter` is empty, Σ weight·P_MM⁻¹ is added to its lower triangle.
    Neighbouring rows of one pattern share a factorisation.
    """
    n_rows, n_terms = x.shape
    places, gaps = np.empty(n_terms, np.int64), np.empty(n_terms, np.int64)
    deviation, pull, move = np.empty(n_terms), np.empty(n_terms), np.empty(n_terms)
    lower, first = np.empty((0, 0)), 0
    while first < n_rows:
        size = n_gaps = 0
        for j in range(n_terms):
            gaps[n_gaps] = places[size] = j
            n_gaps += unknown[which[first], j]
            size += unknown[which[first], j] & free[j]
        if size > len(lower):
            lower = np.empty((size, size))
        log_determinant, total, i = _invert_factor(precision, places, size, lower), 0.0, first
        while i < n_rows and which[i] == which[first]:
            k = codes[i]
            for a in range(n_gaps):
                x[i, gaps[a]] = centres[k, gaps[a]]
            for j in range(n_terms):
                deviation[j] = x[i, j] - centres[k, j]
            for a in range(size):
                value, row = 0.0, places[a]
                for j in range(n_terms):
                    value += precision[row, j] * deviation[j]
                pull[a], move[a] = value, 0.0
            for a in range(size):
                value = 0.0
                for b in range(a + 1):
                    value += lower[a, b] * pull[b]
                for b in range(a + 1):
                    move[b] += lower[a, b] * value
            for a in range(size):
                x[i, places[a]] -= move[a]
            log_determinants[i] = log_determinant
            total += weight[i] if scatter.size else 0.0
            i += 1
        for k in range(len(slopes)):
            gain = 0.0
            for a in range(size):
                value = 0.0
                for b in range(a + 1):
                    value += lower[a, b] * slopes[k, places[b]]
                gain += value * value
            gains[k, first:i] = gain
        for a in range(size if total else 0):
            move[: a + 1] = 0
            for c in range(a, size):
                for b in range(a + 1):
                    move[b] += lower[c, a] * lower[c, b]
            for b in range(a + 1):
                scatter[places[a], places[b]] += total * move[b]
        first = i
