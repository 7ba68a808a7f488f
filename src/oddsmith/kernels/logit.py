"""Kernels from scores to probabilities, log-likelihoods and residuals.

With s = ±1 the label, z the score and e = exp(−|z|), a row's log-likelihood is
min(sz, 0) − log(1 + e), and both probabilities are e / (1 + e) or 1 / (1 + e).

The dense products that the passes fuse with the links are here too, because they call them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from oddsmith.kernels.alignment import aligned_zeros
from oddsmith.kernels.compiled import kernel, prefetch, reduction
from oddsmith.typedefs import Codes, Floats, Matrix

NEGLIGIBLE = 1e-100  # A probability or curvature that no sum can feel.
_TILE_ROWS = 256  # A product of this many numbers up to 2 cannot overflow.
_TILE_CELLS = 1 << 14  # So that the second read of a tile comes from the cache.
_LINE = 160  # Rows in a tile of `softmax_pass`. At a power of two, its lines evict each other.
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
    for start in range(0, scores.size, _TILE_ROWS):
        stop = start + _TILE_ROWS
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
        out[2 * i], out[2 * i + 1] = _binary_pair(scores[i])
        finite &= abs(scores[i]) < np.inf
    return finite


@kernel
def _binary_pair(score: float) -> tuple[float, float]:
    """1 − p and p."""
    e = exp_negative(-abs(score))
    larger = 1 / (1 + e)
    smaller = e * larger
    return smaller if score > 0 else larger, larger if score > 0 else smaller


@kernel
def binary_dual_change(
    anchor: Floats, scores: Floats, moves: Floats, weight: Floats
) -> tuple[float, float]:
    """For p′ = p + p₀(1 − p₀)·move and t = (p′ − p)/p in both classes: what Σ w·p·t² has over its
    value at p = p₀, and max(−t). p₀ is at the `anchor`. It overwrites `moves`."""
    excesses = np.empty(scores.size)
    for i in range(scores.size):
        (q0, p0), (q, p) = _binary_pair(anchor[i]), _binary_pair(scores[i])
        q, p = max(q, 1e-300), max(p, 1e-300)
        change = q0 * p0 * moves[i] if weight[i] > 0 else 0.0
        down, up = change if q0 > NEGLIGIBLE else 0.0, change if p0 > NEGLIGIBLE else 0.0
        growth = down * p0 * max(q0 / q - 1, 0.0) + up * q0 * max(p0 / p - 1, 0.0)
        excesses[i], moves[i] = weight[i] * moves[i] * growth, max(down / q, -up / p)
    excess = fall = 0.0
    for i in range(scores.size):
        excess, fall = excess + excesses[i], max(fall, moves[i])
    return excess, fall


@kernel
def softmax(scores: Floats) -> Floats:
    """Overwrite classes × rows `scores` with probabilities; return the log normalisers."""
    n_classes, n_rows = scores.shape
    normaliser = np.empty(n_rows)
    sums = np.empty(_TILE_ROWS)
    for start in range(0, n_rows, _TILE_ROWS):
        top = normaliser[start : start + _TILE_ROWS]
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


@kernel
def softmax_change(moves: Floats, probabilities: Floats, weight: Floats) -> None:
    """Overwrite classes × rows `moves` of the scores with the weighted change in probability."""
    mean = np.zeros(weight.size)
    for k in range(len(moves)):
        for i in range(weight.size):
            mean[i] += probabilities[k, i] * moves[k, i]
    for k in range(len(moves)):
        line, own = moves[k], probabilities[k]
        for i in range(weight.size):
            line[i] = (line[i] - mean[i]) * own[i] * weight[i]


@kernel
def _fetch_half(x: Matrix, start: int, stop: int, half: int) -> None:
    """Ask for every other cache line between two bytes of `x`. Scoring asks for one half and
    summing for the other, so memory is never idle while a tile is worked on."""
    for at in range(np.uintp(start + 64 * half), np.uintp(stop), np.uintp(128)):
        prefetch(np.uintp(x.ctypes.data) + at)


@kernel
def _tile_rows(x: Matrix) -> int:
    size: int = _TILE_CELLS // (x.shape[1] + 1) // 8 * 8
    return min(max(size, 8), _TILE_ROWS) if x.flags.c_contiguous else _TILE_ROWS


@kernel
def _eight(first: int) -> tuple[Any, ...]:
    """Eight indices in a row; unsigned, which spares a test for negative ones."""
    a, one = np.uintp(first), np.uintp(1)
    c, e, g = np.uintp(first + 2), np.uintp(first + 4), np.uintp(first + 6)
    return a, a + one, c, c + one, e, e + one, g, g + one


@reduction
def _score_rows(x: Matrix, first: int, origin: Floats, slopes: Floats, out: Floats) -> None:
    whole, size, coming = out.size // 8 * 8, x.strides[0], first + _tile_rows(x)
    for i in range(0, whole, 8):  # Eight rows share each load of a slope.
        _fetch_half(x, (coming + i) * size, (coming + i + 8) * size, 0)
        a, b, c, d, e, f, g, h = _eight(first + i)
        sa = sb = sc = sd = se = sf = sg = sh = 0.0
        for j in range(np.uintp(slopes.size)):
            at, by = origin[j], slopes[j]
            sa, sb = sa + _from(x[a, j], at) * by, sb + _from(x[b, j], at) * by
            sc, sd = sc + _from(x[c, j], at) * by, sd + _from(x[d, j], at) * by
            se, sf = se + _from(x[e, j], at) * by, sf + _from(x[f, j], at) * by
            sg, sh = sg + _from(x[g, j], at) * by, sh + _from(x[h, j], at) * by
        a, b, c, d, e, f, g, h = _eight(i)
        out[a], out[b], out[c], out[d] = out[a] + sa, out[b] + sb, out[c] + sc, out[d] + sd
        out[e], out[f], out[g], out[h] = out[e] + se, out[f] + sf, out[g] + sg, out[h] + sh
    for i in range(whole, out.size):
        total = 0.0
        for j in range(slopes.size):
            total += _from(x[first + i, j], origin[j]) * slopes[j]
        out[i] += total


@kernel
def _sum_rows(x: Matrix, first: int, origin: Floats, values: Floats, out: Floats) -> None:
    whole, size, coming = values.size // 8 * 8, x.strides[0], first + _tile_rows(x)
    for i in range(0, whole, 8):
        _fetch_half(x, (coming + i) * size, (coming + i + 8) * size, 1)
        a, b, c, d, e, f, g, h = _eight(i)
        va, vb, vc, vd = values[a], values[b], values[c], values[d]
        ve, vf, vg, vh = values[e], values[f], values[g], values[h]
        a, b, c, d, e, f, g, h = _eight(first + i)
        for j in range(np.uintp(out.size)):
            at = origin[j]
            upper = va * (x[a, j] - at) + vb * (x[b, j] - at) + vc * (x[c, j] - at)
            middle = vd * (x[d, j] - at) + ve * (x[e, j] - at) + vf * (x[f, j] - at)
            out[j] += upper + middle + (vg * (x[g, j] - at) + vh * (x[h, j] - at))
    for i in range(whole, values.size):
        for j in range(out.size):
            out[j] += values[i] * (x[first + i, j] - origin[j])


@kernel
def _score_columns(x: Matrix, first: int, origin: Floats, slopes: Floats, out: Floats) -> None:
    for j in range(slopes.size):
        _fetch_next_run(x, j, first, out.size, 0)
        column, at, slope = x.T[j][first : first + out.size], origin[j], slopes[j]
        for i in range(out.size):
            out[i] += (column[i] - at) * slope


@reduction
def _sum_columns(x: Matrix, first: int, origin: Floats, values: Floats, out: Floats) -> None:
    for j in range(out.size):
        _fetch_next_run(x, j, first, values.size, 1)
        column, at, total = x.T[j][first : first + values.size], origin[j], 0.0
        for i in range(values.size):
            total += _from(column[i], at) * values[i]
        out[j] += total


@kernel
def _fetch_next_run(x: Matrix, column: int, first: int, size: int, half: int) -> None:
    start = column * x.strides[1] + (first + size) * x.itemsize
    _fetch_half(x, start, start + min(size, _TILE_ROWS) * x.itemsize, half)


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

        # Symbols are named after functions, and cached code of several processes may meet in one.
        call.__qualname__ = f"call{chosen.__name__}"
        return call

    overload(choose)(compile_one)
    return choose


_add_scores = _by_layout(_score_rows, _score_columns)
_add_sums = _by_layout(_sum_rows, _sum_columns)


@kernel
def dense_scores(x: Matrix, start: int, origin: Floats, coef: Floats, out: Floats) -> None:
    """Write the scores of the rows from `start` to `out`."""
    size = _tile_rows(x)
    for first in range(0, out.size, size):
        tile = out[first : first + size]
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
    size = _tile_rows(x)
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


@kernel
def _lay_out_rows(x: Matrix, first: int, origin: Floats, weight: Floats, out: Floats) -> None:
    """Write as many rows as there are weights, less the origin, down the columns of `out`."""
    for i in range(weight.size):
        row = np.uintp(first + i)
        for j in range(np.uintp(origin.size)):
            out[j * np.uintp(_LINE) + np.uintp(i)] = x[row, j] - origin[j]


@kernel
def _lay_out_columns(x: Matrix, first: int, origin: Floats, weight: Floats, out: Floats) -> None:
    for j in range(origin.size):
        column, at = x.T[j][first : first + weight.size], origin[j]
        for i in range(weight.size):
            out[np.uintp(j * _LINE + i)] = column[i] - at


_lay_out = _by_layout(_lay_out_rows, _lay_out_columns)


@kernel
def _four(lines: Floats, i: Any) -> tuple[float, float, float, float]:
    step = np.uintp(_LINE)
    return lines[i], lines[i + step], lines[i + step + step], lines[i + step + step + step]


@kernel
def _fetch_piece(x: Matrix, first: int, k: int, j: int, n_predictors: int, half: int) -> None:
    """Ask for the share of the tile at row `first` that falls to predictor k and term j."""
    span = _LINE * x.itemsize
    start, stop = span * k // n_predictors // 128 * 128, span * (k + 2) // n_predictors // 128 * 128
    for column in range(j, min(j + 4, x.shape[1])):
        at = first * x.strides[0] + column * (span if x.flags.c_contiguous else x.strides[1])
        _fetch_half(x, at + start, at + stop, half)


@kernel
def _score_lines(terms: Floats, coef: Floats, scores: Floats, x: Matrix, coming: int) -> None:
    """scores += coef·terms, in pieces of 2 classes × 4 terms that stay in registers."""
    for k in range(0, coef.shape[0], 2):
        pair = scores[k * _LINE :]
        for j in range(0, coef.shape[1], 4):
            _fetch_piece(x, coming, k, j, coef.shape[0], 0)
            lines = terms[j * _LINE :]
            a0, a1, a2, a3 = coef[k, j], coef[k, j + 1], coef[k, j + 2], coef[k, j + 3]
            b0, b1 = coef[k + 1, j], coef[k + 1, j + 1]
            b2, b3 = coef[k + 1, j + 2], coef[k + 1, j + 3]
            for i in range(np.uintp(_LINE)):
                x0, x1, x2, x3 = _four(lines, i)
                below = i + np.uintp(_LINE)
                pair[i] = pair[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                pair[below] = pair[below] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3


@reduction
def _sum_lines(terms: Floats, residuals: Floats, gradient: Floats, x: Matrix, coming: int) -> None:
    """gradient += residuals·termsᵀ, in the same pieces."""
    for k in range(0, gradient.shape[0], 2):
        pair, upper, lower = residuals[k * _LINE :], gradient[k], gradient[k + 1]
        for j in range(0, gradient.shape[1], 4):
            _fetch_piece(x, coming, k, j, gradient.shape[0], 1)
            lines = terms[j * _LINE :]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for i in range(np.uintp(_LINE)):
                x0, x1, x2, x3 = _four(lines, i)
                a, b = pair[i], pair[i + np.uintp(_LINE)]
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            for step, total in enumerate((a0, a1, a2, a3)):
                upper[j + step] += total
            for step, total in enumerate((b0, b1, b2, b3)):
                lower[j + step] += total


@kernel
def softmax_pass(
    x: Matrix,
    start: int,
    origin: Floats,
    n_classes: int,
    coef: Floats,
    y: Codes,
    weight: Floats,
    gradient: Floats,
) -> float:
    """As `binary_pass`, for more classes. `coef` and `gradient` are padded with zeros to an even
    count of lines, each a multiple of 4 long."""
    terms, scores = aligned_zeros(coef.shape[1] * _LINE), aligned_zeros(coef.shape[0] * _LINE)
    by_class = scores[: n_classes * _LINE].reshape(n_classes, _LINE)
    codes, weights, loglik = np.zeros(_LINE, np.int16), np.empty(_LINE), 0.0
    for first in range(0, y.size, _LINE):
        size = min(_LINE, y.size - first)
        for i in range(_LINE):  # A short last tile keeps stale rows, with no weight.
            terms[i], weights[i] = 1.0, 0.0
        for i in range(size):
            codes[i], weights[i] = y[first + i], weight[first + i] if weight.size else 1.0
        for i in range(scores.size):
            scores[i] = 0.0
        _lay_out(x, start + first, origin, weights[:size], terms[_LINE:])
        _score_lines(terms, coef, scores, x, start + first + _LINE)
        loglik += softmax_link(by_class, codes, weights)
        _sum_lines(terms, scores, gradient, x, start + first + _LINE)
    return loglik
