"""`oddsmith evaluate`."""

from dataclasses import replace
from typing import Annotated

from oddsmith.cli import console, saved
from oddsmith.cli.options import (
    WEIGHT_KIND,
    Data,
    Json,
    ModelPath,
    Reading,
    Report,
    Rule,
    WeightKind,
    check_outputs,
    check_report,
    check_weighted,
    flag,
)
from oddsmith.cli.startup import start_with_model


def evaluate(
    *,
    model_path: ModelPath,
    data: Data,
    target: saved.Target = None,
    weights: saved.Weights = None,
    trials: saved.Trials = None,
    weight_kind: Annotated[
        WeightKind, flag("KIND", f"{WEIGHT_KIND} By default, as at fit.")
    ] = None,
    by: Annotated[str | None, flag("COL", "Also judge each group of this column.")] = None,
    as_given: Annotated[
        bool, flag(None, "Do not weight the rows to the priors.", "--no-reweight")
    ] = False,
    report: Report = None,
    as_json: Json = False,
    rule: Rule,
    reading: Reading,
) -> None:
    """Judge a saved model on labelled rows: metrics, confusion, calibration and gains.

    \b
    Examples:
      oddsmith evaluate model.json held_out.csv --by region
      oddsmith evaluate model.json held_out.csv --threshold 0.2 --json
    """
    check_outputs([report], [model_path, data])
    check_report(report)
    source = reading.open(data)
    model = rule.applied(start_with_model(model_path, "metrics.evaluation", reading=source))
    from oddsmith.io.inputs import Inputs
    from oddsmith.kernels.threads import thread_count
    from oddsmith.metrics.evaluate import evaluate_model
    from oddsmith.present.drawing.provenance import known_overlap

    saved.check_target(model, target)
    inputs = Inputs(source, target, weight_kind=weight_kind, trials=trials)
    threads = thread_count()
    inputs = saved.weighted(model, inputs, weights)
    check_weighted(weight_kind, inputs.weight)
    divided = replace(inputs, strata=by, strata_gaps="keep")
    evaluation = evaluate_model(model, divided, threads, reweight=not as_given)
    evaluation = replace(evaluation, provenance=known_overlap(model, inputs, threads))
    if report is not None:
        from oddsmith.reporting import report_model

        report_model(model, inputs, report, threads)
        console.note(f"Wrote the report to {report}")
    console.print_result(evaluation, as_json)
