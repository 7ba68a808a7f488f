"""What the estimators share: the translation between scikit-learn's conventions and a `Model`."""

import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from oddsmith.design.dataset import Dataset, training_data
from oddsmith.design.settings import ALLOWS_NAN, TermSettings
from oddsmith.errors import ConvergenceWarning, DataError, counted, listed
from oddsmith.estimators.decision import Deciding, shallow_copy
from oddsmith.estimators.explaining import Explaining
from oddsmith.estimators.onnx_pipelines import Convertible
from oddsmith.estimators.scoring import scoring_method
from oddsmith.io.inputs import Inputs, is_unread
from oddsmith.io.parts import OnePart
from oddsmith.kernels.threads import thread_count
from oddsmith.matrix.rows import Rows
from oddsmith.models.fitting import fit, partial_fit
from oddsmith.models.gross_shifts import FEWEST_ROWS, watch_array, watched_rows
from oddsmith.models.model import Fit, Model
from oddsmith.models.spec import Run, Spec
from oddsmith.notices import showing_progress, warn
from oddsmith.options import RunOptions, TermOptions
from oddsmith.typedefs import Data, Floats, Label, Labels, Vector

if TYPE_CHECKING:
    import polars as pl

F = TypeVar("F", bound=Fit)

_FEW_CELLS = 10_000

# A filter on scikit-learn's warning must catch ours, whose own module cannot import scikit-learn.
if not issubclass(ConvergenceWarning, exceptions.ConvergenceWarning):
    ConvergenceWarning.__bases__ += (exceptions.ConvergenceWarning,)


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(
    Convertible,
    Deciding,
    Explaining,
    ClassifierMixin,
    BaseEstimator,
    RunOptions,
    TermOptions,
    Generic[F],
):
    event: Label | None = None

    if TYPE_CHECKING:
        _model: Model[F] = field(init=False)

    @property
    def model_(self) -> Model[F]:
        """The fitted model, free of scikit-learn."""
        try:
            return self._model
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call `fit` first.") from None

    @property
    def classes_(self) -> Labels:
        return self.model_.classes

    @property
    def terms_(self) -> list[str]:
        return list(self.model_.encoding.schema.names)

    @property
    def n_features_in_(self) -> int:
        return self.model_.encoding.schema.n_inputs

    @property
    def feature_names_in_(self) -> Labels:
        schema = self.model_.encoding.schema
        if schema.from_array:
            raise AttributeError("The model was fitted on an array, which has no column names.")
        return np.array(schema.offered, dtype=object)

    @scoring_method
    def predict_proba(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The probability of each class.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        model = self.model_
        is_plain = model.encoding.schema.takes_arrays and not model.fit.has_offset
        if is_plain and offset is None and type(X) is np.ndarray and X.size < _FEW_CELLS:
            probabilities = model.few_probabilities(X)
            if len(X) >= FEWEST_ROWS:
                watch_array(model, X)
            return probabilities
        return model.probabilities(self._rows(X, offset))

    @scoring_method
    def predict_log_proba(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The log probabilities, which stay finite where the probabilities round to 0.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self.model_.log_probabilities(self._rows(X, offset))

    @scoring_method
    def predict(self, X: Data, *, offset: Vector | None = None) -> Labels:
        """The most probable class of each row.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,)
        """
        model = self.model_
        if type(X) is np.ndarray and X.size < _FEW_CELLS:
            return model.action_labels.take(model.actions(self.predict_proba(X, offset=offset)))
        inputs = model.with_costs(Inputs(X, offset=offset))
        return model.predictions(watched_rows(model, inputs, thread_count(self.n_jobs)))

    @scoring_method
    def decision_function(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The log-odds of the second class or, with more classes, the score of each.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
        """
        return self.model_.decision_scores(self._rows(X, offset))

    @scoring_method
    def flags(self, X: Data) -> "pl.DataFrame":
        """The rows whose score deserves a second look, as a table with one row for each of `X`.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        polars.DataFrame
            The booleans `unseen_level`, `filled_value` and `outside_range` (of the training
            values), and `detail`, which names the columns concerned or is empty.

        Examples
        --------
        >>> model = LogisticRegression().fit("examples/penguins.csv", "sex")
        >>> model.flags("examples/penguins.csv")["filled_value"].sum()
        2
        """
        return self.model_.encoding.flags(Inputs(X), thread_count(self.n_jobs))

    def score(
        self,
        X: Data,
        y: Vector,
        sample_weight: Vector | None = None,
        *,
        offset: Vector | None = None,
    ) -> float:
        """The share of rows that get the right class.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight, offset : vector or column name, optional

        Returns
        -------
        float
        """
        inputs = Inputs(X, y, sample_weight, offset, weight_kind="frequency")
        if not (is_unread(X) or isinstance(y, str) or isinstance(sample_weight, str)):
            from sklearn.metrics import accuracy_score

            return float(
                accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)
            )
        from oddsmith.metrics.evaluate import evaluate_model

        # The kind of weights changes only intervals, and there are none here.
        return evaluate_model(self.model_, inputs, thread_count(self.n_jobs)).totals.accuracy

    def recalibrate(
        self,
        X: Data,
        y: Vector | None = None,
        *,
        slope: bool = True,
        sample_weight: Vector | None = None,
        offset: Vector | None = None,
        trials: Vector | None = None,
    ) -> Self:
        """A copy whose level, and slope, fit new rows: its log-odds z become a + b·z.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name, optional
        slope : bool, default True
            Without it, b is 1.
        sample_weight, offset, trials : vector or column name, optional
            These and `y` default to the columns named at `fit`, as in `evaluate`.

        Returns
        -------
        estimator
            Of the same kind. Its summary has estimates, but no errors or intervals.

        Examples
        --------
        >>> birds = pl.read_csv("examples/penguins.csv", null_values="NA").drop_nulls()
        >>> model = LogisticRegression(exclude="year").fit(birds.filter(year=2007), "sex")
        >>> updated = model.recalibrate(later := birds.filter(year=2009))
        >>> round(evaluate(updated, later).metrics["calibration_slope"], 6)
        1.0
        """
        from oddsmith.model_selection.recalibration import recalibrated

        inputs, twin = Inputs(X, y, sample_weight, offset, trials=trials), shallow_copy(self)
        twin._model = recalibrated(self.model_, inputs, thread_count(self.n_jobs), slope=slope)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing in ALLOWS_NAN
        return tags

    def _named(self, positions: Iterable[int]) -> list[str]:
        return [self.model_.encoding.schema.names[position] for position in positions]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as records, so that a pickle outlives the code's own classes."""
        from oddsmith.storage.pickles import pack_model

        state = dict(super().__getstate__())
        return state | {"_model": pack_model(self._model)} if "_model" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from oddsmith.storage.pickles import unpack_model

        super().__setstate__(state)
        if "_model" in state:
            self._model = cast("Model[F]", unpack_model(state["_model"]))

    def __copy__(self) -> Self:
        return shallow_copy(self)

    def _rows(self, X: Data, offset: Vector | None = None) -> Rows:
        return watched_rows(self.model_, Inputs(X, offset=offset), thread_count(self.n_jobs))

    @property
    @abstractmethod
    def _spec(self) -> Spec[F]:
        """The parameters, checked."""

    def _fit(self, inputs: Inputs, run: Run | None = None, spec: Spec[F] | None = None) -> Self:
        spec, run = spec or self._spec, run or Run(thread_count(self.n_jobs))
        _warn_of_column_vector(inputs.y)
        with printing_progress(self.verbose):
            self._model = fit(spec, inputs, run)
        return self

    def _partial_fit(self, inputs: Inputs, classes: ArrayLike | None, run: Run) -> Self:
        spec, earlier = self._spec, self._model if self.__sklearn_is_fitted__() else None
        with printing_progress(self.verbose):
            batch = self._next_batch(inputs, spec.terms, classes)
            self._model = partial_fit(spec, batch, earlier, run)
        return self

    def _next_batch(
        self, inputs: Inputs, terms: TermSettings, classes: ArrayLike | None
    ) -> Dataset:
        """The data for `partial_fit`. The first batch fixes the encoding."""
        if not self.__sklearn_is_fitted__():
            _warn_of_column_vector(inputs.y)
            return training_data(inputs, terms, thread_count(self.n_jobs), classes, is_batch=True)
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise DataError(
                f"`classes` differs from the earlier ones, {listed(self.classes_)}. Name every "
                "class in the first call."
            )
        data = self.model_.labelled(inputs, thread_count(self.n_jobs), as_fitted=True)
        if data.dropped:
            warn(f"Dropped {counted(data.dropped, 'row')} of the batch, for gaps.")
        if not data.encoding.schema.is_raw:  # The profile reads the columns behind the terms.
            data = replace(data, source=OnePart(inputs, data.threads))
        return replace(data, encoding=data.encoding.widened(data.rows))


def _warn_of_column_vector(y: Vector) -> None:
    if getattr(y, "shape", ())[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)


def printing_progress(verbose: bool) -> AbstractContextManager[None]:
    return showing_progress(_print_progress) if verbose else nullcontext()


def _print_progress(message: str) -> None:
    print(message, file=sys.stderr)
