"""Whether to trust a model, in plain words."""

import math
from collections.abc import Iterator, Sequence

import polars as pl

from oddsmith.document.tree import Node, Notes, Section
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.present.drawing import curves
from oddsmith.reporting.decision import is_priced
from oddsmith.reporting.wording import percent, rows

_FEW_ROWS = 30
_WEAK, _NEARLY_PERFECT = 0.7, 0.98  # AUC
_TOP = 0.19  # The share of rows that the gains are quoted at: two tenths, however they round.
_UNMEASURED = "Not measured: that takes cross-validation, or rows that the model has not seen."


def verdict(
    evaluation: Evaluation | None,
    leaks: Sequence[str] | None,
    *,
    has_cautions: bool = False,
    subject: str = "the model",
) -> Section:
    """`leaks` is None if the columns were not screened. `has_cautions` says that the fit gave cause
    for care, which is told further down."""
    doubts = [] if evaluation is None else list(_doubts(evaluation, is_screened=leaks is not None))
    if leaks:
        answer, tone = "Not until this question is answered.", "care"
    elif evaluation is None:
        answer, tone = "That is not known.", "care"
    elif is_useless(evaluation):
        answer, tone = "No. Do not rely on it.", "stop"
    elif doubts or has_cautions:
        answer, tone = "With care.", "care"
        doubts = doubts or ["The fit calls for care: see “Beware”, below."]
    else:
        answer, tone = "Yes, for rows like these.", "go"
    quality = _UNMEASURED if evaluation is None else " ".join(_quality(evaluation, subject))
    nodes: list[Node] = [answer, Notes([*(leaks or ()), *doubts]), quality]
    return Section(f"Can {subject} be trusted?", nodes, f"verdict {tone}")


def is_useless(evaluation: Evaluation) -> bool:
    """Whether the class rates alone do as well."""
    metrics = evaluation.metrics
    return metrics["log_loss"] >= metrics["base_rate_log_loss"] > 0


def basis(evaluation: Evaluation) -> str:
    if (evaluation.folds or 0) > 1:
        return f"In {evaluation.folds}-fold cross-validation on {rows(evaluation.n_obs)}"
    return f"On {rows(evaluation.n_obs, 'held-out row' if evaluation.folds else 'row')}"


def _doubts(evaluation: Evaluation, *, is_screened: bool) -> Iterator[str]:
    metrics, event = evaluation.metrics, f"`{evaluation.event}`"
    auc, smallest = metrics.get("auc_macro", metrics["auc"]), int(evaluation.cases.argmin())
    if is_useless(evaluation):
        yield "The probabilities are no better than the class rates alone."
    elif auc > _NEARLY_PERFECT and not is_screened:
        yield "The result is nearly perfect. Check with `screen` that no column gives it away."
    elif auc < _WEAK:
        yield "It tells the classes apart only weakly."
    flat = curves.baseline(evaluation).cost
    if is_priced(evaluation.decision) and flat is not None and metrics["cost"] >= flat - 1e-12:
        yield "At these costs, treating all rows alike does as well."
    if evaluation.cases.all() and len(off := curves.miscalibrated_bins(evaluation)):
        yield (
            f"The probabilities are not well calibrated: a predicted "
            f"{percent(off['predicted'][0])} of {event} turns out as {percent(off['observed'][0])}."
        )
    if (size := float(evaluation.cases[smallest])) < _FEW_ROWS:
        label, size_text = evaluation.classes[smallest], f"only {rows(size)}" if size else "no rows"
        yield f"The figures are rough: `{label}` has {size_text} to measure them on."


def _quality(evaluation: Evaluation, subject: str) -> Iterator[str]:
    metrics, event, where = evaluation.metrics, f"`{evaluation.event}`", basis(evaluation)
    if len(evaluation.classes) == 2 and math.isfinite(auc := metrics["auc"]):
        interval = f", 95% interval {metrics['auc_low']:.3f} to {metrics['auc_high']:.3f}"
        yield (
            f"{where}, {subject} ranks a row of {event} above a row of the other class "
            f"{percent(auc)} of the time, where a coin would get 50% (AUC {auc:.3f}"
            f"{interval if math.isfinite(metrics['auc_low']) else ''})."
        )
        top = evaluation.gains.filter(pl.col("share_of_rows") >= _TOP).row(0, named=True)
        if top["share_of_rows"] < 0.5 and not is_useless(evaluation):
            yield (
                f"The {top['share_of_rows']:.0%} of rows that it ranks highest hold "
                f"{percent(top['share_of_events'])} of all {event} rows."
            )
        return
    base = curves.baseline(evaluation)
    yield (
        f"{where}, {subject} is right in {percent(metrics['accuracy'])} of rows, against "
        f"{percent(base.accuracy)} for always answering `{base.commonest}`."
    )
