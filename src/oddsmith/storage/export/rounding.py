"""How far rounding alone can move a row's probabilities, when its sums are taken in another order.

A sum errs in proportion to its summands, not to its result. Those of a start and an end time are
huge, and cancel.
"""

from functools import partial

import numpy as np

from oddsmith.additive import AdditiveFit
from oddsmith.matrix.basis import runs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Fit, Model
from oddsmith.models.score_form import Distance, ScoreForm
from oddsmith.typedefs import Floats, Matrix

_EPSILON = float(np.finfo(np.float64).eps)


def allowances(model: Model[Fit], rows: Rows, probabilities: Floats) -> Floats:
    """One for each row. Scores that move by δ move a probability by at most 2·δ·p(1 − p)."""
    if isinstance(model.fit, AdditiveFit):  # Its effects are centred, so nothing large cancels.
        return np.zeros(len(probabilities))
    sizes = np.concatenate(list(rows.map(partial(_sizes, model.fit.score_form))))
    # The errors of the additions are of either sign, so they grow as the root of their count.
    moves = _EPSILON * np.sqrt(model.encoding.schema.width + 1) * sizes
    allowed: Floats = 2 * moves * (probabilities * (1 - probabilities)).max(axis=1)
    return allowed


def _sizes(form: ScoreForm, block: Block) -> Floats:
    pieces = runs(
        form.transform(block) if form.transform else block, block.x.n_terms + 1, shortest=1
    )
    return np.concatenate([_summands(form, run.x.array()).max(axis=1) for run in pieces])


def _summands(form: ScoreForm, x: Matrix) -> Floats:
    """Rows × scores: the total size of what is added up for each."""
    weights = np.abs(form.coef)
    sizes: Floats = weights[:, 0] + (np.abs(x) + np.abs(form.origin)) @ weights[:, 1:].T
    for k, distance in enumerate(form.distances):
        sizes[:, k] += _of_distance(distance, x)
    if (tails := form.tails) is None:
        return sizes
    # The logarithm is steepest at a distance of 0.
    return (sizes + _of_distance(tails.common, x)[:, None]) * (2 * tails.weight / (tails.dof - 2))


def _of_distance(distance: Distance, x: Matrix) -> Floats:
    centre, scale, factors = distance
    deviations, spans = x - centre, np.abs(x) + np.abs(centre)
    sizes: Floats = np.zeros(len(x)) if scale is None else (np.abs(deviations) * spans) @ scale**2
    for _, factor in factors:  # Half a square errs by its root times the root's error.
        sizes += np.vecdot(np.abs(deviations @ factor.T), spans @ np.abs(factor).T)
    return sizes
