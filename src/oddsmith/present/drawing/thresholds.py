"""What a two-class rule would do at other thresholds, from an evaluation's totals."""

from typing import NamedTuple

import numpy as np

from oddsmith.metrics.evaluation import Evaluation
from oddsmith.metrics.ranks import rounded_down
from oddsmith.present.drawing import curves
from oddsmith.typedefs import Floats

_MOST_DIGITS = 6


class Stop(NamedTuple):
    threshold: float
    confusion: Floats  # actual classes × actions
    is_in_force: bool


def stops(evaluation: Evaluation) -> list[Stop]:
    """At each hundredth, more finely toward a rare class, and at the rule's own threshold.

    There are none where the rule is no threshold.
    """
    if (own := curves.cutoff(evaluation)) is None:
        return []
    event, rate = evaluation.event_position, curves.event_rate(evaluation)
    low, high = _fine(min(rate or 1, own or 1)), _fine(min(1 - rate or 1, 1 - own or 1))
    grid = np.r_[low, np.arange(1, 100) / 100, (1 - high).round(_MOST_DIGITS)]
    grid = grid[~np.isclose(grid, own, 1e-9, 0)]
    tally = evaluation.totals.tallies[event]
    ranking = tally.ranking()
    # Rounded probabilities give exact counts only at thresholds that are rounded alike.
    exact = grid if tally.digits is None else rounded_down(grid, tally.digits)
    above = len(ranking.probabilities) - ranking.probabilities[::-1].searchsorted(exact)
    others, events = (np.r_[0, each.cumsum()] for each in (ranking.others, ranking.events))
    tables = np.array([[each[-1] - each[above], each[above]] for each in (others, events)])
    tables = np.moveaxis(tables if event else tables[::-1, ::-1], -1, 0)
    found = [Stop(t, table, False) for t, table in zip(grid.tolist(), tables, strict=True)]
    found.append(Stop(own, evaluation.totals.confusion, True))
    return sorted(found, key=lambda stop: stop.threshold)


def _fine(share: float) -> Floats:
    """Steps below a hundredth, down to about a fifth of this share."""
    powers = [10**digits for digits in range(3, _MOST_DIGITS + 1) if 10**digits * share < 50]
    return np.array([step / power for power in powers for step in range(1, 10)], np.float64)
