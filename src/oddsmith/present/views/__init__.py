"""What differs in how each kind of model is shown. A new kind adds a module, and a line here."""

from typing import Any

from oddsmith.additive import AdditiveFit
from oddsmith.gaussian import GaussianFit
from oddsmith.glm import LogisticFit
from oddsmith.models.model import Fit, Model
from oddsmith.present.views.additive import AdditiveView
from oddsmith.present.views.gaussian import GaussianView
from oddsmith.present.views.logistic import LogisticView
from oddsmith.present.views.view import View

__all__ = ["VIEWS", "View", "view_of"]

VIEWS: dict[type[Fit], type[View[Any]]] = {
    LogisticFit: LogisticView,
    GaussianFit: GaussianView,
    AdditiveFit: AdditiveView,
}


def view_of(model: Model[Fit]) -> View[Fit]:
    return VIEWS[type(model.fit)](model)
