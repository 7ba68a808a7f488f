"""`LogisticRegressionCV` and `logistic_path`."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.design.dataset import training_data
from oddsmith.design.settings import TermSettings
from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.base import printing_progress
from oddsmith.estimators.logistic import FittedLogistic, LogisticRegression, imputing
from oddsmith.glm import LogisticFit, LogisticSettings
from oddsmith.io.inputs import Inputs, is_unread
from oddsmith.kernels.threads import thread_count
from oddsmith.model_selection.scorers import BUILT_IN
from oddsmith.model_selection.tune import PenaltyPath, Search, SearchResult, penalty_path
from oddsmith.models.spec import Run, Spec
from oddsmith.options import (
    ImputationOptions,
    LikelihoodOptions,
    RunOptions,
    SearchOptions,
    TermOptions,
    with_options,
)
from oddsmith.typedefs import Data, Floats, Indices, Seed, Vector

if TYPE_CHECKING:
    from oddsmith.estimators.scorers import EstimatorScorer


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticRegressionCV(FittedLogistic, ImputationOptions, LikelihoodOptions, SearchOptions):
    """Penalised logistic regression, with the penalty chosen by cross-validation.

    Parameters
    ----------
    Cs : int or list of float, default=20
        The values of `C` to try, or their number. A grid of that size runs from (nearly) no
        slopes to nearly no penalty, wherever those lie for the data.
    l1_ratios : list of float, default=(0.0,)
        The lasso's shares of the penalty to try: 0 is ridge, and 1 is lasso.
    cv : int, splitter or list of splits, default=5
        A number of stratified folds, a scikit-learn splitter, or pairs of training and held-out
        positions.
    scoring : str or callable, default="neg_log_loss"
        Or "neg_brier_score", "roc_auc", "roc_auc_ovr", "average_precision", "accuracy",
        "balanced_accuracy", "f1", "f1_macro", "precision" or "recall". Held-out rows count by
        their `sample_weight`, and not by `class_weight`. Any other of scikit-learn's names, or a
        ``scorer(estimator, X, y)``, works too, but more slowly; `score` then uses it as well.
    standardize : bool, default=True
        Penalise the columns as if they had unit standard deviation, measured inside each fold.
    rule : {"best", "1se"}, default="best"
        "1se" takes the strongest penalty that scores within one standard error of the best.
    fit_intercept, class_weight, tol, max_iter, event, formula, features, exclude, categorical,
    missing, imputations, weight_kind, n_jobs, verbose
        As in `LogisticRegression`.
    random_state : int, Generator or RandomState, optional
        Seeds the imputations. As in scikit-learn, it does not shuffle the folds: a splitter can.

    Attributes
    ----------
    C_, l1_ratio_ : float
        The choice. `coef_`, `intercept_` and the predictions come from all rows, fitted with it.
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, Cs)
    coefs_paths_ : ndarray of shape (folds, l1_ratios, Cs, 1 or classes, terms + 1)
        The intercept comes last, and is left out if it was not fitted.

    A model file keeps the choice, and not the record of the search.

    Examples
    --------
    >>> model = LogisticRegressionCV(l1_ratios=[1.0]).fit("examples/penguins.csv", "sex")
    >>> kept = [term for term, slope in zip(model.terms_, model.coef_[0]) if slope]
    """

    standardize: bool = True
    random_state: Seed = None

    def fit(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        groups: Vector | None = None,
        trials: Vector | None = None,
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset, trials : vector or column name, optional
        groups : vector or column name, optional
            Rows with the same value stay in one fold.

        Returns
        -------
        self
        """
        inputs = Inputs(X, y, sample_weight, offset, groups, trials=trials)
        run = Run(thread_count(self.n_jobs), generator=imputing(self.missing, self.random_state))
        if (scorer := self._scorer) is None:
            return self._fit(inputs, run)
        spec = self._spec
        search = self._search(replace(scorer, X=X))
        self._fit(inputs, run, replace(spec, tuning=search))
        self._model = replace(self._model, tuning=spec.tuning)
        return self

    def score(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector | None = None,
        *,
        offset: Vector | None = None,
    ) -> float:
        """The share of rows that get the right class, or the score of a scorer not built in.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset : vector or column name, optional

        Returns
        -------
        float
        """
        if (scorer := self._scorer) is None or offset is not None:
            return super().score(X, y, sample_weight, offset=offset)
        if is_unread(X):
            raise ParameterError(
                "This scorer needs rows in memory. Pass a frame, or use `evaluate`."
            )
        given = foreign.without_names(Inputs(X, y, sample_weight))
        return scorer.score(self, given.X, given.y, given.weight)

    @property
    def C_(self) -> float:
        return self.model_.fit.settings.C

    @property
    def l1_ratio_(self) -> float:
        return self.model_.fit.settings.l1_ratio

    @property
    def Cs_(self) -> Floats:
        return self._record.Cs

    @property
    def l1_ratios_(self) -> Floats:
        return self._record.l1_ratios

    @property
    def scores_(self) -> Floats:
        return self._record.scores

    @property
    def n_iter_(self) -> Indices:  # type: ignore[override]
        return self._record.n_iter

    @property
    def coefs_paths_(self) -> Floats:
        coefs = self._record.coefs
        with_intercept = self.model_.fit.settings.fit_intercept
        return np.roll(coefs, -1, axis=-1) if with_intercept else coefs[..., 1:]

    @property
    def _spec(self) -> Spec[LogisticFit]:
        search = self._search(self._scorer)
        return Spec(TermSettings.of(self), LogisticSettings.of(self), search, self.event)

    def _search(self, scorer: "EstimatorScorer | None") -> Search:
        return Search.of(SimpleNamespace(**vars(self) | {"scoring": scorer or self.scoring}))

    @property
    def _scorer(self) -> "EstimatorScorer | None":
        if isinstance(self.scoring, str) and self.scoring in BUILT_IN:
            return None
        from sklearn.metrics import get_scorer_names

        from oddsmith.estimators.scorers import EstimatorScorer

        is_known = callable(self.scoring) or self.scoring in get_scorer_names()
        return EstimatorScorer(self.scoring) if is_known else None

    @property
    def _record(self) -> SearchResult:
        if not isinstance(tuned := self.model_.tuned, SearchResult):
            raise AttributeError("A model file keeps C_ and l1_ratio_, but not the whole search.")
        return tuned


@with_options(LikelihoodOptions, TermOptions, RunOptions)
def logistic_path(
    X: Data,
    y: Vector,
    *,
    l1_ratio: float = 1.0,
    Cs: int | ArrayLike = 100,
    standardize: bool = True,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    trials: Vector | None = None,
    **options: object,
) -> PenaltyPath:
    """Fit logistic regression at each of many penalties, at a fraction of the separate cost.

    Parameters
    ----------
    X, y, sample_weight, offset, trials
        As in `LogisticRegression.fit`.
    l1_ratio : float, default=1.0
        The lasso's share of the penalty: 0 is ridge, and 1 is lasso.
    Cs : int or list of float, default=100
        The values of `C`, or their number. With an L1 part, such a grid starts at the largest `C`
        that leaves every slope zero, and rises by a factor of 10,000 in all, or of 100 when terms
        outnumber rows.
    standardize : bool, default=True
        Penalise the columns as if they had unit standard deviation.
    fit_intercept, class_weight, tol, max_iter, formula, features, exclude, categorical, missing,
    weight_kind, n_jobs, verbose
        As in `LogisticRegression`.

    Returns
    -------
    PenaltyPath
        With `Cs`, `coefs` (one `coef_` for each C), `intercepts`, `terms` and `classes`.

    Examples
    --------
    >>> path = logistic_path("examples/penguins.csv", "sex", Cs=5)
    >>> terms_in_use = (path.coefs != 0).sum(axis=(1, 2))
    """
    model = LogisticRegression(l1_ratio=l1_ratio, standardize=standardize).set_params(**options)
    terms, settings = TermSettings.of(model), LogisticSettings.of(model)
    if terms.missing == "multiple":
        raise ParameterError(
            'A path takes no missing="multiple". Leave it out, or fit a model at each C.'
        )
    with printing_progress(model.verbose):
        inputs = Inputs(X, y, sample_weight, offset, trials=trials)
        threads = thread_count(model.n_jobs)
        return penalty_path(training_data(inputs, terms, threads), settings, Cs)
