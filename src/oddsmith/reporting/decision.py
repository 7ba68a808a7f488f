"""What the decision does to how many rows and at what cost, and the control that moves it.

Every text that the control can show is written here. Its script only swaps them in.
"""

import html
import json
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from oddsmith.document.tree import Figure, Node, Section, TitledTable
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.models.costs import error_costs
from oddsmith.models.decision import Decision
from oddsmith.present.drawing import curves
from oddsmith.present.drawing.thresholds import Stop, stops
from oddsmith.reporting.wording import amount, brief, percent
from oddsmith.typedefs import Labels

_HEADING = "What the decision does"
_MOST_COSTS = 6
_PRINTED = 2  # Other thresholds on each side of the rule's, for a page with no control.
_CONTROL = """<label for="threshold">Try another threshold: <output></output></label>
<button type="button">Reset</button>
<input id="threshold" type="range" min="0" max="{last}" value="{own}" autocomplete="off"
 data-stops='{stops}'>"""


def unmeasured(classes: Labels, event: int, decision: Decision | None) -> Section:
    return Section(_HEADING, [" ".join(_rule(classes, event, decision))], "decision")


def section(evaluation: Evaluation) -> Section:
    rule = [*_rule(evaluation.classes, evaluation.event_position, evaluation.decision)]
    nodes: list[Node] = [" ".join([*rule, *_outcome(evaluation)])]
    if found := stops(evaluation):
        nodes += _movable(evaluation, found)
    else:
        nodes.append(Section("", [TitledTable("", _actions(evaluation))], "actions"))
    return Section(_HEADING, nodes, "decision")


def is_priced(decision: Decision | None) -> bool:
    return decision is not None and decision.has_costs


def _rule(classes: Labels, event: int, decision: Decision | None) -> Iterator[str]:
    yield (decision or Decision(event, error_costs(len(classes)))).describe(classes)
    if decision is None or not decision.has_costs:
        yield "No costs were given, so all mistakes count alike."
        return
    costs = np.array([[f"{cost:,.6g}" for cost in row] for row in decision.costs], object)
    for column, action, k in () if decision.cells is None else np.argwhere(decision.cells):
        costs[action, k] = f"the row's `{decision.columns[column]}`"
    costs, is_wrong = costs[: len(classes)], ~np.eye(len(classes), dtype=bool)
    if len(classes) == 2 and (costs.diagonal() == "0").all():
        miss, alarm = costs[1 - event, event], costs[event, 1 - event]
        yield f"A missed `{classes[event]}` costs {miss}, and a false alarm {alarm}."
        return
    stated = []
    for k, own in enumerate(costs.T):
        unusual = np.flatnonzero(own != np.where(is_wrong[k], "1", "0"))
        if len(unusual) and (own == np.where(is_wrong[k], own[k - 1], "0")).all():
            stated.append(f"getting `{classes[k]}` wrong costs {own[k - 1]}")
        else:
            stated += [
                f"predicting `{classes[a]}` for `{classes[k]}` costs {own[a]}" for a in unusual
            ]
    rest = "any other mistake costs 1" if stated else "a mistake costs 1"
    if len(stated) > _MOST_COSTS:
        rest = f"{len(stated) - _MOST_COSTS} more costs were given"
    text = "; ".join([*stated[:_MOST_COSTS], rest])
    yield f"{text[0].upper()}{text[1:]}."


def _outcome(evaluation: Evaluation) -> Iterator[str]:
    metrics, decision = evaluation.metrics, evaluation.decision
    if "abstained" in metrics:
        yield f"It abstains in {percent(metrics['abstained'])} of rows."
    if is_priced(decision) and (flat := curves.baseline(evaluation).cost) is not None:
        yield (
            f"The cost is {brief(metrics['cost'])} per row, against {brief(flat)} for treating "
            "all rows alike."
        )
    caught = curves.operating_point(evaluation).sensitivity
    if decision is None and len(evaluation.classes) == 2 and caught < 0.5:
        yield (
            f"Most `{evaluation.event}` rows are missed. If a miss costs more than a false alarm, "
            "give costs, and the threshold will follow."
        )
    if evaluation.unweighted is not None:
        yield "The counts are weighted to the given class rates."
    elif evaluation.sample is not None:
        yield "The counts are sums of weights."


def _actions(evaluation: Evaluation) -> pl.DataFrame:
    confusion, decision = evaluation.totals.confusion, evaluation.decision
    taken, right = confusion.sum(axis=0), confusion.diagonal()
    table = {
        "Rows": [*map(amount, taken)],
        "Share": [*map(percent, taken / taken.sum())],
        "Right": [*map(amount, right), ""][: len(taken)],
    }
    if decision is not None and decision.has_costs:
        table["Cost"] = [*map(amount, evaluation.totals.cost_table(decision).sum(axis=0))]
    return pl.DataFrame({"Action": evaluation.confusion.columns[1:], **table})


def _movable(evaluation: Evaluation, found: Sequence[Stop]) -> Iterator[Node]:
    own = next(at for at, stop in enumerate(found) if stop.is_in_force)
    texts = [_texts(evaluation, stop, found[own]) for stop in found]
    event, other = evaluation.event, evaluation.classes[1 - evaluation.event_position]
    price = "Cost" if is_priced(evaluation.decision) else "Mistakes"
    names = f"Rows predicted `{event}`", f"Rows predicted `{other}`", f"`{event}` caught", price
    shown = json.dumps(texts, separators=(",", ":"))
    # The attribute is in single quotes, so that JSON's double ones need no escape.
    stored = html.escape(shown, quote=False).replace("'", "&#39;")
    yield Figure(_CONTROL.format(last=len(found) - 1, own=own, stops=stored), "", "control")
    tiles = [Section(name, texts[own][1 + 2 * at : 3 + 2 * at]) for at, name in enumerate(names)]
    yield Section("", tiles, "tiles")
    lines = []
    for stop in _printed(found, own):
        (_, alarms), (misses, hits) = _event_last(evaluation, stop)
        counts = map(amount, (hits + alarms, misses, alarms, _cost(evaluation, stop)))
        lines.append((_name(stop), *counts))
    headings = ["Threshold", "Alarms", "Missed", "False alarms", price]
    yield Section("", [TitledTable("", pl.DataFrame(lines, headings, orient="row"))], "fixed")


def _printed(found: Sequence[Stop], own: int) -> list[Stop]:
    """The rule's stop, and those nearest to a half and to twice its odds, and so on."""
    thresholds = np.array([stop.threshold for stop in found])
    odds = thresholds[own] * 2.0 ** np.arange(-_PRINTED, _PRINTED + 1)
    wanted = odds / (odds + 1 - thresholds[own])
    return [found[at] for at in sorted({own, *np.abs(thresholds - wanted[:, None]).argmin(axis=1)})]


def _texts(evaluation: Evaluation, stop: Stop, own: Stop) -> list[str]:
    """The threshold, and then each tile's figure and its detail."""
    (passes, alarms), (misses, hits) = _event_last(evaluation, stop)
    marked, cleared, total = hits + alarms, passes + misses, evaluation.total_weight
    cost, change = _cost(evaluation, stop), ""
    if not stop.is_in_force:
        more = cost - _cost(evaluation, own)
        change = f" {amount(abs(more))} {'more' if more > 0 else 'less'} than the rule in force."
        change = " As under the rule in force." if abs(more) <= 1e-9 * abs(cost) else change
    each = f"{brief(cost / total)} per row"
    return [
        _name(stop),
        amount(marked),
        f"{percent(marked / total)} of all. Right: {amount(hits)}. False alarms: {amount(alarms)}.",
        amount(cleared),
        f"{percent(cleared / total)} of all. Right: {amount(passes)}. Missed: {amount(misses)}.",
        percent(hits / (hits + misses)) if hits + misses else "none",
        f"{percent(hits / marked)} of the alarms are right." if marked else "There is no alarm.",
        amount(cost),
        f"{each if is_priced(evaluation.decision) else f'{percent(cost / total)} of all'}.{change}",
    ]


def _name(stop: Stop) -> str:
    return (
        f"{stop.threshold:.{4 if stop.threshold < 0.99 else 6}g}{' (in force)' * stop.is_in_force}"
    )


def _event_last(evaluation: Evaluation, stop: Stop) -> list[list[float]]:
    order = 1 if evaluation.event_position else -1
    cells: list[list[float]] = stop.confusion[::order, ::order].tolist()
    return cells


def _cost(evaluation: Evaluation, stop: Stop) -> float:
    costs = error_costs(2) if evaluation.decision is None else evaluation.decision.costs
    return float((stop.confusion * costs.T).sum())
