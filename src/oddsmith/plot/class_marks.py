"""The rows and centres of classes in a plane."""

from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from oddsmith.plot import style
from oddsmith.plot.text import crowded, short
from oddsmith.present.drawing.columns import SampledRows
from oddsmith.typedefs import Floats, Labels

MOST_KEYED = len(style.COLOURS)  # With more classes colours repeat, so centres are named.


def look_of(position: int) -> dict[str, Any]:
    return {"color": style.colour(position), "marker": style.marker(position)}


def class_key(classes: Labels) -> list[tuple[str, Artist]]:
    names = enumerate(crowded(classes, 20))
    return [(name, Line2D([], [], linestyle="none", **look_of(at))) for at, name in names]


def scatter_class(ax: Axes, points: SampledRows, position: int) -> None:
    own, size = points.values[:, points.y == position], 16 if len(points.y) < 500 else 7
    layer = 2.5 - own.shape[1] / max(len(points.y), 1)  # A rare class goes on top.
    ax.scatter(own[0], own[1], s=size, alpha=0.7, linewidths=0, zorder=layer, **look_of(position))


def name_centre(ax: Axes, centre: Floats, position: int, label: object) -> None:
    box = {"fc": "white", "ec": style.colour(position), "boxstyle": "round,pad=0.2"}
    place: dict[str, Any] = {"ha": "center", "va": "center", "bbox": box, "zorder": 4}
    ax.text(centre[0], centre[1], short(label, 10), size=8, clip_on=True, **place)
