"""From a model and its training rows to a `Summary`: the choice of errors and of intervals."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

from oddsmith.checks import check_choice, check_flag
from oddsmith.design.dataset import Dataset, strata_of
from oddsmith.design.weights import AmbiguousWeightsError, kind_of
from oddsmith.errors import DataError, ParameterError, listed
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.clusters import LonelyStratumError
from oddsmith.inference.logistic.counts import share_gaps
from oddsmith.inference.logistic.covariance import CoefCovariance, Errors, covariance
from oddsmith.inference.logistic.few_clusters import restored
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.goodness import fit_statistics
from oddsmith.inference.logistic.pooling import pooled
from oddsmith.inference.logistic.summary import Summary
from oddsmith.inference.logistic.term_table import term_table
from oddsmith.inference.logistic.uneven_weights import allowing_for_weights
from oddsmith.io.inputs import Inputs
from oddsmith.models.model import Model
from oddsmith.notices import collecting, option
from oddsmith.typedefs import Vector

if TYPE_CHECKING:
    pass


def summarize(
    model: Model[LogisticFit],
    inputs: Inputs,
    *,
    data: Dataset | None = None,
    level: float = 0.95,
    interval: str | None = None,
    robust: bool = False,
    strata: Vector | None = None,
    threads: int = 1,
) -> Summary:
    """The summary on the training data, given again. `inputs.group` holds the clusters, if any.

    A caller that has just fitted to `inputs` passes its `data`, so that it is not encoded twice.
    """
    if model.recalibration is not None:
        raise ParameterError(
            "A recalibrated model has no errors or intervals. Use the model that it came from."
        )
    if not (isinstance(level, Real) and 1e-6 < float(level) < 1):
        raise ParameterError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    check_flag("robust", robust)
    if strata is not None:
        inputs, data, robust = replace(inputs, strata=strata), None, True
    lacks_trials = model.counts.table_rows and model.encoding.with_trials(inputs).trials is None
    if lacks_trials and inputs.weight is None:
        raise DataError("The model was fitted on events out of trials. Pass trials= here too.")
    data = data or model.labelled(inputs, threads, as_fitted=True)
    asked = model.encoding.weight_kind_for(inputs)
    weight_kind = kind_of(data.rows, data.counts, asked, robust=robust)
    fitted = Fitted.of(model, data, weight_kind, inputs, threads)
    if fitted.weight_kind == "ambiguous" and not fitted.without_errors:
        raise AmbiguousWeightsError
    if fitted.weight_kind != "sampling" and fitted.unit != 1:
        raise ParameterError(
            "This fit has a prior, which it weighed against sampling weights. To take the weights "
            'as frequencies, fit again with weight_kind="frequency".'
        )
    weighted = model.fit.settings.class_weight is not None
    kind: Errors = "robust" if robust or weighted else "model"
    kind = "design" if fitted.weight_kind == "sampling" else kind
    is_grouped = inputs.group is not None or (model.fit.family.couples_rows and kind != "model")
    if share_gaps(fitted):
        kind = "robust" if kind == "model" else kind
        is_grouped |= model.fit.imputed is not None and strata is None  # Each trial is a row there.
    kind = "cluster" if is_grouped else kind
    if strata is not None:
        kind = "stratified_cluster" if is_grouped else "stratified"
    interval = _interval(interval, model.fit, kind)
    analysed = pooled if model.encoding.options.missing == "multiple" else _analysed
    with _naming_strata(inputs, threads):
        fitted, errors, statistics = analysed(fitted, kind)
    if errors and interval == "satterthwaite":
        errors = restored(fitted, errors)
    terms = term_table(fitted, errors, level, interval)
    return Summary(terms, statistics, float(level), interval, fitted, errors)


def _analysed(
    fitted: Fitted, kind: Errors
) -> tuple[Fitted, CoefCovariance | None, Mapping[str, float]]:
    errors = None if fitted.without_errors else covariance(fitted, kind)
    errors = errors and allowing_for_weights(fitted, errors)
    return fitted, errors, fit_statistics(fitted)


@contextmanager
def _naming_strata(inputs: Inputs, threads: int) -> Iterator[None]:
    try:
        yield
    except LonelyStratumError as error:
        with collecting():  # The rows have been read once.
            known = strata_of(inputs, threads)
        names = sorted(known[code] for code in error.args[0])
        subject = "stratum {} has" if len(names) == 1 else "strata {} each have"
        unit = "row" if inputs.group is None else "cluster"
        raise DataError(
            f"The {subject.format(listed(names))} only one {unit} among the rows used, so the "
            "variance within it cannot be estimated. Merge it with a similar stratum, or leave "
            f"{option('strata', '--strata')} out, which tends to give larger errors."
        ) from None


def _interval(chosen: str | None, fit: LogisticFit, kind: Errors) -> str:
    if chosen is None:
        is_profiled = fit.method == "firth" and kind == "model" and not fit.imputed
        return "profile" if is_profiled else "wald"
    check_choice("interval", chosen, ("wald", "profile", "satterthwaite"))
    if chosen == "satterthwaite" and (kind != "cluster" or fit.imputed):
        raise ParameterError(
            f"Satterthwaite's intervals need {option('cluster=', '--cluster')}, with no strata and "
            "no multiple imputation. Use Wald intervals."
        )
    if chosen == "profile" and fit.imputed:
        raise ParameterError(
            "Profile intervals need one likelihood, and multiple imputation has one for each "
            "imputation. Use Wald intervals, which Rubin's rules pool."
        )
    if chosen == "profile" and fit.smoothing:
        raise ParameterError("A penalised curve has no profile likelihood. Use Wald intervals.")
    if chosen == "profile" and kind != "model":
        raise ParameterError(
            "Profile intervals trust the likelihood, which robust errors, clusters, strata, "
            "class weights and sampling weights do not. Use Wald intervals with those."
        )
    return chosen
