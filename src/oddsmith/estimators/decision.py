"""`BayesDecision`, and the `decide` method of oddsmith's own classifiers."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if

from oddsmith.design.arrays import as_weights
from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.explaining import Explaining
from oddsmith.estimators.onnx_pipelines import Convertible
from oddsmith.estimators.scoring import scoring_method
from oddsmith.io.inputs import Inputs, as_vector, is_unread
from oddsmith.models import posterior
from oddsmith.models.decision import Decision, DecisionOptions, shifted
from oddsmith.models.gross_shifts import watched_rows
from oddsmith.models.model import Fit, Model, amounts_of
from oddsmith.typedefs import Costs, Data, Floats, Label, Labels, Priors, Probabilistic, Vector

if TYPE_CHECKING:
    import polars as pl

    from oddsmith.inference.gaussian.summary import GaussianSummary
    from oddsmith.inference.logistic.summary import Summary

E = TypeVar("E")


class Deciding:
    """Gives a classifier that has a `model_` its `decide`."""

    def decide(
        self,
        *,
        costs: Costs | None = None,
        priors: Priors | None = None,
        threshold: float | None = None,
        abstain_cost: float | None = None,
        abstain_label: Label = "abstain",
    ) -> "BayesDecision":
        """A fitted `BayesDecision` on this model, with the same options. Nothing is refitted.

        Parameters
        ----------
        costs, priors, threshold, abstain_cost, abstain_label
            As in `BayesDecision`.

        Returns
        -------
        BayesDecision

        Examples
        --------
        >>> model = LogisticRegression().fit("examples/penguins.csv", "sex")
        >>> model.decide(costs={"male": 4}, priors={"male": 0.3}).threshold_
        0.2
        """
        options = DecisionOptions(costs, priors, threshold, abstain_cost, abstain_label)
        decided = self.model_.decide(options)  # type: ignore[attr-defined]
        rule = BayesDecision(copy(self), **vars(options))
        return rule._settle(rule.estimator, decided.decision)


def shallow_copy(estimator: E) -> E:
    """`copy` would go through `__getstate__`, which packs the model."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


def _inner_has(method: str) -> Callable[["BayesDecision"], bool]:
    return lambda rule: hasattr(rule.estimator, method)


@dataclass(eq=False, repr=False)
class BayesDecision(Convertible, Explaining, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Take the action of least expected cost, at the class rates where the model is used.

    Parameters
    ----------
    estimator : classifier
        Any that has `predict_proba`. `fit` fits a clone of it.
    costs : mapping, optional
        `{actual: cost of getting it wrong}` or `{(actual, predicted): cost}`. Unless listed,
        mistakes cost 1 and right answers nothing. A cost may be the name of a column that holds
        each row's own. That column stays a feature, unless the estimator excludes it.
    priors : mapping or sequence, optional
        The class rates to correct the probabilities to. Classes that are left out share the rest
        in their training proportions.
    threshold : float, optional
        For two classes and no costs: predict the event when its probability is at least this.
    abstain_cost : float, optional
        The cost of giving no answer, which is chosen when every answer is expected to cost more.
    abstain_label : default "abstain"
        What `predict` gives for no answer.
    event : label, optional
        The class that thresholds speak of. By default the estimator's event, or the second class
        in sorted or declared order.
    trained_priors : mapping or sequence, optional
        The class rates that another library's classifier carries, where they cannot be worked out.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : array
    actions_ : array
        The classes, then the abstain label if there is one.
    threshold_ : float
        For two classes, the event's probability above which it beats the other class.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [0, 1, 0, 1]
    >>> rule = BayesDecision(LogisticRegression(), costs={1: 500, 0: 1}).fit(X, y)
    >>> round(rule.threshold_, 6)
    0.001996
    """

    estimator: Probabilistic
    _: KW_ONLY
    costs: Costs | None = None
    priors: Priors | None = None
    threshold: float | None = None
    abstain_cost: float | None = None
    abstain_label: Label = "abstain"
    event: Label | None = None
    trained_priors: Priors | None = None

    @classmethod
    def of(cls, fitted: Any, decision: Decision) -> Self:
        """A fitted rule from a fitted classifier and a decision that was made for it."""
        options = DecisionOptions.of(decision, fitted.classes_)
        return cls(fitted, **vars(options))._settle(fitted, decision)

    def fit(
        self, X: Data, y: Vector, sample_weight: Vector | None = None, **fit_params: object
    ) -> Self:
        """Fit a clone of the estimator, and make the rule for it.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight : vector or column name, optional
        **fit_params
            Passed on to the estimator's `fit`, such as `offset`.

        Returns
        -------
        self
        """
        foreign.check_classifier(self.estimator)
        sample_weight, fit_params = self._routed("fit", sample_weight, fit_params)
        given = inputs = Inputs(X, y, sample_weight)
        if not foreign.is_own(self.estimator):
            inputs = foreign.without_names(inputs)
        fitted = clone(self.estimator)
        fitted.fit(
            inputs.X, inputs.y, **foreign.weight_argument(fitted, inputs.weight), **fit_params
        )
        classes, inner = np.asarray(fitted.classes_), foreign.inner_model(fitted)
        event = foreign.event(classes, self.event, given)
        event = inner.event if inner and self.event is None else event
        carried, shares = foreign.training_rates(fitted, inputs, self.trained_priors)
        if carried is None and self.priors is not None:
            raise foreign.unknown_rates(fitted)
        options = DecisionOptions(
            self.costs, self.priors, self.threshold, self.abstain_cost, self.abstain_label
        )
        decision = options.decision(classes, event, shares if carried is None else carried, shares)
        named = [name for name in (y, sample_weight) if isinstance(name, str)]
        return self._settle(fitted, decision, carried, named)

    @property
    def decision_(self) -> Decision:
        """The rule as plain values."""
        return self._fitted.decision

    @property
    def estimator_(self) -> Any:
        return self._fitted.estimator

    @property
    def model_(self) -> Model[Fit]:
        """The fitted model with its decision, free of scikit-learn."""
        if self._fitted.own is None:
            raise AttributeError(
                f"This decision wraps a {type(self.estimator_).__name__}, which is not an oddsmith "
                "model, so it cannot be saved or exported. Use pickle or joblib."
            )
        return self._fitted.own.model_  # type: ignore[no-any-return]

    @property
    def classes_(self) -> Labels:
        return np.asarray(self.estimator_.classes_)

    @property
    def actions_(self) -> Labels:
        return self.decision_.labels(self.classes_)

    @property
    def threshold_(self) -> float:
        if (cutoff := self.decision_.cutoff) is None:
            raise AttributeError(
                "Only a decision of two classes and fixed costs has a `threshold_`."
            )
        return cutoff

    @property
    def priors_(self) -> Floats:
        """The class rates that `predict_proba` carries."""
        rates = self._fitted.carried if self.decision_.priors is None else self.decision_.priors
        if rates is None:
            raise AttributeError(str(foreign.unknown_rates(self.estimator_)))
        return rates

    @property
    def terms_(self) -> list[str]:
        return list(self.estimator_.terms_)

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Labels:
        return np.asarray(self.estimator_.feature_names_in_)

    @scoring_method
    def predict_proba(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The probability of each class, corrected to `priors`.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        if own := self._fitted.own:
            return own.predict_proba(X, offset=offset)  # type: ignore[no-any-return]
        if self.decision_.shift is None:
            return foreign.checked_probabilities(
                self._ask("predict_proba", X, offset), self.classes_
            )
        return posterior.probabilities(self._foreign_scores(X, offset))

    @scoring_method
    def predict_log_proba(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The corrected log probabilities.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        if own := self._fitted.own:
            return own.predict_log_proba(X, offset=offset)  # type: ignore[no-any-return]
        return posterior.log_probabilities(self._foreign_scores(X, offset))

    @scoring_method
    def predict(self, X: Data, *, offset: Vector | None = None) -> Labels:
        """Each row's action, from `actions_`.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows,)
        """
        if own := self._fitted.own:
            return own.predict(X, offset=offset)  # type: ignore[no-any-return]
        return self.actions_.take(self.decision_.actions(*self._to_weigh(X, offset)))

    @scoring_method
    def expected_cost(self, X: Data, *, offset: Vector | None = None) -> Floats:
        """The expected cost of each action, as rows × `actions_`.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        ndarray of shape (rows, actions)
        """
        return self.decision_.expected_costs(*self._to_weigh(X, offset))

    @available_if(_inner_has("flags"))
    def flags(self, X: Data) -> "pl.DataFrame":
        """The estimator's `flags`: the rows whose score deserves a second look.

        Parameters
        ----------
        X : array, table or path

        Returns
        -------
        polars.DataFrame
        """
        flags: pl.DataFrame = self.estimator_.flags(X)
        return flags

    @available_if(_inner_has("summary"))
    def summary(self, *args: object, **options: object) -> "Summary | GaussianSummary":
        """The estimator's `summary`, which the decision does not change.

        Parameters
        ----------
        *args, **options
            As in the estimator's `summary`.

        Returns
        -------
        Summary or GaussianSummary
        """
        summary: Summary | GaussianSummary = self.estimator_.summary(*args, **options)
        return summary

    def score(
        self, X: Data, y: Vector, sample_weight: Vector | None = None, **params: Vector | None
    ) -> float:
        """The share of rows that get the right class. An abstention is not right.

        Parameters
        ----------
        X : array, table or path
        y : vector or column name
        sample_weight : vector or column name, optional
        **params
            Passed on to `predict`: an `offset`.

        Returns
        -------
        float
        """
        sample_weight, params = self._routed("score", sample_weight, params)
        if self._fitted.own and is_unread(X):
            return float(self._fitted.own.score(X, y, sample_weight, **params))
        inputs = foreign.without_names(Inputs(X, y, sample_weight))
        predicted = self.predict(X if self._fitted.own else inputs.X, **params)
        right = predicted == as_vector(inputs.y, "y", len(predicted)).astype(object)
        weight = as_weights(inputs.weight, len(predicted))
        return float(np.average(right, weights=weight))

    def recalibrate(
        self, X: Data, y: Vector | None = None, *, slope: bool = True, **vectors: Vector | None
    ) -> "BayesDecision":
        """The same rule, on a copy of the estimator whose level, and slope, fit new rows.

        Parameters
        ----------
        X, y, slope, **vectors
            As in the estimator's `recalibrate`. Any `priors` still set the level in the end.

        Returns
        -------
        BayesDecision
        """
        if self._fitted.own is None:
            raise ParameterError(
                "recalibrate needs an oddsmith model. Wrap another in CalibratedClassifierCV."
            )
        moved = self._fitted.own.recalibrate(X, y, slope=slope, **vectors)
        twin, inner = shallow_copy(self), copy(foreign.thawed(self.estimator_))
        inner._model = replace(moved.model_, event=inner.model_.event, decision=None)
        return twin._settle(inner, moved.model_.decision)

    def get_metadata_routing(self) -> Any:
        """The estimator's requests for metadata, unless the decision has been given its own.

        Returns
        -------
        MetadataRouter or MetadataRequest
        """
        if hasattr(self, "_metadata_request"):
            return super().get_metadata_routing()
        mapping = MethodMapping()
        for method in ("fit", "score", "predict", "predict_proba", "predict_log_proba"):
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(type(self).__name__)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _routed(
        self, method: str, weight: Vector | None, params: dict[str, Any]
    ) -> tuple[Vector | None, dict[str, Any]]:
        """The weights and the other metadata, which may have come under the estimator's aliases."""
        is_router = get_config()["enable_metadata_routing"] and not hasattr(
            self, "_metadata_request"
        )
        if params and is_router:
            params = dict(process_routing(self, method, **params).estimator[method])
        return params.pop("sample_weight", weight), params

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def __getstate__(self) -> dict[str, Any]:
        from oddsmith.storage.pickles import pack_decision

        state = dict(super().__getstate__())
        if fitted := state.get("_state"):
            state["_state"] = vars(fitted) | {"decision": pack_decision(fitted.decision)}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from oddsmith.storage.pickles import unpack_decision

        super().__setstate__(state)
        if isinstance(packed := state.get("_state"), dict):
            self._state = replace(_Fitted(**packed), decision=unpack_decision(packed["decision"]))

    def __copy__(self) -> Self:
        return shallow_copy(self)

    @property
    def _fitted(self) -> "_Fitted":
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This BayesDecision is not fitted yet. Call `fit` first.")
        return self._state

    def _settle(
        self,
        fitted: Any,
        decision: Decision,
        carried: Floats | None = None,
        named: Sequence[str] = (),
    ) -> Self:
        own = None
        if foreign.is_own(fitted):
            own = copy(foreign.thawed(fitted))
            own._model = replace(own.model_, event=decision.event, decision=decision)
            carried = own.model_.fit.class_rates if carried is None else carried
        self._state = _Fitted(fitted, decision, carried, own, named)
        return self

    def _to_weigh(self, X: Data, offset: Vector | None) -> tuple[Floats, Floats | None]:
        """The probabilities, and any costs that the rows hold."""
        if not (self.decision_.columns and self._fitted.own):
            return self.predict_proba(X, offset=offset), foreign.amounts(X, self.decision_.columns)
        model = self.model_
        rows = watched_rows(model, model.with_costs(Inputs(X, offset=offset)), self._threads)
        return model.probabilities(rows), amounts_of(rows)

    def _ask(self, method: str, X: Data, offset: Vector | None) -> Floats:
        X = foreign.without_columns(X, self._fitted.named)
        answer = getattr(self.estimator_, method)(X, **foreign.offset_argument(offset))
        return np.asarray(answer, np.float64)

    def _foreign_scores(self, X: Data, offset: Vector | None) -> Floats:
        """Classes × rows corrected log scores."""
        with np.errstate(divide="ignore"):
            if hasattr(self.estimator_, "predict_log_proba"):
                logs = self._ask("predict_log_proba", X, offset)
            else:
                logs = np.log(self._ask("predict_proba", X, offset))
        foreign.checked_probabilities(np.exp(logs), self.classes_)
        shift = self.decision_.shift
        return logs.T if shift is None else shifted(logs.T.copy(), shift)


@dataclass(frozen=True)
class _Fitted:
    """Pickles of 0.1.0 name this class and `Decision`, and the fields of both."""

    estimator: Any
    decision: Decision
    carried: Floats | None  # The estimator's class rates, where they are known.
    own: Any  # A copy of an oddsmith estimator whose model holds the decision, or else None.
    named: Sequence[str]  # The columns that were taken out of X for another library's `fit`.
