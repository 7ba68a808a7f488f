"""What the overview, scored tables, plots and the report ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import polars as pl

from oddsmith.explain.importance import clear_columns, importances
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.result import CanonicalAxes
from oddsmith.inference.additive import AdditiveSummary
from oddsmith.inference.gaussian.summary import GaussianSummary
from oddsmith.inference.logistic.estimates import Estimates
from oddsmith.inference.logistic.summary import Summary
from oddsmith.inference.notes import Note
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.models.model import F, Model


@dataclass(frozen=True)
class View(ABC, Generic[F]):
    """A kind overrides the parts that it has. None stands for a part that it lacks."""

    model: Model[F]

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def key(self) -> str:
        """The name that `compare` and JSON use."""

    @abstractmethod
    def notes(self) -> list[Note]: ...

    @abstractmethod
    def estimates(self) -> Estimates | GaussianSummary | AdditiveSummary:
        """All that can be said without the training rows."""

    def importances(self) -> Mapping[str, float]:
        """Each raw column's share of how far the columns move the log-odds."""
        return importances(self.model)

    def clear_columns(self) -> list[str]:
        """The columns whose importance chance would seldom give, the most important first."""
        return clear_columns(self.model)

    def summary(self, inputs: Inputs, **options: Any) -> Summary | None:  # noqa: ARG002
        """Inference on the training rows, with the options of `summarize`."""
        return None

    @property
    def has_intervals(self) -> bool:
        return False

    @property
    def term_stats(self) -> ColumnStats | None:
        """The terms' training means and variances."""
        return None

    @property
    def normals(self) -> Normals | None:
        """Each class's distribution of the terms."""
        return None

    @property
    def axes(self) -> CanonicalAxes | None:
        return None

    def flags(self, inputs: Inputs, threads: int) -> pl.DataFrame:
        return self.model.encoding.flags(inputs, threads)
