"""A model as a points scorecard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.document.formats import number
from oddsmith.document.results import Result
from oddsmith.document.tree import Document, Notes, TitledTable
from oddsmith.explain.card import points_table
from oddsmith.explain.points import PointScale
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.few_rows import scoring
from oddsmith.matrix.outputs import fill_rows
from oddsmith.typedefs import Data, Floats, Vector

_NOTES = {
    "line": "Along a line, add `per_unit` × (the value − a listed value), then round.",
    "curve": "Along a curve, take the nearest value below, and add its `per_unit` for each unit.",
    "pair": "A pair's points come on top of its columns' own. Between listed values, interpolate.",
}
_FILLED = (
    "The points of a missing value depend on the row's other columns. Those listed are for a row "
    'that is typical in the others. For fixed ones, fit with missing="indicator", or an additive '
    "model."
)


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard(Result):
    """Points for each value of each variable. More points mean a less likely event.

    Attributes
    ----------
    table : polars.DataFrame
        `variable`, `kind` (base, level, step, line, curve, pair or gap), `value` as text, `at` as
        a number, `points`, and for a line or curve the points `per_unit` above `at`.
    """

    scale: PointScale
    threads: int = 1

    @cached_property
    def table(self) -> pl.DataFrame:
        return points_table(self.scale)

    def score(self, X: Data, *, offset: Vector | None = None) -> Floats | NDArray[np.int64]:
        """The base points, plus each variable's rounded points.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,)
        """
        rows = self.scale.explainer.model.rows(Inputs(X, offset=offset), self.threads)
        scores: Floats = scoring(fill_rows, rows, 1, self.scale.write)[:, 0]
        is_whole = not self.scale.decimals and np.abs(scores).max(initial=0) < 2**63
        return scores.astype(np.int64) if is_whole else scores

    def to_sql(
        self, *, table: str | Sequence[str], dialect: str, keep: str | Iterable[str] = ()
    ) -> str:
        """A SELECT of the kept columns and `score`.

        Parameters
        ----------
        table, dialect, keep
            As in `to_sql`.

        Returns
        -------
        str
        """
        from oddsmith.storage.export.sql import kept_columns, points_sql

        return points_sql(self.scale, table, dialect, kept_columns(keep))

    @property
    def document(self) -> Document:
        scale, table = self.scale, self.table
        model, kinds = scale.explainer.model, set(table["kind"])
        opening = (
            f"{scale.points:,g} points mean odds of {scale.odds:,g} to 1 against "
            f"`{model.classes[model.event]}`, and every {scale.pdo:,g} more double them. A row "
            "scores the base, plus its points for each variable."
        )
        notes = [note for kind, note in _NOTES.items() if kind in kinds]
        notes += [_FILLED] * ("gap" in kinds and scale.explainer.bearers is not None)
        shown = table.select("variable", "value", "points", "per_unit")
        shown = shown if shown["per_unit"].count() else shown.drop("per_unit")
        formats = {"points": f"{{:,.{scale.decimals}f}}".format, "per_unit": number}
        nodes = [opening, TitledTable("Scorecard", shown, formats), *[Notes(notes)] * bool(notes)]
        return Document(nodes, model.classes.tolist())  # type: ignore[arg-type]
