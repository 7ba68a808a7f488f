"""The frozen result of a logistic fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.design.fills.model import Fills
from oddsmith.glm.damping import Damping, filled
from oddsmith.glm.families import Family, Ordinal
from oddsmith.glm.optimum import Optimum
from oddsmith.glm.term_moments import TermMoments
from oddsmith.matrix.block import Block
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.models.model import Fit
from oddsmith.models.score_form import ScoreForm
from oddsmith.typedefs import Floats

if TYPE_CHECKING:
    from oddsmith.glm.settings import LogisticSettings

Criterion = Literal["likelihood", "penalty", "smooth", "limit", "shrunk", "firth", "online"]


class Iteration(NamedTuple):
    """An entry of the history. The first for each number of rows is the start there."""

    rows: int
    mean_loglik: float
    step: float
    coef: Floats | None  # As `LogisticFit.coef`; kept for small models only.


class Cause(NamedTuple):
    """What separates the classes. Every term of a category does if its base level is lone."""

    terms: tuple[int, ...]  # Without those that only such a base level makes infinite.
    bases: tuple[int, ...] = ()  # The first term of each such category.
    complete: bool = False


class Imputed(NamedTuple):
    """What is kept of the imputations, whose fits were averaged."""

    seed: int
    n_separated: int


class Smoothing(NamedTuple):
    """What was chosen for a formula's curves. The last two have an entry for each curve."""

    ridge: Floats  # On the intercept and each term: the curves', and the prior of separated terms.
    edf: tuple[float, ...]  # The effective degrees of freedom of its wiggles, in all predictors.
    ranks: tuple[int, ...]  # How many of them its test takes in.


@dataclass(frozen=True)
class LogisticFit:
    settings: "LogisticSettings"
    coef: Floats  # predictors × (1 + terms), the intercept first
    method: Criterion  # What was maximised.
    class_rates: Floats
    has_offset: bool
    loglik: float
    converged: bool
    n_iter: int
    aliased: tuple[int, ...] = ()  # Positions among the terms.
    separated: tuple[int, ...] = ()
    column_stats: ColumnStats | None = None  # What `partial_fit` needs to go on.
    history: Sequence[Iteration] = ()
    imputed: Imputed | None = None
    cause: Cause | None = None
    smoothing: Smoothing | None = None
    level_scale: float = 1.0  # What a shrunk fit multiplied the levels' prior deviation by.
    fills: Fills | None = None  # What gives a gap its expected value. Without it, it has the mean.
    damped_at: Floats | None = None  # The coefficients that gave the last round its offset.
    damped_by: Floats | None = None  # Those that gave it the scores' variance, if others.
    term_moments: TermMoments | None = None  # Of the training rows, unless `fills` has them.

    @cached_property
    def family(self) -> Family:
        return self.settings.family(len(self.class_rates))

    @property
    def warm_start(self) -> Floats:
        return self.coef

    @cached_property
    def _origin(self) -> Floats:
        return np.zeros(self.coef.shape[1] - 1)

    @property
    def score_form(self) -> ScoreForm:
        if self.family.with_odds().couples_rows:
            raise self.family.refusal()
        return ScoreForm(self.coef, self._origin)

    def rescaled(self, shifts: Floats, slope: float) -> Self:
        coef = slope * self.coef
        if self.family.shares_slopes:
            shifts = np.r_[shifts[:-1] - shifts[-1], shifts[-1]]
        elif len(coef) > 1 and not coef[0].any():  # The first class stays the reference.
            shifts = shifts - shifts[0]
        coef[:, 0] += shifts
        settings = replace(self.settings, fit_intercept=True)
        return replace(self, coef=coef, settings=settings, history=())

    def mismatch(self, data: Dataset) -> str | None:
        if self.method == "online":
            return "`partial_fit` saw its rows in batches"
        return Optimum(self, self.as_fitted(data)).mismatch()

    @cached_property
    def damping(self) -> Damping | None:
        return None if self.fills is None else Damping(self.fills, self.family, self.coef)

    def as_fitted(self, data: Dataset) -> Dataset:
        """The training rows, filled and damped as the last step of the fit saw them."""
        if self.damping is None or self.damped_at is None:
            return data
        damping = replace(self.damping, coef=self.damped_at, source=self.damped_by)
        return damping.applied(filled(data, self.fills))

    def scores(self, block: Block) -> Floats:
        return self.family.log_posteriors(self.predictors(block))

    def predictors(self, block: Block) -> Floats:
        """The family's own scores of new rows."""
        if block.missing is not None and self.damping is not None:
            return self.damping.scores(block)
        return block.scores(self.coef, self._origin)


def ordinal_family(fit: Fit) -> Ordinal | None:
    return fit.family if isinstance(fit, LogisticFit) and isinstance(fit.family, Ordinal) else None
