"""What `monitor` found."""

import numpy as np
from matplotlib.axes import Axes

from oddsmith.checks import check_count
from oddsmith.inference.monitoring import Monitoring
from oddsmith.models.shifts import ALERT
from oddsmith.plot import style
from oddsmith.plot.arguments import check_result
from oddsmith.plot.text import distinct

_FLOOR = 0.01  # The scale is linear below it.


def shifts(result: Monitoring, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Each column's population stability index, with any alerts first.

    Parameters
    ----------
    result : the result of `monitor`
    most : int
        The columns to show.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> model = LogisticRegression().fit("examples/penguins.csv", "sex")
    >>> ax = plot.shifts(monitor(model, "examples/penguins.csv"))
    """
    check_result(result, Monitoring, "monitor")
    check_count("most", most, 1)
    table = result.table.sort("alert", "psi", descending=True, maintain_order=True).head(most)
    psi, alert = table["psi"].to_numpy(), table["alert"].to_numpy()
    ax = style.axes(ax, (6.2, 1.8 + 0.26 * len(table)))
    key: style.Key = []
    for place, (name, chosen) in enumerate((("No alert", ~alert), ("Alert", alert))):
        if chosen.any():
            look = {"color": style.colour(place), "marker": style.marker(place), "ls": ""}
            (dots,) = ax.plot(psi[chosen], np.flatnonzero(chosen), clip_on=False, **look)  # type: ignore[arg-type]
            key.append((name, dots))
    key.append((f"A large shift: {ALERT.psi:g}", ax.axvline(ALERT.psi, **style.guide())))
    ax.set_xscale("symlog", linthresh=_FLOOR, linscale=0.5)
    ax.set_xlim(0, 1.5 * psi.max(initial=1))
    ax.xaxis.set_major_formatter("{x:g}")
    style.name_rows(ax, distinct(table["column"].to_list(), 40))
    style.legend(ax, key, "top")
    note = f"{result.n_rows:,} rows; {len(table)} of {len(result.table):,} columns."
    return style.finish(ax, "Shift since training", note, x="Population stability index")
