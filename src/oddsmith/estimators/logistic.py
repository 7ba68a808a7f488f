"""`LogisticRegression`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.metaestimators import available_if

from oddsmith.design.settings import TermSettings
from oddsmith.errors import ParameterError
from oddsmith.estimators.attributes import read_only
from oddsmith.estimators.base import Classifier, printing_progress
from oddsmith.glm import LogisticFit, LogisticSettings
from oddsmith.glm.backlog import Backlog, queued
from oddsmith.io.inputs import Inputs, is_dask
from oddsmith.kernels.threads import thread_count
from oddsmith.models.model import Model
from oddsmith.models.spec import Run, Spec
from oddsmith.options import LogisticOptions
from oddsmith.typedefs import Data, Floats, Seed, Vector

if TYPE_CHECKING:
    from oddsmith.inference.logistic.summary import Summary


class FittedLogistic(Classifier[LogisticFit]):
    """What every fitted logistic estimator offers."""

    @property
    @read_only
    def coef_(self) -> Floats:
        fit = self.model_.fit
        return fit.coef[-fit.family.n_sloped :, 1:]

    @property
    @read_only
    def intercept_(self) -> Floats:
        return self.model_.fit.coef[:, 0]

    @property
    def n_iter_(self) -> int:
        return self.model_.fit.n_iter

    @property
    def converged_(self) -> bool:
        return self.model_.fit.converged

    @property
    def separated_terms_(self) -> list[str]:
        return self._named(self.model_.fit.separated)

    @property
    def aliased_terms_(self) -> list[str]:
        return self._named(self.model_.fit.aliased)

    @property
    def history_(self) -> pl.DataFrame:
        steps = list(self.model_.fit.history)
        columns: dict[str, Any] = {
            "iteration": np.arange(len(steps)),
            "rows": np.array([step.rows for step in steps], np.int64),
            "mean_loglik": np.array([step.mean_loglik for step in steps]),
            "step": np.array([step.step for step in steps]),
        }
        if steps and steps[0].coef is not None:
            trail = np.array([step.coef for step in steps])
            trail = trail[:, -1] if self.model_.fit.family.n_sloped == 1 else trail
            columns |= {"intercept": trail[..., 0], "coef": trail[..., 1:]}
        return pl.DataFrame(columns)

    def summary(
        self,
        X: Data,
        y: Vector | None = None,
        *,
        level: float = 0.95,
        interval: str | None = None,
        robust: bool = False,
        cluster: Vector | None = None,
        strata: Vector | None = None,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        trials: Vector | None = None,
        weight_kind: str | None = None,
    ) -> "Summary":
        """Standard errors, intervals, tests and diagnostics.

        A model holds no rows, so this takes the training data again, in any order, and refuses
        other rows. A recalibrated model has only its estimates to give: `terms` and `notes`.

        Parameters
        ----------
        X, y, sample_weight, offset, trials
            As given to `fit`. Column names that were given there need not be repeated.
        level : float, default=0.95
            The coverage of every interval.
        interval : {"wald", "profile", "satterthwaite"}, optional
            By default "wald", and "profile" for Firth's method. "satterthwaite" is for few
            clusters.
        robust : bool, default=False
            Use sandwich (HC0) errors. Class weights imply them.
        cluster : vector or column name, optional
            Use errors that allow for dependence among the rows that share a value.
        strata : vector or column name, optional
            A survey's strata. Clusters are nested in them; without any, each row is one.
        weight_kind : {"auto", "frequency", "sampling"}, optional
            By default the model's. Sampling weights get design-based errors. With `robust` or
            `strata`, "auto" takes whole weights as such too, except in a table of counts.

        Returns
        -------
        Summary
            It prints as a table, and has `terms`, `fit`, `tests`, `effects`, `predict_interval`,
            `diagnostics`, `vif`, `to_markdown`, `to_csv` and `to_dict`.

        Examples
        --------
        >>> birds = "examples/penguins.csv"
        >>> model = LogisticRegression().fit(birds, "sex")
        >>> summary = model.summary(birds, cluster="year")
        """
        from oddsmith.inference.logistic.estimates import Estimates
        from oddsmith.inference.logistic.summarize import summarize

        if self.model_.recalibration is not None:  # Its estimates are all that still holds.
            return cast("Summary", Estimates(self.model_))
        inputs = Inputs(X, y, sample_weight, offset, cluster, weight_kind, trials=trials)
        threads = thread_count(self.n_jobs)
        with printing_progress(self.verbose):
            return summarize(
                self.model_,
                inputs,
                level=level,
                interval=interval,
                robust=robust,
                strata=strata,
                threads=threads,
            )


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticRegression(FittedLogistic, LogisticOptions):
    """Logistic regression, by default the exact maximum-likelihood fit.

    Parameters
    ----------
    C : float, default=inf
        The inverse strength of the penalty, as in scikit-learn. The intercept is never penalised.
    l1_ratio : float, default=0.0
        The lasso's share of the penalty: 0 is ridge, and 1 is lasso.
    standardize : bool, default=False
        Penalise the columns as if they had unit standard deviation. Coefficients stay in the
        data's units.
    fit_intercept : bool, default=True
    class_weight : mapping, "balanced" or None
        A factor on the weight of each class's rows.
    solver : {"newton", "gradient_ascent", "stochastic_ascent"}, default="newton"
        All reach the same optimum. Only the last offers `partial_fit`.
    learning_rate : float, optional
        A fixed step for the ascents, along the mean gradient on standardised columns. By default
        they search for the step.
    firth : bool, default=False
        Use Firth's penalised likelihood, for two classes.
    on_separation : {"shrink", "firth", "raise"}, default="shrink"
        What to do when no finite estimate exists. "shrink" warns, keeps the estimates that are
        finite, and puts a weak prior on the rest; on every slope, if few rows are left.
    formula : str, optional
        The terms, such as ``"age * sex + bs(dose, df=4)"``. By default, each column as it is.
    tol : float, optional
        The distance from the optimum, in standard errors, at which to stop. By default it is
        under 0.001, and under 1e-7 on small data.
    max_iter : int, optional
        The most steps on all rows. By default, a generous limit that suits the solver.
    warm_start : bool, default=False
        Start from the previous fit's coefficients.
    random_state : int, Generator or RandomState, optional
        Shuffles the stochastic solver's batches, and seeds the imputations. Without it they have
        a fixed seed.
    event : label, optional
        The class that summaries, thresholds and plots speak of. By default the second, in sorted
        order or in that which the target's type declares.
    categorical : list, optional
        Numeric columns to treat as categories.
    features : list of str, optional
        Use only these columns.
    exclude : list of str, optional
        Columns to leave out, such as a numeric key.
    missing : {"auto", "multiple", "indicator", "drop", "raise"}, default="auto"
        What to do with missing values in a table.
    imputations : int, default=20
        With ``missing="multiple"``, how many times the gaps are imputed and the model is fitted.
        `coef_` is the mean of those fits, and `summary` pools them by Rubin's rules.
    weight_kind : {"auto", "frequency", "sampling"}, default="auto"
        Whether `sample_weight` counts cases, or weighs the rows of a sample, as in a survey. The
        scale of sampling weights changes no error, interval or automatic choice. "auto" takes
        weights with fractions as sampling weights.
    n_jobs : int, optional
        Threads. By default, the usable cores.
    verbose : bool, default=False
        Print progress to standard error.

    Attributes
    ----------
    coef_ : ndarray of shape (1, terms) or (classes, terms)
    intercept_ : ndarray of shape (1,) or (classes,)
    classes_ : ndarray
    terms_, separated_terms_, aliased_terms_ : list of str
    n_iter_ : int
        Steps on all rows.
    converged_ : bool
    history_ : polars.DataFrame
        `iteration`, `rows`, `mean_loglik`, `step` and, for small models, `intercept` and `coef`.

    Examples
    --------
    >>> from oddsmith import LogisticRegression
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
    >>> model.predict_proba([[4]]).round(2)
    array([[0.2, 0.8]])
    """

    warm_start: bool = False
    random_state: Seed = None

    def fit(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        trials: Vector | None = None,
    ) -> Self:
        """Fit the model. An `offset` is added to the log-odds of the second class.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset : vector or column name, optional
        trials : vector or column name, optional
            The cases that each row stands for. `y` then counts their events, or is a proportion
            of them, and the classes are 0 and 1.

        Returns
        -------
        self
        """
        warm = self.warm_start and self.__sklearn_is_fitted__()
        is_stochastic = self.solver == "stochastic_ascent"
        generator = (
            self._generator(0) if is_stochastic else imputing(self.missing, self.random_state)
        )
        run = Run(thread_count(self.n_jobs), self._model.fit.coef if warm else None, generator)
        return self._fit(Inputs(X, y, sample_weight, offset, trials=trials), run)

    @available_if(lambda self: self.solver == "stochastic_ascent")
    def partial_fit(
        self,
        X: Data,
        y: Vector,
        classes: ArrayLike | None = None,
        sample_weight: Vector | None = None,
    ) -> Self:
        """Take one sweep of mini-batches over these rows, from where the last fit ended.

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
        if is_dask(X):
            raise ParameterError(
                "`partial_fit` takes rows one batch after another, which would bring them all to "
                "this machine. For a Dask collection, use `fit`."
            )
        held, inputs = vars(self).get("_model"), Inputs(X, y, sample_weight)
        generator = self._generator(0 if held is None else int(held.counts.rows.sum()))
        if held is not None and issparse(X):
            backlog = queued(held, self._spec, inputs, classes, generator)
            if backlog is not None:
                self.__dict__["_model"] = backlog.model() if backlog.is_full else backlog
                return self
        return self._partial_fit(inputs, classes, Run(generator=generator))

    @property  # type: ignore[misc]
    def _model(self) -> Model[LogisticFit]:
        """Batches that wait are swept when the model is first needed."""
        try:
            held: Model[LogisticFit] | Backlog = self.__dict__["_model"]
        except KeyError:
            raise AttributeError("_model") from None
        if isinstance(held, Backlog):
            self._model = held = held.model()
        return held

    @_model.setter
    def _model(self, model: Model[LogisticFit]) -> None:
        self.__dict__["_model"] = model

    @property
    def _spec(self) -> Spec[LogisticFit]:
        return Spec(TermSettings.of(self), LogisticSettings.of(self), event=self.event)

    def _generator(self, rows_seen: int) -> np.random.Generator:
        return seeded(self.random_state, rows_seen)


def imputing(missing: str, seed: Seed) -> np.random.Generator | None:
    """What the imputations draw from, if not from their fixed seed."""
    return seeded(seed, 0) if missing == "multiple" and seed is not None else None


def seeded(seed: Seed, rows_seen: int) -> np.random.Generator:
    try:
        mixed = [int(seed), rows_seen] if isinstance(seed, int | np.integer) else seed
        return np.random.default_rng(mixed)
    except (TypeError, ValueError) as error:
        message = f"random_state must be None, a generator or a whole number, not {seed!r}."
        raise ParameterError(message) from error
