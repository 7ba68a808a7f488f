"""What each kind of model adds to a report, and the parts that the kinds share."""

from typing import NamedTuple

from oddsmith.document.tree import Figure, Node
from oddsmith.errors import listed
from oddsmith.plot import along
from oddsmith.present.drawing.review import Review
from oddsmith.reporting.figures import figure

MOST_NAMED = 3
MOST_CLASSES = 26  # With more, a line for each says nothing and fills the file.


class Account(NamedTuple):
    cautions: list[str]  # Besides those of the fit's notes.
    nodes: list[Node]  # Of the section on the model.


def strongest_columns(review: Review) -> str:
    if not (names := review.columns.view.clear_columns()[:MOST_NAMED]):
        return "No single column has a clear effect."
    if len(names) == 1:
        return f"The column that moves the probabilities most is {listed(names)}."
    return f"The columns that move the probabilities most are {listed(names)}."


def responses(review: Review, most: int) -> list[Figure]:
    columns, caption = (
        review.columns,
        "The mean probability, if every row had this value of `{}`.".format,
    )
    return [
        figure(caption(name), along.draw_response, columns, columns.features[name], review.summary)
        for name in columns.ranked[: most if len(review.model.classes) <= MOST_CLASSES else 0]
    ]
