"""The one measure of importance: how far a variable moves the log-odds, over the training rows.

It is the standard deviation of the variable's contribution. With more classes, the variance is
averaged over the pairs of classes. Every term gains some variance by chance, so that a category of
many levels would outrank a real effect: what the terms after the first would gain is taken off.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from oddsmith.additive import AdditiveFit
from oddsmith.design.schema import Schema
from oddsmith.explain.averages import guessed_moments, held_moments
from oddsmith.explain.variables import Variables
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.glm.term_moments import TermMoments
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Floats

_FALSE_NAMING = 0.01  # The chance that any column of noise is named.
_MINOR = 0.1  # Of the top importance. Near separation, noise grows with the strongest slope.
_DRAWN_CELLS, _DRAWS = 1 << 18, (64, 4096)


class Spreads(NamedTuple):
    """Of each variable's contribution."""

    columns: Sequence[tuple[int, ...]]
    variances: Floats
    freedom: Floats  # The number of its estimates, for each score.
    by_chance: float  # The variance that one estimate gains from noise.
    is_shrunk: bool  # Whether the fit has taken that off already.


def importances(model: Model[Fit]) -> dict[str, float]:
    """Each raw column's share of all importance. A pair's is split between its columns."""
    totals = column_deviations(model, found := spreads(model))
    if not totals.any():
        totals = column_deviations(model, found._replace(is_shrunk=True))
    shares = (totals / (totals.sum() or 1)).tolist()
    return dict(zip(model.encoding.schema.column_names, shares, strict=True))


def clear_columns(model: Model[Fit]) -> list[str]:
    """The columns whose importance chance would seldom give, the most important first."""
    from scipy.special import chdtri

    found, names = spreads(model), model.encoding.schema.column_names
    scores = 1 if _has_one_score(model) else len(model.classes) - 1
    level = _FALSE_NAMING / max(len(found.columns), 1)
    bars = found.by_chance * chdtri(scores * np.maximum(found.freedom, 1), level) / scores
    clear = {at for v in np.flatnonzero(found.variances > bars).tolist() for at in found.columns[v]}
    sizes = column_deviations(model, found)
    order, least = np.argsort(-sizes, kind="stable").tolist(), _MINOR * sizes.max(initial=0)
    return [names[at] for at in order if at in clear and sizes[at] >= least]


def column_deviations(model: Model[Fit], found: Spreads) -> Floats:
    excess = 0 if found.is_shrunk else found.by_chance * np.maximum(found.freedom - 1, 0)
    deviations = np.sqrt(np.maximum(found.variances - excess, 0))
    sizes = np.array([len(columns) for columns in found.columns], np.intp)
    owners = np.array([at for columns in found.columns for at in columns], np.intp)
    shares = np.repeat(deviations / np.maximum(sizes, 1), sizes)
    return np.bincount(owners, shares, len(model.encoding.schema.columns)).astype(np.float64)


def spreads(model: Model[Fit]) -> Spreads:
    fit, schema = model.fit, model.encoding.schema
    if isinstance(fit, GaussianFit):
        return _gaussian_spreads(model, fit)
    if isinstance(fit, AdditiveFit):
        count = len(fit.intercept)
        variances = np.array([effect.importance**2 for effect in fit.effects])
        variances *= 1 if count == 1 else 2 * count / (count - 1)
        freedom = np.array([effect.edf for effect in fit.effects]) / max(count - 1, 1)
        columns = [effect.columns for effect in fit.effects]
        return Spreads(columns, variances, freedom, _by_chance(model, fit.loglik), True)
    assert isinstance(fit, LogisticFit)
    linear, variables = cast("Model[LogisticFit]", model), Variables.of(schema)
    moments = held_moments(linear) or guessed_moments(linear)
    slopes = _contrasts(fit.coef[-fit.family.n_sloped :, 1:])
    variances = variables.members**2 @ _term_variances(schema, variables, slopes, moments)
    free = np.array(slopes.any(axis=0), np.float64)
    for wiggles, edf in zip(
        schema.wiggles, fit.smoothing.edf if fit.smoothing else (), strict=False
    ):
        free[wiggles] = edf / len(wiggles) / max(len(slopes) - 1, 1)
    by_chance = _by_chance(model, None if fit.method == "online" else fit.loglik)
    is_shrunk = fit.settings.penalised
    return Spreads(variables.columns, variances, variables.members @ free, by_chance, is_shrunk)


def _contrasts(by_class: Floats) -> Floats:
    """Their squares add up to the mean square of the difference between two classes."""
    if len(by_class) == 1:
        return by_class
    centred: Floats = (by_class - by_class.mean(axis=0)) * np.sqrt(2 / (len(by_class) - 1))
    return centred


def _term_variances(
    schema: Schema, variables: Variables, slopes: Floats, moments: TermMoments
) -> Floats:
    """Each term's covariance with its variable, added over the scores."""
    out: Floats = (slopes**2).sum(axis=0) * moments.variance
    if schema.takes_arrays:
        return out
    if moments.covariance is not None:
        own = variables.members[:, terms := schema.layout.number_terms]
        within = moments.covariance * ((own.T @ own).toarray() > 0)
        out[terms] = (slopes[:, terms] @ within * slopes[:, terms]).sum(axis=0)
    for factor in schema.layout.factors:
        span = slice(factor.first_term, factor.first_term + len(factor.shares) - 1)
        own, shares = slopes[:, span], moments.mean[span]
        out[span] = (own * (own - (own @ shares)[:, None])).sum(axis=0) * shares
    return out


def _gaussian_spreads(model: Model[Fit], fit: GaussianFit) -> Spreads:
    """Curved scores add half the variance of each slope, over rows drawn from the model. That is
    the variance of a term's square, and its half of each product's. Tails are taken as normal."""
    schema, scoring = model.encoding.schema, fit.scoring
    variables, variance = Variables.of(schema), fit.moments.overall_variances
    slopes, free, curved = scoring.coef[:, 1:], (fit.normals.variances > 0) * 1.0, 0 * variance
    if scoring.precisions:
        classes = list(zip(scoring.precisions, scoring.centres, strict=True))
        pulls = [own.solve(centre[None] - scoring.origin)[0] for own, centre in classes]
        slopes = slopes + scoring.temperature * np.array(pulls)
        count, generator = np.clip(_DRAWN_CELLS // len(variance), *_DRAWS), np.random.default_rng(0)
        sizes = enumerate(np.ceil(count * fit.moments.counts.shares).astype(int).tolist())
        rows = np.vstack([fit.normals.draw(k, size, generator) for k, size in sizes if size])
        rows -= scoring.origin
        mean = sum(own.solve(rows) for own, _ in classes) / len(classes)
        for own, _ in classes:
            curved += ((own.solve(rows) - mean) ** 2).mean(axis=0) * variance
        curved *= scoring.temperature**2 / (len(classes) - 1)
        products = (1 - fit.shrinkage) ** 2 * (fit.own_terms.sum() - 1) / 2
        free += fit.own_terms * (1 - fit.pooling) ** 2 * (1 + products)
    moments, slopes = TermMoments(scoring.origin, variance), _contrasts(slopes)
    if not schema.is_raw and len(terms := schema.layout.number_terms):
        apart = (scoring.centres - scoring.origin)[:, terms]
        within = fit.normals.covariance(directions=np.eye(len(variance))[terms])
        moments = moments._replace(covariance=within + apart.T * fit.moments.counts.shares @ apart)
    variances = variables.members**2 @ (
        _term_variances(schema, variables, slopes, moments) + curved
    )
    # A slope is less sure, the further apart the classes lie.
    apart = (slopes @ (scoring.centres - scoring.origin).T) ** 2 @ fit.moments.counts.shares
    inflation = scoring.temperature**2 + scoring.temperature * np.sqrt(apart.sum()) / 2
    by_chance = _by_chance(model, None) * float(inflation)
    return Spreads(variables.columns, variances, variables.members @ free, by_chance, False)


def _has_one_score(model: Model[Fit]) -> bool:
    fit = model.fit
    return fit.family.n_sloped == 1 if isinstance(fit, LogisticFit) else len(model.classes) == 2


def _by_chance(model: Model[Fit], loglik: float | None) -> float:
    """The sampling variance of the slope of a standardised column of noise. Rows that the model is
    sure of tell little, so it grows as the log loss falls below the base rate's."""
    weights = model.counts.weights[model.counts.weights > 0]
    cases, shares = weights / model.weight_unit, weights / weights.sum()
    if len(cases) < 2:
        return 0.0
    variance = 2 * np.mean(1 / cases)
    if _has_one_score(model):
        variance = 3 / cases.sum() / max(1 - (shares**3).sum(), 1e-300)
    gain = 1 if not loglik else np.clip(weights @ np.log(shares) / loglik, 1, 300)
    return float(variance * gain)
