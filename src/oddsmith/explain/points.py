"""Points: contributions on a scorecard's scale, each rounded so that a printed card adds up.

Siddiqi (2006), Credit Risk Scorecards, chapter 6.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from oddsmith.checks import check_count, check_positive
from oddsmith.errors import ParameterError
from oddsmith.explain.contributions import Explainer
from oddsmith.matrix.block import Block
from oddsmith.matrix.design_matrix import slices
from oddsmith.typedefs import Floats

_MOST_DECIMALS, _LARGEST = 6, 1e9


@dataclass(frozen=True)
class PointScale:
    """A tick is the unit of the last decimal."""

    explainer: Explainer
    points: float
    odds: float
    pdo: float
    decimals: int

    def __post_init__(self) -> None:
        check_positive("odds", self.odds)
        check_positive("pdo", self.pdo)
        check_count("decimals", self.decimals, 0)
        for name, most in (("points", _LARGEST), ("pdo", _LARGEST), ("decimals", _MOST_DECIMALS)):
            value = getattr(self, name)
            if isinstance(value, bool) or not (
                isinstance(value, Real) and abs(float(value)) <= most
            ):
                raise ParameterError(f"{name} must be a number up to {most:,.0f}, not {value!r}.")
        if (count := len(self.explainer.model.classes)) > 2:
            raise ParameterError(
                f"A scorecard gives points for the odds of one event, and the model has {count} "
                "classes. Fit it on two, or use `contributions`."
            )

    @property
    def ticks(self) -> int:
        """In one point."""
        return int(10**self.decimals)

    @property
    def slope(self) -> float:
        """The ticks that a unit of the event's log-odds adds."""
        return -self.pdo / math.log(2) * self.ticks

    @cached_property
    def base(self) -> float:
        """The average training row's ticks."""
        explainer, event = self.explainer, self.explainer.model.event
        upper = 1 if explainer.ordinal is None else int(explainer.ordinal.order[1])
        log_odds = explainer.sum.constants[-1] * (1 if event == upper else -1)
        log_odds += explainer.shift[event] - explainer.shift[1 - event]
        exact = self.points * self.ticks + self.slope * (log_odds + math.log(self.odds))
        return float(math.floor(exact + 0.5))

    def rounded(self, contributions: Floats) -> Floats:
        """In ticks."""
        return np.floor(contributions * self.slope + 0.5) + 0.0

    def write(self, block: Block, out: Floats) -> None:
        """Fill rows × 1 with the scores."""
        for run in slices(block.n_rows, len(self.explainer.names), shortest=1):
            found = self.explainer.split(block.cut(run.start, run.stop))
            total = self.base + self.rounded(found.parts).sum(axis=0)
            total += 0 if found.offset is None else self.rounded(found.offset)
            out[run, 0] = total / self.ticks
