"""The two reports: on a model, and on a comparison of models."""

import os
from collections.abc import Callable, Iterable, Iterator

from oddsmith import plot
from oddsmith.additive import AdditiveFit
from oddsmith.design import describe
from oddsmith.document.tree import Node, Notes, Section, TitledTable
from oddsmith.errors import counted, listed
from oddsmith.forks import require_polars
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.summary import Summary
from oddsmith.inference.notes import quotable, rows_phrase, titled
from oddsmith.io.inputs import Inputs
from oddsmith.model_selection.compare import Comparison
from oddsmith.models.model import Fit, Model
from oddsmith.notices import collecting, progress
from oddsmith.present.drawing.review import Review
from oddsmith.reporting import additive, cases, columns, decision, gaussian, logistic, performance
from oddsmith.reporting.account import Account, strongest_columns
from oddsmith.reporting.figures import gallery, plotted
from oddsmith.reporting.page import write_page
from oddsmith.reporting.verdict import is_useless, verdict
from oddsmith.reporting.wording import percent, rows
from oddsmith.storage.output import PathLike, check_output

_ACCOUNTS: dict[type[Fit], Callable[[Review], Account]] = {
    LogisticFit: logistic.account,
    GaussianFit: gaussian.account,
    AdditiveFit: additive.account,
}
_HEADINGS = {"auc": "AUC", "low": "95% low", "high": "95% high", "std_error": "Std. error"}
_ALWAYS = (
    "The figures hold only for rows like these. Check them again when the source of the rows "
    "changes."
)


def report_model(
    model: Model[Fit],
    inputs: Inputs,
    path: PathLike,
    threads: int = 1,
    comparison: Comparison | None = None,
    summary: Summary | None = None,
) -> None:
    """Write the report on a model. `comparison` is the one that chose it, if one did, and
    `summary` has the errors and intervals to show in place of the default ones."""
    require_polars("A report")
    check_output(path, [inputs.X] if isinstance(inputs.X, str | os.PathLike) else [])
    review = Review.of(model, inputs, threads, summary)
    progress("Drawing the report")
    with collecting():
        nodes = list(_model_nodes(review, comparison))
    title = titled(review.columns.view.name, model.encoding.roles.target)
    write_page(path, title, nodes, quotable(model))


def report_comparison(comparison: Comparison, path: PathLike, target: str | None = None) -> None:
    """Write the report on a comparison. `target` is the name of the labels' column."""
    require_polars("A report")
    best, names = comparison.evaluations[comparison.best], comparison.table["model"].to_list()
    whose = "the class" if target is None else f"`{target}`"
    groups = f", keeping {counted(n, 'group')} whole" if (n := comparison.n_groups) else ""
    subject = (
        f"Whether {whose} is {listed(best.classes, 6).replace('` and ', '` or ')}. "
        f"{counted(len(names), 'model')} ran on the same {best.folds} folds of "
        f"{rows(best.n_obs)}{groups}. {best.event_sentence}"
    )
    cautions = [*comparison.notes, *performance.cautions(best), *_choice_cautions(comparison)]
    findings = [
        verdict(best, comparison.cautions, subject=f"`{comparison.best}`"),
        _finding("Which model", comparison.verdict),
        decision.section(best),
    ]
    nodes = [
        _findings(subject, findings, cautions),
        _ranking(comparison),
        performance.section(best, comparison),
    ]
    write_page(path, titled("Comparison of models", target), nodes, [target, *names, *best.classes])


def _model_nodes(review: Review, comparison: Comparison | None) -> Iterator[Node]:
    model, evaluation, notes = review.model, review.evaluation, review.columns.view.notes()
    account, schema = _ACCOUNTS[type(model.fit)](review), review.columns.schema
    of_fit = [note.text for note in notes if note.is_caution]
    findings = [verdict(evaluation, review.leaks, has_cautions=bool(of_fit))]
    if evaluation is None:
        findings.append(decision.unmeasured(model.classes, model.event, model.decision))
    else:
        findings.append(decision.section(evaluation))
    is_useful = evaluation is None or not is_useless(evaluation)
    if is_useful:
        findings.append(_finding("What matters most", strongest_columns(review)))
    if comparison is not None:
        findings.append(_finding("Which model", f"{comparison.verdict} {comparison.choice}"))
    cautions = [
        *of_fit,
        *account.cautions,
        *(performance.cautions(evaluation) if evaluation else ()),
        *review.notes,
        *(f"In training: {note}" for note in describe.training_notes(schema)),
        *_choice_cautions(comparison),
    ]
    yield _findings(_subject(review), findings, cautions)
    if is_useful:
        yield cases.section(review)
    if evaluation is not None:
        yield performance.section(evaluation)
    if comparison is not None:
        yield _ranking(comparison)
    remarks = " ".join(note.text for note in notes if not note.is_caution)
    yield Section("The model", [*account.nodes, remarks] if remarks else account.nodes)
    yield columns.section(review)


def _finding(heading: str, text: str) -> Section:
    return Section(heading, [text])


def _findings(subject: str, findings: Iterable[Section], cautions: Iterable[str]) -> Section:
    beware = Section("Beware", [Notes([*cautions, _ALWAYS])], "beware")
    return Section("Findings", [subject, *findings, beware], "findings")


def _subject(review: Review) -> str:
    model = review.model
    target, classes, counts = model.encoding.roles.target, model.classes, model.counts
    whose, event = "the class" if target is None else f"`{target}`", f"`{classes[model.event]}`"
    names, size = list(review.columns.features), rows_phrase(counts, review.weight_kind)
    what = f"that {whose} is each of {len(classes)} classes ({listed(classes, 6)})"
    shares = f". The event, which curves speak of, is {event}"
    if len(classes) == 2:
        what = f"that {whose} is {event} (the event) and not `{classes[1 - model.event]}`"
        shares = f", of which {percent(counts.shares[model.event])} are {event}"
    if counts.table_rows:
        what = "that a trial is an event (`1`)" + ("" if target is None else f" of {whose}")
    source = listed(names) if len(names) <= 6 else counted(len(names), "column")
    return f"The probability {what}, from {source}. The model was fitted on {size}{shares}."


def _ranking(comparison: Comparison) -> Section:
    table = comparison.table.drop("tied", "loses_to_base_rate")
    table = table.rename(lambda name: _HEADINGS.get(name, name.replace("_", " ").capitalize()))
    caption = "Each model's held-out loss less the best one's, on the same rows."
    picture = plotted(caption, plot.comparison, comparison, 1.4 + 0.3 * len(table))
    title = f"Models by {comparison.criterion.replace('_', ' ')}, cross-validated"
    return Section("The ranking", [gallery([picture]), TitledTable(title, table)])


def _choice_cautions(comparison: Comparison | None) -> Iterator[str]:
    if comparison is not None and len(comparison.evaluations) > 1:
        yield "The best model was chosen on these rows, so its figures are a little optimistic."
