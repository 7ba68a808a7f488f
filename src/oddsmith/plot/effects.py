"""An additive model's curves, levels and pair tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.colors import LinearSegmentedColormap
from numpy.typing import NDArray

from oddsmith.additive import AdditiveFit
from oddsmith.checks import check_count
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, model_of_kind
from oddsmith.plot.text import crowded, distinct, keep_as_text, outcome, short
from oddsmith.present.drawing.columns import Column
from oddsmith.present.drawing.shapes import Shape, ShapeAxis, chosen_shapes
from oddsmith.present.drawing.slices import PlotRange

_PANEL = (3.7, 3.0)  # Inches.
_DENSITY = 0.16  # Its share of a panel's height.
_GREY = "#C8C8C8"
_GAP = "missing"
_DIVERGING = LinearSegmentedColormap.from_list("", [style.colour(0), "white", style.colour(1)])


def shapes(
    model: Estimator,
    columns: Sequence[Column | tuple[Column, Column]] | Column | None = None,
    *,
    top: int = 9,
    ax: style.Panels = None,
) -> NDArray[np.object_]:
    """What each column and pair adds to an additive model's log-odds, the most important first.

    A curve has its 95% band, and the training rows' density beneath. A pair is a heat map.

    Parameters
    ----------
    model : fitted AdditiveLogisticRegression, or a decision on one
    columns : list of names, positions or pairs, optional
    top : int, default 9
        How many to draw, if `columns` is left out.
    ax : Axes, or one for each panel, optional

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> model = AdditiveLogisticRegression().fit("examples/penguins.csv", "sex")
    >>> axes = plot.shapes(model, ["body_mass_g", "species"])
    """
    check_count("top", top)
    chosen = chosen_shapes(model_of_kind(model, AdditiveFit, "shapes"), columns, top)
    panels = style.panels(ax, len(chosen), _PANEL, 2 if len(chosen) == 4 else 3)
    return np.array([draw_shape(*pair) for pair in zip(panels, chosen, strict=True)])


def draw_shape(ax: Axes, shape: Shape) -> Axes:
    model, scales = shape.model, shape.scales
    label = f"Log-odds of {outcome(model, model.event)}"
    if len(model.classes) > 2:
        label = f"Score of {outcome(model, model.event)}" if len(shape.values) == 1 else "Score"
    labels, key = {"y": label}, []
    if len(scales) == 2:
        _draw_pair(ax, shape, label)
        labels = {"x": short(scales[0].name, 30), "y": short(scales[1].name, 24)}
    elif scales[0].knots is None:
        key, labels = _draw_levels(ax, shape), {"x": label}
    else:
        key = _draw_curve(ax, shape)
    if len(key) > 1:
        style.legend(ax, key, "top")
    title = " × ".join(short(scale.name, 34 // len(scales)) for scale in scales)
    note = " ".join([f"Importance {shape.importance:.2f}.", *(s.note for s in scales if s.note)])
    return style.finish(ax, title, note, **labels)


def _draw_curve(ax: Axes, shape: Shape) -> style.Key:
    (scale,) = shape.scales
    key: style.Key = []
    x, at = np.clip(scale.grid, *scale.limits), scale.along
    step: Any = "post" if scale.is_stepped else None
    names = _class_names(shape)
    for position, (_, values, low, high) in enumerate(shape.series):
        colour, alpha = style.colour(position), 0.2 if len(shape.values) == 1 else 0.1
        ax.fill_between(x, at(low), at(high), step=step, color=colour, alpha=alpha, lw=0)
        drawstyle = "steps-post" if step else "default"
        (drawn,) = ax.plot(x, at(values), drawstyle=drawstyle, **style.line(position))
        key.append((names[position], drawn))
        if scale.has_gap:
            ax.vlines(scale.gap_place, low[-1], high[-1], color=colour, lw=1.5)
            ax.plot(scale.gap_place, values[-1], style.marker(position), color=colour, ms=5)
    ax.axhline(0, **style.guide())
    ends = shape.reach(scale.is_shown)
    floor = ends[0] - (ends[1] - ends[0]) * (_DENSITY + 0.03)
    edges, heights = scale.density(shape.rows)
    heights = heights * _DENSITY * (ends[1] - ends[0])
    ax.stairs(floor + heights, edges, baseline=floor, fill=True, color=_GREY, zorder=1)
    ax.set_ylim(floor, ends[1])
    _mark(ax.xaxis, scale)
    return key


def _draw_levels(ax: Axes, shape: Shape) -> style.Key:
    (scale,), key = shape.scales, []
    rows, names = np.arange(len(scale.slots)), _class_names(shape)
    for position, (_, values, low, high) in enumerate(shape.series):
        heights = style.dodged(rows, position, len(shape.values))
        dots = style.dots(ax, heights, values, np.array([low, high]), position)
        key.append((names[position], dots))
    ax.axvline(0, **style.guide())
    ends = shape.reach(np.ones(len(rows), bool))
    floor, room = ends[0] - (ends[1] - ends[0]) * (_DENSITY + 0.03), ends[1] - ends[0]
    ax.barh(rows, shape.rows / shape.rows.max() * _DENSITY * room, 0.6, left=floor, color=_GREY)
    ax.set_xlim(floor, ends[1])
    ax.locator_params("x", nbins=5)
    style.name_rows(ax, distinct([_GAP if name is None else name for name in scale.levels], 20))
    return key


def _draw_pair(ax: Axes, shape: Shape, label: str) -> None:
    (across, up), (x_edges, y_edges, table) = shape.scales, shape.heat()
    reach = float(np.nanmax(np.abs(table))) or 1.0
    mesh = ax.pcolormesh(
        x_edges, y_edges, table.T, cmap=_DIVERGING, vmin=-reach, vmax=reach, rasterized=True
    )
    ax.grid(False)
    for axis, scale in ((ax.xaxis, across), (ax.yaxis, up)):
        _mark(axis, scale)
    bar = ax.figure.colorbar(mesh, ax=ax, fraction=0.06, pad=0.03)
    bar.ax.tick_params(labelsize=style.SMALL, length=2)
    bar.ax.spines["outline"].set_visible(False)
    bar.set_label(label, size=style.SMALL, color=style.INK)
    keep_as_text(bar.ax)


def _mark(axis: PlotAxis, scale: ShapeAxis) -> None:
    """The limits and ticks of a column's axis, with a place for its gaps."""
    is_across = axis.axis_name == "x"  # type: ignore[attr-defined]
    if scale.knots is None:
        names = distinct([_GAP if name is None else name for name in scale.levels], 16)
        turned: dict[str, Any] = (
            {"rotation": 40, "ha": "right"} if is_across and len(names) > 3 else {}
        )
        axis.set_ticks(np.arange(len(names)), names, **turned)
        return
    low, high = scale.limits
    style.span(axis, PlotRange(scale.name, low, high, scale.is_date))
    if scale.has_gap:
        ticks = [
            tick for tick in axis.get_majorticklocs() if low <= tick <= high - (high - low) / 25
        ]
        names = axis.get_major_formatter().format_ticks(ticks)
        axis.set_ticks([*ticks, scale.gap_place], [*names, _GAP])
        axis.set_view_interval(low, scale.gap_place + (high - low) / 14, ignore=True)


def _class_names(shape: Shape) -> list[str]:
    return crowded([label for label, *_ in shape.series], 16)
