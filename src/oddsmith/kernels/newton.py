"""Newton's steps for a small logistic fit, where calls would cost more than the work."""

import numpy as np

from oddsmith.kernels.alignment import SLACK
from oddsmith.kernels.compiled import kernel, reduction
from oddsmith.kernels.gram import LINE, add_products
from oddsmith.kernels.logit import NEGLIGIBLE, exp_negative, log_above_one, softmax
from oddsmith.typedefs import Codes, Floats, Indices

_LEAST_PIVOT = 1e-9  # Of the diagonal.
_SHORTEST = 0.02  # Of a whole step.


@reduction
def _add_scores(lines: Floats, coef: Floats, scores: Floats) -> None:
    for j in range(coef.size):
        line, slope = lines[j], coef[j]
        for i in range(scores.size):
            scores[i] += slope * line[i]


@reduction
def _add_sums(lines: Floats, residuals: Floats, gradient: Floats) -> None:
    for j in range(gradient.size):
        line, total = lines[j], 0.0
        for i in range(residuals.size):
            total += residuals[i] * line[i]
        gradient[j] += total


@reduction
def _binary_terms(signs: Floats, masses: Floats, scores: Floats, curvatures: Floats) -> float:
    """Return the log-likelihood, and overwrite the `scores` with the weighted residuals."""
    loglik = 0.0
    for i in range(scores.size):
        margin = signs[i] * scores[i]
        e = exp_negative(-abs(margin))
        loglik += masses[i] * (min(margin, 0.0) - log_above_one(1 + e))
        e, larger = e if e > NEGLIGIBLE else 0.0, 1 / (1 + e)  # Subnormal numbers are slow.
        curvatures[i] = masses[i] * e * larger * larger
        scores[i] = masses[i] * signs[i] * (e if margin > 0 else 1.0) * larger
    return loglik


@kernel
def _softmax_terms(y: Codes, masses: Floats, scores: Floats, curvatures: Floats) -> float:
    """The same for more classes. The `curvatures` are a lower triangle, without the first class."""
    own, loglik = np.empty(masses.size), 0.0
    for i in range(own.size):
        own[i] = scores[np.uint16(y[i]), i]
    for i, normaliser in enumerate(softmax(scores)):
        loglik += masses[i] * (own[i] - normaliser)
    for k in range(len(scores)):
        upper, diagonal = scores[k], curvatures[max(k * (k + 1) // 2 - 1, 0)]
        for i in range(own.size):
            upper[i], diagonal[i] = upper[i] if upper[i] > NEGLIGIBLE else 0.0, 0.0
        for j in range(k):  # Summed over pairs, p(1 − p) keeps its digits as p nears 1.
            for i in range(own.size):
                own[i] = masses[i] * upper[i] * scores[j, i]
                diagonal[i] += own[i]
            if j:
                pair, earlier = (
                    curvatures[k * (k - 1) // 2 + j - 1],
                    curvatures[j * (j + 1) // 2 - 1],
                )
                for i in range(own.size):
                    pair[i], earlier[i] = -own[i], earlier[i] + own[i]
    for k in range(len(scores)):
        line = scores[k]
        for i in range(own.size):
            line[i] = masses[i] * ((y[i] == k) - line[i])
    return loglik


@kernel
def _evaluate(
    tiles: Floats, rows: Floats, y: Codes | None, coef: Floats, gradient: Floats, grams: Floats
) -> float:
    """Return the log-likelihood, and add to its `gradient` and to the blocks of its information."""
    (n_predictors, size), loglik = coef.shape, 0.0
    spare = np.zeros(tiles.shape[1] * LINE + SLACK)
    work = np.empty((n_predictors + len(grams)) * LINE)
    for t in range(len(tiles)):
        first, count = t * LINE, min(LINE, rows.shape[1] - t * LINE)
        lines = work[: (n_predictors + len(grams)) * count].reshape(-1, count)
        scores, curvatures = lines[:n_predictors], lines[n_predictors:]
        for k in range(n_predictors):
            line, offsets = scores[k], rows[2 + k][first:]
            for i in range(count):
                line[i] = offsets[i]
            _add_scores(tiles[t], coef[k], line)
        masses = rows[1][first : first + count]
        if y is None:
            loglik += _binary_terms(rows[0][first:], masses, scores[0], curvatures[0])
        else:
            loglik += _softmax_terms(y[first:], masses, scores, curvatures)
        for k in range(n_predictors):
            _add_sums(tiles[t], scores[k], gradient[k])
        for k in range(len(grams)):
            add_products(tiles[t].ravel(), size, curvatures[k], spare, grams[k])
    return loglik


@reduction
def _solve(matrix: Floats, vector: Floats, lower: Floats, out: Floats) -> bool:
    """By Cholesky's factorisation, unless a pivot is too small to be trusted."""
    for k in range(vector.size):
        out[k] = vector[k]
        for j in range(k + 1):
            known, row, other = 0.0, lower[k], lower[j]
            for at in range(j):
                known += row[at] * other[at]
            left = matrix[k, j] - known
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
    y: Codes | None,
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

    `rows` holds the labels as ±1, the weights and each predictor's offsets. With more than two
    classes, `y` has the labels, and the `ridge` acts on the centred coefficients. It stops where
    the next step would leave a decrement below the `goal`, or where the objective is `enough`. Each
    line of the `trail` gets a point's objective, log-likelihood, step length and coefficients.
    `gradient` and `hessian` get those of the last point, over the `free` coefficients.
    """
    size, padded, n_predictors = reach.size, tiles.shape[1], len(rows) - 2
    n_reference = min(n_predictors - 1, 1)
    centring, n_sloped = n_reference / n_predictors, n_predictors - n_reference
    predictors, terms = np.empty_like(free), np.empty_like(free)
    for k in range(free.size):
        predictors[k], terms[k] = free[k] // size - n_reference, free[k] % size
    lower, step = np.empty(hessian.shape), np.empty(free.size)
    reached, length, decrement = 0, 0.0, 0.0
    while reached < len(trail):
        point, earlier = trail[reached], trail[max(reached - 1, 0)]
        for k in range(free.size if reached else 0):
            point[3 + free[k]] = earlier[3 + free[k]] + length * step[k]
        coef = point[3:].reshape(n_predictors, size)
        sums, grams = np.zeros(coef.shape), np.zeros((n_sloped * (n_sloped + 1) // 2, padded**2))
        value = loglik = _evaluate(tiles, rows, y, coef, sums, grams)
        for j in range(size):
            centre = 0.0
            for k in range(n_predictors):
                centre += centring * coef[k, j]
            for k in range(n_predictors):
                sums[k, j] -= ridge[j] * (coef[k, j] - centre)
                value -= ridge[j] * (coef[k, j] - centre) ** 2 / 2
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
            own, term = predictors[k], terms[k]
            gradient[k] = sums[own + n_reference, term]
            for j in range(k + 1):
                cell = max(term, terms[j]) * padded + min(term, terms[j])
                prior = ridge[term] * ((j == k) - centring) if term == terms[j] else 0.0
                block = own * (own + 1) // 2 + predictors[j]
                hessian[k, j] = hessian[j, k] = grams[block, cell] + prior
        if value > enough or not _solve(hessian, gradient, lower, step):
            break
        decrement, length, largest = 0.0, 1.0, 0.0
        for k in range(free.size):
            decrement += gradient[k] * step[k]
            largest = max(largest, abs(step[k]) * reach[terms[k]])
        is_last = min(decrement, 1e3 * decrement**2 / min(-loglik / 1e3, 1.0)) <= goal
        is_slight = decrement < (1e-6 if largest > 0.3 else 1e-15) * abs(value)
        if is_last or is_slight or not decrement < 20 * abs(value):
            break
    return reached
