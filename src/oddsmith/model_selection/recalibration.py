"""Logistic recalibration: a model's scores z become a + b·z, with a and b fitted to new rows.

Each class has a level a of its own, or each cut of an ordinal model, and all share the slope b.
They go into the fit's own coefficients, so the result is a model of the same kind.

Steyerberg and others (2004), Validation and updating of predictive logistic regression models,
Statistics in Medicine 23.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import expit

from oddsmith.checks import check_flag
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.glm.families.ordinal import cumulative
from oddsmith.glm.result import ordinal_family
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows, Sums
from oddsmith.models import posterior
from oddsmith.models.costs import check_carried
from oddsmith.models.decision import DecisionOptions
from oddsmith.models.model import Fit, Model, Recalibration, finite_scores
from oddsmith.models.profile import rescored
from oddsmith.models.spec import F
from oddsmith.notices import option
from oddsmith.typedefs import Floats

_MOST_STEPS = 100
_SETTLED, _NEARLY_SETTLED = 1e-9, 1e-5  # The last step. Damped gaps make the steps shrink slowly.
_LONGEST_SHIFT, _LEAST_FACTOR, _FLATTEST = 5.0, 0.1, 1e-5


def recalibrated(model: Model[F], inputs: Inputs, threads: int, *, slope: bool) -> Model[F]:
    """The model with its level, and perhaps its slope, fitted to these rows."""
    check_flag("slope", slope)
    if model.fit.settings.is_conditional:
        raise ParameterError("A conditional model has no level to recalibrate. Fit it again.")
    check_carried(model.classes, model.fit.class_rates)
    data = model.labelled(model.encoding.weighted_as_fitted(inputs), threads)
    if not (present := data.counts.weights > 0).all():
        raise DataError(
            f"No row is {listed(model.classes[~present])}, so its level cannot be fitted. "
            "Recalibrate on rows that hold every class."
        )
    fit, factor = _solved(model.fit, data.rows, data.counts.shares, slope)
    if not isinstance(fit, GaussianFit):  # Whose rates are its priors.
        fit = replace(cast("Any", fit), class_rates=data.counts.shares)
    factor *= model.recalibration.slope if model.recalibration else 1
    record = Recalibration(factor, data.counts.table_rows or int(data.counts.rows.sum()))
    profile = model.profile and rescored(model.profile, data, fit)
    moved = replace(model, fit=cast("F", fit), recalibration=record, profile=profile)
    if model.decision is None:
        return moved
    return moved.decide(DecisionOptions.of(model.decision, model.classes))


class _Point(NamedTuple):
    fit: Fit
    slope: float
    loglik: float
    step: Floats  # Newton's, in the levels and then in the factor on the slope.
    decrement: float


def _solved(fit: Fit, rows: Rows, shares: Floats, has_slope: bool) -> tuple[Fit, float]:
    """Newton's method with step halving. Each step is from the scores of the last fit."""

    def at(fit: Fit, slope: float) -> _Point:
        loglik, gradient, hessian = rows.sum(partial(_derivatives, fit))
        free, step = slice(None if has_slope else -1), np.zeros(len(gradient))
        step[free] = np.linalg.lstsq(hessian[free, free], gradient[free], rcond=1e-13)[0]
        return _Point(fit, slope, loglik, step, float(step @ gradient))

    # Overconfident scores leave no curvature, so start from scores of mean 0 and a small spread.
    total, sums, squares = rows.sum(partial(_moments, fit))
    means = sums / total
    spread = math.sqrt(max(float((squares / total - means**2).max()), 0))
    first = 1 / max(spread, 1) if has_slope else 1.0
    if has_slope and spread <= 1e-7 * np.abs(means).max():
        raise _no_slope("gives all these rows the same score")
    point, length = at(fit.rescaled(_levels(fit, shares) - first * means, first), first), 1.0
    for _ in range(_MOST_STEPS):
        if np.abs(point.step).max() < _SETTLED or point.slope < _FLATTEST * first:
            break
        shift, change = np.abs(point.step[:-1]).max(), point.step[-1]
        step = length * point.step / max(1, shift / _LONGEST_SHIFT / length)
        if change < 0:  # The slope stays above 0.
            step *= min(1, (1 - _LEAST_FACTOR) / -step[-1])
        factor = 1 + float(step[-1])
        reached = at(point.fit.rescaled(step[:-1], factor), point.slope * factor)
        is_near = np.abs(point.step).max() < 0.1 and reached.decrement < point.decrement
        point, length = (
            (reached, 1.0) if is_near or reached.loglik >= point.loglik else (point, length / 2)
        )
    if point.slope < _FLATTEST * first:
        raise _no_slope("ranks these rows backward, or no better than chance")
    if np.abs(point.step).max() > _NEARLY_SETTLED or (has_slope and point.loglik > -1e-9 * total):
        if has_slope:
            raise _no_slope("separates the classes in these rows, so no slope fits best")
        raise DataError("The model is too sure of these rows for a level alone. Fit the slope too.")
    return point.fit, point.slope


def _no_slope(cause: str) -> DataError:
    way = option("slope=False", "--no-slope")
    return DataError(f"The model {cause}. Use more rows, or fit the level alone, with {way}.")


def _scores(fit: Fit, block: Block) -> Floats:
    """The log-odds at each cut, of which two classes have one; or centred class scores."""
    scores = finite_scores(fit, block)
    if ordinal_family(fit):
        return cumulative(cast("LogisticFit", fit).predictors(block))
    return (
        np.diff(scores, axis=0) if len(scores) == 2 else scores - scores.mean(0) * (len(scores) > 1)
    )


def _levels(fit: Fit, shares: Floats) -> Floats:
    """The scores that give these class rates."""
    if family := ordinal_family(fit):
        return cumulative(family.null_intercepts(shares))
    return np.diff(np.log(shares)) if len(shares) == 2 else np.log(shares) - np.log(shares).mean()


def _moments(fit: Fit, block: Block) -> Sums[float, Floats, Floats]:
    scores, weight = _scores(fit, block), block.weights()
    return Sums((float(weight.sum()), scores @ weight, scores**2 @ weight))


def _derivatives(fit: Fit, block: Block) -> Sums[float, Floats, Floats]:
    """The log-likelihood, its gradient and its information. An offset keeps its slope of 1."""
    scores, weight, y = _scores(fit, block), block.weights(), block.codes
    z = scores if block.offset is None else _scores(fit, replace(block, offset=None))
    if (family := ordinal_family(fit)) or len(scores) == 1:
        outcomes = (family.ranks[y] if family else y) > np.arange(len(scores))[:, None]
        logliks = -np.logaddexp(0, np.where(outcomes, -scores, scores)).sum(axis=0)
        risks = expit(scores)
        curvature = weight * risks * expit(-scores)
        levels = np.diag(curvature.sum(axis=1))
    else:
        outcomes, logs = y == np.arange(len(scores))[:, None], posterior.log_probabilities(scores).T
        logliks, risks = logs[y, np.arange(len(y))], np.exp(logs)
        z, curvature = z - (risks * z).sum(axis=0), weight * risks
        levels = np.diag(curvature.sum(axis=1)) - curvature @ risks.T
    residuals, across = weight * (outcomes - risks), (curvature * z).sum(axis=1)
    gradient = np.r_[residuals.sum(axis=1), (residuals * z).sum()]
    hessian = np.block([[levels, across[:, None]], [across, (curvature * z * z).sum()]])
    return Sums((float(weight @ logliks), gradient, hessian))
