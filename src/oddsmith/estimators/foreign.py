"""Other libraries' classifiers: what can be known of them, and their output as rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import narwhals as nw
import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_class_weight

from oddsmith.design.arrays import as_weights
from oddsmith.design.labels import class_order, codes_in, event_position
from oddsmith.errors import DataError, ParameterError, suggestion
from oddsmith.io.inputs import Inputs, as_vector, is_table
from oddsmith.io.order import declared_order
from oddsmith.kernels.threads import thread_count
from oddsmith.matrix.block import Block
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.dense import Dense
from oddsmith.models.costs import complete_priors
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Floats, Label, Labels, Priors, Vector

# Options that move the class rates, each with the value that leaves them alone.
_REBALANCING: dict[str, Any] = {
    "auto_class_weights": None,
    "class_weight": None,
    "class_weights": None,
    "is_unbalance": False,
    "sampling_strategy": None,
    "scale_pos_weight": 1,
}
_PLATT_SCALED = {"CalibratedClassifierCV", "NuSVC", "SVC"}


def check_classifier(estimator: object) -> None:
    if not hasattr(estimator, "predict_proba"):
        raise ParameterError(
            f"A {type(estimator).__name__} has no `predict_proba`, so it gives no probabilities. "
            "Pass a classifier that has, or wrap this one in CalibratedClassifierCV."
        )


def thawed(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def wrapped(estimator: object) -> Any:
    """The fitted classifier inside a decision, or else the estimator itself."""
    return getattr(estimator, "estimator_", estimator)


def threads_of(estimator: object) -> int:
    return thread_count(getattr(wrapped(estimator), "n_jobs", None))


def is_own(estimator: object) -> bool:
    """Whether this is one of oddsmith's classifiers, which have a `Model` and read any input."""
    kind = type(thawed(estimator))
    return hasattr(kind, "model_") and hasattr(kind, "decide")


def final_step(estimator: Any) -> Any:
    """The classifier that gives the probabilities, inside any pipelines, searches and freezing."""
    estimator = thawed(estimator)
    if isinstance(estimator, Pipeline):
        return final_step(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return final_step(estimator.best_estimator_)
    return estimator


def inner_model(estimator: object) -> Model[Fit] | None:
    """The oddsmith model that gives the probabilities, if one does."""
    model = getattr(final_step(estimator), "model_", None)
    return model if isinstance(model, Model) else None


def weight_argument(estimator: Any, weight: Vector | None) -> dict[str, Any]:
    """`sample_weight` as this estimator's `fit` takes it."""
    prefix = ""
    while isinstance(estimator, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return {} if weight is None else {f"{prefix}sample_weight": weight}


def offset_argument(offset: Vector | None) -> dict[str, Any]:
    return {} if offset is None else {"offset": offset}


def stated_rates(estimator: object) -> Floats | None:
    """The class rates that a fitted classifier says it carries."""
    if model := inner_model(estimator):
        return model.scorer.class_rates
    step = final_step(estimator)
    for name in ("priors_", "class_prior_"):
        if getattr(step, name, None) is not None:
            return np.asarray(getattr(step, name), np.float64)
    if hasattr(step, "class_log_prior_") and type(step).__name__ != "ComplementNB":
        rates: Floats = np.exp(step.class_log_prior_)
        return rates / float(rates.sum())
    return None


def training_rates(
    fitted: Any, inputs: Inputs, told: Priors | None = None
) -> tuple[Floats | None, Floats]:
    """The class rates that a classifier carries (None if unknown), and its training shares."""
    classes, carried = np.asarray(fitted.classes_), stated_rates(fitted)
    if model := inner_model(fitted):
        shares = model.counts.shares
    else:
        y = np.ravel(np.asarray(inputs.y))
        weight = as_weights(inputs.weight, len(y))
        labels = Block(Dense.of(np.empty((len(y), 0))), codes_in(classes, y), weight)
        counts = ClassCounts.of(labels, len(classes))
        shares = counts.shares
        factors = _class_weights(fitted, counts) if carried is None and told is None else None
        if factors is not None and _saw_such_rows(fitted, inputs, labels, factors):
            carried = shares * factors / (shares @ factors)
    if told is not None:
        carried = complete_priors(told, classes, shares, "trained_priors")
    return carried, shares


def _saw_such_rows(fitted: Any, inputs: Inputs, labels: Block, factors: Floats) -> bool:
    """A frozen classifier was trained elsewhere, so check that it predicts these rows' rates."""
    if not isinstance(fitted, FrozenEstimator):
        return True
    weight = labels.weights() * factors[labels.codes]
    outcomes = labels.codes[:, None] == np.arange(len(factors))
    residuals = (outcomes - fitted.predict_proba(inputs.X)) * weight[:, None]
    return bool((residuals.sum(axis=0) ** 2 <= 3**2 * (residuals**2).sum(axis=0)).all())


def _class_weights(estimator: Any, counts: ClassCounts) -> Floats | None:
    """The factor by which a fit on rows with these counts weighed each class; None if unknown."""
    step, classes = final_step(estimator), np.asarray(estimator.classes_)
    if type(step).__name__ in _PLATT_SCALED:  # Their last stage is fitted without class weights.
        return np.ones(len(classes))
    own = getattr(step, "class_weight", None)
    if type(step).__name__ == "ComplementNB" or _rebalances(estimator, step, own):
        return None
    if own is None:
        return np.ones(len(classes))
    if isinstance(own, Mapping):
        return np.array([own.get(label, 1.0) for label in classes.tolist()], np.float64)
    # Classifiers differ on whether "balanced" counts rows or weights, and so do releases.
    is_linear = type(step).__module__.startswith("sklearn.linear_model")
    if is_linear and "sample_weight" not in signature(compute_class_weight).parameters:
        return 1 / np.maximum(counts.rows, 1e-300)
    if is_linear or np.allclose(counts.rows / counts.rows.sum(), counts.shares):
        return 1 / np.maximum(counts.weights, 1e-300)
    return None


def _rebalances(estimator: Any, step: Any, own_weights: object) -> bool:
    """Whether anything but the final step's own `class_weight` moves the class rates."""
    parameters: dict[str, Any] = {}
    for part in (estimator, step):
        parameters |= part.get_params() if hasattr(part, "get_params") else {}
    for path, value in parameters.items():
        name = path.rpartition("__")[2]
        if value is None or (name == "class_weight" and own_weights is not None):
            continue
        if name in _REBALANCING and not np.array_equal(value, _REBALANCING[name]):
            return True
    return False


def unknown_rates(estimator: object) -> ParameterError:
    return ParameterError(
        f"The class rates that this {type(final_step(estimator)).__name__} carries cannot be "
        "known here. Pass them as trained_priors=: the classes' shares of the training rows, "
        "after any weights, class weights and resampling."
    )


def event(classes: Labels, label: Label | None, inputs: Inputs) -> int:
    """The event's position, for a classifier that keeps no record of the target's order."""
    y, table = inputs.y, nw.from_native(inputs.X, eager_only=True, pass_through=True)
    if isinstance(y, str) and isinstance(table, nw.DataFrame) and y in table.columns:
        y = table[y].to_native()
    return event_position(classes, label, class_order(classes, declared_order(y)))


def without_names(inputs: Inputs) -> Inputs:
    """The same data with named columns taken out of X, as other libraries expect."""
    roles = ("y", "weight", "offset", "group")
    names = {role: name for role in roles if isinstance(name := getattr(inputs, role), str)}
    table = nw.from_native(inputs.X, eager_only=True, pass_through=True)
    if not (names and isinstance(table, nw.DataFrame)):
        return inputs
    for name in names.values():
        if name not in table.columns:
            raise DataError(f"There is no column `{name}`. {suggestion(name, table.columns)}")
    vectors: dict[str, Any] = {role: table[name].to_numpy() for role, name in names.items()}
    return replace(inputs, X=without_columns(inputs.X, [*names.values()]), **vectors)


def amounts(X: Any, columns: Sequence[str]) -> Floats | None:
    """The columns of X that hold a decision's costs, × rows."""
    if not (columns and is_table(X)):
        return None
    from oddsmith.design.roles import amounts_in
    from oddsmith.io.sources import whole_table

    return amounts_in(whole_table(X), columns)


def without_columns(X: Any, names: Sequence[str]) -> Any:
    """X less those of these columns that it has."""
    table = nw.from_native(X, eager_only=True, pass_through=True) if names else None
    return table.drop(names, strict=False).to_native() if isinstance(table, nw.DataFrame) else X


def probability_block(probabilities: object, classes: Labels, inputs: Inputs) -> Block:
    """A classifier's output as a block, with the labels and weights that were given."""
    values = np.ascontiguousarray(checked_probabilities(probabilities, classes))
    y = None if inputs.y is None else codes_in(classes, as_vector(inputs.y, "y", len(values)))
    return Block(Dense.of(values), y, as_weights(inputs.weight, len(values)))


def checked_probabilities(probabilities: object, classes: Labels) -> Floats:
    values = np.asarray(probabilities, np.float64)
    if values.ndim != 2 or values.shape[1] != len(classes):
        raise DataError(
            f"`predict_proba` gave an array of shape {values.shape}, where one column for each of "
            f"{len(classes)} classes is needed. Use a classifier of a single target."
        )
    valid = np.abs(values @ np.ones(len(classes)) - 1) < 1e-3
    if not (valid.all() and values.min(initial=0) >= -1e-9):
        row = int((valid & (values >= -1e-9).all(axis=1)).argmin())
        raise DataError(
            f"`predict_proba` gave {values[row]} at row {row}, which are not probabilities that "
            "sum to 1. Check that row, and the classifier's fit."
        )
    return values.clip(0, 1)
