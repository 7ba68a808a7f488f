"""A report on a Gaussian model: its classes' means, regions and densities."""

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from oddsmith.document.tree import Figure, TitledTable
from oddsmith.errors import ParameterError, listed
from oddsmith.gaussian import GaussianFit
from oddsmith.inference.gaussian.summary import summarize_gaussian
from oddsmith.models.model import Model
from oddsmith.plot import along, regions
from oddsmith.present.drawing.columns import ModelColumns
from oddsmith.present.drawing.review import Review
from oddsmith.present.drawing.slices import Slice
from oddsmith.reporting.account import MOST_CLASSES, Account, responses
from oddsmith.reporting.figures import figure, gallery

_HIDDEN = "A class has only one row, which its mean would give away, so no estimates are shown."


def account(review: Review) -> Account:
    model, subject = review.model, "columns" if review.columns.are_terms else "formula's terms"
    settings = cast("GaussianFit", model.fit).settings
    shape = "follow Student's t" if settings.has_tails else "be normal"
    subject += ", once transformed," * settings.power_transform
    cautions = [f"The model takes the {subject} to {shape} within each class."]
    if (model.counts.rows == 1).any():
        return Account(cautions, [_HIDDEN])
    figures = [*_figures(ModelColumns(model))] if len(model.classes) <= MOST_CLASSES else []
    body = summarize_gaussian(cast("Model[GaussianFit]", model)).body
    tables = [node for node in body if isinstance(node, TitledTable)][:2]  # Classes and means.
    return Account(cautions, [gallery([*figures, *responses(review, 2)]), *tables])


def _figures(columns: ModelColumns) -> Iterator[Figure]:
    """Drawn from the model alone, so that no row is shown."""
    classes = columns.model.classes
    with suppress(ParameterError):  # The model may have too few numeric columns.
        caption = "The classes as the model sees them. The deeper the shade, the surer it is."
        plane, alt = Slice.of(columns, None, 2), f"Where each of {listed(classes)} is predicted."
        yield figure(caption, regions.draw_regions, plane, "Decision regions", alt=alt)
    with suppress(ParameterError):
        caption = "Each class's density along the direction that tells the classes apart best."
        yield figure(caption, along.draw_likelihoods, Slice.for_densities(columns, None))
