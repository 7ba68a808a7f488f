"""A fitted model: an encoding, a fit and perhaps a decision. Both front ends score through it."""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from oddsmith.design.arrays import refuse_values
from oddsmith.design.dataset import Dataset, Encoding, Weighted
from oddsmith.errors import DataError
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.outputs import fill_rows
from oddsmith.matrix.rows import Rows
from oddsmith.models import posterior
from oddsmith.models.decision import Decision, DecisionOptions, most_probable, shifted
from oddsmith.models.profile import Profile
from oddsmith.models.score_form import ScoreForm
from oddsmith.models.spec import Method, Spec, Tuned, Tuning
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Indices, Label, Labels, Matrix


class Recalibration(NamedTuple):
    """What was done to a fit afterwards, on other rows."""

    slope: float  # The factor on its scores.
    rows: int


class Scorer(Protocol):
    @property
    def class_rates(self) -> Floats:
        """The class rates that the posteriors carry: priors, weights and class weights included."""

    @property
    def has_offset(self) -> bool: ...

    def scores(self, block: Block) -> Floats:
        """A new array: 1 × rows log-odds of the second class, or classes × rows log posteriors,
        each row's up to a constant."""


class Fit(Scorer, Protocol):
    """What a `Method` makes of some rows."""

    @property
    def settings(self) -> "Method[Fit]": ...

    @property
    def warm_start(self) -> Floats | None:
        """Where a fit of the same terms to like rows may begin."""

    def mismatch(self, data: Dataset, /) -> str | None:
        """What shows that these are not its training rows, in any order; None if nothing does."""

    def rescaled(self, shifts: Floats, slope: float, /) -> Self:
        """The fit whose scores are shifts + slope × these. Two classes have one shift, and an
        ordinal model one for each cut."""

    @property
    def score_form(self) -> ScoreForm:
        """`scores` as a formula, without any offset, for an export to write out."""


F = TypeVar("F", bound=Fit, covariant=True)


@dataclass(frozen=True)
class CorrectedFit:
    """A fit whose posteriors are moved to other class rates."""

    source: Scorer
    class_rates: Floats
    shift: Floats

    @property
    def has_offset(self) -> bool:
        return self.source.has_offset

    def scores(self, block: Block) -> Floats:
        return shifted(self.source.scores(block), self.shift)


@dataclass(frozen=True)
class Model(Weighted, Generic[F]):
    encoding: Encoding
    counts: ClassCounts
    event: int  # The position of the class that summaries and thresholds speak of.
    fit: F
    decision: Decision | None = None
    tuning: Tuning | None = None
    tuned: Tuned | None = None  # The record of the search, which a model file leaves out.
    profile: Profile | None = None  # Folds have none, and nor have files of format 1.
    recalibration: Recalibration | None = field(default=None, kw_only=True)

    @property
    def spec(self) -> Spec[Fit]:
        """What would fit this model again."""
        decision = self.decision
        options = None if decision is None else DecisionOptions.of(decision, self.classes)
        return Spec(
            self.encoding.options, self.fit.settings, self.tuning, self.event_label, options
        )

    @property
    def classes(self) -> Labels:
        return self.encoding.classes

    @property
    def event_label(self) -> Label:
        labels: list[Label] = self.classes.tolist()
        return labels[self.event]

    @property
    def scorer(self) -> Scorer:
        """The fit, corrected to the decision's priors if it has any."""
        if self.decision is None or self.decision.priors is None or self.decision.shift is None:
            return self.fit
        return CorrectedFit(self.fit, self.decision.priors, self.decision.shift)

    def decide(self, options: DecisionOptions) -> "Model[F]":
        """The same fit with this decision, in place of any that it had."""
        rates, shares = self.fit.class_rates, self.counts.shares
        return replace(self, decision=options.decision(self.classes, self.event, rates, shares))

    def rows(self, inputs: Inputs, threads: int = 1) -> Rows:
        """The rows to score."""
        return self.encoding.rows(self._with_offset(inputs), threads)

    def labelled(self, inputs: Inputs, threads: int = 1, *, as_fitted: bool = False) -> Dataset:
        """The rows to judge the model on. The target's name is remembered from `fit`."""
        if inputs.y is None:
            inputs = replace(inputs, y=self.encoding.roles.target)
        inputs = self.with_costs(self._with_offset(inputs))
        return self.encoding.labelled(inputs, threads, as_fitted=as_fitted)

    def with_costs(self, inputs: Inputs) -> Inputs:
        """For rows that are to be decided on: any columns that hold the decision's costs."""
        columns = self.decision.columns if self.decision else ()
        return replace(inputs, amounts=columns) if columns else inputs

    def start_for(self, data: Dataset) -> Floats | None:
        """The fit's `warm_start`, if these rows have its terms."""
        own, other = self.encoding.schema, data.encoding.schema
        if own.takes_arrays and other.takes_arrays:  # Their names may be millions.
            return self.fit.warm_start if own.width == other.width else None
        return self.fit.warm_start if own is other or own.names == other.names else None

    def is_fitted_on(self, data: Dataset) -> bool:
        return not (self.count_mismatch(data) or self.fit.mismatch(data))

    def count_mismatch(self, data: Dataset) -> str | None:
        """As `Fit.mismatch`, from the classes' weights alone."""
        given, known = data.counts.weights, self.counts.weights
        if not (unlike := np.abs(given - known) > 1e-9 * known).any():
            return None
        at = int(unlike.argmax())
        return (
            f"the class `{self.classes[at]}` counts {given[at]:,.10g} here, and "
            f"{known[at]:,.10g} at the fit"
        )

    def probabilities(self, rows: Rows) -> Floats:
        """Rows × classes posteriors, corrected to the decision's priors."""
        return fill_rows(rows, len(self.classes), partial(_write_probabilities, self.scorer))

    def few_probabilities(self, X: Matrix) -> Floats:
        """The same for a small array, which needs no blocks, threads or offset."""
        block = Block(self.encoding.schema.encode_array(X))
        out = np.empty((len(X), len(self.encoding.classes)))
        _write_probabilities(self.scorer, block, out)
        return out

    def log_probabilities(self, rows: Rows) -> Floats:
        return fill_rows(rows, len(self.classes), partial(_write_log_probabilities, self.scorer))

    def predictions(self, rows: Rows) -> Labels:
        """The label of each row's action. The probabilities are never all held."""
        write = partial(_write_predictions, self)
        return fill_rows(rows, 1, write, self.action_labels.dtype, len(self.classes)).reshape(-1)

    def actions(self, probabilities: Floats, amounts: Floats | None = None) -> Indices:
        """The position in `action_labels` of the action for each row of `probabilities`."""
        decision = self.decision
        return (
            decision.actions(probabilities, amounts) if decision else most_probable(probabilities)
        )

    @property
    def action_labels(self) -> Labels:
        return self.decision.labels(self.classes) if self.decision else self.classes

    def decision_scores(self, rows: Rows) -> Floats:
        """Each row's log-odds of the second class or, with more classes, rows × classes scores."""
        n_predictors = len(self.classes) if len(self.classes) > 2 else 1
        scores = fill_rows(rows, n_predictors, partial(_write_scores, self.fit))
        return scores if n_predictors > 1 else scores.reshape(-1)

    def _with_offset(self, inputs: Inputs) -> Inputs:
        if self.fit.has_offset == (inputs.offset is not None):
            return inputs
        if inputs.offset is not None:
            raise DataError("The model was fitted without an offset. Leave `offset` out.")
        if self.encoding.roles.offset is None:
            raise DataError(
                "The model was fitted with an offset, so it needs one here: pass offset=."
            )
        return replace(inputs, offset=self.encoding.roles.offset)


def refuse_other_rows(mismatch: str | None) -> None:
    if mismatch is not None:
        raise DataError(
            f"These are not the rows that the model was fitted on: {mismatch}. Pass the "
            "training data again, with the same weights and offset. To judge the model on "
            f"other rows, use {option('`evaluate`', '`oddsmith evaluate`')}."
        )


def amounts_of(rows: Rows) -> Floats | None:
    """Cost columns × rows, if the rows were read `with_costs`."""
    found = list(rows.map(attrgetter("amounts")))
    return None if found[0] is None else np.hstack(found)


def finite_scores(fit: Scorer, block: Block) -> Floats:
    """The block's scores, refusing rows that hold NaN or infinity."""
    with np.errstate(invalid="ignore", over="ignore"):
        scores = fit.scores(block)
    if not np.isfinite(scores.max(axis=0)).all():
        refuse_values(block)
    return scores


def _write_predictions(model: Model[Fit], block: Block, out: Labels) -> None:
    probabilities = np.empty((block.n_rows, len(model.classes)))
    _write_probabilities(model.scorer, block, probabilities)
    actions = model.actions(probabilities, block.amounts)
    model.action_labels.take(actions, out=out[:, 0], mode="clip")


def _write_scores(fit: Scorer, block: Block, out: Floats) -> None:
    scores = finite_scores(fit, block)
    out[:] = (scores[1:] - scores[:1] if len(scores) == 2 else scores).T


@np.errstate(invalid="ignore", over="ignore")
def _write_probabilities(fit: Scorer, block: Block, out: Floats) -> None:
    if not posterior.write_probabilities(fit.scores(block), out):
        refuse_values(block)


def _write_log_probabilities(fit: Scorer, block: Block, out: Floats) -> None:
    out[:] = posterior.log_probabilities(finite_scores(fit, block))


def prior_shift(model: Model[Fit], n_scores: int) -> Floats:
    """What a decision's priors add to each class's score, or to the one log-odds."""
    if model.decision is None or (shift := model.decision.shift) is None:
        return np.zeros(n_scores)
    return np.diff(shift) if n_scores == 1 else shift
