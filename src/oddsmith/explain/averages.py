"""The training rows' moments, from whatever a model holds."""

import numpy as np

from oddsmith.design.columns import Category, Number
from oddsmith.design.dataset import Dataset
from oddsmith.explain.made_up import made_up
from oddsmith.glm import LogisticFit
from oddsmith.glm.term_moments import TermMoments, term_moments
from oddsmith.models.model import Model
from oddsmith.notices import collecting

_DRAWS = 1000


def held_moments(model: Model[LogisticFit]) -> TermMoments | None:
    fit, schema = model.fit, model.encoding.schema
    if fit.term_moments is not None:
        return fit.term_moments
    stats, fills = fit.column_stats, fit.fills
    if fills is None:
        return None if stats is None else TermMoments(stats.mean, stats.variance)
    numbers = np.ix_(*[schema.layout.number_terms] * 2)
    joint = None if schema.is_raw else fills.covariance[numbers]
    variance = stats.variance if stats and schema.has_gaps else fills.covariance.diagonal()
    return TermMoments(fills.mean, variance, joint)


def guessed_moments(model: Model[LogisticFit]) -> TermMoments:
    """For a model of format 1, in which a number's deviation is taken as a quarter of its range.
    The means are true for a table without a formula."""
    schema = model.encoding.schema
    if not schema.is_raw:
        return _of_draws(model)
    mean, variance = np.zeros((2, schema.width))
    for part, span in schema.raw_spans:
        if isinstance(part, Number):
            mean[span], variance[span] = middle(part), ((part.high - part.low) / 4) ** 2
            continue
        if isinstance(part, Category):
            mean[span] = part.shares[1:]
        else:
            mean[span] = schema.named[part.marked[0]].n_missing / model.counts.rows.sum()
        variance[span] = mean[span] * (1 - mean[span])
    return TermMoments(mean, variance)


def middle(number: Number) -> float:
    return number.fill if np.isfinite(number.fill) else (number.low + number.high) / 2


def _of_draws(model: Model[LogisticFit]) -> TermMoments:
    generator = np.random.default_rng(0)
    values = [
        generator.normal(middle(c), (c.high - c.low) / 4, _DRAWS).clip(c.low, c.high)
        if isinstance(c, Number)
        else generator.choice(len(c.levels), _DRAWS, p=np.divide(c.shares, sum(c.shares)))
        for c in model.encoding.schema.columns
    ]
    with collecting():
        rows = model.rows(made_up(model, np.array(values, np.float64)))
    return term_moments(Dataset(model.encoding, rows, model.counts))
