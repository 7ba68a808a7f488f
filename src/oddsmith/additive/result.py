"""The frozen result of an additive fit: an intercept, plus one table for each column and pair."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from oddsmith.additive.axes import Axis, Reader
from oddsmith.additive.grid import Grid
from oddsmith.design.dataset import Dataset
from oddsmith.errors import ExportError
from oddsmith.kernels import logit
from oddsmith.kernels.compiled import optional
from oddsmith.matrix.block import Block
from oddsmith.models.score_form import ScoreForm
from oddsmith.typedefs import Floats, Indices

if TYPE_CHECKING:
    from oddsmith.additive.settings import AdditiveSettings

_SAME_LOGLIK = 1e-7  # Relative.


@dataclass(frozen=True, eq=False)
class Effect:
    """What a column, or a pair, adds to the scores: to the log-odds of the second of two classes,
    or to the score of each of more.

    A column's effect averages 0 over the training rows. A pair's averages 0 along each axis. A
    slot that no training row had holds 0, which is the average.
    """

    axes: tuple[Axis, ...]
    values: Floats  # Scores × the slots of each axis.
    errors: Floats  # Their posterior standard deviations.
    rows: Floats  # The training weight in each slot. A row between knots is shared between them.
    edf: float  # Effective degrees of freedom.
    importance: float  # Its standard deviation over the training rows.

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(axis.column for axis in self.axes)

    @property
    def mean(self) -> Floats:
        """For each score, over the training rows."""
        shares = self.rows.ravel() / float(self.rows.sum())
        return self.values.reshape(len(self.values), -1) @ shares


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    settings: "AdditiveSettings"
    intercept: Floats  # One for each score.
    effects: tuple[Effect, ...]  # One for each raw column, in order; then the pairs.
    places: Indices  # Where each raw column begins in the design.
    class_rates: Floats
    has_offset: bool
    loglik: float
    converged: bool
    n_iter: int

    @property
    def pairs(self) -> tuple[Effect, ...]:
        return self.effects[len(self.places) :]

    @property
    def unconverged(self) -> str:
        return (
            f"The fit stopped short of its optimum, after {self.n_iter} steps. Columns that nearly "
            "repeat each other slow it down, so leave some out."
        )

    @cached_property
    def reader(self) -> Reader:
        return Reader([effect.axes[0] for effect in self.effects[: len(self.places)]], self.places)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.reader.axes, [(pair.axes[0], pair.axes[1]) for pair in self.pairs])

    @cached_property
    def _values(self) -> Floats:
        tables = (effect.values.reshape(len(self.intercept), -1) for effect in self.effects)
        padding = np.zeros((len(self.intercept), self.grid.padding))
        return np.ascontiguousarray(np.hstack([self.intercept[:, None], *tables, padding]))

    def scores(self, block: Block) -> Floats:
        scores = self.grid.scores(self.reader.positions(block), self._values)
        if block.offset is not None:
            scores += block.offset
        return scores

    @property
    def warm_start(self) -> None:
        """There is none, as other rows have other knots."""

    @property
    def score_form(self) -> ScoreForm:
        raise ExportError("An additive model is a sum of tables, and has no linear form.")

    def rescaled(self, shifts: Floats, slope: float) -> Self:
        """The effects lose their errors."""
        effects = tuple(
            replace(
                e, values=slope * e.values, errors=0 * e.errors, importance=slope * e.importance
            )
            for e in self.effects
        )
        return replace(self, intercept=slope * self.intercept + shifts, effects=effects)

    def mismatch(self, data: Dataset) -> str | None:
        loglik = data.rows.sum(partial(_loglik, self))
        if abs(loglik - self.loglik) <= _SAME_LOGLIK * (abs(self.loglik) + data.counts.mean_weight):
            return None
        return f"their log-likelihood is {loglik:,.9g}, not {self.loglik:,.9g}"


def _loglik(fit: AdditiveFit, block: Block) -> float:
    scores, labels = fit.scores(block), (block.codes, optional(block.weight))
    if len(scores) == 1:
        return logit.binary_link(scores[0], *labels)
    return logit.softmax_link(scores, *labels)
