"""`Spec`: all that is needed to fit a model, or to fit it again on other rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import GapRule, TermSettings
from oddsmith.errors import ParameterError
from oddsmith.models.decision import DecisionOptions
from oddsmith.notices import option
from oddsmith.typedefs import Floats, Label

if TYPE_CHECKING:
    from oddsmith.models.model import Fit, Model

F = TypeVar("F", bound="Fit", covariant=True)


class Run(NamedTuple):
    """What a fit may use besides its specification and its rows."""

    threads: int = 1
    start: Floats | None = None  # An earlier fit's `warm_start`.
    generator: np.random.Generator | None = None  # For the stochastic solver.
    in_fold: bool = False  # Only held-out rows will be scored, and `start` may have seen them.
    event: int | None = None  # The event's position, if the `Spec` names one.


class Method(Protocol[F]):
    """A kind of model with its settings: `LogisticSettings`, for one."""

    @property
    def gap_rule(self) -> GapRule:
        """What missing="auto" means to it."""

    @property
    def is_conditional(self) -> bool:
        """Whether a row has a probability only within its matched set."""

    def fit(self, data: Dataset, run: Run, /) -> F: ...

    def partial_fit(self, batch: Dataset, earlier: "Model[Fit] | None", run: Run, /) -> F: ...


class Tuned(Protocol):
    """The result of a search."""

    @property
    def method(self) -> "Method[Fit]":
        """The settings that it chose."""

    @property
    def start(self) -> Floats | None: ...

    def describe(self) -> str: ...


class Tuning(Protocol):
    """A way to choose some of a method's settings from the rows that it is to be fitted on."""

    def tune(self, method: "Method[Fit]", data: Dataset, event: int) -> Tuned: ...

    def for_other_rows(self) -> "Tuning":
        """The same search, without splits that were made for particular rows or groups."""


@dataclass(frozen=True)
class Spec(Generic[F]):
    terms: TermSettings
    method: Method[F]
    tuning: Tuning | None = None
    event: Label | None = None  # By default, the second class.
    decision: DecisionOptions | None = None

    def __post_init__(self) -> None:
        if self.terms.gap_rule != self.method.gap_rule:
            object.__setattr__(self, "terms", self.terms.under(self.method.gap_rule))
        if self.terms.missing == "multiple" and self.method.gap_rule != "expected":
            multiple = option('missing="multiple"', "--missing multiple")
            raise ParameterError(
                f"{multiple} pools the coefficients of a logistic or ordinal regression. Leave it "
                "out: a Gaussian model integrates gaps out, and an additive one gives them a level."
            )
