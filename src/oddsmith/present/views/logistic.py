"""How a logistic regression is shown."""

from typing import Any

from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic.estimates import Estimates
from oddsmith.inference.logistic.notes import fit_notes, model_name, penalty_name
from oddsmith.inference.logistic.summarize import summarize
from oddsmith.inference.logistic.summary import Summary
from oddsmith.inference.notes import Note
from oddsmith.io.inputs import Inputs
from oddsmith.present.views.view import View


class LogisticView(View[LogisticFit]):
    @property
    def key(self) -> str:
        return self.model.fit.settings.key

    @property
    def name(self) -> str:
        fit, name = self.model.fit, model_name(self.model)
        kinds = {"shrunk": "Shrunk", "firth": "Firth's", "penalty": penalty_name(fit)}
        return f"{kinds[fit.method]} {name.lower()}" if fit.method in kinds else name

    def notes(self) -> list[Note]:
        return list(fit_notes(self.model))

    def estimates(self) -> Estimates:
        return Estimates(self.model)

    def summary(self, inputs: Inputs, **options: Any) -> Summary | None:
        return None if self.model.recalibration else summarize(self.model, inputs, **options)

    @property
    def has_intervals(self) -> bool:
        return self.model.fit.method not in ("penalty", "online") and not self.model.recalibration
