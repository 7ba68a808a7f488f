"""Whether probabilities mean what they say.

With z the predicted log-odds, the slope is b in the logistic fit of the outcome on a + b·z, and the
intercept is a with b held at 1. Calibrated probabilities have slope 1 and intercept 0.

Cox (1958), Two further applications of a model for binary regression, Biometrika 45.
Hosmer and Lemeshow (1980), Goodness of fit tests for the multiple logistic regression model.
Wilson (1927), Probable inference, the law of succession, and statistical inference, JASA 22.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from oddsmith.kernels import logit
from oddsmith.metrics.ranks import Z_95, Ranking, equal_bins
from oddsmith.typedefs import Codes, Floats, Indices, Mask

_BINS = 10
_NEAREST = 2.0**-53  # The gap between 1 and the probability before it, applied at both ends.
_MOST_STEPS = 200
_LONGEST_STEP = 10.0  # Relative. Far from the optimum the curvature all but vanishes.
_RUN = 1 << 15  # Rows. The temporaries of a run stay in the second cache.


class Estimate(NamedTuple):
    """With its 95% interval. What the rows do not define is NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def wald(cls, value: float, std_error: float) -> "Estimate":
        return cls(float(value), *(float(value + z * std_error) for z in (-Z_95, Z_95)))

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def calibration_table(ranking: Ranking) -> pl.DataFrame:
    """Up to ten bins of equal weight, with Wilson's 95% interval for each observed rate.

    With sampling weights a bin's size is its effective one: (Σ w)²/Σ w², or that which gives the
    rate its design-based variance, if that is less.
    """
    starts, rows, predicted, observed, sizes = _bins(ranking)
    probabilities, prior = ranking.probabilities[::-1], Z_95**2 / sizes
    centre = (observed + prior / 2) / (1 + prior)
    reach = np.sqrt(prior * observed * np.abs(1 - observed) + prior**2 / 4) / (1 + prior)
    return pl.DataFrame(
        {
            "from": probabilities[starts],
            "to": probabilities[np.append(starts[1:], len(probabilities)) - 1],
            "rows": rows,
            "predicted": predicted,
            "observed": observed,
            "low": np.where(observed > 0, centre - reach, 0.0),
            "high": np.where(observed < 1, centre + reach, 1.0),
        }
    )


def calibration_p_value(ranking: Ranking) -> float:
    """Of Hosmer and Lemeshow's test for new rows. Its likelihood-ratio form is not upset by one
    event in a bin that expects almost none."""
    from scipy.special import chdtrc, rel_entr

    _, _, predicted, observed, sizes = _bins(ranking)
    predicted, observed = predicted.clip(_NEAREST, 1 - _NEAREST), observed.clip(0, 1)
    divergence = rel_entr(observed, predicted) + rel_entr(1 - observed, 1 - predicted)
    return float(chdtrc(len(sizes), max(2 * sizes @ divergence, 0)))


def _bins(ranking: Ranking) -> tuple[Indices, Floats, Floats, Floats, Floats]:
    """From the lowest risk up: starts, weights, predicted and observed rates, effective sizes."""
    probabilities, events = ranking.probabilities[::-1], ranking.events[::-1]
    weights = events + ranking.others[::-1]
    starts = equal_bins(weights, _BINS)
    sizes = rows = np.add.reduceat(weights, starts)
    observed = np.add.reduceat(events, starts) / rows
    if ranking.event_squares is not None:
        of_events, of_others = (np.add.reduceat(each[::-1], starts) for each in ranking.squares)
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = observed / (1 - observed)
            sizes = rows**2 / np.fmax(of_events + of_others, of_events / odds + of_others * odds)
    return starts, rows, np.add.reduceat(weights * probabilities, starts) / rows, observed, sizes


def observed_expected(ranking: Ranking) -> Estimate:
    """Events over the sum of their probabilities, with the linearised interval of its logarithm."""
    risks, observed = ranking.probabilities, float(ranking.hits[-1])
    at_events = float(ranking.events @ risks)
    expected = at_events + float(ranking.others @ risks)
    if not (expected and ranking.has_both):
        return Estimate(observed / expected if expected else math.nan)
    ratio, (of_events, of_others), squared = observed / expected, ranking.squares, risks**2
    if ranking.event_squares is None:
        variance = observed - 2 * ratio * at_events
    else:
        variance = float(of_events.sum() - 2 * ratio * (of_events @ risks))
    variance += ratio * ratio * float(of_events @ squared + of_others @ squared)
    spread = math.exp(min(Z_95 * math.sqrt(max(variance, 0)) / observed, 700))
    return Estimate(ratio, ratio / spread, ratio * spread)


def has_slope(ranking: Ranking) -> bool:
    """Whether no threshold on the clipped log-odds parts the events from the others."""
    if not ranking.has_both:
        return False
    ends = [at for held in (ranking.events > 0, ranking.others > 0) for at in _ends(held)]
    top_event, last_event, top_other, last_other = log_odds(ranking.probabilities[ends]).tolist()
    return bool(top_other > last_event and top_event > last_other)


def _ends(held: Mask) -> tuple[int, int]:
    return int(held.argmax()), len(held) - 1 - int(held[::-1].argmax())


def log_odds(probabilities: Floats) -> Floats:
    odds = np.maximum(probabilities, _NEAREST)
    np.minimum(odds, 1 - _NEAREST, out=odds)
    odds /= 1 - odds
    return np.log(odds, out=odds)


def calibration_line(ranking: Ranking) -> tuple[Estimate, Estimate]:
    """The slope and the intercept, with Wald's intervals: a sandwich under sampling weights."""
    if not ranking.has_both:
        return Estimate(), Estimate()
    outcomes = _Outcomes.of(ranking)
    start = np.array([0.0, 1.0])
    coef, error = outcomes.maximize(start, known := outcomes.derivatives(start), free=1)
    if abs(coef[0]) > 1:
        start, known = coef, outcomes.derivatives(coef)
    return _slope(ranking, outcomes, start, known), Estimate.wald(coef[0], error)


def calibration_slope(ranking: Ranking, odds: Floats, is_event: Codes, weight: Floats) -> float:
    """The slope alone, to about six digits, from the rows behind a ranking in any order."""
    total, start = float(ranking.hits[-1] + ranking.alarms[-1]), np.array([0.0, 1.0])
    outcomes = _Outcomes(odds, is_event, weight / total, None, total, 1e-3)
    return _slope(ranking, outcomes, start, outcomes.derivatives(start)).value


def _slope(
    ranking: Ranking, outcomes: "_Outcomes", start: Floats, known: "_Derivatives"
) -> Estimate:
    if not has_slope(ranking):
        return Estimate()
    hits, alarms = ranking.hits[-1] / outcomes.total, ranking.alarms[-1] / outcomes.total
    is_useful = known[0] >= hits * math.log(hits) + alarms * math.log(alarms)
    (level, across, along), span = known[2], 1.0
    if not (is_useful and level * along - across**2 > 1e-4 * (level + along) ** 2):
        ends = ranking.probabilities[[0, len(ranking.events) // 2, -1]]
        high, middle, low = log_odds(ends).tolist()
        outcomes = replace(outcomes, odds=(outcomes.odds - middle) / (span := high - low))
        # Overconfident probabilities leave no curvature at slope 1, so they start from slope 0.
        start = np.array([start[0] + middle, span] if is_useful else [math.log(hits / alarms), 0])
        known = outcomes.derivatives(start)
    coef, error = outcomes.maximize(start, known, free=2)
    return Estimate.wald(coef[1] / span, error / span)


@dataclass(frozen=True)
class _Outcomes:
    odds: Floats
    y: Codes
    weight: Floats
    squares: Floats | None  # Of sampling weights, in the same unit.
    total: float  # What the weights were divided by.
    last_step: float = 1e-5  # The error left after it is about its square.

    @classmethod
    def of(cls, ranking: Ranking) -> "_Outcomes":
        odds = log_odds(ranking.probabilities)
        others, events = (ranking.others > 0).nonzero()[0], (ranking.events > 0).nonzero()[0]

        def joined(of_others: Floats, of_events: Floats) -> Floats:
            return np.concatenate([of_others.take(others), of_events.take(events)])

        y, total = (
            np.zeros(len(others) + len(events), np.int16),
            ranking.hits[-1] + ranking.alarms[-1],
        )
        y[len(others) :], squares = 1, None
        if ranking.event_squares is not None:
            squares = joined(*ranking.squares[::-1]) / total**2
        return cls(
            joined(odds, odds), y, joined(ranking.others, ranking.events) / total, squares, total
        )

    def maximize(self, coef: Floats, known: "_Derivatives", free: int) -> tuple[Floats, float]:
        """Newton's method with step halving on the first `free` of (intercept, slope). It also
        gives the standard error of the last of those. `known` are the derivatives at `coef`."""
        best, step = -math.inf, np.zeros(2)
        for taken in range(_MOST_STEPS):
            loglik, gradient, hessian = self.derivatives(coef + step) if taken else known
            if loglik < best - 1e-13 * abs(best):
                step /= 2
                continue
            coef, best, inverse = coef + step, loglik, _inverse(hessian, free)
            step = inverse @ gradient
            size = max(abs(step[k]) / (1 + abs(coef[k])) for k in range(free))
            if size < self.last_step:
                return coef + step, self._std_error(coef + step, inverse[free - 1], free)
            step *= min(1.0, _LONGEST_STEP / size)
        return np.full(2, math.nan), math.nan

    def _std_error(self, coef: Floats, line: Floats, free: int) -> float:
        if not line[free - 1] > 0:
            return math.nan
        if self.squares is None:
            return math.sqrt(line[free - 1] / self.total)
        residuals = self.y - (1 + np.tanh((coef[0] + coef[1] * self.odds) / 2)) / 2
        shares = (residuals * (line[0] + line[1] * self.odds)) ** 2
        # The sandwich as a factor on the model's variance, so that equal weights change nothing.
        return math.sqrt(line[free - 1] * (self.squares @ shares) / (self.weight @ shares))

    def derivatives(self, coef: Floats) -> "_Derivatives":
        sums = np.zeros(6)
        for start in range(0, len(self.y), _RUN):
            run = slice(start, start + _RUN)
            odds, y, weight = self.odds[run], self.y[run], self.weight[run]
            residual, variance, moment = lines = np.empty((3, len(y)))
            np.multiply(odds, coef[1], out=residual)
            variance[:] = np.add(residual, coef[0], out=residual)
            sums[0] += logit.binary_link(residual, y, weight)
            logit.binary_variance(variance, weight)
            np.multiply(variance, odds, out=moment)
            sums[1:3] += lines[:2].sum(axis=1)
            sums[3:] += np.einsum("ki,i", lines, odds)
        loglik, level, *rest = sums.tolist()
        return loglik, np.array([level, rest[1]]), (rest[0], rest[2], rest[3])


_Derivatives: TypeAlias = tuple[float, Floats, tuple[float, float, float]]


def _inverse(hessian: tuple[float, float, float], free: int) -> Floats:
    """Of the 2 × 2 matrix with these entries, or of its first alone."""
    a, b, c = hessian
    if free == 1:
        return np.array([[1 / a if a > 1e-300 else 0, 0], [0, 0]])
    if (determinant := a * c - b * b) > max(1e-10 * (a + c) ** 2, 1e-300):
        return np.asarray(np.array([[c, -b], [-b, a]]) / determinant)
    return np.asarray(np.linalg.pinv([[a, b], [b, c]], rcond=1e-14), np.float64)
