"""How a typical case on each side gets its score: tables with bars, which wrap and read aloud."""

import html
from collections.abc import Iterator

from scipy.special import expit

from oddsmith.document.formats import printable
from oddsmith.document.tree import Figure, Node, Section
from oddsmith.errors import ParameterError, counted
from oddsmith.present.drawing.review import Review
from oddsmith.present.drawing.typical import FEWEST_ROWS, Case, typical_cases
from oddsmith.reporting.figures import gallery
from oddsmith.reporting.wording import percent

_MOST_CASES, _MOST_PARTS = 6, 6
_HEADING = "How a typical case gets its score"


def section(review: Review) -> Section:
    model = review.model
    try:
        cases = typical_cases(model, review.data)
    except ParameterError as error:
        return Section(_HEADING, [str(error)])
    is_two, shown = len(model.classes) == 2, cases[:_MOST_CASES]
    if is_two:
        event = f"`{model.classes[model.event]}`"
        reading = (
            f"Each column pushes the score up, toward {event}, or down. “Chance” turns the running "
            f"total, which is in log-odds, into the probability of {event}."
        )
    else:
        reading = (
            "Each column adds to the lead of a row's likeliest class over its next likeliest, or "
            "takes from it. The lead is in log-odds: 1 is nearly 3 to 1, and 3 is 20 to 1."
        )
    reading += " A case is an average of rows, and no real one."
    if len(cases) > len(shown):
        reading += f" The {len(shown)} commonest are shown."
    elif len(cases) < (len(model.action_labels) if is_two else len(model.classes)):
        reading += f" A side with fewer than {FEWEST_ROWS} rows is left out."
    steps = [_steps(case) for case in shown]
    reach = max((abs(value) for each in steps for _, value in each), default=0) or 1
    figures = [
        Figure(
            "".join(_table(case, own, reach, has_chance=is_two)),
            f"A typical row {'predicted' if is_two else 'that is most likely'} `{case.label}`",
            "case",
        )
        for case, own in zip(shown, steps, strict=True)
    ]
    nodes: list[Node] = [reading, gallery(figures)]
    return Section(_HEADING, nodes if figures else [])


def _steps(case: Case) -> list[tuple[str, float]]:
    steps = sorted(case.parts.items(), key=lambda part: -abs(part[1]))
    if len(rest := steps[_MOST_PARTS:]) < 2:
        return steps
    return [*steps[:_MOST_PARTS], (counted(len(rest), "other"), sum(value for _, value in rest))]


def _table(
    case: Case, steps: list[tuple[str, float]], reach: float, *, has_chance: bool
) -> Iterator[str]:
    def line(name: str, score: str, total: float, bar: str = "") -> str:
        chance = f"<td>{percent(float(expit(total)))}</td>" * has_chance
        return (
            f'<tr><th scope="row" dir="auto">{html.escape(printable(name))}</th>'
            f"<td>{bar}{score.replace('-', '−')}</td>{chance}</tr>"
        )

    total = case.base
    yield f"<table><thead><tr><th>Column</th><th>{'Score' if has_chance else 'Lead'}</th>"
    yield f"{'<th>Chance</th>' * has_chance}</tr></thead><tbody>"
    yield line("The average row", f"{total:z.2f}", total)
    for name, value in steps:
        side, width = "up" if value > 0 else "down", 50 * abs(value) / reach
        bar = f'<span class="bar"><i class="{side}" style="width:{width:.1f}%"></i></span>'
        yield line(name, f"{value:+z.2f}", total := total + value, bar)
    yield f"</tbody><tfoot>{line('The typical case', f'{total:z.2f}', total)}</tfoot></table>"
