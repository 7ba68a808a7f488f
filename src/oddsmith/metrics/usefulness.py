"""What acting on the highest risks would bring: gains, and net benefit.

At a threshold t, the net benefit is (TP − FP·t/(1 − t))/n: events caught per row, less false alarms
at the rate of exchange that t implies.

Vickers and Elkin (2006), Decision curve analysis, Medical Decision Making 26.
"""

import numpy as np
import polars as pl

from oddsmith.metrics.ranks import Ranking, equal_bins

_GROUPS = 10


def gains_table(ranking: Ranking) -> pl.DataFrame:
    """Up to ten groups of equal weight, from the highest risk down. Ties stay together."""
    weights = ranking.events + ranking.others
    starts = equal_bins(weights, _GROUPS)
    rows, events = (np.add.reduceat(each, starts) for each in (weights, ranking.events))
    reached, caught = rows.cumsum(), events.cumsum()
    with np.errstate(invalid="ignore"):
        reached, caught = reached / reached[-1], caught / caught[-1]
    columns = {
        "threshold": ranking.probabilities[np.r_[starts[1:], len(weights)] - 1],
        "rows": rows,
        "events": events,
        "event_rate": events / rows,
        "share_of_rows": reached,
        "share_of_events": caught,
        "lift": caught / reached,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def net_benefit_table(ranking: Ranking) -> pl.DataFrame:
    """At each hundredth t, of acting where the probability is at least t, and in every row."""
    thresholds = np.arange(1, 100) / 100
    above = len(ranking.probabilities) - ranking.probabilities[::-1].searchsorted(thresholds)
    hits, alarms = (np.where(above, each[above - 1], 0) for each in (ranking.hits, ranking.alarms))
    events, others, odds = ranking.hits[-1], ranking.alarms[-1], thresholds / (1 - thresholds)
    return pl.DataFrame(
        {
            "threshold": thresholds,
            "net_benefit": (hits - alarms * odds) / (events + others),
            "treat_all": (events - others * odds) / (events + others),
        }
    )
