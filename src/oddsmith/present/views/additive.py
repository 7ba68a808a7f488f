"""How an additive model is shown."""

import numpy as np

from oddsmith.additive import AdditiveFit
from oddsmith.inference.notes import Note
from oddsmith.inference.shapes import NAME, AdditiveSummary, fit_notes, summarize_additive
from oddsmith.present.views.view import View
from oddsmith.typedefs import Floats


class AdditiveView(View[AdditiveFit]):
    name = NAME
    key = "additive"

    def notes(self) -> list[Note]:
        return list(fit_notes(self.model))

    def estimates(self) -> AdditiveSummary:
        return summarize_additive(self.model)

    def strengths(self, variances: Floats) -> Floats:
        strengths = np.zeros(len(variances))
        importances = self.model.fit.importances
        for positions, share in zip(self.model.encoding.schema.touched, importances, strict=True):
            strengths[positions] = share**2 / max(len(positions), 1)
        return strengths
