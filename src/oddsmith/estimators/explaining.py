"""What says why: `contributions`, `reasons`, `scorecard` and `feature_importances_`."""

from typing import TYPE_CHECKING

import numpy as np

from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.scoring import scoring_method
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import Rows
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Data, Floats, Vector

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.present.scorecard import Scorecard


class Explaining:
    """For a classifier that has a `model_`, or a decision on one."""

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of how far the columns move the log-odds in training."""
        inner = foreign.wrapped(self)
        if not foreign.is_own(inner):
            return np.asarray(inner.feature_importances_)
        from oddsmith.explain.importance import importances

        shares = importances(model := self._explained)
        return np.array([shares.get(name, 0.0) for name in model.encoding.schema.input_names])

    @scoring_method
    def contributions(self, X: Data, *, offset: Vector | None = None) -> "pl.DataFrame":
        """What each variable adds to each row's log-odds, against the average training row.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        polars.DataFrame
            `base`, a column for each variable or pair, and any offset. A row sums to the event's
            log-odds or, with more classes, to those of the most probable class against the next.

        Examples
        --------
        >>> model = LogisticRegression(formula="~ body_mass_g + species")
        >>> model = model.fit("examples/penguins.csv", "sex")
        >>> model.contributions("examples/penguins.csv").columns
        ['base', 'body_mass_g', 'species']
        """
        from oddsmith.explain.contributions import contributions

        return contributions(self._explained, self._rows_to_explain(X, offset))

    @scoring_method
    def reasons(self, X: Data, top: int = 4, *, offset: Vector | None = None) -> "pl.DataFrame":
        """The variables that push each row most toward the event, the strongest first.

        Parameters
        ----------
        X : array, table or path
        top : int, default 4
        offset : vector or column name, optional

        Returns
        -------
        polars.DataFrame
            `reason_1` and on, which are null once no further contribution is above 0. With more
            classes, they are the reasons for the most probable class against the next.

        Examples
        --------
        >>> model = LogisticRegression(formula="~ body_mass_g + species")
        >>> model = model.fit("examples/penguins.csv", "sex")
        >>> model.reasons("examples/penguins.csv", top=2).row(0)
        ('species', None)
        """
        from oddsmith.explain.contributions import Explainer
        from oddsmith.explain.reasons import reasons

        return reasons(Explainer.of(self._explained), self._rows_to_explain(X, offset), top)

    def scorecard(
        self, points: float = 600, odds: float = 50, pdo: float = 20, *, decimals: int = 0
    ) -> "Scorecard":
        """A model of two classes as points, which fall as the event's log-odds rise.

        Parameters
        ----------
        points, odds : float, default 600 and 50
            The score at `odds` to 1 against the event.
        pdo : float, default 20
            The points that double those odds.
        decimals : int, default 0
            Each variable's points are rounded to these, and then added.

        Returns
        -------
        Scorecard
            With `table`, `score` and `to_sql`.

        Examples
        --------
        >>> model = LogisticRegression(formula="~ species").fit("examples/penguins.csv", "sex")
        >>> model.scorecard().table.row(0)
        ('base', 'base', 'every row', None, 487, None)
        """
        from oddsmith.explain.contributions import Explainer
        from oddsmith.explain.points import PointScale
        from oddsmith.present.scorecard import Scorecard

        scale = PointScale(Explainer.of(self._explained), points, odds, pdo, decimals)
        return Scorecard(scale, self._threads)

    @property
    def _explained(self) -> Model[Fit]:
        if not foreign.is_own(inner := foreign.wrapped(self)):
            raise ParameterError(
                f"A {type(inner).__name__} is not an oddsmith model, so it has no contributions, "
                "reasons or points. Fit oddsmith's LogisticRegression on the raw columns."
            )
        return self.model_  # type: ignore[attr-defined, no-any-return]

    @property
    def _threads(self) -> int:
        return foreign.threads_of(self)

    def _rows_to_explain(self, X: Data, offset: Vector | None) -> Rows:
        return self._explained.rows(Inputs(X, offset=offset), self._threads)
