"""How well a model's probabilities and decisions match the labels."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from oddsmith.document.formats import unused_header
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Node, Notes, TitledTable
from oddsmith.errors import counted, listed
from oddsmith.forks import require_polars
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.metrics.calibration import (
    calibration_line,
    calibration_p_value,
    calibration_table,
    observed_expected,
)
from oddsmith.metrics.ranks import Ranking
from oddsmith.metrics.totals import Totals
from oddsmith.metrics.usefulness import gains_table, net_benefit_table
from oddsmith.models.costs import error_costs
from oddsmith.models.decision import Decision
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices, Label, Labels

SAMPLING_NOTE = "Weights are taken as sampling weights, so intervals are design-based."
_WIDEST_CONFUSION = 30  # Classes. A wider table is not printed.
_MISCALIBRATED = 0.005  # A p-value.
_PRINTED_THRESHOLDS = [1, 4, 9, 19, 29, 49, 69]  # Rows of `net_benefit`.
_SEGMENT_METRICS = (
    "observed_expected",
    "auc",
    "auc_low",
    "auc_high",
    "gini",
    "ks",
    "log_loss",
    "brier",
    "calibration_slope",
    "accuracy",
)
_PRINTED_BY_SEGMENT = {
    "Probabilities": ("rows", "event_rate", "predicted", "observed_expected", "auc", "log_loss"),
    "Decisions": (
        "decision_rate",
        "false_positive_rate",
        "false_negative_rate",
        "precision",
        "cost",
    ),
}
_ROWS = {
    "training": "These are the model's training rows, so the figures flatter it.",
    "overlapping": "Some of these seem to be training rows, so the figures may flatter the model.",
}


def needs_weighting(counts: ClassCounts, sample: ClassCounts | None, priors: Floats) -> bool:
    """Whether the rows hold every class, at rates that the priors would not give by chance."""
    cases = float((sample or counts).cases(sampling=sample is not None).sum())
    return bool(counts.weights.all()) and _are_unlike(counts.shares, priors, cases)


def _are_unlike(shares: Floats, priors: Floats, cases: float) -> bool:
    return bool((np.abs(shares - priors) > 3 * np.sqrt(priors * (1 - priors) / cases)).any())


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """The result of `evaluate`. It prints as text and as HTML, and `to_dict` suits JSON.

    Attributes
    ----------
    metrics : dict
    confusion : DataFrame
        A row for each actual class, and a column for each action.
    calibration : DataFrame
        Predicted and observed rates of the event, in up to ten bins of equal weight.
    calibration_curve : DataFrame
        The same as a smooth curve, with a 95% band.
    gains : DataFrame
        The events caught in each tenth of the rows, from the highest risk down.
    net_benefit : DataFrame
        Of acting at each threshold from 0.01 to 0.99, and of acting on all rows.
    segments : DataFrame or None
        With `by`: metrics, and decision and error rates, for each group.
    thresholds : DataFrame
        The outcome of predicting the event at each of its distinct probabilities.
    by_class : DataFrame
        Each class's rows, recall, precision and AUC against the rest.
    event : label
        The class that the AUC, precision, calibration and thresholds speak of.
    """

    classes: Labels
    event_position: int
    decision: Decision | None
    totals: Totals
    folds: int | None = None  # Set when each row was scored by a fit that had not seen it.
    weight_column: str | None = None
    sample: ClassCounts | None = None  # Set when the weights are sampling weights.
    unweighted: ClassCounts | None = None  # Set when the rows were weighted to the priors.
    by: str | None = None  # The column that gave the parts.
    parts: Mapping[str | None, "Evaluation"] = field(default_factory=dict)
    provenance: str | None = None  # "training" or "overlapping", where the rows were found so.

    @property
    def event(self) -> Label:
        labels: list[Label] = self.classes.tolist()
        return labels[self.event_position]

    @property
    def event_sentence(self) -> str:
        against = ", against the rest" if len(self.classes) > 2 else ""
        return f"The event is `{self.event}`{against}."

    @property
    def basis(self) -> str:
        """How the rows were scored, and how many."""
        how = f"{self.folds}-fold cross-validation" if (self.folds or 0) > 1 else "Evaluation"
        return f"{how} on {counted(self.n_obs, 'held-out row' if self.folds == 1 else 'row')}"

    @property
    def n_obs(self) -> float:
        """The number of cases: of rows, or their total frequency."""
        return float(self.cases.sum())

    @property
    def cases(self) -> Floats:
        """The same for each class."""
        if self.sample is not None:
            return self.sample.rows.astype(np.float64)
        return self._sizes if self.unweighted is None else self.unweighted.weights

    @property
    def total_weight(self) -> float:
        return float(self.totals.confusion.sum())

    @cached_property
    def metrics(self) -> dict[str, float]:
        ranking = self._ranking
        (low, high), (slope, intercept) = ranking.auc_interval(), calibration_line(ranking)
        metrics, rates = self.headline, self._sizes[self._sizes > 0] / self.total_weight
        metrics |= {
            "auc_low": low,
            "auc_high": high,
            "average_precision": ranking.average_precision(),
            "gini": 2 * metrics["auc"] - 1,
            "ks": ranking.separation()[0],
            "base_rate_log_loss": float(-rates @ np.log(rates)) + 0.0,
            **observed_expected(ranking).named("observed_expected"),
            **slope.named("calibration_slope"),
            **intercept.named("calibration_intercept"),
        }
        if len(self.totals.tallies) > 2:
            aucs = [auc for auc in self._aucs if not math.isnan(auc)]
            metrics["auc_macro"] = float(np.mean(aucs)) if aucs else math.nan
        return metrics | self.decision_metrics

    @property
    def headline(self) -> dict[str, float]:
        """The metrics that models are compared on."""
        return {
            "log_loss": self.totals.log_loss / self.total_weight,
            "brier": self.totals.brier,
            "accuracy": self.totals.accuracy,
            "auc": self._ranking.auc(),
        }

    @property
    def decision_metrics(self) -> dict[str, float]:
        if self.decision is None:
            return {}
        confusion = self.totals.confusion
        by_class = self.totals.costs(self.decision)
        metrics = {"cost": float(by_class.sum()) / self.total_weight}
        if self.decision.priors is not None:
            metrics["cost_at_priors"] = float(self.decision.priors @ _ratio(by_class, self._sizes))
        if self.decision.abstains:
            metrics["abstained"] = float(confusion[:, -1].sum()) / self.total_weight
            metrics["accuracy_answered"] = float(_ratio(confusion.trace(), confusion[:, :-1].sum()))
        return metrics

    @cached_property
    def confusion(self) -> pl.DataFrame:
        actions = self.classes if self.decision is None else self.decision.labels(self.classes)
        names = [str(action) for action in actions.tolist()]
        corner = unused_header("actual", names)
        counts = dict(zip(names, _counts(self.totals.confusion).T, strict=True))
        return pl.DataFrame({corner: names[: len(self.classes)], **counts})

    @cached_property
    def by_class(self) -> pl.DataFrame:
        require_polars("The table by class")
        confusion = self.totals.confusion
        columns = {
            "class": [str(label) for label in self.classes.tolist()],
            "rows": _counts(self.cases),
            "recall": _ratio(confusion.diagonal(), self._sizes),
            "precision": _ratio(confusion.diagonal(), confusion.sum(axis=0)[: len(confusion)]),
            "auc": self._aucs,
        }
        return pl.DataFrame(columns).fill_nan(None)

    @cached_property
    def calibration(self) -> pl.DataFrame:
        table = calibration_table(self._ranking)
        return table.with_columns(rows=_counts(table["rows"].to_numpy()))

    @cached_property
    def calibration_curve(self) -> pl.DataFrame:
        from oddsmith.metrics.calibration_curve import calibration_curve

        return calibration_curve(self._ranking)

    @property
    def is_miscalibrated(self) -> bool:
        """Whether the bins of `calibration` are further off than chance would leave them."""
        return calibration_p_value(self._ranking) < _MISCALIBRATED

    @cached_property
    def gains(self) -> pl.DataFrame:
        require_polars("The table of gains")
        table = gains_table(self._ranking)
        return table.with_columns(**{k: _counts(table[k].to_numpy()) for k in ("rows", "events")})

    @cached_property
    def net_benefit(self) -> pl.DataFrame:
        return net_benefit_table(self._ranking)

    @cached_property
    def segments(self) -> pl.DataFrame | None:
        if not self.parts:
            return None
        require_polars("The table of segments")
        table = pl.DataFrame([part.as_segment() for part in self.parts.values()]).fill_nan(None)
        names = pl.Series("segment", list(self.parts), pl.String)
        return table.with_columns(rows=_counts(table["rows"].to_numpy())).insert_column(0, names)

    @cached_property
    def thresholds(self) -> pl.DataFrame:
        require_polars("The table of thresholds")
        costs: Floats | None = error_costs(2)
        if self.decision is not None and self.decision.has_costs:
            order = [1 - self.event_position, self.event_position]
            is_fixed = len(self.classes) == 2 and not self.decision.columns
            costs = self.decision.costs[np.ix_(order, order)] if is_fixed else None
        return self._ranking.sweep(costs)

    @property
    def notes(self) -> list[str]:
        """What a reader must know so as not to misread the figures."""
        return list(self._notes())

    def to_dict(self) -> dict[str, Any]:
        """Everything but `thresholds`, as values that JSON can hold.

        Returns
        -------
        dict
        """
        actions = self.confusion.columns[1:]
        content: dict[str, object] = {
            "event": self.event,
            "classes": self.classes.tolist(),
            "n_obs": self.n_obs,
            "sampling_weights": self.sample is not None,
            "folds": self.folds,
            "decision": self.decision and self.decision.describe(self.classes),
            "metrics": self.metrics,
            "confusion": {"predicted": actions, "counts": self.confusion[:, 1:].rows()},
            "by_class": self.by_class.to_dicts(),
            "calibration": self.calibration.to_dicts(),
            "calibration_curve": self.calibration_curve.to_dicts(),
            "gains": self.gains.to_dicts(),
            "net_benefit": self.net_benefit.to_dicts(),
            "segments": None if self.segments is None else self.segments.to_dicts(),
            "weighted_to_priors": self.unweighted is not None,
            "provenance": self.provenance,
            "notes": self.notes,
        }
        return plain(content)

    @property
    def document(self) -> Document:
        return Document(list(self._nodes()), [*self.classes, self.weight_column, self.by])

    def _nodes(self) -> Iterator[Node]:
        yield f"{self.basis}. {self.event_sentence}"
        if self.provenance is not None:
            yield self.notes[0]
        if self.decision is not None:
            yield self.decision.describe(self.classes)
        lines = [
            (name, *(self.metrics.get(name + end) for end in ("", "_low", "_high")))
            for name in self.metrics
            if not name.endswith(("_low", "_high"))
        ]
        headings = {"metric": str, "value": float, "95% low": float, "95% high": float}
        yield TitledTable("Metrics", pl.DataFrame(lines, headings, orient="row").fill_nan(None))
        if len(self.classes) <= _WIDEST_CONFUSION:
            yield TitledTable("Confusion (a column for each prediction)", self.confusion)
        yield TitledTable("By class", self.by_class)
        yield TitledTable(f"Calibration of `{self.event}`", self.calibration)
        yield TitledTable("Gains, from the highest risk down", self.gains)
        yield TitledTable("Net benefit", self.net_benefit[_PRINTED_THRESHOLDS])
        if (segments := self.segments) is not None:
            segments = segments.with_columns(pl.col("segment").fill_null("(missing)"))
            for title, wanted in _PRINTED_BY_SEGMENT.items():
                shown = segments.select("segment", *(name for name in wanted if name in segments))
                yield TitledTable(f"{title} by {f'`{self.by}`' if self.by else 'segment'}", shown)
        yield Notes(self.notes[self.provenance is not None :])

    def as_segment(self) -> dict[str, float]:
        """These rows as a line of `segments`.

        Returns
        -------
        dict
        """
        confusion, event, ranking = self.totals.confusion, self.event_position, self._ranking
        events, others, hits = ranking.hits[-1], ranking.alarms[-1], confusion[event, event]
        alarms, total = confusion[:, event].sum(), self.total_weight
        decided = {k: v for k, v in self.decision_metrics.items() if k != "cost_at_priors"}
        return {
            "rows": self.n_obs,
            "event_rate": events / total,
            "predicted": (ranking.events + ranking.others) @ ranking.probabilities / total,
            **{name: self.metrics[name] for name in _SEGMENT_METRICS},
            "decision_rate": alarms / total,
            "error_rate": (confusion[:, : len(confusion)].sum() - confusion.trace()) / total,
            "false_positive_rate": (alarms - hits) / others if others else math.nan,
            "false_negative_rate": 1 - hits / confusion[event].sum() if events else math.nan,
            "precision": hits / alarms if alarms else math.nan,
            **decided,
        }

    @cached_property
    def _ranking(self) -> Ranking:
        return self.totals.tallies[self.event_position].ranking()

    @cached_property
    def _aucs(self) -> list[float]:
        """Each class's against the rest. Two classes have the same."""
        others = {k: tally for k, tally in self.totals.tallies.items() if k != self.event_position}
        positions = range(len(self.classes))
        return [(others[k].ranking() if k in others else self._ranking).auc() for k in positions]

    @property
    def _sizes(self) -> Floats:
        sizes: Floats = self.totals.confusion.sum(axis=1)
        return sizes

    def _notes(self) -> Iterator[str]:
        if self.provenance is not None:
            way_out = option("`validate`", "`oddsmith validate`")
            yield f"{_ROWS[self.provenance]} Judge it on new rows, or use {way_out}."
        if self.weight_column is not None:
            yield f"Rows are weighted by `{self.weight_column}`."
        if self.sample is not None:
            yield f"{SAMPLING_NOTE} The confusion and calibration tables hold sums of weights."
        if not self._sizes.all():
            absent = listed(self.classes[self._sizes == 0])
            yield f"No row is {absent}, so figures that need such rows are missing."
        elif math.isnan(self.metrics["auc_low"]):
            yield "The AUC's interval needs over one row on each side."
        elif self.metrics["auc_high"] < 0.5 and self.folds is None:
            yield (
                f"The probabilities rank `{self.event}` backward. If they are those of another "
                "class, name it as the event."
            )
        priors = None if self.decision is None else self.decision.priors
        if priors is not None and self.unweighted is not None:
            at = int(np.abs(np.log(self.unweighted.shares / priors)).argmax())
            yield (
                f"Rows are weighted to the priors: `{self.classes[at]}` is "
                f"{100 * self.unweighted.shares[at]:.3g}% of them, and counts as "
                f"{100 * priors[at]:.3g}%. Tables hold sums of weights."
            )
        elif priors is not None and _are_unlike(
            self._sizes / self.total_weight, priors, self.n_obs
        ):
            yield (
                "The class rates of these rows differ from the priors, which counts against "
                "the log loss, calibration and cost. `cost_at_priors` allows for that."
            )
        if self.totals.tallies[self.event_position].digits is not None:
            yield "To bound memory, ranks and calibration use finely rounded probabilities."


def _ratio(above: Floats, below: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.divide(above, below)


def _counts(weights: Floats) -> Floats | Indices:
    """Sums of weights, as whole numbers where they all are."""
    whole = (weights % 1 == 0).all() and weights.max() < 2**53
    return weights.astype(np.int64) if whole else weights
