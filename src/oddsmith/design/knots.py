"""Where a curve's knots stand, and where its steps begin."""

import math
from functools import lru_cache

import numpy as np

from oddsmith.matrix.histogram import Histogram
from oddsmith.typedefs import Floats, Indices

DECAY = 3.0  # A wave's prior variance falls as this power of its frequency.
_TAILS = 0.5  # The share of the knots that is spaced as a cosine, and so closer in the tails.
_OFF_CENTRE = 1.3e-4  # So that no knot is torn between two values of equal claim.


def spread(weights: Floats, count: int) -> Indices:
    """At most `count` of some ordered bins, the first and the last among them, at quantiles.

    No bin counts for more than the gap between two knots, so a spike does not use them up.
    """
    if len(weights) <= count:
        return np.arange(len(weights))
    heaviest = np.sort(weights)[::-1][: count - 1]
    others = weights.sum() - heaviest.cumsum() + heaviest
    capped = np.minimum(weights, (others / np.arange(count - 1, 0, -1)).min())
    ranks = capped.cumsum() - capped / 2
    aims = ranks[0] + _inner_shares(count) * (ranks[-1] - ranks[0])
    is_chosen = np.zeros(len(weights), bool)
    is_chosen[(ranks[1:] + ranks[:-1]).searchsorted(2 * aims)] = is_chosen[0] = is_chosen[-1] = True
    return is_chosen.nonzero()[0]


@lru_cache(maxsize=256)
def _inner_shares(count: int) -> Floats:
    even = np.arange(1, count - 1) / (count - 1) + _OFF_CENTRE
    shares: Floats = (1 - _TAILS) * even + _TAILS * (1 - np.cos(np.pi * even)) / 2
    return shares


def knots_of(histogram: Histogram, count: int) -> Floats:
    """Values of the column, from its least to its greatest."""
    if not len(histogram.weights):
        return np.zeros(1)
    knots = histogram.low[spread(histogram.weights, count)]
    knots[-1] = histogram.high[-1]
    return knots


@lru_cache(maxsize=256)
def waves(n_knots: int) -> tuple[Floats, Floats]:
    """Knots × cosines of the knot's index, and their frequencies. Do not write to them."""
    frequencies = np.arange(1.0, n_knots)
    return np.cos(np.outer(np.arange(n_knots) + 0.5, frequencies) * np.pi / n_knots), frequencies


def round_between(low: float, high: float) -> float:
    """The roundest number above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    middle = low + (high - low) / 2
    first = -math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(first, first + 16):
        unit = 10.0**-digits
        for step in (unit, unit / 2) if unit != 1 else (unit,):
            near = round(middle / step + _OFF_CENTRE)
            for multiple in (near, near + 1, near - 1):
                if low < (value := round(multiple * step, digits + 1)) <= high:
                    return value
    return high
