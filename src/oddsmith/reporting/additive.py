"""A report on an additive model: its shapes, the most important first."""

from typing import cast

import numpy as np

from oddsmith.additive import AdditiveFit
from oddsmith.document.tree import Node
from oddsmith.inference.additive import summarize_additive
from oddsmith.models.model import Model
from oddsmith.plot.effects import draw_shape
from oddsmith.present.drawing.review import Review
from oddsmith.present.drawing.shapes import Shape, chosen_shapes
from oddsmith.reporting.account import Account
from oddsmith.reporting.figures import figure, gallery

_MOST_SHAPES = 12
_READING = (
    "A row's score is the sum of its effects, which are 0 on average. Bands are 95% intervals, and "
    "grey shows where the training rows lie. Effects describe associations, and need not be causes."
)


def account(review: Review) -> Account:
    model = cast("Model[AdditiveFit]", review.model)
    shapes = chosen_shapes(model, None, _MOST_SHAPES)
    figures = [figure(_caption(shape), draw_shape, shape, alt=_alt(shape)) for shape in shapes]
    nodes: list[Node] = [_READING, gallery(figures), *summarize_additive(model).tables]
    return Account([], nodes)


def _alt(shape: Shape) -> str:
    if len(shape.scales) == 1:
        return ""
    table = shape.heat()[2]
    return f"A heat map of effects from {np.nanmin(table):.2g} to {np.nanmax(table):.2g}."


def _caption(shape: Shape) -> str:
    names = " and ".join(f"`{scale.name}`" for scale in shape.scales)
    if len(shape.scales) == 1:
        return f"What {names} adds to the score."
    return f"What {names} add together, beyond their own effects."
