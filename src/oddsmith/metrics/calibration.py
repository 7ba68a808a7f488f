"""Whether probabilities mean what they say.

With z the predicted log-odds, the slope is b in the logistic fit of the outcome on a + b·z, and the
intercept is a with b held at 1. Calibrated probabilities have slope 1 and intercept 0.

Cox (1958), Two further applications of a model for binary regression, Biometrika 45.
Hosmer and Lemeshow (1980), Goodness of fit tests for the multiple logistic regression model.
Wilson (1927), Probable inference, the law of succession, and statistical inference, JASA 22.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.kernels import logit
from oddsmith.metrics.ranks import Z_95, Ranking, equal_bins
from oddsmith.typedefs import Codes, Floats, Indices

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
            "to": probabilities[np.r_[starts[1:], len(probabilities)] - 1],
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
    expected = float(ranking.events @ risks + ranking.others @ risks)
    if not (expected and ranking.has_both):
        return Estimate(observed / expected if expected else math.nan)
    ratio, (of_events, of_others), squared = observed / expected, ranking.squares, risks**2
    variance = of_events.sum() - 2 * ratio * (of_events @ risks)
    variance += ratio * ratio * (of_events @ squared + of_others @ squared)
    spread = math.exp(min(Z_95 * math.sqrt(max(variance, 0)) / observed, 700))
    return Estimate(ratio, ratio / spread, ratio * spread)


def log_odds(probabilities: Floats) -> Floats:
    probabilities = probabilities.clip(_NEAREST, 1 - _NEAREST)
    return np.log(probabilities / (1 - probabilities))


def calibration_line(ranking: Ranking) -> tuple[Estimate, Estimate]:
    """The slope and the intercept, with Wald's intervals: a sandwich under sampling weights."""
    if not ranking.has_both:
        return Estimate(), Estimate()
    odds = log_odds(ranking.probabilities)
    others, events = np.flatnonzero(ranking.others > 0), np.flatnonzero(ranking.events > 0)
    weight = np.concatenate([ranking.others[others], ranking.events[events]])
    y = np.repeat(np.array([0, 1], np.int16), [len(others), len(events)])
    total, squares = float(weight.sum()), None
    if ranking.event_squares is not None:
        squares = np.r_[ranking.squares[1][others], ranking.squares[0][events]] / total**2
    outcomes = _Outcomes(odds[np.concatenate([others, events])], y, weight / total, squares, total)
    coef, error = outcomes.maximize(np.array([0.0, 1.0]), free=1)
    intercept = Estimate.wald(coef[0], error)
    if not (odds[others[0]] > odds[events[-1]] and odds[events[0]] > odds[others[-1]]):
        return Estimate(), intercept
    # Overconfident probabilities leave no curvature at slope 1, so they start from slope 0.
    middle, span = float(odds[len(odds) // 2]), float(odds[0] - odds[-1])
    outcomes = replace(outcomes, odds=(outcomes.odds - middle) / span)
    rate = float(ranking.hits[-1] / total)
    start = np.array([intercept.value + middle, span])
    at_one = outcomes.derivatives(start)[0]
    if not at_one >= rate * math.log(rate) + (1 - rate) * math.log(ranking.alarms[-1] / total):
        start = np.array([math.log(ranking.hits[-1] / ranking.alarms[-1]), 0])
    coef, error = outcomes.maximize(start, free=2)
    return Estimate.wald(coef[1] / span, error / span), intercept


@dataclass(frozen=True)
class _Outcomes:
    odds: Floats
    y: Codes
    weight: Floats
    squares: Floats | None  # Of sampling weights, in the same unit.
    total: float  # What the weights were divided by.

    def maximize(self, coef: Floats, free: int) -> tuple[Floats, float]:
        """Newton's method with step halving on the first `free` of (intercept, slope). It also
        gives the standard error of the last of those."""
        best, step = -math.inf, np.zeros(2)
        for _ in range(_MOST_STEPS):
            loglik, gradient, hessian = self.derivatives(coef + step)
            if loglik < best - 1e-13 * abs(best):
                step /= 2
                continue
            coef, best, step = coef + step, loglik, np.zeros(2)
            step[:free] = np.linalg.lstsq(hessian[:free, :free], gradient[:free], rcond=1e-14)[0]
            size = float(np.abs(step / (1 + np.abs(coef))).max())
            if size < 1e-5:  # The error left after this step is about its square.
                return coef + step, self._std_error(coef + step, hessian[:free, :free])
            step *= min(1.0, _LONGEST_STEP / size)
        return np.full(2, math.nan), math.nan

    def _std_error(self, coef: Floats, hessian: Floats) -> float:
        if not np.linalg.det(hessian) > 0:
            return math.nan
        line = np.linalg.inv(hessian)[-1]
        if self.squares is None:
            return math.sqrt(line[-1] / self.total)
        residuals = self.y - (1 + np.tanh((coef[0] + coef[1] * self.odds) / 2)) / 2
        influence = residuals * (line[0] + line[1:].sum() * self.odds)
        return math.sqrt(self.squares @ influence**2)

    def derivatives(self, coef: Floats) -> tuple[float, Floats, Floats]:
        loglik, gradient, curvature = 0.0, np.zeros(2), np.zeros(3)
        for start in range(0, len(self.y), _RUN):
            run = slice(start, start + _RUN)
            odds, y, weight = self.odds[run], self.y[run], self.weight[run]
            residual = coef[0] + coef[1] * odds
            variance = residual.copy()
            loglik += logit.binary_link(residual, y, weight)
            logit.binary_variance(variance, weight)
            gradient += residual.sum(), np.einsum("i,i", residual, odds)
            moment = variance * odds
            curvature += variance.sum(), moment.sum(), np.einsum("i,i", moment, odds)
        return loglik, gradient, curvature[np.array([[0, 1], [1, 2]])]
