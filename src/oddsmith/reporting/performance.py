"""The plots and tables of an evaluation."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from oddsmith import plot
from oddsmith.document.tree import Figure, Node, Section, TitledTable
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.candidates import BASE_RATE
from oddsmith.model_selection.compare import Comparison
from oddsmith.present.drawing import curves
from oddsmith.reporting.decision import is_priced
from oddsmith.reporting.figures import HEIGHT, gallery, plotted
from oddsmith.reporting.verdict import basis
from oddsmith.reporting.wording import rows

_MOST_CURVES = 4
_MEANINGS = {
    "log_loss": ("Log loss", "Surprise at the true class; lower is better"),
    "brier": ("Brier score", "Squared error of the probabilities; lower is better"),
    "accuracy": ("Accuracy", "Share of rows given their true class"),
    "auc": ("AUC", "Chance that an event outranks another row"),
    "gini": ("Gini", "Twice the AUC, less 1"),
    "ks": ("KS", "Most that events caught can exceed false alarms, as shares"),
    "auc_macro": ("Mean AUC", "The AUC of each class against the rest, averaged"),
    "average_precision": (
        "Average precision",
        "Share of alarms that are right, over all thresholds",
    ),
    "observed_expected": ("Observed / expected", "Events that came, for each one predicted"),
    "calibration_slope": ("Calibration slope", "1 is ideal; under 1 is overconfident"),
    "calibration_intercept": (
        "Calibration intercept",
        "0 is ideal; above 0, events are underrated",
    ),
    "cost": ("Cost", "Per row"),
    "cost_at_priors": ("Cost at the priors", "Per row, at the class rates that were given"),
    "abstained": ("Abstained", "Share of rows left unanswered"),
    "accuracy_answered": ("Accuracy when answering", "Share of answers that are right"),
}


def section(evaluation: Evaluation, comparison: Comparison | None = None) -> Section:
    """With a comparison, the evaluation is its best model's, and the curves are the leaders'."""
    whose = "" if comparison is None else f" of `{comparison.best}`"
    unseen = ", each was scored by a fit that had not seen it" if evaluation.folds else ""
    nodes: list[Node] = [
        f"{basis(evaluation)}{unseen}. {evaluation.event_sentence}",
        gallery(list(_figures(evaluation, _leaders(comparison) or evaluation))),
        TitledTable(f"Metrics{whose}", _metrics(evaluation)),
    ]
    if len(evaluation.classes) > 2:
        by_class = evaluation.by_class.rename(lambda n: "AUC" if n == "auc" else n.capitalize())
        nodes.append(TitledTable(f"Metrics{whose} by class", by_class))
    return Section("How well it does", nodes)


def cautions(evaluation: Evaluation) -> list[str]:
    return [n.replace("`cost_at_priors`", "The cost at the priors") for n in evaluation.notes]


def _leaders(comparison: Comparison | None) -> dict[str, Evaluation]:
    """More curves would need a key that leaves a small figure no room. The base rate has none."""
    ranked = () if comparison is None else comparison.evaluations.items()
    return dict([pair for pair in ranked if pair[0] != BASE_RATE][:_MOST_CURVES])


def _figures(evaluation: Evaluation, drawn: Evaluation | dict[str, Evaluation]) -> Iterator[Figure]:
    is_ranked, is_two = 0 < curves.event_rate(evaluation) < 1, len(evaluation.classes) == 2
    if is_ranked:
        caption = "How many of the events are found by taking the rows of highest risk first."
        yield plotted(caption, plot.gains, drawn)
    caption = "On the diagonal, probabilities mean what they say."
    is_smooth = len(evaluation.calibration_curve) > 0
    yield plotted(caption, plot.calibration_curve if is_smooth else plot.calibration, drawn)
    if is_priced(evaluation.decision) and curves.cutoff(evaluation) is not None:
        caption = "The lowest point suits these very rows, so it flatters its threshold a little."
        yield plotted(caption, plot.cost, drawn)
    elif is_two and is_ranked:
        caption = "The model is worth using at thresholds where it beats acting on all and on none."
        yield plotted(caption, plot.net_benefit, drawn)
    if is_two and is_ranked:
        caption = "Catching more events raises more false alarms. The top left corner is the best."
        yield plotted(caption, plot.roc, drawn)
    if len(evaluation.classes) > 2:
        caption, alt = "How the rows of each class were predicted.", _confused(evaluation)
        height = 4.4 if len(evaluation.classes) > 5 else HEIGHT
        yield plotted(caption, plot.confusion, evaluation, height, alt)


def _metrics(evaluation: Evaluation) -> pl.DataFrame:
    base = curves.baseline(evaluation)._asdict() | {
        "auc": 0.5,
        "auc_macro": 0.5,
        "gini": 0,
        "ks": 0,
    }
    base["average_precision"] = curves.event_rate(evaluation)
    lines = [
        (name, evaluation.metrics[key], base.get(key), meaning)
        for key, (name, meaning) in _MEANINGS.items()
        if math.isfinite(evaluation.metrics.get(key, math.nan))
        and (is_priced(evaluation.decision) or key != "cost")
        and (evaluation.unweighted is None or key != "cost_at_priors")
    ]
    schema = {"Metric": str, "Value": float, "No model": float, "Meaning": str}
    return pl.DataFrame(lines, schema, orient="row")


def _confused(evaluation: Evaluation) -> str:
    errors = evaluation.totals.confusion[:, : len(evaluation.classes)].copy()
    np.fill_diagonal(errors, 0)
    if not errors.any():
        return "No row was taken for another class."
    actual, taken = evaluation.classes[[*np.unravel_index(errors.argmax(), errors.shape)]]
    return f"The commonest mistake takes `{actual}` for `{taken}`, in {rows(errors.max())}."
