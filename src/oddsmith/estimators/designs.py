"""`OrdinalRegression` and `ConditionalLogisticRegression`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from sklearn.utils import Tags

from oddsmith.design.settings import TermSettings
from oddsmith.estimators import foreign
from oddsmith.estimators.attributes import read_only
from oddsmith.estimators.base import printing_progress
from oddsmith.estimators.logistic import FittedLogistic, imputing
from oddsmith.glm import LogisticFit
from oddsmith.glm.designs import ConditionalSettings, OrdinalSettings
from oddsmith.glm.families import Ordinal
from oddsmith.glm.families.conditional import only_within_groups
from oddsmith.glm.within_groups import WithinGroups
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.few_rows import scoring
from oddsmith.kernels.threads import thread_count
from oddsmith.models.spec import Run, Spec
from oddsmith.options import ImputationOptions, OrderOptions, PenaltyOptions, WeightingOptions
from oddsmith.typedefs import Data, Floats, Labels, Seed, Vector

if TYPE_CHECKING:
    from oddsmith.inference.logistic.summary import Summary


class _WithoutIntercept(FittedLogistic):
    @property
    def intercept_(self) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} has no intercept.")


@dataclass(kw_only=True, eq=False, repr=False)
class OrdinalRegression(
    _WithoutIntercept, ImputationOptions, WeightingOptions, PenaltyOptions, OrderOptions
):
    """The proportional-odds model of ordered classes: logit P(y ≤ k) = `cutpoints_`[k] − x·`coef_`.

    A positive coefficient makes the higher classes more likely.

    Parameters
    ----------
    order : list, optional
        The classes, from the lowest up. By default, the order of the target's type (an ordered
        categorical or an Enum) or of its numbers. Other text needs it.
    C, l1_ratio, standardize, class_weight, tol, max_iter
        As for `LogisticRegression`. The cut points are never penalised.
    on_separation : {"shrink", "raise"}, default="shrink"
    formula, features, exclude, categorical, missing, imputations, weight_kind
        As for `LogisticRegression`.
    random_state, event, n_jobs, verbose
        Likewise.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms)
    cutpoints_ : ndarray of shape (classes − 1,)
        Between each two neighbours in `order_`.
    order_ : ndarray
        The classes, from the lowest up.
    classes_ : ndarray
        The classes sorted, as the columns of `predict_proba` are.
    terms_, separated_terms_, aliased_terms_, n_iter_, converged_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from oddsmith import OrdinalRegression
    >>> grades = ["low", "mid", "low", "high", "mid", "high"]
    >>> model = OrdinalRegression(["low", "mid", "high"]).fit(np.arange(1, 7)[:, None], grades)
    >>> model.predict([[1], [6]]).tolist()
    ['low', 'high']
    """

    random_state: Seed = None

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector | None = None, offset: Vector | None = None
    ) -> Self:
        """Fit the model. An `offset` is added to x·`coef_`.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset : vector or column name, optional

        Returns
        -------
        self
        """
        run = Run(thread_count(self.n_jobs), generator=imputing(self.missing, self.random_state))
        return self._fit(Inputs(X, y, sample_weight, offset), run)

    @property
    @read_only
    def cutpoints_(self) -> Floats:
        return self._family.cutpoints(self.model_.fit.coef)

    @property
    def order_(self) -> Labels:
        return self.classes_.take(self._family.order)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.poor_score = True  # On classes that lie in no order.
        return tags

    @property
    def _family(self) -> Ordinal:
        return cast(Ordinal, self.model_.fit.family)

    @property
    def _spec(self) -> Spec[LogisticFit]:
        settings = OrdinalSettings.of(self)
        return Spec(TermSettings.of(self), settings, event=settings.event_for(self.event))


@dataclass(kw_only=True, eq=False, repr=False)
class ConditionalLogisticRegression(_WithoutIntercept, PenaltyOptions):
    """The exact conditional likelihood, for matched sets and for choices among options.

    Only rows of the same group are compared. So there is no intercept, a column that is constant
    within groups is aliased, and a group of one class adds nothing.

    Parameters
    ----------
    C, l1_ratio, tol, max_iter
        As for `LogisticRegression`.
    standardize : bool, default=False
        Penalise the columns as if they had unit standard deviation within groups.
    on_separation : {"shrink", "raise"}, default="shrink"
    event : label, optional
        The class of the cases, or of the chosen options. By default, the second.
    formula, features, exclude, categorical, missing, weight_kind, n_jobs, verbose
        As for `LogisticRegression`.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms)
    classes_, terms_, separated_terms_, aliased_terms_, n_iter_, converged_, history_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from oddsmith import ConditionalLogisticRegression
    >>> exposed, case, pair = [[1], [0], [1], [0], [0], [1]], [1, 0] * 3, [1, 1, 2, 2, 3, 3]
    >>> model = ConditionalLogisticRegression().fit(exposed, case, groups=pair)
    >>> np.exp(model.coef_).round(2)
    array([[2.]])
    """

    def fit(
        self,
        X: Data,
        y: Vector,
        groups: Vector | None = None,
        *,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        groups : vector or column name
            Each row's matched set. The rows of one need not be adjacent. By default, the column of
            the formula's `strata(column)`.
        sample_weight : vector or column name, optional
            The weight of each row's group.
        offset : vector or column name, optional

        Returns
        -------
        self
        """
        from oddsmith.design.formula.habits import strata_in

        groups = strata_in(self.formula) if groups is None else groups
        return self._fit(Inputs(X, y, sample_weight, offset, sets=groups))

    def predict_proba(
        self, X: Data, groups: Vector | None = None, *, offset: Vector | None = None
    ) -> Floats:
        """The probability of each class, if each group has one event. A group's sum to 1.

        Parameters
        ----------
        X : array, table or path
        groups, offset : vector or column name, optional
            By default, the columns that were named at `fit`.

        Returns
        -------
        ndarray of shape (rows, 2)
        """
        return np.exp(self.predict_log_proba(X, groups, offset=offset))

    def predict_log_proba(
        self, X: Data, groups: Vector | None = None, *, offset: Vector | None = None
    ) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array, table or path
        groups, offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, 2)
        """
        return self._within(X, groups, offset).log_probabilities

    def predict(
        self, X: Data, groups: Vector | None = None, *, offset: Vector | None = None
    ) -> Labels:
        """The event for the likeliest row of each group, and for any that ties with it.

        Parameters
        ----------
        X : array, table or path
        groups, offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self.classes_.take(self._within(X, groups, offset).actions)

    def decision_function(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """x·`coef_`, of which only the differences within a group have a meaning.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,)
        """
        return scoring(WithinGroups.utilities, self.model_, self._rows(X, offset))

    def score(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector | None = None,
        *,
        groups: Vector | None = None,
        offset: Vector | None = None,
    ) -> float:
        """The share of rows that get the right class.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, groups, offset : vector or column name, optional

        Returns
        -------
        float
        """
        if groups is None:
            return super().score(X, y, sample_weight, offset=offset)
        from sklearn.metrics import accuracy_score

        given = foreign.without_names(Inputs(X, y, sample_weight))
        predicted = self.predict(X, groups, offset=offset)
        return float(accuracy_score(given.y, predicted, sample_weight=given.weight))

    def decide(self, **options: object) -> NoReturn:  # noqa: ARG002
        """Refused: costs and priors need each row's own probability.

        Parameters
        ----------
        **options
            Those of the other estimators' `decide`.

        Returns
        -------
        Never
            It raises `ParameterError`.
        """
        raise only_within_groups()

    def summary(  # type: ignore[override]
        self,
        X: Data,
        y: Vector | None = None,
        *,
        groups: Vector | None = None,
        level: float = 0.95,
        interval: str | None = None,
        robust: bool = False,
        cluster: Vector | None = None,
        strata: Vector | None = None,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        weight_kind: str | None = None,
    ) -> "Summary":
        """Standard errors, intervals, tests and diagnostics, from the training data.

        Parameters
        ----------
        X, y, groups, sample_weight, offset
            As given to `fit`. Column names that were given there need not be repeated.
        robust : bool, default=False
            Use sandwich errors, with each group as a cluster.
        cluster : vector or column name, optional
            Larger units of whole groups, such as a person who makes several choices.
        level, interval, strata, weight_kind
            As for `LogisticRegression.summary`.

        Returns
        -------
        Summary
        """
        from oddsmith.inference.logistic.summarize import summarize

        inputs = Inputs(X, y, sample_weight, offset, cluster, weight_kind, sets=groups)
        options: dict[str, Any] = {"level": level, "interval": interval, "strata": strata}
        with printing_progress(self.verbose):
            threads = thread_count(self.n_jobs)
            return summarize(self.model_, inputs, robust=robust, threads=threads, **options)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_class = False
        return tags

    def _within(self, X: Data, groups: Vector | None, offset: Vector | None) -> WithinGroups:
        inputs = Inputs(X, offset=offset, sets=groups)
        return scoring(WithinGroups.of, self.model_, inputs, thread_count(self.n_jobs))

    @property
    def _spec(self) -> Spec[LogisticFit]:
        return Spec(TermSettings.of(self), ConditionalSettings.of(self), event=self.event)
