"""How well a model does: its curves, its confusion table, and its rank among others."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from oddsmith.errors import DataError, ParameterError
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.compare import Comparison
from oddsmith.plot import style
from oddsmith.plot.arguments import Results, check_result, evaluations_of
from oddsmith.plot.text import compact, crowded, short
from oddsmith.present.drawing import curves
from oddsmith.typedefs import Data, Vector

UNIT = (-0.02, 1.02)
_BLUES = LinearSegmentedColormap.from_list("oddsmith", ["#F7FAFC", style.colour(0)])
_MOST_WITH_COUNTS, _MOST_WITH_SHARES, _MOST_NAMED = 5, 12, 24  # Classes.


def roc(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of events caught against the share of false alarms, at every threshold.

    Parameters
    ----------
    result : Evaluation, Comparison, fitted model, or a mapping of these by name
    X, y : optional
        The rows on which to judge a fitted model.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.roc(compare("examples/penguins.csv", "sex"))
    """
    evaluations, ax = ranked(result, X, y), style.axes(ax)
    ax.plot([0, 1], [0, 1], **style.guide())
    key = _draw_curves(ax, evaluations, "false_alarm_rate", "sensitivity", ("auc", "AUC"))
    ax.set(xlim=UNIT, ylim=UNIT)
    style.legend(ax, key, "lower right")
    x_label, y_label = "False alarms (1 − specificity)", "Events caught (sensitivity)"
    return style.finish(ax, "ROC curve", event_note(evaluations), x=x_label, y=y_label)


def precision_recall(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of alarms that are right against the share of events caught.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.precision_recall(compare("examples/penguins.csv", "sex"))
    """
    evaluations, ax = ranked(result, X, y), style.axes(ax)
    ax.axhline(curves.event_rate(next(iter(evaluations.values()))), **style.guide())
    key = _draw_curves(ax, evaluations, "sensitivity", "precision", ("average_precision", "AP"))
    ax.set(xlim=UNIT, ylim=UNIT)
    style.legend(ax, key)
    note = f"{event_note(evaluations)} Dotted: chance."
    x_label, y_label = "Events caught (recall)", "Alarms that are right (precision)"
    return style.finish(ax, "Precision and recall", note, x=x_label, y=y_label)


def calibration(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The observed rate of the event against the predicted, in ten bins.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.calibration(compare("examples/penguins.csv", "sex").evaluations["lda"])
    """
    evaluations, ax = evaluations_of(result, X, y), style.axes(ax)
    key: style.Key = []
    top = 0.0
    for position, (name, evaluation) in enumerate(evaluations.items()):
        bins, look = evaluation.calibration, style.line(position, lw=1.2, ms=4.5)
        (drawn,) = ax.plot(
            bins["predicted"], bins["observed"], marker=style.marker(position), **look
        )
        key += [(short(name, 18), drawn)] if name else []
        if len(evaluations) == 1:
            ax.vlines(bins["predicted"], bins["low"], bins["high"], look["color"], alpha=0.45)
        top = max(top, *bins["high"], *bins["predicted"])
    ax.plot([0, 1], [0, 1], **style.guide())
    ax.set(xlim=(-0.03 * top, 1.04 * top), ylim=(-0.03 * top, 1.04 * top))
    note = event_note(evaluations) + (" Bars: 95% intervals." if len(evaluations) == 1 else "")
    if key:
        style.legend(ax, key, "upper left")
    return style.finish(ax, "Calibration", note, x="Predicted probability", y="Observed rate")


def cost(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The cost per row at every threshold; with no costs, the error rate.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.cost(compare("examples/penguins.csv", "sex", costs={"male": 5}))
    """
    evaluations = evaluations_of(result, X, y)
    tables = {name: curves.cost_curve(evaluation) for name, evaluation in evaluations.items()}
    if not (found := {name: table for name, table in tables.items() if table is not None}):
        raise ParameterError(
            "With more than two classes, or a cost for each row, no threshold expresses the costs. "
            "Use `plot.confusion`."
        )
    ax, first = style.axes(ax), evaluations[next(iter(found))]
    key: style.Key = []
    for position, (name, table) in enumerate(found.items()):
        look = style.line(position, drawstyle="steps-pre")
        (drawn,) = ax.plot(table["threshold"], table["cost"], **look)
        key += [(short(name), drawn)] if name else []
    table = next(iter(found.values()))
    threshold, least = table.sort("cost", maintain_order=True).row(0)
    if len(found) == 1:
        (dot,) = ax.plot(threshold, least, "D", color=style.colour(1), ms=5.5)
        key.append((f"Lowest here, at {compact(threshold)}", dot))
    if (cutoff := curves.cutoff(first)) is not None:
        rule = ax.axvline(cutoff, **style.guide(style.INK))
        key.append((f"In force: {compact(cutoff)}", rule))
    # One end is often far dearer than the other, and would flatten the part that matters.
    ends = sorted([table["cost"][0], table["cost"][-1]])
    top = min(ends[1], ends[0] + 1.5 * max(abs(ends[0]), ends[0] - least)) or ends[1] or 1
    bottom = min(least, 0)
    ax.set(xlim=UNIT, ylim=(bottom - 0.02 * (top - bottom), top + 0.05 * (top - bottom)))
    style.legend(ax, key)
    priced = first.decision is not None and first.decision.has_costs
    title, y_label = ("Cost", "Cost per row") if priced else ("Errors", "Share of rows wrong")
    note, x_label = event_note(evaluations), "Threshold on the event's probability"
    return style.finish(ax, f"{title} against threshold", note, x=x_label, y=y_label)


def confusion(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """How each actual class was predicted. A comparison shows its best model's.

    Parameters
    ----------
    result : Evaluation, Comparison or fitted model
    X, y : optional
        The rows on which to judge a fitted model.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> ax = plot.confusion(model.decide(threshold=0.2), birds, "sex")
    """
    evaluations = evaluations_of(result, X, y)
    if len(evaluations) > 1 and not isinstance(result, Comparison):
        raise ParameterError("A confusion table shows one model. Draw each on its own axes.")
    (name, evaluation), ax = next(iter(evaluations.items())), style.axes(ax)
    counts = evaluation.totals.confusion
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    n_classes, actions = len(counts), evaluation.confusion.columns[1:]
    ax.imshow(shares, _BLUES, vmin=0, vmax=1, aspect="auto", interpolation="none")
    digits = len(compact(counts.max()))
    has_counts = n_classes <= _MOST_WITH_COUNTS and digits * len(actions) <= 40
    if n_classes <= _MOST_WITH_SHARES:
        for (row, column), count in np.ndenumerate(counts):
            share, text = shares[row, column], f"{count:,.0f}" if count % 1 == 0 else compact(count)
            if has_counts:
                text += f"\n{share:.1%}"
            else:
                text = "<1%" if 0 < share < 0.005 else f"{share:.0%}" if count else "0"
            ink = "white" if share > 0.65 else style.INK if count else style.MUTED
            size = style.SMALL - 2 * (len(actions) > 8)
            ax.text(column, row, text, ha="center", va="center", size=size, color=ink)
    every = -(-n_classes // _MOST_NAMED)
    names = crowded(actions[::every], 16)
    slanted = max(len(name.encode()) for name in names) * len(names) > 39
    turn: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(0, len(actions), every), names, **(turn if slanted else {}))
    ax.set_yticks(rows := range(0, n_classes, every), names[: len(rows)])
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    note = f"Shares of the actual class.{' Cross-validated.' if evaluation.folds else ''}"
    title = f"Confusion of {short(name)}" if name else "Confusion"
    return style.finish(ax, title, note, x="Predicted", y="Actual")


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """How far each model falls behind the best, with the 95% interval of the difference.

    Parameters
    ----------
    result : Comparison
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.comparison(compare("examples/penguins.csv", "sex"))
    """
    check_result(result, Comparison, "compare")
    table = result.table.drop_nulls("difference")
    ax, rows = style.axes(ax, (style.SIZE[0], 1.6 + 0.35 * len(table))), range(len(table))
    ax.axvline(0, **style.guide())
    style.dots(ax, rows, table["difference"], table.select("low", "high").to_numpy().T)
    style.name_rows(ax, [short(name, 20) for name in table["model"]])
    ax.locator_params("x", nbins=5)
    note = "A 95% interval that crosses 0 is a tie."
    x_label = f"Extra {result.criterion.replace('_', ' ')} per row"
    return style.finish(ax, f"Distance behind {short(result.best, 18)}", note, x=x_label)


def event_note(evaluations: Mapping[str, Evaluation]) -> str:
    first = next(iter(evaluations.values()))
    against = ", against the rest" if len(first.classes) > 2 else ""
    return f"Event: {short(first.event)}{against}.{' Cross-validated.' if first.folds else ''}"


def ranked(result: Results, X: Data | None, y: Vector | None) -> dict[str, Evaluation]:
    evaluations = evaluations_of(result, X, y)
    for evaluation in evaluations.values():
        if not 0 < curves.event_rate(evaluation) < 1:
            raise DataError(
                f"This curve needs rows that are `{evaluation.event}` and rows that are not. "
                "Evaluate on rows of both kinds."
            )
    return evaluations


def _draw_curves(
    ax: Axes, evaluations: Mapping[str, Evaluation], x: str, y: str, area: tuple[str, str]
) -> style.Key:
    """Draw one column of each sweep against another, and mark a lone rule on its curve."""
    # A second call on the same axes adds to the first.
    key: style.Key = [
        (str(line.get_label()), line) for line in ax.lines if line.get_gid() == "curve"
    ]
    # Precision does not change in a straight line between thresholds.
    steps = "steps-pre" if y == "precision" else "default"
    for position, (name, evaluation) in enumerate(evaluations.items(), len(key)):
        sweep = curves.thinned_sweep(evaluation).fill_null(strategy="backward")
        (drawn,) = ax.plot(sweep[x], sweep[y], drawstyle=steps, **style.line(position))
        score = f"{area[1]} {evaluation.metrics[area[0]]:.3f}"
        key.append((f"{short(name, 18)}: {score}" if name else score, drawn))
        drawn.set(gid="curve", label=key[-1][0])
    if len(evaluations) == 1 and (cutoff := curves.cutoff(evaluation)) is not None:
        point = curves.operating_point(evaluation)._asdict()
        (dot,) = ax.plot(point[x], point[y], "o", color=style.INK, ms=6, mec="white")
        key.append((f"Threshold {compact(cutoff)}", dot))
    return key
