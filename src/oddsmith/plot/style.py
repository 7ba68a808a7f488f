"""The one style. It is set on each axes, so Matplotlib's global settings stay as they are."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from oddsmith.errors import ParameterError
from oddsmith.plot.text import compact, inches, keep_as_text, wrapped
from oddsmith.present.drawing.slices import PlotRange
from oddsmith.typedefs import Floats, Indices

Key: TypeAlias = list[tuple[str, Artist]]
Panels: TypeAlias = Axes | Sequence[Axes] | NDArray[np.object_] | None

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
INK, MUTED, FAINT = "#222222", "#666666", "#E6E6E6"
SIZE = (5.6, 4.2)  # Inches.
SMALL = 9  # Points.
OWN = "oddsmith"  # Marks a figure that is not the user's, and so may grow to fit its labels.
_LINE = 0.15  # Inches, of small text.

_MARKERS = "os^DvP"  # Fewer than the colours, so that pairs of the two do not soon repeat.
_DASHES = ("-", "--", "-.", ":")
_MOST_INSIDE, _MOST_LISTED = 5, 12  # Entries of a legend.


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def marker(position: int) -> str:
    return _MARKERS[position % len(_MARKERS)]


def line(position: int, **changes: Any) -> dict[str, Any]:
    """A series' look. Dashes keep series apart on a monochrome printer."""
    dashes = _DASHES[position % len(_DASHES)]
    return {"color": colour(position), "linestyle": dashes, "lw": 1.8, **changes}


def guide(ink: str = MUTED) -> dict[str, Any]:
    """The look of a line of reference."""
    return {"color": ink, "lw": 0.9, "linestyle": (0, (2, 2)), "zorder": 1.5}


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The given axes, or those of a new figure, in the style."""
    return panels(ax, 1, size)[0]


def panels(ax: Panels, count: int, size: tuple[float, float], columns: int = 3) -> list[Axes]:
    """So many styled axes: new ones, those given, or the parts of the one that is given."""
    shape = -(-count // columns), min(count, columns)
    if ax is None:
        import matplotlib.pyplot as plt  # It picks a backend, which a report does not need.

        figure = plt.figure(figsize=(size[0] * shape[1], size[1] * shape[0]), layout="constrained")
        figure.set(facecolor="white", gid=OWN)
        found = [figure.add_subplot(*shape, index + 1) for index in range(count)]
    elif isinstance(ax, Axes) and count > 1 and (place := ax.get_subplotspec()):
        ax.set_axis_off()
        ax.set_in_layout(False)
        grid = place.subgridspec(*shape)
        found = [ax.figure.add_subplot(grid[index]) for index in range(count)]
    else:
        found = list(np.array(ax, object).flat)
    if len(found) != count or not all(isinstance(each, Axes) for each in found):
        raise ParameterError(f"This plot needs {count} Matplotlib axes in ax=. Or leave ax out.")
    for each in found:
        _calm(each)
    return found


def finish(ax: Axes, title: str, note: str = "", *, x: str = "", y: str = "") -> Axes:
    """Write the title, a quieter note under it, and the axis labels."""
    room = _width(ax)
    note = wrapped(note, room, SMALL)
    lines = len(note.splitlines())
    ax.set_title(wrapped(title, room, 11), loc="left", size=11, color=INK, pad=7 + 11.5 * lines)
    for earlier in [text for text in ax.texts if text.get_gid() == "note"]:
        earlier.remove()
    if note:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        text = ax.annotate(note, (0, 1), (0, 4), size=SMALL, color=MUTED, va="bottom", **place)
        text.set(gid="note", in_layout=False)  # The title's padding has made room.
    ax.set_xlabel(wrapped(x, room + 0.3, 10) if "\n" in x else x, size=10, color=INK)
    height = ax.bbox.height / ax.figure.dpi
    ax.set_ylabel(wrapped(y, height, 10) if len(y) > 30 else y, size=10, color=INK)
    keep_as_text(ax)
    return ax


def legend(ax: Axes, pairs: Key, place: str = "best") -> None:
    """Show a key, beside the axes if it is long. At the place "top", room is made for it."""
    if len(pairs) > _MOST_LISTED:
        rest = f"and {len(pairs) - _MOST_LISTED + 1} more"
        pairs = [*pairs[: _MOST_LISTED - 1], (rest, Line2D([], [], linestyle="none"))]
    labels, handles = zip(*pairs, strict=True)
    where: dict[str, Any] = {"loc": place}
    if len(pairs) > _MOST_INSIDE:
        where = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    elif place == "top":
        columns = max(int(_width(ax) / (0.36 + max(inches(label, SMALL) for label in labels))), 1)
        line = 0.2 + _LINE * max(label.count("\n") for label in labels)
        _make_room(ax, 0.07 + line * -(-len(pairs) // columns))
        where = {"loc": "upper left", "ncols": columns, "borderaxespad": 0, "handlelength": 1.6}
    look: dict[str, Any] = {"edgecolor": "none", "facecolor": "white", "framealpha": 0.85}
    look |= {"fontsize": SMALL, "labelcolor": INK, "handletextpad": 0.4, "columnspacing": 0.9}
    ax.legend(handles, labels, **look, **where)


def _make_room(ax: Axes, height: float) -> None:
    """Blank so many inches at the top. Unlike a legend outside, one there cannot be cut off."""
    bottom, top = ax.get_ylim()
    share = min(height / (0.95 * ax.bbox.height / ax.figure.dpi), 0.5)
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        ax.set_yticks([tick for tick in ax.get_yticks() if bottom <= tick <= top])
    ax.spines["left"].set_bounds(bottom, top)
    ax.set_ylim(bottom, top + (top - bottom) * share / (1 - share))
    ax.add_artist(
        Rectangle((0, 1 - share), 1, share, transform=ax.transAxes, color="white", zorder=4.5)
    )


def dodged(rows: Indices, position: int, count: int) -> Floats:
    """The heights of one of `count` series that share these rows."""
    return np.add(rows, 0.75 * (position - (count - 1) / 2) / count)


def dots(
    ax: Axes, heights: ArrayLike, values: ArrayLike, ends: Floats | None, position: int = 0
) -> Artist:
    """A series of values in rows, with intervals if there are (low, high) `ends`."""
    if ends is not None:
        ax.hlines(heights, ends[0], ends[1], color=colour(position), lw=1.5)
    return ax.plot(values, heights, marker(position), color=colour(position), ms=5)[0]


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label the rows that `dots` fills, the first at the top."""
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params("y", length=0)
    lines = np.array([name.count("\n") + 1 for name in names])
    if len(names) < 2 or lines.max() == 1:
        return
    needed = len(names) * (_LINE * (lines[1:] + lines[:-1]).max() / 2 + 0.04)
    figure, room = ax.get_figure(root=True), ax.bbox.height / ax.figure.dpi - 0.5
    if figure is not None and needed > room > 0:
        if figure.get_gid() == OWN:
            figure.set_figheight(figure.get_figheight() * (needed + 0.5) / (room + 0.5))
        else:
            ax.tick_params("y", labelsize=max(SMALL * room / needed, 5))


def probability_range(ax: Axes, which: str) -> float:
    """Show from 0 to 1, or to less if all that is drawn is small; return that top."""
    highest = ax.dataLim.xmax if which == "x" else ax.dataLim.ymax
    top = 1.0 if highest > 0.4 else max(1.5 * highest, 1e-12)
    ax.set(**{f"{which}lim": (-0.03 * top, 1.03 * top)})
    ax.locator_params("x" if which == "x" else "y", nbins=6 if top > 0.05 else 4, steps=[1, 2, 5])
    return top


def span(axis: Axis, shown: PlotRange) -> None:
    """Show just this span, with ticks that suit its kind of column."""
    axis.axes.set(**{f"{axis.axis_name}lim": (shown.low, shown.high)})  # type: ignore[attr-defined]
    if shown.is_date:  # Matplotlib too counts days from 1970.
        axis.set_major_locator(dates := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
        return
    long = max(abs(shown.low), abs(shown.high)) >= 1e4 or shown.high - shown.low < 0.05
    axis.set_major_locator(MaxNLocator(4 if long else 6, steps=[1, 2, 2.5, 5, 10]))


def log_ticks(axis: Axis) -> None:
    """Plain numbers on a log scale, as many as its range has room for."""
    low, high = sorted(axis.get_view_interval())
    decades = np.log10(high / low)
    if decades < 0.35:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif decades < 2.5:
        steps = (1, 1.5, 2, 3, 5, 7) if decades < 0.8 else (1, 2, 5) if decades < 1.7 else (1, 3)
        axis.set_major_locator(LogLocator(subs=steps))
    else:  # Powers of this base include 1, which Matplotlib's own thinning may skip.
        axis.set_major_locator(LogLocator(10.0 ** np.ceil(decades / 5), numticks=99))
    axis.set_major_formatter(FuncFormatter(compact if decades > 0.05 else _in_full))
    axis.set_minor_locator(NullLocator())


def _calm(ax: Axes) -> None:
    ax.set_facecolor("white")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#AAAAAA")
    ax.tick_params(color="#AAAAAA", labelcolor=INK, labelsize=SMALL, length=3)
    ax.grid(color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.xaxis.set_major_formatter(_in_full)
    ax.yaxis.set_major_formatter(_in_full)


def _in_full(value: float, _position: object) -> str:
    """A tick that needs no offset or power in the corner, where the note stands."""
    return f"{value + 0:,.10g}".replace("-", "−")


def _width(ax: Axes) -> float:
    """About the inches that the layout will leave the axes, beside long labels."""
    place, figure = ax.get_subplotspec(), ax.figure.bbox.width / ax.figure.dpi
    room = ax.get_position(original=True).width * figure
    if place is not None and place.get_topmost_subplotspec() is place:
        room = max(room, figure * len(place.colspan) / place.get_gridspec().ncols - 0.8)
    labels = max((inches(label.get_text(), SMALL) for label in ax.get_yticklabels()), default=0)
    return float(room - max(labels - 0.4, 0))
