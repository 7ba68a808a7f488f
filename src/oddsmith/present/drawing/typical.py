"""The typical case of each action: contributions, averaged over its rows so that none is shown."""

from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.explain.contributions import Explainer
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.models import posterior
from oddsmith.models.model import Fit, Model, finite_scores
from oddsmith.present.drawing.columns import some_rows
from oddsmith.present.drawing.responses import prior_factors
from oddsmith.typedefs import Floats, Label

FEWEST_ROWS = 10  # An average of fewer says too much of each.
_MOST_CELLS = 20_000_000  # Rows × variables. Of more, a sample of the rows is taken.


class Case(NamedTuple):
    """With two classes, of the event's log-odds. With more, of the likeliest against the next."""

    label: Label  # The action or, with more than two classes, the likeliest class.
    base: float
    parts: dict[str, float]


def typical_cases(model: Model[Fit], data: Dataset) -> list[Case]:
    """The event first, or else the commonest. It raises for a model whose score is no sum."""
    explainer, labels = Explainer.of(model), model.action_labels.tolist()
    names = explainer.names[1:]
    share = _MOST_CELLS / (data.rows.n_rows * len(explainer.names))
    factors = prior_factors(model, data.counts.weights)
    sums = data.rows.sum(partial(_sums, explainer, factors, share))
    (counts, weights), cases = sums[:, :2].T, []
    fewest = FEWEST_ROWS * (2 if data.counts.table_rows else 1)
    order = np.argsort(-weights, kind="stable").tolist()
    if len(model.classes) == 2:
        order.sort(key=lambda action: action != model.event)
    for action in (each for each in order if counts[each] >= fewest):
        base, *parts = (sums[action, 2:] / weights[action]).tolist()
        shown = dict(zip(names, parts, strict=True))
        cases.append(Case(labels[action], base, shown))
    return cases


def _sums(explainer: Explainer, factors: Floats, share: float, block: Block) -> Floats:
    """For each action: its rows, their weight, and their weighted contributions."""
    model, width, block = explainer.model, len(explainer.names), some_rows(share, block)
    sums = np.zeros((len(model.action_labels), 2 + width))
    for run in slices(block.n_rows, width, shortest=1) if block.n_rows else ():
        part = block.cut(run.start, run.stop)
        probabilities = posterior.probabilities(finite_scores(model.scorer, part))
        is_two = len(factors) == 2
        sides = model.actions(probabilities, part.amounts) if is_two else probabilities.argmax(1)
        explainer.write(part, out := np.empty((part.n_rows, width)))
        weights = part.weights() * factors[part.codes]
        for side in np.unique(sides).tolist():
            own = weights * (sides == side)
            sums[side] += np.r_[np.count_nonzero(own), own.sum(), own @ out]
    return sums
