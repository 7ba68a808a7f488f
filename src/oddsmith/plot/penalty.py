"""Coefficients along a penalty's path."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from oddsmith.checks import check_positive
from oddsmith.design.labels import event_position
from oddsmith.model_selection.tune import PenaltyPath
from oddsmith.plot import style
from oddsmith.plot.arguments import check_result
from oddsmith.plot.text import compact, short
from oddsmith.typedefs import Label

_MOST_NAMED, _MOST_DRAWN = len(style.COLOURS), 500


def penalty_path(
    path: PenaltyPath, *, C: float | None = None, event: Label | None = None, ax: Axes | None = None
) -> Axes:
    """Each coefficient as the penalty weakens. The largest are named.

    Parameters
    ----------
    path : the result of `logistic_path`
    C : float, optional
        A value to mark, such as `LogisticRegressionCV.C_`.
    event : label, optional
        The class whose coefficients are drawn; by default the second.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.penalty_path(logistic_path("examples/penguins.csv", "sex"), C=0.1)
    """
    check_result(path, PenaltyPath, "logistic_path")
    if C is not None:
        check_positive("C", C)
    position = event_position(path.classes, event, path.order)
    slopes = (
        path.coefs[:, position] if len(path.classes) > 2 else path.coefs[:, 0] * (2 * position - 1)
    )
    slopes = slopes * path.scale
    # The area under a curve favours terms that enter early and stay large.
    areas = np.abs(slopes).sum(axis=0)
    ranked = np.argsort(-areas, kind="stable")[: max(int(np.count_nonzero(areas)), 1)]
    ax = style.axes(ax, (6.6, 4.2))
    key: style.Key = []
    ax.set_xscale("log")
    ax.axhline(0, color=style.MUTED, lw=0.6)
    for place, term in enumerate(ranked[:_MOST_NAMED]):
        (drawn,) = ax.plot(path.Cs, slopes[:, term], **style.line(place))
        key.append((short(path.terms[term], 20), drawn))
    if others := [np.c_[path.Cs, slopes[:, term]] for term in ranked[_MOST_NAMED:_MOST_DRAWN]]:
        rest = ax.add_collection(LineCollection(others, color="#C4C4C4", lw=0.6, zorder=1))
        key.append((f"{len(others)} more", rest))
    if C is not None:
        key.append((f"C = {compact(C)}", ax.axvline(C, **style.guide(style.INK))))
    ax.autoscale_view()
    style.log_ticks(ax.xaxis)
    style.legend(ax, key)
    per = "" if (path.scale == 1).all() else " per standard deviation"
    note = f"Class: {short(path.classes[position])}."
    x_label = "C (the penalty weakens to the right)"
    return style.finish(ax, "Penalty path", note, x=x_label, y=f"Coefficient{per}")
