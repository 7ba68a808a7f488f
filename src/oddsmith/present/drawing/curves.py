"""An evaluation's curves with few enough points to draw, its rule's place, and its baseline."""

from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith.metrics.evaluation import Evaluation

_STEPS = 200  # Per rate. No point of the whole curve is further than 1/200 from one that is kept.
_MATERIAL = 0.05  # An error in a probability.


class OperatingPoint(NamedTuple):
    """What the rule in force does with the event. A rate with no rows behind it is NaN."""

    sensitivity: float
    false_alarm_rate: float
    precision: float


class Baseline(NamedTuple):
    commonest: object
    accuracy: float
    log_loss: float
    brier: float
    cost: float | None  # Of taking the one best action in every row.


def thinned_sweep(evaluation: Evaluation) -> pl.DataFrame:
    """The rows of `thresholds` on either side of each visible change, and the cheapest row."""
    sweep = evaluation.thresholds.with_columns(false_alarm_rate=1 - pl.col("specificity"))
    rates = sweep.select("threshold", "sensitivity", "false_alarm_rate").fill_null(0).to_numpy()
    cells = np.floor(rates.clip(0, 1) * _STEPS)
    changes = (cells[1:] != cells[:-1]).any(axis=1)
    keep = np.r_[True, changes] | np.r_[changes, True]
    if "cost" in sweep:
        keep[sweep["cost"].arg_min()] = True
    return sweep.filter(keep)


def cost_curve(evaluation: Evaluation) -> pl.DataFrame | None:
    """`threshold` and `cost` from 1 down to 0; None where no threshold expresses the costs."""
    sweep = thinned_sweep(evaluation)
    if "cost" not in sweep:
        return None
    curve = sweep.select(pl.col("threshold").clip(0, 1), "cost")
    return pl.concat([curve, curve.tail(1).with_columns(threshold=0.0)])


def operating_point(evaluation: Evaluation) -> OperatingPoint:
    confusion, event = evaluation.totals.confusion, evaluation.event_position
    hits, events, alarms = (
        confusion[event, event],
        confusion[event].sum(),
        confusion[:, event].sum(),
    )
    with np.errstate(invalid="ignore"):
        return OperatingPoint(
            hits / events, (alarms - hits) / (confusion.sum() - events), hits / alarms
        )


def event_rate(evaluation: Evaluation) -> float:
    return float(
        evaluation.totals.confusion[evaluation.event_position].sum() / evaluation.total_weight
    )


def cutoff(evaluation: Evaluation) -> float | None:
    """The threshold in force, if the rule is one."""
    decision = evaluation.decision
    if len(evaluation.classes) > 2 or (decision is not None and decision.abstains):
        return None
    return 0.5 if decision is None else decision.cutoff


def baseline(evaluation: Evaluation) -> Baseline:
    """What could be had from these rows' class rates alone."""
    rates = evaluation.totals.confusion.sum(axis=1) / evaluation.total_weight
    decision = evaluation.decision
    return Baseline(
        commonest=evaluation.classes.tolist()[int(rates.argmax())],
        accuracy=float(rates.max()),
        log_loss=evaluation.metrics["base_rate_log_loss"],
        brier=float(1 - rates @ rates) / (2 if len(rates) == 2 else 1),
        cost=None
        if decision is None
        else float(evaluation.totals.blanket_costs(decision).min()) / evaluation.total_weight,
    )


def miscalibrated_bins(evaluation: Evaluation) -> pl.DataFrame:
    """The bins whose predicted rate is clearly and materially off, the worst first. There are none
    unless the bins together are further off than chance would leave them."""
    if not evaluation.is_miscalibrated:
        return evaluation.calibration.clear()
    error = (pl.col("predicted") - pl.col("observed")).abs()
    outside = ~pl.col("predicted").is_between("low", "high")
    return evaluation.calibration.filter(outside & (error > _MATERIAL)).sort(error, descending=True)
