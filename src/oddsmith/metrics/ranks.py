"""What follows from the order of one class's probabilities: AUC, precision, the threshold sweep.

The AUC is the probability that an event outranks another row, a tie counting a half. DeLong's
variance is var(V₁)/n₁ + var(V₀)/n₀, where a row's V is the share of the other class that it is
rightly ordered against, and n is a class's total weight. With sampling weights w, var(V)/n becomes
Σ w²(V − AUC)²/(Σ w)² · m/(m − 1), where m = (Σ w)²/Σ w² is the class's effective size.

DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.typedefs import Floats, Indices, Mask

Z_95 = 1.959963984540054
_SMALLEST_MERGE = 1 << 14
_SMALLEST_KEPT = 2.0**-64  # Rounding keeps only the exponent of probabilities below this.


@dataclass(frozen=True)
class Ranking:
    """Distinct probabilities from high to low, with the weight of events and of others at each."""

    probabilities: Floats
    events: Floats
    others: Floats
    event_squares: Floats | None = None  # The sums of squared weights, for sampling weights only.
    other_squares: Floats | None = None

    @cached_property
    def hits(self) -> Floats:
        """The weight of events at or above each probability."""
        return self.events.cumsum()

    @cached_property
    def alarms(self) -> Floats:
        return self.others.cumsum()

    @property
    def has_both(self) -> bool:
        return bool(self.hits[-1] > 0 and self.alarms[-1] > 0)

    @property
    def squares(self) -> tuple[Floats, Floats]:
        """Of the events' and the others' weights. A frequency is so many weights of 1."""
        if self.event_squares is None or self.other_squares is None:
            return self.events, self.others
        return self.event_squares, self.other_squares

    def separation(self) -> tuple[float, float]:
        """Kolmogorov and Smirnov's statistic, and the probability at which it is reached."""
        if not self.has_both:
            return math.nan, math.nan
        gaps = self.alarms * (-self.hits[-1] / self.alarms[-1])
        gaps += self.hits
        at = np.abs(gaps, out=gaps).argmax()
        return float(gaps[at] / self.hits[-1]), float(self.probabilities[at])

    def auc(self) -> float:
        if not self.has_both:
            return math.nan
        outranked = self.others @ self.hits - self.others @ self.events / 2
        return float(outranked / self.alarms[-1] / self.hits[-1])

    def auc_interval(self) -> tuple[float, float]:
        """DeLong's 95% interval, clipped to [0, 1]."""
        n_events, n_others, auc = self.hits[-1], self.alarms[-1], self.auc()
        if not self.has_both:
            return math.nan, math.nan
        by_event = (1 - auc) - (self.alarms - self.others / 2) / n_others
        by_other = (self.hits - self.events / 2) / n_events - auc
        variance = _variance_of_mean(by_event, self.events, self.squares[0])
        variance += _variance_of_mean(by_other, self.others, self.squares[1])
        reach = Z_95 * math.sqrt(variance)
        return max(auc - reach, 0.0), min(auc + reach, 1.0)

    def average_precision(self) -> float:
        if not self.hits[-1]:
            return math.nan
        return float(self.events @ (self.hits / (self.hits + self.alarms)) / self.hits[-1])

    def sweep(self, costs: Floats | None) -> pl.DataFrame:
        """The outcome of "probability ≥ threshold" at each threshold, from infinity down.

        `costs` is predicted × actual, each in the order (other, event).
        """
        hits, alarms = np.r_[0.0, self.hits], np.r_[0.0, self.alarms]
        misses, passes = hits[-1] - hits, alarms[-1] - alarms
        with np.errstate(invalid="ignore"):
            columns = {
                "threshold": np.r_[np.inf, self.probabilities],
                "true_positives": hits,
                "false_positives": alarms,
                "false_negatives": misses,
                "true_negatives": passes,
                "sensitivity": hits / hits[-1],
                "specificity": passes / alarms[-1],
                "precision": hits / (hits + alarms),
            }
        if costs is not None:
            each = costs / (hits[-1] + alarms[-1])
            columns["cost"] = each[0, 0] * passes + each[0, 1] * misses
            columns["cost"] += each[1, 0] * alarms + each[1, 1] * hits
        return pl.DataFrame(columns).with_columns(
            pl.col("sensitivity", "specificity", "precision").fill_nan(None)
        )


def equal_bins(weights: Floats, count: int) -> Indices:
    """Where each of up to `count` runs of about equal weight starts."""
    middles = weights.cumsum() - weights / 2
    starts = np.unique(middles.searchsorted(np.arange(count) * weights.sum() * (1 - 1e-12) / count))
    return starts[starts < len(weights)]


def _variance_of_mean(deviations: Floats, weights: Floats, squares: Floats) -> float:
    pairs = weights.sum() ** 2 - squares.sum()
    return float(squares @ deviations**2 / pairs) if pairs > 1e-12 * squares.sum() else math.nan


@dataclass(frozen=True)
class RankTally:
    """A ranking in the making: parts in any order, merged only when they have doubled in size."""

    # Each part has the vectors of a `Ranking`. Rows of weight 1 use booleans.
    parts: tuple[tuple[NDArray[Any], ...], ...]
    digits: int | None = None  # The binary digits kept of min(p, 1 − p), or None for all.

    @classmethod
    def of(
        cls,
        probabilities: Floats,
        is_event: Mask,
        weight: Floats | None,
        digits: int | None,
        squares: Floats | None = None,
    ) -> Self:
        if digits is not None:
            probabilities = rounded_down(probabilities, digits)
        if weight is None:
            part: Any = (np.ascontiguousarray(probabilities), is_event, ~is_event)
        else:
            kept = weight > 0
            part = (probabilities[kept], (weight * is_event)[kept], (weight * ~is_event)[kept])
            if squares is not None:
                part += (squares * is_event)[kept], (squares * ~is_event)[kept]
        tally = cls((part,), digits)
        return tally if digits is None else tally._merged()

    def __add__(self, other: Self) -> "RankTally":
        total = RankTally(self.parts + other.parts, self.digits)
        if self.digits is None:
            return total
        first, *later = (len(part[0]) for part in total.parts)
        return total._merged() if sum(later) > max(first, _SMALLEST_MERGE) else total

    def ranking(self) -> Ranking:
        probabilities, events, others, *squares = map(np.concatenate, zip(*self.parts, strict=True))
        if events.dtype == bool:  # Sorting with the label in the last bit beats an indirect sort.
            keys = ~(probabilities.view(np.uint64) << 1 | events)
            keys.sort()
            probabilities, others = (~keys >> 1).view(np.float64), (keys & 1).astype(np.float64)
            events = 1 - others
        else:
            order = np.argsort(-probabilities)
            probabilities, events, others = probabilities[order], events[order], others[order]
            squares = [vector[order] for vector in squares]
        differs = probabilities[1:] != probabilities[:-1]
        if differs.all():
            return Ranking(probabilities, events, others, *squares)
        is_first = np.r_[True, differs]
        runs = is_first.cumsum() - 1
        sums: Any = (np.bincount(runs, weight) for weight in (events, others, *squares))
        return Ranking(probabilities[is_first], *sums)

    def _merged(self) -> Self:
        ranking = self.ranking()
        part = tuple(vector for vector in vars(ranking).values() if vector is not None)
        return type(self)((part,), self.digits)


def rounded_down(probabilities: Floats, digits: int) -> Floats:
    """Probabilities on a grid that is nearly even in log-odds.

    Rounding down keeps "p ≥ t" exact for every t on the grid.
    """
    dropped = (1 << (52 - digits)) - 1
    lower = probabilities.view(np.int64) & ~dropped
    lower[probabilities < _SMALLEST_KEPT] &= ~((1 << 52) - 1)
    upper = ((1 - probabilities).view(np.int64) + dropped) & ~dropped
    return np.where(probabilities < 0.5, lower.view(np.float64), 1 - upper.view(np.float64))
