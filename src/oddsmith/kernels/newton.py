"""Newton's steps for a small logit of two classes, where calls would cost more than the work."""

import numpy as np

from oddsmith.kernels.compiled import kernel, reduction
from oddsmith.kernels.gram import LINE, add_products
from oddsmith.kernels.logit import NEGLIGIBLE, exp_negative, log_above_one
from oddsmith.typedefs import Floats, Indices

_LEAST_PIVOT = 1e-9  # Of the diagonal.
_SHORTEST = 0.02  # Of a whole step.


@reduction
def _add_tile(
    lines: Floats, rows: tuple[Floats, ...], coef: Floats, work: Floats, gradient: Floats
) -> float:
    """Return the log-likelihood and add to its `gradient`. `work` is left with the curvature
    weights, and then the residuals."""
    count, loglik, scores, signs, masses = work.size // 2, 0.0, rows[2], rows[0], rows[1]
    curvatures, residuals = work[:count], work[count:]
    for i in range(count):
        residuals[i] = scores[i]
    for j in range(coef.size):
        line, slope = lines[j], coef[j]
        for i in range(count):
            residuals[i] += slope * line[i]
    for i in range(count):
        margin = signs[i] * residuals[i]
        e = exp_negative(-abs(margin))
        loglik += masses[i] * (min(margin, 0.0) - log_above_one(1 + e))
        e, larger = e if e > NEGLIGIBLE else 0.0, 1 / (1 + e)  # Subnormal numbers are slow.
        curvatures[i] = masses[i] * e * larger * larger
        residuals[i] = masses[i] * signs[i] * (e if margin > 0 else 1.0) * larger
    for j in range(coef.size):
        line, total = lines[j], 0.0
        for i in range(count):
            total += residuals[i] * line[i]
        gradient[j] += total
    return loglik


@kernel
def _solve(matrix: Floats, vector: Floats, lower: Floats, out: Floats) -> bool:
    """By Cholesky's factorisation, unless a pivot is too small to be trusted."""
    for k in range(vector.size):
        out[k] = vector[k]
        for j in range(k + 1):
            left = matrix[k, j]
            for at in range(j):
                left -= lower[k, at] * lower[j, at]
            if j == k and not left > _LEAST_PIVOT * matrix[k, k]:
                return False
            lower[k, j] = left / lower[j, j] if j < k else np.sqrt(left)
            out[k] = out[k] - lower[k, j] * out[j] if j < k else out[k] / lower[k, k]
    for k in range(vector.size - 1, -1, -1):
        for j in range(k + 1, vector.size):
            out[k] -= lower[j, k] * out[j]
        out[k] /= lower[k, k]
    return True


@kernel
def take_steps(
    tiles: Floats,
    rows: Floats,
    free: Indices,
    ridge: Floats,
    reach: Floats,
    goal: float,
    enough: float,
    trail: Floats,
    gradient: Floats,
    hessian: Floats,
) -> int:
    """Ascend from `trail[0]` while the steps are ordinary, and return how many points were reached.

    `rows` holds the labels as ±1, the weights and the offsets. It stops where the next step would
    leave a decrement below the `goal`, or where the objective is `enough`. Each line of the `trail`
    gets a point's objective, log-likelihood, step length and coefficients. `gradient` and `hessian`
    get those of the last point, over the `free` coefficients.
    """
    size, padded = reach.size, tiles.shape[1]
    sums, spare, work = np.empty(size + padded**2), np.zeros(padded * LINE + 16), np.empty(2 * LINE)
    lower, step = np.empty(hessian.shape), np.empty(free.size)
    reached, length, decrement = 0, 0.0, 0.0
    while reached < len(trail):
        point, earlier = trail[reached], trail[max(reached - 1, 0)]
        coef, loglik, gram = point[3:], 0.0, sums[size:]
        for k in range(free.size if reached else 0):
            coef[free[k]] = earlier[3 + free[k]] + length * step[k]
        for at in range(sums.size):
            sums[at] = 0
        for t in range(len(tiles)):
            count = min(LINE, rows.shape[1] - t * LINE)
            own = rows[0][t * LINE :], rows[1][t * LINE :], rows[2][t * LINE :]
            loglik += _add_tile(tiles[t], own, coef, work[: 2 * count], sums)
            add_products(tiles[t].ravel(), size, work[:count], spare, gram)
        value = loglik
        for j in range(size):
            value -= ridge[j] * coef[j] * coef[j] / 2
        rise, promised = value - earlier[0], length * decrement
        if reached and not rise >= 1e-4 * promised - 1e-13 * abs(value):
            length *= min(max(promised / (2 * (promised - rise)), 0.1), 0.5)
            if length >= _SHORTEST:
                continue
            break
        if not abs(value) < np.inf:
            break
        point[0], point[1], point[2], reached = value, loglik, length, reached + 1
        for k in range(free.size):
            gradient[k] = sums[free[k]] - ridge[free[k]] * coef[free[k]]
            for j in range(k + 1):
                hessian[k, j] = hessian[j, k] = gram[free[k] * padded + free[j]]
            hessian[k, k] += ridge[free[k]]
        if value > enough or not _solve(hessian, gradient, lower, step):
            break
        decrement, length, largest = 0.0, 1.0, 0.0
        for k in range(free.size):
            decrement += gradient[k] * step[k]
            largest = max(largest, abs(step[k]) * reach[free[k]])
        is_last = min(decrement, 1e3 * decrement**2 / min(-loglik / 1e3, 1.0)) <= goal
        is_slight = decrement < (1e-6 if largest > 0.3 else 1e-15) * abs(value)
        if is_last or is_slight or not decrement < 20 * abs(value):
            break
    return reached
