"""A model along one variable."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import NDArray

from oddsmith.design.columns import Category, Feature
from oddsmith.gaussian import GaussianFit
from oddsmith.inference.logistic.summary import Summary
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, inputs_of, model_of, model_of_kind, summary_of
from oddsmith.plot.text import compact, crowded, distinct, outcome, short
from oddsmith.present.drawing import slices
from oddsmith.present.drawing.columns import Column, ModelColumns
from oddsmith.present.drawing.responses import Response, response
from oddsmith.present.drawing.slices import PlotRange, Slice
from oddsmith.typedefs import Data, Vector

_GRID = 1200
_MOST_NAMED = 12  # Classes.


def probability(
    model: Estimator,
    X: Data | None = None,
    y: Vector | None = None,
    *,
    column: Column | None = None,
    sample_weight: Vector | None = None,
    offset: Vector | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability along one column, averaged over the rows as they are in the others.

    Parameters
    ----------
    model : fitted model or decision
    X, y, sample_weight, offset : optional
        The rows to average over. The training rows give a logistic model with no penalty its 95%
        band. Without rows, the other columns are held at their mean or commonest level.
    column : name or position, optional
        A number, a date or a category. By default, the strongest column.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = LogisticRegression().fit(birds, "sex")
    >>> ax = plot.probability(model, birds, column="body_mass_g")
    """
    columns = ModelColumns(model_of(model), inputs_of(X, y, sample_weight, offset))
    (feature,) = columns.choose(None if column is None else [column], 1, numeric=False)
    summary = summary_of(columns.model, columns.inputs)
    return draw_response(style.axes(ax), columns, feature, summary)


def draw_response(
    ax: Axes, columns: ModelColumns, feature: Feature, summary: Summary | None
) -> Axes:
    model, found = columns.model, response(columns, feature, summary)
    two = len(model.classes) == 2
    notes = [found.note] if found.note else []
    notes += [f"{100 * summary.level:g}% intervals."] if summary and found.band is not None else []
    label = f"Probability of {outcome(model, model.event)}" if two else "Probability"
    if isinstance(feature, Category):
        drawn, labels = _draw_levels(ax, feature, found), {"x": label}
        if len(found.values) < len(feature.levels):
            notes.append(f"The commonest {len(found.values)} of {len(feature.levels):,} levels.")
    else:
        drawn = _draw_curves(ax, found)
        labels = {"x": short(feature.name, 40), "y": label}
        style.span(ax.xaxis, PlotRange.of(feature, margin=0))
    key = [] if two else list(zip(crowded(model.classes, 16), drawn, strict=True))
    top = style.probability_range(ax, "x" if isinstance(feature, Category) else "y")
    cutoff = None if model.decision is None or model.decision.abstains else model.decision.cutoff
    if cutoff is not None and cutoff <= top:
        mark: Any = ax.axvline if isinstance(feature, Category) else ax.axhline
        key.append((f"Threshold {compact(cutoff)}", mark(cutoff, **style.guide(style.INK))))
    if key:
        style.legend(ax, key, "best" if two else "top")
    return style.finish(ax, f"Along {short(feature.name, 30)}", " ".join(notes), **labels)


def bayes_rule(
    model: Estimator, *, column: Column | None = None, ax: style.Panels = None
) -> NDArray[np.object_]:
    """Prior, likelihood and posterior of a Gaussian model along one variable, in three panels.

    Parameters
    ----------
    model : fitted Gaussian model, or a decision on one
        A decision's priors are used, and its boundaries are marked.
    column : name, position or "axes", optional
        By default, the first discriminant axis or, with no shared covariance, the strongest numeric
        column. The other columns are averaged out. Of a model with a formula, name a term.
    ax : Axes, or three of them, optional

    Returns
    -------
    ndarray of three Axes

    Examples
    --------
    >>> model = GaussianDiscriminantAnalysis().fit("examples/penguins.csv", "species")
    >>> axes = plot.bayes_rule(model.decide(priors={"Gentoo": 0.1}), column="body_mass_g")
    """
    columns = ModelColumns(model_of_kind(model, GaussianFit, "likelihood of the columns"))
    view, places = Slice.for_densities(columns, column), style.panels(ax, 3, (3.4, 3.0))
    _draw_priors(places[0], view)
    draw_likelihoods(places[1], view, keyed=False)
    _draw_posteriors(places[2], view)
    return np.array(places)


def draw_likelihoods(ax: Axes, view: Slice, *, keyed: bool = True) -> Axes:
    (span,) = view.spans
    key: style.Key = []
    grid, names = span.grid(_GRID // 4), crowded(view.model.classes, 16)
    for position, density in enumerate(view.densities(len(grid))):
        ax.fill_between(grid, density, color=style.colour(position), alpha=0.12, lw=0)
        (drawn,) = ax.plot(grid, density, **style.line(position))
        key.append((names[position], drawn))
    ax.set_ylim(bottom=0)
    style.span(ax.xaxis, span)
    if keyed:
        style.legend(ax, key, "top")
    return style.finish(ax, "Likelihood", view.note, x=short(span.name, 34), y="p(x | class)")


def _draw_priors(ax: Axes, view: Slice) -> None:
    priors, classes = view.model.scorer.class_rates, view.model.classes
    rows = range(len(classes))
    bars = ax.barh(rows, priors, 0.6, color=[style.colour(k) for k in rows])
    if len(classes) <= _MOST_NAMED:
        ax.bar_label(
            bars, [compact(p) for p in priors], padding=3, size=style.SMALL, color=style.INK
        )
    named = rows[:: -(-len(classes) // _MOST_NAMED)]
    ax.set_yticks(named, crowded([classes[k] for k in named], 14))
    ax.set(xlim=(0, 1.3 * priors.max()), ylim=(len(classes) - 0.4, -0.6))
    ax.grid(False)
    style.finish(ax, "Prior", x="p(class)")


def _draw_posteriors(ax: Axes, view: Slice) -> None:
    (span,), posteriors = view.spans, view.posteriors(_GRID)
    grid = span.grid(_GRID)
    for position, posterior in enumerate(posteriors):
        ax.plot(grid, posterior, **style.line(position))
    switches = slices.switches(view.model, grid, posteriors)
    ax.vlines(switches, -0.03, 1.03, **style.guide(style.INK))
    ax.set_ylim(-0.03, 1.03)
    style.span(ax.xaxis, span)
    note = "Dotted: the decision changes." if len(switches) else ""
    if len(switches) == 1 and not span.is_date:
        note = f"The decision changes at {compact(switches[0])}."
    style.finish(ax, "Posterior", note, x=short(span.name, 34), y="p(class | x)")


def _draw_curves(ax: Axes, found: Response) -> list[Artist]:
    drawn: list[Artist] = []
    alpha = 0.2 if len(found.probabilities) == 1 else 0.08
    for position, curve in enumerate(found.probabilities):
        if found.band is not None:
            look: dict[str, Any] = {"color": style.colour(position), "alpha": alpha, "lw": 0}
            ax.fill_between(found.values, *found.band[:, position], **look)
        drawn += ax.plot(found.values, curve, **style.line(position))
    return drawn


def _draw_levels(ax: Axes, feature: Category, found: Response) -> list[Artist]:
    rows = np.arange(len(found.values))
    band = [None] * len(found.probabilities) if found.band is None else found.band.swapaxes(0, 1)
    drawn: list[Artist] = [
        style.dots(ax, style.dodged(rows, position, len(band)), values, ends, position)
        for position, (values, ends) in enumerate(zip(found.probabilities, band, strict=True))
    ]
    style.name_rows(ax, distinct([feature.levels[int(level)] for level in found.values], 20))
    return drawn
