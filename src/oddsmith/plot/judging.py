"""What a reviewer asks of a model: gains, separation, calibration, benefit, segments, optimism."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from oddsmith.checks import check_choice
from oddsmith.errors import DataError, ParameterError
from oddsmith.metrics.evaluation import Evaluation
from oddsmith.model_selection.optimism import Validation
from oddsmith.plot import style
from oddsmith.plot.arguments import Results, check_result, evaluations_of
from oddsmith.plot.performance import UNIT, event_note, ranked
from oddsmith.plot.text import compact, short
from oddsmith.present.drawing import curves
from oddsmith.typedefs import Data, Vector

_MOST_SEGMENTS = 30
_NAMES = {"auc": "AUC", "ks": "KS", "observed_expected": "Observed over expected events"}
_NAMES |= {"brier": "Brier score", "predicted": "Mean predicted probability"}


def gains(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of events caught against the share of rows taken, from the highest risk down.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.gains(evaluate([0.9, 0.6, 0.4, 0.2], y=[1, 0, 1, 0]))
    """
    evaluations, ax = ranked(result, X, y), style.axes(ax)
    key: style.Key = []
    for position, (name, evaluation) in enumerate(evaluations.items()):
        sweep = curves.thinned_sweep(evaluation)
        taken = (sweep["true_positives"] + sweep["false_positives"]) / evaluation.total_weight
        (drawn,) = ax.plot(taken, sweep["sensitivity"], **style.line(position))
        top = evaluation.gains.row(0, named=True)
        reach = f"top {top['share_of_rows']:.0%} catch {top['share_of_events']:.0%}"
        key.append((f"{short(name, 18)}: {reach}" if name else reach.capitalize(), drawn))
    rate = curves.event_rate(evaluation)
    ax.plot([0, rate, 1], [0, 1, 1], [0, 1], [0, 1], **style.guide())
    ax.set(xlim=UNIT, ylim=UNIT)
    style.legend(ax, key, "lower right")
    note = f"{event_note(evaluations)} Dotted: perfect, and chance."
    x_label, y_label = "Share of rows, from the highest risk down", "Share of events caught"
    return style.finish(ax, "Cumulative gains", note, x=x_label, y=y_label)


def ks(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """How the probabilities of events and of other rows are distributed, and their widest gap.

    Parameters
    ----------
    result : Evaluation, Comparison or fitted model
        A comparison shows its best model's.
    X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.ks(evaluate([0.9, 0.6, 0.4, 0.2], y=[1, 0, 1, 0]))
    """
    evaluations = ranked(result, X, y)
    if len(evaluations) > 1 and not hasattr(result, "best"):
        raise ParameterError("This plot shows one model. Draw each on its own axes.")
    (name, evaluation), ax = next(iter(evaluations.items())), style.axes(ax)
    sweep, key = curves.thinned_sweep(evaluation), style.Key()
    thresholds = sweep["threshold"].clip(upper_bound=sweep["threshold"][1])
    shares = {short(evaluation.event, 18): 1 - pl.col("sensitivity")}
    shares["The other rows"] = pl.col("specificity")
    for position, (label, share) in enumerate(shares.items()):
        look = style.line(position, drawstyle="steps-post")
        key.append((label, ax.plot(thresholds, sweep.select(share).to_series(), **look)[0]))
    gap = (pl.col("sensitivity") + pl.col("specificity") - 1).abs()
    at, *ends = evaluation.thresholds.select("threshold", *shares.values())[
        evaluation.thresholds.select(gap).to_series().arg_max() or 1
    ].row(0)
    (drawn,) = ax.plot([at, at], ends, color=style.INK, lw=1.4, marker="_")
    key.append((f"KS {evaluation.metrics['ks']:.3f}, at {compact(at)}", drawn))
    style.probability_range(ax, "x")
    ax.set_ylim(UNIT)
    style.legend(ax, key, "lower right")
    title = f"Kolmogorov–Smirnov gap{f' of {short(name)}' if name else ''}"
    note, y_label = event_note(evaluations), "Share of rows below it"
    return style.finish(ax, title, note, x="Predicted probability", y=y_label)


def calibration_curve(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The observed rate of the event against the predicted, as a smooth curve.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.calibration_curve(compare("examples/penguins.csv", "sex", models="lda"))
    """
    evaluations = ranked(result, X, y)
    if not any(len(evaluation.calibration_curve) for evaluation in evaluations.values()):
        raise DataError(
            "A smooth curve needs events and other rows whose probabilities overlap. Use "
            "`plot.calibration`."
        )
    ax, key, top, is_lone = style.axes(ax), style.Key(), 0.0, len(evaluations) == 1
    for position, (name, evaluation) in enumerate(evaluations.items()):
        curve, look = evaluation.calibration_curve, style.line(position)
        (drawn,) = ax.plot(curve["predicted"], curve["observed"], **look)
        slope = f"slope {evaluation.metrics['calibration_slope']:.2f}"
        if len(curve):
            key.append((f"{short(name, 18)}: {slope}" if name else slope.capitalize(), drawn))
            top = max(top, *curve["predicted"], *curve["observed"])
        if is_lone:
            band, bins = curve.select("predicted", "low", "high"), evaluation.calibration
            ax.fill_between(*band.to_numpy().T, color=look["color"], alpha=0.18, lw=0)
            (dots,) = ax.plot(bins["predicted"], bins["observed"], "o", color=style.INK, ms=3.5)
            key.append(("Bins of equal size", dots))
            top = max(top, *bins["observed"])
    ax.plot([0, 1], [0, 1], **style.guide())
    ax.set(xlim=(-0.03 * top, 1.04 * top), ylim=(-0.03 * top, 1.04 * top))
    style.legend(ax, key, "upper left")
    note = event_note(evaluations) + " Band: 95% interval." * is_lone
    return style.finish(ax, "Calibration", note, x="Predicted probability", y="Observed rate")


def net_benefit(
    result: Results, X: Data | None = None, y: Vector | None = None, *, ax: Axes | None = None
) -> Axes:
    """The decision curve: the net benefit at each threshold, beside acting on all rows or none.

    Parameters
    ----------
    result, X, y, ax
        As in `roc`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.net_benefit(evaluate([0.9, 0.6, 0.4, 0.2], y=[1, 0, 1, 0]))
    """
    evaluations, ax = ranked(result, X, y), style.axes(ax)
    key, last = style.Key(), 0.1
    for position, (name, evaluation) in enumerate(evaluations.items()):
        table, rate = evaluation.net_benefit, curves.event_rate(evaluation)
        (drawn,) = ax.plot(table["threshold"], table["net_benefit"], **style.line(position))
        key.append((short(name, 18) or "The model", drawn))
        last = max(last, rate, *table.filter(pl.col("net_benefit") > rate / 100)["threshold"])
    (drawn,) = ax.plot(table["threshold"], table["treat_all"], color=style.MUTED, lw=1.1)
    key += [("Act on all", drawn), ("Act on none", ax.axhline(0, **style.guide(style.INK)))]
    if evaluation.decision is not None and (cutoff := curves.cutoff(evaluation)) is not None:
        key.append(
            (f"In force: {compact(cutoff)}", ax.axvline(cutoff, color=style.colour(2), lw=1))
        )
        last = max(last, cutoff)
    ax.set(xlim=(0, min(1.25 * last, 1)), ylim=(-0.15 * rate, 1.05 * rate))
    style.legend(ax, key)
    x_label, y_label = "Threshold on the event's probability", "Net events caught per row"
    return style.finish(ax, "Net benefit", event_note(evaluations), x=x_label, y=y_label)


def segments(result: Evaluation, metric: str = "auc", *, ax: Axes | None = None) -> Axes:
    """One column of `segments` for each group, with its 95% interval if it has one.

    Parameters
    ----------
    result : Evaluation
        From `evaluate(..., by=)`. Of more than 30 groups, the largest are shown.
    metric : str, default "auc"
        Such as `"observed_expected"`, `"decision_rate"` or `"false_negative_rate"`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> ax = plot.segments(evaluate(LogisticRegression().fit(birds, "sex"), birds, by="island"))
    """
    if not isinstance(result, Evaluation) or (table := result.segments) is None:
        raise ParameterError("This needs the result of `evaluate(..., by=)`.")
    check_choice("metric", metric, table.columns[2:])
    shown = np.sort(np.argsort(-table["rows"].to_numpy(), kind="stable")[:_MOST_SEGMENTS])
    parts, rows = [list(result.parts.values())[at] for at in shown], range(len(shown))
    ax, ends = style.axes(ax, (style.SIZE[0], 1.7 + 0.3 * len(shown))), None
    if f"{metric}_low" in result.metrics:
        ends = np.array([[p.metrics[f"{metric}_{end}"] for p in parts] for end in ("low", "high")])
    style.dots(ax, rows, table[metric].to_numpy()[shown], ends)
    ax.axvline(result.as_segment().get(metric, np.nan), **style.guide())
    names = table[shown].select(pl.col("segment").fill_null("(missing)"), "rows").rows()
    style.name_rows(ax, [f"{short(name, 22)} ({size:,.0f})" for name, size in names])
    note = f"{event_note(evaluations_of(result, None, None))} Dotted: all rows."
    note += " Bars: 95% intervals." * (ends is not None)
    note += f" The largest {len(shown)} of {len(table):,}." * (len(shown) < len(table))
    title = f"By {short(result.by or 'segment')} (rows)"
    return style.finish(ax, title, note, x=_named(metric))


def validation(result: Validation, metric: str = "auc", *, ax: Axes | None = None) -> Axes:
    """How each resample's fit did on its own rows and on the original ones, and the correction.

    Parameters
    ----------
    result : Validation
    metric : str, default "auc"
        A key of `result.corrected`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> result = validate(LogisticRegression(), "examples/penguins.csv", "sex", resamples=20)
    >>> ax = plot.validation(result)
    """
    check_result(result, Validation, "validate")
    check_choice("metric", metric, result.apparent)
    ax, sides = style.axes(ax, (style.SIZE[0], 3.0)), result.figures[:1000].T
    spread = 0.5 * (np.arange(sides.shape[2]) * 0.618 % 1 - 0.5)
    for row, values in enumerate(sides[list(result.apparent).index(metric)]):
        ax.plot(values, row + spread, "o", color=style.colour(row), ms=2.5, alpha=0.45, mew=0)
    figures = result.apparent[metric], result.corrected[metric]
    for position, value in enumerate(figures):
        style.dots(ax, [2 + position], [value], None, position)
    names = ["On its resample", "On the original rows"]
    names += [f"{n}: {v:.3f}" for n, v in zip(("Apparent", "Corrected"), figures, strict=True)]
    style.name_rows(ax, names)
    note = f"A small dot for each of {sides.shape[2]:,} refits."
    return style.finish(ax, "Bootstrap correction for optimism", note, x=_named(metric))


def _named(metric: str) -> str:
    return _NAMES.get(metric, metric.replace("_", " ").capitalize())
