"""`GaussianDiscriminantAnalysisCV`."""

from dataclasses import dataclass
from typing import Any, Self

from oddsmith.design.settings import TermSettings
from oddsmith.estimators.gaussian import FittedGaussian
from oddsmith.gaussian import GaussianFit, GaussianSettings
from oddsmith.gaussian.search import COLUMNS, GaussianChoice, GaussianSearch
from oddsmith.io.inputs import Inputs
from oddsmith.models.spec import Spec
from oddsmith.options import FoldOptions
from oddsmith.typedefs import Data, Floats, Priors, Vector

_CHOSEN = ("covariance", "pooling", "shrinkage", "power_transform", "dof", "temperature")


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianDiscriminantAnalysisCV(FittedGaussian, FoldOptions):
    """Gaussian discriminant analysis, with its form chosen by held-out log loss.

    It chooses `power_transform`, `pooling`, `shrinkage`, `dof` and `temperature`, as
    `GaussianDiscriminantAnalysis` defines them, and then fits all rows.

    Parameters
    ----------
    cv : int, splitter or list of splits, default=5
        A number of stratified folds, a scikit-learn splitter, or pairs of training and held-out
        positions.
    priors : mapping or sequence, optional
        The class rates of the final model. The search takes those of the training rows.
    event, formula, features, exclude, categorical, missing, weight_kind, n_jobs, verbose
        As in `GaussianDiscriminantAnalysis`.

    Attributes
    ----------
    power_transform_ : bool
    pooling_, shrinkage_, dof_, temperature_ : float
        The choice. A pooling of 1 is a shared covariance.
    best_params_ : dict
        The same, as the parameters that make `GaussianDiscriminantAnalysis` fit this model.
    cv_results_ : dict of ndarray
        The candidates that were tried, the chosen one first, each with its held-out `log_loss`.

    A model file keeps the choice, and not the record of the search.

    Examples
    --------
    >>> model = GaussianDiscriminantAnalysisCV().fit("examples/penguins.csv", "species")
    >>> same = GaussianDiscriminantAnalysis(**model.best_params_)
    """

    priors: Priors | None = None

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector | None = None, groups: Vector | None = None
    ) -> Self:
        """Choose the model, and fit all rows with it.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight : vector or column name, optional
        groups : vector or column name, optional
            Rows with the same value stay in one fold.

        Returns
        -------
        self
        """
        return self._fit(Inputs(X, y, sample_weight, group=groups))

    @property
    def pooling_(self) -> float:
        return self._result.pooling if self._result.settings.per_class else 1.0

    @property
    def power_transform_(self) -> bool:
        return self._result.settings.power_transform

    @property
    def dof_(self) -> float:
        return self._result.settings.dof

    @property
    def temperature_(self) -> float:
        return self._result.settings.temperature

    @property
    def best_params_(self) -> dict[str, Any]:
        return {name: getattr(self._result.settings, name) for name in _CHOSEN}

    @property
    def cv_results_(self) -> dict[str, Floats]:
        if not isinstance(tuned := self.model_.tuned, GaussianChoice):
            raise AttributeError("A model file keeps best_params_, but not the whole search.")
        return dict(zip(COLUMNS, tuned.tried.T.copy(), strict=True))

    @property
    def _spec(self) -> Spec[GaussianFit]:
        method, search = GaussianSettings.of(self), GaussianSearch.of(self)
        return Spec(TermSettings.of(self), method, search, self.event)
