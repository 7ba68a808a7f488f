"""Which model to use: cross-validation on the same folds, with the base rate as a yardstick."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from oddsmith.checks import check_count
from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.settings import TermSettings
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Node, Notes, TitledTable
from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.forks import require_polars
from oddsmith.io.inputs import Inputs, is_dask, is_table, is_unread
from oddsmith.io.sources import as_file, whole_table
from oddsmith.matrix.block import Block
from oddsmith.metrics.evaluation import SAMPLING_NOTE, Evaluation
from oddsmith.model_selection.candidates import (
    BASE_RATE,
    SPECS,
    base_rate,
    candidate_named,
    usual_names,
)
from oddsmith.model_selection.cross_validation import Candidate, Trial, run_trials
from oddsmith.model_selection.differences import NEGLIGIBLE, HeldOut, check_held_out_once
from oddsmith.model_selection.leaks import leak_notes_for
from oddsmith.models.decision import DecisionOptions
from oddsmith.models.spec import Spec
from oddsmith.notices import warn
from oddsmith.resampling.loop import Resampling
from oddsmith.resampling.periods import TimeSplits
from oddsmith.typedefs import Costs, CrossValidation, Indices, Label, Priors, Vector


def without_time(terms: TermSettings, time: Vector | None) -> TermSettings:
    """The column that orders the rows is no feature, unless it is named as one."""
    if not isinstance(time, str) or terms.features or terms.formula:
        return terms
    return replace(terms, exclude=(*terms.exclude, time))


def resampling_to_compare(
    inputs: Inputs,
    terms: TermSettings,
    threads: int,
    cv: CrossValidation = 5,
    time: Vector | None = None,
    *,
    in_memory: bool = False,
) -> Resampling:
    """The rows and their splits. It warns as `fit` would."""
    require_polars("A comparison")
    if time is not None:
        check_count("cv, with time,", cv, least=1)
    inputs = replace(inputs, X=as_file(inputs.X))
    may_stream = isinstance(cv, Integral) and not in_memory and is_unread(inputs.X)
    if not may_stream and (is_table(inputs.X) or is_dask(inputs.X)):
        inputs = replace(inputs, X=whole_table(inputs.X))
    if time is not None and inputs.group is not None:
        raise ParameterError("Folds follow either the time or the groups. Leave one out.")
    data = training_data(inputs, terms, threads, rather_whole=True)
    if time is not None and isinstance(cv, Integral):
        return Resampling.of(data, TimeSplits.of(time, inputs, int(cv), threads))
    return Resampling.of(data, cv)


def compare_models(
    resampling: Resampling,
    models: Mapping[str, Candidate] | None = None,
    *,
    event: Label | None = None,
    costs: Costs | None = None,
    priors: Priors | None = None,
    screens: bool = True,
) -> "Comparison":
    """Rank models, given simplest first, by held-out log loss, or by cost if there are costs.

    With `priors`, probabilities are corrected to them and held-out rows are weighted to match.
    With `screens`, the result asks about columns that may give the outcome away.
    """
    data = resampling.data
    if models is None:
        terms = data.encoding.options
        names = usual_names(terms.formula, terms.missing)
        models = {name: candidate_named(name, terms) for name in names}
    if not models:
        raise ParameterError("There are no models to compare. Name at least one.")
    position, options, target = data.encoding.event(event), None, None
    if costs is not None or priors is not None:
        options = DecisionOptions(costs, priors)
        target = options.before_fitting(data, position).priors
    check_held_out_once(resampling)
    yardstick, *trials = run_trials(
        resampling, [(BASE_RATE, base_rate), *models.items()], position, options, target
    )
    failed = [trial for trial in trials if trial.failure]
    if all(trial.failure or trial.candidate is base_rate for trial in trials) and failed:
        raise DataError(f"No model could be fitted. {failed[0].failure}") from failed[0].error
    for trial in failed:
        warn(f"{trial.failure} It is left unranked.")
    if yardstick.error:
        raise yardstick.error
    criterion = "log_loss" if costs is None else "cost"
    ranked = sorted(
        (trial for trial in trials if not trial.failure),
        key=lambda trial: (trial.metrics[criterion], trial.metrics["log_loss"]),
    )
    held_out, best = HeldOut.of(ranked[0]), ranked[0].losses(criterion)
    base = BaseRate(
        yardstick.metrics[criterion],
        held_out.difference(yardstick.losses(criterion), best).tied,
        next((trial.name for trial in trials if trial.candidate is base_rate), None),
    )
    rows = [_row(trial, criterion, held_out, ranked[0], base.value) for trial in ranked]
    cautions = None
    if screens:
        own = (trial.candidate for trial in ranked if isinstance(trial.candidate, Spec))
        spec = next(own, SPECS["ridge"](data.encoding.options))
        cautions = [note.text for note in leak_notes_for(spec, data.encoding, position, data)]
    return Comparison(
        cautions=cautions,
        table=pl.DataFrame([*rows, *({"model": trial.name} for trial in failed)]).fill_nan(None),
        criterion=criterion,
        evaluations={trial.name: trial.evaluation for trial in ranked},
        notes=[note for trial in trials for note in trial.notes],
        n_groups=_count_groups(data),
        time=resampling.time,
        _order=list(models),
        _base=base,
    )


class BaseRate(NamedTuple):
    """How the class shares alone did."""

    value: float
    is_tied: bool  # With the best.
    name: str | None  # If it is among the models.


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`. It prints as text and as HTML, and `to_dict` suits JSON.

    Attributes
    ----------
    table : DataFrame
        A row for each model, the best first. `difference` is its criterion less the best's, with
        `std_error` and the 95% interval `low` to `high`; `tied` says that the interval holds 0.
        `loses_to_base_rate` says that the class shares alone did better.
    best : str
    simplest : str
        Of the models that tie with the best, the first in the order given. It ranks above all
        that do not tie.
    verdict : str
    evaluations : dict
        Each model's `Evaluation`, from its held-out probabilities.
    notes : list of str
        Failures, and the warnings given inside folds.
    cautions : list of str or None
        On columns that may give the outcome away. None if the columns were not screened.
    """

    table: pl.DataFrame
    criterion: str
    evaluations: Mapping[str, Evaluation]
    notes: Sequence[str]
    cautions: Sequence[str] | None
    n_groups: int | None
    time: str | None  # What put the folds in order, if anything did.
    _order: Sequence[str]
    _base: BaseRate

    @property
    def best(self) -> str:
        return str(self.table["model"][0])

    @property
    def simplest(self) -> str:
        # One that ranks below a model which is clearly worse ties only by being erratic.
        rows = takewhile(lambda row: row["tied"], self.table.to_dicts())
        tied = [row["model"] for row in rows if not row["loses_to_base_rate"]]
        return str(min(tied or [self.best], key=self._order.index))

    @property
    def event(self) -> Label:
        return self.evaluations[self.best].event

    @cached_property
    def verdict(self) -> str:
        require_polars("A comparison")
        best, *others = self.table.drop_nulls("difference").to_dicts()
        criterion, base = self.criterion.replace("_", " "), self._base
        lowest = f"`{self.best}` has the lowest {criterion} ({best[self.criterion]:.4g})"
        same = "which gives every row the same probabilities"
        if best["loses_to_base_rate"]:
            return f"{lowest}, but it loses to the base rate ({base.value:.4g}), {same}."
        if self.best == base.name and others:
            sentence = f"No model beats the base rate ({criterion} {base.value:.4g}), {same}."
        else:
            sentence = lowest + self._standing(others)
        if losers := [other["model"] for other in others if other["loses_to_base_rate"]]:
            verb = "loses" if len(losers) == 1 else "lose"
            sentence += f" {listed(losers, most=len(losers))} {verb} to the base rate."
        return sentence

    def _standing(self, others: Sequence[Mapping[str, Any]]) -> str:
        if tied := [other["model"] for other in others if other["tied"]]:
            rivals = listed(tied, most=len(tied))
            if self._base.is_tied and self._base.name is None:
                rivals += ", or from the base rate"
            return f", but the data cannot tell it apart from {rivals}."
        if self._base.is_tied and self._base.name is None:
            return f", but the data cannot tell it from the base rate ({self._base.value:.4g})."
        if not others:
            return ", as the only model that was fitted."
        second = others[0]
        return (
            f" and is clearly the best: the next, `{second['model']}`, is worse by "
            f"{second['difference']:.3g} (95% interval {second['low']:.3g} to "
            f"{second['high']:.3g})."
        )

    @property
    def choice(self) -> str:
        """Why `--model auto` did not take the best, if it did not."""
        if self.simplest == self.best:
            return ""
        return f"`{self.simplest}` is the simplest of the leading models that tie."

    def to_dict(self) -> dict[str, Any]:
        """The result as values that JSON can hold.

        Returns
        -------
        dict
        """
        evaluation = self.evaluations[self.best]
        content = {
            "best": self.best,
            "simplest": self.simplest,
            "verdict": self.verdict,
            "criterion": self.criterion,
            "event": self.event,
            "n_obs": evaluation.n_obs,
            "sampling_weights": evaluation.sample is not None,
            "folds": evaluation.folds,
            "groups": self.n_groups,
            "time": self.time,
            "base_rate": self._base.value,
            "table": self.table.to_dicts(),
            "notes": self.notes,
            "cautions": self.cautions,
        }
        return plain(content)

    @property
    def document(self) -> Document:
        names = [*self.table["model"], *self.evaluations[self.best].classes, self.time]
        return Document(list(self._nodes()), names)

    def _nodes(self) -> Iterator[Node]:
        evaluation = self.evaluations[self.best]
        groups = f" in {counted(self.n_groups, 'group')}" if self.n_groups else ""
        yield from self.cautions or ()
        yield f"{evaluation.basis}{groups}. {evaluation.event_sentence}"
        if self.time is not None:
            yield f"Each fold was fitted on earlier rows alone, by `{self.time}`."
        if evaluation.decision is not None:
            weighted = "" if evaluation.decision.priors is None else " Rows are weighted to match."
            yield evaluation.decision.describe(evaluation.classes) + weighted
        if evaluation.sample is not None:
            yield SAMPLING_NOTE
        title = f"Models by {self.criterion.replace('_', ' ')}"
        yield TitledTable(title, self.table.drop("std_error", "tied", "loses_to_base_rate"))
        yield f"{self.verdict} {self.choice}".strip()
        yield Notes(self.notes)


def _row(
    trial: Trial, criterion: str, held_out: HeldOut, best: Trial, base: float
) -> dict[str, Any]:
    shown = dict.fromkeys([criterion, "log_loss", "brier", "accuracy", "auc"])
    return {
        "model": trial.name,
        **{name: trial.metrics[name] for name in shown},
        **held_out.difference(trial.losses(criterion), best.losses(criterion))._asdict(),
        "loses_to_base_rate": trial.metrics[criterion] > base + NEGLIGIBLE,
    }


def _count_groups(data: Dataset) -> int | None:
    if not data.is_grouped:
        return None
    return len(np.unique(np.concatenate(list(data.rows.map(_groups)))))


def _groups(block: Block) -> Indices:
    assert block.group is not None
    return np.unique(block.group[block.weights() > 0])
