"""From a model, or its scores, and labelled rows to an `Evaluation`."""

from dataclasses import replace

from oddsmith.design.dataset import strata_of
from oddsmith.design.weights import sample_counts
from oddsmith.errors import DataError
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.class_counts import ClassCounts
from oddsmith.metrics.evaluation import Evaluation, needs_weighting
from oddsmith.metrics.segments import segment_totals
from oddsmith.metrics.totals import Scored
from oddsmith.models.model import Fit, Model
from oddsmith.typedefs import Floats, Labels


def evaluate_model(
    model: Model[Fit],
    inputs: Inputs,
    threads: int = 1,
    *,
    reweight: bool = True,
    marks: bool = False,
) -> "Evaluation":
    """Judge a model, and its decision if it has one, on labelled rows, and on any strata.
    With `marks`, the result says if they are its training rows."""
    data, kind = model.labelled(inputs, threads), model.encoding.weight_kind_for(inputs)
    scored, labels = Scored.of(model, data.rows), (model.classes, model.event)
    result = evaluate_rows(scored, data.counts, *labels, inputs, kind, threads, reweight=reweight)
    return replace(result, provenance="training") if marks and model.is_fitted_on(data) else result


def evaluate_rows(
    scored: Scored,
    counts: ClassCounts,
    classes: Labels,
    event: int,
    inputs: Inputs,
    weight_kind: str,
    threads: int = 1,
    *,
    reweight: bool = True,
) -> "Evaluation":
    """With `reweight`, rows whose class rates are not the decision's priors are weighted to be."""
    sample = sample_counts(scored.rows, counts, weight_kind)
    priors = scored.decision.priors if scored.decision and reweight else None
    scale = (
        None
        if priors is None or not needs_weighting(counts, sample, priors)
        else priors / counts.shares
    )
    parts = {}
    if inputs.strata is not None:
        names = strata_of(inputs, threads)
        found = segment_totals(scored, names, len(classes), event, sample is not None, scale)
        for name, (totals, own) in found.items():
            part = Evaluation(classes, event, scored.decision, totals, sample=sample and own)
            parts[name] = replace(part, unweighted=None if scale is None else own)
    return replace(
        evaluate_scored(scored, classes, event, sample, scale),
        weight_column=inputs.weight if isinstance(inputs.weight, str) else None,
        unweighted=None if scale is None else counts,
        by=inputs.strata if isinstance(inputs.strata, str) else None,
        parts=parts,
    )


def evaluate_scored(
    scored: Scored,
    classes: Labels,
    event: int,
    sample: ClassCounts | None = None,
    scale: Floats | None = None,
) -> "Evaluation":
    """`sample` has the rows' counts if their weights are sampling weights."""
    totals = scored.totals(len(classes), event, sampling=sample is not None, scale=scale)
    if not totals.confusion.any():
        raise DataError("No row has a positive weight, so there is nothing to evaluate.")
    return Evaluation(classes, event, scored.decision, totals, sample=sample)
