"""A Gaussian model's rows by class: on the discriminant axes, and against normal samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from oddsmith.errors import DataError, ParameterError, counted, listed
from oddsmith.gaussian import GaussianFit
from oddsmith.inference.gaussian.normality import Normality
from oddsmith.io.inputs import Inputs
from oddsmith.kernels.threads import thread_count
from oddsmith.models.model import Model
from oddsmith.notices import collecting
from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, model_of_kind
from oddsmith.plot.class_marks import MOST_KEYED, class_key, look_of, name_centre, scatter_class
from oddsmith.plot.text import crowded, short
from oddsmith.present.drawing.columns import ModelColumns, SampledRows
from oddsmith.typedefs import Data, Floats, Vector

_MOST_POINTS, _MOST_BINNED, _MOST_QUANTILES = 3000, 100_000, 400


def discriminants(
    model: Estimator,
    X: Data,
    y: Vector | None = None,
    *,
    axes: Sequence[int] | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows on two discriminant axes, with the classes' means; on one axis, as histograms.

    Parameters
    ----------
    model : fitted Gaussian model, or a decision on one
        With a covariance for each class, the axes are those of the pooled one.
    X : array, table or path
        Of many rows, a sample is drawn.
    y : vector or column name, optional
        By default, the column that was the target at `fit`.
    axes : one or two numbers, optional
        Which axes, counted from 1. By default the first two, or the only one.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> ax = plot.discriminants(GaussianDiscriminantAnalysis().fit(birds, "species"), birds)
    """
    fitted = model_of_kind(model, GaussianFit, "discriminant axes")
    fit = fitted.fit
    if fit.own_terms.any():
        fit = replace(fit, own_terms=np.zeros_like(fit.own_terms))
    found = fit.projection
    chosen = _chosen(axes, int(np.count_nonzero(found.shares)))
    scaling, most = found.scaling[chosen], _MOST_POINTS if len(chosen) > 1 else _MOST_BINNED
    columns = ModelColumns(fitted, Inputs(X, y))
    points = columns.points(scaling, found.centre, most, of_terms=True, prepare=found.prepare)
    assert points is not None
    means, ax = scaling @ (fit.normals.means - found.centre).T, style.axes(ax)
    key = (_scatter if len(chosen) > 1 else _histograms)(ax, fitted, points, means)
    if len(key) <= MOST_KEYED or len(chosen) == 1:
        style.legend(ax, key, "top")
    names = [f"{found.names[at]} ({found.shares[at]:.0%} of the separation)" for at in chosen]
    marks = "Lines" if len(chosen) == 1 else "Rings" if len(key) <= MOST_KEYED else "Labels"
    notes = [f"{marks}: class means. Unit: one SD within classes."]
    if len(points.y) < 0.9 * points.n_rows:
        notes.append(f"{len(points.y):,} of {points.n_rows:,} rows.")
    title = f"Rows on the discriminant {'axes' if len(chosen) > 1 else 'axis'}"
    return style.finish(ax, title, " ".join(notes), x=names[0], y=[*names, "Density"][1])


def normality(
    model: Estimator,
    X: Data,
    y: Vector | None = None,
    sample_weight: Vector | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A quantile plot of the rows' Mahalanobis distances from their own class.

    The distances are in the numeric terms, after any power transform, by each class's own mean
    and covariance. Rows with a gap in those terms are left out.

    Parameters
    ----------
    model : fitted Gaussian model, or a decision on one
    X : array, table or path
    y, sample_weight : vector or column name, optional
        By default, the columns named at `fit`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> ax = plot.normality(GaussianDiscriminantAnalysis().fit(birds, "species"), birds)
    """
    fitted = model_of_kind(model, GaussianFit, "normal classes to check")
    with collecting():  # What was done to the rows is for `fit` and `evaluate` to say.
        inputs = fitted.encoding.weighted_as_fitted(Inputs(X, y, sample_weight))
        check = Normality.of(fitted, fitted.labelled(inputs, thread_count()))
    if not (quantiles := check.quantiles(_MOST_QUANTILES)):
        raise DataError(
            f"No class has enough complete rows for {counted(len(check.terms), 'numeric term')}. "
            "Pass more rows, or fit a model to fewer columns."
        )
    ax, key = style.axes(ax), style.Key()
    entries = class_key(fitted.classes)
    for position, (expected, found) in quantiles.items():
        ax.scatter(expected, found, s=14, alpha=0.75, linewidths=0, **look_of(position))
        key.append(entries[position])
    ends = ax.dataLim.intervalx.copy()
    ax.plot(ends, ends, **style.guide(style.INK))
    style.legend(ax, key, "top")
    notes = ["Normal classes follow the line. Heavy tails bend up."]
    if lacking := [label for k, label in enumerate(fitted.classes) if k not in quantiles]:
        notes.append(f"Too few rows: {listed((short(label, 14) for label in lacking), 3)}.")
    labels = {"x": "Distance expected of a normal class", "y": "Mahalanobis distance"}
    return style.finish(ax, "Normality by class", " ".join(notes).replace("`", ""), **labels)


def _chosen(axes: Sequence[int] | int | None, count: int) -> list[int]:
    if not count:
        raise DataError("The classes have the same means, so there is no discriminant axis.")
    numbers = np.atleast_1d(np.arange(1, min(count, 2) + 1) if axes is None else axes)
    is_valid = numbers.dtype.kind in "iu" and numbers.shape in ((1,), (2,))
    if not (is_valid and ((numbers >= 1) & (numbers <= count)).all()):
        raise ParameterError(f"axes must be one or two numbers from 1 to {count}, not {axes!r}.")
    return [int(number) - 1 for number in numbers]


def _scatter(ax: Axes, model: Model[GaussianFit], points: SampledRows, means: Floats) -> style.Key:
    for position, (label, mean) in enumerate(zip(model.classes, means.T, strict=True)):
        scatter_class(ax, points, position)
        if len(model.classes) > MOST_KEYED:
            name_centre(ax, mean, position, label)
        else:
            ax.plot(*mean, "o", ms=9, mfc="white", mec=style.colour(position), mew=2.2, zorder=3)
    return class_key(model.classes)


def _histograms(
    ax: Axes, model: Model[GaussianFit], points: SampledRows, means: Floats
) -> style.Key:
    key, (values,) = style.Key(), points.values
    edges = np.histogram_bin_edges(values, int(np.clip(1.5 * np.sqrt(len(values)), 8, 60)))
    names = crowded(model.classes, 20)
    for position in np.unique(points.y).tolist():
        heights = np.histogram(values[points.y == position], edges, density=True)[0]
        colour = style.colour(position)
        ax.stairs(heights, edges, color=colour, alpha=0.18, fill=True, lw=0)
        ax.stairs(heights, edges, **style.line(position, lw=1.4))
        ax.axvline(means[0, position], color=colour, lw=1.1)
        drawn = Line2D([], [], **style.line(position))
        key.append((names[position], drawn))
    return key
