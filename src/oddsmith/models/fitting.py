"""The one `fit`. The estimators, the command and all resampling call it."""

from typing import cast

from oddsmith.design.dataset import Dataset, training_data
from oddsmith.errors import ParameterError
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.rows import sharing_cores
from oddsmith.models.model import Fit, Model
from oddsmith.models.profile import profile_of
from oddsmith.models.spec import F, Method, Run, Spec

_PLAIN = Run()


def fit(spec: Spec[F], data: Inputs | Dataset, run: Run = _PLAIN) -> Model[F]:
    """Learn the terms, tune, fit and decide. A `Dataset` has its terms already."""
    if isinstance(data, Inputs):
        data = training_data(data, spec.terms, run.threads)
    else:
        data = data.under(spec.method.gap_rule)
    if spec.method.gap_rule != "expected":
        _check_columns(data)
    event, method, tuned = data.encoding.event(spec.event), spec.method, None
    if spec.decision is not None:
        spec.decision.before_fitting(data, event)
    if spec.tuning is not None:
        tuned = spec.tuning.tune(method, data, event)
        method, run = cast("Method[F]", tuned.method), run._replace(start=tuned.start)
    fitted = method.fit(data, run if spec.event is None else run._replace(event=event))
    with sharing_cores(data.rows):  # Or BLAS would spin on a core during the next fit.
        profile = None if run.in_fold else profile_of(data, fitted)
    model = Model(data.encoding, data.counts, event, fitted, None, spec.tuning, tuned, profile)
    return model if spec.decision is None else model.decide(spec.decision)


def _check_columns(data: Dataset) -> None:
    """For the models that are no regression on the terms: Gaussian and additive ones."""
    if not data.width:
        raise ParameterError("This model needs a column. For `~ 1`, fit a logistic regression.")
    if data.encoding.schema.wiggles and data.encoding.options.gap_rule == "marginal":
        raise ParameterError("A Gaussian model cannot penalise the curve s(x). Write ns(x, 4).")


def partial_fit(spec: Spec[F], batch: Dataset, earlier: Model[Fit] | None, run: Run) -> Model[F]:
    """The model after one more batch."""
    event = batch.encoding.event(spec.event)
    counts = batch.counts if earlier is None else earlier.counts + batch.counts
    fitted, profile = spec.method.partial_fit(batch, earlier, run), None
    if earlier is None or earlier.profile is not None:
        profile = profile_of(batch, fitted, earlier.profile if earlier else None)
    return Model(batch.encoding, counts, event, fitted, profile=profile)
