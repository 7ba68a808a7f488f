"""`compare`: the built-in models, or any estimators, on the same folds."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
from sklearn.base import clone

from oddsmith.checks import check_choice
from oddsmith.design.dataset import Dataset
from oddsmith.design.settings import TermSettings
from oddsmith.errors import ParameterError
from oddsmith.estimators import foreign
from oddsmith.estimators.base import Classifier
from oddsmith.estimators.decision import BayesDecision
from oddsmith.estimators.evaluation import probability_rows
from oddsmith.io.inputs import Inputs, is_table, rows_of
from oddsmith.kernels.threads import thread_count
from oddsmith.metrics.totals import Scored, given_forecast
from oddsmith.model_selection.candidates import SPECS, candidate_named, usual_names
from oddsmith.model_selection.compare import (
    Comparison,
    compare_models,
    resampling_to_compare,
    without_time,
)
from oddsmith.model_selection.cross_validation import Candidate
from oddsmith.models.costs import cost_columns
from oddsmith.models.decision import DecisionOptions
from oddsmith.notices import warn
from oddsmith.options import TermOptions, with_options
from oddsmith.resampling.loop import Fold
from oddsmith.typedefs import (
    Costs,
    CrossValidation,
    Data,
    Indices,
    Label,
    Priors,
    Probabilistic,
    Vector,
)

Models: TypeAlias = (
    str | Probabilistic | Iterable[str | Probabilistic] | Mapping[str, str | Probabilistic]
)


@with_options(TermOptions)
def compare(
    X: Data,
    y: Vector,
    *,
    models: Models | None = None,
    cv: CrossValidation = 5,
    groups: Vector | None = None,
    time: Vector | None = None,
    costs: Costs | None = None,
    priors: Priors | None = None,
    sample_weight: Vector | None = None,
    trials: Vector | None = None,
    event: Label | None = None,
    n_jobs: int | None = None,
    **options: object,
) -> Comparison:
    """Cross-validate several models on the same folds, and say whether the best is clearly so.

    Parameters
    ----------
    X : array, table or path
    y, groups, sample_weight, trials : vector or column name
        The rows of a group stay in one fold.
    models : names, or a mapping from name to estimator, optional
        By default `"base_rate"`, `"logistic"`, `"ridge"`, `"lda"`, `"naive_bayes"`, `"qda"`,
        `"additive"` and `"gda"`. A mapping may hold these names and any classifiers that have
        `predict_proba`.
    cv : int or splitter, default 5
        The number of folds, which are stratified by class; or a scikit-learn splitter that holds
        no row out twice, such as `TimeSeriesSplit`.
    time : vector or column name, optional
        Dates or numbers. The rows are cut into `cv` + 1 periods, and each after the first is
        scored by a fit to those before it. The column is no feature, unless `features` or
        `formula` names it.
    costs : mapping, optional
        As in `BayesDecision`. Models are then ranked by cost, and otherwise by log loss.
    priors : mapping or sequence, optional
        The class rates at which to judge the models.
    event : label, optional
        The class that the AUC speaks of; by default the second.
    features, exclude : list of str, optional
        The only columns that models see, and columns that none sees.
    weight_kind : {"auto", "frequency", "sampling"}, default "auto"
        As in the estimators. Sampling weights get design-based intervals.
    formula, categorical, missing, n_jobs
        As in the estimators. They apply to the models that are given by name.

    Returns
    -------
    Comparison
        With `table`, `best`, `simplest`, `verdict` and each model's `evaluations`.

    Examples
    --------
    >>> verdict = compare("examples/penguins.csv", "sex", costs={"male": 5}).verdict
    """
    usual = usual_names(options.get("formula"), options.get("missing"))
    chosen, inputs = (
        _by_name(usual if models is None else models),
        Inputs(X, y, sample_weight, None, groups, trials=trials, amounts=cost_columns(costs)),
    )
    terms = without_time(TermSettings.of(SimpleNamespace(**options)), time)
    if terms.formula and not any(isinstance(model, str) for model in chosen.values()):
        raise ParameterError(
            "formula applies to the models that are given by name, and there are none. Give it "
            "to each estimator, as in LogisticRegression(formula=...)."
        )
    is_own = [isinstance(m, str) or foreign.is_own(m) for m in chosen.values()]
    screens = True
    if not (any(is_own) or inputs.amounts or terms.exclude or terms.features):
        # X need mean nothing to oddsmith then: the folds come from the labels alone.
        labels = foreign.without_names(inputs)
        if not isinstance(labels.y, str):
            X, n_rows = labels.X, labels.X.shape[0] if hasattr(labels.X, "shape") else len(labels.X)
            inputs = replace(labels, X=np.arange(n_rows, dtype=float)[:, None])
            terms, screens = TermSettings(weight_kind=terms.weight_kind), False
    candidates = {name: _candidate(model, terms, X) for name, model in chosen.items()}
    threads = thread_count(n_jobs)
    resampling = resampling_to_compare(inputs, terms, threads, cv, time, in_memory=not all(is_own))
    return compare_models(
        resampling, candidates, event=event, costs=costs, priors=priors, screens=screens
    )


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, str) or hasattr(models, "fit"):
        models = [models]
    if not isinstance(models, Mapping):
        names = [model if isinstance(model, str) else type(model).__name__ for model in models]
        if len(set(names)) < len(names):
            raise ParameterError("Two models have the same name. Pass a mapping, {name: model}.")
        models = dict(zip(names, models, strict=True))
    chosen = {}
    for name, model in models.items():
        chosen[str(name)] = model = model.replace("-", "_") if isinstance(model, str) else model
        if isinstance(model, str):
            check_choice("A model", model, SPECS)
        elif isinstance(model, BayesDecision):
            raise ParameterError(
                f"`{name}` is a decision, and models are compared under one rule. Pass its "
                "estimator, and give costs= and priors= to `compare`."
            )
        else:
            foreign.check_classifier(model)
    return chosen


def _candidate(model: Any, terms: TermSettings, X: Any) -> Candidate:
    if isinstance(model, str):
        return candidate_named(model, terms)
    if not isinstance(model, Classifier):
        return partial(foreign_scores, model, X)
    own = (spec := model._spec).terms
    shared = replace(
        own,
        features=own.features or terms.features,
        exclude=(*terms.exclude, *own.exclude),
        weight_kind=terms.weight_kind if own.weight_kind == "auto" else own.weight_kind,
    )
    return replace(spec, terms=shared)


def foreign_scores(
    estimator: Any, X: Any, fold: Fold, event: int, options: DecisionOptions | None
) -> Scored:
    """Fit a clone on the training side, and score the test side."""
    fitted, data = clone(estimator), fold.resampling.data
    training, test = fold.inputs(partial(_foreign_rows, X, data))
    if options is not None:
        fitted = BayesDecision(fitted, **vars(options), event=data.encoding.classes[event])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted.fit(training.X, training.y, **foreign.weight_argument(fitted, training.weight))
    for notice in caught:
        warn(str(notice.message).strip().partition("\n")[0])
    forecast = partial(given_forecast, floored=False)  # A floor would favour it over our own.
    return Scored(probability_rows(fitted, test), forecast, getattr(fitted, "decision_", None))


def _foreign_rows(X: Any, data: Dataset, rows: Indices) -> Any:
    """Some rows of X in its own type, without the columns that are no features."""
    if not is_table(X):
        return rows_of(X, rows)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or data.source is None:
        raise ParameterError("Another library's classifier cannot read files. Pass a frame as X.")
    terms, named = data.encoding.options, data.source.inputs.named_columns
    if not (named or terms.exclude or terms.features):
        return frame[rows].to_native()
    position = data.source.inputs.X.position
    hidden = {position(name) for name in (*named, *terms.exclude)}
    offered = map(position, terms.features) if terms.features else range(len(frame.columns))
    return frame[rows, [at for at in offered if at not in hidden]].to_native()
