"""Decision regions in a plane."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from oddsmith.plot import style
from oddsmith.plot.arguments import Estimator, Estimators, inputs_of, model_of, named_models
from oddsmith.plot.class_marks import MOST_KEYED, class_key, look_of, name_centre, scatter_class
from oddsmith.plot.text import short
from oddsmith.present.drawing import slices
from oddsmith.present.drawing.columns import Column, ModelColumns
from oddsmith.present.drawing.slices import Slice
from oddsmith.present.views import view_of
from oddsmith.typedefs import Data, Floats, Vector

_GRID = 200
_TINT = 0.3  # The strength of a class's colour where it is certain.
_ABSTAINING = "#D4D4D4"


def boundary(
    model: Estimator,
    X: Data | None = None,
    y: Vector | None = None,
    *,
    columns: Sequence[Column] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The decision boundary, over shading by posterior, with an ellipse around each class.

    Parameters
    ----------
    model : fitted model or decision
    X, y : optional
        Rows to draw as well; of many, a sample.
    columns : two names or positions, or "axes", optional
        By default, the discriminant axes of a model that has two, or else the two strongest
        numeric columns. A Gaussian model's other columns are averaged out. Those of a logistic
        model, or of one with a formula, are held at their mean or commonest level.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> model = GaussianDiscriminantAnalysis().fit(birds, "species")
    >>> ax = plot.boundary(model, birds, columns=["bill_length_mm", "flipper_length_mm"])
    """
    view = Slice.of(ModelColumns(model_of(model), inputs_of(X, y)), columns, 2)
    return draw_regions(style.axes(ax), view, "Decision boundary")


def boundaries(
    models: Estimators,
    X: Data | None = None,
    y: Vector | None = None,
    *,
    columns: Sequence[Column] | None = None,
    ax: style.Panels = None,
) -> NDArray[np.object_]:
    """Several models' boundaries side by side, on the same two columns.

    Parameters
    ----------
    models : mapping from name to fitted model, or list of them
    X, y, columns
        As in `boundary`. By default, the first model's two strongest numeric columns.
    ax : Axes, or one for each model, optional

    Returns
    -------
    ndarray of Axes

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> lda = GaussianDiscriminantAnalysis().fit(birds, "species")
    >>> qda = GaussianDiscriminantAnalysis(covariance="per_class").fit(birds, "species")
    >>> axes = plot.boundaries({"LDA": lda, "QDA": qda}, birds, columns=lda.terms_[2:4])
    """
    found = named_models(models, lambda model: view_of(model).name)
    named = {name: ModelColumns(model, inputs_of(X, y)) for name, model in found.items()}
    if columns is None:
        columns = [f.name for f in next(iter(named.values())).choose(None, 2, numeric=True)]
    views = [Slice.of(each, columns, 2) for each in named.values()]
    places = style.panels(ax, len(views), (3.9, 3.7), columns=2 if len(views) == 4 else 3)
    for place, name, view in zip(places, named, views, strict=True):
        draw_regions(place, view, short(name, 36))
    return np.array(places)


def draw_regions(ax: Axes, view: Slice, title: str) -> Axes:
    model, (across, up) = view.model, view.spans
    posteriors, grids = view.posteriors(_GRID), [span.grid(_GRID) for span in view.spans]
    abstaining = slices.actions(model, posteriors) == len(model.classes)
    image = np.where(abstaining[..., None], to_rgb(_ABSTAINING), _shades(posteriors))
    extent = across.low, across.high, up.low, up.high
    ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
    for lead in slices.leads(model, posteriors).values():
        ax.contour(*grids, lead, [0], colors=style.INK, linewidths=1.1, zorder=3)
    key, ellipses = _draw_classes(ax, view)
    if abstaining.any() and model.decision is not None:
        key.append((short(model.decision.abstain_label), Patch(color=_ABSTAINING)))
    ax.grid(False)
    style.span(ax.xaxis, across)
    style.span(ax.yaxis, up)
    if len(model.classes) <= MOST_KEYED:
        style.legend(ax, key, "top")
    notes = [view.note, "Ellipses: 95% of a class." if ellipses else ""]
    if view.points is not None and len(view.points.y) < 0.9 * view.points.n_rows:
        notes.append(f"{len(view.points.y):,} of {view.points.n_rows:,} rows.")
    note = " ".join(filter(None, notes))
    return style.finish(ax, title, note, x=short(across.name, 40), y=short(up.name, 34))


def _draw_classes(ax: Axes, view: Slice) -> tuple[style.Key, bool]:
    classes, ellipses, points = view.model.classes, view.ellipses(), view.points
    for position, label in enumerate(classes):
        if points is not None:
            scatter_class(ax, points, position)
        if (outline := ellipses.get(position)) is not None:
            ax.plot(*outline, color=style.colour(position), lw=1.3, zorder=2.6)
            centre = np.median(outline[:, 1:], axis=1)  # It survives a power transform.
            if len(classes) > MOST_KEYED:
                name_centre(ax, centre, position, label)
            else:
                ax.plot(*centre, ms=7, mec="white", zorder=2.7, **look_of(position))
    return class_key(classes), bool(ellipses)


def _shades(posteriors: Floats) -> Floats:
    """The most probable class's colour, fading to white as its lead over the next shrinks."""
    colours = np.array([to_rgb(style.colour(k)) for k in range(len(posteriors))])
    second, first = np.sort(posteriors, axis=0)[-2:]
    shades: Floats = 1 - _TINT * (first - second)[..., None] * (1 - colours[posteriors.argmax(0)])
    return shades
