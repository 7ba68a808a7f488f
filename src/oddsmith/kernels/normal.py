"""Small kernels for Gaussian models."""

import numpy as np

from oddsmith.kernels.compiled import kernel, reduction
from oddsmith.typedefs import Codes, Floats, Indices, Matrix


@kernel
def first_rows(y: Codes, weight: Floats, n_classes: int) -> Indices:
    """Each class's first row of positive weight, or −1."""
    out, unseen = np.full(n_classes, -1), n_classes
    for i in range(y.size):
        if out[y[i]] < 0 and (weight.size == 0 or weight[i] > 0):
            out[y[i]] = i
            unseen -= 1
            if unseen == 0:
                break
    return out


@kernel
def deviations(x: Matrix, start: int, y: Codes, means: Floats) -> Floats:
    """Each row less the mean of its class, in C order whatever the order of `x`."""
    out = np.empty((y.size, means.shape[1]))
    # A strip of a few columns stays in the cache, where a whole row of a Fortran array would not.
    strip = max(means.shape[1], 1) if x.flags.c_contiguous else 8
    for first in range(0, means.shape[1], strip):
        for i in range(y.size):
            row, mean = np.uintp(start + i), means[y[i]]
            for j in range(np.uintp(first), np.uintp(min(first + strip, mean.size))):
                out[i, j] = x[row, j] - mean[j]
    return out


@reduction
def hold_out(
    deviations: Floats,
    solved: Floats,
    inverse: Floats,
    weight: Floats,
    removed: Floats,
    share: float,
    shrinkage: float,
    out: Floats,
) -> None:
    """Write each row's distance once its class's `weight` loses `removed`; ∞ if none is left.

    `share` is what a unit of weight counts for in Σ. With no shrinkage, `out` comes with the plain
    distances and `inverse` is empty. Otherwise it comes with zeros, `inverse` is 1/diag(Σ), and
    `solved` is deviations·Σ⁻¹, or empty if Σ is diagonal. A term in which the row alone varies
    adds nothing.
    """
    for i in range(out.size):
        stretch = weight[i] / (weight[i] - removed[i])
        leverage = share * removed[i] * stretch
        inside, kept, gained = out[i], out[i], 0.0
        for j in range(inverse.size):
            deviation = deviations[i, j]
            slope = solved[i, j] if solved.size else deviation * inverse[j]
            loss = leverage * deviation * deviation
            left = 1 - loss * inverse[j]
            inside += deviation * slope
            kept += deviation * slope if left > 1e-9 else 0.0
            gained += loss * slope * slope / left if left > 1e-9 and inverse[j] else 0.0
        left = 1 - (1 - shrinkage) * leverage * inside
        outside = stretch**2 * (1 - share * removed[i]) * (kept + shrinkage * gained / left)
        out[i] = outside / left if left > 1e-9 else np.inf


@kernel
def judge_left_out(
    squared: Floats,
    logs: Floats,
    dimensions: Indices,
    inside: Floats,
    along: Floats,
    shares: Floats,
    totals: Floats,
    y: Codes,
    weight: Floats,
    case: float,
    shrinkage: float,
) -> tuple[float, float, float, float, float]:
    """Sums over rows, each left out in turn: weight, errors, expected errors, log loss and entropy.

    For a row at d from its own class and e from class k, `squared` is eᵀΣₖ⁻¹e, `inside` is dᵀΣₖ⁻¹d
    and `along` is eᵀΣₖ⁻¹d. `logs` are the log determinants: none if the classes share one.
    `shares[k, y]` is what a unit of weight in class y counts for in Σₖ. Axes of length 1 repeat.
    """
    n_classes, scores, rates = len(totals), np.empty(len(totals)), np.log(totals + 1e-300)
    count = errors = expected = loss = entropy = 0.0
    for i in range(y.size):
        mass, own, is_usable = weight[i] if weight.size else 1.0, y[i], True
        removed = min(mass, case)
        stretch = totals[own] / (totals[own] - removed)
        for k in range(n_classes):
            share, distance, change = shares[k, own] * removed, squared[k, i], 0.0
            if share:
                leverage = (1 - shrinkage) * share * stretch
                rest = 1 - leverage * inside[min(k, len(inside) - 1), i]
                is_usable &= rest > 1e-6
                distance = (distance + leverage * along[k, i] ** 2 / rest) * (1 - share)
                if logs.size:
                    size = dimensions[min(i, len(dimensions) - 1)]
                    change = np.log(rest) - size * np.log1p(-share)
            if logs.size:
                change += logs[k, min(i, logs.shape[1] - 1)]
            scores[k] = rates[k] - 0.5 * (distance * (stretch**2 if k == own else 1) + change)
            is_usable &= np.isfinite(scores[k])
        if is_usable:
            top, total, spread = scores.max(), 0.0, 0.0
            for k in range(n_classes):
                odds = np.exp(scores[k] - top) if scores[k] < top else 1.0
                total, spread = total + odds, spread + odds * (top - scores[k])
            count, errors = count + mass, errors + mass * (scores[own] < top)
            expected, log = expected + mass * (1 - 1 / total), np.log(total)
            loss += mass * (log + top - scores[own])
            entropy += mass * (log + spread / total)
    return count, errors, expected, loss, entropy
