"""How a Gaussian model is shown."""

import polars as pl

from oddsmith.gaussian import GaussianFit
from oddsmith.gaussian.normals import Normals
from oddsmith.gaussian.result import CanonicalAxes
from oddsmith.inference.gaussian.notes import fit_notes
from oddsmith.inference.gaussian.per_row import with_novelty
from oddsmith.inference.gaussian.summary import GaussianSummary, summarize_gaussian
from oddsmith.inference.notes import Note
from oddsmith.io.inputs import Inputs
from oddsmith.matrix.column_stats import ColumnStats
from oddsmith.present.views.view import View


class GaussianView(View[GaussianFit]):
    @property
    def name(self) -> str:
        return self.model.fit.name

    @property
    def key(self) -> str:
        if self.model.tuning is not None:
            return "gda"
        if not self.model.fit.settings.per_class:
            return "lda"
        return "naive_bayes" if self.model.fit.shrinkage == 1 else "qda"

    def notes(self) -> list[Note]:
        return list(fit_notes(self.model))

    def estimates(self) -> GaussianSummary:
        return summarize_gaussian(self.model)

    @property
    def term_stats(self) -> ColumnStats | None:
        if self.model.fit.transform is not None:
            return None
        moments = self.model.fit.moments
        return ColumnStats(1.0, moments.centre, moments.overall_variances)

    @property
    def normals(self) -> Normals:
        return self.model.fit.normals

    @property
    def axes(self) -> CanonicalAxes | None:
        return None if self.model.fit.settings.per_class else self.model.fit.projection

    def flags(self, inputs: Inputs, threads: int) -> pl.DataFrame:
        return with_novelty(super().flags(inputs, threads), self.model, inputs, threads)
