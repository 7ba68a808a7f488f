"""The softmax link in float32, which handles twice as many scores at once."""

import math

import numpy as np
from numpy.typing import NDArray

from oddsmith.kernels.compiled import kernel
from oddsmith.typedefs import Codes, Floats

Singles = NDArray[np.float32]

_F = np.float32
_LEAST = _F(-40)  # Of a log-probability. Less would lead to subnormal numbers, which are slow.
_LOG2_E, _LN2_HIGH, _LN2_LOW = _F(1 / math.log(2)), _F(0.693359375), _F(-2.12194440e-4)
_EXP_SERIES = tuple(_F(1 / math.factorial(power)) for power in range(6, -1, -1))
_SHIFT = _F(2**23 + 127)  # Adding it rounds, and leaves the exponent's field in the low bits.


@kernel
def _exp(x: np.float32) -> np.float32:
    reduced = x if x > _LEAST else _LEAST
    shifted = _F(reduced * _LOG2_E + _SHIFT)
    power = shifted - _SHIFT
    reduced = (reduced - power * _LN2_HIGH) - power * _LN2_LOW
    series = _F(0)
    for coefficient in _EXP_SERIES:
        series = series * reduced + coefficient
    return series * np.int32(_F(shifted).view(np.int32) << 23).view(np.float32)


@kernel
def single_softmax_link(scores: Singles, intercepts: Singles, y: Codes, weight: Floats) -> float:
    """As `softmax_link`, for scores that lack their intercepts. A row's own residual is the sum of
    its other probabilities, so it keeps its digits where the row is all but certain."""
    n_classes, n_rows = scores.shape
    top, rest = np.full(n_rows, -np.inf, np.float32), np.zeros(n_rows, np.float32)
    own, factor, loglik = np.empty(n_rows, np.float32), np.empty(n_rows, np.float32), 0.0
    for k in range(n_classes):
        line, intercept = scores[k], intercepts[k]
        for i in range(n_rows):
            score = line[i] + intercept
            top[i] = score if score > top[i] else top[i]
    for i in range(n_rows):
        own[i] = scores[y[i], i] + intercepts[y[i]] - top[i]
        scores[y[i], i] = -np.inf
    for k in range(n_classes):
        line, intercept = scores[k], intercepts[k]
        for i in range(n_rows):
            line[i] = _exp(line[i] + intercept - top[i])
            rest[i] += line[i]
    for i in range(n_rows):
        total, by = float(np.float64(rest[i]) + _exp(own[i])), weight[i] if weight.size else 1.0
        loglik += by * (own[i] - math.log(total))
        factor[i], scores[y[i], i] = -by / total, -rest[i]
    for k in range(n_classes):
        line = scores[k]
        for i in range(n_rows):
            line[i] *= factor[i]
    return loglik
