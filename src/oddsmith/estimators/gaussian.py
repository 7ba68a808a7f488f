"""`GaussianDiscriminantAnalysis`: LDA, QDA, naive Bayes and what lies between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from oddsmith.checks import check_count
from oddsmith.design.settings import TermSettings
from oddsmith.errors import DataError
from oddsmith.estimators.attributes import read_only
from oddsmith.estimators.base import Classifier
from oddsmith.estimators.scoring import scoring_method
from oddsmith.gaussian import GaussianFit, GaussianSettings
from oddsmith.gaussian.leave_one_out import leave_one_out
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.models.spec import Run, Spec
from oddsmith.options import GaussianOptions
from oddsmith.typedefs import Data, Floats, Labels, Seed, Vector

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.inference.gaussian.summary import GaussianSummary


def _is_linear(estimator: "GaussianDiscriminantAnalysis") -> bool:
    fitted = estimator.__sklearn_is_fitted__()
    return _is_shared(estimator.model_.fit.settings if fitted else estimator)


def _is_shared(options: GaussianOptions) -> bool:
    if options.covariance == "per_class":
        raise AttributeError('Only covariance="shared" has coefficients and discriminant axes.')
    return True


def _can_continue(estimator: "GaussianDiscriminantAnalysis") -> bool:
    if isinstance(estimator.pooling, str):
        raise AttributeError('pooling="auto" needs all rows at once. Give a number, or use `fit`.')
    return True


class FittedGaussian(Classifier[GaussianFit]):
    """What a fitted Gaussian model offers, whoever chose its settings."""

    @property
    @read_only
    def priors_(self) -> Floats:
        return self._result.priors

    @property
    @read_only
    def means_(self) -> Floats:
        """Classes × terms."""
        return self._result.normals.means

    @property
    @read_only
    def covariance_(self) -> Floats:
        """Terms × terms, or one for each class, after pooling and shrinkage. Built on demand."""
        fit = self._result
        if not fit.settings.per_class:
            return fit.normals.covariance()
        return np.array([fit.normals.covariance(k) for k in range(len(fit.priors))])

    @property
    def aliased_terms_(self) -> list[str]:
        """The terms that were left out, as constant or a combination of earlier ones."""
        return self._named(self._result.aliased)

    @property
    def shrinkage_(self) -> float:
        return self._result.shrinkage

    @property
    def pooling_(self) -> float:
        return self._result.pooling

    @property
    def transforms_(self) -> "pl.DataFrame":
        """The `origin`, `scale` and `power` of each `term` that the power transform changes."""
        from oddsmith.inference.gaussian.summary import transform_table

        return transform_table(self.model_)

    @property
    def cutoff_(self) -> float:
        """The squared distance beyond which `flags` finds a row unlike a class."""
        return self._result.cutoff

    @property
    @read_only
    def coef_(self) -> Floats:
        """The slopes of the log-odds of the second class, or one line for each of more classes."""
        return self._coef[:, 1:]

    @property
    @read_only
    def intercept_(self) -> Floats:
        return self._coef[:, 0]

    @property
    @read_only
    def scalings_(self) -> Floats:
        """Terms × axes: the discriminant axes, scaled to unit variance within classes."""
        return self._linear_fit.axes.scaling.T

    @property
    @read_only
    def explained_variance_ratio_(self) -> Floats:
        """Each axis's share of the trace."""
        return self._linear_fit.axes.shares

    @scoring_method
    def class_log_likelihood(self, X: Data) -> Floats:
        """log p(x | class).

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._result.log_likelihoods(self._rows(X))

    @scoring_method
    def score_samples(self, X: Data) -> Floats:
        """log p(x) for each row.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._result.log_evidence(self._rows(X))

    @scoring_method
    def mahalanobis(self, X: Data) -> Floats:
        """The squared Mahalanobis distance from each class's mean.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._result.distances(self._rows(X))

    def explain(self, X: Data) -> "pl.DataFrame":
        """Bayes' rule step by step: `prior`, `likelihood` and `posterior` by `row` and `class`.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        polars.DataFrame
        """
        from oddsmith.inference.gaussian.per_row import explanation

        return explanation(self.model_, self._rows(X))

    def sample(
        self, n: int = 1, random_state: Seed = None
    ) -> "tuple[Floats | pl.DataFrame, Labels]":
        """Draw `n` rows and their labels. The rows are a table of terms if `fit` had a table.

        Parameters
        ----------
        n : int, default=1
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        X : ndarray or polars.DataFrame
        y : ndarray of shape (n,)
        """
        check_count("n", n)
        rows, codes = self._result.sample(n, np.random.default_rng(random_state))
        if not hasattr(self, "feature_names_in_"):
            return rows, self.classes_[codes]
        import polars as pl

        return pl.from_numpy(rows, self.terms_, orient="row"), self.classes_[codes]

    def leave_one_out(
        self, X: Data, y: Vector | None = None, sample_weight: Vector | None = None
    ) -> Floats:
        """Each training row's posteriors under the fit to the other rows, with the priors kept.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name, optional
        sample_weight : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        inputs, threads = Inputs(X, y, sample_weight), thread_count(self.n_jobs)
        return leave_one_out(self._result, self.model_.labelled(inputs, threads, as_fitted=True))

    def normality(
        self, X: Data, y: Vector | None = None, sample_weight: Vector | None = None
    ) -> "pl.DataFrame":
        """Mardia's tests that each class is normal in the numeric terms, after any power transform.

        Parameters
        ----------
        X : array, table or path
            Rows with a gap in a numeric term are left out.
        y : vector or column name, optional
        sample_weight : vector or column name, optional

        Returns
        -------
        polars.DataFrame
            For each `class`: its `rows` and `terms`; `skewness` and `kurtosis`, each with a
            p-value; the `normal_kurtosis`; and the term that is `least_normal`.
        """
        from oddsmith.inference.gaussian.normality import Normality

        model = self.model_
        inputs = model.encoding.weighted_as_fitted(Inputs(X, y, sample_weight))
        return Normality.of(model, model.labelled(inputs, thread_count(self.n_jobs))).table()

    @scoring_method
    def flags(self, X: Data) -> "pl.DataFrame":
        """Per row: `unseen_level`, `filled_value`, `outside_range` and `unlike_every_class`.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        polars.DataFrame
        """
        from oddsmith.inference.gaussian.per_row import with_novelty

        return with_novelty(super().flags(X), self.model_, Inputs(X), thread_count(self.n_jobs))

    def summary(self) -> "GaussianSummary":
        """The priors and means, the discriminant axes, and the classical tests.

        Returns
        -------
        GaussianSummary
        """
        from oddsmith.inference.gaussian.summary import summarize_gaussian

        return summarize_gaussian(self.model_)

    @property
    def _result(self) -> GaussianFit:
        return self.model_.fit

    @property
    def _linear_fit(self) -> GaussianFit:
        _is_shared(self._result.settings)
        return self._result

    @property
    def _coef(self) -> Floats:
        if self._linear_fit.settings.has_tails:
            raise AttributeError("With t tails the log-odds are curved, and have no coefficients.")
        return self._result.scoring.plain_coef


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianDiscriminantAnalysis(TransformerMixin, FittedGaussian, GaussianOptions):
    """Classify by Bayes' rule, with a normal distribution for each class.

    Parameters
    ----------
    covariance : {"shared", "per_class"}
        One covariance for all classes (LDA), or one for each (QDA). Indicators, and columns that
        are constant in some class, always take the shared one.
    priors : mapping or sequence, optional
        The class rates; by default those of the training rows. They move the intercepts only.
    shrinkage : float in [0, 1] or "auto", optional
        Use (1 − s)Σ + s·diag(Σ). "auto" is the OAS estimate. With "per_class", 1 is naive Bayes.
        The default is the exact fit or, where that is singular, "auto" with a warning.
    pooling : float in [0, 1] or "auto"
        Use (1 − λ)Σₖ + λΣ for each class. "auto" picks λ by cross-validated log loss.
    unbiased : bool
        Divide scatter by n − K or nₖ − 1 rather than by n or nₖ.
    n_components : int, optional
        How many discriminant axes `transform` gives; by default all.
    power_transform : bool
        First bring each number nearer to normal within the classes, by a Yeo-Johnson transform
        that is free of units. `means_`, `covariance_`, `coef_` and `scalings_` are then those of
        the transformed terms. Densities and samples stay in the data's units.
    dof : float above 2
        Give each class Student's t with these degrees of freedom, and the same mean and covariance.
        The default is the normal.
    temperature : float above 0
        A power on the likelihoods, and not the priors, in Bayes' rule. Below 1, probabilities are
        less sure. Densities and samples do not change.
    event : label, optional
        The class that thresholds, metrics and plots speak of; by default the second.
    categorical : list of str, optional
        Numeric columns to treat as categories.
    formula : str, optional
        The terms, such as ``"log(dose) + age"``. By default, each column as it is.
    features : list of str, optional
        Use only these columns.
    exclude : list of str, optional
        Columns to leave out, such as a numeric key.
    missing : {"auto", "indicator", "drop", "raise"}
        What to do with missing values in a table. "auto" fits the observed values by EM, and
        integrates gaps out when scoring.
    weight_kind : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts cases, or weighs the rows of a sample, as in a survey. The
        scale of sampling weights changes no error, interval or automatic choice. "auto" takes
        weights with fractions as sampling weights.
    n_jobs : int, optional
        Threads; by default the usable cores.
    verbose : bool
        Print progress.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GaussianDiscriminantAnalysis(covariance="per_class").fit(X, y).score(X, y)
    0.98
    """

    def fit(self, X: Data, y: Vector, sample_weight: Vector | None = None) -> Self:
        """Fit in closed form or, with gaps, by EM.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight : vector or column name, optional

        Returns
        -------
        self
        """
        return self._fit(Inputs(X, y, sample_weight))

    @available_if(_can_continue)
    def partial_fit(
        self,
        X: Data,
        y: Vector,
        classes: ArrayLike | None = None,
        sample_weight: Vector | None = None,
    ) -> Self:
        """Add rows, for the same model as `fit` on all rows so far; with gaps, nearly the same.

        A power transform is learnt from the first batch, and then kept.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        classes : list, optional
            All the labels. Give it in the first call if its rows may lack some.
        sample_weight : vector or column name, optional

        Returns
        -------
        self
        """
        return self._partial_fit(Inputs(X, y, sample_weight), classes, Run())

    @scoring_method
    def transform(self, X: Data) -> Floats:
        """Each row's place on the discriminant axes, from the prior-weighted mean.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        ndarray of shape (rows, axes)
        """
        return self._result.projection.project(self._rows(X))

    @available_if(_is_linear)
    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Labels:
        """The axes' names: `LD1`, `LD2`, and so on.

        Parameters
        ----------
        input_features : list of str, optional
            Checked against the columns that the model was fitted on.

        Returns
        -------
        ndarray of str
        """
        if input_features is not None and (
            len(input_features) != self.n_features_in_
            or list(input_features) != list(getattr(self, "feature_names_in_", input_features))
        ):
            raise DataError("input_features must be the columns that the model was fitted on.")
        return np.array(self._result.axes.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.covariance == "per_class":
            tags.transformer_tags = None
        return tags

    @property
    def _spec(self) -> Spec[GaussianFit]:
        return Spec(TermSettings.of(self), GaussianSettings.of(self), event=self.event)


# `set_output` wraps these as the class is made, which would undo `available_if` as a decorator.
for _name in ("transform", "fit_transform"):
    _method = getattr(GaussianDiscriminantAnalysis, _name)
    setattr(GaussianDiscriminantAnalysis, _name, available_if(_is_linear)(_method))
