"""`evaluate` and `estimate_priors`, for oddsmith's classifiers and for any other."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from oddsmith.design.strata import with_strata
from oddsmith.errors import DataError, ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.decision import BayesDecision
from oddsmith.estimators.foreign import threads_of
from oddsmith.inference.label_shift import estimate_rates, rates_from_probabilities
from oddsmith.io.inputs import Inputs, is_table
from oddsmith.io.parts import Part
from oddsmith.kernels.threads import thread_count
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.matrix.rows import MemoryRows
from oddsmith.metrics.evaluate import evaluate_model, evaluate_rows
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.metrics.risks import evaluate_risks
from oddsmith.metrics.totals import Scored, given_forecast
from oddsmith.models.costs import complete_priors
from oddsmith.models.gross_shifts import unwatched
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Data, Label, Priors, Probabilistic, Vector


def evaluate(
    model: Probabilistic | Vector,
    X: Data | None = None,
    y: Vector | None = None,
    *,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    trials: Vector | None = None,
    event: Label | None = None,
    weight_kind: str | None = None,
    by: Vector | None = None,
    reweight: bool = True,
) -> Evaluation:
    """Judge a fitted classifier's probabilities, and its decisions, on labelled rows.

    Parameters
    ----------
    model : classifier, probabilities or column name
        Any that has `predict_proba`. A `BayesDecision` is judged on its actions and their cost.
        Or the event's probability in each row, or a matrix with a column for each class.
    X : array, table or path
        Not for a vector of probabilities.
    y : vector or column name, optional
        By default, the column that was named at `fit`.
    sample_weight, offset : vector or column name, optional
        By default, each is the column that was named at `fit`; rows are unweighted if X lacks
        that column of weights.
    trials : vector or column name, optional
        With it, `y` counts events. By default, the column named at `fit`, if the table has it.
    event : label, optional
        The class that ranks and calibration speak of. By default the model's event.
    weight_kind : {"auto", "frequency", "sampling"}, optional
        As in the estimators, and by default the model's. It changes only the intervals.
    by : vector or column name, optional
        Each row's group, for `segments`. It may be a feature too.
    reweight : bool, default True
        Weight the rows to a decision's priors, if their class rates are clearly others.

    Returns
    -------
    Evaluation
        With `metrics`, `confusion`, `calibration`, `gains`, `net_benefit` and more.

    Examples
    --------
    >>> birds = pl.read_csv("examples/penguins.csv", null_values="NA").drop_nulls()
    >>> model = LogisticRegression(exclude="year").fit(birds.filter(year=2007), "sex")
    >>> round(evaluate(model, birds.filter(year=2008)).metrics["auc"], 2)
    0.99
    """
    inputs = Inputs(X, y, sample_weight, offset, weight_kind=weight_kind, trials=trials)
    if by is not None:
        inputs = replace(inputs, strata=by, strata_gaps="keep")
    if _are_risks(model):
        if y is None and not (isinstance(model, str) or is_table(X)):
            inputs = replace(inputs, X=None, y=X)
        return evaluate_risks(model, inputs, event, thread_count())
    model = cast("Probabilistic", model)
    if X is None:
        raise DataError("X is None. A model needs rows to be judged on.")
    if own := own_model(model):
        own = own if event is None else replace(own, event=own.encoding.event(event))
        inputs = own.encoding.weighted_as_fitted(inputs)
        return evaluate_model(own, inputs, threads_of(model), reweight=reweight, marks=True)
    if trials is not None:
        raise ParameterError(
            "trials needs an oddsmith model. For another, give events and non-events rows of their "
            "own, with the counts as sample_weight."
        )
    if y is None:
        raise DataError("y is None. Give the labels, or the name of their column.")
    classes, last = np.asarray(model.classes_), foreign.final_step(model)
    decision = last.decision_ if isinstance(last, BayesDecision) else None
    inner = foreign.inner_model(model)
    speaker = decision or inner
    position = speaker.event if speaker and event is None else foreign.event(classes, event, inputs)
    if isinstance(by, str):  # It stays in X only if the classifier was fitted with it.
        inputs = replace(inputs, strata=foreign.without_names(Inputs(X, by)).y)
        if by not in getattr(model, "feature_names_in_", ()) and by not in inputs.named_columns:
            inputs = replace(inputs, X=foreign.without_columns(X, [by]))
    rows = probability_rows(model, inputs)
    if weight_kind is None:
        weight_kind = inner.encoding.options.weight_kind if inner else "auto"
    counts = rows.sum(partial(ClassCounts.of, n_classes=len(classes)))
    scored = Scored(rows, given_forecast, decision)
    result = evaluate_rows(
        scored, counts, classes, position, inputs, weight_kind, reweight=reweight
    )
    return replace(result, by=by) if isinstance(by, str) else result


def _are_risks(model: object) -> bool:
    return isinstance(model, str | list | tuple) or hasattr(type(model), "__array__")


def estimate_priors(
    model: Probabilistic,
    X: Data,
    *,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    trained_priors: Priors | None = None,
) -> dict[Label, float]:
    """The class rates in unlabelled rows, if each class looks as it did in training.

    This is the maximum-likelihood estimate, to which the EM algorithm converges.

    Parameters
    ----------
    model : classifier
        Fitted, and with calibrated probabilities.
    X : array, table or path
    sample_weight, offset : vector or column name, optional
    trained_priors : mapping or sequence, optional
        The class rates that another library's classifier carries, where it does not state them.

    Returns
    -------
    dict
        A rate for each class, ready to be passed as `priors`.

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> rule = model.decide(priors=estimate_priors(model, birds))
    """
    inputs = Inputs(X, None, sample_weight, offset)
    if own := own_model(model):
        if trained_priors is not None:
            raise ParameterError("An oddsmith model knows its rates. Leave trained_priors out.")
        return estimate_rates(own, own.rows(inputs, threads_of(model)))
    classes, carried = np.asarray(model.classes_), foreign.stated_rates(model)
    if trained_priors is not None:
        shares = np.ones(len(classes)) if carried is None else carried
        carried = complete_priors(trained_priors, classes, shares, "trained_priors")
    if carried is None:
        raise foreign.unknown_rates(model)
    return rates_from_probabilities(probability_rows(model, inputs), classes, carried)


def own_model(estimator: Any) -> Model[Fit] | None:
    """The fitted model of an estimator that reads data oddsmith's way; None for any other."""
    foreign.check_classifier(estimator)
    inner = estimator.estimator_ if isinstance(estimator, BayesDecision) else estimator
    if foreign.is_own(inner):
        return estimator.model_  # type: ignore[no-any-return]
    if not hasattr(estimator, "classes_"):
        raise NotFittedError(
            f"This {type(estimator).__name__} is not fitted yet. Call `fit` first."
        )
    return None


def probability_rows(estimator: Probabilistic, inputs: Inputs) -> MemoryRows:
    """Another library's probabilities as rows, with the labels and weights that were given."""
    inputs = foreign.without_names(inputs)
    with unwatched():
        probabilities = estimator.predict_proba(inputs.X, **foreign.offset_argument(inputs.offset))
    block = foreign.probability_block(probabilities, np.asarray(estimator.classes_), inputs)
    if isinstance(last := foreign.final_step(estimator), BayesDecision):
        block = replace(block, amounts=foreign.amounts(inputs.X, last.decision_.columns))
    if inputs.strata is not None:
        block = replace(block, group=with_strata(None, Part(inputs), block.n_rows, None))
    return MemoryRows.of(block, thread_count())
