"""Kernels from scores to probabilities, log-likelihoods and residuals.

With s = ±1 the label, z the score and e = exp(−|z|), a row's log-likelihood is
min(sz, 0) − log(1 + e), and both probabilities are e / (1 + e) or 1 / (1 + e).

The dense products that `binary_pass` fuses with the link are here too, because it calls them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from oddsmith.numeric.compiled import kernel, reduction
from oddsmith.numeric.types import Codes, Floats, Matrix

_TILE_CELLS = 4096  # 32 kB, so that the second read of a tile comes from the first cache.
_LONGEST_TILE = 512  # A product of this many numbers up to 2 cannot overflow.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(21, 0, -2))
_SHIFT = float(2**52)  # Adding it leaves a small whole number in the low bits.
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@kernel
def exp_negative(x: float) -> float:
    """exp(x) for x ≤ 0. A library call would stop the caller's loop from vectorising."""
    reduced = max(x, -709.0)
    power = np.floor(reduced * (1 / math.log(2)) + 0.5)
    reduced = (reduced - power * _LN2_HIGH) - power * _LN2_LOW
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * reduced + coefficient
    bits = np.float64(power + (_SHIFT + 1023)).view(np.int64) << 52
    return series * float(np.int64(bits).view(np.float64))


@kernel
def log_above_one(x: float) -> float:
    """log(x) for finite x ≥ 1, as 2·atanh of a reduced argument; it vectorises too."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = float(np.int64(bits - (exponent << 52)).view(np.float64))
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return series * ratio + float(np.int32(exponent)) * math.log(2)


@reduction
def _link_tile(scores: Floats, y: Codes, weight: Floats) -> float:
    loglik = 0.0
    if weight.size:
        for i in range(scores.size):
            sign = 2.0 * y[i] - 1.0
            margin = sign * scores[i]
            e = exp_negative(-abs(margin))
            loglik += weight[i] * (min(margin, 0.0) - log_above_one(1 + e))
            scores[i] = weight[i] * sign * (e if margin > 0 else 1.0) / (1 + e)
        return loglik
    product = 1.0
    for i in range(scores.size):
        sign = 2.0 * y[i] - 1.0
        margin = sign * scores[i]
        e = exp_negative(-abs(margin))
        loglik += min(margin, 0.0)
        product *= 1 + e
        scores[i] = sign * (e if margin > 0 else 1.0) / (1 + e)
    return loglik - math.log(product)


@kernel
def binary_link(scores: Floats, y: Codes, weight: Floats) -> float:
    """Return the log-likelihood, and overwrite `scores` with the weighted residuals y − p."""
    loglik = 0.0
    for start in range(0, scores.size, _LONGEST_TILE):
        stop = start + _LONGEST_TILE
        loglik += _link_tile(scores[start:stop], y[start:stop], weight[start:stop])
    return loglik


@kernel
def binary_variance(scores: Floats, weight: Floats) -> None:
    """Overwrite `scores` with the weighted p(1 − p)."""
    for i in range(scores.size):
        e = exp_negative(-abs(scores[i]))
        scores[i] = e / ((1 + e) * (1 + e))
    for i in range(weight.size):
        scores[i] *= weight[i]


@kernel
def binary_probabilities(scores: Floats, out: Floats) -> bool:
    """Write 1 − p and p side by side in the flat `out`; tell whether all scores are finite."""
    finite = True
    for i in range(scores.size):
        score = scores[i]
        e = exp_negative(-abs(score))
        larger = 1 / (1 + e)
        smaller = e * larger
        out[2 * i] = smaller if score > 0 else larger
        out[2 * i + 1] = larger if score > 0 else smaller
        finite &= abs(score) < np.inf
    return finite


@kernel
def softmax(scores: Floats) -> Floats:
    """Overwrite classes × rows `scores` with probabilities; return the log normalisers."""
    n_classes, n_rows = scores.shape
    normaliser = np.empty(n_rows)
    sums = np.empty(_LONGEST_TILE)
    for start in range(0, n_rows, _LONGEST_TILE):
        top = normaliser[start : start + _LONGEST_TILE]
        size = top.size
        for i in range(size):
            top[i], sums[i] = -np.inf, 0.0
        for k in range(n_classes):
            line = scores[k][start : start + size]
            for i in range(size):
                top[i] = line[i] if line[i] > top[i] else top[i]
        for k in range(n_classes):
            line = scores[k][start : start + size]
            for i in range(size):
                line[i] = exp_negative(line[i] - top[i])
                sums[i] += line[i]
        for i in range(size):
            top[i] += log_above_one(sums[i])
            sums[i] = 1 / sums[i]
        for k in range(n_classes):
            line = scores[k][start : start + size]
            for i in range(size):
                line[i] *= sums[i]
    return normaliser


@kernel
def softmax_link(scores: Floats, y: Codes, weight: Floats) -> float:
    """Return the log-likelihood, and overwrite `scores` with the weighted residuals y − p."""
    own = np.empty(y.size)
    for i in range(y.size):
        own[i] = scores[np.uint16(y[i]), i]
    normaliser = softmax(scores)
    loglik = 0.0
    for i in range(y.size):
        loglik += (own[i] - normaliser[i]) * (weight[i] if weight.size else 1.0)
        scores[np.uint16(y[i]), i] -= 1
    for k in range(scores.shape[0]):
        line = scores[k]
        for i in range(y.size):
            line[i] *= -weight[i] if weight.size else -1.0
    return loglik


@reduction
def _score_rows(x: Matrix, first: int, origin: Floats, slopes: Floats, out: Floats) -> None:
    last = first + out.size - 1
    for i in range(0, out.size, 4):  # Four rows share each load of a slope.
        row = first + i
        a, b, c, d = x[row], x[min(row + 1, last)], x[min(row + 2, last)], x[min(row + 3, last)]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(slopes.size):
            sum_a += _from(a[j], origin[j]) * slopes[j]
            sum_b += _from(b[j], origin[j]) * slopes[j]
            sum_c += _from(c[j], origin[j]) * slopes[j]
            sum_d += _from(d[j], origin[j]) * slopes[j]
        out[i] += sum_a
        if row + 1 <= last:
            out[i + 1] += sum_b
        if row + 2 <= last:
            out[i + 2] += sum_c
        if row + 3 <= last:
            out[i + 3] += sum_d


@kernel
def _sum_rows(x: Matrix, first: int, origin: Floats, values: Floats, out: Floats) -> None:
    last = first + values.size - 1
    for i in range(0, values.size, 4):
        row = first + i
        a, b, c, d = x[row], x[min(row + 1, last)], x[min(row + 2, last)], x[min(row + 3, last)]
        by_a = values[i]
        by_b = values[i + 1] if row + 1 <= last else 0.0
        by_c = values[i + 2] if row + 2 <= last else 0.0
        by_d = values[i + 3] if row + 3 <= last else 0.0
        for j in range(out.size):
            at = origin[j]
            out[j] += (
                by_a * (a[j] - at) + by_b * (b[j] - at) + by_c * (c[j] - at) + by_d * (d[j] - at)
            )


@kernel
def _score_columns(x: Matrix, first: int, origin: Floats, slopes: Floats, out: Floats) -> None:
    for j in range(slopes.size):
        column, at, slope = x.T[j][first : first + out.size], origin[j], slopes[j]
        for i in range(out.size):
            out[i] += (column[i] - at) * slope


@reduction
def _sum_columns(x: Matrix, first: int, origin: Floats, values: Floats, out: Floats) -> None:
    for j in range(out.size):
        column, at, total = x.T[j][first : first + values.size], origin[j], 0.0
        for i in range(values.size):
            total += _from(column[i], at) * values[i]
        out[j] += total


@kernel
def _from(value: float, origin: float) -> float:
    """A subtraction that reordering leaves alone, as it must to keep a far column's digits."""
    return value - origin


def _by_layout(for_rows: Callable[..., None], for_columns: Callable[..., None]) -> Any:
    """A function for kernels that compiles only the variant for its matrix's memory order."""

    def choose(x: Any, first: Any, origin: Any, vector: Any, out: Any) -> None:
        (for_rows if x.flags.c_contiguous else for_columns)(x, first, origin, vector, out)

    def compile_one(x: Any, first: Any, origin: Any, vector: Any, out: Any) -> Any:  # noqa: ARG001
        chosen = for_rows if x.layout == "C" else for_columns

        def call(x: Any, first: Any, origin: Any, vector: Any, out: Any) -> None:
            chosen(x, first, origin, vector, out)

        return call

    overload(choose)(compile_one)
    return choose


_add_scores = _by_layout(_score_rows, _score_columns)
_add_sums = _by_layout(_sum_rows, _sum_columns)


@kernel
def dense_scores(x: Matrix, start: int, origin: Floats, coef: Floats, out: Floats) -> None:
    """Write the scores of the rows from `start` to `out`."""
    for first in range(0, out.size, _LONGEST_TILE):
        tile = out[first : first + _LONGEST_TILE]
        for i in range(tile.size):
            tile[i] = coef[0]
        _add_scores(x, start + first, origin, coef[1:], tile)


@kernel
def dense_sums(x: Matrix, start: int, origin: Floats, values: Floats, out: Floats) -> None:
    """Add Σ value·(1, row) over the rows from `start` to `out`."""
    out[0] += _total(values)
    _add_sums(x, start, origin, values, out[1:])


@reduction
def _total(values: Floats) -> float:
    total = 0.0
    for i in range(values.size):
        total += values[i]
    return total


@kernel
def binary_pass(
    x: Matrix,
    start: int,
    origin: Floats,
    coef: Floats,
    y: Codes,
    weight: Floats,
    offset: Floats,
    gradient: Floats,
) -> float:
    """Return the log-likelihood and add to its `gradient`, in one read of the dense `x`."""
    size = min(max(_TILE_CELLS // coef.size // 32 * 32, 32), _LONGEST_TILE)
    size = size if x.flags.c_contiguous else _LONGEST_TILE
    buffer = np.empty(size)
    loglik = 0.0
    for first in range(0, y.size, size):
        stop = min(first + size, y.size)
        tile = buffer[: stop - first]
        dense_scores(x, start + first, origin, coef, tile)
        if offset.size:
            for i in range(tile.size):
                tile[i] += offset[first + i]
        loglik += _link_tile(tile, y[first:stop], weight[first:stop])
        dense_sums(x, start + first, origin, tile, gradient)
    return loglik
