"""`save` and `load`."""

from dataclasses import replace
from typing import Any

import oddsmith
from oddsmith.additive import AdditiveSettings
from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.base import Classifier
from oddsmith.estimators.decision import BayesDecision
from oddsmith.gaussian import GaussianSettings
from oddsmith.glm import LogisticSettings
from oddsmith.glm.designs import ConditionalSettings, OrdinalSettings
from oddsmith.models.model import Fit, Model
from oddsmith.notices import warn
from oddsmith.storage.envelope import damaged, read_document
from oddsmith.storage.model_file import (
    FAULTS,
    EstimatorRecord,
    can_hold,
    saved_in,
    worded,
    write_model,
)
from oddsmith.storage.output import PathLike
from oddsmith.storage.records.base import Options, Value, need
from oddsmith.storage.records.model import arguments, options_of
from oddsmith.storage.values import write_any

# By the kind of method, and whether it was tuned.
_ESTIMATORS: dict[tuple[type, bool], str] = {
    (AdditiveSettings, False): "AdditiveLogisticRegression",
    (LogisticSettings, False): "LogisticRegression",
    (LogisticSettings, True): "LogisticRegressionCV",
    **{(OrdinalSettings, tuned): "OrdinalRegression" for tuned in (False, True)},
    **{(ConditionalSettings, tuned): "ConditionalLogisticRegression" for tuned in (False, True)},
    (GaussianSettings, False): "GaussianDiscriminantAnalysis",
    (GaussianSettings, True): "GaussianDiscriminantAnalysisCV",
}


def save(model: Classifier[Fit] | BayesDecision, path: PathLike) -> None:
    """Write a fitted model, or a decision on one, to a JSON file.

    The file holds no training rows and no code, and the loaded model predicts the same to the
    last bit. It is written whole or not at all.

    Parameters
    ----------
    model : estimator
        One of oddsmith's classifiers, or a `BayesDecision` on one.
    path : str or path

    Examples
    --------
    >>> save(LogisticRegression().fit("examples/penguins.csv", "sex"), "sex.json")
    """
    is_rule = isinstance(model, BayesDecision)
    inner = foreign.thawed(model.estimator_ if is_rule else model)
    if not foreign.is_own(inner):
        what = f"This decision wraps a {type(inner).__name__}, which"
        raise ParameterError(
            f"{what if is_rule else f'A {type(inner).__name__}'} is not an oddsmith model, so a "
            "model file cannot hold it. Use pickle or joblib."
        )
    fitted = (model if is_rule else inner).model_
    parameters = _not_implied(inner, implied := _implied_estimator(fitted))
    of_rule = {}
    if is_rule:
        implied._model = fitted
        of_rule = _not_implied(model, BayesDecision.of(implied, model.decision_))
    write_model(fitted, path, EstimatorRecord(parameters, of_rule))


def load(path: PathLike) -> Any:
    """Read a file that `save` or `oddsmith fit -o` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        The fitted classifier, or a `BayesDecision` if the file holds a decision.

    Raises
    ------
    ModelFileError
        If the file is missing, cut short, edited, foreign, too large, or from a newer release.

    Examples
    --------
    >>> save(LogisticRegression().fit("examples/penguins.csv", "sex"), "sex.json")
    >>> load("sex.json").predict_proba("examples/penguins.csv").shape
    (344, 2)
    """
    model, record = saved_in(read_document(path), path)
    try:
        return _rebuilt(model, arguments(record.parameters), arguments(record.decision_parameters))
    except FAULTS as fault:
        raise damaged(path, f"at `estimator`, {worded(fault)}") from fault


def _rebuilt(
    model: Model[Fit], parameters: dict[str, object], of_rule: dict[str, object]
) -> Classifier[Fit] | BayesDecision:
    for name in (*parameters, *of_rule):
        need(name != "estimator" and "__" not in name, name, "is no parameter")
    estimator: Classifier[Fit] = _implied_estimator(model).set_params(**parameters)
    own_event = of_rule.get("event") is not None
    event = model.encoding.event(estimator.event) if own_event else model.event
    estimator._model = replace(model, event=event, decision=None)
    if model.decision is None:
        return estimator
    rule: BayesDecision = BayesDecision.of(estimator, model.decision).set_params(**of_rule)
    return rule


def _implied_estimator(model: Model[Fit]) -> Classifier[Fit]:
    """The unfitted estimator that would fit this model again."""
    spec = model.spec
    name = _ESTIMATORS[type(spec.method), spec.tuning is not None]
    estimator: Classifier[Fit] = getattr(oddsmith, name)()
    defaults = arguments(options_of(estimator))
    for settings in filter(None, (spec.terms, spec.method, spec.tuning)):
        for key, value in arguments(options_of(settings)).items():
            if key in defaults and _text(key, value) not in (None, "[]", _text(key, defaults[key])):
                setattr(estimator, key, value)
    estimator.event = None if model.event == model.encoding.event() else spec.event
    return estimator


def _not_implied(estimator: object, implied: Classifier[Fit] | BayesDecision) -> Options:
    """The parameters that `load` could not work out from the model."""
    kept = {}
    for name, known in implied.get_params(deep=False).items():
        if name == "estimator":
            continue
        if (text := _text(name, value := getattr(estimator, name))) is None:
            warn(
                f"A model file cannot hold `{name}` as a {type(value).__name__}, so the loaded "
                "model has the default. Its predictions are the same."
            )
        elif text != _text(name, known):
            kept[name] = Value(value)
    return kept


def _text(name: str, value: object) -> str | None:
    """A parameter as a file would spell it, if a file can hold it."""
    return repr(write_any(value)) if can_hold(name, value) else None
