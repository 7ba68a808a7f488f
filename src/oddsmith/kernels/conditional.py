"""Kernels of the exact conditional likelihood of matched sets, whose rows are adjacent.

A set's m events fall on the subset S with probability ∝ exp Σ η, summed over S. One event makes it
a softmax. For more, the scores are shifted until independent draws with q = σ(η + t) expect m
events. That leaves the conditional law as it is, and makes P(m events) at least about 1/n, so the
recursion over rows and counts stays among probabilities and cannot overflow. It follows only the
counts near the expected one, which takes about n·√m steps.

Gail, Lubin and Rubinstein (1981), Likelihood calculations for matched case-control studies and
survival studies with tied death times. Chen and Liu (1997), Statistical applications of the
Poisson-binomial and conditional Bernoulli distributions.
"""

import math

import numpy as np

from oddsmith.kernels.compiled import kernel, reduction
from oddsmith.typedefs import Codes, Floats, Indices, Mask, Matrix

BAND_DEVIATIONS, BAND_COUNTS = 5, 20  # Ten standard deviations of a count whose end is given.
_CERTAIN = 1e-100


@kernel
def centre(x: Matrix, order: Indices, sets: Indices, weight: Floats, out: Floats) -> None:
    """Write the rows `order` of `x`, each less its set's mean. Equal values give exact zeros."""
    start, mean = 0, np.empty(x.shape[1])
    while start < sets.size:
        stop, first = start, order[start]
        while stop < sets.size and sets[stop] == sets[start]:
            stop += 1
        mean[:] = 0
        for i in range(start, stop):
            row, used = order[i], 1.0 if not weight.size or weight[i] > 0 else 0.0
            for j in range(mean.size):
                out[i, j] = (np.float64(x[row, j]) - np.float64(x[first, j])) * used
                mean[j] += out[i, j]
        for j in range(mean.size):
            mean[j] /= stop - start
        for i in range(start, stop):
            for j in range(mean.size):
                out[i, j] -= mean[j]
        start = stop


@kernel
def within_sets(
    scores: Floats, y: Codes, sets: Indices, weight: Floats, moves: Floats, out: Floats
) -> tuple[float, Floats]:
    """The log-likelihood, and each row's chances of being no event and an event, as 2 × rows.

    `out` gets W·moves, where both are rows × any number of columns, and W is the covariance of the
    rows' events. A set has the weight of its first row.
    """
    start, loglik, chances = 0, 0.0, np.empty((2, scores.size))
    mean = np.empty(out.shape[1])
    while start < sets.size:
        stop, w, events = start, weight[start] if weight.size else 1.0, 0
        while stop < sets.size and sets[stop] == sets[start]:
            stop, events = stop + 1, events + y[stop]
        rare = int(2 * events <= stop - start)  # The recursion counts the rarer class.
        count, sign = events if rare else stop - start - events, 2.0 * rare - 1
        own, others = np.uintp(rare), np.uintp(1 - rare)
        rows = range(np.uintp(start), np.uintp(stop))  # Unsigned, which spares a test.
        if count == 0 or w == 0:
            out[start:stop] = 0
            for i in rows:
                chances[0, i], chances[1, i] = 1 - y[i], y[i]
        elif count == 1:  # Measured from the likeliest row, which keeps the digits of the others.
            top, highest, chosen, rest = np.uintp(start), -np.inf, 0.0, 0.0
            for i in rows:
                top = np.uintp(i) if sign * scores[i] > highest else top
                highest = max(highest, sign * scores[i])
                chosen = sign * scores[i] if y[i] == rare else chosen
            for i in rows:
                chances[own, i] = math.exp(sign * scores[i] - highest)
                rest += chances[own, i] * (i != top)
            loglik, share = loglik + w * (chosen - highest - math.log1p(rest)), 1 / (1 + rest)
            for i in rows:
                chances[own, i] *= share
                chances[others, i] = 1 - chances[own, i]
            chances[others, top] = rest * share
            if mean.size:
                mean[:] = 0
                for i in rows:
                    for j in range(mean.size):
                        out[i, j] = moves[i, j] - moves[top, j]
                    chance = chances[own, i]
                    for j in range(mean.size):
                        mean[j] += chance * out[i, j]
                for i in rows:
                    chance = w * chances[own, i]
                    for j in range(mean.size):
                        out[i, j] = chance * (out[i, j] - mean[j])
        else:
            signed, marks = sign * scores[start:stop], y[start:stop] == rare
            found, shares, products = _of_several(signed, marks, count, moves[start:stop])
            loglik += w * found
            for at in range(stop - start):
                chances[others, start + at], chances[own, start + at] = shares[at, 0], shares[at, 1]
                for j in range(mean.size):
                    out[start + at, j] = w * products[at, j]
        start = stop
    return loglik, chances


@kernel
def _of_several(
    scores: Floats, chosen: Mask, count: int, moves: Floats
) -> tuple[float, Floats, Floats]:
    size, n_moves = moves.shape
    draws, loglik, variance = np.empty((size, 2)), 0.0, 0.0
    shift = _balance(scores, count, draws)
    for i in range(size):
        margin = scores[i] + shift if chosen[i] else -scores[i] - shift
        loglik += min(margin, 0.0) - math.log1p(math.exp(-abs(margin)))
        variance += draws[i, 0] * draws[i, 1]
    centred, products = np.empty((size, n_moves)), np.zeros((size, n_moves))
    for j in range(n_moves):
        mean = 0.0
        for i in range(size):
            mean += draws[i, 0] * draws[i, 1] * moves[i, j] / max(variance, 1e-300)
        for i in range(size):
            centred[i, j] = (moves[i, j] - mean) * (draws[i, 0] * draws[i, 1] > _CERTAIN)
    half, shares = int(BAND_DEVIATIONS * math.sqrt(variance)) + BAND_COUNTS, np.empty((size, 2))
    total = 1.0
    for backward in range(1 + (n_moves > 0)):
        total = _sweep(draws, count, half, backward, centred, shares, products)
    for i in range(size):
        for j in range(n_moves):
            products[i, j] += shares[i, 0] * shares[i, 1] * centred[i, j]
    return min(loglik - math.log(total), 0.0) if loglik == loglik else -np.inf, shares, products


@kernel
def _balance(scores: Floats, count: int, draws: Floats) -> float:
    """The shift t, by Newton's method in a bracket. `draws` gets 1 − q and q."""
    low, high, odds = np.inf, -np.inf, math.log(count / (scores.size - count))
    for score in scores:
        low, high = min(low, odds - score), max(high, odds - score)
    shift = (low + high) / 2
    for _ in range(200):
        excess, slope = -float(count), 1e-300
        for i in range(scores.size):
            e, above = math.exp(-abs(scores[i] + shift)), int(scores[i] + shift > 0)
            draws[i, above], draws[i, 1 - above] = 1 / (1 + e), e / (1 + e)
            excess, slope = excess + draws[i, 1], slope + draws[i, 0] * draws[i, 1]
        if not abs(excess) > 0.2:
            break
        low, high = (low, shift) if excess > 0 else (shift, high)
        newton = shift - excess / slope
        shift = newton if low < newton < high else (low + high) / 2
    return shift


@reduction
def _sweep(
    draws: Floats, count: int, half: int, backward: int, moves: Floats, shares: Floats, out: Floats
) -> float:
    """Return P(`count` events). Fill `shares`, and add to `out` the covariance of each row's event
    with the total move of the events before it."""
    size, n_moves = moves.shape
    width, firsts, expected = min(2 * half + 2, count + 1), np.zeros(size + 1, np.int64), 0.0
    for step in range(size):  # The least count that is followed after so many rows.
        expected += draws[size - 1 - step if backward else step, 1]
        rises = expected - half >= firsts[step] + 1 and firsts[step] + width <= count
        firsts[step + 1] = firsts[step] + rises
    # The chance that the later rows complete each count. Lines have a zero at either end.
    ahead = np.zeros((size + 1, width + 2))
    ahead[size, min(count - int(firsts[size]), width) + 1] = 1
    for step in range(size - 1, -1, -1):
        i, rise = size - 1 - step if backward else step, firsts[step + 1] - firsts[step]
        no, yes, line, later = (
            draws[i, 0],
            draws[i, 1],
            ahead[step, 1:],
            ahead[step + 1, 1 - rise :],
        )
        for k in range(width):
            line[k] = no * later[k] + yes * later[k + 1]
    # The chance of each count so far, then the expected total of each move times that chance.
    total, so_far = ahead[0, 1], np.zeros((2, 1 + n_moves, width + 2))
    so_far[0, 0, 1] = 1
    for step in range(size):
        i, rise = size - 1 - step if backward else step, firsts[step + 1] - firsts[step]
        no, yes, later = draws[i, 0], draws[i, 1], ahead[step + 1, 1 - rise :]
        counts = so_far[step % 2, 0, rise:]
        for j in range(1 + n_moves):
            line, source = so_far[step % 2, j, 1:], so_far[step % 2, j, rise:]
            target, move = so_far[1 - step % 2, j, 1:], moves[i, j - 1] if j else 0.0
            without = along = 0.0
            for k in range(width):
                without, along = without + line[k] * later[k], along + line[k] * later[k + 1]
            for k in range(width):
                target[k] = no * source[k + 1] + yes * (source[k] + move * counts[k])
            without, along = no * without / total, yes * along / total
            if j:
                out[i, j - 1] += shares[i, 0] * along - shares[i, 1] * without
            else:
                shares[i, 0], shares[i, 1] = without, along
    return float(total)
