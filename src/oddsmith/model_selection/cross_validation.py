"""Cross-validation: each model is fitted on one side of a split, and judged on the other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import TypeAlias

import numpy as np

from oddsmith.design.dataset import training_data
from oddsmith.design.weights import sample_counts
from oddsmith.errors import DataError, OddsmithWarning, listed
from oddsmith.io.inputs import Inputs, is_table
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import ChangedRows, MemoryRows, whole_block
from oddsmith.metrics.evaluation import Evaluation, needs_weighting
from oddsmith.metrics.totals import Forecaster, Scored, Totals, judge, ranked_classes
from oddsmith.models.decision import Decision, DecisionOptions
from oddsmith.models.fitting import fit
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run, Spec
from oddsmith.notices import collecting, showing_progress
from oddsmith.resampling.fold_warnings import first_of_each_kind
from oddsmith.resampling.loop import Fold, Resampling
from oddsmith.resampling.splits import ListedSplit
from oddsmith.typedefs import Floats

_BINS = 4096  # Beyond memory, losses are added by position or group, in so many bins.

# A specification, or what fits another library's classifier for an event and a rule.
Candidate: TypeAlias = Spec[Fit] | Callable[[Fold, int, DecisionOptions | None], Scored]


def cross_validate(model: Model[Fit], inputs: Inputs, cv: int = 5, threads: int = 1) -> Evaluation:
    """How this model's specification does on rows that each fit has not seen.

    Columns that were named at `fit` keep their roles. Warnings are not given again.
    """
    inputs, spec = model.encoding.roles.added_to(inputs), model.spec
    inputs = model.with_costs(model.encoding.with_trials(inputs))
    terms = replace(spec.terms, weight_kind=model.encoding.weight_kind_for(inputs))
    if is_table(inputs.X):  # Other columns, such as the target, must not become features.
        terms = replace(terms, features=tuple(model.encoding.schema.column_names), exclude=())
    with collecting():
        data = training_data(inputs, terms, threads)
    event = data.encoding.event(spec.event)
    spec = replace(spec, terms=terms, tuning=spec.tuning and spec.tuning.for_other_rows())
    priors, sample = (
        model.decision.priors if model.decision else None,
        sample_counts(data.rows, data.counts, terms.weight_kind),
    )
    if priors is not None and not (
        len(priors) == len(data.counts.rows) and needs_weighting(data.counts, sample, priors)
    ):
        priors = None
    (trial,) = run_trials(Resampling.of(data, cv), [("model", spec)], event, spec.decision, priors)
    if trial.error:
        raise trial.error
    return trial.evaluation


@dataclass(frozen=True)
class Judging:
    """How all candidates are judged."""

    resampling: Resampling
    event: int
    options: DecisionOptions | None
    scale: Floats | None  # A factor on each class's test weight.
    sample: ClassCounts | None  # The counts of the test rows, under sampling weights.
    is_paired: bool  # Whether losses are kept, to take their differences.
    unweighted: ClassCounts | None  # The counts of the test rows, under a `scale`.


@dataclass
class Trial:
    """One candidate's record over the folds."""

    name: str
    candidate: Candidate
    judging: Judging
    decision: Decision | None = None
    error: Exception | None = None
    failure: str = ""
    _last: Model[Fit] | None = None
    _blocks: list[tuple[Totals, dict[str, Floats]]] = field(default_factory=list)
    _binned: Floats = field(default_factory=lambda: np.zeros((3, _BINS)))  # As `_binned_losses`.
    _notices: list[list[OddsmithWarning]] = field(default_factory=list)

    def run(self, fold: Fold) -> None:
        if self.failure:
            return
        try:
            with collecting() as notices, showing_progress(None):
                scored = self._scored(fold)
                self._blocks += self._judged(scored)
        except Exception as error:  # Other libraries' classifiers may raise anything.
            self.error, cause = error, str(error).strip().rstrip(".") or type(error).__name__
            self.failure = f"`{self.name}` failed in fold {fold.index + 1}: {cause}."
            return
        self.decision = scored.decision
        self._notices.append(notices)

    @cached_property
    def evaluation(self) -> Evaluation:
        judging, totals = self.judging, reduce(add, (totals for totals, _ in self._blocks))
        classes, folds = judging.resampling.data.encoding.classes, len(judging.resampling.splits)
        return Evaluation(
            classes,
            judging.event,
            self.decision,
            totals,
            folds,
            sample=judging.sample,
            unweighted=judging.unweighted,
        )

    @cached_property
    def metrics(self) -> dict[str, float]:
        return self.evaluation.headline | self.evaluation.decision_metrics

    @property
    def notes(self) -> Iterator[str]:
        """The failure, or the first warning of each kind."""
        if self.failure:
            yield self.failure
            return
        for notice, count in first_of_each_kind(self._notices):
            yield f"`{self.name}`, in {count} of {len(self._notices)} folds: {notice}"

    def losses(self, criterion: str) -> Floats:
        """Each test row's log loss or cost, fold after fold. Beyond memory, each bin's mean."""
        if isinstance(self.judging.resampling.data.rows, MemoryRows):
            return np.concatenate([losses[criterion] for _, losses in self._blocks])
        totals: Floats = self._binned[1 if criterion == "log_loss" else 2, self._binned[0] > 0]
        return totals / self.bin_weights

    @property
    def bin_weights(self) -> Floats:
        weights: Floats = self._binned[0, self._binned[0] > 0]
        return weights

    def _scored(self, fold: Fold) -> Scored:
        spec, event, options = self.candidate, self.judging.event, self.judging.options
        if not isinstance(spec, Spec):
            return spec(fold, event, options)
        data, test = fold.relearnt(spec.terms) if spec.tuning else fold.encoded(spec.terms)
        start = None if self._last is None else self._last.start_for(data)
        self._last = fit(replace(spec, decision=None), data, Run(start=start, in_fold=True))
        model = replace(self._last, event=event)
        return Scored.of(model if options is None else model.decide(options), test)

    def _judged(self, scored: Scored) -> Iterator[tuple[Totals, dict[str, Floats]]]:
        if isinstance(scored.rows, MemoryRows):
            return scored.rows.map(partial(self._judge, scored))
        judging = self.judging
        n_classes, sampling = len(judging.resampling.data.counts.rows), judging.sample is not None
        rows, scale = scored.rows, judging.scale
        if judging.is_paired:
            rows = rows if scale is None else ChangedRows(rows, partial(_scaled, scale))
            self._binned += rows.sum(partial(_binned_losses, scored.forecaster, scored.decision))
        return iter([(scored.totals(n_classes, judging.event, sampling=sampling, scale=scale), {})])

    def _judge(self, scored: Scored, block: Block) -> tuple[Totals, dict[str, Floats]]:
        scale, sampling = self.judging.scale, self.judging.sample is not None
        forecast = scored.forecaster(block)
        ranked = ranked_classes(forecast.probabilities.shape[1], self.judging.event)
        totals, actions = judge(block, forecast, scored.decision, ranked, sampling, scale)
        losses = {"log_loss": forecast.losses}
        if scored.decision is not None:
            losses["cost"] = scored.decision.incurred(actions, block.codes, block.amounts)
        return totals, losses


def _scaled(scale: Floats, block: Block) -> Block:
    return replace(block, weight=block.weights() * scale[block.codes])


def _binned_losses(forecaster: Forecaster, decision: Decision | None, block: Block) -> Floats:
    """Each bin's weight, log loss and cost."""
    forecast, weight, costs = forecaster(block), block.weights(), np.zeros(block.n_rows)
    if decision is not None:
        actions = decision.actions(forecast.probabilities, block.amounts)
        costs = decision.incurred(actions, block.codes, block.amounts)
    bins = (block.start + np.arange(block.n_rows) if block.group is None else block.group) % _BINS
    return np.array([np.bincount(bins, weight * v, _BINS) for v in (1.0, forecast.losses, costs)])


def run_trials(
    resampling: Resampling,
    candidates: Sequence[tuple[str, Candidate]],
    event: int,
    options: DecisionOptions | None,
    priors: Floats | None = None,
) -> list[Trial]:
    """Run every candidate on every fold. One that fails is not tried again.

    The test rows are weighted to any `priors`.
    """
    data = resampling.data
    _check_classes(resampling)
    sample = sample_counts(data.rows, data.counts, data.encoding.options.weight_kind)
    scale = None if priors is None else _scale_to(priors, resampling)
    sample = sample and _test_counts(resampling)
    unweighted = None if scale is None else _test_counts(resampling)
    judging = Judging(resampling, event, options, scale, sample, len(candidates) > 1, unweighted)
    trials = [Trial(name, candidate, judging) for name, candidate in candidates]

    def run_all(fold: Fold) -> None:
        for trial in trials:
            trial.run(fold)

    resampling.run(run_all)
    return trials


def _test_counts(resampling: Resampling) -> ClassCounts:
    """Time splits and a hold-out test only some of the rows."""
    data = resampling.data
    if not isinstance(data.rows, MemoryRows):
        tests = (split.sides(data.rows, 1)[1] for split in resampling.splits)
        return reduce(add, (ClassCounts.over(rows, len(data.counts.rows)) for rows in tests))
    tested = replace(whole_block(data.rows), weight=resampling.test_weights)
    return ClassCounts.of(tested, len(data.counts.rows))


def _scale_to(priors: Floats, resampling: Resampling) -> Floats:
    shares = _test_counts(resampling).shares
    if not shares.all():
        absent = listed(resampling.data.encoding.classes[shares == 0])
        raise DataError(
            f"No held-out row is {absent}, so the rows cannot be weighted to the priors. "
            "Hold out more rows, or leave out priors."
        )
    return priors / shares


def _check_classes(resampling: Resampling) -> None:
    classes = resampling.data.encoding.classes
    for split in (each for each in resampling.splits if isinstance(each, ListedSplit)):
        whole = whole_block(resampling.data.rows)
        seen = np.bincount(whole.codes, split.training_weights(whole), len(classes)) > 0
        if not seen.all():
            unit = "row" if whole.group is None else "group"
            raise DataError(
                f"Too few {unit}s are {listed(classes[~seen])} to cross-validate: one fold would "
                f"train on none. Each class needs at least two {unit}s. Merge or remove it."
            )
