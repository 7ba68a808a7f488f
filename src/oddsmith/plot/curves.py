"""The odds ratio along a number, with its band."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from oddsmith.design.columns import Number
from oddsmith.document.formats import p_value
from oddsmith.errors import ParameterError
from oddsmith.forks import require_polars
from oddsmith.inference.logistic.comparisons import CurveTerms, along, subgroups
from oddsmith.inference.logistic.covariates import coded, spelled
from oddsmith.inference.logistic.joint_tests import variable_tests
from oddsmith.inference.logistic.summary import Summary
from oddsmith.plot import style
from oddsmith.plot.text import odds_title, short
from oddsmith.present.drawing.columns import Column
from oddsmith.present.drawing.slices import PlotRange

_POINTS, _MOST_LINES = 101, 12
_SHOWN = np.array([0.01, 0.99])  # Beyond these percentiles, a few rows would set the scale.
_LARGEST_LOG = 25.0


def odds_curve(
    summary: Summary,
    column: Column | None = None,
    *,
    reference: object = None,
    at: Mapping[str, object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The odds ratio along a number, from its 1st to its 99th percentile, with a pointwise band.

    Parameters
    ----------
    summary : the summary of a logistic model
    column : name or position, optional
        By default, the first spline or polynomial.
    reference, at : optional
        As in `summary.curve`. There is a line for each class, and for each value of the columns
        that this one interacts with.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression(formula="ns(body_mass_g, df=3) + species").fit(birds, "sex")
    >>> ax = plot.odds_curve(model.summary(birds), reference=4000)
    """
    require_polars("A plot")
    if not isinstance(summary, Summary):
        raise ParameterError("This draws a logistic model's summary. Pass model.summary(X).")
    curves = CurveTerms.of(summary.model.encoding.schema).columns
    if column is None and not curves:
        raise ParameterError("The model has no spline or polynomial. Name the column to draw.")
    feature = summary.ratios.known.feature(curves[0] if column is None else column)
    if not isinstance(feature, Number) or feature.low == feature.high:
        raise ParameterError(f"`{feature.name}` is no varying number. Use `plot.odds_ratios`.")
    return draw_odds_curve(style.axes(ax), summary, feature, reference, at)


def draw_odds_curve(
    ax: Axes, summary: Summary, feature: Number, reference: object = None, at: object = None
) -> Axes:
    ratios, model, name = summary.ratios, summary.model, feature.name
    known, classes = ratios.known, ratios.equations.classes
    base = known.points(feature)[0] if reference is None else coded(feature, reference)
    ends = known.quantiles(feature, _SHOWN)
    ends = ends if np.ptp(ends) else np.array([feature.low, feature.high])
    low, high = min(ends[0], base), max(ends[1], base)
    values = np.union1d(np.linspace(low, high, _POINTS), [base])
    key: style.Key = []
    has_band = False
    for setting in subgroups(known, name, known.choices("at", at)):
        found = ratios.between(
            [each.rows for each in along(name, values.tolist(), base, [setting])]
        )
        logs = np.array([found[part] for part in ("estimate", "low", "high")])
        logs = logs.reshape(3, -1, len(values)).clip(-_LARGEST_LOG, _LARGEST_LOG)
        has_band |= bool(np.isfinite(logs[1][:, values != base]).any())
        for label, (middle, lower, upper) in zip(
            classes or [""], np.exp(logs).swapaxes(0, 1), strict=True
        ):
            if len(key) < _MOST_LINES:
                ax.fill_between(
                    values, lower, upper, color=style.colour(len(key)), alpha=0.16, lw=0
                )
                (line,) = ax.plot(values, middle, **style.line(len(key)))
                text = ", ".join(filter(None, (str(label), known.described(setting))))
                key.append((short(text, 30), line))
    ax.set_yscale("log")
    ax.axhline(1, **style.guide())
    style.span(ax.xaxis, PlotRange.of(feature, margin=0)._replace(low=low, high=high))
    style.log_ticks(ax.yaxis)
    notes = [f"Against {short(name, 30)} = {spelled(feature, base)}."]
    if len(key) > 1:
        style.legend(ax, key)
    elif key[0][0]:
        notes.append(f"Where {key[0][0]}.")
    if has_band and ratios.covariance is not None:
        notes.append(f"{100 * summary.level:g}% band.")
        if (
            p := variable_tests(ratios.fitted, ratios.covariance, [name])["p_value"][0]
        ) is not None:
            text = f"p = {p_value(p)}".replace("= <", "< ").replace(" ", "\N{NO-BREAK SPACE}")
            notes.append(f"Joint test: {text}.")
    labels = {"x": short(name, 40), "y": "Odds ratio (log scale)"}
    return style.finish(ax, odds_title(model), " ".join(notes), **labels)
