"""`validate`: the bootstrap correction for optimism, for any classifier."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import TermSettings
from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.base import Classifier, printing_progress
from oddsmith.estimators.comparison import foreign_scores
from oddsmith.estimators.decision import BayesDecision
from oddsmith.estimators.foreign import threads_of
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import whole_block
from oddsmith.model_selection.optimism import (
    Validation,
    bootstrap,
    check_request,
    named_as_fitted,
    rows_to_resample,
    validate_spec,
)
from oddsmith.models.costs import cost_columns
from oddsmith.models.decision import DecisionOptions
from oddsmith.resampling.loop import Fold, Resampling
from oddsmith.resampling.splits import ListedSplit, Side
from oddsmith.typedefs import Data, Probabilistic, Vector


def validate(
    estimator: Probabilistic,
    X: Data,
    y: Vector | None = None,
    *,
    resamples: int = 200,
    random_state: int | None = 0,
    groups: Vector | None = None,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    trials: Vector | None = None,
) -> Validation:
    """Correct a model's figures on its training rows for optimism, by the bootstrap.

    The whole fit is repeated on each resample: fill values, levels, knots and any tuning.

    Parameters
    ----------
    estimator : classifier
        Any that has `predict_proba`, fitted or not. It is left as it is.
    X : array, table or path
        The training rows. They are held in memory.
    y : vector or column name
    resamples : int, default 200
    random_state : int or None, default 0
    groups : vector or column name, optional
        Whole groups are drawn, such as all the visits of a patient.
    sample_weight, offset, trials : vector or column name, optional
        As in `fit`. For a fitted model, these and `y` default to the columns that it was given.

    Returns
    -------
    Validation
        With `apparent`, `optimism` and `corrected`: mappings of `auc`, `gini`,
        `calibration_slope`, `brier`, `log_loss` and a decision's `cost`.

    Examples
    --------
    >>> result = validate(LogisticRegression(), "examples/penguins.csv", "sex", resamples=20)
    >>> result.corrected["auc"] < result.apparent["auc"]
    True
    """
    foreign.check_classifier(estimator)
    inputs = Inputs(X, y, sample_weight, offset, groups, trials=trials)
    rule = estimator if isinstance(estimator, BayesDecision) else None
    inner = foreign.thawed(rule.estimator if rule else estimator)
    if not isinstance(inner, Classifier):
        check_request(resamples, random_state)
        return _validate_foreign(estimator, inputs, resamples, random_state)
    check_request(resamples, random_state, spec := inner._spec)
    if rule is not None:
        options = {name: getattr(rule, name) for name in DecisionOptions.__dataclass_fields__}
        event = spec.event if rule.event is None else rule.event
        spec = replace(spec, decision=DecisionOptions(**options), event=event)
        inputs = replace(inputs, amounts=cost_columns(rule.costs))
    if fitted := foreign.inner_model(estimator):
        inputs = named_as_fitted(fitted, inputs)
    with printing_progress(inner.verbose):
        data = rows_to_resample(inputs, spec.terms, threads_of(inner))
        return validate_spec(spec, data, resamples, random_state)


def _validate_foreign(estimator: Any, given: Inputs, count: int, seed: int | None) -> Validation:
    if given.offset is not None or given.trials is not None:
        raise ParameterError("offset and trials need an oddsmith model. Leave them out.")
    given = foreign.without_names(given)
    if isinstance(given.y, str):
        raise ParameterError("Another library's classifier cannot read files. Pass a frame as X.")
    # X need mean nothing to oddsmith: the draws come from the labels alone.
    positions = np.arange(given.X.shape[0] if hasattr(given.X, "shape") else len(given.X))
    data = rows_to_resample(replace(given, X=positions[:, None] * 1.0), TermSettings(), 1)
    event = data.encoding.event(getattr(foreign.final_step(estimator), "event", None))
    refit = partial(foreign_scores, clone(estimator), given.X, event=event, options=None)
    # As one row with a weight, copies stay together in the classifier's own folds.
    has_folds = any(name.rpartition("__")[2] == "cv" for name in estimator.get_params())
    as_copies = not has_folds and given.weight is None
    return bootstrap(data, refit(_all_rows(data)), event, refit, count, seed, as_copies=as_copies)


def _all_rows(data: Dataset) -> Fold:
    side = Side.of((whole := whole_block(data.rows)).weights(), whole)
    return Fold(Resampling(data, [ListedSplit(side, side)]), 0, 1)
