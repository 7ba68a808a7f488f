"""What a drawn figure shows, in words, for a reader who cannot see it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import ConciseDateFormatter, num2date
from matplotlib.lines import Line2D

from oddsmith.plot.text import compact
from oddsmith.typedefs import Floats

_MOST_SERIES, _MOST_ROWS = 4, 8


def described(ax: Axes, content: str = "") -> str:
    """The title and axes, and then the `content`, or each row's value or each curve's course."""
    across, up = ax.get_xlabel(), ax.get_ylabel()
    sentences = [ax.get_title("left"), f"{up} against {across}" if up and across else across]
    key = ax.get_legend()
    handles: Any = [] if key is None else zip(key.legend_handles, key.texts, strict=True)
    names = {_look(line): text.get_text() for line, text in handles if isinstance(line, Line2D)}
    lines = [line for line in ax.lines if line.get_zorder() >= 2]  # Guides lie lower.
    for line in [] if content else lines[:_MOST_SERIES]:
        if course := ", ".join(dict.fromkeys(_course(ax, line))):
            sentences.append(f"{names.get(_look(line), 'Values')}: {course}")
    return " ".join(f"{'. '.join(filter(None, sentences))}. {content}".split())


def _look(line: Line2D) -> tuple[object, ...]:
    return line.get_color(), line.get_linestyle(), line.get_marker()


def _course(ax: Axes, line: Line2D) -> Iterator[str]:
    points = np.asarray(line.get_xydata())
    x, y = points[np.isfinite(points).all(axis=1)].T
    if line.get_linestyle() == "None" and not ax.get_ylabel():  # Dots in named rows.
        rows = [label.get_text() for label in ax.get_yticklabels()]
        yield from (f"{n} {compact(v)}" for n, v in zip(rows[:_MOST_ROWS], x, strict=False))
    elif len(x) > 1:
        for at in sorted(
            {0, int(y.argmin()), len(x) // 2, int(y.argmax()), len(x) - 1}, key=x.__getitem__
        ):
            yield f"{_value(ax.yaxis, y, at)} at {_value(ax.xaxis, x, at)}"


def _value(axis: Axis, values: Floats, at: int) -> str:
    value = values[at] if abs(values[at]) > 1e-4 * np.abs(values).max() else 0
    if isinstance(axis.get_major_formatter(), ConciseDateFormatter):
        return f"{num2date(value):%Y-%m-%d}"  # type: ignore[no-untyped-call]
    return compact(value)
