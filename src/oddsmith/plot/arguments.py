"""What a plot is given: fitted estimators, results, and collections of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

from oddsmith.additive import AdditiveFit
from oddsmith.errors import ParameterError
from oddsmith.forks import require_polars
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.summary import Summary
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.metrics.evaluate import evaluate_model
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.compare import Comparison
from oddsmith.models.model import F, Fit, Model
from oddsmith.present.views import VIEWS, view_of
from oddsmith.typedefs import Data, Probabilistic, Vector

Estimator: TypeAlias = Probabilistic | Model[Fit]
Estimators: TypeAlias = Estimator | Sequence[Estimator] | Mapping[str, Estimator]
Results: TypeAlias = Estimator | Evaluation | Comparison | Mapping[str, Estimator | Evaluation]

_WAYS_OUT: dict[type[Fit], str] = {
    LogisticFit: "Pass a logistic regression.",
    GaussianFit: "Use `plot.probability`, or pass a GaussianDiscriminantAnalysis.",
    AdditiveFit: "Use `plot.probability`, or pass an AdditiveLogisticRegression.",
}


def model_of(estimator: Estimator) -> Model[Fit]:
    require_polars("A plot")
    if isinstance(estimator, Model):
        return estimator
    model = cast("Any", estimator).model_ if hasattr(type(estimator), "model_") else None
    if not isinstance(model, Model) or type(model.fit) not in VIEWS:
        raise ParameterError(
            f"This needs a fitted oddsmith model, not a {type(estimator).__name__}. Another "
            "library's classifier can be drawn from the result of `evaluate`."
        )
    return model


def model_of_kind(estimator: Estimator, kind: type[F], subject: str) -> Model[F]:
    """For the plots that only one kind of model has."""
    if not isinstance((model := model_of(estimator)).fit, kind):
        raise ParameterError(f"{view_of(model).name} has no {subject}. {_WAYS_OUT[kind]}")
    return cast("Model[F]", model)


def check_result(result: object, kind: type, function: str) -> None:
    require_polars("A plot")
    if not isinstance(result, kind):
        raise ParameterError(
            f"This needs the result of `{function}`, not a {type(result).__name__}."
        )


def inputs_of(
    X: Data | None,
    y: Vector | None,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
) -> Inputs | None:
    if X is None and not (y is None and sample_weight is None and offset is None):
        raise ParameterError("Labels, weights and offsets need their rows. Pass X too.")
    return None if X is None else Inputs(X, y, sample_weight, offset)


def summary_of(model: Model[Fit], inputs: Inputs | None) -> Summary | None:
    """The source of a logistic model's intervals, if it was given rows and can have any."""
    if inputs is None or not (view := view_of(model)).has_intervals:
        return None
    return view.summary(inputs, threads=thread_count())


def named_models(
    estimators: Estimators, name_of: Callable[[Model[Fit]], str]
) -> dict[str, Model[Fit]]:
    """Models by name, from a mapping, or from one or several that `name_of` is to name."""
    if isinstance(estimators, Mapping):
        named = {str(name): model_of(each) for name, each in estimators.items()}
    else:
        named = {}
        for each in estimators if isinstance(estimators, Sequence) else [estimators]:
            name = name_of(model := model_of(each))
            named[f"{name} ({len(named) + 1})" if name in named else name] = model
    if not named:
        raise ParameterError("There are no models to draw. Pass at least one.")
    return named


def evaluations_of(source: Results, X: Data | None, y: Vector | None) -> dict[str, Evaluation]:
    """Evaluations by name. A lone one has the empty name."""
    require_polars("A plot")
    if isinstance(source, Comparison):
        source = source.evaluations
    sources = source if isinstance(source, Mapping) else {"": source}
    found = {str(name): _evaluation(each, X, y) for name, each in sources.items()}
    if len({str(each.event) for each in found.values()}) != 1:
        raise ParameterError("Pass one evaluation, or several that speak of the same event.")
    return found


def _evaluation(source: Estimator | Evaluation, X: Data | None, y: Vector | None) -> Evaluation:
    if isinstance(source, Evaluation):
        if X is not None or y is not None:
            raise ParameterError("An evaluation has its rows already. Leave X and y out.")
        return source
    model = model_of(source)
    if X is None:
        raise ParameterError("A model needs rows to be judged on. Pass X, or an evaluation.")
    return evaluate_model(model, model.encoding.weighted_as_fitted(Inputs(X, y)), thread_count())
