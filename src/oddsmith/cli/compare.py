"""`oddsmith compare`."""

from dataclasses import replace

from oddsmith.cli import console
from oddsmith.cli.folds import FoldFlags
from oddsmith.cli.options import (
    Columns,
    CostFlags,
    Data,
    Formula,
    Json,
    Reading,
    Report,
    check_outputs,
    check_report,
)
from oddsmith.cli.startup import start


def compare(
    *,
    data: Data,
    columns: Columns,
    formula: Formula = None,
    folds: FoldFlags,
    report: Report = None,
    as_json: Json = False,
    stakes: CostFlags,
    reading: Reading,
) -> None:
    """Rank the kinds of model by cross-validation, against the base rate.

    \b
    Examples:
      oddsmith compare loans.csv --target status
      oddsmith compare visits.csv -t relapse --groups patient --cost yes=10
      oddsmith compare loans.csv -t status --time opened
    """
    folds.check()
    check_outputs([report], [data])
    check_report(report)
    columns.check(formula)
    source = reading.open(data)
    start("model_selection.compare", reading=source)
    from oddsmith.model_selection.compare import compare_models

    terms = replace(columns.options(source), formula=formula)
    resampling = folds.resampling(stakes.priced(columns.inputs(source), source), terms)
    rows = resampling.data
    costs, priors = stakes.costs(rows.encoding.classes), stakes.priors()
    comparison = compare_models(resampling, event=columns.event, costs=costs, priors=priors)
    if report is not None:
        from oddsmith.reporting import report_comparison

        report_comparison(comparison, report, rows.encoding.roles.target)
        console.note(f"Wrote the report to {report}")
    console.print_result(comparison, as_json)
