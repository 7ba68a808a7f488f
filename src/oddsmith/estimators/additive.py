"""`AdditiveLogisticRegression`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from oddsmith.additive import AdditiveFit, AdditiveSettings
from oddsmith.design.settings import TermSettings
from oddsmith.estimators.base import Classifier
from oddsmith.io.inputs import Inputs
from oddsmith.models.spec import Spec
from oddsmith.options import AdditiveOptions
from oddsmith.typedefs import Data, Floats, Vector

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.inference.additive import AdditiveSummary


@dataclass(kw_only=True, eq=False, repr=False)
class AdditiveLogisticRegression(Classifier[AdditiveFit], AdditiveOptions):
    """Logistic regression with a curve for each number, shrunk levels, and tables for a few pairs.

    The smoothness, the shrinkage and the pairs are chosen by the marginal likelihood, so nothing
    needs tuning.

    Parameters
    ----------
    interactions : "auto", int or list of pairs, default="auto"
        The pairs of columns that get a table: those that the data supports, at most so many of
        those, or just the pairs listed.
    monotone : mapping, optional
        1 for a number with which the event's probability never falls, and -1 for one with which it
        never rises. This holds for the whole model, pairs included.
    curves : {"smooth", "steps"}, default="smooth"
        Piecewise linear, and flat beyond the training range; or a few bins with round edges.
    event : label, optional
        The class that `monotone`, shapes, thresholds and plots speak of. By default, the second.
    categorical : list, optional
        Numeric columns to treat as categories.
    features : list of str, optional
        Use only these columns.
    exclude : list of str, optional
        Columns to leave out, such as a numeric key.
    formula : str, optional
        It may only list columns, as the model learns its own curves.
    missing : {"auto", "indicator", "drop", "raise"}, default="auto"
        A gap is a level of its own, and one that training never saw takes the column's average
        effect. "indicator" also allows NaN in an array.
    weight_kind : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts cases, or weighs the rows of a sample. The scale of sampling
        weights changes nothing.
    n_jobs : int, optional
        Threads. By default, the usable cores.
    verbose : bool, default=False
        Print progress to standard error.

    Attributes
    ----------
    interactions_ : list of tuple
        The pairs that were kept, the most important first.
    feature_importances_ : ndarray of shape (columns,)
        Each input column's share of the effects' standard deviations. A pair's is split in two.
    intercept_ : ndarray of shape (1,) or (classes,)
        With the shapes, it sums to the event's log-odds, or to each class's score.
    classes_ : ndarray
    n_iter_ : int
    converged_ : bool
        Whether the tables are proved to be the optimum, for the penalties that were chosen.

    Examples
    --------
    >>> from oddsmith import AdditiveLogisticRegression
    >>> model = AdditiveLogisticRegression(monotone={"body_mass_g": 1})
    >>> model.fit("examples/penguins.csv", "sex").converged_
    True
    """

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector | None = None, offset: Vector | None = None
    ) -> Self:
        """Fit the model. An `offset` is added to the log-odds of the second class.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset : vector or column name, optional

        Returns
        -------
        self
        """
        return self._fit(Inputs(X, y, sample_weight, offset))

    @property
    def interactions_(self) -> list[tuple[str, ...]]:
        names = self.model_.encoding.schema.column_names
        return [tuple(names[column] for column in pair.columns) for pair in self.model_.fit.pairs]

    @property
    def intercept_(self) -> Floats:
        intercept = self.model_.fit.intercept
        return intercept.copy() if self.model_.event or len(intercept) > 1 else -intercept

    @property
    def n_iter_(self) -> int:
        return self.model_.fit.n_iter

    @property
    def converged_(self) -> bool:
        return self.model_.fit.converged

    def shape(
        self, column: str | int, other: str | int | None = None, *, level: float = 0.95
    ) -> "pl.DataFrame":
        """What a column, or a pair, adds to the event's log-odds.

        Parameters
        ----------
        column, other : str or int
            A column's name or position; with `other`, a pair of `interactions_`.
        level : float, default=0.95
            The coverage of the intervals, on average over the rows.

        Returns
        -------
        polars.DataFrame
            `value` (a knot, the least value of a step, a level, or null for a gap), `effect`,
            `low`, `high`, and the training `rows` at that value. A pair's has `value_2` too. With
            more than two classes, each `class` has its rows, and the effect is on its score.

        Examples
        --------
        >>> model = AdditiveLogisticRegression().fit("examples/penguins.csv", "sex")
        >>> model.shape("species")["value"].to_list()
        ['Adelie', 'Chinstrap', 'Gentoo']
        """
        from oddsmith.inference.additive import shape

        return shape(self.model_, [column] if other is None else [column, other], level)

    def summary(self) -> "AdditiveSummary":
        """The importance and the effective degrees of freedom of each variable and pair.

        Returns
        -------
        AdditiveSummary
            It prints as a table, and has `terms`, `to_markdown` and `to_dict`.

        Examples
        --------
        >>> model = AdditiveLogisticRegression().fit("examples/penguins.csv", "sex")
        >>> len(model.summary().terms)
        7
        """
        from oddsmith.inference.additive import summarize_additive

        return summarize_additive(self.model_)

    @property
    def _spec(self) -> Spec[AdditiveFit]:
        return Spec(TermSettings.of(self), AdditiveSettings.of(self), event=self.event)
