"""How an additive model is shown."""

from oddsmith.additive import AdditiveFit
from oddsmith.inference.additive import NAME, AdditiveSummary, fit_notes, summarize_additive
from oddsmith.inference.notes import Note
from oddsmith.present.views.view import View


class AdditiveView(View[AdditiveFit]):
    name = NAME
    key = "additive"

    def notes(self) -> list[Note]:
        return list(fit_notes(self.model))

    def estimates(self) -> AdditiveSummary:
        return summarize_additive(self.model)
