"""The smooth calibration curve: a logistic fit of the outcome on a natural spline of the log-odds.

Harrell (2015), Regression Modeling Strategies, sections 2.4 and 10.11.
"""

import numpy as np
import polars as pl
from scipy.special import expit

from oddsmith.metrics.calibration import has_slope, log_odds
from oddsmith.metrics.ranks import Z_95, Ranking, equal_bins
from oddsmith.typedefs import Floats

_POOLS, _POINTS, _TAIL = 2000, 100, 0.005
_RIDGE = 1e-3  # It keeps the curve finite where a stretch of risks holds one class.
_MOST_STEPS = 100
_COLUMNS = ("predicted", "observed", "low", "high")
# The knots' quantiles, by the least number of cases of the rarer outcome.
_KNOTS = (
    (500, (0.05, 0.275, 0.5, 0.725, 0.95)),
    (100, (0.05, 0.35, 0.65, 0.95)),
    (20, (0.1, 0.5, 0.9)),
    (0, ()),
)


def calibration_curve(ranking: Ranking) -> pl.DataFrame:
    """With a pointwise 95% band, over the middle 99% of the risks. Empty where none can be had."""
    if not has_slope(ranking):
        return pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.Float64))
    weights, odds = ranking.events + ranking.others, log_odds(ranking.probabilities)
    starts = np.arange(len(odds)) if len(odds) <= _POOLS else equal_bins(weights, _POOLS)
    vectors = weights, weights * odds, ranking.events, *ranking.squares
    sums = np.array([np.add.reduceat(vector, starts)[::-1] for vector in vectors])
    unit = sums[3:].sum() / sums[0].sum()  # The weight of one effective case.
    weights, odds, events, squares = sums[0] / unit, sums[1] / sums[0], sums[2] / unit, sums[3:]

    def quantiles(shares: tuple[float, ...]) -> Floats:
        reached = np.array(shares) * weights.sum() * (1 - 1e-12)
        return np.asarray(odds[weights.cumsum().searchsorted(reached)])

    rarer = min(events.sum(), (weights - events).sum())
    knots = np.unique(quantiles(next(shares for least, shares in _KNOTS if rarer >= least)))
    low, high = quantiles((_TAIL, 1 - _TAIL))
    grid = np.linspace(low, high, _POINTS)
    basis, at = _natural_spline(odds, knots), _natural_spline(grid, knots)
    gram = basis.T * weights @ basis / weights.sum()
    whiten = np.linalg.pinv(np.linalg.cholesky(gram + 1e-12 * np.diag(gram.diagonal()))).T
    basis, at = basis @ whiten, at @ whiten
    coef, hessian = _fit(basis, events, weights)
    covariance = np.linalg.inv(hessian)
    if ranking.event_squares is not None:
        risks = expit(basis @ coef)
        spread = (squares[0] * (1 - risks) ** 2 + squares[1] * risks**2) / unit**2
        covariance = covariance @ (basis.T * spread @ basis) @ covariance
    fitted, reach = at @ coef, Z_95 * np.sqrt(np.einsum("ij,jk,ik->i", at, covariance, at))
    return pl.DataFrame(expit([grid, fitted, fitted - reach, fitted + reach]).T, list(_COLUMNS))


def _natural_spline(x: Floats, knots: Floats) -> Floats:
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    ramps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1:] - knots[:-1])
    return np.column_stack([np.ones(len(x)), x, ramps[:, :-1] - ramps[:, -1:]])


def _fit(basis: Floats, events: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The coefficients and their Hessian, by Newton's method with step halving."""

    def loss(coef: Floats) -> float:
        scores = basis @ coef
        return float(weights @ np.logaddexp(0, scores) - events @ scores + _RIDGE * coef @ coef / 2)

    coef = np.zeros(basis.shape[1])
    for _ in range(_MOST_STEPS):
        risks = expit(basis @ coef)
        hessian = basis.T * (weights * risks * (1 - risks)) @ basis + _RIDGE * np.eye(len(coef))
        step = np.linalg.solve(hessian, (events - weights * risks) @ basis - _RIDGE * coef)
        while loss(coef + step) > loss(coef) * (1 + 1e-12):
            step /= 2
        coef = coef + step
        if np.abs(step).max() < 1e-9:
            break
    return coef, hessian
