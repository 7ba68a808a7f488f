"""How one row gets its score."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from oddsmith.checks import check_count
from oddsmith.errors import DataError, counted
from oddsmith.explain.contributions import Explainer
from oddsmith.io.inputs import Inputs, is_pandas
from oddsmith.matrix.rows import gathered
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, model_of
from oddsmith.plot.text import outcome, short
from oddsmith.typedefs import Data, Floats, Vector


def contributions(
    model: Estimator,
    row: Data,
    *,
    most: int = 12,
    offset: Vector | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A waterfall from the average training row's log-odds to one row's, a variable at a time.

    Parameters
    ----------
    model : fitted model or decision
        One that has `contributions`.
    row : mapping, vector, or a table or array of one row
    most : int, default 12
        Of more variables, the weaker are drawn as one.
    offset : vector or column name, optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = pl.read_csv("examples/penguins.csv", null_values="NA")
    >>> ax = plot.contributions(LogisticRegression().fit(birds, "sex"), birds[0])
    """
    check_count("most", most)
    explainer = Explainer.of(own := model_of(model))
    rows = own.rows(Inputs(_as_rows(row), offset=offset))
    if rows.n_rows != 1:
        raise DataError(f"This plot draws one row, not {rows.n_rows:,}. Pick one, as in X[:1].")
    block, values = gathered(rows), np.empty((1, len(explainer.names)))
    explainer.write(block, values)
    first, second = explainer.split(block).rivals[:, 0].tolist()
    names, columns = explainer.names[1:], explainer.sum.columns
    if block.missing is not None:
        for at in (at for at, read in enumerate(columns) if block.missing[list(read)].any()):
            names[at] = f"{short(names[at], 18)} (missing)"
    parts = values[0, 1:]
    order = np.argsort(-np.abs(parts), kind="stable")
    labels, steps = [short(names[at], 28) for at in order[:most]], parts[order[:most]]
    if len(rest := order[most:]):
        labels, steps = [*labels, counted(len(rest), "other")], np.append(steps, parts[rest].sum())
    ax = style.axes(ax, (6.2, max(1.5 + 0.3 * len(labels), 2.6)))
    _draw(ax, float(values[0, 0]), labels, steps)
    subject, total = outcome(own, first), values.sum()
    note = f"From {expit(values[0, 0]):.1%} for the average row (dotted) to {expit(total):.1%}."
    if len(own.classes) > 2:
        subject += f" against {short(own.classes[second])}"
        note = f"From {values[0, 0]:.2f} for the average row (dotted) to {total:.2f}."
    return style.finish(ax, f"What moves this row's odds of {subject}", note, x="Log-odds")


def _as_rows(row: Data) -> Data:
    if is_pandas(row) and np.ndim(row) == 1:  # type: ignore[arg-type]
        return row.to_frame().T.infer_objects()  # type: ignore[union-attr, no-any-return]
    is_vector = isinstance(row, np.ndarray | list | tuple) and np.ndim(row) == 1
    return np.array([row]) if is_vector and not isinstance(row[0], Mapping) else row  # type: ignore[index]


def _draw(ax: Axes, base: float, labels: Sequence[str], steps: Floats) -> None:
    ends, rows = base + np.r_[0, steps.cumsum()], np.arange(len(steps))
    colours = [style.colour(int(step > 0)) for step in steps]
    ax.barh(rows, steps, 0.6, ends[:-1], color=colours, zorder=2)
    ax.vlines(ends[1:-1], rows[:-1], rows[1:], style.MUTED, lw=0.7)
    ax.axvline(base, **style.guide())
    ax.axvline(ends[-1], color=style.INK, lw=0.9, zorder=1.5)
    for at, step in enumerate(steps.tolist()):
        place, text = (max(ends[at : at + 2]), at), f"{step:+.2f}".replace("-", "\N{MINUS SIGN}")
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        look = {"size": style.SMALL, "color": style.INK, "va": "center", "bbox": box}
        ax.annotate(text, place, (4, 0), textcoords="offset points", **look)  # type: ignore[arg-type]
    width = float(np.ptp(ends)) or 1.0
    ax.set_xlim(ends.min() - 0.05 * width, ends.max() + 0.16 * width)
    style.name_rows(ax, labels)
