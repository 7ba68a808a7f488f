"""`oddsmith fit`."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, cast

from oddsmith.cli import console
from oddsmith.cli.method import MethodFlags
from oddsmith.cli.options import (
    Columns,
    Data,
    Json,
    Reading,
    Report,
    Rule,
    check_outputs,
    check_report,
    flag,
)
from oddsmith.cli.startup import start
from oddsmith.cli.tables import TableFlags
from oddsmith.errors import ParameterError
from oddsmith.notices import collecting, progress, warn

if TYPE_CHECKING:
    from oddsmith.design.dataset import Dataset
    from oddsmith.design.settings import TermSettings
    from oddsmith.gaussian import GaussianFit
    from oddsmith.io.inputs import Inputs
    from oddsmith.model_selection.compare import Comparison
    from oddsmith.models.model import Fit, Model
    from oddsmith.models.spec import Spec


def fit(
    *,
    data: Data,
    columns: Columns,
    output: Annotated[str | None, flag("MODEL.json", "Save the model.", "--output", "-o")] = None,
    report: Report = None,
    as_json: Json = False,
    markdown: Annotated[bool, flag(None, "Print the summary as Markdown.", "--markdown")] = False,
    method: MethodFlags,
    tables: TableFlags,
    rule: Rule,
    reading: Reading,
) -> None:
    """Fit a model to a file, and print its summary.

    \b
    Examples:
      oddsmith fit loans.csv --target status -o model.json
      oddsmith fit loans.csv -t status --event bad --cost bad=5 --prior bad=0.05
      oddsmith fit trial.xlsx -t cured --features dose,site --firth
      oddsmith fit trial.csv -t cured --formula "age * sex + bs(dose, df=4)"
      oddsmith fit pain.csv -t relief --model ordinal --order none,some,full
      oddsmith fit pairs.csv -t case --model conditional --groups pair
      oddsmith fit flowers.parquet -t species --model auto
    """
    check_outputs([output, report, tables.path], [data])
    check_report(report)
    columns.check(method.formula)
    if markdown and as_json:
        raise ParameterError("--markdown does not go with --json. Leave one out.")
    method.check()
    if method.is_conditional and (report is not None or rule != Rule()):
        from oddsmith.glm.families.conditional import only_within_groups

        raise only_within_groups()
    tables.check()
    source = reading.open(data)
    start(
        "present.overview",
        "models.fitting",
        "model_selection.leaks",
        "design.table_loading",
        "storage.model_file",
        reading=source,
    )
    from oddsmith.design.weights import AmbiguousWeightsError
    from oddsmith.kernels.threads import thread_count
    from oddsmith.model_selection.leaks import leak_notes
    from oddsmith.present.overview import Extra, Overview
    from oddsmith.storage.model_file import write_model

    inputs = replace(columns.inputs(source), offset=method.offset, group=method.cluster)
    inputs = rule.priced(replace(inputs, sets=method.sets), source)
    options = replace(columns.options(source), formula=method.formula)
    # So that fitting the saved model again leaves these out too.
    for column in filter(None, (method.cluster, None if method.sets else method.groups)):
        options = replace(options, exclude=(*options.exclude, column))
    if (strata := method.strata) and not _is_named(strata, options):
        options = replace(options, exclude=(*options.exclude, strata))
    model, dataset, comparison = _fitted(inputs, options, columns.event, method, rule)
    summary, left_out = None, None
    progress("Working out the summary")
    try:
        summary = method.summary(model, inputs, dataset)
    except AmbiguousWeightsError as question:  # The fit itself does not depend on the answer.
        if report is None:  # A report asks for itself, once the model is saved.
            warn(f"The estimates are printed without errors. {question}")
    if method.leave_one_out:
        from oddsmith.inference.gaussian.left_out import LeaveOneOut

        progress("Leaving out each row")
        left_out = LeaveOneOut.of(cast("Model[GaussianFit]", model), dataset)
    extras = [*tables.made(summary)]
    if method.normality:
        from oddsmith.inference.gaussian.normality import Normality

        tests = Normality.of(cast("Model[GaussianFit]", model), dataset).table()
        extras.append(Extra("normality", "Normality by class: Mardia's tests", tests))
    if output is not None:
        write_model(model, output)
        console.note(f"Saved the model to {output}")
    if report is not None:
        from oddsmith.reporting import report_model

        report_model(model, inputs, report, thread_count(), comparison, summary)
        console.note(f"Wrote the report to {report}")
    overview = Overview(model, summary, comparison, left_out, is_brief=markdown, extras=extras)
    overview = replace(overview, cautions=[note.text for note in leak_notes(model, dataset)])
    if not as_json:
        console.leave_unsaid(overview.notes)
    console.print_result(overview.to_markdown().rstrip() if markdown else overview, as_json)


def _is_named(column: str, options: "TermSettings") -> bool:
    """Whether the user asks for it as a feature."""
    in_formula = re.search(rf"(?<!\w){re.escape(column)}(?!\w)", options.formula or "")
    return bool(in_formula) or column in (options.features or ())


def _fitted(
    inputs: "Inputs",
    options: "TermSettings",
    event: str | None,
    method: MethodFlags,
    rule: Rule,
) -> tuple["Model[Fit]", "Dataset", "Comparison | None"]:
    from oddsmith.design.dataset import training_data
    from oddsmith.design.weights import kind_of
    from oddsmith.kernels.threads import thread_count
    from oddsmith.models import fitting

    spec, comparison = method.spec(options, event), None
    if spec is None:
        spec, data, comparison = _chosen(inputs, options, event, method, rule)
    else:
        data = training_data(inputs, spec.terms, thread_count())
    kind = options.weight_kind
    is_survey = method.robust or method.strata is not None
    if is_survey and kind_of(data.rows, data.counts, kind, robust=True) == "sampling":
        # The fit, and the saved model, take the weights as the summary will.
        options = replace(data.encoding.options, weight_kind="sampling")
        data = replace(data, encoding=replace(data.encoding, options=options))
    progress("Fitting")
    model = fitting.fit(replace(spec, decision=rule.options(data.encoding.classes)), data)
    if model.tuned is not None:
        console.note(model.tuned.describe())
    return model, data, comparison


def _chosen(
    inputs: "Inputs", options: "TermSettings", event: str | None, method: MethodFlags, rule: Rule
) -> tuple["Spec[Fit]", "Dataset", "Comparison"]:
    """The simplest of the models that tie with the best, and the rows under its terms."""
    from oddsmith.design.dataset import training_data
    from oddsmith.model_selection.candidates import SPECS
    from oddsmith.model_selection.compare import compare_models

    resampling = method.folds.resampling(inputs, options)
    data, classes = resampling.data, resampling.data.encoding.classes
    if asked := rule.options(classes):
        asked.before_fitting(data, data.encoding.event(event))
    costs, priors = rule.costs(classes), rule.priors()
    # The model that is chosen gets screened.
    comparison = compare_models(resampling, event=event, costs=costs, priors=priors, screens=False)
    spec = replace(SPECS[comparison.simplest](data.encoding.options), event=event)
    if spec.terms.formula != options.formula:
        with collecting():
            data = training_data(inputs, spec.terms, data.threads)
    return spec, data.under(spec.method.gap_rule), comparison
