"""The sums behind an evaluation. They add over blocks, and over the folds of a cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from oddsmith.design.labels import check_pairs
from oddsmith.matrix.block import Block
from oddsmith.matrix.rows import MemoryRows, Rows
from oddsmith.metrics.ranks import RankTally
from oddsmith.models import posterior
from oddsmith.models.decision import Decision, most_probable
from oddsmith.models.model import Fit, Model, Scorer, finite_scores
from oddsmith.typedefs import Floats, Indices

MOST_EXACT_CELLS = 4_000_000  # Streamed rows × ranked classes whose probabilities are all kept.
_EVENT_DIGITS, _OTHER_DIGITS = 12, 7
_SMALLEST_GIVEN = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Forecast:
    """Rows × classes probabilities, and each row's −log probability of its true class."""

    probabilities: Floats
    losses: Floats


Forecaster: TypeAlias = Callable[[Block], Forecast]


def fit_forecast(fit: Scorer, block: Block) -> Forecast:
    scores = finite_scores(fit, block)
    probabilities = posterior.probabilities(scores)
    own = _own(probabilities, block.codes)
    losses = -np.log(np.maximum(own, 1e-300))
    if (far := np.flatnonzero(own < 1e-300)).size:
        losses[far] = -_own(posterior.log_probabilities(scores[:, far]), block.codes[far])
    return Forecast(probabilities, losses)


def given_forecast(block: Block, *, floored: bool = True) -> Forecast:
    """For a block whose columns are another classifier's probabilities, which may be exactly 0.

    They are floored as scikit-learn floors them, or else only where they are 0.
    """
    probabilities = block.x.array()
    own = _own(probabilities, block.codes)
    least = np.where(floored | (own == 0), _SMALLEST_GIVEN, 0)
    return Forecast(probabilities, -np.log(np.maximum(own, least)))


@dataclass(frozen=True)
class Totals:
    log_loss: float
    squared_error: float  # Over all classes.
    confusion: Floats  # actual classes × actions
    tallies: dict[int, RankTally]  # By class: the event alone of two classes, or else all.
    amounts: Floats | float = 0.0  # For each cost column, a confusion table of its sums.

    def __add__(self, other: Self) -> "Totals":
        return Totals(
            self.log_loss + other.log_loss,
            self.squared_error + other.squared_error,
            self.confusion + other.confusion,
            {position: tally + other.tallies[position] for position, tally in self.tallies.items()},
            self.amounts + other.amounts,
        )

    def costs(self, decision: Decision) -> Floats:
        """What the actions cost in all, for each actual class."""
        return np.asarray(self.cost_table(decision).sum(axis=1))

    def cost_table(self, decision: Decision) -> Floats:
        """The same as actual classes × actions."""
        table: Floats = self.confusion * decision.costs.T
        if decision.cells is not None:
            table += (self.amounts * decision.cells.mT).sum(axis=0)
        return table

    def blanket_costs(self, decision: Decision) -> Floats:
        """What each action would cost in all, were it taken in every row."""
        costs: Floats = decision.costs @ self.confusion.sum(axis=1)
        if decision.cells is not None:
            costs += np.einsum("cak,ckb->a", decision.cells, self.amounts)
        return costs

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def brier(self) -> float:
        halved = 2 if len(self.confusion) == 2 else 1  # Two classes have the same error twice.
        return float(self.squared_error / halved / self.confusion.sum())


@dataclass(frozen=True)
class Scored:
    """Labelled rows, how to get their probabilities, and the rule that acts on those."""

    rows: Rows
    forecaster: Forecaster
    decision: Decision | None = None

    @classmethod
    def of(cls, model: Model[Fit], rows: Rows) -> Self:
        return cls(rows, partial(fit_forecast, model.scorer), model.decision)

    def totals(
        self, n_classes: int, event: int, *, sampling: bool = False, scale: Floats | None = None
    ) -> Totals:
        ranked = self.digits(n_classes, event)
        return self.rows.sum(
            partial(_block_totals, self.forecaster, self.decision, ranked, sampling, scale)
        )

    def digits(self, n_classes: int, event: int) -> dict[int, int | None]:
        """As `ranked_classes`, with fewer digits where the rows are too many to keep."""
        ranked = ranked_classes(n_classes, event)
        streamed = not isinstance(self.rows, MemoryRows)
        if streamed and self.rows.n_rows * len(ranked) > MOST_EXACT_CELLS:
            ranked = {k: _EVENT_DIGITS if k == event else _OTHER_DIGITS for k in ranked}
        return ranked


def ranked_classes(n_classes: int, event: int) -> dict[int, int | None]:
    """The classes to rank rows by, each with the digits to keep, which is all of them."""
    return dict.fromkeys([event] if n_classes == 2 else range(n_classes))


def _block_totals(
    forecaster: Forecaster,
    decision: Decision | None,
    ranked: dict[int, int | None],
    sampling: bool,
    scale: Floats | None,
    block: Block,
) -> Totals:
    return judge(block, forecaster(block), decision, ranked, sampling, scale)[0]


def judge(
    block: Block,
    forecast: Forecast,
    decision: Decision | None,
    ranked: dict[int, int | None],
    sampling: bool = False,
    scale: Floats | None = None,
) -> tuple[Totals, Indices]:
    """A block's totals, and each row's action. `scale` is a factor on each class's weight."""
    probabilities, y, weight = forecast.probabilities, block.codes, block.weights()
    squares = weight**2 if sampling else None
    if scale is not None:
        squares, weight = (
            (weight if squares is None else squares) * scale[y] ** 2,
            weight * scale[y],
        )
    given = None if block.weight is None and scale is None else weight
    check_pairs(n_classes := probabilities.shape[1], "confusion matrix")
    n_actions = n_classes if decision is None else len(decision.costs)
    amounts = block.amounts if decision and decision.columns else None
    actions = decision.actions(probabilities, amounts) if decision else most_probable(probabilities)
    cells = y.astype(np.intp) * n_actions + actions

    def summed(values: Floats) -> Floats:
        sums = np.bincount(cells, values, n_classes * n_actions)
        return sums.reshape(n_classes, n_actions).astype(np.float64)

    errors = probabilities.copy()
    errors.ravel()[_own_cells(probabilities, y)] -= 1
    totals = Totals(
        float(weight @ forecast.losses),
        float((weight @ np.square(errors, out=errors)).sum()),
        summed(weight),
        {k: RankTally.of(probabilities[:, k], y == k, given, ranked[k], squares) for k in ranked},
        0.0 if amounts is None else np.array([summed(weight * own) for own in amounts]),
    )
    return totals, actions


def _own(by_class: Floats, y: Indices) -> Floats:
    """Each row's entry for its true class."""
    return by_class.take(_own_cells(by_class, y))


def _own_cells(by_class: Floats, y: Indices) -> Indices:
    return np.arange(0, by_class.size, by_class.shape[1]) + y
